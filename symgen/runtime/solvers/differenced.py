"""An objective of arrays, which has a gradient and may have no formula for its Hessian."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy

from symgen.runtime.data.rows import Rows
from symgen.runtime.numerics.rounding import EPSILON, Rounded
from symgen.runtime.numerics.tolerances import DIFFERENCE_STEP, SAME_OPTIMUM, SINGULAR
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.bounded import bounded_ascent
from symgen.runtime.solvers.surface import Domain, Surface

Gradient = Callable[[Rows | None, Any], np.ndarray]
MOST_BY_NEWTON_ALONE = 200


class DifferencedSurface(Surface):
    """Unless it is `exact`, the Hessian comes from differences of the gradient, each scaled to its curvature."""

    has_separate_objective = True

    def __init__(
        self,
        loglik: Callable[..., Any],
        gradient: Gradient,
        noise: Gradient,
        ranges: Mapping[str, Range],
        rows: Rows | None,
        domain: Domain | None,
        exact: Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> None:
        super().__init__(loglik, gradient, ranges, rows, False, domain)
        self._gradient, self._noise, self._widths = gradient, noise, np.ones(len(ranges))
        self._exact, self.has_exact_hessian = exact, exact is not None
        self._last: tuple[Rows | None, bytes, float] = None, b"", 0.0

    def loglik(self, point: np.ndarray) -> float:
        if not (self._last[0] is self.rows and self._last[1] == point.tobytes()):  # A line search has just been here.
            self._last = self.rows, point.tobytes(), super().loglik(point)
        return self._last[2]

    def gradient(self, point: np.ndarray) -> np.ndarray:
        return self._gradient(self.rows, point)

    def grad_noise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        noise = self._noise(self._few_rows, [Rounded(value) for value in point])
        return noise * self.transform.derivatives(point)[0], np.zeros(len(point))

    def derivatives(self, point: np.ndarray, assumed: float | None = None) -> tuple[float, np.ndarray, np.ndarray]:
        rows, loglik = self.rows, self.loglik(point) if assumed is None else assumed
        if self._exact and math.isfinite((found := self._exact(rows, point))[1].sum() + found[0].sum()):
            return loglik, *found
        jacobian = self.jacobian(point)
        hessian = np.array([self._column(rows, point, k, jacobian[k]) for k in range(len(point))])
        hessian = self._sharpened(rows, point, (hessian + hessian.T) / 2, jacobian)
        return loglik, self._gradient(rows, point), hessian

    def _difference(self, rows: Rows | None, point: np.ndarray, step: np.ndarray) -> np.ndarray:
        return (self._gradient(rows, point + step) - self._gradient(rows, point - step)) / 2

    def _column(self, rows: Rows | None, point: np.ndarray, k: int, jacobian: float) -> np.ndarray:
        unit = 1.0 * (np.arange(len(point)) == k)
        step = DIFFERENCE_STEP * (jacobian if self.transformed[k] else self._widths[k])
        least = 0 if self.transformed[k] else 1e3 * EPSILON * abs(point[k])
        column = 0 * unit
        for attempt in range(8 if step else 0):
            step = max(step, least)
            column = self._difference(rows, point, step * unit) / step
            width = abs(column[k]) ** -0.5 if np.isfinite(column).all() else 1e-1 * step
            if not width < np.inf:
                break
            self._widths[k] = width
            if step > max(1e-3 * width, 10 * least):
                step = max(1e-4 * width, 1e-6 * step)
            elif step < 1e-8 * width and not self.transformed[k] and attempt < 2:
                step = DIFFERENCE_STEP * width
            else:
                break
        return column

    def _sharpened(self, rows: Rows | None, point: np.ndarray, hessian: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """Nearly collinear covariates leave directions whose curvature only a longer step along them can show."""
        free = np.flatnonzero((jacobian > 0) & (hessian.diagonal() != 0))
        scale = np.sqrt(abs(hessian.diagonal()[free]))
        if not np.isfinite(scaled := hessian[np.ix_(free, free)] / scale / scale[:, None]).all():
            return hessian
        eigenvalues, axes = np.linalg.eigh(scaled)
        weak, turned = np.flatnonzero(abs(eigenvalues) < 1e-5), np.diag(eigenvalues)
        for j in weak[np.argsort(-abs(eigenvalues[weak]))]:
            way = np.zeros(len(point))
            way[free] = axes[:, j] / scale
            length = min(
                1e-4 / np.sqrt(abs(eigenvalues[j]) + 1e-12),
                *(1e-3 * jacobian / abs(way))[self.transformed & (way != 0)],
                np.inf,
            )
            turned[j] = turned[:, j] = self._difference(rows, point, length * way)[free] / scale @ axes / length
        if len(weak) and np.isfinite(turned).all():
            hessian[np.ix_(free, free)] = axes @ turned @ axes.T * scale * scale[:, None]
        return hessian

    def improved(self, start: np.ndarray) -> np.ndarray:
        """By methods that settle many closed ends at once. L-BFGS-B also needs no Hessian on the way."""
        if not (self.has_many_ends or len(start) > MOST_BY_NEWTON_ALONE) or not np.isfinite(
            loglik := self.loglik(start)
        ):
            return start
        if len(start) <= MOST_BY_NEWTON_ALONE and (near := bounded_ascent(self, start, SAME_OPTIMUM)):
            return near.point
        boxed = self.closed.any(axis=0)
        inner = np.where(boxed & ((start == self.low) | (start == self.high)), self.middle(), start)
        jacobian = self.transform.derivatives(inner)[0]
        if self._exact:
            curvature = self._exact(self.on(500).rows, inner)[1].diagonal()
        else:
            curvature = np.array([self._column(self.rows, inner, k, jacobian[k])[k] for k in range(len(start))])
        scale = np.nan_to_num(abs(curvature) ** -0.5, nan=1, posinf=1)
        scale = np.where(self.transformed & ~boxed, np.minimum(scale / jacobian, 1), scale)

        def point_at(place: np.ndarray) -> np.ndarray:
            return np.where(
                boxed, np.clip(scale * place, self.low, self.high), self.moved(start, scale * place * ~boxed)
            )

        def loss(place: np.ndarray) -> tuple[float, np.ndarray]:
            point = point_at(place)
            value = self.loglik(point)
            gradient = (
                self._gradient(self.rows, point) * scale * np.where(boxed, 1, self.transform.derivatives(point)[0])
            )
            # A finite penalty makes the line search step back.
            return (-value, -gradient) if np.isfinite(value + gradient.sum()) else (1 - loglik, 0 * place)

        bounds = scipy.optimize.Bounds(
            *(np.where(boxed, end / scale, side * np.inf) for end, side in ((self.low, -1), (self.high, 1)))
        )
        options = {"ftol": 1e-15, "gtol": 1e-9, "maxiter": 2000 if self.has_many_ends else 100, "maxcor": 30}
        found = scipy.optimize.minimize(
            loss, np.where(boxed, start / scale, 0), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        point = np.where(found.x <= bounds.lb, self.low, np.where(found.x >= bounds.ub, self.high, point_at(found.x)))
        return point if -found.fun > loglik and not np.isnan(self.allowed(point)).any() else start


def _finite_or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)


def whitening(hessian: np.ndarray) -> np.ndarray:
    """From steps of unit length to steps that each cost about as much objective."""
    scale = np.sqrt(abs(_finite_or_zero(hessian.diagonal())))
    scale = np.where(scale > 0, scale, 1.0)
    eigenvalues, axes = np.linalg.eigh(_finite_or_zero(hessian / scale / scale[:, None]))
    return np.asarray(axes / np.sqrt(np.where(abs(eigenvalues) > SINGULAR, abs(eigenvalues), 1.0)) / scale[:, None])
