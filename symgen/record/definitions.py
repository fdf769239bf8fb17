"""Notation that a sheet explains once, beside its first use."""

from collections.abc import Callable, Sequence

import sympy as sp

from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Line, Prose, Step, in_brief, line, say
from symgen.record.written import Partial

Block = Step | Table | Plot


def with_definitions(blocks: Sequence[Block]) -> tuple[Block, ...]:
    blocks = _at_first_use(blocks, lambda shown: shown.has(sp.polygamma), _digamma)
    has_differentials = any(isinstance(block, Step) and block.rule == "matrix identities" for block in blocks)
    return blocks if has_differentials else _at_first_use(blocks, _is_matrix_gradient, _matrix_gradient, before=True)


def _at_first_use(
    blocks: Sequence[Block], is_used: Callable[[sp.Tuple], bool], words: Callable[[], Prose], before: bool = False
) -> tuple[Block, ...]:
    for place, block in enumerate(blocks, 1 - before):
        if isinstance(block, Step) and any(is_used(_terms(own)) for own in block.lines):
            return (*blocks[:place], Step(block.section, "definition", words(), detail=Detail.BRIEF), *blocks[place:])
    return tuple(blocks)


def _terms(shown: Line) -> sp.Tuple:
    return sp.Tuple(*(in_brief(term) for term in shown.terms if term is not None))


def _digamma() -> Prose:
    z = sp.Symbol("z")
    return say(
        "Here {} is the digamma function.", line(sp.polygamma(0, z), "=", sp.Derivative(sp.gamma(z), z) / sp.gamma(z))
    )


def _is_matrix_gradient(shown: sp.Tuple) -> bool:
    inverted = {own.arg for own in shown.atoms(sp.Inverse)}
    return any(own.args[1] in inverted for own in shown.atoms(Partial))


def _matrix_gradient() -> Prose:
    a, change, gradient, other = (sp.MatrixSymbol(name, 2, 2) for name in "AHGB")
    r = sp.MatrixSymbol("r", 2, 1)
    return say(
        "A function of a symmetric matrix {} has the symmetric gradient {} if a small symmetric change {} adds {} "
        "to it. At first "
        "order, that change adds {} to {}, as multiplying by the changed matrix confirms. The same change adds {} "
        "to {}, because {}: when that determinant is expanded, only the product of its diagonal entries has terms "
        "of first order. So {} has the gradient {}. For "
        "a fixed vector {}, the form {} has the gradient {}. For a fixed symmetric {}, the trace {} has the "
        "gradient {}.",
        a, gradient, change, sp.Trace(gradient * change),
        sp.MatMul(-1, a.I, change, a.I), a.I, sp.Trace(a.I * change), sp.log(sp.Determinant(a)),
        line(sp.Determinant(sp.MatAdd(sp.Identity(2), a.I * change)), "approx", 1 + sp.Trace(a.I * change)),
        sp.log(sp.Determinant(a)), a.I,
        r, line(r.T * a.I * r, "=", sp.Trace(a.I * r * r.T)), sp.MatMul(-1, a.I, r, r.T, a.I),
        other, sp.Trace(other * a), other,
    )  # fmt: skip
