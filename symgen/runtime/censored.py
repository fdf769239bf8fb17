"""The estimator of a censored family."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

from symgen.runtime.data.censoring import NeedsIntervals
from symgen.runtime.estimator import Estimator
from symgen.runtime.kernels import Kernels


def _of_any_kind(method: Callable[..., Any]) -> Any:
    @wraps(method)
    def call(self: "CensoredEstimator", data: Any, /, **options: Any) -> Any:
        try:
            return method(self, data, **options)
        except NeedsIntervals:
            if self.for_intervals is None:
                raise
        return method(self.for_intervals, data, **options)

    return call


def _of_the_values(name: str) -> Any:
    """Before any censoring or truncation."""

    @wraps(getattr(Estimator, name))
    def call(self: "CensoredEstimator", /, *arguments: Any, **options: Any) -> Any:
        return getattr(self.uncensored, name)(*arguments, **options)

    return call


class CensoredEstimator(Estimator):
    """Rows that are censored on the right alone have the simpler likelihood, which may have a closed maximum."""

    fit = _of_any_kind(Estimator.fit)
    log_density = _of_any_kind(Estimator.log_density)
    log_likelihood = _of_any_kind(Estimator.log_likelihood)
    gradient = _of_any_kind(Estimator.gradient)

    predict, sample, cdf, quantile = map(_of_the_values, ("predict", "sample", "cdf", "quantile"))

    @cached_property
    def uncensored(self) -> Estimator:
        assert self.kernels.underlying
        return Estimator(self.kernels.underlying())

    @cached_property
    def for_intervals(self) -> Estimator | None:
        kernels = self._interval_kernels()
        return _IntervalEstimator(kernels, self) if kernels else None

    def _interval_kernels(self) -> Kernels | None:
        return self.kernels.with_intervals() if self.kernels.with_intervals else None


class _IntervalEstimator(CensoredEstimator):
    def __init__(self, kernels: Kernels, parent: CensoredEstimator) -> None:
        super().__init__(kernels)
        self._parent = parent

    def __reduce__(self) -> Any:
        return getattr, (self._parent, "for_intervals")
