"""A text file as blocks of UTF-8, whatever its compression and encoding.

Libraries make every choice. xopen tells the compression. Arrow recodes a named or a wide encoding,
and passes UTF-8 through untouched. Bytes that are still not UTF-8 go to `UnicodeDammit`.
"""

import codecs
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from xopen import xopen

from demur.core import limits
from demur.core.errors import DemurError
from demur.words import quoted

BLOCK_BYTES = 2**23

_DOS_END_OF_FILE = b"\x1a"
# A line from its first byte beyond ASCII to its last. These repeat far more than whole lines do.
_BEYOND_ASCII = re.compile(rb"[\x80-\xff](?:[^\r\n]*[\x80-\xff])?")


class TextFile:
    """A file that is read in blocks of whole lines, so that memory stays bounded.

    With no encoding named or marked, each line is UTF-8 if it can be, and Windows-1252 if not.
    """

    def __init__(self, path: Path, title: str, encoding: str | None) -> None:
        self.path, self.title, self.encoding = path, title, encoding
        self.has_windows_text = False
        if encoding is not None:
            try:
                "a".encode(encoding)
            except (LookupError, ValueError):
                raise DemurError(
                    f"--encoding {quoted(encoding)} is not a text encoding. "
                    "Try one such as utf-8, utf-16, cp1252 or shift_jis."
                ) from None

    def blocks(self, size: int | None = None) -> Iterator[tuple[bytes, float]]:
        """Each block, with the share of the file read so far."""
        pending = b""
        for chunk, progress in self._chunks(size or BLOCK_BYTES):
            pending += chunk
            # A carriage return at the very end may be half of a line end.
            end = pending.rfind(b"\n") + 1 or pending.rfind(b"\r", 0, -1) + 1
            if end:
                yield self._as_utf8(pending[:end]), progress
                pending = pending[end:]
            if len(pending) > limits.LINE_BYTES:
                raise DemurError(
                    f"{self.title} has a line of more than {limits.LINE_BYTES >> 20} MB, so it "
                    "does not look like a table. Give one row per line, or use Parquet."
                )
        if pending := pending.removesuffix(_DOS_END_OF_FILE):
            yield self._as_utf8(pending), 1.0

    def start(self) -> bytes:
        """Its first bytes as UTF-8, past any white space."""
        return next((chunk for chunk, _ in self._chunks(2**12) if chunk.strip()), b"")

    def pieces(self) -> Iterator[tuple[str, float]]:
        """Its text in pieces that may end anywhere, with the share of the file read so far."""
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            yield from ((decoder.decode(chunk), share) for chunk, share in self._chunks(2**21))
        except UnicodeError:
            raise self._undecodable() from None

    def _chunks(self, size: int) -> Iterator[tuple[bytes, float]]:
        length = max(self.path.stat().st_size, 1)
        # Opened by descriptor, the file has no name for xopen to trust above its content.
        with open(os.open(self.path, os.O_RDONLY), "rb") as raw:  # noqa: PTH123
            try:
                member = lone_member(self.path)
                unpacked: Any = (
                    xopen(raw, "rb", threads=0)
                    if member is None
                    else zipfile.Path(raw, member).open("rb")
                )
                named = self.encoding or json.detect_encoding(unpacked.peek(4)[:4]).removesuffix(
                    "-sig"
                )
                stream = pa.transcoding_input_stream(pa.PythonFile(unpacked, "r"), named, "utf-8")
                chunk = stream.read(max(size, 64)).removeprefix(codecs.BOM_UTF8)
                while chunk:
                    yield chunk, raw.tell() / length
                    chunk = stream.read(size)
            except UnicodeError:
                raise self._undecodable() from None
            except Exception as error:  # Each of xopen's backends has error classes of its own.
                raise DemurError(
                    f"{self.title} is cut off or damaged ({error}). Copy or export it again."
                ) from None

    def _as_utf8(self, block: bytes) -> bytes:
        if b"\0" in block:
            raise DemurError(
                f"{self.title} is not a table that demur reads: it holds binary data. Give CSV, "
                "Parquet, JSON Lines or Excel; for text in a rare encoding, give --encoding."
            )
        with suppress(UnicodeDecodeError):
            if not block.isascii():
                block.decode()  # Only to see whether it is UTF-8 already.
            return block
        self.has_windows_text = True
        recoded = cache(self._recoded)
        return _BEYOND_ASCII.sub(lambda found: recoded(found[0]), block)

    def _recoded(self, text: bytes) -> bytes:
        from bs4 import UnicodeDammit  # Slow to import, and most files never need it.

        allowed = ["utf-8"] if self.encoding else ["utf-8", "cp1252"]
        # The space keeps the first letters from being dropped as a byte order mark.
        read = UnicodeDammit(b" " + text, known_definite_encodings=allowed)
        # Past these encodings it would guess, with whichever statistical detector is installed.
        if read.original_encoding not in allowed or read.contains_replacement_characters:
            raise self._undecodable()
        return str(read.unicode_markup)[1:].encode()

    def _undecodable(self) -> DemurError:
        tried = self.encoding or "UTF-8, UTF-16 or Windows-1252"
        return DemurError(
            f"{self.title} is not whole text in {tried}. Unless it is cut off or holds binary "
            "data, name its encoding with --encoding."
        )


def lone_member(path: Path) -> str | None:
    """The one file in a zip archive, if it is one with no other but a Mac's bookkeeping."""
    try:
        with path.open("rb") as file:
            names = zipfile.ZipFile(file).namelist() if file.read(2) == b"PK" else []
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        return None
    own = [n for n in names if not n.endswith(("/", ".DS_Store")) and not n.startswith("__MACOSX")]
    return own[0] if len(own) == 1 else None


def count_lines(block: bytes) -> int:
    """The number of line ends. A lone carriage return counts only where no line feed does."""
    return block.count(b"\n") or block.count(b"\r")
