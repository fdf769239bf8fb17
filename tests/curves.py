"""Everyday nonlinear regressions, with typical values. Those with NIST's names have the forms of its reference set."""

from dataclasses import dataclass

import numpy as np
import sympy as sp
from scipy import optimize
from sympy import cos, exp, log, pi, sin

import symgen as sg

x, y, s, a, b, c, d, e, f, g = sp.symbols("x y s a b c d e f g")
R, P = sg.Real, sg.Positive


@dataclass(frozen=True)
class Curve:
    mean: sp.Expr
    truth: dict
    """By symbol, the space and the value."""
    xs: np.ndarray
    noise: float

    @property
    def family(self):
        density = exp(-((y - self.mean) ** 2) / (2 * s**2)) / (sp.sqrt(2 * pi) * s)
        spaces = {symbol: space for symbol, (space, _) in self.truth.items()}
        return sg.Family(density, data={y: R}, params=spaces | {s: P}, given={x: P if self.xs.min() > 0 else R})

    def sample_and_reference(self, seed):
        """The responses, and the log-likelihood that Levenberg-Marquardt reaches from the truth."""
        mean = sp.lambdify([list(self.truth), x], self.mean)
        truth = [value for _, value in self.truth.values()]
        ys = mean(truth, self.xs) + self.noise * np.random.default_rng(seed).normal(size=len(self.xs))
        with np.errstate(all="ignore"):
            found = optimize.least_squares(
                lambda p: mean(p, self.xs) - ys, truth, method="lm", x_scale="jac", ftol=1e-14
            )
        return ys, -len(ys) / 2 * (np.log(2 * np.pi * np.mean(found.fun**2)) + 1)


def _curve(mean, xs, noise, positive="", **values):
    truth = {sp.Symbol(name): (P if name in positive else R, value) for name, value in values.items()}
    return Curve(mean, truth, np.asarray(xs, float), noise)


line, doses = np.linspace, np.repeat(np.geomspace(0.5, 500, 8), 4)
uneven = np.sort(np.random.default_rng(0).uniform(1, 300, 90))

