import re
import shutil
import subprocess
from dataclasses import replace

import pytest
import sympy as sp

from symgen import sheets
from symgen.record.sheet import Series, Table
from symgen.record.steps import line
from symgen.runtime.errors import SymgenError
from symgen.sheets.figures import draw
from tests.sheets import samples as s
from tests.sheets.test_notation import LATEX, TEXT

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
needs_pdftotext = pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")

AWKWARD = 'a_b & 5% #1 $x$ \\relax "q" {c} ~ ^ *d* @e <f> [g] // `h`'
FOREIGN = "Erdős, Łukasz, naïve, θ ≤ 1, Привет, 正态"
RIGHT_MARGIN = (595.28 + 453.55) / 2
"""In points, on A4."""


def awkward_sheet():
    symbol = sp.Symbol(AWKWARD)
    plot = replace(s.PLOT, x_label=AWKWARD, series=(Series("points", "_" + AWKWARD, [0], [1]),), ticks=("$\\x$",))
    lines = (
        line(symbol, "=", sp.Function("my_f%")(sp.Symbol("ж")) ** 2, note=AWKWARD),
        line(s.x, note=FOREIGN),
    )
    return s.sheet(
        s.step(AWKWARD, (AWKWARD, symbol, FOREIGN), *lines),
        s.step(FOREIGN, "x" * 150, line(s.x, "=", 1), line(None, "=", s.WIDE, note="a note"), boxed=True),
        Table(FOREIGN, ((AWKWARD,), ("*",)), ((("*star",), ("many words " * 30,)), (("[1]",), ()))),
        Table(FOREIGN, (("j",), ("count",)), tuple(((sp.S(j),), (sp.S(j**2),)) for j in range(60))),
        Table(FOREIGN, (("a heading",),) * 12, (((sp.Float(1.23456e-9),),) * 12,)),
        plot,
        title=AWKWARD,
    )


def whole_sheet():
    every_formula = [s.step("Notation", (expr,)) for expr, _ in LATEX + TEXT]
    return s.sheet(*s.gallery().blocks[:-1], *awkward_sheet().blocks, *every_formula, title=AWKWARD)


def pdf_text(path, *flags):
    return subprocess.run(["pdftotext", *flags, path, "-"], capture_output=True, check=True).stdout.decode()


@needs_pdftotext
def test_typst_keeps_text_as_text_and_inside_the_margin(tmp_path):
    path = sheets.save(whole_sheet(), tmp_path / "sheet.pdf", author=FOREIGN)
    assert [*tmp_path.iterdir()] == [path]
    assert AWKWARD in pdf_text(path) and "Привет" in pdf_text(path)
    # Punctuation may hang a little into the margin.
    assert max(map(float, re.findall(r'xMax="([\d.]+)"', pdf_text(path, "-bbox")))) < RIGHT_MARGIN + 4


@needs_pdflatex
def test_latex_compiles_without_an_overfull_line(tmp_path):
    path = sheets.save(whole_sheet(), tmp_path / "week 1.tex", author=FOREIGN)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", path.name]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


@needs_pdflatex
def test_the_latex_engine_leaves_only_the_pdf(tmp_path):
    path = sheets.save(s.normal_sheet(s.PLOT), tmp_path / "sheet.pdf", engine="latex")
    assert b"pdfTeX" in path.read_bytes()
    assert [*tmp_path.iterdir()] == [path]


@needs_pdflatex
def test_a_failing_pdflatex_is_reported_and_the_old_file_kept(tmp_path):
    template, path = tmp_path / "own.tex.j2", tmp_path / "sheet.pdf"
    template.write_text(r"\nosuchcommand")
    path.write_text("old")
    with pytest.raises(SymgenError, match="Undefined control sequence.*nosuchcommand"):
        sheets.save(s.sheet(), path, engine="latex", template=template)
    assert path.read_text() == "old"


def test_a_missing_pdflatex_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SymgenError, match="pdflatex is not on the PATH.*engine='typst'"):
        sheets.save(s.sheet(), tmp_path / "sheet.pdf", engine="latex")


def test_a_failing_typst_template_is_reported(tmp_path):
    (tmp_path / "own.typ.j2").write_text("#nosuchfunction()")
    with pytest.raises(SymgenError, match="nosuchfunction.*Correct the template"):
        sheets.save(s.sheet(), tmp_path / "sheet.pdf", template=tmp_path / "own.typ.j2")


@pytest.mark.parametrize(("name", "figure"), [("fit.tex", "fit-figure.pdf"), ("fit.md", "fit-figure.png")])
def test_a_figure_goes_beside_the_source(tmp_path, name, figure):
    path = sheets.save(s.sheet(s.PLOT), tmp_path / name)
    assert figure in path.read_text()
    assert {file.name for file in tmp_path.iterdir()} == {name, figure}


@pytest.mark.filterwarnings("error")
def test_a_letter_that_no_font_has_is_drawn_as_its_code_point():
    assert b"<!-- a[U+10FFFD] -->" in draw(replace(s.PLOT, x_label="a\U0010fffd"), "svg")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sheet.docx", {}, r"\.pdf, \.html, \.tex or \.md"),
        ("missing/sheet.tex", {}, "missing does not exist"),
        ("sheet.pdf", {"fragment": True}, "Save it as .tex"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, name, options, message):
    with pytest.raises(SymgenError, match=message):
        sheets.save(s.sheet(s.PLOT), tmp_path / name, **options)
    assert not [*tmp_path.iterdir()]


@needs_pdflatex
@needs_pdftotext
def test_latex_prints_european_text_as_itself(tmp_path):
    title = "Wałęsa, Þórður, 5 € «oui» „ja“"
    remarks = " ".join(map(chr, [*range(0xA1, 0x250), *range(0x1E00, 0x1F00)]))
    assert title in pdf_text(sheets.save(s.sheet(), tmp_path / "a.pdf", engine="latex", title=title, remarks=remarks))
