"""EM from several starts, for any model with a hidden class for each row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np

from symgen.runtime.classes.em_starts import first_shares
from symgen.runtime.classes.estimates import ClassSolver, probes_of
from symgen.runtime.classes.estimator import ClassEstimator, read_probabilities
from symgen.runtime.classes.evidence import Estimated, latent_likelihood, unconverged
from symgen.runtime.classes.fit import LatentFit, whole_if_it_is
from symgen.runtime.classes.kernels import ClassKernels, Params
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.classes.shares import Shares
from symgen.runtime.classes.squarem import CONVERGED, Advance, Geometry, Summit, ascend
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.streamed import total_weight
from symgen.runtime.errors import RowError, SymgenError, listed, require
from symgen.runtime.names import name_of
from symgen.runtime.uncertainty.intervals import Uncertainty

Fitted = TypeVar("Fitted", bound=LatentFit)
PILOT_ROWS = 3000
MAX_CYCLES = 1500
_VANISHED = 1e-9
"""A component with a smaller share of the rows is gone."""


class Expectation(NamedTuple):
    shares: Shares
    log_likelihood: Callable[[bool], float]
    """It is told whether the shares' totals have been gathered, which finds it on the way."""
    counts: Callable[[np.ndarray], Params]
    """From the classes' total weights, to the expected counts behind each of the classes' probabilities."""


class Steps(ABC):
    """The two steps for one sample. Points hold the family's parameters and the probabilities of the classes."""

    MIXING: Mapping[str, int]
    """The names of those probabilities, and the number of axes of each."""

    noun: str

    def __init__(self, kernels: ClassKernels, sample: Sample, values: Mapping[str, Any], count: int) -> None:
        self.solver, self.sample = ClassSolver(kernels, sample, values), sample
        self.names = [f"{self.noun} {k} (counting from 0)" for k in range(count)]
        self.geometry = Geometry(kernels, values, probes_of(sample.rows))

    @abstractmethod
    def expect(self, params: Params) -> Expectation:
        """The E-step."""

    @abstractmethod
    def pilot(self, random: np.random.Generator) -> "Steps":
        """The same for about PILOT_ROWS typed rows."""

    @abstractmethod
    def first_mixing(self, shares: np.ndarray, random: np.random.Generator) -> Params:
        """Probabilities to start from."""

    def scorer(self, params: Params) -> Scorer:
        return Scorer(self.solver.kernels, params, self.sample.constants, self.geometry.probes)

    def objective(self, params: Params) -> float:
        return self.expect(params).log_likelihood(False) + self.solver.log_prior(params)

    def advance(self, params: Params, exact: bool = False) -> tuple[float, Params]:
        """Where shared and other parameters are coupled, one turn of each is enough unless `exact`."""
        shares, log_likelihood, counts = self.expect(params)
        found = self.solver.best(shares, params) if exact else self.solver.sweep(shares, params)
        if found.weights.min() < _VANISHED * found.weights.sum():
            raise SymgenError(
                f"No estimate exists for {self.names[found.weights.argmin()]}: its share of the rows vanishes."
            )
        mixing = {name: count / count.sum(axis=-1, keepdims=True) for name, count in counts(found.weights).items()}
        return log_likelihood(True) + self.solver.log_prior(params), found.params | mixing

    def starts(self, random: np.random.Generator) -> Iterator[Params | SymgenError]:
        whole = self.solver.whole()
        for table in first_shares(self.solver, whole, len(self.names), random):
            shares = Shares.of_table(self.sample, self.names, table)
            try:
                yield self.solver.sweep(shares, whole).params | self.first_mixing(table, random)
            except RowError:
                raise
            except SymgenError as refusal:
                yield refusal

    def require_distinct(self, params: Params) -> None:
        heights = np.maximum(self.geometry.heights(params), -1e300)
        for j, k in combinations(range(len(heights)), 2):
            if abs(heights[j] - heights[k]).max() < 1e-3:
                raise SymgenError(f"The {self.noun}s {j} and {k} come together, so the data do not tell them apart.")


