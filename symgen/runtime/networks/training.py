"""Adam's steps on batches of rows. JAX differentiates the derived objective."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.errors import SymgenError
from symgen.runtime.joint.contraction import OneHot
from symgen.runtime.joint.elementary import LOG_ZERO
from symgen.runtime.joint.kernels import Derived, JointKernels, State
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.ranges import Range

_MOST_SPREADS = 5
"""How far out a standardised value may lie. A column that is nearly always zero would otherwise swamp the others."""
_CRITIC_LEAD = 4.0
"""A critic's steps are this many times the rate, and a generator's the rate over it. With equal steps they cycle."""
_SMALL = 0.1
"""The size of the first weights of a last layer, which starts out near its bias."""


class Weights(NamedTuple):
    """A parameter that multiplies a layer's input."""

    name: str
    input: str
    bias: str | None
    is_last: bool
    unit: str | None
    """The observed variable in whose units the layer's output is."""


class FirstValue(NamedTuple):
    """A parameter starts at a function of an observed variable's mean, or of a power of its standard deviation."""

    name: str
    of: str
    power: int
    function: Callable[[Any], Any]
    has_unit: bool


@dataclass(frozen=True)
class NetworkKernels(JointKernels):
    noise: Mapping[str, Derived] = field(default_factory=dict)
    """By variable. Each gives `batch` draws of it."""
    weights: tuple[Weights, ...] = ()
    first_values: tuple[FirstValue, ...] = ()
    minimisers: tuple[str, ...] = ()
    """The parameters that lower the objective. The others raise it."""
    is_exact: bool = False
    """Whether the objective needs no draws."""

    def drawn(self, state: State, random: np.random.Generator, steps: int, rows: int) -> State:
        """The noise of that many batches, along a first axis."""
        found = {}
        for name, draw in self.noise.items():
            key, is_by_row = self.variables[name].key, self.is_by_row(name)
            values = draw(**state | {"random": random, "row_count": 1, "batch": (steps * (rows if is_by_row else 1),)})
            found[key] = values[key].reshape(steps, *self.shape_of(name, state | {"row_count": rows}))
        return found


def jax_and_optax() -> tuple[Any, Any]:
    try:
        import jax
        import optax
    except ImportError:
        raise SymgenError("Training a network needs JAX and Optax. Run: pip install 'symgen[jax]'") from None
    return jax, optax


def in_jax(function: Any) -> Derived:
    """The same generated code, with JAX behind the names that it calls."""
    jax, _ = jax_and_optax()
    jnp, special = jax.numpy, jax.scipy.special

    def contract(spec: str, *arrays: Any) -> Any:
        return jnp.einsum(spec, *(jax.nn.one_hot(*own) if isinstance(own, OneHot) else own for own in arrays))

    names = {
        "np": jnp,
        "special": SimpleNamespace(**vars(special)),
        "contract": contract,
        "filled": jnp.broadcast_to,
        "floored_log": lambda value: jnp.maximum(jnp.log(value), LOG_ZERO),
        "softplus": jax.nn.softplus,
        "polygamma": special.polygamma,
        "inverse_of": jnp.linalg.inv,
        "log_det_of": lambda matrices: jnp.linalg.slogdet(matrices)[1],
        "entries_at": lambda table, rank, *positions: table[positions],
    }
    return FunctionType(function.__code__, function.__globals__ | names)


class Standardisation(NamedTuple):
    """By key. A step of one in any coordinate changes the networks about as much, whatever units the data have."""

    origin: State
    scale: State
    centre: State
    """Of the input of some weights. Their bias moves with them, so that the output there stays."""


