"""Joint densities, in the ways that users write them."""

import sympy as sp

import symgen as sg

x, y, z, k, a, b, rho, lam, m = sp.symbols("x y z k a b rho lambda m")
mu_x, mu_y, sigma_x, sigma_y, sigma, theta = sp.symbols("mu_x mu_y sigma_x sigma_y sigma theta")
UNIT, above = sg.UnitInterval, lambda end: sp.Interval.open(end, sp.oo)


def normal(value, mean, deviation):
    return sp.exp(-((value - mean) ** 2) / (2 * deviation**2)) / (sp.sqrt(2 * sp.pi) * deviation)


def fixed(density, **data):
    return sg.Family(density, data=data, params={})


_u, _v = (x - mu_x) / sigma_x, (y - mu_y) / sigma_y
_gamma = b**a * x ** (a - 1) * sp.exp(-b * x) / sp.gamma(a)
_shapes = {a: sg.Positive, b: sg.Positive}
SCALAR = {
    "bivariate": sg.Family(
        sp.exp(-(_u**2 - 2 * rho * _u * _v + _v**2) / (2 * (1 - rho**2)))
        / (2 * sp.pi * sigma_x * sigma_y * sp.sqrt(1 - rho**2)),
        data={x: sg.Real, y: sg.Real},
        params={mu_x: sg.Real, mu_y: sg.Real, sigma_x: sg.Positive, sigma_y: sg.Positive, rho: sp.Interval.open(-1, 1)},
    ),
    "square": fixed(x + y, x=UNIT, y=UNIT),
    "wedge": fixed(sp.exp(-y), x=sg.Positive, y=above(x)),
    "wedge, by cases": fixed(sp.Piecewise((sp.exp(-y), x < y), (0, True)), x=sg.Positive, y=sg.Positive),
    "wedge with a rate": sg.Family(
        lam**2 * sp.exp(-lam * y), data={x: sg.Positive, y: above(x)}, params={lam: sg.Positive}
    ),
    "triangle": fixed(8 * x * y, x=UNIT, y=sp.Interval(0, x)),
    "stick": fixed(1 / x, x=sp.Interval.open(0, 1), y=sp.Interval.open(0, x)),
    "disc": fixed(1 / sp.pi, x=sp.Interval(-1, 1), y=sp.Interval(-sp.sqrt(1 - x**2), sp.sqrt(1 - x**2))),
    "two horns": fixed(sp.Rational(3, 2), x=sp.Interval(-1, 1), y=sp.Interval(0, x**2)),
    "shares": sg.Family(
        sp.gamma(a + b + 2) / (sp.gamma(a) * sp.gamma(b)) * x ** (a - 1) * y ** (b - 1) * (1 - x - y),
        data={x: sp.Interval.open(0, 1), y: sp.Interval.open(0, 1 - x)},
        params=_shapes,
    ),
    "gamma and Poisson": sg.Family(
        _gamma * x**y * sp.exp(-x) / sp.factorial(y), data={x: sg.Positive, y: sg.Counts}, params=_shapes
    ),
    "gamma and exponential": sg.Family(
        _gamma * x * sp.exp(-x * y), data={x: sg.Positive, y: sg.Positive}, params=_shapes
    ),
    "beta and binomial": sg.Family(
        x ** (a - 1) * (1 - x) ** (b - 1) / sp.beta(a, b) * sp.binomial(m, y) * x**y * (1 - x) ** (m - y),
        data={x: sp.Interval.open(0, 1), y: sp.Range(0, m + 1)},
        params=_shapes,
        known={m: sp.S.Naturals},
    ),
    "thinning": sg.Family(
        lam**x * sp.exp(-lam) / sp.factorial(x) * sp.binomial(x, y) * theta**y * (1 - theta) ** (x - y),
        data={x: sg.Counts, y: sp.Range(0, x + 1)},
        params={lam: sg.Positive, theta: sp.Interval.open(0, 1)},
    ),
    "switch": sg.Family(
        theta**y * (1 - theta) ** (1 - y) * normal(x, a * y, 1),
        data={x: sg.Real, y: sg.Binary},
        params={theta: sp.Interval.open(0, 1), a: sg.Real},
    ),
    "table": fixed((x + y) / 21, x=sp.Range(1, 4), y=sp.Range(1, 3)),
    "parabola": sg.Family(
        normal(x, 0, 1) * normal(y, a + b * x**2, sigma),
        data={x: sg.Real, y: sg.Real},
        params={a: sg.Real, b: sg.Real, sigma: sg.Positive},
    ),
    "kink": fixed(normal(x, 0, 1) * sp.exp(-sp.Abs(y - 2 * x)) / 2, x=sg.Real, y=sg.Real),
    "Lomax": sg.Family(
        a * (a + 1) * (1 + x + y) ** (-a - 2), data={x: sg.Positive, y: sg.Positive}, params={a: sg.Positive}
    ),
    "Cauchy": fixed(normal(x, 0, 1) / (sp.pi * (1 + (y - x) ** 2)), x=sg.Real, y=sg.Real),
    "three": fixed(normal(x, 0, 1) * normal(z, x, 1) * normal(y, x + 2 * z, 3), x=sg.Real, y=sg.Real, z=sg.Real),
}


