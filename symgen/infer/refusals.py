"""Why an algorithm does not apply: the variable, the term that blocks it, and what would work."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.nodes import holds, size
from symgen.algebra.plain import plain
from symgen.algebra.tensors import Term, Wall, total
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.arrays import Arrays
from symgen.runtime.errors import SymgenError, listed
from symgen.solve.conditionals.base import Setting
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.gaussian import is_smooth
from symgen.solve.conditionals.kernel import kernel_of
from symgen.solve.conditionals.split import with_sums_split


def _shown(term: Term) -> str:
    return plain(term.body.as_coeff_Mul()[1])


def _blocking(node: Node, terms: list[Term], setting: Setting) -> Term:
    """The term without which a closed form is found, or else the longest."""
    own = sorted((term for term in terms if holds(term.body, [node.entry])), key=lambda term: -size(term.body))
    trial = Setting(setting.joint, Arrays(setting.joint))
    return next((term for term in own if conditional([t for t in own if t is not term], node, trial)), own[0])


def _sampler(joint: Joint) -> str:
    params = [node.name for node in joint.having("params")]
    return "sg.gibbs" + (f", with a prior on {listed(params)}" if params else "")


def no_conditional(kind: str, nodes: Sequence[Node], terms: list[Term], setting: Setting) -> SymgenError:
    joint, names = setting.joint, listed([node.name for node in nodes])
    trial = Setting(joint, Arrays(joint))
    split = with_sums_split(terms, trial)[0]
    stuck = [node for node in joint.having("latent") if conditional(split, node, trial) is None]
    node = next((node for node in nodes if node in stuck), None)
    if kind != "gibbs" and node is None:
        own = [t for t in terms if sum(holds(t.body, [other.entry]) for other in nodes) > 1]
        term = max(own, key=lambda t: size(t.body)) if own else _blocking(nodes[0], terms, setting)
        what = f"EM needs the exact posterior of {names}, and" if kind == "em" else f"{names} have no joint factor:"
        remedy = (
            "Leave them out of together" if kind != "em" else f"Use {_sampler(joint) if stuck else 'sg.variational'}"
        )
        return SymgenError(f"{what} the term {_shown(term)} couples them so that it has no closed form. {remedy}.")
    node = node or nodes[0]
    kernel, term = kernel_of(split, node), _blocking(node, split, setting)
    if node.space.simplex or node.space.definite:
        return SymgenError(
            f"The conditional of {node.name} has no closed form, because of the term {_shown(term)}, and a variable in "
            f"{node.space} needs one. Give it a conjugate prior, or build it from variables that are real."
        )
    how = "from row to row" if kernel.lag is not None else "to each other"
    if len(kernel.block) > 1 and is_smooth(kernel.expr, [node.entry]):
        how += " along both axes, which would take a Kronecker product"
    return SymgenError(
        f"The conditional of {node.name} has no closed form: the term {_shown(term)} couples its entries {how}, so "
        f"quadrature does not serve. Neither sg.em nor sg.variational applies. Use {_sampler(joint)}."
    )


def no_expectation(kind: str, expr: sp.Expr) -> SymgenError:
    return SymgenError(
        f"sg.{kind} finds no expectation of {plain(expr)}. Give each parameter a prior, and use sg.gibbs."
    )


def no_maximiser(node: Node, terms: list[Term]) -> SymgenError:
    own = [term for term in terms if holds(term.body, [node.entry])]
    rough = [term for term in own if not is_smooth(term.body, [node.entry])]
    cause = "it is not smooth there" if rough else f"a parameter in {node.space} needs a closed form"
    term = (rough or sorted(own, key=lambda term: -size(term.body)))[0]
    return SymgenError(
        f"No M-step was found for {node.name}: the term {_shown(term)} holds it, and {cause}. Make it a constant in "
        "known, or give it a prior and use sg.gibbs."
    )


def require_fixed_supports(kind: str, joint: Joint) -> None:
    unknowns = [node for node in joint.nodes.values() if node.is_unknown]
    for wall in sorted(total(joint.terms).atoms(Wall), key=sp.default_sort_key):
        inside = [node for node in unknowns if holds(wall, [node.entry])]
        if len(inside) > 1 or inside[:1] and inside[0].role == "params":
            raise SymgenError(
                f"The model needs {plain(wall.args[0])} >= 0, an end that moves with "
                f"{listed([node.name for node in inside])}. sg.{kind} cannot move an end across the points that have "
                f"weight. Use {_sampler(joint)}, or a link that keeps the argument in its space."
            )
