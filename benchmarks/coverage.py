"""How often the default 95% interval holds the true value.

python -m benchmarks.coverage [FAMILY]... [--samples 2000]
"""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import symgen as sg

ROWS = 50
LOCATION_SCALE = [(0, 1), (-40, 0.01), (1e4, 300)]
SCALE = [(0.01,), (1,), (500,)]
SHAPE_SCALE = [(0.5, 0.02), (2, 1), (20, 300)]
CONTINUOUS: dict[str, Sequence[Sequence[float]]] = {
    "beta": [(0.5, 0.5), (2, 5), (40, 10)],
    "cauchy": LOCATION_SCALE,
    "chi_squared": [(0.5,), (4,), (100,)],
    "exponential": SCALE,
    "gamma": SHAPE_SCALE,
    "gumbel": LOCATION_SCALE,
    "half_normal": SCALE,
    "inverse_gamma": SHAPE_SCALE,
    "inverse_gaussian": [(1, 0.2), (0.05, 1), (300, 900)],
    "kumaraswamy": [(0.5, 0.5), (2, 5), (10, 30)],
    "laplace": LOCATION_SCALE,
    "levy": SCALE,
    "lindley": SCALE,
    "logistic": LOCATION_SCALE,
    "lognormal": [(0, 1), (-5, 0.05), (10, 3)],
    "maxwell": SCALE,
    "nakagami": [(0.6, 0.02), (2, 1), (20, 300)],
    "normal": LOCATION_SCALE,
    "normal_variance": LOCATION_SCALE,
    "pareto": [(0.02, 0.5), (1, 2), (300, 20)],
    "power": [(0.2,), (1,), (30,)],
    "rayleigh": SCALE,
    "shifted_exponential": LOCATION_SCALE,
    "uniform": [(0, 1), (-40, -39.99), (-300, 1e4)],
    "uniform_scale": SCALE,
    "von_mises": [(0, 0.5), (3, 3), (-1.5, 50)],
    "weibull": SHAPE_SCALE,
}
"""Three true values for each family, in the order of its parameters."""

CHANCES, RATES = np.linspace(0.05, 0.95, 10)[:, None], np.geomspace(0.1, 50, 10)[:, None]
DISCRETE: dict[str, Any] = {
    "bernoulli": CHANCES,
    "binomial": CHANCES,
    "geometric": CHANCES,
    "hardy_weinberg": CHANCES,
    "logarithmic": np.linspace(0.2, 0.95, 10)[:, None],
    "negative_binomial": [(r, p) for r in (0.5, 1, 2, 5, 10) for p in (0.2, 0.5)],
    "poisson": RATES,
    "zero_truncated_poisson": RATES * 3,
    "zeta": np.linspace(1.5, 4, 10)[:, None],
}
"""A grid for each, over which the coverage is averaged."""
KNOWN = {"binomial": {"m": 10}}


class Coverage(NamedTuple):
    covered: np.ndarray
    """For each parameter, a share of the samples that have an estimate. A refused interval counts as a miss."""
    without_estimate: float
    without_interval: float


def coverage(estimator: Any, truth: Sequence[float], samples: int, seed: int, known: Any = None) -> Coverage:
    true, known = dict(zip(estimator.kernels.params, truth, strict=True)), known or {}
    turns = [space.circular for space in estimator.kernels.spaces(*truth, *known.values())]
    hits, fits, refused = np.zeros(len(true)), 0, 0
    for data in estimator.sample(samples * ROWS, seed=seed, values=true | known).reshape(samples, ROWS):
        try:
            fit = estimator.fit(data, values=known)
        except sg.SymgenError:
            continue
        fits += 1
        try:
            intervals = fit.interval().values()
        except sg.SymgenError:
            refused += 1
            continue
        hits += [
            (value - low) % (2 * np.pi) <= high - low if circular else low <= value <= high
            for value, (low, high), circular in zip(truth, intervals, turns, strict=False)
        ]
    return Coverage(hits / fits, 1 - fits / samples, refused / samples)


def table_row(name: str, samples: int) -> str:
    estimator = sg.mle(getattr(sg.catalog, name)).compile()
    truths = CONTINUOUS[name] if name in CONTINUOUS else DISCRETE[name]
    samples //= 1 if name in CONTINUOUS else len(truths)
    first_seed = 10 * [*CONTINUOUS, *DISCRETE].index(name)
    found = [coverage(estimator, truth, samples, first_seed + k, KNOWN.get(name)) for k, truth in enumerate(truths)]
    covered = np.array([result.covered for result in found])
    if name in DISCRETE:
        covered = np.array([covered.mean(axis=0), covered.min(axis=0), covered.max(axis=0)])
    cells = [", ".join(f"{100 * share:.1f}" for share in shares) for shares in covered]
    missing = [f"{100 * share:.2f}" for share in np.mean([result[1:] for result in found], axis=0)]
    return f"| {' | '.join([name, ', '.join(estimator.kernels.params), *cells, *missing])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[*CONTINUOUS, *DISCRETE])
    parser.add_argument("--samples", type=int, default=2000, help="for each true value, or for a whole grid")
    arguments = parser.parse_args()
    for name in arguments.families:
        print(table_row(name, arguments.samples), flush=True)


if __name__ == "__main__":
    main()
