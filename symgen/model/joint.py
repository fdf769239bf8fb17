"""A model's log-joint density: each family's logarithm, with the arguments of its draw put in."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import sympy as sp

from symgen.algebra.indexed import Entry, substituted
from symgen.algebra.integrals.gaussian import LOG_TWO_PI
from symgen.algebra.nodes import holds
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Real
from symgen.algebra.tensors import Before, LogStep, Term, flattened, occurrences, terms_of, total
from symgen.model.density import DrawDensity
from symgen.model.draws import Draw, renamed
from symgen.model.graph import Graph
from symgen.model.nodes import Node, Nodes, in_numbers, is_entrywise, new_node

FIRST, LATER = (sp.Symbol(name, nonnegative=True) for name in ("#first", "#later"))
"""Arrays over the rows: 1 in a sequence's first row and 0 elsewhere, and the reverse."""


@dataclass(frozen=True)
class DrawFactor:
    """One draw's part of the joint density."""

    node: Node
    draw: Draw
    terms: tuple[Term, ...]
    """Of its logarithm, summed over all the copies."""
    margins: Mapping[str, sp.Expr]
    """By what they say: what must not be negative for the arguments to be in their spaces, where that is not proved."""
    constraints: Mapping[str, sp.Expr]
    """Likewise, what must be zero for the variable to be in its family's support."""


@dataclass(frozen=True)
class Joint:
    graph: Graph
    nodes: Nodes
    factors: tuple[DrawFactor, ...]
    signs: Signs
    seen: Mapping[str, sp.Expr] = field(default_factory=dict)
    """Where data may have gaps, by variable: an array that is 0 where its factor is left out."""
    imputed: Mapping[str, tuple[sp.Expr, Node]] = field(default_factory=dict)
    """Likewise: an array that is 1 where a value is latent, and that latent variable."""
    formula: tuple[Term, ...] = ()
    """The terms that come from no draw, as an energy's do."""

    @property
    def rows(self) -> sp.Expr:
        return self.nodes.rows

    @cached_property
    def sizes(self) -> list[sp.Symbol]:
        counts = [node.space.high for node in self.nodes.values() if node.space.categorical]
        lengths = {size for node in self.nodes.values() for size in node.sizes}.union(counts)
        return sorted((size for size in lengths if size.is_Symbol), key=str)

    @cached_property
    def terms(self) -> list[Term]:
        return [*self.formula, *(term for factor in self.factors for term in factor.terms)]

    @cached_property
    def log_density(self) -> sp.Expr:
        return total(self.terms)

    @cached_property
    def is_chain(self) -> bool:
        return any(term.body.has(LATER, Before) for term in self.terms)

    def having(self, *roles: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.role in roles]

    def is_local(self, node: Node) -> bool:
        """Whether new rows bring new copies: it is per row, or on a plate that only a covariate indexes."""
        labels = {own.space.high: own.role for own in self.having("given", "latent", "data") if own.space.categorical}
        return node.role == "latent" and (node.plate == self.rows or labels.get(node.plate) == "given")

    def with_gaps(self, imputing: bool) -> "Joint":
        """A missing value on which nothing depends integrates to one, so its factor just goes. With `imputing`, any
        other real one, or a part of a vector that is drawn whole, becomes a latent variable."""
        factors, seen, wanted = [], {}, []
        for factor in self.factors:
            node = factor.node
            if node.role == "data":
                indices = node.indices if is_entrywise(factor.draw) else node.indices[:1]
                if self._is_leaf(factor):
                    seen[node.name] = Entry(sp.Symbol(f"#seen_{node.name}", nonnegative=True), *indices)
                    factor = factor_of(factor.draw, self.nodes, self.signs, seen[node.name])
                if imputing and node.space == Real and (node.name not in seen or indices != node.indices):
                    wanted.append(factor)
            factors.append(factor)
        return reduce(Joint._imputing, wanted, replace(self, factors=tuple(factors), seen=seen))

    def _is_leaf(self, factor: DrawFactor) -> bool:
        entry = factor.node.entry
        others = (term for other in self.factors if other is not factor for term in other.terms)
        is_lagged = any(own.has(Before) for term in factor.terms for own in occurrences(term.body, entry))
        return not is_lagged and not any(holds(term.body, [entry]) for term in others)

    def _imputing(self, factor: DrawFactor) -> "Joint":
        """In a gap, the value is the one filled in plus a latent offset. Elsewhere the offset is a standard normal
        that nothing holds, and so integrates to one."""
        node, nodes = factor.node, copy(self.nodes)
        public = renamed(node.public, "", f"#offset_{node.name}")
        nodes[public.name] = offset = new_node(public, "latent", [self.rows], Real)
        gap = Entry(sp.Symbol(f"#gap_{node.name}", nonnegative=True), *node.indices)
        values = {node.entry: node.entry + gap * offset.entry}
        factors = [
            replace(own, terms=tuple(Term(substituted(term.body, values), term.summed) for term in own.terms))
            for own in self.factors
        ]
        idle = (Term(-(1 - gap) * part / 2, node.indices) for part in (offset.entry**2, LOG_TWO_PI))
        factors.append(DrawFactor(offset, factor.draw, tuple(terms_of(total(idle))), {}, {}))
        return replace(self, nodes=nodes, factors=tuple(factors), imputed={**self.imputed, node.name: (gap, offset)})


def joint_of(graph: Graph) -> Joint:
    nodes, factors = Nodes(graph), []
    for own in graph.draws:  # Each draw settles its variable's support.
        factors.append(factor_of(own, nodes, signs_of(nodes)))
    return Joint(graph, nodes, tuple(factors), signs_of(nodes))


def signs_of(nodes: Nodes) -> Signs:
    plain = (node for node in nodes.values() if not (node.space.definite or node.space.categorical))
    return Signs({node.entry: in_numbers(node.space) for node in plain})


def factor_of(own: Draw, nodes: Nodes, signs: Signs, switch: sp.Expr = sp.S.One) -> DrawFactor:
    node = nodes[own.name]
    summed = node.indices if is_entrywise(own) else node.indices[: node.plates]
    cases = [(own.arguments, sp.S.One)]
    if own.first is not None:
        cases = [(own.first, Entry(FIRST, node.indices[0])), (own.arguments, Entry(LATER, node.indices[0]))]
    terms: list[Term] = []
    margins: dict[str, sp.Expr] = {}
    for arguments, case in cases:
        density = DrawDensity(own, arguments, nodes, signs)
        log_density = density.log_density()
        for words, margin in density.margins().items():
            if holds(margin, [other.entry for other in nodes.values() if other.role == "latent"]):
                log_density += total([Term(LogStep(margin), density.own_indices(margin))])
            else:
                margins[words] = case * margin
        nodes[own.name], log_steps = density.support()
        pieces = flattened([Term(log_density + log_steps, summed)], lambda bracket: bracket.has(sp.log, LogStep))
        terms += [term.times(case * switch) for term in pieces]
    # Fresh indices, so that a typical copy's own can be told from them.
    return DrawFactor(nodes[own.name], own, tuple(flattened([Term(total(terms))])), margins, density.constraints())
