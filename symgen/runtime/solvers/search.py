"""The global maximum of a profile log-likelihood, or the reason why there is none."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import ORDER_STATISTIC, Streamed, require_here
from symgen.runtime.errors import SymgenError
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import current_context
from symgen.runtime.solvers.newton import Climb, Peak, plain_newton
from symgen.runtime.solvers.starts import at_centres, other_hills, starting_points
from symgen.runtime.solvers.surface import Surface
from symgen.runtime.solvers.verdict import is_near, the_maximum

Anchors = Mapping[str, Callable[..., np.ndarray]]
_PILOT_ROWS = 1500
_SWEEP_ROWS = 100


def maximise(
    profile: Callable[..., Any],
    slopes: Callable[..., Any],
    ranges: Mapping[str, Range],
    rows: Rows | None = None,
    *,
    proved: bool = False,
    anchors: Anchors | None = None,
    kinked: Sequence[str] = (),
    residual: Callable[..., Any] | None = None,
    batched: bool = True,
) -> tuple[np.ndarray, float]:
    """The best point and its height.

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
    if proved and rows is None and len(ranges) == 1 and (found := plain_newton(slopes, allowed)):
        return found
    if kinked and isinstance(rows, Streamed):
        require_here(rows, ORDER_STATISTIC)
        rows = rows.in_memory
    surface, anchors = Surface(profile, slopes, ranges, rows, batched), anchors or {}
    if residual is not None:
        return _sharpened(surface, residual, anchors)
    pilot = surface.on(_PILOT_ROWS)
    peaks = _explore(pilot, proved, anchors, kinked)
    if pilot is not surface and not kinked:
        top = max(peak.height for peak in peaks)
        promising = [peak for peak in peaks if peak.height > top - 0.1]
        inner = all(peak.converged and surface.inside(peak.point) for peak in promising)
        peaks = [Climb(surface, _nearer(surface, peak.point)).run() for peak in promising] if inner else []
        if not (peaks and all(peak.converged for peak in peaks)):
            peaks = _explore(surface, proved, anchors, kinked)
    for name in kinked:
        start = max(peaks, key=lambda peak: (peak.converged, peak.height)).point
        peaks = [_best_kink(surface, start, surface.names.index(name), _anchor_values(surface, anchors)[name])]
    stated = np.array([current_context().start.get(name, np.nan) for name in ranges], float)
    if (usable := (stated > surface.low) & (stated < surface.high)).any() and not kinked:
        peaks.append(Climb(surface, np.where(usable, stated, peaks[0].point)).run())
    best = the_maximum(surface, peaks)
    return best.point, best.height


