"""Profile likelihoods: where one falls to a level, and the law that sets the level."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from symgen.runtime.uncertainty.ascent import Ascent, Crest
from symgen.runtime.uncertainty.curvature import Curvature
from symgen.runtime.uncertainty.likelihood import Entries


class Probe(NamedTuple):
    distance: float
    """From the estimate, on the chart."""
    depth: float
    """The drop, or its root: whichever grows about as the distance does."""
    crest: Crest


def edge_tail(curvature: Curvature, k: int, drop: float) -> float:
    """The chance of a greater drop at the true value of an entry that edges of the support decide.

    The sample misses each edge by an independent exponential amount of log-likelihood, and the entry's error is a
    sum of those. Each other parameter that is tied to it uses up one row.
    """
    sizes = curvature.by_edges[k]
    sizes = sizes[abs(sizes) > 1e-6 * abs(sizes).max()]
    sizes = sizes * (1 + 1e-5 * np.arange(len(sizes)))  # The partial fractions need them distinct.
    fractions = [np.prod(size / (size - np.delete(sizes, j))) for j, size in enumerate(sizes)]
    cheapest = np.where(sizes > 0, sizes.max(), sizes.min())
    entries = curvature.entries
    own = next(places for places in entries.places if np.any(places == k))
    others = len(entries.places) - 1 if own.ndim else len(entries.point) - 1
    rows = max(entries.likelihood.n - others, 0.5) / entries.likelihood.n
    return float(np.dot(fractions, np.exp(-drop * rows * cheapest / sizes)))


def drop_shape(entries: Entries, held: np.ndarray, df: int) -> float:
    """Of the drop's gamma distribution. Where a density falls to zero as t^a, it goes from the chi-square's 1/2 to
    the exponential's 1 as a goes from 1/2 to 0. The straight line between them errs on the wide side."""
    return df / 2 + float(np.maximum(0.5 - entries.powers[held], 0).sum())


def critical_drop(curvature: Curvature, k: int, level: float) -> float:
    if not curvature.on_edge[k]:
        return float(special.gammaincinv(drop_shape(curvature.entries, np.array([k]), 1), level))
    return optimize.brentq(lambda drop: edge_tail(curvature, k, drop) - (1 - level), 0, 1e3, xtol=1e-13)


def profile_end(ascent: Ascent, k: int, side: int, drop: float) -> float:
    """Where the profile of entry k has fallen by `drop`, or the end of its space if it never does."""
    curvature, entries, held = ascent.curvature, ascent.curvature.entries, np.array([k])
    origin, regular, charted = ascent.origin[k], curvature.regular[k], ascent.charted[k]
    limit = entries.point[k] + side * np.pi if entries.circular[k] else (entries.low, entries.high)[side > 0][k]
    reach = np.inf if charted else abs(limit - origin)
    unit = np.linalg.norm(ascent.basis[k, : curvature.along.shape[1]] if regular else ascent.basis[k])
    target = np.sqrt(2 * drop) if regular else drop

    def value(distance: float) -> float:
        return limit if distance >= reach else ascent.point(ascent.origin + side * distance)[0][k]

    def crest_at(distance: float, start: np.ndarray, near: Crest) -> Crest:
        place = limit if distance >= reach else origin + side * distance
        return ascent.climb(held, np.array([place]), start, near.metric)

    if not (reach and unit):
        return entries.point[k]
    nudge = min(max(1e-3 * unit, 64 * np.spacing(abs(origin))), reach / 2)
    if not regular and crest_at(nudge, ascent.start.place, ascent.start).drop == np.inf:
        return entries.point[k]
    inside, outside = Probe(0.0, 0.0, ascent.start), None
    probes, distance = [inside], min(target * unit, 3 if charted else reach)
    for _ in range(200):
        wild = outside is not None and outside.depth > 2 * target
        crest = crest_at(
            distance,
            inside.crest.place if wild else _predicted(probes, distance),
            inside.crest if wild else probes[-1].crest,
        )
        if np.isnan(crest.drop) and len(probes) > 1:
            crest = crest_at(distance, inside.crest.place, inside.crest)
        if np.isnan(crest.drop) and distance < reach:
            if distance - inside.distance < 1e-6 * unit:
                break
            distance = (inside.distance + distance) / 2
            continue
        fallen = np.inf if np.isnan(crest.drop) else max(crest.drop, 0.0)
        probe = Probe(distance, np.sqrt(2 * fallen) if regular else fallen, crest)
        if probe.depth > target:
            outside = probe
        elif distance >= reach or (outside is None and _has_levelled(inside, probe, target, 1 if charted else None)):
            return limit
        else:
            inside = probe
        probes += [probe] * bool(fallen < np.inf)
        guess = _crossing(probes, target)
        close = abs(probe.depth - target) < (1e-7 if entries.likelihood.kinked else 1e-5) * target + 3 * ascent.noise
        if close:
            return value(guess if abs(guess - distance) < 1e-2 * distance else distance)
        if outside is None:
            furthest = min(distance + max(3, distance / 4) if charted else 8 * distance, reach)
            distance = min(guess, furthest) if guess > distance else furthest
            if charted and value(distance) == limit or not abs(value(distance)) < 1e150:
                return limit
        elif outside.distance - inside.distance < 1e-12 * distance + 2 * np.spacing(abs(origin)):
            if outside.distance >= reach:
                return limit
            if (
                entries.likelihood.kinked
                or ascent.is_at_a_wall(inside.crest)
                or target - inside.depth < 1e-2 * target + 30 * ascent.noise
            ):
                return value(inside.distance)
            # A smooth profile has no cliff: floating point has given out here.
            if any(probe.depth < target and _has_levelled(probe, inside, target, 0.3) for probe in probes):
                return limit
            break
        elif inside.distance < guess < outside.distance and (len(probes) < 8 or len(probes) % 2) and fallen < np.inf:
            distance = guess
        else:
            share = 0.8 if outside.distance >= reach and outside.depth == np.inf else 0.5
            distance = inside.distance + share * (outside.distance - inside.distance)
    raise ascent.refusal(held)


