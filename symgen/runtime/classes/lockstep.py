"""Short runs of EM from many starts in the same array operations, where a step's time would go to Python's calls.

The classes of all the starts are scored and estimated as those of one large model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symgen.runtime.classes.acceleration import squared_step
from symgen.runtime.classes.em import VANISHED, Steps
from symgen.runtime.classes.kernels import Params
from symgen.runtime.classes.responsibilities import ROUGHLY_CANCELLED, Products
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.rows import Block
from symgen.runtime.numerics.tolerances import TINY

_MOST_SCORES_AT_ONCE = 2**19
_LEVEL = 1e-10
"""Relative: a step that gains less ends a run."""
_NEARLY_LEVEL = 1e-3
"""So does a cycle that gains less, and far less than the one before, at the best maximum."""


@dataclass(frozen=True)
class _Advanced:
    """One step of each run. Every array has the runs first."""

    loglik: np.ndarray
    """NaN where the step must be taken alone, which finds the reason."""
    following: Params
    sums: np.ndarray
    """The expected statistics."""
    collapses: np.ndarray


@dataclass
class Progress:
    """A run that has not ended is to go on alone from `params`, which its history does not reach yet."""

    params: Params
    history: list[float]
    has_ended: bool = False
    converged: bool = False
    collapses: bool = False
    """Whether a class has shrunk onto too few rows to settle its parameters."""


def in_lockstep(
    em: Steps, starts: Sequence[Params], cycles: int, report: Callable[[float], None], best: float = -np.inf
) -> list[Progress]:
    """The sample's rows are typed. `best` is the highest maximum so far."""
    kernels, rows = em.solver.kernels, em.sample.rows
    together = _MOST_SCORES_AT_ONCE // (len(rows) * len(em.names))
    is_plain = kernels.own.is_closed and not (kernels.pooled or rows.is_sparse)
    if min(together, len(starts)) < 2 or not (is_plain and em.geometry.has_fixed_ranges(starts[0])):
        return [Progress(start, []) for start in starts]
    groups = (starts[k : k + together] for k in range(0, len(starts), together))
    return [run for group in groups for run in _Lockstep(em, report).run(group, cycles, best)]


