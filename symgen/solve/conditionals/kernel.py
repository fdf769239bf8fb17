"""The terms of the log-joint that depend on one copy of a variable."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Delta, Entry, Index, free_indices, fresh_index
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Space
from symgen.algebra.tensors import Before, LogStep, Term, flattened, indices_of, occurrences, total
from symgen.model.nodes import Node


@dataclass(frozen=True)
class Kernel:
    node: Node
    terms: tuple[Term, ...]
    copies: tuple[Index, ...]
    """The indices along which the entries are independent. No term sums over them."""
    block: tuple[Index, ...]
    """The indices along which they are coupled."""
    space: Space
    """The support, narrowed by the density's indicator functions."""
    lag: sp.Expr | None
    """On a chain, the typical entry of what stands for the variable a row earlier."""
    labels: dict[Index, sp.Expr]
    """The labels that it is conditional on, by the indices among `copies` that stand for them."""

    @property
    def entry(self) -> sp.Expr:
        return self.node.entry

    @property
    def variables(self) -> list[sp.Expr]:
        return [self.entry] if self.lag is None else [self.entry, self.lag]

    @cached_property
    def expr(self) -> sp.Expr:
        return total(self.terms)

    @property
    def axes(self) -> tuple[Index, ...]:
        """The variable's own indices, with those of the labels after its plates."""
        own = self.node.indices
        return (*own[: self.node.plates], *self.labels, *own[self.node.plates :])


def lag_of(node: Node) -> sp.Expr:
    return Entry(sp.Symbol(f"#previous_{node.name}", **node.symbol.assumptions0), *node.indices)


def with_lag(expr: sp.Expr, node: Node) -> sp.Expr:
    """z[i - 1] as a variable of its own, in row i."""
    earlier = [own for own in occurrences(expr, node.entry) if indices_of(own) and isinstance(own.args[1], Before)]
    return expr.xreplace({own: Entry(lag_of(node).symbol, own.args[1].args[0], *own.args[2:]) for own in earlier})


def sifted(terms: Iterable[Term], variables: Sequence[sp.Expr]) -> tuple[list[Term], list[Term]]:
    """The terms that hold the variables, and the others. A bracket is opened if it is the only factor that does."""
    holding, lacking = list[Term](), list[Term]()
    for term in terms:
        own, others = term.parted(variables)
        if own.is_Add:
            inside, outside = sifted(flattened(Term(part * others, term.summed) for part in own.args), variables)
            holding, lacking = holding + inside, lacking + outside
        else:
            (lacking if own == 1 else holding).append(term)
    return holding, lacking


def terms_holding(terms: Iterable[Term], variables: Sequence[sp.Expr]) -> list[Term]:
    return sifted(terms, variables)[0]


def kernel_of(terms: Iterable[Term], node: Node, labels: Sequence[Node] = ()) -> Kernel:
    own = [Term(with_lag(term.body, node), term.summed) for term in terms if holds(term.body, [node.entry])]
    lag = lag_of(node) if node.indices and any(holds(term.body, [lag_of(node)]) for term in own) else None
    variables = [node.entry] if lag is None else [node.entry, lag]
    own = terms_holding(own, variables)
    whole = len(node.indices) - 2 * node.space.definite
    free = [p for p in range(whole) if all(_is_one_copy(term, variables, p) for term in own)]
    local = list(flattened(_at_typical_copy(term, node, variables, free) for term in own))
    copies = tuple(node.indices[p] for p in free)
    picks = {entry for label in labels for term in local for entry in occurrences(term.body, label.entry)}
    spaces = {label.symbol: label.space for label in labels}
    indexed = {
        fresh_index(spaces[getattr(entry, "symbol", entry)].high): entry
        for entry in sorted(picks, key=sp.default_sort_key)
        if set(free_indices(entry)) <= set(copies)
    }
    local = [
        Term(term.body.xreplace({entry: index for index, entry in indexed.items()}), term.summed) for term in local
    ]
    block = tuple(index for index in node.indices if index not in copies)
    kernel = Kernel(node, tuple(local), (), block, node.space, lag, indexed)
    kernel = replace(kernel, copies=tuple(index for index in kernel.axes if index not in block))
    return kernel if block or lag is not None else _with_indicators_as_limits(kernel)


def _entries(term: Term, variables: Sequence[sp.Expr]) -> list[sp.Expr]:
    return [entry for variable in variables for entry in occurrences(term.body, variable)]


def _is_one_copy(term: Term, variables: Sequence[sp.Expr], position: int) -> bool:
    found = {entry.indices[position] for entry in _entries(term, variables)}
    return len(found) == 1 and set(free_indices(*found)) <= set(term.summed)


def _at_typical_copy(term: Term, node: Node, variables: Sequence[sp.Expr], positions: Sequence[int]) -> Term:
    """A term belongs to the copy that its indices pick, so a row weighs in by its indicator."""
    for position in positions:
        entries, typical = _entries(term, variables), node.indices[position]
        index = entries[0].indices[position]
        if index in term.summed:
            term = Term(term.body.xreplace({index: typical}), tuple(j for j in term.summed if j != index))
            continue
        moved = {e: e.func(e.symbol, *e.indices[:position], typical, *e.indices[position + 1 :]) for e in entries}
        body = term.body.xreplace(moved)
        if not (index.is_number or isinstance(index, Index)):
            body = body.xreplace({index: typical})
        term = Term(Delta(index, typical) * body, term.summed)
    return term


def _with_indicators_as_limits(kernel: Kernel) -> Kernel:
    space, kept, entry = kernel.space, [], kernel.entry
    for term in kernel.terms:
        log_step, weight = term.parted([entry])
        slope = derivative(log_step.args[0], entry) if isinstance(log_step, LogStep) and not term.summed else sp.S.Zero
        if not slope.is_number or slope == 0:
            kept.append(term)
            continue
        side = -1 if slope > 0 else 1
        end = -log_step.args[0].xreplace({entry: sp.S.Zero}) / slope
        end = end if weight.is_number else sp.Piecewise((end, weight > 0), (side * sp.oo, True))
        if not space.end(side).is_infinite:
            end = (sp.Min if side > 0 else sp.Max)(end, space.end(side), evaluate=False)
        space = space.with_end(side, end, False)
    return replace(kernel, terms=tuple(kept), space=space)
