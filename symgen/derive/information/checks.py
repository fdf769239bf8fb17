"""Hand each result of `fisher` to the checker."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.nodes import bottom_up, holds, symbol_of
from symgen.derive.information.chosen import CONSTANT, TRIAL_CONSTANT
from symgen.derive.information.forms import Forms
from symgen.runtime.errors import SymgenError
from symgen.runtime.uncertainty.information import InformationEstimator
from symgen.solve.information.estimator_moments import SamplingMoments
from symgen.solve.information.form import along, axes_of, change_in
from symgen.solve.information.sampling_distribution import SamplingDistributions
from symgen.verify.evaluate import Array, Values, value_of
from symgen.verify.information import (
    agree,
    arguments_at,
    check_information,
    check_means,
    check_moments,
    simulated_estimates,
)

ROWS = 12


def check_results(
    forms: Forms,
    estimator: InformationEstimator,
    distributions: SamplingDistributions,
    found: Sequence[SamplingMoments],
) -> None:
    information, params, checker = forms.information, forms.params, forms.information.expectations.checker
    closed, rest = (
        sp.Add(*(along(along(getattr(mean, part), b, 1), a, 0) for (a, b), mean in information.means.items()))
        for part in ("closed", "open")
    )
    check_information(
        checker, estimator, (closed, rest), [{v.name: change_in(v, side).name for v in params} for side in (0, 1)]
    )
    trial = checker.trial(checker.trial_params[0], ROWS) if forms.write.model.given else None
    values = {**(trial.values if trial else checker.trial_params[0]), forms.n.name: ROWS}
    values = TRIAL_CONSTANT | values
    _check_bound(forms, estimator, values)
    check_means(checker, estimator, forms.claimed_means, {forms.n: ROWS, CONSTANT: TRIAL_CONSTANT[CONSTANT.name]})
    needs = [value_of(forms.mean(need), values) for moments in found for need in moments.variance_needs]
    if found and all(need > 4 for need in needs):
        _check_moments(forms, estimator, distributions, found, values)


def _table(forms: Forms, expr: sp.Expr, indices: Sequence[sp.Expr], values: Values) -> np.ndarray:
    written = forms.write.mean(expr).xreplace({sp.Symbol(forms.n.name): forms.write.n})
    return np.asarray(Array.of(forms.write, written, indices).value(values), float)


def _check_bound(forms: Forms, estimator: InformationEstimator, values: Values) -> None:
    """Against the numerical inverse of the compiled information."""
    model, bound = forms.write.model, forms.bound
    arguments = arguments_at(
        forms.information.expectations.checker, {**values, **{v.name: values[v.name][0] for v in model.given}}
    )
    arguments["values"] |= {
        v.name: np.asarray(values[v.name], int if v.space.categorical else float) for v in model.given
    }
    try:
        matrix = estimator.bound(1, **arguments) if bound.entries or bound.factors else np.zeros(0)
    except SymgenError:
        return
    owners = np.repeat([v.name for v in model.params], [np.size(values[v.name]) for v in model.params])
    for (a, b), entry in bound.entries.items():
        block = matrix[np.ix_(owners == a.name, owners == b.name)]
        scale = np.sqrt(np.diag(matrix)[owners == a.name].max() * np.diag(matrix)[owners == b.name].max())
        agree(_table(forms, entry, axes_of(a, 0) + axes_of(b, 1), values) + scale, block + scale, "the bound")
    for variable, (left, right, _) in bound.factors.items():
        block = np.kron(*(_table(forms, factor, (), values) for factor in (left, right)))
        if variable.space.definite:
            order = np.arange(len(block)).reshape(np.shape(values[variable.name])).T.ravel()
            block = (block + block[order]) / 2
        agree(block, matrix[np.ix_(owners == variable.name, owners == variable.name)], "the bound")


def _check_moments(
    forms: Forms,
    estimator: InformationEstimator,
    distributions: SamplingDistributions,
    found: Sequence[SamplingMoments],
    values: Values,
) -> None:
    """Against the estimates from simulated samples."""
    checker, model = forms.information.expectations.checker, forms.write.model
    numbers = {forms.n: ROWS, CONSTANT: values[CONSTANT.name]}
    formulas = {sp.Dummy(f"{k}"): m.estimate.xreplace(numbers) for k, m in enumerate(found) if m.estimate is not None}
    wanted = [p for p in model.parameters if any(m.estimate is None and holds(m.target, [p]) for m in found)]
    formulas |= {p: value for p, value in distributions.maximum.estimates.items() if wanted}
    estimates = simulated_estimates(checker, estimator, formulas, values, ROWS)
    for k, moments in enumerate(found) if estimates else ():
        assert estimates is not None
        target, indices = moments.target, free_indices(moments.target)
        simulated = estimates.get(f"{k}", estimates.get(getattr(target, "name", "")))
        if simulated is None:
            plain = bottom_up(target, lambda node: node.symbol if isinstance(node, Entry) else node)
            symbols = {symbol_of(v.symbol): sp.Dummy() for v in model.params + model.known if holds(target, [v.symbol])}
            function = sp.lambdify(list(symbols.values()), plain.xreplace(symbols), ["scipy", "numpy"])
            simulated = function(*(estimates.get(symbol.name, values[symbol.name]) for symbol in symbols))
        variance = None if moments.variance is None else _table(forms, moments.variance, indices, values)
        variance = np.diag(variance) if variance is not None and not target.is_commutative else variance
        check_moments(simulated, _table(forms, moments.mean, indices, values), variance, str(forms.mean(target)))
