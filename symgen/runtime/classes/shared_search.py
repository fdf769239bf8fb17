"""Newton's method on the shared parameters' profile. Taking turns crawls where they are nearly tied to the rest."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from symgen.runtime.classes.geometry import Geometry
from symgen.runtime.classes.kernels import ClassKernels, Params, constants_for
from symgen.runtime.classes.membership import Membership
from symgen.runtime.data.rows import Block, Rows, added
from symgen.runtime.errors import SymgenError
from symgen.runtime.numerics.rounding import EPSILON, Rounded, value_part
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.array_search import Unknown, maximise_arrays
from symgen.runtime.uncertainty.family import with_derivatives

_MOST_ENTRIES = 64


def _searched(kernels: ClassKernels, ranges: Mapping[str, Range], params: Params) -> list[str]:
    """Matrices, proportions, constraints and kinks are left to the turns."""
    names = [name for name in kernels.shared if not (ranges[name].definite or ranges[name].simplex)]
    rough = kernels.kernels.kinked or kernels.moving_support or kernels.kernels.excess
    return [] if rough or sum(np.size(params[name]) for name in names) > _MOST_ENTRIES else names


def is_only_maximum(geometry: Geometry, search: Callable[[Params], Params], optimum: Params) -> bool:
    """On a level ridge, a search from a little way off does not come back."""
    ranges, moved, random = geometry.ranges(optimum), dict(optimum), np.random.default_rng(0)
    for name in _searched(geometry.kernels, ranges, optimum):
        step = np.maximum(1e-12 * abs(optimum[name]), 1e-40) * random.uniform(0.5, 1, np.shape(optimum[name]))
        while np.all(ranges[name].contains(further := optimum[name] + (step := 8 * step))):
            if geometry.distance(optimum, optimum | {name: further}) > 0.05:
                break
            moved[name] = further
    back, away = (geometry.distance(optimum, point) for point in (search(moved), moved))
    return bool(back <= 0.3 * away + 1e-6)


def best_shared(
    kernels: ClassKernels,
    values: Mapping[str, Any],
    membership: Membership,
    profile: Callable[[Params], Any],
    start: Params,
) -> Params:
    """`profile` fits each class for some shared values."""
    family, constants = kernels.kernels, constants_for(kernels.kernels, values)
    ranges = kernels.ranges(start, constants)
    if not (names := _searched(kernels, ranges, start)):
        return start

    def solved(point: Any) -> Any:
        try:
            return profile(start | dict(zip(names, map(value_part, point), strict=True)))
        except SymgenError:
            return None

    def loglik(rows: None, *point: Any) -> Any:
        found = solved(point)
        mean = (
            -np.inf
            if found is None
            else (found.log_likelihood + kernels.log_prior(found.params, values)) / found.weights.sum()
        )
        return Rounded(mean, LOGLIK_ROUNDING * (1 + abs(mean))) if isinstance(point[0], Rounded) else mean

    def gradient(rows: None, *point: Any) -> list[Any]:
        """As each class is at its own best, only the direct effect of the shared parameters counts."""
        if (found := solved(point)) is None:
            return [part * np.nan for part in point]
        members = kernels.members(found.params)
        if isinstance(point[0], Rounded):
            members = [tuple(Rounded(value, 4 * EPSILON * abs(value)) for value in member) for member in members]

        def of_part(k: int, block: Block) -> list[Any]:
            gradients = family.gradient(Rows(tuple(block.columns), block.weights, True), *members[k], *constants)
            return [block.total * gradients[family.params.index(name)] for name in names]

        gradients = membership.reduce(of_part, added)
        if kernels.pooled and kernels.pooled.has_prior:
            prior = with_derivatives(
                lambda *own: kernels.log_prior(found.params | dict(zip(names, own, strict=True)), values)
            )
            gradients = added(gradients, prior(*map(value_part, point))[1])
        return [grad / found.weights.sum() for grad in gradients]

    unknowns = {name: Unknown(ranges[name], np.shape(start[name]), start[name]) for name in names}
    return start | dict(zip(names, maximise_arrays(loglik, gradient, unknowns, proved=True)[0], strict=True))
