"""What a released symgen stored opens whole, and gives the numbers that it gave then."""

import json
import zipfile
from pathlib import Path

import pytest

import symgen as sg
from tests.stored.objects import OBJECTS, result_of


@pytest.mark.parametrize("name", OBJECTS)
def test_format_1_gives_the_same_numbers(name, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        stored = sg.load(archive.extract(f"{name}.pickle", tmp_path))
        results = json.loads(archive.read(f"{name}.json"))
    for call, expected in results.items():
        near = [e if isinstance(e, str) else pytest.approx(e, rel=1e-6, abs=1e-9, nan_ok=True) for e in expected]
        assert result_of(call, stored) == near, call
