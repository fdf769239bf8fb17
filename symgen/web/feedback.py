"""What a student is shown of a verdict."""

import traceback
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import jinja2

from symgen.files import TEMPLATES
from symgen.runtime.errors import SymgenError
from symgen.sheets.displays import NOTHING, Equation, arrange
from symgen.sheets.writers.html_page import HtmlPage
from symgen.teach.lines import ASIDE
from symgen.teach.reading.showing import Reading
from symgen.teach.verdict import Verdict
from symgen.web.exercises import Exercise

_GUARDED = {
    "reciprocal": "Something is upside down. Check what you divided by.",
    "transposed": "Check which index runs over the rows, and which over the columns.",
}
"""The marker's own words for these say what the result is."""


class Submission(NamedTuple):
    exercise: str
    answer: str
    is_working: bool
    is_revealed: bool
    """Whether the student has seen the result, so that its values give nothing away."""


@dataclass(frozen=True)
class _Shown:
    status: str
    words: str
    mistake: str = ""
    reading: str = ""
    """As HTML."""
    typed: tuple[str, str, str] = ("", "", "")
    """Before, at and after the place where it could not be read."""


def feedback(exercise: Exercise, submission: Submission) -> dict[str, Any]:
    try:
        return _on_working(exercise, submission) if submission.is_working else _on_answer(exercise, submission)
    except SymgenError as error:
        return _reply(_Shown("unreadable", str(error)))
    except Exception as error:
        # Without its message, which may hold the student's text.
        traceback.print_tb(error.__traceback__, limit=-3)
        return _reply(
            _Shown("undecided", f"symgen failed on this answer ({type(error).__name__}). Write it another way.")
        )


def _on_answer(exercise: Exercise, submission: Submission) -> dict[str, Any]:
    verdict = exercise.derivation.check(exercise.question, submission.answer, names=exercise.names)
    return _reply(_shown(verdict, submission.answer, exercise, submission.is_revealed))


def _on_working(exercise: Exercise, submission: Submission) -> dict[str, Any]:
    working = exercise.derivation.check_steps(submission.answer, exercise.question, names=exercise.names)
    pairs = zip(working.verdicts, working.lines, strict=True)
    lines = [_shown(verdict, typed, exercise, submission.is_revealed) for verdict, typed in pairs]
    status = working.verdict.status
    if place := next((k for k, line in enumerate(lines, 1) if line.status == status != "correct"), None):
        words = f"The first wrong line is line\N{NO-BREAK SPACE}{place}." if status == "wrong" else f"See line {place}."
        return _reply(_Shown(status, words), lines, place)
    if working.verdict is ASIDE:
        return _reply(_Shown(status, "There is no line of mathematics to check."), lines)
    if working.shortfall is None:
        return _reply(_Shown(status, "Every line follows, and you reach the result."), lines)
    return _reply(_Shown("unfinished", "Every line follows. Go on to the result."), lines)


def _shown(verdict: Verdict, typed: str, exercise: Exercise, is_revealed: bool) -> _Shown:
    words = verdict.explanation if is_revealed else _GUARDED.get(verdict.mistake or "", verdict.feedback)
    words = words.replace("Mark it by eye.", "Write it another way, or compare it with the hints.")
    status = "aside" if verdict is ASIDE else "follows" if verdict.follows_from else verdict.status
    at = (verdict.position or 0) - 1
    # The place is in the text without its markup, so it is marked only where the two agree.
    at = at if at >= 0 and f"'{typed[at : at + 12]}'" in words else len(typed)
    shown = _Shown(status, "" if words == "Correct." else words, verdict.mistake or "", _typeset(verdict, exercise))
    return replace(shown, typed=(typed[:at], typed[at : at + 1], typed[at + 1 :]))


def _typeset(verdict: Verdict, exercise: Exercise) -> str:
    page = HtmlPage()
    if not isinstance(verdict.read_as, Reading):
        return f"<p><code>{page.words(verdict.read_as)}</code></p>" if verdict.read_as else ""
    equation = Equation(NOTHING, (exercise.laid_out(verdict.read_as.tree),), ())
    return page.step((), arrange([equation], page.ruler.narrowed(6)), False, False)


def _reply(whole: _Shown, lines: list[_Shown] | None = None, place: int | None = None) -> dict[str, Any]:
    return {"status": whole.status, "html": _template().render(whole=whole, lines=lines or [], place=place)}


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True)
    return environment.get_template("web/verdict.html.j2")
