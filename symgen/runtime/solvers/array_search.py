"""The numerical search over arrays: as one flat vector, with a transform for each space."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain, cycle, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.data.rows import Rows
from symgen.runtime.errors import SymgenError
from symgen.runtime.numerics.linear import solve_matrix
from symgen.runtime.numerics.rounding import EPSILON, Rounded, error_part, value_part
from symgen.runtime.numerics.tolerances import FEASIBLE
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import current_context
from symgen.runtime.solvers.differenced import MOST_BY_NEWTON_ALONE, DifferencedSurface, whitening
from symgen.runtime.solvers.hints import NO_HINTS, Hints
from symgen.runtime.solvers.multistart import Multistart
from symgen.runtime.solvers.plain import proved_maximum
from symgen.runtime.solvers.predictors import Narrowed
from symgen.runtime.solvers.proximal import proximal_maximum
from symgen.runtime.solvers.surface import Surface
from symgen.runtime.solvers.survey import note_maxima, surveyed
from symgen.runtime.solvers.verdict import report_ties, the_maximum, unless_levelled_off
from symgen.runtime.solvers.wide import wide_maximum

_RANDOM_STARTS = 4
_ARRAY_PILOT_ROWS = 2000


class Unknown(NamedTuple):
    allowed: Range
    shape: tuple[int, ...]
    centre: Any = None
    """A value that puts it in the middle of the data."""
    excesses: Callable[[np.ndarray], Sequence[Any]] | None = None
    """Linear functions of it that must be zero."""
    kink: tuple[Any, Any] | None = None
    """A centre and a slope: the objective is the profile less slope * |entry - centre|."""


class Penalty(NamedTuple):
    """The terms of an objective that hold no row."""

    gradient: Callable[..., Sequence[Any]]
    is_quadratic: bool


@lru_cache(8)
def _entry_names(name: str, places: Sequence[tuple[int, ...]]) -> list[str]:
    return [f"{name}{list(place) or ''}" for place in places]


class ArrayCoordinates:
    """A simplex is free weights over their total, and a definite matrix is L L^T with L triangular."""

    def __init__(self, name: str, unknown: Unknown) -> None:
        self.allowed, self.shape, self.centre = unknown.allowed, unknown.shape, unknown.centre
        places = [k for k in product(*map(range, self.shape)) if not self.allowed.definite or k[0] >= k[1]]
        is_uniform = not (self.allowed.definite or np.ndim(self.allowed.low) or np.ndim(self.allowed.high))
        ranges = [self._range(places[0])] * len(places) if is_uniform else map(self._range, places)
        self.ranges = dict(zip(_entry_names(name, tuple(places)), ranges, strict=True))
        self._lower = tuple(np.transpose(places)) if self.allowed.definite else ...

    def _range(self, place: tuple[int, ...]) -> Range:
        if self.allowed.definite:
            return Range(0) if place[0] == place[1] else Range()
        if self.allowed.simplex:
            return Range(0, np.inf, "[)")
        is_uniform = np.isscalar(self.allowed.low) and np.isscalar(self.allowed.high)
        return self.allowed if is_uniform else self.allowed.at(place, self.shape)

    def _array(self, point: np.ndarray) -> np.ndarray:
        if not self.allowed.definite:
            return point.reshape(self.shape)
        array = np.zeros(self.shape)
        array[self._lower] = point
        return array

    def value(self, point: np.ndarray) -> Any:
        array = self._array(point)
        if self.allowed.definite:
            return array @ array.T
        return array / array.sum(axis=-1, keepdims=True) if self.allowed.simplex else array[()]

    def coordinates(self, value: Any) -> np.ndarray:
        """NaN where the value is None."""
        if value is None:
            return np.full(len(self.ranges), np.nan)
        value = np.linalg.cholesky(value) if self.allowed.definite else np.asarray(value)
        return np.ravel((value * self.shape[-1] if self.allowed.simplex else value)[self._lower])

    def penalty(self, point: np.ndarray) -> float:
        """It settles the total of a simplex's weights, which the likelihood ignores."""
        return float(np.sum((self._array(point).mean(axis=-1) - 1) ** 2) / 2)

    def pulled_back(self, point: np.ndarray, gradient: Any) -> np.ndarray:
        array, gradient = self._array(point), gradient + np.zeros(self.shape)
        if self.allowed.definite:
            gradient = (gradient + gradient.T) @ array
        elif self.allowed.simplex:
            total, fractions = array.sum(axis=-1, keepdims=True), self.value(point)
            level = np.sum(np.where(fractions > 0, gradient * fractions, 0), axis=-1, keepdims=True)
            gradient = (gradient - level) / total - (total / self.shape[-1] - 1) / self.shape[-1]
        return np.asarray(gradient)[self._lower].ravel()

    def along(self, derivatives: np.ndarray) -> np.ndarray:
        """Derivatives in the entries, along the first axis, as those in coordinates that are linear in them."""
        return derivatives


