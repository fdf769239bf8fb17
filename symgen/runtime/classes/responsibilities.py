"""Rows that belong to each class in part, and all the classes' statistics of them at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.classes.membership import Membership, Parts
from symgen.runtime.classes.scoring import Scorer, upper_indices
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Grouped, added
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import Centre, Covariance, Gap, Mean, Share, Summary, TotalVariance
from symgen.runtime.estimator import Estimator
from symgen.runtime.numerics.linear import are_definite
from symgen.runtime.numerics.tolerances import CANCELLED, LEAST_SCALE, NEAR_UNDERFLOW

Pieces = list[np.ndarray] | None
ROUGHLY_CANCELLED = 1e-7
"""As CANCELLED, for what only serves to choose among the starts."""


def places_of(block: Block) -> Any:
    """Where a block's rows are in the sample."""
    return slice(block.start, block.start + len(block)) if block.kept is None else block.start + block.kept


class Responsibilities(Membership):
    """`of_block` gives a row of probabilities for each class, and the block's log-likelihood.

    It is passed the scorer's features of the block, where they are made already.
    """

    def __init__(
        self,
        sample: Sample,
        names: Sequence[str],
        of_block: Callable[[Block, Pieces], tuple[np.ndarray, float]],
        scorer: Scorer | None = None,
        cancelled: float = CANCELLED,
    ) -> None:
        super().__init__(sample, names, scorer.in_cache(sample.rows) if scorer else sample.rows)
        self.of_block, self._scorer, self._cancelled = of_block, scorer, cancelled

    @classmethod
    def of_table(
        cls,
        sample: Sample,
        names: Sequence[str],
        table: np.ndarray,
        scorer: Scorer | None = None,
        cancelled: float = CANCELLED,
    ) -> "Responsibilities":
        return cls(sample, names, lambda block, _: (table[:, places_of(block)], 0.0), scorer, cancelled)

    def split(self, block: Block) -> tuple[Parts, float]:
        responsibilities, loglik = self.of_block(block, None)
        return ((k, part) for k, own in enumerate(responsibilities) if len(part := block.weighted(own))), loglik

    def inferred(self) -> float:
        """The log-likelihood, by a pass that gathers nothing else."""
        return float(self.source.reduce(lambda block: self.of_block(block, None)[1], np.add))

    def totals(self, estimator: Estimator, constants: tuple[Any, ...]) -> list[Statistics]:
        """By matrix products of the weights with plain powers of the data, but for a class in which they cancel."""
        plan = self._scorer and Products.planned(estimator.kernels.summaries(*constants), self._scorer)
        if not plan:
            return super().totals(estimator, constants)

        def of_block(block: Block) -> list[Any]:
            pieces = plan.scorer.pieces(block)
            responsibilities, loglik = self.of_block(block, pieces)
            weights = responsibilities if block.weights is None else responsibilities * block.weights
            return [loglik, weights.sum(axis=1), *plan.sums(block, pieces, weights)]

        self.log_likelihood, total, *sums = self.source.reduce(of_block, added)
        return self._from_sums(estimator, constants, plan, total, sums)

    def _from_sums(
        self, estimator: Estimator, constants: Any, plan: "Products", total: Any, sums: Any, centres: Any = None
    ) -> list[Statistics]:
        stacked, is_sound = plan.stacked(total, sums, self._cancelled, centres)
        each = zip(total, plan.states(total, stacked), strict=True)
        found = [Statistics(estimator, constants, self.sample.axes, *own) for own in each]
        if apart := np.flatnonzero(~is_sound).tolist():

            def of_those(block: Block, pieces: Pieces) -> tuple[np.ndarray, float]:
                return self.of_block(block, pieces)[0][apart], 0.0

            those = Responsibilities(self.sample, [self.names[k] for k in apart], of_those)
            those.source = plan.scorer.class_by_class(self.source)
            for k, own in zip(apart, those.totals(estimator, constants), strict=True):
                found[k] = own
        return found


