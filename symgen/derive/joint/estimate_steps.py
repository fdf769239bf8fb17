"""The M-step of one parameter: its terms in the expected log-joint, their derivative, and its root."""

import sympy as sp

from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.tensors import InverseEntry, LogDet, Term, partial, terms_of, total
from symgen.derive.joint.symbols import copy_of, whole
from symgen.infer.ascent import Ascent
from symgen.record.iteration import Define
from symgen.record.pieces import matrix_product
from symgen.record.steps import Detail, Line, Step, line, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import InOrder, Partial, Subscripted, Words
from symgen.solve.conditionals.base import Conditional
from symgen.solve.conditionals.definite import WishartConditional
from symgen.solve.conditionals.gaussian import Gaussian
from symgen.solve.conditionals.kernel import terms_holding

M_STEP = "The M-step"


def estimate_line(write: TensorWriter, ascent: Ascent, own: Conditional) -> Line | None:
    """The closed form, written out in full."""
    if not (maximiser := [step.value for step in own.mode() if isinstance(step, Define)]):
        return None
    inverted = {entry.symbol for entry in maximiser[0].atoms(InverseEntry)}
    values = {symbol_of(step.name): step.value for step in ascent.natural[own] if isinstance(step, Define)}
    write.expansions, value = {symbol: values[symbol] for symbol in inverted}, ascent.estimate(own, but=inverted)
    name, estimate = write.together(own.node.entry, _with_short_divisors(value), axes=own.node.indices)
    write.expansions = {}
    return line(write.hat(name, own.node.name), "=", estimate)


def _with_short_divisors(value: sp.Expr) -> sp.Expr:
    """With sums that cancel in a denominator added up, and a leading minus sign taken into it."""
    for power in sorted(value.atoms(sp.Pow), key=sp.default_sort_key):
        if power.exp == -1 and power.base.is_Add and power in sp.Mul.make_args(value):
            opened = total(terms_of(power.base, opens=lambda bracket: True))
            divisor = opened if len(sp.Add.make_args(opened)) < len(power.base.args) else power.base
            sign = -1 if value.as_coeff_Mul()[0].is_negative else 1
            value = sign * (value / power) / (sign * divisor)
    return value


def estimate_steps(
    write: TensorWriter, ascent: Ascent, own: Conditional, estimate: Line | None, objective: sp.Expr
) -> tuple[list[Step], Line]:
    """Also the equation that the estimate solves."""
    node, rule, subject = own.node, f"estimate:{own.node.name}", whole(write, own.node)
    terms = [term for term in terms_of(ascent.expected_log_joint) if holds(term.body, [node.entry])]
    if isinstance(own, WishartConditional) and estimate and estimate.terms[0].is_Matrix:  # type: ignore[union-attr]
        return _matrix_steps(write, ascent, own, estimate, objective)
    slope = total(Term(partial(term.body, node.entry), term.summed) for term in terms)
    letters = write.letters_for(node.indices if node.space.simplex else ())
    name, derivative = write.together(node.entry, slope, axes=node.indices, letters=letters)
    if node.space.simplex:
        multiplier, copy = write.names.kept("multiplier", "lambda", "eta", "zeta"), list(letters.values())[:-1]
        right = sp.IndexedBase(multiplier)[*copy] if copy else sp.Symbol(multiplier)
        reason = say(
            "The entries of {} sum to one, so each derivative equals a Lagrange multiplier:",
            copy_of(write, node, node.indices[:-1]),
        )
        closing = "So the entries are in proportion to their expected counts, and the constraint gives the total:"
    else:
        right = sp.ZeroMatrix(*name.shape) if name.is_Matrix else sp.S.Zero
        reason = say("Set the derivative in {} to zero:", subject)
        is_linear = isinstance(own, Gaussian)
        closing = (
            "This equation is linear, and its solution is the maximum:" if is_linear else "Its one root is the maximum:"
        )
    equation = line(Partial(objective, name), "=", derivative, "=", right)
    if estimate is None:
        how = "No closed form was found, so Newton's method solves this, starting from the current value."
        return [Step(M_STEP, rule, reason, (equation,), detail=Detail.BRIEF), Step(M_STEP, "newton", (how,))], equation
    if isinstance(root := estimate.terms[1], sp.Expr) and not root.is_Matrix and _is_root(root):
        estimate = line(estimate.terms[0] ** 2, "=", root**2)  # type: ignore[operator]
    kept = line(objective, "=", InOrder(write.plain(total(terms)), Words("const")))
    return [
        Step(M_STEP, "terms", say("Keep the terms that hold {}:", subject), (kept,), detail=Detail.FULL),
        Step(M_STEP, "stationary", reason, (equation,)),
        result_step(M_STEP, rule, closing, [estimate]),
    ], equation


def _is_root(value: sp.Expr) -> bool:
    return all(own.is_number or (own.is_Pow and abs(own.exp) == sp.S.Half) for own in sp.Mul.make_args(value))


def _matrix_steps(
    write: TensorWriter, ascent: Ascent, own: WishartConditional, estimate: Line, objective: sp.Expr
) -> tuple[list[Step], Line]:
    """For a positive definite matrix, whose terms are a multiple of its log-determinant and a trace."""
    node, letters = own.node, write.letters_for(own.kernel.copies)
    pairs = [(*term.parted([node.entry]), term.summed) for term in terms_holding(own.kernel.terms, [node.entry])]
    power = ascent.expect(total(Term(rest, summed) for part, rest, summed in pairs if isinstance(part, LogDet)))
    scatter = next(s.value for s in ascent.natural[own] if isinstance(s, Define) and s.name == own.constants["Psi"])
    is_inverted = any(isinstance(part, InverseEntry) for part, _, _ in pairs)
    (count,) = write.together(total([Term(power * (-2 if is_inverted else 2))]), axes=(), letters=letters)
    matrix, scatter = write.together(node.entry, scatter, axes=node.indices, letters=letters)
    name = write.names.kept(("scatter", node.name), f"S_{node.name}")
    write.names.belongs(name, "S", node.name)
    short = sp.MatrixSymbol(name, *matrix.shape)
    short, inverse = Subscripted(short, *letters.values()) if letters else short, sp.Inverse(matrix)
    half = sp.Rational(-1 if is_inverted else 1, 2)
    if is_inverted:
        inner, slope = inverse, matrix_product(sp.S.Half, inverse, short, inverse)
        root = matrix_product(1 / count, short)
    else:
        inner, slope, root = matrix, matrix_product(-sp.S.Half, short), matrix_product(count, sp.Inverse(short))
    kernel = InOrder(sp.Mul(half, count, sp.log(sp.Determinant(matrix))), -sp.Trace(matrix_product(inner, short)) / 2)
    kept = line(objective, "=", InOrder(kernel, Words("const")))
    opening = say("Each quadratic form in {} is a trace. Gather them as one, with the matrix {} below:", matrix, short)
    slope = sp.MatAdd(sp.MatMul(half, count, inverse), slope)
    equation = line(Partial(objective, matrix), "=", slope, "=", sp.ZeroMatrix(*matrix.shape))
    closing = (say("Multiply by {} on the left and on the right. ", matrix) if is_inverted else ()) + (
        "The one root is the maximum:",
    )
    return [
        Step(M_STEP, "stationary", opening, (kept, equation)),
        result_step(
            M_STEP, f"estimate:{node.name}", closing, [line(estimate.terms[0], "=", root), line(short, "=", scatter)]
        ),
    ], equation