class PlaneCoordinates(ArrayCoordinates):
    """Under linear constraints some entries are the coordinates, and the others follow from them."""

    def __init__(self, name: str, unknown: Unknown, excesses: Callable[[np.ndarray], Sequence[Any]]) -> None:
        super().__init__(name, unknown._replace(centre=None))

        def excess(entries: np.ndarray) -> np.ndarray:
            return np.concatenate([np.ravel(part) for part in excesses(entries.reshape(self.shape))])

        units = np.eye(len(self.ranges))
        # A long step keeps the digits of the gradients, however large the constant is.
        constant = excess(0 * units[0])
        reach = 2.0 ** np.ceil(np.log2(1 + abs(constant).max()))
        gradients = np.transpose([(excess(reach * unit) - constant) / reach for unit in units])
        turn, upper, order = linalg.qr(gradients, mode="economic", pivoting=True, check_finite=False)
        rank = np.count_nonzero(abs(upper.diagonal()) > EPSILON * max(gradients.shape) * abs(upper[0, 0]))
        tied, free = order[:rank], np.sort(order[rank:])
        targets = -turn[:, :rank].T @ np.column_stack([constant, gradients[:, free]])
        following = linalg.solve_triangular(upper[:rank, :rank], targets, check_finite=False)
        self._tied, self._free, self._origin, self._following = tied, free, following[:, 0], following[:, 1:]
        if abs(excess(self.value(np.zeros(len(free))))).max() > FEASIBLE * reach:
            raise SymgenError(f"No value of {name} meets its constraints. Check them, and the known values in them.")
        self.ranges = dict.fromkeys(map(list(self.ranges).__getitem__, free.tolist()), Range())

    def value(self, point: np.ndarray) -> Any:
        entries = np.empty(math.prod(self.shape))
        entries[self._free], entries[self._tied] = point, self._origin + self._following @ point
        return entries.reshape(self.shape)

    def coordinates(self, value: Any) -> np.ndarray:
        return super().coordinates(None) if value is None else np.ravel(value)[self._free]

    def pulled_back(self, point: np.ndarray, gradient: Any) -> np.ndarray:
        return self.along(np.ravel(gradient + np.zeros(self.shape)))

    def along(self, derivatives: np.ndarray) -> np.ndarray:
        return derivatives[self._free] + self._following.T @ derivatives[self._tied]


