"""First values. They come from the data's own spread, so that no start depends on units or offsets."""

from typing import Any

import numpy as np

from symgen.runtime.classes.em_starts import k_means_labels
from symgen.runtime.joint.elementary import Unbounded
from symgen.runtime.joint.kernels import Declared, JointKernels, State

UNITS = ("standard", "data", "deviations")
"""A real latent variable may be a standardised score, be in the data's units, or be a deviation in them."""
_ROUNDS = 3
_RELABELLED = 0.05
"""Labels drawn at random keep every class's estimates off the ends, where they would stay."""


def neutral_value(own: Declared, shape: tuple[int, ...], random: np.random.Generator | None = None) -> Any:
    """In the middle of its space, or with a generator somewhere near that."""
    if own.allowed.definite:
        return np.broadcast_to(np.eye(shape[-1]), shape)
    noise = np.zeros(shape) if random is None else random.standard_normal(shape)
    if own.allowed.simplex:
        return np.exp(noise / 3) / np.exp(noise / 3).sum(axis=-1, keepdims=True)
    onto = Unbounded(own.allowed)
    return np.asarray(onto.value(noise if onto.is_identity else noise / 2))[()]


def latent_values(kernels: JointKernels, state: State, random: np.random.Generator, number: int, units: str) -> State:
    """For the `number`-th start. Per-row variables follow the data: by k-means, or by principal components."""
    table, found = _data_table(kernels, state), {}
    weights = np.ones(state["row_count"]) if state["weights"] is None else state["weights"]
    for name in kernels.having("latent"):
        own, shape = kernels.variables[name], kernels.shape_of(name, state)
        follows = table is not None and kernels.is_by_row(name)
        if own.categories:
            value = random.integers(count := kernels.length_of(own.categories, state), size=shape)
            if follows and number % 3 < 2:
                labels = k_means_labels(table, weights, count, random)
                value = np.where(random.random(shape) < _RELABELLED * (number % 3 or 0.2), value, labels)
        else:
            value = neutral_value(own, shape, random)
            if (
                Unbounded(own.allowed).is_identity
                and not (own.allowed.definite or own.allowed.step)
                and table is not None
            ):
                centre = np.average(table, axis=0, weights=weights)
                spread = np.sqrt(np.average((table - centre) ** 2, axis=0, weights=weights))
                is_alike = shape[1:] == table.shape[1:] and units != "standard"
                if follows and len(shape) <= 2:
                    white = (table - centre) / np.where(spread > 0, spread, 1)
                    scores = (
                        white if is_alike else _scores(white, weights, value[0].size, random, number).reshape(shape)
                    )
                    value = scores + 0.3 * value
                if units != "standard":
                    own_columns = slice(None) if is_alike else 0
                    value = value * spread[own_columns] + (units == "data") * centre[own_columns]
        found[own.key] = value
    offsets = [kernels.variables[name].key for _, name in kernels.imputed.values()]
    return found | {key: np.zeros_like(found[key]) for key in offsets}


def _data_table(kernels: JointKernels, state: State) -> np.ndarray | None:
    """The data that are numbers, with a row for each of theirs."""
    names = [name for name in kernels.data if not kernels.variables[name].categories and name != kernels.sparse]
    columns = [state[kernels.variables[name].key].reshape(state["row_count"], -1) for name in names]
    for k, name in enumerate(names):
        if name in kernels.seen:
            seen = np.broadcast_to(state[kernels.seen[name][0]].reshape(len(columns[k]), -1), columns[k].shape)
            columns[k] = np.where(seen, columns[k], (seen * columns[k]).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))
    return np.hstack(columns) if columns else None


def _scores(white: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator, number: int) -> np.ndarray:
    """Of unit variance: the leading principal components, or for a later start random projections."""
    directions = random.standard_normal((white.shape[1], count + 2))
    for _ in range(8 if number == 0 else number % 2):
        directions = np.linalg.qr(white.T @ (weights[:, None] * (white @ directions)))[0]
    scores = (white @ directions)[:, :count]
    spread = np.sqrt(np.average(scores**2, axis=0, weights=weights))
    scores = scores / np.where(spread > 1e-8, spread, 1) * np.where(directions[:, :count].sum(axis=0) < 0, -1, 1)
    return np.hstack([scores, random.standard_normal((len(white), count - scores.shape[1]))])


def started(kernels: JointKernels, state: State, values: State, stated: State, random: np.random.Generator) -> State:
    """Every factor and parameter from its conditional at the latents' first values. What is `stated` stays so."""
    state = state | values | {"random": random}
    for name in kernels.params:
        state[kernels.variables[name].key] = neutral_value(kernels.variables[name], kernels.shape_of(name, state))
    state |= stated
    splits = [own for own in kernels.leading if own.start]
    local = [own for own in kernels.others if kernels.variables[own.variables[0]].is_local]
    shared = [own for own in kernels.others if own not in local]
    for own in [*splits, *shared] * (1 if splits else _ROUNDS) + local:
        assert own.start
        variable = kernels.variables[own.variables[0]] if own.variables else None
        if variable and variable.role == "params":
            if variable.key not in stated:
                found = own.start(**state)
                state |= found | {variable.key: _inside(variable, found[variable.key], state[variable.key])}
        else:
            state |= own.start(**state)
            state |= own.draw(**state) | stated if own.draw and own not in local and not splits else {}
    return state


def _inside(own: Declared, value: Any, before: Any) -> Any:
    """A start keeps off the ends of a space, and where the first values settle nothing it stays as it was."""
    if own.allowed.simplex:
        return np.where(np.isfinite(value), 0.99 * value + 0.01 / value.shape[-1], before)
    value = np.where(own.allowed._replace(ends="()").contains(value), value, before)
    return value[()]
