"""Fifty families of `scipy.stats` that the catalogue lacks, typed into SymPy as SciPy's manual states them."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp
from scipy import stats
from sympy import exp, gamma, log, pi, sqrt

import symgen as sg

x, m, s, a, b, c = sp.symbols("x m s a b c")
R, P = sg.Real, sg.Positive
UNIT = sp.Interval.open(0, 1)
z, u = (x - m) / s, x / s


@dataclass(frozen=True)
class Case:
    """The location is always `m`, and the scale `s`."""

    density: sp.Expr
    support: object
    spaces: dict
    """By symbol."""
    peer: Callable
    """From the parameters, by name, to the frozen SciPy distribution."""
    truth: dict
    """Typical values, by name."""

    @property
    def family(self):
        return sg.Family(self.density, data={x: self.support}, params=self.spaces)

    def truth_at(self, scale):
        """The typical values, with the location and the scale multiplied."""
        return {name: value * scale if name in "ms" else value for name, value in self.truth.items()}


def _case(density, support, peer, shapes):
    truth = {symbol.name: value for symbol, (_, value) in shapes.items()}
    return Case(density, support, {symbol: space for symbol, (space, _) in shapes.items()}, peer, truth)


def on_line(distribution, standard, shapes=None):
    """`standard` is a density in z. Shapes map a symbol to its space and its typical value, in SciPy's order."""
    shapes = shapes or {}

    def peer(m, s, **values):
        return distribution(*(values[symbol.name] for symbol in shapes), loc=m, scale=s)

    return _case(standard / s, R, peer, shapes | {m: (R, 1.0), s: (P, 2.0)})


def scaled(distribution, standard, shapes=None):
    """`standard` is a density in u, on the positive numbers."""
    shapes = shapes or {}

    def peer(s, **values):
        return distribution(*(values[symbol.name] for symbol in shapes), scale=s)

    return _case(standard / s, P, peer, shapes | {s: (P, 2.0)})


def plain(distribution, density, support, shapes):
    return _case(density, support, lambda **values: distribution(*(values[symbol.name] for symbol in shapes)), shapes)


def phi(t):
    return exp(-(t**2) / 2) / sqrt(2 * pi)


def Phi(t):
    return (1 + sp.erf(t / sqrt(2))) / 2


def where(condition, density):
    return sp.Piecewise((density, condition), (0, True))


_root = sqrt(1 + z**2)
_skew = z / sqrt(a + b + z**2)

