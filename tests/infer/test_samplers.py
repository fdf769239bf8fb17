"""Gibbs samplers: Geweke's joint-distribution test, a posterior by quadrature, and the diagnostics."""

import numpy as np
import pytest
import sympy as sp
from scipy import signal, special, stats

import symgen as sg
from symgen import catalog as cat
from symgen import draw, pick, previous
from symgen.runtime.joint.diagnostics import effective_size, split_rhat
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.joint.sampler import sweep
from tests.infer import inventions as made
from tests.infer import models
from tests.infer.inventions import chance, dot, drift, events, expit, fraction, rates, seen, spreads

n, K, G, a, b, g, k, s, u, y, mu, rho, theta = sp.symbols("n K G a b g k s u y mu rho theta")
L, W, m, w, x, z, row, flag = made.L, made.W, made.m, made.w, made.x, made.z, made.row, made.flag
X, GROUPS = np.array([[1, 0.5], [1, -1], [0.3, 1], [-1, 0.2]]), np.array([0, 1, 1, 0])
unit = {"mu": 0, "sigma": 1}


def walk(random, factor, noise, shape=()):
    shocks = random.normal(size=(4, *shape)).T * np.sqrt([4, noise, noise, noise])
    return signal.lfilter([1], [1, -factor], shocks).T


def path(random, values):
    found = [random.choice(2, p=values["p"])]
    while len(found) < 4:
        found.append(random.choice(2, p=values["move"][found[-1]]))
    return np.array(found)


def gaussian(random, mean, covariance, shape=()):
    return mean + random.normal(size=(*shape, 2)) @ np.linalg.cholesky(covariance).T


def spread(random, _):
    return 2 / random.gamma(3)


