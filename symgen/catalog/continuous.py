"""Densities on an interval or the circle."""

import sympy as sp

from symgen.algebra.spaces import Circle, NonNegative, Positive, Real
from symgen.model.family import Family

_x, _a, _b, _c, _k, _s, _m = sp.symbols("x a b c k s m")
_alpha, _beta, _gamma, _theta, _kappa, _lambda = sp.symbols("alpha beta gamma theta kappa lambda")
_mu, _sigma, _variance, _omega, _x_m = sp.symbols("mu sigma sigma2 Omega x_m")
_nu, _phi = sp.symbols("nu phi")
_unit = sp.Interval.open(0, 1)

normal = Family(
    sp.exp(-((_x - _mu) ** 2) / (2 * _sigma**2)) / (sp.sqrt(2 * sp.pi) * _sigma),
    data={_x: Real},
    params={_mu: Real, _sigma: Positive},
    name="Normal",
)
normal_variance = Family(
    sp.exp(-((_x - _mu) ** 2) / (2 * _variance)) / sp.sqrt(2 * sp.pi * _variance),
    data={_x: Real},
    params={_mu: Real, _variance: Positive},
    name="Normal, by its variance",
    names={_variance: "sigma^2"},
)
half_normal = Family(
    sp.sqrt(2 / sp.pi) * sp.exp(-(_x**2) / (2 * _sigma**2)) / _sigma,
    data={_x: NonNegative},
    params={_sigma: Positive},
    name="Half-normal",
)
lognormal = Family(
    sp.exp(-((sp.log(_x) - _mu) ** 2) / (2 * _sigma**2)) / (sp.sqrt(2 * sp.pi) * _sigma * _x),
    data={_x: Positive},
    params={_mu: Real, _sigma: Positive},
    name="Log-normal",
)
exponential = Family(
    _lambda * sp.exp(-_lambda * _x), data={_x: NonNegative}, params={_lambda: Positive}, name="Exponential"
)
shifted_exponential = Family(
    _lambda * sp.exp(-_lambda * (_x - _mu)),
    data={_x: sp.Interval(_mu, sp.oo)},
    params={_mu: Real, _lambda: Positive},
    name="Shifted exponential",
)
gamma = Family(
    _beta**_alpha * _x ** (_alpha - 1) * sp.exp(-_beta * _x) / sp.gamma(_alpha),
    data={_x: Positive},
    params={_alpha: Positive, _beta: Positive},
    name="Gamma",
)
inverse_gamma = Family(
    _beta**_alpha * _x ** (-_alpha - 1) * sp.exp(-_beta / _x) / sp.gamma(_alpha),
    data={_x: Positive},
    params={_alpha: Positive, _beta: Positive},
    name="Inverse gamma",
)
chi_squared = Family(
    _x ** (_k / 2 - 1) * sp.exp(-_x / 2) / (2 ** (_k / 2) * sp.gamma(_k / 2)),
    data={_x: Positive},
    params={_k: Positive},
    name="Chi-squared",
)
nakagami = Family(
    2 * _m**_m * _x ** (2 * _m - 1) * sp.exp(-_m * _x**2 / _omega) / (sp.gamma(_m) * _omega**_m),
    data={_x: Positive},
    params={_m: sp.Interval(sp.S.Half, sp.oo), _omega: Positive},
    name="Nakagami",
)
weibull = Family(
    _k / _lambda * (_x / _lambda) ** (_k - 1) * sp.exp(-((_x / _lambda) ** _k)),
    data={_x: Positive},
    params={_k: Positive, _lambda: Positive},
    name="Weibull",
)
gumbel = Family(
    sp.exp(-(_x - _mu) / _beta - sp.exp(-(_x - _mu) / _beta)) / _beta,
    data={_x: Real},
    params={_mu: Real, _beta: Positive},
    name="Gumbel",
)
beta = Family(
    sp.gamma(_alpha + _beta) / (sp.gamma(_alpha) * sp.gamma(_beta)) * _x ** (_alpha - 1) * (1 - _x) ** (_beta - 1),
    data={_x: _unit},
    params={_alpha: Positive, _beta: Positive},
    name="Beta",
)
kumaraswamy = Family(
    _a * _b * _x ** (_a - 1) * (1 - _x**_a) ** (_b - 1),
    data={_x: _unit},
    params={_a: Positive, _b: Positive},
    name="Kumaraswamy",
)
power = Family(_theta * _x ** (_theta - 1), data={_x: _unit}, params={_theta: Positive}, name="Power function")
laplace = Family(
    sp.exp(-sp.Abs(_x - _mu) / _b) / (2 * _b),
    data={_x: Real},
    params={_mu: Real, _b: Positive},
    name="Laplace",
)
logistic = Family(
    1 / (4 * _s * sp.cosh((_x - _mu) / (2 * _s)) ** 2),
    data={_x: Real},
    params={_mu: Real, _s: Positive},
    name="Logistic",
)
uniform = Family(
    1 / (_b - _a),
    data={_x: sp.Interval(_a, _b)},
    params={_a: Real, _b: sp.Interval.open(_a, sp.oo)},
    name="Uniform",
)
uniform_scale = Family(
    1 / _theta, data={_x: sp.Interval(0, _theta)}, params={_theta: Positive}, name="Uniform from zero"
)
pareto = Family(
    _alpha * _x_m**_alpha / _x ** (_alpha + 1),
    data={_x: sp.Interval(_x_m, sp.oo)},
    params={_x_m: Positive, _alpha: Positive},
    name="Pareto",
)
rayleigh = Family(
    _x / _sigma**2 * sp.exp(-(_x**2) / (2 * _sigma**2)),
    data={_x: Positive},
    params={_sigma: Positive},
    name="Rayleigh",
)
maxwell = Family(
    sp.sqrt(2 / sp.pi) * _x**2 * sp.exp(-(_x**2) / (2 * _a**2)) / _a**3,
    data={_x: Positive},
    params={_a: Positive},
    name="Maxwell",
)
inverse_gaussian = Family(
    sp.sqrt(_lambda / (2 * sp.pi * _x**3)) * sp.exp(-_lambda * (_x - _mu) ** 2 / (2 * _mu**2 * _x)),
    data={_x: Positive},
    params={_mu: Positive, _lambda: Positive},
    name="Inverse Gaussian",
)
levy = Family(
    sp.sqrt(_c / (2 * sp.pi * _x**3)) * sp.exp(-_c / (2 * _x)),
    data={_x: Positive},
    params={_c: Positive},
    name="Lévy",
)
cauchy = Family(
    _gamma / (sp.pi * (_gamma**2 + (_x - _mu) ** 2)),
    data={_x: Real},
    params={_mu: Real, _gamma: Positive},
    name="Cauchy",
)
von_mises = Family(
    sp.exp(_kappa * sp.cos(_x - _mu)) / (2 * sp.pi * sp.besseli(0, _kappa)),
    data={_x: Circle},
    params={_mu: Circle, _kappa: Positive},
    name="Von Mises",
)
lindley = Family(
    _theta**2 / (1 + _theta) * (1 + _x) * sp.exp(-_theta * _x),
    data={_x: NonNegative},
    params={_theta: Positive},
    name="Lindley",
)
log_logistic = Family(
    _beta / _alpha * (_x / _alpha) ** (_beta - 1) / (1 + (_x / _alpha) ** _beta) ** 2,
    data={_x: Positive},
    params={_alpha: Positive, _beta: Positive},
    name="Log-logistic",
)
beta_mean = Family(
    beta.expression.xreplace({_alpha: _mu * _phi, _beta: (1 - _mu) * _phi}).subs(_mu * _phi + (1 - _mu) * _phi, _phi),
    data={_x: _unit},
    params={_mu: _unit, _phi: Positive},
    name="Beta, by its mean",
)
student_t = Family(
    sp.gamma((_nu + 1) / 2)
    / (sp.gamma(_nu / 2) * sp.sqrt(sp.pi * _nu) * _sigma)
    * (1 + (_x - _mu) ** 2 / (_nu * _sigma**2)) ** (-(_nu + 1) / 2),
    data={_x: Real},
    params={_mu: Real, _sigma: Positive, _nu: Positive},
    name="Student's t",
)
