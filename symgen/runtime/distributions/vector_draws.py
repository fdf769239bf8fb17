"""Draws of several numbers at once, by rules on the shape of the log-density. Each rule checks its own draws."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy import linalg, special

from symgen.runtime.data.rows import less_row
from symgen.runtime.distributions.lattice import distribution_on
from symgen.runtime.distributions.scalar import LogDensities
from symgen.runtime.errors import SymgenError
from symgen.runtime.numerics.quick import all_hold, any_holds
from symgen.runtime.numerics.tolerances import MASS_ERROR, SINGULAR
from symgen.runtime.ranges import Range

_ROWS_CHECKED = 64
_ENTRIES_AT_ONCE = 2**18
_SHARP = 1e-11
_GREATEST_TOTAL = 20_000


class VectorDensity(NamedTuple):
    log_density: LogDensities
    """Of vectors, one a row, and whose covariates each has."""
    ranges: Sequence[Range]
    """Of each entry, with an end for each row of covariates."""
    allows: Callable[[np.ndarray, np.ndarray], bool]
    constrained: bool
    hints: Sequence[np.ndarray]
    """The parameters and constants: one may be a likely vector, or the entries' total."""
    quadratics: dict[bytes, Any]
    """Those found already, by their rows of covariates."""
    square: tuple[np.ndarray, np.ndarray] | None = None
    """A centre and a covariance, where those were derived."""


