"""Bayes' rule in closed form: integrate out one parameter at a time, and name the posterior's constants."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.integrals.basis import opened_but_squares
from symgen.algebra.integrals.integrand import Integrand, Role
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Inv, Mat, inverse, is_matrix, normal, product, shape_of, spread_out, word
from symgen.algebra.nodes import Statistic, holds, symbol_of
from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Positive, PositiveDefinite, Real, Space
from symgen.algebra.tidy import factored, multiplied_out, shortest
from symgen.model.model import FamilyModel, Variable
from symgen.model.with_prior import WithPrior
from symgen.record.writer import Writer
from symgen.solve.maximise.problem import Problem
from symgen.solve.maximise.support import support_limits

_LETTERS = {"p": "kappa", "P": "Lambda", "Q": "Lambda", "M": "m"}
"""For the roles whose own letter is not the usual name of the constant."""


class NotConjugate(Exception):
    """A constant of the posterior cannot be given one name."""


@dataclass(frozen=True)
class ConjugateUpdate:
    """The posterior's constants, each in terms of the sample, the prior and those before it."""

    values: Mapping[Variable, sp.Expr]
    replaces: Mapping[Variable, Variable]
    """By hyperparameter, its value after the data. Empty unless the posterior is in the prior's own family."""
    stages: tuple[Integrand, ...] = ()
    """The posterior of each parameter given the later ones. Empty where it has no closed form."""
    log_integral: sp.Expr | None = None
    """Of the likelihood times the prior."""
    priors: tuple[Integrand, ...] = ()
    """The prior in the form of the stages, where it is a distribution in their family."""

    def signs(self, model: FamilyModel) -> Signs:
        return model.signs.assuming({variable.symbol: variable.space for variable in self.values})


def problem_of(model: FamilyModel) -> Problem:
    """For the values of each parameter that keep the sample in the support."""
    spaces = {variable.symbol: variable.space for variable in model.params}
    return Problem(Writer(model), sp.Tuple(*spaces), sp.Dummy(), spaces, model.signs, support_limits(model)[0])


def in_turn(problem: Problem, left: Collection[sp.Expr]) -> Iterator[sp.Expr]:
    """The parameters that can be integrated out next: those that bound no other."""
    yield from filter(replace(problem, unknowns={u: problem.unknowns[u] for u in left}).is_free, left)


def closed_update(joint: WithPrior, taken: Collection[str]) -> ConjugateUpdate | None:
    """In the prior's own hyperparameters where they can hold the posterior, else in new constants."""
    if is_tied(joint.model):
        return None
    problem = problem_of(joint.model)
    return _integrated(joint, problem, _Names(joint, taken, True)) or _integrated(
        joint, problem, _Names(joint, taken, False)
    )


def is_tied(model: FamilyModel) -> bool:
    """Whether the parameters have a constraint besides a simplex's own."""
    return len(model.constraints) > sum(variable.space.simplex for variable in model.params)


def _integrated(joint: WithPrior, problem: Problem, names: "_Names") -> ConjugateUpdate | None:
    kernel, prior = joint.n * joint.objective + joint.log_prior, joint.log_prior
    left, stages, before = list(joint.model.parameters), [], []
    while left:
        for parameter in in_turn(problem, left):
            others = [other for other in left if other != parameter]
            found = integrand_of(kernel, parameter, problem.feasible(parameter), names.signs)
            earlier = found and names.keeps_prior and found.like(prior, problem.unknowns[parameter])
            if found and (earlier or not names.keeps_prior) and (stage := names.stage(found, earlier or None, others)):
                break
        else:
            return None
        kernel, left = expand_logs(stage.log_value, names.signs), others
        prior = expand_logs(names.later(earlier.log_value), names.signs) if earlier else prior
        stages.append(stage)
        before += [earlier] if earlier else []
    if not all(map(names.carries, before, stages)):
        return None
    stages = [replace(stage, signs=names.signs) for stage in stages]
    return ConjugateUpdate(names.values, names.replaces, tuple(stages), kernel, tuple(before) * joint.proper)


def factored_out(value: sp.Expr, others: Collection[sp.Expr]) -> tuple[sp.Expr, sp.Expr]:
    """A constant as a scale, which holds the other parameters and no data, times what is free of them."""
    if is_matrix(value):
        scalars, words = zip(*map(word, sp.Add.make_args(spread_out(value))), strict=True)
        parts = [factored_out(scalar, others) for scalar in scalars]
        matrices = [sp.Mul(*factors) for factors in words]
        scale, free = parts[0][0], sp.Add(*(part * m for (_, part), m in zip(parts, matrices, strict=True)))
        if len(set(matrices)) == 1 and not matrices[0].has(Statistic):
            scale, free = scale * matrices[0], sp.Add(*(part for _, part in parts))
        if len({own for own, _ in parts}) > 1:
            raise NotConjugate
    elif holds(value, others):
        inside, outside = sp.sift(sp.Mul.make_args(factored(value)), lambda f: holds(f, others), binary=True)
        scale, free = sp.Mul(*inside), sp.Mul(*outside)
    else:
        scale, free = sp.S.One, value
    if scale.has(Statistic) or holds(free, others):
        raise NotConjugate
    return scale, free


def constant_like(name: str, value: sp.Expr, indices: tuple, space: Space) -> Variable:
    """A new constant with the value's shape. `indices` are those of the parameter that it belongs to."""
    symbol = sp.Symbol(name, real=True, positive=space == Positive or None)
    if is_matrix(value):
        shape = [_public(length) for length in shape_of(value)]
        return Variable(sp.MatrixSymbol(name, *shape), Mat(symbol, *shape_of(value), sp.S(space.definite)), space)
    if not free_indices(value):
        return Variable(sp.Symbol(name), symbol, space)
    return Variable(sp.IndexedBase(name, shape=[_public(j.size) for j in indices]), Entry(symbol, *indices), space)


