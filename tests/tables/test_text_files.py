"""A file as people save it reads the same as a clean one, or is refused with its cause."""

import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
import tracemalloc

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demur
from demur.tables.files import File, open_table
from demur.tables.formats.delimited import DelimitedTable
from demur.tables.formats.header import Hints
from demur.tables.formats.streams import TextFile
from demur.tables.table import ReadOptions, Wanted
from tests.helpers import batches_of

CLEAN = "g,y,p\n01,1,0.9\n1,0,0.2\nNA,1,0.6\nZoë,0,0.7\n"
BODY = CLEAN.removeprefix("g,y,p\n")
COMPRESSORS = {
    "gzip": lambda content: gzip.compress(content, mtime=0),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pa.compress(content, "zstd", asbytes=True),
}
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  g    y   p\n  01   1   0.9\n  1    0   0.2\n  NA   1   0.6\n  Zoë  0   0.7\n",
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": "".join(",".join(f'"{c}"' for c in line.split(",")) + "\n" for line in CLEAN.split()),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'g,y,p\n01,1,"0,9"\n1,0,"0,2"\nNA,1,"0,6"\nZoë,0,"0,7"\n',
    "number forms": "g,y,p\n01,1,90%\n1,0,2e-1\nNA,1,3/5\nZoë,0,.70\n",
    "full-width digits": CLEAN.replace("0.9", "\uff10\uff0e\uff19"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "utf-16 unmarked, low byte first": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "titles": "Loans, scored\nExported 2026\n\n" + CLEAN,
    "padded titles": "Loans,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n1,", "\n\n,,\n \n1,") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "g,y,p\n" + BODY.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("NA,", "\ufeffg,y,p\nNA,"),
    "repeated titles": "Loans\n" + CLEAN.replace("NA,", "Loans\nG, Y, P\nNA,"),
    "pandas index": ",g,y,p\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "R row names": '"g","y","p"\n'
    + "".join(f'"r{n}",{row}\n' for n, row in enumerate(BODY.split())),
    "header case": " G ,Y,P \n" + BODY,
    "word labels": "g,y,p\n01,TRUE,0.9\n1,false,0.2\nNA,Yes,0.6\nZoë,no,0.7\n",
    "float labels": "g,y,p\n01,1.0,0.9\n1,0.0,0.2\nNA,1.0,0.6\nZoë,0.0,0.7\n",
    "signed labels": "g,y,p\n01,+1,0.9\n1,-1,0.2\nNA,1,0.6\nZoë,\u22121,0.7\n",
    "stray quote": 'g,y,p,n\n01,1,0.9,5" nail\n1,0,0.2,\nNA,1,0.6,6" nail\nZoë,0,0.7,\n',
    "line ends in a cell": 'g,y,p,n\n01,1,0.9,"a\n2,1,0.1,b\n"\n1,0,0.2,\nNA,1,0.6,\nZoë,0,0.7,\n',
    **{name: compress(CLEAN.encode()) for name, compress in COMPRESSORS.items()},
    **{
        f"{name} in two parts": compress(CLEAN[:9].encode()) + compress(CLEAN[9:].encode())
        for name, compress in COMPRESSORS.items()
    },
    "json lines": '{"g":"01","y":true,"p":0.9}\n{"y":0,"g":1,"p":"0.2"}\n\n'
    '{"g":"NA","y":1,"p":6e-1}\n{"g":"Zoë","y":0,"p":0.7,"n":[1]}',
}
REFUSED = {
    "g,y,p\na,1,0.9\nb,0,1.2\n": r"line 3, column 'p': '1.2' is not a prob.*--logit.*--rating",
    "g,y,p\na,1,high\n": "line 2, column 'p': 'high' is not a number",
    "g,y,p\na,1,1/0\n": "not a number",
    "g,y,p\na,1,1e999\n": "not a probability",
    "g,y,p\na,0.3,0.9\n": "line 2, column 'y'.*--population",
    "g,y,p\na,fraud,0.9\nb,ok,0.1\n": "--positive",
    "g,y,p\na,1,0.9\nb,2,0.1\n": "--positive",
    "g,y,p\na,1,0.9\nb,0,0.1\n\nc,2,0.1\n": "line 5, column 'y': '2' is a third value",
    "g,y,p\na,1,0.9\nb,0,0.1\nc,-1,0.1\n": "line 4.*third value",
    "g,y,p\na,1,0.9\nb,0\n": "line 3: this row has 2 fields, but the header has 3",
    "g,y,p\na,1,0.9\nb,0,0,2\n": "line 3: this row has 4 fields",
    "g,y,p\na,1,0,9\nb,0,0,2\n": "line 2: this row has 4 fields",
    "g,y,p,\na,1,0.9,\nb,1,0.9,\nb,0,0,2\n": "line 4: this row has 4 fields",
    'g,y,p\n"a\nb",1,0.9\nb,0,7\n': "line 4, column 'p'",
    'g,y,p\na,1,0.9\n"b,0,0.1\nc,0,0.1\n': "line 3: a quote opens here and never closes",
    'y,p,g\n1,0.9,"a\n0,0.1,"b"\n': "line 2: a quoted cell",
    "g,y,p,p\na,1,0.9,0.1\n": "fits 2 columns",
    "g,y,pp\na,1,0.9\n": "Did you mean 'pp'",
    "g,y,p\n": "no rows",
    "g,y,p\na,,0.9\n": r"No row .* can be used \(missing label: 1\)",
    "\n\n": "is empty",
    "\x89PNG\r\n\0\0\0": "binary data",
    '{"g":"a","y":1,"p":0.9}\n{"g":"a","y":': "line 2: this is not whole JSON",
    '{"g":"a","y":1,"p":0.9,"p":0.1}\n': "appears twice",
}
any_batch = pytest.mark.parametrize("rows", [1, 10**6])


