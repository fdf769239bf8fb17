"""From a table of answers to its marks."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tqdm import tqdm

from symgen.cli.answers import Questions, answers_in
from symgen.cli.students import enrolled
from symgen.cli.tables.table import DataTable
from symgen.derive.derivation import Derivation
from symgen.model.spelling import suggestion
from symgen.runtime.errors import SymgenError, require
from symgen.teach.marks import STEPS, Mark, Scheme, judged, refuse_date
from symgen.teach.mistakes import MISTAKES
from symgen.teach.roster import ClassKey, Student
from symgen.teach.verdict import Verdict, undecided
from symgen.teach.working import Working


class Marking:
    def __init__(self, derivation: Derivation, key: Path | None, all_constants: bool, names: Mapping[str, str]) -> None:
        self._derivation = derivation
        self._key = ClassKey.read(key) if key else ClassKey(derivation.formula, {}, {}, (), {})
        if self._key.formula != derivation.formula:
            raise SymgenError(
                f"{key} is the key for another model ({self._key.formula}). Give the worksheet's, with its options."
            )
        self._names = {**self._key.names, **names}
        self._wording = cache(lambda name: derivation.wording(name, names=self._names))
        self._judged = cache(lambda name, answer: judged(derivation, name, answer, all_constants, self._names))
        for name in self._key.questions.values():
            self._wording(name)  # It refuses a question that this derivation lacks.
        wordings = {name: self._wording(name) for name in derivation.questions}
        self._questions = Questions([*derivation.questions, STEPS], wordings, self._key.questions)

    def marks(
        self,
        table: DataTable,
        student: str | None,
        columns: Mapping[str, str],
        points: Mapping[str, str],
        partial: Mapping[str, str],
    ) -> list[Mark]:
        assigned = {column: self._known(question) for column, question in columns.items()}
        marks, students = answers_in(table, self._questions, student, assigned)
        # An exercise may go by its number and by its name. The table's first spelling stands for both.
        labels: dict[str, str] = {}
        marks = [own._replace(question=labels.setdefault(self._name(own.question), own.question)) for own in marks]
        if len({(own.student, own.question, own.attempt) for own in marks}) < len(marks):
            raise SymgenError(
                f"{table.source} has one student's answers to an exercise by number and by name. Use one."
            )
        roster = enrolled(students, self._key.students, student, table.notes) if self._key.students else {}
        scheme = Scheme(self._worths(points, labels), _shares(partial))
        return [
            scheme.marked(self._described(own, roster.get(own.student)), self._outcome(own, roster.get(own.student)))
            for own in tqdm(marks, "Marking", unit=" answers", leave=False, disable=None)
        ]

    def _name(self, question: str) -> str:
        """A numerical exercise has only its number."""
        return question if question in self._key.values else self._key.questions.get(question, question)

    def _known(self, text: str) -> str:
        question = self._questions.named(text) or text
        require(not question.isdecimal() or question in self._key.questions, f"There is no exercise {text} in a --key.")
        if question != STEPS:
            self._wording(self._key.questions.get(question, question.removeprefix(f"{STEPS}:")))
        return question

    def _worths(self, points: Mapping[str, str], labels: Mapping[str, str]) -> dict[str, float]:
        worths = {}
        for text, worth in points.items():
            if (label := labels.get(self._name(self._known(text)))) is None:
                raise SymgenError(
                    f"--points names {text!r}, which no one was marked on. See --question, or leave it out."
                )
            worths[label] = _number(worth, math.inf, f"--points {text}")
        return worths

    def _described(self, mark: Mark, student: Student | None) -> Mark:
        wording = "the whole derivation" if mark.question == STEPS else ""
        with suppress(SymgenError):
            wording = self._wording(self._key.questions.get(mark.question, mark.question.removeprefix(f"{STEPS}:")))
        wording += ", for your numbers" if mark.question in self._key.values else ""
        return mark._replace(wording=wording, name=mark.name or (student.name if student else ""))

    def _outcome(self, mark: Mark, student: Student | None) -> Verdict | Working:
        """Whatever goes wrong with one answer, the rest of the class is still marked."""
        try:
            refuse_date(mark.answer)
            if mark.question not in self._key.values:
                return self._judged(self._name(mark.question), mark.answer)
            if student is None:
                return undecided("This student is not on the roster, so their numbers are not known.")
            value = self._key.values[mark.question][student.id]
            return self._derivation.check_number(self._key.questions[mark.question], mark.answer, value)
        except SymgenError as error:
            return Verdict("undecided", str(error))
        except Exception as error:
            return undecided(f"symgen failed on this answer ({type(error).__name__}).")


def _shares(partial: Mapping[str, str]) -> dict[str, float]:
    for code in partial:
        require(code in MISTAKES, f"There is no mistake {code!r}.{suggestion(code, MISTAKES)}")
    return {code: _number(share, 1, f"--partial {code}") for code, share in partial.items()}


def _number(text: str, most: float, option: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text)) <= most and math.isfinite(number):
            return number
    raise SymgenError(
        f"{option} cannot be {text!r}. Give a number from 0{f' to {most:g}' if most < math.inf else ' up'}."
    )


def with_decisions(marks: Sequence[Mark], earlier: Sequence[Mark], path: Path) -> list[Mark]:
    """With the points and comments that the lecturer put in an earlier file of marks."""
    decided = {own[:3]: own for own in earlier if own.points != own.marker_points or own.comment}
    present = {mark[:3] for mark in marks}
    if lost := [own for place, own in decided.items() if place not in present]:
        raise SymgenError(
            f"{path} has your points or comment for an answer that is not among these: {lost[0].student!r} to "
            f"{lost[0].question!r}. Write the marks to another file, or total these with 'symgen grade'."
        )

    def kept(mark: Mark, old: Mark) -> Mark:
        if old.points != old.marker_points:
            scale = mark.out_of / old.out_of if old.out_of else 0
            mark = mark._replace(points=None if old.points is None else round(old.points * scale, 6))
        return mark._replace(comment=old.comment)

    return [kept(mark, decided[mark[:3]]) if mark[:3] in decided else mark for mark in marks]
