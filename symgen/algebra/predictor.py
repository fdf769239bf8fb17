"""Parameters that act only through one linear predictor, as in a generalised linear model."""

from collections.abc import Collection
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, Over
from symgen.algebra.matrices import Mat, Tr
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import bottom_up, holds, outermost, size, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import multiplied_out, tidy

ETA = sp.Dummy("eta", real=True)


@dataclass(frozen=True)
class Predictor:
    combination: sp.Expr
    """Linear in the parameters, with covariates for coefficients."""
    parameters: tuple[sp.Expr, ...]
    log_density: sp.Expr
    """In ETA."""


def predictor_of(log_density: sp.Expr, unknowns: Collection[sp.Expr]) -> Predictor | None:
    """The combination that takes in the most unknowns."""
    pieces = {
        piece: sp.Dummy(real=True) for piece in outermost(log_density, (Tr, Over, Entry)) if _is_linear(piece, unknowns)
    }
    masked = log_density.xreplace(pieces)
    coordinates = [*pieces.values(), *(u for u in unknowns if u.is_Symbol)]
    combinations = [*pieces.values()]
    for node in (node for node in sp.preorder_traversal(masked) if node.is_Add or node.is_Mul):
        terms = [
            t for t in sp.Add.make_args(node) if sum(t.has(c) for c in coordinates) == 1 and _is_linear(t, coordinates)
        ]
        combinations += [sp.Add(*terms), -sp.Add(*terms)] if terms else []
    for combination in sorted(
        combinations,
        key=lambda c: (
            -sum(c.has(u) for u in coordinates),
            sum(t.could_extract_minus_sign() for t in sp.Add.make_args(c)),
            size(c),
        ),
    ):
        first = next(c for c in coordinates if combination.has(c))
        slope = derivative(combination, first)
        solved = (ETA - combination.xreplace({first: 0})) / slope
        in_eta = bottom_up(
            masked.xreplace({first: solved}),
            lambda n: multiplied_out(n) if n.is_Add and n.has(ETA) and not n.has(sp.Function) else n,
        )
        whole = combination.xreplace({mask: piece for piece, mask in pieces.items()})
        inside = tuple(u for u in unknowns if holds(whole, [u]))
        if not in_eta.has(*(c for c in coordinates if combination.has(c))) and not holds(
            in_eta := in_eta.xreplace({m: p for p, m in pieces.items()}), inside
        ):
            return Predictor(whole, inside, in_eta)
    return None


def _is_linear(expr: sp.Expr, unknowns: Collection[sp.Expr]) -> bool:
    inside = [u for u in unknowns if holds(expr, [u])]
    if isinstance(expr, Entry) and not varies(expr):
        return False
    return (
        len(inside) == 1
        and not holds(gradient(expr, inside[0]), inside)
        and not (isinstance(inside[0], Mat) and inside[0].definite)
    )


def weight_and_target(log_density: sp.Expr, signs: Signs) -> tuple[sp.Expr, sp.Expr]:
    """For a log-density that is a multiple of -weight * (target - ETA)**2, plus what does not hold ETA."""
    slope = derivative(log_density, ETA)
    curvature = derivative(slope, ETA)
    weight = sp.Mul(*filter(varies, sp.Mul.make_args(tidy(curvature, signs))))
    return weight, multiplied_out(tidy(-slope.xreplace({ETA: 0}) / curvature, signs))


def concavity(log_density: sp.Expr, signs: Signs) -> str | None:
    """Why a row's log-density is concave in ETA, as a note (perhaps empty), or None if it is not proved."""
    tails, rest = sp.sift(sp.Add.make_args(log_density), lambda term: _is_log_tail(term, signs), binary=True)
    curvature = derivative(derivative(sp.Add(*rest), ETA), ETA)
    if signs.of(curvature) not in (-1, 0) and signs.of(multiplied_out(curvature)) not in (-1, 0):
        return None
    return "the integral of a log-concave function is log-concave" if tails else ""


def _is_log_tail(term: sp.Expr, signs: Signs) -> bool:
    """A multiple of log Phi of something linear."""
    logs, rest = sp.sift(sp.Mul.make_args(term), lambda factor: factor.has(ETA), binary=True)
    if len(logs) != 1 or not isinstance(logs[0], sp.log) or signs.of(sp.Mul(*rest)) != 1:
        return False
    return isinstance(logs[0].args[0], Phi) and not derivative(logs[0].args[0].args[0], ETA).has(ETA)
