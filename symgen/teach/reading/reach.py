"""How far a sum sign, a function without brackets or a slash reaches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile
from typing import NamedTuple

from symgen.teach.reading.binding import BIG_SIGNS, loose_letters
from symgen.teach.reading.dots import without_dots
from symgen.teach.reading.lexicon import REDUCERS, Lexicon
from symgen.teach.reading.scripts import Script, scripted
from symgen.teach.reading.tree import Node, Unreadable, bare, factors_of, made, named, number

_STATISTICS = ("mean", "median", "min", "max", "sum")
"""The word alone means that of the sample."""
_INFIXES = {"mod": "mod", "∖": "mldivide", "∘": "outer"}
_ORDERED = ("besseli", "besselk")


class Style(NamedTuple):
    """One way to read what convention leaves open. The defaults are the usual way."""

    narrow_slash: bool = False
    """1/2n is n/2, and not 1/(2n)."""
    spaced_slash: bool = False
    """1/2 n is 1/(2n)."""
    other_argument: bool = False
    """log 2 pi is (log 2) pi, log p q is log(p q), and e^-a x is e^(-a x)."""
    narrow_product: bool = False
    """A product sign stops at the last factor that holds its index."""
    power_inside: bool = False
    """sum(a - b)^2 is a sum of squares."""
    other_words: bool = False
    """vn is v times n."""
    for_every_row: bool = False
    """A condition on x_i is on all the rows."""
    other_axis: bool = False
    """sum(X^2) is by columns, as in MATLAB; sum(X) and max(x, a) are over all entries, as in R."""
    other_rows: bool = False
    """mean(X) is a row, as in MATLAB."""
    population: bool = False
    """var and std divide by n, as in NumPy."""


class ReadFactor(NamedTuple):
    node: Node
    scripts: tuple[Script, ...] = ()
    spaced: bool = False
    joint: str = ""
    """The sign before it, if there is one."""
    is_negative: bool = False
    is_apart: bool = False
    """Whether a space follows this function's name."""


def called(function: str, brackets: Node, at: int) -> Node:
    args = brackets.args if brackets.kind in ("group", "list") else (brackets,)
    if brackets.kind == "list" and brackets.text == "[" and function in ("array", "diag", "det", "inv"):
        args = (brackets,)
    if function == "#":
        function = "count"
    if function not in REDUCERS and function not in BIG_SIGNS:
        return Node("call", args, "sqrt" if function == "√" else function, at)
    values = [arg for arg in args if arg.kind != "option"]
    if len(values) > 1:
        return Node("call", args, function, at)
    inner = bare(args[0])
    if function == "count" and inner.kind == "name":
        return Node("call", args, "len", at)
    return Node("over", (*inner.args, *args[1:]) if inner.text == "items" else args, function, at)


