"""Find a conjugate prior, by reading the likelihood as a function of the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.averages import average, is_inside, open_averages, reaverage
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import Entry, free_indices, generic_indices, under_binders
from symgen.algebra.integrals import integrand_of, log_stretch
from symgen.algebra.integrand import Integrand
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Inv, inverse, is_column, is_matrix, product, shape_of
from symgen.algebra.nodes import Avg, Statistic, holds
from symgen.algebra.plain import plain
from symgen.algebra.scalar_integrals import PowerIntegrand
from symgen.algebra.spaces import NonNegative, Positive, PositiveDefinite, Real, Space
from symgen.algebra.tidy import multiplied_out
from symgen.model.family import Family
from symgen.model.joint import Joint
from symgen.model.model import Model, Variable, model_of
from symgen.model.priors import names_in
from symgen.model.writer import Writer
from symgen.runtime.errors import SymgenError, listed
from symgen.solve.updating import NotConjugate, Update, constant_like, factored_out, in_turn, later_name, problem_of

_N = sp.Dummy("n", positive=True)


@dataclass(frozen=True)
class Conjugate:
    prior: Family
    imagined: Mapping[str, sp.Expr]
    """Where the prior is the likelihood of an imagined sample: by hyperparameter, the statistic of that sample."""


def conjugate_of(family: Family) -> Conjugate:
    model = model_of(family)
    objective = reaverage(average(model.log_density, model.parameters), model.parameters)
    plain_spaces = not family.constraints or not any(holds(c.excess, model.parameters) for c in _declared(model))
    found = _by_identities(model, objective) if plain_spaces else None
    return Conjugate(found, {}) if found else _by_imagined_sample(model, objective)


def _declared(model: Model) -> list:
    """The constraints on parameters, other than a simplex's own."""
    simplexes = [(variable.symbol,) for variable in model.params if variable.space.simplex]
    return [constraint for constraint in model.constraints if constraint.variables not in simplexes]


class _Hyperparameters:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.variables: list[Variable] = []

    def new(self, letter: str, like: sp.Expr, space: Space) -> sp.Expr:
        taken = names_in(self._model.family) | {variable.name for variable in self.variables}
        name = next(name for name in (letter, *(f"{letter}{k}" for k in range(99))) if name not in taken)
        self.variables.append(constant_like(name, like, free_indices(like), space))
        return self.variables[-1].symbol

    def family(self, log_density: sp.Expr, spaces: Mapping[sp.Expr, Space], normalised: bool, name: str) -> Family:
        model = replace(self._model, known=(*self._model.known, *self.variables))
        write, used = Writer(model), sp.Tuple(log_density, *(end for s in spaces.values() for end in (s.low, s.high)))

        def key(variable: Variable) -> sp.Basic:
            """A matrix that the family uses entry by entry is written with indices."""
            by_entry = isinstance(variable.public, sp.MatrixSymbol) and not is_matrix(variable.symbol)
            return constant_like(variable.name, variable.symbol, variable.indices, Real).public if by_entry else None

        on_parameters = [c for c in model.family.constraints if not {*map(str, c.atoms(sp.Symbol))} & _rows(model)]
        return Family(
            write.plain(exponentiated(log_density)),
            data={key(v) or v.public: spaces[v.symbol].map(write.plain) for v in model.params},
            params={},
            known={v.public: v.space.map(write.plain) for v in model.known if holds(used, [v.symbol])},
            constraints=on_parameters,
            normalised=normalised,
            name=name,
            names=model.family.names,
        )


def _rows(model: Model) -> set[str]:
    return {variable.name for variable in model.columns}


def _by_identities(model: Model, objective: sp.Expr) -> Family | None:
    """Each parameter, given the later ones, gets the integrand of the identity that its likelihood fits."""
    problem, made = problem_of(model), _Hyperparameters(model)
    kernel, left, priors = _N * objective, list(model.parameters), []
    while left:
        for parameter in in_turn(problem, left):
            others, before = [other for other in left if other != parameter], list(made.variables)
            signs = model.signs.assuming({variable.symbol: variable.space for variable in made.variables})
            found = integrand_of(kernel, parameter, problem.feasible(parameter), signs, stretched=False)
            if found and (both := _prior_and_rest(found, kernel, problem.unknowns[parameter], others, made)):
                break
            made.variables = before
        else:
            return None
        priors.append(both[0])
        kernel, left = both[1], others
    spaces = {prior.variable: prior.space for prior in priors}
    return made.family(sp.Add(*(prior.log_density for prior in priors)), spaces, True, "Conjugate prior")


def _prior_and_rest(
    found: Integrand, kernel: sp.Expr, space: Space, others: list[sp.Expr], made: _Hyperparameters
) -> tuple[Integrand, sp.Expr] | None:
    """The prior, and what is left of the likelihood once this parameter is integrated out."""

    def stand_in(role: str, value: sp.Expr) -> sp.Expr:
        scale, free = factored_out(value, others)
        if holds(scale, [_N]) or (role in "mMc" and scale != 1):
            raise NotConjugate
        space = Real if role in "mMc" else PositiveDefinite if is_matrix(free) else Positive
        return product(constant_like(f"#{role}{len(others)}", free, free_indices(found.variable), space).symbol, scale)

    try:
        constants = {role: _hyperparameter(found, role, space, others, made) for role in _in_usual_order(found)}
        signs = found.signs.assuming({variable.symbol: variable.space for variable in made.variables})
        prior = replace(
            found,
            signs=signs,
            space=space,
            log_stretch=log_stretch(found.inner, found.variable, signs),
            constants={role: constants[role] for role in found.constants},
        )
        if isinstance(prior, PowerIntegrand):
            if prior.log_stretch != 0 and holds(constants["a"], others):
                return None  # Its density would be unbounded for some values of the others, and have no mode.
            prior = replace(prior, space=space.with_end(prior.side, constants["c"], False))
        stage = prior.like(kernel + prior.log_density, found.space)
        return stage and (prior, expand_logs(stage.named(stand_in).log_value, signs))
    except NotConjugate:
        return None


