"""Indexed, constrained and matrix models as users write them, against likelihoods written by hand in NumPy."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats

import symgen as sg
from symgen.witness.claims import check_steps

x, y, z, g, t, j, k, K, d, m, a, b, c, s, delta = sp.symbols("x y z g t j k K d m a b c s delta")
p, mu, rate, shape, cost, xs = (sp.IndexedBase(name, shape=(K,)) for name in ("p", "mu", "rate", "shape", "cost", "x"))
v, w, centre = (sp.MatrixSymbol(name, d, 1) for name in ("x", "w", "mu"))
S, X = sp.MatrixSymbol("S", d, d), sp.MatrixSymbol("X", d, d)
out, W, noise, offset = (
    sp.MatrixSymbol("y", k, 1),
    sp.MatrixSymbol("W", d, k),
    sp.MatrixSymbol("S", k, k),
    sp.MatrixSymbol("b", k, 1),
)
eta, each = sp.Trace(v.T * w), (j, 1, K)
R, P, U = sg.Real, sg.Positive, sg.UnitInterval

random = np.random.default_rng(0)
N = 120
rows = random.normal(size=(N, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 2]] + [1, -1, 0.5]
score = rows @ [0.4, -0.3, 0.2]
groups, covariate = random.integers(0, 3, N), random.uniform(0.5, 2, N)
reals, positives, coins = (
    score + random.normal(size=N),
    random.gamma(3, 1 + groups),
    random.random(N) < special.expit(score),
)
pairs = np.column_stack([reals, rows[:, 0] - reals + random.normal(size=N)])
labels = random.choice([1, 2, 3], N, p=[0.5, 0.3, 0.2])
shares = random.dirichlet([2, 3, 5], N)


def bell(residual, scale):
    return sp.exp(-(residual**2) / (2 * scale**2)) / sp.sqrt(2 * sp.pi * scale**2)


def gaussian(quadratic, determinant, size=d):
    return sp.exp(-quadratic / 2) / sp.sqrt((2 * sp.pi) ** size * determinant)


def mvn(residuals, covariance):
    return stats.multivariate_normal(cov=(covariance + covariance.T) / 2).logpdf(residuals)


def by_case(*pieces):
    return sp.Piecewise(*((piece, sp.Eq(x, label)) for label, piece in enumerate(pieces, 1)))


@dataclass
class Case:
    family: sg.Family
    data: object
    log_density: object
    """Of the parameters, by name."""
    status: str = "closed"
    values: dict = field(default_factory=dict)
    constraint: object = None


def family(density, data, params, **others):
    return sg.Family(density, data=data, params=params, **others)


CASES = {
    "categorical as a product": Case(
        family(sp.Product(p[j] ** sp.KroneckerDelta(x, j), each), {x: sg.Categories(K)}, {p: sg.Simplex}),
        groups,
        lambda p: np.log(p[groups]),
        constraint=lambda p: p.sum() - 1,
    ),
    "categorical with its own constraint": Case(
        family(p[x], {x: sg.Categories(K)}, {p: sg.NonNegative}, constraints=[sp.Eq(sp.Sum(p[j], each), 1)]),
        groups,
        lambda p: np.log(p[groups]),
        constraint=lambda p: p.sum() - 1,
    ),
    "three probabilities": Case(
        family(by_case(a, b, c), {x: sg.Categories(3)}, {a: U, b: U, c: U}, constraints=[sp.Eq(a + b + c, 1)]),
        labels,
        lambda a, b, c: np.log([a, b, c])[labels - 1],
        constraint=lambda a, b, c: a + b + c - 1,
    ),
    "weighted probabilities": Case(
        family(
            by_case(a, 2 * b, 3 * c), {x: sp.Range(1, 4)}, {a: U, b: U, c: U}, constraints=[sp.Eq(a + 2 * b + 3 * c, 1)]
        ),
        labels,
        lambda a, b, c: np.log([a, 2 * b, 3 * c])[labels - 1],
        constraint=lambda a, b, c: a + 2 * b + 3 * c - 1,
    ),
    "angles of a triangle": Case(
        family(
            bell(x - a, s) * bell(y - b, s) * bell(z - c, s),
            {x: R, y: R, z: R},
            {a: R, b: R, c: R, s: P},
            constraints=[sp.Eq(a + b + c, sp.pi)],
        ),
        rows,
        lambda a, b, c, s: stats.norm([a, b, c], s).logpdf(rows),
        constraint=lambda a, b, c, s: a + b + c - np.pi,
    ),
    "group means that sum to zero": Case(
        family(
            bell(y - mu[g], s),
            {y: R},
            {mu: R, s: P},
            given={g: sg.Categories(K)},
            constraints=[sp.Eq(sp.Sum(mu[j], each), 0)],
        ),
        reals,
        lambda mu, s: stats.norm(mu[groups], s).logpdf(reals),
        values={"g": groups},
        constraint=lambda mu, s: mu.sum(),
    ),
    "rates with a budget": Case(
        family(a * sp.exp(-a * x) * b * sp.exp(-b * y), {x: P, y: P}, {a: P, b: P}, constraints=[sp.Eq(a + b, 1)]),
        np.column_stack([positives, covariate]),
        lambda a, b: np.log(a * b) - a * positives - b * covariate,
        status=None,
        constraint=lambda a, b: a + b - 1,
    ),
    "linkage": Case(
        family(by_case((2 + a) / 4, (1 - a) / 2, a / 4), {x: sp.Range(1, 4)}, {a: U}),
        labels,
        lambda a: np.log([(2 + a) / 4, (1 - a) / 2, a / 4])[labels - 1],
        status=None,
    ),
    "hurdle": Case(
        family(
            sp.Piecewise((a, sp.Eq(x, 0)), ((1 - a) * b * (1 - b) ** (x - 1), True)),
            {x: sg.Counts},
            {a: U, b: sp.Interval.Lopen(0, 1)},
        ),
        groups,
        lambda a, b: np.where(groups == 0, np.log(a), np.log((1 - a) * b * (1 - b) ** (groups - 1.0))),
    ),
    "censored weibull": Case(
        family(
            sp.Piecewise(
                (a / b * (t / b) ** (a - 1) * sp.exp(-((t / b) ** a)), sp.Eq(delta, 1)), (sp.exp(-((t / b) ** a)), True)
            ),
            {t: P, delta: sg.Binary},
            {a: P, b: P},
            normalised=False,
        ),
        {"t": positives, "delta": coins},
        lambda a, b: np.where(
            coins, stats.weibull_min(a, scale=b).logpdf(positives), stats.weibull_min(a, scale=b).logsf(positives)
        ),
        "implicit",
    ),
    "rate by group with exposure": Case(
        family(
            sp.exp(-rate[g] * t) * (rate[g] * t) ** y / sp.factorial(y),
            {y: sg.Counts},
            {rate: sg.NonNegative},
            given={g: sg.Categories(K), t: P},
        ),
        labels,
        lambda rate: stats.poisson(rate[groups] * covariate).logpmf(labels),
        values={"g": groups, "t": covariate},
    ),
    "mean and spread by group": Case(
        family(bell(y - mu[g], rate[g]), {y: R}, {mu: R, rate: P}, given={g: sg.Categories(K)}),
        reals,
        lambda mu, rate: stats.norm(mu[groups], rate[groups]).logpdf(reals),
        values={"g": groups},
    ),
    "parallel lines": Case(
        family(bell(y - mu[g] - b * z, s), {y: R}, {mu: R, b: R, s: P}, given={g: sg.Categories(K), z: R}),
        reals,
        lambda mu, b, s: stats.norm(mu[groups] + b * covariate, s).logpdf(reals),
        values={"g": groups, "z": covariate},
    ),
    "gamma with one shape": Case(
        family(
            rate[g] ** a * y ** (a - 1) * sp.exp(-rate[g] * y) / sp.gamma(a),
            {y: P},
            {a: P, rate: P},
            given={g: sg.Categories(K)},
        ),
        positives,
        lambda a, rate: stats.gamma(a, scale=1 / rate[groups]).logpdf(positives),
        "implicit",
        {"g": groups},
    ),
    "gamma by group": Case(
        family(
            rate[g] ** shape[g] * y ** (shape[g] - 1) * sp.exp(-rate[g] * y) / sp.gamma(shape[g]),
            {y: P},
            {shape: P, rate: P},
            given={g: sg.Categories(K)},
        ),
        positives,
        lambda shape, rate: stats.gamma(shape[groups], scale=1 / rate[groups]).logpdf(positives),
        "implicit",
        {"g": groups},
    ),
    "median by group": Case(
        family(sp.exp(-sp.Abs(y - mu[g]) / s) / (2 * s), {y: R}, {mu: R, s: P}, given={g: sg.Categories(K)}),
        reals,
        lambda mu, s: stats.laplace(mu[groups], s).logpdf(reals),
        values={"g": groups},
    ),
    "symmetric dirichlet": Case(
        family(sp.gamma(K * a) / sp.gamma(a) ** K * sp.Product(xs[j] ** (a - 1), each), {xs: sg.Simplex}, {a: P}),
        shares,
        lambda a: stats.dirichlet([a] * 3).logpdf(shares.T),
        "implicit",
    ),
    "softmax with a reference": Case(
        family(sp.exp(a * cost[x]) / sp.Sum(sp.exp(a * cost[j]), each), {x: sg.Categories(K)}, {a: R}, known={cost: R}),
        labels,
        lambda a: special.log_softmax(a * np.array([1, 2, 4.0]))[labels - 1],
        "implicit",
        {"cost": [1, 2, 4]},
    ),
    "weights of known components": Case(
        family(sp.Sum(p[j] * rate[j] * sp.exp(-rate[j] * y), each), {y: P}, {p: sg.Simplex}, known={rate: P}),
        positives,
        lambda p: np.log(stats.expon(scale=[1, 5, 7]).pdf(positives[:, None]) @ p * (p.min() >= 0)),
        "implicit",
        {"rate": [1, 1 / 5, 1 / 7]},
        lambda p: p.sum() - 1,
    ),
    "independent normals": Case(
        sg.independent(sg.catalog.normal), rows, lambda mu, sigma: stats.norm(mu, sigma).logpdf(rows)
    ),
    "independent uniforms": Case(
        sg.independent(sg.catalog.uniform),
        rows,
        lambda a, b: np.where((rows >= a) & (rows <= b), -np.log(b - a), -np.inf),
    ),
    "independent laplaces": Case(
        sg.independent(sg.catalog.laplace), rows, lambda mu, b: stats.laplace(mu, b).logpdf(rows)
    ),
    "independent betas": Case(
        sg.independent(sg.catalog.beta), shares, lambda alpha, beta: stats.beta(alpha, beta).logpdf(shares), "implicit"
    ),
    "independent cauchys": Case(
        sg.independent(sg.catalog.cauchy), rows, lambda mu, gamma: stats.cauchy(mu, gamma).logpdf(rows), "implicit"
    ),
    "independent weibulls": Case(
        sg.independent(sg.catalog.weibull),
        shares,
        lambda k, **others: stats.weibull_min(k, scale=others["lambda"]).logpdf(shares),
        "implicit",
    ),
    "independent categoricals": Case(
        sg.independent(sg.catalog.categorical),
        np.column_stack([groups, labels - 1]),
        lambda p: np.log(p[0, groups] * p[1, labels - 1]),
        constraint=lambda p: p.sum(axis=1) - 1,
    ),
    "gaussian in another order": Case(
        family(
            gaussian(sp.Trace(S.I * (centre - v) * (centre - v).T), sp.det(S)),
            {v: R},
            {S: sg.PositiveDefinite, centre: R},
        ),
        rows,
        lambda S, mu: mvn(rows - mu, S),
    ),
    "gaussian multiplied out": Case(
        family(
            gaussian(
                sp.Trace(v.T * S * v) - 2 * sp.Trace(centre.T * S * v) + sp.Trace(centre.T * S * centre), sp.det(S.I)
            ),
            {v: R},
            {centre: R, S: sg.PositiveDefinite},
        ),
        rows,
        lambda mu, S: mvn(rows - mu, np.linalg.inv(S)),
    ),
    "gaussian with known mean": Case(
        sg.catalog.multivariate_normal.fix("mu"),
        rows,
        lambda Sigma: mvn(rows - [1, 0, 0], Sigma),
        values={"mu": [1, 0, 0]},
    ),
    "gaussian with known shape": Case(
        family(
            gaussian(sp.Trace((v - centre).T * (s * S).I * (v - centre)), sp.det(s * S)),
            {v: R},
            {centre: R, s: P},
            known={S: sg.PositiveDefinite},
        ),
        rows,
        lambda mu, s: mvn(rows - mu, s * (np.eye(3) + 1)),
        values={"S": np.eye(3) + 1},
    ),
    "diagonal gaussian": Case(sg.catalog.diagonal_normal, rows, lambda mu, v: stats.norm(mu, np.sqrt(v)).logpdf(rows)),
    "wishart": Case(
        family(
            sp.det(X) ** ((6 - d - 1) / 2) * sp.exp(-sp.Trace(S.I * X) / 2) / sp.det(S) ** 3,
            {X: sg.PositiveDefinite},
            {S: sg.PositiveDefinite},
            normalised=False,
        ),
        scatters := rows.reshape(-1, 6, 3).mT @ rows.reshape(-1, 6, 3),
        lambda S: (
            np.log(np.linalg.det(scatters) / np.linalg.det(S) ** 3)
            - np.trace(np.linalg.solve(S, scatters), axis1=1, axis2=2) / 2
        ),
    ),
    "multivariate t": Case(
        family(
            sp.gamma((5 + d) / 2)
            / (sp.gamma(sp.S(5) / 2) * (5 * sp.pi) ** (d / 2) * sp.sqrt(sp.det(S)))
            * (1 + sp.Trace((v - centre).T * S.I * (v - centre)) / 5) ** (-(5 + d) / 2),
            {v: R},
            {centre: R, S: sg.PositiveDefinite},
        ),
        rows,
        lambda mu, S: stats.multivariate_t(mu, (S + S.T) / 2, 5).logpdf(rows),
        "implicit",
    ),
    "regression with an intercept": Case(
        family(bell(y - b - eta, s), {y: R}, {w: R, b: R, s: P}, given={v: R}),
        reals,
        lambda w, b, s: stats.norm(b + rows @ w, s).logpdf(reals),
        values={"x": rows},
    ),
    "weighted regression": Case(
        family(bell(y - eta, s / sp.sqrt(t)), {y: R}, {w: R, s: P}, given={v: R, t: P}),
        reals,
        lambda w, s: stats.norm(rows @ w, s / np.sqrt(covariate)).logpdf(reals),
        values={"x": rows, "t": covariate},
    ),
    "log-linear regression": Case(
        family(bell(sp.log(y) - eta, s) / y, {y: P}, {w: R, s: P}, given={v: R}),
        positives,
        lambda w, s: stats.lognorm(s, scale=np.exp(rows @ w)).logpdf(positives),
        values={"x": rows},
    ),
    "parabola": Case(
        family(bell(y - a - b * z - c * z**2, s), {y: R}, {a: R, b: R, c: R, s: P}, given={z: R}),
        reals,
        lambda a, b, c, s: stats.norm(a + b * covariate + c * covariate**2, s).logpdf(reals),
        values={"z": covariate},
    ),
    "weighted line": Case(
        family(bell(y - a - b * z, s * z), {y: R}, {a: R, b: R, s: P}, given={z: P}),
        reals,
        lambda a, b, s: stats.norm(a + b * covariate, s * covariate).logpdf(reals),
        values={"z": covariate},
    ),
    "regression as a sum": Case(
        family(bell(y - sp.Sum(mu[j] * xs[j], each), s), {y: R}, {mu: R, s: P}, given={xs: R}),
        reals,
        lambda mu, s: stats.norm(rows @ mu, s).logpdf(reals),
        None,
        {"x": rows},
    ),
    "several outputs with an intercept": Case(
        family(
            gaussian(sp.Trace((out - W.T * v - offset).T * noise.I * (out - W.T * v - offset)), sp.det(noise), k),
            {out: R},
            {W: R, offset: R, noise: sg.PositiveDefinite},
            given={v: R},
        ),
        pairs,
        lambda W, b, S: mvn(pairs - rows @ W - b, S),
        values={"x": rows},
    ),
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
}


@pytest.mark.parametrize("name", CASES)
def test_no_optimiser_improves_on_the_fit(name):
    case = CASES[name]
    derivation = sg.mle(case.family)
    estimator = derivation.compile()
    fit = estimator.fit(case.data, values=case.values)
    cuts = np.cumsum([np.size(value) for value in fit.params.values()])[:-1]

    def params(flat):
        parts = zip(fit.params.items(), np.split(flat, cuts), strict=True)
        return {name: part.reshape(np.shape(value))[()] for (name, value), part in parts}

    def loss(flat):
        with np.errstate(all="ignore"):
            try:
                return min(1e9, np.nan_to_num(-np.sum(case.log_density(**params(flat))), nan=1e9))
            except (ValueError, np.linalg.LinAlgError):
                return 1e9

    best = np.concatenate([np.ravel(value) for value in fit.params.values()])
    constraints = [{"type": "eq", "fun": lambda flat: case.constraint(**params(flat))}] if case.constraint else []
    rival = optimize.minimize(loss, best * 1.03 + 0.003, method="SLSQP", constraints=constraints, tol=1e-12)
    feasible = not constraints or np.all(abs(constraints[0]["fun"](rival.x)) < 1e-9)

    assert case.status in (None, derivation.status)
    assert fit.log_likelihood == pytest.approx(-loss(best), rel=1e-10)
    assert fit.log_likelihood == pytest.approx(
        estimator.log_likelihood(case.data, values=case.values | fit.params), rel=1e-10
    )
    assert not feasible or fit.log_likelihood >= -rival.fun - 1e-6
    assert not constraints or np.all(abs(constraints[0]["fun"](best)) < 1e-12)
    assert check_steps(derivation.bench, derivation.claims, derivation.steps) > 0
    assert "Result" in derivation.latex()
