"""When can this classifier be trusted, for whom, and when should it hand over to a person?"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from demur.released import MovedModules

if TYPE_CHECKING:
    from demur.api.audit import Audit as Audit
    from demur.api.audit import audit as audit
    from demur.api.fit import fit as fit
    from demur.api.load import load as load
    from demur.api.policy import Policy as Policy
    from demur.api.replay import Replay as Replay
    from demur.api.replay import replay as replay
    from demur.api.sample import Sample as Sample
    from demur.api.sample import sample as sample
    from demur.api.tally import Tally as Tally
    from demur.api.tally import tally as tally
    from demur.api.train import train as train
    from demur.core.errors import DemurError as DemurError
    from demur.core.errors import DemurWarning as DemurWarning
    from demur.core.estimate import Estimate as Estimate
    from demur.decide.rule import Guarantee as Guarantee
    from demur.metrics.verdicts import Finding as Finding
    from demur.monitor.answers import ConflictError as ConflictError
    from demur.monitor.answers import UnknownIdError as UnknownIdError
    from demur.monitor.monitor import Monitor as Monitor
    from demur.monitor.stores.base import StorageError as StorageError
    from demur.policy.decisions import Decisions as Decisions

sys.meta_path.append(MovedModules())

__version__ = "0.1.0"

# Loaded on first use, so that `import demur` and `demur --help` do not wait for NumPy.
_HOMES = {
    "Audit": "api.audit",
    "ConflictError": "monitor.answers",
    "Decisions": "policy.decisions",
    "DemurError": "core.errors",
    "DemurWarning": "core.errors",
    "Estimate": "core.estimate",
    "Finding": "metrics.verdicts",
    "Guarantee": "decide.rule",
    "Monitor": "monitor.monitor",
    "Policy": "api.policy",
    "Replay": "api.replay",
    "Sample": "api.sample",
    "StorageError": "monitor.stores.base",
    "Tally": "api.tally",
    "UnknownIdError": "monitor.answers",
    "audit": "api.audit",
    "fit": "api.fit",
    "load": "api.load",
    "replay": "api.replay",
    "sample": "api.sample",
    "tally": "api.tally",
    "train": "api.train",
}
# Without `train`, so that `from demur import *` works without the torch extra.
__all__ = [name for name in _HOMES if name != "train"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'demur' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"demur.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
