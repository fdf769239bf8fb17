"""A hidden Markov model, fitted by Baum-Welch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symgen.runtime.classes.chains import (
    LEAST_TRANSITION,
    Smoothed,
    followed,
    forward,
    forward_backward,
    smoothed_plainly,
    viterbi,
)
from symgen.runtime.classes.em import PILOT_ROWS, Expectation, Steps
from symgen.runtime.classes.estimator import read_lengths, read_probabilities
from symgen.runtime.classes.fit import LatentFit
from symgen.runtime.classes.kernels import ClassKernels, Params
from symgen.runtime.classes.latent import LatentEstimator
from symgen.runtime.classes.responsibilities import Responsibilities, places_of
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.streamed import joined_blocks
from symgen.runtime.distributions.simulation import count_of_draws
from symgen.runtime.errors import RowError, SymgenError, require
from symgen.runtime.stored import StoredPartial

_PILOT_WINDOWS = 30


def _starts_of(lengths: np.ndarray) -> np.ndarray:
    starts = np.zeros((ends := lengths.cumsum())[-1], bool)
    starts[ends - lengths] = True
    return starts


def _with_initial(emissions: np.ndarray, initial: np.ndarray, starts: np.ndarray) -> np.ndarray:
    emissions[:, starts.nonzero()[0]] += np.log(initial)[:, None]
    return emissions


def _if_possible(smoothed: Smoothed) -> Smoothed:
    if smoothed.impossible is not None:
        raise RowError(
            smoothed.impossible,
            "every path of states gives the data probability zero. Check the row, or smooth the estimates with a "
            "prior.",
        )
    return smoothed


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class HiddenMarkovFit(LatentFit):
    @property
    def initial(self) -> np.ndarray:
        return self.mixing["initial"]

    @property
    def transitions(self) -> np.ndarray:
        """From the row's state to the column's."""
        return self.mixing["transitions"]

    @np.errstate(all="ignore")
    def predict(self, data: Any, /, *, lengths: Any = None, values: Any = None, **given: Any) -> np.ndarray:  # type: ignore[override]
        """The most probable path of states."""
        sample = self.read(data, values, given)
        if (path := viterbi(*self._chain(sample, lengths))) is None:
            _if_possible(forward_backward(*self._chain(sample, lengths)))
        return np.asarray(path)

    @np.errstate(all="ignore")
    def predict_proba(self, data: Any, /, *, lengths: Any = None, values: Any = None, **given: Any) -> np.ndarray:
        """The probability of each state at each step, given its whole sequence."""
        return _if_possible(forward_backward(*self._chain(self.read(data, values, given), lengths))).posteriors.T

    @np.errstate(all="ignore")
    def score(self, data: Any, /, *, lengths: Any = None, values: Any = None, **given: Any) -> float:
        """The log-likelihood of these data."""
        return forward(*self._chain(self.read(data, values, given), lengths))

    def sample(self, n: int, /, *, seed: Any = None) -> tuple[Any, np.ndarray]:
        """One random sequence of `n` rows, in the form that `fit` takes, and its states."""
        random, below = np.random.default_rng(seed), np.cumsum([*self.transitions, self.initial], axis=1)[:, :-1]
        chances = random.random(count_of_draws(n))
        choices = np.zeros((len(self.initial), len(chances)), np.min_scalar_type(len(self.initial)))
        for levels in below[:-1].T:
            choices += chances >= levels[:, None]
        choices[:, :1] = np.searchsorted(below[-1], chances[:1], "right")
        return self._drawn(followed(choices), random)

    def _chain(self, sample: Sample, lengths: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        require(len(sample.rows), "The data has no rows. Pass at least one.")
        starts = _starts_of(read_lengths(lengths, sample.rows))
        return (
            _with_initial(self.estimator.score_table(sample, self.params), self.initial, starts),
            self.transitions,
            starts,
        )


class HiddenMarkovSteps(Steps):
    MIXING = {"initial": 1, "transitions": 2}
    noun = "state"

    def __init__(
        self, kernels: ClassKernels, sample: Sample, values: Mapping[str, Any], count: int, lengths: np.ndarray
    ) -> None:
        super().__init__(kernels, sample, values, count)
        self._starts = _starts_of(lengths)

    def _emissions(self, params: Params) -> np.ndarray:
        scorer, emissions = self.scorer(params), np.empty((len(self.names), len(self._starts)))
        for block in scorer.in_cache(self.sample.rows).blocks():
            np.add(scorer.scores(block), scorer.base(block), out=emissions[:, places_of(block)])
        return _with_initial(emissions, params["initial"], self._starts)

    def objective(self, params: Params) -> float:
        loglik = forward(self._emissions(params), params["transitions"], self._starts)
        return loglik + self.solver.log_prior(params) if np.isfinite(loglik) else super().objective(params)

    def expect(self, params: Params) -> Expectation:
        scorer, emissions = self.scorer(params), self._emissions(params)
        loglik, posteriors, moves, _ = _if_possible(forward_backward(emissions, params["transitions"], self._starts))

        def counts(totals: np.ndarray) -> Params:
            if len(moves) > 1 and not (departures := moves.sum(axis=1)).all():
                raise SymgenError(
                    f"No estimate exists for the transitions from {self.names[departures.argmin()]}: it is never left. "
                    "Use fewer states, or longer sequences."
                )
            firsts = posteriors[:, np.flatnonzero(self._starts)].sum(axis=1)
            return {"initial": firsts, "transitions": moves if moves.any() else np.ones((1, 1))}

        return Expectation(
            Responsibilities.of_table(self.sample, self.names, posteriors, scorer), lambda gathered: loglik, counts
        )

    def expect_each(self, scores: np.ndarray, points: Params, block: Block) -> tuple[np.ndarray, np.ndarray, Params]:
        firsts = np.flatnonzero(self._starts)
        scores[..., firsts] += np.log(points["initial"])[..., None]
        scores -= (top := scores.max(axis=1, keepdims=True))
        transitions = np.maximum(points["transitions"], LEAST_TRANSITION)
        gains, posteriors, moves = smoothed_plainly(scores, transitions, self._starts)
        loglik = np.where(moves.sum(axis=-1).all(axis=-1), (gains + top[:, 0]).sum(axis=-1), np.nan)
        return loglik, posteriors, {"initial": posteriors[..., firsts].sum(axis=-1), "transitions": moves}

    def pilot(self, random: np.random.Generator) -> Steps:
        """Windows spread along the data, each as a sequence of its own."""
        rows, starts = self.sample.rows, self._starts
        if len(rows) > PILOT_ROWS:
            width = PILOT_ROWS // _PILOT_WINDOWS
            windows = [
                slice(first, first + width) for first in np.linspace(0, len(rows) - width, _PILOT_WINDOWS, dtype=int)
            ]
            kept = np.zeros(len(rows))
            for window in windows:
                kept[window] = 1
            rows, starts = Rows(rows.columns, kept), (starts | (np.diff(kept, prepend=0) > 0))[kept > 0]
        sample = replace(self.sample, rows=replace(joined_blocks(list(rows.blocks())), weights=None))
        lengths = np.diff(np.flatnonzero(starts), append=len(starts))
        return HiddenMarkovSteps(self.solver.kernels, sample, self.solver.values, len(self.names), lengths)

    def first_mixing(self, responsibilities: np.ndarray, random: np.random.Generator) -> Params:
        """The moves between the guessed groups, and for half the starts a strong wish to stay."""
        count = len(responsibilities)
        moves = (responsibilities[:, :-1] * ~self._starts[1:]) @ responsibilities[:, 1:].T + 1 / count
        stay = random.choice([0, 0.8])
        transitions = stay * np.eye(count) + (1 - stay) * moves / moves.sum(axis=1, keepdims=True)
        return {"initial": np.full(count, 1 / count), "transitions": transitions}


class HiddenMarkov(LatentEstimator):
    METHODS = ("fit", "with_params", "log_likelihood")
    NOUN, MIXING = HiddenMarkovSteps.noun, HiddenMarkovSteps.MIXING

    @np.errstate(all="ignore")
    def fit(
        self,
        data: Any,
        /,
        states: int | None = None,
        *,
        lengths: Any = None,
        seed: Any = 0,
        starts: int = 10,
        start: Any = None,
        steps: int | None = None,
        categories: Any = None,
        values: Any = None,
        **named: Any,
    ) -> HiddenMarkovFit:
        """The highest interior local maximum that Baum-Welch reaches from `starts` seeded starts.

        Args:
            lengths: The number of rows in each sequence. Without it, the rows are one sequence.
            start: First values by name, `initial` and `transitions` among them, in place of those starts.
            steps: With `start`, take exactly this many plain EM steps.
        """
        require(
            "weights" not in named,
            "The rows of a sequence depend on each other, so they take no weights. Repeat a sequence instead.",
        )
        count = self._count(states, start)
        sample, constants = self._read(data, None, categories, {**(values or {}), **named})
        steps_for = StoredPartial(HiddenMarkovSteps, lengths=read_lengths(lengths, sample.rows))
        em = steps_for(self.kernels, sample, constants, count)
        optimum = self._optimum(em, start, steps, starts, seed)
        return self._estimated(self._fit_of(optimum.params, sample), em, optimum, steps_for)

    @np.errstate(all="ignore")
    def with_params(self, *, categories: Any = None, values: Any = None, **named: Any) -> HiddenMarkovFit:
        """The model at stated parameters, `initial` and `transitions`, with no data."""
        stated, constants, classes = self._split({**(values or {}), **named})
        require("transitions" in constants, "No value was given for transitions. Pass the matrix by name.")
        mixing = {name: constants.pop(name, None) for name in HiddenMarkovSteps.MIXING}
        params, sample = self._read_params(stated, classes, constants, categories)
        params |= {
            name: read_probabilities(mixing[name], name, classes, rank)
            for name, rank in HiddenMarkovSteps.MIXING.items()
        }
        return self._fit_of(params, sample)

    def log_likelihood(
        self, data: Any, /, *, lengths: Any = None, categories: Any = None, values: Any = None, **named: Any
    ) -> float:
        """Of the sequences, at stated parameters, `initial` and `transitions`."""
        fit, given = self._at(data, categories, {**(values or {}), **named})
        return float(fit.score(data, lengths=lengths, values=given))

    def _fit_of(self, params: Params, sample: Sample) -> HiddenMarkovFit:
        mixing = {name: params[name] for name in HiddenMarkovSteps.MIXING}
        return HiddenMarkovFit.stated(self, params, sample, classes=np.arange(len(params["initial"])), mixing=mixing)
