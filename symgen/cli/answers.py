"""A class's answers, from a plain table or from the export of Moodle, Canvas or Google Forms."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import combinations

import pandas as pd

from symgen.cli.outputs import from_text
from symgen.cli.students import columns_named, filled, identities_in, letters, shortened
from symgen.cli.tables.table import DataTable
from symgen.runtime.errors import SymgenError, listed
from symgen.teach.marks import Mark
from symgen.teach.reading.markup import unwrapped
from symgen.teach.roster import Student

_MOODLE = re.compile(r"(?i)Response (\d+)")
_CANVAS = re.compile(r"(?s)(\d+): (.*)")
_NUMBERED = re.compile(
    r"(?is)(?:(?:exercise|question|ex|q)\.? ?(\d+)(?:[.:)]?\s.*|[.:)]?)|\(?(\d+)(?:[.:)]\s.*|[.:)]?))"
)
_WORKED = re.compile(r"(?i)work out \((\d+)\)")
_RECORDS = re.compile(
    r"(?is)institution|department|groups?|stat(e|us)|started( on)?|completed|time taken|duration|grade/.*"
    r"|(question|right answer) \d+|root_account|section(_id|_sis_id)?|submitted|attempt|n (in)?correct"
    r"|timestamp|(total )?score|.* \[(score|feedback)\]"
)
"""The platforms' own columns."""
_UNFINISHED = ("in progress", "never submitted", "overdue", "not started", "-", "")


@dataclass(frozen=True)
class Questions:
    """What a heading or a cell may name."""

    names: Sequence[str]
    wordings: Mapping[str, str]
    """By name, and by an exercise's number."""
    numbers: Mapping[str, str]
    """The key's exercises, with their names. A numerical one repeats that of an earlier one."""

    def named(self, text: str) -> str | None:
        """In any case and spacing. A name with a subject is left to the marker."""
        if (found := _NUMBERED.fullmatch(text)) and (number := found[1] or found[2]) in self.numbers:
            return number
        if len(same := [name for name in self.names if letters(name) == letters(text)]) == 1:
            return same[0]
        worded = letters(text).removeprefix("find").rstrip(".")
        # With one parameter, a question has two names.
        if same := [
            n for n in (*self.numbers.values(), *self.names) if letters(self.wordings.get(n, "")) == worded != ""
        ]:
            return same[0]
        if (found := _WORKED.match(text)) and (name := self.numbers.get(found[1])):
            return next((number for number, own in self.numbers.items() if own == name and number != found[1]), None)
        kind, _, subject = text.partition(":")
        kinds = {letters(own): own for own in (name.partition(":")[0] for name in self.names)}
        if letters(kind) in kinds:
            return ":".join(filter(None, [kinds[letters(kind)], subject.strip()]))
        return text if subject and get_close_matches(letters(kind), kinds, cutoff=0.8) else None


def answers_in(
    table: DataTable, questions: Questions, student: str | None, assigned: Mapping[str, str]
) -> tuple[list[Mark], list[Student]]:
    """Not yet marked, and their students. There is a row for each answer, or a column for each question."""
    table = _finished(table)
    who = identities_in(table, student)
    if table.lookup("question") and table.lookup("answer") and not assigned:
        used = [table.find("question"), table.find("answer")]
        names = [questions.named(name) or name for name in filled(table, used[0])]
        cells = [[pair] for pair in zip(names, table.texts(used[1], formulas=True), strict=True)]
    else:
        asked = _asked(table, questions, assigned, who.columns)
        used, columns = [*asked], [(names, table.texts(column, formulas=True)) for column, names in asked.items()]
        cells = [[(names[row], texts[row]) for names, texts in columns if names[row]] for row in range(len(table))]
    _note_unmarked(table, {*used, *who.columns})
    canvas_ids = table.texts(table.find("id")) if _canvas_columns(table) and table.lookup("id") else [""] * len(table)
    marks, attempts = [], Counter[tuple[str, str]]()
    for row in _in_time_order(table, who.students):
        own = who.students[row]
        for question, answer in cells[row]:
            attempts[pair := (own.id, question)] += 1
            marks.append(Mark(*pair, _typed(answer), attempt=attempts[pair], name=own.name, canvas_id=canvas_ids[row]))
    if repeated := [f"{id!r} to {name!r}" for (id, name), count in attempts.items() if count > 1]:
        table.notes.append(
            f"Note: marked each of several answers by one student to one question: {shortened(repeated)}. "
            "--attempt says which counts."
        )
    return marks, who.students


def _typed(cell: str) -> str:
    """Moodle writes - for no answer, and an editor may leave an empty paragraph."""
    return from_text(cell) if unwrapped(from_text(cell)).strip() not in ("", "-") else ""


def _heading(table: DataTable, column: int) -> str:
    return " ".join(table.name(column).split())


def _moodle_columns(table: DataTable) -> dict[int, str]:
    return {column: found[1] for column in table.columns if (found := _MOODLE.fullmatch(_heading(table, column)))}


def _canvas_columns(table: DataTable) -> dict[int, str]:
    """With each question's text. The column after each holds its points."""
    found = {column: _CANVAS.fullmatch(_heading(table, column)) for column in table.columns}
    return {column: own[2] for column, own in found.items() if own and table.lookup("n correct")}


