"""Profile likelihoods: where one falls to a level, and the distribution that sets the level."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from symgen.runtime.numerics.tolerances import DROP_ROUGH, NO_COMPONENT
from symgen.runtime.uncertainty.ascent import ConstrainedAscent, ProfileOptimum
from symgen.runtime.uncertainty.curvature import Curvature
from symgen.runtime.uncertainty.likelihood import Entries
from symgen.runtime.uncertainty.modes import Modes

_MOST_RIDGES = 20


class Probe(NamedTuple):
    distance: float
    """From the estimate, in transformed coordinates."""
    depth: float
    """The drop, or its root: whichever grows about as the distance does."""
    profiled: ProfileOptimum


def edge_tail(curvature: Curvature, k: int, drop: float) -> float:
    """The chance of a greater drop at the true value of an entry that edges of the support decide.

    The sample misses each edge by an independent exponential amount of log-likelihood, and the entry's error is a
    sum of those. Each other parameter that is tied to it uses up one row.
    """
    sizes = curvature.by_edges[k]
    sizes = sizes[abs(sizes) > NO_COMPONENT * abs(sizes).max()]
    sizes = sizes * (1 + 1e-5 * np.arange(len(sizes)))  # The partial fractions need them distinct.
    fractions = [np.prod(size / (size - np.delete(sizes, j))) for j, size in enumerate(sizes)]
    cheapest = np.where(sizes > 0, sizes.max(), sizes.min())
    entries = curvature.entries
    own = next(places for places in entries.places if np.any(places == k))
    others = len(entries.places) - 1 if own.ndim else len(entries.point) - 1 - curvature.limits.equalities
    rows = max(entries.likelihood.n - others, 0.5) / entries.likelihood.n
    return float(np.dot(fractions, np.exp(-drop * rows * cheapest / sizes)))


def drop_shape(entries: Entries, held: np.ndarray, df: int) -> float:
    """Of the drop's gamma distribution. Where a density falls to zero as t^a, it goes from the chi-square's 1/2 to
    the exponential's 1 as a goes from 1/2 to 0. The straight line between them errs on the wide side."""
    return df / 2 + float(np.maximum(0.5 - entries.powers[held], 0).sum())


def critical_drop(curvature: Curvature, k: int, level: float) -> float:
    if not curvature.on_edge[k]:
        return float(special.gammaincinv(drop_shape(curvature.entries, np.array([k]), 1), level))
    return scipy.optimize.brentq(lambda drop: edge_tail(curvature, k, drop) - (1 - level), 0, 1e3, xtol=1e-13)


def profile_end(modes: Modes, k: int, side: int, drop: float) -> float:
    """The outermost value at which the profile of entry k has fallen by `drop`, or else the end of its space."""
    ascent, held = modes.ascent, np.array([k])
    entries, start = ascent.curvature.entries, ascent.start

    def distance_of(profiled: ProfileOptimum) -> float:
        return side * ascent.basis[k] @ profiled.place

    for _ in range(_MOST_RIDGES):
        end, ridge = _ridge_end(ascent, k, side, drop, start, max(distance_of(start), 0.0))
        if ridge is None or modes.is_lone:
            return end
        value = ascent.transform(np.where(np.arange(len(entries.point)) == k, end, entries.point))[held]
        beyond = [c for c in modes.others if c.drop < drop and distance_of(c) > side * (value[0] - ascent.origin[k])]
        is_quadratic = _is_quadratic(ascent, held, value, drop)
        found = (
            max(beyond, key=distance_of)
            if beyond
            else modes.higher(held, value, ridge._replace(drop=drop - 1e-3), is_quadratic)
        )
        if found is None:
            return end
        start = found
    raise ascent.refusal(held)


