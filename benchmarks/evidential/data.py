"""Features for the benchmarks: embeddings of texts and photographs, and raw pixels."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.images import Array, load
from demur.evidential.encoders import USUAL_ENCODERS, Encoder, Kind
from demur.evidential.encoding import encode
from demur.evidential.feature_cache import FeatureCache

ENCODER = USUAL_ENCODERS["text"]


def texts(data: Path, name: str, *, tiny: bool = False) -> tuple[pd.DataFrame, Array]:
    """A table of intents, and each text's embedding. `tiny` keeps a few rows of three intents."""
    rows = pd.read_parquet(data / f"text/{name}.parquet")
    if "out_of_scope" not in rows:
        rows["out_of_scope"] = 0
    if tiny:
        few = rows.intent.isin(rows.intent[rows.out_of_scope == 0].unique()[:3])
        rows = rows[few | (rows.out_of_scope == 1)].groupby(["split", "intent"]).head(20)
    return rows, _encoded("text", rows.text)


def photographs(data: Path, name: str, split: str, most: int) -> tuple[Array, Array]:
    """The features that --image gives the first rows of each class, and their labels."""
    rows = pd.read_parquet(data / f"images/{name}_{split}.parquet")
    rows = rows.groupby("label").head(most // rows.label.nunique())
    return _encoded("image", rows.image), rows.label.to_numpy()


def _encoded(kind: Kind, items: pd.Series) -> Array:
    encoder = _encoder(kind)
    return encode(encoder, items.tolist(), FeatureCache(encoder.key))[0]


@cache
def _encoder(kind: Kind) -> Encoder:
    return Encoder(kind, USUAL_ENCODERS[kind])


def images(data: Path, name: str, split: str) -> tuple[Array, Array]:
    """Flattened pixels from 0 to 1, and labels."""
    pixels, labels = load(data, name, split)
    return pixels.reshape(len(labels), -1).astype(np.float32) / 255, labels
