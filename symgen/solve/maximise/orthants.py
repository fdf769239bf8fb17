"""A prior with a kink at a fixed point, as the Laplace prior has: the posterior is smooth on either side of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.degree import is_affine
from symgen.algebra.indexed import Entry, free_indices, substituted, under_binders
from symgen.algebra.kinks import breaks
from symgen.algebra.nodes import Part, holds, outermost, symbol_of, varies
from symgen.algebra.spaces import NonNegative, Real
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import FamilyModel
from symgen.model.with_prior import WithPrior
from symgen.record.recipe import Recipe, Search
from symgen.record.steps import Evidence, Step, line, listing, result_step, say
from symgen.record.writer import Writer
from symgen.solve.maximise.concavity import is_concave
from symgen.solve.maximise.implicit import ON_A_KINK
from symgen.solve.maximise.maximum import Maximum
from symgen.solve.maximise.problem import MAXIMUM, RESULT, mean_score


@dataclass(frozen=True)
class Kink:
    centre: sp.Expr
    side: sp.Expr
    """A constant, 1 or -1 for each entry. In the Recipe the parameter stands for its distance from the centre."""


def kinks_of(joint: WithPrior) -> dict[sp.Expr, Kink]:
    """By parameter. Empty unless every kink is of the kind |parameter - centre|, on the whole line."""
    model, found, others = joint.model, dict[sp.Expr, Kink](), []

    def note(node: sp.Expr) -> sp.Expr:
        if isinstance(node, sp.Abs) and holds(node, model.parameters):
            pair = _centred(node.args[0], joint)
            others.append(pair is None or found.setdefault(pair[0], _kink(*pair)).centre != pair[1])
        return node

    under_binders(joint.log_prior, note)
    return {} if any(others) or model.constraints or any(model.moving_ends()) else found


def _kink(parameter: sp.Expr, centre: sp.Expr) -> Kink:
    return Kink(centre, Entry(sp.Dummy(f"side_{parameter.name}", real=True), *free_indices(parameter)))


def _centred(margin: sp.Expr, joint: WithPrior) -> tuple[sp.Expr, sp.Expr] | None:
    """The typical entry of the one parameter in a linear margin, and where the margin is zero."""
    variables = {symbol_of(v.symbol): v for v in joint.model.params if v.space == Real and v.symbol.is_commutative}
    entry, *more = (part for part in outermost(margin, (sp.Symbol, Part)) if holds(part, joint.model.parameters))
    if more or (variable := variables.get(symbol_of(entry))) is None:
        return None
    grad = derivative(margin, entry)
    if holds(grad, [entry]) or len(free_indices(entry)) != len(variable.indices):
        return None
    centre = multiplied_out(entry - margin / grad)
    return variable.symbol, centre.xreplace(dict(zip(free_indices(entry), variable.indices, strict=True)))


def maximum_by_sides(objective: sp.Expr, kinks: Mapping[sp.Expr, Kink], write: Writer) -> Maximum:
    model, parameters = write.model, write.model.parameters
    distances = {symbol_of(p): sp.Dummy(nonnegative=True) for p in kinks}

    def unfolded(node: sp.Expr) -> sp.Expr:
        if not (isinstance(node, sp.Abs) and holds(node, kinks) and not varies(node)):
            return node
        entry = next(part for part in outermost(node, (sp.Symbol, Part)) if holds(part, kinks))
        return sp.Abs(derivative(node.args[0], entry)) * Entry(distances[symbol_of(entry)], *free_indices(entry))

    moved = substituted(under_binders(objective, unfolded), {p: k.centre + k.side * p for p, k in kinks.items()})
    smooth = reaverage(moved.xreplace({distance: symbol for symbol, distance in distances.items()}), parameters)
    spaces = {v.symbol: NonNegative if v.symbol in kinks else v.space for v in model.params}
    folded = replace(model, signs=model.signs.assuming(spaces))
    recipe = Recipe(folded, objective, (), Search(spaces, proved=False), (), smooth, ())
    penalty = sp.Add(*(term for term in sp.Add.make_args(objective) if under_binders(term, unfolded) != term))
    if _is_lasso(model, penalty):
        linear = under_binders(penalty, unfolded)
        slopes = {p: -derivative(linear, Entry(distances[symbol_of(p)], *free_indices(p))) for p in kinks}
        search = Search(dict.fromkeys(parameters, Real), True, {p: (k.centre, slopes[p]) for p, k in kinks.items()})
        rest = replace(model, log_density=model.log_density - penalty)
        recipe = Recipe(rest, objective, (), search, (), objective - penalty, ())
    scores = {parameter: mean_score(objective, parameter, parameters) for parameter in parameters}
    equations = {parameter: (score, sp.S.Zero) for parameter, score in scores.items()}
    return Maximum(
        recipe,
        _steps(kinks, write, bool(recipe.search and recipe.search.kinks)),
        {},
        scores,
        equations,
        {},
        (ON_A_KINK,),
    )


def _is_lasso(model: FamilyModel, penalty: sp.Expr) -> bool:
    """Whether arrays on the whole line have a concave objective, whose only kinks are a sum of absolute values."""
    parameters, rest = model.parameters, model.log_density - penalty
    is_free = all(variable.space == Real for variable in model.params) and not all(p.is_Symbol for p in parameters)
    absolutes = {node: node.args[0] for node in penalty.atoms(sp.Abs)}
    is_sum = is_affine(penalty.xreplace(absolutes), parameters)
    return is_free and is_sum and not breaks(rest, parameters) and is_concave(model)


def _steps(kinks: Mapping[sp.Expr, Kink], write: Writer, is_lasso: bool) -> tuple[Step, ...]:
    places = listing([line(write.plain(p), "=", write.plain(kink.centre)) for p, kink in kinks.items()])
    reason = say(
        "The prior has a kink at {}, where the derivative jumps. The estimate sits exactly on a kink if the derivative "
        "is positive just below it and negative just above. In every other respect it solves",
        places,
    )
    equations = tuple(line(write.partial(write.ell, p), "=", write.zero(p)) for p in write.model.parameters)
    words = (
        "Between the kinks the problem is smooth. It is maximised there by Newton's method from "
        "several starts, and crosses a kink whenever that leads higher. This finds the global maximum if the "
        "log-posterior is concave, of which there is no proof here."
    )
    proof = Step(MAXIMUM, "no proof", (words,))
    if is_lasso:
        words = (
            "Each term of the log-posterior is a concave function of something linear in the parameters, so such a "
            "point is the global maximum. It is found numerically, by coordinate descent."
        )
        proof = Step(MAXIMUM, "concave terms", (words,), evidence=Evidence.PROVED)
    return result_step(RESULT, "kink", reason, equations), proof
