"""A density that is known up to its normaliser, as the user declares it."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from symgen.algebra.logs import expand_logs
from symgen.algebra.tensors import Term
from symgen.model.draws import draw
from symgen.model.family import Family
from symgen.model.formula import Formula
from symgen.model.joint import factor_of, signs_of
from symgen.model.nodes import family_sizes, narrowed_to
from symgen.model.reading import read_expression
from symgen.runtime.errors import listed, require
from symgen.runtime.names import declared_name, name_of


class Energy(Formula):
    """The density in proportion to exp(-energy), over the data and the latent variables.

    Args:
        energy: Of one row. A term with `previous` is absent from each sequence's first row.
        data: The observed variables and their spaces.
        params: The parameters to estimate.
        latent: Variables that each row has, and that are not observed.
        given: Covariates, on which the density is conditional.
        known: Constants whose values come at fit time.
        name: The title on sheets.
        names: Display names for symbols.
    """

    VERBS = ("mle", "posterior")

    def __init__(
        self,
        energy: Any,
        data: Any,
        params: Any,
        latent: Any = None,
        given: Any = None,
        known: Any = None,
        *,
        name: str | None = None,
        names: Any = None,
    ) -> None:
        self.energy = read_expression(energy, "energy")
        roles = {"data": data, "latent": latent, "params": params, "given": given, "known": known}
        super().__init__("energy", [self.energy], roles, name, names)
        for key, space in self.params.items():
            require(not space.discrete, f"The parameter {key} is discrete, so it has no gradient. Put it in known.")
        self.joint = self.joint_with(self.over_rows(-expand_logs(self.entries(self.energy), signs_of(self.nodes))))
        """Its log-density is minus the energy, and lacks the normaliser."""
        self.log_prior: tuple[Term, ...] = ()

    def __repr__(self) -> str:
        return f"Energy({self.energy}, {self._roles()})"

    def with_prior(self, prior: Any) -> "Energy":
        """Each family draws its parameter, or each entry of it. What a family leaves open becomes a known constant."""
        if not isinstance(prior, Mapping):
            parts = prior if isinstance(prior, list | tuple) else [prior]
            prior = {next(iter(own.data)) if isinstance(own, Family) else None: own for own in parts}
        keys, params, known, draws = {key.name: key for key in self.params}, dict(self.params), dict(self.known), []
        for key, family in prior.items():
            require(
                isinstance(family, Family) and (name := declared_name(key, keys)) in keys,
                "An energy has no conjugate prior, as its normaliser holds the parameters. Pass a Family for some of "
                f"{listed(list(keys))}, as in {{{next(iter(keys))}: catalog.normal.fix(mu=0, sigma=1)}}.",
            )
            open_ones = {k: s for k, s in (family.params | family.known).items() if name_of(k) not in family.values}
            known |= open_ones
            params[keys[name]] = narrowed_to(params[keys[name]], next(iter(family.data.values())))
            draws.append(draw(keys[name], family, **{name_of(k): k for k in open_ones}))
        own = self.spaces
        found = Energy(self.energy, own["data"], params, own["latent"], self.given, known, name=self.name)
        found.names, found.draws = self.names, tuple(draws)
        found.nodes.family_sizes = {own.name: family_sizes(own) for own in draws}
        factors = [factor_of(own, found.nodes, found.joint.signs) for own in draws]
        found.log_prior = tuple(term for factor in factors for term in factor.terms)
        return found


def is_finite(space: Any) -> bool:
    """Whether its values can be listed."""
    return bool(space.categorical or (space.discrete and sp.S(space.high - space.low).is_finite))