def vector_draws(density: VectorDensity, which: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if not len(which):
        return np.empty((0, len(density.ranges)))
    is_free = not (density.constrained or any(allowed.definite for allowed in density.ranges))
    rules = (_quadratic, _entry_by_entry) if is_free else (_on_a_simplex, _counts_with_a_total, _definite)
    for rule in rules:
        if (draws := rule(density, which, random)) is not None:
            return draws
    if is_free and which.any():  # The spread may change with the covariates.
        parts = [_quadratic(density, which[k : k + 1], random) for k in range(len(which))]
        if all(part is not None for part in parts):
            return np.concatenate(parts)  # type: ignore[arg-type]
    raise SymgenError(
        "symgen draws vectors whose log-density is quadratic, or a sum of one term for each entry, with or without "
        f"a fixed total (of at most {_GREATEST_TOTAL}), and definite matrices whose log-density is a log-determinant "
        "and a trace. This family is none of those at these values. Declare each variable "
        "given the earlier ones, and draw them in turn."
    )


def _agrees(
    density: VectorDensity, which: np.ndarray, draws: np.ndarray, claimed: np.ndarray, tolerance: float = MASS_ERROR
) -> bool:
    """Whether the log-density that some draws were made from is the family's."""
    actual = density.log_density(which, draws)
    return density.allows(which, draws) and all_hold(abs(actual - claimed) <= tolerance * (1 + abs(claimed)))


def _quadratic(density: VectorDensity, which: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
    rows, places = np.unique(which, return_inverse=True) if any_holds(which) else (which[:1], which)
    if (key := rows.tobytes()) not in density.quadratics:
        density.quadratics[key] = _centres_and_root(density, rows)
    if (found := density.quadratics[key]) is None:
        return None
    draws = random.standard_normal((len(which), len(density.ranges))) @ found[1]
    return draws + found[0][places] if len(rows) > 1 else less_row(draws, -found[0][0])


def _centres_and_root(density: VectorDensity, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A quadratic is known from its differences. They are taken again in the units that they find, for precision."""
    if any(r.step for r in density.ranges) or any_holds(np.isfinite([r[:2] for r in density.ranges])):
        return None
    size, places = len(density.ranges), np.arange(len(rows) + _ROWS_CHECKED) % len(rows)
    noise, standard = _test_draws(len(places), size)
    centres, basis = np.zeros((len(rows), size)), np.eye(size)
    found: Any = None
    if density.square and np.shape(density.square[1]) == (size, size):
        factor, failed = linalg.lapack.dpotrf(density.square[1])
        found = None if failed or not all_hold(np.isfinite(factor)) else (centres + density.square[0], factor)
    for tolerance in (_SHARP, _SHARP, MASS_ERROR):
        if (found := found or _refined(density, rows, centres, basis)) is None:
            return None
        (centres, basis), found = found, None
        # The symmetric root makes the draws for a seed independent of how the eigenvectors came out.
        left, sizes, right = np.linalg.svd(basis / (scale := np.sqrt(np.vecdot(basis.T, basis.T))))
        root, claimed = left.dot(right).T.dot(basis), standard - np.add.reduce(np.log(sizes * scale))
        if _agrees(density, rows[places], centres[places] + noise.dot(root), claimed, tolerance):
            return centres, root
    return None


@lru_cache(1)
def _test_draws(count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Of independent standard normal entries, with their log-densities."""
    noise = np.random.default_rng(0).standard_normal((count, size))
    return noise, -(noise**2 + np.log(2 * np.pi)).sum(axis=1) / 2


def _refined(density: VectorDensity, rows: np.ndarray, centres: np.ndarray, basis: np.ndarray) -> Any:
    """The centre for each row, and steps of one standard deviation, from a guess at them."""

    def at(steps: np.ndarray, own: np.ndarray = rows[:1]) -> np.ndarray:
        """Each step from the centres of the first rows. It has the rows last."""
        points = (centres[: len(own)] + steps).reshape(-1, len(basis))
        return density.log_density(np.tile(own, len(steps)), points).reshape(-1, len(own))

    lengths, size = np.ones(len(basis)), len(basis)
    for _ in range(40):  # To where a step costs a few times the size of the log-density.
        steps = lengths[:, None] * basis
        found = at(np.concatenate([steps, -steps, 0 * steps[:1]])[:, None])[:, 0]
        along, top = found[:size], found[-1]
        cost = (2 * top - along - found[size:-1]) / (1 + abs(top))
        if ((cost > 1e-2) & (cost < 1e6)).all():
            break
        lengths = lengths * np.where(cost < np.inf, np.maximum(cost, 1e-12) ** -0.5, 2.0**-64)
    pairs = np.concatenate([at((own[:, None] + steps).reshape(-1, 1, size)) for own in _in_parts(steps, size)])
    if not np.isfinite(concavities := along + along[:, None] - top - pairs.reshape(size, size)).all():
        return None
    eigenvalues, axes = np.linalg.eigh(concavities)
    basis = (axes / np.sqrt(np.maximum(eigenvalues, SINGULAR * abs(eigenvalues).max()))).T @ steps
    reach = np.sqrt(1 + abs(density.log_density(rows, centres) if len(rows) > 1 else np.array([top])))[:, None]
    gradients = np.concatenate(
        [at(reach * own[:, None], rows) for own in _in_parts(np.concatenate([basis, -basis]), len(rows))]
    )
    return centres + (gradients[:size] - gradients[size:]).T / (2 * reach) @ basis, basis


def _in_parts(steps: np.ndarray, copies: int) -> list[np.ndarray]:
    """So short that so many copies of each take little memory."""
    length = max(_ENTRIES_AT_ONCE // (copies * steps.shape[1]), 1)
    return [steps[start : start + length] for start in range(0, len(steps), length)]


def _entry_term(density: VectorDensity, row: int, base: np.ndarray, entry: int) -> LogDensities:
    """How the log-density changes as one entry leaves a base vector."""
    level = density.log_density(np.array([row]), base[None])[0]

    def term(_: np.ndarray, points: np.ndarray) -> np.ndarray:
        vectors = np.tile(base, (points.size, 1))
        vectors[:, entry] = points.ravel()
        return density.log_density(np.full(points.size, row), vectors).reshape(points.shape) - level

    return term


def _likely_vector(density: VectorDensity, row: int) -> np.ndarray:
    """The best of a few guesses. Beside a very unlikely entry, the others' terms would be lost to rounding."""
    low, high = np.array([[r.low[row], r.high[row]] for r in density.ranges], float).T
    lattice = np.array([r.step is not None for r in density.ranges])
    inner = np.where(np.isfinite(low + high), (low + high) / 2, np.clip(0, low + 1, high - 1))
    guesses = [np.where(lattice & np.isfinite(low), low, inner), *(h for h in density.hints if len(h) == len(low))]
    guesses += [1 / guess for guess in guesses[1:]]
    vectors = np.clip(np.where(lattice, np.rint(guesses), guesses), low, high)
    log_pdfs = density.log_density(np.full(len(vectors), row), vectors)
    return vectors[np.argmax(np.where(np.isfinite(log_pdfs), log_pdfs, -np.inf))]


def _entry_by_entry(density: VectorDensity, which: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
    draws = np.empty((len(which), len(density.ranges)))
    for row in np.unique(which):
        base, count = _likely_vector(density, row), np.count_nonzero(which == row)
        own, claimed, zeros = [], np.zeros(_ROWS_CHECKED), np.zeros(count + _ROWS_CHECKED, int)
        for entry, allowed in enumerate(density.ranges):
            term = _entry_term(density, row, base, entry)
            distribution = distribution_on(term, allowed.at((slice(row, row + 1),), np.shape(allowed.low)))
            own.append(distribution.quantile(zeros, random.uniform(2.0**-60, 1, len(zeros))))
            claimed += distribution.log_density(zeros[count:], own[-1][count:]) - distribution.log_total[0]
            base[entry] = distribution.quantile(zeros[:1], np.array([0.5]))[0]
        if not _agrees(density, zeros[count:] + row, np.transpose(own)[count:], claimed):
            return None
        draws[which == row] = np.transpose(own)[:count]
    return draws


def _on_a_simplex(density: VectorDensity, which: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
    """Powers of proportions: numbers with those powers times exp(-x) are independent, and their proportions have this
    distribution.
    """
    size, draws = len(density.ranges), np.empty((len(which), len(density.ranges)))
    if not all(allowed.simplex for allowed in density.ranges):
        return None
    for row in np.unique(which):
        log_pdfs = density.log_density(np.full(size + 1, row), np.exp(np.eye(size + 1, size)))
        shapes, probes = log_pdfs[:-1] - log_pdfs[-1] + 1, random.dirichlet(np.ones(size), _ROWS_CHECKED)
        claimed = np.log(probes) @ (shapes - 1) + special.gammaln(shapes.sum()) - special.gammaln(shapes).sum()
        if not ((shapes > 0).all() and _agrees(density, np.full(_ROWS_CHECKED, row), probes, claimed)):
            return None
        draws[which == row] = random.dirichlet(shapes, np.count_nonzero(which == row))
    return draws


def _counts_with_a_total(density: VectorDensity, which: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
    """Each count in turn, weighted by the chance that the later ones make up the rest."""
    size, draws = len(density.ranges), np.empty((len(which), len(density.ranges)))
    if not all(allowed.step == 1 and not np.any(allowed.low) for allowed in density.ranges):
        return None
    for row in np.unique(which):
        if (total := _fixed_total(density, row)) is None:
            return None
        counts, count = np.arange(total + 1.0), np.count_nonzero(which == row)
        terms = np.array([_entry_term(density, row, np.zeros(size), entry)(counts, counts) for entry in range(size)])
        terms[np.isnan(terms) | (counts > [[allowed.high[row]] for allowed in density.ranges])] = -np.inf
        # A factor exp(tilt * count) on every entry changes nothing, and can centre the counts on the total.
        tilt = scipy.optimize.minimize_scalar(_log_tilted_mass, args=(terms, counts), bounds=(-700, 700)).x
        masses = special.softmax(terms + tilt * counts, axis=1)
        later = [np.eye(1, total + 1)[0]]
        for own in masses[:0:-1]:
            later.insert(0, np.convolve(own, later[0])[: total + 1])
        left, found = np.full(count + _ROWS_CHECKED, total), np.empty((count + _ROWS_CHECKED, size), int)
        for entry in range(size):
            for rest in np.unique(left):
                weights = masses[entry, : rest + 1] * later[entry][rest::-1]
                found[left == rest, entry] = random.choice(rest + 1, np.sum(left == rest), p=weights / weights.sum())
            left -= found[:, entry]
        claimed = np.log(masses[np.arange(size), found[count:]]).sum(axis=1) - np.log(masses[0] @ later[0][::-1])
        if not _agrees(density, np.full(_ROWS_CHECKED, row), found[count:].astype(float), claimed):
            return None
        draws[which == row] = found[:count]
    return draws


def _definite(density: VectorDensity, which: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
    """A log-determinant and a trace, of the matrix or of its inverse."""
    draws, order = np.empty((len(which), len(density.ranges))), math.isqrt(len(density.ranges))
    if not all(allowed.definite for allowed in density.ranges) or order**2 != len(density.ranges):
        return None
    for row in np.unique(which):
        count = int(np.count_nonzero(which == row))
        tries = (_definite_draws(density, row, order, power, count, random) for power in (1, -1))
        if (found := next((own for own in tries if own is not None), None)) is None:
            return None
        draws[which == row] = found
    return draws


def _definite_draws(
    density: VectorDensity, row: int, order: int, power: int, count: int, random: np.random.Generator
) -> np.ndarray | None:
    """The matrix to this power is B Z B^T. The basis B is adjusted until the trace in the log-density is that of Z."""

    def standard(shape: float, count: int) -> np.ndarray:
        """Triangular factors of Z, whose entries are independent."""
        factors = np.tril(random.normal(0, 0.5**0.5, (count, order, order)), -1)
        return factors + np.eye(order) * np.sqrt(random.gamma(shape - np.arange(order) / 2, size=(count, 1, order)))

    def placed(factors: np.ndarray) -> np.ndarray:
        roots = basis @ factors if power > 0 else np.linalg.inv(basis).T @ np.linalg.inv(factors.mT)
        return (roots @ roots.mT).reshape(len(roots), -1)

    basis, half, upper = np.eye(order), (order + 1) / 2, np.triu_indices(order)
    probes = standard(order + 2, len(upper[0]) + _ROWS_CHECKED)
    squares, sizes, rows = probes @ probes.mT, 2 * np.linalg.slogdet(probes)[1], np.full(len(probes), row)
    multiples_of = np.linalg.pinv(np.column_stack([np.ones(len(probes)), sizes, squares[:, *upper]]))
    for _ in range(12):
        if not np.isfinite(log_pdfs := density.log_density(rows, placed(probes))).all():
            return None
        multiples, gradients = multiples_of @ log_pdfs, np.zeros((order, order))
        gradients[upper] = -multiples[2:] / 2
        eigenvalues, axes = np.linalg.eigh(gradients + gradients.T)
        basis = basis @ axes / np.sqrt(np.maximum(eigenvalues, 1e-10 * abs(log_pdfs).max()))
        if np.allclose(eigenvalues, 1, 0, 1e-6):
            break
    else:
        return None
    shape, log_volume = multiples[1] + power * half, 2 * np.linalg.slogdet(basis)[1]
    if not shape > half - 1:
        return None
    claimed = (shape - power * half) * sizes - np.trace(squares, axis1=1, axis2=2) - power * half * log_volume
    agrees = _agrees(density, rows, placed(probes), claimed - special.multigammaln(shape, order))
    return placed(standard(shape, count)) if agrees else None


def _log_tilted_mass(tilt: float, terms: np.ndarray, counts: np.ndarray) -> float:
    return special.logsumexp(terms + tilt * counts, axis=1).sum() - tilt * counts[-1]


def _fixed_total(density: VectorDensity, row: int) -> int | None:
    size = len(density.ranges)
    for total in [*(hint[0] for hint in density.hints if len(hint) == 1), *range(_GREATEST_TOTAL + 1)]:
        evenly = (total + np.arange(size, dtype=float)) // size
        if total % 1 == 0 and density.allows(np.array([row]), evenly[None]):
            return int(total) if total <= _GREATEST_TOTAL else None
    return None
