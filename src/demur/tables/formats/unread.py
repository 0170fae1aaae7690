"""Formats that demur knows and does not read, each with a way to export it."""

import re
from collections.abc import Iterable
from pathlib import Path

from demur.core.errors import DemurError
from demur.words import printable

_FROM_PANDAS = "In Python: pandas.{}(FILE).to_parquet('rows.parquet')."
# Each one's name, its files' endings, how they start, and the way out.
_FORMATS = (
    ("the ARFF", ".arff", rb"(?i)(?:%[^\n]*\n|\s)*@relation\s", "In Weka, save it as CSV."),
    (
        "the SAS",
        ".sas7bdat .xpt",
        rb"\0{12}\xc2\xea|HEADER RECORD\*",
        "Use PROC EXPORT with DBMS=CSV.",
    ),
    ("the Stata", ".dta", rb"<stata_dta>", "Use export delimited."),
    ("the SPSS", ".sav .zsav .por", rb"\$FL[23]@", "Use SAVE TRANSLATE with /TYPE=CSV."),
    ("R's own", ".rds .rdata .rda", rb"RD[AX][23]\n", "In R, use write.csv()."),
    (
        "the pickle",
        ".pkl .pickle .joblib .pt .pth",
        rb"\x80[\x02-\x05]",
        "Opening one can run code. If you trust it, load it and save CSV, Parquet or .npy.",
    ),
    ("the .npz", ".npz", rb"(?!)", "Save each array with numpy.save."),
    ("the HDF5 or MATLAB", ".h5 .hdf5 .mat", rb"\x89HDF|MATLAB ", _FROM_PANDAS.format("read_hdf")),
    ("the ORC", ".orc", rb"ORC[\0-\x1f]", _FROM_PANDAS.format("read_orc")),
    ("the Avro", ".avro", rb"Obj\x01", "Export it as Parquet."),
)
_LAKES = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def check_format_is_read(path: Path, title: str, start: bytes) -> None:
    for name, endings, magic, way in _FORMATS:
        if path.suffix.lower() in endings.split() or re.match(magic, start):
            raise DemurError(f"{title} is in {name} format, which demur does not read. {way}")


def check_no_lake(files: Iterable[Path]) -> None:
    """Refuses the files of a versioned table, which keep deleted and replaced rows."""
    for folder in {above for file in files for above in file.absolute().parents}:
        kind = next((kind for log, kind in _LAKES.items() if _is_folder(folder / log)), None)
        if kind or (_is_folder(folder / "data") and any(folder.glob("metadata/*.metadata.json"))):
            raise DemurError(
                f"{printable(str(folder))} is a table of {kind or 'Iceberg'}, whose files keep "
                "deleted rows. Read the live table with Spark, Polars or DuckDB, and pass that "
                "frame or export it as Parquet."
            )


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False