def standardisation_of(
    kernels: NetworkKernels, state: State, stated: State, random: np.random.Generator
) -> Standardisation:
    """The origin is the start: random weights, and outputs that match the data's means and spreads."""
    variables = kernels.variables
    numbers = [name for name in kernels.data + kernels.given if not variables[name].categories]
    moments = {name: _moments(state[variables[name].key], state["weights"]) for name in numbers}
    shapes = {name: kernels.shape_of(name, state) for name in kernels.params}
    scale = {name: np.ones(shape) for name, shape in shapes.items()}
    origin = {name: random.normal(size=own) / np.sqrt(own[-1] if own[1:] else 100) for name, own in shapes.items()}
    for first in kernels.first_values:
        (mean, spread), shape = moments[first.of], shapes[first.name]
        allowed = variables[first.name].allowed
        axes = shape[:-1] if allowed.definite else shape
        value = first.function(_to_shape(spread, axes) ** first.power if first.power else _to_shape(mean, axes))
        value = np.log(value)[..., None] / 2 * np.eye(shape[-1]) if allowed.definite else _coordinates(allowed, value)
        origin[first.name] = np.nan_to_num(value, posinf=_MOST_SPREADS, neginf=-_MOST_SPREADS)
        scale[first.name] = _to_shape(spread, shape) if first.has_unit else scale[first.name]
    centre = {}
    for own in kernels.weights:
        inputs = kernels.shape_of(own.input, state)[kernels.is_by_row(own.input) :]
        mean, spread = moments.get(own.input, (np.zeros(inputs), np.ones(inputs)))
        outputs = shapes[own.name][: len(shapes[own.name]) - len(inputs)]
        unit = _to_shape(moments[own.unit][1], outputs) if own.unit else 1
        scale[own.name] = np.multiply.outer(unit, 1 / spread) * np.ones(shapes[own.name])
        size = (_SMALL if own.is_last and not kernels.minimisers else 1) / np.sqrt(np.prod(inputs))
        origin[own.name] = size * scale[own.name] * random.normal(size=shapes[own.name])
        if own.bias and own.input in moments:
            centre[own.name] = mean
            origin[own.bias] = origin[own.bias] - np.dot(origin[own.name], mean)
    origin |= {name: _coordinates(variables[name].allowed, value) for name, value in stated.items()}
    return Standardisation(origin, scale, centre)


def _moments(column: np.ndarray, weights: Any) -> tuple[Any, Any]:
    mean = np.average(column, 0, weights)
    deviation = np.sqrt(np.average((column - mean) ** 2, 0, weights))
    spread, varies = np.maximum(deviation, abs(column - mean).max(0) / _MOST_SPREADS), np.ptp(column, 0) > 0
    return mean, np.where(varies, spread, np.min(spread, where=varies, initial=np.max(spread) or 1))


def _to_shape(values: Any, shape: tuple[int, ...]) -> Any:
    """One value for all the columns is their mean."""
    return np.broadcast_to(
        values if shape[len(shape) - np.ndim(values) :] == np.shape(values) else np.mean(values), shape
    )


def _coordinates(allowed: Range, value: Any) -> Any:
    if allowed.definite:
        root = np.linalg.cholesky(value)
        diagonal = np.diagonal(root, 0, -2, -1)[..., None]
        return np.tril(root / diagonal, -1) + np.log(diagonal) * np.eye(value.shape[-1])
    return np.log(value) if allowed.simplex else Transform(allowed.low, allowed.high).coordinate(value)


def params_at(kernels: NetworkKernels, units: Standardisation, point: State) -> State:
    """By name."""
    jax, _ = jax_and_optax()
    jnp, moves = jax.numpy, {name: units.scale[name] * own for name, own in point.items()}
    for own in (own for own in kernels.weights if own.bias and own.name in units.centre):
        moves[own.bias] = moves[own.bias] - jnp.dot(moves[own.name], units.centre[own.name])  # type: ignore[index]

    def inside(allowed: Range, t: Any) -> Any:
        if allowed.definite:
            root = (jnp.tril(t, -1) + jnp.eye(t.shape[-1])) * jnp.exp(jnp.diagonal(t, 0, -2, -1))[..., None]
            return root @ root.mT
        if allowed.simplex:
            return jax.nn.softmax(t)
        if np.isfinite(allowed.high - allowed.low):
            return allowed.low + (allowed.high - allowed.low) * jax.nn.sigmoid(t)
        if np.isfinite(allowed.low):
            return allowed.low + jnp.exp(t)
        return allowed.high - jnp.exp(-t) if np.isfinite(allowed.high) else t

    return {name: inside(kernels.variables[name].allowed, units.origin[name] + own) for name, own in moves.items()}


def with_weighty_rows(kernels: NetworkKernels, state: State) -> State:
    """Without those of weight zero."""
    if state["weights"] is None:
        return state
    rows, total = np.flatnonzero(state["weights"]), kernels.size_keys[kernels.rows]
    kept = kernels.with_rows(state, rows, kernels.data + kernels.given)
    return kept | {"weights": state["weights"][rows], total: state[total]}


