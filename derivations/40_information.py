"""The information, the bound, and what the estimates make of it."""

import symgen as sg

title = "Information and the Cramér–Rao bound"
remarks = """How precise can an estimate be? The information answers before any data are seen.

The estimate of the normal mean attains the bound, and that of the variance is biased. The gamma family has no \
closed-form estimate, yet its information has a closed form. The uniform shows what happens when the support \
depends on the parameter."""

normal = sg.fisher(sg.catalog.normal)
exponential = sg.fisher(sg.catalog.exponential)
exponential.options.update(figures=["sampling"], at={"lambda": 2}, size=10)
gamma = sg.fisher(sg.catalog.gamma)
uniform = sg.fisher(sg.catalog.uniform_scale)
