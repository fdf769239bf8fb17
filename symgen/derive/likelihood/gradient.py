"""The gradient, with the identities of matrix calculus that it uses, and the Lagrangian."""

from collections.abc import Mapping

import sympy as sp

from symgen.algebra.averages import is_inside, reaverage
from symgen.algebra.calculus import differential
from symgen.algebra.kinks import breaks
from symgen.algebra.matrices import Det, Inv, Mat, Tr, is_column, word
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import holds, size
from symgen.algebra.textbook import by_counts
from symgen.algebra.tidy import multiplied_out
from symgen.derive.likelihood.statement import equality
from symgen.record.steps import Detail, Line, Step, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import Differential, Partial
from symgen.solve.maximise.problem import lagrangian_of, mean_score

GRADIENT = "Gradient"
LAGRANGIAN = "The Lagrangian"
MAX_BY_TERMS = 90


def gradient_steps(write: Writer, objective: sp.Expr, scores: Mapping[sp.Expr, sp.Expr]) -> list[Step]:
    steps: list[Step] = []
    for parameter in (parameter for parameter in scores if isinstance(parameter, Mat)):
        steps += _matrix_steps(write, objective, parameter, scores[parameter])
    plain = {parameter: score for parameter, score in scores.items() if not isinstance(parameter, Mat)}
    if not plain:
        return steps
    lines = tuple(line(write.partial(write.ell, p), "=", write.total(_spread(write, s))) for p, s in plain.items())
    words = say("Differentiate in {}", listing([write.plain(parameter) for parameter in plain]))
    if any(score.has(sp.sign, sp.Piecewise) for score in plain.values()):
        words += (", away from the kinks",)
    return [*steps, *_term_by_term(write, objective, plain), Step(GRADIENT, "gradient", (*words, ":"), lines)]


def _term_by_term(write: Writer, objective: sp.Expr, scores: Mapping[sp.Expr, sp.Expr]) -> list[Step]:
    parameters = write.model.parameters
    if size(objective) > MAX_BY_TERMS or breaks(objective, parameters):
        return []
    lines = [
        line(Partial(write.total(term), write.plain(p)), "=", write.total(reaverage(gradient(term, p), parameters)))
        for p in scores
        for term in sp.Add.make_args(by_counts(objective, parameters))
        if holds(term, [p])
    ]
    return [
        Step(
            GRADIENT,
            "terms",
            ("The terms that hold a parameter have these derivatives:",),
            tuple(lines),
            detail=Detail.FULL,
        )
    ]


def _spread(write: Writer, score: sp.Expr) -> sp.Expr:
    """Without the brackets that gather sums in front of a logarithm, where those sums hold parameters."""
    terms = sp.Add.make_args(score)
    return sp.Add(*(multiplied_out(term) if _is_gathered(term, write) else term for term in terms))


def _is_gathered(term: sp.Expr, write: Writer) -> bool:
    factors = sp.Mul.make_args(term)
    has_bracket = any(factor.is_Add and is_inside(factor, write.model.parameters) for factor in factors)
    return has_bracket and any(isinstance(factor, sp.log) for factor in factors)


def lagrangian_steps(write: Writer, objective: sp.Expr) -> list[Step]:
    model = write.model
    if not model.constraints:
        return []
    lagrangian = lagrangian_of(by_counts(objective, model.parameters), write.multipliers)
    shown = [write.total(multiplier) for multiplier in write.multipliers.values()]
    pairing = "the multipliers {} for {}" if shown[1:] else "the multiplier {} for {}"
    if any(isinstance(name, sp.Indexed) for name in shown):
        pairing = "one multiplier {} for each constraint {}"
    reason = say(
        "The parameters cannot move freely, so the gradient of {} need not vanish at the maximum. "
        "With {}, the Lagrangian is",
        write.ell,
        say(pairing, listing(shown), listing([equality(write, constraint) for constraint in model.constraints])),
    )
    written = line(write.lagrangian, "=", write.total(lagrangian))
    gradients: list[Line] = [
        line(write.partial(write.lagrangian, parameter), "=", write.total(score), "=", write.zero(score))
        for parameter in model.parameters
        for score in [mean_score(lagrangian, parameter, model.parameters)]
    ]
    gradients += [
        line(Partial(write.lagrangian, name), "=", write.plain(-constraint.excess), "=", 0)
        for constraint, name in zip(model.constraints, shown, strict=True)
    ]
    return [
        Step(LAGRANGIAN, "lagrangian", reason, (written,), detail=Detail.BRIEF),
        Step(
            LAGRANGIAN,
            "stationarity",
            ("Inside the parameter space, its stationarity conditions are",),
            tuple(gradients),
        ),
    ]


