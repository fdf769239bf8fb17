"""Evidence, means and predictive densities against a quadrature that knows nothing of symgen.

SYMGEN_EVERY_POSTERIOR=1 runs the whole scalar catalogue, and SYMGEN_INVENTED=200 that many invented families.
"""

import os

import numpy as np
import pytest
import sympy as sp
from scipy import special

import symgen as sg
from symgen.runtime.names import name_of
from tests.invented import invent

random = np.random.default_rng(3)
REAL, POSITIVE, UNIT = random.normal(1, 2, 19), random.gamma(3, 1.5, 19), random.beta(2, 3, 19)
COUNTS = random.negative_binomial(2, 0.4, 19)
SCALAR = {
    name: family
    for name, family in sg.catalog.families().items()
    if not family.sizes and len(family.data) == 1 and not family.given
}
QUICK = ["binomial", "cauchy", "lindley", "rayleigh"]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(6)


def sample_for(family):
    (space,) = family.data.values()
    if space.discrete:
        return COUNTS % (int(space.high) + 1) if space.high.is_Integer else COUNTS + int(space.low)
    if space.circular or space.high == 1:
        return np.angle(np.exp(0.5j * REAL)) if space.circular else UNIT
    return POSITIVE if space.low == 0 or "x_m" in family.params else REAL


def vague_prior(family):
    """A normal, gamma or beta on each parameter, as its space allows, with the hyperparameters' values."""
    distributions = {
        (-sp.oo, sp.oo): sg.catalog.normal.fix(mu=0, sigma=2),
        (0, sp.oo): sg.catalog.gamma.fix(alpha=3, beta=1.5),
        (0, 1): sg.catalog.beta.fix(alpha=2, beta=3),
    }
    return {key: distributions[space.low, space.high] for key, space in family.params.items()}


def learnt(family, data, known):
    """The derivation, and values for its hyperparameters. The first rows set those of the pseudo-observations."""
    try:
        derivation = sg.posterior(family)
    except sg.SymgenError as refusal:
        assert "no conjugate prior" in str(refusal)
        return sg.posterior(family, vague_prior(family)), known
    values = {name: 2.5 + k / 2 for k, name in enumerate(derivation.hyperparameters)}
    if not derivation.prior.normalised:
        values = {name: -1.0 if derivation.prior.known[name].high == 0 else value for name, value in values.items()}
        values = derivation.compile().posterior(data[:6], values=known | values | {"nu": 1e-9}).hyperparameters
    return derivation, known | values


def function_of(expr, names):
    arguments = {name: sp.Dummy() for name in names}
    renamed = expr.xreplace({symbol: arguments[symbol.name] for symbol in expr.free_symbols})
    logs = sp.expand_log(sp.log(renamed), force=True).replace(sp.log, log_of_size)
    return sp.lambdify(list(arguments.values()), logs, ["scipy", "numpy"])


def log_of_size(factor):
    """The raw density would overflow."""
    if isinstance(factor, sp.exp | sp.gamma):
        return factor.args[0] if isinstance(factor, sp.exp) else sp.loggamma(factor.args[0])
    if isinstance(factor, sp.beta):
        return sp.loggamma(factor.args[0]) + sp.loggamma(factor.args[1]) - sp.loggamma(sum(factor.args))
    return sp.log(sp.Abs(factor, evaluate=False), evaluate=False)


def nodes(low, high, middle, fineness):
    """Gauss panels that widen away from the middle, on the logarithm or the logit where the range has ends."""
    forward, back, slope = {
        (False, False): (lambda v: v, lambda z: z, np.ones_like),
        (True, False): (lambda v: np.log(v - low), lambda z: low + np.exp(z), np.exp),
        (False, True): (lambda v: np.log(high - v), lambda z: high - np.exp(z), np.exp),
        (True, True): (
            lambda v: special.logit((v - low) / (high - low)),
            lambda z: low + (high - low) * special.expit(z),
            lambda z: (high - low) * special.expit(z) * special.expit(-z),
        ),
    }[bool(np.isfinite(low)), bool(np.isfinite(high))]
    reach, count = (9, 72) if np.isfinite([low, high]).any() else (17, 100)
    offsets = 0.02 * np.sinh(np.linspace(-reach, reach, count * fineness + 1))
    edges = np.nan_to_num(forward(middle), posinf=0, neginf=0) + offsets
    half = np.diff(edges)[:, None] / 2
    z = (edges[:-1, None] + half * (1 + NODES)).ravel()
    return back(z), np.log(slope(z) * (half * WEIGHTS).ravel())


@np.errstate(all="ignore")
def quadrature(derivation, values, middle, rows):
    """The log of the integral of the raw density times the raw prior, and the mean of each parameter."""
    family, prior = derivation.family, derivation.prior
    ((x, support),), names = family.data.items(), [name_of(key) for key in family.params]
    grids = []
    for key in family.params:
        space = prior.data[key]
        low, high = (float(end.subs({s: values[s.name] for s in end.free_symbols})) for end in (space.low, space.high))
        low = max([low, *rows]) if str(support.high) == name_of(key) else low
        high = min([high, *rows]) if str(support.low) == name_of(key) else high
        kinked = any(name_of(key) in map(str, kink.free_symbols) for kink in family.density.atoms(sp.Abs))
        grids.append(nodes(low, high, middle[key], 12 if kinked else 1))
    points = np.meshgrid(*(grid[0] for grid in grids), indexing="ij", sparse=True)
    logs = sum(np.meshgrid(*(grid[1] for grid in grids), indexing="ij", sparse=True))
    logs = logs + function_of(prior.density, [*names, *values])(*points, *values.values())
    log_density = function_of(family.density, [name_of(x), *names, *values])
    logs = np.real(logs + sum(log_density(np.float64(row), *points, *values.values()) for row in rows))
    logs = np.where(np.isfinite(logs), logs, -np.inf)
    total = special.logsumexp(logs)
    shares = np.exp(logs - total)
    return total, {name: np.where(shares > 0, shares * p, 0).sum() for name, p in zip(names, points, strict=True)}


def compare(family, data, known=()):
    derivation, values = learnt(family, data, dict(known))
    rows, new = data[6:18], data[18]
    fit = derivation.compile().fit(rows, values=values)
    integral, means = quadrature(derivation, values, fit.params, rows)
    mass = quadrature(derivation, values, fit.params, [])[0]
    tolerance = 1e-4 if family.density.has(sp.Abs) else 1e-6

    assert fit.log_evidence == pytest.approx(integral - mass, abs=tolerance)
    assert abs(mass) < tolerance or not derivation.prior.normalised
    with_new = quadrature(derivation, values, fit.params, [*rows, new])[0]
    assert fit.posterior.log_predictive([new])[0] == pytest.approx(with_new - integral, abs=tolerance)
    return fit, means


@pytest.mark.parametrize("name", SCALAR if os.environ.get("SYMGEN_EVERY_POSTERIOR") else QUICK)
def test_catalogue(name):
    family = SCALAR[name]
    fit, means = compare(family, sample_for(family), {"m": 30} if family.known else {})
    for key in (key for key, space in family.params.items() if not space.circular):
        assert fit.posterior.mean[key] == pytest.approx(means[name_of(key)], rel=1e-4)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYMGEN_INVENTED", "2"))))
@pytest.mark.sweep(one_in=6)
def test_invented_families(seed):
    invented = invent(seed, rows=30)
    compare(invented.family, invented.data)
