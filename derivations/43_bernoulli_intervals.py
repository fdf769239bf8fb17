"""Intervals for a proportion, and their true coverage."""

import symgen as sg

title = "Intervals for a proportion"
remarks = """No interval for a proportion covers exactly 95% of the time at every true value. The number of \
successes takes only a few values. As the proportion tends to 0, that number is nearly always 0, so the coverage \
tends to 0 or 1.

The sample at the end has two successes in 20 trials. Its likelihood is far from symmetric, which Wald's interval \
ignores."""

intervals = sg.fisher(sg.catalog.bernoulli)
intervals.options.update(data=[1] * 2 + [0] * 18, figures=["likelihood"])
