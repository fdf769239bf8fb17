"""What is compared: one family fitted to one sample. To add a benchmark, add a row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.covariance import EmpiricalCovariance
from statsmodels.api import Logit

import symgen as sg
from benchmarks.contest import Contest, Row, without_checks


class Lindley(stats.rv_continuous):
    def _pdf(self, x: np.ndarray, theta: float) -> np.ndarray:
        return theta**2 / (1 + theta) * (1 + x) * np.exp(-theta * x)


def scalar(
    name: str, draw: Callable[..., np.ndarray], peer: Callable[..., Any], as_params: Callable[..., Any]
) -> Callable[..., Contest]:
    """`as_params` turns the peer's result into the family's parameters, in order."""

    def contest(random: np.random.Generator, size: int) -> Contest:
        data, estimator = draw(random, size), sg.mle(getattr(sg.catalog, name)).compile()
        return Contest(data, lambda: estimator.fit(data).params.values(), lambda: as_params(*peer(data)))

    return contest


def multivariate_normal(random: np.random.Generator, size: int) -> Contest:
    data = random.normal(size=(size, 50)) @ random.normal(size=(50, 50)) + random.normal(0, 100, 50)
    estimator = sg.mle(sg.catalog.multivariate_normal).compile()

    def peer() -> Any:
        found = EmpiricalCovariance(store_precision=False).fit(data)
        return found.location_, found.covariance_

    return Contest(data, lambda: estimator.fit(data).params.values(), peer, without_checks(peer))


def logistic_regression(random: np.random.Generator, size: int) -> Contest:
    x = np.column_stack([np.ones(size), random.normal(size=(size, 19))])
    y = 1.0 * (random.random(size) < special.expit(x @ random.normal(size=20) / 3))
    estimator = sg.mle(sg.catalog.logistic_regression).compile()

    def peer(**options: Any) -> Any:
        return [Logit(y, x, **options).fit(disp=False).params]

    return Contest(x, lambda: estimator.fit(y, x=x).params.values(), peer, partial(peer, check_rank=False))


def many(
    name: str, draw: Callable[..., np.ndarray], peer: Callable[..., Any], as_params: Callable[..., Any]
) -> Callable[..., Contest]:
    def contest(random: np.random.Generator, size: int) -> Contest:
        data, estimator = draw(random, (size, 50)), sg.mle(getattr(sg.catalog, name)).compile()
        return Contest(
            data, lambda: estimator.fit_many(data).params.values(), lambda: as_params(*np.transpose([*map(peer, data)]))
        )

    return contest


NORMAL = ("normal", lambda random, size: random.normal(3, 2, size), stats.norm.fit, lambda *params: params)
GAMMA = (
    "gamma",
    lambda random, size: random.gamma(2.5, 3, size),
    partial(stats.gamma.fit, floc=0),
    lambda shape, _, scale: (shape, 1 / scale),
)
WEIBULL = (
    "weibull",
    lambda random, size: 3 * random.weibull(1.7, size),
    partial(stats.weibull_min.fit, floc=0),
    lambda shape, _, scale: (shape, scale),
)
LINDLEY = (
    "lindley",
    lambda random, size: random.gamma(1 + (random.random(size) < 0.4), 1 / 1.5),
    partial(Lindley(a=0).fit, floc=0, fscale=1),
    lambda theta, *_: (theta,),
)

FITS = {
    "normal": Row(scalar(*NORMAL), 10**7, "`norm.fit`", floor=2, megabytes=16),
    "gamma": Row(scalar(*GAMMA), 10**6, "`gamma.fit(floc=0)`", floor=1),
    "multivariate_normal": Row(multivariate_normal, 2 * 10**5, "`EmpiricalCovariance`", floor=1.5, megabytes=16),
}
OTHERS = {
    "weibull": Row(scalar(*WEIBULL), 10**6, "`weibull_min.fit(floc=0)`", floor=25, tolerance=1e-4),
    "lindley": Row(scalar(*LINDLEY), 10**4, "`rv_continuous.fit`", floor=1000, tolerance=1e-4, megabytes=16),
    "logistic_regression": Row(logistic_regression, 2 * 10**5, "statsmodels `Logit`", floor=2),
    "many_normals": Row(many(*NORMAL), 10**4, "a loop over `norm.fit`", floor=15),
    "many_gammas": Row(many(*GAMMA), 10**4, "a loop over `gamma.fit`", floor=15),
    "small_normal": Row(scalar(*NORMAL), 50, "`norm.fit`", floor=0.5),
}
