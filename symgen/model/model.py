"""A Family in the engine's own symbols, with its log-density and what is known about signs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.kinks import with_absolute_values
from symgen.algebra.logs import expand_logs, log_of
from symgen.algebra.nodes import Observed
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Space
from symgen.model.family import Family
from symgen.model.support import fold_support
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import name_of


@dataclass(frozen=True)
class Variable:
    public: sp.Basic
    """The user's own object."""
    symbol: sp.Symbol
    space: Space

    @property
    def name(self) -> str:
        return str(self.symbol.name)


@dataclass(frozen=True)
class Model:
    family: Family
    data: tuple[Variable, ...]
    params: tuple[Variable, ...]
    given: tuple[Variable, ...]
    known: tuple[Variable, ...]
    density: sp.Expr | None
    """On the support. None where the user gave its logarithm."""
    log_density: sp.Expr
    signs: Signs

    @property
    def columns(self) -> tuple[Variable, ...]:
        return self.data + self.given

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.known + self.params + self.given + self.data

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        return tuple(variable.symbol for variable in self.params)

    def moving_ends(self) -> Iterator[tuple[Variable, int]]:
        """The ends of the support that hold a parameter, as (variable, side)."""
        for variable in self.data:
            yield from ((variable, side) for side in SIDES if variable.space.end(side).has(*self.parameters))


def model_of(family: Family) -> Model:
    symbols: dict[str, sp.Symbol] = {}

    def own(expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({symbol: symbols[symbol.name] for symbol in expr.free_symbols})

    variables: dict[str, Variable] = {}
    for public, space, observed in _in_order_of_need(family):
        space = space.map(own)
        symbols[name_of(public)] = (Observed if observed else sp.Symbol)(
            name_of(public), **_assumptions(space)
        )
        variables[name_of(public)] = Variable(public, symbols[name_of(public)], space)
    data, params, given, known = (
        tuple(variables[name_of(key)] for key in role)
        for role in (family.data, family.params, family.given, family.known)
    )
    formula = own(family.expression)
    _refuse_unevaluated(formula)
    signs = Signs({variable.symbol: variable.space for variable in variables.values()})
    vanishing = sp.S.Zero if family.density is not None else -sp.oo
    formula, supports = fold_support(formula, vanishing, {v.symbol: v.space for v in data}, signs)
    data = tuple(replace(variable, space=supports[variable.symbol]) for variable in data)
    signs = _with_ordered_ends(signs.assuming(supports), data, params)
    log_density = expand_logs(formula, signs) if family.density is None else log_of(formula, signs)
    log_density = with_absolute_values(log_density, [variable.symbol for variable in params], signs)
    return Model(
        family, data, params, given, known, None if family.density is None else formula, log_density, signs
    )


def _in_order_of_need(family: Family) -> Iterator[tuple[sp.Basic, Space, bool]]:
    """Each variable after those in the ends of its space."""
    roles = ((family.known, False), (family.params, False), (family.given, True), (family.data, True))
    waiting = {
        name_of(key): (key, space, observed) for role, observed in roles for key, space in role.items()
    }
    rows = {name for name, (_, _, observed) in waiting.items() if observed}
    for name, (_, space, observed) in waiting.items():
        if not observed and (inside := sorted(rows & set(map(name_of, space.free_symbols)))):
            raise SymgenError(
                f"The space of {name} holds {listed(inside)}, which changes from row to row. "
                f"Put {name} in the ends of the data's space instead."
            )
    while waiting:
        ready = [
            name
            for name, (_, s, _) in waiting.items()
            if waiting.keys().isdisjoint(map(name_of, s.free_symbols))
        ]
        if not ready:
            raise SymgenError(
                f"The spaces of {listed(list(waiting))} refer to each other. "
                "Give the first a fixed space, and let later ones refer to it."
            )
        yield from map(waiting.pop, ready)


def _assumptions(space: Space) -> dict[str, bool]:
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


def _refuse_unevaluated(formula: sp.Expr) -> None:
    for node in formula.atoms(sp.Sum, sp.Product, sp.Integral, sp.Derivative, sp.core.function.AppliedUndef):
        raise SymgenError(
            f"The density holds {node}, which has no closed form that symgen can differentiate and compile. "
            "Write it with SymPy's named functions, or call .doit() on it."
        )


def _with_ordered_ends(signs: Signs, data: tuple[Variable, ...], params: tuple[Variable, ...]) -> Signs:
    """A support is not empty, so the interval (a, b) tells that b > a."""
    for variable in data:
        width = variable.space.high - variable.space.low
        if width.is_infinite or signs.of(width):
            continue
        for parameter in reversed(params):
            slope = derivative(width, parameter.symbol)
            if slope.is_number and slope != 0:
                end = (parameter.symbol - width / slope).expand()
                space = parameter.space.with_end(-1 if slope > 0 else 1, end, not variable.space.discrete)
                signs = signs.assuming({parameter.symbol: space})
                break
    return signs
