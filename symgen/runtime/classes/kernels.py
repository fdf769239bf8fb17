"""What is generated for a family that comes once for each class, component or state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.data.reading import Sample
from symgen.runtime.densities import are_moderate
from symgen.runtime.estimator import Estimator
from symgen.runtime.kernels import Kernels, Layout
from symgen.runtime.names import ByName
from symgen.runtime.numerics.quick import extremes
from symgen.runtime.numerics.stacked import Stacked, for_all
from symgen.runtime.ranges import Range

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
    mixing: Callable[..., Params] = dict
    """For EM: from the expected counts, such as `proportions_counts`, to the probabilities of the classes."""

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

    def log_prior(self, params: Params, values: Mapping[str, Any]) -> float:
        own, values = self.own, {**params, **values}
        members = zip(*(params[name] for name in own.kernels.params), strict=True)
        total = (
            sum(own.log_prior(member, constants_for(own.kernels, values)) for member in members) if own.has_prior else 0
        )
        if pooled := self.pooled:
            total += pooled.log_prior([params[name] for name in self.shared], constants_for(pooled.kernels, values))
        return float(total)

    def ranges(self, params: Params, constants: Sequence[Any]) -> dict[str, Range]:
        """With the ends of all the classes. Names that the family lacks are probabilities."""
        found = dict.fromkeys(params, Range(0, 1, "[]", simplex=True))
        each = [self.kernels.spaces(*member, *constants) for member in self.members(params)]
        for name, spaces in zip(self.kernels.params, zip(*each, strict=True), strict=False):
            found[name] = spaces[0]
            is_one = not any(map(np.ndim, ends := spaces[0][:2])) and all(space[:2] == ends for space in spaces)
            if name not in self.shared and not is_one:
                zeros = np.zeros(np.shape(params[name])[1:])
                low, high = (np.array([space[side] + zeros for space in spaces]) for side in (0, 1))
                found[name] = spaces[0]._replace(low=low, high=high)
        return found

    def neutral(self, values: Mapping[str, Any]) -> Params:
        """Some value for each shared parameter, for where it does not matter which."""
        names = self.kernels.params
        shapes = {name: [int(values.get(length, length)) for length in self.layouts[name].lengths] for name in names}
        spaces = self.kernels.spaces(*map(np.zeros, shapes.values()), *constants_for(self.kernels, values))
        return {
            name: some_value(space, shapes[name])
            for name, space in zip(names, spaces, strict=False)
            if name in self.shared
        }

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

    def are_moderate(self, params: Params) -> bool:
        """Every class's parameters."""
        values = [(name in self.shared, params[name]) for name in self.kernels.params]
        numbers = (end for is_one, own in values if np.ndim(own) + is_one == 1 for end in extremes(np.abs(own)))
        return are_moderate(*numbers, *(own for _, own in values))

    def count(self, params: Params) -> int:
        return len(params[self.own.kernels.params[0]])

    def member(self, params: Params, k: int) -> Params:
        """One class's parameters, in the family's order."""
        return {name: params[name] if name in self.shared else params[name][k] for name in self.kernels.params}

    def renumbered(self, params: Params, order: np.ndarray, mixing: Mapping[str, int]) -> Params:
        """With the classes in this order. `mixing` names their probabilities, with the number of axes of each."""
        ranks = dict.fromkeys(self.own.kernels.params, 1) | dict(mixing)
        return params | {name: params[name][np.ix_(*[order] * rank)] for name, rank in ranks.items()}

    def of_each(self, function: Callable[..., Any], params: Params, before: Sequence[Any], after: Sequence[Any]) -> Any:
        """A generated function's arrays for all the classes, with the class first. The parameters go between."""
        shared, count = self.shared, self.count(params)
        stacked = (params[name] if name in shared else Stacked(params[name]) for name in self.kernels.params)
        if count > 2 and (found := for_all(function, count, *before, *stacked, *after)) is not None:
            return found
        return _gathered([function(*before, *member, *after) for member in self.members(params)])

    def members(self, params: Params) -> list[tuple[Any, ...]]:
        shared, count = self.shared, self.count(params)
        each = ([params[name]] * count if name in shared else params[name] for name in self.kernels.params)
        return list(zip(*each, strict=True))


def _gathered(results: Sequence[Any]) -> Any:
    return [*map(_gathered, zip(*results, strict=True))] if isinstance(results[0], tuple) else np.array(results)


def some_value(space: Range, shape: Sequence[int]) -> Any:
    if space.definite or space.simplex:
        return np.eye(shape[0]) if space.definite else np.full(shape, 1 / shape[-1])
    low, high = np.isfinite(space.low), np.isfinite(space.high)
    one_sided = np.where(low, space.low + 1, np.where(high, space.high - 1, 0.0))
    middle = np.where(low & high, space.low / 2 + space.high / 2, one_sided)
    return (np.where(low & (space.step is not None), space.low, middle) + np.zeros(shape))[()]


def constants_by_name(kernels: Kernels, sample: Sample) -> dict[str, Any]:
    return dict(zip(kernels.known + kernels.sizes, sample.constants, strict=True))


def constants_for(kernels: Kernels, values: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(values[name] for name in kernels.known + kernels.sizes)
