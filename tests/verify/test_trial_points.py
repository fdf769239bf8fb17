"""Trial points follow the model: its scales, its distant modes, and the domain of its link."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats

import symgen as sg

pytestmark = pytest.mark.slow

x, y, a, b, m, p, s, j, d, lam, theta = sp.symbols("x y a b m p s j d lam theta")
R, P = sg.Real, sg.Positive
row, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
eta = sp.Trace(w.T * row)
v, centre = sp.MatrixSymbol("x", 7, 1), sp.MatrixSymbol("mu", 7, 1)
square = sp.Trace((v - centre).T * (v - centre))
u, long = (sp.IndexedBase("x", shape=(count,)) for count in (9, 60))


def bell(residual, scale=s):
    return sp.exp(-(residual**2) / (2 * scale**2)) / sp.sqrt(2 * sp.pi * scale**2)


def poisson(mean, count=y):
    return sp.exp(-mean) * mean**count / sp.factorial(count)


def inflated(mean):
    return sp.Piecewise((p + (1 - p) * sp.exp(-mean), sp.Eq(y, 0)), ((1 - p) * poisson(mean), True))


def phi(z):
    return (1 + sp.erf(z / sp.sqrt(2))) / 2


def nine(entry):
    return sp.Product(entry.subs(x, u[j]), (j, 1, 9))


# By name: the density without its constant, the constant, the data and the parameters.
CONSTANTS = {
    "exponential below 100": (
        sp.exp(-x / theta) / theta,
        1 / (1 - sp.exp(-100 / theta)),
        {x: sp.Interval(0, 100)},
        {theta: P},
    ),
    "rate below a million": (
        lam * sp.exp(-lam * x),
        1 / (1 - sp.exp(-(10**6) * lam)),
        {x: sp.Interval(0, 10**6)},
        {lam: P},
    ),
    "exponential above a thousandth": (
        lam * sp.exp(-lam * x),
        sp.exp(lam / 10**6),
        {x: sp.Interval(sp.Rational(1, 10**6), sp.oo)},
        {lam: P},
    ),
    "normal below 500": (bell(x - m), 1 / phi((500 - m) / s), {x: sp.Interval(-sp.oo, 500)}, {m: R, s: P}),
    "positive heights": (bell(x - 170 - m, 10), 1 / phi((170 + m) / 10), {x: P}, {m: R}),
    "log-normal below 10^9": (
        bell(sp.log(x) - m, 1) / x,
        1 / phi(sp.log(10**9) - m),
        {x: sp.Interval.open(0, 10**9)},
        {m: R},
    ),
    "geometric below 300": (
        p * (1 - p) ** y,
        1 / (1 - (1 - p) ** 300),
        {y: sp.Range(300)},
        {p: sp.Interval.open(0, 1)},
    ),
    "Poisson up to 60": (poisson(lam), 1 / sp.Sum(poisson(lam, j), (j, 0, 60)), {y: sp.Range(61)}, {lam: P}),
    "seven dimensions": (
        sp.exp(-square / (2 * s**2)) / sp.sqrt(2 * sp.pi * s**2),
        (2 * sp.pi * s**2) ** -3,
        {v: R},
        {centre: R, s: P},
    ),
    "nine Cauchy entries": (nine(1 / (1 + (x - m) ** 2)) / sp.pi**8, 1 / sp.pi, {u: R}, {m: R}),
    "a window of years": (
        bell(x - 2000 - m, 3),
        1 / (phi((100 - m) / 3) - phi((-100 - m) / 3)),
        {x: sp.Interval(1900, 2100)},
        {m: R},
    ),
    "sixty entries": (
        sp.Product(1 / (4 * s * sp.cosh(long[j] / (2 * s)) ** 2), (j, 1, 60)) * s,
        1 / s,
        {long: R},
        {s: P},
    ),
    "Student's t in seven dimensions": (
        (1 + square / (5 * s**2)) ** -6 / (5 * sp.pi * s**2) ** sp.Rational(7, 2),
        sp.gamma(6) / sp.gamma(sp.Rational(5, 2)),
        {v: R},
        {centre: R, s: P},
    ),
    "a distant pair": (
        bell(x - m - 10**5, 1) / sp.cosh(y - x),
        1 / sp.pi,
        {x: R, y: R},
        {m: R},
    ),
}


@pytest.mark.parametrize("name", CONSTANTS)
@pytest.mark.sweep(one_in=4)
def test_a_constant_is_needed_wherever_it_matters(name):
    kernel, constant, data, params = CONSTANTS[name]
    with pytest.raises(ValueError, match="not a density"):
        sg.mle(sg.Family(kernel, data=data, params=params))
    sg.mle(sg.Family(constant * kernel, data=data, params=params)).compile()


@pytest.mark.parametrize(
    "family",
    [
        sg.Family(
            inflated(sp.exp(a + b * x)), data={y: sg.Counts}, params={p: sg.UnitInterval, a: R, b: R}, given={x: R}
        ),
        sg.Family(
            p * poisson(lam) + (1 - p) * poisson(5000 + lam), data={y: sg.Counts}, params={p: sg.UnitInterval, lam: P}
        ),
        sg.Family(p * bell(x, 1) + (1 - p) * bell(x - 10**4, s / 100), data={x: R}, params={p: sg.UnitInterval, s: P}),
    ],
    ids=["zero-inflated", "counts", "narrow"],
)
@pytest.mark.sweep
def test_a_density_with_two_distant_modes_is_one(family):
    assert sg.mle(family).compile().kernels.normalised


def test_a_parameter_that_acts_only_at_the_formulas_own_scale_is_identifiable():
    rise = 1 / (1 + sp.exp(-(x - 2000 - m)))
    family = sg.Family(bell(y - a * rise), data={y: R}, params={a: R, m: R, s: P}, given={x: R})
    years = np.linspace(1990, 2010, 41)
    values = 3 * special.expit(years - 2002) + 0.01 * np.cos(7 * years)
    assert sg.mle(family).compile().fit(values, x=years).params["m"] == pytest.approx(2, abs=0.02)


@pytest.mark.parametrize("count", [10, 20])
@pytest.mark.thorough
def test_many_separate_coefficients(count):
    slopes, columns = sp.symbols(f"b0:{count}"), sp.symbols(f"x0:{count}")
    density = bell(y - sum(slope * column for slope, column in zip(slopes, columns, strict=True)))
    family = sg.Family(density, data={y: R}, params=dict.fromkeys(slopes, R) | {s: P}, given=dict.fromkeys(columns, R))
    *design, values = np.random.default_rng(0).normal(size=(count + 1, 50))
    fit = sg.mle(family).compile().fit(values, values=dict(zip(columns, design, strict=True)))
    assert [fit.params[slope] for slope in slopes] == pytest.approx(np.linalg.lstsq(np.transpose(design), values)[0])


@pytest.mark.parametrize(
    ("total", "top", "known"),
    [
        (sum(k**-a for k in range(1, 11)), 10, {}),
        (sp.Sum(j**-a, (j, 1, 300)), 300, {}),
        (sp.Sum(j**-a, (j, 1, m)), m, {m: 40}),
    ],
    ids=["spelt out", "long", "known length"],
)
def test_a_finite_sum_as_the_normalising_constant(total, top, known):
    family = sg.Family(
        x**-a / total, data={x: sp.Range(1, top + 1)}, params={a: R}, known=dict.fromkeys(known, sp.Naturals)
    )
    ranks, peer = [1, 1, 2, 3, 7], lambda a: -stats.zipfian.logpmf(ranks, a, known.get(top, top)).sum()
    best = optimize.minimize_scalar(peer, bounds=(0.1, 5), options={"xatol": 1e-9})
    assert sg.mle(family).compile().fit(ranks, values=known).params["a"] == pytest.approx(best.x, rel=1e-6)


class TestLinksThatRestrictThePredictor:
    @pytest.fixture
    def log_binomial(self):
        density = sp.exp(eta) ** y * (1 - sp.exp(eta)) ** (1 - y)
        return sg.mle(sg.Family(density, data={y: sg.Binary}, params={w: R}, given={row: R})).compile()

    @pytest.fixture
    def additive_rates(self):
        return sg.mle(sg.Family(poisson(a + b * x), data={y: sg.Counts}, params={a: R, b: R}, given={x: R})).compile()

    def test_log_binomial_regression(self, log_binomial):
        age, deaths = np.tile(np.arange(6.0), 2), np.array([1, 2, 4, 6, 11, 17])
        fit = log_binomial.fit([1] * 6 + [0] * 6, x=np.c_[np.ones(12), age], weights=np.r_[deaths, 20 - deaths])
        assert fit.params["w"] == pytest.approx([-2.731007, 0.515756], rel=1e-5)
        with pytest.raises(ValueError, match="density needs"):
            fit.predict(x=[[1, 9]])

    def test_a_probability_above_one_is_refused_even_for_a_success(self, log_binomial):
        with pytest.raises(ValueError, match="density needs"):
            log_binomial.log_density([1], x=[[1.0]], w=[0.5])

    def test_no_rate_is_negative_even_where_the_count_is_zero(self, additive_rates):
        assert additive_rates.fit([2, 4, 6], x=[0, 1, 2]).params == pytest.approx({"a": 2, "b": 2})
        # With the first rate at zero, a = 2 b, and the rates add up to the counts.
        assert additive_rates.fit([0, 1, 5, 9, 13], x=[-2, 0, 1, 2, 3]).params == pytest.approx({"a": 4, "b": 2})

    def test_a_clipped_link(self):
        chance = sp.Min(1, sp.exp(a + b * x))
        family = sg.Family(chance**y * (1 - chance) ** (1 - y), data={y: sg.Binary}, params={a: R, b: R}, given={x: R})
        fit = sg.mle(family).compile().fit([1, 0, 1, 0], x=[0, 0, 1, 1], weights=[1, 9, 4, 6])
        assert fit.params == pytest.approx({"a": np.log(0.1), "b": np.log(4)})

    def test_a_clipped_link_of_a_vector(self):
        chance = sp.Min(1, sp.exp(eta))
        family = sg.Family(chance**y * (1 - chance) ** (1 - y), data={y: sg.Binary}, params={w: R}, given={row: R})
        fit = (
            sg.mle(family)
            .compile()
            .fit([1, 0, 1, 0], **{row.name: [[1, 0], [1, 0], [1, 1], [1, 1]]}, weights=[1, 9, 4, 6])
        )
        assert fit.params["w"] == pytest.approx(np.log([0.1, 4]))


def test_the_mean_of_a_zero_inflated_count():
    family = sg.Family(inflated(lam * x), data={y: sg.Counts}, params={p: sg.UnitInterval, lam: P}, given={x: P})
    assert sg.mle(family).compile().predict(x=[0.5], p=0.3, lam=4) == pytest.approx(1.4)


@pytest.mark.thorough
def test_a_long_sum_of_exponentials():
    family = sg.Family(sp.exp(-a * x) / sum(sp.exp(-a * k) for k in range(30)), data={x: sp.Range(30)}, params={a: R})
    rate = sg.mle(family).compile().fit([1, 2, 9]).params["a"]
    assert stats.boltzmann(rate, 30).mean() == pytest.approx(4)


def test_the_median_of_all_the_entries():
    family = sg.Family(nine(sp.exp(-abs(x - m)) / 2), data={u: R}, params={m: R})
    values = np.random.default_rng(0).normal(size=(5, 9))
    assert sg.mle(family).compile().fit(values).params["m"] == pytest.approx(np.median(values))
