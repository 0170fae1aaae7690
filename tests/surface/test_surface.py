import hashlib
import shutil

import pytest

from tests.surface.names import FIXTURES, public_names, recorded_names


def test_no_public_name_or_default_is_removed_changed_or_added_unnoticed():
    for module in ("torch", "sklearn", "fastapi"):
        pytest.importorskip(module)
    found, recorded = public_names(), recorded_names()
    assert not sorted(recorded - found), "Programs rely on these. Bring them back."
    assert not sorted(found - recorded), "If these are meant: python -m tests.surface.names"


def digests():
    lines = (FIXTURES / "SHA256SUMS").read_text().splitlines()
    return {name: digest for digest, name in map(str.split, lines)}


def test_no_fixture_is_rewritten_or_unlisted():
    files = (path for path in FIXTURES.rglob("*") if path.is_file() and path.name != "SHA256SUMS")
    assert digests() == {
        path.relative_to(FIXTURES).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in files
    }


# No command opens a pickle. test_pickles.py and test_saved.py do.
@pytest.mark.parametrize("name", [name for name in digests() if "pickle" not in name])
def test_every_fixture_opens(name, cli, tmp_path):
    if name.endswith(".safetensors"):
        pytest.importorskip("torch")
    ran = cli("show", shutil.copy(FIXTURES / name, tmp_path))
    assert (ran.status, ran.err) == (0, "")
    assert ran.out
