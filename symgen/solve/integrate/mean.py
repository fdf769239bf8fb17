"""The mean of the data given the covariates, from the fact that a score has mean zero."""

import sympy as sp

from symgen.algebra.calculus import STEPS, derivative
from symgen.algebra.cases import over_groups
from symgen.algebra.indexed import looked_up, other_entries
from symgen.algebra.integrals.matching import square_in
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import holds, size
from symgen.algebra.predictor import ETA, predictor_of
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import multiplied_out, tidy
from symgen.model.model import FamilyModel


def conditional_mean(model: FamilyModel) -> sp.Expr | None:
    """None where it has no closed form by this route."""
    if not model.given or len(model.data) > 1 or not model.family.normalised or any(model.moving_ends()):
        return None
    if model.groups:
        own = {case: conditional_mean(group) for case, group in model.groups.items()}
        return None if None in own.values() else over_groups(own)
    (variable,), log_density = model.data, looked_up(model.log_density)
    y = variable.symbol
    if variable.space.categorical or model.data_constraints:
        return None
    if isinstance(y, Mat):
        square = square_in(log_density, y, model.signs) if variable.space == Real else None
        return square and square.centre
    if variable.space.step == 1 and variable.space.high - variable.space.low == 1 and y.is_Symbol:
        return variable.space.low + sp.exp(log_density.xreplace({y: variable.space.high}))
    predictor = predictor_of(log_density, model.parameters)
    scores = [derivative(predictor.log_density, ETA).xreplace({ETA: predictor.combination})] if predictor else []
    scores += [derivative(log_density, parameter) for parameter in model.parameters if parameter.is_Symbol]
    # Each score gives the same mean, and the shortest has the least to cancel.
    for score in sorted(scores, key=size):
        written = derivative(score, y)
        grad = tidy(multiplied_out(written), model.signs)
        if (
            grad != 0
            and not holds(grad, [y])
            and not any(holds(step, [y]) for step in score.atoms(*STEPS, sp.Piecewise, sp.Max, sp.Min))
            and not other_entries(score, y)
        ):
            means = (-score.xreplace({y: sp.S.Zero}) / form for form in (grad, written) if not holds(form, [y]))
            return tidy(min(means, key=size), model.signs)
    return None
