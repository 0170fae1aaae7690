"""Generated predictions with faults worth finding."""

import numpy as np

from demur.core.arithmetic import Array
from demur.core.predictions import sigmoid

STORY = (
    "These loans are generated. The model is calibrated for most applicants, but it overstates "
    "the risk of those with a thin credit file."
)


def example_loans(rows: int = 40_000, seed: int = 0) -> dict[str, Array]:
    """Columns of loans, in which the log-odds of thin files are overstated by 0.5."""
    random = np.random.default_rng(seed)
    is_thin = random.random(rows) < 0.3
    risk = random.normal(-0.9 + 0.3 * is_thin, 1.3)
    return {
        "defaulted": (random.random(rows) < sigmoid(risk)).astype(np.int8),
        "p": np.round(sigmoid(risk + 0.5 * is_thin), 4),
        "credit_file": np.where(is_thin, "thin", "established"),
    }
