"""The mean of the data given covariates: by its derived formula, or else by quadrature."""

from dataclasses import replace

import numpy as np

from symgen.runtime.data.checks import check_covariates
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.densities import log_densities_of
from symgen.runtime.distributions.heavy_tails import heavy_moments
from symgen.runtime.distributions.simulation import FrozenDistribution
from symgen.runtime.errors import RowError, require
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.accuracy import accurate_in_own_units, enclosed
from symgen.runtime.numerics.tolerances import FAR_TAIL

_MOST_ROWS_AT_ONCE = 1000


def conditional_means(kernels: Kernels, sample: Sample) -> np.ndarray:
    """For each row of covariates. A label's mean is the probability of each category."""
    require(
        kernels.mean or kernels.observes_one_number,
        "predict needs a density of one observed variable whose mean symgen can find. Use the estimates in .params "
        "instead.",
    )
    means = [_means_in(kernels, sample, block) for block in sample.rows.blocks()]
    return means[0] if len(means) == 1 else np.concatenate(means or [np.empty(0)])


def _means_in(kernels: Kernels, sample: Sample, block: Block) -> np.ndarray:
    columns, constants = check_covariates(kernels, sample, block), (*sample.params, *sample.constants)
    labels = sample.axes.categories.get(kernels.layouts[kernels.data[0]].categories or "")
    if labels is not None and not kernels.mean:
        logs = kernels.log_probabilities and enclosed(kernels.log_probabilities, *columns, *constants)
        if logs is not None:
            return np.exp(logs)
        codes = (np.full(len(block), k) for k in range(len(labels)))
        each = (replace(block, columns=[code, *columns]) for code in codes)
        return np.exp(np.column_stack([log_densities_of(kernels, own, constants) for own in each]))
    if kernels.mean and not kernels.observes_one_number:
        mean = kernels.mean(*block.columns, *constants)
        return np.array(np.broadcast_to(mean, (len(block), *np.shape(mean)[1:])), float)
    means = accurate_in_own_units(kernels.mean, columns, constants) if kernels.mean else np.full(len(block), np.nan)
    if np.count_nonzero(unknown := np.isnan(means)):
        rest = block.weighted(1.0 * unknown)
        member = FrozenDistribution(kernels, replace(sample, rows=Rows(tuple(rest.columns), None, True)))
        means[unknown] = _integrated_means(member, rest)
    return means


def _integrated_means(member: FrozenDistribution, block: Block) -> np.ndarray:
    means = integrated_moments(member)
    if (doubted := np.isnan(means)).any():
        raise RowError(
            block.row(int(np.argmax(doubted))),
            "the fitted distribution has no mean that can be computed, as with very heavy tails. Use the estimates "
            "in .params instead.",
        )
    return means


def integrated_moments(member: FrozenDistribution, means: np.ndarray | None = None) -> np.ndarray:
    """Each row's mean, or given those its variance. NaN where there is none."""
    centres, order = (np.zeros(member.rows), 1) if means is None else (means, 2)
    found, sizes, in_tails = sums = np.zeros((3, member.rows))
    if member.supports()[0].circular:
        return found + np.nan
    if member.shifted:
        first, shifts = member.shifted
        return (
            integrated_moments(first) + shifts
            if means is None
            else found + integrated_moments(first, integrated_moments(first))
        )
    closed = member.closed if member.rows <= _MOST_ROWS_AT_ONCE else None
    if closed and (known := closed.moment(centres, order)) is not None:
        return known
    for which, (points, *_), masses in member.nodes():
        terms = (points - centres[which]) ** order * masses
        sums += [np.bincount(which, own, member.rows) for own in (terms, abs(terms), abs(terms) * (masses < FAR_TAIL))]
    # These nodes suit the density, and do not follow a moment far into the tails.
    if len(rows := np.flatnonzero(~(in_tails <= 1e-6 * sizes) | np.isinf(sizes))):
        if means is None:
            centres = np.ravel(member.quantile(np.full(member.rows, 0.5)))
        found[rows] = heavy_moments(member, rows, centres[rows], order) + (centres[rows] if means is None else 0)
    return found
