import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HEAD = "import sympy as sp\nimport symgen as sg\n"
ONE = "from symgen.catalog import exponential\n"
TWO = HEAD + (
    "title = 'Counts & coins'\n"
    "remarks = ['The rate is ', sp.Symbol('lambda'), '.\\n\\n100% sure.']\n"
    "notation = {'names': {'lambda': 'mu'}, 'sample_size': 'N'}\n"
    "counts = sg.mle(sg.catalog.poisson)\n"
    "counts.options.update(remarks='Counts first.', data=[1, 3, 2])\n"
    "_unused = sg.mle(sg.catalog.geometric)\n"
    "coins = [sg.mle(sg.catalog.bernoulli)]\n"
    "coins[0].options.update(title='Coins', names={'p': 'theta'})\n"
)


@pytest.fixture
def course(symgen, write):
    Path("notes").mkdir()
    write("notes/course.toml", '\ufefftitle = "Stats_101"\nauthor = "The department"\ndate = 2031\nlog = "ln"\n')
    write("notes/2_waits.py", ONE)
    return Path("notes")


def headings(source):
    return re.findall(r"\\(?:sub)?section\{(.*)\}", source)


def test_sheets_and_booklet(symgen, write, course):
    write("notes/10_discrete.py", TWO)
    symgen("build", course)
    assert {path.name for path in course.glob("*.pdf")} == {
        *("2_waits.pdf", "10_discrete.pdf", "booklet.pdf", "10_discrete-figure.pdf", "booklet-figure.pdf")
    }
    booklet, sheet = (course / "booklet.tex").read_text(), (course / "10_discrete.tex").read_text()
    assert headings(booklet) == [
        *("Exponential: maximum likelihood", r"Counts \& coins", "Poisson: maximum likelihood", "Coins")
    ]
    assert all(part in booklet for part in (r"\Huge Stats\_101", "2031", r"\tableofcontents", r"\begin{equation}"))
    assert "The rate is $\\mu$.\n\n100\\% sure." in sheet and "Counts first." in sheet
    assert all(part in sheet for part in (r"\ln", r"\hat{\theta}", "^N", "The department"))
    assert r"\log" not in booklet and r"\begin{equation}" not in sheet
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "booklet.tex"]
        assert b"Overfull" not in subprocess.run(command, cwd=course, capture_output=True, check=True).stdout


def test_derive_gives_the_sheet_that_build_gives(symgen, write, course):
    write("notes/2_waits.py", ONE + "title = 'Waiting'\nremarks = 'Buses.'\n")
    symgen("build", course, "--only", "2_waits", "--format", "tex", "-o", "out/new")
    symgen("derive", "notes/2_waits.py", "-o", "own.tex")
    assert os.listdir("out/new") == ["2_waits.tex"]
    assert Path("own.tex").read_text() == Path("out/new/2_waits.tex").read_text()
    assert symgen("derive", "notes/2_waits.py", "--title", "Mine").stdout.startswith("Mine")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1 / 0\n", "1_broken.py, line 3: ZeroDivisionError"),
        (
            "x, t = sp.symbols('x t')\nf = sg.Family(t * x, data={x: sg.Binary}, params={t: sg.Positive})",
            "py, line 4: ",
        ),
        (ONE + "notation = {'logs': 'ln'}\n", "1_broken.py: A sheet has no option 'logs'"),
        (ONE + "notation = {'names': {'lambda': 'x'}}\n", "1_broken.py: The symbols"),
    ],
)
def test_a_broken_file_leaves_the_rest_built(symgen, write, course, source, message):
    write("notes/1_broken.py", HEAD + source)
    write("notes/helper.py", "scale = 2\n")
    said = symgen.refusal("build", course, "--format", "md", "-o", "out")
    assert message in said and "Built 1 of 2" in said and "skipped notes/helper.py" in said.replace(os.sep, "/")
    assert sorted(os.listdir("out")) == ["2_waits.md", "booklet.md"]
    assert "## Exponential" in Path("out/booklet.md").read_text()


def test_a_sheet_is_written_in_all_its_formats_or_none(symgen, write, course):
    write("notes/mine.typ.j2", "#no-such-function()")
    write("notes/1_styled.py", ONE + "notation = {'template': 'mine.typ.j2'}\n")
    assert "Typst could not" in symgen.refusal("build", course, "--format", "tex", "--format", "pdf", "-o", "out")
    assert sorted(os.listdir("out")) == ["2_waits.pdf", "2_waits.tex", "booklet.pdf", "booklet.tex"]


@pytest.mark.parametrize(("settings", "message"), [("title = Stats", "line 1"), ("titel = 'a'", "Did you mean title")])
def test_broken_settings_are_refused(symgen, write, course, settings, message):
    write("notes/course.toml", settings + "\n")
    said = symgen.refusal("build", course)
    assert "course.toml" in said and message in said


@pytest.mark.parametrize("name", ["2_waits.tex", "2_waits.md", "2_waits-figure.png", "booklet.tex"])
def test_a_users_file_is_kept_unless_forced(symgen, write, course, name):
    write(
        "notes/2_waits.py",
        HEAD + "d = sg.mle(sg.catalog.exponential)\n" + "d.options['data'] = [1, 2]" * ("png" in name),
    )
    mine, command = write(f"notes/{name}", "My own notes"), ("build", course, "--format", "tex", "--format", "md")
    assert re.search(f"Kept notes.{name}.*--force", symgen.refusal(*command))
    assert mine.read_text() == "My own notes"
    assert {path.stem for path in course.glob("*.md")} - {mine.stem} == {"booklet" if "waits" in name else "2_waits"}
    symgen(*command, "--force")
    assert mine.read_bytes() != b"My own notes"


def test_build_replaces_its_own_files_until_they_are_edited(symgen, write, course):
    command, sheet = ("build", course, "--only", "2_waits"), course / "2_waits.tex"
    symgen(*command)
    sheet.write_bytes(sheet.read_bytes().replace(b"\n", b"\r\n"))  # As Git checks it out on Windows.
    write("notes/2_waits.py", ONE + "title = 'Buses'\n")
    symgen(*command)
    sheet.write_text(edited := sheet.read_text().replace("Buses", "Trams"))
    assert "Kept" in symgen.refusal(*command) and sheet.read_text() == edited and "Trams" in edited


def test_a_sheet_without_a_stamp_is_replaced_only_by_its_like(symgen, course):
    command, pdf = ("build", course, "--only", "2_waits"), course / "2_waits.pdf"
    symgen(*command)
    for path in (pdf, course / "2_waits.tex"):
        path.write_bytes(re.sub(rb"% symgen build.*\n", b"", path.read_bytes()).replace(b"Date(D:2", b"Date(D:1"))
    symgen(*command)
    symgen("worksheet", course / "2_waits.py", "-o", pdf)
    assert "Kept" in symgen.refusal(*command)
