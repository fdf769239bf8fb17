"""The estimator of the method of moments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.base import EstimatorBase, FitBase
from symgen.runtime.data.rows import Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.errors import SymgenError, listed, number
from symgen.runtime.estimator import Estimator, Values
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import ByName
from symgen.runtime.stored import stored

MISMATCH = 1e-14
"""The most that the squared relative errors of the equations may add up to, at a numerical solution."""


@stored
@dataclass(frozen=True, eq=False, repr=False)
class MomentFit(FitBase):
    """It is no maximum of the likelihood, so it has no standard errors from the information."""

    estimator: Any
    params: ByName[float]
    n: float


class _Matching(Estimator):
    """The objective in its kernels is minus the mismatch of the moments."""

    def solve(self, totals: Statistics, rows: Rows | None) -> tuple[Sequence[Any], Any]:
        try:
            return super().solve(totals, rows)
        except SymgenError as error:
            raise error if "moment" in str(error) else self.unmatched() from None

    def unmatched(self) -> SymgenError:
        return SymgenError(
            f"No moment estimate was found: no values of {listed(self.kernels.params)} give the sample's moments. "
            "Check the data, or try another family."
        )

    def _finish(self, estimates: Sequence[Any], loglik: Any, totals: Statistics, rows: Rows | None = None) -> Any:
        kernels = self.kernels
        if not (loglik >= -MISMATCH and np.isfinite(estimates).all()):
            raise self.unmatched()
        for name, value, space in zip(
            kernels.params, estimates, kernels.spaces(*estimates, *totals.constants), strict=False
        ):
            # An estimate of a whole number is left unrounded.
            if not (space.contains(np.float64(value)).all() or (space.step and space.low <= value <= space.high)):
                raise SymgenError(
                    f"No moment estimate exists: the sample's moments need {name} = {number(value)}, outside its "
                    f"space, {space.at((), ())}. Check the data, or use sg.mle."
                )
        params = ByName(zip(kernels.params, [float(value) + 0.0 for value in estimates], strict=True))
        return params, int(totals.n) if totals.n % 1 == 0 else float(totals.n)


class MomentEstimator(EstimatorBase[Kernels]):
    METHODS = ("fit",)

    def __init__(self, kernels: Kernels) -> None:
        super().__init__(kernels)
        self._matching = _Matching(kernels)

    def fit(self, data: Any, /, *, weights: Any = None, values: Values = None, **named: Any) -> MomentFit:
        """The parameters at which the family has the sample's moments. Known constants go by keyword."""
        try:
            return MomentFit(self, *self._matching.fit(data, weights=weights, values=values, **named))  # type: ignore[misc]
        except SymgenError as error:
            raise self._matching.unmatched() if error.best else error from None
