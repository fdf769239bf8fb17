"""A distribution over the latent variables as a product of factors, each the conditional of a variable or a group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice, permutations

import sympy as sp

from symgen.algebra.indexed import Delta, fresh_index
from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Term, at_indices, terms_of, total
from symgen.model.nodes import Node
from symgen.record.iteration import Define, Statement
from symgen.solve.conditionals.base import Conditional, NoExpectation, Setting
from symgen.solve.conditionals.chains import GaussianChain
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.labels import Enumerated

_MOST_ORDERS = 24


@dataclass(frozen=True)
class Group:
    """Each member is conditional on the later ones, and has the earlier ones integrated out."""

    members: tuple[Conditional, ...]

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(member.node for member in self.members)

    @property
    def variables(self) -> list[sp.Expr]:
        return [node.entry for node in self.nodes]

    @property
    def name(self) -> str:
        return ", ".join(node.name for node in self.nodes)

    def expect(self, expr: sp.Expr) -> sp.Expr:
        return reduce(lambda own, member: member.expect(own), self.members, expr)

    def with_inner_integrated(self, terms: list[Term]) -> list[Term]:
        return reduce(integrated, self.members[:-1], terms)

    def draw(self) -> list[Statement]:
        return [statement for member in reversed(self.members) for statement in member.draw()]

    def summaries(self, member: Conditional, into: list[Statement]) -> dict[str, sp.Expr]:
        """A member's marginal moments, by the laws of total expectation and total variance."""
        outer, node, found = Group(self.members[self.members.index(member) + 1 :]), member.node, {}
        given = member.summaries()

        def define(kind: str, value: sp.Expr, *extra: sp.Expr) -> sp.Expr:
            found[kind] = member.array(f"fitted_{kind}", (*node.indices, *extra))
            into.append(Define(found[kind], value))
            return found[kind]

        if "probabilities" in given:
            assert isinstance(member, Enumerated)
            define("probabilities", outer.expect(given["probabilities"]), member.index)
            return found
        miss = given["mean"] - define("mean", outer.expect(given["mean"]))
        is_marginal = not holds(given["mean"], outer.variables)
        define("variance", outer.expect(given["variance"] + (0 if is_marginal else miss**2)))
        if node.is_vector:
            own, other = node.indices[-1], fresh_index(node.sizes[-1])
            spread = 0 if is_marginal else miss * at_indices(miss, [own], [other])
            define(
                "covariance", outer.expect(total([Term(_covariance(member, given["variance"], other) + spread)])), other
            )
        return found


def _covariance(member: Conditional, variance: sp.Expr, other: sp.Expr) -> sp.Expr:
    """Of the entries of one copy of a vector."""
    own = member.node.indices[-1]
    if isinstance(member, GaussianChain):
        return member.covariance.xreplace({member.axis[1]: other})
    if isinstance(member, Gaussian) and own in member.kernel.block:
        return member.given_labels(member.covariance).xreplace({member.primed[-1]: other})
    return Delta(own, other) * variance


def integrated(terms: list[Term], member: Conditional) -> list[Term]:
    """log of the integral = E[log integrand] + entropy, under the integrand's own conditional."""
    own, others = sp.sift(terms, lambda term: holds(term.body, [member.node.entry]), binary=True)
    return [*others, *terms_of(member.expect(total(own)) + member.entropy)]


def group_of(nodes: Sequence[Node], terms: list[Term], setting: Setting) -> Group | None:
    """In the first order of elimination that works. Variables with the most copies go first, and labels last."""
    rows = setting.joint.rows

    def turn(node: Node) -> tuple[int, ...]:
        is_scale = node.space.low != -sp.oo or node.space.definite
        return node.space.discrete, node.plate != rows, not node.plates, is_scale, -nodes.index(node)

    usual = sorted(nodes, key=turn)
    for order in islice(permutations(usual), _MOST_ORDERS):
        taken, members, left = set(setting.arrays.taken), [], terms
        try:
            for k, node in enumerate(order):
                if (member := conditional(left, node, Setting(setting.joint, setting.arrays, order[k + 1 :]))) is None:
                    break
                members.append(member)
                left = integrated(left, member) if order[k + 1 :] else left
            else:
                return Group(tuple(members))
        except NoExpectation:
            pass
        setting.arrays.taken = taken
    return None


def expectation(expr: sp.Expr, groups: Iterable[Group]) -> sp.Expr:
    """Labels go first, as they are indices of the other variables."""
    ordered = sorted(groups, key=lambda group: not all(node.space.categorical for node in group.nodes))
    return reduce(lambda own, group: group.expect(own), ordered, expr)


def interact(terms: Iterable[Term], one: Sequence[sp.Expr], other: Sequence[sp.Expr]) -> bool:
    return any(holds(term.body, one) and holds(term.body, other) for term in terms)
