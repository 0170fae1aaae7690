"""What a head writes beside each row, which a fit, a policy and a monitor then read."""

REASON, TRAINED = "demur_reason", "demur_trained"
REASONS = ("clear", "contested", "unfamiliar")
TRAINED_NOTE = (
    f"Some rows are marked {TRAINED}: the model was made from them, so it looks better here than "
    f"it is. Give --where {TRAINED}=false, or use rows that it has not seen."
)
