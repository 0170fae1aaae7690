"""A text file as blocks of UTF-8, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from demur.core import limits
from demur.core.errors import DemurError
from demur.words import quoted

BLOCK_BYTES = 2**23

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
}
_MARKED_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DOS_END_OF_FILE = b"\x1a"


class TextFile:
    """Blocks end at line ends. With no encoding given or marked, each line is UTF-8 if it can
    be, and Windows-1252 if not, so a file's last line may be the first to tell."""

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

    def _chunks(self, size: int) -> Iterator[tuple[bytes, float]]:
        length = max(self.path.stat().st_size, 1)
        with self.path.open("rb") as raw:
            magic = raw.peek(8)
            unpack = next((use for mark, use in _UNPACKERS.items() if magic.startswith(mark)), None)
            stream = raw if unpack is None else unpack(raw)
            try:
                chunk = stream.read(max(size, 64))
                encoding = self.encoding or _marked_encoding(chunk)
                decoder = None if encoding is None else codecs.getincrementaldecoder(encoding)()
                is_first = True
                while chunk:
                    text = chunk if decoder is None else decoder.decode(chunk).encode()
                    yield (
                        text.removeprefix(codecs.BOM_UTF8) if is_first else text,
                        raw.tell() / length,
                    )
                    chunk, is_first = stream.read(size), False
                if decoder is not None:
                    decoder.decode(b"", final=True)
            except UnicodeError:
                raise self._undecodable() from None
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                raise DemurError(
                    f"{self.title} is cut off or damaged ({error}). Copy or export it again."
                ) from None

    def _as_utf8(self, block: bytes) -> bytes:
        if b"\0" in block:
            raise DemurError(
                f"{self.title} is not a table that demur reads: it holds binary data. Give CSV, "
                "Parquet, JSON Lines or Excel; for text in a rare encoding, give --encoding."
            )
        if block.isascii() or _is_utf8(block):
            return block
        self.has_windows_text = True
        try:
            return b"".join(
                line if _is_utf8(line) else line.decode("cp1252").encode()
                for line in block.splitlines(keepends=True)
            )
        except UnicodeDecodeError:
            raise self._undecodable() from None

    def _undecodable(self) -> DemurError:
        tried = self.encoding or "UTF-8, UTF-16 or Windows-1252"
        return DemurError(
            f"{self.title} is not whole text in {tried}. Name its encoding with --encoding."
        )


def count_lines(block: bytes) -> int:
    return block.count(b"\n") or block.count(b"\r")


def _marked_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKED_ENCODINGS.items():
        if start.startswith(mark):
            return encoding
    # UTF-16 with no mark shows itself by a zero beside every Latin letter.
    even, odd = start[:64:2], start[1:64:2]
    if odd.count(0) > len(odd) / 2 and not even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 and not odd.count(0) else None


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True
