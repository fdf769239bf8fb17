"""Most powerful tests, and their power."""

import symgen as sg

title = "The most powerful test"
remarks = """Between two simple hypotheses, no test of a given size has more power than the one that rejects for a \
large likelihood ratio. The work is to turn that ratio into a statistic whose distribution is known."""

normal = sg.likelihood_ratio(sg.catalog.normal.fix("sigma"), null={"mu": "mu0"}, alternative={"mu": "mu1"})
normal.options.update(title="A normal mean")

exponential = sg.likelihood_ratio(sg.catalog.exponential, null={"lambda": 1}, alternative={"lambda": 2}, n=10)
exponential.options.update(title="An exponential rate")

coin = sg.likelihood_ratio(sg.catalog.bernoulli, null={"p": 0.5}, alternative={"p": 0.75}, n=20)
coin.options.update(title="A coin")
