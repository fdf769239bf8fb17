"""The estimates from simulated samples, drawn against the normal distribution at the bound."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from symgen.derive.tables import Place, axis_name, entry_name
from symgen.model.model import Variable
from symgen.record.sheet import Plot, Series
from symgen.record.steps import line, say
from symgen.record.writer import Writer
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.estimator import Estimator
from symgen.runtime.uncertainty.information import InformationEstimator

MAX_DRAWS = 5 * 10**6


class SamplingStudy:
    """`values` has the known constants and the covariates. With covariates, `size` is None."""

    def __init__(
        self,
        write: Writer,
        estimator: Estimator,
        with_information: Callable[[], InformationEstimator],
        truth: Mapping[str, Any],
        values: Mapping[str, Any],
        categories: Any,
        size: int | None,
        seed: int,
    ) -> None:
        self._with_information = with_information
        self._write, self._estimator, self._truth, self._random = write, estimator, truth, np.random.default_rng(seed)
        self._arguments: dict[str, Any] = {"values": {**truth, **values}, "categories": categories}
        first = estimator.sample(size, seed=self._random, **self._arguments)
        self._size = size = len(next(iter(first.values())) if isinstance(first, dict) else first)
        self._repeats = min(400 if estimator.kernels.needs_rows else 1000, MAX_DRAWS // max(size, 1))
        require(
            size and self._repeats >= 100,
            f"The sampling distribution is drawn for samples of 1 to {MAX_DRAWS // 100} rows. Pass such a size=.",
        )
        drawn, self.estimates = self._drawn(), list[Mapping[str, Any]]()
        for start in range(0, size * self._repeats, size):
            with suppress(SymgenError):
                sample = {name: rows[start : start + size] for name, rows in drawn.items()}
                self.estimates.append(estimator.fit(sample, values=values, categories=categories).params)
        require(len(self.estimates) > 20, f"Hardly any sample of {size} rows has an estimate. Pass a larger size=.")

    def plot(self, section: str, variable: Variable, place: Place) -> Plot:
        name, shape = variable.name, np.shape(self.estimates[0][variable.name])
        values = np.array([np.asarray(params[name])[place] for params in self.estimates])
        true = np.reshape(self._truth[name], shape).astype(float)[place]
        if variable.space.circular:
            values = true + (values - true + np.pi) % (2 * np.pi) - np.pi
        series, missing = [_histogram(values)], self._repeats - len(values)
        caption = say(
            f"The estimates of {{}} from {self._repeats} samples of {{}}, drawn with {true:.5g} as the true value. "
            + (f"{missing} of the samples have no estimate, and are left out. " if missing else "")
            + f"The mean is {values.mean():.4g} and the standard deviation {values.std():.3g}",
            entry_name(name, place),
            line(self._write.n, "=", self._size),
        )
        if name in self._spreads:
            spread, scores = self._spreads[name].reshape(shape)[place], np.linspace(-4, 4, 200)
            curve = np.exp(-(scores**2) / 2) / (spread * np.sqrt(2 * np.pi))
            series.append(
                Series("line", "normal distribution at the bound", (true + spread * scores).tolist(), curve.tolist())
            )
            caption += (f", where the bound gives {spread:.3g}.",)
        else:
            caption += (". The bound does not apply, or cannot be computed here.",)
        return Plot(section, caption, f"estimate of {axis_name(self._write, name, place)}", "density", tuple(series))

    def _drawn(self) -> dict[str, np.ndarray]:
        """All the samples, one after another."""
        estimator, kernels, values = self._estimator, self._estimator.kernels, self._arguments["values"]
        layout, *others = (kernels.layouts[name] for name in kernels.data)
        if kernels.given and not (others or layout.lengths or layout.categories):
            # Each row's distribution is then set up once, not once a sample.
            levels = self._random.uniform(1e-16, 1, (self._repeats, self._size))
            return {kernels.data[0]: estimator.quantile(levels, **self._arguments).ravel()}
        tiled = {
            name: np.concatenate([values[name]] * self._repeats) for name in kernels.given if np.ndim(values[name])
        }
        arguments = self._arguments | {"values": values | tiled}
        drawn = estimator.sample(self._size * self._repeats, seed=self._random, **arguments)
        return drawn if isinstance(drawn, dict) else {kernels.data[0]: drawn}

    @cached_property
    def _spreads(self) -> dict[str, np.ndarray]:
        """By parameter, the least standard deviations that the bound allows. Empty where there is no bound."""
        first = self.estimates[0]
        try:
            spreads = np.sqrt(np.diag(self._with_information().bound(self._size, **self._arguments)).clip(0))
        except SymgenError:
            return {}
        return dict(zip(first, np.split(spreads, np.cumsum([*map(np.size, first.values())])), strict=False))


def _histogram(values: np.ndarray) -> Series:
    """An estimate that takes evenly spaced values gets a whole number of them in each bar."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    gaps = np.diff(np.unique(values.round(12)))
    step = gaps.min() if len(gaps) else 1.0
    width = (high - low) / 30 or step
    if np.allclose(gaps / step, np.round(gaps / step), atol=1e-6) and step > width / 30:
        low, width = low - step / 2, step * np.ceil(width / step)
    edges = low + width * np.arange(int((high - low) / width) + 2)
    logliks = np.histogram(values, edges)[0] / (len(values) * width)
    return Series("bars", "simulated estimates", (edges[:-1] + width / 2).tolist(), logliks.tolist())
