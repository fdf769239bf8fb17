"""Check a posterior against Bayes' rule, as the user wrote the likelihood and the prior, and against quadrature."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.model.with_prior import WithPrior
from symgen.runtime.bayes.estimator import BayesEstimator
from symgen.runtime.errors import SymgenError
from symgen.verify.boxes import MOVED, RELATIVE
from symgen.verify.checker import Checker, Trial
from symgen.verify.claims import at_root, check_maximum, fault, root_of, with_estimates
from symgen.verify.evaluate import Array, Values, mp, value_of
from symgen.verify.information import check_mean
from symgen.verify.tolerances import COMPILED, COMPILED_MAXIMUM, FLOAT_ROUNDING, MARGIN, QUADRATURE, ROUGH_QUADRATURE


class JointChecker(Checker):
    """Its log-likelihood is the log of likelihood times prior, each as the user wrote it."""

    def __init__(self, joint: WithPrior) -> None:
        super().__init__(joint.penalised)
        self._joint = joint

    def formula(self, constants: Values, rows: list[dict[str, Any]]) -> Any:
        """The prior is evaluated once, and not in each row."""
        joint = self._joint
        log_prior = _log_value(joint.prior, constants) * len(rows) / constants[joint.n.name]
        return mp.fsum(_log_value(joint.model.family, {**constants, **row}) for row in rows) + log_prior


def _log_value(family: Family, values: Values) -> Any:
    value = value_of(family.expression, values)
    return value if family.density is None else mp.log(value) if value >= 0 else mp.nan


@dataclass(frozen=True)
class BayesClaims:
    """Written expressions. Mappings are by name, in an order in which they can be evaluated."""

    size: str
    log_product: sp.Expr
    """Of the likelihood and the prior."""
    constants: Mapping[str, Array]
    margins: Sequence[Array]
    """What must be positive, or positive definite, for the posterior to be a distribution."""
    factors: Sequence[Family]
    """The posterior of each parameter given the later ones."""
    log_integral: sp.Expr | None
    log_kernel: sp.Expr | None
    """The posterior's log-density, which without `log_integral` may be off by a constant."""
    estimates: Mapping[str, Array]
    mode_margins: Sequence[Array]
    """The same as `margins`, for the estimates to exist."""
    equations: Mapping[str, Array]
    """For the estimates that have no closed form."""
    hats: Mapping[str, str]
    means: Mapping[str, Array]
    mean_margins: Sequence[Array]
    variance: Array | None
    """Of a lone number."""
    variance_margins: Sequence[Array]
    log_predictive: sp.Expr | None
    new_names: Mapping[str, str]


def check_posterior(checker: JointChecker, claims: BayesClaims) -> None:
    trials = [_counted(trial, claims.size) for trial in checker.trials]
    for trial in trials if checker.points.all_scalar else trials[:2]:
        values, product = _values(claims, trial), checker.formula(trial.constants, trial.rows)
        _agree(value_of(claims.log_product, values), product, "the log-posterior")
        if not all(margin.is_positive(values, MARGIN) for margin in claims.margins):
            continue
        if claims.log_kernel is not None:
            moved = checker.nearby(trial.constants, checker.model.params, 1e-3)[0]
            gaps = [
                checker.formula(at, trial.rows) - value_of(claims.log_kernel, values | at)
                for at in (trial.constants, moved)
            ]
            _agree(gaps[0], gaps[1], "the likelihood times the prior, over the posterior,")
            if claims.log_integral is not None:
                _agree(value_of(claims.log_integral, values), gaps[0], "the evidence")
        _check_predictive(claims, trial)
        _check_estimates(checker, claims, trial, values)
    for factor in claims.factors:
        _check_factor(claims, factor, [_counted(Trial(t.constants, t.rows[:3]), claims.size) for t in trials])


