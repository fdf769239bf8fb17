"""Reasons why a stationary point that only a numerical solver can find is the global maximum."""

from collections.abc import Sequence
from itertools import product

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.degree import is_affine
from symgen.algebra.indexed import Entry, fresh_index, looked_up
from symgen.algebra.kinks import breaks
from symgen.algebra.logs import expand_logs, log_of
from symgen.algebra.matrices import Mat
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import bottom_up, holds, outermost, size, with_stirling
from symgen.algebra.predictor import ETA, concavity
from symgen.algebra.signs import MAX_SIZE, Signs
from symgen.algebra.spaces import NonNegative, Positive, Real
from symgen.algebra.tidy import multiplied_out
from symgen.algebra.tilts import with_spread
from symgen.record.steps import Evidence, Step, line, listing, say
from symgen.record.written import InOrder, Partial, SumOver
from symgen.solve.maximise.concavity import is_concave
from symgen.solve.maximise.natural import is_full_and_regular, natural_form
from symgen.solve.maximise.problem import MAXIMUM, Problem

_BY_STIRLING = "by Stirling's bounds"


def falling_score(problem: Problem) -> tuple[Step, sp.Expr] | None:
    """One unknown, whose score times a positive factor never rises. Returns that product too."""
    (parameter, space), *others = problem.unknowns.items()
    if others or space.circular or not (problem.is_lone_number(parameter) and problem.is_smooth(parameter)):
        return None
    write, signs, score = problem.write, problem.signs, problem.score(parameter)
    name = write.plain(parameter)
    for power in () if size(score) > MAX_SIZE else (0,) if space.low.is_infinite else (0, 1, 2):
        factor = (parameter - space.low) ** power if power else sp.S.One
        scaled = sp.Add(*(factor * term for term in sp.Add.make_args(score)))
        grad = reaverage(derivative(scaled, parameter), write.model.parameters)
        forms = {
            with_spread(grad, signs): "by the Cauchy–Schwarz inequality",
            bottom_up(grad, lambda f: with_stirling(f) if isinstance(f, sp.polygamma) else f): _BY_STIRLING,
            grad: "",
        }
        note = next(
            (note for form, note in forms.items() if -1 in (signs.of(form), signs.of(multiplied_out(form)))), None
        )
        if note is None:
            continue
        if power:
            shown = write.partial(write.plain(factor) * problem.partial(parameter), parameter)
            claim = say("The derivative in {}, times {}, never rises", name, write.plain(factor))
        else:
            shown = write.partial(problem.label, parameter, parameter)
            claim = say("The {} is concave in {}", "log-likelihood" if problem.label == write.ell else "profile", name)
        reason = say("{}, so a stationary point is the highest point:", claim)
        if note == _BY_STIRLING:
            z = sp.Symbol(write.names.kept("any number", "z", "t", "u"))
            bounds = line(1 / (2 * z), "<", sp.log(z) - sp.polygamma(0, z), "<", 1 / z)
            slope = line(sp.polygamma(1, z), ">", 1 / z + 1 / (2 * z**2))
            reason = say(
                "Stirling's series gives the standard bounds {} and {}, for every {}. {}",
                bounds,
                slope,
                line(z, ">", 0),
                reason,
            )
        lines = (line(shown, "=", problem.total(grad), "<=", 0, note=note),)
        before = sp.Derivative(problem.in_sums(scaled), name) if parameter.is_Symbol else None
        return Step(
            MAXIMUM, "falling score", reason, lines, before, problem.in_sums(grad), evidence=Evidence.PROVED
        ), scaled
    return None


def exponential_family(problem: Problem) -> list[Step] | None:
    model, write = problem.write.model, problem.write
    if model.constraints or any(model.moving_ends()) or not model.family.normalised:
        return None
    form = natural_form(model)
    if form is not None and is_full_and_regular(model, form):
        plural = "s" if len(form.statistics) > 1 else ""
        reason = say(
            f"This is a full exponential family, with statistic{plural} {{}} and natural parameter{plural} {{}}. "
            f"The log-likelihood is concave in the natural parameter{plural}, and the change of variables is nowhere "
            "singular, so a stationary point is the global maximum.",
            listing([write.plain(statistic) for statistic in form.statistics]),
            listing([write.plain(coefficient) for coefficient in form.coefficients]),
        )
        return [Step(MAXIMUM, "exponential family", reason, evidence=Evidence.PROVED)]
    if any(isinstance(parameter, Mat) or not problem.is_smooth(parameter) for parameter in model.parameters):
        return None
    for first in model.parameters:
        for second in model.parameters:
            other = (
                Entry(second.symbol, *(fresh_index(j.size) for j in second.indices))
                if isinstance(second, Entry)
                else second
            )
            if holds(derivative(derivative(model.log_density, first), other), [v.symbol for v in model.data]):
                return None
    words = (
        "The second derivatives of the log-density do not depend on the data. As the density integrates to one, the "
        "Hessian is then minus the covariance of the score, so the log-likelihood is concave, and a stationary "
        "point is the global maximum."
    )
    return [Step(MAXIMUM, "exponential family", (words,), evidence=Evidence.PROVED)]


