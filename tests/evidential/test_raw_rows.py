"""Texts and images through small encoders with random weights, from a file to a service."""

import base64
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import demur
from demur.evidential.encoders import Encoder
from tests.service.conftest import serve  # noqa: F401

transformers = pytest.importorskip("transformers", reason="needs the encoders extra")
Image = pytest.importorskip("PIL.Image")

WORDS = {"sky": ["sun", "moon", "star", "cloud"], "sea": ["fish", "wave", "reef", "crab"]}
QUICK = {"hidden": 16, "epochs": 2, "validation": 0.5}
SIZES = {"hidden_size": 32, "num_attention_heads": 1, "num_hidden_layers": 1}


def tickets(rows, seed):
    random = np.random.default_rng(seed)
    topic = random.choice(list(WORDS), rows)
    texts = [" ".join(random.choice(WORDS[name], 12)) for name in topic]
    return pd.DataFrame({"body": texts, "topic": topic})


def picture(colour, seed, kind="PNG"):
    noise = np.random.default_rng(seed).integers(60, size=(9, 12, 3))
    pixels = noise + 190 * np.eye(3, dtype=int)[["red", "green"].index(colour)]
    Image.fromarray(pixels.astype(np.uint8)).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


def text_encoder(folder, seed):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS["sky"], *WORDS["sea"]]
    torch.manual_seed(seed)
    config = transformers.BertConfig(vocab_size=len(words), intermediate_size=8, **SIZES)
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(words))
    transformers.BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    tickets(700, 0).to_csv(folder / "tickets.csv", index=False)
    given = {"label": "topic", "text": "body", "encoder": text_encoder(folder / "text", 0)}
    demur.train(folder / "tickets.csv", **given, **QUICK, out=folder / "text.safetensors")
    config = transformers.Dinov2Config(patch_size=56, image_size=224, **SIZES)
    transformers.Dinov2Model(config).save_pretrained(folder / "image")
    for seed, colour in enumerate(["red", "green"] * 30):
        (folder / "photos" / colour).mkdir(parents=True, exist_ok=True)
        (folder / "photos" / colour / f"{seed}.png").write_bytes(picture(colour, seed))
    given = {"encoder": folder / "image", "out": folder / "image.safetensors"}
    demur.train(image=folder / "photos", **given, **QUICK)
    return folder


def test_a_text_is_its_mean_token_whatever_shares_its_batch(home):
    texts, folder = ["sun fish", "moon " * 30], home / "text"
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(texts[:1], return_tensors="pt")
    mean = transformers.AutoModel.from_pretrained(folder)(**tokens).last_hidden_state[0].mean(0)
    expected = (mean / mean.norm()).detach().numpy()
    assert Encoder("text", str(folder))(texts)[0] == pytest.approx(expected, abs=1e-6)


def test_a_head_reads_raw_texts_and_knows_its_own(home):
    head, new = demur.load(home / "text.safetensors"), tickets(200, 1)
    found = head.explain(new)
    assert np.mean(found.decision == new.topic) > 0.95
    assert found.trained.mean() < 0.05
    assert head.explain(text=list(new.body[:3])).novelty == pytest.approx(
        found.novelty[:3], abs=1e-2
    )
    with pytest.warns(demur.DemurWarning, match="made from 700 of these 700"):
        head.explain(home / "tickets.csv")


def test_an_empty_or_endless_text_gets_a_result_and_a_note(home):
    head = demur.load(home / "text.safetensors")
    with pytest.warns(demur.DemurWarning) as notes:
        found = head.explain({"body": ["sun", " ", None, "sun " * 10**5]})
    assert list(found.reason[1:3]) == ["unfamiliar"] * 2
    assert found.probability[1:3] == pytest.approx(0.5)
    said = " ".join(str(note.message) for note in notes)
    assert "2 rows cannot be read" in said
    assert "row 2: the text is empty" in said
    assert "missed the end of 1 text" in said


def test_a_run_resumes_from_the_cache(home, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMUR_CACHE", str(tmp_path))
    head, new = demur.load(home / "text.safetensors"), tickets(100, 1)
    first = head.explain(new[:70])
    sizes, encode = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda e, x: sizes.append(len(x)) or encode(e, x))
    assert head.explain(new).probability[:70] == pytest.approx(first.probability, abs=1e-6)
    assert sum(sizes) == 30
    next(tmp_path.glob("*.db")).write_text("no database, but long enough to be read as one" * 9)
    with pytest.warns(demur.DemurWarning, match="cache .* cannot be used"):
        head.explain(new)