CURVES = {
    "michaelis_menten": _curve(a * x / (b + x), doses, 4, "ab", a=200, b=30),
    "emax": _curve(a + b * x / (c + x), doses, 2, "c", a=10, b=-40, c=25),
    "hill": _curve(a + b * x**d / (c**d + x**d), doses, 2, "cd", a=10, b=60, c=25, d=1.8),
    "log_logistic": _curve(a + (b - a) / (1 + exp(d * (log(x) - log(c)))), doses, 2, "cd", a=5, b=90, c=12, d=1.3),
    "logistic": _curve(a / (1 + exp((b - x) / c)), line(1790, 2000, 22), 4, "ac", a=440, b=1976, c=46),
    "logistic_rate": _curve(a / (1 + b * exp(-c * x)), line(1, 60, 30), 8, a=660, b=70, c=0.15),
    "gompertz": _curve(a * exp(-b * exp(-c * x)), line(1, 80, 40), 20, a=2500, b=4.5, c=0.06),
    "von_bertalanffy": _curve(a * (1 - exp(-b * (x - c))), line(1, 15, 45), 3, "ab", a=110, b=0.25, c=-0.8),
    "decay": _curve(a * exp(-b * x) + c, line(0, 3000, 40), 5, a=400, b=0.002, c=50),
    "growth_by_year": _curve(a * exp(b * x), line(1990, 2020, 31), 5, "a", a=100 * np.exp(-100), b=0.05),
    "oral_dose": _curve(
        a * (exp(-b * x) - exp(-(b + c) * x)), np.geomspace(0.25, 24, 14), 0.3, "abc", a=11, b=0.08, c=1.4
    ),
    "two_decays": _curve(
        a * exp(-b * x) + c * exp(-(b + d) * x), np.geomspace(0.1, 50, 40), 0.3, "bd", a=20, b=0.07, c=70, d=1.1
    ),
    "weibull_growth": _curve(a - b * exp(-((x / c) ** d)), line(5, 80, 30), 1.2, "cd", a=70, b=62, c=48, d=2.4),
    "allometry": _curve(a * x**b, np.geomspace(20, 4000, 30), 20, a=3.4, b=0.75),
    "lorentzian": _curve(a + b / (1 + ((x - c) / d) ** 2), line(1000, 1200, 120), 1, "d", a=3, b=14, c=1062, d=4),
    "misra1a": _curve(a * (1 - exp(-b * x)), line(77, 760, 14), 0.1, a=239, b=5.5e-4),
    "misra1b": _curve(a * (1 - (1 + b * x / 2) ** -2), line(77, 760, 14), 0.08, a=338, b=3.9e-4),
    "chwirut": _curve(exp(-a * x) / (b + c * x), line(0.5, 6, 54), 3, a=0.17, b=5.2e-3, c=1.2e-2),
    "box_bod": _curve(a * (1 - exp(-b * x)), [1, 2, 3, 5, 7, 10], 12, a=214, b=0.55),
    "rat42": _curve(a / (1 + exp(b - c * x)), line(9, 79, 9), 1.1, "c", a=72, b=2.6, c=0.067),
    "rat43": _curve(a / (1 + exp(b - c * x)) ** (1 / d), line(1, 15, 30), 10, "d", a=700, b=5.3, c=0.76, d=1.28),
    "eckerle4": _curve(a / b * exp(-(((x - c) / b) ** 2) / 2), line(400, 500, 70), 0.007, "b", a=1.55, b=4.1, c=451.5),
    "mgh09": _curve(
        a * (x**2 + x * b) / (x**2 + x * c + d), np.geomspace(0.0625, 4, 22), 0.001, a=0.19, b=0.19, c=0.12, d=0.14
    ),
    "mgh10": _curve(a * exp(b / (x + c)), line(50, 125, 16), 2.6, a=5.6e-3, b=6181, c=345),
    "mgh17": _curve(
        a + b * exp(-x * d) + c * exp(-x * (d + e)),
        line(0, 320, 33),
        3e-4,
        "de",
        a=0.38,
        b=1.9,
        c=-1.5,
        d=0.013,
        e=0.009,
    ),
    "bennett5": _curve(a * (b + x) ** (-1 / c), line(7.4, 12.3, 154), 1e-4, a=-2523, b=46.7, c=0.93),
    "kirby2": _curve(
        (a + b * x + c * x**2) / (1 + d * x + e * x**2),
        line(10, 370, 80),
        0.16,
        a=1.67,
        b=-0.139,
        c=2.6e-3,
        d=-1.7e-3,
        e=2.2e-5,
    ),
    "thurber": _curve(
        (a + b * x + c * x**2 + d * x**3) / (1 + e * x + f * x**2 + g * x**3),
        line(-3, 2.2, 37),
        13,
        a=1288,
        b=1491,
        c=583,
        d=75,
        e=0.97,
        f=0.4,
        g=0.05,
    ),
    "peak_on_decay": _curve(
        a * exp(-b * x) + c * exp(-((x - d) ** 2) / e**2),
        line(1, 250, 125),
        2.3,
        "e",
        a=99,
        b=0.0105,
        c=70,
        d=179,
        e=18,
    ),
    "cosinor": _curve(
        a + b * sin(2 * pi * x / d) + c * cos(2 * pi * x / d), line(1, 168, 168), 1.5, "d", a=10, b=1, c=-1, d=26.9
    ),
    "uneven_wave": _curve(a + b * sin(d * x) + c * cos(d * x), uneven, 1, "d", a=3, b=1, c=1.5, d=1.7),
    "damped_wave": _curve(
        exp(-a * x) * (b * sin(d * x) + c * cos(d * x)), line(0, 20, 150), 0.3, "ad", a=0.15, b=1, c=3, d=4.4
    ),
}
