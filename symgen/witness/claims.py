"""Check what a derivation claims, on trial samples, against the density as the user wrote it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symgen.model.steps import Step
from symgen.runtime.errors import SymgenError
from symgen.witness.evaluate import ROW_COUNT, Values, mp, slope_of, value_of
from symgen.witness.trials import Bench, Trial


@dataclass(frozen=True)
class Claims:
    """Written expressions, keyed by the name of their parameter."""

    size: str
    log_likelihood: sp.Expr
    gradient: Mapping[str, sp.Expr]
    estimates: Mapping[str, sp.Expr]
    """In an order in which they can be evaluated."""
    equations: Mapping[str, sp.Expr]
    """The slopes of the log-likelihood, with the closed forms put in, that must vanish."""
    hats: Mapping[str, str]
    margins: Sequence[sp.Expr]
    """What must be positive for the estimate to exist."""


def fault(what: str) -> SymgenError:
    return SymgenError(
        f"symgen's own check failed: {what}. No result is given, as it would be wrong. This is a fault in symgen; "
        "please report it. Writing the density in another form may get round it."
    )


def check_claims(bench: Bench, claims: Claims) -> None:
    for trial in bench.trials:
        values = {**trial.values, claims.size: len(trial.rows)}
        _expect(
            value_of(claims.log_likelihood, values),
            bench.log_likelihood(trial.constants, trial.rows),
            "the log-likelihood",
        )
        for name, slope in claims.gradient.items():
            _expect(value_of(slope, values), _slope(bench, trial, name), f"the derivative in {name}")
    for trial, values in _solved(bench, claims):
        best = {**trial.constants, **{name: values[hat] for name, hat in claims.hats.items()}}
        check_maximum(bench, trial, best, claims.estimates)
        for name, equation in claims.equations.items():

            def profile(point: Any, name: str = name, trial: Trial = trial) -> Any:
                moved = _with_estimates(claims, {**trial.values, name: point})
                return bench.log_likelihood(
                    {**moved, **{n: moved[hat] for n, hat in claims.hats.items()}}, trial.rows
                )

            _expect(
                value_of(equation, values),
                slope_of(profile, mp.mpf(values[name])),
                f"the equation for {name}",
            )


def check_maximum(
    bench: Bench, trial: Trial, best: Values, names: Iterable[str], slack: float = 1e-30, far: bool = True
) -> None:
    """No move of the named parameters, near or far, raises the likelihood."""
    names = list(names)
    height = bench.log_likelihood(best, trial.rows)
    rivals = [{name: member[name] for name in names} for member in bench.members[: 4 * far]]
    for variable in (variable for variable in bench.model.params if variable.name in names):
        steps = (
            (1,) if variable.space.discrete else (1e-4 * (abs(best[variable.name]) + 1e-3), 0.3)[: 1 + far]
        )
        rivals += [{variable.name: best[variable.name] + sign * step} for step in steps for sign in (-1, 1)]
    for rival in rivals:
        if bench.log_likelihood({**best, **rival}, trial.rows) > height + slack * (1 + abs(height)):
            raise fault(f"the estimate of {', '.join(rival)} is not the maximum on a trial sample")


def check_steps(bench: Bench, claims: Claims, steps: Iterable[Step]) -> int:
    """Check every rewrite. Returns the number of comparisons made."""
    pairs = [step for step in steps if step.before is not None and step.after is not None]
    made = 0
    for _, values in _solved(bench, claims):
        for step in pairs:
            made += _expect(
                value_of(step.after, values), value_of(step.before, values), f"the step '{step.rule}'"
            )
    return made


def _solved(bench: Bench, claims: Claims) -> list[tuple[Trial, Values]]:
    """The trials on which the closed forms have values inside their spaces, with those values."""
    solved, promised = [], 0
    for trial in bench.trials:
        values = _with_estimates(claims, trial.values)
        best = {**trial.constants, **{name: values[hat] for name, hat in claims.hats.items()}}
        promised += all(value_of(margin, values) > 0 for margin in claims.margins)
        if mp.isfinite(bench.log_likelihood(best, trial.rows)):
            solved.append((trial, values))
    if promised and claims.estimates and not solved:
        raise fault("the closed forms have no value inside their spaces on samples that meet the conditions")
    return solved


def _with_estimates(claims: Claims, sample: Values) -> dict[str, Any]:
    """Parameters without a closed form keep their trial values: the closed forms are claimed for any."""
    values = {**sample, claims.size: sample[ROW_COUNT]}
    values |= {hat: values[name] for name, hat in claims.hats.items()}
    for name, estimate in claims.estimates.items():
        values[claims.hats[name]] = value_of(estimate, values)
    return values


def _slope(bench: Bench, trial: Trial, name: str) -> Any:
    return slope_of(
        lambda point: bench.log_likelihood({**trial.constants, name: point}, trial.rows),
        mp.mpf(trial.constants[name]),
    )


def _expect(claimed: Any, actual: Any, what: str) -> bool:
    """Whether there was a value to compare with."""
    if mp.isfinite(actual) and not abs(claimed - actual) <= 1e-14 * (1 + abs(actual)):
        raise fault(f"{what} is {mp.nstr(claimed, 8)} on a trial sample, and should be {mp.nstr(actual, 8)}")
    return bool(mp.isfinite(actual))
