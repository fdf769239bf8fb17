"""A derivation in the entries of arrays: its checked boxes, its questions, and their marking."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from symgen.derive.derivation import Derivation, Names
from symgen.model.spelling import suggestion
from symgen.record.sheet import Sheet
from symgen.record.steps import Step
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import with_declared_names
from symgen.sheets.strings import prose_text
from symgen.teach.joint.marker import JointMarker
from symgen.teach.joint.question import JointQuestion
from symgen.teach.joint.working import check_joint_working
from symgen.teach.joint.worksheet import pages_of
from symgen.teach.verdict import Verdict
from symgen.teach.working import Working
from symgen.teach.worksheet import Handout, Pages
from symgen.verify.boxes import Reference, checked


class AskedDerivation(Derivation):
    """Its writer is a TensorWriter. A subclass gives `_asked`."""

    def _asked(self) -> Iterable[JointQuestion]:
        raise NotImplementedError

    def _finish(self, steps: Sequence[Step], references: Mapping[str, Sequence[Reference]]) -> None:
        """Each box is compared with the values that its rule has on a trial sample."""
        steps = list(steps)
        for rule, values in references.items():
            places = [k for k, step in enumerate(steps) if step.rule == rule]
            for k, step in zip(places, checked([steps[k] for k in places], self._write, values), strict=True):
                steps[k] = step
        self.steps = tuple(steps)

    @cached_property
    def _questions(self) -> dict[str, JointQuestion]:
        return {question.name: question for question in self._asked()}

    @property
    def questions(self) -> list[str]:
        return list(self._questions)

    @property
    def exercises(self) -> list[str]:
        return self.questions

    def _question(self, name: str) -> JointQuestion:
        choices = listed(self.questions, "or")
        require(isinstance(name, str), f"A question is named by a string, not {name!r}. Ask for {choices}.")
        kind, _, subject = (part.strip() for part in with_declared_names(name, self._write.joint.nodes).partition(":"))
        kind = kind.lower().replace("-", "_").replace(" ", "_")
        found = [
            own for own in self._questions.values() if own.kind == kind and subject in ("", own.name[len(kind) + 1 :])
        ]
        if len(found) != 1:
            hint = suggestion(name, self.questions, likeness=0.8)
            raise SymgenError(f"There is no question {name!r}.{hint} Ask for {choices}.")
        return found[0]

    def wording(self, question: str, *, names: Names = None) -> str:
        return prose_text(self._question(question).prompt, self._write.names.vocabulary, names=self._shown(names))

    def _marker(self, question: str, names: Names) -> JointMarker:
        belongings = self._write.names.vocabulary.belongings
        short = {
            name: "_".join(filter(None, (letter, owner))) for name, (letter, owner, k) in belongings.items() if not k
        }
        return JointMarker(self._question(question), short | self._shown(names))

    def _verdict(self, question: str, answer: str, all_constants: bool, names: Names) -> Verdict:
        return self._marker(question, names).check(answer, all_constants)

    def check_steps(self, lines: str | Sequence[str], question: str | None = None, *, names: Names = None) -> Working:
        """Judge each line of a student's working towards one result."""
        if question is None:
            raise SymgenError(f"Say which result the working is for: {listed(self.questions, 'or')}.")
        return check_joint_working(self._marker(question, names), lines)

    def check_function(self, question: str, function: Callable[..., Any], *, all_constants: bool = False) -> Verdict:
        raise SymgenError("Code for a model of several variables is not marked. Compare it with lambdify's function.")

    def _exercises(self, handout: Handout, names: Names) -> Callable[[Sheet], Pages]:
        chosen = [*map(self._question, handout.questions)]
        return partial(pages_of, questions=chosen, variants=handout.variants, room=handout.room)
