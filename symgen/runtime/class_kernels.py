"""What is generated for a family that comes once for each class, component or state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.estimator import Estimator
from symgen.runtime.kernels import Kernels, Layout
from symgen.runtime.names import ByName
from symgen.runtime.reading import Sample

Params = dict[str, Any]
"""By name. Each parameter that is not shared has the class first."""


@dataclass(frozen=True)
class Separated:
    """The log-density as a polynomial of degree two, at most, in some terms of the data, plus a base."""

    terms: Callable[..., Sequence[np.ndarray]]
    coefficients: Callable[..., Sequence[tuple[Any, Any]]]
    """For each term, that of the term itself and that of its square."""
    base: Callable[..., Any]
    """It holds no parameter."""
    squares: tuple[str, ...]
    """For each term: "" for no square, "each" for entry by entry, "outer" for the outer product."""
    one_hot: bool = False
    """Whether some term marks categories, which are quicker to look up."""
    plain: tuple[str, ...] = ()
    """The columns that are terms themselves."""
    weights: Callable[..., Sequence[Any]] | None = None
    """For a linear boundary: what one class adds to the bias, and to the weights of each observed variable."""


@dataclass(frozen=True)
class ClassKernels:
    title: str
    family: Estimator
    own: Estimator
    """Of one class's parameters. The shared ones are among its known constants."""
    pooled: Estimator | None = None
    """Of the shared parameters. Those of each row's class are among its covariates."""
    coupled: bool = False
    """Whether a class's estimates depend on the shared parameters."""
    separated: Separated | None = None
    kind: str = "nonlinear"
    moving_support: bool = False
    quadratic: bool = False
    """Whether the log-density is a quadratic in one unrestricted variable, and holds no covariate."""

    @property
    def kernels(self) -> Kernels:
        return self.family.kernels

    @property
    def shared(self) -> tuple[str, ...]:
        return self.pooled.kernels.params if self.pooled else ()

    @property
    def stages(self) -> tuple[Estimator, ...]:
        return (self.own, self.pooled) if self.pooled else (self.own,)

    @property
    def layouts(self) -> Mapping[str, Layout]:
        return self.kernels.layouts

    @property
    def hyperparameters(self) -> list[str]:
        others = self.kernels.known + self.shared
        return [name for stage in self.stages for name in stage.kernels.known if name not in others]

    def read_hyperparameters(self, stated: Mapping[str, Any], constants: Mapping[str, Any]) -> dict[str, Any]:
        return dict(stated)

    def ordered(self, params: Params) -> ByName[Any]:
        """As a Fit has them."""
        return ByName(
            {name: params[name] if np.ndim(params[name]) else float(params[name]) for name in self.kernels.params}
        )

    def free_parameters(self, params: Params, constants: Sequence[Any]) -> int:
        total, first = 0, self.member(params, 0)
        spaces = dict(zip(self.kernels.params, self.kernels.spaces(*first.values(), *constants), strict=False))
        values = first | dict(zip(self.kernels.known + self.kernels.sizes, constants, strict=True))
        for stage in self.stages:
            names, constraints = stage.kernels.params, stage.kernels.parameter_constraints
            free = sum(
                (np.size(first[n]) + len(first[n])) // 2 if spaces[n].definite else np.size(first[n]) for n in names
            )
            if constraints:
                others = (values.get(name) for name in stage.kernels.known + stage.kernels.sizes)
                free -= sum(map(np.size, constraints(*(first[name] for name in names), *others).values()))
            total += free * (self.count(params) if stage is self.own else 1)
        return int(total)

    def count(self, params: Params) -> int:
        return len(params[self.own.kernels.params[0]])

    def member(self, params: Params, k: int) -> Params:
        """One class's parameters, in the family's order."""
        return {name: params[name] if name in self.shared else params[name][k] for name in self.kernels.params}

    def members(self, params: Params) -> list[tuple[Any, ...]]:
        return [tuple(self.member(params, k).values()) for k in range(self.count(params))]


def constants_by_name(kernels: Kernels, sample: Sample) -> dict[str, Any]:
    return dict(zip(kernels.known + kernels.sizes, sample.constants, strict=True))


def constants_for(kernels: Kernels, values: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(values[name] for name in kernels.known + kernels.sizes)
