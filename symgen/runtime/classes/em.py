"""The two steps of EM, for any model with a hidden class for each row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.classes.em_starts import first_responsibilities, split_responsibilities, typical_member
from symgen.runtime.classes.estimates import ClassSolver, probes_of
from symgen.runtime.classes.geometry import Geometry
from symgen.runtime.classes.kernels import ClassKernels, Params
from symgen.runtime.classes.responsibilities import ROUGHLY_CANCELLED, Responsibilities
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block
from symgen.runtime.errors import RowError, SymgenError

PILOT_ROWS = 3000
VANISHED = 1e-9
"""A component with a smaller share of the rows is gone."""
_MOST_SCORES_AT_ONCE = 2**19

NextStarts = Callable[[int], list[Params | SymgenError]]
"""The next so many, or for each the reason that it has no estimate."""


class Expectation(NamedTuple):
    responsibilities: Responsibilities
    log_likelihood: Callable[[bool], float]
    """It is told whether the responsibilities' totals have been gathered, which finds it on the way."""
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
    def expect_each(self, scores: np.ndarray, points: Params, block: Block) -> tuple[np.ndarray, np.ndarray, Params]:
        """The same for several points, from the scores of all the rows, which it writes over.

        With the points first: the log-likelihood less the base, each row's weight in each class, and the counts.
        """

    @abstractmethod
    def pilot(self, random: np.random.Generator) -> "Steps":
        """The same for about PILOT_ROWS typed rows."""

    @abstractmethod
    def first_mixing(self, responsibilities: np.ndarray, random: np.random.Generator) -> Params:
        """Probabilities to start from."""

    def scorer(self, params: Params) -> Scorer:
        return self.geometry.scorer(params)

    def objective(self, params: Params) -> float:
        return self.expect(params).log_likelihood(False) + self.solver.log_prior(params)

    def advance(self, params: Params, exact: bool = False) -> tuple[float, Params]:
        """Where shared and other parameters are coupled, one turn of each is enough unless `exact`."""
        responsibilities, log_likelihood, counts = self.expect(params)
        warm = ClassSolver(self.solver.kernels, self.sample, self.solver.values, params, warm=True)
        found = self.solver.best(responsibilities, params) if exact else warm.sweep(responsibilities, params)
        if found.weights.min() < VANISHED * found.weights.sum():
            raise SymgenError(
                f"No estimate was found for {self.names[found.weights.argmin()]}: its share of the rows vanishes."
            )
        mixing = self.solver.kernels.mixing(**{f"{name}_counts": own for name, own in counts(found.weights).items()})
        return log_likelihood(True) + self.solver.log_prior(params), found.params | mixing

    @property
    def together(self) -> int:
        """How many points can take a step as the classes of one large model."""
        kernels, rows = self.solver.kernels, self.sample.rows
        is_plain = kernels.own.is_closed and not (kernels.pooled or rows.is_sparse)
        return max(_MOST_SCORES_AT_ONCE // (len(rows) * len(self.names)), 1) if is_plain else 1

    def starts(self, random: np.random.Generator, near: Params | None = None) -> NextStarts:
        """Fresh ones without end, or the split-and-merge moves from the maximum `near`."""
        solver, whole = self.solver, near or typical_member(self.solver, len(self.names), random)
        count, shared = len(self.names), solver.kernels.shared
        alike = {name: value if name in shared else np.array([value] * count) for name, value in whole.items()}
        features = Scorer(solver.kernels, near or alike, self.geometry.constants, self.geometry.probes, False, np.inf)

        def fitted(table: np.ndarray) -> Params:
            names = self.names * (len(table) // count)
            responsibilities = Responsibilities.of_table(self.sample, names, table, features, ROUGHLY_CANCELLED)
            return solver.sweep(responsibilities, whole).params

        def points(tables: list[np.ndarray]) -> list[Params | SymgenError]:
            try:
                found = fitted(np.concatenate(tables))
            except RowError:
                raise
            except SymgenError as refusal:
                return [point for table in tables for point in points([table])] if tables[1:] else [refusal]
            return [
                {name: own if name in shared else own[k * count : (k + 1) * count] for name, own in found.items()}
                | self.first_mixing(table, random)
                for k, table in enumerate(tables)
            ]

        def following(number: int) -> list[Params | SymgenError]:
            found: list[Params | SymgenError] = []
            while tables := list(islice(guesses, min(self.together, number - len(found)))):
                found += points(tables)
            return found

        guesses = (
            split_responsibilities(solver, near, random)
            if near
            else first_responsibilities(
                solver, whole, count, random, lambda table: self.scorer(fitted(table)), min(self.together, 4)
            )
        )
        return following

    def nudged(self, params: Params, random: np.random.Generator) -> Params | None:
        """A point nearby, with each class moved by its own amount towards the next, and all the probabilities too."""
        count, own = len(self.names), self.solver.kernels.own.kernels.params
        pulls, target = random.uniform(0.3, 1, count), dict(params)
        for name in own:
            target[name] = (params[name].T + pulls * (np.roll(params[name], 1, axis=0) - params[name]).T).T
        target |= {name: random.dirichlet(np.ones(count), params[name].shape[:-1]) for name in self.MIXING}
        step = self.geometry.between(params, target)
        for fraction in 0.03 / 4.0 ** np.arange(20):
            if (near := self.geometry.moved(params, fraction * step)) and self.geometry.distance(params, near) < 0.2:
                return near
        return None

    def require_distinct(self, params: Params) -> None:
        logliks = np.maximum(self.geometry.logliks(params), -1e300)
        for j, own in enumerate(logliks):
            for k in j + 1 + np.flatnonzero(abs(logliks[j + 1 :] - own).max(axis=1) < 1e-3):
                raise SymgenError(f"The {self.noun}s {j} and {k} come together, so the data do not tell them apart.")
