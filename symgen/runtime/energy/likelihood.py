"""An energy's exact log-likelihood: the log-sum with the data held, less that with the data free."""

import numpy as np

from symgen.runtime.energy.gibbs import random_values, require_falling_tails
from symgen.runtime.energy.kernels import EnergyKernels
from symgen.runtime.energy.sums import MOST_TERMS, ExactSum, cheapest_sum, count_of_terms
from symgen.runtime.errors import Breakdown, SymgenError, listed
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.starts import neutral_value
from symgen.runtime.ranges import Range

_MOST_GUESSES = 60


def exact_sum(kernels: EnergyKernels, state: State, is_free: bool, remedy: str) -> ExactSum:
    ways, names = (kernels.free, kernels.data + kernels.latent) if is_free else (kernels.clamped, kernels.latent)
    if way := cheapest_sum(kernels, ways, state):
        return ExactSum(kernels, way, state, is_free)
    cause = "has no closed form, and its values cannot be listed"
    if ways:
        fewest = min(count_of_terms(kernels, way, state) for way in ways)
        cause = f"has about 2^{fewest.bit_length() - 1} terms, and the limit is 2^{MOST_TERMS.bit_length() - 1}"
    raise SymgenError(f"The sum of exp(-energy) over {listed(names)} {cause}. {remedy}")


class EnergyLikelihood:
    def __init__(self, kernels: EnergyKernels, state: State, remedy: str = "") -> None:
        self.kernels, self.state = kernels, state
        self._clamped, self._free = (exact_sum(kernels, state, is_free, remedy) for is_free in (False, True))
        self._first: tuple[State, float, State] | None = None

    def with_gradient(self, params: State) -> tuple[float, State]:
        if any(way.is_numerical for way in self.kernels.free):
            require_falling_tails(self.kernels, self.state | params)
        (held, data), (whole, model) = self._held(params), self._free.with_gradient(params)
        return held - whole, {key: data[key] - model[key] for key in data}

    def _held(self, params: State) -> tuple[float, State]:
        """An energy that is linear in its parameters has sufficient statistics, which are found once."""
        if self._first is None or not self.kernels.is_linear:
            self._first = self.state | params, *self._clamped.with_gradient(params)
        first, level, statistics = self._first
        return level + sum(np.vdot(own - first[key], statistics[key]) for key, own in params.items()), statistics

    def with_prior(self, params: State) -> tuple[float, State]:
        value, gradient = self.with_gradient(params)
        if not (self.kernels.log_prior and self.kernels.prior_gradients):
            return value, gradient
        state = self.state | params
        prior = self.kernels.prior_gradients(**state)
        return value + self.kernels.log_prior(**state)["log_prior"], {k: v + prior[k] for k, v in gradient.items()}


def parameter_units(kernels: EnergyKernels, state: State) -> State:
    """For each entry, about how much a change of one moves a row's energy."""
    state = state | {"random": np.random.default_rng(0)}
    squares = kernels.squares(**state | random_values(kernels, kernels.latent, state))
    found, labels = {}, {kernels.variables[name].categories for name in kernels.data + kernels.latent}
    for own in (kernels.variables[name] for name in kernels.params):
        # A shift that is the same for every label changes nothing. With one unit for them all, no step takes it.
        key, axes = own.key, tuple(k for k, length in enumerate(own.lengths) if length in labels)
        value = np.broadcast_to(np.mean(squares[key], axis=axes, keepdims=True), np.shape(squares[key]))
        unit = np.sqrt(value / state[kernels.size_keys[kernels.rows]])
        is_known = np.isfinite(unit) & (unit > 0)
        found[key] = np.where(is_known, unit, np.median(np.asarray(unit)[is_known]) if is_known.any() else 1.0)
    return found


def first_parameters(kernels: EnergyKernels, state: State, stated: State, spread: float) -> State:
    """Near the middle of their spaces, or else wherever the normaliser is first found to exist."""
    random, way = state["random"], cheapest_sum(kernels, kernels.free, state)
    is_finite = all(kernels.values_of(name, state) is not None for name in kernels.data + kernels.latent)
    free = None if is_finite or way is None else ExactSum(kernels, way, state, True)
    variables = [(kernels.variables[name], kernels.shape_of(name, state)) for name in kernels.params]
    middle = {own.key: neutral_value(own, shape) for own, shape in variables} | stated
    units = parameter_units(kernels, state | middle)
    for attempt in range(_MOST_GUESSES):
        params = {}
        for own, shape in variables:
            params[own.key] = neutral_value(own, shape, random if spread or attempt > 2 else None)
            if own.allowed == Range():
                pattern = np.eye(shape[0]) if shape[1:] == shape[:1] != () else np.ones(shape)
                sign = (0, 1, -1)[attempt] if attempt < 3 else random.choice([-1, 0, 1])
                scale = 0.1 ** (attempt % 4 * (attempt > 2))
                params[own.key] = (spread * scale * params[own.key] + sign * pattern) / units[own.key].mean()
        params |= stated
        try:
            if not is_finite and (way is None or way.is_numerical):
                require_falling_tails(kernels, state | params)
            if free:
                free.log_masses(params)
            if np.isfinite(kernels.log_prior(**state | params)["log_prior"] if kernels.log_prior else 0):
                return params
        except Breakdown:
            continue
    unbounded = [name for name in kernels.data + kernels.latent if kernels.values_of(name, state) is None]
    raise SymgenError(
        f"The normaliser diverges: exp(-energy) has no finite integral or sum over {listed(unbounded)} at "
        f"{'the start' if len(stated) == len(variables) else 'any of the parameter values that were tried'}. The "
        "energy must rise in every direction in which a variable is unbounded. Add a term that does, bound the "
        "variable's space, or pass start= at which the normaliser exists."
    )
