"""Integrals over the parameters of likelihood times prior, for posteriors that have no closed form."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy import special

from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import values_of
from symgen.runtime.distributions.cubature import MOST_INTEGRATED, Cloud, cloud_of, cut_ends
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.numerics.tolerances import ROOT_TOLERANCE, TINY

_CELLS_AT_ONCE = 2**19
"""Rows times points, in one evaluation."""
_SCORE_TOLERANCE = 1e-6
"""The error in a tail's normal score at which the search for a quantile stops."""


class _Chunk:
    """Some rows' log-likelihood at many values of the parameters."""

    def __init__(self, totals: Statistics, rows: Rows | None, batched: bool) -> None:
        self.kernels, self.totals = totals.estimator.kernels, totals
        self.numbers = values_of(self.kernels.summaries(*totals.constants), totals.states)
        self.rows = rows.prepared(lambda *columns: columns) if rows and self.kernels.needs_rows else None
        self._lined_up = self.rows.upright() if self.rows and batched else self.rows

    def log_likelihood(self, *params: Any) -> Any:
        totals = self.totals
        return totals.n * self.kernels.mean_log_density(self._lined_up, *params, *totals.constants, **self.numbers)

    def ranges(self, params: Sequence[Any]) -> Sequence[Any]:
        return self.kernels.feasible(self.rows, *params, *self.totals.constants, **self.numbers)


