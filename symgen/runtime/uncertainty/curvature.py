"""The shape of a log-likelihood at its maximum: which limits hold it, and how it falls away along and off them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.numerics.quick import all_hold, any_holds, extremes, greatest
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import DEPENDENT, FEASIBLE, OPTIMUM_ERROR, TINY
from symgen.runtime.uncertainty.likelihood import Entries, Limits, jacobian_of

MOST_COVARIANCE_ENTRIES = 3000
_LARGEST = 1e140
_LEAST_EXACT = 1e-8
"""With a smaller ratio of its eigenvalues, the derived Hessian has lost half its digits."""


class Curvature:
    """The columns of `along` keep every active limit, and each is one standard error long.

    Each column of `off` leaves one active limit, by as much as lowers the log-likelihood by one.
    """

    def __init__(self, entries: Entries) -> None:
        self.entries, point = entries, entries.point
        require(
            len(point) <= MOST_COVARIANCE_ENTRIES,
            f"This fit has {len(point)} parameters, and standard errors and intervals are limited to "
            f"{MOST_COVARIANCE_ENTRIES}. Fit fewer columns or categories at a time.",
        )
        self._exact, gradient = _derived_information(entries)
        is_finite = True
        if self._exact is None:
            self.top, gradient = entries.evaluate(point)
            is_finite = np.isfinite(self.top) and np.isfinite(gradient).all()
        self._gradient = gradient
        require(
            is_finite,
            "The log-likelihood has no finite gradient at the estimate, so it gives no standard error or interval. "
            "If the data are very large or small, change the units; else fix the parameter that is at a limit.",
        )
        if self._exact is None:
            self.widths = widths = _filled(entries, np.array([self._width(k, gradient) for k in range(len(point))]))
        else:
            self.widths = widths = self._exact.diagonal() ** -0.5
        require(
            extremes(widths)[0] > 1 / _LARGEST and greatest(abs(point)) < _LARGEST,
            "The estimates are too large or too small for their variances to fit in floating point. Change the "
            "units, so that the values are nearer 1.",
        )
        self.limits = limits = Limits(entries, widths)
        gradients = limits.gradients(point)
        self._pulls, active = np.zeros(len(gradients)), np.zeros(len(gradients), bool)
        if len(gradients):
            # An open end holds nothing, however near it is beside the width.
            nearness = abs(gradients).dot(OPTIMUM_ERROR * widths) * ~limits.open
            active = limits.margins(point) <= nearness + abs(gradients).dot(8 * EPSILON * abs(point))
            active[: limits.equalities] = True
        self._active = active.nonzero()[0]
        free, self.off, self.by_edges = np.eye(len(point)), np.empty((len(point), 0)), np.empty((len(point), 0))
        self.regular: Any = np.ones(len(point), bool)
        """The entries that can move while every active limit holds."""
        self.on_edge = ~self.regular
        if len(self._active):
            sizes = np.linalg.norm(gradients[active] * widths, axis=1) + TINY
            rows = gradients[active] * widths / sizes[:, None]
            free, away = linalg.null_space(rows, DEPENDENT), widths[:, None] * np.linalg.pinv(rows, DEPENDENT)
            free[np.linalg.norm(free, axis=1) < OPTIMUM_ERROR] = 0
            pulls = -gradient @ away
            self._pulls[active] = pulls / sizes
            self.off = away / np.where(self._active < limits.equalities, 1, np.maximum(pulls, 1e-3))
            self.by_edges = self.off[:, np.isin(self._active, limits.edges)]
            self.regular = free.any(axis=1)
            self.on_edge = ~self.regular & (abs(self.by_edges) > FEASIBLE * widths[:, None]).any(axis=1)
        self.along = self._whitened(widths[:, None] * free) if free.size else free
        if not entries.likelihood.kinked and any_holds(abs(gradient @ self.along) > 0.1):
            separate = [entries.name(int(k)) for k in np.flatnonzero((entries.step > 0) & self.regular)]
            require(
                not separate,
                f"No standard error or interval is given: {listed(separate)} can take only separate values, so the "
                "log-likelihood is not level at the estimate. Fix it with family.fix at each value near the "
                "estimate, and compare the log-likelihoods.",
            )
            raise SymgenError(
                "These values are not at a maximum of the likelihood, to the precision that standard errors and "
                "intervals need. Fit to convergence, or centre and rescale the data."
            )

    @cached_property
    def top(self) -> float:
        return self.entries.evaluate(self.entries.point)[0]

    @property
    def rounding(self) -> float:
        """The least error in a log-likelihood."""
        return EPSILON * (abs(self.top) + 16 * abs(self.entries.point) @ abs(self._gradient))

    def covariance(self) -> np.ndarray:
        """An edge is missed by an exponential amount, with the mean `by_edges`. NaN where no theory gives one."""
        root = np.concatenate([self.along, self.by_edges * self.on_edge[:, None]], axis=1)
        root[~(self.regular | self.on_edge) | (self.entries.powers <= 1)] = np.nan
        return root @ root.T if root.size else np.full((len(root),) * 2, np.nan)

    def evaluate(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The Lagrangian of the equalities: on them it is the log-likelihood, and it holds their curvature too."""
        loglik, gradient = self.entries.evaluate(point)
        if not (self.limits.curved and (count := self.limits.equalities)):
            return loglik, gradient
        pulls = self._pulls[:count]
        return loglik + pulls @ self.limits.margins(point)[:count], gradient + pulls @ self.limits.gradients(point)[
            :count
        ]

    def _width(self, k: int, gradient: np.ndarray) -> float:
        """Roughly how far one entry moves, alone, before the log-likelihood changes by one."""
        entries, point = self.entries, self.entries.point
        below, above = point[k] - entries.low[k], entries.high[k] - point[k]
        side, longest = 1 if above >= below else -1, min(max(above, below) / 2, 1e150)
        step = 0.02 * (min(below, above, abs(point[k]) or 1) or min(longest, 1))
        short, long, moved = 0.0, np.inf, point.copy()
        for _ in range(80):
            moved[k] = point[k] + side * step
            loglik, gradients = entries.evaluate(moved)
            change = abs(gradients[k] - gradient[k]) * step
            if (
                entries.likelihood.kinked and self.top - loglik > 1
            ):  # Past the last kink, the gradient may be zero again.
                change = max(change, self.top - loglik)
            if not (below and above) or (entries.feasibility(moved) != entries.feasibility(point)).any():
                change += (gradient[k] * step) ** 2
            if not change and (entries.formulas(moved) != entries.formulas(point)).any() and step > 1e20:
                return np.nan
            if 1e-4 < change < 0.3 or (change < 0.3 and step >= longest) or long < 2 * short:
                break
            short, long = (step, long) if change < 0.3 else (short, step)
            step = min(step * np.clip(np.sqrt(0.01 / change), 1e-6, 1e6) if change < np.inf else step / 30, longest)
            step = step if short < step < long else np.sqrt(short * long)
        return step / np.sqrt(change) if 1e-4 < change < 0.3 else step

    def _whitened(self, basis: np.ndarray) -> np.ndarray:
        """Measure the curvature again in the basis that it suggests, until no digits are lost to conditioning."""
        if self._exact is not None:
            eigenvalues, axes = np.linalg.eigh(basis.T @ self._exact @ basis)
            if eigenvalues[0] > _LEAST_EXACT * eigenvalues[-1]:
                return basis @ (axes / np.sqrt(eigenvalues))
        for _ in range(8):
            information, error = self._information(basis)
            if not np.isfinite(information).all():
                break
            eigenvalues, axes = np.linalg.eigh(information)
            flattest = basis @ axes[:, 0] / np.linalg.norm(basis, axis=1).clip(TINY)
            floor = max(error, 1e-12) * abs(eigenvalues).max()
            basis = basis @ (axes / np.sqrt(np.maximum(abs(eigenvalues), floor)))
            sharp = floor < 1e-7 * eigenvalues[0] and eigenvalues[-1] < 1e4
            if sharp or (0.3 < eigenvalues[0] <= eigenvalues[-1] < 3 and error < 0.01):
                return basis
            if eigenvalues[0] < -10 * floor or not np.isfinite(basis).all():
                break
        named: Any = np.flatnonzero(abs(flattest) > 0.3 * abs(flattest).max()) if np.isfinite(information).all() else []
        names = listed([self.entries.name(k) for k in named[:6]]) or "the parameters"
        raise SymgenError(
            f"No standard error or interval was found: at the estimate, the log-likelihood's curvature in {names} is "
            "zero, undefined or lost to rounding. Centre and rescale the data, add rows, or fix a parameter."
            + (
                " At a kink of the prior there is none: use the posterior's interval()."
                if self.entries.likelihood.prior
                else ""
            )
        )

    def _information(self, basis: np.ndarray) -> tuple[np.ndarray, float]:
        """In this basis, with its error as a share of its size."""
        entries, likelihood = self.entries, self.entries.likelihood
        if not likelihood.scored:
            return self._curving(
                (lambda point: self.evaluate(point)[1]) if self.limits.curved else entries.gradient, basis
            )
        information, mean = np.zeros((basis.shape[1],) * 2), np.zeros(basis.shape[1])
        reach = max(
            1e-6, (1e3 * EPSILON * abs(entries.point) / np.linalg.norm(basis, axis=1).clip(TINY))[self.regular].max()
        )
        ends = [[entries.arrays(entries.point + side * reach * way) for side in (1, -1)] for way in basis.T]
        for weights, logliks in likelihood.scored():
            scores = np.array([logliks(*above) - logliks(*below) for above, below in ends]) / (2 * reach)
            scores[:, ~np.isfinite(scores).all(axis=0) & (weights < 1e-9 * weights.sum())] = 0
            information, mean = information + (scores * weights) @ scores.T, mean + scores @ weights
        # Scores that do not average zero show a jump in the density, of which they know nothing.
        if not likelihood.prior and (mean**2 > 1 + 0.01 * likelihood.n * information.diagonal()).any():
            return information * np.nan, 0.0
        if prior := likelihood.prior:
            information = information + self._curving(lambda point: entries.part(prior, point)[1], basis)[0]
        return information, 0.0

    def _curving(self, gradient: Callable[[np.ndarray], np.ndarray], basis: np.ndarray) -> tuple[np.ndarray, float]:
        """Minus the Hessian, by extrapolated differences. Long steps beat rounding, and short ones a nearby limit."""
        point, best = self.entries.point, (np.full((basis.shape[1],) * 2, np.nan), np.inf)
        scale = np.linalg.norm(basis, axis=1).clip(TINY)[:, None]
        inverse = np.linalg.pinv(basis / scale, 1e-15)

        def differences(reach: float) -> np.ndarray:
            above, below = point + reach * basis.T, point - reach * basis.T
            changes = np.array([gradient(b) - gradient(a) for a, b in zip(above, below, strict=True)]) @ basis
            missed = inverse @ (((above - below).T - 2 * reach * basis) / scale)  # The steps are rounded.
            return np.linalg.solve(2 * reach * np.eye(len(missed)) + missed.T, changes)

        feasibility = np.minimum(point - self.entries.low, self.entries.high - point)
        crowding = (scale[:, 0] / feasibility)[self.entries.low_open & self.entries.high_open & (feasibility > 0)].max(
            initial=1
        )
        for reach in (4e-3, 0.2, 1e-4, 3e-6, 2):  # The last is for columns far from zero.
            try:
                coarse, fine = differences(reach / crowding), differences(reach / crowding / 2)
            except np.linalg.LinAlgError:
                continue
            found, size = (4 * fine - coarse) / 3, abs(fine).max() or 1.0
            # Where the two differ only as smooth functions do, the extrapolation's error is the square of that.
            apart = abs(fine - coarse).max() / size
            error = max(abs(found - found.T).max() / size, apart**2 if apart < min(reach, 0.2) ** 2 else apart)
            best = ((found + found.T) / 2, error) if error < best[1] else best
            if best[1] < 1e-8:
                break
        return best


