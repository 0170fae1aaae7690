"""What demur raises and warns with."""

# What a saved value of the right type can still raise, when it is put to use.
UNUSABLE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class DemurError(ValueError):
    """Input or usage that demur refuses. The message names the cause and the fix."""


class DemurWarning(UserWarning):
    """Something that demur assumed or left out, and that the caller should know."""


class MissingExtraError(DemurError, ImportError):
    """A feature whose optional dependencies are not installed."""


def missing_extra(extra: str, feature: str, more: str = "") -> MissingExtraError:
    return MissingExtraError(
        f"{feature} needs the {extra} extra. Install demur[{extra}]; "
        f"from a clone, that is pip install '.[{extra}]'. {more}".rstrip()
    )
