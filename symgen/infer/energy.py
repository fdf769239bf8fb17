"""Sums of exp(-energy) over some of its variables, the gradients of their logarithms, and Gibbs steps.

The gradient of such a logarithm is the expectation of minus the energy's. Over the latent variables the sum gives the
free energy and the data's side of the score, and over all the variables the normaliser and the model's side.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Term, partial, terms_of, terms_over, total
from symgen.infer.factorised import Group, expectation, group_of, integrated, interact
from symgen.model.energy import Energy, is_finite
from symgen.model.nodes import Node
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Statement
from symgen.solve.conditionals.base import Conditional, NoExpectation, Setting
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.kernel import kernel_of, sifted
from symgen.solve.conditionals.two_valued import TwoValued, log_odds_given_the_rest


@dataclass(frozen=True)
class Summation:
    """The groups are summed in closed form, at each of the listed variables' joint values."""

    groups: tuple[Group, ...]
    listed: tuple[Node, ...]
    log_mass: sp.Expr
    """Over the groups, and added up over the rows."""
    gradients: dict[str, sp.Expr]
    """Of that, by parameter."""

    @property
    def members(self) -> list[Conditional]:
        return [member for group in self.groups for member in group.members]

    @property
    def statements(self) -> list[Statement]:
        return [step for own in self.members for step in (*own.natural, *own.derived)]


class EnergySolution:
    def __init__(self, energy: Energy) -> None:
        self.energy, self.joint = energy, energy.joint
        self.setting = Setting(self.joint, ArrayNames(self.joint), preferred=(TwoValued,))
        self.params, self.random = self.joint.having("params"), self.joint.having("data", "latent")
        self._closed: dict[str, Conditional | None] = {}
        self.statistics = self.gradients_of(self.joint.terms)
        """Minus the energy's gradient, added up over the rows."""
        self.prior_gradients = self.gradients_of(energy.log_prior)
        self.clamped = self._summations(self.joint.having("latent"))
        self.free = self._summations(self.random)

    def gradients_of(self, terms: Sequence[Term]) -> dict[str, sp.Expr]:
        return {v.name: total(Term(partial(t.body, v.entry), t.summed) for t in terms) for v in self.params}

    @property
    def is_concave(self) -> bool:
        """An energy that is linear in its parameters makes an exponential family."""
        is_linear = not holds(sp.Tuple(*self.statistics.values()), [node.entry for node in self.params])
        return is_linear and not self.energy.latent

    @cached_property
    def conditionals(self) -> dict[str, Conditional | None]:
        """Of each variable given the others. None where its entries are coupled and are drawn one at a time."""
        sampled = Setting(self.joint, self.setting.arrays, sampled=True)
        found = {}
        for node in self.random:
            is_by_site = is_finite(node.space) and not self.joint.is_chain
            own = self._closed_form(node)
            found[node.name] = own if is_by_site or (own and own.name != "numerical") else None
            if not (found[node.name] or is_by_site):
                found[node.name] = conditional(self.joint.terms, node, sampled)
        return found

    @cached_property
    def log_odds(self) -> dict[str, sp.Expr]:
        """For variables that are drawn an entry at a time: of the typical entry, given all the others."""
        coupled = (node for node in self.random if not self.conditionals[node.name])
        found = {node.name: log_odds_given_the_rest(kernel_of(self.joint.terms, node)) for node in coupled}
        return {name: odds for name, odds in found.items() if odds is not None}

    def _closed_form(self, node: Node) -> Conditional | None:
        if node.name not in self._closed:
            self._closed[node.name] = conditional(self.joint.terms, node, self.setting)
        return self._closed[node.name]

    def _summations(self, nodes: Sequence[Node]) -> list[Summation]:
        """Which is cheapest depends on the sizes. Variables that do not interact are summed side by side."""
        finite, others = sp.sift(nodes, lambda node: is_finite(node.space), binary=True)
        if self.joint.is_chain:  # Its rows cannot be listed one at a time.
            finite, others = [], list(nodes)
        first: list[Group] = []
        if others:
            alone = None if others[1:] else self._closed_form(others[0])
            if (group := Group((alone,)) if alone else group_of(others, self.joint.terms, self.setting)) is None:
                return []
            first = [group]
        seeds = [node for node in finite if node.indices[1:]] or finite[:1]
        choices = dict.fromkeys(self._apart(others, [seed, *finite]) for seed in seeds)
        found = [self._summation([*first, *map(self._group, own)], finite) for own in choices if own]
        return [own for own in found if own] or [own for own in [self._summation(first, finite)] if own]

    def _group(self, node: Node) -> Group:
        assert (own := self._closed_form(node))
        return Group((own,))

    def _apart(self, summed: Sequence[Node], nodes: Sequence[Node]) -> tuple[Node, ...]:
        """Those with a closed form, as far as none interacts with an earlier one."""
        kept = list(summed)
        for node in nodes:
            is_apart = not any(self._interact(node, other) for other in kept)
            kept += [node] if node not in kept and is_apart and self._closed_form(node) else []
        return tuple(node for node in self.random if node in kept[len(summed) :])

    def _interact(self, node: Node, other: Node) -> bool:
        return interact(sifted(self.joint.terms, [node.entry])[0], [node.entry], [other.entry])

    def _summation(self, groups: Sequence[Group], finite: Sequence[Node]) -> Summation | None:
        terms = self.joint.terms
        try:
            for group in groups:
                terms = _summed_out(group.with_inner_integrated(terms), group.members[-1])
            gradients = {name: expectation(own, groups) for name, own in self.statistics.items()}
        except NoExpectation:
            return None
        closed = [node.name for group in groups for node in group.nodes]
        return Summation(tuple(groups), tuple(v for v in finite if v.name not in closed), total(terms), gradients)


def _summed_out(terms: list[Term], own: Conditional) -> list[Term]:
    if (log_mass := own.log_mass) is None:
        return integrated(terms, own)
    return [*sifted(terms, [own.node.entry])[1], *terms_of(total([Term(log_mass, own.kernel.copies)]))]


def by_row(expr: sp.Expr, node: Node) -> sp.Expr:
    """The typical row's part of a sum over the rows. `node` is any variable that is by row."""
    row, parts = node.indices[0], []
    for body, summed in terms_over(expr, row.size):
        own = next((index for index in summed if index.size == row.size), None)
        rest = tuple(index for index in summed if index != own)
        parts.append(Term(body / row.size if own is None else body.xreplace({own: row}), rest))
    return total(parts)
