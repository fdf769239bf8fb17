"""Standard errors where the information is diagonal, or couples only the entries of one category or column."""

import numpy as np

from symgen.runtime.numerics.tolerances import SAME_OPTIMUM
from symgen.runtime.uncertainty.likelihood import Entries

_LEAST_IN_BLOCKS = 41
_BLOCK_STEP, _BLOCK_ERROR = 1e-4, 1e-6
"""In standard errors."""


def block_errors(entries: Entries) -> np.ndarray | None:
    """From a few gradients, however many entries there are. None unless a step in all at once bears the blocks out."""
    likelihood, point = entries.likelihood, entries.point
    is_irregular = likelihood.kinked or likelihood.powers or likelihood.second_order or entries.definite.any()
    if len(point) < _LEAST_IN_BLOCKS or is_irregular or entries.step.any() or len(entries.formulas(point)):
        return None
    room = np.minimum(point - entries.low, entries.high - point)
    groups: dict[object, list[np.ndarray]] = {}
    for k, places in enumerate(entries.places):
        groups.setdefault(k if entries.simplex[places].any() else places.shape, []).append(places)
    blocks = [np.stack(group, axis=-1) for group in groups.values()]

    def change(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The step as it is rounded, and the fall in the gradient over it."""
        above, below = point + step, point - step
        return above - below, entries.evaluate(below)[1] - entries.evaluate(above)[1]

    def information(block: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """An entry on an end is held there, and is given a row of the identity."""
        columns = []
        for places in np.moveaxis(block, -1, 0):
            own = np.zeros(len(point))
            own[places] = steps[places]
            step, fall = change(own)
            columns.append(fall[block] / step[places][..., None])
        is_free = room[block] > 0
        return np.where(is_free[..., None] & is_free[..., None, :], np.stack(columns, -1), np.eye(len(columns)))

    widths = np.where(point == 0, 1, abs(point))
    for _ in range(2):
        matrices = [information(block, _BLOCK_STEP * np.minimum(widths, room)) for block in blocks]
        for block, matrix in zip(blocks, matrices, strict=True):
            widths[block] = np.diagonal(matrix, axis1=-2, axis2=-1) ** -0.5
    if not ((room > SAME_OPTIMUM * widths) | (room == 0)).all():
        return None
    probe = np.random.default_rng(0).uniform(-2, 2, len(point)) * _BLOCK_STEP * np.minimum(widths, room)
    (step, fall), gradient, errors = change(probe), entries.evaluate(point)[1], np.empty(len(point))
    for block, matrix in zip(blocks, matrices, strict=True):
        own, is_free = widths[block], room[block] > 0
        missed = ((matrix @ step[block][..., None])[..., 0] - fall[block]) * own
        scaled = matrix * own[..., None] * own[..., None, :]
        if not (abs(missed) < _BLOCK_ERROR * _BLOCK_STEP)[is_free].all() or np.linalg.eigvalsh(scaled).min() < 1e-2:
            return None
        variances = np.diagonal(np.linalg.inv(scaled), axis1=-2, axis2=-1) * own**2 * is_free
        pull = np.where(is_free, gradient[block], 0)
        if entries.simplex[block].any():  # The entries of each row keep their total.
            shares = variances / variances.sum(axis=-2, keepdims=True)
            variances, pull = variances * (1 - shares), pull - (shares * pull).sum(axis=-2, keepdims=True)
        errors[block] = np.sqrt(np.where(variances > 0, variances, np.nan))
        if (abs(pull) * errors[block] > 0.1).any():
            return None
    return errors if np.isfinite(gradient).all() else None
