"""The gradient, with the identities of matrix calculus that it uses, and the Lagrangian."""

from collections.abc import Mapping

import sympy as sp

from symgen.algebra.matrices import Det, Inv, Mat, Tr, is_column, word
from symgen.algebra.nodes import holds
from symgen.derive.statement import equality
from symgen.model.steps import Detail, Evidence, Line, Step, line, listing, say
from symgen.model.writer import Writer
from symgen.model.written import Differential, Partial
from symgen.solve.lagrange import lagrangian_of
from symgen.solve.problem import score_of

GRADIENT = "Gradient"
LAGRANGIAN = "The Lagrangian"


def gradient_steps(write: Writer, objective: sp.Expr, scores: Mapping[sp.Expr, sp.Expr]) -> list[Step]:
    steps = [
        step
        for parameter in scores
        if isinstance(parameter, Mat)
        for step in _matrix_steps(write, objective, parameter, scores[parameter])
    ]
    plain = {parameter: score for parameter, score in scores.items() if not isinstance(parameter, Mat)}
    if plain:
        lines = tuple(line(write.partial(write.ell, p), "=", write.total(score)) for p, score in plain.items())
        words = say("Differentiate in {}", listing([write.plain(parameter) for parameter in plain]))
        words += (
            ", away from the kinks:" if any(score.has(sp.sign, sp.Piecewise) for score in plain.values()) else ":",
        )
        steps.append(Step(GRADIENT, "gradient", words, lines, evidence=Evidence.CHECKED))
    return steps


def lagrangian_steps(write: Writer, objective: sp.Expr) -> list[Step]:
    model = write.model
    if not model.constraints:
        return []
    lagrangian = lagrangian_of(objective, write.multipliers)
    multipliers = list(write.multipliers.values())
    shown = [write.total(multiplier) for multiplier in multipliers]
    each = (
        "one multiplier {} for each"
        if any(isinstance(name, sp.Indexed) for name in shown)
        else "the multiplier" + "s" * (len(shown) > 1) + " {} for"
    )
    reason = say(
        "The parameters cannot move freely, so the gradient of {} need not vanish at the maximum. With "
        + each
        + " {}, the Lagrangian is",
        write.ell,
        listing(shown),
        say("constraint {}" if "each" in each else "{}", listing([equality(write, c) for c in model.constraints])),
    )
    written = line(write.lagrangian, "=", write.total(lagrangian))
    slopes: list[Line] = [
        line(write.partial(write.lagrangian, parameter), "=", write.total(score), "=", write.zero(score))
        for parameter in model.parameters
        for score in [score_of(lagrangian, parameter, model.parameters)]
    ]
    slopes += [
        line(Partial(write.lagrangian, name), "=", write.plain(-constraint.excess), "=", 0)
        for constraint, name in zip(model.constraints, shown, strict=True)
    ]
    return [
        Step(LAGRANGIAN, "lagrangian", reason, (written,), detail=Detail.BRIEF),
        Step(
            LAGRANGIAN,
            "stationarity",
            ("Inside the parameter space, its stationarity conditions are",),
            tuple(slopes),
            evidence=Evidence.CHECKED,
        ),
    ]


def _matrix_steps(write: Writer, objective: sp.Expr, parameter: Mat, score: sp.Expr) -> list[Step]:
    name, change = write.plain(parameter), write.marked(parameter, "differential")
    ell = sp.Symbol(write.names.marked(write.ell.name, "differential"))
    slope = sp.MatrixSymbol(write.names.kept("gradient", "G", "H"), *name.shape)
    opening = say(
        "To differentiate in {}, bring the differential to the form {}; then {} is the gradient. These identities do "
        "it:",
        name,
        line(ell, "=", sp.Trace(sp.MatMul(slope if parameter.definite else sp.Transpose(slope), change))),
        slope,
    )
    result = line(write.partial(write.ell, parameter), "=", write.total(score))
    return [
        Step(GRADIENT, "matrix identities", opening, tuple(_identities(write, objective, parameter))),
        Step(GRADIENT, "gradient", ("They give",), (result,), evidence=Evidence.CHECKED),
    ]


def _identities(write: Writer, objective: sp.Expr, parameter: Mat) -> list[Line]:
    """Those that the nodes around this parameter call for, outermost first."""
    size = write.plain(parameter).shape[0]
    a, b = (
        sp.MatrixSymbol(write.names.kept(k, *names), size, size) for k, names in (("first", "AUPC"), ("second", "BVQE"))
    )
    da, db = (sp.MatrixSymbol(write.names.marked(matrix.name, "differential"), size, size) for matrix in (a, b))
    lines = []
    around = [node for node in sp.preorder_traversal(objective) if holds(node, [parameter])]
    traces = [[f for f in word(node.args[0])[1] if holds(f, [parameter])] for node in around if isinstance(node, Tr)]
    if any(isinstance(node, Det) for node in around):
        lines.append(
            line(
                Differential(sp.log(sp.Determinant(a))),
                "=",
                sp.Trace(sp.MatMul(sp.Inverse(a), da)),
                note="Jacobi's formula",
            )
        )
    if any(len(moving) > 1 for moving in traces):
        both = sp.MatAdd(sp.MatMul(da, b), sp.MatMul(a, db))
        lines.append(line(Differential(sp.MatMul(a, b)), "=", both, note="product rule"))
    if any(isinstance(node, Inv) for node in around):
        lines.append(
            line(
                Differential(sp.Inverse(a)),
                "=",
                sp.MatMul(-1, sp.Inverse(a), da, sp.Inverse(a)),
                note="derivative of an inverse",
            )
        )
    if traces:
        lines.append(line(Differential(sp.Trace(a)), "=", sp.Trace(da), note="the trace is linear"))
    if traces and not is_column(parameter):
        lines.append(line(sp.Trace(sp.MatMul(a, b)), "=", sp.Trace(sp.MatMul(b, a)), note="the trace is cyclic"))
    if traces and not parameter.definite:
        lines.append(line(sp.Trace(sp.Transpose(a)), "=", sp.Trace(a), note="a transpose has the same trace"))
    return lines
