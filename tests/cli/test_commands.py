import runpy
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from symgen import catalog
from symgen.cli import main
from symgen.sheets.options import CHOICES, Options

MODEL = """\
import sympy as sp
import symgen as sg

x, rate = sp.symbols("x rate")
waits = sg.Family(rate * sp.exp(-rate * x), data={x: sg.Positive}, params={rate: sg.Positive}, name="Waits")
"""


def test_help_imports_nothing_heavy():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "symgen", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "derive" in run.stdout
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "click" in imported and not imported & {"sympy", "pandas", "matplotlib", "numpy"}


def test_list_shows_the_whole_catalogue(symgen):
    names = [line.split()[0] for line in symgen("list").stdout.splitlines() if not line.startswith(" ")]
    assert names == list(catalog.families())


def test_derive_prints_and_writes(symgen):
    flags = ["-o", "a.pdf", "-o", "a.tex", "--log", "ln", "--name", "lambda=theta", "--author", "Ada"]
    assert "ln θ" in symgen("derive", "exponential", *flags).stdout
    assert Path("a.pdf").read_bytes().startswith(b"%PDF")
    assert all(part in Path("a.tex").read_text() for part in (r"\ln", r"\theta", "Ada"))


@pytest.mark.parametrize("command", ["derive", "fit"])
def test_every_sheet_option_is_a_flag(command):
    flags = {flag.name: flag for flag in main.commands[command].params}
    assert {field.name for field in fields(Options)} <= flags.keys()
    for name, choices in CHOICES.items():
        assert set(flags[name].type.choices) == set(choices)
        assert f"[default: {getattr(Options(), name)}]" in flags[name].help


def test_compile_writes_an_estimator(symgen):
    symgen("compile", "gamma", "--fix", "alpha=1/2", "-o", "gamma_fit.py")
    assert runpy.run_path("gamma_fit.py")["fit"]([1, 3]).params == {"beta": pytest.approx(0.25)}


def test_a_derivation_stands_for_its_family(symgen, write):
    write("m.py", MODEL + "from symgen.catalog import normal\nmle = sg.mle(waits)\nmle.title = 'Mine'\n")
    assert symgen("derive", "m.py").stdout.startswith("Mine")
    assert symgen("derive", "m.py", "--what", "mle").stdout.startswith("Waits")
    assert "derived already" in symgen.refusal("derive", "m.py:mle", "--fix", "rate=1")


def test_several_models_need_a_name(symgen, write):
    write("m.py", MODEL + "other = sg.catalog.normal.fix(sigma=1)\n")
    assert "waits and other" in symgen.refusal("derive", "m.py")
    assert "waits and other" in symgen.refusal("derive", "m.py:wait")
    assert symgen("derive", "m.py:other").stdout.startswith("Normal")


def test_a_model_file_imports_its_neighbours_and_prints_aside(symgen, write):
    write("neighbouring_model.py", MODEL)
    write("m.py", "from neighbouring_model import waits\nprint('hello')\n")
    assert symgen.fit("m.py", write("t.csv", "1\n3\n"))["params"] == {"rate": 0.5}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (MODEL + "def f():\n    1 / 0\nf()\n", "m.py, line 7: ZeroDivisionError"),
        (MODEL + "x = (\n", "m.py, line 6: SyntaxError"),
        (MODEL + "raise SystemExit(0)\n", "m.py, line 6: SystemExit"),
        (MODEL.replace("{rate: sg.Positive}", "{}"), "m.py, line 5: The family uses rate"),
        ("x = 1\n", "defines no Family"),
    ],
)
def test_a_broken_model_file_is_located(symgen, write, source, message):
    write("m.py", source)
    assert message in symgen.refusal("derive", "m.py")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("derive wiebull", "Did you mean weibull?"),
        ("derive absent.py", "no model file absent.py"),
        ("derive normal --method guess", "guess"),
        ("derive normal --fix sigma", "NAME=VALUE"),
        ("derive normal --fix sigma=1,5", "one number"),
        ("derive normal --fix sigma=-1", "Cannot fix sigma"),
        ("derive normal --fix tau=1", "mu and sigma"),
        ("derive normal -o a.tex -o a.docx", ".pdf, .html, .tex or .md"),
        ("compile normal -o absent/a.py", "folder absent does not exist"),
    ],
)
def test_refusals_write_nothing(symgen, arguments, message):
    assert message in symgen.refusal(*arguments.split())
    assert not list(Path().iterdir())


def test_outputs_never_overwrite_inputs(symgen, write):
    model, data = write("m.py", MODEL), write("t.md", "1\n3\n")
    assert "overwrite" in symgen.refusal("compile", "m.py:waits", "-o", model)
    assert "overwrite" in symgen.refusal("fit", "m.py", "t.md", "-o", data)
    assert (model.read_text(), data.read_text()) == (MODEL, "1\n3\n")


def test_nothing_heavy_is_imported_until_it_is_used(write, monkeypatch):
    monkeypatch.delenv("SYMGEN_BACKEND", raising=False)
    script = """
import sys
from symgen.cli import main

def loaded(*arguments):
    main(list(arguments), standalone_mode=False)
    return sorted({"matplotlib", "typst", "numba", "dask", "sklearn"} & sys.modules.keys())

data, sheet = sys.argv[1], sys.argv[1] + ".pdf"
assert loaded("fit", "exponential", data) == []
assert loaded("derive", "exponential", "-o", sheet) == ["typst"]
assert loaded("fit", "exponential", data, "-o", sheet) == ["matplotlib", "typst"]
"""
    run = subprocess.run([sys.executable, "-c", script, write("t.csv", "1\n3\n")], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_a_fit_imports_nothing_for_sheets_or_marking(tmp_path):
    (table := tmp_path / "counts.csv").write_text("x\n1\n2\n4\n")
    command = [sys.executable, "-X", "importtime", "-m", "symgen", "fit", "poisson", str(table)]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "symgen.codegen" in imported
    assert not [name for name in ("symgen.sheets", "symgen.teach", "symgen.catalog.arrays") if name in imported]
