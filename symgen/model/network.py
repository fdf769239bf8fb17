"""A Model together with a guide or a critic, in which each layer has a name."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.indexed import Entry
from symgen.algebra.nodes import outermost
from symgen.algebra.spaces import Real, Space
from symgen.algebra.tails import with_phi
from symgen.model.arguments import Argument
from symgen.model.directed import Model
from symgen.model.draws import VARIABLES, Draw, Reference, axes_of, draw, renamed, used_in
from symgen.model.family import Family
from symgen.model.joint import DrawFactor, Joint, factor_of, signs_of
from symgen.model.nodes import Node, Role, in_numbers, new_node
from symgen.runtime.errors import require
from symgen.runtime.names import ByName, name_of

INPUT = sp.Dummy("input", real=True)
"""The variable of an activation."""
_CRITIC, _SEEN = sp.symbols("critic probe")
_PROBED = Family(log_density=_CRITIC * _SEEN, data={_SEEN: Real}, params={_CRITIC: Real}, normalised=False)


@dataclass(frozen=True)
class Layer:
    node: Node
    written: sp.Basic
    """What is inside the activation, as the user wrote it but for the names of earlier layers."""
    inner: sp.Expr
    """The typical entry before the activation."""
    activation: sp.Expr
    declared: sp.Basic
    """Just as the user wrote it."""

    @property
    def input(self) -> sp.Expr:
        """The array that holds `inner`."""
        own = Entry(sp.Symbol(f"#{self.node.name}_input", real=True), *self.node.indices)
        return self.node.entry if self.activation == INPUT else own

    @property
    def output(self) -> sp.Expr:
        return self.activation.xreplace({INPUT: self.input})


def given_the_data(model: Model, draws: Sequence[Draw], params: Any, probe: sp.Symbol, critic: Any = 0) -> Model:
    """A guide or a critic as a Model of its own, which is checked like any other.

    Its one observed variable, `probe`, has the log-density `probe * critic`.
    """
    params = {} if params is None else params
    require(isinstance(params, Mapping), "params maps each symbol to its space, as in {E: sg.Real}.")
    draws = [*draws, draw(probe, _PROBED, per=model.rows, critic=critic)]
    used = {reference.variable for own in draws for reference in own.references}
    declared = {name_of(key): (key, space) for key, space in model.params.items() if name_of(key) in used}
    declared = {name_of(key): (key, space) for key, space in params.items()} | declared
    observed = {node.public: in_numbers(node.space) for node in model.joint.having("data", "given")}
    return Model(*draws, data=[probe], params=dict(declared.values()), given=observed, known=model.known)


class Network:
    """It grows as draws are named. `joint` then gives the whole."""

    def __init__(self, model: Model, side: Model) -> None:
        require(
            all(own.first is None for own in (*model.draws, *side.draws)),
            "Networks are trained on batches of independent rows, so previous cannot be used. Pass the lag in given.",
        )
        self.model, self.side, self.nodes = model, side, copy(model.joint.nodes)
        self.nodes.fixed, self.nodes.family_sizes = dict(self.nodes.fixed), dict(self.nodes.family_sizes)
        self.own_params = [node for node in side.joint.having("params") if node.name not in model.params]
        for node in self.own_params:
            require(
                node.name not in {*self.nodes, *map(str, model.joint.sizes)},
                f"{node.name} is in params, and the model uses that name for something else. Rename one of them.",
            )
            self.nodes[node.name] = node
        self.layers: list[Layer] = []
        self._hidden: dict[sp.Basic, sp.Basic] = {}

    def fresh(self, *wishes: str) -> str:
        taken = {*self.nodes, *map(str, (*self.model.joint.sizes, *self.side.joint.sizes)), *self.model.names.values()}
        return next(name for name in chain(wishes, (f"{wishes[0]}{k}" for k in count(2))) if name not in taken)

    def named(self, own: Draw, every: bool = False) -> Draw:
        """With a layer for each argument that is a function of other variables, or for `every` compound one."""
        target, arguments = self.nodes[own.name], {}
        spaces = ByName(own.family.params | own.family.given | own.family.known)
        for key, value in own.arguments.items():
            roles = {node.role for node in self._used(value)}
            is_computed = bool(roles if every else roles - {"params", "known"}) and not isinstance(value, VARIABLES)
            if is_computed and not spaces[key].definite and not spaces[key].discrete:
                arguments[key] = self.layer(f"{key}_{own.name}", value, target, in_numbers(spaces[key])).node.public
            else:
                arguments[key] = self._with_hidden_named(value, target)
        return replace(own, arguments=arguments)

    def layer(self, wish: str, value: sp.Basic, target: Node, space: Space = Real) -> Layer:
        inner, activation = _peeled(value)
        named = self._with_hidden_named(inner, target)
        name, axes = self.fresh(wish), axes_of(value)
        public = sp.IndexedBase(name, shape=axes) if axes else sp.Symbol(name)
        public = sp.MatrixSymbol(name, *value.shape) if value.is_Matrix else public
        has_copies = any(node.plates for node in self._used(named))
        node = self.add(public, "layer", target.sizes[: target.plates] if has_copies else (), space)
        entries = self.argument(node, name, named)
        self.layers.append(Layer(node, named, entries, with_phi(activation), value))
        return self.layers[-1]

    def add(self, public: Any, role: Role, plates: Iterable[sp.Expr], space: Space) -> Node:
        self.nodes[public.name] = new_node(public, role, list(plates), space)
        return self.nodes[public.name]

    def argument(self, target: Node, key: str, value: sp.Basic) -> sp.Expr:
        """For the target's typical entry."""
        own = target.indices[target.plates :]
        return Argument(self.nodes, target, key, value, Real, [index.size for index in own]).at(*own)

    def factor(self, own: Draw, space: Space | None = None) -> DrawFactor:
        """`space` is the support, where that is a guide's and not the model's."""
        nodes = self.nodes
        if space is not None:
            nodes = copy(nodes)
            nodes[own.name] = replace(nodes[own.name], space=space)
            nodes.family_sizes = self.side.joint.nodes.family_sizes
        factor = factor_of(own, nodes, signs_of(nodes))
        self.nodes |= {name: node for name, node in nodes.items() if name not in self.nodes}
        return factor

    def noise(self, own: Draw, arguments: Mapping[str, sp.Basic]) -> DrawFactor:
        """A new variable of the same shape and family."""
        node, (space,) = self.nodes[own.name], own.family.data.values()
        public = renamed(node.public, "", self.fresh("epsilon", f"epsilon_{own.name}"))
        self.add(public, "noise", node.sizes[: node.plates], in_numbers(space))
        self.nodes.family_sizes[public.name] = {}
        return self.factor(replace(own, variable=public, arguments=arguments))

    def joint(self, factors: Sequence[DrawFactor]) -> Joint:
        graph = copy(self.model)
        graph.draws = tuple(own.draw for own in factors)
        graph.params = ByName({**self.model.params, **{node.public: node.space for node in self.own_params}})
        graph.joint = Joint(graph, self.nodes, tuple(factors), signs_of(self.nodes))
        return graph.joint

    def _used(self, value: sp.Basic) -> list[Node]:
        names = (part.variable for name in used_in(value) for part, _ in Reference.of(name).parts())
        return [self.nodes[name] for name in names if name in self.nodes]

    def _with_hidden_named(self, value: sp.Basic, target: Node) -> sp.Basic:
        for part in outermost(sp.Tuple(value), ElementwiseApplyFunction):
            if used_in(part.function):  # An activation with a parameter stays in the layer that uses it.
                value = value.xreplace({part.expr: self._with_hidden_named(part.expr, target)})
            elif part not in self._hidden:
                self._with_hidden_named(_peeled(part)[0], target)  # Earlier layers take the earlier numbers.
                self._hidden[part] = self.layer(f"h{len(self._hidden) + 1}", part, target).node.public
        return sp.Tuple(value).xreplace(self._hidden)[0]


def _peeled(value: sp.Basic) -> tuple[sp.Basic, sp.Expr]:
    """What is inside the activation, and that."""
    if isinstance(value, ElementwiseApplyFunction) and not used_in(value.function):
        inner, activation = _peeled(value.expr)
        return inner, value.function(activation)
    numbers = set() if value.is_Matrix else set(outermost(sp.Tuple(value), (sp.Trace, MatrixElement)))
    if len(numbers) == 1 and (activation := value.xreplace(dict.fromkeys(numbers, INPUT))).free_symbols == {INPUT}:
        return numbers.pop(), activation
    return value, INPUT
