"""A student's formula with one thing changed. If that makes it right, the change names the mistake."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice, permutations

from symgen.teach.reading.tree import Node, bare, factors_of, made, named

MAX_TERMS = 8
MAX_FACTORS = 4


def repairs(tree: Node, size: str) -> Iterator[tuple[str, Node]]:
    """Those that the derived answer's mutants miss, as they depend on how the student grouped the terms."""
    factors = factors_of(bare(tree))
    if len(factors) <= MAX_FACTORS and any(node.kind == "transpose" or node.text == "inv" for node in tree.walk()):
        for order in permutations(factors):
            yield "matrix_order", reduce(lambda left, right: made("mul", left, right, text="@"), order)
    terms = [term for node in tree.walk() if node.kind == "add" for term in node.args]
    for term in islice(terms, MAX_TERMS):
        yield "sign", _replaced(tree, term, made("neg", term))
        yield "lost_n", _replaced(tree, term, made("mul", named(size), term))
        yield "lost_n", _replaced(tree, term, made("div", term, named(size)))


def _replaced(node: Node, old: Node, new: Node) -> Node:
    return new if node is old else node.having(*(_replaced(arg, old, new) for arg in node.args))
