"""The end of a risk's sheet with data: the estimates, and the predictor with its margins and support vectors."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from symgen.derive.joint.figures import SECTION
from symgen.derive.joint.fitted import estimates_table, rounded, said, setting_of
from symgen.record.sheet import Field, Plot, Series, Table
from symgen.record.steps import Step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.joint.kernels import State
from symgen.runtime.risk.fit import RiskFit

_GRID, _MOST_POINTS = 120, 1500


def risk_blocks(write: TensorWriter, fit: RiskFit, seen: State) -> list[Step | Table | Plot]:
    is_likelihood = fit.estimator.kernels.kind == "likelihood"
    words = say(
        "The log-likelihood is {}." if is_likelihood else "The objective is {}.",
        rounded(-fit.objective if is_likelihood else fit.objective, 6),
    )
    if fit.updates is not None:
        words += (f" There were {fit.updates} updates, and the last pass made {'none' if fit.converged else 'some'}.",)
    elif fit.gap is not None and fit.multipliers:
        words += say(
            " The duality gap is below {}.", rounded(10 ** np.ceil(np.log10(max(fit.gap, 1e-6 * fit.objective, 1e-6))))
        )
    if 0 < len(fit.support) < seen["row_count"] and fit.estimator.kernels.feature_size:
        words += (f" There are {len(fit.support)} support vectors.",)
    return [said((*setting_of(write, fit), *words)), *estimates_table(write, fit.params), *_figures(fit, seen)]


def _figures(fit: RiskFit, seen: State) -> Iterator[Plot]:
    kernels = fit.estimator.kernels
    (name, *others), variables = kernels.data, kernels.variables
    if others or not (kernels.predictor and kernels.given) or seen[variables[name].key].ndim > 1 or fit.categories:
        return
    y, columns = seen[variables[name].key], {own: seen[variables[own].key] for own in kernels.given}
    table = np.column_stack(list(columns.values()))
    labels = [f"{own}[{k + 1}]" if v.ndim > 1 else own for own, v in columns.items() for k in range(v[0].size)]
    moving, shown = np.flatnonzero(np.ptp(table, axis=0)).tolist(), np.arange(len(y)) < _MOST_POINTS

    def predicted(*coordinates: Any) -> np.ndarray:
        (rows := np.tile(table[0], (coordinates[0].size, 1)))[:, moving] = np.column_stack(
            [*map(np.ravel, coordinates)]
        )
        parts = np.split(rows, np.cumsum([own[0].size for own in columns.values()]), axis=1)
        return fit.predict(
            **{k: part.reshape(-1, *v.shape[1:]) for (k, v), part in zip(columns.items(), parts, strict=False)}
        )

    def span(k: int) -> np.ndarray:
        low, high = table[:, k].min(), table[:, k].max()
        return np.linspace(low - (high - low) / 20, high + (high - low) / 20, _GRID)

    def points(x: np.ndarray, ordinate: np.ndarray, classes: Any) -> list[Series]:
        groups = [(f"{name} = {value:g}", y == value) for value in classes] or [("", shown)]
        found = [
            Series("points", words, x[own & shown].tolist(), ordinate[own & shown].tolist(), k)
            for k, (words, own) in enumerate(groups)
        ]
        support = fit.support[fit.support < _MOST_POINTS]
        is_few = 0 < len(fit.support) < len(y)
        return found + (
            [Series("rings", "support vectors", x[support].tolist(), ordinate[support].tolist(), -1)] if is_few else []
        )

    classes = np.unique(y) if variables[name].allowed.step and len(np.unique(y)) == 2 else ()
    if len(classes) and len(moving) == 2:
        across, up = map(span, moving)
        values = predicted(*np.meshgrid(across, up)).reshape(_GRID, _GRID)
        levels = (0, -1, 1) if _rests_on_margins(fit, columns) else (0,)
        fields = tuple(
            Field(across.tolist(), up.tolist(), (values - level).tolist(), int(level >= 0), not level)
            for level in levels
        )
        caption = "The predictor is positive in the tinted region." + (
            " On the margins its size is one." if fields[1:] else ""
        )
        series = tuple(points(table[:, moving[0]], table[:, moving[1]], classes))
        yield Plot(SECTION, (caption,), labels[moving[0]], labels[moving[1]], series, fields=fields)
    elif len(moving) == 1:
        curve = Series("line", "predictor", (across := span(moving[0])).tolist(), predicted(across).tolist(), 1)
        yield Plot(
            SECTION,
            ("The data and the predictor.",),
            labels[moving[0]],
            name,
            (*points(table[:, moving[0]], y, ()), curve),
        )
    else:
        yield Plot(
            SECTION,
            ("The data against the predictor.",),
            "predictor",
            name,
            tuple(points(fit.predict(**columns), y, ())),
        )


def _rests_on_margins(fit: RiskFit, columns: State) -> bool:
    """Whether the predictor is 1 or -1 at some support vector."""
    rows = {name: own[fit.support] for name, own in columns.items()}
    return bool(len(fit.support) and np.any(abs(abs(fit.predict(**rows)) - 1) < 1e-6))