def _ridge_end(
    ascent: ConstrainedAscent, k: int, side: int, drop: float, start: ProfileOptimum, away: float
) -> tuple[float, ProfileOptimum | None]:
    """Along the ridge from `start`, which is so far `away`.

    With the last profile point, unless the space ends first.
    """
    curvature, entries, held = ascent.curvature, ascent.curvature.entries, np.array([k])
    origin, regular, transformed = ascent.origin[k], curvature.regular[k], ascent.transformed[k]
    limit = entries.point[k] + side * np.pi if entries.circular[k] else (entries.low, entries.high)[side > 0][k]
    reach = np.inf if transformed else abs(limit - origin)
    unit = np.linalg.norm(ascent.basis[k, : curvature.along.shape[1]] if regular else ascent.basis[k])
    target = np.sqrt(2 * drop) if regular else drop

    def value(distance: float) -> float:
        return limit if distance >= reach else ascent.point(ascent.origin + side * distance)[0][k]

    def profiled_at(distance: float, start: np.ndarray, near: ProfileOptimum) -> ProfileOptimum:
        place = limit if distance >= reach else origin + side * distance
        return ascent.ascend(held, np.array([place]), start, near.metric)

    if not (reach and unit):
        return entries.point[k], None
    nudge = min(max(1e-3 * unit, 64 * np.spacing(abs(origin))), reach / 2)
    if not (regular or away) and profiled_at(nudge, start.place, start).drop == np.inf:
        return entries.point[k], None
    inside, outside = Probe(away, np.sqrt(2 * max(start.drop, 0)) if regular else start.drop, start), None
    probes, distance = [inside], away + min((target - inside.depth) * unit, 3 if transformed else reach - away)
    for _ in range(200):
        wild = outside is not None and outside.depth > 2 * target
        profiled = profiled_at(
            distance,
            inside.profiled.place if wild else _predicted(probes, distance),
            inside.profiled if wild else probes[-1].profiled,
        )
        if np.isnan(profiled.drop) and len(probes) > 1:
            profiled = profiled_at(distance, inside.profiled.place, inside.profiled)
        if np.isnan(profiled.drop) and distance < reach:
            if distance - inside.distance < 1e-6 * unit:
                break
            distance = (inside.distance + distance) / 2
            continue
        fallen = np.inf if np.isnan(profiled.drop) else max(profiled.drop, 0.0)
        probe = Probe(distance, np.sqrt(2 * fallen) if regular else fallen, profiled)
        if probe.depth > target:
            outside = probe
        elif distance >= reach or (
            outside is None and _has_levelled(inside, probe, target, 1 if transformed else None)
        ):
            return limit, None
        else:
            inside = probe
        probes += [probe] if fallen < np.inf else []
        guess = _crossing(probes, target)
        close = abs(probe.depth - target) < (1e-7 if entries.likelihood.kinked else 1e-5) * target + 3 * ascent.noise
        if close:
            return value(guess if abs(guess - distance) < 1e-2 * distance else distance), profiled
        if outside is None:
            furthest = min(distance + max(3, distance / 4) if transformed else 8 * distance, reach)
            distance = min(guess, furthest) if guess > distance else furthest
            if transformed and value(distance) == limit or not abs(value(distance)) < 1e150:
                return limit, None
        elif outside.distance - inside.distance < 1e-12 * distance + 2 * np.spacing(abs(origin)):
            if outside.distance >= reach:
                return limit, None
            if (
                entries.likelihood.kinked
                or ascent.is_on_a_constraint(inside.profiled)
                or target - inside.depth < 1e-2 * target + 30 * ascent.noise
            ):
                return value(inside.distance), inside.profiled
            # A smooth profile has no cliff: floating point has given out here.
            if any(probe.depth < target and _has_levelled(probe, inside, target, 0.3) for probe in probes):
                return limit, None
            break
        elif inside.distance < guess < outside.distance and (len(probes) < 8 or len(probes) % 2) and fallen < np.inf:
            distance = guess
        else:
            fraction = 0.8 if outside.distance >= reach and outside.depth == np.inf else 0.5
            distance = inside.distance + fraction * (outside.distance - inside.distance)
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
    """Where the other entries go, on the line through the last two profile points."""
    if len(probes) < 2 or probes[-1].distance == probes[-2].distance:
        return probes[-1].profiled.place
    a, b = probes[-2:]
    return b.profiled.place + (b.profiled.place - a.profiled.place) * (
        (distance - b.distance) / (b.distance - a.distance)
    )


