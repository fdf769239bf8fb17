"""Drawing from a model itself: each variable from the conditional that its own factor gives, parents first."""

from dataclasses import replace

from symgen.algebra.nodes import holds
from symgen.algebra.tensors import Term, total
from symgen.model.joint import Joint
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Run, Statement
from symgen.solve.conditionals.base import Setting
from symgen.solve.conditionals.conditional import conditional

_POINTS_FOR_DRAWS = 512


def ancestral_draws(joint: Joint, arrays: ArrayNames) -> dict[str, tuple[Statement, ...] | str]:
    """By variable: its statements, or why there are none."""
    found: dict[str, tuple[Statement, ...] | str] = {}
    likelihood_terms = [own.name for own in joint.graph.draws if not own.family.normalised]
    for k, factor in enumerate(joint.factors):
        node, terms = factor.node, [Term(total(factor.terms))]
        if feedback := [
            other.node.name for other in joint.factors[k + 1 :] if holds(terms[0].body, [other.node.entry])
        ]:
            found[node.name] = f"it and {feedback[0]} feed back into each other from row to row"
        elif node.name in likelihood_terms:
            found[node.name] = "its family is a likelihood term, with normalised=False"
        elif factor.constraints or (own := conditional(factor.terms, node, Setting(joint, arrays))) is None:
            found[node.name] = "its family gives no way to draw its entries"
        else:
            steps = (*own.natural, *own.derived, *own.draw())
            found[node.name] = tuple(map(with_finer_rule, steps))
    return found


def with_finer_rule(step: Statement) -> Statement:
    if isinstance(step, Run) and step.routine == "quadrature_rule":
        return replace(step, inputs=(*step.inputs[:-1], _POINTS_FOR_DRAWS))
    return step
