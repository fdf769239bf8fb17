"""Why an algorithm does not apply: the variable, the term that blocks it, and what would work."""

from collections.abc import Callable, Iterable, Sequence

import sympy as sp

from symgen.algebra.indexed import Holds, Index, free_indices
from symgen.algebra.nodes import holds, size
from symgen.algebra.plain import plain
from symgen.algebra.spaces import Real
from symgen.algebra.tensors import LogStep, Term, total
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.arrays import ArrayNames
from symgen.runtime.errors import SymgenError, listed
from symgen.solve.conditionals.base import Setting
from symgen.solve.conditionals.conditional import conditional
from symgen.solve.conditionals.gaussian import is_smooth, may_be_polynomial
from symgen.solve.conditionals.kernel import kernel_of, terms_holding
from symgen.solve.conditionals.split import with_sums_split


def _shown(term: Term) -> str:
    body = term.body.as_coeff_Mul()[1]
    return plain(body.xreplace({index: Index(index.size, sp.S(k)) for k, index in enumerate(free_indices(body))}))


def _longest(terms: Iterable[Term]) -> Term:
    return max(terms, key=lambda term: size(term.body))


def _sampler(joint: Joint) -> str:
    params = [node.name for node in joint.having("params")]
    return "sg.gibbs" + (f", with a prior on {listed(params)}" if params else "")


def no_conditional(
    kind: str, nodes: Sequence[Node], terms: list[Term], setting: Setting, has_mean_field: Callable[[], bool]
) -> SymgenError:
    """For a variable, or a group of them, that has no factor."""
    joint, names = setting.joint, listed([node.name for node in nodes])
    trial = Setting(joint, ArrayNames(joint))
    split = with_sums_split(terms, trial)[0]
    if stuck := next((node for node in nodes if conditional(split, node, trial) is None), None):
        return no_closed_form(stuck, split, trial)
    held = [term for term in terms if holds(term.body, [node.entry for node in nodes])]
    coupling = [term for term in held if sum(holds(term.body, [node.entry]) for node in nodes) > 1]
    cause = f"the term {_shown(_longest(coupling or held))} leaves it no closed form"
    if kind != "em":
        return SymgenError(f"{names} have no joint factor, as {cause}. Leave them out of together.")
    remedy = "sg.variational" if has_mean_field() else _sampler(joint)
    return SymgenError(f"EM needs the exact posterior of {names}, and {cause}. Use {remedy}.")


def no_closed_form(node: Node, terms: list[Term], setting: Setting) -> SymgenError:
    """For one variable, whose conditional no numerical method serves either."""
    kernel, own = kernel_of(terms, node), terms_holding(terms, [node.entry])
    opening, remedy = f"The conditional of {node.name} has no closed form", f"Use {_sampler(setting.joint)}."
    if node.space.simplex or node.space.definite:
        others = (term for term in own if conditional([t for t in own if t is not term], node, setting))
        return SymgenError(
            f"{opening}, because of the term {_shown(next(others, _longest(own)))}, and a variable in {node.space} "
            "needs one. Give it a conjugate prior, or build it from variables that are real."
        )
    if not kernel.block and kernel.lag is None:
        step = _shown(_longest([term for term in own if term.body.has(LogStep, Holds)] or own))
        return SymgenError(f"{opening}, and quadrature does not serve across the steps of {step}. {remedy}")
    coupling = _shown(_longest([term for term in own if _couples(term, node)] or own))
    if awkward := [term for term in own if not may_be_polynomial(term.body, [node.entry])]:
        cause = f"the term {_shown(_longest(awkward))} is not quadratic in it"
    elif node.space != Real:
        cause = f"it lies in {node.space}"
    else:
        cause = "its precision would be a sum of Kronecker products" if kernel.block[1:] else "it is not Gaussian"
    return SymgenError(
        f"{opening}, as {cause}. The term {coupling} couples its entries, so quadrature does not serve, and neither "
        f"sg.em nor sg.variational applies. {remedy}"
    )


def _couples(term: Term, node: Node) -> bool:
    kernel = kernel_of([term], node)
    return bool(kernel.block) or kernel.lag is not None


def no_expectation(kind: str, term: Term, joint: Joint) -> SymgenError:
    return SymgenError(
        f"sg.{kind} needs the expectation of the term {_shown(term)}, which has no closed form, and holds too many "
        f"latent values for quadrature. Use {_sampler(joint)}."
    )


def no_maximiser(node: Node, terms: list[Term]) -> SymgenError:
    own = [term for term in terms if holds(term.body, [node.entry])]
    rough = [term for term in own if not is_smooth(term.body, [node.entry])]
    cause = "it is not smooth there" if rough else f"a parameter in {node.space} needs a closed form"
    term = _longest(rough or own)
    return SymgenError(
        f"No M-step was found for {node.name}: the term {_shown(term)} holds it, and {cause}. Make it a constant in "
        "known, or give it a prior and use sg.gibbs."
    )


def require_fixed_supports(kind: str, joint: Joint) -> None:
    unknowns = [node for node in joint.nodes.values() if node.is_unknown]
    for log_step in sorted(total(joint.terms).atoms(LogStep), key=sp.default_sort_key):
        inside = [node for node in unknowns if holds(log_step, [node.entry])]
        if inside[1:] or any(node.role == "params" for node in inside):
            raise SymgenError(
                f"The model needs {plain(log_step.args[0])} >= 0, an end that moves with "
                f"{listed([node.name for node in inside])}. sg.{kind} cannot move an end across the points that have "
                f"weight. Use {_sampler(joint)}, or a link that keeps the argument in its space."
            )