def _finished(table: DataTable) -> DataTable:
    """Moodle also lists attempts that were not handed in."""
    if not (_moodle_columns(table) and (states := columns_named(table, "state", "status"))):
        return table
    kept = [from_text(cell).casefold() not in _UNFINISHED for cell in table.texts(states[0])]
    if not any(kept):
        raise SymgenError(f"{table.source} has no finished attempt. Close the quiz, and download it again.")
    if lines := [table.line(row) for row, is_kept in enumerate(kept) if not is_kept]:
        table.notes.append(f"Note: left out what is not a finished attempt: {shortened(lines, 20)}.")
    return table.keeping(kept)


def _asked(
    table: DataTable, questions: Questions, assigned: Mapping[str, str], taken: Sequence[int]
) -> dict[int, list[str]]:
    """The question of each column of answers, row by row, since Moodle may shuffle them."""
    moodle, canvas = _moodle_columns(table), _canvas_columns(table)
    texts = {column: _heading(table, column) for column in table.columns if column not in taken}
    texts = {column: text for column, text in texts.items() if not re.search(r" \[(Score|Feedback)\]$", text)}
    wordings = {column: [text] * len(table) for column, text in (canvas or texts).items()}
    if moodle:
        stated = {column: table.lookup(f"Question {number}") for column, number in moodle.items()}
        wordings = {column: table.texts(own) for column, own in stated.items() if own}
    named = {text: questions.named(text) for own in wordings.values() for text in {*own} - {"-", ""}}
    asked = {
        column: [named.get(text) or "" for text in own]
        for column, own in wordings.items()
        if any(text in named for text in own) and all(named.get(text, True) for text in own)
    }
    varying = [own for texts_of in wordings.values() if len(own := {*texts_of} & named.keys()) > 1]
    is_shuffled = any(first & second for first, second in combinations(varying, 2))
    if moodle and is_shuffled and len(asked) < len(wordings):
        raise SymgenError(
            f"{table.source} has its questions in another order for each student, and their texts do not all name an "
            "exercise. Start each text with its number on the sheet."
        )
    if moodle and not (asked or assigned) and sorted(moodle.values()) == sorted(questions.numbers):
        table.notes.append("Note: took each response for the exercise of its number. --question says otherwise.")
        return {column: [number] * len(table) for column, number in moodle.items()}
    asked |= {_column(table, column): [question] * len(table) for column, question in assigned.items()}
    if not asked:
        likely = [column for column in canvas or texts if not _RECORDS.fullmatch(_heading(table, column))]
        example = _heading(table, likely[0]) if likely else "COLUMN"
        example = example.partition(": ")[0] if canvas else example
        raise SymgenError(
            f"{table.source} does not say which question each column answers. Say so for each, as in --question "
            f"'{example}={questions.names[0]}', or give it the columns question and answer. {table.describe_columns()}"
        )
    return dict(sorted(asked.items()))


def _column(table: DataTable, name: str) -> int:
    """Also by the id that starts Canvas's heading."""
    by_id = [column for column in _canvas_columns(table) if _heading(table, column).startswith(f"{name}: ")]
    return by_id[0] if by_id else table.find(name)


def _note_unmarked(table: DataTable, used: set[int]) -> None:
    if table.lookup("marker_points"):
        return
    used |= {column + 1 for column in _canvas_columns(table)}
    names = [_heading(table, column) for column in sorted({*table.columns, *table.unnamed} - used)]
    is_export = _moodle_columns(table) or _canvas_columns(table) or table.lookup("timestamp")
    if others := [repr(name) for name in names if not (is_export and _RECORDS.fullmatch(name))]:
        table.notes.append(
            f"Note: did not mark {listed(others)}. --question COLUMN=QUESTION marks one, "
            "and 'symgen check MODEL' lists the questions."
        )


def _in_time_order(table: DataTable, students: Sequence[Student]) -> list[int]:
    """The rows, with each student's own in the order of their attempts. Canvas puts the newest first."""
    times = pd.Series(range(len(table)))
    if columns := columns_named(table, "attempt"):
        stated = pd.to_numeric(pd.Series(table.texts(columns[0])), errors="coerce")
        times = stated if stated.notna().all() else times
    elif columns := columns_named(table, "started", "startedon", "timestamp"):
        times = _dates(table, columns[0])
    rows: dict[str, list[int]] = {}
    for row in reversed(times.sort_values(kind="stable").index):
        rows.setdefault(students[row].id, []).append(row)
    return [rows[student.id].pop() for student in students]


def _dates(table: DataTable, column: int) -> pd.Series:
    """Or the rows' own order. In 01/02/2027 the month may be either, and the column must settle which."""
    cells = pd.Series(table.texts(column)).str.replace(r"\s+(?![AP]M)[A-Z]{3,4}([-+][\d:]+)?$", "", regex=True)
    parts = cells.str.extract(r"^(\d\d?)[/.-](\d\d?)[/.-](\d{4})(.*)")
    forms = [cells] if cells.str.contains(r"^\d{4}|[A-Za-z]{3}").all() else []
    if parts.notna().all(axis=None):
        orders = ((month, 1 - month) for month in (0, 1) if parts[month].astype(int).max() <= 12)
        forms = [parts[2] + "-" + parts[month] + "-" + parts[day] + parts[3] for month, day in orders]
    dates = (pd.to_datetime(form, errors="coerce", format="mixed", utc=True) for form in forms)
    readings = [own for own in dates if own.notna().all()]
    readings = [own for own in readings if own.is_monotonic_increasing or own.is_monotonic_decreasing] or readings
    if readings and readings[0].rank().equals(readings[-1].rank()):
        return readings[0]
    table.notes.append(
        f"Note: the dates in {table.name(column)!r} are not clear, so attempts go in the order of the rows."
    )
    return pd.Series(range(len(table)))