def maximise_arrays(
    profile: Callable[..., Any],
    gradient: Callable[..., Sequence[Any]],
    unknowns: Mapping[str, Unknown],
    rows: Rows | None = None,
    *,
    proved: bool = False,
    hints: Hints = NO_HINTS,
    second_order: Callable[..., tuple[np.ndarray, np.ndarray]] | None = None,
    penalty: Penalty | None = None,
) -> tuple[list[Any], float]:
    """`proved` says that any stationary point is the maximum.

    `second_order` gives the gradient and the Hessian of all but the `penalty`, in the unknowns' entries and then in any
    numbers that the profile solves for.
    """
    if proved and penalty and (found := wide_maximum(profile, gradient, unknowns, rows, second_order, penalty)):
        return found
    transforms = [
        PlaneCoordinates(name, u, u.excesses) if u.excesses else ArrayCoordinates(name, u)
        for name, u in unknowns.items()
    ]
    if not any(transform.ranges for transform in transforms):
        settled = [transform.value(np.empty(0)) for transform in transforms]
        return settled, float(profile(rows, *settled))
    spans = [slice(*ends) for ends in pairwise([0, *accumulate(len(transform.ranges) for transform in transforms)])]
    pieces = list(zip(transforms, spans, strict=True))
    simplexes = [(own, span) for own, span in pieces if own.allowed.simplex]

    def numbers(point: Any) -> np.ndarray:
        return np.array([*map(value_part, point)] if isinstance(point[0], Rounded) else point)

    def arguments(point: Any) -> list[Any]:
        vector = numbers(point)
        values = [transform.value(vector[span]) for transform, span in pieces]
        return list(map(Rounded, values)) if isinstance(point[0], Rounded) else values

    def loglik(rows: Rows | None, *point: Any) -> Any:
        return profile(rows, *arguments(point)) - sum(own.penalty(numbers(point)[span]) for own, span in simplexes)

    def grad(rows: Rows | None, point: Any, part_of: Callable[[Any], Any] = value_part) -> np.ndarray:
        vector, parts = numbers(point), zip(pieces, gradient(rows, *arguments(point)), strict=True)
        return np.concatenate([own.pulled_back(vector[span], part_of(whole)) for (own, span), whole in parts])

    def grad_noise(rows: Rows | None, point: Any) -> np.ndarray:
        return abs(grad(rows, point, error_part))

    ranges = {name: allowed for transform in transforms for name, allowed in transform.ranges.items()}
    exact = second_order and _ExactDerivatives(second_order, penalty, transforms, arguments)
    surface = DifferencedSurface(loglik, grad, grad_noise, ranges, rows, hints.domain(arguments), exact)
    if any(unknown.kink for unknown in unknowns.values()):
        kinks = [[np.ravel(part + np.zeros(u.shape)) for part in u.kink or (0, 0)] for u in unknowns.values()]
        centres, slopes = np.hstack(kinks)
        can_narrow = exact and rows is not None and all(u.shape or not u.kink for u in unknowns.values())
        point, objective = proximal_maximum(surface, centres, slopes, exact if can_narrow else None)
        return arguments(point), objective
    start = hints.start()
    stated, first = np.full(len(ranges), np.nan), surface.middle()
    if start:
        parts = (own.coordinates(start.get(name)) for name, own in zip(unknowns, transforms, strict=True))
        stated = surface.allowed(np.concatenate([*parts]))
    for transform, span in pieces:
        if transform.centre is not None and transform.allowed.contains(transform.centre).all():
            first[span] = np.ravel(transform.centre)
    point, objective = _array_maximum(surface, first, stated, proved, hints)
    best = arguments(point)
    return best, float(profile(rows, *best)) if simplexes or hints.margins or current_context().refusal else objective