@any_batch
@pytest.mark.parametrize("form", SAME)
def test_every_form_reads_the_same(write, form, rows):
    with batches_of(rows):
        audit = demur.audit(write(SAME[form]), label="y", score="p", by="g")
    assert audit.rows.to_dict() == {"read": 4, "used": 4, "left_out": {}}
    assert audit.overall.brier.value == pytest.approx(7 / 40)
    means = {name: group.mean_score.value for name, group in audit.groups["g"].items()}
    assert means == {"01": 0.9, "1": 0.2, "NA": 0.6, "Zoë": 0.7}


@any_batch
@pytest.mark.parametrize("content", REFUSED)
def test_refusals_name_the_place_and_the_cause(write, content, rows):
    with batches_of(rows), pytest.raises(demur.DemurError, match=REFUSED[content]):
        demur.audit(write(content), label="y", score="p", by="g")


@pytest.mark.parametrize(
    "form", ["clean", "quoted", "crlf", "decimal commas", "trailing separators"]
)
def test_a_regular_file_is_never_parsed_in_python(write, monkeypatch, form):
    monkeypatch.delattr(DelimitedTable, "_parse")
    assert demur.audit(write(SAME[form]), by="g").rows.used == 4


def test_types_are_not_guessed_from_the_first_rows(write):
    path = write("y,p\n" + "1,1\n0,0\n" * 25_000 + "0,0.37\n")
    with batches_of(1000):
        assert demur.audit(path).overall.brier.value == pytest.approx(0.37**2 / 50_001)


def test_the_encoding_may_show_only_at_the_end(write):
    path = write(("g,y,p\n" + "a,1,0.5\n" * 20_000 + "Zoë,0,0.5\n").encode("cp1252"))
    assert list(demur.audit(path, by="g").groups["g"]) == ["a", "Zoë"]


def test_another_encoding_can_be_named(write):
    path = write("g,y,p\n東京,1,0.5\n".encode("shift_jis"))
    assert list(demur.audit(path, by="g", encoding="shift_jis").groups["g"]) == ["東京"]


def text_of(path, size=None, encoding=None):
    return b"".join(block for block, _ in TextFile(path, "it", encoding).blocks(size)).decode()


@pytest.mark.parametrize("size", [1, 7, None])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_no_character_is_split_between_blocks(write, encoding, size):
    text = "g\n" + "\U0001f600\u010a\u0a0d東\r\n" * 40
    assert text_of(write(text.encode(encoding)), size) == text


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_each_line_has_its_own_encoding(write, mark):
    """Taken alone, the ß and its closing quote would pass for UTF-8, and ÿþ for a mark."""
    lines = {"Zoë 東\n": "utf-8", "Gruß“ Zoë\n": "cp1252", "ÿþ é\n": "cp1252", "\ufeffg\n": "utf-8"}
    content = b"".join(line.encode(encoding) for line, encoding in lines.items())
    assert text_of(write(mark + content)) == "".join(lines)


@pytest.mark.parametrize("cell", ['<meta charset="koi8-r">', '<?xml encoding="koi8-r"?>'])
def test_neither_a_cell_nor_an_installed_detector_sets_the_encoding(write, monkeypatch, cell):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda _: "koi8-r")
    text = f"{cell}é{cell}€\n"
    assert text_of(write(text.encode("cp1252"))) == text
    with pytest.raises(demur.DemurError, match=r"not whole text.*--encoding"):
        text_of(write(text.encode("cp1252").replace(b"\x80", b"\x81")))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CLEAN.encode("cp1252"), "utf-8"),
        (CLEAN.encode(), "ascii"),
        (CLEAN.encode("utf-16")[:-1], None),
        ("g\n、\n".encode("shift_jis"), None),
        ("名,y,p\n".encode("utf-16-le"), None),
        (bytes(range(256)), None),
    ],
)
def test_text_in_no_allowed_encoding_is_refused(write, monkeypatch, content, encoding):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda _: None)
    with pytest.raises(demur.DemurError, match="--encoding"):
        text_of(write(content), encoding=encoding)


def test_utf8_is_read_without_importing_the_decoder(write):
    code = "import sys, demur; demur.audit(sys.argv[1]); sys.exit('bs4' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, write(CLEAN)], check=True, capture_output=True)


