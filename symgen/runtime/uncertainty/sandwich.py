"""Standard errors that hold when the density is wrong, or rows depend on each other within clusters."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.data.alignment import by_row
from symgen.runtime.data.inputs import as_labels, shaped
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block
from symgen.runtime.densities import log_densities_of
from symgen.runtime.errors import RowError, SymgenError, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.names import ByName
from symgen.runtime.stored import stored
from symgen.runtime.uncertainty.intervals import RatioTest, Uncertainty

_SCORE_STEP = 2e-3
"""In standard errors."""
_ONLY_WALD = "Robust errors doubt the likelihood, and so its ratios."


@stored
class SandwichUncertainty(Uncertainty):
    """H^-1 (sum of the scores' outer products) H^-1, with no small-sample factor. Intervals and tests are Wald's."""

    default_method = "wald"

    def __init__(self, plain: Uncertainty, kernels: Kernels, sample: Sample, clusters: Any) -> None:
        self._plain, self._held, self._kept = plain, plain._held, {}
        curvature = plain.curvature
        likelihood = curvature.entries.likelihood
        require(not likelihood.prior, "Robust errors are for a fit without a prior. Use sg.mle.")
        require(
            not (likelihood.scored or likelihood.kinked or curvature.by_edges.size),
            "Robust errors need a log-likelihood with a Hessian, and this one has kinks, or its maximum at an edge "
            "of the support. Leave out errors= and clusters=, and resample the rows instead.",
        )
        codes = None if clusters is None else _cluster_codes(clusters, sample)
        self.clusters = None if codes is None else int(np.count_nonzero(np.bincount(codes[_counted(sample)])))
        require(self.clusters != 1, "All rows are in one cluster, which shows no variation. Pass at least two.")
        self._root = curvature.along @ _score_root(plain, kernels, sample, codes)
        self._root[~curvature.regular] = np.nan
        kind = f"clustered, in {self.clusters} clusters" if self.clusters else "robust"
        self.remark = f"Standard errors are {kind}."
        self._kept["spread"] = self._spread()

    @cached_property
    def entries(self) -> Any:
        return self._plain.entries

    def stderr(self) -> ByName[Any]:
        return self._remembered("spread", self._spread)[0]

    def _spread(self) -> tuple[ByName[Any], np.ndarray]:
        root = self._root[self.entries.every]
        return self.entries.by_name(np.linalg.norm(self._root, axis=1)), root @ root.T

    def drops(self, name: Any, values: Any, entry: Any = ()) -> Any:
        return self._plain.drops(name, values, entry)

    def test(self, fixed: Mapping[Any, Any]) -> RatioTest:
        point = self._null_point(fixed)
        held = np.flatnonzero(~np.isnan(point))
        require(len(held), "The test has nothing to fix. Pass a value by name, as in test(mu=0).")
        root, gap = self._root[held], (self.entries.point - point)[held]
        require(np.isfinite(root).all(), "An estimate at an end of its space has no Wald test. Test the others.")
        along, sizes = self._plain.curvature.along[held], np.linalg.norm(root, axis=1)
        df = int(np.linalg.matrix_rank(along / np.linalg.norm(along, axis=1)[:, None], 1e-7))
        solution, _, rank, _ = np.linalg.lstsq(root / sizes[:, None], gap / sizes, 1e-7)
        require(
            rank == df and df < (self.clusters or np.inf),
            f"The scores vary in too few directions to test {df} values at once. Test fewer, or add clusters.",
        )
        return RatioTest(statistic := float(solution @ solution), df, float(special.chdtrc(df, statistic)))

    def nested_test(self, statistic: float, df: int) -> RatioTest:
        raise SymgenError(f"{_ONLY_WALD} Pass the fixed values by name, for Wald's test.")

    def _wald_ends(self, k: int, level: float) -> Sequence[float]:
        reach = special.ndtri((1 + level) / 2) * np.linalg.norm(self._root[k])
        return self.entries.point[k] - reach, self.entries.point[k] + reach

    def _profile_ends(self, k: int, level: float) -> Sequence[float]:
        raise SymgenError(f"{_ONLY_WALD} Leave out method, for Wald's interval.")

    _exact_ends = _profile_ends


def _counted(sample: Sample) -> Any:
    return slice(None) if sample.rows.weights is None else np.asarray(sample.rows.weights) > 0


def _cluster_codes(clusters: Any, sample: Sample) -> np.ndarray:
    labels = shaped(as_labels(by_row(clusters, "clusters", sample.index), "clusters"), "clusters", ())
    require(
        len(labels) == len(sample.rows),
        f"There are {len(sample.rows)} rows and {len(labels)} labels of clusters. Give one for each row.",
    )
    if labels.dtype.kind in "biu":
        return np.unique(labels, return_inverse=True)[1]
    labels = labels.tolist()
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    for label in (label for label in codes if label is None or (label == label) is not True):
        raise RowError(next(k for k, own in enumerate(labels) if own is label), "the cluster is missing. Fill it in.")
    return np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels))


def _score_root(plain: Uncertainty, kernels: Kernels, sample: Sample, codes: np.ndarray | None) -> np.ndarray:
    """R, where R R' is the sum of outer products, in the basis that makes the information the identity.

    In that basis one step suits every direction, and a central difference gives a row's score to seven digits.
    """
    entries, along = plain.entries, plain.curvature.along
    clusters = 0 if codes is None else codes.max() + 1

    def differences(logliks: Callable[[Any], np.ndarray], ways: np.ndarray) -> np.ndarray:
        def at(step: np.ndarray) -> np.ndarray:
            return logliks((*entries.arrays(entries.point + step), *sample.constants))

        return np.array([at(step) - at(-step) for step in _SCORE_STEP * ways.T]) / (2 * _SCORE_STEP)

    def scores_of(block: Block) -> np.ndarray:
        """The derived ones, if a difference along all the directions at once bears them out."""
        derived = kernels.second_order and kernels.second_order(
            block, *entries.arrays(entries.point), *sample.constants
        )
        if derived is not None:
            scores, mix = along.T @ derived, np.cos(np.arange(along.shape[1])) / np.sqrt(along.shape[1])
            (found,) = differences(lambda values: kernels.log_density(*block.columns, *values), along @ mix[:, None])
            if np.linalg.norm(found - (expected := mix @ scores)) < 1e-6 * np.linalg.norm(expected):
                return scores
        return differences(partial(log_densities_of, kernels, block), along)

    def of_block(block: Block) -> np.ndarray:
        scores, weights = scores_of(block), 1.0 if block.weights is None else block.weights
        if codes is None:
            return (scores * weights) @ scores.T
        own = codes[block.start + (np.arange(len(block)) if block.kept is None else block.kept)]
        return np.array([np.bincount(own, score * weights, clusters) for score in scores])

    if not along.size:
        return np.empty((0, 0))
    total = sample.rows.reduce(of_block, np.add)
    require(np.isfinite(total).all(), "A row has no finite score at the estimate. Leave out errors= and clusters=.")
    variances, axes = np.linalg.eigh(total if codes is None else total @ total.T)
    return axes * np.sqrt(np.where(variances > 1e-14 * variances[-1], variances, 0))
