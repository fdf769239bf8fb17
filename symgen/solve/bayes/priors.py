"""The likelihood times the prior, as one model."""

from copy import copy
from dataclasses import replace
from itertools import chain, count
from typing import Any

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import substituted, under_binders
from symgen.algebra.limits import limit_at
from symgen.algebra.logs import expand_logs
from symgen.algebra.spaces import SIDES, Positive, Space
from symgen.model.family import Family
from symgen.model.model import FamilyModel, model_of
from symgen.model.priors import hyperparameters_of, names_in
from symgen.model.with_prior import WithPrior
from symgen.record.writer import Writer
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of


def with_prior(family: Family, prior: Family) -> WithPrior:
    own = model_of(prior)
    taken = names_in(family) | names_in(prior)
    n = sp.Symbol(next(name for name in chain("nNm", (f"n_{k}" for k in count(1))) if name not in taken))
    narrowed = {key: _narrowed(space, name_of(key), own) for key, space in family.params.items()}
    hyperparameters = hyperparameters_of(family, prior)
    # Cases that only say where the prior is zero are in the spaces by now.
    has_cases = prior.expression.has(sp.Piecewise, sp.Heaviside)
    log_prior = Writer(own).plain(own.log_density) if has_cases else prior.log_density

    def penalised_by(power: sp.Expr) -> Family:
        density, log_density = family.density, family.log_density
        if density is None:
            log_density += power * (sp.log(prior.density) if log_prior is None else log_prior)
        else:
            density *= sp.Pow(prior.density if log_prior is None else sp.exp(log_prior), power, evaluate=False)
        return Family(
            density,
            log_density=log_density,
            data=family.data,
            params={key: space for key, (space, _) in narrowed.items()},
            given=family.given,
            known=family.known | hyperparameters | {n: Positive},
            constraints=dict.fromkeys([*family.constraints, *prior.constraints]),
            normalised=False,
            name=family.name,
            names=prior.names | family.names,
        )

    # The log-density is linear in the prior's power, which parts the two in one set of symbols.
    both = model_of(penalised_by(n))
    *known, size = both.known
    likelihood = expand_logs(substituted(both.log_density, {size.symbol: sp.S.Zero}), both.signs)
    penalty = expand_logs(under_binders(derivative(both.log_density, size.symbol), _as_log_gamma), both.signs)
    density = None if both.density is None else substituted(both.density, {size.symbol: sp.S.Zero})
    carrying = copy(family)
    carrying.values = prior.values | family.values
    model = replace(both, family=carrying, known=tuple(known), density=density, log_density=likelihood)
    penalised = replace(
        model,
        family=penalised_by(1 / n),
        sizes=(*both.sizes, size),
        density=None,
        log_density=likelihood + sp.Add(*(term / size.symbol for term in sp.Add.make_args(penalty))),
    )
    whole = all(key in prior.data and not is_truncated for key, (_, is_truncated) in narrowed.items())
    own_constants = tuple(variable for variable in known if variable.name in hyperparameters)
    return WithPrior(prior, model, penalised, penalty, own_constants, prior.normalised and whole)


def _as_log_gamma(node: Any) -> Any:
    """A density's gamma functions are positive, even where the sign oracle cannot tell."""
    return sp.loggamma(*node.args[0].args) if isinstance(node, sp.log) and isinstance(node.args[0], sp.gamma) else node


def _vanishes_at(prior: FamilyModel, x: sp.Symbol, end: sp.Expr, side: int) -> bool:
    """Whether the density falls to zero at least as a power of the distance does, whatever its constants."""
    power = limit_at((x - end) * derivative(prior.log_density, x), x, end, side, prior.signs)
    return bool(power is not None and power.is_number and power > 0)


def _narrowed(space: Space, name: str, prior: FamilyModel) -> tuple[Space, bool]:
    """The parameter's space within the prior's support, and whether that cuts the support."""
    variable = next((variable for variable in prior.data if variable.name == name), None)
    if variable is None:
        return space, False
    support, write = variable.space, Writer(prior)
    kinds = [(s.discrete, s.simplex, s.definite) for s in (space, support)]
    if kinds[0] != kinds[1]:
        raise SymgenError(
            f"The prior puts {name} in {support}, and the family puts it in {space}. Declare the prior on a space of "
            "the same kind."
        )
    if space.circular and support.circular:
        return space, False
    symbols, is_truncated = {v.name: v.symbol for v in prior.variables if v.symbol.is_Symbol}, False
    for side in SIDES:
        end, own = support.end(side), space.end(side)
        own = own.xreplace({s: symbols.get(s.name, s) for s in own.atoms(sp.Symbol)})
        if end == own:
            if support.is_open(side) and not space.is_open(side) and variable.symbol.is_Symbol and not space.discrete:
                space = space.with_end(side, space.end(side), _vanishes_at(prior, variable.symbol, end, side))
            continue
        if prior.signs.at_least(side * own, side * end):
            space = replace(space.with_end(side, write.plain(end), support.is_open(side)), circular=False)
            continue
        is_truncated = True
        if not prior.signs.at_least(side * end, side * own):
            nearer = (sp.Min if side > 0 else sp.Max)(write.plain(end), space.end(side))
            space = space.with_end(side, nearer, space.is_open(side) or support.is_open(side))
    if (space.high - space.low).is_number and not space.high > space.low:
        raise SymgenError(f"The prior's support, {support}, leaves {name} no room in its space. Choose another prior.")
    return space, is_truncated
