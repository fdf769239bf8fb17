"""The variables of a model in the engine's own symbols, each with its plate and its axes."""

from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Literal

import numpy as np
import sympy as sp

from symgen.algebra.indexed import Entry, Index, generic_indices
from symgen.algebra.nodes import symbol_of
from symgen.algebra.spaces import SIDES, Real, Space
from symgen.algebra.tensors import Before, Symmetric, indices_of
from symgen.model.draws import VARIABLES, Draw, Reference, axes_of
from symgen.model.graph import Graph
from symgen.model.model import assumptions_of
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import name_of

Role = Literal["data", "latent", "params", "given", "known", "layer", "noise"]
_MOST_CASES = 16


@dataclass(frozen=True)
class Node:
    public: Any
    """The user's own object, which is one copy."""
    role: Role
    entry: sp.Expr
    """The typical entry: the indices of its plates, and then its own."""
    plates: int
    """How many of the indices those are. A parameter has one for each `pick`."""
    space: Space

    @property
    def name(self) -> str:
        return name_of(self.public)

    @property
    def symbol(self) -> sp.Symbol:
        return symbol_of(self.entry)

    @property
    def indices(self) -> tuple[Index, ...]:
        return indices_of(self.entry)

    @property
    def sizes(self) -> tuple[sp.Expr, ...]:
        return tuple(index.size for index in self.indices)

    @property
    def plate(self) -> sp.Expr | None:
        return self.sizes[0] if self.plates else None

    @property
    def is_vector(self) -> bool:
        return len(self.indices) == self.plates + 1 and not self.space.simplex

    @property
    def is_unknown(self) -> bool:
        return self.role in ("latent", "params")

    def at(self, *indices: sp.Expr) -> sp.Expr:
        return (Symmetric if self.space.definite else Entry)(self.symbol, *indices)


def few_values(space: Space) -> list[sp.Expr]:
    """Those of a short range of numbers, which can be taken case by case. Otherwise none."""
    if space.step is None or space.categorical:
        return []
    count = (space.high - space.low) / space.step + 1
    return [space.low + k * space.step for k in range(count)] if count.is_Integer and count <= _MOST_CASES else []


def size_of(length: Any) -> sp.Expr:
    length = sp.S(length)
    require(length.is_Symbol or length.is_Integer, f"An axis has the length {length}. Make it one symbol or a number.")
    return sp.Symbol(length.name, positive=True) if length.is_Symbol else length


def new_node(public: Any, role: Role, plates: list[sp.Expr], space: Space) -> Node:
    axes = [size_of(length) for length in axes_of(public)]
    name = name_of(public)
    require(
        not space.definite or (len(axes) == 2 and axes[0] == axes[1]),
        f"{name} is positive definite, so it must be a square MatrixSymbol.",
    )
    require(not space.simplex or axes, f"{name} is on a Simplex, so it must be an IndexedBase with a shape.")
    require(
        not (space.categorical and role in ("params", "known")),
        f"{name} is a label, so it cannot be in {role}. Draw it, or put it in given.",
    )
    space = replace(space, high=size_of(space.high)) if space.categorical else space
    # A label is an index, whose sign would only bring in cases.
    symbol = sp.Symbol(name, **assumptions_of(Real if space.categorical else space))
    entry = (Symmetric if space.definite else Entry)(symbol, *generic_indices([*plates, *axes]))
    return Node(public, role, entry, len(plates), space)


