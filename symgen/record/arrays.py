"""The arrays that a derivation for a model of several variables brings in: their names, and what they mean."""

from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

import sympy as sp

from symgen.algebra.indexed import Entry
from symgen.algebra.tensors import Symmetric
from symgen.model.joint import Joint

ABSCISSAS = sp.Symbol("#abscissas", positive=True)
"""How many points a quadrature rule has."""


class Moment(NamedTuple):
    """What an array holds: a mean, variance, covariance, probability or entropy, or a rule's points or weights."""

    kind: str
    of: Sequence[sp.Expr]
    given: Sequence[tuple[sp.Expr, sp.Expr]] = ()
    """The labels that it is conditional on, each after the index that is its value."""


class ArrayNames:
    """Names the arrays that a derivation brings in. None collides with the user's, or with another."""

    def __init__(self, joint: Joint) -> None:
        self.taken = {*joint.nodes, *map(str, joint.sizes)}
        self.typical: dict[sp.Symbol, sp.Expr] = {node.symbol: node.entry for node in joint.nodes.values()}
        self.moments: dict[sp.Symbol, Moment] = {}

    def new(
        self,
        wish: str,
        indices: Sequence[sp.Expr],
        moment: Moment | None = None,
        positive: bool = False,
        symmetric: bool = False,
    ) -> sp.Expr:
        name = next(name for name in chain([wish], (f"{wish}{k}" for k in count(2))) if name not in self.taken)
        self.taken.add(name)
        symbol = sp.Symbol(name, real=True, positive=(positive and not symmetric) or None)
        self.typical[symbol] = (Symmetric if symmetric else Entry)(symbol, *indices)
        self.moments |= {symbol: moment} if moment else {}
        return self.typical[symbol]
