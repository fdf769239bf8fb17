"""Two samples that share no parameter, each with a chi-square pivot for its scale."""

from typing import NamedTuple

import sympy as sp

from symgen.algebra.indexed import Holds
from symgen.algebra.nodes import Avg, holds
from symgen.derive.classes.stages import redeclared
from symgen.derive.mle import MaximumLikelihood
from symgen.model.model import FamilyModel
from symgen.solve.information.form import Information
from symgen.solve.information.sampling_distribution import GammaPivot, SamplingDistributions
from symgen.solve.integrate.expectation.expectations import Expectations


class SamplePivot(NamedTuple):
    """multiple * scale(estimate)/scale(parameter) is chi-square, with `freedom` degrees of freedom."""

    scale: sp.Expr
    multiple: sp.Expr
    freedom: sp.Expr


def pivots_of(model: FamilyModel, tested: sp.Expr, other: sp.Expr, n: sp.Symbol) -> list[SamplePivot]:
    """That of the tested parameter's sample first. Empty unless the two scales are equal where the parameters are."""
    groups = sorted(model.groups.items(), key=lambda pair: not holds(pair[1].log_density, [tested]))
    owned = [[v for v in model.params if holds(group.log_density, [v.symbol])] for _, group in groups]
    if len(groups) != 2 or model.given[1:] or model.constraints:
        return []
    if any(v in owned[1] for v in owned[0]) or not any(v.symbol == other for v in owned[1]):
        return []
    if any(variable.space.free_symbols for variable in model.variables):
        return []
    found = []
    for ((label, at), _), own, theta in zip(groups, owned, (tested, other), strict=True):
        gamma = _pivot(model, label.name, at, [variable.name for variable in own], n)
        if gamma is None or gamma.variable.symbol != theta:
            return []
        count = n * Avg(Holds(sp.Eq(label, at)))
        found.append(SamplePivot(gamma.scale, 2 * count * gamma.each, 2 * count * gamma.each - 2 * gamma.lost))
    return found if found[0].scale.xreplace({tested: other}) == found[1].scale else []


def _pivot(model: FamilyModel, label: str, at: sp.Expr, names: list[str], n: sp.Symbol) -> GammaPivot | None:
    family = model.family
    formula = family.expression.xreplace({s: at for s in family.expression.atoms(sp.Symbol) if s.name == label})
    params = {key: space for key, space in family.params.items() if key.name in names}
    known = {key: space for key, space in family.known.items() if formula.has(key)}
    kind = "log_density" if family.density is None else "density"
    alone = MaximumLikelihood(redeclared(family, **{kind: formula}, params=params, given={}, known=known))
    information = Information(Expectations(alone.checker.model, alone.checker))
    return SamplingDistributions(information, alone.maximum, n).gamma