def _nearer(surface: Surface, start: np.ndarray) -> np.ndarray:
    """A climb on a larger pilot saves a step on all the rows."""
    if isinstance(surface.rows, Streamed) or not surface.rows or len(surface.rows) < 1000 * _PILOT_ROWS:
        return start
    peak = Climb(surface.on(len(surface.rows) // 100), start).run()
    return peak.point if peak.converged and surface.inside(peak.point) else start


def _sharpened(sharp: Surface, residual: Callable[..., Any], anchors: Anchors) -> tuple[np.ndarray, float]:
    """Follow the maximum while the kinks are rounded off less and less."""
    point = starting_points(sharp.on(_SWEEP_ROWS), _anchor_values(sharp, anchors))[0]
    for _ in range(40):
        unit = residual(sharp.rows, *point)
        point = Climb(sharp.softened(unit / 3), point).run().point
        if not residual(sharp.rows, *point) < unit / 2:
            break
    soft = sharp.softened(residual(sharp.rows, *point) / 10)
    starts = [point, *(peak.point for peak in _explore(soft.on(_PILOT_ROWS), False, anchors, ()) if peak.converged)]
    point = the_maximum(soft, [Climb(soft, start).run() for start in starts]).point
    for power in range(2, 13):
        point = Climb(sharp.softened(residual(sharp.rows, *point) / 10**power), point).run().point
    return point, sharp.height(point)


def _anchor_values(surface: Surface, anchors: Anchors) -> dict[str, np.ndarray]:
    rows = surface.rows.thinned(_PILOT_ROWS) if anchors and isinstance(surface.rows, Streamed) else surface.rows
    return {name: np.ravel(anchor(*rows.columns) if rows else anchor()) for name, anchor in anchors.items()}


def _explore(surface: Surface, proved: bool, anchors: Anchors, kinked: Sequence[str]) -> list[Peak]:
    if (
        proved
        and (peak := Climb(surface, surface.middle()).run()).converged
        and (len(peak.point) == 1 or surface.inside(peak.point))
    ):
        return [peak]
    coarse, values = surface.on(_SWEEP_ROWS), _anchor_values(surface, anchors)
    pinned = np.isin(surface.names, kinked)
    peaks: list[Peak] = []

    def climb_from(starts: list[np.ndarray]) -> None:
        for start in starts:
            if not any(is_near(surface, peak, start, 0.2) for peak in peaks if peak.converged):
                peak = Climb(surface, start, pinned).run()
                if not (
                    peak.converged
                    and any(is_near(surface, other, peak.point, 1e-3) for other in peaks if other.converged)
                ):
                    peaks.append(peak)

    climb_from(starting_points(coarse, values))
    if surface.inside(top := max(peaks, key=lambda peak: peak.height).point):
        climb_from(other_hills(coarse, top, values))
    if surface.rows is None:
        climb_from(at_centres(surface, top, values))
    if not proved and not kinked and len(top) > 1 and (best := max(peaks, key=lambda peak: peak.height)).converged:
        peaks += _beyond_valleys(surface, best, values)
    return peaks


def _beyond_valleys(surface: Surface, best: Peak, anchored: Collection[str]) -> Iterator[Peak]:
    """A shape may do better a hundred times further out, but only if the other coordinates move with it."""
    for k in np.flatnonzero(np.isinf(surface.high) & ~surface.circular & ~np.isin(surface.names, list(anchored))):
        held, origin = np.arange(len(best.point)) == k, surface.low[k] if surface.charted[k] else 0.0
        far = Climb(surface, np.where(held, origin + 100 * (best.point[k] - origin), best.point), held).run()
        if far.height - surface.height_noise(far.point) > best.height + 1e-9:
            yield Climb(surface, far.point).run()


def _best_kink(surface: Surface, start: np.ndarray, k: int, kinks: np.ndarray) -> Peak:
    """Try the kinks of one coordinate, coarsely and then around the best, and then the stretches beside those."""
    kinks = np.unique(kinks[(kinks > surface.low[k]) & (kinks < surface.high[k])])
    if not len(kinks):
        return Climb(surface, start).run()
    ends = [end[k] for end, closed in zip((surface.low, surface.high), surface.closed, strict=True) if closed[k]]
    kinks, pinned = np.unique([*kinks, *ends]), np.arange(len(start)) == k
    tried: dict[int, Peak] = {}
    stride = 1 if len(kinks) <= 120 else len(kinks) // 40
    waiting = set(range(0, len(kinks), stride))
    while waiting or stride > 1:
        for place in sorted(waiting, key=lambda place: abs(kinks[place] - start[k])):
            sound = [other for other, peak in tried.items() if peak.converged and surface.inside(peak.point)]
            near = tried[min(sound, key=lambda other: abs(other - place))].point if sound else start
            tried[place] = Climb(surface, np.where(pinned, kinks[place], near), pinned).run()
        leaders = sorted(tried, key=lambda place: -tried[place].height)[:5]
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
                at_kink.point, pinned * side * (0.3 if surface.charted[k] else np.ptp(kinks) / len(kinks) or 1.0)
            )
        if surface.inside(beside):
            peak = Climb(surface, beside).run()
            nearest = kinks[np.argmin(abs(kinks - peak.point[k]))]
            if not peak.converged and abs(peak.point[k] - nearest) <= 1e-4 * abs(beside[k] - at_kink.point[k]):
                # So close to a kink Newton's test can fail. Settle the smooth coordinates where the climb ended.
                peak = Climb(surface, peak.point, pinned).run()
            best = peak if peak.height > best.height + 1e-13 else best
    return best
