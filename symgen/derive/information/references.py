"""Reference values for the boxes of `fisher`, from the compiled information and the runtime's own intervals."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp
from scipy import optimize, stats
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.derive.information.forms import Forms
from symgen.derive.substitution import usual_points
from symgen.record.steps import Step
from symgen.record.written import Covariance
from symgen.runtime.errors import SymgenError
from symgen.runtime.uncertainty.information import InformationEstimator
from symgen.solve.information.form import axes_of
from symgen.solve.information.sampling_distribution import GammaPivot
from symgen.verify.boxes import VIEW, Reference
from symgen.verify.checker import Checker
from symgen.verify.claims import Claims, estimates_on_trials
from symgen.verify.evaluate import Values, value_of

RISK = 0.1


def references(
    forms: Forms, estimator: InformationEstimator, pivot: GammaPivot | None, steps: Sequence[Step]
) -> Iterator[Reference]:
    """At the estimates from trial samples, which stand for the parameters too."""
    checker, write, model = forms.information.expectations.checker, forms.write, forms.write.model
    boxed = [(step.rule, line.terms[0]) for step in steps if step.boxed for line in step.lines]
    for trial in checker.trials:
        values: Reference = trial.values
        count = len(trial.rows)
        data, others = ({v.name: values[v.name] for v in role} for role in (model.data, model.given + model.known))
        options = {"categories": checker.categories(values)}
        try:
            fit = estimator.fit(data, values=others, **options)
            at = others | {size.name: values[size.name] for size in model.sizes} | fit.params
            first = {v.name: values[v.name][0] for v in model.given}
            information = estimator.information(values=at | {name: [row] for name, row in first.items()}, **options)
            bound = (
                estimator.bound(*([count] if not model.given else []), values=at, **options)
                if forms.information.regular
                else None
            )
        except SymgenError:
            continue
        values |= fit.params | {write.names.marked(name, "hat"): value for name, value in fit.params.items()}
        values |= {
            write.n.name: count,
            VIEW: partial(_on_symmetric_changes, forms, values),
        }
        values |= usual_points(write, forms.quantile, RISK)
        whole = information if forms.has_matrices else partial(_typical_entries, forms, information)
        # With covariates, the information is that of one row, and the bound that of them all.
        yield values | first | {forms.name: whole, forms.letter.name: partial(_entry, forms, information)}
        if bound is not None:
            values[write.names.kept("standard error", "se")] = partial(_standard_error, forms, bound)
            values |= {term: partial(_variance, forms, bound) for rule, term in boxed if rule == "bound"}
        with suppress(SymgenError):
            for rule, term in (pair for pair in boxed if pair[0].endswith("interval")):
                method, bound_at = rule.split()[0], partial(estimator.bound, count, **options)
                values[rule, term] = (
                    partial(_exact_interval, forms, fit, pivot)
                    if method == "exact"
                    else partial(_delta_interval, fit, bound)
                    if method == "delta"
                    else _normal_interval(forms, method, fit, bound, bound_at, at)
                )
        yield values


def samples(checker: Checker, claims: Claims) -> Iterator[Reference]:
    """A trial sample with its true parameters and its estimates, and then its first observation alone."""
    for values in islice(estimates_on_trials(checker, claims), 1):
        yield values
        yield values | {variable.name: values[variable.name][0] for variable in checker.model.columns}


def _places(forms: Forms, entry: sp.Basic, values: Values) -> Any:
    """Of a parameter or one entry of it, among the entries of them all."""
    sizes = np.cumsum([0, *(np.size(values[variable.name]) for variable in forms.params)])
    table = {
        v.name: start + np.arange(np.size(values[v.name])).reshape(np.shape(values[v.name]))
        for v, start in zip(forms.params, sizes, strict=False)
    }
    if isinstance(entry, sp.Indexed | MatrixElement):
        return int(value_of(entry, {**values, **table}))
    return np.ravel(table[entry.name])


def _entry(forms: Forms, matrix: np.ndarray, term: sp.Indexed, values: Values) -> Any:
    return np.squeeze(matrix[np.ix_(*(np.ravel(_places(forms, label, values)) for label in term.indices))])[()]


def _typical_entries(forms: Forms, matrix: np.ndarray, _: sp.Basic, values: Values) -> list[list[Any]]:
    name, letters = (
        sp.IndexedBase(forms.letter.name),
        [j for v in forms.params for j in (*axes_of(v, 0), *axes_of(v, 1))],
    )
    values = {forms.write.plain(letter).name: 1 for letter in letters} | dict(values)
    return [
        [_entry(forms, matrix, name[forms.label(a), forms.label(b, 1)], values) for b in forms.params]
        for a in forms.params
    ]


def _variance(forms: Forms, bound: np.ndarray, term: sp.Basic, values: Values) -> Any:
    """Var(T), where T may have a parameter as its subscript."""
    (estimator,) = term.args
    places = np.ravel(_places(forms, estimator.indices[0], values)) if estimator.args else np.arange(len(bound))
    return bound[np.ix_(places, places)] if isinstance(term, Covariance) else bound[places, places]


def _standard_error(forms: Forms, bound: np.ndarray, call: sp.Basic, values: Values) -> Any:
    plain = {forms.entry(v, forms.write.model.parameters): forms.entry(v) for v in forms.params}
    return np.sqrt(np.diag(bound)[_places(forms, plain[call.args[1][0]], values)].item())


def _on_symmetric_changes(forms: Forms, values: Values, matrix: np.ndarray) -> np.ndarray:
    """A matrix over the entries of a positive definite parameter counts only along the changes that keep it so."""
    orders = [_places(forms, v.public, values).reshape(np.shape(values[v.name])) for v in forms.params]
    mirrored = [order.T if v.space.definite else order for v, order in zip(forms.params, orders, strict=True)]
    whole = np.concatenate([*map(np.ravel, mirrored)])
    for order in (whole, *(np.ravel(own) - np.min(own) for own in mirrored if np.ndim(own) == 2)):
        if matrix.shape == (len(order), len(order)):
            return (matrix + matrix[order] + matrix[:, order] + matrix[order][:, order]) / 4
    return matrix


def _normal_interval(forms: Forms, method: str, fit: Any, bound: Any, bound_at: Any, at: Values) -> Any:
    """A function from a parameter's entry to its two ends."""
    estimates = np.concatenate([np.ravel(value) for value in fit.params.values()])
    if method == "conservative":
        (variable,) = forms.params
        ends = map(float, forms.information.expectations.checker.points.ends(variable, at))
        low, high = np.clip(list(ends), estimates[0] - 100, estimates[0] + 100)
        found = optimize.minimize_scalar(lambda t: -bound_at(values={**at, variable.name: t})[0, 0], bounds=(low, high))
        bound = [[-found.fun]]
    half = stats.norm.isf(RISK / 2) * np.sqrt(np.diag(bound))
    return lambda term, values: np.array([estimates - half, estimates + half])[:, _places(forms, term, values)]