def concave_terms(problem: Problem) -> list[Step] | None:
    model = problem.write.model
    if breaks(model.log_density, model.parameters) or not is_concave(model):
        return None
    words = (
        "Each term is a concave function of something linear in the parameters, such as minus a square or minus the "
        "logarithm of a sum of exponentials. So their sum is concave, and a stationary point is the global maximum."
    )
    return [*_log_sum_exp(problem), Step(MAXIMUM, "concave terms", (words,), evidence=Evidence.PROVED)]


def _log_sum_exp(problem: Problem) -> list[Step]:
    """Why such a term is convex, where the log-density has one."""
    write = problem.write
    logs = write.model.log_density.atoms(sp.log)
    if not any(holds(log, problem.unknowns) and log.has(sp.exp) for log in logs):
        return []
    a, v, q = (sp.IndexedBase(write.names.kept(("log-sum-exp", own), *own)) for own in ("aeh", "vub", "qpr"))
    k, t = (sp.Symbol(write.names.kept(*names)) for names in (("term", "m", "c", "h"), ("iteration", "t", "s")))
    total = SumOver(sp.exp(a[k] + t * v[k]), k)
    reason = say(
        "The logarithm of a sum of exponentials is convex. Move its exponents {} in any direction {}, and let {} be "
        "the share of term {} in the sum. These shares are probabilities, so the second derivative is a variance:",
        a[k],
        v[k],
        q[k],
        k,
    )
    variance = InOrder(SumOver(q[k] * v[k] ** 2, k), -(SumOver(q[k] * v[k], k) ** 2))
    shown = line(Partial(sp.log(total), t, t), "=", variance, ">=", 0)
    return [Step(MAXIMUM, "log-sum-exp", reason, (shown,), evidence=Evidence.PROVED)]


def location_and_scale(problem: Problem) -> list[Step] | None:
    """With u = 1/scale and v = location/scale, a concave function of (x - location)/scale is concave in u and v.

    The scale may be a parameter's reciprocal, and a location its logarithm, as where log(x) has such a distribution.
    A location may be held to one side of zero, as its ratio then is too.
    """
    model, write = problem.write.model, problem.write
    positives, reals = sp.sift(model.params, lambda variable: variable.space not in (Real, NonNegative), binary=True)
    if len(model.params) < 2 or len(positives) > 2 or any(v.space != Positive or v.shape for v in positives):
        return None
    if model.constraints or problem.limits or breaks(model.log_density, model.parameters):
        return None
    for scale, power in product((variable.symbol for variable in positives), (1, -1)):
        logs = {variable.symbol: sp.Dummy(real=True) for variable in positives if variable.symbol != scale}
        parameters = [logs.get(parameter, parameter) for parameter in model.parameters]
        changed = {scale: scale**power} | {positive: sp.exp(log) for positive, log in logs.items()}
        terms = _terms(looked_up(model.log_density).xreplace(changed), parameters, model.signs)
        if all(_is_concave_in_ratios(term, scale, parameters, model.signs) for term in terms):
            locations = [*(sp.log(write.plain(own)) for own in logs), *(write.plain(v.symbol) for v in reals)]
            reason = say(
                "Take {} as the parameters. Each term of the log-likelihood is then a concave function of something "
                "linear in them, so the log-likelihood is concave, and a stationary point is the global maximum.",
                listing([own / write.plain(scale) ** power for own in (sp.S.One, *locations)]),
            )
            return [Step(MAXIMUM, "location and scale", reason, evidence=Evidence.PROVED)]
    return None


def _terms(log_density: sp.Expr, parameters: Sequence[sp.Expr], signs: Signs) -> list[sp.Expr]:
    """Those that hold a parameter, with each power that has one in its exponent as an exponential."""

    def as_exponential(node: sp.Expr) -> sp.Expr:
        is_moving = node.is_Pow and holds(node.exp, parameters) and signs.strictly(node.base)
        return sp.exp(node.exp * log_of(node.base, signs)) if is_moving else node

    terms = sp.Add.make_args(expand_logs(bottom_up(log_density, as_exponential), signs))
    return [term for term in terms if holds(term, parameters)]


def _is_concave_in_ratios(term: sp.Expr, scale: sp.Expr, parameters: Sequence[sp.Expr], signs: Signs) -> bool:
    def is_residual(node: sp.Basic) -> bool:
        if not (isinstance(node, sp.Expr) and node.is_commutative) or node.has(scale) or not holds(node, parameters):
            return False
        if node.is_Symbol:
            return node in parameters  # Else it is only the name inside an array.
        return not any(holds(gradient(node, parameter), parameters) for parameter in parameters)

    if not holds(weight := term / sp.log(scale), parameters):
        return signs.of(weight) == -1
    is_alone = not holds(term, [own for own in parameters if own != scale])
    if (is_alone and is_affine(term.xreplace({scale: 1 / scale}), [scale])) or is_residual(term * scale):
        return True
    # Constant factors stay outside the residual, which must be the same wherever it stands.
    residuals = outermost(term, lambda node: not node.is_Mul and is_residual(node))
    if not residuals:
        return False
    standard = term.xreplace({residuals[0]: scale * ETA, -residuals[0]: -scale * ETA})
    return not holds(standard, parameters) and concavity(standard, signs) is not None
