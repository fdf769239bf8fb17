"""Block matrices, multiplied out. It works on SymPy's own matrices, in two blocks a side."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import sympy as sp

from symgen.runtime.errors import SymgenError

Block = list[sp.MatrixExpr]
"""Its terms. A zero block has none."""
Grid = list[list[Block]]


class Inversion(NamedTuple):
    matrix: sp.MatrixExpr
    inverse: sp.BlockMatrix
    complement: sp.MatrixSymbol
    meaning: sp.MatrixExpr


class BlockRules:
    """Each side splits into the `sizes`. An inverse goes through the Schur complement in the place `kept`."""

    def __init__(self, sizes: Sequence[sp.Expr], kept: int, fresh: Callable[[], str]) -> None:
        self._sizes, self._kept, self._other, self._fresh = sizes, kept, 1 - kept, fresh
        self._inverted: dict[sp.MatrixExpr, tuple[Grid, Inversion]] = {}
        self.determinants: dict[sp.Expr, sp.Expr] = {}

    @property
    def inversions(self) -> list[Inversion]:
        return [inversion for _, inversion in self._inverted.values()]

    def expanded(self, expr: sp.Expr) -> sp.Expr:
        """A number, with no block matrix left in it."""
        # A determinant is taken by the complement that the inverse has named.
        for inverse in sorted(expr.atoms(sp.Inverse), key=sp.default_sort_key):
            self._grid(inverse)
        return self._scalar(expr)

    def _scalar(self, expr: sp.Basic) -> sp.Expr:
        if not expr.has(sp.BlockMatrix):
            return expr
        if isinstance(expr, sp.Trace):
            return sp.Add(*(sp.Trace(term) for k, row in enumerate(self._grid(expr.arg)) for term in row[k]))
        if isinstance(expr, sp.Determinant):
            return self._determinant(expr.arg)
        if any(isinstance(arg, sp.MatrixExpr) for arg in expr.args):
            raise _unsupported(expr)
        return expr.func(*map(self._scalar, expr.args))

    def _grid(self, matrix: sp.MatrixExpr) -> Grid:
        if isinstance(matrix, sp.BlockMatrix):
            rows = matrix.blocks.tolist()
            if max(matrix.blockshape) > 2 or any(b.has(sp.BlockMatrix) for row in rows for b in row):
                raise _unsupported(matrix)
            return [[[] if block.is_ZeroMatrix else [block] for block in row] for row in rows]
        if isinstance(matrix, sp.Identity) and matrix.rows == sum(self._sizes):
            return [[[sp.Identity(self._sizes[0])], []], [[], [sp.Identity(self._sizes[1])]]]
        if isinstance(matrix, sp.MatMul):
            scalar, factors = matrix.as_coeff_matrices()
            grid = reduce(_times, map(self._grid, factors))
            return [[[_product(self._scalar(scalar), term) for term in block] for block in row] for row in grid]
        if isinstance(matrix, sp.Transpose):
            return [[list(map(_turned, block)) for block in row] for row in zip(*self._grid(matrix.arg), strict=True)]
        if isinstance(matrix, sp.MatAdd):
            return self._sum(matrix)
        if isinstance(matrix, sp.Inverse):
            return self._inverse(matrix.arg)
        if matrix.has(sp.BlockMatrix):
            raise _unsupported(matrix)
        return [[[matrix]]]

    def _sum(self, matrix: sp.MatAdd) -> Grid:
        """Each block stays one bracket, such as (x - mu)."""
        grids = [self._grid(term) for term in matrix.args]
        if len({(len(grid), len(grid[0])) for grid in grids}) > 1:
            raise _unsupported(matrix)
        blocks: Grid = [[sum(parts, []) for parts in zip(*rows, strict=True)] for rows in zip(*grids, strict=True)]
        return [[[sp.MatAdd(*block)] if block[1:] else block for block in row] for row in blocks]

    def _inverse(self, matrix: sp.MatrixExpr) -> Grid:
        """Of [[A, B], [C, D]], with S = D - C A^-1 B: [[A^-1 + A^-1 B S^-1 C A^-1, -A^-1 B S^-1], [..., S^-1]]."""
        grid, j, k = self._grid(matrix), self._other, self._kept
        if len(grid) == 1:
            return [[[sp.Inverse(_whole(grid[0][0]))]]]
        if matrix not in self._inverted:
            name = sp.MatrixSymbol(self._fresh(), self._sizes[k], self._sizes[k])
            first, last = sp.Inverse(_whole(grid[j][j])), sp.Inverse(name)
            above, below = ([_whole(block)] if block else [] for block in (grid[j][k], grid[k][j]))
            found = {
                (j, j): [first, *(_product(first, b, last, c, first) for b in above for c in below)],
                (j, k): [_product(-1, first, b, last) for b in above],
                (k, j): [_product(-1, last, c, first) for c in below],
                (k, k): [last],
            }
            inverse = [[found[row, column] for column in (0, 1)] for row in (0, 1)]
            shown = self._shown(inverse)
            self._inverted[matrix] = inverse, Inversion(self._shown(grid), shown, name, _complement(grid, k))
        return self._inverted[matrix][0]

    def _determinant(self, matrix: sp.MatrixExpr) -> sp.Expr:
        """That of one block on the diagonal, times that of its Schur complement."""
        if isinstance(matrix, sp.Inverse):
            return 1 / self._determinant(matrix.arg)
        if isinstance(matrix, sp.MatMul) and len((parts := matrix.as_coeff_matrices())[1]) == 1:
            return parts[0] ** matrix.rows * self._determinant(parts[1][0])
        grid, j, k = self._grid(matrix), self._other, self._kept
        if len(grid) == 1:
            return sp.Determinant(_whole(grid[0][0]))
        if matrix in self._inverted:
            block, complement = _whole(grid[j][j]), self._inverted[matrix][1].complement
        else:
            block, complement = _whole(grid[k][k]), _complement(grid, j)
        value = self.determinants[sp.Determinant(self._shown(grid))] = sp.Determinant(block) * sp.Determinant(
            complement
        )
        return value

    def _shown(self, grid: Grid) -> sp.BlockMatrix:
        return sp.BlockMatrix(
            [
                [_whole(block) if block else sp.ZeroMatrix(m, n) for block, n in zip(row, self._sizes, strict=True)]
                for row, m in zip(grid, self._sizes, strict=True)
            ]
        )


def _complement(grid: Grid, k: int) -> sp.MatrixExpr:
    j = 1 - k
    if not (grid[k][j] and grid[j][k]):
        return _whole(grid[k][k])
    return _whole([*grid[k][k], _product(-1, _whole(grid[k][j]), sp.Inverse(_whole(grid[j][j])), _whole(grid[j][k]))])


def _times(left: Grid, right: Grid) -> Grid:
    if len(left[0]) != len(right):
        raise SymgenError(
            "The density multiplies a block matrix by one that is not split in the same way. Write both as block "
            "matrices."
        )
    columns = list(zip(*right, strict=True))
    return [
        [[_product(a, b) for first, second in zip(row, c, strict=True) for a in first for b in second] for c in columns]
        for row in left
    ]


def _product(*factors: sp.Expr | int) -> sp.MatrixExpr:
    flat = [part for factor in factors for part in (factor.args if isinstance(factor, sp.MatMul) else [factor])]
    matrices, scalars = sp.sift(flat, lambda part: isinstance(part, sp.MatrixExpr), binary=True)
    parts = [scalar for scalar in [sp.Mul(*scalars)] if scalar != 1] + matrices
    return sp.MatMul(*parts) if parts[1:] else parts[0]


def _turned(term: sp.MatrixExpr) -> sp.MatrixExpr:
    return term.arg if isinstance(term, sp.Transpose) else sp.Transpose(term)


def _whole(block: Block) -> sp.MatrixExpr:
    return sp.MatAdd(*block) if block[1:] else block[0]


def _unsupported(expr: sp.Basic) -> SymgenError:
    return SymgenError(
        f"symgen cannot multiply out the blocks of {' '.join(str(expr).split())}. Use two blocks a side, in sums, "
        "products, transposes, inverses, sp.Trace and sp.det."
    )
