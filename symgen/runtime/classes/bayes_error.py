"""The expected loss of the best rule, for a classifier's own densities."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.classes.kernels import constants_for
from symgen.runtime.classes.scoring import log_densities, stacked_coefficients
from symgen.runtime.data.reading import read
from symgen.runtime.data.rows import Block
from symgen.runtime.distributions.quadrature import interval_masses, lattice_masses
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.numerics.tolerances import INTEGRAL_ERROR, MASS_ERROR, TINY
from symgen.runtime.ranges import Range

_MOST_POINTS, _RISK_PANELS, _MOST_PASSES = 2**20, 112, 5
_GRID_ERROR = 1e-4
"""How far two passes over a plane may differ, as a share of the risk."""
_MOST_ROWS_APART = 50
"""Of covariates. With more, each row gets a few draws and no integral of its own."""
_DRAWS_WITH_COVARIATES = 2000
Axis = tuple[np.ndarray, np.ndarray]
"""Points, and the width that each stands for."""


class BayesError(float):
    """A number that also says how it was found, and, if by simulation, its standard error."""

    method: str
    stderr: float

    def __new__(cls, value: float, method: str = "", stderr: float = 0.0) -> "BayesError":
        error = super().__new__(cls, value)
        error.method, error.stderr = method, float(stderr)
        return error


@np.errstate(all="ignore")
def bayes_error_of(fit: Any, given: Mapping[str, Any], draws: int, random: np.random.Generator) -> BayesError:
    kernels, categories = fit.estimator.kernels.kernels, fit.axes.categories or None
    require(
        not (kernels.observation and kernels.observation.censoring),
        "The error probability depends on how rows come to be censored, which the family does not say. For rows that "
        "are seen in full, pass these parameters to with_params of the uncensored family's classifier.",
    )
    require(
        kernels.normalised,
        "The family is declared with normalised=False, so it has no error probability. Declare the density of the "
        "data.",
    )
    sample = read(kernels, None, None, fit.member(0) | dict(given), kernels.params, categories)
    if not kernels.given:
        return _Problem(fit, []).solved(draws, random)
    rows = sample.rows.prepared(lambda *columns: columns).columns
    if (count := len(rows[0])) > _MOST_ROWS_APART:
        picks = np.arange(-(-_DRAWS_WITH_COVARIATES // count) * count) % count
        return _Problem(fit, [column[picks] for column in rows]).simulated(len(picks) * len(fit.classes), random)
    each = [_Problem(fit, [column[k : k + 1] for column in rows]).solved(draws // count, random) for k in range(count)]
    spread = np.linalg.norm([error.stderr for error in each]) / count
    return BayesError(float(np.mean(each)), max(each, key=lambda error: error.stderr).method, float(spread))


class _Problem:
    """For one row of covariates, or for a row a draw. A route returns None where it does not apply."""

    def __init__(self, fit: Any, given: list[np.ndarray]) -> None:
        self._fit, self._kernels, self._proportions, self._given = (
            fit,
            fit.estimator.kernels,
            fit.proportions,
            given,
        )
        self._loss = 1 - np.eye(len(fit.classes)) if fit.loss is None else fit.loss
        family = self._kernels.kernels
        self._params = fit.params
        self._members, self._constants = self._kernels.members(fit.params), constants_for(family, fit.known)
        layouts = [family.layouts[name] for name in family.data]
        self._shapes = [tuple(int(fit.known.get(length, length)) for length in layout.lengths) for layout in layouts]
        self._labels = {name: fit.axes.categories.get(family.layouts[name].categories or "") for name in family.columns}

    def solved(self, draws: int, random: np.random.Generator) -> BayesError:
        for route in (self._closed_form, self._on_a_line, lambda: self._on_a_grid(random)):
            if (found := route()) is not None:
                return found
        return self.simulated(draws, random)

    def simulated(self, draws: int, random: np.random.Generator) -> BayesError:
        """The mean of the pointwise risk, which varies less than a count of mistakes would."""
        count = max(draws // len(self._members), 2)
        risks = np.array([self._risk(self._logliks(self._drawn(k, count, random))) for k in range(len(self._members))])
        spread = np.sqrt(self._proportions**2 @ risks.var(axis=1, ddof=1) / count)
        return BayesError(self._proportions @ risks.mean(axis=1), "Monte Carlo", spread)

    def _drawn(self, k: int, count: int, random: np.random.Generator) -> np.ndarray:
        """From one class, with every entry of a draw in one row, and labels as their codes."""
        fit, family = self._fit, self._kernels.family
        given = {
            name: column if (labels := self._labels[name]) is None else labels[column]
            for name, column in zip(family.kernels.given, self._given, strict=True)
        }
        drawn = family.sample(count, seed=random, categories=fit.axes.categories or None, values=fit.member(k) | given)
        columns = drawn if isinstance(drawn, dict) else {family.kernels.data[0]: drawn}
        coded = [
            column if (labels := self._labels[name]) is None else np.argmax(column[..., None] == labels, axis=-1)
            for name, column in columns.items()
        ]
        return np.hstack([column.reshape(count, -1) for column in coded]).astype(float)

    def _logliks(self, points: np.ndarray) -> np.ndarray:
        parts = np.split(points, np.cumsum([np.prod(shape, dtype=int) for shape in self._shapes])[:-1], axis=1)
        columns = [
            part.reshape(len(points), *shape).astype(float if labels is None else np.intp)
            for part, shape, labels in zip(parts, self._shapes, self._labels.values(), strict=False)
        ]
        columns += [np.broadcast_to(column, (len(points), *column.shape[1:])) for column in self._given]
        # With the support always tested, as these points are not checked rows.
        kernels, block = replace(self._kernels, moving_support=True), Block(columns, None, len(points), 0, None)
        logliks = log_densities(kernels, self._members, self._constants, block)
        if constraints := kernels.kernels.data_constraints:
            for holds in constraints(*columns, *self._constants).values():
                logliks[:, ~holds.reshape(len(points), -1).all(axis=1)] = -np.inf
        return np.where(np.isnan(logliks), -np.inf, logliks)

    def _risks(self, logliks: np.ndarray) -> np.ndarray:
        """The expected loss of each decision at each point."""
        return np.nan_to_num(self._loss.T @ special.softmax(logliks + np.log(self._proportions)[:, None], axis=0))

    def _risk(self, logliks: np.ndarray) -> np.ndarray:
        return np.asarray(self._risks(logliks).min(axis=0))

    def _ranges(self, member: Any) -> list[Range]:
        """Of each entry of the data."""
        blanks = [np.zeros((1, *shape)) for shape in self._shapes]
        supports = self._kernels.kernels.support(*blanks, *self._given, *member, *self._constants)
        return [
            allowed.at((0, *place), (1, *shape)) if labels is None else Range(0, len(labels) - 1, "[]", 1)
            for allowed, shape, labels in zip(supports, self._shapes, self._labels.values(), strict=False)
            for place in np.ndindex(shape)
        ]

    def _closed_form(self) -> BayesError | None:
        """Two quadratic log-densities of one curvature differ by a linear form, which is itself normal."""
        separated = self._kernels.separated
        if len(self._members) != 2 or not (self._kernels.quadratic and separated and len(separated.squares) == 1):
            return None
        ((gradients, curves),) = stacked_coefficients(self._kernels, self._params, self._constants, self._shapes)
        stakes = self._proportions * (self._loss[[0, 1], [1, 0]] - np.diagonal(self._loss))
        if not (curves[0] == curves[1]).all() or not (stakes > 0).all():
            return None
        curve, weights = curves[0] if curves.ndim == 3 else np.diag(curves[0]), gradients[0] - gradients[1]
        if not (np.diagonal(curve) < 0).all():  # The statistic is then the square itself, which is not normal.
            return None
        if not (distance := np.sqrt(-weights @ np.linalg.solve(2 * curve, weights))) > 0:
            return None
        shift = np.log(stakes[0] / stakes[1]) / distance
        wrong = special.ndtr([-distance / 2 - shift, -distance / 2 + shift])
        return BayesError(stakes @ wrong + self._proportions @ np.diagonal(self._loss), "closed form")

    def _on_a_line(self) -> BayesError | None:
        """On the points that any one class needs, with a panel's end wherever the decision changes."""
        if self._shapes != [()]:
            return None
        marks = []
        for k, member in enumerate(self._members):
            (allowed,) = self._ranges(member)

            def log_density(points: np.ndarray, k: int = k) -> np.ndarray:
                return self._logliks(points.reshape(-1, 1))[k].reshape(points.shape)

            ends = (allowed.low, allowed.high)
            found = (
                lattice_masses(log_density, *ends, allowed.step)
                if allowed.step
                else interval_masses(log_density, *ends)
            )
            marks += [found.points[found.masses > TINY], np.extract(np.isfinite(ends), ends)]
        if not len(edges := np.unique(np.concatenate(marks))):
            return None
        if allowed.step:
            return self._summed([(edges, np.ones(len(edges)))], "exact sum", 1e-9)

        def decided(points: np.ndarray) -> np.ndarray:
            return np.asarray(self._risks(self._logliks(points[:, None])).argmin(axis=0))

        changes = np.flatnonzero(np.diff(decided(edges)))
        low, high = edges[changes], edges[changes + 1]
        for _ in range(40 if len(changes) else 0):
            same = decided(middle := low / 2 + high / 2) == decided(low)
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        return self._summed([_gauss_panels(np.union1d(edges, low))], "quadrature", INTEGRAL_ERROR)

    def _on_a_grid(self, random: np.random.Generator) -> BayesError | None:
        """Every point of a lattice, or panels in two dimensions."""
        ranges = self._ranges(self._members[0])
        discrete = all(allowed.step for allowed in ranges)
        if self._kernels.moving_support or len(ranges) > (20 if discrete else 2):
            return None
        seen = np.sinh(np.linspace(-6, 6, 400))[:, None].repeat(len(ranges), axis=1)
        if not all(allowed.step and allowed.high - allowed.low < 50 for allowed in ranges):
            with suppress(SymgenError):  # Then moderate values must do.
                seen = np.vstack([self._drawn(k, 2000, random) for k in range(len(self._members))])
        # The risk may lie between the classes, so each pass puts panels where the last one found it.
        further, last = [np.linspace(column.min(), column.max(), _RISK_PANELS) for column in seen.T], np.nan
        for count in range(_MOST_PASSES):
            axes = [_axis(*own) for own in zip(ranges, seen.T, further, strict=True)]
            margins = [np.zeros(len(points)) for points, _ in axes]
            found = self._summed(axes, *(("exact sum", 1e-9) if discrete else ("quadrature", MASS_ERROR)), margins)
            if found is None or discrete or abs(found - last) <= _GRID_ERROR * abs(found):
                return found
            levels, last = np.linspace(0, 1, _RISK_PANELS - count), found
            further = [_by_risk(axis, margin, levels) for axis, margin in zip(axes, margins, strict=True)]
        return None

    def _summed(
        self, axes: list[Axis], method: str, tolerance: float, margins: Sequence[np.ndarray] = ()
    ) -> BayesError | None:
        """Over a grid, if that holds all of each class's mass. The risk at each axis's points is added to `margins`."""
        sizes, masses, total = [len(points) for points, _ in axes], np.zeros(len(self._members)), 0.0
        if (count := np.prod(sizes, dtype=float)) > _MOST_POINTS:
            return None
        for flat in np.array_split(np.arange(int(count)), 1 + int(count) // 2**14):
            places = np.unravel_index(flat, sizes)
            picked = [(points[k], widths[k]) for (points, widths), k in zip(axes, places, strict=True)]
            points, widths = np.transpose(picked, (1, 2, 0))
            logliks = self._logliks(points)
            parts = np.exp(logliks) * widths.prod(axis=1)
            risks = self._proportions @ parts * self._risk(logliks)
            masses, total = masses + parts.sum(axis=1), total + risks.sum()
            for margin, place in zip(margins, places, strict=False):
                margin += np.bincount(place, risks, len(margin))
        return BayesError(total, method) if (abs(masses - 1) < tolerance).all() else None


def _gauss_panels(edges: np.ndarray) -> Axis:
    nodes, weights = np.polynomial.legendre.leggauss(4)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()


def _by_risk(axis: Axis, risks: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Edges that are as dense as the root of the risk's density."""
    cumulative = np.cumsum(np.sqrt(abs(risks) * axis[1]))
    return np.interp((1e-4 + 0.9998 * levels) * cumulative[-1], cumulative, axis[0])


def _axis(allowed: Range, seen: np.ndarray, further: np.ndarray) -> Axis:
    """With `further` edges. Fine where values were seen, and ever coarser into the tails, or finer towards an end."""
    seen = np.clip(seen, allowed.low, allowed.high)
    if allowed.step:
        feasibility = (2 * np.ptp(seen) // allowed.step + 50) * allowed.step
        first, last = (np.round(end / allowed.step) * allowed.step for end in (seen.min(), seen.max()))
        points = np.arange(
            max(allowed.low, first - feasibility),
            min(allowed.high, last + feasibility) + allowed.step / 2,
            allowed.step,
        )
        return points, np.ones(len(points))
    inner, growth = np.quantile(seen, special.expit(np.linspace(-7, 7, 80))), 2.0 ** np.arange(-6, 24)
    tails = [
        end + (edge - end) / (1 + growth) if np.isfinite(end) else edge + np.sign(end) * np.ptp(inner) * growth
        for edge, end in ((inner[0], allowed.low), (inner[-1], allowed.high))
    ]
    return _gauss_panels(np.unique(np.concatenate([inner, np.clip(further, allowed.low, allowed.high), *tails])))
