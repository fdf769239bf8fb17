"""The files of a marked class: marks that the lecturer may edit, grade books, and feedback pages."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from symgen.cli.outputs import as_text, check_outputs, from_text
from symgen.cli.students import filled
from symgen.cli.tables.table import DataTable
from symgen.files import TEMPLATES, write_whole
from symgen.runtime.errors import SymgenError, require
from symgen.teach.grades import GradeBook
from symgen.teach.marks import Mark
from symgen.teach.roster import file_stems

TABLE_SUFFIXES = (".csv", ".xlsx")
_REFERENCE = "id "
"""Before a copy of the student's id, which a spreadsheet then cannot take for a number."""
Row = Sequence[str | float | None]


@dataclass(frozen=True)
class Outputs:
    output: Path | None = None
    gradebook: Path | None = None
    canvas: Path | None = None
    feedback: Path | None = None
    attempt: str = "best"

    def check(self) -> None:
        tables = [path for path in (self.output, self.gradebook, self.canvas) if path]
        check_outputs(tables, TABLE_SUFFIXES)
        check_outputs([self.canvas] if self.canvas else [], [".csv"])
        require(len({path.resolve() for path in tables}) == len(tables), "Give each output a name of its own.")

    def write(self, marks: Sequence[Mark], book: GradeBook) -> list[Path]:
        contents = {}
        if self.output:
            rows: list[Row] = [(*mark, _REFERENCE + mark.student) for mark in marks]
            contents[self.output] = _table([(*Mark._fields, "reference"), *rows], self.output)
        if self.gradebook:
            rows = [(own.student.id, *map(own.points, book.worths), own.total) for own in book.grades]
            contents[self.gradebook] = _table([("student", *book.worths, "total"), *rows], self.gradebook)
        if self.canvas:
            contents[self.canvas] = _csv(_for_canvas(book, self.canvas.stem)).encode("utf-8", "replace")
        written = [*contents]
        if self.feedback:
            self.feedback.mkdir(parents=True, exist_ok=True)
            contents |= dict(_feedback_pages(book, self.feedback))
            written.append(self.feedback)
        write_whole(contents)
        return written


def _for_canvas(book: GradeBook, assignment: str) -> Iterator[Row]:
    """Canvas takes ID for its own number, so any other id goes where it looks next."""
    yield "Student", "ID", "SIS User ID", "SIS Login ID", "Section", assignment
    yield "Points Possible", "", "", "", "", book.out_of
    for grade in book.grades:
        own = grade.any_mark
        other = "" if own.canvas_id else own.student
        yield own.name or own.student, own.canvas_id, other, other, "", grade.total


def _feedback_pages(book: GradeBook, folder: Path) -> Iterator[tuple[Path, bytes]]:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True)
    template = environment.get_template("web/feedback.html.j2")
    for grade, stem in zip(book.grades, file_stems(own.student.id for own in book.grades), strict=True):
        yield folder / f"{stem}.html", template.render(grade=grade, book=book).encode("utf-8", "replace")


def _table(rows: Sequence[Row], path: Path) -> bytes:
    # The byte-order mark tells Excel that the file is UTF-8.
    return _workbook(rows) if path.suffix.lower() == ".xlsx" else _csv(rows).encode("utf-8-sig", "replace")


def _csv(rows: Iterable[Row]) -> str:
    cells = ([f"{cell:.12g}" if isinstance(cell, float) else as_text(cell) for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(cells)
    return text.getvalue()


def _workbook(rows: Iterable[Row]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook()
    for row in rows:
        book.active.append([ILLEGAL_CHARACTERS_RE.sub(" ", cell) if isinstance(cell, str) else cell for cell in row])
    for cell in (cell for row in book.active.iter_rows() for cell in row if isinstance(cell.value, str)):
        cell.data_type = "s"
    book.active.freeze_panes = "B2"
    book.save(content := io.BytesIO())
    return content.getvalue()


def marks_in(table: DataTable) -> list[Mark]:
    """As the lecturer left them."""
    if missing := [name for name in ("student", "question", "points", "out_of") if not table.lookup(name)]:
        raise SymgenError(f"{table.source} has no column {missing[0]!r}. Give the marks that 'symgen mark' wrote.")
    for name in filter(table.lookup, ("student", "question", "out_of", "status")):
        filled(table, table.find(name))
    names = [name for name in (*Mark._fields, "reference") if table.lookup(name)]
    columns = [[*map(from_text, table.texts(table.find(name)))] for name in names]
    return [_mark(table, row, dict(zip(names, own, strict=True))) for row, own in enumerate(zip(*columns, strict=True))]


def _mark(table: DataTable, row: int, cells: dict[str, Any]) -> Mark:
    def number(name: str, most: float = math.inf) -> float | None:
        if not (cell := cells.get(name, "")):
            return None
        with suppress(ValueError):
            if 0 <= (value := float(cell.replace(",", "."))) <= most and math.isfinite(value):
                return value
        limit = f" from 0 to {most:g}" if most < math.inf else ""
        raise SymgenError(f"{table.place(row, [table.find(name)])}: {cell!r} is not a number{limit}. Correct it.")

    id = cells.pop("reference", "").removeprefix(_REFERENCE)
    # A spreadsheet saves 007 as 7, and a long id as 1.23457E+11.
    if id.isdecimal() and (cells["student"] == str(int(id)) or "E+" in cells["student"]):
        cells["student"] = id
    out_of = number("out_of") or 0
    cells |= {"points": number("points", out_of), "marker_points": number("marker_points"), "out_of": out_of}
    return Mark(**{"answer": "", **cells, "attempt": int(number("attempt") or 1)})
