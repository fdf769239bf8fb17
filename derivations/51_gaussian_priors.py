"""Bayesian learning of a Gaussian: its mean, then its precision too, then in any dimension."""

import sympy as sp

import symgen as sg

title = "Learning a Gaussian"
remarks = """A precision is one over a variance, or the inverse of a covariance matrix. With the variance known, \
precisions add, and the posterior mean is an average of the prior's mean and the sample's, weighted by their precisions.

With the precision unknown too, the parameters are integrated out one at a time. The prior for the mean is then \
conditional on the precision, and the predictive density is Student's, with heavier tails than the model's."""

x, mu, tau = sp.symbols("x mu tau")

normal_mean = sg.posterior(sg.catalog.normal.fix("sigma"))
normal_mean.options.update(title="The mean, with the variance known", data=[4.1, 5.0, 6.2, 5.3], sigma=1, m=3, v=1)

normal_gamma = sg.posterior(
    sg.Family(
        sp.sqrt(tau / (2 * sp.pi)) * sp.exp(-tau * (x - mu) ** 2 / 2),
        data={x: sg.Real},
        params={mu: sg.Real, tau: sg.Positive},
    )
)
normal_gamma.options.update(title="The mean and the precision: normal-gamma")

normal_wishart = sg.posterior(sg.catalog.multivariate_normal_precision)
normal_wishart.options.update(title="In any dimension: normal-Wishart")
