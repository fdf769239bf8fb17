"""The conjugate prior of any family with sufficient statistics: the likelihood of pseudo-observations."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from symgen.algebra.averages import is_inside, open_averages
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, free_indices, generic_indices, over_all, under_binders
from symgen.algebra.logs import log_of
from symgen.algebra.nodes import Avg, holds
from symgen.algebra.plain import plain
from symgen.algebra.spaces import Positive, Real, Space
from symgen.algebra.tidy import multiplied_out, tidy
from symgen.model.model import FamilyModel, Variable
from symgen.model.with_prior import WithPrior
from symgen.runtime.errors import SymgenError, listed, require
from symgen.solve.bayes.hyperparameters import Conjugate, Hyperparameters, outweighs_data
from symgen.solve.bayes.updating import ConjugateUpdate, constant_like, later_name, problem_of
from symgen.solve.maximise.natural import is_full_and_regular, natural_form
from symgen.solve.maximise.problem import Problem
from symgen.verify.checker import Checker


def by_pseudo_observations(checker: Checker, objective: sp.Expr) -> Conjugate:
    """The likelihood of nu pseudo-observations, whose statistics are the other hyperparameters."""
    model = checker.model
    parameters, made = model.parameters, Hyperparameters(model)
    moving = _moving(open_averages(objective, parameters), parameters)
    problem = problem_of(model)
    tangled = [v.name for v in model.params if is_inside(moving, [v.symbol]) or _bounds_a_limit(problem, v)]
    if tangled:
        raise SymgenError(
            f"The family has no conjugate prior: the data cannot be parted from {listed(tangled)} in its "
            f"log-density, {plain(model.log_density)}, so no statistics suffice. Pass a prior of your own, which "
            f"still gets its MAP estimate{f', or fix {listed(tangled)}' * (len(tangled) < len(parameters))}."
        )
    require(
        moving != 0,
        "The likelihood is flat wherever it is not zero, so the posterior under a conjugate prior would be flat too, "
        "and have no MAP estimate. Pass a prior of your own that is not flat.",
    )
    count = made.new("nu", sp.S.One, Positive)
    pseudo_observations: dict[sp.Expr, sp.Expr] = {}
    several = len(moving.atoms(Avg)) > 1

    def imagine(node: sp.Expr) -> sp.Expr:
        if not isinstance(node, Avg):
            return node
        indices = free_indices(node)
        typical = node.xreplace(dict(zip(indices, generic_indices(j.size for j in indices), strict=True)))
        if typical not in pseudo_observations:
            space = {1: Positive, -1: Space(high=sp.S.Zero)}.get(model.signs.of(typical) or 0, Real)
            pseudo_observations[typical] = made.new(
                f"t{len(pseudo_observations) + 1}" if several else "t", typical, space
            )
        return Entry(pseudo_observations[typical].symbol, *indices) if indices else pseudo_observations[typical]

    kernel = sp.Add(*(count * term for term in sp.Add.make_args(under_binders(moving, imagine))))
    spaces, ends = dict(problem.unknowns), dict[sp.Expr, sp.Expr]()
    for parameter, side in sorted(problem.limits, key=lambda pair: parameters.index(pair[0])):
        own = replace(problem.unknowns[parameter], low_open=True, high_open=True).map(lambda end: end.xreplace(ends))
        letter = f"c{len(ends) + 1}" if len(problem.limits) > 1 else "c"
        ends[parameter] = pseudo_observations[problem.limits[parameter, side]] = made.new(letter, parameter, own)
        spaces[parameter] = spaces[parameter].with_end(side, ends[parameter], False)
    log_jacobian = _log_jacobian(model)
    kernel += 0 if outweighs_data(log_jacobian, checker) else log_jacobian
    prior = made.family(kernel, spaces, False, "Conjugate prior")
    return Conjugate(
        prior, {count.name: sp.S.One} | {name.name: statistic for statistic, name in pseudo_observations.items()}
    )


def _log_jacobian(model: FamilyModel) -> sp.Expr:
    """Of the natural parameters. As a density of those, the prior is proper whenever its statistics are possible."""
    form, parameters = natural_form(model), model.parameters
    if form is None or model.constraints or any(model.moving_ends()) or not is_full_and_regular(model, form):
        return sp.S.Zero
    slopes = sp.Matrix([[derivative(c, parameter) for parameter in parameters] for c in form.coefficients])
    determinant = slopes.det(method="berkowitz")
    determinant = tidy(sp.trigsimp(determinant) if determinant.has(sp.sin, sp.cos) else determinant, model.signs)
    size = tidy((model.signs.of(determinant) or 1) * determinant, model.signs)
    return over_all(_moving(log_of(size, model.signs), parameters), free_indices(parameters[0]))


def _moving(expr: sp.Expr, parameters: tuple[sp.Expr, ...]) -> sp.Expr:
    """The terms that hold a parameter."""
    terms = (term for whole in sp.Add.make_args(expr) for term in _opened(whole, parameters))
    return sp.Add(*(term for term in terms if holds(term, parameters)))


def _opened(term: sp.Expr, parameters: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
    return sp.Add.make_args(multiplied_out(term) if holds(term, parameters) else term)


def _bounds_a_limit(problem: Problem, variable: Variable) -> bool:
    return any(holds(limit, [variable.symbol]) for limit in problem.limits.values())


def pooled_update(joint: WithPrior, pseudo_observations: Mapping[str, sp.Expr], taken: set[str]) -> ConjugateUpdate:
    """The pseudo-observations and the sample, pooled."""
    own = {variable.name: variable for variable in joint.model.variables}
    values: dict[Variable, sp.Expr] = {}
    replaces: dict[Variable, Variable] = {}
    limits = {limit: side for (_, side), limit in problem_of(joint.model).limits.items()}
    symbols = {str(symbol): symbol for symbol in sp.Tuple(*(v.symbol for v in own.values())).atoms(sp.Symbol)}
    count = own[next(iter(pseudo_observations))]
    for name, statistic in pseudo_observations.items():
        before = own[name]
        statistic = statistic.xreplace({s: symbols.get(s.name, s) for s in statistic.atoms(sp.Symbol)})
        wish = later_name(name, joint.n.name, (taken | {variable.name for variable in values}).__contains__)
        replaces[before] = after = constant_like(wish, before.symbol, before.indices, before.space)
        if before == count:
            values[after] = count.symbol + joint.n
        elif statistic in limits:
            values[after] = (sp.Min if limits[statistic] > 0 else sp.Max)(before.symbol, statistic, evaluate=False)
        else:
            values[after] = (count.symbol * before.symbol + joint.n * statistic) / replaces[count].symbol
    return ConjugateUpdate(values, replaces)
