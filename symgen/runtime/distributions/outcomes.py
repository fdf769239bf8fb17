"""Expectations as weighted sums: the outcomes of one observation, with the mass that each stands for."""

from collections.abc import Callable

import numpy as np

from symgen.runtime.distributions.simulation import FrozenDistribution
from symgen.runtime.errors import require
from symgen.runtime.numerics.tolerances import CUBATURE_ERROR, FAR_TAIL, INTEGRAL_CONVERGED, LEVEL_SLACK, MASS_ERROR
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.ranges import Range

Total = Callable[[np.ndarray, list[np.ndarray], np.ndarray], np.ndarray]
"""From outcomes (whose covariates each has, the columns, the masses) to their sum: some numbers, or a square matrix."""

_MOST_OUTCOMES = 2**21
_MOST_COORDINATES = 3
_TOO_MANY = (
    "The expectation has no closed form, and an observation has too many likely values to add them all up. Use a "
    "family with fewer coordinates, or average over estimator.sample(...)."
)
_TOO_HARD = (
    "At these values the expectation is infinite, or too near to that for quadrature: the mass or the integrand does "
    "not die away inside the range of floating point. Try values further from the ends of the parameters' spaces."
)


class Outcomes(FrozenDistribution):
    @property
    def covariates(self) -> list[np.ndarray]:
        return self._given

    @property
    def is_small(self) -> bool:
        """Whether an observation has few enough coordinates for a grid."""
        ranges = self._ranges(0)
        if any(allowed.definite for allowed in ranges):
            return False
        if all(allowed.step is not None for allowed in ranges):
            return len(ranges) <= 8
        return len(ranges) <= _MOST_COORDINATES and not self._kernels.data_constraints

    def integral(self, total: Total) -> np.ndarray:
        """Finer and finer, as the integrand may have kinks where the density has none."""
        if self._shapes != [()]:
            return np.asarray(sum(total(*self.grid(row)) for row in range(self.rows)))
        found = np.array(np.nan)
        for fineness in (1, 4, 16, 64, 256)[: 5 if self.rows < 20 else 2]:
            coarse, found, tails = found, np.array(0.0), np.array(0.0)
            for which, columns, masses in self.nodes(fineness):
                beyond = (masses < FAR_TAIL) | self._is_at_an_end(which, columns[0])
                near, far = (
                    total(which[fraction], [column[fraction] for column in columns], masses[fraction])
                    if fraction.any()
                    else 0
                    for fraction in (~beyond, beyond)
                )
                found, tails = found + near + far, tails + far
            scale = np.sqrt(abs(np.outer(np.diag(found), np.diag(found)))) if found.ndim == 2 else abs(found) + 1e-5
            require(not (abs(tails) > CUBATURE_ERROR * scale).any(), _TOO_HARD)
            if self.supports()[0].step is not None or not np.isfinite(found).all():
                return found
            if (abs(found - coarse) <= INTEGRAL_CONVERGED * scale).all():
                return found
        require((abs(found - coarse) <= CUBATURE_ERROR * scale).all(), _TOO_HARD)
        return found

    def _is_at_an_end(self, which: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Nearer to it than floating point can follow."""
        allowed = self.supports()[0].at((which,), (self.rows,))
        gaps = np.minimum(points - allowed.low, allowed.high - points)
        return (gaps <= 1e-15 * abs(points)) & (allowed.step is None)

    def grid(self, row: int) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """As `nodes`, for an observation of several coordinates."""
        points, masses = self._on_grid(self._ranges(row), row)
        which, kept = np.full(np.count_nonzero(masses), row), masses > 0
        return which, [*self._columns(points[kept]), *(c[which] for c in self._given)], masses[kept] / masses.sum()

    def _ranges(self, row: int) -> list[Range]:
        """Of each coordinate."""
        return [
            allowed.at((row, *place), (self.rows, *shape))
            for allowed, shape in zip(self.supports(), self._shapes, strict=True)
            for place in np.ndindex(shape)
        ]

    def _on_grid(self, ranges: list[Range], row: int) -> tuple[np.ndarray, np.ndarray]:
        """A product rule: wider until it holds all the mass, and moved and turned to where that mass lies."""
        smooth = [k for k, allowed in enumerate(ranges) if allowed.step is None]
        centre, root, reach = np.zeros(len(smooth)), np.eye(len(smooth)), 8
        steps = np.linspace(-2.6, 2.6, {0: 1, 1: 801, 2: 201, 3: 65}[len(smooth)])
        nodes, jacobian = np.sinh(2 * np.sinh(steps)), 2 * np.cosh(2 * np.sinh(steps)) * np.cosh(steps)
        for attempt in range(40):
            axes = [nodes if allowed.step is None else _stretch_of(allowed, reach) for allowed in ranges]
            require(np.prod([float(len(axis)) for axis in axes]) <= _MOST_OUTCOMES, _TOO_MANY)
            points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(ranges))
            logs = np.log(jacobian * 5.2 / max(len(steps) - 1, 1))[np.searchsorted(nodes, points[:, smooth])].sum(
                axis=1
            )
            transformed = centre + points[:, smooth] @ root.T
            for k, u in zip(smooth, transformed.T, strict=True):
                onto = Transform(ranges[k].low, ranges[k].high)
                points[:, k], logs = onto.value(u), logs + onto.log_jacobian(u)
            logs = logs + self._log_density(np.full(len(points), row), points) + np.log(np.diag(root)).sum()
            logs[~((logs < np.inf) & self._is_allowed(np.full(len(points), row), points))] = -np.inf
            if abs(np.exp(logs).sum() - 1) < (1e-9 if len(smooth) < 3 else 1e-6):
                return points, np.exp(logs)
            reach = 2 * reach if len(smooth) < len(ranges) and (not smooth or attempt % 4 == 3) else reach
            if smooth:
                centre, root = _recentred(transformed, logs, root)
        require(abs(np.exp(logs).sum() - 1) < MASS_ERROR, _TOO_HARD)
        return points, np.exp(logs)


def _stretch_of(allowed: Range, reach: int) -> np.ndarray:
    origin = allowed.low if np.isfinite(allowed.low) else allowed.high if np.isfinite(allowed.high) else 0
    points = origin + (allowed.step or 1) * np.arange(-reach, reach + 1.0)
    return points[(points >= allowed.low) & (points <= allowed.high)]


def _recentred(transformed: np.ndarray, logs: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On the heavier half of the mass, which has a spread even where the whole has none."""
    masses = np.exp(logs - logs.max())
    centre = transformed[np.argmax(logs)]
    distances = np.linalg.norm(np.linalg.solve(root, (transformed - centre).T), axis=0)
    order = np.argsort(distances)
    near = order[: np.searchsorted(np.cumsum(masses[order]), 0.7 * masses.sum()) + 1]
    weights = masses[near] / masses[near].sum()
    centre = weights @ transformed[near]
    spread = (transformed[near] - centre).T * weights @ (transformed[near] - centre)
    return centre, np.linalg.cholesky(2 * spread + 1e-2 * root @ root.T)


def without_overflow(values: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Far in a tail a formula may have no value in floating point, where the mass is too small to matter."""
    light = (masses < LEVEL_SLACK).reshape(-1, *[1] * (values.ndim - 1))
    return np.where(light & ~np.isfinite(values), 0.0, values)
