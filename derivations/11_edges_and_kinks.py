"""Maxima at which the derivative is not zero."""

import symgen as sg

title = "Edges and kinks"
remarks = """Setting the derivative to zero fails for these three families. The uniform and Pareto likelihoods rise \
until an observation would leave the support. The Laplace likelihood has a corner at every observation."""

uniform = sg.mle(sg.catalog.uniform_scale)
pareto = sg.mle(sg.catalog.pareto)
laplace = sg.mle(sg.catalog.laplace)
