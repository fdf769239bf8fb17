"""Least squares with a quadratic penalty, by QR: the normal equations would square the conditioning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.numerics.linear import require_full_rank
from symgen.runtime.solvers.least_squares import Moments, triangle


def ridge_coefficients(
    moments: Moments, design: int, target: int, penalty: Any, centre: Any, names: Sequence[str], refusal: str
) -> np.ndarray:
    """The B that minimises the mean of |y - B^T x|^2 plus tr((B - centre)^T penalty (B - centre))."""
    inputs, outputs = moments.positions([design]), moments.positions([target])
    count = len(inputs)
    root = np.linalg.cholesky(penalty).T if np.ndim(penalty) else np.zeros((0, count))
    centre = np.reshape(centre, (count, -1)) if np.ndim(centre) else np.zeros((count, len(outputs)))
    rows = np.vstack([moments.stacked[:, inputs + outputs], np.hstack([root, root @ centre])])
    # Householder's method keeps small rows accurate if the large ones come first.
    reduced = triangle(rows[np.argsort(-abs(rows[:, :count]).max(axis=1))])
    require_full_rank(reduced[:count, :count], names, refusal)
    return np.asarray(linalg.solve_triangular(reduced[:count, :count], reduced[:count, count:]))
