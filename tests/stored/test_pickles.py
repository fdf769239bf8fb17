"""What a released symgen stored opens whole, and gives the numbers that it gave then."""

import json
import pickle
import re
import zipfile
from pathlib import Path

import pytest

import symgen as sg
from tests.stored import objects
from tests.stored.objects import OBJECTS, result_of


@pytest.mark.parametrize("name", OBJECTS)
def test_format_1_gives_the_same_numbers(name, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        stored = sg.load(archive.extract(f"{name}.pickle", tmp_path))
        results = json.loads(archive.read(f"{name}.json"))
    for call, expected in results.items():
        near = [e if isinstance(e, str) else pytest.approx(e, rel=1e-6, abs=1e-9, nan_ok=True) for e in expected]
        assert result_of(call, stored) == near, call


@pytest.mark.parametrize("name", OBJECTS)
@pytest.mark.sweep
def test_a_pickle_has_a_format_and_names_no_internal_module(name, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        migrated = sg.load(archive.extract(f"{name}.pickle", tmp_path))
    for stored in (migrated, eval(OBJECTS[name][0], vars(objects))):
        (tmp_path / "new.pickle").write_bytes(text := pickle.dumps(stored))
        assert set(re.findall(rb"symgen\.\w+", text)) <= {b"symgen.sklearn"} and b"restore" in text
        call = OBJECTS[name][1][0]
        assert repr(result_of(call, sg.load(tmp_path / "new.pickle"))) == repr(result_of(call, stored))


def test_a_newer_format_is_refused(monkeypatch, tmp_path):
    fit = objects.mle("exponential").fit([1, 2])
    with monkeypatch.context() as future:
        future.setattr("symgen.runtime.stored.STORED_FORMAT", 99)
        (tmp_path / "fit.pickle").write_bytes(pickle.dumps(fit))
    with pytest.raises(ValueError, match="format 99.*Upgrade symgen"):
        sg.load(tmp_path / "fit.pickle")


def test_a_file_that_is_no_pickle_is_refused(tmp_path):
    (tmp_path / "fit.csv").write_text("x,y\n1,2\n")
    with pytest.raises(ValueError, match="not a whole pickle"):
        sg.load(tmp_path / "fit.csv")
