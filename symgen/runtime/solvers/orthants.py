"""The maximum of a function that is smooth but for one kink in each of some entries."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.errors import SymgenError
from symgen.runtime.numerics.tolerances import LOGLIK_EQUAL
from symgen.runtime.solvers.context import SearchContext, StartCount, current_context, report
from symgen.runtime.solvers.verdict import Tied

_MOST_ENUMERATED = 2


class _Orthant(NamedTuple):
    loglik: float
    sides: np.ndarray
    found: Sequence[Any]
    """With the kinked parameters as distances."""
    starts: StartCount | None
    refusal: SymgenError | None


def best_orthant(
    within: Callable[..., tuple[Sequence[Any], float]],
    kinks: Mapping[int, tuple[Any, tuple[int, ...]]],
    names: Sequence[str] = (),
) -> tuple[list[Any], float]:
    """`kinks` has the centre and the shape of each kinked parameter, by its position among the `names`.

    `within` takes the side of the centre on which each entry lies, and gives those parameters as distances from it.
    """
    shapes = [shape for _, shape in kinks.values()]
    cuts = np.cumsum([int(np.prod(shape)) for shape in shapes])

    def each(sides: np.ndarray) -> list[Any]:
        return [part.reshape(shape)[()] for part, shape in zip(np.split(sides, cuts[:-1]), shapes, strict=True)]

    def solved(sides: np.ndarray, start: Mapping[str, Any], warm: bool) -> _Orthant:
        with SearchContext(start, warm) as context:
            found, loglik = within(*each(sides))
            orthant = _Orthant(loglik, sides, found, context.count, context.refusal)
            context.count = context.refusal = None  # Only the best orthant's count.
        return orthant

    def crossed(last: _Orthant) -> _Orthant:
        """An entry that is held at its kink tries the other side. The objective rises each time, so this ends."""
        while (stuck := np.concatenate([np.ravel(last.found[k]) == 0 for k in kinks])).any():
            other = solved(np.where(stuck, -last.sides, last.sides), dict(zip(names, last.found, strict=False)), True)
            if not other.loglik > last.loglik + 1e-14 * abs(last.loglik):
                is_tied = isinstance(other.refusal, Tied) and other.loglik > last.loglik - LOGLIK_EQUAL
                return other if is_tied else last
            last = other
        return last

    outer, sides = current_context(), np.ones(cuts[-1])
    start = dict(outer.start)
    for (k, (centre, _)), own in zip(kinks.items(), np.split(sides, cuts[:-1]), strict=True):
        if names and names[k] in start:
            own[np.ravel(start[names[k]] < centre)] = -1
            start[names[k]] = abs(start[names[k]] - centre)
    if cuts[-1] <= _MOST_ENUMERATED:
        every = (solved(np.array(sides), start, outer.warm) for sides in product((1.0, -1.0), repeat=cuts[-1]))
        best = max(every, key=lambda orthant: orthant.loglik + LOGLIK_EQUAL * isinstance(orthant.refusal, Tied))
    else:
        best = crossed(solved(sides, start, True))
        if not (outer.warm or isinstance(best.refusal, Tied)):
            best = crossed(checked := solved(best.sides, dict(zip(names, best.found, strict=False)), False))
            best = best._replace(starts=checked.starts)
    report(best.starts, best.refusal)
    params = list(best.found)
    for (k, (centre, _)), side in zip(kinks.items(), each(best.sides), strict=True):
        params[k] = centre + side * params[k]
    return params, best.loglik
