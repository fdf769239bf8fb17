"""Generalised linear models, and regressions that are not."""

import numpy as np
import sympy as sp
from scipy import special, stats

import symgen as sg
from tests.array_cases.pieces import (
    Case,
    K,
    N,
    P,
    R,
    a,
    b,
    bell,
    coins,
    covariate,
    d,
    each,
    eta,
    family,
    features,
    g,
    groups,
    h,
    j,
    labels,
    mu,
    overdispersed,
    r,
    reals,
    rows,
    s,
    score,
    t,
    table,
    thirds,
    v,
    w,
    y,
    z,
)

CASES = {
    "logistic as a coin": Case(
        family(
            (1 / (1 + sp.exp(-eta - b))) ** y * (1 - 1 / (1 + sp.exp(-eta - b))) ** (1 - y),
            {y: sg.Binary},
            {w: R, b: R},
            given={v: R},
        ),
        coins,
        lambda w, b: stats.bernoulli(special.expit(rows @ w + b)).logpmf(coins),
        "implicit",
        {"x": rows},
    ),
    "probit by cases": Case(
        family(
            sp.Piecewise(
                ((1 + sp.erf(eta / sp.sqrt(2))) / 2, sp.Eq(y, 1)), (1 - (1 + sp.erf(eta / sp.sqrt(2))) / 2, True)
            ),
            {y: sg.Binary},
            {w: R},
            given={v: R},
        ),
        coins,
        lambda w: stats.bernoulli(special.ndtr(rows @ w)).logpmf(coins),
        "implicit",
        {"x": rows},
    ),
    "complementary log-log": Case(
        family((1 - sp.exp(-sp.exp(eta))) ** y * sp.exp(-sp.exp(eta)) ** (1 - y), {y: sg.Binary}, {w: R}, given={v: R}),
        coins,
        lambda w: stats.bernoulli(-np.expm1(-np.exp(rows @ w))).logpmf(coins),
        "implicit",
        {"x": rows},
    ),
    "poisson with exposure": Case(
        family(
            (t * sp.exp(a + b * z)) ** y * sp.exp(-t * sp.exp(a + b * z)) / sp.factorial(y),
            {y: sg.Counts},
            {a: R, b: R},
            given={z: R, t: P},
        ),
        labels,
        lambda a, b: stats.poisson(covariate * np.exp(a + b * score)).logpmf(labels),
        "implicit",
        {"z": score, "t": covariate},
    ),
    "robust regression": Case(
        family(1 / (sp.pi * s * (1 + ((y - eta) / s) ** 2)), {y: R}, {w: R, s: P}, given={v: R}),
        reals,
        lambda w, s: stats.cauchy(rows @ w, s).logpdf(reals),
        "implicit",
        {"x": rows},
    ),
    "exponential curve": Case(
        family(bell(y - sp.exp(eta), s), {y: R}, {w: R, s: P}, given={v: R}),
        np.exp(score) + rows[::-1, 0] / 9,
        lambda w, s: stats.norm(np.exp(rows @ w), s).logpdf(np.exp(score) + rows[::-1, 0] / 9),
        "implicit",
        {"x": rows},
    ),
    "least absolute deviations": Case(
        family(sp.exp(-sp.Abs(y - a - b * z) / s) / (2 * s), {y: R}, {a: R, b: R, s: P}, given={z: R}),
        reals,
        lambda a, b, s: stats.laplace(a + b * score, s).logpdf(reals),
        "implicit",
        {"z": score},
    ),
    "negative binomial regression": Case(
        family(
            sp.gamma(y + a)
            / (sp.gamma(a) * sp.factorial(y))
            * (a / (a + sp.exp(eta + b))) ** a
            * (sp.exp(eta + b) / (a + sp.exp(eta + b))) ** y,
            {y: sg.Counts},
            {w: R, b: R, a: P},
            given={v: R},
        ),
        overdispersed,
        lambda w, b, a: stats.nbinom(a, a / (a + np.exp(rows @ w + b))).logpmf(overdispersed),
        "implicit",
        {"x": rows},
    ),
    "softmax with a reference class": Case(
        family(
            sp.exp(sp.Sum(table[y, r] * features[r], (r, 1, d)))
            / sp.Sum(sp.exp(sp.Sum(table[j, r] * features[r], (r, 1, d))), each),
            {y: sg.Categories(K)},
            {table: R},
            given={features: R},
            constraints=[sp.Eq(table[1, r], 0)],
        ),
        thirds,
        lambda W: special.log_softmax(rows @ W.T, 1)[np.arange(N), thirds],
        "implicit",
        {"x": rows},
        lambda W: W[0],
    ),
    "paired comparisons": Case(
        family(
            sp.exp(y * (mu[g] - mu[h])) / (1 + sp.exp(mu[g] - mu[h])),
            {y: sg.Binary},
            {mu: R},
            given={g: sg.Categories(K), h: sg.Categories(K)},
            constraints=[sp.Eq(sp.Sum(mu[j], each), 0)],
        ),
        coins,
        lambda mu: stats.bernoulli(special.expit(mu[groups] - mu[thirds])).logpmf(coins),
        "implicit",
        {"g": groups, "h": thirds},
        lambda mu: mu.sum(),
    ),
    "ordered outcomes": Case(
        family(
            sp.Piecewise(
                (1 / (1 + sp.exp(eta - a)), sp.Eq(y, 1)),
                (1 / (1 + sp.exp(eta - b)) - 1 / (1 + sp.exp(eta - a)), sp.Eq(y, 2)),
                (1 - 1 / (1 + sp.exp(eta - b)), True),
            ),
            {y: sp.Range(1, 4)},
            {w: R, a: R, b: sp.Interval.open(a, sp.oo)},
            given={v: R},
        ),
        labels,
        lambda w, a, b: np.log(
            special.expit(np.array([a, b, np.inf])[labels - 1] - rows @ w)
            - special.expit(np.array([-np.inf, a, b])[labels - 1] - rows @ w)
        ),
        "implicit",
        {"x": rows},
    ),
}
