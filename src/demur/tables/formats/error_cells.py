"""Finds an .xlsx sheet's error cells, which the workbook's reader gives as blank."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

from xlsxwriter.utility import xl_cell_to_rowcol

_BLOCK = 2**20


def error_cells(path: Path, sheet: str) -> dict[int, dict[int, str]]:
    """What each shows, such as #DIV/0!, by row and column from 0."""
    found: dict[int, dict[int, str]] = {}
    try:
        with zipfile.ZipFile(path) as book:
            part = _part_of(book, sheet)
            if not _has_errors(book, part):
                return found
            with book.open(part) as stream:
                for _, node in ElementTree.iterparse(stream):
                    if node.get("t") == "e":
                        row, column = xl_cell_to_rowcol(node.attrib["r"])
                        found.setdefault(row, {})[column] = node.findtext("{*}v") or "#ERROR"
                    elif node.tag.endswith("}row"):
                        node.clear()
    except (zipfile.BadZipFile, ElementTree.ParseError, KeyError, StopIteration):
        pass  # Another kind of workbook.
    return found


def _part_of(book: zipfile.ZipFile, sheet: str) -> str:
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    own = next(each for each in sheets if each.get("name") == sheet)
    link = next(value for key, value in own.items() if key.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _has_errors(book: zipfile.ZipFile, part: str) -> bool:
    """A quick search, which spares most sheets the parser."""
    with book.open(part) as stream:
        tail = b""
        while block := stream.read(_BLOCK):
            if b't="e"' in tail + block:
                return True
            tail = block[-4:]
    return False
