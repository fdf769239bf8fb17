"""Other means in place of those whose digits would cancel against the rest of a log-likelihood."""

from collections.abc import Collection, Iterator

import sympy as sp
from sympy.codegen.cfunctions import log1p

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import Avg, holds, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import collected

Replacement = tuple[Avg, list[sp.Expr]]
"""A mean, and terms that add up to it."""


def without_cancelling(loglik: sp.Expr, parameters: Collection[sp.Expr], signs: Signs) -> sp.Expr:
    means = sorted((mean for mean in loglik.atoms(Avg) if not free_indices(mean)), key=sp.default_sort_key)
    for mean, parts in (*_chords(means, parameters), *_gaps_between_logs(means, parameters, signs)):
        linear, others = sp.sift(sp.Add.make_args(loglik), lambda t, m=mean: m in sp.Mul.make_args(t), binary=True)
        loglik = sp.Add(*others, *(term / mean * part for term in linear for part in parts))
        loglik = collected(loglik, lambda factor: isinstance(factor, Avg)) if isinstance(mean.body, sp.log) else loglik
    return loglik


def _chords(means: list[Avg], parameters: Collection[sp.Expr]) -> Iterator[Replacement]:
    """cos(u - v) is one less half the square of the chord from u to v, which keeps its digits when they are close."""
    for mean in (mean for mean in means if isinstance(mean.body, sp.cos)):
        u, minus_v = (sp.Add(*terms) for terms in sp.sift(sp.Add.make_args(mean.body.args[0]), varies, binary=True))
        if holds(minus_v, parameters) and not holds(u, parameters):
            squares = (sp.cos(u) - sp.cos(minus_v)) ** 2, (sp.sin(u) + sp.sin(minus_v)) ** 2
            yield mean, [sp.S.One, *(-Avg(square) / 2 for square in squares)]


def _gaps_between_logs(means: list[Avg], parameters: Collection[sp.Expr], signs: Signs) -> Iterator[Replacement]:
    """For large u, log u and log(u + c) agree in most of their digits."""
    for mean in (mean for mean in means if isinstance(mean.body, sp.log)):
        shift, u = mean.body.args[0].as_coeff_Add()
        if shift > 0 and Avg(sp.log(u)) in means and not holds(u, parameters) and signs.strictly(u):
            yield Avg(sp.log(u)), [mean, -Avg(log1p(shift / u))]
