"""What the derivations of classifiers, mixtures and hidden Markov models have in common."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.derive.classes.functions import latent_function
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.derivation import Derivation
from symgen.derive.mle import Symbols
from symgen.model.priors import as_prior
from symgen.record.question import Question
from symgen.record.steps import Line, Step
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import ByName, with_declared_names


class ClassDerivation(Derivation):
    """`estimates` and `equations` are for class k, in terms of each row's weight in it."""

    def __init__(self, notation: ClassNotation, subject: str, steps: Sequence[Step], results: Sequence[Line]) -> None:
        super().__init__(notation.write, subject, tuple(steps))
        self._notation, self._classes = notation, notation.classes
        classes = notation.classes
        stages = [stage for stage in (classes.own, classes.pooled) if stage]
        self.status = (
            "closed" if all(stage.status == "closed" for stage in stages) and not classes.coupled else "implicit"
        )
        priors = [stage.prior for stage in classes.with_prior]
        self.prior = as_prior(self.family, priors) if priors[1:] else next(iter(priors), None)
        self.hyperparameters = [name for stage in classes.with_prior for name in stage.hyperparameters]
        keys = [(key, kind) for stage in stages for kind in ("equations", "estimates") for key in getattr(stage, kind)]
        found = list(zip(keys, results, strict=True))
        self.estimates = ByName({key: result.terms[1] for (key, kind), result in found if kind == "estimates"})
        self.equations = ByName(
            {key: sp.Eq(*result.terms, evaluate=False) for (key, kind), result in found if kind == "equations"}
        )

    @cached_property
    def symbols(self) -> Symbols:
        """Those of `mle`, the class's index `k`, the number of classes `K`, and the class's total weight `n_k`."""
        notation = self._notation
        return Symbols(self._classes.whole.symbols | {"k": notation.k, "K": notation.count, "n_k": notation.size})

    @cached_property
    def _questions(self) -> Mapping[str, Question]:
        return {}

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A result as a NumPy function of `(data, **params)`."""
        question = with_declared_names(question, self.family.params)
        if question not in (known := self._functions):
            raise SymgenError(f"There is no function {question!r}. Ask for {listed(known, 'or')}.")
        return self._function(question)

    @property
    def _functions(self) -> list[str]:
        return [f"estimate:{variable.name}" for variable in self._classes.model.params]

    def _function(self, question: str) -> Callable[..., Any]:
        return latent_function(self.compile(), question)

    def compile(self) -> Any:
        raise NotImplementedError

    def _answer_key(self) -> Mapping[str, Question]:
        return self._questions
