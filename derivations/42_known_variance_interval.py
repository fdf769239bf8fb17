"""The interval for a normal mean whose variance is known."""

import numpy as np

import symgen as sg

title = "An interval for a mean, with the variance known"
data = np.random.default_rng(1).normal(10, 2, 25).round(1)
remarks = f"""The pivot is exactly normal, so the interval keeps its promise at every sample size.

The last sections use these simulated data: {", ".join(map(str, data))}."""

interval = sg.fisher(sg.catalog.normal.fix("sigma"))
interval.options.update(
    title="Normal with a known variance",
    data=data,
    sigma=2,
    figures=["sampling", "likelihood", "qq"],
)
