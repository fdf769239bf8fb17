"""Models that the catalogue lacks, distributions at each row of covariates, and the tests of a first course."""

from contextlib import redirect_stdout
from functools import cache

import numpy as np
import statsmodels.api as sm
import sympy as sp
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

import symgen as sg
from benchmarks.wide.frame import as_high, compiled, row
from benchmarks.wide.regressions import design, negative_binomial, w, x, y

a, b, o, p, t, nu, sigma = sp.symbols("a b o p t nu sigma")
eta = sp.Trace(w.T * x)


def expit(z):
    return 1 / (1 + sp.exp(-z))


def poisson(log_mean):
    return sp.exp(y * log_mean - sp.exp(log_mean)) / sp.factorial(y)


@cache
def regression(density, support, *params, given=((x, sg.Real),)):
    spaces = dict(params) | ({w: sg.Real} if density.has(w) else {})
    return sg.mle(sg.Family(density, data={y: support}, given=dict(given), params=spaces)).compile()


@cache
def linked(link):
    return sg.mle(sg.catalog.bernoulli.link(p=link)).compile()


@cache
def test_of(name, parameter, value):
    return sg.likelihood_ratio(getattr(sg.catalog, name), null={parameter: value}).compile()


def student():
    constant = sp.gamma((nu + 1) / 2) / (sp.gamma(nu / 2) * sp.sqrt(nu * sp.pi) * sigma)
    density = constant * (1 + ((y - eta) / sigma) ** 2 / nu) ** (-(nu + 1) / 2)
    return regression(density, sg.Real, (sigma, sg.Positive), (nu, sg.Positive))


@row("statsmodels `Poisson`", 300, 10**5, agree=1e-7)
def offset_fit(random, size):
    (table, predictor), offsets = design(random, size, 4), np.log(random.uniform(0.5, 3, size))
    counts = random.poisson(np.exp(predictor + offsets))
    estimator = regression(poisson(eta + o), sg.Counts, given=((x, sg.Real), (o, sg.Real)))
    return (
        lambda: estimator.fit(counts, x=table, o=offsets).params["w"],
        lambda: sm.Poisson(counts, table, offset=offsets).fit(disp=0).params,
    )


@row("statsmodels `GLM`", 300, 10**5, agree=1e-5)
def cloglog_fit(random, size):
    (table, predictor), family = design(random, size, 4), sm.families.Binomial(sm.families.links.CLogLog())
    values, estimator = 1.0 * (random.exponential(size=size) < np.exp(predictor - 1)), linked("cloglog")
    return lambda: estimator.fit(values, x_p=table).params["w_p"], lambda: sm.GLM(values, table, family).fit().params


@row("statsmodels `OrderedModel`", 300, 50_000, agree=as_high)
def ordinal_fit(random, size):
    table, predictor = design(random, size, 4)
    table, grades = table[:, 1:].copy(), np.digitize(predictor + random.logistic(size=size), [0, 1.5])
    first, second = expit(a - eta), expit(a + b - eta)
    mass = sp.Piecewise((first, sp.Eq(y, 0)), (second - first, sp.Eq(y, 1)), (1 - second, True))
    estimator = regression(mass, sp.Range(3), (a, sg.Real), (b, sg.Positive))
    return (
        lambda: estimator.fit(grades, x=table).log_likelihood,
        lambda: OrderedModel(grades, table, distr="logit").fit(method="bfgs", disp=0).llf,
    )


@row("statsmodels `ZeroInflatedPoisson`", 300, 50_000, agree=as_high)
def zero_inflated_fit(random, size):
    table, predictor = design(random, size, 4)
    counts = random.poisson(np.exp(predictor + 0.5)) * (random.random(size) > 0.3)
    mass = sp.Piecewise((p + (1 - p) * sp.exp(-sp.exp(eta)), sp.Eq(y, 0)), ((1 - p) * poisson(eta), True))
    estimator = regression(mass, sg.Counts, (p, sg.UnitInterval))
    return (
        lambda: estimator.fit(counts, x=table).log_likelihood,
        lambda: sm.ZeroInflatedPoisson(counts, table).fit(disp=0, maxiter=200).llf,
    )


