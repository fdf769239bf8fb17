"""The likelihood-ratio, Wald and score tests."""

import symgen as sg

title = "Three tests from one likelihood"
remarks = """The likelihood ratio measures how far the log-likelihood falls under the null hypothesis, Wald's test \
how far the estimate moves, and the score test how steep the log-likelihood is there. In large samples they \
agree."""

poisson = sg.likelihood_ratio(sg.catalog.poisson, null={"lambda": "lambda0"})
poisson.options.update(title="A Poisson mean", data=[3, 5, 2, 6, 4, 4, 7, 3], lambda0=3)

student = sg.likelihood_ratio(sg.catalog.normal, null={"mu": "mu0"})
student.options.update(title="A normal mean, with the variance unknown")
