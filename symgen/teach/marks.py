"""A class's answers, each marked on its own, and what the class got wrong."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from symgen.runtime.errors import SymgenError
from symgen.teach.mistakes import MISTAKES
from symgen.teach.verdict import Verdict

STATUSES = ("correct", "wrong", "unreadable", "undecided")
COMMONEST = 5


class Mark(NamedTuple):
    student: str
    question: str
    answer: str
    status: str
    mistake: str
    feedback: str
    counterexample: str
    read_as: str


def marked(check: Callable[[str, str], Verdict], student: str, question: str, answer: str) -> Mark:
    """Whatever goes wrong with one answer, the rest of the class is still marked."""
    try:
        verdict = check(question, answer)
    except SymgenError as error:
        verdict = Verdict("undecided", str(error))
    except Exception as error:
        verdict = Verdict("undecided", f"symgen failed on this answer ({type(error).__name__}). Mark it by eye.")
    details = verdict.mistake, verdict.feedback, verdict.counterexample, verdict.read_as
    return Mark(student, question, answer, verdict.status, *(str(detail or "") for detail in details))


def summary(marks: Sequence[Mark]) -> str:
    """The verdicts by question, and the commonest mistakes."""
    counts = Counter((mark.question, mark.status) for mark in marks)
    questions = {mark.question: _printable(mark.question) for mark in marks}
    width = max(map(len, ["question", *questions.values()]))
    lines = ["question".ljust(width) + "".join(f"{status:>12}" for status in STATUSES)]
    for question, name in questions.items():
        lines.append(name.ljust(width) + "".join(f"{counts[question, status]:12}" for status in STATUSES))
    if mistakes := Counter((mark.question, mark.mistake) for mark in marks if mark.mistake):
        lines += ["", "The commonest mistakes:"]
    for (question, code), count in mistakes.most_common(COMMONEST):
        lines.append(f"{count:5}  {code} in {questions[question]}. {MISTAKES.get(code, '')}".rstrip())
    return "\n".join(lines)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[:40])
