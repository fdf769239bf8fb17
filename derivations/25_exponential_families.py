"""Sufficient statistics, natural parameters and log-partition functions."""

import symgen as sg

title = "Exponential families and sufficiency"
remarks = """In an exponential family the parameters meet the data only through a few sums, which are therefore \
sufficient. The function that normalises the density also gives their means and variances."""

bernoulli = sg.exponential_family(sg.catalog.bernoulli)
bernoulli.options.update(title="Bernoulli")

normal = sg.exponential_family(sg.catalog.normal)
normal.options.update(title="Normal")

uniform = sg.exponential_family(sg.catalog.uniform_scale)
uniform.options.update(title="A support that moves")
