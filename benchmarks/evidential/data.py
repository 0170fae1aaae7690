"""Features for the benchmarks: CLINC150's embeddings, and digits through a small network.

The embeddings need: pip install transformers
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from benchmarks.checkpoints import RESULTS

Array = NDArray[Any]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def clinc150(data: Path) -> tuple[pd.DataFrame, Array]:
    """The table, and each text's mean-pooled, normalised embedding."""
    rows, cache = pd.read_parquet(data / "text/clinc150.parquet"), RESULTS / "clinc150.npy"
    if not cache.exists():
        from transformers import AutoModel, AutoTokenizer

        tokenizer, model = (
            AutoTokenizer.from_pretrained(ENCODER),
            AutoModel.from_pretrained(ENCODER),
        )
        embeddings = np.empty((len(rows), model.config.hidden_size), dtype=np.float32)
        for part in np.array_split(np.argsort(rows.text.str.len().to_numpy()), 200):
            tokens = tokenizer(rows.text.iloc[part].tolist(), padding=True, return_tensors="pt")
            with torch.inference_mode():
                summed = (model(**tokens).last_hidden_state * tokens.attention_mask[..., None]).sum(
                    1
                )
            embeddings[part] = torch.nn.functional.normalize(summed).numpy()
        cache.parent.mkdir(parents=True, exist_ok=True)
        np.save(cache, embeddings)
    return rows, np.load(cache)


def images(data: Path, name: str) -> tuple[Array, Array]:
    """Flattened pixels from 0 to 1, and labels."""
    with np.load(data / f"images/{name}.npz") as saved:
        return saved["x"].reshape(len(saved["y"]), -1).astype(np.float32) / 255, saved["y"].astype(
            int
        )
