"""A Family in the engine's own symbols, with its log-density and what is known about signs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.calculus import derivative
from symgen.algebra.cases import MAX_TABULATED, by_groups, over_groups, split_cases, with_cases_outside
from symgen.algebra.indexed import Entry, Holds, Index, Over, by_category, free_indices, generic_indices, over
from symgen.algebra.kinks import with_absolute_values
from symgen.algebra.logs import expand_logs, log_of
from symgen.algebra.matrices import Mat, shape_of
from symgen.algebra.nodes import Avg, Observed, holds, symbol_of, varies
from symgen.algebra.plain import plain
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import SIDES, Space, lattice
from symgen.algebra.tails import with_phi
from symgen.algebra.zero_rows import finite_limit, singular_columns, with_zero_case
from symgen.model.domain import domain_of
from symgen.model.family import ROLES, Family
from symgen.model.inner_products import with_inner_products
from symgen.model.reading import variables_in
from symgen.model.support import fold_support
from symgen.model.translate import Translator, works_by_entry
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import name_of


@dataclass(frozen=True)
class Variable:
    public: sp.Basic
    """The user's own object."""
    symbol: sp.Expr
    """What stands for it in the engine: a symbol, the typical entry of an array, or a matrix."""
    space: Space

    @property
    def name(self) -> str:
        return str(self.symbol.name)

    @property
    def indices(self) -> tuple[Index, ...]:
        return free_indices(self.symbol)

    @property
    def shape(self) -> tuple[sp.Expr, ...]:
        """Of its values as NumPy arrays, where a vector has one axis."""
        if isinstance(self.symbol, Mat):
            return tuple(length for length in shape_of(self.symbol) if length != 1) or (sp.S.One,)
        return tuple(index.size for index in self.indices)


@dataclass(frozen=True)
class Constraint:
    """An expression that must be zero, for every value of its free indices."""

    excess: sp.Expr
    variables: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class FamilyModel:
    family: Family
    data: tuple[Variable, ...]
    params: tuple[Variable, ...]
    given: tuple[Variable, ...]
    known: tuple[Variable, ...]
    sizes: tuple[Variable, ...]
    constraints: tuple[Constraint, ...]
    """On the parameters, a simplex's among them."""
    data_constraints: tuple[Constraint, ...]
    density: sp.Expr | None
    """On the support. None where the user gave its logarithm."""
    log_density: sp.Expr
    signs: Signs

    @property
    def columns(self) -> tuple[Variable, ...]:
        return self.data + self.given

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.sizes + self.known + self.params + self.given + self.data

    @property
    def parameters(self) -> tuple[sp.Expr, ...]:
        return tuple(variable.symbol for variable in self.params)

    @cached_property
    def domain(self) -> tuple[sp.Expr, ...]:
        """Functions of the parameters and the covariates that must not be negative in any row."""
        data = [variable.symbol for variable in self.data]
        return domain_of(self.log_density, data, self.parameters, self.signs) if self.given else ()

    @cached_property
    def groups(self) -> "dict[tuple[sp.Expr, sp.Expr], FamilyModel]":
        """The model at each value of a covariate that tells samples apart. Empty if none does."""
        tests = sp.Tuple(*self.log_density.atoms(Holds))
        for group in (v.symbol for v in self.given if v.symbol.is_Symbol and tests.has(v.symbol)):
            if 1 < len(points := self.signs.points(group)) <= MAX_TABULATED:
                return {(group, at): replace(self, log_density=self.log_density.xreplace({group: at})) for at in points}
        return {}

    def by_group(self, expr: sp.Expr) -> sp.Expr:
        """With one term for each of the `groups`, after what they all share."""
        if not self.groups:
            return expr
        return over_groups({case: simplified(expr.xreplace(dict([case])), self.signs) for case in self.groups})

    def closed_support(self, variable: Variable) -> Space:
        """An estimate may put an observation on an end that it moves, so such an end counts as inside."""
        space = variable.space
        for side in (side for side in SIDES if holds(space.end(side), self.parameters)):
            space = space.with_end(side, space.end(side), False)
        return space

    def moving_ends(self) -> Iterator[tuple[Variable, int]]:
        """The ends of the support that hold a parameter, as (variable, side)."""
        for variable in self.data:
            yield from ((variable, side) for side in SIDES if holds(variable.space.end(side), self.parameters))


