"""The conditional distribution of a target, and the mean of its conditional variance."""

from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.integrals.matching import integrand_of, square_in
from symgen.algebra.logs import log_of
from symgen.algebra.matrices import is_matrix, trace
from symgen.algebra.nodes import holds, varies
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import FamilyModel, Variable
from symgen.model.partition import Partition
from symgen.record.writer import Writer
from symgen.runtime.errors import SymgenError
from symgen.solve.integrate.conditional.forms import neat
from symgen.solve.integrate.conditional.moments import ConditionalMoments, integral_over, mean_by_identity, moments_of
from symgen.solve.integrate.conditional.regions import given_the_rest
from symgen.solve.integrate.conditional.vectors import vector_moments
from symgen.solve.integrate.expectation.expectations import Expectations


@dataclass(frozen=True)
class BestPredictor:
    """A result is None where no closed form follows."""

    partition: Partition
    model: FamilyModel
    """The target is its data, and the rest lead its covariates. Its density is the joint one."""
    moments: ConditionalMoments | None
    risk: ClosedForm | None = None

    @property
    def target(self) -> Variable:
        return self.model.data[0]

    @property
    def rest(self) -> tuple[Variable, ...]:
        return self.model.given[: len(self.partition.model.data) - 1]

    @property
    def mean(self) -> ClosedForm | None:
        return self.moments.mean if self.moments else None

    @property
    def variance(self) -> ClosedForm | None:
        return self.moments.variance if self.moments else None

    @property
    def error(self) -> sp.Expr:
        """The mean square error given the rest, where the variance has a closed form."""
        assert self.variance
        return trace(self.variance.value) if is_matrix(self.variance.value) else self.variance.value

    @property
    def marginal_precision(self) -> sp.Expr | None:
        """Where the rest is one vector, in which the marginal's logarithm is quadratic."""
        if not (self.moments and len(self.rest) == 1 and is_matrix(self.rest[0].symbol)):
            return None
        square = square_in(self.moments.log_total, self.rest[0].symbol, self.model.signs)
        return square and square.precision

    def over_rest(self, log_density: sp.Expr, density: sp.Expr | None = None) -> FamilyModel:
        """A model of the rest alone."""
        given = self.partition.model.given
        return replace(self.model, data=self.rest, given=given, log_density=log_density, density=density)

    def written(self, write: Writer, expr: sp.Expr) -> sp.Expr:
        """In the user's symbols, with each Schur complement written out."""
        return write.plain(expr.xreplace(self.partition.meanings))


def best_predictor_of(partition: Partition) -> BestPredictor:
    model = given_the_rest(partition.model, partition.target)
    (target,) = model.data
    if target.space.categorical or target.space.circular:
        kind, remedy = ("an angle", "Give it an sp.Interval as its space")
        if target.space.categorical:
            kind, remedy = "a label", "Use sg.classifier, or give it an sp.Range as its space"
        raise SymgenError(f"The target {target.name} is {kind}, so it has no mean. {remedy}.")
    if model.data_constraints:
        raise SymgenError("The joint has a constraint on its data. Use it to remove one variable from the density.")
    moments = vector_moments(model) if target.shape else moments_of(model)
    if target.shape and moments is None:
        raise SymgenError(
            f"The target {target.name} is an array, so it must be a real column MatrixSymbol in which the "
            "log-density is quadratic. Otherwise declare each number as a Symbol, and take one as the target."
        )
    found = BestPredictor(partition, model, moments)
    return replace(found, risk=_risk(found))


def _risk(found: BestPredictor) -> ClosedForm | None:
    if not (found.moments and found.variance) or any(varies(margin.value) for margin in found.variance.margins):
        return None
    error, signs, margins = found.error, found.model.signs, found.variance.margins
    if not holds(error, [variable.symbol for variable in found.rest]):
        return ClosedForm(error, margins)
    marginal = found.over_rest(found.moments.log_total, found.moments.total)
    mean = _over_one_number(found, marginal) if len(found.rest) == 1 and found.rest[0].symbol.is_Symbol else None
    if mean is None and not found.moments.cancels and (value := Expectations(marginal).of(error)) is not None:
        mean = ClosedForm(value)
    if mean is None or mean.value is sp.oo:
        return mean
    value = neat(mean.value, signs) if mean.value.free_symbols else multiplied_out(mean.value)
    needs = list(dict.fromkeys(margins + mean.margins))
    implied = [a for a in needs if any(a != b and signs.of(a.value - b.value) == 1 for b in needs)]
    return ClosedForm(value, tuple(need for need in needs if need not in implied))


def _over_one_number(found: BestPredictor, marginal: FamilyModel) -> ClosedForm | None:
    (x,), signs, error = found.rest, found.model.signs, found.error
    if x.space.categorical:
        return None
    if not (x.space.discrete and found.moments and found.moments.cancels):
        direct = integral_over(simplified(marginal.density * error, signs), x.symbol, x.space, signs)
        if direct := direct or _quadratic_mean(error, marginal):
            return direct
    is_power = all(derivative(f.as_base_exp()[0], x.symbol).is_number for f in sp.Mul.make_args(error))
    integrand = integrand_of(marginal.log_density, x.symbol, x.space, signs) if is_power else None
    if integrand and (moment := integrand.log_expectation(log_of(error, signs))):
        if any(signs.of(margin.value) in (0, -1) for margin in moment.margins):
            return ClosedForm(sp.oo)
        return mean_by_identity(integrand, error, signs)
    # Where the marginal is awkward, the other order may not be: the rest given the target, and then the target.
    try:
        reverse = given_the_rest(found.partition.model, x.name)
    except SymgenError:
        return None
    if not ((inner := _quadratic_mean(error, reverse)) and (moments := moments_of(reverse))) or inner.margins:
        return None
    alone = replace(reverse, data=reverse.given[:1], given=reverse.given[1:])
    return _quadratic_mean(inner.value, replace(alone, log_density=moments.log_total, density=moments.total))


def _quadratic_mean(expr: sp.Expr, model: FamilyModel) -> ClosedForm | None:
    """A quadratic's mean is its value at the mean, plus half its curvature times the variance."""
    t = model.data[0].symbol
    if not expr.is_polynomial(t) or (curvature := simplified(derivative(derivative(expr, t), t), model.signs)).has(t):
        return None
    moments = moments_of(model)
    spread = ClosedForm(sp.S.Zero) if curvature == 0 else moments and moments.variance
    if not (moments and moments.mean and spread):
        return None
    value = expr.xreplace({t: moments.mean.value}) + curvature * spread.value / 2
    return ClosedForm(simplified(value, model.signs), spread.margins or moments.mean.margins)
