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
    unmasked = {mask: piece for piece, mask in pieces.items()}
    for combination in _combinations(masked, coordinates, list(pieces.values())):
        used = [coordinate for coordinate in coordinates if combination.has(coordinate)]
        grad = derivative(combination, used[0])
        solved = (ETA - combination.xreplace({used[0]: 0})) / grad
        in_eta = bottom_up(masked.xreplace({used[0]: solved}), _cancelled)
        whole = combination.xreplace(unmasked)
        inside = tuple(u for u in unknowns if holds(whole, [u]))
        divides_by_data = varies(grad) and in_eta.has(1 / grad) and not masked.has(1 / grad)
        if not (in_eta.has(*used) or divides_by_data or holds(in_eta.xreplace(unmasked), inside)):
            return Predictor(whole, inside, in_eta.xreplace(unmasked))
    return None


def _combinations(expr: sp.Expr, coordinates: list[sp.Expr], lone: list[sp.Expr]) -> list[sp.Expr]:
    """The linear parts of its sums, either way round: those with the most coordinates and fewest minuses first."""
    found = list(lone)
    for node in (node for node in sp.preorder_traversal(expr) if node.is_Add or node.is_Mul):
        terms = [term for term in sp.Add.make_args(node) if _is_linear(term, coordinates)]
        found += [sp.Add(*terms), -sp.Add(*terms)] if terms else []

    def order(combination: sp.Expr) -> tuple[int, int, int]:
        minuses = sum(term.could_extract_minus_sign() for term in sp.Add.make_args(combination))
        return -sum(map(combination.has, coordinates)), minuses, size(combination)

    return sorted(found, key=order)


def _cancelled(node: sp.Expr) -> sp.Expr:
    """A sum with its plain terms in ETA multiplied out, so that the other coordinates can cancel."""
    if not (node.is_Add and node.has(ETA)):
        return node
    return sp.Add(*(term if term.has(sp.Function) else multiplied_out(term) for term in node.args))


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
    grad = derivative(log_density, ETA)
    curvature = derivative(grad, ETA)
    weight = sp.Mul(*filter(varies, sp.Mul.make_args(tidy(curvature, signs))))
    return weight, multiplied_out(tidy(-grad.xreplace({ETA: sp.S.Zero}) / curvature, signs))


def concavity(log_density: sp.Expr, signs: Signs) -> str | None:
    """Why a row's log-density is concave in ETA, as a note (perhaps empty), or None if it is not proved."""
    tails, rest = sp.sift(sp.Add.make_args(log_density), lambda term: _is_log_tail(term, signs), binary=True)
    curvature = derivative(derivative(sp.Add(*rest), ETA), ETA)
    if signs.of(curvature) not in (-1, 0) and signs.of(multiplied_out(curvature)) not in (-1, 0):
        return None
    return "the integral of a log-concave function is log-concave" if tails else ""


def _is_log_tail(term: sp.Expr, signs: Signs) -> bool:
    """A multiple of the logarithm of a tail of some log-concave function, such as Phi."""
    logs, rest = sp.sift(sp.Mul.make_args(term), lambda factor: factor.has(ETA), binary=True)
    if len(logs) != 1 or not isinstance(logs[0], sp.log) or signs.of(sp.Mul(*rest)) != 1:
        return False
    if isinstance(tail := logs[0].args[0], Phi):
        return not derivative(tail.args[0], ETA).has(ETA)
    if tail.free_symbols != {ETA} or not tail.is_Add or not (side := signs.of(slope := derivative(tail, ETA))):
        return False
    if tail.xreplace({ETA: -side * sp.oo}) != 0 or signs.of(derivative(slope / tail, ETA)) == -1:
        return False
    return signs.of(derivative(multiplied_out(tidy(derivative(slope, ETA) / slope, signs)), ETA)) in (-1, 0)
