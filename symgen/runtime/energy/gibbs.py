"""Gibbs chains for an energy, a chain to a row; and whether its normaliser can exist."""

from collections.abc import Sequence

import numpy as np

from symgen.runtime.energy.kernels import EnergyKernels
from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.draws import label_draws
from symgen.runtime.joint.elementary import normalised_logits
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.starts import neutral_value

_FAR = (1e6, 1e9)
_RAYS = 64


def random_values(kernels: EnergyKernels, names: Sequence[str], state: State) -> State:
    found, random = {}, state["random"]
    for name in names:
        own, shape, values = kernels.variables[name], kernels.shape_of(name, state), kernels.values_of(name, state)
        found[own.key] = neutral_value(own, shape, random) if values is None else random.choice(values, shape)
    return found


def gibbs_sweep(kernels: EnergyKernels, names: Sequence[str], state: State) -> State:
    for name in names:
        own, key = kernels.samplers[name], kernels.variables[name].key
        state = state | (own.draw(**state) if own.draw else {key: _site_by_site(kernels, name, state)})
    return state


def _site_by_site(kernels: EnergyKernels, name: str, state: State) -> np.ndarray:
    own, key, values = kernels.samplers[name], kernels.variables[name].key, kernels.values_of(name, state)
    state = state | {key: (array := np.array(state[key]))}
    for place in np.ndindex(array.shape[1:]):
        logits = np.zeros((len(array), len(values)))
        if own.log_odds:
            logits[:, 1] = own.log_odds(**state, **dict(zip(own.sites, np.add(place, 1), strict=True)))["log_odds"]
        for k, value in () if own.log_odds else enumerate(values):
            array[:, *place] = value
            logits[:, k] = kernels.objective(**state)["log_mass"]
        array[:, *place] = values[label_draws(state["random"], (len(array),), normalised_logits(logits)[0])]
    return array


def require_falling_tails(kernels: EnergyKernels, state: State) -> None:
    """Along any ray in k unbounded entries, exp(-energy) must in the end fall faster than 1/distance^k."""
    random, names = np.random.default_rng(0), kernels.data + kernels.latent
    rows = random.integers(state["row_count"], size=_RAYS)
    state = kernels.with_rows(state, rows, kernels.given) | {"random": random}
    state |= random_values(kernels, names, state)
    directions, moved = {}, np.zeros(_RAYS)
    for own in (kernels.variables[name] for name in names):
        if own.categories or own.allowed.definite or np.isfinite(own.allowed.high - own.allowed.low):
            continue
        here = state[own.key]
        step = np.rint(random.normal(0, 3, here.shape)) * (np.linspace(0, 1.5, _RAYS) > random.random(here.shape).T).T
        step = abs(step) if np.isfinite(own.allowed.low) else -abs(step) if np.isfinite(own.allowed.high) else step
        directions[own.key], moved = step, moved + np.count_nonzero(step.reshape(_RAYS, -1), axis=1)
    if not directions or kernels.is_chain:
        return
    near, far = (
        kernels.objective(**state | {key: state[key] + length * step for key, step in directions.items()})["log_mass"]
        for length in _FAR
    )
    if np.any((moved > 0) & ((far - near > -moved * np.log(_FAR[1] / _FAR[0]) - 1e-3) | (far == np.inf))):
        raise Breakdown("the normaliser diverges")
