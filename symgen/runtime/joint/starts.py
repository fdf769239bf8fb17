"""First values. They come from the data's own spread, so that no start depends on units or offsets."""

from typing import Any

import numpy as np
from scipy import sparse

from symgen.runtime.classes.em_starts import k_means_labels
from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.boundaries import cause_of
from symgen.runtime.joint.elementary import RangeTransform
from symgen.runtime.joint.kernels import Declared, JointKernels, State
from symgen.runtime.joint.sweeps import Sweeps

UNITS = ("standard", "data", "deviations")
"""A real latent variable may be a standardised score, be in the data's units, or be a deviation in them."""
_ROUNDS = 3
_RELABELLED = (0.01, 0.01, 0.05, 1.0)
"""By the start's number, in turn. Labels drawn at random keep every class's estimates off the ends."""
RANDOM_START = 3
"""The number of one whose labels owe nothing to the data."""
_LOCAL_SWEEPS, _MOST_RESETS = 2, 30
_RESET_GAIN = 3e-3
"""In each row."""


class Starts:
    """Whole states from which to ascend. What is `stated` stays so."""

    def __init__(self, sweeps: Sweeps, stated: State, random: np.random.Generator) -> None:
        kernels = sweeps.kernels
        self._sweeps, self._stated, self._random = sweeps, stated, random
        is_real = any(_is_real(kernels.variables[name]) for name in kernels.having("latent"))
        is_settled = kernels.params and all(kernels.variables[name].key in stated for name in kernels.params)
        self._units = UNITS if is_real and not is_settled else UNITS[:1]

    def numbered(self, number: int, needed: float = -np.inf) -> State:
        """The first to succeed tries each kind of units for a step, and the later ones keep to the best.

        A start of coupled labels climbs a little, while the objective that is `needed` is within its reach.
        """
        sweeps, found, failure = self._sweeps, [], None
        for units in self._units:
            try:
                state = self._in_units(number, units)
                level = self._level_after_a_step(state) if self._units[1:] else 0.0
                found.append((level, state, units))
            except Breakdown as breakdown:
                failure = breakdown
        if failure and not found:
            raise failure
        _, state, units = max(found, key=lambda own: own[0])
        self._units = (units,)
        return self._with_resets(state, needed) if sweeps.kernels.has_coupled_labels and not self._stated else state

    def _level_after_a_step(self, first: State) -> float:
        state = first
        try:
            state = self._sweeps.advance(first)[1]
            return self._sweeps.objective(self._sweeps.led(state))
        except Breakdown as breakdown:
            raise cause_of(breakdown, self._sweeps, first, state) from None

    def _in_units(self, number: int, units: str) -> State:
        """Every factor and parameter from its conditional at the latents' first values."""
        kernels, state, stated = self._sweeps.kernels, self._sweeps.state, self._stated
        state = state | latent_values(kernels, state, self._random, number, units) | {"random": self._random}
        for name in kernels.params:
            state[kernels.variables[name].key] = neutral_value(kernels.variables[name], kernels.shape_of(name, state))
        state |= stated
        splits = [own for own in kernels.leading if own.start]
        shared = [own for own in kernels.others if own not in kernels.local]
        for own in [*splits, *shared] * (1 if splits else _ROUNDS) + list(kernels.local):
            assert own.start
            variable = kernels.variables[own.variables[0]] if own.variables else None
            if variable is None or variable.role != "params":
                state |= own.start(**state)
                state |= own.draw(**state) | stated if own.draw and own in shared and not splits else {}
            elif variable.key not in stated:
                found = own.start(**state)
                state |= found | {variable.key: _inside(variable, found[variable.key], state[variable.key])}
        return state

    def _with_resets(self, state: State, needed: float) -> State:
        """A local factor holds on to its first choice. Starting each afresh before every global update frees them."""
        sweeps, level, gain = self._sweeps, -np.inf, 0.0
        afresh = neutral_factors(sweeps.kernels, state)
        for left in reversed(range(_MOST_RESETS)):
            objective, state = sweeps.advance(sweeps.settled(state | afresh, _LOCAL_SWEEPS))
            if objective - level < (1e-3 * abs(objective) if sweeps.kernels.sparse else _RESET_GAIN * sweeps.count):
                break
            before, gain, level = gain, objective - level, objective
            if gain < before < np.inf and level + left * gain < needed:
                break
        return state


def neutral_factors(kernels: JointKernels, state: State) -> State:
    """The local factors' arrays with every entry of a copy at that copy's average, so that it favours nothing."""
    found = {}
    for own in kernels.local:
        for key, allowed, information, _ in own.coordinates:
            if np.ndim(state[key]) > 1 and not (information or allowed.definite):
                found[key] = np.broadcast_to(state[key].mean(axis=-1, keepdims=True), state[key].shape)
        found |= own.refresh(**state | found) if own.refresh else {}
    return found


def _is_real(own: Declared) -> bool:
    allowed = own.allowed
    return not (own.categories or allowed.definite or allowed.step or np.isfinite([allowed.low, allowed.high]).any())


def _inside(own: Declared, value: Any, before: Any) -> Any:
    """A start keeps off the ends of a space, and where the first values settle nothing it stays as it was."""
    if own.allowed.simplex:
        return np.where(np.isfinite(value), 0.99 * value + 0.01 / value.shape[-1], before)
    return np.where(own.allowed._replace(ends="()").contains(value), value, before)[()]