@dataclass(frozen=True)
class Reach:
    lexicon: Lexicon
    style: Style

    def sum(self, terms: Sequence[Node]) -> Node:
        """A sum sign takes in later terms whose index would otherwise mean nothing."""
        for k, term in enumerate(terms[:-1]):
            factors = factors_of(term)
            place = max((m for m, factor in enumerate(factors) if factor.text == "∑"), default=None)
            if place is None:
                continue
            sign = factors[place]
            own = loose_letters(sign.args[0], self.lexicon) - set(self.lexicon.letters)
            if self.lexicon.ranks:  # Its other indices may be those of a copy.
                ranges = {part.text for part in sign.args[1:] if part.kind == "range" and part.text}
                own = ranges or own - {index for term in terms[k + 1 :] for index in loose_letters(term, self.lexicon)}
            if later := [j for j in range(k + 1, len(terms)) if own & loose_letters(terms[j], self.lexicon)]:
                body = made("add", _times([sign.args[0], *factors[place + 1 :]]), *terms[k + 1 : later[-1] + 1])
                wider = _times([*factors[:place], sign.having(body, *sign.args[1:])])
                return self.sum([*terms[:k], wider, *terms[later[-1] + 1 :]])
        return made("add", *terms) if terms[1:] else terms[0]

    def product(self, factors: Sequence[ReadFactor]) -> Node:
        factors = list(factors)
        for k in reversed(range(len(factors))):
            if factors[k].node.kind == "function":
                if len(factors) == 1 and factors[0].node.text in _STATISTICS and len(self.lexicon.observed) == 1:
                    factors.append(ReadFactor(named(min(self.lexicon.observed), factors[0].node.at)))
                if not factors[k + 1 :] or factors[k + 1].joint:
                    raise Unreadable(f"{factors[k].node.text} has nothing to act on", factors[k].node.at)
                node, rest = self._applied(factors[k], factors[k + 1 :])
                factors[k:] = [factors[k]._replace(node=node, scripts=()), *rest]
        return self._joined(self._with_long_exponent(factors) if self.style.other_argument else factors)

    def _with_long_exponent(self, factors: list[ReadFactor]) -> list[ReadFactor]:
        """e^-a x, as e^(-a x)."""
        for k, factor in enumerate(factors):
            if factor.node.text == "e" and [script.node.kind for script in factor.scripts[:1]] == ["neg"]:
                more = [*takewhile(lambda later: later.joint in ("", "*"), factors[k + 1 :])]
                exponent = self._joined([ReadFactor(self._whole(factor._replace(is_negative=False)).args[1]), *more])
                power = factor._replace(node=made("pow", factor.node, exponent), scripts=())
                return [*factors[:k], power, *factors[k + 1 + len(more) :]]
        return factors

    def _whole(self, factor: ReadFactor) -> Node:
        node = scripted(factor.node, factor.scripts, self.lexicon)
        return made("neg", node) if factor.is_negative else node

    def _joined(self, factors: Sequence[ReadFactor]) -> Node:
        factors = [factor._replace(node=self._whole(factor), scripts=(), is_negative=False) for factor in factors]
        if factors[1:] and any(factor.node.kind == "dots" for factor in factors):
            joints = {id(factor.node): factor.joint for factor in factors}
            nodes = without_dots([factor.node for factor in factors], "prod")
            factors = [ReadFactor(node, spaced=True, joint=joints.get(id(node), "")) for node in nodes]
        node, rest = factors[0].node, factors[1:]
        while rest:
            factor = rest.pop(0)
            right = factor.node
            while factor.joint == "/" and not self.style.narrow_slash and rest and _clings(rest[0], self.style):
                right = made("mul", right, rest.pop(0).node)
            if indicator := _indicator(factors_of(node)[-1], right):
                node = node.having(node.args[0], indicator) if node.kind == "mul" else indicator
            elif factor.joint == "/":
                node = made("div", node, right)
            elif factor.joint in _INFIXES:
                node = made("call", node, right, text=_INFIXES[factor.joint])
            else:
                node = made("mul", node, right, text=factor.joint)
        return node

    def _applied(self, head: ReadFactor, rest: list[ReadFactor]) -> tuple[Node, list[ReadFactor]]:
        name, first = head.node.text, rest[0]
        is_fraction = first.node.text == "{" and first.node.args[0].kind == "div"
        has_brackets = first.node.kind == "list" or first.node.kind == "group" and not is_fraction
        if name in BIG_SIGNS or name in REDUCERS:
            return self._reduced(head, rest, has_brackets)
        if name == "√" and first.node.text == "[" and rest[1:]:
            return made("pow", rest[1].node, made("div", number(1), first.node)), rest[2:]
        if has_brackets or name == "√" and first.node.kind == "group":
            node = _with_scripts(called(name, first.node, head.node.at), head.scripts)
            return scripted(node, first.scripts, self.lexicon), rest[1:]
        is_wide = (first.node.kind == "number" and not first.scripts) != self.style.other_argument
        count = 1
        while (
            count < len(rest)
            and _is_plain(rest[count])
            and (is_wide or not (rest[count].spaced or self.style.other_argument or name == "√"))
        ):
            count += 1
        argument = made("group", self._joined(rest[:count]))
        return _with_scripts(called(name, argument, head.node.at), head.scripts), rest[count:]

    def _reduced(self, head: ReadFactor, rest: list[ReadFactor], has_brackets: bool) -> tuple[Node, list[ReadFactor]]:
        name, first, ranges = head.node.text, rest[0], _ranges(head.scripts)
        is_big = name in BIG_SIGNS or name in ("sum", "prod")
        letters = {part.text for part in ranges if part.kind == "range"}

        def holds_index(factor: ReadFactor) -> bool:
            found = loose_letters(self._whole(factor), self.lexicon, rows=True)
            return bool(found & {*letters, ""} if letters else found)

        last = max((k for k, factor in enumerate(rest) if holds_index(factor)), default=None)
        if has_brackets and name not in BIG_SIGNS and not (is_big and self._spills(head, first, rest[1:])):
            node = called(name, first.node, head.node.at)
            node = node.having(*node.args, *ranges) if node.kind == "over" else node
            return scripted(node, first.scripts, self.lexicon), rest[1:]
        if has_brackets and not first.scripts and (first.node.kind == "list" or bare(first.node).text == "items"):
            return called(name, first.node, head.node.at), rest[1:]
        count = (last or 0) + 1
        if name in ("∏", "prod") and not self.style.narrow_product or last is None and is_big:
            stops = (k for k in range(count, len(rest)) if rest[k].node.kind == "over" or rest[k].joint == "*")
            count = next(stops, len(rest))
        body = self._joined([first._replace(joint=""), *rest[1:count]])
        return Node("over", (body, *ranges), name, head.node.at), rest[count:]

    def _spills(self, head: ReadFactor, first: ReadFactor, rest: list[ReadFactor]) -> bool:
        """Whether the brackets after the word sum are only those of its first factor."""
        if bare(first.node).text == "items" or first.node.kind == "list":
            return False
        own = loose_letters(first.node, self.lexicon) - set(self.lexicon.letters)
        if any(own & loose_letters(self._whole(factor), self.lexicon) for factor in rest):
            return True
        is_raised = any(script.sign == "^" for script in first.scripts)
        is_needed = bare(first.node).kind == "add"
        return is_raised and (bool(head.scripts) or is_needed and (head.is_apart or self.style.power_inside))