def _public(length: sp.Expr) -> sp.Expr:
    return sp.Symbol(length.name) if length.is_Symbol else length


def later_name(name: str, size: str, is_taken: Callable[[str], bool]) -> str:
    """a_n for a, a0 or a_0."""
    stem = name.removesuffix("0").removesuffix("_") or name
    wishes = (f"{stem}_{size}", f"{name}_{size}", *(f"{stem}_{size}_{k}" for k in range(1, 99)))
    return next(wish for wish in wishes if not is_taken(wish))


class _Names:
    """Gives names to the constants of each stage, and remembers what they stand for."""

    def __init__(self, joint: WithPrior, taken: Collection[str], keeps_prior: bool) -> None:
        self._joint, self._taken, self.keeps_prior = joint, taken, keeps_prior
        self.values: dict[Variable, sp.Expr] = {}
        self.replaces: dict[Variable, Variable] = {}

    @property
    def signs(self) -> Signs:
        return ConjugateUpdate(self.values, {}).signs(self._joint.model)

    def stage(self, found: Integrand, prior: Integrand | None, others: list[sp.Expr]) -> Integrand | None:
        saved = dict(self.values), dict(self.replaces)
        try:
            return found.named(partial(self._constant, found, prior, others))
        except NotConjugate:
            self.values, self.replaces = saved
            return None

    def carries(self, prior: Integrand, stage: Integrand) -> bool:
        """Whether the prior, with its hyperparameters replaced, is the posterior."""
        gaps = (self.later(value) - stage.constants[role] for role, value in prior.constants.items())
        return all(gap == 0 or not is_matrix(gap) and multiplied_out(gap) == 0 for gap in gaps)

    def later(self, expr: sp.Expr) -> sp.Expr:
        return normal(expr.xreplace({symbol_of(h.symbol): symbol_of(n.symbol) for h, n in self.replaces.items()}))

    def _constant(
        self, found: Integrand, prior: Integrand | None, others: list[sp.Expr], role: str, value: sp.Expr
    ) -> sp.Expr:
        if not (holds(value, [self._joint.n]) or value.has(Statistic)):
            return value
        within = self._joint.model.signs.space_of(found.variable) if found.ROLES[role] is Role.END else None
        if prior is not None:
            return self._as_hyperparameter(prior.constants[role], value, others, within)
        scale, free = factored_out(value, others)
        if holds(scale, [self._joint.n]) or (found.ROLES[role] in (Role.LOCATION, Role.END) and scale != 1):
            raise NotConjugate
        letter = "kappa" if role in "PQ" and not is_matrix(free) else _LETTERS.get(role, role)
        space = Real if found.ROLES[role] is Role.LOCATION else PositiveDefinite if is_matrix(free) else Positive
        later = constant_like(self._fresh(letter), free, free_indices(found.variable), within or space)
        self.values[later] = self._tidied(free)
        return product(later.symbol, scale)

    def _as_hyperparameter(
        self, before: sp.Expr, value: sp.Expr, others: list[sp.Expr], within: Space | None
    ) -> sp.Expr:
        unused = [h for h in self._joint.hyperparameters if h not in self.replaces and holds(before, [h.symbol])]
        if len(unused) != 1:
            raise NotConjugate
        (hyperparameter,) = unused
        solved = self._solved(self.later(before), value, hyperparameter.symbol)
        if holds(solved, others) or not set(free_indices(solved)) <= set(hyperparameter.indices):
            raise NotConjugate
        space = within or hyperparameter.space.map(self.later)
        later = constant_like(self._fresh(hyperparameter.name), hyperparameter.symbol, hyperparameter.indices, space)
        self.values[later], self.replaces[hyperparameter] = self._tidied(solved), later
        return self.later(before)

    def _solved(self, function: sp.Expr, value: sp.Expr, unknown: sp.Expr) -> sp.Expr:
        if is_matrix(function):
            scalar, factors = word(function)
            terms = [word(term) for term in sp.Add.make_args(spread_out(value))]
            if factors in ([unknown], [Inv(unknown)]):
                scaled = value if scalar == 1 else sp.Add(*(sp.Mul(c / scalar, *own) for c, own in terms))
                return scaled if factors == [unknown] else inverse(scaled)
            if function.is_Add or any(own != factors for _, own in terms):
                raise NotConjugate
            function, value = scalar, sp.Add(*(c for c, _ in terms))
        solved = invert(function, value, unknown, self.signs) if function.has(unknown) else None
        if solved is None or function.is_polynomial(unknown) is False and solved.has(sp.sign):
            raise NotConjugate
        return solved if function == unknown else shortest(solved, multiplied_out(solved), factored(solved))

    def _tidied(self, value: sp.Expr) -> sp.Expr:
        """With each multiple of n together, so that n (1 - mean) is exactly zero where the mean is one."""
        if is_matrix(value) or not value.is_Add:
            return value
        spread = opened_but_squares(value)
        rows, others = sp.sift(sp.Add.make_args(spread), lambda t: self._joint.n in sp.Mul.make_args(t), binary=True)
        if len(rows) != 2 or not any(term.could_extract_minus_sign() for term in rows):
            return spread
        return sp.Add(*others, self._joint.n * sp.Add(*(term / self._joint.n for term in rows)))

    def _fresh(self, name: str) -> str:
        own = {variable.name for variable in self.values}
        return later_name(name, self._joint.n.name, lambda wish: wish in self._taken or wish in own)
