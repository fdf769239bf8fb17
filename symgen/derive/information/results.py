"""The results of `fisher` by name: as questions for students, and as NumPy functions."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product as pairs_of
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import holds
from symgen.algebra.simplifying import simplified
from symgen.codegen.body import Body
from symgen.codegen.bundle import run
from symgen.codegen.module import names_for
from symgen.codegen.stable import stable
from symgen.derive.information.estimator_steps import bound_for
from symgen.derive.information.forms import Forms
from symgen.derive.information.interval_steps import largest_bound
from symgen.model.model import Variable
from symgen.model.question import Question
from symgen.model.steps import Prose, say
from symgen.model.written import Call, Named, Variance
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import name_of
from symgen.runtime.uncertainty.information import InformationEstimator
from symgen.solve.information.estimator_moments import EstimatorMoments

OF_TARGETS = ("bound", "estimator_mean", "estimator_bias", "estimator_variance")
INTERVALS = ("half_width", "interval", "conservative_half_width")
_WORDS = {"estimator_mean": "expectation", "estimator_bias": "bias", "estimator_variance": "variance"}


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
            peak = largest_bound(self._forms)
            return peak[1] / self._forms.n if peak and target in self._model.parameters else None
        if kind in ("bound", *INTERVALS):
            return bound_for(self._forms, target)
        if (moments := self._moments.of(target)) is None or kind not in _WORDS:
            return None
        if kind == "estimator_bias":
            return simplified(moments.mean - target, self._model.signs)
        return moments.mean if kind == "estimator_mean" else moments.variance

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
                    yield from [(f"{kind}:{first.name}", question)] * (first == second)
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


class InformationFunctions:
    """Each takes `(data, **params)`. The data give n, and the estimate of any parameter that is left out."""

    def __init__(self, forms: Forms, results: InformationResults, estimator: InformationEstimator) -> None:
        self._forms, self._results, self._estimator, self._model = forms, results, estimator, forms.write.model

    def of_matrix(self, kind: str, names: list[str]) -> Callable[..., Any]:
        """The whole matrix, or its block for one or two parameters."""

        def function(data: Any = None, /, **named: Any) -> Any:
            n, params, arguments = self._at(data, named, needs_n=kind != "information")
            matrix = getattr(self._estimator, kind)(*[n] * (kind != "information"), **arguments)
            owners = np.repeat(list(params), [np.size(value) for value in params.values()])
            block = matrix[np.ix_(owners == names[0], owners == names[-1])] if names else matrix
            return float(block[0, 0]) if block.size == 1 else block

        return function

    def in_terms_of(self, kind: str, target: sp.Expr) -> Callable[..., Any]:
        """The information about a function of one parameter that takes its place."""
        variable, *others = (variable for variable in self._model.params if holds(target, [variable.symbol]))
        require(not (others or variable.shape), f"The {kind} is about one number. Name a function of one parameter.")
        own, slope = self.of_matrix(kind, [variable.name]), self._formula(target, target.diff(variable.symbol))

        def function(data: Any = None, /, **named: Any) -> Any:
            sample = self._sample(self._at(data, dict(named), needs_n=False)[2])
            return own(data, **named) / slope(sample.rows, 1.0, *sample.params, *sample.constants)[1] ** 2

        return function

    def of_target(self, kind: str, target: sp.Expr) -> Callable[..., Any]:
        forms, value = self._forms, self._results.value(kind, target)
        inside = [variable for variable in forms.params if holds(target, [variable.symbol])]
        if value is None and (kind not in ("bound", "half_width", "interval") or any(v.shape for v in inside)):
            raise SymgenError(
                f"No closed form was found for {kind} of {forms.mean(target)}. Simulate it with compile().sample."
            )
        slopes = (
            [target.diff(variable.symbol) if variable in inside else sp.S.Zero for variable in forms.params]
            if value is None
            else [value]
        )
        formula, z = self._formula(target, *slopes), special.ndtri(0.975)

        def function(data: Any = None, /, **named: Any) -> Any:
            estimated = {
                name: v
                for name, v in named.items()
                if kind not in INTERVALS or data is None or name not in self._estimator.kernels.params
            }
            n, params, arguments = self._at(data, estimated, needs_n=True)
            sample = self._sample(arguments)
            with np.errstate(all="ignore"):
                centre, *parts = formula(sample.rows, float(n), *sample.params, *sample.constants)
            if value is None:
                slope = np.concatenate(
                    [np.ravel(part + np.zeros(np.shape(p))) for part, p in zip(parts, params.values(), strict=True)]
                )
                parts = [slope @ self._estimator.bound(n, **arguments) @ slope]
            result = parts[0] + (0 * centre if np.ndim(parts[0]) == 0 else 0)
            if kind not in INTERVALS:
                return result
            half = z * np.sqrt(np.diag(result) if isinstance(target, Mat) else result)
            return (centre - half, centre + half) if kind == "interval" else half

        return function

    def _sample(self, arguments: dict[str, Any]) -> Sample:
        kernels, values = self._estimator.kernels, arguments["values"]
        return read(kernels, None, arguments.get("weights"), values, kernels.params, arguments["categories"])

    def _formula(self, *exprs: sp.Expr) -> Callable[..., Any]:
        model, names = self._model, names_for(self._model)
        body = Body(names, model.signs, [variable.symbol for variable in model.given])
        body.say("return ", ", ".join(body.sources(*(stable(expr, model.signs) for expr in exprs))))
        arguments = names.joined([self._forms.n, *(v.symbol for v in model.params + model.known + model.sizes)])
        return run("\n    ".join([f"def formula(rows, {arguments}):", *body.lines]))["formula"]

    def _at(self, data: Any, named: dict[str, Any], needs_n: bool) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        """The sample size, the parameters, and the keywords for the estimator's functions."""
        kernels = self._estimator.kernels
        options = {name: named.pop(name, None) for name in ("weights", "categories")}
        values = {name_of(key): value for key, value in {**(named.pop("values", None) or {}), **named}.items()}
        n = values.pop(self._forms.n.name, None)
        others = {name: value for name, value in values.items() if name not in kernels.params}
        if data is not None:
            totals = self._estimator.summarise(
                read(kernels, data, options["weights"], others, (), options["categories"])
            )
            n, options["categories"] = n or totals.n, options["categories"] or totals.axes.categories or None
            if any(name not in values for name in kernels.params):
                values = {**self._estimator.fit(data, values=others, **options).params, **values}
        if n is None and needs_n:
            raise SymgenError(f"This result depends on the sample size. Pass the data, or {self._forms.n.name}=.")
        weights = {"weights": options["weights"]} if kernels.given else {}
        params = {name: values.get(name) for name in kernels.params}
        return n, params, {"values": values, "categories": options["categories"], **weights}
