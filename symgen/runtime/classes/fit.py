"""A fit with one member of the family for each class, component or state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from symgen.runtime.classes.chains import first_greatest
from symgen.runtime.classes.kernels import ClassKernels, Params, constants_by_name
from symgen.runtime.classes.likelihood import no_likelihood
from symgen.runtime.classes.responsibilities import places_of
from symgen.runtime.classes.scoring import highest_scores, normalise
from symgen.runtime.data.labels import Labels
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Block
from symgen.runtime.distributions.simulation import count_of_draws
from symgen.runtime.errors import SymgenError
from symgen.runtime.fit import Fit
from symgen.runtime.names import ByName, by_declared_name, declared_name
from symgen.runtime.stored import StoredPartial
from symgen.runtime.uncertainty.intervals import Uncertainty


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ClassFit(Fit):
    classes: np.ndarray
    """The labels, or the numbers from 0, in the order of the parameters' first axis."""
    mixing: Mapping[str, np.ndarray]
    """The probabilities of the classes themselves, by name."""

    @classmethod
    def stated(cls, estimator: Any, params: Params, sample: Sample, **fields: Any) -> Self:
        """At these parameters, with none of what only a fit to data has."""
        kernels, nothing = estimator.kernels, Uncertainty(StoredPartial(no_likelihood))
        known = ByName(constants_by_name(kernels.kernels, sample))
        return cls(estimator, kernels.ordered(params), np.nan, 0, known, sample.axes, 0, uncertainty=nothing, **fields)

    @property
    def _printed(self) -> list[str]:
        return [*self.mixing, *self.params]

    @property
    def _kernels(self) -> ClassKernels:
        return self.estimator.kernels

    def member(self, k: int) -> Params:
        """The values, by name, at which the family's own estimator describes one class."""
        return self._kernels.member(self.params, k) | self.known

    def _wanted(self, name: str, own: Sequence[Labels]) -> list[Labels]:
        if name in self._kernels.shared:
            return super()._wanted(name, own)
        classes = self.classes.tolist() if self.estimator.NOUN == "class" else None
        return [classes] * self.mixing[name].ndim if name in self.mixing else [classes, *super()._wanted(name, own[1:])]

    def entries(self, name: str) -> list[tuple[tuple[Any, ...], float]]:
        if (name := declared_name(name, self.params)) in self._kernels.shared:
            return super().entries(name)
        value = np.asarray(self.mixing[name] if name in self.mixing else self.params[name])
        classes = self.classes.tolist()
        if name in self.mixing:
            names = [classes] * value.ndim
        else:
            axes = zip(self._kernels.layouts[name].lengths, value.shape[1:], strict=True)
            names = [classes, *(self.axes.labels(length, count) for length, count in axes)]
        return [
            (tuple(axis[k] for axis, k in zip(names, place, strict=True)), float(value[place]))
            for place in np.ndindex(value.shape)
        ]

    def read(
        self, data: Any, values: Mapping[Any, Any] | None, given: Mapping[str, Any], weights: Any = None
    ) -> Sample:
        """New rows, with the columns and the categories that the fit had."""
        kernels = self._kernels.kernels
        if data is None:
            raise SymgenError("The data is None. Pass a list or an array of observations.")
        named = by_declared_name(kernels.layouts, values, given)
        return read(kernels, data, weights, self.member(0) | named, kernels.params, self.axes)

    def _drawn(self, codes: np.ndarray, random: np.random.Generator) -> tuple[Any, np.ndarray]:
        """A row from each of these classes, and the classes' labels."""
        family, categories = self._kernels.family, self.axes.categories or None
        if family.kernels.given:
            raise SymgenError(
                "The family has covariates, which have no distribution here. Draw from one `member(k)` instead."
            )
        parts = [
            family.sample(int(count), seed=random, categories=categories, values=self.member(k))
            for k, count in enumerate(np.bincount(codes, minlength=1))
            if count or not len(codes)
        ]
        order, labels = np.empty(len(codes), np.intp), self.classes[codes]
        order[np.argsort(codes.astype(np.min_scalar_type(len(self.classes))), kind="stable")] = np.arange(len(codes))
        if not isinstance(parts[0], Mapping):  # A censored family draws the values alone.
            return np.concatenate(parts)[order], labels
        return ByName({name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}), labels


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LatentFit(ClassFit):
    history: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The log-likelihood, plus any log-prior, at each point on the way. The last is at the estimate."""
    converged: bool = False
    """A fit has always converged, unless `steps=` stopped it."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ProportionsFit(ClassFit):
    """Each row's class is drawn afresh, with the probabilities in `proportions`."""

    @property
    def proportions(self) -> np.ndarray:
        return self.mixing["proportions"]

    @np.errstate(all="ignore")
    def predict_proba(self, data: Any, /, *, values: Any = None, **given: Any) -> np.ndarray:
        """The posterior probability of each class, a row for each row of the data."""
        return self.read(data, values, given).per_row(self._posterior)

    def _posterior(self, sample: Sample) -> np.ndarray:
        posterior = np.empty((len(sample.rows), len(self.classes)))

        def keep(block: Block, scores: np.ndarray) -> None:
            normalise(scores, block, self.estimator.NOUN)
            posterior[places_of(block)] = scores.T

        self._each_joint(sample, keep)
        return posterior

    @np.errstate(all="ignore")
    def predict(self, data: Any, /, *, values: Any = None, **given: Any) -> np.ndarray:  # type: ignore[override]
        """The most probable class of each row. A tie goes to the first."""
        return self.read(data, values, given).per_row(self._chosen)

    def _chosen(self, sample: Sample) -> np.ndarray:
        chosen = np.empty(len(sample.rows), self.classes.dtype)

        def keep(block: Block, scores: np.ndarray) -> None:
            chosen[places_of(block)] = self.classes[self._decide(scores, block)]

        self._each_joint(sample, keep)
        return chosen

    @np.errstate(all="ignore")
    def log_joint(self, data: Any, /, *, values: Any = None, **given: Any) -> np.ndarray:
        """The logarithm of each class's proportion times its density, a row for each row of the data."""
        return self.read(data, values, given).per_row(self._log_joint)

    def _log_joint(self, sample: Sample) -> np.ndarray:
        return self.estimator.score_table(sample, self.params).T + np.log(self.proportions)

    @np.errstate(all="ignore")
    def log_density(self, data: Any, /, *, values: Any = None, **given: Any) -> np.ndarray:
        """Of each row, whatever its class."""
        return self.read(data, values, given).per_row(lambda part: np.logaddexp.reduce(self._log_joint(part), axis=1))

    def sample(self, n: int, /, *, seed: Any = None) -> tuple[Any, np.ndarray]:
        """`n` random rows, in the form that `fit` takes, and their classes."""
        random = np.random.default_rng(seed)
        return self._drawn(random.choice(len(self.classes), count_of_draws(n), p=self.proportions), random)

    def _each_joint(self, sample: Sample, use: Callable[[Block, np.ndarray], None]) -> None:
        shift = np.log(self.proportions)[:, None]
        self.estimator.score_blocks(
            sample, self.params, lambda block, scores: use(block, np.add(scores, shift, out=scores)), relative=True
        )

    def _decide(self, scores: np.ndarray, block: Block) -> np.ndarray:
        return first_greatest(scores, highest_scores(scores, block, self.estimator.NOUN))


def whole_if_it_is(n: float) -> float:
    return float(n) if n % 1 else int(n)
