"""The arguments of a call, as the arrays that a model's updates take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from symgen.runtime.classes.estimator import read_lengths
from symgen.runtime.data.checks import check_block
from symgen.runtime.data.distinct import are_missing
from symgen.runtime.data.inputs import as_labels, from_arrow, is_pandas, named_columns, split_columns
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Block
from symgen.runtime.data.streamed import is_distant, require_here, total_weight
from symgen.runtime.errors import RowError, SymgenError, number, require
from symgen.runtime.joint.kernels import Derived, JointKernels, State
from symgen.runtime.names import by_declared_name
from symgen.runtime.ranges import CONSTRAINT_SLACK


@dataclass(frozen=True)
class Observations:
    kernels: JointKernels
    """Those for data with gaps, where there are any."""
    sample: Sample
    state: State
    """For data on other machines, it lacks the rows."""


def observations_of(
    kernels: JointKernels,
    data: Any,
    values: Mapping[Any, Any],
    params: Sequence[str] = (),
    weights: Any = None,
    lengths: Any = None,
    categories: Any = None,
    missing: str = "refuse",
) -> Observations:
    """`params` names the parameters whose values are among `values`."""
    require(missing in ("refuse", "latent"), f'missing is {missing!r}. Pass "latent" to integrate gaps out.')
    require(data is not None, "The data is None. Pass a list or an array of observations.")
    require(
        weights is None or not (kernels.is_chain or kernels.kind == "gibbs"),
        f"{'The rows of a chain' if kernels.is_chain else 'The latent variables of a Gibbs sampler'} cannot be "
        "weighted. Repeat the rows instead.",
    )
    require(lengths is None or kernels.is_chain, "lengths= is for a model with previous. Leave it out.")
    table = None
    if sparse.issparse(data) and kernels.sparse:
        table, data = sparse.coo_array(data.tocsr(copy=True)), np.broadcast_to(0.0, data.shape)
        table.sum_duplicates()
    elif sparse.issparse(data):
        data = data.toarray()
    data, unlabelled = _with_labels_filled(kernels, data) if missing == "latent" else (data, {})
    sample = read(kernels, data, weights, values, params, categories)  # type: ignore[arg-type]
    require(len(sample.rows), "There is nothing to fit: the data has no rows. Add data.")
    state = constants_of(kernels, sample, params, len(sample.rows))
    state[kernels.size_keys[kernels.rows]] = total_weight(sample.rows)
    require(state[kernels.size_keys[kernels.rows]] > 0, "Every weight is zero. Give some rows a positive weight.")
    if is_distant(sample.rows) and kernels.quadratic is not None and missing == "refuse":
        sample.rows.reduce(partial(_check_rows, kernels, sample), np.add)
        return Observations(kernels, sample, state)
    require_here(sample.rows, "This model's statistics cannot be merged across partitions")
    names, rows = kernels.data + kernels.given, sample.rows
    columns = [
        c[:] if kernels.variables[name].categories else np.asarray(c, float)
        for name, c in zip(names, rows.columns, strict=True)
    ]
    state["weights"] = None if rows.weights is None else np.asarray(rows.weights, float)
    if rows.weights is not None and not state["weights"].all():  # Such a row may hold anything.
        unused, first = state["weights"] == 0, int(np.argmax(state["weights"] > 0))
        if table is None:
            columns = [np.where(unused.reshape(-1, *[1] * (c.ndim - 1)), c[first], c) for c in columns]
    if missing == "latent":
        kernels, columns = _with_gaps(kernels, columns, unlabelled, state)
    if table is None:
        _check_rows(kernels, sample, Block(columns, None, len(rows), 0, None))
    state |= {kernels.variables[name].key: column for name, column in zip(names, columns, strict=True)}
    state |= sequences_of(read_lengths(lengths, rows)) if kernels.is_chain else {}
    if kernels.sparse:
        table = sparse.coo_array(state[kernels.variables[kernels.sparse].key]) if table is None else table
        state |= cells_of(kernels, table, state)
    require_margins(kernels.margins, state)
    return Observations(kernels, sample, state)


def constants_of(kernels: JointKernels, sample: Sample, params: Sequence[str], count: int) -> State:
    keys = [kernels.variables[name].key for name in (*params, *kernels.known)]
    keys += [kernels.size_keys[name] for name in kernels.sizes]
    state = dict(zip(keys, (*sample.params, *sample.constants), strict=True))
    for name in kernels.sizes:
        require(state[kernels.size_keys[name]] > 0, f"The size {name} must be a whole number from 1 up.")
    for name in (name for name in (*params, *kernels.known) if kernels.variables[name].allowed.simplex):
        whole = state[kernels.variables[name].key].sum(axis=-1, keepdims=True)
        require(np.all(abs(whole - 1) < CONSTRAINT_SLACK), f"{name} is on a Simplex, so it must sum to one.")
        state[kernels.variables[name].key] = state[kernels.variables[name].key] / whole
    counts = {"row_count": count, kernels.size_keys[kernels.rows]: count}
    return state | counts | {"weights": None, "filtered": False, "batch": ()}


def sequences_of(lengths: np.ndarray) -> State:
    first = np.zeros(lengths.sum())
    first[np.cumsum(lengths) - lengths] = 1
    return {"first": first, "later": 1 - first, "earlier": np.arange(len(first)) - (first == 0)}


def require_margins(margins: Derived | None, state: State) -> None:
    for words, margin in (margins(**state) if margins else {}).items():
        if (fails := ~(np.asarray(margin) >= -1e-9)).any():
            if fails.shape[:1] == (state["row_count"],):
                raise RowError(_first_row(fails), f"{words.strip()}, which fails. Correct or drop that row.")
            raise SymgenError(f"{words.strip()}, which fails. Change that value.")


def _check_rows(kernels: JointKernels, sample: Sample, block: Block) -> int:
    names = kernels.data + kernels.given
    try:
        check_block(kernels, sample, block, [kernels.variables[name].allowed for name in names], names)  # type: ignore[arg-type]
    except RowError as error:
        if "a missing value" in error.problem and error.problem.split()[0] in kernels.data:
            raise RowError(error.row, error.problem[:-1] + ', or pass missing="latent".') from None
        raise
    for name, column in zip(names, block.columns, strict=True):
        if kernels.variables[name].allowed.simplex and (off := abs(column.sum(axis=-1) - 1) > CONSTRAINT_SLACK).any():
            raise RowError(block.row(_first_row(off)), f"{name} does not sum to one. Correct or drop that row.")
    return len(block)


def cells_of(kernels: JointKernels, table: Any, state: State) -> State:
    own, counts = kernels.variables[kernels.sparse or ""], table.data.astype(float)
    if not (inside := own.allowed.contains(counts)).all():
        k = int(np.argmin(inside))
        raise RowError(
            int(table.row[k]),
            f"{kernels.sparse} is {number(counts[k])} in column {table.col[k]}: outside its support, {own.allowed}. "
            "Correct or drop that row.",
        )
    places = {
        "cell_rows": table.row.astype(np.intp),
        "cell_columns": table.col.astype(np.intp),
        "cell_count": len(counts),
    }
    return places | {
        own.key: counts,
        "weights": np.ones(state["row_count"]) if state["weights"] is None else state["weights"],
    }


def _with_labels_filled(kernels: JointKernels, data: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """With a label that was seen in place of each missing one, and where those are."""
    if not (labels := [name for name in kernels.data if kernels.variables[name].categories]):
        return data, {}
    table = by_declared_name(kernels.layouts, named_columns(data := from_arrow(data)))
    if not table.keys() >= set(kernels.data):
        table = split_columns(data, kernels.data, False)
    gaps = {name: are_missing(as_labels(table[name], name)) for name in labels}
    for name, absent in gaps.items():
        own = as_labels(table[name], name)
        seen = own[np.argmin(absent)]
        table[name] = table[name].fillna(seen) if is_pandas(table[name]) else np.where(absent, seen, own)
    return table, gaps


def _with_gaps(
    kernels: JointKernels, columns: list[np.ndarray], unlabelled: Mapping[str, np.ndarray], state: State
) -> tuple[JointKernels, list[np.ndarray]]:
    """Put the masks in the state, and a harmless value in each gap."""
    gaps = {name: unlabelled.get(name, np.isnan(column)) for name, column in zip(kernels.data, columns, strict=False)}
    if not (named := [name for name, absent in gaps.items() if absent.any()]):
        return kernels, columns
    if kernels.with_gaps is None:
        raise RowError(
            _first_row(gaps[named[0]]),
            f"{named[0]} is missing, and with gaps in its data this model has no closed updates. Drop that row, or use "
            "sg.gibbs.",
        )
    kernels, columns = kernels.with_gaps(), list(columns)
    for k, (name, absent) in enumerate(gaps.items()):
        require(not absent.all(), f"Every value of {name} is missing. Add data.")
        left = absent
        if name in kernels.seen:
            key, rank = kernels.seen[name]
            whole = absent.all(axis=tuple(range(rank, absent.ndim)), keepdims=True)
            state[key], left = 1.0 - whole.reshape(absent.shape[:rank]), absent & ~whole
        if name in kernels.imputed:
            state[kernels.imputed[name][0]] = 1.0 * left
        elif left.any():
            raise RowError(_first_row(left), _why_not_integrated(name, name in kernels.seen))
        columns[k] = np.where(absent, _filling(columns[k], absent, name in kernels.imputed), columns[k])
    return kernels, columns


def _filling(column: np.ndarray, absent: np.ndarray, is_real: bool) -> np.ndarray:
    """Each entry's mean, from which a latent value starts, or else a value that it was seen to have."""
    if is_real:
        return np.where(absent, 0, column).sum(axis=0) / np.maximum((~absent).sum(axis=0), 1)
    first = np.take_along_axis(column, np.argmin(absent, axis=0)[None], 0)
    return np.where(np.isnan(first), column[~absent][0], first)


