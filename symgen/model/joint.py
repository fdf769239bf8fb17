"""A family and a prior as one model, whose mean log-density is the log-posterior over n."""

from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, Self

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import substituted, under_binders
from symgen.algebra.logs import expand_logs
from symgen.algebra.spaces import SIDES, Positive, Space
from symgen.model.family import Family
from symgen.model.model import Model, Variable, model_of
from symgen.model.priors import hyperparameters_of, names_in
from symgen.model.writer import Writer
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import name_of


@dataclass(frozen=True)
class Joint:
    prior: Family
    model: Model
    """The likelihood alone, with the hyperparameters among its constants, on the spaces that the prior leaves."""
    penalised: Model
    """With the log-prior over n added to each row's log-density. n is its last size."""
    log_prior: sp.Expr
    hyperparameters: tuple[Variable, ...]
    proper: bool
    """Whether the prior, as it is written, integrates to one over all the parameters."""

    @property
    def n(self) -> sp.Symbol:
        return self.penalised.sizes[-1].symbol

    @property
    def objective(self) -> sp.Expr:
        """The mean log-density."""
        return reaverage(average(self.model.log_density, self.model.parameters), self.model.parameters)

    @property
    def flat(self) -> list[Variable]:
        """The parameters that the prior leaves out."""
        return [variable for variable in self.model.params if variable.name not in self.prior.data]

    @property
    def unweighted(self) -> list[Variable]:
        """Those of them whose range has no end, so that the prior cannot integrate to one."""
        return [variable for variable in self.flat if (variable.space.high - variable.space.low).is_infinite]


class JointWriter(Writer):
    """Writes the engine's n as the sheet's."""

    def __init__(self, joint: Joint) -> None:
        super().__init__(joint.model)
        self._public[joint.n], self._joint = self.n, joint
        self.pi, self.log_posterior = (sp.Symbol(self.names.fresh(*names)) for names in (("pi", "rho"), ("J", "Q")))
        self.p = self.f if "p" in names_in(joint.penalised.family) else sp.Symbol(self.names.fresh("p"))
        """The density of data with the parameters integrated out."""

    def of_posterior(self) -> Self:
        """For the solver, whose objective is then the log-posterior."""
        other = self.of(self._joint.penalised)
        other.ell, other.profile = self.log_posterior, sp.Symbol(self.names.kept("profile", f"{self.log_posterior}_p"))
        return other

    def of(self, model: Model) -> Self:
        """With the same names, for another form of the model."""
        other = copy(self)
        other.model = model
        return other


def joint_of(family: Family, prior: Family) -> Joint:
    own = model_of(prior)
    taken = names_in(family) | names_in(prior)
    n = sp.Symbol(next(name for name in chain("nNm", (f"n_{k}" for k in count(1))) if name not in taken))
    narrowed = {key: _narrowed(space, name_of(key), own) for key, space in family.params.items()}
    hyperparameters = hyperparameters_of(family, prior)
    # Cases that only say where the prior is zero are in the spaces by now.
    has_cases = prior.expression.has(sp.Piecewise, sp.Heaviside)
    log_prior = Writer(own).plain(own.log_density) if has_cases else prior.log_density

    def with_prior(power: sp.Expr) -> Family:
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
    both = model_of(with_prior(n))
    *known, size = both.known
    likelihood = expand_logs(substituted(both.log_density, {size.symbol: sp.S.Zero}), both.signs)
    penalty = expand_logs(under_binders(derivative(both.log_density, size.symbol), _as_log_gamma), both.signs)
    density = None if both.density is None else substituted(both.density, {size.symbol: sp.S.Zero})
    carrying = copy(family)
    carrying.values = prior.values | family.values
    model = replace(both, family=carrying, known=tuple(known), density=density, log_density=likelihood)
    penalised = replace(
        model,
        family=with_prior(1 / n),
        sizes=(*both.sizes, size),
        density=None,
        log_density=likelihood + sp.Add(*(term / size.symbol for term in sp.Add.make_args(penalty))),
    )
    whole = all(key in prior.data and not is_cut for key, (_, is_cut) in narrowed.items())
    own_constants = tuple(variable for variable in known if variable.name in hyperparameters)
    return Joint(prior, model, penalised, penalty, own_constants, prior.normalised and whole)


def _as_log_gamma(node: Any) -> Any:
    """A density's gamma functions are positive, even where the sign oracle cannot tell."""
    return sp.loggamma(*node.args[0].args) if isinstance(node, sp.log) and isinstance(node.args[0], sp.gamma) else node


def _narrowed(space: Space, name: str, prior: Model) -> tuple[Space, bool]:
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
    symbols, is_cut = {v.name: v.symbol for v in prior.variables if v.symbol.is_Symbol}, False
    for side in SIDES:
        end, own = support.end(side), space.end(side)
        own = own.xreplace({s: symbols.get(s.name, s) for s in own.atoms(sp.Symbol)})
        if end == own:
            continue
        if prior.signs.at_least(side * own, side * end):
            space = replace(space.with_end(side, write.plain(end), support.is_open(side)), circular=False)
            continue
        is_cut = True
        if not prior.signs.at_least(side * end, side * own):
            nearer = (sp.Min if side > 0 else sp.Max)(write.plain(end), space.end(side))
            space = space.with_end(side, nearer, space.is_open(side) or support.is_open(side))
    if (space.high - space.low).is_number and not space.high > space.low:
        raise SymgenError(f"The prior's support, {support}, leaves {name} no room in its space. Choose another prior.")
    return space, is_cut
