"""The global maximum of a profile log-likelihood, or the reason why there is none."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import ORDER_STATISTIC, Streamed, require_here
from symgen.runtime.errors import SymgenError, listed, number
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.newton import Climb, Peak, plain_newton
from symgen.runtime.solvers.starts import other_hills, starting_points
from symgen.runtime.solvers.surface import Surface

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
    each row sits at its centre; for the `kinked` coordinates those are where the surface has kinks. Kinks that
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
    return {name: anchor(*rows.columns) for name, anchor in anchors.items() if rows}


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
            if not any(_is_near(surface, peak, start, 0.2) for peak in peaks if peak.converged):
                peak = Climb(surface, start, pinned).run()
                if not (
                    peak.converged
                    and any(_is_near(surface, other, peak.point, 1e-3) for other in peaks if other.converged)
                ):
                    peaks.append(peak)

    climb_from(starting_points(coarse, values))
    if surface.inside(top := max(peaks, key=lambda peak: peak.height).point):
        climb_from(other_hills(coarse, top, values))
    return peaks


def _is_near(surface: Surface, peak: Peak, point: np.ndarray, widths: float) -> bool:
    apart = np.where(surface.circular, np.sin((point - peak.point) / 2) * 2, point - peak.point)
    return bool((abs(apart) <= widths * peak.width + 1e-15 * abs(point)).all())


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


def the_maximum(surface: Surface, peaks: list[Peak]) -> Peak:
    ranked = sorted(peaks, key=lambda peak: -peak.height)
    found = [peak for peak in ranked if peak.converged]
    if not found or ranked[0].height > found[0].height + 1e-9 * (1 + abs(found[0].height)):
        raise SymgenError(_why_not(surface, ranked[0]))
    best = found[0]
    for rival in found[1:]:
        if rival.height > best.height - 1e-12 * (1 + abs(best.height)) and not _is_near(
            surface, best, rival.point, 1e-3
        ):
            raise SymgenError(
                f"There is no unique maximum: the likelihood is as high at {_place(surface, best)} as at "
                f"{_place(surface, rival)}. Narrow the parameters' spaces to choose between them, or add data."
            )
    return best


def _place(surface: Surface, peak: Peak, shown: Any = None) -> str:
    shown = range(len(peak.point)) if shown is None else shown
    return ", ".join(f"{surface.names[k]} = {peak.point[k]:.6g}" for k in shown)


def _why_not(surface: Surface, peak: Peak) -> str:
    if peak.height == -np.inf:
        return (
            f"No estimate was found: the likelihood is zero or undefined at every value of {listed(surface.names)} "
            "that was tried. Check the data for rows that the family does not allow, or change their units."
        )
    sizes = surface.stretch(peak.point)[0]
    is_ordinary = not peak.stride.any() and (sizes > 1e-12).all() and (np.maximum(sizes, abs(peak.point)) < 1e12).all()
    if is_ordinary and surface.inside(peak.point) and not np.isfinite(surface.slopes(peak.point)[1]).all():
        return (
            f"No estimate was found: at {_place(surface, peak)} the likelihood has no finite slope to follow. Check "
            "for rows at which the formula divides by zero or takes the logarithm of zero, and write those as a case."
        )
    speed = abs(peak.heading)
    running = np.flatnonzero((speed >= 0.3 * speed.max()) & (speed > 0))
    moves = []
    for k in running:
        end = surface.high[k] if peak.heading[k] > 0 else surface.low[k]
        way = f"approaches {number(end)}" if np.isfinite(end) else f"{'grows' if end > 0 else 'falls'} without bound"
        moves.append(f"{surface.names[k]} {way}")
    names = listed([surface.names[k] for k in running] or surface.names, "or")
    if not moves or speed.max() < 5e-4:
        return (
            f"No estimate was found: near {_place(surface, peak)} the likelihood is flat to within rounding, "
            f"so the data do not settle {names}. Fix {names}, or add data."
        )
    return (
        f"No estimate exists: the likelihood keeps rising as {listed(moves)}, as far as floating point can follow "
        f"it (to {_place(surface, peak, running[:6])}). Fix {names}, bound its space, or use the family that this "
        "limit gives."
    )