# Each draw, with the same in NumPy, from a generator `r` and the values so far `v`. Data are drawn last.
# fmt: off
CASES = {
    "conjugate numbers": [
        (draw(mu, cat.normal, **unit), lambda r, v: r.normal()), (*spreads(s), spread),
        (*rates(theta), lambda r, v: r.gamma(2)), (fraction(rho), lambda r, v: r.beta(2, 2)),
        (seen(y, mu), lambda r, v: r.normal(v["mu"], v["s"] ** 0.5, 4)),
        (events(theta), lambda r, v: r.poisson(v["theta"], 4)),
        (chance(flag, rho), lambda r, v: r.random(4) < v["rho"])],
    "Dirichlet and labels": [
        (made.labels()[0], lambda r, v: r.dirichlet([2, 2])), (made.labels()[1], lambda r, v: r.choice(2, 4, p=v["p"])),
        (draw(mu, cat.normal, per=K, **unit), lambda r, v: r.normal(size=2)),
        (seen(y, pick(mu, k), 1), lambda r, v: r.normal(v["mu"][v["k"]]))],
    "Wishart": [
        (draw(L, cat.wishart, nu=5, W=1), lambda r, v: (root := r.normal(size=(2, 5))) @ root.T),
        (draw(m, made.precise, mu=0, Lambda=L), lambda r, v: gaussian(r, 0, np.linalg.inv(v["L"]))),
        (draw(row, made.precise, per=n, mu=m, Lambda=L), lambda r, v: gaussian(r, v["m"], np.linalg.inv(v["L"]), [4]))],
    "inverse Wishart": [
        (draw(L, cat.inverse_wishart, nu=6, Psi=4), lambda r,
         v: np.linalg.inv((root := r.normal(0, 0.5, (2, 6))) @ root.T)),
        (draw(row, cat.multivariate_normal, per=n, mu=0, Sigma=L), lambda r, v: gaussian(r, 0, v["L"], [4]))],
    "Gaussian chain": [
        (*spreads(u), spread), (drift(w, 0.7 * previous(w), u), lambda r, v: walk(r, 0.7, v["u"], [2])),
        (seen(y, dot(w, x), 4), lambda r, v: r.normal((v["w"] * X).sum(1), 2))],
    "label chain": [
        (made.regimes()[0], lambda r, v: r.dirichlet([2, 2])), (made.regimes()[1], lambda r, v: r.dirichlet([2, 2], 2)),
        (made.regimes()[2], path), (draw(mu, cat.normal, per=K, **unit), lambda r, v: r.normal(size=2)),
        (seen(y, pick(mu, k), 1), lambda r, v: r.normal(v["mu"][v["k"]]))],
    "truncated normal": [
        (draw(w, cat.normal, **unit), lambda r, v: r.normal(size=2)),
        (seen(u, dot(w, x), 1), lambda r, v: r.normal(X @ v["w"])),
        (chance(flag, sp.Heaviside(u)), lambda r, v: v["u"] > 0)],
    "ellipses": [
        (draw(w, cat.normal, **unit), lambda r, v: r.normal(size=2)),
        (chance(flag, expit(dot(w, x))), lambda r, v: r.logistic(size=4) < X @ v["w"])],
    "slices on a block": [
        (*rates(b), lambda r, v: r.gamma(2)), (draw(w, cat.laplace, mu=0, b=b), lambda r, v: r.laplace(0, v["b"], 2)),
        (seen(y, dot(w, x), 9), lambda r, v: r.normal(X @ v["w"], 3))],
    "slices on a chain": [
        (*spreads(u), spread), (drift(theta, previous(theta) / 2, u), lambda r, v: walk(r, 0.5, v["u"])),
        (chance(flag, expit(theta)), lambda r, v: r.logistic(size=4) < v["theta"])],
    "slices on a lattice": [
        (fraction(rho), lambda r, v: r.beta(2, 2)),
        (draw(u, cat.poisson, per=G, lambda_=3), lambda r, v: r.poisson(3, 2)),
        (draw(y, cat.binomial, per=n, p=rho, m=pick(u, g)), lambda r,
         v: r.binomial(v["u"][GROUPS].astype(int), v["rho"]))],
    "slices on coupled switches": [
        (draw(m, cat.bernoulli, p=0.3), lambda r, v: r.random(2) < 0.3),
        (seen(y, dot(m, x), 1), lambda r, v: r.normal(X @ v["m"]))],
    "slices up to a step": [
        (draw(a, cat.uniform, a=1, b=3), lambda r, v: r.uniform(1, 3)),
        (draw(y, cat.uniform, per=n, a=0, b=a), lambda r, v: r.uniform(0, v["a"], 4))],
    "split counts": [
        (*rates(W), lambda r, v: r.gamma(2, size=(2, 2))), (*rates(z, per=n), lambda r, v: r.gamma(2, size=(4, 2))),
        (events(W * z / 4, row), lambda r, v: r.poisson(v["z"] @ v["W"].T / 4))],
    "collapsed normal": [
        (draw(mu, cat.normal, **unit), lambda r, v: r.normal()), (*spreads(u), spread),
        (seen(theta, mu, u), lambda r, v: r.normal(v["mu"], v["u"] ** 0.5, 4)),
        (seen(y, theta, 1), lambda r, v: r.normal(v["theta"]))],
    "collapsed gamma": [
        (*rates(b), lambda r, v: r.gamma(2)),
        (draw(theta, cat.gamma, per=n, alpha=2, beta=b + 1), lambda r, v: r.gamma(2, 1 / (v["b"] + 1), 4)),
        (events(theta), lambda r, v: r.poisson(v["theta"]))],
}
# fmt: on


def features(values):
    """Bounded functions of every entry, and of every pair."""
    entries = np.arctan(np.concatenate([np.ravel(value).astype(float) for value in values.values()]) - 0.5)
    return np.r_[entries, np.outer(entries, entries)[np.triu_indices(len(entries))]]


