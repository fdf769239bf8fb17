"""An estimator with a prior: its fit is the MAP estimate, and carries the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from symgen.runtime.bayes.posterior import BayesKernels, Posterior
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import values_of
from symgen.runtime.errors import require
from symgen.runtime.estimator import Estimator, Values
from symgen.runtime.fit import Fit
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.context import nested_context

_POSTERIOR_WORDS = {
    "maximum-likelihood": "MAP",
    "log-likelihood": "log-posterior",
    "likelihood": "posterior density",
    "No estimate": "No MAP estimate",
}


def about_posterior(words: str) -> str:
    """The solver's words about a likelihood, for when it has maximised a posterior density."""
    for old, new in _POSTERIOR_WORDS.items():
        words = words.replace(old, new)
    return words


@dataclass(frozen=True, eq=False, repr=False)
class BayesFit(Fit):
    """`params` is the MAP estimate, and `log_likelihood` is without the prior."""

    posterior: Posterior = field(kw_only=True)

    @property
    def log_evidence(self) -> float:
        return self.posterior.log_evidence


class BayesEstimator(Estimator):
    """Hyperparameters go by name, as known constants do."""

    METHODS = (*Estimator.METHODS, "posterior")
    kernels: BayesKernels

    @np.errstate(all="ignore")
    def posterior(
        self, data: Any, /, *, weights: Any = None, categories: Any = None, values: Values = None, **named: Any
    ) -> Posterior:
        """After these rows, or their `statistics`. It exists even where its density has no highest point."""
        if isinstance(data, Statistics):
            require(
                weights is None and categories is None and not values and not named,
                "Statistics hold their weights and values already. Pass those to statistics().",
            )
            rows, totals = None, Statistics(self, data.constants, data.axes, 0, {}) + data
        else:
            totals, rows = self._summarised(data, weights, categories, values, named)
        require(totals.n, "The data has no rows, or none with any weight, so the posterior is the prior. Add data.")
        return Posterior(totals, rows)

    def solve(self, totals: Statistics, rows: Rows | None) -> tuple[Sequence[Any], Any]:
        """The MAP estimates, and the mean log-density at them, without the prior."""
        kernels, constants = self.kernels, totals.constants
        numbers = values_of(kernels.summaries(*constants), totals.states)
        if kernels.mode and kernels.update:
            updated, _ = kernels.update(rows, totals.axes, *constants, totals.n, **numbers)
            params = kernels.mode(totals.axes, *constants, *updated)
            # A conjugate prior is finite inside its space.
            if all(map(Range.is_well_inside, kernels.spaces(*params, *constants), params)):
                return params, kernels.mean_log_density(rows, *params, *constants, **numbers)
        else:
            with nested_context(reworded=about_posterior):
                params, _ = kernels.estimate(rows, totals.axes, *constants, totals.n, **numbers)
        require(
            self.log_prior(params, constants) != np.inf,
            "No MAP estimate exists: the prior's density is infinite at an end of the parameters' space, and the "
            "data do not outweigh it. Use a prior that is bounded there.",
        )
        return params, kernels.mean_log_density(rows, *params, *constants, **numbers)

    @np.errstate(all="ignore")
    def log_prior(self, params: Sequence[Any], constants: Sequence[Any]) -> float:
        return float(self.kernels.log_prior(*params, *constants))

    def _finish(self, estimates: Sequence[Any], loglik: Any, totals: Statistics, rows: Rows | None = None) -> BayesFit:
        fit = super()._finish(estimates, loglik, totals, rows)
        parts = {part.name: getattr(fit, part.name) for part in fields(fit)}
        return BayesFit(**parts, posterior=Posterior(totals, fit.uncertainty.held or rows, estimates))
