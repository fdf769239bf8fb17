"""How smooth a fitted log-density is at its breaks: the kinks, jumps and ends of the support that parameters move.

The formula does not tell, since it may join its pieces smoothly, and an estimated shape may decide. So some rows are
moved onto each break, and the log-density is read at short distances t from it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.rounding import EPSILON

_PROBED_ROWS = 32
_MOST_BREAKS = 100
_POWER_TOLERANCE = 1e-3


class Smoothness(NamedTuple):
    has_kinks: bool
    """Whether the Hessian misses some of the information, so that the scores must give it."""
    powers: Sequence[Any] | None = None
    """For each parameter's entries. At most 1 where one moves a place at which the density falls to zero as that power
    of t, which makes the information infinite (Smith, Biometrika 1985). Else infinite."""


def smoothness_of(
    kernels: Kernels, rows: Rows | None, members: Sequence[Any], constants: Sequence[Any]
) -> list[Smoothness]:
    """For each of the `members`, the parameters of distributions that the rows are a mixture of."""
    if not (kernels.breaks and rows):
        return [Smoothness(kernels.kinked)] * len(members)

    def log_density(columns: Sequence[np.ndarray]) -> np.ndarray:
        """NaN outside the declared support, and minus infinity where the formula itself rules a row out."""
        each = []
        for params in members:
            inside = np.ones(len(columns[0]), bool)
            for allowed, column in zip(kernels.support(*columns, *params, *constants), columns, strict=True):
                inside &= allowed._replace(step=None).contains(column).reshape(len(column), -1).all(axis=1)
            value = kernels.log_density(*columns, *params, *constants)
            each.append(np.where(inside, np.where(np.isnan(value), -np.inf, value), np.nan))
        total = np.logaddexp.reduce(np.where(np.isnan(each), -np.inf, each))
        return np.where(np.isnan(each).all(axis=0), np.nan, total)

    some = next(some_rows(rows, _PROBED_ROWS).blocks()).columns
    return [_Breaks(kernels, rows, some, params, constants).smoothness(log_density) for params in members]


def some_rows(rows: Rows, count: int) -> Rows:
    return (rows if rows.typed else rows.prepared(lambda *columns: columns)).thinned(count)


class _Breaks:
    """A probe is one of `some` rows, paired with one break."""

    def __init__(
        self, kernels: Kernels, rows: Rows, some: Sequence[np.ndarray], params: Sequence[Any], constants: Sequence[Any]
    ) -> None:
        self._kernels, self._rows, self._some, self._params, self._constants = kernels, rows, some, params, constants

    def smoothness(self, log_density: Callable[[Sequence[np.ndarray]], np.ndarray]) -> Smoothness:
        if (count := self._margins(self._some).shape[1]) > _MOST_BREAKS:
            return Smoothness(self._kernels.kinked)
        self._which = which = np.tile(np.arange(count), len(self._some[0]))
        self._probes = [np.repeat(column, count, axis=0) for column in self._some]
        least, greatest, nearest = (ends[which] for ends in self._extent())
        in_data, distance = self._aim(), self._distance_to_break()
        is_touched = nearest <= 1e-6 * (greatest - least)
        is_crossed, is_near = is_touched | ((least < 0) & (greatest > 0)), nearest <= greatest - least

        # The steps are short beside the rows' distances from the break, and long beside the rounding of the rows.
        sizes = np.sort(np.where(abs(distance) > 0, abs(distance), np.nan).reshape(-1, count), axis=0)
        unit = sizes[np.isfinite(sizes).sum(axis=0) // 2 % len(sizes), np.arange(count)][which]
        grain = EPSILON * (1 + abs(distance) + self._offset) / unit
        step = np.clip(30 * np.sqrt(grain), 1e-4, 1e-2)
        beside = np.array(
            [[log_density(self._moved(distance + side * k * step * unit)) for k in (1, 2, 4)] for side in (1, -1)]
        )
        cusp, power, jumps = _shape(beside, grain / step)

        is_open = np.isfinite(beside).all(axis=1).sum(axis=0) == 1
        # An end that cuts the density off is a limit on the parameters, if it is declared as one.
        is_hidden = is_open & ~np.isnan(beside).any(axis=(0, 1)) & (power < _POWER_TOLERANCE)
        is_lost = np.isnan(distance).reshape(-1, count).all(axis=0)[which]
        # Where only a covariate places a kink, its part in the Hessian has the score's mean, which is zero.
        kinks = ((cusp < 1.5) | is_hidden) & np.where(in_data, is_crossed, is_touched) | (jumps | is_lost) & is_crossed
        power = np.where(cusp < 0.5 + _POWER_TOLERANCE, 1, power)
        singular = in_data & is_near & (abs(power) > _POWER_TOLERANCE) & (power < 1 + _POWER_TOLERANCE)
        powers = self._by_parameter(distance, np.where(singular, power.clip(0, 1), np.inf)) if singular.any() else None
        return Smoothness(bool(kinks.any()), powers)

    def _margins(self, columns: Sequence[np.ndarray], params: Sequence[Any] | None = None) -> np.ndarray:
        """A column for each break, which is where that is zero."""
        assert self._kernels.breaks
        parts = self._kernels.breaks(*columns, *(self._params if params is None else params), *self._constants)
        return np.hstack([np.reshape(part, (len(columns[0]), -1)) for part in parts])

    def _extent(self) -> np.ndarray:
        """Over all the rows: each margin's least and greatest value, and its least size."""

        def of_block(block: Block) -> np.ndarray:
            margins = self._margins(block.columns)
            return np.array([np.fmin.reduce(values) for values in (margins, -margins, abs(margins))])

        return self._rows.reduce(of_block, np.fmin) * [[1], [-1], [1]]

    def _aim(self) -> np.ndarray:
        """Choose what each probe moves: continuous data if they reach its break, else covariates, else counts."""
        kernels, random = self._kernels, np.random.default_rng(0)
        supports = kernels.support(*self._some, *self._params, *self._constants)
        kinds = [
            None if kernels.layouts[name].categories else 1 if name in kernels.given else 2 * bool(allowed.step)
            for name, allowed in zip(kernels.columns, supports, strict=True)
        ]
        scales = [
            np.where((spread := np.ptp(c, axis=0)) > 0, spread, 1) * random.uniform(0.5, 1, c.shape[1:])
            for c in self._some
        ]
        self._offset = max(np.max(abs(column) / scale) for column, scale in zip(self._some, scales, strict=True))

        def directions(chosen: np.ndarray) -> list[Any]:
            return [
                None if own is None else np.multiply.outer(chosen == own, s)
                for own, s in zip(kinds, scales, strict=True)
            ]

        chosen = np.full(len(self._which), 2)
        for kind in (1, 0):
            self._directions = directions(np.full(len(chosen), kind))
            chosen[abs(self._own_margin(1e-3) - self._own_margin(0.0)) > 0] = kind
        self._directions = directions(chosen)
        return chosen == 0

    def _moved(self, distance: Any) -> list[np.ndarray]:
        pairs = zip(self._probes, self._directions, strict=True)
        return [column if way is None else column + (way.T * distance).T for column, way in pairs]

    def _own_margin(self, distance: Any, params: Sequence[Any] | None = None) -> np.ndarray:
        return self._margins(self._moved(distance), params)[np.arange(len(self._which)), self._which]

    def _distance_to_break(self) -> np.ndarray:
        """By the secant method. NaN for a probe that finds none."""
        before, after = np.zeros(len(self._which)), np.full(len(self._which), 1e-3)
        first = old = self._own_margin(before)
        for _ in range(30):
            new = self._own_margin(after)
            step = np.nan_to_num(new * (after - before) / (old - new), posinf=0, neginf=0)
            before, after, old = after, after + step, new
            if not (abs(step) > 4 * EPSILON * (abs(after) + self._offset)).any():
                break
        typical = np.fmax.reduce(abs(first).reshape(len(self._some[0]), -1))[self._which]
        return np.where(abs(self._own_margin(after)) <= 1e-6 * typical, after, np.nan)

    def _by_parameter(self, distance: np.ndarray, powers: np.ndarray) -> list[np.ndarray]:
        """For each entry, the least power among the breaks that it moves."""
        found, rest = [np.full(np.shape(value), np.inf) for value in self._params], self._own_margin(distance)
        for k, value in enumerate(self._params):
            for place in np.ndindex(np.shape(value)):
                changed = np.array(value, float)
                changed[place] += 1e-3 * (1 + abs(changed[place]))
                margins = self._own_margin(distance, [*self._params[:k], changed[()], *self._params[k + 1 :]])
                found[k][place] = powers[~(abs(margins - rest) <= 10 * abs(rest))].min(initial=np.inf)
        return found


def _shape(beside: np.ndarray, rounding: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the log-density on each side, at t, 2t and 4t: p in a cusp |t|^p, a in a log t, and whether it jumps.

    The first two are NaN where it has no such term. `rounding` is the relative error in t.
    """
    is_finite = np.isfinite(beside).all(axis=1)
    is_inner, changes = is_finite.all(axis=0), np.diff(beside, axis=1)
    noise = 100 * (rounding * abs(changes).max(axis=(0, 1)) + EPSILON * (1 + abs(beside).max(axis=(0, 1))))
    near, far = changes.sum(axis=0)  # The smooth part's term in t cancels.
    exponent = np.where(is_inner & (abs(near) > noise), np.log2(far / near), np.nan)
    is_zero = abs(exponent) < 0.05
    powers = np.fmin.reduce(np.where(is_finite, (2 * changes[:, 0] - changes[:, 1]) / np.log(2), np.nan))
    gaps = beside[0] - beside[1]
    jumps = is_inner & ~is_zero & (abs(2 * gaps[0] - gaps[1]) > noise + abs(gaps[1] - gaps[0]) + abs(near))
    return np.where(is_zero | jumps, np.nan, exponent), np.where(is_inner & ~is_zero, np.nan, powers), jumps