def _delta_interval(fit: Any, bound: Any, term: sp.Basic, values: Values) -> Any:
    """The ends for a function of the parameters, with its gradient by central differences."""

    def moved(name: str, by: float) -> Any:
        return value_of(term, {**values, name: values[name] + by})

    steps = dict(zip(fit.params, 1e-5 * np.sqrt(np.diag(bound)), strict=True))
    gradient = np.array([(moved(name, step) - moved(name, -step)) / (2 * step) for name, step in steps.items()])
    return value_of(term, values) + np.array([-1, 1]) * stats.norm.isf(RISK / 2) * np.sqrt(gradient @ bound @ gradient)


def _exact_interval(forms: Forms, fit: Any, pivot: GammaPivot | None, term: sp.Basic, values: Values) -> Any:
    """The ends for a parameter's entry, or for a function of one parameter."""
    (name,) = {symbol.name for symbol in term.atoms(sp.Symbol, sp.MatrixSymbol)} & fit.params.keys()
    try:
        ends = fit.interval(1 - RISK, "exact", name)[name]
    except SymgenError:
        if pivot is None:
            raise
        ends = _ends_on_profile(forms, fit, pivot, name, values)
    return sorted(value_of(term, {**values, name: end}) for end in ends)


def _ends_on_profile(forms: Forms, fit: Any, pivot: GammaPivot, name: str, values: Values) -> list[Any]:
    """Where the pivot is at its quantiles, the profile log-likelihood has fallen by an amount that they decide."""
    half_count, freedom = (float(value_of(forms.mean(e), values)) for e in (forms.n * pivot.each, 2 * pivot.shape))

    def ends(drop: float) -> Any:
        return fit.interval(stats.chi2.cdf(2 * drop, 1), "profile", name)[name]

    if name != pivot.variable.name:
        return ends(half_count * np.log1p(stats.t.isf(RISK / 2, freedom) ** 2 / freedom))

    def ratio(end: Any) -> float:
        fitted, moved = (value_of(forms.mean(pivot.scale), {**values, name: at}) for at in (values[name], end))
        return float(fitted / moved)

    ratios = stats.chi2.isf([RISK / 2, 1 - RISK / 2], freedom) / (2 * half_count)
    return [next(end for end in ends(half_count * (r - 1 - np.log(r))) if (ratio(end) > 1) == (r > 1)) for r in ratios]
