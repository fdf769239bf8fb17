"""Every kind of object that the manual says can be pickled, and the calls whose results it must keep.

`python tests/stored/objects.py ARCHIVE.zip` stores them with the symgen that is installed. An archive is made once,
by the release that brings in its format, and never again.
"""

import json
import pickle
import sys
import zipfile
from collections.abc import Mapping

import numpy as np
import pandas as pd
import sympy as sp

import symgen as sg

WAITS = np.array([0.8, 2.1, 0.3, 1.4, 3.9, 1.1, 0.6, 2.7, 1.9, 0.9, 5.2, 1.3])
TRIALS = [1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 1, 1]
COUNTS = [2, 1, 3, 2, 0, 2, 9, 12, 10, 8, 11, 1, 3, 2, 1, 10, 13, 9, 2, 3]
WEATHER = ["dry", "dry", "wet", "dry", "wet", "wet", "dry", "snow", "dry", "wet", "snow", "dry"]
LABELS = ["well", "ill"] * 6
DESIGN = np.column_stack([np.ones(12), np.arange(12.0)])
POINTS = np.column_stack([WAITS, np.sin(np.arange(12.0)), np.cos(np.arange(12.0) ** 2)])
FRAME = pd.DataFrame(POINTS, columns=["u", "v", "w"])

FIT = ["it.params", "it.log_likelihood", "it.n", "it.aic", "it.bic", "it.stderr", "it.covariance"]
INTERVALS = [*FIT, "it.interval(0.9)", "it.interval(method='wald')"]
CLASSES = ["it.params", "it.proportions", "it.log_likelihood", "it.aic", "it.stderr"]
POSTERIOR = ["it.params", "it.log_likelihood", "it.log_evidence", "it.posterior.mean", "it.stderr"]

