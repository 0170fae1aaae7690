"""`demur.train`: an evidential head on texts, images or a table of features."""

import os
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from demur.api.encoded import EncodedReader, folder_of_images, raw_kind, with_folder
from demur.api.explain import Head, chosen_device
from demur.api.source import open_source, warn_of
from demur.core import limits
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.evidential.encoders import USUAL_ENCODERS, Encoder
from demur.evidential.fitting import Plan, TrainingRows, cross_fit_head, fit_head
from demur.evidential.methods import METHODS
from demur.evidential.network import Shape
from demur.evidential.training import Recipe, folds_of, held_out
from demur.options import Numeric, choice, exact_number, proportion, whole_number
from demur.report.progress import training_progress
from demur.saved.atomic import PathLike
from demur.tables.features import FeatureReader, feature_columns
from demur.tables.labels import class_key, value_key
from demur.tables.picks import OUTSIDE_LABEL
from demur.tables.raw import as_training_rows
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import ROLES
from demur.words import counted, listed, natural_order, quoted

_MOST_VALIDATION_ROWS, _ENOUGH_VALIDATION_ROWS = 10_000, 300
# Under either size, no row can be spared from training, so each validates in one of the folds.
_FEW_ROWS, _FEW_ROWS_A_CLASS, _FOLDS = 1000, 20, 5


