"""Lifetimes that outlast the study, and counts that are seen only above a limit."""

import symgen as sg

title = "Censoring and truncation"
remarks = """A censored row contributes the probability of all that it might have been: on the right, the survival \
function. A truncated row's density is divided by the probability of being seen at all. Both come from the density."""

exponential = sg.mle(sg.censored(sg.catalog.exponential))
weibull = sg.mle(sg.censored(sg.catalog.weibull))
normal = sg.em(sg.censored(sg.catalog.normal))
counts = sg.mle(sg.truncated(sg.catalog.geometric, low=2))
