"""The conditional mean and its risk: on a square, on a wedge, for a rate given a count, and for Gaussians."""

import sympy as sp

import symgen as sg

remarks = (
    "Each example takes the same steps from a joint density: integrate out what is predicted, divide, and take the "
    "mean. For a Gaussian that mean is linear in what is seen, and its risk is the same everywhere."
)

x, y, k, rate, alpha, beta = sp.symbols("x y k lambda alpha beta")
mu_x, mu_y, sigma_x, sigma_y, rho = sp.symbols("mu_x mu_y sigma_x sigma_y rho")

square = sg.Family(x + y, data={x: sg.UnitInterval, y: sg.UnitInterval}, params={}, name="On the unit square")
on_the_square = sg.regressor(square, y)

wedge = sg.Family(sp.exp(-y), data={x: sg.Positive, y: sp.Interval.open(x, sp.oo)}, params={}, name="On a wedge")
on_the_wedge = sg.regressor(wedge, x)

gamma = beta**alpha * rate ** (alpha - 1) * sp.exp(-beta * rate) / sp.gamma(alpha)
counts = sg.Family(
    gamma * rate**k * sp.exp(-rate) / sp.factorial(k),
    data={rate: sg.Positive, k: sg.Counts},
    params={alpha: sg.Positive, beta: sg.Positive},
    name="A gamma rate and its Poisson count",
)
rate_given_count = sg.regressor(counts, rate)

u, v = (x - mu_x) / sigma_x, (y - mu_y) / sigma_y
bivariate = sg.Family(
    sp.exp(-(u**2 - 2 * rho * u * v + v**2) / (2 * (1 - rho**2)))
    / (2 * sp.pi * sigma_x * sigma_y * sp.sqrt(1 - rho**2)),
    data={x: sg.Real, y: sg.Real},
    params={mu_x: sg.Real, mu_y: sg.Real, sigma_x: sg.Positive, sigma_y: sg.Positive, rho: sp.Interval.open(-1, 1)},
    name="Bivariate normal",
)
regression_line = sg.regressor(bivariate, y)

partitioned = sg.regressor(sg.catalog.multivariate_normal, slice(-2, None))
