"""The divergence between two members of a family, and the entropy."""

import symgen as sg

title = "Divergence and entropy"
remarks = "The divergence is the expected log-likelihood that is lost by using one member when another is true."

bernoulli = sg.kl(sg.catalog.bernoulli)
normal = sg.kl(sg.catalog.normal)
gaussian = sg.kl(sg.catalog.multivariate_normal)
categorical = sg.kl(sg.catalog.categorical)
weibull = sg.kl(sg.catalog.weibull)
poisson = sg.kl(sg.catalog.poisson)
uniform = sg.kl(sg.catalog.uniform_scale)