def train(
    data: Any = None,
    *,
    label: Any = None,
    feature: Any = None,
    early: Any = None,
    text: Any = None,
    image: Any = None,
    encoder: PathLike | None = None,
    where: Any = None,
    validation: Numeric | None = None,
    method: str = "modex",
    published: bool = False,
    recipe: str = "summary",
    no_examples: bool = False,
    prior: str = "training",
    unfamiliar_share: Numeric = 0.05,
    hidden: int | None = None,
    epochs: int = 200,
    learning_rate: Numeric | None = None,
    batch_size: int | None = None,
    evidence_bias: Numeric = 0,
    seed: int = 0,
    device: str = "auto",
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    no_header: bool = False,
    progress: bool = False,
    out: PathLike | None = None,
) -> Head:
    """Trains a head, then fits its calibration and its reasons on validation rows.

    Args:
        feature: A matrix, a column of lists, a pattern such as "f_*", or a list of columns.
        early: Features from an early layer of the encoder. They feed novelty alone.
        text: With no `feature`, the texts to encode. It also names a row shown as a neighbour.
        image: The images to encode, as bytes or paths. `data` may instead be a folder with a
            subfolder for each class.
        encoder: A model's name on Hugging Face, or its folder.
        validation: The share of rows held out (0.15), or "COLUMN=VALUE" to name them. With
            neither, a small table is validated in up to five folds and trained on whole.
        method: "modex", or a baseline: "softmax", "edl", "i-edl", "r-edl", "re-edl", "daedl",
            "f-edl" or "mc-dropout".
        published: The paper's loss, spectral norm and schedule, with no hidden layer and no
            recalibration.
        recipe: With `published`, "authors" follows the authors' code where it differs.
        no_examples: Keeps the training rows out of the head, which then shows no neighbours.
        prior: "balanced" corrects for rare classes that will not be rare in use.
        unfamiliar_share: The share of ordinary rows that are called unfamiliar.
        hidden: The width of a layer below the head, or 0 for none. The default is 256.
        epochs: The most epochs. Training stops earlier once validation stalls.
        learning_rate: With `batch_size`, 0.002 and 256 by default; 0.0005 and 64 if `published`.
        evidence_bias: Added to the evidence's first bias. It moves the inter and intra split.
        device: "auto" takes a GPU if there is one; otherwise "cpu", "cuda" or "cuda:N".
    """
    data, image = with_folder(data, image)
    roles = {name: value for name, value in locals().items() if name in ROLES}
    settings = _recipe(published, epochs, learning_rate, batch_size, seed)
    method = choice("--method", method, METHODS)
    is_authors = choice("--recipe", recipe, ("summary", "authors")) == "authors"
    if is_authors and not (published and method == "modex"):
        raise DemurError("--recipe authors is that of MoDEX's paper. Give it with --published.")
    if hidden is None:
        hidden = 0 if published else 256
    hidden = whole_number("--hidden", hidden, least=0, most=16_384)
    bias = float(exact_number("--evidence-bias", evidence_bias))
    balanced = choice("--prior", prior, ("training", "balanced")) == "balanced"
    share = float(proportion("--unfamiliar-share", unfamiliar_share, ends=False))
    column, is_condition, value = str(validation).partition("=")
    is_share = validation is not None and not is_condition
    held_share = proportion("--validation", validation, ends=False) if is_share else None
    device = chosen_device(device)
    roles["validation"] = column if is_condition else None
    reading = read_options(separator, decimal, encoding, sheet, no_header)
    with open_source(data, outputs=[out], progress=progress) as source:
        folder = (
            None if feature is not None or text is not None else folder_of_images(source, image)
        )
        if folder is not None:
            if "label" not in folder.names:
                raise DemurError(
                    "To train on a folder of images, give the one whose subfolders are the "
                    "classes, with every image directly in a subfolder."
                )
            roles |= {"image": "image", "label": label or "label"}
        kind = raw_kind(feature, text, roles["image"])
        given = ColumnKeywords(roles, where, has_data=data is not None)
        columns = feature_columns(given, feature, early, wanted=("label",))
        request = Request(columns, reading, strict=strict)
        tables = source.tables(request) if folder is None else [folder]
        tables = [tables[0], *(as_training_rows(table, roles) for table in tables[1:])]
        # Made first, so that a wrong column is told of before an encoder is fetched.
        reader, record = FeatureReader(tables, request, source.on_progress), None
        if "label" not in reader.columns.roles:
            raise DemurError("A head is trained on classes. Name their column with --label.")
        if kind is not None:
            model = Encoder(kind, os.fspath(encoder or USUAL_ENCODERS[kind])).to(device)
            reader = EncodedReader(source, tables, request, model, bar=progress)
            record = model.record
        elif encoder is not None:
            raise DemurError("--encoder makes features of --text or --image. Drop --feature.")
        matrices, names = _gathered(reader)
    warn_of(reader.notes, reader.rows)
    if isinstance(reader, EncodedReader) and reader.unread:
        lost = f"Left out {counted(reader.unread, 'row')} that cannot be read."
        warn_of([f"{lost} In {reader.first_fault}. --strict refuses such rows."])

    classes, labels = _numbered(names["label"])
    if is_condition:
        is_held = np.array([value_key(name) == value_key(value) for name in names["validation"]])
        if not is_held.any() or len(set(labels[~is_held].tolist())) < len(classes):
            raise DemurError(
                f"--validation {quoted(validation)} must match some rows, and leave "
                "some of every class."
            )
    else:
        usual_share = min(0.15, _MOST_VALIDATION_ROWS / len(labels))
        is_held = held_out(labels, float(held_share or usual_share), settings.seed)
    named = {role: [roles[role]] for role in ("text", "image") if isinstance(roles[role], str)}
    read_from = {**reader.columns.matrices, "text": [], **named}
    texts = names.get("text") or names["place"]
    shown = [text or place for text, place in zip(texts, names["place"], strict=True)]
    shape = Shape(
        method=method,
        features=matrices["feature"].shape[1],
        classes=len(classes),
        hidden=hidden,
        published=published,
        evidence_bias=bias,
        # With no layer below it, the judge needs its own.
        linear_judge=method == "modex" and hidden > 0 and not published,
        authors=is_authors,
    )
    rows = TrainingRows(
        matrices, labels, is_held, None if no_examples else shown, classes, read_from, record
    )
    is_small = len(labels) < max(_FEW_ROWS, _FEW_ROWS_A_CLASS * len(classes))
    with training_progress(progress) as on_epoch:
        plan = Plan(shape, settings, share, balanced, device, on_epoch)
        if is_small and validation is None and not published:
            # With more folds than rows, just a held row's class would be short of rows, and lose.
            folds = min(int(np.median(np.bincount(labels))), _FOLDS)
            trained = cross_fit_head(rows, plan, folds_of(labels, folds, settings.seed))
        else:
            trained = fit_head(rows, plan)
    head = Head(trained.settings, trained.network, trained.memory)
    warn_of(_too_few(head.settings.validation_rows, share))
    if out is not None:
        head.save(out)
    return head