class _Lockstep:
    def __init__(self, em: Steps, report: Callable[[float], None]) -> None:
        self._em, self._report, self._kernels, rows = em, report, em.solver.kernels, em.sample.rows
        total = len(rows) if rows.weights is None else rows.weights.sum()
        self._block = Block(list(rows.columns), rows.weights, total, 0, None)
        self._products: Products | None = None
        self._pieces: Any = None
        self._base = 0.0

    def run(self, starts: Sequence[Params], cycles: int, best: float) -> list[Progress]:
        """A cycle is two plain steps and an extrapolation, as in `ascend`."""
        runs, live = [Progress(start, []) for start in starts], np.arange(len(starts))
        first = {name: np.array([start[name] for start in starts]) for name in starts[0]}
        before, longest = np.zeros((len(starts), 1)), np.ones(len(starts))
        levels, rises = np.full((2, len(starts)), np.nan)
        for left in reversed(range(cycles)):
            one = self._advanced(first)
            two = self._advanced(one.following)
            is_sound = np.isfinite(gain := two.loglik - one.loglik)
            goes_on = gain > _LEVEL * (1 + abs(two.loglik))
            best = max(best, two.loglik[is_sound & ~goes_on].max(initial=-np.inf))
            is_settled = (rise := two.loglik - levels[live]) < np.minimum(_NEARLY_LEVEL, rises[live] / 5)
            goes_on &= ~(is_settled & (abs(two.loglik - best) < _NEARLY_LEVEL))
            levels[live], rises[live] = two.loglik, rise
            for k, run in enumerate(runs[place] for place in live):
                run.history += [float(one.loglik[k]), float(two.loglik[k])] if is_sound[k] else []
                if not (goes_on[k] and left):
                    run.params = _of_runs(one.following if is_sound[k] else first, k)
                    run.collapses = bool(one.collapses[k] or two.collapses[k])
                    run.has_ended, run.converged = bool(is_sound[k]), bool(is_sound[k] and not goes_on[k])
            if not (left and goes_on.any()):
                break
            points = (_of_runs(point, goes_on) for point in (first, one.following, two.following))
            earlier, later, live = (one.sums - before)[goes_on], (two.sums - one.sums)[goes_on], live[goes_on]
            units = abs(two.sums[goes_on]).max(axis=0) + TINY
            strides = np.linalg.norm(earlier / units, axis=1) / np.linalg.norm((later - earlier) / units, axis=1)
            length = np.fmax(np.fmin(strides, longest := longest[goes_on]), 1)
            landed = self._advanced(self._extrapolated(*points, length=length))
            is_kept = landed.loglik >= two.loglik[goes_on]
            longest = np.where(is_kept, np.where(length == longest, 4 * longest, longest), np.maximum(2, length / 4))
            first = _either(is_kept, landed.following, _of_runs(two.following, goes_on))
            before = np.where(is_kept[:, None], landed.sums, two.sums[goes_on]) if is_kept.any() else two.sums[goes_on]
        return runs

    def _extrapolated(self, *points: Params, length: np.ndarray) -> Params:
        (first, second, third), target, is_allowed = points, {}, np.ones(len(length), bool)
        for name, allowed in self._em.geometry.ranges(third).items():
            one, two = allowed.between(first[name], second[name]), allowed.between(second[name], third[name])
            target[name] = allowed.stepped(third[name], squared_step(one.T, two.T, length).T)
            is_allowed &= allowed.contains(target[name]).reshape(len(length), -1).all(axis=1)
        return _either(is_allowed, target, third)

    def _advanced(self, points: Params) -> _Advanced:
        em, kernels, block, count = self._em, self._kernels, self._block, len(next(iter(points.values())))
        constants, names = em.sample.constants, kernels.kernels.params
        failed = _Advanced(np.full(count, np.nan), points, np.zeros((count, 1)), np.zeros(count, bool))
        members = {name: points[name].reshape(-1, *points[name].shape[2:]) for name in names}
        scorer = Scorer(kernels, members, constants, em.geometry.probes, most_cancellation=1e3 / ROUGHLY_CANCELLED)
        if not (scorer.is_linear or kernels.separated and kernels.separated.one_hot and not kernels.moving_support):
            return failed
        if self._products is None:
            self._products = Products.planned(kernels.own.kernels.summaries(*constants), scorer)
            self._pieces, self._base = scorer.pieces(block), block.sum(scorer.base(block))
        if self._products is None:
            return failed
        if scorer.is_linear:
            scores = scorer.scores(block, self._pieces)
        else:
            scores = np.ascontiguousarray(
                kernels.of_each(kernels.kernels.log_density, members, block.columns, constants)
            )
        loglik, weights, counts = em.expect_each(scores.reshape(count, len(em.names), -1), points, block)
        weights = weights.reshape(-1, len(block))
        total, sums = weights.sum(axis=1), list(self._products.sums(block, self._pieces, weights))
        statistics, is_sound = self._products.stacked(total, sums, ROUGHLY_CANCELLED)
        few = 2 + sum(value[0].size for value in members.values()) if block.weights is None else 0
        collapses = (~is_sound & (total < few)).reshape(count, -1).any(axis=1)
        is_sound = (is_sound & (total > VANISHED * block.total)).reshape(count, -1).all(axis=1) & np.isfinite(loglik)
        if not is_sound.any():
            return replace(failed, collapses=collapses)
        # A run that has failed borrows another's statistics, so that the rest go on.
        picks = (
            np.arange(len(total)).reshape(count, -1)[np.where(is_sound, np.arange(count), is_sound.argmax())].ravel()
        )
        numbers = _of_runs(self._products.values(total, statistics), picks)
        if (found := kernels.own.solve_all(numbers, constants, em.sample.axes)) is None:
            return failed
        following = {name: value.reshape(points[name].shape) for name, value in found[0].items()}
        mixings = [kernels.mixing(**{f"{name}_counts": own[k] for name, own in counts.items()}) for k in range(count)]
        following |= {name: np.array([own[name] for own in mixings]) for name in em.MIXING}
        self._report(float((loglik := np.where(is_sound, loglik + self._base, np.nan))[is_sound].max()))
        flat = np.hstack([own.reshape(count, -1) for own in (*counts.values(), *sums)])
        return _Advanced(loglik, following if is_sound.all() else _either(is_sound, following, points), flat, collapses)


def _of_runs(points: Params, which: Any) -> Params:
    return {name: value[which] for name, value in points.items()}


def _either(test: np.ndarray, first: Params, second: Params) -> Params:
    return {name: np.where(test, value.T, second[name].T).T for name, value in first.items()}
