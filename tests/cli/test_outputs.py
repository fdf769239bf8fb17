"""An output is written whole or not at all, and never over an input."""

import os
import runpy
import sys
from pathlib import Path

import pytest

import symgen as sg

MODEL = "from symgen.catalog import exponential\n"
FILES = {
    "m.py": "import shared_rates\n" + MODEL,
    "shared_rates.py": "rate = 2\n",
    "prior.py": "from symgen.catalog import gamma\n",
    "styled.py": MODEL + "notation = {'template': 'mine.tex'}\n",
    "mine.tex": "{% include 'part.tex' %}",
    "part.tex": "{{ title }}",
    "week-solutions.md": "{{ title }}",
    "a.csv": "student,estimate:lambda\n1,1/xbar\n",
    "t.csv": "1\n3\n",
}


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def files(symgen, write):
    for name, text in FILES.items():
        write(name, text)
    yield
    sys.modules.pop("shared_rates", None)


@pytest.mark.parametrize(
    "command",
    [
        "compile m.py -o shared_rates.py",
        "compile m.py --what posterior --prior prior.py -o prior.py",
        "derive styled.py -o other.tex -o mine.tex",
        "derive styled.py -o part.tex",
        "fit styled.py t.csv -o mine.tex",
        "worksheet m.py -o week.md --template week-solutions.md",
        "mark m.py a.csv -o a.csv",
    ],
)
def test_no_input_is_replaced(symgen, files, command):
    before = contents()
    assert "would overwrite the input" in symgen.refusal(*command.split())
    assert contents() == before


def test_python_replaces_no_template_and_no_running_script(files, write, derived):
    with pytest.raises(sg.SymgenError, match="overwrite the input mine.tex"):
        derived("exponential").save("mine.tex", template="mine.tex")
    script = write("script.py", "estimator.save(__file__)")
    with pytest.raises(sg.SymgenError, match="overwrite the input script.py"):
        runpy.run_path(str(script), {"estimator": derived("exponential").compile()})


def test_an_imported_export_can_be_saved_again(tmp_path, monkeypatch, compiled):
    monkeypatch.syspath_prepend(tmp_path)
    compiled("exponential").save(tmp_path / "saved_twice.py")
    __import__("saved_twice")
    assert "Poisson" in compiled("poisson").save(tmp_path / "saved_twice.py").read_text("utf-8")
    del sys.modules["saved_twice"]


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("mark exponential a.csv -o old.csv", 50),
        ("compile exponential -o old.py", 50),
        ("derive exponential -o old.md -o old.pdf", 10_000),
        ("worksheet exponential -o old.md", 1000),
    ],
)
def test_a_full_disk_leaves_the_older_files(symgen, files, write, monkeypatch, command, limit):
    def fsync(descriptor):
        if os.lseek(descriptor, 0, os.SEEK_CUR) > limit:
            raise OSError(28, "No space left on device")

    for suffix in ("csv", "py", "md"):
        write(f"old.{suffix}", "old")
    before = contents()
    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in symgen.refusal(*command.split())
    assert contents() == before


@pytest.mark.skipif(os.name == "nt", reason="Links and modes differ on Windows.")
def test_a_replaced_file_keeps_its_link_and_its_mode(symgen, files, write):
    write("private.csv", "old").chmod(0o600)
    Path("marks.csv").symlink_to("private.csv")
    symgen("mark", "exponential", "a.csv", "-o", "marks.csv")
    assert b"correct" in Path("private.csv").read_bytes() and Path("private.csv").stat().st_mode & 0o777 == 0o600
