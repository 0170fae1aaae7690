"""When can this classifier be trusted, for whom, and when should it hand over to a person?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demur.auditing.run import Audit, audit
    from demur.auditing.tallying import Tally, tally
    from demur.core.errors import DemurError, DemurWarning
    from demur.core.estimate import Estimate
    from demur.decide.rule import Guarantee
    from demur.explaining.train import train as train
    from demur.fitting.policy import Policy
    from demur.fitting.run import fit
    from demur.loading import load
    from demur.metrics.verdicts import Finding
    from demur.online.monitor import Monitor
    from demur.policy.decisions import Decisions
    from demur.replaying import Replay, replay

__version__ = "0.1.0"
__all__ = [
    "Audit",
    "Decisions",
    "DemurError",
    "DemurWarning",
    "Estimate",
    "Finding",
    "Guarantee",
    "Monitor",
    "Policy",
    "Replay",
    "Tally",
    "audit",
    "fit",
    "load",
    "replay",
    "tally",
]

# Loaded on first use, so that `import demur` and `demur --help` do not wait for NumPy.
_HOMES = {
    "Audit": "auditing.run",
    "Decisions": "policy.decisions",
    "DemurError": "core.errors",
    "DemurWarning": "core.errors",
    "Estimate": "core.estimate",
    "Finding": "metrics.verdicts",
    "Guarantee": "decide.rule",
    "Monitor": "online.monitor",
    "Policy": "fitting.policy",
    "Replay": "replaying",
    "Tally": "auditing.tallying",
    "audit": "auditing.run",
    "fit": "fitting.run",
    "load": "loading",
    "replay": "replaying",
    "tally": "auditing.tallying",
    # Not in `__all__`, so that `from demur import *` works without the torch extra.
    "train": "explaining.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'demur' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"demur.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