# By name: how the object is made, and what is asked of it.
OBJECTS = {
    "estimator": (
        "mle('gamma')",
        [
            "it.fit(WAITS).params",
            "it.fit(WAITS).interval()",
            "it.log_density(WAITS, alpha=2, beta=3)",
            "it.gradient(WAITS, alpha=2, beta=3)",
            "it.cdf([0.5, 1], alpha=2, beta=3)",
            "it.quantile(0.9, alpha=2, beta=3)",
            "it.fit_many([WAITS, 2 * WAITS]).params",
        ],
    ),
    "searching_estimator": ("mle('cauchy')", ["it.fit(WAITS).params", "it.fit(WAITS).stderr"]),
    "profiled_estimator": ("mle('weibull')", ["it.fit(WAITS).params", "it.fit(WAITS).interval()"]),
    "kinked_estimator": ("mle('laplace')", ["it.fit(WAITS[1:]).params", "it.fit(WAITS[1:]).stderr"]),
    "bessel_estimator": ("mle('von_mises')", ["it.fit(WAITS / 2).params", "it.log_density([1], mu=0, kappa=900)"]),
    "count_estimator": ("mle('negative_binomial')", ["it.fit(COUNTS).params", "it.fit(COUNTS).log_likelihood"]),
    "array_estimator": ("mle('dirichlet')", ["it.fit(abs(POINTS + 2) / abs(POINTS + 2).sum(1)[:, None]).params"]),
    "copies_estimator": ("sg.mle(sg.independent(sg.catalog.gamma)).compile()", ["it.fit(POINTS + 2).params"]),
    "regression_estimator": ("mle('poisson_regression')", ["it.fit(COUNTS[:12], x=DESIGN).predict(x=DESIGN)"]),
    "fit": ("mle('gamma').fit(WAITS)", [*INTERVALS, "it.profile('alpha', [1, 2])", "it.test(alpha=1).p_value"]),
    "fit_that_needs_rows": ("asked(mle('weibull').fit(WAITS))", [*FIT, "it.interval()"]),
    "fit_at_an_edge": ("mle('pareto').fit(WAITS)", [*FIT, "it.interval()"]),
    "fit_on_an_end": ("mle('bernoulli').fit([0] * 20)", [*FIT, "it.interval()", "it.interval(method='exact')"]),
    "fit_of_labels": ("mle('markov_chain').fit(WEATHER[1:], prev=WEATHER[:-1])", [*FIT, "it.categories"]),
    "fit_of_a_frame": ("mle('multivariate_normal').fit(FRAME)", [*FIT, "it.entries('mu')"]),
    "fit_of_copies": ("sg.mle(sg.independent(sg.catalog.normal)).compile().fit(POINTS)", INTERVALS),
    "least_squares_fit": ("mle('linear_regression').fit(WAITS, x=DESIGN)", [*INTERVALS, "it.predict(x=DESIGN)"]),
    "logistic_fit": ("asked(mle('logistic_regression').fit(TRIALS, x=DESIGN))", [*FIT, "it.predict(x=DESIGN)"]),
    "many_fits": (
        "mle('gamma').fit_many([WAITS, np.ones(12)])",
        ["it.params", "it.log_likelihood", "list(it.failures)"],
    ),
    "statistics": (
        "mle('gamma').statistics(WAITS)",
        ["it.n", "it.estimator.fit(it + it).params", "mle('gamma').fit(it + mle('gamma').statistics([1, 7])).params"],
    ),
    "statistics_of_labels": (
        "mle('categorical').statistics(WEATHER)",
        [
            "mle('categorical').fit(it).params",
            "mle('categorical').fit(mle('categorical').statistics(['fog']) + it).params",
        ],
    ),
    "statistics_of_vectors": (
        "mle('multivariate_normal').statistics(POINTS)",
        ["mle('multivariate_normal').fit(it).params"],
    ),
    "statistics_of_a_regression": (
        "mle('linear_regression').statistics(WAITS, x=DESIGN)",
        ["mle('linear_regression').fit(it + it).params"],
    ),
    "information": (
        "sg.fisher(sg.catalog.gamma).compile()",
        ["it.information(alpha=2, beta=3)", "it.bound(50, alpha=2, beta=3)", "it.fit(WAITS).params"],
    ),
    "divergence": (
        "sg.kl(sg.catalog.gamma).compile()",
        ["it({'alpha': 2, 'beta': 1}, {'alpha': 3, 'beta': 2})", "it.entropy({'alpha': 2, 'beta': 1})"],
    ),
    "bayes_estimator": ("sg.posterior(sg.catalog.bernoulli).compile()", ["it.fit(TRIALS, a=2, b=3).log_evidence"]),
    "conjugate_fit": (
        "sg.posterior(sg.catalog.poisson).compile().fit(COUNTS, a=2, b=3)",
        [*POSTERIOR, "it.posterior.hyperparameters", "it.posterior.predictive([1, 4])", "it.posterior.interval(0.9)"],
    ),
    "numerical_posterior_fit": (
        "sg.posterior(sg.catalog.poisson, {'lambda': sg.catalog.lognormal}).compile().fit(COUNTS, mu=0, sigma=1)",
        POSTERIOR,
    ),
    "lasso_estimator": (
        "sg.posterior(sg.catalog.linear_regression.fix(sigma=1), {'w': sg.catalog.laplace.fix(mu=0)}).compile()",
        ["it.fit(WAITS, x=DESIGN, b=0.2).params"],
    ),
    "classifier": (
        "sg.classifier(sg.catalog.normal, shared=['sigma']).compile()",
        ["it.fit(WAITS, LABELS).params", "it.with_params(mu=[0, 1], sigma=1, proportions=[0.5, 0.5]).bayes_error()"],
    ),
    "classifier_fit": (
        "sg.classifier(sg.catalog.multivariate_normal, shared=['Sigma']).compile().fit(FRAME, LABELS)",
        [*CLASSES, "it.classes", "it.predict(FRAME)", "it.predict_proba(POINTS)", "it.coef", "it.bayes_error()"],
    ),
    "mixture": ("sg.mixture(sg.catalog.poisson).compile()", ["it.fit(COUNTS, components=2).params"]),
    "mixture_fit": (
        "sg.mixture(sg.catalog.poisson).compile().fit(COUNTS, components=2)",
        [*CLASSES, "it.history", "it.predict_proba([5])", "it.log_density([5])"],
    ),
    "hmm": ("sg.hmm(sg.catalog.poisson).compile()", ["it.fit(COUNTS, states=2).transitions"]),
    "hmm_fit": (
        "sg.hmm(sg.catalog.poisson).compile().fit(COUNTS, states=2)",
        [
            "it.params",
            "it.initial",
            "it.transitions",
            "it.predict(COUNTS)",
            "it.predict_proba(COUNTS)",
            "it.score([3])",
        ],
    ),
    "regressor": ("wedge()", ["it.predict(x=[1, 2], rate=2)", "it.risk(rate=2)"]),
    "regressor_fit": (
        "wedge().fit({'x': WAITS, 'y': 2 * WAITS + 1})",
        ["it.params", "it.stderr", "it.predict(x=[1, 2])", "it.variance(x=[1, 2])", "it.risk"],
    ),
    "vector_regressor_fit": (
        "sg.regressor(sg.catalog.multivariate_normal, -1).compile().fit(POINTS)",
        ["it.predict(x=[[0.5, 1]])", "it.risk"],
    ),
    "sklearn_classifier": ("wrappers().Classifier().fit(POINTS, LABELS)", ["it.classes_", "it.predict_proba(POINTS)"]),
    "sklearn_mixture": (
        "wrappers().Mixture('poisson', n_components=2).fit(np.c_[COUNTS])",
        ["it.predict_proba([[5]])"],
    ),
}


def mle(name):
    return sg.mle(getattr(sg.catalog, name)).compile()


def wedge():
    x, y, rate = sp.symbols("x y rate")
    data = {x: sg.Positive, y: sp.Interval.open(x, sp.oo)}
    return sg.regressor(sg.Family(rate**2 * sp.exp(-rate * y), data=data, params={rate: sg.Positive}), y).compile()


def wrappers():
    import symgen.sklearn

    return symgen.sklearn


def asked(fit):
    """A pickle holds no rows, but keeps the intervals that were found before it was made."""
    fit.interval()
    return fit


def result_of(call, stored):
    """As a flat list of numbers and text."""
    return flat(eval(call, {**globals(), "it": stored}))


def flat(value):
    if isinstance(value, Mapping):
        return flat([[str(name), entry] for name, entry in value.items()])
    if isinstance(value, list | tuple) or np.ndim(value):
        return [leaf for entry in value for leaf in flat(entry)]
    return [str(value) if isinstance(value, str) else float(value)]


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (recipe, calls) in OBJECTS.items():
            stored = pickle.dumps(eval(recipe))
            archive.writestr(f"{name}.pickle", stored)
            archive.writestr(
                f"{name}.json", json.dumps({call: result_of(call, pickle.loads(stored)) for call in calls})
            )
