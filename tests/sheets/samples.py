"""Sheets built directly, with the expressions that the engine hands over."""

import sympy as sp

from symgen.record import written as w
from symgen.record.sheet import Decoration, Plot, Series, Sheet, Table, Vocabulary
from symgen.record.steps import Detail, Step, line, say

x, y, mu, sigma, alpha, beta, k, lam, p, m, r, theta = sp.symbols("x y mu sigma alpha beta k lambda p m r theta")
n, i, j, K, d, ell, f = sp.symbols("n i j K d ell f")
mu_hat, sigma_hat, x_bar = sp.symbols("mu_hat sigma_hat x_bar")
xi = sp.IndexedBase("x")[i]
pj, nj, pj_hat = (sp.IndexedBase(name)[j] for name in ("p", "n", "p_hat"))
vector, mean, weights = (sp.MatrixSymbol(name, d, 1) for name in ("x", "mu", "w"))
Sigma, Sigma_hat, d_Sigma = (sp.MatrixSymbol(name, d, d) for name in ("Sigma", "Sigma_hat", "d_Sigma"))
residual = w.Subscripted(vector, i) - mean

HATS = {f"{name}_hat": Decoration(name, "hat") for name in ("mu", "sigma", "p", "Sigma", "x_m", "rate")}
VOCABULARY = Vocabulary(
    "n",
    frozenset({"x", "y"}),
    HATS | {"x_bar": Decoration("x", "bar"), "d_Sigma": Decoration("Sigma", "differential")},
)


def total(body):
    return sp.Sum(body, (i, 1, n))


def density(*parameters):
    return w.Call(f, sp.Tuple(x), sp.Tuple(*parameters))


NORMAL = sp.exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma)
SQUARES = total((xi - mu) ** 2)
NORMAL_LOG = -n * sp.log(2) / 2 - n * sp.log(sp.pi) / 2 - n * sp.log(sigma) - SQUARES / (2 * sigma**2)
GAMMA = beta**alpha * x ** (alpha - 1) * sp.exp(-beta * x) / sp.gamma(alpha)
GAMMA_LOG = n * alpha * sp.log(beta) - n * sp.loggamma(alpha) + (alpha - 1) * total(sp.log(xi)) - beta * total(xi)
QUADRATIC = sp.Trace((vector - mean).T * Sigma.I * (vector - mean))
LONG = sum((-1) ** t * sp.Symbol(f"a_{t}") * sp.log(1 + xi**t * theta) / (t + sigma) for t in range(1, 10))
WIDE = sum(sp.Symbol(f"b_{t}") * (x - t * mu) ** 2 for t in range(1, 13))
PLOT = Plot(
    "The fit",
    say("The data, and the density at {}.", line(mu_hat, "=", 5.15)),
    "x",
    "density",
    (
        Series("bars", "data", [4, 5, 6, 7], [0.2, 0.45, 0.3, 0.05]),
        Series("line", "fitted", [3.5, 4.5, 5.2, 6.5, 7.5], [0.05, 0.35, 0.48, 0.15, 0.01]),
    ),
)
TABLE = Table(
    "The fit",
    (say("Parameter"), say("Estimate"), say("95% interval")),
    (((mu,), (sp.Float(5.15),), (sp.Interval(4.41, 5.89),)), ((sigma,), (sp.Float(7.5e-9),), say("[none]"))),
)


def step(section, reason, *lines, **flags):
    return Step(section, "rule", say(reason) if isinstance(reason, str) else reason, lines, **flags)


def sheet(*blocks, title="Maximum likelihood for the normal distribution"):
    return Sheet(title, VOCABULARY, blocks)


