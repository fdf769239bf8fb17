"""The mean of the data given covariates, where no formula for it was derived."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Block
from symgen.runtime.errors import RowError, SymgenError
from symgen.runtime.kernels import Kernels
from symgen.runtime.laws.quadrature import interval_masses, lattice_masses


def numerical_means(kernels: Kernels, block: Block, constants: Sequence[Any], categories: int | None) -> np.ndarray:
    """`block` holds the covariates. A label's mean is the probability of each category."""
    if len(kernels.data) > 1 or kernels.layouts[kernels.data[0]].lengths or not kernels.normalised:
        raise SymgenError(
            "predict needs a density of one observed variable whose mean symgen can find. Use the estimates in "
            ".params instead."
        )
    if categories is not None:
        heights = [kernels.log_density(np.full(len(block), k), *block.columns, *constants) for k in range(categories)]
        return np.exp(np.column_stack(heights))
    return np.array([_mean(kernels, block, k, constants) for k in range(len(block))])


def _mean(kernels: Kernels, block: Block, k: int, constants: Sequence[Any]) -> float:
    row = [column[k : k + 1] for column in block.columns]

    def log_density(points: np.ndarray) -> np.ndarray:
        repeated = (np.broadcast_to(column, (points.size, *column.shape[1:])) for column in row)
        return np.reshape(
            kernels.log_density(points.ravel(), *repeated, *constants) + np.zeros(points.size), points.shape
        )

    allowed = kernels.support(np.zeros(1), *row, *constants)[0].at((0,), (1,))
    found = (
        interval_masses(log_density, allowed.low, allowed.high)
        if allowed.step is None
        else lattice_masses(log_density, allowed.low, allowed.high, allowed.step)
    )
    moments = abs(found.points) * found.masses
    far = abs(found.points) > 1e9 * np.sum(
        np.minimum(abs(found.points), 1e3 * abs(found.points[np.argmax(found.masses)]) + 1) * found.masses
    )
    if allowed.circular or not abs(found.masses.sum() - 1) < 1e-6 or moments[far].sum() > 1e-6 * moments.sum():
        raise RowError(
            block.row(k),
            "the fitted distribution has no mean that can be computed, as with very heavy tails. Use the estimates "
            "in .params instead.",
        )
    return float(found.points @ found.masses / found.masses.sum())
