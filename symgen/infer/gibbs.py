"""Gibbs sampling: draw each variable from its conditional, in turn."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from symgen.algebra.indexed import Over
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Part, holds, outermost
from symgen.algebra.signs import Signs
from symgen.algebra.tensors import Term, flattened, terms_of, total
from symgen.infer.refusals import no_closed_form
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Iteration, Update
from symgen.runtime.errors import SymgenError, listed
from symgen.solve.conditionals.base import Conditional, Setting
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.kernel import kernel_of, sifted
from symgen.solve.conditionals.split import Split, with_sums_split


@dataclass(frozen=True)
class Sampler:
    setting: Setting
    terms: list[Term]
    splits: list[Split]
    conditionals: dict[str, Conditional]
    """The full conditionals."""
    marginals: dict[str, sp.Expr]
    """For each variable that is integrated out while its parents are drawn: what its terms then come to in a row."""
    collapsed: dict[str, Conditional]
    """Those parents' conditionals."""
    collapsed_terms: list[Term]

    @cached_property
    def order(self) -> list[Conditional]:
        """Global before local, and locations first. What was integrated out is redrawn last."""
        joint = self.setting.joint
        own = [self.collapsed.get(name, full) for name, full in self.conditionals.items()]
        return sorted(
            own, key=lambda c: (c.node.name in self.marginals, c.node.plate == joint.rows, not isinstance(c, Gaussian))
        )

    @cached_property
    def iteration(self) -> Iteration:
        splits = [
            Update("split", "Split each count among the terms of its sum.", (s.normalise, *s.draw()))
            for s in self.splits
        ]
        updates = [
            Update(
                own.node.name,
                f"Draw {own.node.name} from its conditional.",
                (*own.natural, *own.derived, *own.draw()),
                (own.node,),
            )
            for own in self.order
        ]
        return Iteration("gibbs", tuple(splits), None, tuple(updates))


def sampler_of(joint: Joint) -> Sampler:
    if params := [node.name for node in joint.having("params")]:
        raise SymgenError(
            f"Gibbs sampling needs a prior for every unknown, and {listed(params)} {'are' if params[1:] else 'is'} in "
            "params. Draw each from a prior, or move it to known. To estimate it, use sg.em or sg.variational."
        )
    setting = Setting(joint, ArrayNames(joint), sampled=True)
    terms, splits = with_sums_split(joint.terms, setting)
    conditionals = {node.name: _required(terms, node, setting) for node in joint.having("latent")}
    marginals, left, parents = {}, terms, list[Node]()
    for node in joint.having("latent"):
        own = _parents(node, joint)
        if own and not (splits or joint.imputed) and (marginal := _integrated_out(node, left, joint)) is not None:
            marginals[node.name], parents = marginal, parents + own
            others = sifted(left, [node.entry])[1]
            # The terms of its own factor that lack it stay, and cancel against the integral's.
            left = terms_of(total([*others, *flattened([Term(marginal, node.indices)], lambda part: part.has(sp.log))]))
    collapsed = {node.name: _required(left, node, setting) for node in dict.fromkeys(parents)}
    return Sampler(setting, terms, splits, conditionals, marginals, collapsed, left)


def _required(terms: list[Term], node: Node, setting: Setting) -> Conditional:
    if (found := conditional(terms, node, setting)) is None:
        raise no_closed_form(node, terms, setting)
    return found


def _parents(node: Node, joint: Joint) -> list[Node]:
    """Of a per-row number on which only data depend, if they are all global numbers, which slices serve at worst."""
    (own,) = (factor for factor in joint.factors if factor.node.name == node.name)
    children = [f for f in joint.factors if f is not own and any(holds(term.body, [node.entry]) for term in f.terms)]
    if node.sizes != (joint.rows,) or joint.is_chain or any(child.node.role != "data" for child in children):
        return []
    terms = [term for factor in (own, *children) for term in factor.terms]
    others = [o for o in joint.having("latent") if o.name != node.name and any(holds(t.body, [o.entry]) for t in terms)]
    return others if all(other.plate != joint.rows and not other.space.discrete for other in others) else []


def _integrated_out(node: Node, terms: list[Term], joint: Joint) -> sp.Expr | None:
    """The log-integral of a row's terms over the variable, where an identity gives it."""
    kernel = kernel_of(terms, node)
    if kernel.space != node.space or node.space.discrete or node.space.free_symbols:
        return None
    (own,) = (factor for factor in joint.factors if factor.node.name == node.name)
    prior = kernel_of(own.terms, node).expr
    rest = total([*kernel.terms, Term(-prior)])
    # The identities are for plain numbers, so each entry or sum stands in as one.
    parts = outermost(sp.Tuple(prior, rest), lambda part: isinstance(part, Part | Over))
    if any(holds(part, [node.entry]) and part != node.entry for part in parts):
        return None
    masks = {part: sp.Dummy(real=True, positive=joint.signs.strictly(part) or None) for part in parts}
    x, signs = masks[node.entry], Signs({masks[node.entry]: node.space})
    integrand = integrand_of(prior.xreplace(masks), x, node.space, signs)
    if integrand is None or (found := integrand.log_expectation(rest.xreplace(masks))) is None:
        return None
    return expand_logs(found.value + integrand.log_value, signs).xreplace({mask: part for part, mask in masks.items()})
