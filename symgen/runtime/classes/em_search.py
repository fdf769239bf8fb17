"""From EM's steps to an estimate: which starts to follow, how far, and whether their end is a true peak."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from symgen.runtime.classes.em import NextStarts, Steps
from symgen.runtime.classes.fixed_point import CONVERGED, EmOptimum, ascend
from symgen.runtime.classes.kernels import Params
from symgen.runtime.classes.lockstep import SAME_LOGLIK, in_lockstep
from symgen.runtime.data.streamed import total_weight
from symgen.runtime.errors import Best, RowError, SymgenError, require
from symgen.runtime.names import ByName
from symgen.runtime.numerics.tolerances import DROP_DISTINCT, LOGLIK_EQUAL, OPTIMUM_ERROR, SAME_OPTIMUM
from symgen.runtime.solvers.context import StartCount

MOST_EM_STEPS = 4500
_THOROUGH_STARTS = 10
"""A caller who asks for fewer gets no more."""
_MOST_ROUNDS = 10
_MOST_SPLITS = 16
_SETTLED, _APART = 1e-5, 1e-4
"""Distances: that left to a maximum which is only to be compared, and that between two which differ."""
_SCORES_IN_A_SHORT_RUN, _SCORES_IN_ALL_STARTS = 1e6, 2e6
"""Rows times components, over the cycles and over the starts. With very many, no maximum is ever found twice."""
_MOST_DEAR_RUNS = 3
"""Of each round's starts, the highest, where one step costs as much as a short run should."""


