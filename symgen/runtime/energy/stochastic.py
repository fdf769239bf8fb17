"""Stochastic ascent of an energy's likelihood. Where a side's sum is dear, persistent Gibbs chains stand for it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from symgen.runtime.energy.gibbs import gibbs_sweep, random_values, require_falling_tails
from symgen.runtime.energy.kernels import EnergyKernels
from symgen.runtime.energy.sums import ExactSum, cheapest_sum
from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.geometry import FreeCoordinates
from symgen.runtime.joint.inputs import sequences_of
from symgen.runtime.joint.kernels import State

_CHEAP_TERMS, _CHEAP_TERMS_BY_ROW = 1024, 32
"""Up to these, a step lists the values: once for all rows, or for each."""


class StochasticAscent:
    def __init__(self, kernels: EnergyKernels, state: State, batch: int) -> None:
        self._kernels, self._batch = kernels, batch
        self._state: State = state | {"warming": False}
        self._is_alike = not (kernels.given or kernels.is_chain)
        """Whether every row has the same distribution, so that a few chains serve for all."""
        most = _CHEAP_TERMS if self._is_alike else _CHEAP_TERMS_BY_ROW
        self._free = cheapest_sum(kernels, kernels.free, state, most)
        self._clamped = cheapest_sum(kernels, kernels.clamped, state, _CHEAP_TERMS_BY_ROW)
        self._is_closed = bool(self._clamped and not self._clamped.listed)
        chains = state["random"].integers(state["row_count"], size=batch) if self._is_alike else slice(None)
        self._fantasies = self._with_latent(kernels.with_rows(state, chains, kernels.data))
        self._fillings = {} if self._clamped else self._with_latent(state, ())
        is_finite = all(kernels.values_of(name, state) is not None for name in kernels.data + kernels.latent)
        self._may_diverge = not is_finite

    def _with_latent(self, state: State, kept: Sequence[str] | None = None) -> State:
        keys = [self._kernels.variables[name].key for name in (self._kernels.data if kept is None else kept)]
        return {key: np.array(state[key]) for key in keys} | random_values(self._kernels, self._kernels.latent, state)

    def ascended(self, params: State, epochs: int, rate: float, report: Callable[[float], None]) -> State:
        kernels, count = self._kernels, self._state[self._kernels.size_keys[self._kernels.rows]]
        variables = (kernels.variables[name] for name in kernels.params)
        coordinates = FreeCoordinates({own.key: (params[own.key], own.allowed, 1.0) for own in variables}, True)
        place, step = np.zeros(coordinates.size), np.zeros(coordinates.size)
        for _ in range(epochs):
            for rows, block in self._batches():
                try:
                    slopes = self._slopes(rows, block | (params := coordinates.values_at(moved := place + step)))
                except Breakdown:  # The last step left the region where the normaliser exists.
                    step = step / 2
                    continue
                if kernels.prior_gradients:
                    prior = kernels.prior_gradients(**block | params)
                    slopes = {key: slope + prior[key] * (len(rows) / count) for key, slope in slopes.items()}
                place = moved
                step = coordinates.pulled(place, params, slopes)
                step *= rate / len(rows)
            if not np.isfinite(step).all():
                raise Breakdown("the steps have grown without bound")
            report(np.nan)
        return coordinates.values_at(place if self._may_diverge else place + step)

    def _batches(self) -> Iterator[tuple[Any, State]]:
        """In a random order. A chain's sequences stay whole, and `batch` counts them."""
        kernels, state = self._kernels, self._state
        starts = np.flatnonzero(state["first"]) if kernels.is_chain else None
        order = state["random"].permutation(state["row_count"] if starts is None else len(starts))
        for chosen in np.array_split(order, -(-len(order) // self._batch)):
            rows, sequences = chosen, {}
            if starts is not None:
                lengths = np.diff(starts, append=state["row_count"])[chosen]
                rows = np.arange(lengths.sum()) + np.repeat(starts[chosen] - np.cumsum(lengths) + lengths, lengths)
                sequences = sequences_of(lengths)
            block = kernels.with_rows(state, rows, kernels.data + kernels.given) | sequences
            if state["weights"] is not None:  # A row of average weight counts once.
                block = kernels.weighted(block, state["weights"][rows] / state["weights"].mean())
            yield rows, block

    def _slopes(self, rows: np.ndarray, block: State) -> State:
        """The data's expected statistics, less the model's."""
        kernels, total = self._kernels, block[self._kernels.size_keys[self._kernels.rows]]
        if self._may_diverge and not (self._free and not self._free.is_numerical):
            require_falling_tails(kernels, block)
        if self._free:
            model = ExactSum(kernels, self._free, block, True).with_gradient({})[1]
        elif self._is_alike:
            chains = kernels.with_rows(block, np.arange(self._batch), ())
            model = self._from_chains(self._fantasies, None, chains, True)
            model = model if total == self._batch else {key: own * (total / self._batch) for key, own in model.items()}
        else:
            model = self._from_chains(self._fantasies, rows, block, True)
        if self._is_closed:
            assert self._clamped
            data = self._clamped.gradients(**block | self._clamped.prepare(**block))
        elif self._clamped:
            data = ExactSum(kernels, self._clamped, block, False).with_gradient({})[1]
        else:
            data = self._from_chains(self._fillings, rows, block, False)
        return {key: data[key] - model[key] for key in data}

    def _from_chains(self, chains: State, rows: Any, block: State, is_free: bool) -> State:
        """Advance these rows, or all, by a sweep. Latents with a closed conditional count by their expectations."""
        kernels, way = self._kernels, self._clamped
        state = block | (chains if rows is None else {key: value[rows] for key, value in chains.items()})
        state = gibbs_sweep(kernels, kernels.data if is_free else (), state)
        if way and self._is_closed:
            state |= way.prepare(**state)
            slopes, state = way.gradients(**state), state | way.draw(**state)
        else:
            assert kernels.gradients
            slopes = kernels.gradients(**(state := gibbs_sweep(kernels, kernels.latent, state)))
        for key, value in chains.items():
            if rows is None:
                chains[key] = state[key]
            else:
                value[rows] = state[key]
        return slopes
