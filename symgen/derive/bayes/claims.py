"""A Bayesian derivation's results, as the checker takes them."""

import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Space
from symgen.derive.bayes.results import PosteriorResults
from symgen.model.family import Family
from symgen.solve.bayes.updating import constant_like
from symgen.verify.bayes import BayesClaims
from symgen.verify.evaluate import Array


def claims_of(written: PosteriorResults) -> BayesClaims:
    inference, write = written.inference, written.write
    update, hats = inference.update, write.model.parameters

    def array(expr: sp.Expr, like: sp.Expr | None = None) -> Array:
        return Array.of(write, write.mean(expr, () if like is None else hats), free_indices(like or expr))

    log_kernel = written.log_posterior_density
    log_kernel = written.later(inference.joint.log_prior) if update and log_kernel is None else log_kernel
    at_modes = [margin.value for mode in (inference.modes or {}).values() for margin in mode.margins]
    at_modes += [condition.margin for condition in inference.maximum.recipe.conditions] if inference.maximum else []
    return BayesClaims(
        size=write.n.name,
        log_product=write.total(written.objective),
        constants={name.name: array(value, name) for name, value in inference.definitions.items()},
        margins=[array(margin.value) for stage in inference.stages for margin in stage.margins],
        factors=[_factor(written, stage) for stage in inference.stages],
        log_integral=write.mean(update.log_integral) if update and update.stages else None,
        log_kernel=None if log_kernel is None else write.plain(log_kernel),
        estimates={p.name: Array.of(write, value, free_indices(p)) for p, value in written.estimates.items()},
        mode_margins=[array(margin, margin) for margin in at_modes],
        equations={
            p.name: Array.of(write, write.total(score, list(inference.estimates)), free_indices(p))
            for p, score in (inference.maximum.scores if inference.maximum else {}).items()
        },
        hats={parameter.name: write.whole(parameter, hats).name for parameter in hats},
        means={p.name: array(mean.value, p) for p, mean in (inference.means or {}).items()},
        mean_margins=[array(m.value) for mean in (inference.means or {}).values() for m in mean.margins],
        variance=None if inference.variance is None else array(inference.variance.value),
        variance_margins=[array(m.value) for m in (inference.variance.margins if inference.variance else ())],
        log_predictive=None
        if inference.log_predictive is None
        else write.plain(written.on_new_row(inference.log_predictive)),
        new_names={old.name: new.name for old, new in zip(write.model.columns, written.new_columns, strict=True)},
    )


def _factor(written: PosteriorResults, stage: Integrand) -> Family:
    """One parameter's posterior as a family of its own, with all else known."""
    write, model, update = written.write, written.write.model, written.inference.update
    used = sp.Tuple(stage.log_density, stage.variable, stage.space.low, stage.space.high)
    variables = [
        v for v in (*model.known, *(update.values if update else ()), *model.params) if holds(used, [v.symbol])
    ]
    keys = {v.symbol: constant_like(v.name, v.symbol, v.indices, v.space).public for v in variables}
    return Family(
        log_density=write.plain(stage.log_density),
        data={keys[stage.variable]: stage.space.map(write.plain)},
        params={},
        known={keys[v.symbol]: Space(definite=v.space.definite) for v in variables if v.symbol != stage.variable},
    )
