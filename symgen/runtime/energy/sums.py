"""Exact sums of exp(-energy): in closed form over some variables, at every joint value of the others."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from symgen.runtime.energy.kernels import EnergyKernels, Summed
from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.draws import label_draws
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.kernels import State

MOST_TERMS = 2**20
_ROWS_AT_ONCE = 2**14


def count_of_terms(kernels: EnergyKernels, way: Summed, state: State) -> int:
    return math.prod(len(kernels.values_of(v, state)) ** math.prod(kernels.shape_of(v, state)[1:]) for v in way.listed)


def cheapest_sum(kernels: EnergyKernels, ways: Sequence[Summed], state: State, most: int = MOST_TERMS) -> Summed | None:
    way = min(ways, key=lambda way: count_of_terms(kernels, way, state), default=None)
    return way if way and count_of_terms(kernels, way, state) <= most else None


class ExactSum:
    """For the rows of a state. With `is_free` the data are summed over, so rows with equal covariates are one."""

    def __init__(self, kernels: EnergyKernels, way: Summed, state: State, is_free: bool) -> None:
        self._kernels, self._way, self._terms = kernels, way, count_of_terms(kernels, way, state)
        held = kernels.given if is_free else kernels.data + kernels.given
        self._place: Any = slice(None)
        """Each original row's place among those that are kept."""
        if is_free and not kernels.is_chain and (way.listed or way.is_numerical or not held):
            state = self._distinct(state, held)
        self._state, self._held = state, held
        self._weights = np.ones(state["row_count"]) if state["weights"] is None else state["weights"]
        self._blocks = list(self._listed()) if state["row_count"] * self._terms <= 16 * _ROWS_AT_ONCE else None

    def _distinct(self, state: State, held: Sequence[str]) -> State:
        count, first = state["row_count"], np.zeros(1, np.intp)
        self._place = np.zeros(count, np.intp)
        if held:
            table = np.hstack([state[self._kernels.variables[name].key].reshape(count, -1) for name in held])
            _, first, self._place = np.unique(table, return_index=True, return_inverse=True, axis=0)
        weights = np.bincount(self._place, state["weights"]).astype(float)
        return self._kernels.weighted(self._kernels.with_rows(state, first, held), weights)

    def _listed(self) -> Iterator[State]:
        """A block at a time: each row with each joint value of the listed variables."""
        kernels, state, whole = self._kernels, self._state, self._state["row_count"] * self._terms
        if not self._way.listed:
            yield state
            return
        for first in range(0, whole, _ROWS_AT_ONCE):
            rows, codes = np.divmod(np.arange(first, min(first + _ROWS_AT_ONCE, whole)), self._terms)
            yield kernels.with_rows(state, rows, self._held) | self._decoded(codes)

    def _decoded(self, codes: np.ndarray) -> State:
        found, kernels = {}, self._kernels
        for name in self._way.listed:
            values, shape = kernels.values_of(name, self._state), kernels.shape_of(name, self._state)[1:]
            digits = codes[:, None] // len(values) ** np.arange(math.prod(shape)) % len(values)
            found[kernels.variables[name].key] = values[digits].reshape(-1, *shape)
            codes = codes // len(values) ** math.prod(shape)
        return found

    def prepared(self, params: State) -> Iterator[State]:
        for block in self._blocks or self._listed():
            yield (own := block | params) | self._way.prepare(**own)

    def _log_masses(self, blocks: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's, and the share of each of its terms."""
        parts = [self._way.log_mass(**block) for block in blocks]
        if any(np.any(value <= 0) for part in parts for key, value in part.items() if key != "log_mass"):
            raise Breakdown("the normaliser diverges")
        terms = np.concatenate([part["log_mass"] for part in parts]).reshape(-1, self._terms)
        greatest = terms.max(axis=1, keepdims=True) if self._terms > 1 else terms
        if not (abs(greatest) < -IMPOSSIBLE).all():
            raise Breakdown("the normaliser diverges")
        if self._terms == 1:
            return terms[:, 0], np.ones(terms.shape)
        whole = (probabilities := np.exp(terms - greatest)).sum(axis=1, keepdims=True)
        return (greatest + np.log(whole))[:, 0], probabilities / whole

    def log_masses(self, params: State) -> np.ndarray:
        """For each original row."""
        return self._log_masses(self.prepared(params))[0][self._place]

    def _weighed(self, params: State) -> tuple[np.ndarray, Iterator[tuple[State, np.ndarray, np.ndarray]]]:
        """The log-masses, and each block with the rows that its terms belong to and their shares."""
        kept = list(self.prepared(params)) if self._blocks else None
        masses, probabilities = self._log_masses(kept or self.prepared(params))

        def blocks() -> Iterator[tuple[State, np.ndarray, np.ndarray]]:
            first = 0
            for block in kept or self.prepared(params):
                part = slice(first, first := first + block["row_count"])
                yield block, np.arange(part.start, part.stop) // self._terms, probabilities.ravel()[part]

        return masses, blocks()

    def with_gradient(self, params: State) -> tuple[float, State]:
        """The weighted total of the log-masses, and its gradient."""
        (masses, blocks), found = self._weighed(params), dict[str, Any]()
        for block, rows, probabilities in blocks:
            if self._way.listed:
                block = self._kernels.weighted(block, self._weights[rows] * probabilities)
            found = {key: found.get(key, 0) + value for key, value in self._way.gradients(**block).items()}
        return float(self._weights @ masses), found

    def moments(self, name: str, params: State) -> dict[str, np.ndarray]:
        """Of one variable in each original row. Over the listed values they mix, by the law of total variance."""
        if not self._way.listed:
            own = self._way.summaries[name](**next(self.prepared(params)))
            return {kind: np.array(value)[self._place] for kind, value in own.items()}
        found: dict[str, np.ndarray] = {}
        for block, rows, probabilities in self._weighed(params)[1]:
            for kind, value in self._raw_moments(name, block).items():
                whole = found.setdefault(kind, np.zeros((self._state["row_count"], *value.shape[1:])))
                np.add.at(whole, rows, (value.T * probabilities).T)
        if "mean" in found:
            found["variance"] = np.maximum(found["variance"] - found["mean"] ** 2, 0)
        return {kind: value[self._place] for kind, value in found.items()}

    def _raw_moments(self, name: str, block: State) -> dict[str, np.ndarray]:
        variable = self._kernels.variables[name]
        if name in self._way.listed:
            value = block[variable.key]
            own = {"probabilities": 1.0 * (value[..., None] == self._kernels.values_of(name, block))}
            return own if variable.categories else own | {"mean": value, "variance": value**2}
        own = {kind: v for kind, v in self._way.summaries[name](**block).items() if kind != "covariance"}
        return own | {"variance": own["variance"] + own["mean"] ** 2} if "mean" in own else own

    def drawn(self, params: State, state: State) -> State:
        """The state, with exact draws of the summed variables in each of its rows."""
        state = state | params
        if self._way.listed:
            probabilities, random = self._log_masses(self.prepared(params))[1], state["random"]
            if len(probabilities) == 1:
                codes = random.choice(self._terms, state["row_count"], p=probabilities[0])
            else:
                codes = label_draws(random, (state["row_count"],), probabilities[self._place])
            state |= self._decoded(codes)
        state |= self._way.prepare(**state)
        return state | self._way.draw(**state)
