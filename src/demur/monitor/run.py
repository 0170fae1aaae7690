"""The alarm over a run of labels."""

from collections.abc import Sequence

from demur.monitor import alarm


def alarms_in(errors: Sequence[bool], baseline: tuple[float, float]) -> list[int]:
    """The places in a run of labels at which the alarm sounds."""
    state, sounded = alarm.start(*baseline), []
    for place, is_error in enumerate(errors):
        state, sounds = alarm.observe(state, is_error)
        if sounds:
            sounded.append(place)
    return sounded