class Products:
    """Weighted sums of each summary's term. A mean whose square is needed is one of the scorer's own features."""

    def __init__(self, summaries: Mapping[str, Any], scorer: Scorer, places: Mapping[str, int]) -> None:
        self._summaries, self.scorer, self._places = summaries, scorer, places

    @classmethod
    def planned(cls, summaries: Mapping[str, Summary], scorer: Scorer) -> "Products | None":
        places = {}
        for summary in summaries.values():
            if isinstance(summary, Share) and not summary.within.weight:
                continue
            if not isinstance(summary, Mean | Covariance | Gap) or summary.within != Summary.within:
                return None
            if isinstance(summary, Mean) and not isinstance(summary.term(*scorer.reference.columns), np.ndarray):
                return None
            if isinstance(summary, Covariance):
                name, other = summary.names
                mean = summaries[name]
                place = scorer.place_of_square(mean.term) if isinstance(mean, Mean) and name == other else None
                if place is None or summary.outer != (scorer.squares[place] == "outer"):
                    return None
                places[name] = place
        return cls(summaries, scorer, places) if summaries else None

    @property
    def is_mean_and_square(self) -> bool:
        """Whether the summaries are just those of one of the scorer's terms."""
        return len(self._summaries) == 2 and len(self._places) == 1

    def sums(self, block: Block, pieces: Pieces, weights: np.ndarray) -> Iterator[np.ndarray]:
        """For each summary, with the class first."""
        for name, summary in self._summaries.items():
            is_square = isinstance(summary, Covariance)
            if pieces and (place := self._places.get(summary.names[0] if is_square else name)) is not None:
                yield weights @ pieces[place + sum(map(bool, self.scorer.squares[:place])) + is_square].T
            elif isinstance(summary, Share) and summary.within.codes:
                cells = Grouped(weights.T, summary.within.codes(*block.columns), summary.within.sizes)
                yield np.moveaxis(replace(block, weights=None).sum(cells), -1, 0)
            elif isinstance(summary, Gap):
                yield _weighed(weights, summary.g(self._summaries[summary.base].term(*block.columns)))
            else:
                yield _weighed(weights, summary.term(*block.columns))

    def stacked(
        self, total: np.ndarray, sums: Sequence[np.ndarray], least: float, centres: np.ndarray | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each summary's state with the class first, and whether each class's have kept their digits.

        `centres` has each class's own, where the sums are not about the scorer's.
        """
        means = {name: (own.T / total).T for name, own in zip(self._summaries, sums, strict=True)}
        stacked, is_sound = dict[str, np.ndarray](), np.ones(len(total), bool)
        for (name, summary), own in zip(self._summaries.items(), sums, strict=True):
            if isinstance(summary, Covariance):
                found, sound = _covariance(means[summary.names[0]], means[name], summary.outer, least)
                stacked[name] = found if summary.outer else found.reshape(stacked[summary.names[0]].shape)
            elif isinstance(summary, Share):
                stacked[name], sound = own, np.isfinite(own)
            elif isinstance(summary, Gap):
                centre = stacked[summary.base]
                stacked[name] = means[name].reshape(centre.shape) - summary.g(centre)
                sound = abs(stacked[name]) > least * (abs(summary.g(centre)) + abs(summary.grad(centre) * centre))
            else:
                shape, centre = (
                    self.scorer.origin(self._places[name])
                    if name in self._places
                    else (means[name].shape[1:], np.zeros(()))
                )
                stacked[name] = (means[name] + (centre if centres is None else centres)).reshape(len(total), *shape)
                sound = np.isfinite(stacked[name])
            is_sound &= sound.reshape(len(total), -1).all(axis=1)
        return stacked, is_sound

    def values(self, total: np.ndarray, stacked: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        def value(kind: type, state: np.ndarray) -> np.ndarray:
            return (state.T / total).T if kind is Share else state.sum(axis=-1) if kind is TotalVariance else state

        return {name: value(type(self._summaries[name]), state) for name, state in stacked.items()}

    def states(self, total: np.ndarray, stacked: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
        parts = (
            map(Centre, total, own, own * 0) if isinstance(self._summaries[name], Mean) else own
            for name, own in stacked.items()
        )
        return [dict(zip(stacked, own, strict=True)) for own in zip(*parts, strict=True)]


def _weighed(weights: np.ndarray, values: Any) -> np.ndarray:
    return weights @ values if values.ndim < 3 else np.tensordot(weights, values, 1)


def _covariance(mean: np.ndarray, square: np.ndarray, outer: bool, least: float) -> tuple[np.ndarray, Any]:
    """By class, and whether it is sound. That of nearly dependent columns is not."""
    if not outer:
        return (variance := square - mean**2), variance > np.maximum(least * square, NEAR_UNDERFLOW)
    count = mean.shape[1]
    moment, (first, second) = np.empty((len(mean), count, count)), upper_indices(count)
    moment[:, first, second] = moment[:, second, first] = square
    covariance, scale = moment - mean[:, :, None] * mean[:, None], np.sqrt(np.diagonal(moment, axis1=1, axis2=2))
    scaled = covariance / scale[:, :, None] / scale[:, None]
    is_sound = (scale > LEAST_SCALE) & np.isfinite(scaled).all(axis=-1)
    return covariance, is_sound & are_definite(np.where(is_sound[..., None], scaled, 0) - least * np.eye(count))[
        :, None
    ]
