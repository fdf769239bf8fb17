"""SciPy's distribution for each scalar family of the catalogue, with values of its parameters."""

import numpy as np
from scipy import stats


class _Lindley:
    """A mixture of two gammas."""

    def __init__(self, theta):
        self.parts = [
            (theta / (1 + theta), stats.expon(scale=1 / theta)),
            (1 / (1 + theta), stats.gamma(2, scale=1 / theta)),
        ]

    def __getattr__(self, name):
        return lambda x: sum(share * getattr(part, name)(x) for share, part in self.parts)

    def rvs(self, size, random_state):
        first, second = (part.rvs(size, random_state=random_state) for _, part in self.parts)
        return np.where(random_state.random(size) < self.parts[0][0], first, second)


class _Kumaraswamy:
    def __init__(self, a, b):
        self.a, self.power = a, stats.beta(1, b)

    def pdf(self, x):
        return self.power.pdf(x**self.a) * self.a * x ** (self.a - 1)

    def cdf(self, x):
        return self.power.cdf(np.clip(x, 0, 1) ** self.a)

    def sf(self, x):
        return self.power.sf(np.clip(x, 0, 1) ** self.a)

    def rvs(self, size, random_state):
        return self.power.rvs(size, random_state=random_state) ** (1 / self.a)


class _OnOneTurn:
    def __init__(self, mu, kappa):
        self.whole = stats.vonmises(kappa, mu)
        self.pdf, self.rvs = self.whole.pdf, self.whole.rvs

    def cdf(self, x):
        return self.whole.cdf(np.clip(x, -np.pi, np.pi)) - self.whole.cdf(-np.pi)

    def sf(self, x):
        return 1 - self.cdf(x)


class _AboveZero:
    def __init__(self, whole):
        self.whole = whole

    def pmf(self, x):
        return self.whole.pmf(x) / self.whole.sf(0)

    def sf(self, x):
        return self.whole.sf(np.maximum(x, 0)) / self.whole.sf(0)

    def cdf(self, x):
        return 1 - self.sf(x)

    def rvs(self, size, random_state):
        return self.whole.ppf(random_state.uniform(self.whole.cdf(0), 1, size))


class _Counted:
    """SciPy sums some tails slowly, or not to infinity."""

    def __init__(self, whole):
        self.pmf, self.rvs = whole.pmf, whole.rvs

    def cdf(self, x):
        table = np.r_[0, np.cumsum(self.pmf(np.arange(1, 5000)))]
        return np.where(x == np.inf, 1, table[np.clip(x, 0, 4999).astype(int)])

    def sf(self, x):
        return 1 - self.cdf(x)


KNOWN = {"binomial": {"m": 12}}
PEERS = {
    "bernoulli": (stats.bernoulli, [0.4]),
    "beta": (stats.beta, [2.5, 1.6]),
    "beta_mean": (lambda mu, phi: stats.beta(mu * phi, (1 - mu) * phi), [0.4, 5]),
    "binomial": (lambda p: stats.binom(12, p), [0.4]),
    "cauchy": (stats.cauchy, [1, 2]),
    "chi_squared": (stats.chi2, [3.5]),
    "exponential": (lambda rate: stats.expon(scale=1 / rate), [0.7]),
    "gamma": (lambda a, b: stats.gamma(a, scale=1 / b), [2.5, 0.8]),
    "geometric": (stats.geom, [0.2]),
    "gumbel": (stats.gumbel_r, [1, 2]),
    "half_normal": (lambda s: stats.halfnorm(scale=s), [2]),
    "hardy_weinberg": (lambda theta: stats.binom(2, theta), [0.45]),
    "inverse_gamma": (lambda a, b: stats.invgamma(a, scale=b), [3, 2]),
    "inverse_gaussian": (lambda mu, shape: stats.invgauss(mu / shape, scale=shape), [2, 5]),
    "kumaraswamy": (_Kumaraswamy, [2, 3]),
    "laplace": (stats.laplace, [1, 2]),
    "levy": (lambda c: stats.levy(scale=c), [2]),
    "lindley": (_Lindley, [0.8]),
    "log_logistic": (lambda a, b: stats.fisk(b, scale=a), [2, 3]),
    "logarithmic": (lambda p: _Counted(stats.logser(p)), [0.9]),
    "logistic": (stats.logistic, [1, 2]),
    "lognormal": (lambda mu, s: stats.lognorm(s, scale=np.exp(mu)), [1, 0.6]),
    "maxwell": (lambda a: stats.maxwell(scale=a), [2]),
    "nakagami": (lambda m, spread: stats.nakagami(m, scale=np.sqrt(spread)), [2, 3]),
    "negative_binomial": (stats.nbinom, [3, 0.3]),
    "normal": (stats.norm, [1, 2]),
    "normal_variance": (lambda mu, v: stats.norm(mu, np.sqrt(v)), [1, 4]),
    "pareto": (lambda least, a: stats.pareto(a, scale=least), [2, 3]),
    "poisson": (stats.poisson, [5]),
    "power": (stats.powerlaw, [2.5]),
    "rayleigh": (lambda s: stats.rayleigh(scale=s), [2]),
    "shifted_exponential": (lambda mu, rate: stats.expon(mu, 1 / rate), [1, 0.7]),
    "student_t": (lambda mu, s, nu: stats.t(nu, mu, s), [1, 2, 3]),
    "uniform": (lambda a, b: stats.uniform(a, b - a), [1, 4]),
    "uniform_scale": (lambda theta: stats.uniform(0, theta), [4]),
    "von_mises": (_OnOneTurn, [0.5, 2]),
    "weibull": (lambda k, scale: stats.weibull_min(k, scale=scale), [1.6, 3]),
    "zero_truncated_poisson": (lambda rate: _AboveZero(stats.poisson(rate)), [4]),
    "zeta": (lambda s: _Counted(stats.zipf(s)), [2.2]),
}
