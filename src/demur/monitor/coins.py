"""Each round's random numbers, from a secret seed and the round's number alone.

They come from a cryptographic function, so that no run of past coins tells the next one.
"""

import hashlib
from functools import lru_cache

import numpy as np

from demur.core.arithmetic import Array, floats

_BLOCK = 1024


def coins(seed: int, first: int, count: int) -> tuple[Array, Array]:
    """Two uniform numbers for each round from `first`: a threshold's draw and a query's coin."""
    blocks = [_block(seed, n) for n in range(first // _BLOCK, (first + count - 1) // _BLOCK + 1)]
    joined = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    chosen = joined[first % _BLOCK : first % _BLOCK + count]
    return chosen[:, 0], chosen[:, 1]


@lru_cache(maxsize=4)
def _block(seed: int, number: int) -> Array:
    """One block of rounds' numbers. Each is 53 bits of SHAKE-128 over 2^53, so in [0, 1)."""
    stream = hashlib.shake_128(f"demur coins {seed} {number}".encode()).digest(16 * _BLOCK)
    bits = np.frombuffer(stream, dtype="<u8").reshape(_BLOCK, 2)
    return floats((bits >> np.uint64(11)) * 2.0**-53)
