"""A full conditional as a Family."""

from dataclasses import replace
from typing import Any

import sympy as sp

from symgen.algebra.indexed import Across, Delta, Entry, Holds, Index, Over
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.spaces import Positive, PositiveDefinite, Real, Simplex, Space
from symgen.algebra.tensors import Before, InverseEntry, LogDet, LogStep, Symmetric, Term, indices_of, total
from symgen.model.family import Family
from symgen.model.joint import FIRST, LATER, Joint
from symgen.model.nodes import Node
from symgen.model.reading import variables_in
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Run
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import in_full
from symgen.record.written import AsMatrix
from symgen.solve.conditionals.base import Conditional, Setting


def parameters_of(own: Conditional) -> dict[str, sp.Expr]:
    """The typical entries of the arrays in its density. It has none if that takes a numerical routine."""
    if any(isinstance(step, Run) for step in (*own.natural, *own.derived)) or (found := own.log_density()) is None:
        return {}
    typical = own.setting.arrays.typical
    used = (symbol for symbol in typical if symbol in found[1].free_symbols and symbol != own.node.symbol)
    return {symbol.name: typical[symbol] for symbol in used}


def as_family(own: Conditional, terms: list[Term]) -> Family:
    """In closed form, it is the density of one copy. Otherwise it is the terms that hold any copy."""
    if not (parameters := parameters_of(own)):
        return unnormalised(own.node, own.setting, terms)
    joint, arrays, copies = own.setting.joint, ArrayNames(own.setting.joint), own.kernel.copies

    def of_one_copy(entry: sp.Expr) -> sp.Expr:
        return entry.func(entry.args[0], *(j for j in entry.args[1:] if j not in copies)) if entry.args else entry

    arrays.typical |= {symbol_of(entry): of_one_copy(entry) for entry in (own.node.entry, *parameters.values())}
    expr = own.log_density()[1].replace(lambda part: isinstance(part, Entry), of_one_copy)  # type: ignore[index]
    written = in_full(TensorWriter(joint, arrays).plain(expr))
    written = written.replace(lambda part: isinstance(part, AsMatrix), lambda part: part.args[0])
    used = variables_in(written)

    def space_of(entry: sp.Expr) -> Space:
        if getattr(own.setting.arrays.moments.get(symbol_of(entry)), "kind", "") == "probability":
            return Simplex
        return PositiveDefinite if isinstance(entry, Symmetric) else Positive if entry.is_positive else Real

    shaped = {
        used[name]: sp.IndexedBase(name, shape=_lengths(of_one_copy(entry)))
        for name, entry in {own.node.name: own.node.entry, **parameters}.items()
        if isinstance(used.get(name), sp.IndexedBase)
    }
    data, params = {own.node.name: _space(own.node.space)}, {name: space_of(v) for name, v in parameters.items()}
    return Family(log_density=written.xreplace(shaped), data=data, params=params, name=own.name.capitalize())


def _length(size: sp.Expr) -> sp.Expr:
    return sp.Symbol(size.name) if size.is_Symbol else size


def _lengths(entry: sp.Expr) -> tuple[sp.Expr, ...]:
    return tuple(_length(index.size) for index in indices_of(entry))


def _space(space: Space) -> Space:
    return replace(space, high=_length(space.high)) if space.categorical else space


def unnormalised(node: Node, setting: Setting, terms: list[Term]) -> Family:
    """Every variable is an array of all its copies."""
    entries = _Entries(setting.joint, setting.arrays)
    written = entries.of(total(term for term in terms if holds(term.body, [node.entry])))
    data = {node.name: entries.spaces.pop(node.name)}
    return Family(log_density=written, data=data, params={}, known=entries.spaces, normalised=False, name="Conditional")


class _Entries:
    """From the engine's sums of entries to SymPy's."""

    def __init__(self, joint: Joint, arrays: ArrayNames) -> None:
        self._joint, self._arrays, self.spaces = joint, arrays, dict[str, Space]()

    def of(self, expr: Any) -> Any:
        if isinstance(expr, Index):
            return sp.Symbol(f"i_{abs(expr.slot)}", integer=True)
        if isinstance(expr, Over | Across):
            limits = (self.of(expr.index), 1, _length(expr.index.size))
            return (sp.Sum if isinstance(expr, Over) else sp.Product)(self.of(expr.body), limits)
        if expr in self._joint.sizes:
            return _length(expr)
        if isinstance(expr, Entry | sp.Symbol) and symbol_of(expr) not in (FIRST, LATER):
            return self._entry(expr)
        args = [self.of(arg) for arg in (indices_of(expr) or expr.args)]
        if isinstance(expr, Entry):
            first = sp.KroneckerDelta(args[0], 1)
            return first if expr.symbol == FIRST else 1 - first
        if isinstance(expr, LogStep):
            return sp.log(sp.Heaviside(args[0], 1))
        if isinstance(expr, Holds):
            return sp.Piecewise((1, args[0]), (0, True))
        if isinstance(expr, Before):
            return sp.Max(args[0] - 1, 1)
        return sp.KroneckerDelta(*args) if isinstance(expr, Delta) else expr.func(*args) if args else expr

    def _entry(self, entry: sp.Expr) -> sp.Expr:
        """A matrix's inverse and its log-determinant are arrays of their own."""
        symbol, indices = symbol_of(entry), [self.of(index) for index in indices_of(entry)]
        name = symbol.name + {InverseEntry: "_inverse", LogDet: "_log_det"}.get(type(entry), "")
        space = node.space if (node := self._joint.nodes.get(name)) else Real
        self.spaces[name] = Real if space.definite else Positive if space.simplex else _space(space)
        shape = _lengths(self._arrays.typical[symbol])[: len(indices)]
        return sp.IndexedBase(name, shape=shape)[*indices] if indices else sp.Symbol(name)
