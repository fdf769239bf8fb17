"""A sample's own survival curve, with any censoring on the right and late entry, beside fitted ones."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from symgen.record.sheet import Plot, Series
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Rows
from symgen.runtime.kernels import Kernels

_MOST_STEPS, _STRETCHES = 600, 600


class KaplanMeier(NamedTuple):
    times: np.ndarray
    """The distinct values that were seen."""
    survival: np.ndarray
    """Just after each."""
    entry: float
    """The curve is conditional on a value greater than this."""
    step: float
    """Of a lattice, or else zero."""

    @property
    def before(self) -> np.ndarray:
        return np.append(1, self.survival[:-1])

    def beyond(self, distribution: Any, points: np.ndarray) -> np.ndarray:
        """A distribution's survival function, on the same condition."""
        if self.entry == -np.inf:
            return 1 - distribution.cdf(points)
        return np.exp(distribution.logsf(points) - distribution.logsf(self.entry))

    def distance(self, distribution: Any) -> float:
        """Kolmogorov and Smirnov's. Both curves fall, so a stretch's ends tell whether it may hold the widest gap."""
        own, last = self.before, len(self.times) - 1

        def gaps(places: np.ndarray) -> tuple[np.ndarray, float]:
            after = self.beyond(distribution, self.times[places])
            before = self.beyond(distribution, self.times[places] - self.step) if self.step else after
            return after, float(max(abs(after - self.survival[places]).max(), abs(before - own[places]).max()))

        ends = np.append(np.arange(0, last, stride := 1 + last // _STRETCHES), last)
        fitted, widest = gaps(ends)
        most = np.maximum(fitted[:-1] - self.survival[ends[1:]], own[ends[:-1]] - fitted[1:])
        inner = (ends[:-1][most > widest, None] + np.arange(1, stride)).ravel()
        return max(widest, gaps(np.minimum(inner, last))[1]) if len(inner) else widest


def kaplan_meier(kernels: Kernels, sample: Sample, step: float) -> KaplanMeier | None:
    """None where some row is censored or truncated in another way, or none was seen."""
    rows: Rows = sample.rows.prepared(lambda *columns: columns)
    seen, columns = kernels.observation, dict(zip(kernels.columns, rows.columns, strict=True))
    cut = columns["cut"] if seen and seen.is_truncated else np.zeros(len(rows))
    if (seen and seen.censoring == "interval") or (cut > 1).any() or (kernels.underlying and not seen):
        return None
    values, weights = rows.columns[0], np.ones(len(rows)) if rows.weights is None else rows.weights
    events = columns["event"] if seen and seen.censoring else 1
    entries = np.where(cut == 1, columns["low"], -np.inf) if cut.any() else np.full(len(rows), -np.inf)
    times, places = np.unique(values, return_inverse=True)
    deaths, leaving = np.bincount(places, weights * events), np.bincount(places, weights)
    entering = np.bincount(np.searchsorted(times, entries), weights, len(times) + 1)[:-1]
    at_risk = np.cumsum(entering - leaving) + leaving
    if not (kept := deaths > 0).any():
        return None
    return KaplanMeier(
        times[kept], np.cumprod(np.maximum(1 - deaths[kept] / at_risk[kept], 0)), entries.min() - step, step
    )


def survival_plot(section: str, curve: KaplanMeier, fitted: Mapping[str, Any], label: str) -> Plot:
    """`fitted` has the distributions, by name."""
    picks = np.unique(np.linspace(0, len(curve.times) - 1, _MOST_STEPS).astype(int))
    times, after = curve.times[picks], curve.survival[picks]
    levels = np.column_stack([np.append(1, after[:-1]), after]).ravel()
    grid = np.linspace(times[0], times[-1], 200)
    series = [Series("line", "Kaplan-Meier", np.repeat(times, 2).tolist(), levels.tolist(), colour=-1)]
    series += [
        Series("line", name, grid.tolist(), curve.beyond(own, grid).tolist(), colour=k)
        for k, (name, own) in enumerate(fitted.items())
    ]
    caption = f"The Kaplan-Meier curve, and the fitted survival function{'s' if len(fitted) > 1 else ''}."
    return Plot(section, (caption,), label, "probability of a greater value", tuple(series))
