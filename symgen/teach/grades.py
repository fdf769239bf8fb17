"""From marks to each student's total."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from symgen.runtime.errors import SymgenError
from symgen.teach.marks import Mark, printable
from symgen.teach.roster import Student

LISTED = 20


@dataclass(frozen=True)
class Grade:
    marks: Mapping[str, Mark]
    """By question, those of the attempt that counts."""

    @property
    def any_mark(self) -> Mark:
        return next(iter(self.marks.values()))

    @property
    def student(self) -> Student:
        return Student(self.any_mark.student, self.any_mark.name)

    @property
    def undecided(self) -> list[Mark]:
        return [mark for mark in self.marks.values() if mark.points is None]

    @property
    def highest(self) -> float:
        """The total, if each undecided answer earns all that it can."""
        return round(sum(mark.out_of if mark.points is None else mark.points for mark in self.marks.values()), 6)

    @property
    def total(self) -> float | None:
        return None if self.undecided else self.highest

    def points(self, question: str) -> float | None:
        return self.marks[question].points if question in self.marks else 0


class GradeBook:
    def __init__(self, marks: Sequence[Mark], counted: str) -> None:
        """`counted` is the attempt that counts: the best, the first or the last."""
        self.worths = {mark.question: mark.out_of for mark in marks}
        self.out_of = round(sum(self.worths.values()), 6)
        attempts: dict[str, dict[int, dict[str, Mark]]] = defaultdict(lambda: defaultdict(dict))
        for mark in marks:
            if attempts[mark.student][mark.attempt].setdefault(mark.question, mark) is not mark:
                raise SymgenError(
                    f"{mark.student!r} has two marks for {mark.question!r} in attempt {mark.attempt}. Keep one."
                )
        self.grades = [_counted((own[k] for k in sorted(own)), counted) for own in attempts.values()]

    def summary(self) -> str:
        totals = [grade.total for grade in self.grades if grade.total is not None]
        mean = f", with a mean of {sum(totals) / len(totals):.2f} out of {self.out_of:g}" if totals else ""
        lines = [f"{len(totals)} of {len(self.grades)} students have a total{mean}."]
        if undecided := [mark for grade in self.grades for mark in grade.undecided]:
            lines.append("For you to decide, where the marks' column points is empty:")
        for mark in undecided[:LISTED]:
            lines.append("  " + "  ".join(map(printable, (mark.student, mark.question, mark.answer))))
        if undecided[LISTED:]:
            lines.append(f"  and {len(undecided) - LISTED} more")
        return "\n".join(lines)


def _counted(attempts: Iterable[Mapping[str, Mark]], rule: str) -> Grade:
    """An attempt keeps the earlier answers to questions that it has no row for."""
    grades: list[Grade] = []
    for marks in attempts:
        grades.append(Grade({**grades[-1].marks, **marks} if grades else marks))
    if rule == "best":
        # If one that may yet be the best is undecided, so is the total.
        return max(reversed(grades), key=lambda grade: (grade.highest, not grade.undecided))
    return grades[0 if rule == "first" else -1]
