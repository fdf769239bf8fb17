"""Is the family a family of densities, and do different parameters give different members?"""

from itertools import combinations
from typing import Any

import numpy as np

from symgen.model.model import Variable
from symgen.runtime.errors import SymgenError, listed
from symgen.witness.evaluate import Values, mp, slope_of, value_of
from symgen.witness.trials import Bench, Trial, contains, ends, point_at

TOLERANCE = 2e-4
"""On the total mass. It lets a constant be typed to four digits."""


def check_family(bench: Bench) -> None:
    model = bench.model
    for member in bench.members:
        _check_values(bench, member)
    if model.family.normalised and len(model.data) == 1:
        for member in bench.members:
            _check_total(bench, member)
    if model.params:
        _check_local_identifiability(bench)
        _check_symmetries(bench)


def _at(bench: Bench, values: Values, variables: tuple[Variable, ...]) -> str:
    return ", ".join(f"{variable.name} = {float(values[variable.name]):.3g}" for variable in variables)


def _check_values(bench: Bench, member: Values) -> None:
    """The density has a logarithm across its support, and that is the log-density that the engine derived."""
    model, variable = bench.model, bench.model.data[-1]
    low, high = map(float, ends(variable.space, member))
    for place in (0.001, 0.23, 0.52, 0.77, 0.999):
        values = {**member, variable.name: point_at(place, low, high, variable.space.step)}
        written = bench.log_density(values)
        if mp.isnan(written):
            raise SymgenError(
                f"This is not a density: it is negative or not real at {_at(bench, values, model.variables)}. "
                f"Narrow the support of {variable.name} or the parameters' spaces."
            )
        derived = value_of(model.log_density, values)
        if derived != written and not abs(derived - written) <= 1e-25 * (1 + abs(written)):
            raise SymgenError(
                f"symgen's logarithm of the density is wrong at {_at(bench, values, model.variables)}: "
                f"{mp.nstr(derived)} for {mp.nstr(written)}. This is a fault in symgen; please report it. "
                "Giving log_density= instead may get round it."
            )
        if variable.space.circular:
            turned = bench.log_density({**values, variable.name: values[variable.name] + 2 * mp.pi})
            if not abs(turned - written) < 1e-20:
                raise SymgenError(
                    f"The density does not repeat when {variable.name} goes round the circle. "
                    "Use sp.Interval(-sp.pi, sp.pi) as its space."
                )


def _check_total(bench: Bench, member: Values) -> None:
    model = bench.model
    (variable,) = model.data
    found = bench.masses(member)
    total = found.masses.sum()
    # What the grid misses can only add to the total, unless the integral itself is unresolved.
    if total < 1 - TOLERANCE - 10 * found.doubt or total > 1 + TOLERANCE + min(10 * found.doubt, 0.05):
        others = tuple(other for other in model.variables if other != variable)
        amount = (
            f"{total:.6g}"
            if found.doubt < 0.01 * total < 1e6
            else "more than 1"
            if total > 1
            else "less than 1"
        )
        raise SymgenError(
            f"This is not a density: it {'sums' if variable.space.discrete else 'integrates'} to {amount}, not one, "
            f"over {variable.name} in {variable.space}{' at ' if others else ''}{_at(bench, member, others)}. "
            "Check its constant, its support and the parameters' spaces, "
            "or pass normalised=False if it is a likelihood term."
        )


def _fingerprint(bench: Bench, trial: Trial, constants: Values) -> list[Any]:
    """Numbers that two members share only if they are the same distribution."""
    rows = [{**constants, **row} for row in trial.rows]
    rows += [
        {**member, **constants} for member in bench.members if _inside(bench, {**member, **trial.constants})
    ]
    edges = [value_of(v.space.end(side), rows[0]) for v, side in bench.model.moving_ends()]
    return [bench.log_density(row) for row in rows] + edges


def _inside(bench: Bench, values: Values) -> bool:
    return all(contains(variable, values) for variable in bench.model.columns)


def _check_local_identifiability(bench: Bench) -> None:
    params = [variable for variable in bench.model.params if not variable.space.discrete]
    if not params:
        return
    for trial in bench.trials:
        columns = []
        for name in (variable.name for variable in params):

            def moved(value: Any, name: str = name, trial: Trial = trial) -> Any:
                return np.array(_fingerprint(bench, trial, {**trial.constants, name: value}))

            columns.append(slope_of(moved, mp.mpf(trial.constants[name])).astype(float))
        slopes = np.nan_to_num(np.transpose(columns), posinf=0, neginf=0)
        lengths = np.linalg.norm(slopes, axis=0)
        _, strengths, directions = np.linalg.svd(slopes / np.where(lengths > 1e-18, lengths, np.inf))
        if len(strengths) == len(params) and strengths[-1] > 1e-11:
            return
    tied = [variable.name for variable, part in zip(params, directions[-1], strict=True) if abs(part) > 1e-6]
    change = "can change together" if tied[1:] else "can change"
    raise SymgenError(
        f"The family is not identifiable: {listed(tied)} {change} without changing the density. "
        f"Fix {'one of them' if tied[1:] else 'it'}, or write the density with fewer parameters."
    )


def _check_symmetries(bench: Bench) -> None:
    """Members that are far apart can coincide too: most often under a change of sign, a swap or a full turn."""
    params = bench.model.params
    changes: dict[str, Any] = {}
    for variable in (variable for variable in params if not variable.space.circular):
        name = variable.name
        changes[f"{name} and -{name} give"] = lambda c, name=name: {name: -c[name]}
        changes[f"{name} and {name} + 2*pi give"] = lambda c, name=name: {name: c[name] + 2 * mp.pi}
    for a, b in combinations((variable.name for variable in params), 2):
        changes[f"swapping {a} and {b} gives"] = lambda c, a=a, b=b: {a: c[b], b: c[a]}
    for words, change in changes.items():
        if all(
            _coincides(bench, trial, {**trial.constants, **change(trial.constants)}) for trial in bench.trials
        ):
            raise SymgenError(
                f"The family is not identifiable: {words} the same density. "
                "Narrow the parameters' spaces, so that each density appears once."
            )


def _coincides(bench: Bench, trial: Trial, other: Values) -> bool:
    if other == trial.constants or not all(contains(variable, other) for variable in bench.model.params):
        return False
    first = trial.rows[0]
    if (
        not abs(bench.log_density({**other, **first}) - bench.log_density({**trial.constants, **first}))
        < 1e-25
    ):
        return False
    pairs = zip(_fingerprint(bench, trial, trial.constants), _fingerprint(bench, trial, other), strict=True)
    return all(a == b or abs(a - b) < 1e-25 for a, b in pairs)


def unbounded_at(bench: Bench, variable: Variable, side: int) -> Values | None:
    """A member whose density grows without bound towards this end of the support, if there is one."""
    if variable.space.discrete:
        return None
    for member in bench.members:
        end = value_of(variable.space.end(side), member)
        heights = [
            bench.log_density({**member, variable.name: end - side * mp.mpf(10) ** -k}) for k in (20, 30, 40)
        ]
        if heights[0] + 0.01 < heights[1] < heights[2] - 0.01:
            return member
    return None