def neutral_value(own: Declared, shape: tuple[int, ...], random: np.random.Generator | None = None) -> Any:
    """In the middle of its space, or with a generator somewhere near that."""
    allowed = own.allowed
    if allowed.definite:
        return np.broadcast_to(np.eye(shape[-1]), shape)
    noise = np.zeros(shape) if random is None else random.standard_normal(shape)
    if allowed.simplex:
        return np.exp(noise / 3) / np.exp(noise / 3).sum(axis=-1, keepdims=True)
    onto = RangeTransform(allowed)
    return np.asarray(onto.value(noise if onto.is_identity else noise / 2))[()]


def latent_values(kernels: JointKernels, state: State, random: np.random.Generator, number: int, units: str) -> State:
    """For the `number`-th start. Per-row variables follow the data: by k-means, or by principal components."""
    table, found = _data_table(kernels, state), {}
    weights = np.ones(state["row_count"]) if state["weights"] is None else state["weights"]
    for name in kernels.having("latent"):
        own, shape, is_by_row = kernels.variables[name], kernels.shape_of(name, state), kernels.is_by_row(name)
        if own.categories:
            count, relabelled = kernels.length_of(own.categories, state), _RELABELLED[number % len(_RELABELLED)]
            value = random.integers(count, size=shape)
            if is_by_row and relabelled < 1 and len(shape) == 1:
                if table is None:
                    labels = _labels_by_group(kernels, state, weights, count, random)
                else:
                    labels = k_means_labels(table, weights, count, random)
                value = value if labels is None else np.where(random.random(shape) < relabelled, value, labels)
        else:
            value = neutral_value(own, shape, random)
            if _is_real(own) and table is not None:
                value = _like_the_data(value, table, weights, random, number if is_by_row else None, units)
        found[own.key] = value
    offsets = [kernels.variables[name].key for _, name in kernels.imputed.values()]
    return found | {key: np.zeros_like(found[key]) for key in offsets}


def _like_the_data(
    noise: Any, table: np.ndarray, weights: np.ndarray, random: np.random.Generator, number: int | None, units: str
) -> Any:
    """Standard normal `noise` in those units. With a start's `number`, its rows follow those of the table."""
    centred = table - (centre := weights @ table / weights.sum())
    spread, shape = np.sqrt(weights @ centred**2 / weights.sum()), np.shape(noise)
    is_alike, value = shape[1:] == table.shape[1:] and units != "standard", noise
    if number is not None and len(shape) <= 2:
        white = centred / np.where(spread > 0, spread, 1)
        scores = white if is_alike else _scores(white, weights, noise[0].size, random, number).reshape(shape)
        value = scores + (0.3 if is_alike or number else 0.03) * noise
    columns = slice(None) if is_alike else 0
    return value if units == "standard" else value * spread[columns] + (units == "data") * centre[columns]


def _data_table(kernels: JointKernels, state: State) -> np.ndarray | None:
    """The data that are numbers, with a row for each of theirs, and a column's mean in its gaps."""
    columns = []
    for name in (name for name in kernels.data if not kernels.variables[name].categories and name != kernels.sparse):
        column = state[kernels.variables[name].key].reshape(state["row_count"], -1)
        if name in kernels.seen:
            seen = np.broadcast_to(state[kernels.seen[name][0]].reshape(len(column), -1), column.shape)
            column = np.where(seen, column, (seen * column).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
        columns.append(column)
    return np.hstack(columns) if columns else None


def _leading_axes(table: Any, count: int, random: np.random.Generator, rounds: int) -> np.ndarray:
    """Subspace iteration towards the leading right singular vectors, with two to spare."""
    axes = random.standard_normal((table.shape[1], count + 2))
    for _ in range(rounds):
        axes = np.linalg.qr(table.T @ (table @ axes))[0]
    return axes[:, :count]


def _scores(white: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator, number: int) -> np.ndarray:
    """Of unit variance: the leading principal components, or for a later start random projections."""
    axes = _leading_axes(np.sqrt(weights)[:, None] * white, count, random, 8 if number == 0 else number % 2)
    scores = white @ (axes * np.where(axes.sum(axis=0) < 0, -1, 1))
    spread = np.sqrt(weights @ scores**2 / weights.sum())
    spare = random.standard_normal((len(white), count - scores.shape[1]))
    return np.hstack([scores / np.where(spread > 1e-8, spread, 1), spare])


def _labels_by_group(
    kernels: JointKernels, state: State, weights: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray | None:
    """Where the data are labels and a covariate groups them, one class for each group, by k-means on their profiles."""
    groups, kinds = (
        [state[own.key] for own in map(kernels.variables.__getitem__, names) if own.categories and not own.lengths[1:]]
        for names in (kernels.given, kernels.data)
    )
    if not (groups and kinds):
        return None
    profiles = sparse.csr_array((weights, (groups[0], kinds[0]))).sqrt()
    points = profiles @ _leading_axes(profiles, count, random, 4)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)
    return np.asarray(k_means_labels(points, np.bincount(groups[0], weights), count, random)[groups[0]])
