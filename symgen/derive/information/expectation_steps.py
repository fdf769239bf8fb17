"""How a sheet shows expectations: those that were derived, and those that stay integrals."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Over, free_indices
from symgen.algebra.integrals.euler import W
from symgen.algebra.kinks import breaks
from symgen.algebra.matrices import Mat, is_matrix
from symgen.algebra.nodes import holds, size, symbol_of
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, say, working_step
from symgen.record.writer import Writer
from symgen.record.written import Covariance, Expected, Named, Partial
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.solve.integrate.expectation.expectations import Expectations, ExpectedValue
from symgen.solve.integrate.expectation.substitution import Substitution

EXPECTATIONS = "Expectations"
MAX_LINES = 7


def written_mean(write: Writer, mean: ExpectedValue, density: sp.Expr | None = None) -> sp.Expr:
    """With what has no closed form as an integral or a sum against the density: its name, or else its formula."""
    (variable, *others), closed = write.model.data, write.plain(mean.closed)
    if mean.open == 0:
        return closed
    sign = -1 if all(term.could_extract_minus_sign() for term in sp.Add.make_args(mean.open)) else 1
    scale, body = (sign * mean.open).as_independent(*(symbol_of(v.symbol) for v in write.model.data), as_Add=False)
    sign, body, space = sign * write.plain(scale), write.plain(body), variable.space.map(write.plain)
    if others or variable.shape or space.step not in (None, 1):
        return closed + sign * Expected(body)
    density = write.plain(density_of(write.model)) if density is None else density
    limits = (write.plain(variable.symbol), space.low, space.high)
    return closed + sign * (sp.Sum if space.discrete else sp.Integral)(body * density, limits)


def expectation_steps(
    write: Writer, expectations: Expectations, integrands: Iterable[sp.Expr], *subscript: sp.Basic
) -> list[Step]:
    """One step for each rule, with the expectations that it gave."""
    if expectations.groups:
        return _by_group(write, expectations, list(integrands), *subscript)
    data = [variable.symbol for variable in write.model.data]
    parts = sorted({part for expr in integrands for part in _parts(expr, data)}, key=lambda p: (size(p), str(p)))
    if parts and isinstance(data[0], Mat):
        return _matrix_steps(write, expectations, data[0], *subscript)
    groups: dict[str, list[Line]] = {}
    for part in parts[:MAX_LINES]:
        if (mean := expectations.split(part)).open == 0 and mean.rules:
            shown = line(Expected(write.plain(part), *subscript), "=", write.plain(mean.closed))
            lines = groups.setdefault(mean.rules[-1], [])
            lines += [shown] if shown not in lines else []
    steps = []
    for rule, lines in groups.items():
        identities = _score_identities(write, expectations, parts, *subscript) if rule == "scores" else []
        steps += (
            [working_step(EXPECTATIONS, "mean score", _mean_zero(write, expectations), identities)]
            if identities
            else []
        )
        reason = _solving(lines, identities) if identities else _reason(write, expectations, rule)
        steps.append(Step(EXPECTATIONS, f"expectation by {rule}", reason, tuple(lines)))
    return steps


def _by_group(write: Writer, expectations: Expectations, integrands: list[sp.Expr], *subscript: sp.Basic) -> list[Step]:
    steps: list[Step] = []
    for case, group in expectations.groups.items():
        own = expectation_steps(write, group, [expr.xreplace(dict([case])) for expr in integrands], *subscript)
        where = line(write.plain(case[0]), "=", case[1])
        if steps and own:
            steps.append(replace(own[-1], reason=say("In the same way, where {},", where)))
        elif own:
            steps = [replace(own[0], reason=say("First take {}. {}", where, own[0].reason)), *own[1:]]
    return steps


def by_parts(write: Writer, expr: sp.Expr, mean: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """The expectation of a sum, written with `mean` of each function of the data in which it is linear."""
    data, terms = [variable.symbol for variable in write.model.data], []
    for term in sp.Add.make_args(expr):
        moving, constant = (sp.Mul(*f) for f in sp.sift(sp.Mul.make_args(term), lambda f: holds(f, data), binary=True))
        inside = moving if moving == 1 else by_parts(write, moving, mean) if moving.is_Add else mean(moving)
        terms.append(write.plain(constant) * inside)
    return sp.Add(*terms)


def _score_identities(
    write: Writer, expectations: Expectations, parts: list[sp.Expr], *subscript: sp.Basic
) -> list[Line]:
    """That each score has mean zero, where it holds only expectations that have closed forms."""
    model, lines, seen = expectations.model, [], set[sp.Expr]()
    data = [variable.symbol for variable in model.data]

    def named(part: sp.Expr) -> sp.Expr:
        return Named(Expected(write.plain(part), *subscript), write.plain(expectations.of(part)))

    for parameter in (p for p in model.parameters if p.is_Symbol and p in expectations.distribution.handles):
        score = derivative(model.log_density, parameter)
        own = set(_parts(score, data))
        is_plain = not (model.constraints or score.has(Over, Mat) or breaks(model.log_density, [parameter]))
        if is_plain and own & set(parts) - seen and all(expectations.of(part) is not None for part in own):
            seen |= own
            mean = Expected(Partial(sp.log(write.f), write.plain(parameter)), *subscript)
            lines.append(line(mean, "=", by_parts(write, score, named), "=", 0))
    return lines


def _mean_zero(write: Writer, expectations: Expectations) -> Prose:
    is_discrete = all(variable.space.discrete for variable in write.model.data)
    fixed = [write.plain(p) for p in write.model.parameters if p in expectations.distribution.handles]
    return say(
        "The {} to one{}. Differentiating under the {} sign shows that the score has mean zero:",
        "probabilities sum" if is_discrete else "density integrates",
        say(", over a support that does not depend on {}", listing(fixed, "or")),
        "summation" if is_discrete else "integral",
    )


def _solving(means: list[Line], identities: list[Line]) -> Prose:
    if len(means) > len(identities):
        return (
            "Solve this. Differentiating again gives any further moment, and a square about another point is "
            "then expanded:",
        )
    return ("So",)


def quadrature_steps(section: str, is_closed: bool) -> list[Step]:
    words = "What is left is computed numerically."
    return [] if is_closed else [Step(section, "quadrature", (words,), detail=Detail.BRIEF)]


def letters_explained(section: str, results: Iterable[Any], earlier: Iterable[sp.Expr] = ()) -> list[Step]:
    """For what calculus brings in, and the density need not show, unless it stands in an `earlier` formula."""
    whole, before = sp.Tuple(*results), sp.Tuple(*earlier)
    is_new = whole.has(sp.EulerGamma) and not before.has(sp.EulerGamma)
    parts = [say("{} is Euler's constant", sp.EulerGamma)] if is_new else []
    for delta in sorted(whole.atoms(sp.KroneckerDelta), key=str)[:1]:
        parts.append(say("{} is 1 if {}, and else 0", delta, line(delta.args[0], "=", delta.args[1])))
    return [Step(section, "letters", say("Here {}.", listing(parts)))] if parts else []


def _parts(expr: sp.Expr, data: list[sp.Expr]) -> Iterator[sp.Expr]:
    """The functions of the data in which the expression is linear. A residual stays whole."""
    for term in sp.Add.make_args(expr):
        moving = sp.Mul(*(factor for factor in sp.Mul.make_args(term) if holds(factor, data)))
        if isinstance(moving, Over) and not free_indices(moving):
            yield from _parts(
                moving.body.xreplace({moving.index: moving.index.func(moving.index.size, sp.S.Zero)}), data
            )
        elif moving.is_Add:
            yield from _parts(moving, data)
        elif moving != 1:
            yield moving


def _matrix_steps(write: Writer, expectations: Expectations, y: sp.Expr, *subscript: sp.Basic) -> list[Step]:
    rule, mean = expectations.rules()[0].name, expectations.of(y)
    if mean is None or not is_matrix(mean):
        return []
    lines = [line(Expected(write.plain(y), *subscript), "=", write.plain(mean))]
    if rule == "square":
        lines.append(line(Covariance(write.plain(y), *subscript), "=", write.plain(expectations.variance(y))))
    return [Step(EXPECTATIONS, f"expectation by {rule}", _reason(write, expectations, rule), tuple(lines))]


def _reason(write: Writer, expectations: Expectations, rule: str) -> Prose:
    is_discrete = all(variable.space.discrete for variable in write.model.data)
    if rule == "scores":
        return (
            f"The {'probabilities sum' if is_discrete else 'density integrates'} to one whatever the parameters. "
            "Differentiating that identity shows that a score has mean zero, and differentiating again gives higher "
            "moments. So",
        )
    if rule == "sum":
        return ("Adding up over the support,",)
    if rule == "antiderivative":
        return ("Integrating against the density,",)
    if rule == "square":
        return (
            "The log-density is a quadratic in the data, so they are normal. A normal density peaks at its mean, and "
            "minus the second derivative of its logarithm is the inverse of its variance. Reading those off,",
        )
    forms = [
        form
        for own in expectations.rules(expectations.copy_index)
        if isinstance(own, Substitution)
        for form in own.forms
    ]
    form, u = forms[0], sp.Symbol(write.names.kept("standard", "u", "w", "v"))
    weight, turn = form.branches[0].weight, form.euler.turn
    shape = write.plain(W**weight.w * (1 + turn * W) ** weight.v * sp.exp(weight.growth * W))
    copies = expectations.copy_symbols(expectations.copy_index) if expectations.copy_index else {}
    variable = form.variable.xreplace({symbol: entry for entry, symbol in copies.items()})
    return say(
        "Substitute {}{}. The density becomes {}, so each expectation is a {} integral, or with logarithms a "
        "derivative of one:",
        line(u, "=", write.plain(variable)),
        ", on either side of its zero" if len(form.branches) > 1 else "",
        say("a multiple of {}", shape.xreplace({sp.Symbol(W.name): u})) if shape != 1 else "a constant",
        "beta" if turn else "gamma",
    )
