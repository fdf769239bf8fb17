"""A product of entries as a product of matrices: follow each index from one factor to the next."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from symgen.algebra.indexed import Index
from symgen.record.pieces import matrix_product


class NoMatrixForm(Exception):
    """Some index does not join exactly two factors."""


class Link(NamedTuple):
    """A written vector or matrix, with the index along each of its axes."""

    matrix: sp.Expr
    indices: tuple[Index, ...]
    is_symmetric: bool = False
    is_reciprocal: bool = False
    """Whether it is a vector whose entries divide."""


def chained(links: Sequence[Link], free: Sequence[Index]) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The numbers that closed chains make, and in order the matrices of the chain that ends in the free indices."""
    left = [link for link in links if not link.is_reciprocal]
    diagonals = [link for link in links if link.is_reciprocal]
    for index in {index for link in links for index in link.indices}:
        own = [link for link in left if index in link.indices]
        vectors = [link for link in own if len(link.indices) == 1]
        if len(own) + (index in free) == 3 and len(vectors) == 1:
            left.remove(vectors[0])
            diagonals += vectors
    counts = Counter([*free, *(index for link in left for index in link.indices)])
    if set(counts.values()) - {2} or any(link.indices[0] not in counts for link in diagonals):
        raise NoMatrixForm

    def walk(index: Index | None, backwards: bool = False) -> list[sp.Expr]:
        found = []
        while index is not None:
            for vector in [link for link in diagonals if link.indices == (index,)]:
                diagonals.remove(vector)
                diagonal = sp.DiagMatrix(vector.matrix)
                found.append(sp.Inverse(diagonal) if vector.is_reciprocal else diagonal)
            if (link := next((link for link in left if index in link.indices), None)) is None:
                break
            left.remove(link)
            is_forward = link.indices[0] == index
            found.append(link.matrix if is_forward != backwards or link.is_symmetric else sp.Transpose(link.matrix))
            index = link.indices[1 if is_forward else 0] if link.indices[1:] else None
        return found[::-1] if backwards else found

    main = walk(free[0]) if free else []
    if free[1:] and any(free[1] in link.indices for link in left):
        main += walk(free[1], backwards=True)
    numbers = []
    while left:
        if vector := next((link for link in left if len(link.indices) == 1), None):
            left.remove(vector)
            closed = [sp.Transpose(vector.matrix), *walk(vector.indices[0])]
        else:
            closed = walk(min(left, key=lambda link: link.is_symmetric).indices[0])
        numbers.append(sp.Trace(matrix_product(*_without_identities(closed))))
    return numbers, _without_identities(main)


def _without_identities(matrices: list[sp.Expr]) -> list[sp.Expr]:
    return [matrix for matrix in matrices if not isinstance(matrix, sp.Identity)] or matrices[:1]