def _matrix_steps(write: Writer, objective: sp.Expr, parameter: Mat, score: sp.Expr) -> list[Step]:
    name, change = write.plain(parameter), write.marked(parameter, "differential")
    ell = sp.Symbol(write.names.marked(write.ell.name, "differential"))
    grad = sp.MatrixSymbol(write.names.kept("gradient", "G", "H"), *name.shape)
    if is_column(parameter):
        grad = sp.MatrixSymbol(write.names.kept("column gradient", "g", "h"), *name.shape)
    form = sp.Trace(sp.MatMul(grad if parameter.definite else sp.Transpose(grad), change))
    opening = say(
        "To differentiate in {}, bring the differential to the form {}; then {} is the gradient. Use",
        name,
        line(ell, "=", form),
        grad,
    )
    identities = tuple(_identities(write, objective, parameter))
    products = [own for own in objective.atoms(Tr) if holds(own, [parameter])]
    if (
        len(identities) == len(products) == 1
        and is_column(parameter)
        and not holds(slope := gradient(products[0], parameter), [parameter])
    ):
        inner = line(Partial(write.row(products[0]), name), "=", write.row(slope))
        words = say("Differentiate in {} by the chain rule, with {}:", name, inner)
        return [
            Step(
                GRADIENT,
                "matrix gradient",
                words,
                (line(write.partial(write.ell, parameter), "=", write.total(score)),),
            )
        ]
    moved = differential(objective, parameter, Mat(sp.Symbol(change.name), *parameter.args[1:]))
    lines = (
        line(ell, "=", write.total(reaverage(moved, write.model.parameters))),
        line(write.partial(write.ell, parameter), "=", write.total(score)),
    )
    return [
        Step(GRADIENT, "matrix identities", opening, identities),
        Step(GRADIENT, "matrix gradient", ("to get",), lines),
    ]


def _identities(write: Writer, objective: sp.Expr, parameter: Mat) -> list[Line]:
    """Those that the nodes around this parameter call for, outermost first."""
    size = write.plain(parameter).shape[0]
    a = sp.MatrixSymbol(write.names.kept("first", "A", "U", "P", "C"), size, size)
    b = sp.MatrixSymbol(write.names.kept("second", "B", "V", "Q", "E"), size, size)
    da, db = (sp.MatrixSymbol(write.names.marked(matrix.name, "differential"), size, size) for matrix in (a, b))
    u = sp.MatrixSymbol(write.names.kept("first column", "a", "u", "c"), size, 1)
    v = sp.MatrixSymbol(write.names.kept("second column", "b", "v", "e"), size, 1)
    around = [node for node in sp.preorder_traversal(objective) if holds(node, [parameter])]
    words = [word(node.args[0])[1] for node in around if isinstance(node, Tr)]
    has_determinant = any(isinstance(node, Det) for node in around)
    has_inverse = any(isinstance(node, Inv) for node in around)
    has_product = any(sum(holds(factor, [parameter]) for factor in factors) > 1 for factors in words)
    has_inner_product = any(is_column(factors[-1]) for factors in words)
    has_trace = any(not is_column(factors[-1]) for factors in words)
    is_wide = not is_column(parameter)
    mul, inverse = sp.MatMul, sp.Inverse(a)
    identities = (
        (has_determinant, Differential(sp.log(sp.Determinant(a))), sp.Trace(mul(inverse, da)), "Jacobi's formula"),
        (has_product, Differential(mul(a, b)), sp.MatAdd(mul(da, b), mul(a, db)), "product rule"),
        (has_inverse, Differential(inverse), mul(-1, inverse, da, inverse), "derivative of an inverse"),
        (has_trace, Differential(sp.Trace(a)), sp.Trace(da), "the trace is linear"),
        (has_inner_product and not parameter.definite, mul(u.T, v), mul(v.T, u), "a number is its own transpose"),
        (has_inner_product and is_wide, mul(u.T, v), sp.Trace(mul(v, u.T)), "an inner product is a trace"),
        (bool(words) and is_wide, sp.Trace(mul(a, b)), sp.Trace(mul(b, a)), "the trace is cyclic"),
        (has_trace and not parameter.definite, sp.Trace(a.T), sp.Trace(a), "a transpose has the same trace"),
    )
    return [line(left, "=", right, note=name) for is_used, left, right, name in identities if is_used]
