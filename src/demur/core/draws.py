"""Hashes of rows, and random draws that depend on a key and not on what was drawn before."""

import hashlib
from collections.abc import Iterable

import numpy as np

from demur.core.arithmetic import Array, floats

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_CACHED_TEXTS = 2**12


def mixed(keys: Array) -> Array:
    """SplitMix64's finaliser: each bit of a key moves about half the bits of the result."""
    bits: Array = keys + _GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def text_keys(texts: Iterable[str]) -> Array:
    """A 64-bit hash of each text, the same in every process."""
    digests = (hashlib.blake2b(t.encode(errors="replace"), digest_size=8).digest() for t in texts)
    return np.frombuffer(b"".join(digests), dtype="<u8").astype(np.uint64)


def byte_keys(content: Array, offsets: Array) -> Array:
    """A 64-bit hash of the bytes between each offset and the next. Eight spare bytes must follow.

    It is mixed(length + Σ mixed(word k + k × golden)), over little-endian words of eight bytes.
    """
    words_at = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    keys = np.empty(len(offsets) - 1, np.uint64)
    for start in range(0, len(keys), _CACHED_TEXTS):
        ends = offsets[start : start + _CACHED_TEXTS + 1]
        lengths = np.diff(ends)
        counts = np.maximum((lengths + 7) >> 3, 1)
        firsts = np.cumsum(counts) - counts
        place = np.arange(counts.sum()) - np.repeat(firsts, counts)
        words = words_at[np.repeat(ends[:-1], counts) + 8 * place]
        words[firsts + counts - 1] &= _LOW_BYTES[lengths - 8 * (counts - 1)]
        sums = np.add.reduceat(mixed(words + place.astype(np.uint64) * _GOLDEN), firsts)
        keys[start : start + len(sums)] = mixed(sums + lengths.astype(np.uint64))
    return keys


def uniform(keys: Array, seed: int, purpose: str) -> Array:
    """One draw from [0, 1) for each key. Another seed or purpose gives unrelated draws."""
    bits = mixed(mixed(keys.astype(np.uint64)) ^ text_keys([f"{purpose} {seed}"]))
    return floats((bits >> np.uint64(11)) * 2.0**-53)
