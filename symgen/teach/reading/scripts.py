"""What is attached to an operand: subscripts, powers, hats, primes and methods."""

from collections.abc import Sequence
from typing import NamedTuple

from symgen.teach.reading.lexicon import REDUCERS, Lexicon
from symgen.teach.reading.tree import Node, bare, factors_of, made, named, number


class Script(NamedTuple):
    sign: str
    node: Node


def scripted(base: Node, scripts: Sequence[Script], lexicon: Lexicon) -> Node:
    scripts = list(scripts)
    while scripts:
        sign, node = scripts.pop(0)
        if sign in ("^", "**"):
            own = _own_scripts(node, scripts, lexicon)
            node = _signed(node, own, lexicon)
            if scripts and _is_lower(scripts[0]):
                # In x^2_i, the subscript is the base's.
                scripts.insert(1, Script(sign, node))
            else:
                base = _power(base, node, lexicon)
        elif sign == "_":
            is_nested = node.kind == "name" and lexicon.names.get(node.text) in lexicon.observed
            if is_nested and scripts and scripts[0].sign == "_":
                node = scripted(node, [scripts.pop(0)], lexicon)
            base = _subscripted(base, node, lexicon)
        elif sign == ".":
            base = _method(base, node)
        else:
            base = _marked(base, sign)
    return base


def _method(base: Node, call: Node) -> Node:
    if call.text not in REDUCERS:
        return made("call", base, *call.args, text=call.text)
    if call.text == "count" and len(call.args) == 1:
        return made("over", made("relation", base, call.args[0], text="="), text="count")
    call = Node("call", call.args, {"var": "varp", "std": "stdp"}.get(call.text, call.text), call.at)
    options = (arg if arg.kind == "option" else made("option", arg, text="axis") for arg in call.args)
    return made("over", base, *options, text=call.text)


def _is_lower(script: Script) -> bool:
    return script.sign in ("_", "hat", "bar")


def _own_scripts(exponent: Node, scripts: list[Script], lexicon: Lexicon) -> list[Script]:
    """Take those that belong to the exponent: p^x_i, x^k_hat, 2^3^4."""
    name = exponent.args[0] if exponent.kind == "neg" else exponent
    own = []
    while scripts and name.kind == "name" and lexicon.declares(name.text) and _is_lower(scripts[0]):
        if scripts[0].sign == "_" and lexicon.names.get(name.text) not in lexicon.indexed:
            break
        own.append(scripts.pop(0))
    if scripts and scripts[0].sign in ("^", "**") and bare(exponent) != named("T"):
        own += scripts
        scripts.clear()
    return own


def _signed(exponent: Node, scripts: list[Script], lexicon: Lexicon) -> Node:
    if exponent.kind == "neg":
        return exponent.having(scripted(exponent.args[0], scripts, lexicon))
    return scripted(exponent, scripts, lexicon)


def _power(base: Node, exponent: Node, lexicon: Lexicon) -> Node:
    inner = bare(exponent)
    if inner.kind == "name" and inner.text in ("T", "t") and not lexicon.declares(inner.text):
        return made("transpose", base)
    if inner == made("neg", named("T")) and not lexicon.declares("T"):
        return made("transpose", made("call", base, text="inv"))
    if inner == made("add", named("t"), number(1)) and not lexicon.declares("t"):
        return _marked(base, "hat")  # The next iterate.
    is_row = exponent.text == "{" and exponent.args[0].text == "(" and inner.kind == "name"
    if is_row and lexicon.names.get(base.text) in lexicon.observed and not lexicon.declares(inner.text):
        return made("sub", base, inner)
    return made("pow", base, exponent)


def _marked(base: Node, mark: str) -> Node:
    if mark in ("hat", "bar", "tilde"):
        inner = bare(base)
        if inner.kind == "sub" and mark == "hat":
            return inner.having(made(mark, inner.args[0]), *inner.args[1:])
        return inner if inner.kind == mark == "hat" else made(mark, inner)
    if mark in ("'", "T"):
        return made("transpose", base)
    if mark in REDUCERS:
        return made("over", base, text=mark)
    return made("call", base, text={"!": "factorial", "I": "inv", "†": "pinv"}[mark])


def _subscripted(base: Node, script: Node, lexicon: Lexicon) -> Node:
    if bare(script).kind == "relation":
        return bare(script) if base.text in ("1", "I") else made("sub", base, bare(script))
    inner = script.args[0] if script.kind == "group" and script.text == "{" else script
    if inner.kind == "group" and inner.text == "(" and lexicon.names.get(base.text) in lexicon.observed:
        rank = inner.args[0]
        is_row = inner is script and rank.kind == "name" and not lexicon.declares(rank.text)
        if not is_row and all(factor.kind != "name" for factor in factors_of(rank)[1:]):
            return made("sub", made("call", base, text="sort"), rank)
    items = inner.args if inner.kind == "list" else [bare(inner)]
    indices = [index for item in items for index in _run_together(item)]
    if script.text == "[" and base.text == "sorted":  # Python's, which counts from 0.
        indices = [index if index.kind == "neg" else made("add", index, number(1)) for index in indices]
    elif script.text == "[" and base.kind != "number":
        indices = [number(1, index.at) if index == number(0) else index for index in indices]
    return _longest_name(
        *((base.args[0], [*base.args[1:], *indices]) if base.kind == "sub" else (base, indices)), lexicon
    )


def _run_together(item: Node) -> list[Node]:
    """ij is two indices."""
    is_run = item.kind == "mul" and not any(node.text for node in item.walk() if node.kind == "mul")
    return factors_of(item) if is_run else [item]


def _longest_name(base: Node, indices: list[Node], lexicon: Lexicon) -> Node:
    """The subscript of x_m is part of its name, if the question has that name."""
    head = base.args[0] if base.kind in ("hat", "bar") else base
    for count in range(len(indices), 0, -1):
        name = "_".join([head.text, *(index.text for index in indices[:count])])
        if head.kind == "name" and lexicon.declares(name):
            head = named(name, head.at)
            base, indices = base.having(head) if base.args else head, indices[count:]
            break
    return made("sub", base, *indices) if indices else base
