"""Check the results for a model with networks, on a small sample.

Layers and log-densities are compared with the user's own formulas, each draw with the change of variable, each closed
expectation with quadrature, and each gradient with differences.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.algebra.plain import plain
from symgen.algebra.spaces import Real
from symgen.algebra.tensors import total
from symgen.codegen.statements import compiled_value, names_of
from symgen.derive.joint.cases import Trials
from symgen.derive.joint.checker import ModelChecker, Value, require_close
from symgen.derive.joint.formula import central_differences
from symgen.infer.networks import Amortised, Averaged, ExpectedTerm, Reparameterised, Trained
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.iteration import Define
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.joint.kernels import State
from symgen.runtime.networks.training import NetworkKernels, in_jax, jax_and_optax
from symgen.runtime.numerics.transform import Transform
from symgen.verify.boxes import Reference
from symgen.verify.declared import declared_log_joint, declared_rows
from symgen.verify.trial_states import trial_states

_ROWS, _SIZES = (2, 2, 3, 3, 4, 4), (3, 2, 4)
_GRID = np.linspace(-4, 4, 601)
_QUADRATURE_TOLERANCE, _DIFFERENCE_TOLERANCE = 1e-4, 1e-5
_STEP, _FAR = 1e-6, (1e6, 1e9)
_STRETCHES = (1, 3, -3, 20, -20)
"""Of the weights, to see whether a layer can leave its space."""


class NetworkChecker(Trials):
    kernels: NetworkKernels

    def __init__(self, trained: Trained, kernels: NetworkKernels) -> None:
        super().__init__(trained.joint, trained.arrays, kernels)
        self.trained, self._keys = trained, names_of(trained.joint, trained.arrays)
        everything = sp.Tuple(*(own.name for own in (*trained.layers, *trained.draws)))
        self.forward = self.run(trained.leading_to(everything))
        self._weights = [self.key(node) for node in self.joint.having("params") if node.space == Real]

    def key(self, node: Node) -> str:
        return self._keys[node.symbol]

    def key_of(self, array: sp.Expr) -> str:
        return names_of(self.joint, self.arrays)[symbol_of(array)]

    def arrays_of(self, state: State) -> Reference:
        return ModelChecker.values(self, state)

    def other_data(self, state: State) -> State:
        """With the first row of the data in every row, so that they are not the draws."""
        return state | {key: state[key][[0] * state["row_count"]] for key in map(self.key, self.joint.having("data"))}

    def settled(self, state: State) -> State:
        """With weights that keep each layer near one, and the layers and draws that follow from them."""
        inputs = {key: np.prod(np.shape(state[key])[1:]) for key in self._weights}
        return self.forward(state | {key: state[key] / np.sqrt(4 * count) for key, count in inputs.items()})

    def states(self) -> Iterator[State]:
        """On which the layers and the model's log-density have been found right."""
        for before in trial_states(self.kernels, self.violations, _ROWS, _SIZES):
            self._require_spaces(state := self.settled(before))
            if not self.violations(state):
                named = self.by_name(state)
                for layer in self.trained.network.layers:
                    declared = declared_rows(self.joint, layer.declared, named)
                    require_close(state[self.key(layer.node)], declared, f"the layer {layer.node.name}")
                declared = declared_log_joint(self.trained.network.model.joint, named)
                require_close(float(self.log_joint(state)), float(declared), "the log-joint")
                yield state

    def trial(self) -> State:
        state = next(self.states(), None)
        require(state, "symgen found no values at which the model's density is positive. Check the draws' arguments.")
        assert state
        for own in self.trained.sampled:
            self._check_draw(own, state)
        return state

    def by_name(self, state: State) -> dict[str, Any]:
        named = {name: state[own.key] for name, own in self.kernels.variables.items()}
        return named | {name: state[key] for name, key in self.kernels.size_keys.items()}

    def declared(self, joint: Joint, name: str, state: State) -> float:
        """One draw's log-density, by the user's formulas."""
        graph = copy(joint.graph)
        graph.draws = tuple(own for own in graph.draws if own.name == name)
        return float(declared_log_joint(replace(joint, graph=graph), self.by_name(state)))

    def holding(self, expr: sp.Expr, node: Node) -> Value:
        """With everything worked out afresh, but for that one array."""
        return self.value(expr, self._without(self.trained.leading_to(expr), node))

    def slopes(self, expr: sp.Expr, node: Node, state: State) -> Any:
        return central_differences(self.holding(expr, node), state, self.key(node))

    def _without(self, steps: Sequence[Define], node: Node) -> list[Define]:
        return [step for step in steps if symbol_of(step.name) != node.symbol]

    def _require_spaces(self, state: State) -> None:
        for stretch in _STRETCHES:
            moved = self.forward(state | {key: stretch * state[key] for key in self._weights})
            for node in (layer.node for layer in self.trained.network.layers):
                allowed, value = self._allowed(self.key(node)), moved[self.key(node)]
                is_off_simplex = allowed.simplex and np.any(abs(np.sum(value, -1) - 1) > 1e-6)
                if np.any((value < allowed.low) | (value > allowed.high)) or is_off_simplex:
                    raise SymgenError(
                        f"For some weights, {node.name} leaves its space, {node.space}. End that network with an "
                        "activation that keeps it inside, such as exp or a sigmoid."
                    )

    def _allowed(self, key: str) -> Any:
        return next(own.allowed for own in self.kernels.variables.values() if own.key == key)

    def _check_draw(self, own: Reparameterised, state: State) -> None:
        """The draw's density times the Jacobian is the noise's."""
        if own.noise is own.factor:
            return
        network, noise = self.trained.network, self.key(own.noise.node)
        value = compiled_value(self.joint, self.arrays, (), own.value, own.node.indices)
        ahead, behind = (value(state | {noise: state[noise] + side * _STEP}) for side in (1, -1))
        joint = network.side.joint if isinstance(self.trained, Amortised) else network.model.joint
        require_close(
            self.declared(joint, own.node.name, state) + np.sum(np.log(abs(ahead - behind) / (2 * _STEP))),
            self.declared(network.joint([own.noise]), own.noise.node.name, state),
            f"the density of the noise behind {own.node.name}",
            tolerance=_DIFFERENCE_TOLERANCE,
        )

    def require_finite_mean(self, expr: sp.Expr, state: State) -> None:
        """Far out in the noise, an expression must grow more slowly than the mass there falls."""
        value = self.value(expr, self.trained.leading_to(expr))
        for own in self.trained.sampled:
            key, log_density = self.key(own.noise.node), self.value(total(own.noise.terms))
            for end in (end for end in self._allowed(key)[:2] if np.isinf(end)):
                logs = []
                for place in _FAR:
                    (noise := np.array(state[key], float)).flat[0] = np.sign(end) * place
                    moved = state | {key: noise}
                    logs.append(log_density(moved) + np.log(place * abs(value(moved))))
                require(
                    not (np.isfinite(logs).all() and logs[1] > logs[0] - 0.01),
                    f"The guide of {own.node.name} has such heavy tails that the bound is minus infinity. Give it a "
                    "family with lighter tails, or the model one with heavier.",
                )

    def expectation(self, joint: Joint, name: str, own: ExpectedTerm, state: State) -> float:
        """The declared log-density, with each closed expectation, once checked, in place of its term."""
        value = self.declared(joint, name, state)
        for averaged in own.averaged:
            after = float(self.value(averaged.after)(state))
            what = f"the expectation of {plain(averaged.before)}"
            require_close(after, self._by_quadrature(averaged, state), what, tolerance=_QUADRATURE_TOLERANCE)
            value += after - float(self.value(averaged.before)(state))
        return value

    def _by_quadrature(self, averaged: Averaged, state: State) -> float:
        """One entry at a time, with the others at their means. That is exact where entries meet only in products."""
        (own,) = (own for own in self.trained.sampled if own.node.name == averaged.over.name)
        key, steps = self.key(own.node), self._without(self.trained.leading_to(averaged.before), own.node)
        term = compiled_value(self.joint, self.arrays, steps, averaged.before, batched=True)
        log_q = compiled_value(self.joint, self.arrays, (), total(own.factor.terms), batched=True)
        points, widths = self._grid(own, state)

        def varied(place: Any, others: np.ndarray) -> State:
            values = np.array(np.broadcast_to(others, points.shape))
            values[:, *place] = points[:, *place]
            return state | {key: values}

        def mean(values: np.ndarray, place: Any) -> float:
            weights = widths[:, *place] * np.exp((logs := log_q(varied(place, state[key]))) - logs[len(logs) // 2])
            kept = np.isfinite(weights * values)
            return np.average(values[kept], weights=weights[kept])

        places = list(np.ndindex(points.shape[1:]))
        means = np.reshape([mean(points[:, *place], place) for place in places], points.shape[1:])
        centre = float(np.ravel(term(state | {key: means[None]}))[0])
        return centre + sum(mean(term(varied(place, means)), place) - centre for place in places)

    def _grid(self, own: Reparameterised, state: State) -> tuple[np.ndarray, np.ndarray]:
        """For each entry, along a first axis: points that cover its guide, and their spacing."""
        noise, allowed = self.key(own.noise.node), self._allowed(self.key(own.noise.node))
        value = compiled_value(self.joint, self.arrays, (), own.value, own.node.indices)

        def points(grid: np.ndarray) -> np.ndarray:
            places = Transform(allowed.low, allowed.high).value(np.sinh(grid))
            return np.array([value(state | {noise: np.full(np.shape(state[noise]), place)}) for place in places])

        return points(_GRID), abs(points(_GRID + _STEP) - points(_GRID - _STEP))

    def check_jax(self, state: State) -> None:
        """JAX's value against NumPy's, and its gradient against differences, along one direction for each array."""
        jax, _ = jax_and_optax()
        kernels, random = self.kernels, np.random.default_rng(0)
        state = state | {"weights": np.ones(state["row_count"])}
        point = {key: np.asarray(state[key], float) for key in map(self.key, self.joint.having("params"))}
        objective = in_jax(kernels.objective)
        try:
            with jax.enable_x64(True):
                value, slopes = jax.jit(jax.value_and_grad(lambda own: objective(**state | own)["objective"]))(point)
        except (AttributeError, TypeError, NotImplementedError) as error:
            cause = str(error).partition("\n")[0]
            raise SymgenError(
                f"JAX cannot differentiate this model: {cause} Use another family or activation."
            ) from None
        require_close(float(value), kernels.objective(**state)["objective"], "the objective in JAX")
        for key, here in point.items():
            change = random.normal(size=here.shape)
            change = (change + change.mT) / 2 if self._allowed(key).definite else change
            ahead, behind = (kernels.objective(**state | {key: here + s * _STEP * change}) for s in (1, -1))
            slope, scale = (ahead["objective"] - behind["objective"]) / (2 * _STEP), 1 + abs(float(value))
            require_close(np.sum(np.asarray(slopes[key]) * change), slope, f"JAX's gradient in {key}", scale, 1e-5)
