"""The expectation of a student's expression under the derived factors."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import Delta, Entry, Index, free_indices
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import Before, InverseEntry, Symmetric, Term, indices_of, terms_of, total
from symgen.codegen.statements import compiled_value, names_of
from symgen.infer.ascent import Ascent
from symgen.infer.factorised import Group
from symgen.record.iteration import Define
from symgen.runtime.joint.kernels import State
from symgen.solve.conditionals.base import Conditional, NoExpectation
from symgen.teach.joint.question import Labels, Unjudged

_MOST_TERMS = 3000
_NO_VALUE = "One of its expectations could not be worked out."


class FactorMoments:
    """Each product of numbered entries is derived once, for entries in general, and then looked up."""

    def __init__(self, ascent: Ascent, averaged: Collection[str]) -> None:
        self._joint, self._arrays, self._averaged = ascent.setting.joint, ascent.setting.arrays, averaged
        self._groups = [
            Group(members)
            for group in ascent.groups
            if (members := tuple(own for own in group.members if own.node.name in averaged))
        ]
        iteration = ascent.iteration
        self._swept = {step for own in (*iteration.leading, *iteration.others) for step in own.statements}
        self._functions: dict[sp.Expr, tuple[Callable[[State], Any], tuple[Index, ...]]] = {}

    def at(self, state: State) -> Callable[[sp.Expr, Labels], float]:
        """An entry of a matrix times one of its inverse has no derived mean, but sums of them cancel. So those are
        left as they stand, and the result must be the same for two values of the matrix."""
        found, names = dict[Hashable, Any](), names_of(self._joint, self._arrays)
        matrices = [names[node.symbol] for group in self._groups for node in group.nodes if node.space.definite]
        states = [state, state | {key: state[key] @ state[key] + 1 for key in matrices}][: 1 + bool(matrices)]

        def of_product(product: sp.Expr, held: Labels) -> np.ndarray:
            general, places = self._in_general(product)
            if (key := (general, *held.items())) not in found:
                found[key] = np.array([self._function(general)[0](self._with_labels(own, held)) for own in states])
            return found[key][:, *(places[j] - 1 for j in self._function(general)[1])]

        def expect(expr: sp.Expr, labels: Labels) -> float:
            held = {entry: value for entry, value in labels.items() if symbol_of(entry).name not in self._averaged}
            events = [Delta(entry, sp.Integer(value)) for entry, value in labels.items() if entry not in held]
            if _terms_in(expr := sp.expand_log(expr, force=True)) > _MOST_TERMS:
                raise Unjudged("One of its expectations has too many terms.")
            result = np.zeros(len(states))
            for term in sp.Add.make_args(sp.expand(expr, force=True)):
                numbers, factors = sp.sift(sp.Mul.make_args(term), lambda f: not f.free_symbols, binary=True)
                parts = self._independent([*factors, *events])
                result += float(sp.Mul(*numbers)) * prod(of_product(part, held) for part in parts)
            if not np.isclose(result[0], result[-1], rtol=1e-9, atol=1e-9):
                raise Unjudged(_NO_VALUE)
            return float(result[0])

        return expect

    def _with_labels(self, state: State, held: Labels) -> State:
        state = dict(state)
        for entry, value in held.items():
            key = names_of(self._joint, self._arrays)[symbol_of(entry)]
            state[key] = np.array(state[key])
            state[key][tuple(int(j) - 1 for j in indices_of(entry))] = value - 1
        return state

    def _independent(self, factors: list[sp.Expr]) -> list[sp.Expr]:
        """The products over each factor of the approximation, and over each of its copies."""
        parts = defaultdict[Hashable, list[sp.Expr]](list)
        for factor in factors:
            if len(copies := {self._copy_of(entry) for entry in self._entries(factor)}) != 1:
                raise Unjudged(_NO_VALUE)
            parts[copies.pop()].append(factor)
        return [sp.Mul(*part) for part in parts.values()]

    def _entries(self, expr: sp.Expr) -> set[sp.Expr]:
        plain = {node.symbol for node in self._joint.nodes.values() if not node.indices}
        return expr.atoms(Entry) | (expr.free_symbols & plain)

    def _copy_of(self, entry: sp.Expr) -> Hashable:
        group = next(g for g in self._groups if symbol_of(entry) in (node.symbol for node in g.nodes))

        def is_apart(axis: tuple[Index, ...]) -> bool:
            kernels = (own.kernel for own in group.members)
            return len({j.size for j in axis}) == 1 and all(
                kernel.lag is None and j in kernel.copies for kernel, j in zip(kernels, axis, strict=True)
            )

        axes = zip(*(node.indices for node in group.nodes), strict=False)
        return group.name, *(j for j, axis in zip(indices_of(entry), axes, strict=False) if is_apart(axis))

    def _in_general(self, product: sp.Expr) -> tuple[sp.Expr, dict[Index, int]]:
        """With an index for each number, and those numbers. A chain's moments are of a row and the row before."""
        entries, indices = sorted(self._entries(product), key=sp.default_sort_key), dict[tuple[Any, int], Index]()
        chains = {own.node.symbol for group in self._groups for own in group.members if own.kernel.lag is not None}
        rows = {int(entry.args[1]) for entry in entries if symbol_of(entry) in chains}
        if rows and max(rows) - min(rows) > 1:
            raise Unjudged(_NO_VALUE)

        def index(size: sp.Expr, number: sp.Expr) -> sp.Expr:
            if size == self._joint.rows and rows and number < max(rows):
                return Before(index(size, number + 1))
            return indices.setdefault((size, int(number)), Index(size, sp.Integer(100 + len(indices))))

        general = {}
        for entry in filter(indices_of, entries):
            sizes = self._joint.nodes[entry.symbol.name].sizes
            general[entry] = entry.func(entry.symbol, *map(index, sizes, entry.indices))
        for event in sorted(product.atoms(Delta), key=sp.default_sort_key):
            label, value = sorted(event.args, key=lambda part: part.is_Integer)
            count = self._joint.nodes[symbol_of(label).name].space.high
            general[event] = Delta(label.xreplace(general), index(count, value))
        return product.xreplace(general), {own: number for (_, number), own in indices.items()}

    def _function(self, general: sp.Expr) -> tuple[Callable[[State], Any], tuple[Index, ...]]:
        if general not in self._functions:
            try:
                value = reduce(_expected, (own for group in self._groups for own in group.members), general)
            except NoExpectation:
                raise Unjudged(_NO_VALUE) from None
            derived = (step for group in self._groups for own in group.members for step in own.derived)
            new = [step for step in derived if isinstance(step, Define) and step not in self._swept]
            axes = free_indices(value)
            self._functions[general] = compiled_value(self._joint, self._arrays, new, value, axes), axes
        return self._functions[general]


def _expected(expr: sp.Expr, member: Conditional) -> sp.Expr:
    def cancels(term: Term) -> bool:
        factors = sp.Mul.make_args(term.parted([member.node.entry])[0])
        return len(factors) == 2 and set(map(type, factors)) == {Symmetric, InverseEntry}

    if expr == member.node.at(*indices_of(expr)) and member.node.space.simplex:  # No update needs it.
        return member.at(member.summaries()["mean"], expr)
    kept, others = sp.sift(terms_of(expr), cancels, binary=True)
    return total([*kept, Term(member.expect(total(others)))])


def _terms_in(expr: sp.Basic) -> float:
    """At most how many it has when it is multiplied out."""
    counts = [_terms_in(arg) for arg in expr.args] if not isinstance(expr, Entry) else []
    if expr.is_Pow and expr.exp.is_Rational:
        return min(counts[0], _MOST_TERMS + 1) ** min(max(float(abs(expr.exp)), 1), 20)
    if isinstance(expr, sp.Function):
        return 1 if max(counts) <= _MOST_TERMS else max(counts)
    return sum(counts) if expr.is_Add else min(prod(counts), _MOST_TERMS + 1)
