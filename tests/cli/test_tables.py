"""A table gives the clean file's numbers, or a message with the option that settles it."""

import io
import re
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from symgen.cli.options import TableLayout
from symgen.cli.tables.table import read_table
from symgen.runtime.errors import SymgenError

CLEAN = "id,durée\n1,3.5\n2,1.25\n3,4\n"
VALUES = [3.5, 1.25, 4]


def numbers(path, column="durée", **layout):
    table = read_table(path, TableLayout(**layout))
    return table.numbers(table.find(column)).tolist()


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeffdurée,id\n3.5,1\n1.25,2\n4,3\n",
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16, high byte first": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,durée\n1,"3,5"\n2,"1,25"\n3,4',
    "case and spaces": CLEAN.replace("durée", " DURÉE ").replace(",", ", "),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "empty rows": "\nid,durée\n1,3.5\n\n,\n  \n2,1.25\n3,4\n,\n\n",
    "title": "Geyser log\n\n" + CLEAN,
    "title from a spreadsheet": "Geyser log,\n,\n" + CLEAN,
    "comments": "# Geyser, 1990\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "unnamed index": CLEAN.replace("id", ""),
    "dirt in another column": CLEAN.replace("2,", "n/a,"),
    "semicolons in prose": "note,durée\na;b,3.5\nc;d,1.25\ne;f,4\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_reads_as_the_clean_file(write, text):
    assert numbers(write("t.csv", text)) == VALUES


