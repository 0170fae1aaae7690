"""Prints the lowest versions that pyproject.toml declares, as constraints for pip."""

import re
import tomllib
from pathlib import Path


def floors(pyproject: Path) -> list[str]:
    project = tomllib.loads(pyproject.read_text())["project"]
    pins = {}
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for requirement in group:
            found = re.fullmatch(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", requirement)
            if found is None:
                raise SystemExit(f"{requirement} has no plain floor. Write it as NAME>=VERSION.")
            # An extra may raise the core's floor, and the tests need the extras.
            pins[found[1]] = f"{found[1]}=={found[2]}"
    return list(pins.values())


if __name__ == "__main__":
    print(*floors(Path(__file__).parents[1] / "pyproject.toml"), sep="\n")
