"""From EM's steps to an estimate: which starts to follow, how far, and whether their end is a true peak."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice

import numpy as np

from symgen.runtime.classes.em import Steps
from symgen.runtime.classes.fixed_point import CONVERGED, Summit, ascend
from symgen.runtime.classes.kernels import Params
from symgen.runtime.errors import RowError, SymgenError, require

MOST_EM_STEPS = 4500


class EmSearch:
    """`report` is told the objective after each step."""

    def __init__(self, em: Steps, report: Callable[[float], None], random: np.random.Generator) -> None:
        self._em, self._report, self._random = em, report, random
        self._taken = 0
        self._refusals: list[SymgenError] = []

    def stepped(self, params: Params, steps: int) -> Summit:
        history = []
        for _ in range(steps):
            height, params = self._advance(self._em, params, exact=True)
            history.append(height)
        return Summit(params, [*history, self._em.objective(params)], False)

    def from_start(self, start: Params) -> Summit:
        return self._if_isolated(self._finished(start))

    def from_own_starts(self, count: int) -> Summit:
        """Short climbs on a pilot sample choose the starts that deserve a full one. There are up to three rounds."""
        em, starts = self._em, self._pilot.starts(self._random)
        for _ in range(3):
            if summits := self._summits(self._scouts(islice(starts, count if len(em.names) > 1 else 1))):
                return self._if_isolated(max(summits, key=lambda summit: summit.history[-1]))
        raise SymgenError(
            f"No estimate with {len(em.names)} {em.noun}s was found: from every start, EM collapsed or did not settle. "
            f'One ended so: "{self._refusals[0]}" Use fewer {em.noun}s, name a parameter in shared=, or give a prior.'
        )

    @cached_property
    def _pilot(self) -> Steps:
        return self._em.pilot(self._random)

    @property
    def _pilot_has_all_rows(self) -> bool:
        return len(self._pilot.sample.rows) == len(self._em.sample.rows)

    def _advance(self, em: Steps, params: Params, exact: bool = False) -> tuple[float, Params]:
        height, following = em.advance(params, exact)
        self._taken += 1
        self._report(height)
        return height, following

    def _scouts(self, starts: Iterator[Params | SymgenError]) -> list[Summit]:
        """The highest first."""
        scouts = []
        for start in starts:
            try:
                if isinstance(start, SymgenError):
                    raise start
                scouts.append(ascend(partial(self._advance, self._pilot), self._pilot.geometry, start, 1e-3, 25))
            except SymgenError as refusal:
                self._refusals.append(refusal)
        return sorted(scouts, key=lambda scout: -scout.history[-1])

    def _summits(self, scouts: list[Summit]) -> list[Summit]:
        """Of the best scout that reaches one, and of up to two close rivals."""
        summits: list[Summit] = []
        tried: list[float] = []
        for scout in scouts:
            if summits and (len(summits) == 3 or scout.history[-1] < tried[0] - 3):
                break
            if all(abs(scout.history[-1] - height) > 0.01 for height in tried):
                tried.append(scout.history[-1])
                try:
                    summit = self._finished(scout.params)
                except RowError:
                    raise
                except SymgenError as refusal:
                    self._refusals.insert(0, refusal)
                    continue
                earlier = scout.history[:-1] if self._pilot_has_all_rows else []
                summits.append(Summit(summit.params, earlier + summit.history, True))
        return summits

    def _finished(self, start: Params) -> Summit:
        """In stages, as components that come together do so ever more slowly."""
        em, last = self._em, self._taken + MOST_EM_STEPS
        history: list[float] = []
        exact, doubtful = False, em.solver.kernels.coupled
        while self._taken < last:
            summit = ascend(partial(self._advance, em, exact=exact), em.geometry, start, CONVERGED, 40, patience=6)
            em.require_distinct(start := summit.params)
            history = history[:-1] + summit.history
            if doubtful:  # Single turns can be so short that they seem to have arrived. A whole M-step tells.
                doubtful = False
                exact = not summit.converged or em.geometry.distance(start, em.advance(start, exact=True)[1]) > 1e-7
                if exact:
                    continue
            if summit.converged:
                return Summit(start, history, True)
        raise SymgenError(
            f"EM has not converged after {MOST_EM_STEPS} steps: the likelihood is too flat for the data to settle "
            f"{len(em.names)} {em.noun}s, or keeps rising towards an end of the parameters' spaces."
        )

    def _if_isolated(self, summit: Summit) -> Summit:
        """The pilot is asked first, since a ridge that the model has shows in any rows."""
        em = self._em
        suspect = len(em.names) > 1 and (self._pilot_has_all_rows or self._is_on_a_ridge(self._pilot, summit.params))
        require(
            not (suspect and self._is_on_a_ridge(em, summit.params)),
            f"There is no unique estimate with {len(em.names)} {em.noun}s: other parameters fit these data exactly as "
            f"well, as they do for any mixture of single coin tosses. Use fewer {em.noun}s, observe more in each row, "
            "or give a prior.",
        )
        return summit

    def _is_on_a_ridge(self, em: Steps, params: Params) -> bool:
        """Whether EM, from a little way off, comes to rest as high and somewhere else."""
        geometry, advance = em.geometry, partial(self._advance, em)
        try:
            peak = ascend(advance, geometry, params, 1e-7, 25, patience=6)
            if not peak.converged or (start := em.nudged(peak.params, self._random)) is None:
                return False
            other = ascend(advance, geometry, start, 1e-7, 25, patience=6)
        except SymgenError:
            return False
        height = peak.history[-1]
        is_level = other.converged and abs(other.history[-1] - height) < 1e-12 * abs(height)
        # Much further off than its start, it is the same peak with the classes renumbered.
        end, beginning = (geometry.distance(peak.params, point) for point in (other.params, start))
        return is_level and 1e-4 < end < 5 * beginning
