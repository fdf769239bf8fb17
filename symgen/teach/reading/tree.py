"""An answer as it was read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple


class Token(NamedTuple):
    type: str
    text: str
    at: int
    spaced: bool
    """Whether a space comes before it."""
    depth: int
    """How many brackets are open around it."""
    is_implied: bool = False
    """Whether it is a subscript's sign that was not typed."""


class Unreadable(Exception):
    """`at` counts the characters of the typed text from 0."""

    def __init__(self, problem: str, at: int) -> None:
        super().__init__(problem, at)
        self.problem, self.at = problem, at


@dataclass(frozen=True)
class Node:
    """The kinds, with what their `args` and `text` hold:

    number, name: text.               hat, bar, neg, pm, transpose: one argument.
    add: terms.                       mul: two factors, and the sign between them.
    div, pow: two arguments.          sub: a base and its indices.
    call: arguments, and a function.  option: a keyword's value, and the keyword.
    relation: two sides, and a sign.  group, list: items, and the opening bracket.
    over: a body and its ranges, and what is made of the values, such as "sum".
    range: its ends if they were typed, and a letter.   each: an array, and the name for its items.
    cases: values and conditions in turn.   remarked: a formula and its conditions, and the word between them.
    """

    kind: str
    args: tuple["Node", ...] = ()
    text: str = ""
    at: int = field(default=0, compare=False)

    def having(self, *args: "Node") -> "Node":
        return replace(self, args=args)

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def rewritten(self, rule: Callable[["Node"], "Node"]) -> "Node":
        """With the rule applied to every node, innermost first."""
        return rule(self.having(*(arg.rewritten(rule) for arg in self.args)) if self.args else self)


def made(kind: str, *args: Node, text: str = "") -> Node:
    return Node(kind, args, text, min(arg.at for arg in args))


def number(value: int | str, at: int = 0) -> Node:
    return Node("number", text=str(value), at=at)


def named(text: str, at: int = 0) -> Node:
    return Node("name", text=text, at=at)


def bare(node: Node) -> Node:
    """Without the brackets around it."""
    return bare(node.args[0]) if node.kind == "group" else node


def factors_of(node: Node) -> list[Node]:
    return [*factors_of(node.args[0]), node.args[1]] if node.kind == "mul" else [node]
