"""The end of a sheet with data, for classifiers, mixtures and hidden Markov models: a table and figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.classes.notation import ClassNotation
from symgen.derive.classes.plots import Picture
from symgen.derive.likelihood.plots import FIT
from symgen.derive.tables import CRITERIA
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Prose, Step, as_number, line, listing, say
from symgen.runtime.classes.fit import ClassFit
from symgen.runtime.data.alignment import by_row, row_index
from symgen.runtime.errors import SymgenError

MAX_ROWS = 30
MAX_COLUMNS = 5
Blocks = list[Step | Table | Plot]


def classifier_blocks(
    notation: ClassNotation, estimator: Any, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
) -> Blocks:
    arguments = dict(arguments)
    if (labels := arguments.pop("labels", None)) is None:
        raise SymgenError("A classifier's sheet needs the class of each row. Pass labels= with data=.")
    fit, given = estimator.fit(data, labels, values=values, **arguments), _given(notation, values)
    labels = by_row(labels, "the labels", row_index(arguments.get("lengths", data)))
    wrong = fit.predict(data, lengths=arguments.get("lengths"), values=given) != np.ravel(labels)
    words = say(
        "The classifier errs on {} of the {} training {}.",
        str(wrong.sum()),
        str(len(wrong)),
        "sequences" if "lengths" in arguments else "observations",
    )
    if notation.classes.family.normalised and not given:
        words += _error_words(fit)
    codes = np.argmax(np.ravel(labels)[:, None] == fit.classes, axis=1)
    picture = Picture(
        notation.classes.model, fit, data, given, arguments.get("weights"), list(map(str, fit.classes.tolist()))
    )
    plots = [] if "lengths" in arguments else picture.decisions(codes)
    return [*_numbers(notation, fit, picture.names, {}), Step(FIT, "errors", words), *plots]


def mixture_blocks(
    notation: ClassNotation, estimator: Any, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
) -> Blocks:
    fit, given = estimator.fit(data, values=values, **arguments), _given(notation, values)
    picture = Picture(notation.classes.model, fit, data, given, arguments.get("weights"), _numbered("component", fit))
    components = picture.components(fit.proportions, fit.predict(data, values=given))
    return [*_numbers(notation, fit, picture.names, {}), *components, _history(notation, fit)]


def chain_blocks(
    notation: ClassNotation,
    moves: sp.IndexedBase,
    estimator: Any,
    data: Any,
    values: Mapping[str, Any],
    arguments: Mapping[str, Any],
) -> Blocks:
    fit, given = estimator.fit(data, values=values, **arguments), _given(notation, values)
    path = fit.predict(data, lengths=arguments.get("lengths"), values=given)
    picture = Picture(notation.classes.model, fit, data, given, None, _numbered("state", fit))
    transitions = {moves[notation.k, place]: column for place, column in enumerate(fit.transitions.T, 1)}
    probabilities = np.bincount(path, minlength=len(fit.classes)) / len(path)
    return [
        *_numbers(notation, fit, picture.names, transitions),
        *picture.path(path),
        *picture.components(probabilities, path),
        _history(notation, fit),
    ]


def _given(notation: ClassNotation, values: Mapping[str, Any]) -> dict[str, Any]:
    names = [*(v.name for v in notation.classes.model.given), *getattr(notation.classes.family, "limits_and_flags", ())]
    return {name: values[name] for name in names if name in values}


def _numbered(noun: str, fit: ClassFit) -> list[str]:
    return [f"{noun} {k + 1}" for k in range(len(fit.classes))]


def _error_words(fit: Any) -> Prose:
    try:
        error = fit.bayes_error()
    except SymgenError:
        return ()  # The family cannot be drawn from.
    how = (
        say("simulation, with a standard error of {}", sp.Float(f"{error.stderr:.2g}"))
        if error.stderr
        else {"closed form": "its closed form", "exact sum": "an exact sum"}.get(error.method, "quadrature")
    )
    what = "probability of error" if fit.loss is None else "expected loss"
    return say(" Were the fitted densities true, its {} would be {}, by {}.", what, sp.Float(f"{error:.3g}"), how)


def _numbers(notation: ClassNotation, fit: ClassFit, names: list[str], extra: Mapping[sp.Expr, np.ndarray]) -> Blocks:
    """A column for each class, a few to a table, and then what they share."""
    write, classes = notation.write, notation.classes
    by_class = {notation.pi_hat[notation.k]: next(iter(fit.mixing.values())), **extra}
    by_class = {
        name: probabilities.round(9) for name, probabilities in by_class.items()
    }  # EM only nears a probability of zero.
    shared: dict[sp.Expr, Any] = {}
    for variable in classes.model.params:
        hat, value = write.whole(variable.symbol, [variable.symbol]).name, np.asarray(fit.params[variable.name])
        is_shared = variable.name in classes.shared
        for place in np.ndindex(value.shape[not is_shared :]):
            if variable.space.definite and place[0] > place[1]:
                continue
            indices = ([notation.k] if not is_shared else []) + [j + 1 for j in place]
            name = sp.IndexedBase(hat)[*indices] if indices else sp.Symbol(hat)
            (shared if is_shared else by_class)[name] = value[place] if is_shared else value[:, *place]
    facts = [line(write.n, "=", as_number(fit.n)), line(notation.count, "=", len(names))]
    blocks: Blocks = [Step(FIT, "data", say("With {}:", listing(facts)))]
    for first in range(0, len(names), MAX_COLUMNS):
        part = slice(first, first + MAX_COLUMNS)
        rows = [((name,), *((as_number(entry),) for entry in values[part])) for name, values in by_class.items()]
        blocks.append(Table(FIT, (("Quantity",), *((name,) for name in names[part])), _shortened(rows)))
    unfinished = (
        ""
        if getattr(fit, "converged", True)
        else "These are the values after the steps asked for, and not yet a maximum. "
    )
    measures = {"Log-likelihood": fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}
    rows = [((name,), (as_number(value),)) for name, value in shared.items()]
    common = (*_shortened(rows), *(((name,), (as_number(value),)) for name, value in measures.items()))
    return [*blocks, Table(FIT, (("Quantity",), ("Value",)), common), Step(FIT, "criteria", (unfinished + CRITERIA,))]


def _shortened(rows: list[Any]) -> tuple[Any, ...]:
    more = [((f"and {len(rows) - MAX_ROWS} more entries",), *[()] * (len(rows[0]) - 1))] if len(rows) > MAX_ROWS else []
    return (*rows[:MAX_ROWS], *more)


def _history(notation: ClassNotation, fit: Any) -> Plot:
    what = "log-likelihood" + (" plus log-prior" if notation.classes.with_prior else "")
    steps = list(range(len(fit.history)))
    series = (Series("line", "", steps, fit.history.tolist(), 0), Series("points", "", steps, fit.history.tolist(), 0))
    return Plot(FIT, (f"The {what} at each step of the run that is kept.",), "step", what, series)
