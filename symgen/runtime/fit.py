"""What a fit returns."""

import math
from dataclasses import dataclass
from typing import Any

from symgen.runtime.names import ByName


@dataclass(frozen=True, eq=False)
class Fit:
    title: str
    params: ByName[Any]
    log_likelihood: float
    """With all its constants."""
    n: float
    """The number of rows, or their total weight."""
    known: ByName[Any]
    free_parameters: int

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.free_parameters * math.log(self.n) - 2 * self.log_likelihood

    def __repr__(self) -> str:
        estimates = [
            ("parameter", "estimate"),
            *((name, f"{value:.10g}") for name, value in self.params.items()),
        ]
        measures = [("log-likelihood", self.log_likelihood), ("AIC", self.aic), ("BIC", self.bic)]
        rows = [*estimates, ("", ""), *((name, f"{value:.10g}") for name, value in measures)]
        width = max(len(name) for name, _ in rows) + 2
        return "\n".join(
            [f"{self.title}, n = {self.n:.10g}", "", *(f"{a:{width}}{b}".rstrip() for a, b in rows)]
        )
