"""The global maximum of a profile log-likelihood, or the reason why there is none."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import ORDER_STATISTIC, Streamed, require_here
from symgen.runtime.errors import SymgenError
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING, LOGLIK_TIE
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import current_context
from symgen.runtime.solvers.hints import NO_HINTS, Hints
from symgen.runtime.solvers.multistart import PILOT_ROWS_OF_A_SEARCH, Multistart
from symgen.runtime.solvers.newton import NewtonAscent, Optimum, plain_newton
from symgen.runtime.solvers.plain import ascent
from symgen.runtime.solvers.starts import at_centres, central_point, further_starts, other_modes, starting_points
from symgen.runtime.solvers.surface import Surface
from symgen.runtime.solvers.survey import note_maxima, surveyed
from symgen.runtime.solvers.verdict import the_maximum

Anchors = Mapping[str, Callable[..., np.ndarray]]
_SWEEP_ROWS = 100


@surveyed
def maximise(
    profile: Callable[..., Any],
    gradients: Callable[..., Any],
    ranges: Mapping[str, Range],
    rows: Rows | None = None,
    *,
    proved: bool = False,
    anchors: Anchors | None = None,
    kinked: Sequence[str] = (),
    residual: Callable[..., Any] | None = None,
    batched: bool = True,
    hints: Hints = NO_HINTS,
) -> tuple[np.ndarray, float]:
    """The best point and its objective.

    `proved` says that any stationary point is the maximum. `anchors` gives, for a coordinate, the value at which
    each row or group sits at its centre; for the `kinked` coordinates those are where the surface has kinks. Kinks that
    move with several coordinates are rounded off instead: the functions then take a `softness`, and `residual`
    gives its natural unit.
    """
    for name, allowed in ranges.items():
        if not allowed.low < allowed.high:
            raise SymgenError(
                f"No estimate exists: the data leave {name} no room in {allowed}. Check the data, or fix {name}."
            )
    is_quick = rows is None or (type(rows) is Rows and len(rows) <= 2 * PILOT_ROWS_OF_A_SEARCH and not hints.margins)
    is_smooth = proved and not kinked and residual is None
    if is_quick and is_smooth and (found := plain_newton(gradients, ranges.values(), rows)):
        return found
    if kinked and isinstance(rows, Streamed):
        require_here(rows, ORDER_STATISTIC)
        rows = rows.in_memory
    surface, anchors = Surface(profile, gradients, ranges, rows, batched, hints.domain()), anchors or {}
    start = hints.start()
    stated = surface.allowed(np.array([start.get(name, np.nan) for name in ranges], float))
    if residual is not None:
        return _sharpened(surface, residual, anchors, hints, stated)
    if current_context().warm and not kinked and surface.inside(stated):
        optimum = ascent(surface, stated)
        if optimum.converged and surface.inside(optimum.point):
            return optimum.point, optimum.loglik
    pilot = surface if hints.frequencies else surface.on(PILOT_ROWS_OF_A_SEARCH)
    search = _explore(pilot, proved, anchors, kinked, hints, stated)
    optima = search.optima
    if pilot is not surface and not kinked and not (optima := search.on_all_rows(surface)):
        optima = (search := _explore(surface, proved, anchors, kinked, hints, stated)).optima
    note_maxima([] if proved else search.optima)
    for name in kinked:
        first = max(optima, key=lambda optimum: (optimum.converged, optimum.loglik)).point
        optima = [_best_kink(surface, first, surface.names.index(name), _anchor_values(surface, anchors)[name])]
    best = the_maximum(surface, optima, 0 if proved or kinked else search.tried, hints.powers(surface))
    return best.point, best.loglik


def _sharpened(
    sharp: Surface, residual: Callable[..., Any], anchors: Anchors, hints: Hints, stated: np.ndarray
) -> tuple[np.ndarray, float]:
    """Follow the maximum while the kinks are rounded off less and less."""
    point = starting_points(sharp.on(_SWEEP_ROWS), _anchor_values(sharp, anchors))[0]
    for _ in range(40):
        unit = np.mean(residual(sharp.rows, *point))
        point = NewtonAscent(sharp.softened(unit / 3), point).run().point
        if not np.mean(residual(sharp.rows, *point)) < unit / 2:
            break
    soft = sharp.softened(np.mean(residual(sharp.rows, *point)) / 10)
    search = _explore(soft.on(PILOT_ROWS_OF_A_SEARCH), False, anchors, (), hints, stated)
    note_maxima(search.optima)
    optima = [replace(NewtonAscent(soft, p.point).run(), starts=p.starts) for p in search.optima if p.converged]
    point = the_maximum(soft, [NewtonAscent(soft, point).run(), *optima], search.tried + 1, hints.powers(soft)).point
    for power in range(2, 13):
        point = NewtonAscent(sharp.softened(np.mean(residual(sharp.rows, *point)) / 10**power), point).run().point
    return point, sharp.loglik(point)


def _anchor_values(surface: Surface, anchors: Anchors) -> dict[str, np.ndarray]:
    rows = surface.rows
    rows = rows.thinned(PILOT_ROWS_OF_A_SEARCH) if anchors and isinstance(rows, Streamed) else rows
    return {name: np.ravel(anchor(*rows.columns) if rows else anchor()) for name, anchor in anchors.items()}


def _explore(
    surface: Surface, proved: bool, anchors: Anchors, kinked: Sequence[str], hints: Hints, stated: np.ndarray
) -> Multistart:
    search = Multistart(surface, np.isin(surface.names, kinked) if kinked else None, hints.limits())
    values = _anchor_values(surface, anchors)
    if proved:
        optimum = ascent(surface, surface.middle() if kinked else central_point(surface, values))
        if optimum.converged and (len(optimum.point) == 1 or surface.inside(optimum.point)):
            search.add(optimum)
            return search
    coarse, sizes = surface.on(_SWEEP_ROWS), hints.sizes()
    search.ascend_from(first := starting_points(coarse, values))
    further = further_starts(coarse, first[0], values, sizes)
    for scan in hints.scans(surface):
        scan.run(search, list(islice(further, 4)), stated)
    search.ascend_from_stated(stated)
    if surface.inside(top := search.best.point):
        search.ascend_from(other_modes(coarse, top, values))
    if surface.rows is None:
        search.ascend_from(at_centres(surface, top, values))
    if not proved and not kinked and len(top) > 1 and search.best.converged:
        for optimum in _beyond_valleys(surface, search.best, values):
            search.add(optimum)
    if len(top) > 1 and not (proved and search.best.converged):
        search.confirm(further, at_least=2 * len(top) if sizes and not hints.frequencies else 0)
    elif not search.best.converged:
        search.ascend_from([surface.middle(), *islice(further, 2 if sizes else 0)])
    return search


def _beyond_valleys(surface: Surface, best: Optimum, anchored: Collection[str]) -> Iterator[Optimum]:
    """A shape may do better a hundred times further out, but only if the other coordinates move with it."""
    for k in np.flatnonzero(np.isinf(surface.high) & ~surface.circular & ~np.isin(surface.names, list(anchored))):
        held, origin = np.arange(len(best.point)) == k, surface.low[k] if surface.transformed[k] else 0.0
        start = np.where(held, origin + 100 * (best.point[k] - origin), best.point)
        far = NewtonAscent(surface, start, held).run(to_beat=best.loglik)
        if far.loglik - far.converged * surface.loglik_noise(far.point) > best.loglik + LOGLIK_TIE:
            yield NewtonAscent(surface, far.point).run()


def _best_kink(surface: Surface, start: np.ndarray, k: int, kinks: np.ndarray) -> Optimum:
    """Try the kinks of one coordinate, coarsely and then around the best, and then the stretches beside those."""
    kinks = np.unique(kinks[(kinks > surface.low[k]) & (kinks < surface.high[k])])
    if not len(kinks):
        return NewtonAscent(surface, start).run()
    ends = [end[k] for end, closed in zip((surface.low, surface.high), surface.closed, strict=True) if closed[k]]
    kinks, pinned = np.unique([*kinks, *ends]), np.arange(len(start)) == k
    tried: dict[int, Optimum] = {}
    stride = 1 if len(kinks) <= 120 else len(kinks) // 40
    waiting = set(range(0, len(kinks), stride))
    while waiting or stride > 1:
        for place in sorted(waiting, key=lambda place: abs(kinks[place] - start[k])):
            sound = [other for other, optimum in tried.items() if optimum.converged and surface.inside(optimum.point)]
            near = tried[min(sound, key=lambda other: abs(other - place))].point if sound else start
            tried[place] = NewtonAscent(surface, np.where(pinned, kinks[place], near), pinned).run()
        leaders = sorted(tried, key=lambda place: -tried[place].loglik)[:5]
        stride = max(1, stride // 4)
        waiting = {
            p + j * stride for p in leaders for j in range(-4, 5) if 0 <= p + j * stride < len(kinks)
        } - tried.keys()
    best = at_kink = tried[leaders[0]]
    for side in (-1, 1):
        if 0 <= leaders[0] + side < len(kinks):
            beside = np.where(pinned, (kinks[leaders[0] + side] + at_kink.point[k]) / 2, at_kink.point)
        else:
            beside = surface.moved(
                at_kink.point, pinned * side * (0.3 if surface.transformed[k] else np.ptp(kinks) / len(kinks) or 1.0)
            )
        if surface.low[k] < beside[k] < surface.high[k]:
            optimum = NewtonAscent(surface, beside).run()
            nearest = kinks[np.argmin(abs(kinks - optimum.point[k]))]
            if not optimum.converged and abs(optimum.point[k] - nearest) <= 1e-4 * abs(beside[k] - at_kink.point[k]):
                # So close to a kink Newton's test can fail. Settle the smooth coordinates where the ascent ended.
                optimum = NewtonAscent(surface, optimum.point, pinned).run()
            best = optimum if optimum.loglik > best.loglik + LOGLIK_ROUNDING else best
    return best
