"""The Kullback-Leibler divergence between two members of a family, and their entropies, in numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.base import EstimatorBase
from symgen.runtime.data.alignment import has_labels
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.distributions.outcomes import Outcomes, without_overflow
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import by_declared_name
from symgen.runtime.numerics.accuracy import enclosed
from symgen.runtime.numerics.rounding import Rounded, error_part
from symgen.runtime.numerics.tolerances import INTEGRAL_ERROR


@dataclass(frozen=True, kw_only=True)
class DivergenceKernels(Kernels):
    divergence: Callable[..., Any] | None = None
    """Of the covariates, both members' parameters and the constants, where the first's support is in the second's."""
    entropy: Callable[..., Any] | None = None


class DivergenceFunctions(EstimatorBase[DivergenceKernels]):
    """A member is a mapping of its parameters, or a Fit. Known constants and covariates go by name.

    Results are in nats. With covariates there is one for each of their rows.
    """

    METHODS = ("divergence", "entropy", "cross_entropy")

    @property
    def _subject(self) -> str:
        return "Divergence and entropy"

    def __call__(self, p: Any, q: Any, /, **others: Any) -> Any:
        return self.divergence(p, q, **others)

    @np.errstate(all="ignore")
    def divergence(self, p: Any, q: Any, /, *, categories: Any = None, values: Any = None, **named: Any) -> Any:
        """KL(p, q), the mean under p of log p - log q. It is infinite if q rules out something that p allows."""
        first, second = self._read([p, q], categories, {**(values or {}), **named})
        outcomes, kernels = Outcomes(self.kernels, first), self.kernels
        covered = np.ones(outcomes.rows, bool)
        for own, other in zip(outcomes.supports(), Outcomes(kernels, second).supports(), strict=True):
            inside = np.asarray((other.low <= own.low) & (own.high <= other.high))
            covered &= (
                inside.all() if not kernels.given or not inside.ndim else inside.reshape(len(inside), -1).all(axis=1)
            )

        def log_ratio(*columns: np.ndarray) -> np.ndarray:
            above, below = (kernels.log_density(*columns, *s.params, *s.constants) for s in (first, second))
            return above - below

        found = np.array(np.nan)
        if kernels.divergence:
            found = self._closed(kernels.divergence, outcomes, (*first.params, *second.params), first.constants)
        if (np.isnan(found) & covered).any():
            found = self._by_quadrature(outcomes, log_ratio)
        return self._shaped(np.where(covered, np.maximum(found, 0), np.inf))

    @np.errstate(all="ignore")
    def entropy(self, p: Any, /, *, categories: Any = None, values: Any = None, **named: Any) -> Any:
        """The mean of -log p. For continuous data it is the differential entropy."""
        (sample,), kernels = self._read([p], categories, {**(values or {}), **named}), self.kernels
        outcomes, constants = Outcomes(kernels, sample), (*sample.params, *sample.constants)
        found = self._closed(kernels.entropy, outcomes, sample.params, sample.constants) if kernels.entropy else np.nan
        if not np.isfinite(found).all():
            found = self._by_quadrature(outcomes, lambda *columns: -kernels.log_density(*columns, *constants))
        return self._shaped(found + np.zeros(outcomes.rows))

    def cross_entropy(self, p: Any, q: Any, /, **others: Any) -> Any:
        """The mean under p of -log q."""
        return self.entropy(p, **others) + self.divergence(p, q, **others)

    def _closed(self, formula: Callable[..., Any], outcomes: Outcomes, params: tuple, constants: tuple) -> Any:
        """NaN where rounding has taken its digits. That is told for parameters that are numbers."""
        found = formula(*outcomes.covariates, *params, *constants)
        if self.kernels.given or any(layout.lengths for layout in self.kernels.layouts.values()):
            return found
        if enclosed(formula, *params, *constants) is not None:
            return found
        error = error_part(formula(*map(Rounded, params), *constants))
        return np.nan if error > INTEGRAL_ERROR * (1 + abs(found)) else found

    def _shaped(self, found: np.ndarray) -> Any:
        require(
            not np.count_nonzero(np.isnan(found)),
            "The result is undefined in floating point at these values. Check them.",
        )
        return found if self.kernels.given else float(found[0])

    def _by_quadrature(self, outcomes: Outcomes, term: Callable[..., np.ndarray]) -> np.ndarray:
        require(
            outcomes.is_small,
            "The expectation has no closed form, and an observation has too many coordinates for quadrature. "
            "Average an estimator's log_density over its sample(...) instead.",
        )

        def sums(which: np.ndarray, columns: list[np.ndarray], masses: np.ndarray) -> np.ndarray:
            return np.bincount(which, masses * without_overflow(term(*columns) + 0 * masses, masses), outcomes.rows)

        return outcomes.integral(sums)

    def _read(self, members: list[Any], categories: Any, values: dict[Any, Any]) -> list[Sample]:
        kernels = self.kernels
        fits = [member for member in members if hasattr(member, "params") and hasattr(member, "known")]
        labels = [{name: own.tolist() for name, own in fit.axes.categories.items()} for fit in fits]
        require(
            labels[:1] * len(labels) == labels,
            "The two fits have different categories. Give both the same categories=.",
        )
        for fit in fits[1:]:
            fit.axes.require_same_columns(fits[0].axes, "fit")
        values, stated = by_declared_name(kernels.layouts, values), []
        require(
            values.keys().isdisjoint(kernels.params),
            "Each member has its own parameters. Put them in its mapping, not in a keyword.",
        )
        for member in members:
            own = {**member.params, **member.known} if any(member is fit for fit in fits) else member
            if not isinstance(own, Mapping):
                example = ", ".join(f"{name!r}: ..." for name in kernels.params)
                raise SymgenError(f"A member is a Fit or a mapping of its parameters, not {own!r}. Pass {{{example}}}.")
            stated.append(by_declared_name(kernels.layouts, own, values))
        if fits and categories is None:
            categories = fits[0].axes
        elif leading := next(
            (own for own in stated if any(has_labels(own.get(name)) for name in kernels.params)), None
        ):
            categories = read(kernels, None, None, leading, kernels.params, categories).axes
        samples = [read(kernels, None, None, own, kernels.params, categories) for own in stated]
        require(
            all(map(np.array_equal, samples[0].constants, samples[-1].constants)),
            "The two members differ in a size or a known constant. Give both the same, or make that constant a "
            "parameter.",
        )
        return samples