def gaussian(deviation, covariance, size):
    return sp.exp(-sp.Trace(deviation.T * covariance.I * deviation) / 2) / sp.sqrt(
        (2 * sp.pi) ** size * sp.det(covariance)
    )


def two_vectors(form, p=None, q=None):
    p, q = p or sp.Symbol("p"), q or sp.Symbol("q")
    u, m_u = (sp.MatrixSymbol(name, p, 1) for name in ("x", "mu_x"))
    v, m_v = (sp.MatrixSymbol(name, q, 1) for name in ("y", "mu_y"))
    letter = "Lambda" if "precision" in form else "Sigma"
    A, B, D = (sp.MatrixSymbol(f"{letter}_{n}", *s) for n, s in (("xx", (p, p)), ("xy", (p, q)), ("yy", (q, q))))
    params = {m_u: sg.Real, m_v: sg.Real, A: sg.PositiveDefinite, B: sg.Real, D: sg.PositiveDefinite}
    whole, e = sp.BlockMatrix([[A, B], [B.T, D]]), sp.BlockMatrix([[u], [v]]) - sp.BlockMatrix([[m_u], [m_v]])
    du, dv, constant = u - m_u, v - m_v, (2 * sp.pi) ** (p + q)
    if form == "stacked":
        density = gaussian(e, whole, p + q)
    elif form == "stacked deviations":
        density = gaussian(sp.BlockMatrix([[du], [dv]]), whole, p + q)
    elif form == "stacked precision":
        density = sp.exp(-sp.Trace(e.T * whole * e) / 2) * sp.sqrt(sp.det(whole) / constant)
    elif form == "precision":
        square = sp.Trace(du.T * A * du) + 2 * sp.Trace(du.T * B * dv) + sp.Trace(dv.T * D * dv)
        density = sp.exp(-square / 2) * sp.sqrt(sp.det(D) * sp.det(A - B * D.I * B.T) / constant)
    else:
        W, c, Psi = sp.MatrixSymbol("W", q, p), sp.MatrixSymbol("b", q, 1), sp.MatrixSymbol("Psi", q, q)
        density = gaussian(du, A, p) * gaussian(v - W * u - c, Psi, q)
        params = {m_u: sg.Real, A: sg.PositiveDefinite, W: sg.Real, c: sg.Real, Psi: sg.PositiveDefinite}
    return sg.Family(density, data={u: sg.Real, v: sg.Real}, params=params)


def vector_and_number():
    d = sp.Symbol("d")
    u, mu, w = (sp.MatrixSymbol(name, d, 1) for name in ("x", "mu", "w"))
    Sigma = sp.MatrixSymbol("Sigma", d, d)
    return sg.Family(
        gaussian(u - mu, Sigma, d) * normal(y, sp.Trace(w.T * u) + b, sigma),
        data={u: sg.Real, y: sg.Real},
        params={mu: sg.Real, Sigma: sg.PositiveDefinite, w: sg.Real, b: sg.Real, sigma: sg.Positive},
    )
