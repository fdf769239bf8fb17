"""What a regressor's fit returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symgen.runtime.conditional.parts import Places
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.fit import Fit
from symgen.runtime.names import ByName, by_declared_name
from symgen.runtime.stored import stored


@stored
@dataclass(frozen=True, eq=False)
class RegressorFit:
    """What it lacks, such as `aic` and `covariance`, it takes from the fit of the joint."""

    regressor: Any
    joint: Fit | None
    """None where there was nothing to fit."""
    places: Places | None
    """Where the joint was fitted as one vector: the positions of the two in it."""
    known: dict[str, Any]
    columns: list[Any] | None
    labels: Any
    n: float
    log_likelihood: float

    @cached_property
    def params(self) -> ByName[Any]:
        return self._own(self.joint.params if self.joint else {})

    @property
    def stderr(self) -> ByName[Any]:
        return self._own(self.joint.stderr if self.joint else {})

    def interval(self, *args: Any, **options: Any) -> ByName[tuple[Any, Any]]:
        found = self.joint.interval(*args, **options) if self.joint else {}
        low, high = (self._own({name: ends[side] for name, ends in found.items()}) for side in (0, 1))
        return ByName({name: (low[name], high[name]) for name in low})

    @property
    def values(self) -> dict[str, Any]:
        """The estimates and the known constants."""
        return {**self.known, **self.params}

    @cached_property
    def risk(self) -> float:
        """The mean square error of `predict` under the fitted joint, summed over the entries of a vector."""
        return float(self.regressor.risk_at(self.values, self.columns, self.labels))

    def predict(self, rows: Any = None, /, **given: Any) -> np.ndarray:
        """The conditional mean of the target. The rest go by name, or as the columns of `rows`."""
        return self._at("mean", rows, given)

    def variance(self, rows: Any = None, /, **given: Any) -> np.ndarray:
        """The conditional variance of the target."""
        return self._at("variance", rows, given)

    def _at(self, what: str, rows: Any, given: dict[str, Any]) -> np.ndarray:
        if isinstance(rows, Mapping) and self.regressor.kernels.cut and self.regressor.kernels.cut.vector in rows:
            rows, given = None, {**rows, **given}
        given = by_declared_name(self.regressor.kernels.layouts, given.pop("values", None), given)
        if fixed := [name for name in given if name in self.values]:
            raise SymgenError(f"The fit has its own {listed(fixed)}. For other values, use the compiled regressor.")
        return self.regressor.at_rows(what, rows, given | self.values, self.columns, self.labels)

    def _own(self, arrays: Mapping[str, Any]) -> ByName[Any]:
        """By the parameters that the user declared."""
        kernels = self.regressor.kernels
        if not self.places:
            return ByName(arrays)
        blocks = {
            n: part.of(arrays[part.whole], self.places) for n, part in kernels.joined.items() if part.whole in arrays
        }
        ranks = {name: len(kernels.layouts[name].lengths) for name in blocks}
        return ByName({n: b if b.ndim == ranks[n] else b.ravel() if ranks[n] else b.item() for n, b in blocks.items()})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name) or vars(self).get("joint") is None:
            raise AttributeError(name)
        return getattr(self.joint, name)

    def __repr__(self) -> str:
        lines = [repr(self.joint) if self.joint else f"{self.regressor.kernels.title}, with no parameter to fit"]
        if self.places:
            kernels = self.regressor.kernels
            lines.append(f"\nThe entries of {kernels.given[0]} come first, and then those of {kernels.data[0]}.")
        try:
            return "\n".join([*lines, "", f"risk (mean square error)  {self.risk:.10g}"])
        except SymgenError:
            return "\n".join(lines)