class LatentEstimator(ClassEstimator):
    def _progress(self) -> AbstractContextManager[Callable[[float], None]]:
        """It is told the objective after each step."""
        return nullcontext(lambda height: None)

    def with_params(self, *, categories: Any = None, values: Any = None, **named: Any) -> Any:
        raise NotImplementedError

    def _at(self, data: Any, categories: Any, values: Mapping[Any, Any]) -> tuple[Any, dict[str, Any]]:
        """The model at the stated values, with the categories that these data show, and the covariates."""
        kernels, values = self.kernels.kernels, {name_of(key): value for key, value in values.items()}
        given = {name: values.pop(name) for name in kernels.given if name in values}
        fit = self.with_params(categories=categories, values=values)
        sample = read(kernels, data, None, fit.member(0) | given, kernels.params, categories)
        return replace(fit, axes=sample.axes), given

    def _count(self, stated: Any, start: Any) -> int:
        if stated is None and start is not None:
            stated = self._split(start)[2] or None
        if not isinstance(stated, Integral) or isinstance(stated, bool) or int(stated) < 1:
            raise SymgenError(f"Say how many {self.NOUN}s to fit, as a whole number from 1 up: {self.NOUN}s=2.")
        return int(stated)

    def _summit(self, em: Steps, start: Any, steps: Any, starts: int, seed: Any) -> Summit:
        require(steps is None or start is not None, "steps= counts EM steps from a start of yours. Pass start= too.")
        require(
            steps is None or (isinstance(steps, Integral) and int(steps) >= 0),
            "steps must be a whole number from 0 up.",
        )
        require(isinstance(starts, Integral) and starts > 0, "starts must be a whole number from 1 up.")
        em.sample.rows.reduce(partial(self.check, em.sample), np.add)
        with self._progress() as report, backend().in_charge(em.sample.rows.size):

            def watched(advance: Advance) -> Advance:
                def reported(params: Params) -> tuple[float, Params]:
                    height, following = advance(params)
                    report(height)
                    return height, following

                return reported

            if start is None:
                return self._in_order(_search(em, watched, starts, np.random.default_rng(seed)), em)
            params, history = self._read_start(start, em), []
            if steps is None:
                return _finished(em, watched, params)
            for _ in range(steps):
                height, params = watched(lambda point: em.advance(point, exact=True))(params)
                history.append(height)
            return Summit(params, [*history, em.objective(params)], False)

    def _estimated(self, fit: Fitted, em: Steps, summit: Summit, steps_for: Callable[..., Steps]) -> Fitted:
        """`fit` has the summit's parameters. This adds what the data say of them."""
        kernels, rows, params = self.kernels, em.sample.rows, summit.params
        n = total_weight(rows)
        estimated = Estimated(self, {**fit.params, **fit.mixing}, em.solver.values, em.sample.axes, n)
        free = sum(shares.size - shares.size // len(shares) for shares in fit.mixing.values())
        return replace(
            fit,
            log_likelihood=summit.history[-1] - em.solver.log_prior(params),
            n=whole_if_it_is(n),
            free_parameters=kernels.free_parameters(params, em.sample.constants) + free,
            history=np.array(summit.history),
            converged=summit.converged,
            uncertainty=Uncertainty(partial(latent_likelihood, estimated, steps_for), rows)
            if summit.converged
            else Uncertainty(unconverged),
        )

    def _read_start(self, start: Any, em: Steps) -> Params:
        """What it leaves out comes from one member fitted to all the rows, and from equal probabilities."""
        kernels, count = self.kernels, len(em.names)
        require(isinstance(start, Mapping), "start must map the names of parameters to their first values.")
        stated = {name_of(key): value for key, value in start.items()}
        if strangers := [name for name in stated if name not in (*kernels.kernels.params, *em.MIXING)]:
            raise SymgenError(
                f"start has no use for {listed(strangers)}. It takes {listed([*kernels.kernels.params, *em.MIXING])}."
            )
        if any(name not in stated for name in kernels.kernels.params):
            whole = em.solver.whole()
            stated = {
                name: value if name in kernels.shared else [value] * count for name, value in whole.items()
            } | stated
        constants = {name: em.solver.values[name] for name in kernels.kernels.known + kernels.kernels.sizes}
        params = self._read_params(stated, count, constants, em.sample.axes.categories or None)[0]
        return params | {
            name: read_probabilities(stated.get(name), name, (count,) * rank) for name, rank in em.MIXING.items()
        }

    def _in_order(self, summit: Summit, em: Steps) -> Summit:
        """By the first parameter, so that the labels do not depend on the seed."""
        params, own = dict(summit.params), self.kernels.own.kernels.params
        order = np.lexsort(np.hstack([params[name].reshape(len(em.names), -1) for name in own]).T[::-1])
        params |= {name: params[name][order] for name in own}
        params |= {name: params[name][np.ix_(*[order] * rank)] for name, rank in em.MIXING.items()}
        return Summit(params, summit.history, summit.converged)


def _finished(em: Steps, watched: Callable[[Advance], Advance], start: Params) -> Summit:
    """In stages, as components that come together do so ever more slowly."""
    history: list[float] = []
    advance: Advance = em.advance
    doubtful = em.solver.kernels.coupled
    for _ in range(MAX_CYCLES // 100):
        summit = ascend(watched(advance), em.geometry, start, CONVERGED, 100)
        em.require_distinct(start := summit.params)
        history = history[:-1] + summit.history
        if doubtful:  # Single turns can be so short that they seem to have arrived. A whole M-step tells.
            doubtful, here, there = False, *em.geometry.places(start, em.advance(start, exact=True)[1])
            if not summit.converged or np.linalg.norm(there - here) > 1e-7:
                advance = partial(em.advance, exact=True)
                continue
        if summit.converged:
            return Summit(start, history, True)
    raise SymgenError(
        f"EM has not converged after {3 * MAX_CYCLES} steps: the likelihood is too flat for the data to settle "
        f"{len(em.names)} {em.noun}s, or keeps rising towards an end of the parameters' spaces."
    )


def _search(em: Steps, watched: Callable[[Advance], Advance], count: int, random: np.random.Generator) -> Summit:
    """Short climbs on a pilot sample choose the starts that deserve a full one. If all fail, it tries twice more."""
    pilot = em.pilot(random)
    starts, refusals = pilot.starts(random), []
    for _ in range(3):
        scouts = []
        for start in islice(starts, count if len(em.names) > 1 else 1):
            try:
                if isinstance(start, SymgenError):
                    raise start
                scouts.append(ascend(watched(pilot.advance), pilot.geometry, start, 1e-3, 25))
            except SymgenError as refusal:
                refusals.append(refusal)
        summits: list[Summit] = []
        tried: list[float] = []
        for scout in sorted(scouts, key=lambda scout: -scout.history[-1]):
            if summits and (len(summits) == 3 or scout.history[-1] < tried[0] - 3):
                break
            if all(abs(scout.history[-1] - height) > 0.01 for height in tried):
                tried.append(scout.history[-1])
                try:
                    summit = _finished(em, watched, scout.params)
                except RowError:
                    raise
                except SymgenError as refusal:
                    refusals.insert(0, refusal)
                    continue
                on_all_rows = len(pilot.sample.rows) == len(em.sample.rows)
                summits.append(Summit(summit.params, scout.history[:-1] * on_all_rows + summit.history, True))
        if summits:
            return max(summits, key=lambda summit: summit.history[-1])
    raise SymgenError(
        f"No estimate with {len(em.names)} {em.noun}s was found: from every start, EM collapsed or did not settle. "
        f'One ended so: "{refusals[0]}" Use fewer {em.noun}s, name a parameter in shared=, or give a prior.'
    )
