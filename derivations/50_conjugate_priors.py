"""Conjugate priors for one parameter, each found from its likelihood."""

import symgen as sg

title = "Conjugate priors"
remarks = """The form of each prior here is found from the likelihood. That is read as a function of its parameter, \
and matched to an integral whose value is known. The integrand, with constants that we choose before seeing the data, \
and scaled to integrate to one, is the prior. The data then only change those constants.

The MAP estimate is the peak of the posterior density. A change of parameter multiplies that density by a Jacobian, \
which can move the peak. The posterior mean and the predictive density use the whole posterior."""

beta_bernoulli = sg.posterior(sg.catalog.bernoulli)
beta_bernoulli.options.update(title="Beta and Bernoulli", data=[1, 0, 0, 1, 1, 1, 0, 1, 1, 1], a=2, b=2)

gamma_poisson = sg.posterior(sg.catalog.poisson)
gamma_poisson.options.update(title="Gamma and Poisson")

gamma_exponential = sg.posterior(sg.catalog.exponential)
gamma_exponential.options.update(title="Gamma and exponential")

pareto_uniform = sg.posterior(sg.catalog.uniform_scale)
pareto_uniform.options.update(
    title="Pareto and uniform",
    remarks="Here the support depends on the parameter, so the data move an end of the prior as well as its exponent.",
)

dirichlet_categorical = sg.posterior(sg.catalog.categorical)
dirichlet_categorical.options.update(
    title="Dirichlet and categorical",
    remarks="With every hyperparameter equal to two, the MAP estimate adds one to each count: Laplace's smoothing.",
)