SETTLED = {
    "cp1252": (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "one column of decimal commas": ("durée\n3,5\n1,25\n4\n", "--decimal", {"decimal": ","}),
    "export details": ("Site,Yellowstone\nRows,3\n" + CLEAN, "--skip 2", {"skip": 2}),
    "title over one column": ("Geyser log\n\ndurée\n3.5\n1.25\n4\n", "--skip 2", {"skip": 2}),
    "total": (CLEAN + "Total,8.75\n", "line 5.*--skip-footer 1", {"skip_footer": 1}),
    "spaces": (CLEAN.replace(",", "   "), "--sep space", {"sep": " "}),
    "units": (CLEAN.replace("durée", "durée\n-,min"), "line 2.*--units", {"units": True}),
    "a year in the header": (CLEAN.replace("id", "2020"), "--header", {"header": True}),
}


@pytest.mark.parametrize(("content", "message", "layout"), SETTLED.values(), ids=SETTLED)
def test_the_message_names_the_option_that_settles_it(write, content, message, layout):
    path = write("t.csv", content)
    with pytest.raises(SymgenError, match=message):
        numbers(path)
    assert numbers(path, **layout) == VALUES


REFUSED = {
    "empty cell": (CLEAN.replace("1.25", ""), "line 3, column 'durée': the value is missing"),
    "NaN": (CLEAN.replace("1.25", "NaN"), "line 3.*missing"),
    "quoted gap in one column": ('durée\n1\n""\n2\n', "line 3.*missing"),
    "infinity": (CLEAN.replace("1.25", "1e999"), "line 3.*not a finite number"),
    "underscore": (CLEAN.replace("1.25", "1_25"), "line 3.*'1_25'"),
    "below a title and a gap": ("Log\n\nid,durée\n1,3.5\n\n2,soon\n", "line 6.*'soon'"),
    "below a cell of two lines": ('id,durée\n"a\nb",3.5\nc,?\n', "line 4"),
    "extra cell": (CLEAN.replace("1.25", "1,250.5"), "line 3 has more cells"),
    "quote that swallows a row": ('durée,note\n3.5,"a\n1.25,b\n4,c"\n', "line 2.*quote"),
    "quote never closed": ('durée,note\n3.5,"a\n', "quote"),
    "mixed marks": ("id;durée\n1;3,5\n2;1.25\n", "line 3.*decimal"),
    "repeated header": (CLEAN + CLEAN, "again on line 5"),
    "twin columns": ("durée,durée\n1,2\n", "2 columns named"),
    "null character": (CLEAN.replace("1.25", "1\x0025"), "null"),
    "header only": ("id,durée\n", "no rows"),
    "empty": ("", "no rows"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_refuses_with_the_line(write, text, message):
    with pytest.raises(SymgenError, match=message):
        numbers(write("t.csv", text))


def test_a_mark_before_three_digits_is_not_guessed(write):
    path = write("t.csv", "id;durée\n1;1.250\n2;800\n")
    with pytest.raises(SymgenError, match="line 2.*--decimal"):
        numbers(path)
    assert numbers(path, decimal=".") == [1.25, 800]
    assert numbers(path, decimal=",") == [1250, 800]
    assert numbers(write("t.csv", "id;durée\n0,5;1,250\n")) == [1.25]


def test_without_a_header_the_first_row_is_data(write):
    assert numbers(write("t.txt", "3.5\n1.25\n4\n"), "1") == VALUES
    assert numbers(write("t.csv", "a,3.5\nb,1.25\nc,4\n"), "2") == VALUES
    for first in ("NA", "3.5s"):
        with pytest.raises(SymgenError, match="line 1 may be a header or data"):
            numbers(write("t.txt", f"{first}\n1.25\n4\n"), "1")


def test_bare_pairs_are_not_guessed(write):
    path = write("t.csv", "3,5\n1,25\n4\n")
    with pytest.raises(SymgenError, match="--sep.*--decimal"):
        numbers(path, "1")
    assert numbers(path, "1", decimal=",") == VALUES
    assert numbers(path, "1", sep=",") == [3, 1, 4]


def test_what_is_skipped_is_noted(write):
    notes = " ".join(read_table(write("t.csv", "Log\nid,x\n1,2\n\n3,4\n"), TableLayout()).notes)
    assert "title above line 2" in notes and "empty line 4" in notes


def test_floats_round_trip(write):
    random = np.random.default_rng(0)
    values = (random.normal(size=500) * 10.0 ** random.integers(-300, 300, 500)).tolist()
    assert numbers(write("t.csv", "\n".join(["durée", *map(repr, values)]))) == values


def test_labels_stay_as_written(write):
    table = read_table(write("t.csv", "a,b,c,d,e\n2,01,None,1.1,x\n10,1,é,1.10,\n"), TableLayout())
    assert [table.labels(c).tolist() for c in (1, 2, 3, 4)] == [
        [2, 10],
        ["01", "1"],
        ["None", "é"],
        ["1.1", "1.10"],
    ]
    with pytest.raises(SymgenError, match="line 3, column 'e'.*missing"):
        table.labels(5)


def test_labels_that_differ_only_in_spelling_are_not_guessed(write):
    path = write("t.csv", "tree,genotype\noak,Aa\nOak.,aa\nash,AA\n")
    with pytest.raises(SymgenError, match="line 3.*'Oak.'.*--spelling"):
        read_table(path, TableLayout()).labels(1)
    assert read_table(path, TableLayout(spelling="merge")).labels(1).tolist() == ["oak", "oak", "ash"]
    assert read_table(path, TableLayout(spelling="exact")).labels(1).tolist() == ["oak", "Oak.", "ash"]
    table = read_table(path, TableLayout())
    assert table.labels(2).tolist() == ["Aa", "aa", "AA"] and "two labels" in table.notes[0]


def test_a_row_of_units_is_no_label(write):
    with pytest.raises(SymgenError, match="line 2.*--units"):
        read_table(write("t.csv", "tree,height\n-,m\noak,3\nash,4\n"), TableLayout()).labels(1)


def test_a_title_above_a_table_of_text(write):
    table = read_table(write("t.csv", 'Sheet 1\nstudent,answer\nAda,"f(a, b)"\nBo,n/a\n'), TableLayout())
    assert table.texts(table.find("answer")) == ["f(a, b)", "n/a"]


def test_workbook(tmp_path):
    path, book = tmp_path / "t.XLSX", openpyxl.Workbook()
    for row in [[], ["Geyser log"], [], ["id", "Durée"], [1, 3.5], [2, "1.25"], [3, 4]]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save(path)
    assert numbers(path) == VALUES

    other = book.create_sheet("Other")
    for row in [[], ["id", "durée"], [1, 2], [2, "#DIV/0!"]]:
        other.append(row)
    book.save(path)
    with pytest.raises(SymgenError, match="'Other'.*--sheet"):
        numbers(path)
    with pytest.raises(SymgenError, match="'Other', row 4.*missing"):
        numbers(path, sheet="other")


def test_parquet(tmp_path):
    path = tmp_path / "t.parquet"
    pd.DataFrame({"durée": VALUES, "hit": [True, False, True], "gap": [1, None, 3], "tags": [[1, 2]] * 3}).to_parquet(
        path
    )
    assert numbers(path) == VALUES
    assert numbers(path, "hit") == [1, 0, 1]
    with pytest.raises(SymgenError, match="row 2, column 'gap'.*missing"):
        numbers(path, "gap")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_damaged_file(write, name):
    with pytest.raises(SymgenError, match="Cannot read"):
        numbers(write(name, CLEAN))


@pytest.mark.parametrize("cells", ["1.185 810 1.110 930", "12.500 15 250.000", "1.185 40 12"])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_points_beside_whole_numbers_may_split_thousands(write, cells, separator):
    path = write(
        "t.txt", "".join(f"{k or 'id'}{separator}{cell}\n" for k, cell in enumerate(["durée", *cells.split()]))
    )
    with pytest.raises(SymgenError, match="line 2.*may split thousands"):
        numbers(path)
    assert numbers(path, decimal=",", sep=separator) == [int(cell.replace(".", "")) for cell in cells.split()]


@pytest.mark.parametrize("cells", ["1.125 2 3.375", "1.100 0 2.345", "1.185 810 0.5"])
def test_three_decimals_are_decimals(write, cells):
    assert numbers(write("t.txt", "\n".join(["durée", *cells.split()]))) == [*map(float, cells.split())]


@pytest.mark.parametrize("cells", ["1,234.5 2,000 7", "1.234,5 2.000 7", "1\xa0234,5 2\u202f000 7", "1'234.5 2'000 7"])
def test_thousands_beyond_doubt_need_no_option(write, cells):
    rows = (f"{name}\t{cell}" for name, cell in zip("xabc", ["durée", *cells.split(" ")], strict=True))
    assert numbers(write("t.txt", "\n".join(rows))) == [1234.5, 2000, 7]


def workbook_with(path, last, saved=None):
    """One column. `saved` is the XML of the value that a spreadsheet would have stored with the formula."""
    book = openpyxl.Workbook()
    for cell in ("durée", 3.5, 1.25, last):
        book.active.append([cell])
    book.save(content := io.BytesIO())
    with ZipFile(content) as source, ZipFile(path, "w") as archive:
        for name in source.namelist():
            part = source.read(name).decode()
            archive.writestr(name, re.sub(r'r="A4"><f>.*?</c>', f'r="A4"{saved}</c>', part) if saved else part)
    return path


@pytest.mark.parametrize(
    ("last", "saved", "message"),
    [
        ("#DIV/0!", None, "#DIV/0!"),
        ("#N/A", None, "#N/A"),
        ("=2+2", ' t="e"><f>2+2</f><v>#REF!</v>', "#REF!"),
        ("=2+2", None, "a formula but not its value"),
        ("=2+2", "><f>2+2</f><v>0</v>", "a formula but not its value"),
    ],
)
def test_no_cell_of_a_workbook_vanishes(tmp_path, last, saved, message):
    table = read_table(workbook_with(tmp_path / "t.xlsx", last, saved), TableLayout())
    for read in (table.numbers, table.labels):
        with pytest.raises(SymgenError, match=f"row 4.*{message}"):
            read(1)


def test_a_formula_gives_its_saved_value(tmp_path):
    assert numbers(workbook_with(tmp_path / "t.xlsx", "=2+2", "><f>2+2</f><v>4</v>")) == VALUES
    assert numbers(workbook_with(tmp_path / "t.xlsx", "=2+2", ' t="str"><f>""</f><v></v>')) == VALUES[:2]


@pytest.mark.parametrize("error", ["#WERT!", "#NV", "#¡DIV/0!", "Err:502", "#####"])
def test_a_spreadsheets_error_is_no_label(write, error):
    with pytest.raises(SymgenError, match="line 3.*missing"):
        read_table(write("t.csv", f"tree\noak\n{error}\n"), TableLayout()).labels(1)