def _first_row(flags: np.ndarray) -> int:
    return int(np.argwhere(flags)[0, 0])


def _why_not_integrated(name: str, is_partial: bool) -> str:
    if is_partial:
        return (
            f"only part of {name} is missing. Its family draws it as a whole, and symgen finds no way to integrate "
            f"single entries out. Mark the whole row as missing, or draw {name} from a family of one number."
        )
    return (
        f"{name} is missing, other draws depend on it, and symgen finds no way to integrate it out. Drop that row, or "
        f"make {name} a noisy view of a latent variable."
    )


def latent_value(kernels: JointKernels, name: str, value: Any, state: State, place: str = "") -> Any:
    """A label is its position, from 0. `place` opens a refusal."""
    own, shape = kernels.variables[name], kernels.shape_of(name, state)
    try:
        value, allowed = np.broadcast_to(np.asarray(value, float), shape), own.allowed
    except ValueError:
        raise SymgenError(f"{place}{name} must be numbers of the shape {shape}.") from None
    if own.categories:
        allowed = allowed._replace(low=0, high=kernels.length_of(own.categories, state) - 1, ends="[]")
    require(np.all(allowed.contains(value)), f"{place}{name} is outside its space, {allowed}. Pass a value inside it.")
    require(not allowed.simplex or np.allclose(value.sum(axis=-1), 1), f"{place}{name} must sum to one.")
    return value.astype(np.intp)[()] if own.categories else value[()]
