"""The source of the kernels for a model with neural networks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.indexed import Entry
from symgen.algebra.nodes import symbol_of
from symgen.algebra.roots import invert
from symgen.algebra.spaces import Real
from symgen.algebra.tensors import indices_of, terms_of, total
from symgen.codegen.printer import Printer
from symgen.codegen.statements import routine_sources
from symgen.codegen.tensor_module import TensorModule, block_of, mapping_of
from symgen.infer.ancestral import ancestral_draws
from symgen.infer.factorised import Group
from symgen.infer.networks import Amortised, Reparameterised, Trained
from symgen.model.network import INPUT, Layer
from symgen.model.nodes import Node
from symgen.record.iteration import Statement
from symgen.runtime.errors import SymgenError

Powers = Mapping[tuple[str, str], int]
"""For an observed variable and an argument of its draw: the power of its unit that a scale or a rate has."""


class NetworkModule(TensorModule):
    def __init__(self, trained: Trained, powers: Powers) -> None:
        super().__init__(trained.joint, trained.arrays)
        self._trained, self._powers = trained, powers
        self._layers = {layer.node.name: layer for layer in trained.network.layers}
        self._noise = {own.noise.node.name: self._noise_steps(own) for own in trained.sampled}

    def source(self, title: str) -> str:
        trained, joint = self._trained, self._joint
        is_bound = isinstance(trained, Amortised)
        purpose = f"The {'evidence lower bound' if is_bound else 'value of the game'}. Training runs it with jax.numpy."
        fields = self._declared(title, "amortised" if is_bound else "adversarial")
        fields["objective"] = self._add(
            "objective", purpose, trained.objective, results={"objective": trained.objective[-1].name}
        )
        fields["noise"] = mapping_of(
            {name: self._drawing(f"noise_{name}", name, own, batched=True) for name, own in self._noise.items()}
        )
        fields["draws"] = mapping_of(dict(self._draws()))
        fields["weights"] = block_of("(", [own for layer in self._layers.values() for own in self._weights(layer)], ")")
        fields["first_values"] = block_of("(", list(self._first_values()), ")")
        if isinstance(trained, Amortised):
            fields["summaries"] = mapping_of({name: self._summary(trained, name) for name in trained.conditionals})
            fields |= {"is_exact": repr(trained.is_closed(trained.bound))} | self._checks()
        else:
            fields["minimisers"] = repr(tuple(node.name for node in trained.network.model.joint.having("params")))
        functions = routine_sources(joint, self._names, self._routines, weighted=True)
        return self._joined(functions, "NetworkKernels", fields | self._about_data())

    def _noise_steps(self, own: Reparameterised) -> Sequence[Statement]:
        (steps,) = ancestral_draws(replace(self._joint, factors=(own.noise,)), self._arrays).values()
        if isinstance(steps, str):
            raise SymgenError(f"symgen cannot sample {own.node.name}: {steps}. Use another family.")
        return steps

    def _drawing(self, wish: str, name: str, steps: Sequence[Statement], batched: bool = False) -> str:
        entry = self._joint.nodes[name].entry
        return self._add(wish, f"Draw {name}.", steps, results={self._names[entry]: entry}, batched=batched)

    def _from_guide(self, expr: sp.Basic) -> list[Statement]:
        return [*(step for own in self._noise.values() for step in own), *self._trained.leading_to(expr)]

    def _draws(self) -> Iterator[tuple[str, str]]:
        """From the model, but for the latent variables that all rows share, which come from their guide."""
        draws = ancestral_draws(self._joint, self._arrays)
        for factor in self._joint.factors:
            node, steps = factor.node, draws[factor.node.name]
            if node.plate != self._joint.rows:
                yield node.name, self._drawing(f"sample_{node.name}", node.name, self._from_guide(node.entry))
            elif isinstance(steps, str):
                yield node.name, repr(steps)
            else:
                layers = self._trained.leading_to(sp.Tuple(total(factor.terms), node.space.low, node.space.high), False)
                yield node.name, self._drawing(f"sample_{node.name}", node.name, [*layers, *steps])

    def _summary(self, trained: Amortised, name: str) -> str:
        own, steps = trained.conditionals[name], list[Statement]()
        results = Group((own,)).summaries(own, steps)
        arguments = sp.Tuple(own.kernel.expr, own.kernel.space.low, own.kernel.space.high).free_symbols
        parents = sp.Tuple(*(arguments - {own.node.symbol}))
        steps = [*self._from_guide(parents), *own.natural, *own.derived, *steps]
        function = self._add(f"summary_{name}", f"The guide's moments of {name}.", steps, results=results)
        return function if trained.is_closed(parents) else f"over_parents({function})"

    def _parts(self, layer: Layer) -> tuple[list[tuple[Node, Node]], Node | None]:
        """Of W u + b: each W with its u, and b."""
        own, pairs, bias = layer.node.indices[layer.node.plates :], [], None
        for term in terms_of(layer.inner):
            factors = {self._node(factor): indices_of(factor) for factor in sp.Mul.make_args(term.body)}
            wanted = (*own, *term.summed)
            free = (node for node in factors if node and node.role == "params" and node.space == Real)
            if None in factors or not (weight := next((node for node in free if factors[node] == wanted), None)):
                continue
            others = [node for node in factors if node and node is not weight]
            if not (others or term.summed):
                bias = weight
            elif len(others) == 1 and factors[others[0]][others[0].plates :] == term.summed and not term.summed[1:]:
                pairs.append((weight, others[0]))
        return pairs, bias

    def _node(self, factor: sp.Expr) -> Node | None:
        return self._joint.nodes.get(symbol_of(factor).name) if isinstance(factor, Entry | sp.Symbol) else None

    def _arguments(self) -> Iterator[tuple[Node, str, int | None, bool]]:
        """Each observed variable with each variable that is an argument of its draw, that one's power of the unit,
        and whether it is a location. A power of 0 is for what is likely to be the mean."""
        for own in (own for own in self._joint.factors if own.node.role == "data" and not own.node.space.categorical):
            for key, value in own.draw.arguments.items():
                if (node := self._joint.nodes.get(getattr(value, "name", ""))) and not node.space.simplex:
                    is_location = own.node.space == node.space == Real
                    power = 0 if is_location or own.node.space.discrete else self._powers.get((own.node.name, key))
                    yield own.node, node.name, power, is_location

    def _weights(self, layer: Layer) -> Iterator[str]:
        located = {name: data.name for data, name, _, is_location in self._arguments() if is_location}
        unit = located.get(layer.node.name) if layer.activation == INPUT else None
        is_last = not any(other.inner.has(layer.node.symbol) for other in self._layers.values())
        pairs, bias = self._parts(layer)
        return (f"Weights{(weight.name, source.name, bias and bias.name, is_last, unit)!r}" for weight, source in pairs)

    def _first_values(self) -> Iterator[str]:
        value = sp.Symbol("#value", real=True)
        for data, name, power, is_location in self._arguments():
            node: Node | None = self._joint.nodes[name]
            inverse = value
            if layer := self._layers.get(name):
                node, inverse = self._parts(layer)[1], invert(layer.activation, value, INPUT, self._joint.signs)
            if power is not None and node and node.role == "params" and inverse is not None:
                function = f"lambda {self._names[value]}: {Printer(self._names).doprint(inverse)}"
                has_unit = is_location and inverse == value
                yield f"FirstValue({node.name!r}, {data.name!r}, {power}, {function}, {has_unit})"
