"""What is compared. To add a benchmark, add a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats
from sklearn.covariance import EmpiricalCovariance
from statsmodels.api import Logit

from symgen import Family, catalog


@dataclass(frozen=True)
class Row:
    family: Family
    size: int
    draw: Callable[[np.random.Generator, int], Any]
    """The data, or a pair of the data and the covariates by name."""
    peer_name: str
    peer: Callable[..., Any]
    """Fits what `draw` returns."""
    as_params: Callable[[Any], tuple[Any, ...]]
    """From the peer's result to the family's parameters, in order. Not timed."""
    floor: float | None
    tolerance: float = 1e-9
    """Relative. Wider where the peer stops its own search early."""
    megabytes: float | None = None
    """The most extra memory that a fit may take."""


class Lindley(stats.rv_continuous):
    def _pdf(self, x: np.ndarray, theta: float) -> np.ndarray:
        return theta**2 / (1 + theta) * (1 + x) * np.exp(-theta * x)


def draw_lindley(random: np.random.Generator, size: int, theta: float = 1.5) -> np.ndarray:
    """A mixture of gammas of shapes 1 and 2."""
    return random.gamma(1 + (random.random(size) < 1 / (1 + theta)), 1 / theta)


def draw_vectors(random: np.random.Generator, size: int, length: int = 50) -> np.ndarray:
    return random.normal(size=(size, length)) @ random.normal(size=(length, length)) + random.normal(size=length)


def draw_logistic(random: np.random.Generator, size: int, length: int = 20) -> tuple[np.ndarray, dict[str, Any]]:
    x = np.column_stack([np.ones(size), random.normal(size=(size, length - 1))])
    chance = special.expit(x @ random.normal(size=length) / 3)
    return 1.0 * (random.random(size) < chance), {"x": x}


lindley = Lindley(a=0)

ROWS = {
    "normal": Row(
        catalog.normal,
        10**7,
        lambda random, size: random.normal(3, 2, size),
        "`norm.fit`",
        stats.norm.fit,
        tuple,
        floor=2,
        megabytes=16,
    ),
    "gamma": Row(
        catalog.gamma,
        10**6,
        lambda random, size: random.gamma(2.5, 3, size),
        "`gamma.fit(floc=0)`",
        lambda x: stats.gamma.fit(x, floc=0),
        lambda found: (found[0], 1 / found[2]),
        floor=1,
    ),
    "weibull": Row(
        catalog.weibull,
        10**6,
        lambda random, size: 3 * random.weibull(1.7, size),
        "`weibull_min.fit(floc=0)`",
        lambda x: stats.weibull_min.fit(x, floc=0),
        lambda found: (found[0], found[2]),
        floor=25,
        tolerance=1e-4,
    ),
    "lindley": Row(
        catalog.lindley,
        10**4,
        draw_lindley,
        "`rv_continuous.fit(floc=0, fscale=1)`",
        lambda x: lindley.fit(x, floc=0, fscale=1),
        lambda found: found[:1],
        floor=1000,
        tolerance=1e-4,
        megabytes=16,
    ),
    "multivariate_normal": Row(
        catalog.multivariate_normal,
        2 * 10**5,
        draw_vectors,
        "`EmpiricalCovariance(store_precision=False)`, 50 columns",
        EmpiricalCovariance(store_precision=False).fit,
        lambda found: (found.location_, found.covariance_),
        floor=1.5,
        megabytes=16,
    ),
    "logistic_regression": Row(
        catalog.logistic_regression,
        2 * 10**5,
        draw_logistic,
        "statsmodels `Logit`, 20 columns",
        lambda y, x: Logit(y, x).fit(disp=False),
        lambda found: (found.params,),
        floor=2,
    ),
    "laplace": Row(
        catalog.laplace,
        10**7,
        lambda random, size: random.laplace(3, 2, size),
        "`laplace.fit`",
        stats.laplace.fit,
        tuple,
        floor=None,
        tolerance=1e-6,  # Any point between the two middle observations is a maximum.
        megabytes=16,
    ),
}
