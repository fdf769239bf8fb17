"""A row that sums up others is refused, in any language, and an ordinary row is kept."""

import numpy as np
import pandas as pd
import pytest

from symgen.cli.options import TableLayout
from symgen.cli.tables.table import read_table
from symgen.runtime.errors import SymgenError

WAITS = range(51, 71)
NAMES = [f"{first}{last}" for first in ("Ka", "Lo", "Mi", "Su") for last in ("ra", "no", "li", "ve", "to")]
NUMBERED = "id,wait\n" + "".join(f"{k},{wait}\n" for k, wait in enumerate(WAITS, 1))
NAMED = "name,wait\n" + "".join(f"{name},{wait}\n" for name, wait in zip(NAMES, WAITS, strict=True))
BARE = "wait\n" + "".join(f"{wait}\n" for wait in WAITS)

FOOTERS = {
    "no label": (NUMBERED, ",1210"),
    "German": (NUMBERED, "Gesamt,1210"),
    "two rows": (NUMBERED, "Average,60.5\nSt. dev.,5.9"),
    "every column summed": (NUMBERED, "210,1210"),
    "a rare statistic": (NUMBERED, "Geometric,60.22"),
    "out of date": (NUMBERED, ",1140"),
    "thousands": (NUMBERED, '合计,"1,210"'),
    "with a source": (NUMBERED, "Σ,1210\nSource: the clinic,"),
    "among names": (NAMED, "Yhteensä,1210"),
    "a mean among names": (NAMED, "Moyenne,60.5"),
    "describe": (NAMED, "count,20\nmean,60.5\nstd,5.91608\nmin,51\n25%,55.75\n50%,60.5\n75%,65.25\nmax,70"),
    "one column": (BARE, "1210"),
    "one column, two rows": (BARE, "60.5\n5.92"),
    "decimal commas": ("ort;wait\nUlm;3,5\nJena;1,25\nKiel;4,1\n", "Summe;8,85"),
    "tiny": ("tree,wait\noak,1\nash,2\n", "Total,3"),
}


@pytest.mark.parametrize(("rows", "footer"), FOOTERS.values(), ids=FOOTERS)
def test_a_footer_is_refused_with_its_length(write, rows, footer):
    path, count, length = write("t.csv", rows + footer), rows.count("\n") - 1, footer.count("\n") + 1
    with pytest.raises(SymgenError, match=f"line {count + 2} may sum up.*--skip-footer {length} "):
        read_table(path, TableLayout())
    assert len(read_table(path, TableLayout(skip_footer=length))) == count
    kept = read_table(path, TableLayout(skip_footer=0))
    assert len(kept) == count + length and "read as data" in kept.notes[0]


ELSEWHERE = {
    "on top": (NAMED.replace("wait\n", "wait\nInsgesamt,1210\n"), 2),
    "a subtotal": (NUMBERED.replace("\n11,", "\nZwischensumme,555\n11,"), 12),
    "a group's mean": (NUMBERED.replace("\n11,", "\n,55.5\n11,"), 12),
    "above more rows": (NAMED + "Summe,1210\n" + NAMED.upper().partition("\n")[2], 22),
}


@pytest.mark.parametrize(("text", "line"), ELSEWHERE.values(), ids=ELSEWHERE)
def test_a_summary_among_the_data_is_refused(write, text, line):
    with pytest.raises(SymgenError, match=f"line {line} may sum up.*delete"):
        read_table(write("t.csv", text), TableLayout())


ORDINARY = {
    "a small sum": "wait\n1\n2\n3",
    "doubling": "wait\n1\n1\n2\n4\n8\n16",
    "the mean": "wait\n2\n8\n4\n6\n5",
    "sparse counts": "wait\n0\n0\n1\n0\n0\n0\n1",
    "numbered, and the sum": NUMBERED + "21,1210",
    "numbered, and the mean": NUMBERED + "21,60.5",
    "no number of its own": NUMBERED + ",66",
    "an outlier": NAMED + "Zoe,5000",
    "the maximum again": BARE + "70",
    "a firm called Total": "firm,wait\nShell,31\nEni,17\nRepsol,12\nTotal,26",
    "a last group": "dose,wait\n1,5\n2,9\n4,7\n8,3\ncontrol,4\ncontrol,8",
    "a placebo": "dose,wait\n1,3\n2,5\n4,9\nplacebo,6",
    "censored": BARE + "\n".join(["70.4"] * 9),
    "chromosomes": NUMBERED + "X,63\nY,52",
}


@pytest.mark.parametrize("text", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_last_row_is_kept(write, text):
    assert len(read_table(write("t.csv", text), TableLayout())) == text.count("\n")


def test_a_coincidence_is_noted(write):
    assert (
        "line 22 may sum up other rows: 1210 is the sum"
        in read_table(write("t.csv", NUMBERED + "21,1210"), TableLayout()).notes[0]
    )


def test_random_tables_are_kept_and_their_totals_refused(write):
    random = np.random.default_rng(0)
    for n in random.integers(8, 60, 30):
        columns = {"a": random.poisson(3, n), "b": random.normal(50, 9, n).round(1), "c": random.pareto(1, n).round(2)}
        frame = pd.DataFrame(columns).iloc[:, random.permutation(3)[: random.integers(1, 4)]]
        assert len(read_table(write("t.csv", text := frame.to_csv(index=False)), TableLayout())) == n
        with pytest.raises(SymgenError, match="--skip-footer 1 "):
            read_table(write("t.csv", text + ",".join(f"{total:.2f}" for total in frame.sum())), TableLayout())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_total_of_a_table_in_many_pieces(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("symgen.cli.tables.cells.PIECE_CELLS", 40)
    monkeypatch.setattr("symgen.cli.tables.summary_rows.RECENT_ROWS", 50)
    values = np.random.default_rng(0).gamma(3, size=300).round(2)
    for rows, message in ((np.r_[values, values.sum()], "--skip-footer 1 "), (np.r_[values.sum(), values], "delete")):
        getattr(pd.DataFrame({"wait": rows}), f"to_{suffix}")(path := tmp_path / f"t.{suffix}", index=False)
        with pytest.raises(SymgenError, match=f"is the sum.*{message}"):
            read_table(path, TableLayout())
