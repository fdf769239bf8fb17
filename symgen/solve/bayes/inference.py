"""What follows from a posterior in closed form: its mode and mean, the evidence and the predictive density."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from symgen.algebra.indexed import substituted
from symgen.algebra.integrals.basis import opened_but_squares
from symgen.algebra.integrals.gaussian import GaussianIntegrand
from symgen.algebra.integrals.integrand import ClosedForm, Integrand, Margin
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.integrals.matrix_gaussian import MatrixGaussianIntegrand
from symgen.algebra.integrals.scalar import ScalarIntegrand
from symgen.algebra.logs import expand_logs, gather_logs
from symgen.algebra.matrices import is_matrix, normal, word
from symgen.algebra.nodes import bottom_up, holds, on_equal_rows
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import shortest, tidy
from symgen.model.with_prior import WithPrior
from symgen.record.joint_writer import JointWriter
from symgen.runtime.bayes.estimator import about_posterior
from symgen.runtime.errors import SymgenError
from symgen.solve.bayes.pseudo_observations import pooled_update
from symgen.solve.bayes.updating import ConjugateUpdate, closed_update, in_turn, is_tied, problem_of
from symgen.solve.maximise.loop import STRATEGIES
from symgen.solve.maximise.maximum import Maximum, maximum_of
from symgen.solve.maximise.orthants import Kink, kinks_of, maximum_by_sides
from symgen.solve.maximise.strategies.threshold import ThresholdMove
from symgen.verify.checker import Checker

_GAUSSIAN = (GaussianIntegrand, MatrixGaussianIntegrand)


@dataclass(frozen=True)
class Inference:
    """In the engine's symbols. What is None has no closed form."""

    joint: WithPrior
    update: ConjugateUpdate | None
    modes: Mapping[sp.Expr, ClosedForm] | None
    """In the posterior's constants, as are the means and the predictive density."""
    maximum: Maximum | None
    """The general solver's work, where there are no `modes`."""
    kinks: Mapping[sp.Expr, Kink]
    """The prior's, about which that Recipe is written."""
    means: Mapping[sp.Expr, ClosedForm] | None
    log_predictive: sp.Expr | None
    log_prior_mass: ClosedForm | None

    @property
    def stages(self) -> tuple[Integrand, ...]:
        return self.update.stages if self.update else ()

    @property
    def definitions(self) -> dict[sp.Expr, sp.Expr]:
        """What each of the posterior's constants stands for, in an order in which they can be evaluated."""
        return {variable.symbol: value for variable, value in self.update.values.items()} if self.update else {}

    @property
    def estimates(self) -> dict[sp.Expr, sp.Expr]:
        """The MAP estimates that have closed forms, in means over the rows, the hyperparameters and `joint.n`."""
        if self.maximum:
            return self.maximum.estimates
        return {parameter: self.spelt_out(mode.value) for parameter, mode in (self.modes or {}).items()}

    @cached_property
    def variance(self) -> ClosedForm | None:
        """Of a lone number."""
        if len(self.stages) != 1 or not self.means or not isinstance(stage := self.stages[0], ScalarIntegrand):
            return None
        is_plain = stage.variable.is_Symbol and not stage.space.circular
        if not is_plain or (square := stage.expectation(stage.variable**2)) is None:
            return None
        return ClosedForm(simplified(square.value - self.means[stage.variable].value ** 2, stage.signs), square.margins)

    @property
    def log_evidence(self) -> sp.Expr | None:
        if not (self.update and self.update.log_integral is not None and self.log_prior_mass):
            return None
        terms = sp.Add.make_args(gather_logs(self.update.log_integral - self.log_prior_mass.value))
        # A factor such as nu_n - nu - n is zero.
        return sp.Add(*(t for t in terms if all(self.spelt_out(f) != 0 for f in sp.Mul.make_args(t) if f.is_Add)))

    @property
    def is_improper(self) -> bool:
        """Whether the prior's own integral is proved to diverge."""
        model = self.joint.model
        spaces = {variable.symbol: variable.space for variable in model.params}
        priors = (stage.like(self.joint.log_prior, spaces[stage.variable]) for stage in self.stages)
        margins = [margin.value for prior in priors if prior for margin in prior.margins]
        return any(margin.is_commutative and model.signs.of(margin) in (0, -1) for margin in margins)

    def spelt_out(self, expr: sp.Expr) -> sp.Expr:
        """With what the posterior's constants stand for."""
        for name, value in reversed(self.definitions.items()):
            expr = normal(substituted(expr, {name: value}))
        return bottom_up(expr, _without_cancelling_terms)


