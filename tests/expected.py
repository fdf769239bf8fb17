"""Expectations that know nothing of symgen: the raw density, differences, and SciPy's quadrature."""

import numpy as np
import sympy as sp
from scipy import integrate, special

STEP = 1e-6


class Scalar:
    """A family of one observed number. Parameters and known constants go by name."""

    def __init__(self, family):
        ((self.x, self.space),) = family.data.items()
        self.names = [str(name) for name in family.params]
        self._symbols = {str(name): sp.Dummy() for name in [self.x, *family.params, *family.known]}
        density = self._renamed(family.density)
        if self.space.discrete and not density.has(sp.Piecewise):
            logarithm = sp.expand_log(sp.log(density.rewrite(sp.gamma)), force=True).replace(sp.log, _log_gamma)
            self._function = sp.lambdify(list(self._symbols.values()), logarithm, [{"zeta": special.zeta}, "scipy"])
        else:
            function = sp.lambdify(list(self._symbols.values()), density, ["scipy", "numpy"])
            self._function = lambda *values: np.log(function(*values))

    def log_density(self, x, values):
        arguments = [np.float64(values[name]) for name in list(self._symbols)[1:]]
        return np.real(self._function(np.asarray(x, float), *arguments)) + 0 * x

    @np.errstate(all="ignore")
    def mean(self, term, values):
        numbers = {symbol: values[name] for name, symbol in self._symbols.items() if name in values}
        low, high = (float(self._renamed(end).subs(numbers)) for end in (self.space.low, self.space.high))

        def weighted(x, stretch):
            terms = np.exp(self.log_density(x, values)) * stretch * np.array(term(x))
            return np.where(np.isfinite(terms), terms, 0)

        if self.space.discrete:
            return weighted(np.arange(low, min(high, 20_000) + 1), 1).sum(axis=-1)
        return integrate.quad_vec(
            lambda u: weighted(*_transform(u, low, high)),
            -150,
            150,
            epsrel=1e-7,
            epsabs=1e-9,
            limit=300,
            points=[-30, -8, -3, -1, 0, 1, 3, 8, 30],
        )[0]

    def information(self, values):
        def outer(x):
            moved = [[values | {name: values[name] + side * STEP} for side in (1, -1)] for name in self.names]
            scores = [(self.log_density(x, up) - self.log_density(x, down)) / (2 * STEP) for up, down in moved]
            return [[a * b for b in scores] for a in scores]

        return self.mean(outer, values)

    def divergence_and_entropy(self, p, q):
        return self.mean(lambda x: [self.log_density(x, p) - self.log_density(x, q), -self.log_density(x, p)], p)

    def _renamed(self, expr):
        return expr.xreplace({symbol: self._symbols[symbol.name] for symbol in expr.free_symbols})


def _log_gamma(argument):
    return sp.loggamma(argument.args[0]) if isinstance(argument, sp.gamma) else sp.log(sp.Abs(argument))


def _transform(u, low, high):
    if np.isfinite(low) and np.isfinite(high):
        return low + (high - low) * special.expit(u), (high - low) * special.expit(u) * special.expit(-u)
    return (low + np.exp(u), np.exp(u)) if np.isfinite(low) else (np.sinh(u), np.cosh(u))


def value(expr, values):
    """Of a result, at values by name."""
    expr = expr.xreplace({symbol: sp.Float(values[symbol.name]) for symbol in expr.free_symbols})
    return np.array(expr.doit().evalf(), float)
