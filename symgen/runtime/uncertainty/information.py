"""An estimator that also gives the Fisher information and the Cramer-Rao bound, in numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.data.reading import Sample, read
from symgen.runtime.distributions.outcomes import Outcomes, without_overflow
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.estimator import Estimator, Values
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.rounding import Rounded, error_part
from symgen.runtime.numerics.tolerances import INTEGRAL_ERROR, SINGULAR

_MOST_INFORMATION_ENTRIES = 4000


@dataclass(frozen=True, kw_only=True)
class InformationKernels(Kernels):
    scores: Callable[..., Sequence[Any]]
    """Of each row."""
    information: Callable[..., Sequence[Any]] | None = None
    """From the covariates' rows, the parameters, the constants and a change of the parameters, to I times it."""
    constraint_changes: Callable[..., Sequence[Any]] | None = None
    """From the parameters, the constants and a change of the parameters, to the change of each constraint."""
    irregular: str = ""
    """Why the bound does not apply, if it does not."""


class InformationEstimator(Estimator):
    """Matrices have a row and a column for every entry of the parameters, in order, with arrays row by row."""

    METHODS = (*Estimator.METHODS, "information", "sample_information", "bound")
    kernels: InformationKernels

    @np.errstate(all="ignore")
    def information(
        self, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> np.ndarray:
        """Of one observation, at these parameters. With several rows of covariates, the mean over them."""
        return self._information(self._at(weights, categories, {**(values or {}), **named}))

    @np.errstate(all="ignore")
    def sample_information(
        self, n: Any = None, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> np.ndarray:
        """Of `n` observations. With covariates, leave `n` out, and there is one for each row."""
        sample, count = self._design(n, weights, categories, {**(values or {}), **named})
        return count * self._information(sample)

    @np.errstate(all="ignore")
    def bound(
        self, n: Any = None, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> np.ndarray:
        """The least covariance that an unbiased estimator from `n` observations can have."""
        sample, count = self._design(n, weights, categories, {**(values or {}), **named})
        information = self._information(sample)
        scales = np.sqrt(np.diag(information))
        scales = np.where(scales > 0, scales, 1.0)
        allowed = self._allowed_changes(sample, scales)
        levels, directions = np.linalg.eigh(allowed.T @ (information / scales / scales[:, None]) @ allowed)
        require(
            not len(levels) or levels[0] > SINGULAR * levels[-1],
            "At these values the information is singular, or too nearly so to invert: some change of the parameters "
            "leaves the distribution as it is. Fix a parameter, or add rows of covariates that tell them apart.",
        )
        root = allowed @ directions / np.sqrt(levels) / scales[:, None]
        return root @ root.T / count

    def _at(self, weights: Any, categories: Any, values: dict[Any, Any]) -> Sample:
        require(weights is None or self.kernels.given, "weights go with rows of covariates, and there are none.")
        return read(self.kernels, None, weights, values, self.kernels.params, categories)

    def _design(self, n: Any, weights: Any, categories: Any, values: dict[Any, Any]) -> tuple[Sample, float]:
        require(not self.kernels.irregular, self.kernels.irregular)
        n = values.pop("n", None) if n is None and "n" not in self.kernels.layouts else n
        sample = self._at(weights, categories, values)
        if n is None and self.kernels.given:
            n = sum(block.total for block in sample.rows.blocks())
        if isinstance(n, bool) or not isinstance(n, int | float | np.number) or not 0 < n < np.inf:
            raise SymgenError(f"The sample size is {n!r}. Pass a positive number first, as in bound(100, ...).")
        return sample, float(n)

    def _information(self, sample: Sample) -> np.ndarray:
        kernels, outcomes = self.kernels, Outcomes(self.kernels, sample)
        count = sum(map(np.size, sample.params))
        require(
            count <= _MOST_INFORMATION_ENTRIES,
            f"The parameters have {count} entries, and the matrix is given for at most {_MOST_INFORMATION_ENTRIES}. "
            "Use the blocks of the derivation's .information instead.",
        )
        found = np.array(np.nan)
        if kernels.information:
            rows = [sample.rows] if kernels.given else []
            columns = (kernels.information(*rows, *sample.params, *sample.constants, *c) for c in self._changes(sample))
            found = np.column_stack([_in_one_row(column, sample.params) for column in columns])
            found = found * np.nan if self._has_cancelled(sample, found) else found
        # A closed form can overflow or cancel where the scores do not.
        if not np.isfinite(found).all() and not self._is_on_an_end(sample):
            found = self._by_quadrature(sample, outcomes)
        require(
            np.isfinite(found).all(),
            "The information is infinite or undefined at these values, as on a closed end of a parameter's space. "
            "Pass values inside the spaces.",
        )
        return (found + found.T) / 2

    def _has_cancelled(self, sample: Sample, found: np.ndarray) -> bool:
        """Whether rounding has taken the digits of a diagonal entry. It is told for parameters that are numbers."""
        kernels = self.kernels
        if not kernels.information or kernels.given or any(layout.lengths for layout in kernels.layouts.values()):
            return False
        tracked = [*map(Rounded, sample.params), *sample.constants]
        columns = (kernels.information(*tracked, *change) for change in self._changes(sample))
        return any(
            np.any(error_part(column[k]) > INTEGRAL_ERROR * abs(found[k, k])) for k, column in enumerate(columns)
        )

    def _by_quadrature(self, sample: Sample, outcomes: Outcomes) -> np.ndarray:
        require(
            outcomes.is_small,
            "The information has no closed form, and an observation has too many coordinates for quadrature. Fit "
            "some data: fit.covariance is the inverse of the observed information.",
        )

        weights = np.ones(outcomes.rows) if sample.rows.weights is None else sample.rows.weights
        fractions = weights[weights != 0] / weights.sum()

        def outer_products(which: np.ndarray, columns: list[np.ndarray], masses: np.ndarray) -> np.ndarray:
            parts = self.kernels.scores(*columns, *sample.params, *sample.constants)
            shapes = [(len(masses), *np.shape(value)) for value in sample.params]
            flat = [np.broadcast_to(p, shape).reshape(len(masses), -1) for p, shape in zip(parts, shapes, strict=True)]
            scores = without_overflow(np.hstack(flat), masses)
            return (scores.T * (masses * fractions[which])) @ scores

        return outcomes.integral(outer_products)

    def _spaces(self, sample: Sample) -> Iterator[tuple[Any, Any]]:
        return zip(sample.params, self.kernels.spaces(*sample.params, *sample.constants), strict=False)

    def _is_on_an_end(self, sample: Sample) -> bool:
        return any(np.any((value == space.low) | (value == space.high)) for value, space in self._spaces(sample))

    def _changes(self, sample: Sample) -> Iterator[list[Any]]:
        """A unit change in each entry. In a symmetric matrix it is shared with the mirror entry."""
        for k, (value, space) in enumerate(self._spaces(sample)):
            for place in np.ndindex(np.shape(value)):
                change = [np.zeros(np.shape(other)) for other in sample.params]
                change[k][place] = 1
                change[k] = (change[k] + change[k].T) / 2 if space.definite else change[k]
                yield change

    def _allowed_changes(self, sample: Sample, scales: np.ndarray) -> np.ndarray:
        """An orthonormal basis, in units of the scales, of the changes that keep constraints and symmetry."""
        kernels, changes = self.kernels, list(self._changes(sample))
        normals = np.eye(len(changes)) - np.column_stack([_in_one_row(change, sample.params) for change in changes])
        if kernels.constraint_changes:
            moved = (kernels.constraint_changes(*sample.params, *sample.constants, *change) for change in changes)
            normals = np.vstack([normals, np.column_stack([_in_one_row(parts, parts) for parts in moved])])
        normals = normals[normals.any(axis=1)] / scales
        if not len(normals):
            return np.eye(len(changes))
        return linalg.null_space(normals / np.linalg.norm(normals, axis=1, keepdims=True))


def _in_one_row(parts: Sequence[Any], like: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.ravel(part + np.zeros(np.shape(value))) for part, value in zip(parts, like, strict=True)])
