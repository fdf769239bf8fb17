"""The end of a Bayesian sheet with data: the posterior in numbers, and beside its prior."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.algebra.indexed import free_indices
from symgen.derive.bayes.averages import normal_point
from symgen.derive.bayes.finite import points_of, products_on
from symgen.derive.bayes.results import PosteriorResults
from symgen.derive.likelihood.plots import FIT, fit_plots
from symgen.derive.substitution import Substitution, boxed_lines, hat_values, lines_of, sample_values, usual_points
from symgen.derive.tables import axis_name, entry_rows, observations, parameter_table, sample_facts
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Detail, Step, as_number, line, listing, say
from symgen.runtime.bayes.estimator import BayesEstimator
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError

_POINTS = 300
_PLAIN_LOG = 20
"""A likelihood whose logarithm is larger in size is shown by that."""
_LEAST_DENSITY = 0.01
"""A long tail is drawn until it falls to this share of the density's height."""


class PosteriorBlocks:
    """A result that does not exist for these data is left out. The steps above say when that is."""

    def __init__(
        self,
        results: PosteriorResults,
        estimator: BayesEstimator,
        data: Any,
        values: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        self._results, self._write, self._estimator = results, results.write, estimator
        self._data, self._values = data, values
        self._options = {name: value for name, value in options.items() if name != "start"}
        self._posterior = estimator.posterior(data, values=values, **self._options)
        self._sample = read(estimator.kernels, data, options.get("weights"), values, (), options.get("categories"))
        self._fit = None
        try:
            self._fit = estimator.fit(data, values=values, **options)
        except SymgenError as refusal:
            try:
                _ = self._posterior.log_integral
            except SymgenError:
                raise refusal from None

    def blocks(self, steps: Sequence[Step], verdict: Step | None) -> list[Step | Table | Plot]:
        """`steps` are the sheet's, whose results are worked in numbers. `verdict` is on a Bayes factor, if any."""
        n, weighted = self._posterior.n, self._options.get("weights") is not None
        facts, numbers = sample_facts(self._write, n, self._sample.constants, weighted), self._numbers()
        facts += observations(self._write, self._data, sample_values(self._write, self._sample))
        if points := points_of(self._results):
            table, words, figure = self._on_points(points)
            products = products_on(self._results, lines_of(steps, "masses"), sample_values(self._write, self._sample))
            opening = Step(FIT, "data", say("With {}:", listing(facts)), products, detail=Detail.BRIEF)
            numbers = self._numbers([own.terms[0] for own in products])
            worked = numbers.steps(FIT, "Each product over their total is the posterior:", boxed_lines(steps, "finite"))
            return [opening, *worked, table, words, *([verdict] if verdict else []), figure]
        (opening,) = numbers.opening(FIT, facts, boxed_lines(steps, "update"))
        rules = self._rules_that_apply(numbers)
        lines = boxed_lines(steps, *rules)
        if verdict:
            lines = [*lines_of(steps, "null"), *boxed_lines(steps, "evidence", "factor")] if rules else []
        worked, ends = numbers.steps(FIT, "So", lines), lines_of(steps, "credible ends") if rules else []
        worked += [verdict] if verdict else numbers.steps(FIT, "The 95% credible interval is", ends)
        constants = [] if opening.lines else self._constants()
        return [opening, *constants, *worked, *self._parameters(), *self._remarks(), *self._plots()]

    def _numbers(self, stated: Sequence[Any] = ()) -> Substitution:
        values = sample_values(self._write, self._sample) | hat_values(
            self._write, self._fit.params if self._fit else {}
        )
        with suppress(SymgenError):
            values |= {own.name: self._posterior.hyperparameters[name] for name, own in self._results.updated.items()}
        return Substitution(self._write, values | usual_points(self._write, normal_point(self._write), 0.05), stated)

    def _rules_that_apply(self, numbers: Substitution) -> list[str]:
        """Of the boxes whose conditions these data meet."""
        inference = self._results.inference

        def hold(forms: Iterable[Any]) -> bool:
            margins = (margin.value for form in forms if form for margin in form.margins)
            typical = (own.xreplace(dict.fromkeys(free_indices(own), sp.S.One)) for own in margins)
            return all((numbers.value(self._write.mean(own)) or 0) > 0 for own in typical)

        if not inference.stages or not hold(inference.stages):
            return []
        optional = {"mean": (inference.means or {}).values(), "variance": [inference.variance]}
        return ["named", *(["result"] if self._fit else []), *(rule for rule, own in optional.items() if hold(own))]

    def _on_points(self, points: list[sp.Expr]) -> list[Step | Table | Plot]:
        """Bayes' rule as a table, for a parameter with a few values."""
        (variable,), at = self._write.model.params, np.array(points, float)
        log_priors, log_likelihoods = self._log_densities(at)
        prior, posterior = special.softmax(log_priors), special.softmax(log_priors + log_likelihoods)
        name, likelihoods = self._write.plain(variable.symbol), np.exp(log_likelihoods)
        plain = {"Likelihood": likelihoods, "Product": prior * likelihoods}
        is_plain = abs(log_likelihoods.max()) < _PLAIN_LOG
        columns = {
            "Prior": prior,
            **(plain if is_plain else {"Log-likelihood": log_likelihoods}),
            "Posterior": posterior,
        }
        cells = zip(points, *columns.values(), strict=True)
        rows = (((point,), *((as_number(v),) for v in row)) for point, *row in cells)
        table = Table(FIT, ((name,), *((title,) for title in columns)), tuple(rows))
        words = say(
            "The MAP estimate is {}, and the posterior mean is {}.",
            points[posterior.argmax()],
            as_number(posterior @ at),
        )
        places = np.arange(len(points))
        series = (
            Series("bars", "prior", (places - 0.2).tolist(), prior.tolist(), 0, width=0.4),
            Series("bars", "posterior", (places + 0.2).tolist(), posterior.tolist(), 1, width=0.4),
        )
        caption, axis = say("The prior and the posterior of {}.", name), axis_name(self._write, variable.name)
        return [
            table,
            Step(FIT, "summary", words),
            Plot(FIT, caption, axis, "probability", series, (*map(str, points),)),
        ]

    def _constants(self) -> list[Table]:
        """Matrices are left to the code."""
        update, rows = self._results.inference.update, []
        with suppress(SymgenError):
            for name, variable in zip(self._results.updated, update.values if update else (), strict=True):
                if len(variable.shape) < 2:
                    value = self._posterior.hyperparameters[name]
                    rows += entry_rows(variable.name, variable, [value], self._sample.axes)
        return [Table(FIT, (("Updated constant",), ("Value",)), tuple(rows))] if rows else []

    def _parameters(self) -> list[Table]:
        columns: dict[str, Mapping[str, Any]] = {"MAP estimate": self._fit.params} if self._fit else {}
        with suppress(SymgenError):
            columns["Posterior mean"] = self._posterior.mean
        # By quadrature, an array's intervals take too long for a sheet.
        if self._estimator.kernels.quantiles or not any(variable.shape for variable in self._write.model.params):
            with suppress(SymgenError):
                columns["95% credible interval"] = self._posterior.interval(0.95)
        return parameter_table(FIT, self._write.model.params, columns, self._sample.axes)

    def _remarks(self) -> list[Step]:
        words = () if self._fit else say("These data give no MAP estimate. ")
        with suppress(SymgenError):
            evidence = line(sp.log(self._results.evidence), "=", as_number(self._posterior.log_evidence))
            words += say("The evidence has {}.", evidence)
        return [Step(FIT, "evidence", words)] if words else []

    def _plots(self) -> list[Plot]:
        model = self._write.model
        if len(model.params) == 1 and not model.params[0].shape:
            with suppress(SymgenError):
                return [self._prior_and_posterior()]
        label = str(getattr(self._data, "name", None) or model.data[0].name)
        return fit_plots(model, self._fit, self._sample, label) if self._fit else []

    def _prior_and_posterior(self) -> Plot:
        posterior, (variable,) = self._posterior, self._write.model.params
        points = self._points()
        log_priors, log_likelihoods = self._log_densities(points)
        likelihood = np.exp(log_likelihoods - log_likelihoods.max())
        curves = {
            "posterior": np.exp(log_likelihoods + log_priors - posterior.log_integral),
            "likelihood, scaled": likelihood / np.trapezoid(likelihood, points),
        }
        if np.ptp([*curves.values()], axis=0).max() < 0.01 * curves["posterior"].max():
            curves = {"posterior and scaled likelihood": curves["posterior"]}
        with suppress(SymgenError):
            curves["prior"] = np.exp(log_priors - (posterior.log_integral - posterior.log_evidence))
        series = tuple(Series("line", name, points.tolist(), densities.tolist()) for name, densities in curves.items())
        caption = say("The prior and the posterior of {}.", self._write.plain(variable.symbol))
        return Plot(FIT, caption, axis_name(self._write, variable.name), "density", series)

    def _points(self) -> np.ndarray:
        """Where the posterior can be seen, and some way to either side."""
        (ends,), space = self._posterior.interval(0.99).values(), self._estimator.kernels.spaces
        points = np.linspace(*ends, _POINTS)
        densities = np.add(*self._log_densities(points))
        seen = np.flatnonzero(densities >= densities[1:].max() + np.log(_LEAST_DENSITY))
        low, high, allowed = points[seen[0]], points[seen[-1]], space(np.nan, *self._sample.constants)[0]
        if not allowed.circular:
            margin = 0.6 * (high - low)
            low, high = max(low - margin, allowed.low), min(high + margin, allowed.high)
        return np.linspace(low, high, _POINTS + 2)[1:-1]

    def _log_densities(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms of the prior and of the likelihood."""
        estimator, name = self._estimator, self._write.model.params[0].name
        priors = [estimator.log_prior([point], self._sample.constants) for point in points]
        likelihoods = [
            estimator.log_likelihood(self._data, values={**self._values, name: point}, **self._options)
            for point in points
        ]
        return np.array(priors), np.array(likelihoods)
