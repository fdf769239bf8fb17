"""Checks around a solver: of the first values that it is given, and that what it returns lies in the spaces."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Axes
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError, listed, number, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import by_declared_name
from symgen.runtime.ranges import Range


def checked_estimates(
    kernels: Kernels, estimates: Sequence[Any], constants: Sequence[Any], axes: Axes
) -> dict[str, Any]:
    """By name, with angles wrapped, matrices symmetric, and no entry beyond a closed end by rounding."""
    params = {}
    for name, value, space in zip(kernels.params, estimates, kernels.spaces(*estimates, *constants), strict=False):
        if space.is_well_inside(value):
            params[name] = value + 0.0
            continue
        if space.definite:
            value = (value + value.T) / 2
        elif not space.circular:
            clipped = np.clip(value, space.low, space.high)
            value = np.where(space.contains(clipped) & (abs(clipped - value) < 1e-14), clipped, value)[()]
        if not (inside := space.contains(value)).all():
            place = tuple(np.argwhere(~inside)[0]) if inside.ndim else ()
            where = f" for {axes.place(kernels.layouts[name].lengths, place)}" if place else ""
            require(
                not np.isnan(value[place]),
                f"No estimate of {name} was found{where}: its formula is undefined for these data, or overflows. "
                f"Check the data, change their units, or fix {name}.",
            )
            raise SymgenError(
                f"No estimate of {name} exists{where}: the likelihood is greatest at {number(value[place])}, outside "
                f"its space, {space.at(place, inside.shape)}. Check the data, widen the space, or fix {name}."
            )
        params[name] = space.wrapped(value) + 0.0  # Never minus zero.
    return params


def well_inside(estimates: Sequence[Any], spaces: Sequence[Range]) -> list[Any] | None:
    """As plain floats and arrays, if all are strictly inside their spaces, and so need no closer look."""
    numbers = []
    for value, space in zip(estimates, spaces):  # noqa: B905
        if not space.is_well_inside(plain := (float(value) if isinstance(value, float) else value) + 0.0):
            return None
        numbers.append(plain if type(plain) is np.ndarray else float(plain))
    return numbers


def require_finite_loglik(loglik: float, params: dict[str, Any]) -> None:
    if not math.isfinite(loglik):
        raise SymgenError(
            f"No estimate was found: the likelihood is {'unbounded' if loglik > 0 else 'zero, undefined'} or beyond "
            "floating point at "
            f"{', '.join(f'{name} = {value}' for name, value in params.items())}. "
            "Check the data for rows on an end of the support, change their units, or fix a parameter."
        )


def read_start(start: Any, names: Sequence[str]) -> dict[str, Any]:
    """By name, for some of these parameters."""
    require(isinstance(start, Mapping), "start must map the names of parameters to their first values.")
    stated = by_declared_name(names, start)
    if strangers := [name for name in stated if name not in names]:
        raise SymgenError(f"start has no use for {listed(strangers)}. It takes {listed(names)}.")
    return stated


def popped_start(kernels: Kernels, named: dict[str, Any]) -> dict[str, Any]:
    """Take `start` from a call's keywords, unless that is the name of a covariate or a constant."""
    start = None if "start" in kernels.given + kernels.known else named.pop("start", None)
    return {} if start is None else read_start(start, kernels.params)


def checked_start(kernels: Kernels, start: Mapping[str, Any], constants: Sequence[Any], axes: Axes) -> dict[str, Any]:
    """As floats of the right shapes, in the parameters' spaces."""
    values = dict(zip(kernels.known + kernels.sizes, constants, strict=True)) | dict(start)
    try:
        sample = read(replace(kernels, given=()), None, None, values, list(start), axes)
    except SymgenError as error:
        raise SymgenError(f"In start, {error}") from None
    return dict(zip(start, sample.params, strict=True))
