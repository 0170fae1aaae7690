"""What demur stores: format versions, atomic writes, and the files of tallies and results."""

# The member that tells a tally from any other zip archive.
TALLY_HEADER = "demur.json"