def _derived_information(entries: Entries) -> tuple[Any, Any]:
    """Minus the derived Hessian, if a difference of the gradient bears it out: its formula may have cancelled.

    With it, the gradient."""
    likelihood, point = entries.likelihood, entries.point
    if not likelihood.second_order or likelihood.prior:
        return None, None
    information = -likelihood.n * likelihood.second_order(*entries.arrays(point))[1]
    widths = information.diagonal() ** -0.5
    if not all_hold(np.minimum(point - entries.low, entries.high - point) > 1e-2 * widths):
        return None, None
    step = 1e-4 / len(point) ** 0.5 * widths * np.cos(np.arange(len(point)))
    above, below = point + step, point - step
    rising, falling = entries.gradient(below), entries.gradient(above)
    missed = (rising - falling - information.dot(above - below)) * widths
    return (information, (rising + falling) / 2) if missed.dot(missed) < 1e-20 else (None, None)


def _filled(entries: Entries, widths: np.ndarray) -> np.ndarray:
    """An entry that only moves limits is as wide as moves them as much as the other entries do."""
    if not np.isnan(widths).any():
        return widths
    gradients = abs(jacobian_of(entries.formulas, entries.point, np.nan_to_num(widths, nan=np.nanmax([*widths, TINY]))))
    matched = np.nansum(gradients * widths, axis=1).max() / gradients.max(axis=0)
    return np.where(np.isnan(widths), np.where(matched > 0, matched, 1), widths)