def _without_cancelling_terms(node: sp.Expr) -> sp.Expr:
    """n mean + n (1 - mean) as n."""
    return shortest(node, opened_but_squares(node)) if node.is_Add and node.is_commutative else node


def inference_of(
    joint: WithPrior, pseudo_observations: Mapping[str, sp.Expr], write: JointWriter, checker: Checker
) -> Inference:
    """`pseudo_observations` are those of a conjugate prior, and `checker` is for the penalised model."""
    taken = {variable.name for variable in joint.penalised.variables}
    update = closed_update(joint, taken) or (
        pooled_update(joint, pseudo_observations, taken) if pseudo_observations else None
    )
    for variable in update.values if update else ():
        write.names.fresh(variable.name)
    modes = update and modes_of(update)
    means, kinks = update and means_of(update), kinks_of(joint)
    maximum = None if modes else _by_solver(joint, kinks, write, checker)
    return Inference(
        joint,
        update,
        _only_doubtful(modes, update.stages) if update and modes else None,
        maximum,
        kinks if maximum is None or maximum.equations else {},
        _only_doubtful(means, update.stages) if update and means else None,
        log_predictive_of(joint, update) if update else None,
        log_prior_mass(joint),
    )


def _by_solver(joint: WithPrior, kinks: Mapping[sp.Expr, Kink], write: JointWriter, checker: Checker) -> Maximum:
    terms = sp.Add.make_args(joint.log_prior)
    objective = joint.objective + sp.Add(*(term / joint.n for term in terms if holds(term, joint.model.parameters)))
    if kinks and not ThresholdMove.find(replace(problem_of(joint.model), objective=objective), next(iter(kinks))):
        return maximum_by_sides(objective, kinks, write.of_posterior())
    try:
        return maximum_of(gather_logs(objective), write.of_posterior(), checker, STRATEGIES)
    except SymgenError as error:
        raise SymgenError(about_posterior(str(error))) from None


def _only_doubtful(results: Mapping[sp.Expr, ClosedForm], stages: Sequence[Integrand]) -> dict[sp.Expr, ClosedForm]:
    """Without the margins that hold whenever the posterior is a distribution."""
    return {
        parameter: ClosedForm(value, tuple(dict.fromkeys(m for m in margins if not _is_certain(m, stages[0]))))
        for parameter, (value, margins) in results.items()
    }


def modes_of(update: ConjugateUpdate) -> dict[sp.Expr, ClosedForm] | None:
    """By parameter. None where a Jacobian takes the density out of its identity's form."""
    kernel, found = sp.Add(*(stage.log_density for stage in update.stages)), {}
    for k, stage in enumerate(update.stages):
        flat = replace(stage, log_jacobian=sp.S.Zero).like(kernel, stage.space)
        later = [other.variable for other in update.stages[k + 1 :]]
        if not (flat and (maximiser := flat.mode())) or holds(maximiser.value, later):
            return None
        margins = [margin for margin in maximiser.margins if not holds(margin.value, later)]
        if not all(_is_certain(margin, stage) for margin in maximiser.margins if margin not in margins):
            return None
        value = maximiser.value if is_matrix(maximiser.value) else tidy(maximiser.value, stage.signs)
        found[stage.variable] = ClosedForm(value, tuple(margins))
        at_mode = flat.outside if isinstance(flat, _GAUSSIAN) else normal(substituted(kernel, {stage.variable: value}))
        kernel = expand_logs(at_mode, stage.signs) if later else kernel
    return found or None


