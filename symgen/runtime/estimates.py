"""The last check of what a solver returns: that it lies in the parameters' spaces."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.errors import SymgenError, number
from symgen.runtime.kernels import Kernels
from symgen.runtime.ranges import Range


def checked_estimates(
    kernels: Kernels, estimates: Sequence[Any], constants: Sequence[Any], axes: Axes
) -> dict[str, Any]:
    """By name, with angles wrapped, matrices symmetric, and no entry beyond a closed end by rounding."""
    params = {}
    for name, value, space in zip(kernels.params, estimates, kernels.spaces(*estimates, *constants), strict=False):
        if space.definite:
            value = (value + value.T) / 2
        elif not space.circular:
            clipped = np.clip(value, space.low, space.high)
            value = np.where(space.contains(clipped) & (abs(clipped - value) < 1e-14), clipped, value)[()]
        if not (inside := space.contains(value)).all():
            place = tuple(np.argwhere(~inside)[0]) if inside.ndim else ()
            where = f" for {axes.place(kernels.layouts[name].lengths, place)}" if place else ""
            raise SymgenError(
                f"No estimate of {name} exists{where}: the likelihood is greatest at {number(value[place])}, outside "
                f"its space, {space.at(place, inside.shape)}. Check the data, widen the space, or fix {name}."
            )
        params[name] = space.wrapped(value) + 0.0  # Never minus zero.
    return params


def well_inside(estimates: Sequence[Any], spaces: Sequence[Range]) -> bool:
    """Whether estimates are numbers strictly inside their spaces, and so need no closer look."""
    for value, space in zip(estimates, spaces, strict=False):
        if not (isinstance(value, float) and space.step is None and space.low < value < space.high):
            return False
    return True


def require_finite_height(height: float, params: dict[str, Any]) -> None:
    if not math.isfinite(height):
        raise SymgenError(
            f"No estimate exists: the likelihood is {'unbounded' if height > 0 else 'zero or undefined'} at "
            f"{', '.join(f'{name} = {value}' for name, value in params.items())}. "
            "Check the data for rows on an end of the support, change their units, or fix a parameter."
        )
