"""The tests in numbers, from the fits with and without the null hypothesis."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from scipy import linalg, special

from symgen.derive.testing.hypothesis import EQUAL, Hypothesis
from symgen.runtime.base import in_columns
from symgen.runtime.data.inputs import named_columns
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.errors import RowError, SymgenError, require
from symgen.runtime.names import ByName, by_declared_name
from symgen.runtime.reporting import ReportArguments, has_report_options

TITLES = {"statistic": "likelihood ratio", "wald": "Wald", "score": "score"}


class Outcome(NamedTuple):
    statistic: float
    p_value: float


@dataclass(frozen=True)
class Report:
    title: str
    n: float
    params: ByName[Any]
    restricted: ByName[Any]
    """Every parameter, under the null hypothesis."""
    df: int
    tests: dict[str, Outcome]
    """Under "statistic", "wald" and "score", and "exact" where the distribution is known at every n."""

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            return " ".join(np.array2string(np.asarray(value), formatter={"all": "{:.7g}".format}).split())

        rows = [("parameter", "estimate", "under the null")]
        rows += [(name, shown(value), shown(self.restricted[name])) for name, value in self.params.items()]
        rows += [("", "", ""), ("test", "statistic", "p-value")]
        rows += [(TITLES.get(key, key), f"{value:.7g}", f"{p:.4g}") for key, (value, p) in self.tests.items()]
        return "\n".join([f"{self.title}, n = {self.n:.10g}, df = {self.df}", "", *in_columns(rows)])


@dataclass(frozen=True)
class RatioTests:
    """`refusal` says why there are no Wald and score tests, if there are none."""

    hypothesis: Hypothesis
    full: Any
    restricted: Any
    """An estimator. If no parameter stays free, it only has the density."""
    refusal: str
    side: int = 0
    """Of a one-sided alternative."""
    exact: Callable[["NestedFits"], Outcome] | None = None

    def fit(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Any = None, **named: Any
    ) -> Report:
        """Every test that applies to these data."""
        found = self.compare(data, weights=weights, categories=categories, values=values, **named)
        tests = {"statistic": Outcome(found.reported("statistic"), found.p_value)}
        for key in () if self.refusal else ("wald", "score"):
            try:
                tests[key] = Outcome(found.reported(key), found.tail(getattr(found, key)))
            except SymgenError:
                continue  # The information is infinite on a closed end.
        tests |= {"exact": self.exact(found)} if self.exact else {}
        return Report(self.full.kernels.title, found.fit.n, found.fit.params, found.point, found.df, tests)

    def compare(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Any = None, **named: Any
    ) -> "NestedFits":
        values = by_declared_name(self.full.kernels.layouts, values, named)
        # The information is taken at the rows' covariates and limits, wherever those were given.
        table, kernels = named_columns(data) or {}, self.full.kernels
        values = {name: table[name] for name in kernels.given if name in table} | values
        if not has_report_options(kernels, data, weights, values):
            return NestedFits(self, data, weights, categories, values)
        own = ReportArguments(kernels, data, weights, values)
        require(
            not own.is_robust, "These tests trust the likelihood. With robust errors, use the test of a fit of sg.mle."
        )
        with own.frame.in_original_rows() if own.frame else nullcontext():
            return NestedFits(self, own.data, own.weights, categories, own.values)

    def save(self, path: Any) -> None:
        raise SymgenError("A test is not exported. Export the estimator of sg.mle, whose fits have a method test.")

    @cached_property
    def formulas(self) -> dict[str, tuple[list[str], Callable[..., Any]]]:
        """For each tested number: the names in its value, and a function of them for that value and its gradient."""
        found = {}
        for name, value in self.hypothesis.values.items():
            if not self.full.kernels.layouts[name].lengths:
                symbols = sorted(value.free_symbols, key=str)
                function = sp.lambdify(symbols, [value, *map(value.diff, symbols)], ["scipy", "numpy"], dummify=True)
                found[name] = [symbol.name for symbol in symbols], function
        return found


class NestedFits:
    """The two fits to one sample."""

    def __init__(self, tests: RatioTests, data: Any, weights: Any, categories: Any, values: Mapping[str, Any]) -> None:
        self._tests, self._data, self._values, self._weights = tests, data, values, weights
        self.fit = fit = tests.full.fit(data, weights=weights, categories=categories, values=values)
        self._options: dict[str, Any] = {"weights": weights, "categories": fit.axes if fit.axes.categories else None}
        self.free: Mapping[str, Any] = {}
        """The estimates of the parameters that the null hypothesis leaves free."""
        self._log_likelihood, self.df = -np.inf, fit.free_parameters
        if not tests.restricted.kernels.params:
            self._log_likelihood = tests.full.log_likelihood(data, values={**values, **self.point}, **self._options)
            return
        try:
            null = tests.restricted.fit(data, values=values, **self._options)
        except RowError:  # The null hypothesis rules out an observation.
            self.free = {name: fit.params[name] for name in tests.restricted.kernels.params}
            self.df = sum(np.size(fit.params[name]) for name in tests.hypothesis.values)
        else:
            self.free, self._log_likelihood = null.params, null.log_likelihood
            self.df -= null.free_parameters

    @property
    def sample(self) -> Sample:
        return read(self._tests.full.kernels, self._data, self._weights, self._values, (), self._options["categories"])

    def evaluate(self, function: Callable[..., Any]) -> Any:
        """A compiled result on this sample, at the unrestricted estimates."""
        return function(self._data, weights=self._weights, values={**self._values, **self.fit.params})

    @cached_property
    def point(self) -> ByName[Any]:
        """Every parameter under the null hypothesis."""
        stated, at, found = self._tests.hypothesis.values, {**self.fit.known, **self.free}, ByName[Any]()
        for name, estimate in self.fit.params.items():
            if name in self._tests.formulas:
                found[name] = self._formula(name, at)[0]
            elif name in stated and stated[name] != EQUAL:
                found[name] = at[stated[name].name]
            else:
                found[name] = at[name] + np.zeros(np.shape(estimate)) if name in stated else at[name]
        return found

    @property
    def statistic(self) -> float:
        return max(2 * (self.fit.log_likelihood - self._log_likelihood), 0.0)

    @property
    def p_value(self) -> float:
        """By Wilks' theorem, unless the null value is on an end of its space or moves the support."""
        kernels, stated = self._tests.full.kernels, self._tests.hypothesis.values
        spaces = kernels.spaces(*self.point.values(), *self.constants)
        pairs = ((self.point[name], s) for name, s in zip(kernels.params, spaces, strict=False) if name in stated)
        is_on_an_end = any(np.any((value == space.low) | (value == space.high)) for value, space in pairs)
        if self.statistic < np.inf and not self._tests.side and (is_on_an_end or kernels.feasibility):
            require(
                not any(self.free.keys() & {*names} for names, _ in self._tests.formulas.values()),
                "The ratio has no known distribution under this hypothesis, as the support moves. Simulate it.",
            )
            return float(self.fit.test({name: self.point[name] for name in stated}).p_value)
        return self.tail(self.statistic)

    def tail(self, statistic: float) -> float:
        return self.one_sided(float(special.gammaincc(self.df / 2, statistic / 2)))

    def one_sided(self, p_value: float) -> float:
        """From the two-sided p-value of a symmetric statistic."""
        return p_value if not self._tests.side else p_value / 2 if self._is_against else 1 - p_value / 2

    def reported(self, key: str) -> float:
        """A statistic, which is zero where the estimate is on the other side from a one-sided alternative."""
        return float(getattr(self, key)) if self._is_against else 0.0

    @property
    def _is_against(self) -> bool:
        return not self._tests.side or self._tests.side * self._errors(self.fit.params)[0][0] > 0

    @cached_property
    def wald(self) -> float:
        errors, slopes, _ = self._errors(self.fit.params)
        variance = slopes @ self._bound(self.fit.params) @ slopes.T
        scales = np.sqrt(np.diag(variance))
        return float(
            (errors / scales) @ linalg.pinvh(variance / scales / scales[:, None], rtol=1e-11) @ (errors / scales)
        )

    @cached_property
    def score(self) -> float:
        """The scores of the free parameters are zero at their estimates."""
        bound, (_, slopes, tested) = self._bound(self.point), self._errors(self.point)
        gradient = self._tests.full.gradient(self._data, values={**self._values, **self.point}, **self._options)
        scores = np.concatenate([np.ravel(part) for part in gradient.values()])[tested]
        return float(scores @ slopes @ bound @ slopes.T @ scores)

    @property
    def constants(self) -> tuple[Any, ...]:
        kernels = self._tests.full.kernels
        shapes = (
            (kernels.layouts[name].lengths, np.shape(v)) for name, v in (self.fit.known | self.fit.params).items()
        )
        sizes = {length: count for lengths, shape in shapes for length, count in zip(lengths, shape, strict=True)}
        return (*self.fit.known.values(), *(sizes.get(name, 1) for name in kernels.sizes))

    def _formula(self, name: str, at: Mapping[str, Any]) -> list[float]:
        names, function = self._tests.formulas[name]
        return [float(part) for part in function(*(at[inside] for inside in names))]

    def _bound(self, params: Mapping[str, Any]) -> np.ndarray:
        require(not self._tests.refusal, self._tests.refusal)
        full, values = self._tests.full, {**self._values, **params}
        axes: Axes | None = self._options["categories"]
        if full.kernels.given and any(np.ndim(values[name]) for name in full.kernels.given if name in values):
            return np.asarray(full.bound(self.fit.n, values=values, **self._options))
        return np.asarray(full.bound(self.fit.n, values=values, categories=axes))

    def _errors(self, params: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What the hypothesis holds at zero, its Jacobian, and the places of the tested entries among them all."""
        flat = np.concatenate([np.ravel(value) for value in params.values()])
        places = dict(
            zip(params, np.split(np.arange(len(flat)), np.cumsum([*map(np.size, params.values())])), strict=False)
        )
        identity, parts = np.eye(len(flat)), []
        for name, value in self._tests.hypothesis.values.items():
            own = places[name]
            if name in self._tests.formulas:
                level, *slopes = self._formula(name, {**self.fit.known, **params})
                pairs = zip(self._tests.formulas[name][0], slopes, strict=True)
                moved = sum(slope * identity[places[other]] for other, slope in pairs if other in places)
                parts.append((flat[own] - level, identity[own] - moved, own))
            elif value == EQUAL:
                parts.append((flat[own[1:]] - flat[own[0]], identity[own[1:]] - identity[own[0]], own[1:]))
            else:
                parts.append((flat[own] - np.ravel(self.point[name]), identity[own], own))
        errors, rows, tested = map(np.concatenate, zip(*parts, strict=True))
        return errors, rows, tested