class _ExactDerivatives:
    """The gradient and the Hessian in the coordinates."""

    def __init__(
        self,
        second_order: Callable[..., tuple[np.ndarray, np.ndarray]],
        penalty: Penalty | None,
        transforms: Sequence[ArrayCoordinates],
        arguments: Callable[[Any], list[Any]],
    ) -> None:
        self._second_order, self._penalty, self._transforms = second_order, penalty, transforms
        self._arguments, self._curvature = arguments, np.empty(0)
        self._ends = [0, *accumulate(math.prod(transform.shape) for transform in transforms)]

    def __call__(self, rows: Rows, point: np.ndarray, is_wanted: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """In all of them, or in those that are wanted, if the coordinates are the entries."""
        count, wanted = (self._ends[-1], ...) if is_wanted is None else (np.count_nonzero(is_wanted), is_wanted)
        gradient, hessian = self._second_order(
            rows if is_wanted is None else Narrowed(rows, is_wanted), *self._arguments(point)
        )
        if len(gradient) > count:  # A profile's Hessian is a Schur complement.
            tied = hessian[count:, :count]
            gradient, hessian = (
                gradient[:count],
                hessian[:count, :count] - tied.T @ solve_matrix(hessian[count:, count:], tied),
            )
        if count > len(point):
            gradient, hessian = self._along(gradient), self._along(self._along(hessian).T)
        if self._penalty is None:
            return gradient, hessian
        own = self._of_penalty(point)
        if not (self._penalty.is_quadratic and len(self._curvature)):
            steps = abs(point) + 1 if self._penalty.is_quadratic else 1e-7 * (abs(point) + (point == 0))
            diagonal, mixed = (self._of_penalty(point + steps) - own) / steps, steps * np.cos(np.arange(len(point)))
            if (abs(self._of_penalty(point + mixed) - own - diagonal * mixed) <= 1e-5 * abs(diagonal) * steps).all():
                self._curvature = diagonal  # It has a term for each entry.
            else:
                changes = np.array([self._of_penalty(point + step) - own for step in np.diag(steps)]) / steps[:, None]
                self._curvature = (changes + changes.T) / 2
        curvature = self._curvature[wanted]
        return gradient + own[wanted], hessian + (np.diag(curvature) if curvature.ndim == 1 else curvature[:, wanted])

    def _along(self, derivatives: np.ndarray) -> np.ndarray:
        parts = zip(self._transforms, pairwise(self._ends), strict=True)
        return np.concatenate([transform.along(derivatives[start:end]) for transform, (start, end) in parts])

    def _of_penalty(self, point: np.ndarray) -> np.ndarray:
        assert self._penalty
        parts = zip(self._transforms, self._penalty.gradient(*self._arguments(point)), strict=True)
        return np.concatenate(
            [transform.along(np.ravel(part + np.zeros(transform.shape))) for transform, part in parts]
        )


@surveyed
def _array_maximum(
    surface: Surface, first: np.ndarray, stated: np.ndarray, proved: bool, hints: Hints
) -> tuple[np.ndarray, float]:
    if current_context().warm:
        optimum = Multistart(surface).ascended(np.where(np.isnan(stated), first, stated))
        if report_ties(surface, optimum) or optimum.converged:
            return optimum.point, optimum.loglik
    pilot = surface if hints.frequencies else surface.on(max(_ARRAY_PILOT_ROWS, 50 * len(first)))
    if proved and len(first) <= MOST_BY_NEWTON_ALONE and (found := proved_maximum(surface, pilot, first)):
        return found.point, found.loglik
    search = _explore_arrays(pilot, first, stated, proved, hints)
    optima = search.optima
    if pilot is not surface and not (optima := search.on_all_rows(surface)):
        optima = (search := _explore_arrays(surface, first, stated, proved, hints)).optima
    optima = [unless_levelled_off(surface, optimum) for optimum in optima] if proved else optima
    note_maxima([] if proved else search.optima)
    report_ties(surface, max(optima, key=lambda optimum: optimum.loglik))
    best = the_maximum(surface, optima, 0 if proved else search.tried, hints.powers(surface))
    return best.point, best.loglik


def _explore_arrays(surface: Surface, first: np.ndarray, stated: np.ndarray, proved: bool, hints: Hints) -> Multistart:
    search = Multistart(surface)
    search.ascend_from([first := _with_a_likelihood(surface, first)])
    if not (proved and search.best.converged):
        for scan in hints.scans(surface):
            scan.run(search, [first] * 4, stated)
        search.ascend_from_stated(stated)
        search.confirm(_random_starts(search, first, hints), at_least=_RANDOM_STARTS)
    return search


def _with_a_likelihood(surface: Surface, first: np.ndarray) -> np.ndarray:
    """At zero a formula may divide by a predictor, or take its logarithm."""
    if surface.loglik(first) > -np.inf:
        return first
    count, random, pilot = len(first), np.random.default_rng(0), surface.on(200)
    sparse = random.normal(size=(300, count)) * (random.random((300, count)) < 2 / count)
    plain = np.vstack([np.eye(count), -np.eye(count), np.ones((1, count)), -np.ones((1, count))])
    for length, ways in product((1, 1e-2, 1e2, 1e-5, 1e5), (plain, sparse)):
        for point in sorted(surface.moved(first, length * ways), key=pilot.loglik, reverse=True)[:5]:
            if surface.loglik(point) > -np.inf:
                return point
    return first


def _random_starts(search: Multistart, first: np.ndarray, hints: Hints) -> Iterator[np.ndarray]:
    """Ever further from the best maximum, in its own standard deviations, or else from the first start."""
    surface, random, sizes = search.surface, np.random.default_rng(0), hints.sizes()
    centre = axes = np.empty(0)
    for spread in chain([2] * _RANDOM_STARTS, cycle([4, 2, 8])):
        best = search.best
        origin = best.point if best.converged and surface.inside(best.point) else first
        if origin is not centre:
            centre, axes = origin, whitening(search.hessian_at(origin))
        step = axes @ random.normal(size=len(first)) * spread / math.sqrt(len(first))
        step = np.where(surface.transformed, random.normal(size=len(first)) * spread / math.sqrt(len(first)), step)
        start = surface.moved(origin, step)
        for name, size in sizes.items():
            if len(size) and not surface.two_sided[k := surface.names.index(name)]:
                drawn = surface.allowed(np.full(len(first), size[random.integers(len(size))]))[k]
                start[k] = start[k] if np.isnan(drawn) else drawn
        for _ in range(8):
            if surface.loglik(start) > -np.inf:
                break
            start = (origin + start) / 2
        yield start
