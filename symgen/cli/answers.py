"""A class's answers from a table, and its marks to one."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from symgen.cli.outputs import as_text
from symgen.cli.tables.table import Table
from symgen.files import write_whole
from symgen.runtime.errors import SymgenError
from symgen.teach.marks import Mark

MARKS_SUFFIXES = (".csv", ".xlsx")


def answers_in(table: Table, questions: Sequence[str]) -> list[tuple[str, str, str]]:
    """Student, question and answer, from a row for each answer or a column for each question."""
    if not len(table):
        raise SymgenError(f"{table.source} has no answers under its header. Add a row for each.")
    students = _filled(table, "student")
    kinds = {question.partition(":")[0] for question in questions}
    columns = {table.name(c): table.texts(c) for c in table.columns if table.name(c).partition(":")[0] in kinds}
    if table.lookup("question") or not columns:
        return list(zip(students, _filled(table, "question"), table.texts(table.find("answer")), strict=True))
    return [(student, name, cells[k]) for k, student in enumerate(students) for name, cells in columns.items()]


def _filled(table: Table, name: str) -> list[str]:
    cells = table.texts(column := table.find(name))
    if "" in cells:
        raise SymgenError(
            f"{table.place(cells.index(''), [column])}: the value is missing. Fill it in, or drop that row."
        )
    return cells


def write_marks(marks: Sequence[Mark], path: Path) -> None:
    write_whole({path: _as_workbook(marks) if path.suffix.lower() == ".xlsx" else _as_csv(marks)})


def _as_csv(marks: Sequence[Mark]) -> bytes:
    rows = (map(as_text, mark) for mark in marks)
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows([Mark._fields, *rows])
    return text.getvalue().encode("utf-8-sig", "replace")  # The byte-order mark tells Excel that the file is UTF-8.


def _as_workbook(marks: Sequence[Mark]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook()
    for row in (Mark._fields, *marks):
        book.active.append([ILLEGAL_CHARACTERS_RE.sub(" ", cell) for cell in row])
    for cell in (cell for row in book.active.iter_rows() for cell in row):
        cell.data_type = "s"
    book.save(content := io.BytesIO())
    return content.getvalue()