def model_of(family: Family) -> FamilyModel:
    if family.inequalities:
        raise SymgenError(
            f"The constraint {family.inequalities[0]} is an inequality, which only sg.mle takes. Write it as an end of "
            "a parameter's space, or leave it out."
        )
    # A positive definite matrix is differentiated as a whole, so it cannot be taken entry by entry.
    is_whole = any(space.definite for role in ROLES for space in getattr(family, role).values())
    written = with_inner_products(family.expression) if is_whole else family.expression
    variables, translate = _declare(family, works_by_entry(written, *family.constraints))
    data, params, given, known, sizes = (
        tuple(variables[name_of(key)] for key in role if role is not family.known or key not in family.sizes)
        for role in (family.data, family.params, family.given, family.known, family.sizes)
    )
    parameters = [variable.symbol for variable in params]
    constraints, data_constraints = _constraints(family, translate, data, params)
    signs = Signs({variable.symbol: variable.space for variable in variables.values()})
    vanishing = sp.S.Zero if family.density is not None else -sp.oo
    formula, supports = fold_support(with_phi(translate(written)), vanishing, {v.symbol: v.space for v in data}, signs)
    formula = with_cases_outside(formula, [variable.symbol for variable in data])
    data = tuple(replace(variable, space=supports[variable.symbol]) for variable in data)
    signs = _with_ordered_ends(signs.assuming(supports), data, params)
    log_density = expand_logs(formula, signs) if family.density is None else log_of(formula, signs)
    if family.density is not None:
        log_density = _with_cases_at_zero(log_density, formula, given, signs)
    log_density = by_groups(log_density, [variable.symbol for variable in given], parameters, signs)
    log_density, identities = split_cases(with_absolute_values(log_density, parameters, signs), parameters, signs)
    categories = {symbol_of(v.symbol): v.space.high for v in data + given if v.space.categorical}
    for constraint in data_constraints:
        total = average(constraint.excess)
        last = max((term for term in sp.Add.make_args(total) if term.has(Avg)), key=lambda t: (t.has(Over), str(t)))
        scale, last = last.as_coeff_Mul()
        identities[last] = last - total / scale
    return FamilyModel(
        family, data, params, given, known, sizes, constraints, data_constraints,
        density=None if family.density is None else formula,
        log_density=by_category(log_density, categories),
        signs=Signs(signs.spaces, identities),
    )  # fmt: skip


def _with_cases_at_zero(log_density: sp.Expr, density: sp.Expr, given: tuple[Variable, ...], signs: Signs) -> sp.Expr:
    """Where a covariate is zero, the density may have a limit although the terms of its logarithm have none."""
    for column in (c for c in singular_columns(density, signs) if c in [variable.symbol for variable in given]):
        limit = finite_limit(density, column, signs)
        there = sp.nan if limit is None else log_of(limit, signs)
        if not there.has(sp.nan, sp.zoo, sp.oo, -sp.oo) and finite_limit(log_density, column, signs) is None:
            log_density = with_zero_case(log_density, column, there)
    return log_density


def _declare(family: Family, by_entry: bool) -> tuple[dict[str, Variable], Translator]:
    variables = {
        size.name: Variable(size, sp.Symbol(size.name, positive=True), lattice(sp.S.One, sp.oo))
        for size in family.sizes
    }
    symbols = {name: variable.symbol for name, variable in variables.items()}
    categories: dict[str, sp.Expr] = {}
    translate = Translator(symbols, categories)
    for public, space, observed in _in_order_of_need(family):
        name, shape = name_of(public), [translate(length) for length in family.shape_of(public)]
        if name in variables:
            continue
        is_matrix = isinstance(public, sp.MatrixSymbol) and not by_entry
        _check_shape(public, shape, space, is_matrix, observed)
        indices = generic_indices(length for length in shape if length != 1 or isinstance(public, sp.IndexedBase))
        together = {
            str(j): own
            for entry in sp.Tuple(space.low, space.high).atoms(sp.Indexed)
            for j, own in zip(entry.indices, indices, strict=False)
        }
        space = space.map(partial(translate, bound=together))
        symbol = (Observed if observed else sp.Symbol)(name, **assumptions_of(space))
        symbols[name] = Mat(symbol, *shape, sp.S(space.definite)) if is_matrix else Entry(symbol, *indices)
        variables[name] = Variable(public, symbols[name], space)
        categories |= {name: space.high} if space.categorical else {}
    return variables, translate


def _check_shape(public: sp.Basic, shape: list[sp.Expr], space: Space, is_matrix: bool, observed: bool) -> None:
    if any(not (length.is_Symbol or length.is_Integer) for length in shape):
        raise SymgenError(f"The shape of {public} is {tuple(shape)}. Make each length one symbol or a number.")
    if space.definite and not (is_matrix and shape[0] == shape[1]):
        raise SymgenError(
            f"{public} is PositiveDefinite, so it must be a square MatrixSymbol that the density uses as a whole, "
            "not entry by entry. Use sp.Trace in place of [0, 0]."
        )
    if space.simplex and (not shape or is_matrix):
        raise SymgenError(
            f"{public} is on a Simplex, so it must be an IndexedBase. "
            "For separate symbols, use sg.UnitInterval and constraints=[sp.Eq(a + b + c, 1)]."
        )
    if space.members and (shape or observed and len(space.members) <= (space.high - space.low) / space.step):
        raise SymgenError(
            f"{space} is not a space that {public} can live in: only a lone parameter can take values that are not "
            "evenly spaced. Number the values, or use sg.Categories."
        )
    if space.categorical and (is_matrix or not observed):
        raise SymgenError(
            f"{public} cannot be in Categories: only data and covariates can, as a Symbol or IndexedBase."
        )


