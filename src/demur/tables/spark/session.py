"""The Spark session that a job runs in: the caller's, or one started for it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from demur.core.errors import DemurError, missing_extra
from demur.words import printable, quoted

_LOOPBACK = "127.0.0.1"
_EXIT_SECONDS = 30
_CAUSE = re.compile(r"^(?:Caused by: |: |Exception in .*? )?[\w.$]+(?:Exception|Error): (.+)", re.M)


@contextmanager
def spark_session(master: str | None, settings: Mapping[str, str] | None = None) -> Iterator[Any]:
    """The session that is running, or a new one that ends with the block."""
    try:
        from pyspark import SparkContext
        from pyspark.sql import SparkSession
    except ImportError:
        raise missing_extra("spark", "--engine spark") from None

    if master is None and is_connect(active := SparkSession.getActiveSession()):
        yield active
        return
    running = SparkContext._active_spark_context
    if running is not None and master not in (None, running.master):
        raise DemurError(
            f"Spark is already running on {quoted(running.master)}, so --master {quoted(master)} "
            "cannot apply. Drop it, or stop that session first."
        )
    # Under spark-submit, the master and the settings are already chosen.
    if running is not None or "PYSPARK_GATEWAY_PORT" in os.environ:
        yield SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()
        return
    _check_java()
    with ExitStack() as cleanup:
        with _without_pandas_warning():
            session = SparkSession(_started(master or "local[*]", settings or {}, cleanup))
        yield session


def is_connect(thing: object) -> bool:
    """Whether a session or a DataFrame is Spark Connect's."""
    return type(thing).__module__.startswith("pyspark.sql.connect")


@contextmanager
def explained_failures() -> Iterator[None]:
    """Turns a job's failure into its cause. The trace stays attached for those who want it."""
    try:
        with _without_pandas_warning():
            yield
    except Exception as error:
        # By module, since a client of Spark Connect may have no py4j to import.
        if not type(error).__module__.startswith(("py4j", "pyspark")):
            raise
        text = str(error)
        if lacking := re.search(r"No module named '(demur|numpy|pyarrow)", text):
            raise DemurError(
                f"The Python on Spark's executors lacks {lacking[1]}. Install this version of "
                "demur there, or name a Python that has it in PYSPARK_PYTHON."
            ) from None
        raise DemurError(f"Spark could not finish: {_cause(text)}") from error


def check_pandas() -> None:
    """Refuses to go on without pandas, which pyspark asks for before any mapInArrow."""
    try:
        import_module("pandas")
    except ImportError:
        raise missing_extra("spark", "A Spark DataFrame") from None


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(home) / "bin" if home else None):
        raise DemurError(
            f"Spark needs Java, and there is none {'in JAVA_HOME' if home else 'on the PATH'}. "
            "Install Java 17 or 21 (on Debian, apt install default-jre-headless), or set "
            "JAVA_HOME to where it is."
        )


def _started(master: str, settings: Mapping[str, str], cleanup: ExitStack) -> Any:
    """A new SparkContext, which `cleanup` stops. A local one listens on loopback alone."""
    from py4j.protocol import Py4JError  # type: ignore[import-untyped]
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException
    from pyspark.java_gateway import launch_gateway

    own = {"spark.master": master, "spark.app.name": "demur", "spark.ui.enabled": "false"}
    variables = {}
    if master.startswith("local"):
        own |= {"spark.driver.host": _LOOPBACK, "spark.driver.bindAddress": _LOOPBACK}
        variables = {"SPARK_LOCAL_IP": _LOOPBACK, "PYSPARK_PYTHON": sys.executable}
    pairs = list((own | dict(settings)).items())
    log = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    try:
        with _environment(variables):
            gateway = None
            if SparkContext._gateway is None:
                # Java's own output would otherwise land among the results and the notes.
                quiet = {"stdout": log, "stderr": log}
                gateway = launch_gateway(SparkConf().setAll(pairs), quiet)
                cleanup.callback(_end_java, gateway)
                SparkContext._ensure_initialized(gateway=gateway)
            context = SparkContext(conf=SparkConf().setAll(pairs))
    except (Py4JError, PySparkException) as error:
        log.seek(0)
        cause = _cause(f"{log.read().decode(errors='replace')}\n{error}")
        raise DemurError(
            f"Spark did not start on {quoted(master)}: {cause} Check --master, and that Java is "
            "a version that this pyspark supports."
        ) from None
    cleanup.callback(context.stop)
    return context


def _end_java(gateway: Any) -> None:
    """Ends the JVM. pyspark would keep it, and give its settings to the caller's next session."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    gateway.shutdown()
    SparkContext._gateway = SparkContext._jvm = None
    SparkSession._instantiatedSession = SparkSession._activeSession = None
    # The JVM exits when its input closes.
    gateway.proc.stdin.close()
    try:
        gateway.proc.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        gateway.proc.kill()


@contextmanager
def _without_pandas_warning() -> Iterator[None]:
    """Silences pyspark's warning of a new pandas: no row here passes through pandas."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        yield


@contextmanager
def _environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """Sets those of the environment's variables that are unset, for the block."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _cause(trace: str) -> str:
    """The innermost exception's message, or else the first line."""
    causes = _CAUSE.findall(trace) or trace.strip().splitlines()[:1] or ["no cause was given"]
    return printable(causes[-1].strip().rstrip(".")[:400]) + "."
