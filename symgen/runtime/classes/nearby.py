"""The E-step for many narrow components, of which only a few matter to any row.

One rough matrix product finds those pairs of a component and a row. Each pair is then scored and summed about its
component's own centre, so that nothing cancels however far that is from the other components.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.classes.geometry import Geometry
from symgen.runtime.classes.kernels import Params
from symgen.runtime.classes.responsibilities import Products, Responsibilities
from symgen.runtime.classes.scoring import (
    MOST_ROUGH_CANCELLATION,
    Scorer,
    highest_scores,
    stacked_coefficients,
    upper_indices,
    upper_products,
)
from symgen.runtime.data.rows import Block, added
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.estimator import Estimator
from symgen.runtime.numerics.stacked import Stacked, for_all

_LEAST_COMPONENTS = 12
_NEGLIGIBLE = 50
"""A score this far below a row's highest has a responsibility under 1e-21."""
_FARTHEST_CENTRE = 1e5
"""In standard deviations from zero."""
_SCORES_IN_CACHE, _LEAST_ROWS, _ROWS_IN_A_BLOCK = 2**17, 256, 2**13


class NearbyResponsibilities(Responsibilities):
    """For a log-density that is quadratic in one column. `dense` serves where rows are taken apart."""

    def __init__(
        self, dense: Responsibilities, rough: Scorer, less_base: bool, shifts: np.ndarray, *expansion: np.ndarray
    ) -> None:
        super().__init__(dense.sample, dense.names, dense.of_block)
        self.source, self._rough, self._less_base, self._shifts = dense.source, rough, less_base, shifts
        self._centres, self._bias, self._curves = expansion

    @classmethod
    def if_quicker(
        cls, dense: Responsibilities, geometry: Geometry, params: Params, less_base: bool
    ) -> Responsibilities:
        """`less_base` says that the log-likelihood of `dense` leaves out the base."""
        kernels, constants, probes = geometry.kernels, geometry.constants, geometry.probes
        separated, shifts = kernels.separated, np.log(params["proportions"])[:, None]
        if len(shifts) < _LEAST_COMPONENTS or not (kernels.quadratic and separated) or dense.source.is_sparse:
            return dense
        rough = Scorer(kernels, params, constants, probes, most_cancellation=MOST_ROUGH_CANCELLATION)
        if not rough.shows_bad_values or separated.plain != kernels.kernels.columns or not all(rough.squares):
            return dense
        shape, scores = probes.columns[0].shape[1:], rough.scores(probes) + shifts
        ((gradients, curves),) = stacked_coefficients(kernels, params, constants, [shape])
        if np.mean(scores > scores.max(axis=0) - _NEGLIGIBLE) * (curves[0].size + 6) > 3:
            return dense
        if curves.ndim == 2:
            centres, diagonal = gradients / (-2 * curves), curves
        else:
            centres = np.linalg.solve(-(curves + curves.mT), gradients[..., None])[..., 0]
            diagonal, (first, second) = np.diagonal(curves, axis1=1, axis2=2), upper_indices(curves.shape[1])
            curves = curves[:, first, second] * np.where(first == second, 1, 2)
        rows = centres.reshape(-1, 1, *shape)
        members = (
            value if name in kernels.shared else Stacked(value) for name, value in kernels.ordered(params).items()
        )
        peaks = for_all(kernels.kernels.log_density, len(rows), Stacked(rows), *members, *constants)
        if peaks is None or not np.max(np.sqrt(-diagonal) * abs(centres)) < _FARTHEST_CENTRE:
            return dense
        return cls(dense, rough, less_base, shifts, centres.T, (peaks + shifts).ravel(), curves.T)

    def totals(self, estimator: Estimator, constants: tuple[Any, ...]) -> list[Statistics]:
        plan = Products.planned(estimator.kernels.summaries(*constants), self._rough)
        if not (plan and plan.is_mean_and_square):
            return super().totals(estimator, constants)
        rows = replace(self.source, block_rows=_ROWS_IN_A_BLOCK)
        self.log_likelihood, total, *sums = rows.reduce(self._sums, added)
        return self._from_sums(estimator, constants, plan, total, sums, self._centres.T)

    def inferred(self) -> float:
        return float(replace(self.source, block_rows=_ROWS_IN_A_BLOCK).reduce(self._sums, added)[0])

    def _sums(self, block: Block) -> Sequence[Any]:
        classes, rows, top = self._pairs(block)
        counts = np.bincount(classes, minlength=len(self.names))
        deviations = block.columns[0].reshape(len(block), -1).T.take(rows, axis=1) - self._centres.repeat(
            counts, axis=1
        )
        squares = deviations**2 if len(self._curves) == len(deviations) else upper_products(deviations)
        scores = np.einsum("jp,jp->p", squares, self._curves.repeat(counts, axis=1)) + self._bias.repeat(counts)
        weights = np.exp(scores - top[rows])
        totals = np.bincount(rows, weights, len(block))
        weights *= ((1.0 if block.weights is None else block.weights) / totals)[rows]
        firsts, sums = (np.cumsum(counts) - counts)[counts > 0], []
        for terms in (weights, deviations * weights, squares * weights):
            sums.append(own := np.zeros((len(counts), *terms.shape[:-1])))
            own[counts > 0] = np.add.reduceat(terms, firsts, axis=-1).T
        return [block.sum(top + np.log(totals) - self._less_base * self._rough.base(block)), *sums]

    def _pairs(self, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In the order of their components, and each row's highest score, roughly."""
        length, base = max(_SCORES_IN_CACHE // len(self.names), _LEAST_ROWS), self._rough.base(block)
        is_near, top = np.empty((len(self.names), len(block)), bool), np.empty(len(block))
        for first in range(0, len(block), length):
            part = slice(first, first + length)
            kept = np.arange(len(block))[part] if block.kept is None else block.kept[part]
            scores = self._rough.scores(own := Block([block.columns[0][part]], None, len(kept), block.start, kept))
            scores += self._shifts
            top[part] = highest_scores(scores, own, "component")
            np.greater_equal(scores, top[part] - _NEGLIGIBLE, out=is_near[:, part])
        return *np.divmod(np.flatnonzero(is_near), len(block)), top + base
