"""An optimiser that knows nothing of symgen: SymPy's lambdify of the raw density, and Nelder-Mead."""

import numpy as np
import sympy as sp
from scipy import optimize


def log_likelihood_of(density, params, **columns):
    """A function of the list of parameter values."""
    arguments = {name: sp.Dummy() for name in [*columns, *map(str, params)]}
    renamed = density.xreplace({symbol: arguments[symbol.name] for symbol in density.free_symbols})
    function = sp.lambdify(list(arguments.values()), renamed, ["scipy", "numpy"])
    arrays = [np.asarray(column, float) for column in columns.values()]

    def log_likelihood(values):
        with np.errstate(all="ignore"):
            total = np.sum(np.log(function(*arrays, *map(np.float64, values))) + np.zeros(len(arrays[0])))
        return total.real if np.isfinite(total) and total.imag == 0 else -np.inf

    return log_likelihood


def best_point(function, start):
    point = np.array(list(start), float)
    for _ in range(3):
        options = {"xatol": 1e-10, "fatol": 1e-12, "maxiter": 3000}
        found = optimize.minimize(lambda p: min(-function(p), 1e300), point, method="Nelder-Mead", options=options)
        point = found.x
    return point


def best_value(function, start):
    return function(best_point(function, start))


def assert_is_maximum(fit, log_likelihood, start, tolerance=1e-7):
    """The fit's log-likelihood is true, and no lower than what the optimiser finds from the start."""
    values = np.concatenate([np.ravel(value) for value in fit.params.values()])
    reached = log_likelihood(values)
    assert abs(reached - fit.log_likelihood) <= tolerance * (1 + abs(reached))
    assert reached >= best_value(log_likelihood, start) - tolerance * (1 + abs(reached))