def geweke_score(case, count, spoil=lambda values: values):
    """The largest standard score between draws from the joint, and a chain that takes turns at a sweep and new data."""
    draws, random = [own for own, _ in case], np.random.default_rng(0)
    data = [own.name for own in draws if own.name in ("y", "count", "flag", "row")]
    used = {part.name for own in draws for whole in own.references for part, _ in whole.parts()}
    given = {key: space for key, space in made.GIVEN.items() if key.name in used}
    kernels = sg.gibbs(sg.Model(*draws, data=data, given=given)).compile().kernels

    with_data = ["u"] if "Heaviside" in str(draws) else []  # Data that it settles could never change.

    def redrawn(values, names):
        values = dict(values)
        for own, simulate in case:
            values |= {own.name: np.asarray(simulate(random, values))} if own.name in names else {}
        return values

    names = [own.name for own in draws]
    direct, values = [features(redrawn({}, names)) for _ in range(count)], redrawn({}, names)
    named = {key.name: {"x": X, "g": GROUPS}[key.name] for key in given} | dict.fromkeys(kernels.sizes, 2)
    state = observations_of(kernels, {name: 1.0 * values[name] for name in data}, named).state
    state, chain = state | {"batch": (1,), "random": random}, []
    for step in range(-300, count):
        for name, own in ((name, kernels.variables[name]) for name in names):
            value = values[name] if own.categories else np.asarray(values[name], float)
            state[own.key] = value if name in data else value[None]
        state["warming"] = step < 0
        sweep(kernels, state)
        values |= {name: state[kernels.variables[name].key][0] for name in kernels.having("latent")}
        chain.append(features(values := spoil(values)))
        values = redrawn(values, [*data, *with_data])
    means = np.reshape(chain[300:], (30, -1, len(chain[0]))).mean(axis=1)
    error = np.sqrt(np.var(direct, axis=0) / count + means.var(axis=0, ddof=1) / 30)
    return np.max(abs(means.mean(axis=0) - np.mean(direct, axis=0)) / (error + 1e-12))


@pytest.mark.sweep(one_in=1000)
@pytest.mark.parametrize("name", CASES)
def test_a_sweep_keeps_the_joint_distribution(name):
    assert geweke_score(CASES[name], 4500) < 4.5


def test_an_ellipse_keeps_the_joint_distribution():
    assert geweke_score(CASES["ellipses"], 1500) < 4.5


@pytest.mark.sweep(one_in=1000)
def test_that_test_finds_a_small_error():
    assert geweke_score(CASES["conjugate numbers"], 4500, lambda values: values | {"s": 1.1 * values["s"]}) > 4.5


def test_eight_schools_against_quadrature():
    effects, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    mu, tau = (grid[..., None] for grid in np.meshgrid(np.linspace(-15, 25, 200), np.arange(0.05, 30, 0.1)))
    likelihood = stats.norm.pdf(effects, mu, np.hypot(tau, errors)).prod(-1, keepdims=True)
    weights = likelihood * stats.norm.pdf(mu, 0, 5) * stats.norm.pdf(tau, 0, 5)
    theta = (effects * tau**2 + mu * errors**2) / (tau**2 + errors**2)
    fit = sg.gibbs(models.schools()).compile().fit(effects, s=errors)
    for name, value in (("mu", mu), ("tau", tau), ("theta", theta)):
        error = np.sqrt(fit.latent[name].variance / fit.ess[name])
        assert np.all(abs(fit.latent[name].mean - (weights * value).sum((0, 1)) / weights.sum()) < 4 * error)
        assert np.min(fit.ess[name]) > 1500
    assert not fit.unmixed and fit.latent["theta"].draws.shape == (4, 1000, 8)


def test_a_latent_number_of_trials_may_be_zero_and_starts_where_the_data_are_possible():
    model = sg.Model(draw(u, cat.poisson, per=n, lambda_=1), draw(y, cat.binomial, per=n, m=u, p=0.5), data=[y])
    fit = sg.gibbs(model).compile().fit([0, 1, 40], draws=400, warmup=100)
    np.testing.assert_allclose(fit.latent["u"].mean, [0.5, 1.5, 40.5], atol=0.15)


def test_rhat_follows_its_definition():
    draws = np.random.default_rng(0).gamma(2, size=(3, 50)) * [[1], [1.5], [3]]

    def plain(chains):
        scores = special.ndtri((stats.rankdata(chains).reshape(6, 25) - 3 / 8) / 150.25)
        within, between = scores.var(axis=1, ddof=1).mean(), 25 * scores.mean(axis=1).var(ddof=1)
        return np.sqrt((24 * within + between) / 25 / within)

    assert split_rhat(draws) == pytest.approx(max(plain(draws), plain(abs(draws - np.median(draws)))))


@np.errstate(all="ignore")
def test_rhat_of_chains_that_do_not_move():
    assert split_rhat(np.ones((4, 100))) == 1
    assert split_rhat(np.repeat([[0.0], [1], [1], [2]], 100, axis=1)) == np.inf


@pytest.mark.parametrize("correlation", [0, 0.8, -0.3])
def test_the_effective_size_of_an_autoregression(correlation):
    draws = signal.lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(4, 10_000)))
    assert effective_size(draws) == pytest.approx(40_000 * (1 - correlation) / (1 + correlation), rel=0.15)