class Weighing:
    """The parameters' entries are the coordinates, in order."""

    def __init__(self, totals: Statistics, rows: Rows | None, mode: Sequence[Any] | None) -> None:
        self._kernels = kernels = totals.estimator.kernels
        self._constants = totals.constants
        sizes = dict(zip(kernels.known + kernels.sizes, totals.constants, strict=True))
        self._shapes = [tuple(int(sizes.get(k, k)) for k in kernels.layouts[name].lengths) for name in kernels.params]
        self._counts = [int(np.prod(shape)) for shape in self._shapes]
        require(
            kernels.feasible and sum(self._counts) <= MOST_INTEGRATED,
            f"This result has no closed form, and symgen integrates numerically over at most {MOST_INTEGRATED} "
            f"continuous parameters, free of constraints. Fix some of {listed(kernels.params)}, or use the MAP "
            "estimate with fit.stderr and fit.interval.",
        )
        self._batched = kernels.batched
        self._sample = _Chunk(totals, rows, self._batched)
        if mode is None:
            with suppress(SymgenError):  # A posterior with no highest point may still have an integral.
                mode = totals.estimator.solve(totals, rows)[0]
        self._start = np.full(sum(self._counts), np.nan) if mode is None else np.concatenate([*map(np.ravel, mode)])
        blank = self._arrays(self._start)
        self._circular = np.repeat(
            [r.circular for r in kernels.spaces(*blank, *totals.constants)[: len(blank)]], self._counts
        )

    def log_integral(self) -> float:
        return _settled(self._cloud.log_total(), "the likelihood times the prior")

    def log_prior_mass(self) -> float:
        return _settled(self._integrated([]).log_total(), "the prior")

    def means(self) -> list[Any]:
        probabilities = np.exp(self._cloud.log_masses - self.log_integral())
        means = np.where(self._circular, np.angle(np.exp(1j * self._cloud.points) @ probabilities), self._cloud.means())
        names = [
            name for name, mean in zip(self._kernels.params, self._arrays(means), strict=True) if np.isnan(mean).any()
        ]
        require(not names, f"The posterior's tails are too heavy for {listed(names)} to have a mean. Use interval().")
        return self._arrays(means)

    def quantiles(self, level: float) -> list[Any]:
        return self._arrays(np.array([self._quantile(k, level) for k in range(len(self._start))]))

    def log_predictive(self, row: Sample) -> float:
        """On the posterior's own grid if that resolves it. A row far out, or one that moves an end, needs its own."""
        cloud, new = self._cloud, _Chunk(self._sample.totals.estimator.summarise(row), row.rows, self._batched)
        moves = self._kernels.feasibility is not None
        total = np.nan if moves else cloud.log_total(self._each(new.log_likelihood, cloud.points, 1), 1e-6)
        if np.isnan(total):
            total = _settled(self._integrated([self._sample, new]).log_total(), "the new row's density")
        return total - self.log_integral()

    @cached_property
    def _cloud(self) -> Cloud:
        return self._integrated([self._sample])

    def _integrated(self, chunks: Sequence[_Chunk], cut: tuple[int, int, float] | None = None) -> Cloud:
        """`cut` is a coordinate, a side, and a nearer end for it on that side."""

        def log_density(*params: Any) -> Any:
            return self._kernels.log_prior(*params, *self._constants) + sum(c.log_likelihood(*params) for c in chunks)

        def ends(points: np.ndarray) -> list[tuple[Any, Any]]:
            params = self._arrays(points[:, 0] if any(self._shapes) else points)
            ranges = [chunk.ranges(params) for chunk in chunks] or [self._kernels.spaces(*params, *self._constants)]
            found: list[Any] = []
            for place, own in enumerate(zip(*ranges, strict=True)):
                low, high = (np.broadcast_arrays(*side) for side in zip(*((r.low, r.high) for r in own), strict=True))
                pair = np.max(low, axis=0), np.min(high, axis=0)
                if place < len(self._shapes):
                    entries = zip(*(np.broadcast_to(end, self._shapes[place]).ravel() for end in pair), strict=True)
                    found += list(entries) if self._shapes[place] else [pair]
            for k in np.flatnonzero(self._circular).tolist():
                found[k] = np.nan_to_num(self._start[k]) + np.array([-np.pi, np.pi])
            return found

        count = sum(len(chunk.rows or ()) for chunk in chunks)
        most, start = 400_000 if self._batched else 60_000, self._start
        if cut:
            (k, side, end), cloud = cut, self._cloud
            most //= 4 if len(start) == 2 else 1  # A quantile takes several of these, and needs fewer digits.
            start = cloud.points[:, np.argmax(np.where(side * (end - cloud.points[k]) > 0, cloud.log_masses, -np.inf))]
        within = cut_ends(ends, *cut) if cut else ends
        return cloud_of(lambda points: self._each(log_density, points, count), within, start, most)

    def _quantile(self, k: int, level: float) -> float:
        """The grid gives a first value. The mass of the tail beyond it is then integrated up to that very point."""
        side, total, cloud = 1 if level < 0.5 else -1, self.log_integral(), self._cloud
        order, tail = np.argsort(side * cloud.points[k]), min(level, 1 - level)
        below = np.cumsum(np.exp(cloud.log_masses[order] - total))

        def excess(end: float) -> float:
            """As a normal score, which is nearly linear in the end."""
            found = self._integrated([self._sample], (k, side, end)).log_total(tolerance=1e-3)
            log_mass = min(_settled(found, "the posterior's tail") - total, -1e-9)
            gap = special.ndtri_exp(log_mass) - special.ndtri(tail)
            return gap if abs(gap) > _SCORE_TOLERANCE else 0.0

        for reach in (1.5, 30):
            places = np.searchsorted(below, [tail / reach, min(reach * tail, 0.9)]).clip(0, len(order) - 1)
            bracket = cloud.points[k, order[places]]
            with suppress(ValueError):
                return float(scipy.optimize.brentq(excess, *bracket, xtol=ROOT_TOLERANCE * np.ptp(bracket) + TINY))
        raise SymgenError("The posterior's tail could not be resolved at this level. Ask for a lower one.")

    def _each(self, function: Callable[..., Any], points: np.ndarray, rows: int) -> np.ndarray:
        if not self._batched:
            return np.array([function(*self._arrays(point)) for point in points.T], float)
        pieces = np.array_split(points, 1 + points.shape[1] * max(rows, 1) // _CELLS_AT_ONCE, axis=1)
        return np.concatenate([function(*piece) + np.zeros(piece.shape[1]) for piece in pieces if piece.size])

    def _arrays(self, point: np.ndarray) -> list[Any]:
        parts = np.split(point, np.cumsum(self._counts)[:-1])
        return [part.reshape(shape + point.shape[1:])[()] for part, shape in zip(parts, self._shapes, strict=True)]


def _settled(total: float, what: str) -> float:
    require(
        np.isfinite(total),
        f"The integral of {what} over the parameters does not converge, or has a shape that numerical integration "
        "cannot resolve. Use a prior that integrates to one, on every parameter.",
    )
    return total
