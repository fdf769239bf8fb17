"""Find how a family's parameters follow a change of the data's origin and unit, if they do."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from symgen.runtime.kernels import Units
from symgen.verify.checker import Checker
from symgen.verify.evaluate import central_difference, mp
from symgen.verify.tolerances import EXACT

Change = Callable[[Any, Any, Any], Any]
"""From a value, its multiple and the size of the change, to the new value."""


def units_of(checker: Checker) -> Units | None:
    model = checker.model
    spaces = [variable.space for variable in model.variables]
    if (
        not checker.points.all_scalar
        or len(model.columns) > 1
        or any(space.discrete or space.circular for space in spaces)
        or model.constraints
    ):
        return None
    powers = _multiples(checker, lambda value, power, size: value * mp.exp(power * size), jacobian=1)
    if powers is None:
        return None
    return Units(powers, _multiples(checker, lambda value, move, size: value + move * size, jacobian=0))


def _multiples(checker: Checker, change: Change, jacobian: int) -> tuple[float, ...] | None:
    """Solve for the multiples that keep the density the same to first order, and then try large changes."""
    model = checker.model
    names = [variable.name for variable in model.data + model.params + model.known]

    def changed(values: dict[str, Any], multiples: Any, size: Any) -> dict[str, Any]:
        return {
            name: change(mp.mpf(values[name]), multiple, size) for name, multiple in zip(names, multiples, strict=True)
        }

    def marks(values: dict[str, Any]) -> Any:
        """The log-density, and how far the observation is from each end that moves."""
        ends = [checker.points.ends(variable, values)[side > 0] for variable, side in model.moving_ends()]
        return np.array([checker.log_density(values), *(-mp.log(abs(values[names[0]] - end)) for end in ends)])

    points = [{**trial.constants, **row} for trial in checker.trials for row in trial.rows[:4]]

    def grad(point: dict[str, Any], unit: np.ndarray) -> Any:
        return central_difference(lambda size: marks(changed(point, unit, size)), mp.zero)

    blocks = [np.transpose([grad(point, unit) for unit in np.eye(len(names))]) for point in points]
    gradients = np.vstack(blocks).astype(float)
    if not np.isfinite(gradients).all():
        return None
    multiples = [
        Fraction(m).limit_denominator(6) for m in np.linalg.lstsq(gradients[:, 1:], -jacobian - gradients[:, 0])[0]
    ]
    exact = [1, *(mp.mpf(multiple.numerator) / multiple.denominator for multiple in multiples)]
    # Small changes come first: after a wrong large one, a formula may hold numbers that take minutes to evaluate.
    trials = [(points[0], 0.25), *zip(points, (25, -25) * len(points), strict=False)]
    for point, size in trials:
        moved = changed(point, exact, size)
        if not (
            checker.points.allows(model.variables, moved)
            and max(abs(marks(moved) + jacobian * size - marks(point))) < EXACT
        ):
            return None
    finite = [
        end
        for v, multiple in zip(model.data + model.params + model.known, exact, strict=True)
        for end in (v.space.low, v.space.high)
        if multiple and end.is_number and end.is_finite
    ]
    return None if any(end != 0 or not jacobian for end in finite) else tuple(map(float, multiples))
