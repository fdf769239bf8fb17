"""A convex quadratic programme, by Mehrotra's interior-point method.

It minimises x'Hx/2 + c'x + sum(a s + q s^2/2), subject to G x + g <= 0, and to J x + g <= s for each piece of each
slack s. The slacks are eliminated entry by entry, so a step solves one system of the size of x.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

_MOST_INTERIOR_STEPS = 150
_GAP_AIMED_AT, _TO_THE_BOUNDARY = 1e-11, 0.995


class Inequalities(NamedTuple):
    """Inequalities on the same entries. Without a `slope` there is no slack, and one piece."""

    values: np.ndarray
    """A row for each piece."""
    jacobians: Sequence[np.ndarray]
    """Of the first pieces. The others are constant."""
    slope: Any = None
    curvature: Any = 0.0

    @property
    def spread(self) -> float:
        return float(np.sqrt(np.mean(self.values**2))) or 1.0


class InteriorPoint(NamedTuple):
    step: np.ndarray
    multipliers: list[np.ndarray]
    """For each set of pieces. Where an inequality is not active, exactly zero."""
    is_solved: bool


class _Eliminated:
    """One set of pieces, with its slack, its multipliers, and the room that its inequalities have."""

    def __init__(self, own: Inequalities, weight: float) -> None:
        self.own, self._count, has_slack = own, len(own.jacobians), own.slope is not None
        self.slack = own.values.max(axis=0) + own.spread if has_slack else 0.0
        self.room = np.maximum(self.slack - own.values, own.spread)
        price = (own.slope + own.curvature * own.spread) / len(own.values) if has_slack else weight * own.spread
        self.prices = np.broadcast_to(price, own.values.shape).copy()
        self.pairs = list(combinations(range(self._count), 2))
        self.has_singles = not has_slack or self._count < len(own.values) or bool(np.any(own.curvature))
        self.matrices = [*own.jacobians] if self.has_singles else []
        self.matrices += [own.jacobians[k] - own.jacobians[j] for k, j in self.pairs]
        self.primal = own.values - self.slack + self.room

    def moved(self, x: np.ndarray) -> np.ndarray:
        found = np.zeros(self.room.shape)
        for row, jacobian in zip(found, self.own.jacobians, strict=False):
            np.dot(jacobian, x, out=row)
        return found

    def pulled(self, prices: np.ndarray) -> Any:
        return sum(row @ jacobian for row, jacobian in zip(prices, self.own.jacobians, strict=False))

    def weights(self) -> list[np.ndarray]:
        """Of `matrices` in the Newton system. In this pairwise form nothing cancels."""
        own, self.ratios = self.own, self.prices / self.room
        if own.slope is None:
            return [self.ratios[0]]
        self.pivot = self.ratios.sum(axis=0) + own.curvature
        self.dual = own.slope + own.curvature * self.slack - self.prices.sum(axis=0)
        shares, rest = self.ratios[: self._count] / self.pivot, self.ratios[self._count :].sum(axis=0) + own.curvature
        return [
            *(shares * rest)[: self._count * self.has_singles],
            *(shares[k] * self.ratios[j] for k, j in self.pairs),
        ]

    def forced(self, aim: Any) -> Any:
        """Its part of the right side, when each price times its room is to become `aim`."""
        self.push = aim / self.room - self.prices + self.ratios * self.primal
        self.drift = 0.0 if self.own.slope is None else (self.push.sum(axis=0) - self.dual) / self.pivot
        return self.pulled(self.prices + self.push - self.ratios * self.drift)

    def follow(self, step: np.ndarray) -> float:
        """Find its own steps, and return the reciprocal of the longest that stays inside."""
        moved = self.moved(step)
        self.slack_step = 0.0 if self.own.slope is None else self.drift + (self.ratios * moved).sum(axis=0) / self.pivot
        moved -= self.slack_step
        self.price_step, self.room_step = self.push + self.ratios * moved, -moved - self.primal
        return -min((self.price_step / self.prices).min(), (self.room_step / self.room).min())

    def gap(self, length: float = 0) -> float:
        if not length:
            return float(np.vdot(self.prices, self.room))
        return float(np.vdot(self.prices + length * self.price_step, self.room + length * self.room_step))

    def advance(self, length: float) -> None:
        self.slack = self.slack + length * self.slack_step
        self.prices += length * self.price_step
        self.room += length * self.room_step
        self.primal *= 1 - length

    def cost(self) -> float:
        own = self.own
        return 0.0 if own.slope is None else float(self.slack @ (own.slope + own.curvature * self.slack / 2))

    def active_prices(self) -> np.ndarray:
        """Near the solution, the price of an inactive inequality falls faster than its room."""
        return np.where(self.price_step / self.prices < self.room_step / self.room, 0, self.prices)


def weighted_gram(matrix: np.ndarray, weights: Any) -> np.ndarray:
    """Its upper triangle."""
    return blas.dsyrk(1.0, matrix * np.sqrt(weights)[..., None], trans=1)


def interior_point(
    hessian: np.ndarray, gradient: np.ndarray, sets: Sequence[Inequalities], weights: Any, level: float
) -> InteriorPoint:
    """`weights` guess each set's price over its room. The gap is judged beside `level` plus the model."""
    parts, x = [*map(_Eliminated, sets, weights)], np.zeros(len(gradient))
    count, left, first = sum(part.room.size for part in parts), 1.0, sum(part.gap() for part in parts)
    for number in range(_MOST_INTERIOR_STEPS):
        gap, slope = sum(part.gap() for part in parts), hessian @ x + gradient
        size = abs(level + x @ (slope + gradient) / 2 + sum(part.cost() for part in parts))
        if number and left < 1e-10 and gap < max(_GAP_AIMED_AT * size, 1e-17 * first) or not gap < 1e40 * first:
            break
        grams = (weighted_gram(*pair) for part in parts for pair in zip(part.matrices, part.weights(), strict=True))
        factor = ridged_cholesky(sum(grams, hessian))

        def direction(aims: Any) -> tuple[np.ndarray, float]:
            force = sum(map(_Eliminated.forced, parts, aims), slope)  # noqa: B023
            step = lapack.dpotrs(factor, -force)[0]  # noqa: B023
            return step, max(part.follow(step) for part in parts)

        reach = 1 / max(direction([0.0] * len(parts))[1], 1)
        aim = min(sum(part.gap(reach) for part in parts) / gap, 1) ** 3 * gap / count
        step, reciprocal = direction([aim - reach * part.price_step * part.room_step for part in parts])
        length = 1 / max(reciprocal / _TO_THE_BOUNDARY, 1)
        if not (length > 1e-14 and np.isfinite(step).all()):
            break
        x, left = x + length * step, left * (1 - length)
        for part in parts:
            part.advance(length)
    is_solved = left < 1e-7
    return InteriorPoint(x, [part.active_prices() if is_solved else part.prices for part in parts], is_solved)


def ridged_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Of an upper triangle, which rounding may have left just short of positive definite."""
    for ridge in (0, 1e-15, 1e-13, 1e-10, 1e-6):
        factor, failed = lapack.dpotrf(matrix + np.diag(ridge * matrix.diagonal()) if ridge else matrix)
        if not failed:
            break
    return factor
