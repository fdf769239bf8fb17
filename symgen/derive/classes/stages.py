"""A family that comes once for each class: its estimates in two stages, and their compiled form."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import sympy as sp

from symgen.algebra.expansion import Expansion, degree, expand
from symgen.algebra.nodes import holds
from symgen.codegen.bundle import with_mixing
from symgen.codegen.classes import class_source
from symgen.derive.derivation import require_family
from symgen.derive.mle import plain_mle
from symgen.derive.posterior import posterior
from symgen.derive.totals import with_optional_totals
from symgen.model.family import Family
from symgen.model.priors import as_prior
from symgen.model.reading import variables_in
from symgen.runtime.classes.estimator import ClassEstimator
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import declared_name, name_of
from symgen.verify.classes import check_scores

Kind = TypeVar("Kind", bound=ClassEstimator)
_RESERVED = ("proportions", "initial", "transitions")


class Classes:
    """Two stages: each class's own parameters with the shared ones known, and the shared ones with those given.

    A stage is an ordinary derivation, so whatever one family can do, its classes can.
    """

    def __init__(self, verb: str, family: Family, shared: Any, prior: Any) -> None:
        require_family(family, verb)
        self.family, self.shared = family, _shared_names(family, shared)
        self.whole, self._of = plain_mle(family), partial(Classes, verb, shared=shared, prior=prior)
        self.model = self.whole.checker.model
        self.own_variables = tuple(variable for variable in self.model.params if variable.name not in self.shared)
        self.own_parameters = tuple(variable.symbol for variable in self.own_variables)
        own_prior, shared_prior = self._priors(prior)
        self.own = self._stage(self._without(self.shared).fix(*self.shared) if self.shared else family, own_prior)
        self.pooled = self._stage(self._with_own_as_covariates(), shared_prior) if self.shared else None
        stages = ((self.own, own_prior), (self.pooled, shared_prior))
        self.with_prior: list[Any] = [stage for stage, stated in stages if stated is not None]

    @cached_property
    def expansion(self) -> Expansion:
        """The terms of the log-density that differ by class."""
        whole = expand(self.model.log_density, self.own_parameters, self.model.signs)

        def differing(expr: sp.Expr) -> sp.Expr:
            return sp.Add(*(term for term in sp.Add.make_args(expr) if holds(term, self.own_parameters)))

        coefficients = {s: differing(c) for s, c in whole.coefficients.items() if holds(c, self.own_parameters)}
        return replace(whole, coefficients=coefficients, constant=differing(whole.constant))

    @cached_property
    def supports_differ(self) -> bool:
        return any(holds(variable.space.end(side), self.own_parameters) for variable, side in self.model.moving_ends())

    @cached_property
    def kind(self) -> str:
        data = [variable.symbol for variable in self.model.data]
        highest = max(degree(part, data) for part in (*self.expansion.coefficients, self.expansion.tangled))
        return "nonlinear" if self.supports_differ or highest > 2 else "quadratic" if highest == 2 else "linear"

    @cached_property
    def coupled(self) -> bool:
        """Whether the best values of a class's parameters depend on the shared ones."""
        results = sp.Tuple(*self.own.estimates.values(), *self.own.equations.values())
        names = {symbol.name for symbol in results.atoms(sp.Symbol, sp.MatrixSymbol)}
        return bool(self.shared) and (bool(names & set(self.shared)) or self.own.status != "closed")

    def compile(self, kind: type[Kind], title: str, mixing: str | None = None) -> Kind:
        """`mixing` is the source of the M-step for the probabilities of the classes."""
        own = self.own.compile()
        stages = {"family": own if self.own is self.whole else self.whole.compile(), "own": own}
        stages |= {"pooled": self.pooled.compile()} if self.pooled else {}
        settings = {"title": title, "kind": self.kind} | ({"coupled": True} if self.coupled else {})
        is_plain = self.kind == "linear" and self.expansion.tangled == 0
        source = class_source(self.model, stages, settings, self.expansion if is_plain else None)
        estimator = kind(source if mixing is None else with_mixing(source, mixing))  # type: ignore[arg-type]
        check_scores(self.whole.checker, estimator, self.own_variables)
        return with_optional_totals(estimator, self.family, lambda own: self._of(own).compile(kind, title, mixing))

    def _stage(self, family: Family, prior: Any) -> Any:
        if prior is None:
            return self.whole if family is self.family else plain_mle(family)
        stage = posterior(family, prior)
        if mixed := [
            name
            for name in variables_in(stage.prior.expression)
            if name in self.family.params and name not in stage.prior.data
        ]:
            raise SymgenError(
                f"The prior of {listed([name_of(key) for key in stage.prior.data])} holds {listed(mixed)}, and only "
                "one of "
                "them is shared. Give a prior in which shared parameters and the others are independent."
            )
        return stage

    def _priors(self, prior: Any) -> tuple[Any, Any]:
        """For each class's parameters, and for the shared ones. A conjugate prior is found for the first."""
        if not self.shared or prior is None or isinstance(prior, str):
            return prior, None
        parts = (
            [as_prior(self.family, {key: distribution}) for key, distribution in prior.items()]
            if isinstance(prior, Mapping)
            else prior
        )
        own: list[Family] = []
        shared: list[Family] = []
        for part in parts if isinstance(parts, list | tuple) else [parts]:
            covered = {name_of(key) in self.shared for key in as_prior(self.family, part).data}
            if len(covered) > 1:
                raise SymgenError(
                    f"The prior covers both the shared {listed(self.shared)} and parameters of each class. "
                    "Give a list of two priors, one for each kind."
                )
            (shared if True in covered else own).append(part)
        return own or None, shared or None

    def _with_own_as_covariates(self) -> Family:
        family, own = (
            self.family,
            {key: space for key, space in self.family.params.items() if name_of(key) not in self.shared},
        )
        for key in (key for key in family.params if name_of(key) in self.shared):
            if inside := sorted(
                set(map(name_of, own)) & set(variables_in(family.params[key].low, family.params[key].high))
            ):
                raise SymgenError(f"{name_of(key)} cannot be shared: its space holds {listed(inside)}. Share that too.")
        for constraint in family.constraints:
            names = set(variables_in(constraint))
            if names & set(self.shared) and names & set(map(name_of, own)):
                raise SymgenError(
                    f"The constraint {constraint} ties shared parameters to others. Share all of them, or none."
                )
        params = {key: space for key, space in family.params.items() if name_of(key) in self.shared}
        return redeclared(self._without(list(map(name_of, own))), params=params, given={**family.given, **own})

    def _without(self, names: list[str]) -> Family:
        """Without the constraints on these parameters, which a stage does not move. Then it may be no density."""
        kept = [constraint for constraint in self.family.constraints if not set(variables_in(constraint)) & set(names)]
        normalised = self.family.normalised and len(kept) == len(self.family.constraints)
        return redeclared(self.family, constraints=kept, normalised=normalised)


def redeclared(family: Family, **changes: Any) -> Family:
    fields = "density log_density data params given known constraints normalised name names values".split()  # noqa: SIM905
    return Family(**{field: getattr(family, field) for field in fields} | changes)


def _shared_names(family: Family, shared: Any) -> list[str]:
    names = [name_of(key) for key in family.params]
    several = isinstance(shared, Iterable | Mapping) and not isinstance(shared, str | sp.Basic)
    asked = [declared_name(key, names) for key in (shared if several else [shared])]
    if strangers := [name for name in asked if name not in names]:
        raise SymgenError(f"Cannot share {listed(strangers)}: the parameters are {listed(names)}.")
    if names and set(asked) == set(names):
        raise SymgenError("With every parameter shared, the classes are all the same. Leave one out of shared.")
    if taken := [name for name in names if name in _RESERVED]:
        raise SymgenError(f"The name {taken[0]} is kept for the probabilities of the classes. Rename that parameter.")
    return [name for name in names if name in asked]