def _constraints(
    family: Family, translate: Translator, data: tuple[Variable, ...], params: tuple[Variable, ...]
) -> tuple[tuple[Constraint, ...], tuple[Constraint, ...]]:
    """Those on the parameters, and those on the data."""
    excesses = [over(v.symbol, v.indices[-1]) - 1 for v in params + data if v.space.simplex]
    for equality in family.constraints:
        bound = _for_every(equality, params + data, translate)
        excesses.append(translate(equality.lhs, bound) - translate(equality.rhs, bound))
    found: tuple[list[Constraint], list[Constraint]] = ([], [])
    for excess in dict.fromkeys(excesses):
        moved, seen = (tuple(v.symbol for v in role if holds(excess, [v.symbol])) for role in (params, data))
        if bool(moved) == varies(excess) or not (moved or seen):
            raise SymgenError(
                f"The constraint {plain(excess)} = 0 must be on the parameters alone, or on the data alone. "
                "Put a relation between the two into the density or its support."
            )
        found[not moved].append(Constraint(excess, moved or seen))
    return tuple(found[0]), tuple(found[1])


def _for_every(equality: sp.Eq, variables: tuple[Variable, ...], translate: Translator) -> dict[str, sp.Expr]:
    """An index that no sum binds and nothing declares, as in Eq(W[1, k], 0), runs over its whole axis."""
    axes = {variable.name: variable.indices for variable in variables}
    loose = {str(symbol) for symbol in equality.free_symbols if not translate.declares(str(symbol))}
    return {
        str(letter): index
        for entry in sorted(equality.atoms(sp.Indexed), key=str)
        for letter, index in zip(entry.indices, axes.get(entry.base.name, ()), strict=False)
        if str(letter) in loose
    }


def _in_order_of_need(family: Family) -> Iterator[tuple[sp.Basic, Space, bool]]:
    """Each variable after those in the ends of its space."""
    roles = ((family.known, False), (family.params, False), (family.given, True), (family.data, True))
    waiting = {name_of(key): (key, space, observed) for role, observed in roles for key, space in role.items()}
    rows = {name for name, (_, _, observed) in waiting.items() if observed}
    for name, (_, space, observed) in waiting.items():
        if not observed and (inside := sorted(rows & set(variables_in(space.low, space.high)))):
            raise SymgenError(
                f"The space of {name} holds {listed(inside)}, which changes from row to row. "
                f"Put {name} in the ends of the data's space instead."
            )
    while waiting:
        ready = [name for name, (_, s, _) in waiting.items() if waiting.keys().isdisjoint(variables_in(s.low, s.high))]
        if not ready:
            raise SymgenError(
                f"The spaces of {listed(list(waiting))} refer to each other. "
                "Give the first a fixed space, and let later ones refer to it."
            )
        yield from map(waiting.pop, ready)


def assumptions_of(space: Space) -> dict[str, bool]:
    """Never integer: SymPy would turn loggamma(x) into log(gamma(x)), which overflows."""
    facts = {"real": True}
    if space.circular:
        return facts
    for side, strict, weak in ((-1, "positive", "nonnegative"), (1, "negative", "nonpositive")):
        margin = -side * space.end(side)
        if margin.is_positive or (margin.is_nonnegative and space.is_open(side)):
            facts[strict] = True
        elif margin.is_nonnegative:
            facts[weak] = True
    return facts


def _with_ordered_ends(signs: Signs, data: tuple[Variable, ...], params: tuple[Variable, ...]) -> Signs:
    """A support is not empty, so the interval (a, b) tells that b > a."""
    for variable in data:
        width = variable.space.high - variable.space.low
        if width.is_infinite or signs.of(width):
            continue
        for parameter in (parameter for parameter in reversed(params) if width.has(parameter.symbol)):
            slope = derivative(width, parameter.symbol)
            if slope.is_number and slope != 0:
                end = (parameter.symbol - width / slope).expand()
                space = parameter.space.with_end(-1 if slope > 0 else 1, end, not variable.space.discrete)
                signs = signs.assuming({parameter.symbol: space})
                break
    return signs