class Nodes(dict[str, Node]):
    """By name. A support with symbols in its ends is cut back to its numbers until the arguments are read."""

    def __init__(self, graph: Graph) -> None:
        self.rows = size_of(graph.rows)
        self.fixed: dict[str, np.ndarray] = {}
        """The arrays of numbers that were written into arguments."""
        self.family_sizes = {own.name: family_sizes(own) for own in graph.draws}
        for own in graph.draws:
            (space,) = own.family.data.values()
            sizes = self.family_sizes[own.name]
            space = replace(space, high=sp.S(sizes.get(str(space.high), space.high))) if space.categorical else space
            role: Role = "data" if own.name in graph.data else "latent"
            self[own.name] = new_node(own.variable, role, [size_of(own.per)] if own.per else [], in_numbers(space))
        for role, spaces in graph.undrawn.items():  # type: ignore[assignment]
            for public, space in spaces.items():
                self[name_of(public)] = new_node(public, role, [self.rows], in_numbers(space))
        wholes = graph.references
        references = [part for whole in wholes for part, _ in whole.parts()]
        for role in ("params", "known"):
            for public, space in getattr(graph, role).items():
                name = name_of(public)
                require(
                    not space.free_symbols or space.categorical,
                    f"The space of {name} holds other symbols. In a Model, give it numbers as ends.",
                )
                plates = {self._picked(whole) for whole in wholes if whole.variable == name}
                require(
                    len(plates) < 2,
                    f"{name} is picked in one place, and not by the same kind of label in another. Pick it alike "
                    "everywhere, or use two symbols.",
                )
                allowed = _narrowed(space, name, graph) if role == "params" else space
                self[name] = new_node(public, role, list(next(iter(plates), ())), allowed)
        for node in self.values():
            require(
                not (graph.draws and node.space.categorical and node.indices[node.plates :]),
                f"{node.name} is a label, so it must be a Symbol. Put labels on a plate.",
            )
            require(
                self.rows not in node.sizes[node.plates :] and node.space.high != self.rows,
                f"{self.rows} counts the rows, and is also a length of {node.name}. Give that a size of its own.",
            )
        for label in (part.label for part in references if part.label):
            self._categories_of(label)

    def _categories_of(self, label: Reference) -> sp.Expr:
        node = self.get(label.variable)
        if node is None or not node.space.categorical:
            raise SymgenError(
                f"pick needs a label, and {label.variable} is not one. Draw it from catalog.categorical, or declare "
                "it in given as sg.Categories(K)."
            )
        return node.space.high

    def _picked(self, reference: Reference) -> tuple[sp.Expr, ...]:
        own = [self._categories_of(reference.label)] if reference.label else []
        return (*self._picked(reference.inner), *own) if reference.inner else ()

    def copy_of(self, reference: Reference, target: Node) -> tuple[sp.Expr, ...]:
        """The indices of the copy that a reference means, in the draw of the target's typical copy."""
        node, picks, lagged = self[reference.variable], list[sp.Expr](), False
        while reference.inner:
            if reference.label:
                label = self[reference.label.variable].at(*self.copy_of(reference.label, target))
                picks.insert(0, label.xreplace({target.indices[0]: Before(target.indices[0])}) if lagged else label)
                require(
                    node.plates >= len(picks) and node.sizes[node.plates - len(picks)] == self._picked(reference)[-1],
                    f"In the draw of {target.name}, {reference.label.variable} picks one of "
                    f"{self._picked(reference)[-1]} copies of {node.name}. Draw {node.name} with "
                    f"per={self._picked(reference)[-1]}.",
                )
            lagged, reference = lagged or not reference.label, reference.inner
        if picks:
            return tuple(picks)
        require(
            node.plate in (None, target.plate),
            f"{node.name} has a copy for each of {node.plate}, and {target.name} "
            f"{f'for each of {target.plate}' if target.plates else 'is drawn once'}. "
            f"Say which copy, with pick({node.name}, label).",
        )
        require(node.plates or not lagged, f"{node.name} is the same in every row, so leave out previous.")
        return tuple(Before(index) if lagged else index for index in target.indices[: node.plates])

    def constant(self, wish: str, numbers: sp.MatrixBase, shape: tuple[Any, ...], space: Space) -> sp.MatrixSymbol:
        """A known constant for an array of numbers."""
        array = np.array(numbers, float).reshape([length for length in numbers.shape if length != 1])
        forms = chain([wish], (f"{wish}{k}" for k in count(2)))
        name = next(form for form in forms if form not in self or np.array_equal(self.fixed.get(form, ()), array))
        public = sp.MatrixSymbol(name, *shape)
        self[name], self.fixed[name] = new_node(public, "known", [], space), array
        return public


def _narrowed(space: Space, name: str, graph: Graph) -> Space:
    """A parameter that is a whole argument also lies in that argument's space."""
    for own in graph.draws:
        for key, other in own.family.params.items():
            value = own.arguments[name_of(key)]
            if isinstance(value, VARIABLES) and Reference.of(value.name).variable == name:
                space = narrowed_to(space, other)
    return space


def narrowed_to(space: Space, other: Space) -> Space:
    """Where both are intervals with numbers as ends."""
    if not any(s.definite or s.simplex or s.circular or s.free_symbols for s in (space, other)):
        for side in (side for side in SIDES if side * other.end(side) < side * space.end(side)):
            space = space.with_end(side, other.end(side), other.is_open(side))
    return space


def in_numbers(space: Space) -> Space:
    for side in (side for side in SIDES if space.end(side).free_symbols and not space.categorical):
        space = space.with_end(side, side * sp.oo, True)
    return space


def family_sizes(own: Draw) -> dict[str, sp.Expr]:
    """The family's sizes, from the shape of the variable and then from those of the arguments."""
    family, (observed,) = own.family, own.family.data
    found: dict[str, sp.Expr] = {}

    def match(what: str, expected: tuple[sp.Expr, ...], value: Any, are_settled: bool = False) -> None:
        axes, is_numbers = axes_of(value), isinstance(value, sp.MatrixBase) and not value.free_symbols
        if len(axes) == len(expected) and not are_settled:
            pairs = zip(expected, axes, strict=True)
            expected = tuple(found.setdefault(str(e), a) if e.is_Symbol else e for e, a in pairs)
        fits = (str(e) == str(a) or (is_numbers and e.is_Symbol) for e, a in zip(expected, axes, strict=True))
        if len(axes) != len(expected) or not all(fits):
            raise SymgenError(
                f"In the draw of {own.name}, {what} has the shape {axes}, and the family needs {expected}. "
                + ("Make them agree." if expected else "Pass one number: for a 1x1 product, sp.Trace of it.")
            )

    if not is_entrywise(own):
        match(own.name, family_axes(family, observed), own.variable)
    for key in (*family.params, *family.given, *family.known):
        for value in {own.arguments[name_of(key)], (own.first or own.arguments)[name_of(key)]}:
            if axes_of(value):
                by_entry = is_entrywise(own) and not family_axes(family, key)
                match(name_of(key), axes_of(own.variable) if by_entry else family_axes(family, key), value, by_entry)
    if missing := [size for size in map(name_of, family.sizes) if size not in found]:
        raise SymgenError(f"The draw of {own.name} does not show its family's size {missing[0]}. Pass an array.")
    return found


def is_entrywise(own: Draw) -> bool:
    """Whether the family is of one number, and so draws each entry of the variable."""
    return not family_axes(own.family, next(iter(own.family.data)))


def family_axes(family: Any, key: Any) -> tuple[sp.Expr, ...]:
    return tuple(length for length in family.shape_of(key) if length != 1)
