"""The function of the parameters that a question names, such as the sigma^2 of "estimate:sigma^2"."""

from collections.abc import Callable, Mapping

import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.nodes import Greatest, Least
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import with_declared_names
from symgen.teach.glossary import spellings_of
from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.statements import statements
from symgen.teach.reading.tree import Node, Unreadable

MAX_EXPONENT = 100
_BUILDERS: dict[str, Callable[..., sp.Expr]] = {"add": sp.Add, "mul": sp.Mul, "neg": lambda a: -a, "group": lambda a: a}
_BUILDERS |= {"div": lambda a, b: a / b, "pow": sp.Pow, "bars": sp.Abs, "abs": sp.Abs}
_BUILDERS |= {"logit": lambda p: sp.log(p / (1 - p))}
_BUILDERS |= {name: getattr(sp, name) for name in ("log", "exp", "sqrt", "sin", "cos", "tan", "tanh", "gamma", "erf")}
_STATISTICS = {"sum": average, "mean": average, "bar": average, "min": Least, "max": Greatest}


def subject_of(
    text: str, symbols: Mapping[str, sp.Expr], shown: Mapping[str, str], n: sp.Expr | None = None
) -> sp.Expr:
    """`symbols` are the names that it may hold, and `shown` their display names. With `n`, it may be a statistic."""
    if (text := with_declared_names(text, symbols)) in symbols:
        return symbols[text]

    def build(node: Node) -> sp.Expr:
        if node.kind == "name":
            return symbols[node.text]
        if node.kind == "number":
            return sp.Rational(node.text)
        if n is not None and node.kind == "sub" and [index.kind for index in node.args[1:]] == ["letter"]:
            return build(node.args[0])
        if n is not None and (name := node.text if node.kind == "over" else node.kind) in _STATISTICS:
            body, *ranges = node.args
            if any([*map(build, own.args)] not in ([], [1, n]) for own in ranges) or ranges[1:]:
                raise Unreadable("this is not over the whole sample", node.at)
            return _STATISTICS[name](build(body)) * (n if name == "sum" else 1)
        if node.kind == "constant" and node.text in ("pi", "e"):
            return sp.pi if node.text == "pi" else sp.E
        builder, args = _BUILDERS.get(node.text if node.kind == "call" else node.kind), [*map(build, node.args)]
        has_huge_end = node.kind in ("pow", "call") and any(a.is_number and abs(a) > MAX_EXPONENT for a in args[-1:])
        has_huge_base = node.kind == "pow" and args[0].is_Rational and max(abs(args[0].p), args[0].q) > 1e9
        if builder is None or has_huge_end or has_huge_base:
            raise Unreadable("this is not allowed here", node.at)
        return builder(*args)

    names, roots = spellings_of(list(symbols), shown)
    try:
        (statement,) = statements(text, Lexicon(names, roots=roots))
        (side,) = [*statement.sides, *statement.conditions, *statement.compared]
        return build(side.formula().tree)
    except (Unreadable, ValueError, TypeError):
        raise SymgenError(
            f"Cannot read {text!r}. Write a function of {listed(list(symbols))} with + - * / ^, log, exp and sqrt"
            + ("." if n is None else ", and sum, mean, min and max over the whole sample.")
        ) from None