def _is_certain(margin: Margin, stage: Integrand) -> bool:
    """Whether it holds for all values of the other parameters."""
    return stage.signs.is_semidefinite(margin.value) if is_matrix(margin.value) else stage.signs.strictly(margin.value)


def means_of(update: ConjugateUpdate) -> dict[sp.Expr, ClosedForm] | None:
    """By parameter. None unless each has a closed form."""
    found = {}
    for k, stage in enumerate(update.stages):
        later = update.stages[k + 1 :]
        mean = stage.mean()
        if not mean or holds(sp.Tuple(mean.value, *(m.value for m in mean.margins)), [s.variable for s in later]):
            return None
        found[stage.variable] = ClosedForm(mean.value, mean.margins + _finite_spread(stage, later))
    return found or None


def _finite_spread(stage: Integrand, later: tuple[Integrand, ...]) -> tuple[Margin, ...]:
    """A Gaussian's centre is the mean only if its standard deviation has a mean too."""
    if not isinstance(stage, _GAUSSIAN):
        return ()
    scale = word(next(iter(stage.constants.values())))[0]
    spreads = (other.log_expectation(expand_logs(-sp.log(scale) / 2, stage.signs)) for other in later)
    return tuple(margin for spread in spreads if spread for margin in spread.margins)


def log_predictive_of(joint: WithPrior, update: ConjugateUpdate) -> sp.Expr | None:
    """Of one new row."""
    limits, row = problem_of(joint.model).limits, joint.model.log_density
    if not update.stages:
        return None
    if limits:
        return _with_moved_ends(update, row, limits)
    for stage in update.stages:
        if (found := stage.log_expectation(row)) is None:
            return None
        row = found.value if stage is update.stages[-1] else expand_logs(found.value, stage.signs)
    return row


def _with_moved_ends(
    update: ConjugateUpdate, row: sp.Expr, limits: Mapping[tuple[sp.Expr, int], sp.Expr]
) -> sp.Expr | None:
    """Where the new row bounds a parameter, the integral is taken afresh up to that bound."""
    kernel = row + sp.Add(*(stage.log_density for stage in update.stages))
    signs = update.stages[0].signs
    for stage in update.stages:
        space = stage.space
        for side in (side for side in SIDES if (stage.variable, side) in limits):
            ends = space.end(side), on_equal_rows(limits[stage.variable, side])
            nearer = (sp.Min if side > 0 else sp.Max)(*ends, evaluate=False)
            space, signs = space.with_end(side, nearer, False), signs.assuming({nearer: stage.space})
        if (found := integrand_of(kernel, stage.variable, space, signs)) is None:
            return None
        kernel = expand_logs(found.log_value, signs)
    return kernel


def log_prior_mass(joint: WithPrior) -> ClosedForm | None:
    """The logarithm of the prior's own integral, by which the evidence is divided."""
    if joint.proper:
        return ClosedForm(sp.S.Zero)
    model, problem = joint.model, problem_of(joint.model)
    kernel, left, margins = joint.log_prior, list(model.parameters), []
    if is_tied(model):
        return None
    while left:
        stages = (integrand_of(kernel, u, problem.unknowns[u], model.signs) for u in in_turn(problem, left))
        if not (stage := next(filter(None, stages), None)):
            return None
        left.remove(stage.variable)
        kernel = expand_logs(stage.log_value, model.signs)
        margins += [margin for margin in stage.margins if not _is_certain(margin, stage)]
    return (
        None if holds(sp.Tuple(*(m.value for m in margins)), model.parameters) else ClosedForm(kernel, tuple(margins))
    )
