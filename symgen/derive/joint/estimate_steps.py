"""The M-step of one parameter: its terms in the expected log-joint, their derivative, and its root."""

import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import InverseEntry, Term, partial, terms_of, total
from symgen.derive.joint.statement import whole
from symgen.infer.ascent import Ascent
from symgen.record.iteration import Define
from symgen.record.steps import Detail, Line, Step, line, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Partial
from symgen.solve.conditionals.base import Conditional
from symgen.solve.conditionals.gaussian import Gaussian

M_STEP = "The M-step"


def estimate_line(write: TensorWriter, ascent: Ascent, own: Conditional) -> Line | None:
    """The closed form, written out in full."""
    if not (peak := [step.value for step in own.peak() if isinstance(step, Define)]):
        return None
    inverted = {entry.symbol for entry in peak[0].atoms(InverseEntry)}
    values = {symbol_of(step.name): step.value for step in ascent.natural[own] if isinstance(step, Define)}
    write.expansions, value = {symbol: values[symbol] for symbol in inverted}, ascent.estimate(own, but=inverted)
    name, estimate = write.together(own.node.entry, value, axes=own.node.indices)
    write.expansions = {}
    return line(write.hat(name, own.node.name), "=", estimate)


def estimate_steps(
    write: TensorWriter, own: Conditional, terms: sp.Expr, estimate: Line | None, objective: sp.Expr
) -> tuple[list[Step], Line]:
    """Also the equation that the estimate solves. `terms` are those of the objective that hold the parameter."""
    node, rule = own.node, f"estimate:{own.node.name}"
    slope = total(Term(partial(term.body, node.entry), term.summed) for term in terms_of(terms))
    name, derivative = write.together(node.entry, slope, axes=node.indices)
    zero = sp.ZeroMatrix(*name.shape) if name.is_Matrix else sp.S.Zero
    subject = whole(write, node)
    if node.space.simplex:
        multiplier = sp.Symbol(write.names.kept("multiplier", "lambda", "eta", "xi"))
        equation = line(Partial(objective, name), "=", derivative, "=", multiplier)
        reason = say("The entries of {} sum to one, so each derivative equals a Lagrange multiplier:", subject)
        closing = "So the entries are in proportion to their expected counts, and the constraint gives the total:"
    else:
        equation = line(Partial(objective, name), "=", derivative, "=", zero)
        reason = say("Set the derivative in {} to zero:", subject)
        closing = (
            "This is linear in it, and the objective is concave, so the maximum is"
            if isinstance(own, Gaussian)
            else "Its one root is the maximum:"
        )
    if estimate is None:
        how = "This has no closed form, so Newton's method solves it from the current value."
        return [Step(M_STEP, rule, reason, (equation,), detail=Detail.BRIEF), Step(M_STEP, "newton", (how,))], equation
    return [Step(M_STEP, "stationary", reason, (equation,)), result_step(M_STEP, rule, closing, [estimate])], equation
