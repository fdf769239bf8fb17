"""All that a fit needs of some rows, in a form that adds up."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symgen.runtime.data.distinct import united_labels
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.summaries import Centre, States, merge, values_of
from symgen.runtime.errors import SymgenError, number
from symgen.runtime.kernels import Kernels
from symgen.runtime.stored import stored


@stored
@dataclass(frozen=True, eq=False)
class Statistics:
    """Add those of several chunks with +, and fit the total."""

    estimator: Any
    constants: tuple[Any, ...]
    axes: Axes
    n: float
    states: States

    @np.errstate(all="ignore")
    def __add__(self, other: Any) -> "Statistics":
        if isinstance(other, int) and other == 0:
            return self
        if not isinstance(other, Statistics):
            return NotImplemented
        kernels: Kernels = self.estimator.kernels
        if other.estimator.kernels.fingerprint != kernels.fingerprint:
            raise SymgenError("These statistics are for different families. Add only like to like.")
        first, second = self, other
        if self.axes is not other.axes:
            self.axes.require_same_columns(other.axes, "chunk")
            first, second = self._with_labels_of(other), other._with_labels_of(self)
        if first.constants is not second.constants and not all(map(_are_equal, first.constants, second.constants)):
            raise SymgenError("These statistics are for different known values or sizes. Add only like to like.")
        states = merge(kernels.summaries(*first.constants), first.states, second.states)
        return Statistics(first.estimator, first.constants, first.axes, first.n + second.n, states)

    __radd__ = __add__

    def __repr__(self) -> str:
        values = values_of(self.estimator.kernels.summaries(*self.constants), self.states) if self.states else {}
        return (
            f"Statistics({', '.join([f'n={number(self.n)}', *(f'{name}={value}' for name, value in values.items())])})"
        )

    def _with_labels_of(self, other: "Statistics") -> "Statistics":
        """With empty cells for the categories that only the other chunk has seen."""
        kernels: Kernels = self.estimator.kernels
        if not (own := self.axes.categories):
            return self
        both = {
            k: united_labels("these chunks", own[k], labels)
            for k, labels in other.axes.categories.items()
            if not np.array_equal(own[k], labels)
        }
        if not both:
            return self
        layouts = [kernels.layouts[name] for name in kernels.columns + kernels.known]
        if any(
            k not in kernels.sizes
            or (np.sort(own[k]) != own[k]).any()
            or any(k in lengths or (lengths and k == labels) for lengths, labels in layouts)
            for k in both
        ):
            raise SymgenError("These chunks have different categories. Pass the same categories= for every chunk.")

        def widened(state: Any, lengths: tuple[str, ...]) -> Any:
            if isinstance(state, Centre):
                return Centre(*(widened(part, lengths) for part in state))
            for axis, length in ((axis, length) for axis, length in enumerate(lengths) if length in both):
                wide = np.zeros((*state.shape[:axis], len(both[length]), *state.shape[axis + 1 :]), state.dtype)
                wide.swapaxes(0, axis)[np.searchsorted(both[length], own[length])] = state.swapaxes(0, axis)
                state = wide
            return state

        summaries = kernels.summaries(*self.constants)
        constants = tuple(
            len(both[k]) if k in both else value
            for k, value in zip(kernels.known + kernels.sizes, self.constants, strict=True)
        )
        states = {name: widened(state, summaries[name].within.lengths) for name, state in self.states.items()}
        return replace(self, constants=constants, axes=replace(self.axes, categories={**own, **both}), states=states)


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)