def drop_at(modes: Modes, held: np.ndarray, values: np.ndarray) -> float:
    """The profile's drop at some values. Where the formula is 0/0, as (x^k - 1)/k is at k = 0, it is the limit."""
    drop, curvature = _reached(modes, held, values), modes.ascent.curvature
    inner = (values != curvature.entries.low[held]) & (values != curvature.entries.high[held])
    if not (drop == np.inf and inner.any() and curvature.regular[held].all()):
        return drop
    step = 1e-4 * np.linalg.norm(curvature.along[held], axis=1) * inner
    near, further = (sum(_reached(modes, held, values + side * k * step) for side in (1, -1)) / 2 for k in (1, 10))
    return near if abs(further - near) < DROP_ROUGH else drop


def _reached(modes: Modes, held: np.ndarray, values: np.ndarray) -> float:
    """One long step may land on a lower local maximum.

    Where the profile is far from a parabola, short strides follow its ridge.
    """
    ascent, entries = modes.ascent, modes.ascent.curvature.entries
    point = entries.point.copy()
    turned = (values - point[held] + np.pi) % (2 * np.pi) - np.pi + point[held]
    point[held] = np.where(entries.circular[held], turned, values)
    goal, origin = ascent.transform(point)[held], ascent.origin[held]
    if not set(entries.outside(point)).isdisjoint(held) or not np.isfinite(goal).all():
        return np.inf
    profiled, errors = _walked(ascent, held, origin, goal, 1.0), _errors_to(ascent, held, goal)
    if errors > 2 and len(held) < len(point) and not 0.7 < 2 * profiled.drop / errors**2 < 1.5 * len(held):
        walked = _walked(ascent, held, origin, goal, 1 / min(2 * errors, 24))
        is_lost = np.isnan(walked.drop) and profiled.drop < np.inf
        profiled = walked if is_lost or np.isnan(profiled.drop) or walked.drop < profiled.drop else profiled
    if not modes.is_lone:
        profiled = modes.higher(held, goal, profiled, _is_quadratic(ascent, held, goal, profiled.drop)) or profiled
    if np.isnan(profiled.drop):
        raise ascent.refusal(held)
    return max(float(profiled.drop), 0.0)


def _errors_to(ascent: ConstrainedAscent, held: np.ndarray, values: np.ndarray) -> float:
    """How many standard errors some transformed values are from the estimate."""
    return (abs(values - ascent.origin[held]) / np.linalg.norm(ascent.basis[held], axis=1)).max()


def _is_quadratic(ascent: ConstrainedAscent, held: np.ndarray, values: np.ndarray, drop: float) -> bool:
    """Whether these values are near the estimate, and the profile is a parabola as far as them."""
    errors = _errors_to(ascent, held, values)
    return bool(errors < 3 and 0.7 < 2 * drop / errors**2 < 1.4)


def _walked(
    ascent: ConstrainedAscent, held: np.ndarray, origin: np.ndarray, goal: np.ndarray, longest: float
) -> ProfileOptimum:
    """From the estimate, in strides that shorten where an ascent fails. The drop is NaN if the goal is not reached."""
    profiled, done, stride = ascent.start, 0.0, longest
    for _ in range(200):
        fraction = min(done + stride, 1.0)
        found = ascent.ascend(
            held, goal if fraction == 1 else origin + fraction * (goal - origin), profiled.place, profiled.metric
        )
        if fraction == 1 and not np.isnan(found.drop):
            return found
        if np.isfinite(found.drop):
            profiled, done, stride = found, fraction, min(2 * (fraction - done), longest)
        elif (stride := (fraction - done) / 2) < 1e-9:
            # Only the goal itself has no likelihood, as with a probability of zero for something that was seen.
            if done > 1 - 1e-6 or found.drop == np.inf:
                return profiled._replace(drop=np.inf)
            break
    return profiled._replace(drop=np.nan)
