"""An analyst's fits. lifelines asks for an older pandas than the rest, so its rows exist only where it is installed."""

from functools import cache
from importlib.util import find_spec

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats

import symgen as sg
from benchmarks.wide.frame import as_high, row

PEERS = {
    "normal": (stats.norm, {}),
    "logistic": (stats.logistic, {}),
    "gumbel": (stats.gumbel_r, {}),
    "cauchy": (stats.cauchy, {}),
    "exponential": (stats.expon, {"floc": 0}),
    "gamma": (stats.gamma, {"floc": 0}),
    "lognormal": (stats.lognorm, {"floc": 0}),
    "weibull": (stats.weibull_min, {"floc": 0}),
    "log_logistic": (stats.fisk, {"floc": 0}),
    "nakagami": (stats.nakagami, {"floc": 0}),
}
TERMS = " + ".join(f"x{k}" for k in range(9))


@cache
def regression(name):
    family = getattr(sg.catalog, name).link(lambda_="log")
    return sg.mle(sg.censored(family) if name == "weibull" else family).compile()


def covariates(random, count):
    frame = pd.DataFrame(random.normal(size=(count, 9))).add_prefix("x")
    return frame, np.exp(frame.to_numpy() @ random.normal(size=9) / 4)


@row("a loop over SciPy's fit", 200, 10_000, agree=as_high)
def compare_families(random, count):
    x, families = random.gamma(3, 2, count), {name: getattr(sg.catalog, name) for name in PEERS}

    def peer():
        return np.array([-family.nnlf(family.fit(x, **fixed), x) for family, fixed in PEERS.values()])

    return lambda: sg.compare(families, x).log_likelihood[list(PEERS)].to_numpy(), peer


@row("statsmodels poisson", 500, 100_000, agree=1e-5)
def clustered_poisson(random, count):
    frame, means = covariates(random, count)
    frame = frame.assign(y=random.poisson(means), site=np.arange(count) // 10)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": frame.site, "use_correction": False}}
    return (
        lambda: regression("poisson").fit(frame, formula=f"y ~ {TERMS}", clusters="site").stderr["w_lambda"],
        lambda: smf.poisson(f"y ~ {TERMS}", frame).fit(disp=0, **options).bse.to_numpy(),
    )


if find_spec("lifelines"):

    @row("lifelines WeibullAFTFitter", 500, 100_000, agree=1e-3)
    def censored_weibull(random, count):
        from lifelines import WeibullAFTFitter

        frame, scales = covariates(random, count)
        times, ends = scales * random.weibull(1.5, count), random.exponential(2, count)
        frame = frame.assign(t=np.minimum(times, ends), seen=times <= ends)

        def ours():
            table = regression("weibull").fit(frame, formula=f"t ~ {TERMS}", event="seen").summary()
            return table.estimate.to_numpy()[1:], table.stderr.to_numpy()[1:]

        def peer():
            table = WeibullAFTFitter().fit(frame, "t", "seen", formula=TERMS).summary
            return table["coef"].to_numpy()[:-1], table["se(coef)"].to_numpy()[:-1]

        return ours, peer
