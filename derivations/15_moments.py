"""Estimates from matching moments."""

import symgen as sg

title = "The method of moments"
remarks = """Set as many moments of the distribution equal to those of the sample as there are parameters, and \
solve. The estimates are often simpler than those of maximum likelihood, and seldom as precise."""

gamma = sg.moments(sg.catalog.gamma)
gamma.options.update(title="Gamma", remarks="Maximum likelihood has no closed form here.")

uniform = sg.moments(sg.catalog.uniform_scale)
uniform.options.update(title="The end of a uniform distribution")

power = sg.moments(sg.catalog.power)
power.options.update(title="A power density")
