"""A class's answers, each marked on its own, and what the class got wrong."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from symgen.runtime.errors import SymgenError
from symgen.teach.lines import ASIDE
from symgen.teach.mistakes import MISTAKES
from symgen.teach.verdict import Verdict
from symgen.teach.working import Working

STATUSES = ("correct", "wrong", "unreadable", "undecided", "no answer")
COMMONEST = 5
STEPS = "steps"
"""In place of a question, or before one and a colon: the answer is a whole derivation, with a step on each line."""


class Mark(NamedTuple):
    student: str
    question: str
    answer: str
    status: str = ""
    mistake: str = ""
    feedback: str = ""
    counterexample: str = ""
    read_as: str = ""
    points: float | None = None
    """None where the lecturer must decide."""
    out_of: float = 1
    comment: str = ""
    """The lecturer's."""
    attempt: int = 1
    name: str = ""
    wording: str = ""
    marker_points: float | None = None
    """Where `points` differs from it, the lecturer has decided."""
    canvas_id: str = ""


def judged(derivation: Any, question: str, answer: str, all_constants: bool, names: Mapping[str, str]) -> Any:
    """A `Verdict`, or a `Working`."""
    kind, _, goal = question.partition(":")
    if kind == STEPS and answer.strip():
        return derivation.check_steps(answer, goal or None, names=names)
    asked = derivation.questions[0] if kind == STEPS else question
    return derivation.check(asked, answer, all_constants=all_constants, names=names)


def refuse_date(answer: str) -> None:
    if re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", answer):
        raise SymgenError("This is a date. A spreadsheet may have made it out of a fraction, such as 1/2.")


@dataclass(frozen=True)
class Scheme:
    worths: Mapping[str, float]
    """By question. Any other is worth 1."""
    partial: Mapping[str, float]
    """By mistake, the share of the worth that an answer with it earns."""

    def marked(self, mark: Mark, outcome: Verdict | Working) -> Mark:
        verdict = outcome.verdict if isinstance(outcome, Working) else outcome
        worth, share = self.worths.get(mark.question, 1), self._share(outcome) if mark.answer else 0
        points = None if share is None else round(share * worth, 2)
        details = verdict.status, verdict.mistake, verdict.feedback, verdict.counterexample, verdict.read_as
        texts: dict[str, Any] = dict(zip(Mark._fields[3:8], (str(own or "") for own in details), strict=True))
        return mark._replace(**texts, points=points, marker_points=points, out_of=worth)

    def _share(self, outcome: Verdict | Working) -> float | None:
        if isinstance(outcome, Verdict):
            return {"correct": 1, "wrong": self.partial.get(outcome.mistake or "", 0)}.get(outcome.status)
        lines = [verdict for verdict in outcome.verdicts if verdict is not ASIDE]
        if any(verdict.status not in ("correct", "wrong") for verdict in (outcome.verdict, *lines)):
            return None
        if outcome.credit and all(own.follows_from for own in compress(outcome.verdicts, outcome.credited)):
            return None  # Nothing ties it to the question.
        return 1 if outcome else outcome.credit / (len(lines) + (outcome.shortfall is not None))


def summary(marks: Sequence[Mark]) -> str:
    """The verdicts by question, and the commonest mistakes."""
    counts = Counter((mark.question, mark.status if mark.answer else "no answer") for mark in marks)
    questions = {mark.question: printable(mark.question) for mark in marks}
    width = max(map(len, ["question", *questions.values()]))
    lines = ["question".ljust(width) + "".join(f"{status:>12}" for status in STATUSES)]
    for question, name in questions.items():
        lines.append(name.ljust(width) + "".join(f"{counts[question, status]:12}" for status in STATUSES))
    if mistakes := Counter((mark.question, mark.mistake) for mark in marks if mark.mistake):
        lines += ["", "The commonest mistakes:"]
    for (question, code), count in mistakes.most_common(COMMONEST):
        lines.append(f"{count:5}  {code} in {questions[question]}. {MISTAKES.get(code, '')}".rstrip())
    return "\n".join(lines)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[:40])
