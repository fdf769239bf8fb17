"""A table read in pieces gives what it gives whole."""

import io
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from symgen.cli import fitting
from symgen.cli.options import TableLayout
from symgen.cli.tables import cells
from symgen.cli.tables.table import DataTable, read_pieces, read_table

VALUES = 1e6 + np.random.default_rng(0).gamma(3, size=60).round(4)
LINES = ["id,x", *(f"{k},{value}" for k, value in enumerate(VALUES))]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(cells, "HEAD_LINES", 5)
    monkeypatch.setattr(cells, "PIECE_CELLS", 20)


@pytest.fixture
def never_whole(monkeypatch):
    monkeypatch.setattr(DataTable, "of", lambda pieces: pytest.fail("The table was read whole."))


def table_of(write, lines):
    return write("t.csv", "\n".join(lines) + "\n")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_streamed_fit_keeps_its_digits(symgen, write, never_whole, kind):
    path = table_of(write, LINES)
    if kind == "parquet":
        pd.DataFrame({"id": range(60), "x": VALUES}).to_parquet(path := path.with_suffix(".parquet"))
    fit = symgen.fit("normal", path, "--weights", "id")
    rows = np.repeat(VALUES, range(60))
    assert fit["n"] == len(rows)
    assert fit["params"] == pytest.approx({"mu": rows.mean(), "sigma": rows.std()}, rel=1e-9)
    assert fit["stderr"]["mu"] == pytest.approx(rows.std() / len(rows) ** 0.5)


def test_a_family_without_statistics_gets_every_row(symgen, write):
    assert symgen.fit("laplace", table_of(write, LINES))["params"]["mu"] == pytest.approx(np.median(VALUES), abs=1e-6)


def test_a_label_may_first_appear_late(symgen, write, never_whole):
    fit = symgen.fit("categorical", table_of(write, ["tree", *["oak"] * 150, *["ash"] * 50]))
    assert (fit["categories"], fit["params"]["p"]) == (["ash", "oak"], [0.25, 0.75])


def test_labels_that_turn_into_text_are_read_whole(symgen, write):
    fit = symgen.fit("categorical", table_of(write, ["door", *["10"] * 150, *["10a"] * 50]))
    assert (fit["categories"], fit["params"]["p"]) == (["10", "10a"], [0.75, 0.25])


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ("60,", "line 62, column 'x': the value is missing"),
        ("60,-1", "line 62, column 'x': x is -1"),
        ("60,1,5", "line 62 has more cells"),
        ('60,"1,5"', "line 62.*decimal"),
        ("id,x", "line 62 repeats the header"),
        ("Total,5" + "\n," * 300, "line 62.*--skip-footer"),
    ],
)
def test_a_late_fault_is_refused_with_its_line(symgen, write, late, message):
    assert re.search(message, symgen.refusal("fit", "exponential", table_of(write, [*LINES, late])))


@pytest.mark.parametrize("size", range(2, 22, 4))
def test_pieces_end_anywhere(write, monkeypatch, size):
    monkeypatch.setattr(cells, "PIECE_CELLS", size)
    rows = [f'"row\nof {k}";{value}'.replace(".", ",") + "\n" * (k % 9 == 4) for k, value in enumerate(VALUES)]
    path = table_of(write, ["Log", "id;x", *rows, "Total;1", "Checked;2", *[";"] * 99])
    pieces = list(read_pieces(path, TableLayout(skip_footer=2)))
    assert len(pieces) > 3 and pd.concat(piece.numbers(2) for piece in pieces).tolist() == VALUES.tolist()
    assert pieces[-1].line(-1) == f"line {2 + 2 * 59 + 7 + 1}"
    assert pieces[0].notes == read_table(path, TableLayout(skip_footer=2)).notes
    assert "lines 13, 32, 51, 70, 89 and 2 more" in pieces[0].notes[-1]


def test_memory_does_not_grow_with_the_table(write, monkeypatch):
    monkeypatch.setattr(cells, "PIECE_CELLS", 3000)

    def peak(copies):
        path = table_of(write, ["x", *["1234.5678901234567"] * (4000 * copies)])
        tracemalloc.start()
        assert sum(len(piece.numbers(1)) for piece in read_pieces(path, TableLayout())) == 4000 * copies
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(20) < 1.5 * peak(4)


def test_progress_shows_only_in_a_terminal(symgen, write, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    padded = [" " * 500 + line for line in LINES]  # The file is longer than its buffer.
    path, screen, bar = table_of(write, padded), Terminal(), fitting.tqdm
    assert "%" not in symgen("fit", "normal", path).stderr
    monkeypatch.setattr(fitting, "tqdm", lambda **options: bar(file=screen, mininterval=0, **options))
    symgen("fit", "normal", path)
    assert re.search(r"t.csv: +[5-9]\d%", screen.getvalue())
