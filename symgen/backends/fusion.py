"""A family's summaries as one loop for Numba, written from the same table that the NumPy pass runs."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Block
from symgen.runtime.data.summaries import Centre, States

_LANES = 64
"""A single column is folded this wide, so that the loop uses vector instructions without reordering any sum."""
_FACTORS = 16
"""Logarithms are taken afterwards, by NumPy, of products of this many rows."""
_LEAST_KEPT = 1e-2
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Name, ast.Constant, ast.operator, ast.unaryop, ast.Load)


@dataclass(frozen=True)
class Loop:
    source: str
    means: tuple[str, ...]
    covariances: Mapping[str, tuple[int, int]]
    """The places of their two means."""
    log_gaps: Mapping[str, int]
    """The place of the mean of the same term."""


@lru_cache(maxsize=64)
def loop_of(source: str, fingerprint: str) -> Loop | None:
    """For plain means, covariances and mean logarithms of arithmetic terms. NumPy's other functions beat Numba's."""
    for scope in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Module | ast.FunctionDef)):
        functions = {node.name: node for node in scope.body if isinstance(node, ast.FunctionDef)}
        if "derived_summaries" in functions and fingerprint in ast.unparse(functions["derived_kernels"]):
            return _loop(functions["derived_summaries"])
    return None


def _loop(summaries: ast.FunctionDef) -> Loop | None:
    table: Any = summaries.body[-1].value  # type: ignore[attr-defined]
    terms, covariances, log_gaps = {}, {}, {}
    for key, call in zip(table.keys, table.values, strict=True):
        kind = (call.func.id, len(call.args), len(call.keywords))
        if kind == ("Mean", 1, 0) and all(isinstance(node, _ARITHMETIC) for node in ast.walk(call.args[0].body)):
            terms[key.value] = call.args[0]
        elif kind == ("Covariance", 2, 0):
            covariances[key.value] = (list(terms).index(call.args[0].value), list(terms).index(call.args[1].value))
        elif kind == ("Gap", 4, 0) and ast.unparse(call.args[1]) == "np.log":
            log_gaps[key.value] = list(terms).index(call.args[0].value)
        else:
            return None
    if not terms:
        return None
    columns = [argument.arg for argument in next(iter(terms.values())).args.args]
    constants = [argument.arg for argument in summaries.args.args]
    # Generated names never start with an underscore, so these cannot collide with the user's.
    arguments = ["_sums, _totals, _products, _shifts, _codes, _weights", *(f"_{name}_" for name in columns), *constants]
    body = [f"{name} = _{name}_[_i, _j]" for name in columns]
    for m, term in enumerate(terms.values()):
        body += [f"_t{m} = {ast.unparse(term.body)}", f"_d{m} = _t{m} - _shift[{m}, _j]"]
    for g, m in enumerate(log_gaps.values()):
        # A product that has lost digits by underflow stays at zero, so that its logarithm shows it.
        body += [f"_p = _product[{g}, _j] * _t{m}", f"_product[{g}, _j] = _p if _p > 1e-300 else 0.0"]
    products = [f"_d{m}" for m in range(len(terms))] + [f"_d{a} * _d{b}" for a, b in covariances.values()]
    body += [f"_sum[{m}, _j] += _w * {product}" for m, product in enumerate(products)]
    lines = [
        f"def loop({', '.join(arguments)}):",
        f"    for _i in range(len(_{columns[0]}_)):",
        "        _k = _codes[_i] if len(_codes) else 0",
        "        _w = _weights[_i] if len(_weights) else 1.0",
        "        _totals[_k] += _w",
        f"        _sum, _shift, _product = _sums[_k], _shifts[_k], _products[_i // {_FACTORS}]",
        f"        for _j in range(_{columns[0]}_.shape[1]):",
        *(f"            {line}" for line in body),
    ]
    return Loop("\n".join(lines) + "\n", tuple(terms), covariances, log_gaps)


@dataclass(frozen=True)
class FusedSummaries:
    """Sums around one row of each class. Where that row is far from the rest, NumPy's two passes take over."""

    loop: Loop
    compiled: Any
    summaries: Mapping[str, Any]
    constants: Sequence[Any]

    def __call__(
        self, block: Block, codes: np.ndarray | None = None, count: int = 1
    ) -> list[tuple[float, States]] | None:
        shape = block.columns[0].shape[1:]
        if any(
            not isinstance(column, np.ndarray)
            or column.shape[1:] != shape
            or column.dtype != float
            or not column.flags.c_contiguous
            for column in block.columns
        ):
            return None
        if self.loop.log_gaps and (codes is not None or block.weights is not None):
            return None
        firsts = np.zeros(count, np.intp)
        if codes is not None:
            firsts[codes] = np.arange(len(codes))
        rows = [column[firsts] for column in block.columns]
        shifts = np.stack([self.summaries[name].term(*rows).reshape(count, -1) for name in self.loop.means], axis=1)
        columns = [column.reshape(len(block), -1) for column in block.columns]
        folded = 0 if shape or codes is not None or block.weights is not None else len(block) - len(block) % _LANES
        totals, sums = self._run([column[folded:] for column in columns], shifts, codes, block.weights)
        if folded:
            lanes = self._run(
                [column[:folded].reshape(-1, _LANES) for column in columns], shifts.repeat(_LANES, axis=2)
            )
            totals, sums = totals + folded, sums + lanes[1].sum(axis=2, keepdims=True)
        states = [self._states(*own, shape) if own[0] else {} for own in zip(totals, sums, shifts, strict=True)]
        return None if None in states else [(total, own or {}) for total, own in zip(totals, states, strict=True)]

    def _run(
        self, columns: list[np.ndarray], shifts: np.ndarray, codes: Any = None, weights: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        totals, sums = np.zeros(len(shifts)), np.zeros((len(shifts), len(self.summaries), shifts.shape[2]))
        codes, weights = (
            np.empty(0, kind) if part is None else np.ascontiguousarray(part, kind)
            for part, kind in ((codes, np.intp), (weights, float))
        )
        for column in columns:
            column.flags.writeable = False  # These are views. One type of array means one compilation.
        products = np.ones((len(columns[0]) // _FACTORS + 1, len(self.loop.log_gaps), shifts.shape[2]))
        self.compiled(sums, totals, products, shifts, codes, weights, *columns, *map(float, self.constants))
        if self.loop.log_gaps:
            sums[0, -len(self.loop.log_gaps) :] = np.log(products, out=products).sum(axis=0)
        return totals, sums

    def _states(self, total: float, sums: np.ndarray, shifts: np.ndarray, shape: tuple[int, ...]) -> States | None:
        means, shifts = (sums / total).reshape(-1, *shape), shifts.reshape(-1, *shape)
        states: dict[str, Any] = {}
        for name, shift, mean in zip(self.loop.means, shifts, means, strict=False):
            near = shift + mean
            if not np.all(abs(mean) <= 1e2 * abs(near)) and name not in self._spread_known:
                return None
            states[name] = Centre(total, near, mean - (near - shift))
        for (name, (a, b)), square in zip(self.loop.covariances.items(), means[len(shifts) :], strict=False):
            states[name] = square - means[a] * means[b]
            if a == b and not np.all(states[name] > np.maximum(_LEAST_KEPT * square, 1e-280)):
                return None
        for (name, m), mean_log in zip(self.loop.log_gaps.items(), means[len(states) :], strict=True):
            log_mean = np.log(shifts[m] + means[m])
            states[name] = mean_log - log_mean
            if not np.all(-states[name] > _LEAST_KEPT * (1 + abs(log_mean))):
                return None
        return {name: states[name] for name in self.summaries} if np.isfinite(means).all() else None

    @property
    def _spread_known(self) -> set[str]:
        """Means whose variance shows whether their shift was a fair one."""
        return {self.loop.means[a] for a, b in self.loop.covariances.values() if a == b}
