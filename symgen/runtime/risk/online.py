"""Steps down one row's gradient at a time, in the order of the rows."""

import numpy as np

from symgen.runtime.errors import SymgenError
from symgen.runtime.joint.kernels import State
from symgen.runtime.risk.kernels import RiskKernels

_FEWEST_AHEAD = 32


def online_descent(kernels: RiskKernels, state: State, epochs: int, rate: float) -> tuple[State, int, bool]:
    """With the number of rows that moved the parameters, and whether a whole pass left them as they were.

    Most rows move nothing, so it looks ahead for the next one that does.
    """
    assert kernels.row_gradients
    columns = {key: state[key] for key in (kernels.variables[name].key for name in kernels.data + kernels.given)}
    count, block, ahead, updates = state["row_count"], dict(state), _FEWEST_AHEAD, 0
    for _ in range(epochs):
        row, before = 0, updates
        while row < count:
            block.update(
                {key: own[row : row + ahead] for key, own in columns.items()}, row_count=min(ahead, count - row)
            )
            slopes = kernels.row_gradients(**block)
            moving = [own.nonzero()[0] for own in slopes.values()]
            if (first := min((int(own[0]) for own in moving if len(own)), default=None)) is None:
                row, ahead = row + ahead, 2 * ahead
                continue
            block.update({key: block[key] - rate * own[first] for key, own in slopes.items()})
            row, ahead, updates = row + first + 1, (ahead + 4 * first + 3) // 2, updates + 1
        if not all(np.isfinite(block[key]).all() for key in slopes):
            raise SymgenError("The online steps grow without bound. Pass a smaller rate, or leave out method.")
        if updates == before:
            break
    return state | {key: block[key] for key in slopes}, updates, updates == before