def posteriors_on_trials(
    checker: JointChecker,
    claims: BayesClaims,
    names: Mapping[str, sp.Basic],
    log_evidence: sp.Expr | None,
    chances: Mapping[sp.Expr, sp.Basic],
) -> Iterator[dict[Any, Any]]:
    """Trial samples with the results that are checked. `names` has the terms for the evidence, the predictive
    density, the variance and, by parameter, the means. `chances` has that for the probability of each value of
    a lone parameter with few."""
    for trial in (_counted(trial, claims.size) for trial in checker.trials):
        values = _values(claims, trial) | {claims.new_names[name]: value for name, value in trial.rows[0].items()}
        if not all(margin.is_positive(values, MARGIN) for margin in claims.margins):
            continue
        logs = {names["#evidence"]: log_evidence, names["#predictive"]: claims.log_predictive}
        values |= {name: mp.exp(value_of(log, values)) for name, log in logs.items() if log is not None}
        values |= {names[name]: partial(_entry, mean) for name, mean in claims.means.items()}
        values |= {names["#variance"]: partial(_entry, claims.variance)} if claims.variance else {}
        values |= _by_enumeration(checker, trial, names, chances) if chances else {}
        values[RELATIVE] = tuple(logs)
        values[MOVED] = checker.nearby(trial.constants, checker.model.params, 1e-2)[0]
        root = root_of(checker, claims.equations, partial(with_estimates, claims), values) if claims.equations else {}
        has_root = root is not None and _has_mode(claims, values)
        yield at_root(partial(with_estimates, claims), values, root or {}) if has_root else values


def _by_enumeration(
    checker: JointChecker, trial: Trial, names: Mapping[str, sp.Basic], chances: Mapping[sp.Expr, sp.Basic]
) -> dict[sp.Basic, Any]:
    name, points = checker.model.params[0].name, [value_of(point, trial.constants) for point in chances]
    logs = [checker.formula({**trial.constants, name: point}, trial.rows) for point in points]
    probabilities = special.softmax(np.nan_to_num(np.array(logs, float), nan=-np.inf))
    mean = probabilities @ np.array(points, float)
    return dict(zip(chances.values(), probabilities, strict=True)) | {names[name]: mean}


def _entry(array: Array, _: sp.Basic, values: Values) -> Any:
    """At the values that its free indices have."""
    return value_of(array.written, values)


def _counted(trial: Trial, size: str) -> Trial:
    return Trial({**trial.constants, size: len(trial.rows)}, trial.rows)


def _values(claims: BayesClaims, trial: Trial) -> dict[str, Any]:
    values = trial.values
    for name, constant in claims.constants.items():
        values[name] = constant.value(values)
    return values


def _check_predictive(claims: BayesClaims, trial: Trial) -> None:
    """The last row's predictive density is the evidence with it over the evidence without it."""
    if claims.log_predictive is None or claims.log_integral is None:
        return
    before = _values(claims, _counted(Trial(trial.constants, trial.rows[:-1]), claims.size))
    row = {claims.new_names[name]: value for name, value in trial.rows[-1].items()}
    ratio = value_of(claims.log_integral, _values(claims, trial)) - value_of(claims.log_integral, before)
    _agree(value_of(claims.log_predictive, before | row), ratio, "the log of the predictive density")


def _check_estimates(checker: Checker, claims: BayesClaims, trial: Trial, values: dict[str, Any]) -> None:
    values = with_estimates(claims, values)
    best = trial.constants | {name: values[hat] for name, hat in claims.hats.items()}
    promised = claims.estimates and all(margin.is_positive(values, MARGIN) for margin in claims.mode_margins)
    if promised and mp.isfinite(checker.log_likelihood(best, trial.rows)):
        check_maximum(checker, trial, best, claims.estimates)


def _check_factor(claims: BayesClaims, factor: Family, trials: Sequence[Trial]) -> None:
    """It integrates to one, and has the mean that is claimed. Few rows keep it wide enough for a random rule."""
    checker = Checker(model_of(factor))
    (variable,) = checker.model.data
    misses = []
    for values in (_values(claims, trial) for trial in trials):
        if not all(margin.is_positive(values, MARGIN) for margin in claims.margins):
            continue
        param_values = _param_values(checker, values)
        total, rounding = checker.integrator.total(param_values) or (1.0, 1.0)
        misses.append(not abs(total - 1) <= QUADRATURE + 10 * rounding)
        has_mean = variable.name in claims.means and all(m.is_positive(values, MARGIN) for m in claims.mean_margins)
        if not misses[-1] and not variable.shape and has_mean and not variable.space.circular:
            _check_mean(checker, param_values, float(claims.means[variable.name].value(values)))
            if claims.variance and all(margin.is_positive(values, 1) for margin in claims.variance_margins):
                found, mean = checker.integrator.masses(param_values), float(claims.means[variable.name].value(values))
                check_mean(found.masses, (found.points - mean) ** 2, claims.variance.value(values), "the variance")
        if not misses[-1] and rounding < 0.02:
            return
    if misses and all(misses):
        raise fault(f"the posterior of {variable.name} integrates to {total:.6g} on a trial sample, and not to one")


