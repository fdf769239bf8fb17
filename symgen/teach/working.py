"""A student's whole derivation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from symgen.runtime.errors import SymgenError
from symgen.teach.examiner import Examiner
from symgen.teach.lines import ASIDE, CORRECT, WORST_FIRST, Lines
from symgen.teach.reading.markup import unwrapped
from symgen.teach.verdict import Verdict

MAX_LINES = 60
_ALIGNED = re.compile(r"(?s)\\begin\{(align|aligned|gather|eqnarray)\*?\}.*?\\end\{\1\*?\}")
_ENVIRONMENT = re.compile(r"(?s)\\begin\{(d?cases|[pbv]?matrix|array)\}.*?\\end\{\1\}")


@dataclass(frozen=True, repr=False)
class Working:
    """It is true only if every line of mathematics is right, and the result is reached."""

    lines: tuple[str, ...]
    verdicts: tuple[Verdict, ...]
    credited: tuple[bool, ...]
    """For each line, whether it is right or follows from an earlier slip, is new, and bears on the result."""
    shortfall: Verdict | None
    """The verdict on a working that stops short of its result."""

    @property
    def first_error(self) -> int | None:
        """The number, from 1, of the first line that does not follow."""
        return next((k for k, verdict in enumerate(self.verdicts, 1) if verdict.status == "wrong"), None)

    @property
    def credit(self) -> int:
        return sum(self.credited)

    @property
    def verdict(self) -> Verdict:
        """On the whole: that of the first line that is wrong, or else of the first that could not be judged."""
        marked = [verdict for verdict in self.verdicts if verdict is not ASIDE]
        if not marked:
            return ASIDE
        worst = min(marked, key=lambda verdict: WORST_FIRST.index(verdict.status))
        credit = f"Lines with credit: {self.credit} of {len(marked)}."
        if not worst:
            return replace(worst, feedback=f"Line {self.verdicts.index(worst) + 1}: {worst.feedback} {credit}")
        short = self.shortfall
        return CORRECT if short is None else replace(short, feedback=f"{short.feedback} {credit}")

    def __bool__(self) -> bool:
        return bool(self.verdict)

    def __repr__(self) -> str:
        rows = enumerate(zip(self.lines, self.verdicts, self.credited, strict=True), 1)
        shown = [
            f"{k:2}. {line}\n    {verdict!r}{' It adds nothing towards the result.' if verdict and not earns else ''}"
            for k, (line, verdict, earns) in rows
        ]
        return "\n".join([*shown, f"On the whole, {self.verdict!r}"])


def lines_of(lines: str | Sequence[str]) -> list[str]:
    texts = [lines] if isinstance(lines, str) else list(lines)
    if not all(isinstance(text, str) for text in texts):
        raise SymgenError("Give the working as one string, or as a list with a string for each line.")
    lines = [line.strip() for text in texts for line in _lines_in(unwrapped(text)) if line.strip()]
    if not 0 < len(lines) <= MAX_LINES:
        raise SymgenError(f"The working has {len(lines)} lines. Give from 1 to {MAX_LINES}.")
    return lines


def check_working(examiner: Examiner, lines: str | Sequence[str], question: str | None) -> Working:
    lines = lines_of(lines)
    reader = Lines(examiner, question)
    verdicts, credited = zip(*(reader.line(line, lines[k + 1 :]) for k, line in enumerate(lines)), strict=True)
    return Working(tuple(lines), verdicts, credited, reader.progress.shortfall)


def _lines_in(text: str) -> list[str]:
    """The rows of an alignment are lines, and those of a matrix or of cases are not."""
    text = _ENVIRONMENT.sub(lambda found: " ".join(found[0].split()).replace("\\\\", "⏎"), text)
    text = _ALIGNED.sub(lambda found: found[0].replace("\\\\", "\n"), text)
    return text.replace("⏎", "\\\\").splitlines()
