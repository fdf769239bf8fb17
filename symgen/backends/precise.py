"""Run a generated function again on balls, with more bits each time, until its results are sure."""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from mpmath.libmp import NoConvergence

from symgen.backends.ball_functions import OF_ARRAYS, OF_NUMBERS, constant
from symgen.backends.balls import Ball
from symgen.runtime.data.passes import Backend
from symgen.runtime.data.rows import Block, Grouped
from symgen.runtime.numerics.accuracy import TrackedRows

_PRECISIONS = (256, 1024, 4096)
_STEPS = (1, -1 / 4, 1 / 16, -1 / 64)
"""To a limit, from both sides. They differ in length, or a function that is even would seem to have settled."""


class PreciseBackend(Backend):
    def precise_rows(self, function: Callable[..., Any], columns: Sequence[Any], arguments: Sequence[Any]) -> Any:
        def evaluate(bits: int, step: float, wanted: np.ndarray) -> np.ndarray:
            inputs = [*(column[wanted] for column in columns), *arguments]
            found = _on_balls(function, bits)(*_near(inputs, bits, step, _fixed(function, columns)))
            return found + _balls(np.zeros(len(wanted)), bits)

        return _settled(evaluate, len(columns[0]))

    def precise_results(self, function: Callable[..., Any], rows: Any, arguments: Any, like: Sequence[Any]) -> Any:
        def evaluate(bits: int, step: float, wanted: np.ndarray) -> np.ndarray:
            kind, (positional, exact) = partial(_balls, bits=bits), arguments
            inputs = [*([] if rows is None else [_BallRows(rows, kind)]), *_near(positional, bits, step, 0)]
            found = _on_balls(function, bits)(*inputs, **{name: kind(value) for name, value in exact.items()})
            shaped = (np.broadcast_to(part, np.shape(own)) for part, own in zip(found, like, strict=True))
            return np.concatenate([_balls(part.ravel(), bits) for part in shaped])[wanted]

        ends = np.cumsum([np.size(part) for part in like])
        parts = np.split(_settled(evaluate, ends[-1]), ends[:-1])
        return [part.reshape(np.shape(own)) for part, own in zip(parts, like, strict=True)]


def _settled(evaluate: Callable[[int, float, np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """Where a formula is undefined, as at 0/0, it takes the value on which all its close neighbours agree."""
    values, wanted = np.full(count, np.nan), np.arange(count)
    try:
        for bits in _PRECISIONS:
            balls = evaluate(bits, 0, wanted)
            values[wanted] = _floats(balls)
            if len(singular := wanted[np.isnan(balls.astype(float))]):
                near = np.array([evaluate(bits, step * 2.0 ** -(bits // 5), singular) for step in _STEPS])
                is_outside = np.vectorize(lambda ball: ball.is_undefined)(near)
                found = np.ma.array(_floats(near), mask=is_outside)
                high, low = found.max(axis=0).filled(np.nan), found.min(axis=0).filled(np.nan)
                agree = (high == low) | (high - low < 1e-12 * np.maximum(1, np.minimum(abs(low), abs(high))))
                values[singular] = np.where(agree & (found.count(axis=0) > 1), low, np.nan)
                wanted = np.setdiff1d(wanted, singular[is_outside.all(axis=0)])
            if not len(wanted := wanted[np.isnan(values[wanted])]):
                break
    except (NoConvergence, NotImplementedError, OverflowError):
        pass
    return values


def _floats(balls: np.ndarray) -> np.ndarray:
    return np.array([float(ball) if ball.is_accurate else np.nan for ball in balls.flat]).reshape(balls.shape)


def _balls(numbers: Any, bits: int) -> Any:
    return np.frompyfunc(partial(Ball.of, bits=bits), 1, 1)(numbers)


def _fixed(function: Callable[..., Any], columns: Sequence[Any]) -> int:
    """A limit leaves the columns alone where a test for equality may pick a row's formula."""
    return len(columns) if any(isinstance(node, ast.Eq | ast.NotEq) for node in ast.walk(_tree(function))) else 0


def _near(inputs: Sequence[Any], bits: int, step: float, fixed: int) -> Iterator[Any]:
    """All but the first `fixed` are moved, each by its own multiple of the step. Sizes and labels stay whole."""
    for k, part in enumerate(inputs):
        if np.result_type(part).kind != "f":
            yield part
        elif step and k >= fixed:
            yield _balls(part, bits) + _balls(step * np.log(k + 2) * np.where(part == 0, 1, part), bits)
        else:
            yield _balls(part, bits)


class _BallRows(TrackedRows):
    @staticmethod
    def _sums(terms: Callable[..., Sequence[Any]], kind: Callable[[Any], Any], block: Block) -> list[Any]:
        columns = [kind(column) if column.dtype.kind == "f" else column for column in block.columns]
        weights = kind(np.ones(len(block)) if block.weights is None else block.weights)
        precise = Block(columns, weights, weights.sum(), block.start, block.kept)

        def total(term: Any) -> Any:
            if not isinstance(term, Grouped):
                return precise.sum(term)
            sums = kind(np.zeros(term.sizes + np.shape(term.values)[1:]))
            np.add.at(sums, term.codes, (np.transpose(term.values) * weights).T)
            return sums

        return [precise.total, *map(total, terms(*columns))]


def _tree(function: Callable[..., Any]) -> ast.FunctionDef:
    source = function.__globals__.get("__source__") or vars(function)["__source__"]  # The second, on a Dask worker.
    return _definition(source, function.__code__.co_firstlineno)


@lru_cache(maxsize=32)
def _definition(source: str, line: int) -> ast.FunctionDef:
    (found,) = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.FunctionDef) and n.lineno == line)
    return ast.fix_missing_locations(_WithBalls().visit(found))


class _WithBalls(ast.NodeTransformer):
    """Constants such as 0.1 and 1/3 get all their digits. A threshold stays the float that the data are set beside."""

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _as_ball(ast.Constant(repr(node.value))) if isinstance(node.value, float) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        left, right = self.visit(node.left), self.visit(node.right)
        return ast.BinOp(_as_ball(left) if isinstance(node.op, ast.Div) else left, node.op, right)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        sides = [
            self.visit(side) if any(isinstance(part, ast.Name) for part in ast.walk(side)) else side
            for side in (node.left, *node.comparators)
        ]
        return ast.Compare(sides[0], node.ops, sides[1:])


def _as_ball(node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("__ball__", ast.Load()), [node], [])


def _entry_by_entry(name: str, bits: int, *args: Any) -> Any:
    return np.frompyfunc(OF_NUMBERS[name], len(args), 1)(*(_balls(arg, bits) for arg in args))


class _Library:
    """Stands for `np`, `np.linalg` and `special`."""

    def __init__(self, bits: int) -> None:
        self._bits = bits

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in OF_NUMBERS:
            return partial(_entry_by_entry, name, self._bits)
        if name in ("pi", "e"):
            return constant(name, self._bits)
        return self if name == "linalg" else OF_ARRAYS.get(name) or getattr(np, name)


@lru_cache(maxsize=32)
def _on_balls(function: Callable[..., Any], bits: int) -> Callable[..., Any]:
    library, scope = _Library(bits), dict(function.__globals__)
    scope |= {name: getattr(library, name) for name in scope.keys() & {*OF_NUMBERS, *OF_ARRAYS}}
    scope |= {"np": library, "special": library, "__ball__": partial(_balls, bits=bits)}
    exec(compile(ast.Module([_tree(function)], []), "<symgen>", "exec"), scope)
    return scope[function.__name__]
