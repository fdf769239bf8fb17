"""Check what a derivation claims, on trial samples, against the density as the user wrote it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy
import sympy as sp

from symgen.algebra.masses import Restricted
from symgen.record.steps import Step
from symgen.runtime.errors import SymgenError
from symgen.verify.checker import Checker, Trial
from symgen.verify.evaluate import ROW_COUNT, Array, Values, central_difference, mp, value_of
from symgen.verify.points import shifted
from symgen.verify.tolerances import DIFFERENCED, FLOAT_ROUNDING

MOST_SOLVED = 4
BESIDE_ROOT = "#beside_root"
"""The key of the values at a point that is as far from a numerical root as the exact root may be."""


@dataclass(frozen=True)
class Claims:
    """Written expressions, keyed by the name of their parameter."""

    size: str
    log_likelihood: sp.Expr
    gradient: Mapping[str, Array]
    estimates: Mapping[str, Array]
    """In an order in which they can be evaluated."""
    equations: Mapping[str, Array]
    """The gradients of the log-likelihood with the closed forms put in."""
    hats: Mapping[str, str]
    margins: Sequence[Array]
    """What must be positive, or positive definite, for the estimate to exist."""


class Fault(SymgenError):
    """A check has failed."""


def fault(what: str) -> Fault:
    return Fault(
        f"symgen's own check failed: {what}. No result is given, as it would be wrong. This is a fault in "
        "symgen; please report it. Writing the density in another form may get round it."
    )


def check_claims(checker: Checker, claims: Claims) -> None:
    for trial in checker.trials + checker.scaled_trials:
        values, likelihood = {**trial.values, claims.size: len(trial.rows)}, partial(checker.formula, rows=trial.rows)
        _expect(value_of(claims.log_likelihood, values), likelihood(trial.constants), "the log-likelihood")
        _check_derivatives_of(checker, claims.gradient, values, likelihood, "the derivative in")
    for trial, values in _solved(checker, claims):
        check_maximum(checker, trial, _best(claims, values, trial), claims.estimates)

        def profile(sample: Values, trial: Trial = trial) -> Any:
            return checker.formula(_best(claims, with_estimates(claims, sample), trial), trial.rows)

        _check_derivatives_of(checker, claims.equations, values, profile, "the equation for")


def _check_derivatives_of(
    checker: Checker, gradients: Mapping[str, Array], values: Values, function: Any, what: str
) -> None:
    """For an array, along one random direction. So too for many parameters at once."""
    variables = [variable for variable in checker.model.params if variable.name in gradients]
    for group in [variables] if len(variables) > 6 else [[variable] for variable in variables]:
        moves = {v.name: checker.points.direction(v, values) * (1 + k / 7) for k, v in enumerate(group)}
        claimed = sum(np.sum(np.reshape(gradients[name].value(values), np.shape(d)) * d) for name, d in moves.items())
        along = partial(lambda moves, t: function(shifted(values, moves, t)), moves)
        # The first step suits a formula that cancels, and the second a parameter of a very small scale.
        if not _agrees(claimed, actual := central_difference(along, mp.zero)):
            actual = central_difference(along, mp.zero, step=1e-24)
        _expect(claimed, actual, f"{what} {', '.join(moves)}")


def check_maximum(
    checker: Checker, trial: Trial, best: Values, names: Collection[str], slack: float = DIFFERENCED, far: bool = True
) -> None:
    """No move of the named parameters, near or far, raises the likelihood."""
    variables = [variable for variable in checker.model.params if variable.name in names]
    log_pdf, rivals = checker.log_likelihood(best, trial.rows), checker.nearby(best, variables, 1e-4)
    if far:
        rivals += checker.nearby(best, variables, 0.3) + [{**best, **{name: trial.constants[name] for name in names}}]
    for rival in rivals:
        if checker.log_likelihood(rival, trial.rows) > log_pdf + slack * (1 + abs(log_pdf)):
            raise fault(f"the estimate of {', '.join(names)} is not the maximum on a trial sample")


def check_steps(checker: Checker, claims: Claims, steps: Iterable[Step]) -> int:
    """Check every rewrite, at the first value of each free index. Returns the number of comparisons made."""
    pairs = [
        (step.before, step.after, step.rule) for step in steps if step.before is not None and step.after is not None
    ]
    made = 0
    for _, values in _solved(checker, claims):
        for before, after, rule in pairs:
            letters = {symbol.name: 1 for symbol in sp.Tuple(before, after).atoms(sp.Symbol) if symbol.is_integer}
            made += _expect(value_of(after, letters | values), value_of(before, letters | values), f"the step '{rule}'")
    return made


def estimates_on_trials(checker: Checker, claims: Claims) -> Iterator[dict[Any, Any]]:
    """Trial samples with every estimate. Those without a closed form solve the equations, which are checked."""
    for trial, values in _solved(checker, claims)[: 1 if checker.model.log_density.has(Restricted) else 3]:
        if not claims.equations:
            yield values
        elif is_slow_to_solve(checker):
            return
        elif root := root_of(checker, claims.equations, partial(with_estimates, claims), trial.values):
            yield at_root(partial(with_estimates, claims), trial.values, root)


def is_slow_to_solve(checker: Checker) -> bool:
    """A few rows seldom settle three parameters, and a search by quadrature takes minutes to find that out."""
    return checker.model.log_density.has(Restricted) and len(checker.model.params) > 2


def at_root(with_estimates: Callable[[Any], Values], sample: Values, root: Mapping[str, Any]) -> dict[str, Any]:
    beside = {name: value * (1 + 1e-9 * np.log(k + 2)) for k, (name, value) in enumerate(root.items())}
    return {**with_estimates({**sample, **root}), BESIDE_ROOT: with_estimates({**sample, **beside})}


def root_of(
    checker: Checker, equations: Mapping[str, Array], with_estimates: Callable[[Any], Values], sample: Values
) -> dict[str, Any] | None:
    """From the true values. None for many unknowns, or unless the root could be the estimate.

    A sheet divides its equations by factors of known sign, which may vanish at a minimum or outside the spaces.
    """
    shapes = {name: np.shape(sample[name]) for name in equations}
    start = np.concatenate([np.ravel(sample[name]) for name in shapes]).astype(float)

    def unpacked(point: np.ndarray) -> dict[str, Any]:
        parts = np.split(point, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()]))
        return {name: part.reshape(shape)[()] for (name, shape), part in zip(shapes.items(), parts, strict=False)}

    def scores(point: np.ndarray) -> np.ndarray:
        values = with_estimates({**sample, **unpacked(point)})
        return np.concatenate([np.resize(equations[k].value(values), shapes[k]).ravel() for k in shapes]).astype(float)

    if len(start) > MOST_SOLVED:
        return None
    found = scipy.optimize.root(scores, start, tol=1e-13, options={"maxfev": 20 + 8 * len(start), "factor": 0.5})
    is_root = abs(found.fun).max() < 1e-8 * abs(scores(1.1 * found.x + 0.01)).min() and abs(found.x).max() < 100
    if not (is_root and checker.points.allows(checker.model.params, {**sample, **unpacked(found.x)})):
        return None
    hessian = np.atleast_2d(scipy.optimize.approx_fprime(found.x, scores))
    is_maximum = np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian + hessian.T)[-1] <= 0
    return unpacked(found.x) if is_maximum else None


def _solved(checker: Checker, claims: Claims) -> list[tuple[Trial, dict[str, Any]]]:
    """The trials on which the closed forms have values inside their spaces, with those values."""
    solved, promised = [], 0
    for trial in checker.trials + checker.scaled_trials:
        values = with_estimates(claims, trial.values)
        if all(margin.is_positive(values, FLOAT_ROUNDING) for margin in claims.margins):
            promised += 1
            if mp.isfinite(checker.log_likelihood(_best(claims, values, trial), trial.rows)):
                solved.append((trial, values))
    if promised and claims.estimates and not claims.equations and not solved:
        raise fault("the closed forms have no value inside their spaces on samples that meet the conditions")
    return solved


def _best(claims: Claims, values: Values, trial: Trial) -> dict[str, Any]:
    return {**trial.constants, **{name: values[hat] for name, hat in claims.hats.items()}}


def with_estimates(claims: Any, sample: Values) -> dict[Any, Any]:
    """Parameters without a closed form keep their trial values: the closed forms are claimed for any."""
    values = {**sample, claims.size: sample[ROW_COUNT], **{hat: sample[name] for name, hat in claims.hats.items()}}
    for name, estimate in claims.estimates.items():
        value = estimate.value(values)
        values[claims.hats[name]] = np.resize(value, np.shape(sample[name])) if np.ndim(sample[name]) else value
    return values


def _expect(claimed: Any, actual: Any, what: str) -> bool:
    """Whether there was a value to compare with."""
    pairs = [(c, a) for c, a in np.broadcast(np.asarray(claimed, object), np.asarray(actual, object)) if mp.isfinite(a)]
    for claim, truth in pairs:
        if not _agrees(claim, truth):
            raise fault(f"{what} is {mp.nstr(claim, 8)} on a trial sample, and should be {mp.nstr(truth, 8)}")
    return bool(pairs)


def _agrees(claimed: Any, actual: Any) -> bool:
    return bool(abs(claimed - actual) <= DIFFERENCED * (1 + abs(actual)))
