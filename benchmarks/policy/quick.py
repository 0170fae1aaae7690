"""A fit for simulations, which make thousands."""

from typing import Any
from unittest import mock

import demur


def fit_without_report(**options: Any) -> demur.Policy:
    """A policy for one score. Its report would take two thirds of the time, and sets nothing."""
    with mock.patch("demur.policy.fit.review", return_value=(None, {})):
        return demur.fit(**options)
