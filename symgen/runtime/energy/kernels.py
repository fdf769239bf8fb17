"""What is generated for one energy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.joint.kernels import Derived, JointKernels, State


class Summed(NamedTuple):
    """One way to sum over some variables: those `listed` value by value, and the others in closed form."""

    listed: tuple[str, ...]
    log_mass: Derived
    """With anything that must be positive for it to exist."""
    gradients: Derived
    prepare: Derived = lambda **_: {}
    """The arrays that the other functions read."""
    draw: Derived = lambda **_: {}
    summaries: Mapping[str, Derived] = {}
    is_numerical: bool = False
    chain: Derived | None = None


class Sampled(NamedTuple):
    """One variable's Gibbs step. With no `draw` it goes an entry at a time, by `log_odds` or else by the energy."""

    draw: Derived | None = None
    log_odds: Derived | None = None
    sites: tuple[str, ...] = ()
    """The keys of that entry's indices."""


@dataclass(frozen=True, kw_only=True)
class EnergyKernels(JointKernels):
    """`objective` is minus each row's energy, and `gradients` the gradient of its total."""

    squares: Derived
    clamped: tuple[Summed, ...]
    """Over the latent variables."""
    free: tuple[Summed, ...]
    """Over those and the data."""
    samplers: Mapping[str, Sampled]
    is_linear: bool
    """In the parameters, with no latent variable. The log-likelihood is then concave."""
    log_prior: Derived | None = None
    prior_gradients: Derived | None = None

    latent = cached_property(lambda self: self.having("latent"))

    def values_of(self, name: str, state: State) -> Any:
        """Those that one entry can take, with labels as their positions. None if they are not finitely many."""
        own = self.variables[name]
        if own.categories:
            return np.arange(self.length_of(own.categories, state))
        low, high, _, step, *_ = own.allowed
        return np.arange(low, high + step / 2, step) if step and np.isfinite(high - low) else None
