"""Risks that the tests and benchmarks share."""

import sympy as sp

import symgen as sg
from symgen import Positive, Real

d, K, j, k, y, t, g, bias, C, eps, tau, sigma = sp.symbols("d K j k y t g bias C epsilon tau sigma")
x, w, c = (sp.MatrixSymbol(name, d, 1) for name in "xwc")
mu = sp.IndexedBase("mu", shape=(K,))
margin, ridge = sp.Trace(w.T * x) + bias, sp.Trace(w.T * w) / 2
residual, taxicab = y - margin, sp.Sum(sp.Abs(w[j, 0]), (j, 0, d - 1))


def linear(loss, space=Real, known=None, params=None, **more):
    params = {w: Real, bias: Real} | (params or {})
    return sg.Risk(loss, {y: space}, params, {x: Real}, known, predictor=margin, **more)


def svm():
    return linear(C * sp.Max(0, 1 - y * margin), {-1, 1}, {C: Positive}, penalty=ridge)


def hard_margin():
    return linear(0, {-1, 1}, penalty=ridge, constraints=[y * margin >= 1])


def perceptron():
    return sg.minimise(linear(sp.Max(0, -y * margin), {-1, 1}), method="online")


def squared_hinge():
    return linear(sp.Max(0, 1 - y * margin) ** 2, {-1, 1}, penalty=ridge)


def logistic():
    return linear(sp.log(1 + sp.exp(-y * margin)), {-1, 1})


def ridge_regression():
    return linear(residual**2, penalty=2 * C * ridge, known={C: Positive})


def lasso():
    return linear(residual**2 / 2, penalty=C * taxicab, known={C: Positive})


def svr():
    return linear(C * sp.Max(0, sp.Abs(residual) - eps), known={C: Positive, eps: Positive}, penalty=ridge)


def pinball():
    return linear(
        sp.Piecewise((tau * residual, residual >= 0), ((tau - 1) * residual, True)), known={tau: sp.Interval.open(0, 1)}
    )


def huber():
    return linear(
        sp.Piecewise((residual**2 / 2, sp.Abs(residual) <= C), (C * (sp.Abs(residual) - C / 2), True)),
        known={C: Positive},
    )


def chebyshev():
    return linear(0, params={t: Real}, penalty=t, constraints=[sp.Abs(residual) <= t])


def nonnegative():
    return linear(residual**2, params={w: sg.NonNegative})


def budget():
    return linear(residual**2, constraints=[taxicab <= 1, sp.Eq(w[0, 0], bias)])


def ball():
    return linear(sp.log(sp.cosh(residual)), constraints=[sp.Trace(w.T * w) <= 1])


def group_lasso():
    return linear(residual**2 / 2, penalty=C * sp.sqrt(2 * ridge), known={C: Positive})


def capped():
    return linear(sp.Min(residual**2, C), known={C: Positive})


def enclosing():
    return sg.Risk(0, {x: Real}, {c: Real, t: Real}, penalty=t, constraints=[sp.Trace((x - c).T * (x - c)) <= t])


def isotonic():
    return sg.Risk((y - mu[g]) ** 2, {y: Real}, {mu: Real}, {g: sg.Categories(K)}, constraints=[mu[k] <= mu[k + 1]])


def fused():
    steps = sp.Sum(sp.Abs(mu[k + 1] - mu[k]), (k, 1, K - 1))
    return sg.Risk((y - mu[g]) ** 2 / 2, {y: Real}, {mu: Real}, {g: sg.Categories(K)}, {C: Positive}, C * steps)


def portfolio():
    p, r = sp.IndexedBase("p", shape=(d,)), sp.IndexedBase("r", shape=(d,))
    return sg.Risk(-sp.log(sp.Sum(p[j] * r[j], (j, 1, d))), {r: Positive}, {p: sg.Simplex})


def ordered_means():
    density = sp.exp(-((y - mu[g]) ** 2) / (2 * sigma**2)) / (sigma * sp.sqrt(2 * sp.pi))
    roles = {"data": {y: Real}, "given": {g: sg.Categories(K)}, "params": {mu: Real, sigma: Positive}}
    return sg.mle(sg.Family(density, **roles, constraints=[mu[k] <= mu[k + 1]]))


def quantile_regression():
    scaled = (y - sp.Trace(w.T * x)) / sigma
    log_density = sp.log(tau * (1 - tau) / sigma) - sp.Max(tau * scaled, (tau - 1) * scaled)
    roles = {"data": {y: Real}, "given": {x: Real}, "known": {tau: sp.Interval.open(0, 1)}}
    return sg.mle(sg.Family(log_density=log_density, params={w: Real, sigma: Positive}, **roles))
