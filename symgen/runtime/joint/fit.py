"""What a fit of a model of several variables holds: estimates, and what is known of the latent variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from symgen.runtime.base import FitBase, in_columns
from symgen.runtime.data.labels import Axes
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.joint.marginals import Marginal, Marginals
from symgen.runtime.joint.prediction import Prediction
from symgen.runtime.names import ByName
from symgen.runtime.stored import stored

_MOST_LISTED = 12


@stored
@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class JointFit(FitBase):
    estimator: Any
    params: ByName[Any] = field(default_factory=ByName)
    latent: Marginals
    n: float
    """The number of rows, or their total weight."""
    known: ByName[Any]
    sizes: Mapping[str, int]
    axes: Axes

    @property
    def categories(self) -> ByName[list[Any]]:
        """By variable, the labels in the order of the plate that they index."""
        lengths = {name: own.categories for name, own in self.estimator.kernels.variables.items()}
        labels = self.axes.categories
        return ByName({name: labels[length].tolist() for name, length in lengths.items() if length in labels})

    def entries(self, name: str, value: Any) -> list[tuple[str, tuple[int, ...]]]:
        """The name and the place of the first entries of an array that has a variable's shape."""
        places = islice(np.ndindex(np.shape(value)), _MOST_LISTED)
        return [(self.estimator.kernels.entry_name(name, place, self.axes), place) for place in places]

    def _table(
        self, header: tuple[str, ...], columns: Mapping[str, tuple[Any, ...]], digits: tuple[str, ...]
    ) -> list[str]:
        rows = [header]
        for name, arrays in columns.items():
            for words, place in self.entries(name, arrays[0]):
                rows.append(
                    (words, *(format(np.asarray(a)[place], form) for a, form in zip(arrays, digits, strict=True)))
                )
            if (more := np.size(arrays[0]) - _MOST_LISTED) > 0:
                rows.append((name, f"({more} more)", *[""] * (len(header) - 2)))
        return in_columns(rows) if columns else []

    def _paragraphs(self) -> list[list[str]]:
        return [self._table(("parameter", "estimate"), {k: (v,) for k, v in self.params.items()}, (".10g",))]

    @property
    def _values(self) -> dict[str, Any]:
        return {**self.sizes, **self.known, **self.params}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AscentFit(JointFit):
    history: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The objective at each point on the way. The last is at the fit."""
    converged: bool = False
    boundaries: tuple[str, ...] = ()
    """In words, each end of a parameter's space at which the objective has its supremum."""
    shared: State = field(default_factory=dict)
    """The arrays of the factors that new rows do not move."""

    @property
    def objective(self) -> float:
        return float(self.history[-1]) if len(self.history) else np.nan

    @property
    def log_likelihood(self) -> float:
        """Of the data, with the latent variables integrated out."""
        if self.estimator.kernels.kind != "em":
            raise AttributeError("A variational fit has no log_likelihood. Its `bound` is a lower bound on that.")
        return self.objective

    @property
    def bound(self) -> float:
        """The evidence lower bound, with all its constants. After an exact E-step it is the log-likelihood."""
        return self.objective

    @property
    def _predictor(self) -> Prediction:
        return Prediction(self.estimator.kernels, self._values, self.axes, self.shared)

    def infer(self, data: Any, /, **arguments: Any) -> Mapping[str, Marginal]:
        """The latent variables of new rows. On a chain it smooths, unless `filtered=True`."""
        return self._predictor.inferred(data, False, **arguments)[0]

    def score(self, data: Any, /, **arguments: Any) -> float:
        """The log-likelihood of new rows. It takes what `infer` takes."""
        if self.estimator.kernels.kind != "em" or self.shared:
            raise SymgenError(
                "score needs exact local latent variables. Use infer, or fit these rows and read `bound`."
            )
        return self._predictor.inferred(data, True, **arguments)[1]

    def sample(self, n: int, /, *, seed: Any = 0, **given: Any) -> ByName[np.ndarray]:
        """`n` new rows and their latent variables, by name. Shared latent variables come from their factors."""
        return self._predictor.sampled(n, seed, given)

    def _paragraphs(self) -> list[list[str]]:
        kernels: JointKernels = self.estimator.kernels
        shown = [
            name
            for name in self.latent
            if not kernels.variables[name].is_local and not kernels.variables[name].categories
        ]
        moments = {name: (self.latent[name].mean, np.sqrt(self.latent[name].variance)) for name in shown}
        latent = self._table(("latent", "mean", "std. dev."), moments, (".6g", ".4g"))
        return [*super()._paragraphs(), latent, self._verdict()]

    def _verdict(self) -> list[str]:
        if not len(self.history):
            return []
        name = "log-likelihood" if self.estimator.kernels.kind == "em" else "evidence lower bound"
        lines = [f"{name}  {self.objective:.10g}"]
        if self.boundaries:
            lines.append(f"It is highest on a boundary, where {listed(self.boundaries)}. The fit stops just short.")
        if not self.converged:
            lines.append(f"It has not converged after {len(self.history) - 1} steps.")
        return lines