@pytest.mark.parametrize("form", ["clean", *COMPRESSORS])
@pytest.mark.parametrize("name", ["rows", "rows.csv.gz", "rows.csv.xz"])
def test_the_content_tells_the_compression_whatever_the_name(write, form, name):
    assert text_of(write(SAME[form], name)) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_large_archive_is_never_held_whole(write, encoding):
    path = write(gzip.compress((("x" * 995 + "Zoë\n") * 20_000).encode(encoding), 1))
    file = TextFile(path, "it", None)
    next(file.blocks(2**16))  # So that imports are not counted.
    tracemalloc.start()
    size = sum(len(block) for block, _ in file.blocks(2**16))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 20_000_000
    assert peak < size / 10


@pytest.mark.parametrize("form", COMPRESSORS)
def test_a_cut_off_or_damaged_archive_is_refused(write, form):
    whole = SAME[form]
    for content in (whole[:-10], whole[:-1], whole[:6] + b"\xff" * 40):
        with pytest.raises(demur.DemurError, match="cut off or damaged"):
            demur.audit(write(content))


@pytest.mark.parametrize(
    ("content", "options", "count"),
    [
        ('y,p,n\n1,0.5,"1,234"\n', {}, 1234),
        ("y;p;n\n1;0,5;1.234\n", {}, 1234),
        ("y;p;n\n1;0,5;1 234\n", {}, 1234),
        ('y,p,n\n1,1,"1,234,567"\n', {}, 1_234_567),
        ("y,p,n\n1,0.5,12.000\n", {}, 12),
        ("y;p;n\n1;1;1,234\n", {"decimal": "point"}, 1234),
        ("y;p;n\n1;1;1,234\n", {}, None),
        ("y;p;n\n1;0,5;1,234\n", {}, None),
        ("y;p;n\n1;1;1.000\n", {}, None),
    ],
)
def test_thousands_are_read_only_where_the_decimal_mark_is_known(write, content, options, count):
    if count is None:
        with pytest.raises(demur.DemurError, match=r"ambiguous.*--decimal"):
            demur.audit(write(content), count="n", **options)
    else:
        assert demur.audit(write(content), count="n", **options).overall.count == count


@any_batch
def test_missing_values_are_counted_by_reason(write, rows):
    path = write(
        "y,p,w,s\n1,0.9,1,a\n,0.2,1,a\nNA,,1,a\n0,n/a,1,a\n0,NaN,1,a\n0,0.1,null,a\n0,0.1,0,a\n7,7,7,b\n"
    )
    with (
        batches_of(rows),
        pytest.warns(demur.DemurWarning, match="Left out 2 rows with a missing label"),
    ):
        audit = demur.audit(path, weight="w", where="s=a")
    assert (audit.rows.read, audit.rows.used) == (8, 1)
    assert audit.rows.left_out == {
        "missing label": 2,
        "missing score": 2,
        "missing weight": 1,
        "weight or count of 0": 1,
        "filtered out by --where": 1,
    }
    with pytest.raises(demur.DemurError, match="line 3, column 'y': the label is missing"):
        demur.audit(path, weight="w", where="s=a", strict=True)


cell = st.text(st.sampled_from("ab01 ,;|\t\"'\n\r\\é€=#"), max_size=6)


@settings(max_examples=300)
@given(
    st.lists(st.lists(cell, min_size=2, max_size=2), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 3, 10**6]),
)
def test_random_tables_in_random_dialects_read_back_unchanged(
    tmp_path_factory, cells, separator, ending, encoding, quoting, size
):
    rows = [[str(number), *row] for number, row in enumerate(cells)]
    text = ""
    for row in [["id", "left", "right"], *rows]:
        line = io.StringIO()
        # A space after a separator is padding, unless it is in quotes.
        quotes = csv.QUOTE_ALL if any(each.startswith(" ") for each in row) else quoting
        csv.writer(line, delimiter=separator, quoting=quotes).writerow(row)
        text += line.getvalue().removesuffix("\r\n") + ending
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_bytes(text.encode(encoding))
    with batches_of(size):
        table = open_table(File(path, "random.csv"), Hints(("id",)), ReadOptions())
        batches = table.batches(Wanted([0, 1, 2]))
        columns = ([c.to_pylist() for c in b.columns.values()] for b in batches)
        found = [list(row) for batch in columns for row in zip(*batch, strict=True)]
    assert (table.names, found) == (["id", "left", "right"], rows)


def test_an_extra_field_is_not_taken_for_a_row_name(write):
    with pytest.raises(demur.DemurError, match="line 2: this row has 3 fields"):
        demur.audit(write("id,p\n1,0,9\n2,0,2\n3,0,7\n"), rating="p", threshold=1)


def test_thousands_in_weights(write):
    rows = "y;d;w\n1;1;1.200\n0;0;{}\n"
    audit = demur.audit(write(rows.format("1.200,0")), prediction="d", weight="w")
    assert audit.overall.base_rate.value == 0.5
    with pytest.raises(demur.DemurError, match="ambiguous"):
        demur.audit(write(rows.format("950")), prediction="d", weight="w")
