"""Counts the labelled share of each file, as one uniform chance must fit them all."""

from collections import Counter, defaultdict

import numpy as np

from demur.core.arithmetic import floats
from demur.core.label_shares import LabelShare, check_alike
from demur.core.predictions import Categories, Predictions


class FileShares:
    """Each file's share, by its title."""

    def __init__(self) -> None:
        self._files: dict[str, LabelShare] = defaultdict(LabelShare)

    def count(self, title: str, rows: Predictions) -> None:
        time = rows.extras.get("time")
        if not isinstance(time, Categories):
            time = Categories(np.zeros(len(rows), np.intp), ("",))
        sizes = np.bincount(time.codes, floats(rows.counts)).tolist()
        found = Counter({name: round(n) for name, n in zip(time.names, sizes, strict=False) if n})
        self._files[title].add(LabelShare(found, Counter() if rows.label is None else found))

    def add(self, other: "FileShares") -> None:
        for title, share in other._files.items():
            self._files[title].add(share)

    def check(self) -> None:
        check_alike(self._files)
