"""Module paths of earlier releases, which stored pickles and users' imports still name."""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old path, with the module that now has its classes.
_MOVED = {
    "demur.auditing.run": "demur.api.audit",
    "demur.auditing.tallying": "demur.api.tally",
    "demur.explaining.head": "demur.api.explain",
    "demur.fitting.policy": "demur.api.policy",
    "demur.online.answers": "demur.monitor.answers",
    "demur.online.replay": "demur.monitor.replay",
    "demur.online.store": "demur.monitor.stores.sqlite",
    "demur.replaying": "demur.api.replay",
}


class MovedModules:
    """An import hook, asked only for the modules that are not found on disk."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name in _MOVED or any(old.startswith(f"{name}.") for old in _MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if home := _MOVED.get(module.__name__):
            names = vars(import_module(home)).items()
            vars(module).update({name: value for name, value in names if name[0] != "_"})
