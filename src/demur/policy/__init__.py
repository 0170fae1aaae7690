"""A calibrator and a rule as one value: fitting it, applying it, saving it."""
