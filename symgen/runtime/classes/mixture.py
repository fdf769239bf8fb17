"""A finite mixture, fitted by EM."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symgen.runtime.classes.em import PILOT_ROWS, Expectation, Steps
from symgen.runtime.classes.estimator import read_probabilities
from symgen.runtime.classes.fit import LatentFit, ProportionsFit
from symgen.runtime.classes.kernels import Params
from symgen.runtime.classes.latent import LatentEstimator
from symgen.runtime.classes.nearby import NearbyResponsibilities
from symgen.runtime.classes.responsibilities import Pieces, Responsibilities
from symgen.runtime.classes.scoring import normalise
from symgen.runtime.data.alignment import by_row, row_index
from symgen.runtime.data.inputs import as_column, as_numbers, as_weights
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block
from symgen.runtime.data.streamed import ORDER_STATISTIC, joined_blocks, require_here, rows_of
from symgen.runtime.stored import StoredPartial

_LEAST_SCORE = -300.0
"""In a short run. Products of smaller responsibilities underflow, which is slow."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MixtureFit(LatentFit, ProportionsFit):
    pass


class MixtureSteps(Steps):
    MIXING = {"proportions": 1}
    noun = "component"
    _base: float | None = None
    """The sum over the rows of what a linear scorer leaves out."""

    def expect(self, params: Params) -> Expectation:
        """The responsibilities are made a block at a time, as the M-step asks for them, and never stored."""
        scorer, log_proportions, noun = self.scorer(params), np.log(params["proportions"])[:, None], self.noun

        def of_block(block: Block, pieces: Pieces) -> tuple[np.ndarray, float]:
            scores = scorer.scores(block, pieces)
            scores += log_proportions
            return scores, block.sum(normalise(scores, block, noun))

        def log_likelihood(gathered: bool) -> float:
            if scorer.is_linear and self._base is None:
                self._base = self.sample.rows.reduce(lambda block: block.sum(scorer.base(block)), np.add)
            return float(
                (responsibilities.log_likelihood if gathered else responsibilities.inferred())
                + (self._base or 0.0) * scorer.is_linear
            )

        dense = Responsibilities(self.sample, self.names, of_block, scorer)
        responsibilities = NearbyResponsibilities.if_quicker(dense, self.geometry, params, scorer.is_linear)
        return Expectation(responsibilities, log_likelihood, lambda totals: {"proportions": totals})

    def expect_each(self, scores: np.ndarray, points: Params, block: Block) -> tuple[np.ndarray, np.ndarray, Params]:
        scores += np.log(points["proportions"])[..., None]
        scores -= (top := scores.max(axis=1, keepdims=True))
        totals = np.exp(np.maximum(scores, _LEAST_SCORE, out=scores), out=scores).sum(axis=1, keepdims=True)
        scores *= (1 if block.weights is None else block.weights) / totals
        loglik = block.sum((top + np.log(totals))[:, 0].T)
        return loglik, scores, {"proportions": scores.sum(axis=-1)}

    def pilot(self, random: np.random.Generator) -> Steps:
        rows, seed = self.sample.rows, int(random.integers(2**63))
        fraction = PILOT_ROWS * max(1, len(self.names) / 10) / len(rows)

        def drawn(block: Block) -> list[Block]:
            chances = np.random.default_rng([seed, block.start]).random(len(block))
            return [block.weighted(1.0 * (chances < fraction)) if fraction < 1 else block]

        sample = replace(self.sample, rows=joined_blocks(rows.reduce(drawn, operator.add)))
        return MixtureSteps(self.solver.kernels, sample, self.solver.values, len(self.names))

    def first_mixing(self, responsibilities: np.ndarray, random: np.random.Generator) -> Params:
        weights = self.sample.rows.weights
        totals = responsibilities.sum(axis=1) if weights is None else responsibilities @ weights
        return {"proportions": totals / totals.sum()}


class Mixture(LatentEstimator):
    METHODS = ("fit", "with_params", "log_density", "log_likelihood")
    NOUN, MIXING = MixtureSteps.noun, MixtureSteps.MIXING

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        /,
        components: int | None = None,
        *,
        weights: Any = None,
        seed: Any = 0,
        starts: int = 10,
        start: Any = None,
        steps: int | None = None,
        categories: Any = None,
        values: Any = None,
        **named: Any,
    ) -> MixtureFit:
        """The highest interior local maximum that EM reaches from `starts` seeded starts.

        Args:
            start: First values by name, `proportions` among them, in place of those starts.
            steps: With `start`, take exactly this many plain EM steps.
        """
        count = self._count(components, start)
        sample, constants = self._read(data, weights, categories, {**(values or {}), **named})
        if self.kernels.kernels.kinked:
            require_here(sample.rows, ORDER_STATISTIC)
        em = MixtureSteps(self.kernels, sample, constants, count)
        optimum = self._optimum(em, start, steps, starts, seed)
        return self._estimated(self._fit_of(optimum.params, sample), em, optimum, StoredPartial(MixtureSteps))

    @np.errstate(all="ignore")
    def with_params(
        self, *, proportions: Any = None, categories: Any = None, values: Any = None, **named: Any
    ) -> MixtureFit:
        """The mixture at stated parameters, with no data. Without `proportions`, they are equal."""
        stated, constants, classes = self._split({"proportions": proportions, **(values or {}), **named})
        proportions = constants.pop("proportions")
        params, sample = self._read_params(stated, classes, constants, categories)
        params["proportions"] = read_probabilities(proportions, "proportions", classes)
        return self._fit_of(params, sample)

    def log_density(self, data: Any, /, *, categories: Any = None, values: Any = None, **named: Any) -> np.ndarray:
        """Of each row, at stated parameters and `proportions`."""
        fit, given = self._at(data, categories, {**(values or {}), **named})
        return fit.log_density(data, values=given)

    def log_likelihood(self, data: Any, /, *, weights: Any = None, **arguments: Any) -> float:
        """Of the sample, at stated parameters and `proportions`."""
        logliks = as_column(self.log_density(data, **arguments), "the log-density", as_numbers)
        weights = by_row(weights, "the weights", row_index(*(data.values() if isinstance(data, Mapping) else [data])))
        rows = rows_of((logliks,), as_weights(weights, len(logliks)))
        return float(rows.reduce(lambda block: block.sum(*block.columns), np.add) or 0.0)

    def _fit_of(self, params: Params, sample: Sample) -> MixtureFit:
        proportions = params["proportions"]
        return MixtureFit.stated(
            self, params, sample, classes=np.arange(len(proportions)), mixing={"proportions": proportions}
        )