@row("statsmodels `BetaModel`", 300, 50_000, agree=as_high)
def beta_regression_fit(random, size):
    (table, predictor), first, second = design(random, size, 4), nu * expit(eta), nu * (1 - expit(eta))
    values = random.beta(12 * special.expit(predictor), 12 * special.expit(-predictor))
    density = sp.gamma(nu) / (sp.gamma(first) * sp.gamma(second)) * y ** (first - 1) * (1 - y) ** (second - 1)
    estimator = regression(density, sp.Interval.open(0, 1), (nu, sg.Positive))
    return lambda: estimator.fit(values, x=table).log_likelihood, lambda: BetaModel(values, table).fit(disp=0).llf


@row("statsmodels `TLinearModel`", 300, 50_000, agree=as_high)
def student_regression_fit(random, size):
    (table, predictor), estimator = design(random, size, 4), student()
    values = predictor + random.standard_t(4, size)

    def peer():
        with redirect_stdout(None):  # It prints a line at each call.
            return TLinearModel(values, table).fit(method="bfgs", disp=0).llf

    return lambda: estimator.fit(values, x=table).log_likelihood, peer


@row("`curve_fit`", 200, 50_000, agree=1e-6)
def saturation_curve_fit(random, size):
    times, positive = random.uniform(0.1, 10, size), [(own, sg.Positive) for own in (a, b, sigma)]
    values = random.normal(5 * times / (2 + times), 0.2)
    density = sp.exp(-((y - a * t / (b + t)) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma)
    estimator = regression(density, sg.Real, *positive, given=((t, sg.Positive),))
    return (
        lambda: [*estimator.fit(values, t=times).params.values()][:2],
        lambda: optimize.curve_fit(lambda times, top, half: top * times / (half + times), times, values)[0],
    )


@row("`t.ppf`", 300, 50_000)
def student_quantile_by_row(random, size):
    table, predictor = design(random, size, 4)
    fit = student().fit(predictor + random.standard_t(4, size), x=table)
    found = fit.params
    return (
        lambda: fit.distribution(table).ppf(0.95),
        lambda: stats.t.ppf(0.95, found["nu"], table @ found["w"], found["sigma"]),
    )


@row("`nbinom.ppf`", 300, 50_000)
def count_quantile_by_row(random, size):
    table, predictor = design(random, size, 4)
    fit = negative_binomial().fit(random.negative_binomial(3, 3 / (3 + np.exp(predictor))), x=table)
    index, weights = fit.params["r"], fit.params["w"]
    return (
        lambda: fit.distribution(table).ppf(0.9),
        lambda: stats.nbinom.ppf(0.9, index, index / (index + np.exp(table @ weights))),
    )


@row("statsmodels `OLS`", 300, agree=1e-7)
def exact_regression_interval(random, size):
    (table, predictor), estimator = design(random, size, 4), compiled("linear_regression")
    values = random.normal(predictor)
    return (
        lambda: np.transpose(estimator.fit(values, x=table).interval(method="exact", params="w")["w"]),
        lambda: sm.OLS(values, table).fit().conf_int(),
    )


@row("`f_oneway`", 300, 10**5, agree=1e-7)
def analysis_of_variance(random, size):
    groups, test = np.arange(size) % 5, test_of("normal_by_group", "mu", "equal")
    values = random.normal(groups / np.sqrt(size))
    return (
        lambda: test.fit(values, g=groups).tests["exact"].p_value,
        lambda: stats.f_oneway(*(values[groups == k] for k in range(5))).pvalue,
    )


@row("`chisquare`", 300, 10**5, agree=1e-7)
def goodness_of_fit(random, size):
    labels, test = random.integers(4, size=size), test_of("categorical", "p", (0.25,) * 4)
    return lambda: test.fit(labels).tests["score"].p_value, lambda: stats.chisquare(np.bincount(labels)).pvalue