def normal_sheet(*more):
    likelihood = sp.Product(NORMAL.subs(x, xi), (i, 1, n))
    return sheet(
        step(
            "The model",
            say(
                "The observations are independent, with {} and {}, and density",
                line(mu, "in", sp.Reals),
                sigma > 0,
            ),
            line(density(mu, sigma), "=", NORMAL, note=say("for {}", line(x, "in", sp.Reals))),
        ),
        step(
            "The log-likelihood",
            "The logarithm turns the product into a sum.",
            line(w.Call(ell, sp.Tuple(), sp.Tuple(mu, sigma)), "=", sp.log(likelihood)),
            line(None, "=", NORMAL_LOG),
        ),
        step(
            "The gradient",
            "Differentiate term by term.",
            line(w.Partial(ell, mu), "=", total(xi - mu) / sigma**2, note="chain rule"),
            line(w.Partial(ell, sigma), "=", -n / sigma + SQUARES / sigma**3),
        ),
        step("The gradient", "An aside for the full sheet.", detail=Detail.FULL),
        step(
            "The result",
            "The estimates are",
            line(mu_hat, "=", total(xi) / n, "=", x_bar),
            line(sigma_hat, "=", sp.sqrt(total((xi - x_bar) ** 2) / n)),
            boxed=True,
            detail=Detail.BRIEF,
        ),
        *more,
    )


def gallery():
    weibull = k / lam * (x / lam) ** (k - 1) * sp.exp(-((x / lam) ** k))
    score = total(xi**k * sp.log(xi)) / total(xi**k) - 1 / k - total(sp.log(xi)) / n
    lagrangian = sp.Sum(nj * sp.log(pj), (j, 1, K)) + lam * (sp.Sum(pj, (j, 1, K)) - 1)
    hessian = sp.ImmutableMatrix([[-n * sp.polygamma(1, alpha), n / beta], [n / beta, -n * alpha / beta**2]])
    scatter = w.MatrixSum(residual * residual.T, i, sp.S.One, n)
    cases = sp.Piecewise((1 / theta, (x >= 0) & (x <= theta)), (0, True))
    rate, odd = sp.symbols("rate_hat failure_rate")
    return normal_sheet(
        step(
            "Other families",
            say("The gamma, whose rate is {}, and whose score holds {}.", alpha / x_bar, total(sp.log(xi)) / n),
            line(density(alpha, beta), "=", GAMMA),
            line(ell, "=", GAMMA_LOG),
            line(sp.Symbol("H"), "=", hessian),
            line(
                w.Partial(ell, alpha, beta),
                "=",
                n / beta,
                note="a note that is far too long to sit beside " * 3,
            ),
        ),
        step(
            "Other families",
            "Weibull, binomial and uniform.",
            line(density(k, lam), "=", weibull),
            line(score, "=", 0),
            line(
                density(p),
                "=",
                sp.binomial(m, x) * p**x * (1 - p) ** (m - x),
                note=(line(x, "in", w.WholeNumbers(sp.S.Zero, m)),),
            ),
            line(cases, "=", w.Indicator(w.Ordered(x, n) <= theta) / theta),
        ),
        step(
            "Other families",
            "Counts, and a multiplier.",
            line(sp.Symbol("cal_L"), "=", lagrangian),
            line(w.Partial(sp.Symbol("cal_L"), pj), "=", 0, "implies", sp.Eq(pj_hat, nj / n)),
            line(rate, "=", odd * sp.Abs(xi - mu) * sp.log(sp.factorial(x)) + w.SampleMin(xi, i)),
            line(
                w.Divergence(p, f),
                "approx",
                w.SampleQuantile(xi, sp.S.Half, sp.S.One, i) + sp.besseli(0, k) * sp.floor(x),
            ),
        ),
        step(
            "Vectors",
            say("With {},", line(Sigma, "in", w.Arrays(sp.Reals, d, d))),
            line(f, "=", sp.exp(-QUADRATIC / 2) / sp.sqrt((2 * sp.pi) ** d * sp.Determinant(Sigma))),
            line(ell, "=", -n * sp.log(sp.Determinant(Sigma)) / 2 - n * sp.Trace(Sigma.I * d_Sigma) / 2),
            line(Sigma_hat, "=", scatter / n),
        ),
        step("Long formulas", "Inside a sum.", line(ell, "=", total(LONG) / n + NORMAL_LOG, "=", 0)),
        step("Long formulas", "A wide numerator, boxed.", line(mu_hat, "=", WIDE / (n + 1)), boxed=True),
        step("Long formulas", "A root, and a long left side.", line(sp.sqrt(WIDE / LONG), "=", 0)),
        step("Long formulas", say("In prose, {} wraps as well.", sp.exp(WIDE))),
        step(
            "Long formulas",
            "A wide matrix.",
            line(f, "=", sp.ImmutableMatrix([[GAMMA_LOG, SQUARES, NORMAL]])),
        ),
        TABLE,
        PLOT,
    )