def _times(factors: Sequence[Node]) -> Node:
    return reduce(partial(made, "mul"), factors)


def _indicator(sign: Node, argument: Node) -> Node | None:
    """I(x = j), or the indicator of an interval at x."""
    if sign.text == "I" and bare(argument).kind == "relation":
        return argument
    if sign.kind != "sub" or sign.args[0].text not in ("1", "I") or len(sign.args) != 3:
        return None
    ends = made("relation", sign.args[1], argument, text="≤"), made("relation", argument, sign.args[2], text="≤")
    return made("relation", *ends, text="and")


def _is_plain(factor: ReadFactor) -> bool:
    return not factor.joint and factor.node.kind in ("name", "number", "hat", "bar")


def _clings(factor: ReadFactor, style: Style) -> bool:
    is_operator = factor.node.kind == "over" or factor.node.kind == "call" and factor.node.text != "sqrt"
    return not (factor.joint or factor.spaced and not style.spaced_slash or is_operator)


def _ranges(scripts: Sequence[Script]) -> list[Node]:
    """From the limits of a sum: i, i = 1, j,k, 1 <= i <= n, or i: x_i = j."""
    below = next((bare(node) for sign, node in scripts if sign == "_"), None)
    above = next((bare(node) for sign, node in scripts if sign == "^"), None)
    if below is None:
        return [Node("range", (number(1), above), "", above.at)] if above else []
    found = []
    for part in below.args if below.kind in ("list", "mul") else [below]:
        if part.kind == "name":
            found.append(Node("range", (number(1), above) if above else (), part.text, part.at))
        elif part.kind == "number" and above:
            found.append(Node("range", (part, above), "", part.at))
        elif part.text == "items":
            found += [part.args[1], part.args[0]]
        elif part.text == "=" and part.args[0].kind == "name":
            is_whole = above is None and part.args[1] == number(1)
            ends = () if is_whole else (part.args[1], above or part.args[1])
            found.append(Node("range", ends, part.args[0].text, part.at))
        elif part.text == "and" and part.args[0].text == part.args[1].text == "≤":
            (low, letter), (_, high) = part.args[0].args, part.args[1].args
            found.append(Node("range", (low, high), letter.text, part.at))
        elif part.kind == "relation" and part.args[0].kind == "name":
            found += [Node("range", (), part.args[0].text, part.at), part]
        elif part.kind == "relation":
            found.append(part)
        else:
            raise Unreadable("these limits are not of the form i = 1 to n", part.at)
    return found


def _with_scripts(call: Node, scripts: Sequence[Script]) -> Node:
    """log^2 x, log_2 x, psi'(a), I_0(k), tan^-1 x."""
    primes = sum(sign == "'" for sign, _ in scripts)
    below = next((bare(node) for sign, node in scripts if sign == "_"), None)
    above = next((node for sign, node in scripts if sign in ("^", "**")), None)
    if call.text in ("psi", "digamma"):
        is_order = above is not None and "(" in (above.text, *(arg.text for arg in above.args))
        order, above = (above, None) if is_order else (below, above)
        call = made("call", order or number(primes, call.at), *call.args, text="polygamma")
    elif below is not None:
        call = call.having(below, *call.args) if call.text in _ORDERED else call.having(*call.args, below)
    if call.text == "polygamma" and call.args[2:]:  # MATLAB's psi(k, a).
        call = call.having(*call.args[1:])
    if primes and call.text != "polygamma":
        call = made("call", call, number(primes), text="slope")
    if above is not None and bare(above) == made("neg", number(1)) and call.text in ("sin", "cos", "tan", "Phi"):
        return Node("call", call.args, "qnorm" if call.text == "Phi" else f"arc{call.text}", call.at)
    return call if above is None else made("pow", call, above)
