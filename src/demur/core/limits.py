"""Sizes past which demur refuses at once. Each is listed in docs/formats.md."""

GROUPS_PER_COLUMN = 2_000
INTERSECTIONS = 10_000
STRATA = 200_000
CLASSES = 25_000
BINS = 1_000
LINE_BYTES = 16 * 2**20
RECORD_CHARACTERS = 2**20
NESTING = 32
WORKBOOK_BYTES = 400 * 2**20
REQUEST_BYTES = 16 * 2**20
BATCH_ITEMS = 10_000
ITEM_CHARACTERS = 100_000
ID_CHARACTERS = 1_000
ITEM_GROUPS = 100
LABELS = 10_000_000
SAMPLE_ROWS = 1_000_000
# Squared weights must stay finite and above zero, and counts must stay whole in a float.
SMALLEST_WEIGHT = 1e-60
LARGEST_WEIGHT = 1e60
LARGEST_COUNT = 10**15
# Rows that are split or drawn at random are counted in 64 bits.
DRAWN_ROWS = 4 * 10**18