def _too_few(validated: int, share: float) -> list[str]:
    """A note, if the validation rows are too few to set the head's thresholds."""
    if validated + 1 < 1 / share:
        risk = f"more than {share:.0%} of ordinary rows will be called unfamiliar"
    elif validated < _ENOUGH_VALIDATION_ROWS:
        risk = f"the probabilities and reasons are rough. {_ENOUGH_VALIDATION_ROWS} would do"
    else:
        return []
    return [f"With {validated} validation rows, {risk}."]


def _recipe(
    published: bool, epochs: int, learning_rate: Numeric | None, batch: int | None, seed: int
) -> Recipe:
    """The optimiser's settings, checked. The defaults are the paper's if `published`."""
    usual_rate, usual_batch = (5e-4, 64) if published else (2e-3, 256)
    learning_rate = usual_rate if learning_rate is None else learning_rate
    batch = usual_batch if batch is None else batch
    rate = float(exact_number("--learning-rate", learning_rate))
    if not 0 < rate < 1e30:
        raise DemurError(f"--learning-rate must be above 0, such as {usual_rate}.")
    return Recipe(
        epochs=whole_number("--epochs", epochs, least=1, most=10**6),
        learning_rate=rate,
        batch_size=whole_number("--batch-size", batch, least=1, most=10**6),
        seed=whole_number("--seed", seed, least=0, most=2**63),
    )


def _gathered(reader: FeatureReader) -> tuple[dict[str, Array], dict[str, list[str]]]:
    """The rows that have a label and can be read. `place` names each by its position."""
    parts: dict[str, list[Array]] = defaultdict(list)
    names: dict[str, list[str]] = defaultdict(list)
    done = outside = 0
    for each in reader.batches():
        is_read = ~np.isnan(each.matrices["feature"][:, 0])
        is_outside = np.array(each.names["label"], dtype=object) == OUTSIDE_LABEL
        is_read, outside = is_read & ~is_outside, outside + int(is_outside.sum())
        kept = np.flatnonzero(is_read if each.used is None else is_read & each.used)
        for role, matrix in each.matrices.items():
            if parts[role] and matrix.shape[1] != parts[role][0].shape[1]:
                raise DemurError(
                    f"From {each.batch.place(0)}, --{role} changes length. Give every row the same."
                )
            parts[role].append(matrix[kept])
        for role, cells in each.names.items():
            names[role] += [cells[row][: limits.ID_CHARACTERS] for row in kept.tolist()]
        names["place"] += [f"Training row {done + row + 1:,}" for row in kept.tolist()]
        done += each.batch.size
    if outside:
        warn_of(
            [f"Left out {counted(outside, 'row')} labelled {OUTSIDE_LABEL}, which is no class."]
        )
    return {role: np.concatenate(own) for role, own in parts.items()}, names


def _numbered(cells: list[str]) -> tuple[tuple[str, ...], Array]:
    """The classes, each in its commonest spelling, and the index of each row's class."""
    counts = Counter(cells)
    spelling = {
        class_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))
    }
    classes = sorted(spelling.values(), key=natural_order)
    if not 2 <= len(classes) <= limits.CLASSES:
        raise DemurError(
            f"A head needs from 2 to {limits.CLASSES:,} classes, but --label has {len(classes):,}: "
            f"{listed(classes)}. Check --label and --where."
        )
    index = {name: place for place, name in enumerate(classes)}
    number = {name: index[spelling[class_key(name)]] for name in counts}
    labels = np.array([number[name] for name in cells], dtype=np.int64)
    if lonely := [classes[k] for k in np.flatnonzero(np.bincount(labels) < 2)]:
        raise DemurError(
            f"The classes {listed(lonely)} have one row each, which cannot both train and "
            "validate. Add rows, or merge them into another class. If you leave them out, the "
            "head is always wrong on them, so keep them in the rows that you audit."
        )
    return tuple(classes), labels
