"""What a fit returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.labels import Axes
from symgen.runtime.names import ByName

_MOST_ENTRIES = 40


@dataclass(frozen=True, eq=False)
class Fit:
    estimator: Any
    params: ByName[Any]
    log_likelihood: float
    """With all its constants."""
    n: float
    """The number of rows, or their total weight."""
    known: ByName[Any]
    axes: Axes
    free_parameters: int

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.free_parameters * math.log(self.n) - 2 * self.log_likelihood

    @property
    def categories(self) -> Any:
        """The labels, in the order of the parameters' entries. With several kinds, a mapping by variable."""
        kinds = self.axes.categories
        if len(kinds) < 2:
            return next((labels.tolist() for labels in kinds.values()), None)
        layouts = self.estimator.kernels.layouts
        return ByName({name: kinds[length].tolist() for name, (_, length) in layouts.items() if length})

    def predict(self, values: Mapping[Any, Any] | None = None, /, **given: Any) -> np.ndarray:
        """The mean of the data given these covariates. For a category, the probability of each label."""
        return self.estimator.predict(
            values={**(values or {}), **given.pop("values", {}), **given, **self.params, **self.known},
            categories=self.axes.categories or None,
        )

    def entries(self, name: str) -> list[tuple[tuple[Any, ...], float]]:
        """Each entry of a parameter, with its labels, its columns' names or its position."""
        value, lengths = np.asarray(self.params[name]), self.estimator.kernels.layouts[name].lengths
        names = [self.axes.labels(length, count) for length, count in zip(lengths, value.shape, strict=True)]
        return [
            (tuple(axis[k] for axis, k in zip(names, place, strict=True)), float(value[place]))
            for place in np.ndindex(value.shape)
        ]

    def __repr__(self) -> str:
        rows = [("parameter", "estimate")]
        for name in self.params:
            entries = self.entries(name)
            rows += [
                (f"{name}[{', '.join(map(str, place))}]" if place else name, f"{value:.10g}")
                for place, value in entries[:_MOST_ENTRIES]
            ]
            rows += [(name, f"({len(entries) - _MOST_ENTRIES} more entries)")] * (len(entries) > _MOST_ENTRIES)
        measures = [("log-likelihood", self.log_likelihood), ("AIC", self.aic), ("BIC", self.bic)]
        rows += [("", ""), *((name, f"{value:.10g}") for name, value in measures)]
        width = max(len(name) for name, _ in rows) + 2
        return "\n".join(
            [f"{self.estimator.kernels.title}, n = {self.n:.10g}", "", *(f"{a:{width}}{b}".rstrip() for a, b in rows)]
        )
