"""The expected loss of the best rule, for a classifier's own densities."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.class_kernels import constants_for
from symgen.runtime.errors import require
from symgen.runtime.quadrature import interval_masses, lattice_masses
from symgen.runtime.ranges import Range
from symgen.runtime.rows import Block
from symgen.runtime.scoring import log_densities, stacked_coefficients

_MOST_POINTS = 2**20
_GRID = 1000


class BayesError(float):
    """A number that also says how it was found, and, if by simulation, its standard error."""

    method: str
    stderr: float

    def __new__(cls, value: float, method: str = "", stderr: float = 0.0) -> "BayesError":
        error = super().__new__(cls, value)
        error.method, error.stderr = method, float(stderr)
        return error


def bayes_error_of(fit: Any, given: Mapping[str, Any], draws: int, random: np.random.Generator) -> BayesError:
    kernels = fit.estimator.kernels.kernels
    require(
        kernels.normalised,
        "The family is declared with normalised=False, so it has no error probability. Declare the density of the "
        "data.",
    )
    with np.errstate(all="ignore"):
        problem = _Problem(fit)
        found = None if kernels.given else problem.closed_form() or problem.on_a_line() or problem.on_a_grid(random)
        return found[0] if found else problem.simulated(given, draws, random)


class _Problem:
    """Each route returns its result in a tuple, or None where it does not apply."""

    def __init__(self, fit: Any) -> None:
        self._fit, self._kernels, self._shares = fit, fit.estimator.kernels, fit.proportions
        self._loss = 1 - np.eye(len(fit.classes)) if fit.loss is None else fit.loss
        family = self._kernels.kernels
        self._members, self._constants = self._kernels.members(fit.params), constants_for(family, fit.known)
        layouts = [family.layouts[name] for name in family.data]
        self._shapes = [tuple(int(fit.known.get(length, length)) for length in layout.lengths) for layout in layouts]
        self._labels = [fit.axes.categories.get(layout.categories or "") for layout in layouts]

    def _heights(self, columns: list[np.ndarray]) -> np.ndarray:
        block = Block(columns, None, len(columns[0]), 0, None)
        heights = log_densities(self._kernels, self._members, self._constants, block)
        if constraints := self._kernels.kernels.data_constraints:
            for holds in constraints(*columns, *self._constants).values():
                heights[:, ~holds.reshape(len(block), -1).all(axis=1)] = -np.inf
        return np.where(np.isnan(heights), -np.inf, heights)

    def _risk(self, heights: np.ndarray) -> np.ndarray:
        """The least expected loss at each point."""
        posterior = special.softmax(heights + np.log(self._shares)[:, None], axis=0)
        return np.nan_to_num((self._loss.T @ posterior).min(axis=0))

    def _supports(self, member: Any) -> list[Range]:
        ranges = self._kernels.kernels.support(
            *(np.zeros((1, *shape)) for shape in self._shapes), *member, *self._constants
        )
        return [
            r if labels is None else Range(0, len(labels) - 1, "[]", 1)
            for r, labels in zip(ranges, self._labels, strict=True)
        ]

    def closed_form(self) -> tuple[BayesError] | None:
        """Two quadratic log-densities of one curvature differ by a linear form, which is itself normal."""
        separated = self._kernels.separated
        if len(self._members) != 2 or not (self._kernels.quadratic and separated and len(separated.squares) == 1):
            return None
        ((slopes, curves),) = stacked_coefficients(separated, self._members, self._constants, self._shapes)
        stakes = self._shares * (self._loss[[0, 1], [1, 0]] - np.diagonal(self._loss))
        if not (curves[0] == curves[1]).all() or not (stakes > 0).all():
            return None
        curve, weights = curves[0] if curves.ndim == 3 else np.diag(curves[0]), slopes[0] - slopes[1]
        if not (distance := np.sqrt(-weights @ np.linalg.solve(2 * curve, weights))) > 0:
            return None
        shift = np.log(stakes[0] / stakes[1]) / distance
        wrong = special.ndtr([-distance / 2 - shift, -distance / 2 + shift])
        return (BayesError(stakes @ wrong + self._shares @ np.diagonal(self._loss), "closed form"),)

    def on_a_line(self) -> tuple[BayesError] | None:
        """The mean of the pointwise risk under each class in turn, so that no class's peak is missed."""
        if self._shapes != [()] or self._labels[0] is not None:
            return None
        total, floor = 0.0, self._loss.min()
        for k, member in enumerate(self._members):
            (allowed,) = self._supports(member)

            def density(points: np.ndarray, k: int = k) -> np.ndarray:
                return self._heights([points.ravel()])[k].reshape(points.shape)

            def losses(points: np.ndarray, k: int = k) -> np.ndarray:
                heights = self._heights([points.ravel()])
                return (heights[k] + np.log(np.maximum(self._risk(heights) - floor, 1e-300))).reshape(points.shape)

            if not abs(_integral(density, allowed) - 1) < 1e-7:
                return None
            total += self._shares[k] * _integral(losses, allowed)
        return (BayesError(total + floor, "quadrature" if allowed.step is None else "exact sum"),)

    def on_a_grid(self, random: np.random.Generator) -> tuple[BayesError] | None:
        """Every point of a lattice, or a fine grid in two dimensions, if that holds all of each class's mass."""
        counts = [int(np.prod(shape)) for shape in self._shapes]
        supports = zip(self._supports(self._members[0]), self._shapes, strict=True)
        ranges = [allowed.at((0, *place), (1, *shape)) for allowed, shape in supports for place in np.ndindex(shape)]
        discrete = all(allowed.step for allowed in ranges)
        if self._kernels.moving_support or len(ranges) > (20 if discrete else 2):
            return None
        seen = np.zeros((1, len(ranges)))
        if not all(allowed.step and allowed.high - allowed.low < 50 for allowed in ranges):
            drawn = self._fit.sample(4000, seed=random)[0]
            parts = zip(drawn.values() if isinstance(drawn, dict) else [drawn], self._labels, strict=True)
            seen = np.column_stack(
                [np.reshape(part, (4000, -1)) if labels is None else np.zeros(np.shape(part)) for part, labels in parts]
            )
        axes = [_axis(allowed, column) for allowed, column in zip(ranges, seen.T, strict=True)]
        if np.prod([float(len(points)) for points, _ in axes]) > _MOST_POINTS:
            return None
        cell, masses, total = np.prod([width for _, width in axes]), np.zeros(len(self._members)), 0.0
        sizes = [len(points) for points, _ in axes]
        for places in np.array_split(np.arange(np.prod(sizes)), 1 + np.prod(sizes) // 2**14):
            flat = np.column_stack(
                [points[k] for (points, _), k in zip(axes, np.unravel_index(places, sizes), strict=True)]
            )
            pieces = zip(np.split(flat, np.cumsum(counts)[:-1], axis=1), self._shapes, self._labels, strict=True)
            heights = self._heights(
                [p.reshape(-1, *shape).astype(float if labels is None else np.intp) for p, shape, labels in pieces]
            )
            masses += cell * np.exp(heights).sum(axis=1)
            total += cell * self._shares @ np.exp(heights) @ self._risk(heights)
        if not (abs(masses - 1) < (1e-9 if discrete else 1e-5)).all():
            return None
        return (BayesError(total, "exact sum" if discrete else "quadrature"),)

    def simulated(self, given: Mapping[str, Any], draws: int, random: np.random.Generator) -> BayesError:
        """The mean of the pointwise risk, which varies less than a count of mistakes would."""
        fit, family = self._fit, self._kernels.family
        given = {name: np.asarray(column) for name, column in given.items()}
        count = max(draws // len(self._members), 2)
        if rows := max((len(column) for column in given.values() if column.ndim), default=0):
            picks = np.arange(count := -(-count // rows) * rows) % rows
            given = {name: column[picks] if column.ndim else column for name, column in given.items()}
        means, variances = [], []
        for k in range(len(self._members)):
            data = family.sample(
                count, seed=random, categories=fit.axes.categories or None, values=fit.member(k) | given
            )
            risks = (fit.predict_proba(data, values=given) @ self._loss).min(axis=1)
            means.append(risks.mean())
            variances.append(risks.var(ddof=1) / count)
        return BayesError(self._shares @ means, "Monte Carlo", np.sqrt(self._shares**2 @ variances))


def _integral(log_function: Callable[[np.ndarray], np.ndarray], allowed: Range) -> float:
    if allowed.step is None:
        return float(interval_masses(log_function, allowed.low, allowed.high).masses.sum())
    return float(lattice_masses(log_function, allowed.low, allowed.high, allowed.step).masses.sum())


def _axis(allowed: Range, seen: np.ndarray) -> tuple[np.ndarray, float]:
    """Points that cover the values seen with room to spare, and the width that each stands for."""
    room = np.ptp(seen) / 2 if allowed.step is None else 2 * np.ptp(seen) + 50 * allowed.step
    low, high = max(allowed.low, seen.min() - room), min(allowed.high, seen.max() + room)
    if allowed.step is not None:
        low, high = (allowed.low, allowed.high) if allowed.high - allowed.low < 50 else (low, high)
        return np.arange(low, high + allowed.step / 2, allowed.step), 1.0
    return low + (high - low) * (np.arange(_GRID) + 0.5) / _GRID, (high - low) / _GRID
