"""When a test skips. This is at the root so that it covers the doctests under src as well."""

import os
from importlib.util import find_spec

import pytest

# What the extras and the dev group add to the core and its test group.
OPTIONAL = {
    *("fastapi", "starlette", "uvicorn", "sklearn", "pyspark", "safetensors", "torch"),
    *("fairlearn", "mapie", "model_diagnostics", "mpmath", "statsmodels"),
    *("PIL", "playwright", "psycopg", "sphinx", "transformers"),
}
ABSENT = {name for name in OPTIONAL if find_spec(name) is None}
# A doctest's failed import leaves half a module behind, so these folders are skipped whole.
SOURCE_NEEDS = {"evidential": "torch", "service": "fastapi"}
HEAD_MODULES = [f"src/demur/api/{name}.py" for name in ("encoded", "explain*", "train")]
collect_ignore_glob = HEAD_MODULES if "torch" in ABSENT else []
REASON = "needs the package {}, which make test installs"


class SkippedSource(pytest.Directory):
    def collect(self):
        pytest.skip(REASON.format(SOURCE_NEEDS[self.path.name]))


def pytest_collect_directory(path, parent):
    if path.parts[-3:-1] == ("src", "demur") and SOURCE_NEEDS.get(path.name) in ABSENT:
        return SkippedSource.from_parent(parent, path=path)
    return None


def absent_package(error):
    """The optional package whose absence caused the error, if one did."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name in ABSENT:
            return error.name
        error = error.__cause__
    return None


def settled(report, path, failure):
    """An absent optional package is a skip. With DEMUR_NO_SKIPS, any skip is a failure."""
    if report.failed and failure and (name := absent_package(failure.value)):
        report.outcome, report.longrepr = "skipped", (str(path), 1, REASON.format(name))
    if report.skipped and os.environ.get("DEMUR_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return settled(report, collector.path, report.call.excinfo if report.failed else None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    return settled(report, item.path, call.excinfo)
