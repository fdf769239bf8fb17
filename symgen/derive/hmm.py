"""Forward-backward, Baum-Welch and Viterbi for a hidden Markov model of any family."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from symgen.codegen.compiled import CompiledHiddenMarkov
from symgen.derive.classes.chain_steps import ChainSteps
from symgen.derive.classes.derivation import ClassDerivation
from symgen.derive.classes.em_steps import refuse_moving_ends
from symgen.derive.classes.fitted import chain_blocks
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.classes.questions import chain_questions
from symgen.derive.classes.references import em_references
from symgen.derive.classes.stages import Classes
from symgen.model.family import Family
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step
from symgen.verify.boxes import checked


def hmm(family: Family, shared: Any = (), prior: Any = None) -> "HiddenMarkovDerivation":
    """Derive Baum-Welch for a hidden Markov model whose states emit from members of the family.

    Args:
        shared: The parameters that are the same in every state.
        prior: "conjugate", or a Family whose data is a parameter. EM then finds the MAP estimate.
    """
    classes = Classes("hmm", family, shared, prior)
    refuse_moving_ends(classes)
    return HiddenMarkovDerivation(classes)


class HiddenMarkovDerivation(ClassDerivation):
    """`estimates` is the M-step of the family's parameters."""

    _FIT_OPTIONS = ("states", "lengths", "seed", "starts", "start", "steps", "categories")

    def __init__(self, classes: Classes) -> None:
        self._chain = ChainSteps(ClassNotation(classes))
        super().__init__(self._chain.notation, "hidden Markov model", self._chain.steps(), self._chain.estimates)
        self.steps = checked(self.steps, self._write, em_references(self._chain, self.compile))

    def compile(self) -> CompiledHiddenMarkov:
        """The estimator, as generated NumPy."""
        return self._estimator

    @cached_property
    def _estimator(self) -> CompiledHiddenMarkov:
        return self._classes.compile(CompiledHiddenMarkov, self.title, self._chain.labels.source)

    @property
    def _functions(self) -> list[str]:
        return ["log_likelihood", "responsibility", "initial", "transitions", *super()._functions]

    @cached_property
    def _questions(self) -> Mapping[str, Question]:
        return chain_questions(self._chain)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        return chain_blocks(self._notation, self._chain.moves_hat, self.compile(), data, values, arguments)