def _check_mean(checker: Checker, param_values: Mapping[str, Any], claimed: float) -> None:
    if (found := checker.integrator.mean(param_values)) and not abs(claimed - (mean := found[0][0])) <= found[1][0]:
        raise fault(f"the posterior mean is {claimed:.8g} on a trial sample, and should be {mean:.8g}")


def check_bayes_estimator(checker: Checker, claims: BayesClaims, estimator: BayesEstimator) -> None:
    """The generated code agrees with the sheet."""
    model, refused = checker.model, 0
    for trial in (_counted(trial, claims.size) for trial in checker.trials):
        values = _values(claims, trial)
        data, others = ({v.name: values[v.name] for v in role} for role in (model.data, model.given + model.known))
        try:
            fit: Any = estimator.fit(data, values=others, categories=checker.categories(values))
        except SymgenError as refusal:
            # So small a sample, with hyperparameters at random, often has no estimate.
            refused += len(claims.estimates) == len(model.params) and _has_mode(claims, values)
            if refused == len(checker.trials):
                raise fault(f"the compiled fit refuses samples that meet the conditions ({refusal})") from None
            continue
        best = checker.points.repaired(trial.constants | fit.params, model.params)
        if not mp.isfinite(actual := checker.log_likelihood(best, trial.rows)):
            continue
        log_prior = estimator.kernels.log_prior(
            *fit.params.values(), *fit.known.values(), *(values[s] for s in estimator.kernels.sizes)
        )
        _agree(fit.log_likelihood + log_prior, actual, "the compiled log-posterior at the estimate", COMPILED)
        check_maximum(checker, trial, best, fit.params, slack=COMPILED_MAXIMUM, far=False)
        for what, compiled, written in _closed_results(claims, fit.posterior, trial, values, model):
            _agree(compiled, written, f"the compiled {what}", COMPILED)
        _check_quantiles(claims, fit.posterior, estimator.kernels, values)
        return


def _has_mode(claims: BayesClaims, values: Values) -> bool:
    hats = {hat: values[name] for name, hat in claims.hats.items()}
    return all(margin.is_positive({**values, **hats}, MARGIN) for margin in (*claims.margins, *claims.mode_margins))


def _check_quantiles(claims: BayesClaims, posterior: Any, kernels: Any, values: Values) -> None:
    """The last factor is a marginal. Where it is of one number, its credible interval must cut off equal tails."""
    if not (kernels.quantiles and claims.factors) or not all(margin.is_positive(values) for margin in claims.margins):
        return
    checker = Checker(model_of(claims.factors[-1]))
    (variable,) = checker.model.data
    if variable.shape or variable.space.circular or any(v.name in kernels.params for v in checker.model.known):
        return
    ends = posterior.interval(0.8)[variable.name]
    found = checker.integrator.masses(_param_values(checker, values), ends)
    tails = [found.masses[found.points < ends[0]].sum(), found.masses[found.points > ends[1]].sum()]
    if found.error < 1e-5 and not np.allclose(tails, 0.1, atol=ROUGH_QUADRATURE):
        raise fault(f"the compiled 80% interval of {variable.name} leaves out {tails[0]:.4g} and {tails[1]:.4g}")


def _param_values(checker: Checker, values: Values) -> dict[str, Any]:
    param_values = {
        v.name: np.resize(np.asarray(values[v.name], float), checker.points.shape(v, values))[()]
        for v in checker.model.variables
    }
    return param_values | {size.name: values[size.name] for size in checker.model.sizes}


def _closed_results(claims: BayesClaims, posterior: Any, trial: Trial, values: Any, model: Any) -> Iterator[tuple]:
    if claims.log_integral is not None:
        yield "evidence", posterior.log_integral, value_of(claims.log_integral, values)
    if claims.log_predictive is not None:
        row = trial.rows[0]
        data, given = ({v.name: [row[v.name]] for v in role} for role in (model.data, model.given))
        new = {claims.new_names[name]: value for name, value in row.items()}
        yield (
            "predictive density",
            posterior.log_predictive(data, values=given)[0],
            value_of(claims.log_predictive, values | new),
        )
    with suppress(SymgenError):  # The mean may not exist.
        for name, mean in claims.means.items():
            yield f"mean of {name}", np.ravel(posterior.mean[name])[-1], np.ravel(mean.value(values))[-1]


def _agree(claimed: Any, actual: Any, what: str, tolerance: float = FLOAT_ROUNDING) -> None:
    if mp.isfinite(actual) and not abs(claimed - actual) <= tolerance * (1 + abs(actual)):
        raise fault(
            f"{what} is {mp.nstr(mp.convert(claimed), 8)} on a trial sample, and should be {mp.nstr(actual, 8)}"
        )
