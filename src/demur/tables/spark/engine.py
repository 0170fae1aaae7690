"""Whether a call runs on Spark, and which files it names."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from demur.core.errors import DemurError
from demur.options import choice
from demur.tables.files import File, find_files
from demur.tables.formats.frames import is_spark_frame
from demur.tables.sources import paths_in

_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def runs_on_spark(keywords: Mapping[str, Any]) -> bool:
    engine, is_frame = keywords.get("engine"), is_spark_frame(keywords["data"])
    if engine is not None:
        engine = choice("--engine", engine, ("embedded", "spark"))
    if is_frame and engine == "embedded":
        raise DemurError(
            "A Spark DataFrame is read on Spark. Drop engine=, or bring its rows to this machine "
            "with .toArrow()."
        )
    if keywords.get("master") is not None and (is_frame or engine != "spark"):
        fix = "A DataFrame has its own session: drop it." if is_frame else "Give that too."
        raise DemurError(f"--master is for paths read with --engine spark. {fix}")
    return is_frame or engine == "spark"


def is_address(path: object) -> bool:
    """Whether it is such as s3a://bucket/rows, which only Spark can open."""
    return isinstance(path, str) and bool(_ADDRESS.match(path))


def local_files(data: Any, cleanup: ExitStack, *, on_spark: bool) -> list[File]:
    """The files that the data names, other than by an address."""
    paths = paths_in(data) or []
    if on_spark and "-" in paths:
        raise DemurError("Spark cannot read standard input. Give a file, or drop --engine spark.")
    return find_files([path for path in paths if not (on_spark and is_address(path))], cleanup)
