"""The end of a sheet with data: the numbers, and the figures that the model's structure calls for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import sparse

from symgen.derive.joint.figures import SECTION, Figures
from symgen.derive.joint.symbols import entry_of, names_of
from symgen.model.nodes import Node
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Prose, Step, as_number, line, listing, say
from symgen.record.tensor_writer import TensorWriter
from symgen.runtime.data.streamed import is_distant
from symgen.runtime.joint.fit import AscentFit, JointFit
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.joint.kernels import JointKernels
from symgen.runtime.joint.sampler import GibbsFit

_MOST_ENTRIES = 10
"""A larger array is left to the figures."""
_MOST_LIKELY, _LEAST_CHANCE = 6, 0.02


def fitted_blocks(
    write: TensorWriter, estimator: Any, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
) -> list[Step | Table | Plot]:
    """`values` are the covariates and constants, and `arguments` the other keywords of `fit`."""
    fit = estimator.fit(data, **values, **arguments)
    stated = {size.name: arguments[size.name] for size in write.joint.sizes if size.name in arguments}
    columns = {} if sparse.issparse(data) else _columns(estimator.kernels, data, {**values, **stated}, arguments)
    opening = setting_of(write, fit)
    figures = Figures(write, fit, columns)
    if isinstance(fit, GibbsFit):
        blocks = _of_draws(write, fit, opening)
    else:
        assert isinstance(fit, AscentFit)
        blocks = _of_ascent(write, fit, opening)
    return [*blocks, *_likeliest_categories(figures), *figures.all()]


def setting_of(write: TensorWriter, fit: JointFit) -> Prose:
    sizes = [
        line(write.size(size), "=", fit.sizes[size.name])
        for size in write.joint.sizes
        if size.name in fit.sizes and size != write.joint.rows
    ]
    numbers = [
        line(sp.Symbol(name), "=", as_number(value)) for name, value in _by_name(fit.known) if not np.ndim(value)
    ]
    setting = say(", with {}", listing([*sizes, *numbers])) if sizes or numbers else ()
    return say("The data have {} observations{}. ", line(write.n, "=", as_number(fit.n)), setting)


def estimates_table(write: TensorWriter, params: Mapping[str, Any]) -> list[Table]:
    nodes = (node for node in write.joint.having("params") if node.name in params)
    return _table(write, {"estimate": rounded}, {node: [params[node.name]] for node in nodes})


def _columns(
    kernels: JointKernels, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """The observations of each variable, unless they are on other machines."""
    reading = {name: arguments[name] for name in ("weights", "lengths", "categories", "missing") if name in arguments}
    rows = observations_of(kernels, data, values, **reading).sample.rows
    return {} if is_distant(rows) else dict(zip(kernels.data, rows.columns, strict=False))


def _by_name(values: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    return [(getattr(key, "name", key), value) for key, value in values.items()]


def said(words: Prose) -> Step:
    return Step(SECTION, "fit", words, detail=Detail.BRIEF)


def rounded(value: float, digits: int = 4) -> sp.Expr:
    return as_number(float(f"{value:.{digits}g}"))


def _table(
    write: TensorWriter, columns: Mapping[str, Callable[[Any], Any]], arrays: Mapping[Node, Sequence[Any]]
) -> list[Table]:
    """A row for each entry of the small arrays, of which a symmetric matrix has one triangle."""
    rows = []
    for node, own in arrays.items():
        for place in np.ndindex(np.shape(own[0])) if np.size(own[0]) <= _MOST_ENTRIES else ():
            if not node.space.definite or place[-2] <= place[-1]:
                cells = ((shown(np.asarray(array)[place]),) for shown, array in zip(columns.values(), own, strict=True))
                rows.append(((entry_of(write, node, place),), *cells))
    return [Table(SECTION, (("unknown",), *((words,) for words in columns)), tuple(rows))] if rows else []


def _tabulated(write: TensorWriter, fit: JointFit) -> list[Node]:
    """The latent variables that are numbers, unless there is one for each of many observations."""
    nodes = (node for node in write.joint.having("latent") if not node.space.categorical)
    return [node for node in nodes if node.plate != write.joint.rows or fit.n <= _MOST_ENTRIES]


def _of_ascent(write: TensorWriter, fit: AscentFit, opening: Prose) -> list[Step | Table]:
    objective = "log-likelihood" if fit.estimator.kernels.kind == "em" else "bound"
    ending = "converges, with" if fit.converged else "has not converged. It stopped with"
    marginals = {node: fit.latent[node.name] for node in _tabulated(write, fit)}
    moments = {node: [own.mean, np.sqrt(own.variance)] for node, own in marginals.items()}
    return [
        said(opening + say(f"The fit {ending} the {objective} at {{}}.", rounded(fit.objective, 6))),
        *estimates_table(write, fit.params),
        *_table(write, dict.fromkeys(["posterior mean", "standard deviation"], rounded), moments),
    ]


def _of_draws(write: TensorWriter, fit: GibbsFit, opening: Prose) -> list[Step | Table]:
    chains, count = next(iter(fit.draws.values())).shape[:2]
    words = opening + say(
        f"The sampler keeps {count} draws from {f'each of {chains} chains' if chains > 1 else 'one chain'}. R-hat is "
        "near 1 where the chains agree, and the ESS is the number of independent draws that would be as precise."
    )
    if unmixed := [write.joint.nodes[name] for name in fit.unmixed]:
        words += say(" The chains have not mixed for {}, so do not rely on these summaries.", names_of(write, unmixed))
    summaries = {}
    for node in _tabulated(write, fit):
        own = fit.latent[node.name]
        ends = np.quantile(own.draws, [0.025, 0.975], axis=(0, 1))
        summaries[node] = [
            own.mean,
            np.sqrt(own.variance),
            *ends,
            fit.rhat[node.name],
            np.round(fit.ess[node.name], -1),
        ]
    columns = dict.fromkeys(["mean", "std. dev.", "2.5%", "97.5%"], partial(rounded, digits=3))
    return [said(words), *_table(write, {**columns, "R-hat": "{:.2f}".format, "ESS": "{:.0f}".format}, summaries)]


def _likeliest_categories(figures: Figures) -> Iterator[Step | Table]:
    """For distributions over the categories of an observed label, such as topics over words."""
    for node in figures.over_categories():
        labels, rows = figures.labels(node, -1), []
        for k, chances in enumerate(figures.value(node)[: 2 * _MOST_ENTRIES]):
            order = np.argsort(-chances.round(3), kind="stable")[:_MOST_LIKELY]
            listed = ", ".join(
                f"{labels[j]} ({chances[j]:.2g})" for j in order if chances[j] >= _LEAST_CHANCE * chances.max()
            )
            rows.append(((entry_of(figures.write, node, (k,)),), (listed,)))
        yield Table(SECTION, (("distribution",), ("its likeliest categories, with their probabilities",)), tuple(rows))
