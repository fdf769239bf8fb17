"""Who each row of a roster or an export is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product, takewhile

from symgen.cli.tables.numerals import is_missing
from symgen.cli.tables.table import DataTable, why_missing
from symgen.runtime.errors import SymgenError, listed
from symgen.teach.roster import Student

_IDS = (
    *("studentid", "studentnumber", "idnumber", "id", "sisid", "sisuserid"),
    *("emailaddress", "email", "username", "sisloginid"),
)
_NAMES = ("name", "fullname", "studentname")
_FIRST, _LAST = ("firstname", "givenname"), ("lastname", "surname", "familyname")
"""Headings, without case or spaces, with the likeliest first."""
_SUMMARY = re.compile(r"(?i)(overall |class |grand )?(averages?|totals?|mean|median)\W*")


def letters(text: str) -> str:
    return re.sub(r"[\s_:-]", "", text).casefold()


def columns_named(table: DataTable, *names: str) -> list[int]:
    return [column for name in names for column in table.columns if letters(table.name(column)) == name]


def filled(table: DataTable, column: int) -> list[str]:
    cells = table.texts(column)
    for row, cell in enumerate(cells):
        if not cell or (cell.startswith("#") and is_missing(cell)):
            raise SymgenError(f"{table.place(row, [column])}: {why_missing(cell)}")
    return cells


def shortened(items: Sequence[str], count: int = 3) -> str:
    return listed([*items[:count], *([f"{len(items) - count} more"] if items[count:] else [])])


@dataclass(frozen=True)
class Identities:
    students: list[Student]
    """One for each row."""
    columns: list[int]
    """All that say who a student is. The first gives the ids."""


def identities_in(table: DataTable, chosen: str | None) -> Identities:
    ids, own = columns_named(table, *_IDS), columns_named(table, "student")
    # In Canvas's grade book, Student holds the names.
    plain, names = ([], own) if columns_named(table, "sisloginid") and ids else (own, columns_named(table, *_NAMES))
    parts = [*columns_named(table, *_FIRST)[:1], *columns_named(table, *_LAST)[:1]]
    shown = [table.texts(column) for column in names[:1] or parts]
    full = [" ".join(filter(None, (cells[row] for cells in shown))) for row in range(len(table))]
    candidates = [*plain, *(column for column in ids if any(table.texts(column)))] or names
    if chosen is None and not candidates and len(parts) == 2:
        column, cells = parts[0], full
    else:
        column = _id_column(table, candidates) if chosen is None else table.find(chosen)
        cells = filled(table, column)
        if chosen is None and not plain:
            table.notes.append(f"Note: told students apart by {table.name(column)!r}. --student names another column.")
    if cells and _SUMMARY.fullmatch(cells[-1]):
        raise SymgenError(
            f"{table.source}, {table.line(len(cells) - 1)}: {cells[-1]!r} is a summary, and no student. "
            "Drop that row, or pass --skip-footer 1."
        )
    spellings: dict[str, str] = {}
    cells = [spellings.setdefault(cell.casefold(), cell) if "@" in cell else cell for cell in cells]
    others = {table.name(own): table.texts(own) for own in dict.fromkeys([column, *plain, *ids]) if own not in parts}
    students = [
        Student(id, name, {heading: texts[row] for heading, texts in others.items() if texts[row]})
        for row, (id, name) in enumerate(zip(cells, full, strict=True))
    ]
    if chosen is None:
        _refuse_namesakes(table, students)
    return Identities(students, [column, *plain, *ids, *names, *parts])


def _id_column(table: DataTable, candidates: Sequence[int]) -> int:
    if not candidates:
        raise SymgenError(
            f"{table.source} has no column that says who the student is. Name it with --student COLUMN, or pass "
            "--skip N if a title stands above the header. "
            f"{table.describe_columns()}"
        )
    return next((column for column in candidates if all(table.texts(column))), candidates[0])


def _refuse_namesakes(table: DataTable, students: Sequence[Student]) -> None:
    seen: dict[tuple[str, str], str] = {}
    owners: dict[str, str] = {}
    for row, student in enumerate(students):
        for heading, value in student.identities.items():
            if "@" in value and (owner := owners.setdefault(value.casefold(), student.id)) != student.id:
                raise SymgenError(
                    f"{table.source}, {table.line(row)}: {student.id!r} has the same {heading!r} as {owner!r}, and "
                    "they may be one student. Correct the id, or say which column counts with --student COLUMN."
                )
            if seen.setdefault((student.id, heading), value.casefold()) != value.casefold():
                raise SymgenError(
                    f"{table.source}, {table.line(row)}: {student.id!r} comes again with another {heading!r}, and "
                    "may be two students. Say which column tells them apart, with --student COLUMN."
                )


def roster_in(table: DataTable, chosen: str | None) -> list[Student]:
    if columns_named(table, "sisloginid"):  # Canvas puts rows about its assignments under the header.
        table = table.keeping([cell not in ("", "Points Possible") for cell in table.texts(table.columns[0])])
    who, seen = identities_in(table, chosen), set()
    students = who.students
    # A student's numbers come from the id, so one latecomer without one must not change which column that is.
    for column in takewhile(lambda own: own != who.columns[0], who.columns[1:]) if chosen is None else ():
        if 0 < (cells := table.texts(column)).count("") < len(cells) / 2:
            raise SymgenError(
                f"{table.place(cells.index(''), [column])}: this id is missing, so the others' numbers would change. "
                "Fill it in, or name a column that everyone has with --student COLUMN."
            )
    for row, student in enumerate(students):
        if not re.search(r"\w", student.id):
            raise SymgenError(f"{table.source}, {table.line(row)}: {student.id!r} is not an id. Drop that row.")
        if student.id in seen:
            raise SymgenError(
                f"{table.source}, {table.line(row)}: {student.id!r} is on the roster twice. "
                "Drop one row, or name a column of ids with --student COLUMN."
            )
        seen.add(student.id)
    return students


def enrolled(
    students: Sequence[Student], roster: Sequence[Student], chosen: str | None, notes: list[str]
) -> dict[str, Student]:
    """By their ids in an export, those who are on the roster, through the two columns that have most in common."""

    def by_column(group: Sequence[Student]) -> list[dict[str, Student]]:
        cells = {own.id: (own, {"": own.id, **own.identities, "full name": own.name}) for own in group}
        columns = []
        for heading in dict.fromkeys(heading for _, row in cells.values() for heading in row):
            pairs = [(row[heading].casefold(), own) for own, row in cells.values() if row.get(heading)]
            columns += [dict(pairs)] if len(dict(pairs)) == len(pairs) else []
        return [{own.id: own for own in group}, *columns]

    pairs = product(by_column(students), by_column(roster))
    matches = [{own.id: theirs[value] for value, own in ours.items() if value in theirs} for ours, theirs in pairs]
    found = max(matches, key=len)
    rivals = (other for other in matches if len(other) == len(found) and chosen is None)
    if any(found.get(id, own) is not own for other in rivals for id, own in other.items()):
        raise SymgenError("Two columns match the roster, and disagree. Name the right one with --student COLUMN.")
    present = {own.id for own in found.values()}
    if strangers := [repr(id) for id in dict.fromkeys(own.id for own in students) if id not in found]:
        notes.append(f"Note: not on the roster, so their numbers were not marked: {shortened(strangers, 20)}.")
    if absent := [repr(own.id) for own in roster if own.id not in present]:
        notes.append(f"Note: on the roster with no answers, and so with no grade: {shortened(absent, 20)}.")
    return found
