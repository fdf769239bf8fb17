"""Steps down one row's gradient at a time, in the order of the rows."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.data.passes import backend
from symgen.runtime.errors import SymgenError
from symgen.runtime.joint.kernels import State
from symgen.runtime.risk.kernels import RiskKernels

_FEWEST_AHEAD, _STRETCH, _STRETCHES_KEPT = 32, 2048, 8
_RARE = 0.02
"""With a smaller share of the rows moving the parameters, it is quicker to look ahead than to visit each."""
blas_dot, blas_axpy, zip_rows = linalg.blas.ddot, linalg.blas.daxpy, zip
"""For generated loops, where a variable may be named zip."""


def online_descent(kernels: RiskKernels, state: State, epochs: int, rate: float) -> tuple[State, int, bool]:
    """With the number of rows that moved the parameters, and whether a whole pass left them as they were."""
    columns = {key: state[key] for key in (kernels.variables[name].key for name in kernels.data + kernels.given)}
    keys, count = [kernels.variables[name].key for name in kernels.params], state["row_count"]
    block, updates, share = dict(state), 0, 1.0

    @lru_cache(_STRETCHES_KEPT)
    def stretch(first: int) -> tuple[State, dict[Any, Any]]:
        """With a place for its columns as the loop takes them."""
        return {key: own[first : first + _STRETCH] for key, own in columns.items()}, {}

    for _ in range(epochs):
        before = updates
        for first in range(0, count, _STRETCH):
            (rows, ready), length = stretch(first), min(_STRETCH, count - first)
            moved = _row_by_row(kernels, block, rows, ready, rate) if share > _RARE else None
            moved = _looking_ahead(kernels, block, rows, length, rate) if moved is None else moved
            updates, share = updates + moved, moved / length
        if not all(np.isfinite(block[key]).all() for key in keys):
            raise SymgenError("The online steps grow without bound. Pass a smaller rate, or leave out method.")
        if updates == before:
            break
    return state | {key: block[key] for key in keys}, updates, updates == before


def _row_by_row(kernels: RiskKernels, block: State, rows: State, ready: dict[Any, Any], rate: float) -> int | None:
    """None if there is no such loop, or Python's numbers raise where NumPy's give infinity or NaN."""
    if (loop := kernels.row_steps) is None:
        return None
    keys, names = [kernels.variables[name].key for name in kernels.params], loop.__code__.co_varnames
    compiled, arguments = backend().fused_row_steps(loop, len(next(iter(rows.values())))), list[Any]()
    for name in names[1 : loop.__code__.co_argcount]:
        if name not in rows:
            arguments.append(np.array(block[name], float, order="C") if np.ndim(block[name]) else float(block[name]))
            continue
        if (key := (name, compiled is None)) not in ready:
            own = np.array(rows[name], float, order="C")
            ready[key] = own if compiled else own.tolist() if own.ndim == 1 else list(own)
        arguments.append(ready[key])
    with suppress(ArithmeticError, TypeError):
        moved, *params = (compiled or loop)(float(rate), *arguments)
        block |= {key: np.float64(own) for key, own in zip(keys, params, strict=True)}
        return int(moved)
    return None


def _looking_ahead(kernels: RiskKernels, block: State, rows: State, count: int, rate: float) -> int:
    """For the next row that moves the parameters, with the gradients of many at once."""
    assert kernels.row_gradients
    row, ahead, updates = 0, _FEWEST_AHEAD, 0
    while row < count:
        block.update({key: own[row : row + ahead] for key, own in rows.items()}, row_count=min(ahead, count - row))
        slopes = kernels.row_gradients(**block)
        moving = [own.nonzero()[0] for own in slopes.values()]
        if (first := min((int(own[0]) for own in moving if len(own)), default=None)) is None:
            row, ahead = row + ahead, 4 * ahead
            continue
        block.update({key: block[key] - rate * own[first] for key, own in slopes.items()})
        row, ahead, updates = row + first + 1, (ahead + 4 * first + 3) // 2, updates + 1
    return updates