CASES = {
    "exponnorm": on_line(
        stats.exponnorm, exp(1 / (2 * c**2) - z / c) * sp.erfc(-(z - 1 / c) / sqrt(2)) / (2 * c), {c: (P, 1.5)}
    ),
    "powernorm": on_line(stats.powernorm, c * phi(z) * Phi(-z) ** (c - 1), {c: (P, 4.4)}),
    "skewnorm": on_line(stats.skewnorm, 2 * phi(z) * Phi(a * z), {a: (R, 3.0)}),
    "t": on_line(
        stats.t, gamma((a + 1) / 2) / (sqrt(pi * a) * gamma(a / 2)) * (1 + z**2 / a) ** (-(a + 1) / 2), {a: (P, 3.5)}
    ),
    "johnsonsu": on_line(stats.johnsonsu, b / _root * phi(a + b * log(z + _root)), {a: (R, 0.8), b: (P, 1.3)}),
    "norminvgauss": on_line(
        stats.norminvgauss,
        a * sp.besselk(1, a * _root) / (pi * _root) * exp(sqrt(a**2 - b**2) + b * z),
        {a: (P, 1.25), b: (sp.Interval.open(-a, a), 0.5)},
    ),
    "genextreme": on_line(
        stats.genextreme,
        where(c * z < 1, exp(-((1 - c * z) ** (1 / c))) * (1 - c * z) ** (1 / c - 1)),
        {c: (R, -0.15)},
    ),
    "genlogistic": on_line(stats.genlogistic, c * exp(-z) / (1 + exp(-z)) ** (c + 1), {c: (P, 0.6)}),
    "gennorm": on_line(stats.gennorm, b / (2 * gamma(1 / b)) * exp(-(abs(z) ** b)), {b: (P, 2.6)}),
    "gumbel_l": on_line(stats.gumbel_l, exp(z - exp(z))),
    "hypsecant": on_line(stats.hypsecant, sp.sech(z) / pi),
    "moyal": on_line(stats.moyal, exp(-(z + exp(-z)) / 2) / sqrt(2 * pi)),
    "loggamma": on_line(stats.loggamma, exp(c * z - exp(z)) / gamma(c), {c: (P, 0.8)}),
    "laplace_asymmetric": on_line(
        stats.laplace_asymmetric, sp.Piecewise((exp(-z * c), x >= m), (exp(z / c), True)) / (c + 1 / c), {c: (P, 2.0)}
    ),
    "jf_skew_t": on_line(
        stats.jf_skew_t,
        (1 + _skew) ** (a + sp.S.Half)
        * (1 - _skew) ** (b + sp.S.Half)
        / (2 ** (a + b - 1) * sp.beta(a, b) * sqrt(a + b)),
        {a: (P, 3.0), b: (P, 1.5)},
    ),
    "burr": scaled(stats.burr, c * a * u ** (-c - 1) / (1 + u**-c) ** (a + 1), {c: (P, 4.0), a: (P, 1.5)}),
    "burr12": scaled(stats.burr12, c * a * u ** (c - 1) / (1 + u**c) ** (a + 1), {c: (P, 3.0), a: (P, 1.5)}),
    "fisk": scaled(stats.fisk, c * u ** (c - 1) / (1 + u**c) ** 2, {c: (P, 3.1)}),
    "geninvgauss": scaled(
        stats.geninvgauss,
        u ** (a - 1) * exp(-b * (u + 1 / u) / 2) / (2 * sp.besselk(a, b)),
        {a: (R, 0.7), b: (P, 1.5)},
    ),
    "genpareto": scaled(stats.genpareto, where(1 + c * u > 0, (1 + c * u) ** (-1 - 1 / c)), {c: (R, 0.2)}),
    "rice": scaled(stats.rice, u * exp(-(u**2 + b**2) / 2) * sp.besseli(0, u * b), {b: (P, 2.5)}),
    "gengamma": scaled(stats.gengamma, c * u ** (c * a - 1) * exp(-(u**c)) / gamma(a), {a: (P, 1.4), c: (P, 1.8)}),
    "exponweib": scaled(
        stats.exponweib,
        a * c * (1 - exp(-(u**c))) ** (a - 1) * exp(-(u**c)) * u ** (c - 1),
        {a: (P, 1.6), c: (P, 1.9)},
    ),
    "exponpow": scaled(stats.exponpow, b * u ** (b - 1) * exp(1 + u**b - exp(u**b)), {b: (P, 2.7)}),
    "alpha": scaled(stats.alpha, exp(-((a - 1 / u) ** 2) / 2) / (u**2 * Phi(a) * sqrt(2 * pi)), {a: (P, 3.6)}),
    "betaprime": scaled(
        stats.betaprime, u ** (a - 1) * (1 + u) ** (-a - b) / sp.beta(a, b), {a: (P, 2.0), b: (P, 3.0)}
    ),
    "chi": scaled(stats.chi, u ** (a - 1) * exp(-(u**2) / 2) / (2 ** (a / 2 - 1) * gamma(a / 2)), {a: (P, 3.5)}),
    "fatiguelife": scaled(
        stats.fatiguelife,
        (u + 1) / (2 * c * sqrt(2 * pi * u**3)) * exp(-((u - 1) ** 2) / (2 * u * c**2)),
        {c: (P, 0.8)},
    ),
    "foldnorm": scaled(stats.foldnorm, sqrt(2 / pi) * sp.cosh(c * u) * exp(-(u**2 + c**2) / 2), {c: (P, 1.95)}),
    "foldcauchy": scaled(
        stats.foldcauchy, 1 / (pi * (1 + (u - c) ** 2)) + 1 / (pi * (1 + (u + c) ** 2)), {c: (P, 4.7)}
    ),
    "gompertz": scaled(stats.gompertz, c * exp(u) * exp(-c * (exp(u) - 1)), {c: (P, 0.3)}),
    "halflogistic": scaled(stats.halflogistic, 2 * exp(-u) / (1 + exp(-u)) ** 2),
    "invweibull": scaled(stats.invweibull, c * u ** (-c - 1) * exp(-(u**-c)), {c: (P, 3.0)}),
    "kappa3": scaled(stats.kappa3, a * (a + u**a) ** (-(a + 1) / a), {a: (P, 2.0)}),
    "lomax": scaled(stats.lomax, c / (1 + u) ** (c + 1), {c: (P, 1.9)}),
    "ncx2": scaled(
        stats.ncx2,
        exp(-(b + u) / 2) / 2 * (u / b) ** ((a - 2) / 4) * sp.besseli((a - 2) / 2, sqrt(b * u)),
        {a: (P, 1.5), b: (P, 4.0)},
    ),
    "powerlognorm": scaled(
        stats.powerlognorm,
        c / (u * b) * phi(log(u) / b) * Phi(-log(u) / b) ** (c - 1),
        {c: (P, 2.1), b: (P, 0.45)},
    ),
    "f": plain(
        stats.f,
        b ** (b / 2) * a ** (a / 2) * x ** (a / 2 - 1) / ((b + a * x) ** ((a + b) / 2) * sp.beta(a / 2, b / 2)),
        P,
        {a: (P, 5.0), b: (P, 8.0)},
    ),
    "johnsonsb": plain(
        stats.johnsonsb, b / (x * (1 - x)) * phi(a + b * log(x / (1 - x))), UNIT, {a: (R, 0.8), b: (P, 1.3)}
    ),
    "bradford": plain(stats.bradford, c / (log(1 + c) * (1 + c * x)), sp.Interval(0, 1), {c: (P, 5.0)}),
    "wrapcauchy": plain(
        stats.wrapcauchy,
        (1 - c**2) / (2 * pi * (1 + c**2 - 2 * c * sp.cos(x))),
        sp.Interval(0, 2 * pi),
        {c: (UNIT, 0.4)},
    ),
    "truncnorm": _case(
        phi(z) / (s * (Phi((5 - m) / s) - Phi(-m / s))),
        sp.Interval(0, 5),
        lambda m, s: stats.truncnorm(-m / s, (5 - m) / s, loc=m, scale=s),
        {m: (R, 2.0), s: (P, 1.2)},
    ),
    "truncexpon": _case(
        exp(-u) / (s * (1 - exp(-5 / s))), sp.Interval(0, 5), lambda s: stats.truncexpon(5 / s, scale=s), {s: (P, 2.0)}
    ),
    "truncpareto": _case(
        b / (1 - 100**-b) / x ** (b + 1), sp.Interval(1, 100), lambda b: stats.truncpareto(b, 100), {b: (P, 0.8)}
    ),
    "betabinom": _case(
        sp.binomial(20, x) * sp.beta(x + a, 20 - x + b) / sp.beta(a, b),
        sp.Range(0, 21),
        lambda a, b: stats.betabinom(20, a, b),
        {a: (P, 2.3), b: (P, 1.6)},
    ),
    "betanbinom": _case(
        sp.binomial(x + 4, x) * sp.beta(a + 5, b + x) / sp.beta(a, b),
        sg.Counts,
        lambda a, b: stats.betanbinom(5, a, b),
        {a: (P, 4.0), b: (P, 2.0)},
    ),
    "skellam": plain(
        stats.skellam,
        exp(-(a + b)) * (a / b) ** (x / 2) * sp.besseli(abs(x), 2 * sqrt(a * b)),
        sp.S.Integers,
        {a: (P, 6.0), b: (P, 3.0)},
    ),
    "yulesimon": plain(stats.yulesimon, a * sp.beta(x, a + 1), sp.S.Naturals, {a: (P, 2.5)}),
    "dlaplace": plain(stats.dlaplace, sp.tanh(a / 2) * exp(-a * abs(x)), sp.S.Integers, {a: (P, 0.8)}),
    "boltzmann": _case(
        (1 - exp(-a)) * exp(-a * x) / (1 - exp(-19 * a)),
        sp.Range(0, 19),
        lambda a: stats.boltzmann(a, 19),
        {a: (P, 0.3)},
    ),
}