def test_an_encoder_may_move_but_not_change_or_run_its_own_code(home, tmp_path):
    head, new = demur.load(home / "text.safetensors"), tickets(5, 1)
    copy = shutil.copytree(home / "text", tmp_path / "copy")
    assert np.array_equal(head.explain(new, encoder=copy).novelty, head.explain(new).novelty)
    with pytest.raises(demur.DemurError, match="gives other features"):
        head.explain(new, encoder=text_encoder(tmp_path / "other", 1))
    with pytest.raises(demur.DemurError, match="cannot be had"):
        head.explain(new, encoder=tmp_path / "absent")
    own = shutil.copytree(copy, tmp_path / "own")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}}
    (own / "config.json").write_text(json.dumps(config))
    (own / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(demur.DemurError, match="never run"):
        head.explain(new, encoder=own)
    assert not (tmp_path / "ran").exists()


def test_images_come_as_bytes_paths_structs_or_a_folder(home, tmp_path, cli):
    path, colours = home / "image.safetensors", ["green", "red"]
    head, contents = demur.load(path), [picture(name, 99, "JPEG") for name in colours]
    for name, content in zip(colours, contents, strict=True):
        (tmp_path / f"{name}.JPG").write_bytes(content)
    (tmp_path / "list.csv").write_text("file\ngreen.JPG\nred.JPG\n")
    found = head.explain({"image": contents})
    assert list(found.decision) == colours
    for other in (
        head.explain({"image": [{"bytes": each, "path": None} for each in contents]}),
        head.explain(tmp_path / "list.csv", image="file"),
        head.explain(image=[tmp_path / f"{name}.JPG" for name in colours]),
        head.explain(tmp_path),
    ):
        assert other.novelty == pytest.approx(found.novelty, abs=1e-3)
    ran = cli("explain", path, "--image", home / "photos", "--out", "-")
    assert pd.read_csv(io.StringIO(ran.out)).eval("label == demur_decision").all()


def test_a_damaged_image_is_named_and_left_out_or_refused(home, tmp_path):
    photos = shutil.copytree(home / "photos", tmp_path / "photos")
    (photos / "red" / "cut.png").write_bytes(picture("red", 0)[:90])
    given = {"encoder": home / "image", **QUICK}
    with pytest.warns(demur.DemurWarning, match=r"Left out 1 row.*cut\.png.*damaged"):
        settings = demur.train(photos, **given).settings
    assert settings.training_rows + settings.validation_rows == 60
    with pytest.raises(demur.DemurError, match=r"cut\.png.*damaged"):
        demur.train(photos, **given, strict=True)
    with pytest.raises(demur.DemurError, match="whose subfolders are the classes"):
        demur.train(photos / "red", **given)


def test_a_served_head_answers_texts_and_its_export_trains_the_next(home, tmp_path, serve, cli):  # noqa: F811
    head, policy = home / "text.safetensors", tmp_path / "policy.json"
    demur.load(head).explain(tickets(400, 1), out=tmp_path / "why.csv")
    given = {"label": "topic", "probs": "demur_probability_*", "abstain_on": "unfamiliar"}
    demur.fit(tmp_path / "why.csv", **given, max_error=0.05, out=policy)
    client = serve("--head", head, "--policy", policy, "--query-rate", "0.5", "--seed", "0")
    new = tickets(40, 2)
    items = [{"id": n, "text": text} for n, text in enumerate([*new.body, "", "quantum " * 9])]
    answers = client.post("/v1/decisions", json=items).json()
    assert [(a["reason"], a["decision"]) for a in answers[40:]] == [("unfamiliar", None)] * 2
    right = [
        a["decision"] == y for a, y in zip(answers, new.topic, strict=False) if not a["abstain"]
    ]
    assert len(right) > 10
    assert all(right)
    assert client.post("/v1/decisions", json=items[7]).json() == answers[7]
    assert client.post("/v1/decisions", json={"id": 7, "text": "sun"}).status_code == 409
    assert "its text" in client.post("/v1/decisions", json={"probs": [0.5, 0.5]}).text

    truth = [*new.topic, None, None]
    labels = [{"id": q["id"], "label": truth[int(q["id"])]} for q in client.get("/v1/queue").json()]
    client.post("/v1/labels", json=labels).raise_for_status()
    assert cli("export", client.state, "--out", tmp_path / "export.csv").status == 0
    assert "demur_reason" in pd.read_csv(tmp_path / "export.csv")
    files = [home / "tickets.csv", tmp_path / "export.csv"]
    with pytest.warns(demur.DemurWarning, match="which is no class"):
        second = demur.train(files, label="topic", text="body", encoder=home / "text", **QUICK)
    assert second.settings.classes == ("sea", "sky")
    assert second.settings.training_rows + second.settings.validation_rows == 698 + len(labels)


def test_a_served_head_takes_images(home, serve):  # noqa: F811
    client = serve("--head", home / "image.safetensors", "--query-rate", "0.001", "--seed", "0")
    contents = [picture("green", 99), b"no image"]
    items = [{"image": base64.b64encode(each).decode()} for each in contents]
    good, bad = client.post("/v1/decisions", json=items).json()
    assert (good["decision"], bad["reason"]) == ("green", "unfamiliar")
    assert "Base64" in client.post("/v1/decisions", json={"image": "%"}).text
