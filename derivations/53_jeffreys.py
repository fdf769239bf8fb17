"""Priors from the information."""

import symgen as sg

title = "Jeffreys' prior"
remarks = """A prior that is flat in one parametrisation need not be flat in another. The square root of the \
information changes just as a density does, so it names the same prior in all of them."""

bernoulli = sg.posterior(sg.catalog.bernoulli, prior="jeffreys")
bernoulli.options.update(title="A probability")

poisson = sg.posterior(sg.catalog.poisson, prior="jeffreys")
poisson.options.update(title="A Poisson mean")
