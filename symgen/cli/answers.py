"""A class's answers from a table, and its marks to one."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from symgen.cli.outputs import as_text
from symgen.cli.tables.numerals import is_missing
from symgen.cli.tables.table import DataTable, why_missing
from symgen.files import write_whole
from symgen.runtime.errors import SymgenError, listed
from symgen.teach.marks import Mark

MARKS_SUFFIXES = (".csv", ".xlsx")


def answers_in(table: DataTable, questions: Sequence[str]) -> list[tuple[str, str, str]]:
    """Student, question and answer, from a row for each answer or a column for each question."""
    students, used = _filled(table, "student"), [table.find("student")]
    asked = {column: name for column in table.columns if (name := _question(table.name(column), questions))}
    if table.lookup("question") or not asked:
        names = [_question(name, questions) or name for name in _filled(table, "question")]
        used += [table.find("question"), table.find("answer")]
        answers = list(zip(students, names, table.texts(used[-1], formulas=True), strict=True))
    else:
        used += asked
        columns = [(name, table.texts(column, formulas=True)) for column, name in asked.items()]
        answers = [(student, name, cells[k]) for k, student in enumerate(students) for name, cells in columns]
    if others := [repr(table.name(column)) for column in sorted({*table.columns, *table.unnamed} - set(used))]:
        table.notes.append(f"Note: did not mark {listed(others)}. 'symgen check MODEL' lists the questions' names.")
    if repeated := [pair for pair, count in Counter(answer[:2] for answer in answers).items() if count > 1]:
        shown = [f"{student!r} to {name!r}" for student, name in repeated[:3]]
        shown += [f"{len(repeated) - 3} more"] if repeated[3:] else []
        table.notes.append(f"Note: marked each of several answers by one student to one question: {listed(shown)}.")
    return answers


def _question(heading: str, questions: Sequence[str]) -> str | None:
    """The question that a heading names, in any case and spacing. One with a subject is left to the marker."""

    def letters(text: str) -> str:
        return re.sub(r"[\s_:-]", "", text).casefold()

    if len(same := [question for question in questions if letters(question) == letters(heading)]) == 1:
        return same[0]
    kind, _, subject = heading.partition(":")
    kinds = {letters(own): own for own in (question.partition(":")[0] for question in questions)}
    if letters(kind) in kinds:
        return ":".join(filter(None, [kinds[letters(kind)], subject.strip()]))
    return heading if subject and get_close_matches(letters(kind), kinds, cutoff=0.8) else None


def _filled(table: DataTable, name: str) -> list[str]:
    cells = table.texts(column := table.find(name))
    for row, cell in enumerate(cells):
        if not cell or (cell.startswith("#") and is_missing(cell)):
            raise SymgenError(f"{table.place(row, [column])}: {why_missing(cell)}")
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
