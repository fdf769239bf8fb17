"""A student's working towards one result of a model of several variables."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from symgen.teach.chains import UNSOLVED
from symgen.teach.joint.marker import JointMarker
from symgen.teach.joint.notation import prepared
from symgen.teach.joint.sides import is_probability
from symgen.teach.key import wrong
from symgen.teach.lines import ASIDE, CORRECT
from symgen.teach.marker import unreadable
from symgen.teach.reading.prose import without_prose
from symgen.teach.reading.reader import Definition
from symgen.teach.reading.statements import Statement, resolved
from symgen.teach.reading.tree import Unreadable
from symgen.teach.verdict import Verdict
from symgen.teach.working import Working, lines_of


def check_joint_working(marker: JointMarker, lines: str | Sequence[str]) -> Working:
    """Each line is the result in some form, an equation that an estimate solves, or a definition."""
    texts, reader = lines_of(lines), _Reader(marker)
    verdicts = [reader.line(prepared(text)) for text in texts]
    forms = [verdict.read_as for verdict in verdicts]
    credited = [bool(verdict) and verdict.read_as not in forms[:k] for k, verdict in enumerate(verdicts)]
    return Working(tuple(texts), tuple(verdicts), tuple(credited), None if reader.has_result else wrong("unfinished"))


class _Reader:
    def __init__(self, marker: JointMarker) -> None:
        self._marker, self._definitions, self.has_result = marker, list[Definition](), False
        self._above: Statement | None = None

    def line(self, text: str) -> Verdict:
        if not without_prose(text, self._marker.lexicon(text)).strip():
            return ASIDE
        try:
            verdicts = [self._statement(statement) for statement in self._marker.statements(text)]
        except Unreadable as error:
            return unreadable(error, text)
        return min([verdict for verdict in verdicts if verdict is not ASIDE] or [ASIDE], key=bool)

    def _statement(self, statement: Statement) -> Verdict:
        if not statement.sides[0].tokens and self._above:  # It goes on from the line above.
            statement = replace(statement, sides=[self._above.sides[0], *statement.sides[1:]])
        self._above, (name, *rest) = statement, statement.sides
        self._definitions = resolved([*self._definitions, *statement.definitions])
        is_taken = (formula := name.readable()) and not formula.names.isdisjoint(self._marker.question.joint.nodes)
        is_new = len(rest) == 1 and bool(name.tokens) and name.is_name and not (is_taken or is_probability(name))
        verdict = ASIDE
        with suppress(*[Unreadable][:is_new]):
            verdict = self._marker.judge(statement, self._definitions)
        if is_new and not verdict:
            self._definitions = resolved([*self._definitions, (name, rest[0])])
            return ASIDE
        if verdict.feedback == UNSOLVED.feedback:
            return Verdict("correct", CORRECT.feedback, verdict.read_as)
        self.has_result |= bool(verdict)
        return verdict
