"""A Gaussian chain's moments as forward and backward recursions, from its own draw and the terms of its children."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.indexed import Delta, Entry, fresh_index
from symgen.algebra.tensors import InverseEntry, Symmetric, Term, at_indices, terms_of, total
from symgen.model.joint import FIRST, LATER
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Define
from symgen.record.pieces import matrix_product
from symgen.record.steps import Step, line, result_step, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import InOrder, Subscripted
from symgen.solve.conditionals.base import Setting
from symgen.solve.conditionals.chains import GaussianChain
from symgen.solve.conditionals.gaussian import at_zero, gradient, negated
from symgen.solve.conditionals.kernel import kernel_of

SECTION = "The Kalman filter and smoother"


@dataclass(frozen=True)
class Recursions:
    steps: list[Step]
    names: dict[str, str]
    """Of the arrays that it brings in: the filtered and the predicted mean and covariance, and the gain."""


def _inverse(precision: sp.Expr, axis: tuple[sp.Expr, ...]) -> sp.Expr | None:
    """Of a number, or of a multiple of the identity, of a diagonal matrix or of a declared matrix."""
    if not axis:
        return 1 / precision
    matrices, scale = sp.sift(
        sp.Mul.make_args(precision), lambda factor: isinstance(factor, Delta | Symmetric), binary=True
    )
    if len(matrices) != 1 or precision.is_Add:
        return None
    (own,) = matrices
    return (
        own if isinstance(own, Delta) else (Symmetric if isinstance(own, InverseEntry) else InverseEntry)(*own.args)
    ) / sp.Mul(*scale)


def chain_entropy(write: TensorWriter, chain: GaussianChain) -> sp.Expr | None:
    """That of the first state, plus that of each later one given the state before."""
    i, row = write.i, chain.node.indices[0]
    places = ((chain.covariance, sp.S.One), (chain.covariance, i), (chain.covariance, i - 1), (chain.cross, i))
    with write.along(chain.axis):
        first, now, before, cross = (write.together(part, letters={row: at})[0] for part, at in places)
    if chain.axis and not (now.is_Matrix and cross.is_Matrix):
        return None
    if chain.axis:
        explained = matrix_product(sp.S.NegativeOne, cross, sp.Inverse(before), sp.Transpose(cross))
        first, left = sp.Determinant(first), sp.Determinant(sp.MatAdd(now, explained))
    else:
        left = now - cross**2 / before
    count = write.n * (write.size(chain.axis[0].size) if chain.axis else 1)
    return InOrder(
        count / 2, count * sp.log(2 * sp.pi) / 2, sp.log(first) / 2, sp.Sum(sp.log(left), (i, 2, write.n)) / 2
    )


def kalman_steps(write: TensorWriter, chain: GaussianChain, rule: str) -> Recursions | None:
    """None unless the row before enters only through the variable's own draw."""
    joint, node, axis = write.joint, chain.node, chain.axis
    (row, *own), second = node.indices, axis[1:]
    (factor,) = (factor for factor in joint.factors if factor.node.name == node.name)
    children = [term for other in joint.factors if other is not factor for term in other.terms]
    prior = GaussianChain.find(kernel_of(factor.terms, node), Setting(joint, ArrayNames(joint)))
    evidence = kernel_of(children, node)
    if prior is None or evidence.lag is not None or row not in evidence.copies or not evidence.terms:
        return None
    blocks = [at_indices(step.value, prior.axis, axis) for step in prior.natural if isinstance(step, Define)]

    def drawn(is_first: int) -> tuple[sp.Expr, ...] | None:
        """The covariance of the draw, and the matrix and the offset of its mean."""
        case = {Entry(FIRST, row): sp.S(is_first), Entry(LATER, row): sp.S(1 - is_first)}
        precision, _, cross, linear, _ = (total([Term(block.xreplace(case))]) for block in blocks)
        if (covariance := _inverse(precision, axis)) is None:
            return None
        inner = tuple(fresh_index(index.size) for index in own)
        left = at_indices(covariance, second, inner)
        return covariance, *(total([Term(left * at_indices(part, own, inner), inner)]) for part in (cross, linear))

    first, later = drawn(1), drawn(0)
    if first is None or later is None:
        return None
    terms = [Term(t.body, (*t.summed, *(j for j in own if j in evidence.copies))) for t in evidence.terms]
    terms = terms_of(total(terms))
    slope = gradient(terms, node.entry)
    seen = (total(negated(gradient(slope, at_indices(node.entry, own, second)))), total(at_zero(slope, [node.entry])))

    def written(expr: sp.Expr, axes: tuple[sp.Expr, ...], at: sp.Expr = write.i) -> sp.Expr:
        found = write.together(expr, axes=axes, letters={row: at})[0]
        if bool(axes) != bool(found.is_Matrix):
            raise ValueError
        return found

    try:
        noise, move, offset = (written(part, axes) for part, axes in zip(later, (axis, axis, axis[:1]), strict=True))
        next_move = written(later[1], axis, write.i + 1)
        spread, centre = written(first[0], axis, sp.S.One), written(first[2], axis[:1], sp.S.One)
        information, pull = written(seen[0], axis), written(seen[1], axis[:1])
    except ValueError:
        return None
    wishes = {
        "mean": ("m", "f"),
        "covariance": ("V", "F"),
        "predicted mean": ("a", "e"),
        "predicted covariance": ("R", "U", "S"),
        "gain": ("G", "J"),
    }
    names = {role: write.names.fresh(*own) for role, own in wishes.items()}
    size, i = write.size(node.sizes[-1]), write.i

    def array(role: str, at: sp.Expr) -> sp.Expr:
        columns = 1 if role.endswith("mean") else size
        return Subscripted(sp.MatrixSymbol(names[role], size, columns), at) if axis else sp.IndexedBase(names[role])[at]

    def times(*parts: sp.Expr) -> sp.Expr:
        return (
            matrix_product(*([p for p in parts if not isinstance(p, sp.Identity)] or parts[:1]))
            if axis
            else sp.Mul(*parts)
        )

    def plus(*parts: sp.Expr) -> sp.Expr:
        kept = [
            term
            for part in parts
            if not (part == 0 or isinstance(part, sp.ZeroMatrix))
            for term in (part.args if isinstance(part, sp.MatAdd) else [part])
        ]
        return sp.Add(*kept) if not axis else sp.MatAdd(*kept) if kept[1:] else kept[0]

    def inverse(part: sp.Expr) -> sp.Expr:
        return sp.Inverse(part) if axis else 1 / part

    def turned(part: sp.Expr) -> sp.Expr:
        return sp.Transpose(part) if axis and not isinstance(part, sp.Identity) else part

    m, v, a, r, g = (lambda at, role=role: array(role, at) for role in wishes)
    mean, covariance = (
        lambda at, part=part, axes=axes: written(part, axes, at)
        for part, axes in ((chain.mean, axis[:1]), (chain.covariance, axis))
    )
    predict = [
        line(a(i), "=", plus(times(move, m(i - 1)), offset)),
        line(r(i), "=", plus(times(move, v(i - 1), turned(move)), noise)),
    ]
    update = [
        line(v(i), "=", inverse(plus(inverse(r(i)), information))),
        line(m(i), "=", times(v(i), plus(times(inverse(r(i)), a(i)), pull))),
    ]
    smooth = [
        line(g(i), "=", times(v(i), turned(next_move), inverse(r(i + 1)))),
        line(mean(i), "=", plus(m(i), times(g(i), plus(mean(i + 1), times(sp.S.NegativeOne, a(i + 1)))))),
        line(
            covariance(i),
            "=",
            plus(v(i), times(g(i), plus(covariance(i + 1), times(sp.S.NegativeOne, r(i + 1))), turned(g(i)))),
        ),
        line(written(chain.cross, axis, i + 1), "=", times(covariance(i + 1), turned(g(i)))),
    ]
    state = write.together(node.entry, letters={row: i})[0]
    opening = say(
        "Integrate the states out one at a time. Let {} and {} be the mean and the {} of {} given the observations up "
        "to {}, and {} and {} those given the ones before it, starting from {} and {}. The next state is linear in "
        "this one, with noise of its own, so the prediction is",
        m(i), v(i), "covariance" if axis else "variance", state, i, a(i), r(i),
        line(a(sp.S.One), "=", centre), line(r(sp.S.One), "=", spread),
    )  # fmt: skip
    adding = "The terms of observation {} are quadratic in {}. Precisions add, and so do the precision-weighted means:"
    backward = say(
        "The last state is now given all the data. Given the next state, later observations say no more of {}, so go "
        "back with the regression {} of it on that state (the Rauch-Tung-Striebel smoother):",
        state,
        g(i),
    )
    parts = ((opening, predict), (say(adding, i, state), update), (backward, smooth))
    return Recursions([result_step(SECTION, rule, reason, lines) for reason, lines in parts], names)
