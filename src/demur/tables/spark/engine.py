"""Whether a call runs on Spark, and which paths only Spark can open. It imports no pyspark."""

import re
from dataclasses import dataclass
from typing import Any, Self

from demur.core.errors import DemurError
from demur.options import choice
from demur.tables.formats.frames import is_spark_frame

_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


@dataclass(frozen=True)
class Engine:
    """What reads the rows: this process, or Spark on `master`."""

    is_spark: bool = False
    master: str | None = None

    @classmethod
    def chosen(cls, data: Any, engine: str | None, master: str | None) -> Self:
        """From the keywords. A Spark DataFrame needs neither."""
        is_frame = is_spark_frame(data)
        if engine is not None:
            engine = choice("--engine", engine, ("embedded", "spark"))
        if is_frame and engine == "embedded":
            raise DemurError(
                "A Spark DataFrame is read on Spark. Drop engine=, or bring its rows to this "
                "machine with .toPandas()."
            )
        if master is not None and (is_frame or engine != "spark"):
            fix = "A DataFrame has its own session: drop it." if is_frame else "Give that too."
            raise DemurError(f"--master is for paths read with --engine spark. {fix}")
        return cls(is_frame or engine == "spark", master)


def is_address(path: object) -> bool:
    """Whether it is such as s3a://bucket/rows, which only Spark can open."""
    return isinstance(path, str) and bool(_ADDRESS.match(path))