def _has_levelled(before: Probe, after: Probe, target: float, stride: float | None) -> bool:
    """Whether a long stride, far out, has gained next to nothing on what is left."""
    long = after.distance - before.distance >= stride if stride else after.distance >= 4 * before.distance
    gain = abs(after.depth - before.depth)
    return bool(long and gain < 1e-3 * (target - after.depth) and gain < before.depth / 2)


def _crossing(probes: list[Probe], target: float) -> float:
    """Inverse interpolation through the last three probes."""
    last, total = probes[-3:], 0.0
    for probe in last:
        weight = 1.0
        for other in last:
            if other is not probe:
                weight *= (target - other.depth) / ((probe.depth - other.depth) or np.nan)
        total += weight * probe.distance
    return total


def _predicted(probes: list[Probe], distance: float) -> np.ndarray:
    """Where the other entries go, on the line through the last two crests."""
    if len(probes) < 2 or probes[-1].distance == probes[-2].distance:
        return probes[-1].crest.place
    a, b = probes[-2:]
    return b.crest.place + (b.crest.place - a.crest.place) * ((distance - b.distance) / (b.distance - a.distance))


def drop_at(ascent: Ascent, held: np.ndarray, values: np.ndarray) -> float:
    """The profile's drop at some values. Where the formula is 0/0, as (x^k - 1)/k is at k = 0, it is the limit."""
    drop, curvature = _reached(ascent, held, values), ascent.curvature
    inner = (values != curvature.entries.low[held]) & (values != curvature.entries.high[held])
    if not (drop == np.inf and inner.any() and curvature.regular[held].all()):
        return drop
    step = 1e-4 * np.linalg.norm(curvature.along[held], axis=1) * inner
    near, further = (sum(_reached(ascent, held, values + side * k * step) for side in (1, -1)) / 2 for k in (1, 10))
    return near if abs(further - near) < 1e-4 else drop


def _reached(ascent: Ascent, held: np.ndarray, values: np.ndarray) -> float:
    """One leap may land on a lower hill. Where the profile is far from a parabola, short strides follow its ridge."""
    entries = ascent.curvature.entries
    point = entries.point.copy()
    turned = (values - point[held] + np.pi) % (2 * np.pi) - np.pi + point[held]
    point[held] = np.where(entries.circular[held], turned, values)
    goal, origin = ascent.chart(point)[held], ascent.origin[held]
    if np.isin(held, entries.outside(point)).any() or not np.isfinite(goal).all():
        return np.inf
    drop = _walked(ascent, held, origin, goal, 1.0)
    errors = (abs(goal - origin) / np.linalg.norm(ascent.basis[held], axis=1)).max()
    if errors > 2 and len(held) < len(point) and not 0.7 < 2 * drop / errors**2 < 1.5 * len(held):
        walked = _walked(ascent, held, origin, goal, 1 / min(2 * errors, 24))
        drop = walked if np.isnan(walked) and drop < np.inf else np.fmin(drop, walked)
    if np.isnan(drop):
        raise ascent.refusal(held)
    return float(drop)


def _walked(ascent: Ascent, held: np.ndarray, origin: np.ndarray, goal: np.ndarray, longest: float) -> float:
    """From the estimate, in strides that shorten where a climb fails. NaN if the goal is not reached."""
    crest, done, stride = ascent.start, 0.0, longest
    for _ in range(200):
        share = min(done + stride, 1.0)
        found = ascent.climb(held, goal if share == 1 else origin + share * (goal - origin), crest.place, crest.metric)
        if share == 1 and not np.isnan(found.drop):
            return max(found.drop, 0.0)
        if np.isfinite(found.drop):
            crest, done, stride = found, share, min(2 * (share - done), longest)
        elif (stride := (share - done) / 2) < 1e-9:
            # Only the goal itself has no likelihood, as with a probability of zero for something that was seen.
            if done > 1 - 1e-6 or found.drop == np.inf:
                return np.inf
            break
    return np.nan