class EmSearch:
    """`report` is told the objective after each step."""

    def __init__(self, em: Steps, report: Callable[[float], None], random: np.random.Generator) -> None:
        self._em, self._report, self._random = em, report, random
        self._taken = self._tried = 0
        self._short_runs: list[EmOptimum] = []
        """The highest first."""
        self._settled: list[EmOptimum] = []
        self._highest: tuple[tuple[bool, float], Params] | None = None
        self._refusals: list[SymgenError] = []
        self._collapsing: list[Params] = []
        """Where runs were dropped. One may be the highest point reached."""

    def stepped(self, params: Params, steps: int) -> EmOptimum:
        history = []
        for _ in range(steps):
            loglik, params = self._advance(self._em, params, exact=True)
            history.append(loglik)
        return EmOptimum(params, [*history, self._em.objective(params)], False)

    def from_start(self, start: Params) -> EmOptimum:
        with self._naming_the_best():
            return self._if_isolated(self._past_saddles(self._finished(start)))

    def _past_saddles(self, optimum: EmOptimum) -> EmOptimum:
        """EM keeps any symmetry of its start, and so may come to rest where there is no maximum."""
        em, loglik = self._em, optimum.history[-1]
        if len(em.names) == 1 or (start := em.nudged(optimum.params, self._random)) is None:
            return optimum
        try:
            near = ascend(partial(self._advance, em), em.geometry, start, _SETTLED, 25, patience=6)
        except SymgenError:
            return optimum
        if near.history[-1] < loglik + SAME_LOGLIK:
            return optimum
        higher = self._finished(near.params)
        return self._past_saddles(replace(higher, history=optimum.history + higher.history))

    def from_own_starts(self, count: int) -> EmOptimum:
        """Short ascents on a pilot sample choose the starts that deserve a full one."""
        em, starts = self._em, self._pilot.starts(self._random)
        with self._naming_the_best():
            if len(em.names) == 1:
                self._run_briefly(starts(1))
            for _ in range(3):
                if len(em.names) > 1:
                    self._explore(starts, count)
                if optima := self._optima():
                    return self._if_isolated(max(optima, key=lambda optimum: optimum.history[-1]))
            raise SymgenError(
                f"No estimate with {len(em.names)} {em.noun}s was found: from every start, EM collapsed or did not "
                f'converge. One ended so: "{self._refusals[0]}" Use fewer {em.noun}s, name a parameter in shared=, '
                "give a prior, or pass start=."
            )

    def local_maxima(self) -> list[Params]:
        """Near each distinct one that the starts reach on the pilot sample, the highest first."""
        self._explore(self._pilot.starts(self._random), _THOROUGH_STARTS)
        return list({round(short_run.history[-1], 1): short_run.params for short_run in self._short_runs}.values())

    def _explore(self, fresh: NextStarts, count: int) -> None:
        """Go on, by splitting and merging the best and from fresh starts, until the best has been found again."""
        self._run_briefly(fresh(count))
        split_at = -np.inf
        for _ in range(_MOST_ROUNDS if count >= _THOROUGH_STARTS else 0):
            is_spent = split_at > -np.inf and self._tried * self._scores_in_a_step > _SCORES_IN_ALL_STARTS
            if is_spent or (leader := self._leader()) is None:
                return
            loglik = leader.history[-1]
            if loglik > split_at + SAME_LOGLIK:
                split_at = loglik
                self._run_briefly(self._pilot.starts(self._random, leader.params)(_MOST_SPLITS))
                continue
            reached, maxima = (
                self._reached(loglik),
                len({round(s.history[-1], 1) for s in self._short_runs if s.converged}),
            )
            if reached >= 3 and (2 * reached >= self._tried or self._tried >= 8 * maxima):
                return
            if self._tried > _MOST_ROUNDS * count:
                return
            # A round costs Python's calls however few its starts, so it has all that are sure to be needed.
            needed = min(8 * maxima, (_MOST_ROUNDS + 1) * count, _SCORES_IN_ALL_STARTS // self._scores_in_a_step)
            more = int(needed - self._tried) if 4 * reached < self._tried else 0
            self._run_briefly(fresh(max(count, self._tried * 2 // 3, more)))

    def _reached(self, loglik: float) -> int:
        return sum(abs(short_run.history[-1] - loglik) <= SAME_LOGLIK for short_run in self._short_runs)

    def _leader(self) -> EmOptimum | None:
        """The highest short run, once it is seen to settle. One that collapses leads until it does."""
        while self._short_runs:
            short_run = self._short_runs[0]
            if any(short_run is other for other in self._settled):
                return short_run
            del self._short_runs[0]
            try:
                advance = partial(self._advance, self._pilot)
                further = ascend(advance, self._pilot.geometry, short_run.params, _SETTLED, 40, patience=6)
                self._pilot.require_distinct(further.params)
            except SymgenError as refusal:
                self._refusals.append(refusal)
                continue
            self._settled.append(replace(further, history=short_run.history[:-1] + further.history))
            self._short_runs = sorted(
                [self._settled[-1], *self._short_runs], key=lambda short_run: -short_run.history[-1]
            )
        return None

    @contextmanager
    def _naming_the_best(self) -> Iterator[None]:
        try:
            yield
        except SymgenError as refusal:
            for params in self._collapsing:
                with suppress(SymgenError):
                    self._note(self._pilot, self._pilot.objective(params), params)
            if self._highest and not isinstance(refusal, RowError):
                em, params = self._em, self._highest[1]
                with suppress(SymgenError):
                    named = em.solver.kernels.ordered(params) | {name: params[name] for name in em.MIXING}
                    refusal.best = Best(ByName(named), em.expect(params).log_likelihood(False))
            raise

    @cached_property
    def _pilot(self) -> Steps:
        return self._em.pilot(self._random)

    @property
    def _pilot_has_all_rows(self) -> bool:
        return len(self._pilot.sample.rows) == len(self._em.sample.rows)

    def _advance(self, em: Steps, params: Params, exact: bool = False) -> tuple[float, Params]:
        loglik, following = em.advance(params, exact)
        self._taken += 1
        self._report(loglik)
        self._note(em, loglik, params)
        return loglik, following

    def _note(self, em: Steps, loglik: float, params: Params) -> None:
        if np.isfinite(loglik) and not (self._highest and self._highest[0] > (em is self._em, loglik)):
            self._highest = (em is self._em, loglik), params

    @property
    def _scores_in_a_step(self) -> int:
        return len(self._pilot.sample.rows) * len(self._em.names)

    def _run_briefly(self, drawn: list[Params | SymgenError]) -> None:
        pilot = self._pilot
        self._tried += len(drawn)
        self._refusals += [start for start in drawn if isinstance(start, SymgenError)]
        cycles = int(np.clip(_SCORES_IN_A_SHORT_RUN / self._scores_in_a_step, 4, 25))
        best = max((short_run.history[-1] for short_run in self._settled), default=-np.inf)
        firsts = [start for start in drawn if isinstance(start, dict)]
        if self._scores_in_a_step > _SCORES_IN_A_SHORT_RUN:
            firsts = sorted(firsts, key=partial(_objective_of, pilot), reverse=True)[:_MOST_DEAR_RUNS]
        earlier = [short_run.history[-1] for short_run in self._short_runs]
        for run in in_lockstep(pilot, firsts, 5 * cycles // 2, self._report, best, earlier):
            if run.has_ended:
                self._note(pilot, run.history[-1], run.params)
                self._short_runs.append(EmOptimum(run.params, run.history, run.converged))
                continue
            # One is followed, for its message. A class that is so from the start may only be far from the others.
            if run.collapses and run.history and self._refusals:
                self._collapsing.append(run.params)
                continue
            try:
                left = max(cycles - len(run.history) // 3, min(cycles, 5))
                rest = ascend(partial(self._advance, pilot), pilot.geometry, run.params, SAME_OPTIMUM, left)
                self._short_runs.append(replace(rest, history=run.history + rest.history))
            except SymgenError as refusal:
                self._refusals.append(refusal)
        self._short_runs.sort(key=lambda short_run: -short_run.history[-1])

    def _optima(self) -> list[EmOptimum]:
        """Of the best short run that reaches one, and of up to two close rivals. The short runs are then used up."""
        optima: list[EmOptimum] = []
        distinct: list[EmOptimum] = []
        while self._short_runs:
            reached = self._reached(self._short_runs[0].history[-1])
            count = StartCount(reached, self._tried) if len(self._em.names) > 1 else None
            distinct.append(replace(self._short_runs[0], starts=count))
            del self._short_runs[:reached]
        if not self._pilot_has_all_rows and len(distinct) > 3:
            # The highest of many maxima on a pilot may only fit its noise.
            distinct[:8] = sorted(distinct[:8], key=lambda own: _objective_of(self._em, own.params), reverse=True)
        lowest = np.inf
        for short_run in distinct:
            if len(optima) == 3 or optima and short_run.history[-1] < lowest:
                break
            try:
                optimum = self._finished_if_higher(short_run.params, optima)
            except RowError:
                raise
            except SymgenError as refusal:
                self._refusals.insert(0, refusal)
                continue
            lowest = min(lowest, short_run.history[-1] - 3)
            is_new = self._pilot_has_all_rows and not any(optimum is other for other in optima)
            earlier = short_run.history[:-1] if is_new else []
            optima.append(EmOptimum(optimum.params, earlier + optimum.history, True, short_run.starts))
        return [_with_all_starts(optimum, optima) for optimum in optima]

    def _finished_if_higher(self, start: Params, optima: list[EmOptimum]) -> EmOptimum:
        """A rival is followed only until it is seen to be one of the optima, or lower."""
        if not optima:
            return self._finished(start)
        near = ascend(partial(self._advance, self._em), self._em.geometry, start, _SETTLED, 40, patience=6)
        best = max(optima, key=lambda optimum: optimum.history[-1])
        lead, doubt = near.history[-1] - best.history[-1], DROP_DISTINCT + 1e-8 * total_weight(self._em.sample.rows)
        if near.converged and lead < DROP_DISTINCT and not self._em.solver.kernels.coupled:
            return near if lead < -doubt else best
        return replace(rest := self._finished(near.params), history=near.history[:-1] + rest.history)

    def _finished(self, start: Params) -> EmOptimum:
        """In stages, as components that come together do so ever more slowly."""
        em, last = self._em, self._taken + MOST_EM_STEPS
        history: list[float] = []
        exact, doubtful = False, em.solver.kernels.coupled
        while self._taken < last:
            optimum = ascend(partial(self._advance, em, exact=exact), em.geometry, start, CONVERGED, 40, patience=6)
            em.require_distinct(start := optimum.params)
            history = history[:-1] + optimum.history
            if doubtful:  # Single turns can be so short that they seem to have arrived. A whole M-step tells.
                doubtful = False
                exact = (
                    not optimum.converged
                    or em.geometry.distance(start, em.advance(start, exact=True)[1]) > OPTIMUM_ERROR
                )
                if exact:
                    continue
            if optimum.converged:
                return EmOptimum(start, history, True)
        raise SymgenError(
            f"EM has not converged after {MOST_EM_STEPS} steps: the likelihood is too flat for the data to settle "
            f"{len(em.names)} {em.noun}s, or keeps rising towards an end of the parameters' spaces."
        )

    def _if_isolated(self, optimum: EmOptimum) -> EmOptimum:
        """The pilot is asked first, since a ridge that the model has shows in any rows."""
        em = self._em
        suspect = len(em.names) > 1 and (self._pilot_has_all_rows or self._is_on_a_ridge(self._pilot, optimum.params))
        require(
            not (suspect and self._is_on_a_ridge(em, optimum.params)),
            f"There is no unique estimate with {len(em.names)} {em.noun}s: other parameters fit these data exactly as "
            f"well, as they do for any mixture of single coin tosses. Use fewer {em.noun}s, observe more in each row, "
            "or give a prior.",
        )
        return optimum

    def _is_on_a_ridge(self, em: Steps, params: Params) -> bool:
        """Whether EM, from a little way off, comes to rest as high and somewhere else."""
        geometry, advance = em.geometry, partial(self._advance, em)
        try:
            maximum = ascend(advance, geometry, params, _SETTLED, 25, patience=6)
            if not maximum.converged or (start := em.nudged(maximum.params, self._random)) is None:
                return False
            other = ascend(advance, geometry, start, _SETTLED, 25, patience=6)
            if not other.converged or geometry.distance(maximum.params, other.params) < _APART / 2:
                return False
            maximum, other = (ascend(advance, geometry, own.params, OPTIMUM_ERROR, 25, 6) for own in (maximum, other))
        except SymgenError:
            return False
        loglik = maximum.history[-1]
        is_level = other.converged and abs(other.history[-1] - loglik) < LOGLIK_EQUAL * abs(loglik)
        # Much further off than its start, it is the same peak with the classes renumbered.
        end, beginning = (geometry.distance(maximum.params, point) for point in (other.params, start))
        return is_level and _APART < end < 5 * beginning


def _objective_of(em: Steps, params: Params) -> float:
    try:
        return em.objective(params)
    except SymgenError:
        return -np.inf


def _with_all_starts(optimum: EmOptimum, optima: list[EmOptimum]) -> EmOptimum:
    """Short runs that stopped at different log-likelihoods may lead to one maximum."""
    counts = [s.starts for s in optima if s.starts and abs(s.history[-1] - optimum.history[-1]) < DROP_DISTINCT]
    return replace(optimum, starts=StartCount(sum(c.reached for c in counts), counts[0].tried)) if counts else optimum