def _in_usual_order(found: Integrand) -> list[str]:
    return sorted(found.constants, key=lambda role: role not in "mM")


def _hyperparameter(
    found: Integrand, role: str, space: Space, others: list[sp.Expr], made: _Hyperparameters
) -> sp.Expr:
    """A precision that other parameters scale is a multiple of that scale. One on its own is an inverse variance."""
    variable, value = found.variable, found.constants[role]
    entry = sp.S.One if is_matrix(variable) else variable
    if role in "mM":
        centre = space if space.circular else Real
        return made.new("m" if not is_matrix(variable) or is_column(variable) else "M", variable, centre)
    if role == "c":
        return made.new("c", entry, replace(space, low_open=True, high_open=True))
    if role == "nu":
        return made.new("nu", entry, Space(shape_of(variable)[0] - 1))
    if role == "Psi":
        inverted = not isinstance(found.inner, Inv)
        scale = made.new("W" if inverted else "Psi", variable, PositiveDefinite)
        return inverse(scale) if inverted else scale
    if role not in "pPQ":
        scale = factored_out(value, others)[0] if isinstance(found, PowerIntegrand) else sp.S.One
        return scale * made.new(role, entry, NonNegative if role == "kappa" else Positive)
    if not (holds(value, [_N]) or value.has(Statistic)):
        return value
    scale, free = factored_out(value, others)
    if not holds(scale, others) and role != "Q":
        return inverse(made.new("S", value, PositiveDefinite)) if role == "P" else 1 / made.new("v", entry, Positive)
    if is_matrix(free):
        return product(scale, made.new("Lambda", free, PositiveDefinite))
    return product(made.new("kappa", entry, Positive), scale)


def _by_imagined_sample(model: Model, objective: sp.Expr) -> Conjugate:
    """The likelihood of nu imagined rows, whose statistics are the other hyperparameters."""
    parameters, made = model.parameters, _Hyperparameters(model)
    terms = sp.Add.make_args(open_averages(objective, parameters))
    moving = sp.Add(*(t for term in terms for t in _opened(term, parameters) if holds(t, parameters)))
    problem = problem_of(model)
    tangled = [v.name for v in model.params if is_inside(moving, [v.symbol]) or _bounds_a_limit(problem, v)]
    if tangled:
        raise SymgenError(
            f"The family has no conjugate prior: the data cannot be parted from {listed(tangled)} in its "
            f"log-density, {plain(model.log_density)}, so no statistics suffice. Pass a prior of your own, which "
            f"still gets its MAP estimate{f', or fix {listed(tangled)}' * (len(tangled) < len(parameters))}."
        )
    count = made.new("nu", sp.S.One, Positive)
    imagined: dict[sp.Expr, sp.Expr] = {}
    several = len(moving.atoms(Avg)) > 1

    def imagine(node: sp.Expr) -> sp.Expr:
        if not isinstance(node, Avg):
            return node
        indices = free_indices(node)
        typical = node.xreplace(dict(zip(indices, generic_indices(j.size for j in indices), strict=True)))
        if typical not in imagined:
            space = {1: Positive, -1: Space(high=sp.S.Zero)}.get(model.signs.of(typical) or 0, Real)
            imagined[typical] = made.new(f"t{len(imagined) + 1}" if several else "t", typical, space)
        return Entry(imagined[typical].symbol, *indices) if indices else imagined[typical]

    kernel = sp.Add(*(count * term for term in sp.Add.make_args(under_binders(moving, imagine))))
    spaces, ends = dict(problem.unknowns), {}
    for parameter, side in sorted(problem.limits, key=lambda pair: parameters.index(pair[0])):
        own = replace(problem.unknowns[parameter], low_open=True, high_open=True).map(lambda end: end.xreplace(ends))
        letter = f"c{len(ends) + 1}" if len(problem.limits) > 1 else "c"
        ends[parameter] = imagined[problem.limits[parameter, side]] = made.new(letter, parameter, own)
        spaces[parameter] = spaces[parameter].with_end(side, ends[parameter], False)
    prior = made.family(kernel, spaces, False, "Conjugate prior")
    return Conjugate(prior, {count.name: sp.S.One} | {name.name: statistic for statistic, name in imagined.items()})


def _opened(term: sp.Expr, parameters: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
    return sp.Add.make_args(multiplied_out(term) if holds(term, parameters) else term)


def _bounds_a_limit(problem: object, variable: Variable) -> bool:
    return any(holds(limit, [variable.symbol]) for limit in problem.limits.values())


def pooled_update(joint: Joint, imagined: Mapping[str, sp.Expr], taken: set[str]) -> Update:
    """The imagined sample and the real one, as one."""
    own = {variable.name: variable for variable in joint.model.variables}
    values: dict[Variable, sp.Expr] = {}
    replaces: dict[Variable, Variable] = {}
    limits = {limit: side for (_, side), limit in problem_of(joint.model).limits.items()}
    symbols = {str(symbol): symbol for symbol in sp.Tuple(*(v.symbol for v in own.values())).atoms(sp.Symbol)}
    count = own[next(iter(imagined))]
    for name, statistic in imagined.items():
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
    return Update(values, replaces)
