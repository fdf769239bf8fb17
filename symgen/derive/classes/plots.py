"""Figures of several members of a family over their data, in one dimension or two."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symgen.derive.likelihood.plots import FIT, MAX_POINTS, bulk, continuous_series, discrete_series
from symgen.model.model import FamilyModel
from symgen.record.sheet import Field, Plot, Series
from symgen.runtime.classes.scoring import log_densities
from symgen.runtime.data.alignment import by_row
from symgen.runtime.data.rows import Block

_GRID = 160


class Picture:
    """Where no one figure would say anything, its methods return none."""

    def __init__(
        self, model: FamilyModel, fit: Any, data: Any, given: Mapping[str, Any], weights: Any, names: Sequence[str]
    ) -> None:
        self._model, self._fit, self.names = model, fit, list(names)
        self._sample = fit.read(data, None, given)
        self._columns = self._sample.rows.prepared(lambda *columns: columns).columns
        weights = by_row(weights, "the weights", self._sample.index)
        self._weights = None if weights is None or len(weights) != len(self._columns[0]) else np.asarray(weights, float)
        self._points = np.hstack([column.reshape(len(column), -1) for column in self._columns])
        plain = not (model.given or model.data_constraints or any(v.space.categorical for v in model.data))
        self._dimension = self._points.shape[1] if plain and model.family.normalised else 0
        self._axes = [
            str(getattr(data, "name", None) or variable.name)
            if not variable.shape
            else _entry_name(fit, variable.name, str(variable.shape[0]), k)
            for variable, column in zip(model.columns, self._columns, strict=True)
            for k in range(column[0].size)
        ]
        self._space = model.data[0].space

    def decisions(self, codes: np.ndarray, points: str = "The training data") -> list[Plot]:
        probabilities = self._fit.proportions
        if self._dimension == 2:
            x, y, log_pdfs = self._on_grid()
            merit = self._merit(np.exp(log_pdfs - log_pdfs.max(axis=0)) * probabilities[:, None])
            margins = [
                np.nan_to_num(own - np.delete(merit, k, axis=0).max(axis=0), nan=-1) for k, own in enumerate(merit)
            ]
            fields = tuple(
                Field(x, y, margin.reshape(_GRID, _GRID).tolist(), k, True) for k, margin in enumerate(margins)
            )
            return [
                Plot(
                    FIT,
                    (f"{points}, and the region in which each class is chosen.",),
                    self._axes[0],
                    self._axes[1],
                    self._scatter(codes),
                    fields=fields,
                )
            ]
        if self._dimension != 1:
            return []
        grid = self._line()
        joint = np.exp(self._log_densities(grid[:, None])) * probabilities[:, None]
        chosen = self._merit(joint).argmax(axis=0)
        allowed = np.flatnonzero(joint.any(axis=0))
        changes = np.flatnonzero(np.diff(chosen[allowed]))
        thresholds = (grid[allowed[changes]] + grid[allowed[changes + 1]]) / 2
        error = joint.sum(axis=0) - joint[chosen, np.arange(len(grid))]
        curves = (
            Series("points" if self._space.discrete else "line", name, grid.tolist(), own.tolist(), k)
            for k, (name, own) in enumerate(zip(self.names, joint, strict=True))
        )
        shaded = Series(
            "bars" if self._space.discrete else "area",
            "error",
            grid.tolist(),
            error.tolist(),
            0 if self._space.discrete else -1,
        )
        dashes = "The decision changes at a dashed line, and the" if len(thresholds) else "The"
        caption = f"Each class's proportion times its density. {dashes} shaded area is the probability of error."
        if self._fit.loss is not None:
            caption += " The decision also weighs the costs, so it need not change where the curves cross."
        return [
            Plot(
                FIT,
                (caption,),
                self._axes[0],
                self._density_name,
                (*curves, shaded, Series("threshold", "", thresholds.tolist(), [], -1)),
            )
        ]

    def components(self, probabilities: np.ndarray, codes: np.ndarray) -> list[Plot]:
        if self._dimension == 2:
            x, y, log_pdfs = self._on_grid()
            seen = self._log_densities(self._points)
            levels = [np.quantile(own[codes == k], 0.1) if (codes == k).any() else np.inf for k, own in enumerate(seen)]
            fields = tuple(
                Field(x, y, np.clip(own - level, -1e3, 1e3).reshape(_GRID, _GRID).tolist(), k, False)
                for k, (own, level) in enumerate(zip(log_pdfs, levels, strict=True))
            )
            caption = (
                "The observations, each coloured by its most probable source, and the level curve of each density "
                "that holds 90% of its observations."
            )
            return [Plot(FIT, (caption,), self._axes[0], self._axes[1], self._scatter(codes), fields=fields)]
        if self._dimension != 1:
            return self._against_a_covariate(codes)
        points = self._wrapped()

        def density(at: np.ndarray) -> np.ndarray:
            return np.asarray(probabilities @ np.exp(self._log_densities(at[:, None])))

        if self._space.step is None:
            bars, total = continuous_series(points, self._weights, *self._ends(), density)
        else:
            bars, total = discrete_series(points, self._weights, *self._ends(), float(self._space.step), density)
        parts = np.exp(self._log_densities(np.array(total.x)[:, None])) * probabilities[:, None]
        curves = (
            Series("line", name, total.x, own.tolist(), k)
            for k, (name, own) in enumerate(zip(self.names, parts, strict=True))
        )
        series = (bars, Series(total.kind, "sum", total.x, total.y, -1), *curves)
        return [
            Plot(
                FIT,
                ("The sample, each fitted density times its share of the sample, and their sum.",),
                self._axes[0],
                self._density_name,
                series,
            )
        ]

    def path(self, states: np.ndarray) -> list[Plot]:
        if self._model.data[0].space.categorical:
            return []
        steps, values = np.arange(1, len(states) + 1)[:MAX_POINTS], self._points[:MAX_POINTS, 0]
        series = tuple(
            Series("points", name, steps[own].tolist(), values[own].tolist(), k)
            for k, name in enumerate(self.names)
            for own in [states[:MAX_POINTS] == k]
        )
        first = f"first {MAX_POINTS} " if len(states) > MAX_POINTS else ""
        return [
            Plot(
                FIT,
                (f"The {first}observations in order, coloured by the most probable path.",),
                "step",
                self._axes[0],
                series,
            )
        ]

    @property
    def _density_name(self) -> str:
        return "probability" if self._space.discrete else "density"

    def _against_a_covariate(self, codes: np.ndarray) -> list[Plot]:
        varying = np.flatnonzero(np.ptp(self._points, axis=0))
        if (
            not self._model.given
            or len(varying) != 2
            or varying[0] != 0
            or any(v.space.categorical for v in self._model.columns)
        ):
            return []
        series = self._scatter(codes, (varying[1], 0))
        return [
            Plot(
                FIT,
                ("The observations, each coloured by its most probable source.",),
                self._axes[varying[1]],
                self._axes[0],
                series,
            )
        ]

    def _merit(self, joint: np.ndarray) -> np.ndarray:
        """Of each decision: the greater, the better."""
        return joint if self._fit.loss is None else -self._fit.loss.T @ joint

    @np.errstate(all="ignore")
    def _log_densities(self, points: np.ndarray) -> np.ndarray:
        """Minus infinity outside the support. The points need not be on its lattice."""
        kernels, cuts = self._fit.estimator.kernels, np.cumsum([column[0].size for column in self._columns])[:-1]
        columns = [
            part.reshape(-1, *column.shape[1:])
            for part, column in zip(np.split(points, cuts, axis=1), self._columns, strict=True)
        ]
        log_pdfs = log_densities(
            kernels,
            kernels.members(self._fit.params),
            self._sample.constants,
            Block(columns, None, len(points), 0, None),
        )
        for allowed, column in zip(
            kernels.kernels.widest_support(*columns, *self._sample.constants), columns, strict=True
        ):
            log_pdfs[:, ~allowed._replace(step=None).contains(column).reshape(len(points), -1).all(axis=1)] = np.nan
        return np.nan_to_num(log_pdfs, nan=-1e300, neginf=-1e300)

    def _wrapped(self) -> np.ndarray:
        points, space = self._points[:, 0], self._space
        return float(space.high) - (float(space.high) - points) % (2 * np.pi) if space.circular else points

    def _ends(self) -> tuple[float, float]:
        space = self._space
        return (float(space.low), float(space.high)) if space.circular else bulk(self._points[:, 0], self._weights)

    def _line(self) -> np.ndarray:
        low, high = self._ends()
        if self._space.step is not None:
            step = float(self._space.step)
            return np.arange(low, high + step / 2, step * max(1, (high - low) / step // 80))
        margin = 0 if self._space.circular else (high - low) / 8
        return np.linspace(low - margin, high + margin, 800)

    def _on_grid(self) -> tuple[list[float], list[float], np.ndarray]:
        x, y = (
            np.linspace(own.min() - np.ptp(own) / 12, own.max() + np.ptp(own) / 12, _GRID) for own in self._points.T
        )
        return (
            x.tolist(),
            y.tolist(),
            self._log_densities(np.column_stack([part.ravel() for part in np.meshgrid(x, y)])),
        )

    def _scatter(self, codes: np.ndarray, across: tuple[int, int] = (0, 1)) -> tuple[Series, ...]:
        shown = slice(None, None, max(1, len(codes) // MAX_POINTS))
        points, codes = self._points[shown][:, list(across)], codes[shown]
        return tuple(Series("points", name, *points[codes == k].T.tolist(), k) for k, name in enumerate(self.names))  # type: ignore[call-arg]


def _entry_name(fit: Any, variable: str, length: str, place: int) -> str:
    names = fit.axes.columns.get(length, ("", None))[1]
    return str(names[place]) if names and place < len(names) else f"{variable}, entry {place + 1}"