def batches_of(kernels: NetworkKernels, state: State, order: np.ndarray, batch: int) -> State:
    """Along a first axis. Each is weighted to stand for all the rows. Weights of zero fill up the last."""
    steps = -(-len(order) // batch)
    places = np.resize(order, (steps, -(-len(order) // steps)))
    weights = steps * (np.ones(places.shape) if state["weights"] is None else state["weights"][places])
    weights.flat[len(order) :] = 0
    # A game divides by the total weight, and a batch's own would bias that.
    totals = np.full(steps, weights.sum() / steps) if kernels.minimisers else weights.sum(1)
    keys = (kernels.variables[name].key for name in kernels.data + kernels.given)
    return {key: state[key][places] for key in keys} | {
        "weights": weights,
        kernels.size_keys[kernels.rows]: totals,
    }


class Trainer:
    """It keeps what JAX has compiled, from one fit to the next."""

    def __init__(self, kernels: NetworkKernels) -> None:
        self._jax, optax = jax_and_optax()
        self._kernels, self._objective = kernels, in_jax(kernels.objective)
        raisers = tuple(name for name in kernels.params if name not in kernels.minimisers)
        game = [(raisers, _CRITIC_LEAD), (kernels.minimisers, -1 / _CRITIC_LEAD)]
        self._players = game if kernels.minimisers else [(raisers, 1.0)]
        # In a game, momentum carries each player past the other's reply.
        self._adam = optax.scale_by_adam(*((0.5, 0.99) if kernels.minimisers else (0.9, 0.999)))
        self._epoch = self._jax.jit(self._one_epoch, static_argnums=0)

    def epochs(
        self, state: State, units: Standardisation, count: int, batch: int, rate: float, random: np.random.Generator
    ) -> Iterator[tuple[State, float]]:
        """After each: the parameters, and the objective on all the rows. The rate falls to zero in the second half."""
        kernels, jax = self._kernels, self._jax
        sizes = tuple((kernels.size_keys[name], state[kernels.size_keys[name]]) for name in kernels.sizes)
        known = {key: state[key] for key in (kernels.variables[name].key for name in kernels.known)}
        point = {name: np.zeros(own.shape) for name, own in units.scale.items()}
        with jax.enable_x64(True):
            carried = point, [self._adam.init({name: point[name] for name in names}) for names, _ in self._players]
            fixed = jax.device_put((units, known))
            for epoch in range(count):
                batches = batches_of(kernels, state, random.permutation(state["row_count"]), batch)
                steps, rows = batches["weights"].shape
                noise = [{} if kernels.is_exact else kernels.drawn(state, random, steps, rows) for _ in "12"]
                rates = rate * np.minimum(1, 2 - 2 * (epoch + np.arange(steps) / steps) / count)
                carried, params, value = self._epoch(sizes, *fixed, carried, batches, noise, rates)
                yield params, float(value)

    def _one_epoch(
        self,
        sizes: Any,
        units: Standardisation,
        known: State,
        carried: Any,
        batches: State,
        noise: list[State],
        rates: Any,
    ) -> Any:
        kernels, jax = self._kernels, self._jax

        def objective(moved: State, point: State, batch: State) -> Any:
            params = {kernels.variables[name].key: v for name, v in params_at(kernels, units, point | moved).items()}
            return self._objective(**dict(sizes), **known, **params, **batch, row_count=len(batch["weights"]))[
                "objective"
            ]

        def step(carried: Any, own: tuple[State, Any]) -> Any:
            (point, moments), (batch, rate), updated = carried, own, []
            for (names, pace), moment in zip(self._players, moments, strict=True):
                gradient = jax.grad(objective)({name: point[name] for name in names}, point, batch)
                direction, moment = self._adam.update(gradient, moment)
                point = point | {name: point[name] + pace * rate * direction[name] for name in names}
                updated.append(moment)
            return (point, updated), None

        carried, _ = jax.lax.scan(step, carried, (batches | noise[0], rates))
        values = jax.lax.map(lambda batch: objective({}, carried[0], batch), batches | noise[1])
        return carried, params_at(kernels, units, carried[0]), values.mean()
