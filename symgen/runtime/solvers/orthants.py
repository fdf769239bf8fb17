"""The maximum of a function that is smooth but for one kink in each of some entries."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

_MOST_ENUMERATED = 2


def best_orthant(
    within: Callable[..., tuple[Sequence[Any], float]], kinks: Mapping[int, tuple[Any, tuple[int, ...]]]
) -> tuple[list[Any], float]:
    """`kinks` has the centre and the shape of each kinked parameter, by its position.

    `within` takes the side of the centre on which each entry lies, and gives those parameters as distances from it.
    """
    shapes = [shape for _, shape in kinks.values()]
    cuts = np.cumsum([int(np.prod(shape)) for shape in shapes])

    def solved(sides: np.ndarray) -> tuple[float, list[Any], np.ndarray]:
        own = [part.reshape(shape)[()] for part, shape in zip(np.split(sides, cuts[:-1]), shapes, strict=True)]
        found, height = within(*own)
        params, stuck = list(found), np.concatenate([np.ravel(found[k]) == 0 for k in kinks])
        for (k, (centre, _)), side in zip(kinks.items(), own, strict=True):
            params[k] = centre + side * params[k]
        return height, params, np.where(stuck, -sides, sides)

    if cuts[-1] <= _MOST_ENUMERATED:
        best = max((solved(np.array(sides)) for sides in product((1.0, -1.0), repeat=cuts[-1])), key=lambda s: s[0])
        return best[1], best[0]
    # An entry that is held at its kink tries the other side. The height rises each time, so this ends.
    best = solved(np.ones(cuts[-1]))
    while (crossed := solved(best[2]))[0] > best[0] + 1e-14 * abs(best[0]):
        best = crossed
    return best[1], best[0]
