"""Marks on rows and on notes that one step writes and a later one acts on."""

REASON, TRAINED = "demur_reason", "demur_trained"
REASONS = ("clear", "contested", "unfamiliar")
TRAINED_NOTE = (
    f"Some rows are marked {TRAINED}: the model was made from them, so it looks better here than "
    f"it is. Give --where {TRAINED}=false, or use rows that it has not seen."
)
# Opens a note that a report shows first, and that --strict makes an error.
MISREAD = "This may be misread: "
