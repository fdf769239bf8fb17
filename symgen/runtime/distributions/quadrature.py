"""A density on an interval or a lattice, as points with masses."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from symgen.runtime.numerics.tolerances import LOGLIK_TIE
from symgen.runtime.numerics.transform import GAUSS_NODES, GAUSS_WEIGHTS, Transform

LogDensity = Callable[[np.ndarray], np.ndarray]

Rule = tuple[np.ndarray, np.ndarray]

_GAUSS = GAUSS_NODES, GAUSS_WEIGHTS
_LOBATTO_NODES = np.concatenate([[-1], special.roots_jacobi(7, 1, 1)[0], [1]])
_LOBATTO = _LOBATTO_NODES, 1 / (36 * special.eval_legendre(8, _LOBATTO_NODES) ** 2)
"""Of the same degree. It takes in a panel's ends, beside which a kink would escape Gauss's nodes."""
_REACH = 7.2
"""exp(sinh(7.2)) is near the largest float."""


@dataclass(frozen=True)
class PointMasses:
    points: np.ndarray
    masses: np.ndarray
    rounding: float
    """How far the total may be off, from the tails and from what the grid could not resolve."""


def lattice_masses(log_density: LogDensity, low: float, high: float, step: float) -> PointMasses:
    origin = low if np.isfinite(low) else high if np.isfinite(high) else 0.0
    for count in (2**8, 2**12, 2**17):
        points = origin + step * np.arange(-count, count + 1)
        points = points[(points >= low) & (points <= high)]
        masses = _exp(log_density, points)
        cut = [k for k, end in ((0, low), (-1, high)) if points[k] != end]
        still_rising = any(masses[k] == masses.max() for k in cut)
        rounding = sum(20.0 * count * masses[k] for k in cut) + still_rising
        if rounding < 1e-15:
            break
    return PointMasses(points, masses, float(rounding))


def interval_masses(log_density: LogDensity, low: float, high: float, tolerance: float = 1e-12) -> PointMasses:
    """Gauss panels after a double-exponential transform, halved wherever they disagree with their halves."""
    edges = np.linspace(-_REACH, _REACH, 49)
    for _ in range(48):
        middles = (edges[1:] + edges[:-1]) / 2
        halves = np.sort(np.concatenate([edges, middles]))
        coarse = np.exp(_panels(log_density, low, high, edges, _LOBATTO)[1]).sum(axis=1)
        points, log_masses = _panels(log_density, low, high, halves, _GAUSS)
        log_masses = log_masses.reshape(len(middles), -1)
        error = np.abs(np.exp(log_masses).sum(axis=1) - coarse)
        split = error > tolerance
        # A narrow peak can fall between all the nodes, so close in on the highest one.
        top = int(np.argmax(log_masses.max(axis=1)))
        if np.ptp(np.sort(log_masses[top])[-3:]) > 2:
            split[max(top - 1, 0) : top + 2] = True
        if not split.any() or len(edges) > 600:
            break
        edges = np.sort(np.concatenate([edges, middles[split]]))
    usable = log_masses.ravel() > -1e300
    points, masses = points.ravel()[usable], np.exp(log_masses.ravel()[usable])
    return PointMasses(points, masses, float(error.sum() + _tails(log_density, points, low, high)))


def _panels(
    log_density: LogDensity, low: float, high: float, edges: np.ndarray, rule: Rule
) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = rule
    half = np.diff(edges)[:, None] / 2
    t = edges[:-1, None] + half * (1 + nodes)
    u, onto = np.sinh(t), Transform(low, high)
    with np.errstate(all="ignore"):
        points, log_jacobian = (
            (np.sinh(u), np.log(np.cosh(u))) if onto.is_identity else (onto.value(u), onto.log_jacobian(u))
        )
        log_masses = log_density(points) + log_jacobian + np.log(np.cosh(t) * half * weights)
    usable = (points > low) & (points < high) & (log_masses < 700) & (log_masses > -1e300)
    return points, np.where(usable, log_masses, -1e300)


def _tails(log_density: LogDensity, points: np.ndarray, low: float, high: float) -> float:
    """A generous bound on the mass beyond the outermost points, were the density to go on as a power."""
    distinct = np.unique(points)
    if len(distinct) < 4:
        return 1.0
    outer = distinct[[[0, -1], [1, -2]]]
    reach = np.where(np.isfinite([low, high]), np.abs(outer - [low, high]), np.abs(outer))
    with np.errstate(all="ignore"):
        last, before = log_density(outer) + np.log(reach)
        return float(np.where(last > before + LOGLIK_TIE, 1.0, np.exp(last + 7)).sum())


def _exp(log_density: LogDensity, points: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.exp(log_density(points) + np.zeros(points.shape)))
