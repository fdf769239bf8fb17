"""The density of one draw, entry by entry."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import sympy as sp

from symgen.algebra.indexed import (
    Binder,
    Delta,
    Entry,
    Holds,
    Index,
    Over,
    bind,
    free_indices,
    fresh_index,
    looked_up,
    over,
)
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Det, Eye, Inv, Mat, Tp, Tr, shape_of, word
from symgen.algebra.nodes import holds
from symgen.algebra.plain import plain
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Space
from symgen.algebra.tensors import Before, LogStep, occurrences
from symgen.model.arguments import Argument, Definite
from symgen.model.draws import Draw
from symgen.model.family import Family
from symgen.model.model import FamilyModel, model_of
from symgen.model.nodes import Node, Nodes, family_axes, few_values, is_entrywise, size_of
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import name_of

_EXPANDED: WeakKeyDictionary[Family, FamilyModel] = WeakKeyDictionary()


class DrawDensity:
    """A family's expanded logarithm, as a function of the entries of a draw's variable and arguments."""

    def __init__(self, own: Draw, arguments: Mapping[str, sp.Basic], nodes: Nodes, signs: Signs) -> None:
        family, self._nodes, self._signs, self._node = own.family, nodes, signs, nodes[own.name]
        self._model = _EXPANDED[family] = _EXPANDED.get(family) or model_of(family)
        require(
            not family.constraints or not any(c.has(*family.params) for c in family.constraints),
            f"The family of {own.name} constrains its parameters. In a Model, write the arguments so that they hold.",
        )
        sizes = nodes.family_sizes[own.name]
        self._sizes = {v.symbol: size_of(sizes[v.name]) for v in self._model.sizes}
        self._each = self._node.indices[self._node.plates :] if is_entrywise(own) else ()
        self._arguments: dict[str, Argument] = {}
        for key in (*family.params, *family.given, *family.known):
            axes = [sizes.get(str(length), length) for length in family_axes(family, key)]
            axes = axes or [index.size for index in self._each]
            space = (family.params | family.given | family.known)[key]
            self._arguments[name_of(key)] = Argument(
                nodes, self._node, name_of(key), arguments[name_of(key)], space, axes
            )
        self._written, self._own = arguments, self._model.data[0].name

    def log_density(self) -> sp.Expr:
        expr = self._scalar(looked_up(self._model.log_density))
        steps = {step: step.args[0] for step in expr.atoms(sp.Heaviside)}
        log_steps = {sp.log(step): LogStep(g) for step, g in steps.items()}
        log_steps |= {sp.log(1 - step): LogStep(-g) for step, g in steps.items()}
        expr = expand_logs(expr.xreplace(log_steps), self._signs)
        expr = sp.Add(*map(self._by_values, sp.Add.make_args(expr)))
        if expr.has(sp.Piecewise):
            expr = expand_logs(sp.Add(*map(_by_cases, sp.Add.make_args(expr))), self._signs)
        return expr

    def _cases(self, expr: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
        """Where the only other latent variable in it has a few values: each one's indicator, and the value there."""
        others = (node for node in self._nodes.values() if node.role == "latent" and node.name != self._node.name)
        held = [(node, entry) for node in others for entry in occurrences(expr, node.entry)]
        if len(held) != 1 or any(index.slot < 0 for index in held[0][1].atoms(Index)):
            return []
        ((node, entry),) = held
        values = few_values(node.space)
        weights = [1 - entry, entry] if values == [0, 1] else [Holds(sp.Eq(entry, value)) for value in values]
        return [(weight, expr.xreplace({entry: value})) for weight, value in zip(weights, values, strict=True)]

    def _by_values(self, term: sp.Expr) -> sp.Expr:
        """log(z a + (1 - z) b) as z log a + (1 - z) log b, in which each parameter has terms of its own."""
        params = [node.entry for node in self._nodes.values() if node.role == "params"]
        inner = (
            part
            for part in term.atoms(sp.Function, sp.Pow)
            if not (part.is_Pow and part.exp.is_Integer and part.exp > 0) and holds(part, params)
        )
        if not any(map(self._cases, inner)):
            return term
        split = sp.Add(*(weight * expand_logs(value, self._signs) for weight, value in self._cases(term)))
        return term if split == 0 or split.has(sp.zoo, sp.nan, -sp.oo, sp.oo) else split

    def _as_sum(self, choice: sp.Expr) -> sp.Expr:
        """(1 - z) a for a choice of 0 or a, so that its logarithm parts into log a and what rules the case out."""
        cases = self._cases(choice) if isinstance(choice, sp.Piecewise) else []
        is_degenerate = any(value in (0, 1) for _, value in cases)
        return sp.Add(*(weight * value for weight, value in cases)) if is_degenerate else choice

    def own_indices(self, margin: sp.Expr) -> tuple[Index, ...]:
        return tuple(index for index in margin.atoms(Index) if index.slot >= 0 and index not in self._node.indices)

    def support(self) -> tuple[Node, sp.Expr]:
        """An end that moves with an unknown is a step in the density. Any other stays in the variable's space."""
        node, log_steps, variable = self._node, sp.S.Zero, self._model.data[0]
        unknowns = [other.entry for other in self._nodes.values() if other.is_unknown]
        for side in (side for side in SIDES if variable.space.end(side).free_symbols and not node.space.categorical):
            end = self._scalar(variable.space.end(side))
            if holds(end, unknowns) or end.has(Before):
                log_steps += LogStep(side * (end - node.entry))
            else:
                node = replace(node, space=node.space.with_end(side, end, variable.space.is_open(side)))
        return node, log_steps

    def constraints(self) -> dict[str, sp.Expr]:
        own = self._model.data_constraints
        return {f"{plain(c.excess)} = 0": self._scalar(c.excess) for c in own if not self._node.space.simplex}

    def margins(self) -> dict[str, sp.Expr]:
        found = {}
        for variable in self._model.params + self._model.given + self._model.known:
            argument, space, written = self._arguments[variable.name], variable.space, self._written[variable.name]
            what = f"{variable.name} = {written} in the draw of {self._node.name}"
            if space.definite:
                value = self._definite(variable.symbol).positive
                space = Space(sp.S.Zero)
            else:
                own = [fresh_index(self._scalar(length)) for length in variable.shape]
                value = argument.at(*(own or self._each))
                require(
                    not space.simplex or value.has(Index) or written.is_Matrix or value * own[-1].size == 1,
                    f"{what} must sum to one over the labels. Pass an IndexedBase on the Simplex, or 1/K for K labels.",
                )
            self._require_like(value, space, what)
            for side in (side for side in SIDES if not (space.end(side).is_infinite or space.circular)):
                margin = side * (self._scalar(space.end(side)) - value)
                sign = None if margin.has(sp.Heaviside) else self._signs.of(margin)
                if sign == -1 or (sign == 0 and space.is_open(side)):
                    raise SymgenError(f"{what} is outside its space, {variable.space}. Pass a value inside it.")
                if sign is None and (cases := self._cases(margin)):
                    sign = 1 if all(self._signs.of(value) in (0, 1) for _, value in cases) else None
                if sign is None and not margin.has(sp.Heaviside) and not space.categorical:
                    found[f"{what} must be in {variable.space}" + (" " if side > 0 else "")] = margin
        return found

    def _require_like(self, value: sp.Expr, space: Space, what: str) -> None:
        node = self._nodes.get(value.name) if isinstance(value, Entry | sp.Symbol) else None
        if node and (
            (space.simplex and node.is_unknown and not node.space.simplex) or (space.discrete and node.role == "params")
        ):
            raise SymgenError(f"{what} must be in {space}, and {node.name} is in {node.space}. Make them agree.")
        require(
            not (value.is_number and space.free_symbols == set() and space.excludes(value)),
            f"{what} is outside its space, {space}. Pass a value inside it.",
        )

    def _variable(self, name: str, *indices: sp.Expr) -> sp.Expr:
        if name == self._own:
            return self._node.at(*self._node.indices[: self._node.plates], *(indices or self._each))
        return self._as_sum(self._arguments[name].at(*(indices or self._each)))

    def _definite(self, matrix: sp.Expr) -> Definite:
        require(
            isinstance(matrix, Mat) and matrix.definite,
            f"The family of {self._node.name} inverts {plain(matrix)}. In a Model, only a positive definite "
            "parameter may be inverted, or have its determinant taken.",
        )
        if matrix.name == self._own:
            return Definite.of_symbol(self._node.symbol, *self._node.indices[: self._node.plates], entry=self._node.at)
        return self._arguments[matrix.name].definite(self._scalar(shape_of(matrix)[0]))

    def _scalar(self, expr: sp.Basic) -> Any:
        if expr in self._sizes:
            return self._sizes[expr]
        if isinstance(expr, Entry | sp.Symbol):
            return self._variable(expr.name, *map(self._scalar, expr.args[1:]))
        if isinstance(expr, Binder):
            body, own = expr.opened()
            index = self._scalar(own)
            return (
                over(self._scalar(body), index)
                if isinstance(expr, Over)
                else bind(type(expr), self._scalar(body), index)
            )
        if isinstance(expr, Tr):
            return self._summed(shape_of(expr.args[0])[0], lambda j: self._element(expr.args[0], j, j))
        if isinstance(expr, sp.log) and isinstance(expr.args[0], Det):
            return self._definite(expr.args[0].args[0]).log_det
        if isinstance(expr, Det):
            return sp.exp(self._definite(expr.args[0]).log_det)
        return expr.func(*map(self._scalar, expr.args)) if expr.args else expr

    def _summed(self, size: sp.Expr, term: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        if size == 1:
            return term(sp.S.One)
        index = fresh_index(self._scalar(size))
        return over(term(index), index)

    def _element(self, matrix: sp.Expr, row: sp.Expr, column: sp.Expr) -> sp.Expr:
        if matrix.is_Add:
            return sp.Add(*(self._element(term, row, column) for term in matrix.args))
        if isinstance(matrix, Tp):
            return self._element(matrix.args[0], column, row)
        if isinstance(matrix, Inv):
            return self._definite(matrix.args[0]).inverse(row, column)
        if isinstance(matrix, Eye):
            return Delta(row, column)
        if isinstance(matrix, Mat) and matrix.definite:
            return self._definite(matrix).entry(row, column)
        if isinstance(matrix, Mat):
            return self._variable(
                matrix.name, *(j for j, n in zip((row, column), shape_of(matrix), strict=True) if n != 1)
            )
        scalar, (first, *rest) = word(matrix)
        if not rest:
            return self._scalar(scalar) * self._element(first, row, column)
        later = sp.Mul(scalar, *rest)
        return self._summed(
            shape_of(first)[1], lambda j: self._element(first, row, j) * self._element(later, j, column)
        )


def _by_cases(expr: sp.Expr) -> sp.Expr:
    """Where a Piecewise only chooses among variables, each case gets terms of its own, which may be conjugate."""
    for choice in sorted(expr.atoms(sp.Piecewise), key=sp.default_sort_key):
        is_simple = (
            all(isinstance(value, Entry | sp.Symbol) for value, _ in choice.args) and choice.args[-1].cond == sp.true
        )
        if is_simple and all(index.slot >= 0 for index in free_indices(choice)):
            cases, unmet = [], sp.S.One
            for value, condition in choice.args:
                cases.append(unmet * Holds(condition) * _by_cases(expr.xreplace({choice: value})))
                unmet *= Holds(sp.Not(condition))
            return sp.Add(*cases)
    return expr
