"""The results of `fisher` by name: as questions for students."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product as pairs_of

import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import is_matrix
from symgen.algebra.nodes import holds
from symgen.algebra.simplifying import simplified
from symgen.derive.information.efficiency_steps import bound_for
from symgen.derive.information.forms import Forms
from symgen.model.model import Variable
from symgen.record.question import Question
from symgen.record.steps import Prose, say
from symgen.record.written import Call, Named, Variance
from symgen.solve.information.bound import largest_bound
from symgen.solve.information.estimator_moments import EstimatorMoments

OF_TARGETS = ("bound", "estimator_mean", "estimator_bias", "estimator_variance", "estimator_mse")
INTERVALS = ("half_width", "interval", "conservative_half_width")
_WORDS = {
    "estimator_mean": "expectation",
    "estimator_bias": "bias",
    "estimator_variance": "variance",
    "estimator_mse": "MSE",
}


class InformationResults:
    def __init__(self, forms: Forms, moments: EstimatorMoments, meanings: dict[sp.Basic, sp.Basic]) -> None:
        self._forms, self._moments, self._meanings = forms, moments, meanings
        self._write, self._model = forms.write, forms.write.model

    @cached_property
    def questions(self) -> dict[str, Question]:
        return {name: question for name, question in self._listed() if question}

    def value(self, kind: str, target: sp.Expr) -> sp.Expr | None:
        """In the engine's symbols. For an interval it is the variance of which the root is taken."""
        if kind == "conservative_half_width":
            largest = largest_bound(self._forms.information, self._forms.bound)
            return largest[1] / self._forms.n if largest and target in self._model.parameters else None
        if kind in ("bound", *INTERVALS):
            return bound_for(self._forms, target)
        if (moments := self._moments.of(target)) is None or kind not in _WORDS:
            return None
        bias = simplified(moments.mean - target, self._model.signs)
        if kind == "estimator_bias":
            return bias
        if kind == "estimator_mse":
            if moments.variance is None or is_matrix(target):
                return None
            return simplified(moments.variance + bias**2, self._model.signs)
        return moments.mean if kind == "estimator_mean" else moments.variance

    def needs(self, kind: str, target: sp.Expr) -> tuple[sp.Expr, ...]:
        """What must be positive for that value to be finite."""
        moments = self._moments.of(target) if kind in _WORDS else None
        if moments is None:
            return ()
        return moments.variance_needs if kind in ("estimator_variance", "estimator_mse") else moments.mean_needs

    def about(self, kind: str, target: sp.Expr) -> Question | None:
        forms, value = self._forms, self.value(kind, target)
        if value is None or (kind in INTERVALS and is_matrix(value)):
            return None
        shown, hat = forms.mean(target), forms.mean(target, self._model.parameters)
        if kind in INTERVALS:
            return self._interval(kind, shown, hat, forms.mean(value, self._model.parameters))
        answer = forms.write.zero(target) if value == 0 else forms.mean(value)
        if kind == "bound":
            prompt = say(
                "the Cramér–Rao bound on the variance of an unbiased estimator of {}, from {} observations",
                shown,
                self._write.n,
            )
            return self._asked(prompt, self._named("bound", shown), answer)
        name = Variance(hat) if kind == "estimator_variance" else self._named(_WORDS[kind], hat)
        return self._asked(say(f"the {_WORDS[kind]} of the maximum-likelihood estimate of {{}}", shown), name, answer)

    def in_terms_of(self, kind: str, target: sp.Expr) -> Question | None:
        """The information about a function of one parameter that takes its place, such as sigma^2."""
        (variable, *others), forms = [v for v in self._model.params if holds(target, [v.symbol])], self._forms
        if others or not variable.symbol.is_Symbol or (own := self.questions.get(f"{kind}:{variable.name}")) is None:
            return None
        prompt = say("the Fisher information of {} about {}", self._observations(kind), forms.mean(target))
        name = Call(
            forms.sample_letter if kind == "sample_information" else forms.letter,
            sp.Tuple(forms.mean(target)),
            sp.Tuple(),
        )
        return self._asked(prompt, name, own.answer / forms.mean(target.diff(variable.symbol)) ** 2)

    def _listed(self) -> Iterator[tuple[str, Question | None]]:
        forms, params, information = self._forms, self._model.params, self._forms.information
        for kind in ("information", "sample_information")[: 1 + information.regular]:
            if information.is_closed and (len(params) == 1 or not any(variable.shape for variable in params)):
                yield kind, self._information(kind, *params * 2) if len(params) == 1 else self._matrix(kind)
            for first, second in pairs_of(params, repeat=2):
                if information.means[first, second].open == 0:
                    question = self._information(kind, first, second)
                    yield from [(f"{kind}:{first.name}", question)] if first == second else []
                    yield f"{kind}:{first.name},{second.name}", question
        for kind, variable in pairs_of(OF_TARGETS + INTERVALS, params):
            yield f"{kind}:{variable.name}", self.about(kind, variable.symbol)
        for kind, target in pairs_of(OF_TARGETS, self._moments.targets()):
            if target not in self._model.parameters and not free_indices(target) and not target.atoms(sp.Function):
                yield f"{kind}:{str(forms.mean(target)).replace('**', '^')}", self.about(kind, target)

    def _asked(self, prompt: Prose, name: sp.Basic, answer: sp.Basic) -> Question:
        return Question(self._write, prompt, name, answer, meanings=self._meanings)

    def _named(self, word: str, subject: sp.Basic) -> sp.Expr:
        return Call(sp.Symbol(self._write.names.kept(word, word)), sp.Tuple(subject), sp.Tuple())

    def _observations(self, kind: str) -> Prose:
        return say("{} observations", self._write.n) if kind == "sample_information" else ("one observation",)

    def _information(self, kind: str, first: Variable, second: Variable) -> Question:
        forms, whole = self._forms, kind == "sample_information"
        name = forms.block_name(first, second)
        if whole:
            name = forms.sample_name if name == forms.name else name.base[self._write.n, *name.indices]
        about = say("{}", forms.label(first))
        if first != second or first.indices:
            about = say("{} and {}", forms.label(first), forms.label(second, 1))
        prompt = say("the Fisher information of {} about {}", self._observations(kind), about)
        return self._asked(prompt, name, forms.sample_block(first, second) if whole else forms.block(first, second))

    def _matrix(self, kind: str) -> Question:
        forms, whole = self._forms, kind == "sample_information"
        order = sp.Tuple(*map(forms.label, forms.params))
        prompt = say("the Fisher information matrix of {}, in the order {}", self._observations(kind), order)
        return self._asked(
            prompt, *((forms.sample_name, forms.sample_matrix) if whole else (forms.name, forms.matrix()))
        )

    def _interval(self, kind: str, target: sp.Expr, hat: sp.Expr, variance: sp.Expr) -> Question:
        z = Named(sp.Symbol(self._forms.quantile), sp.sqrt(2) * sp.erfinv(sp.Rational(19, 20)))
        half = z * self._forms.root(variance)
        which = "conservative" if kind == "conservative_half_width" else "Wald"
        if kind == "interval":
            prompt = say(f"the 95% {which} interval for {{}}", target)
            return self._asked(prompt, target, sp.Tuple(hat - half, hat + half))
        prompt = say(f"the half-width of the 95% {which} interval for {{}}", target)
        return self._asked(prompt, sp.Symbol(self._write.names.kept("half-width", "h", "w", "e")), half)
