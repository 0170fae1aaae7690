"""What demur raises and warns with."""


class DemurError(ValueError):
    """Input or usage that demur refuses. The message names the cause and the fix."""


class DemurWarning(UserWarning):
    """Something that demur assumed or left out, and that the caller should know."""
