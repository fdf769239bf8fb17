"""The value of a student's formula in one environment."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from symgen.teach import operations
from symgen.teach.comparing import agree
from symgen.teach.environments import Environment
from symgen.teach.operations import (
    ENTRYWISE,
    REDUCERS,
    SPECIALS,
    WHOLE,
    Misfit,
    TooLarge,
    describe,
    entrywise,
    is_array,
)
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.reading.tree import Node, Unreadable, bare
from symgen.verify.evaluate import central_difference, mp

MAX_STEPS = 15_000
SPECIAL_STEPS = 40
"""What one value of a special function counts as."""
MAX_BITS = 100_000
_RELATIONS = {"≠": operator.ne, "<": operator.lt, "≤": operator.le, ">": operator.gt, "≥": operator.ge}
_RELATIONS |= {"and": lambda a, b: bool(a and b), "or": lambda a, b: bool(a or b)}
_CONSTANTS = {"pi": +mp.pi, "e": +mp.e, "gamma": +mp.euler, "oo": mp.inf, "const": mp.mpf("0.75")}
_number = lru_cache(maxsize=256)(mp.mpf)

Letters = Mapping[str, Any]


class NoValue(Exception):
    """The formula divides by zero, or asks for a row that this sample lacks."""


def related(sign: str, left: Any, right: Any, is_closed: bool = False) -> Any:
    """1 or 0 for each entry. With `is_closed`, < is ≤. A symmetric matrix is above 0 if it is positive definite."""
    is_symmetric = operations.is_square(left) and agree(left, left.T, 1e-12)
    if is_symmetric and sign in "<≤>≥" and not is_array(right) and right == 0:
        return mp.mpf(operations.is_definite(left if sign in ">≥" else -left))

    def holds(a: Any, b: Any) -> Any:
        is_tie = sign not in ("and", "or") and (a == b or abs(a - b) < 1e-13 * abs(b))
        return mp.mpf(is_closed or sign in "=≤≥" if is_tie else _RELATIONS.get(sign, operator.eq)(a, b))

    return entrywise(holds, left, right)


def _operands(node: Node) -> Iterator[Node]:
    """The parts with a variable that meet only arithmetic and logarithms, which cost the same at any size."""
    if any(part.kind == "name" for part in node.walk()):
        yield node
    is_arithmetic = node.kind in ("add", "neg", "mul", "div", "group")
    takes_first = node.kind == "pow" or node.text in ("sum", "prod", "log")
    for part in node.args if is_arithmetic else node.args[:1] if takes_first else ():
        yield from _operands(part)


def evaluate(
    formula: TypedFormula, env: Environment, numbers: Mapping[str, Any] | None = None, is_closed: bool = False
) -> Any:
    """For each value of its free indices. `numbers` gives other values to numerals."""
    evaluator, tree = Evaluator(env, formula, numbers or {}), formula.tree
    has_two_ends = any(node.kind == "pm" for node in tree.walk())

    def cell(letters: Letters) -> Any:
        letters = {**letters, "≤": True} if is_closed else letters
        if has_two_ends:
            return np.array([evaluator.value(tree, {**letters, "±": sign}) for sign in (-1, 1)], object)
        return evaluator.value(tree, letters)

    try:
        if not formula.letters:
            return cell({})
        own = dict(zip(env.glossary.lexicon.letters, env.spans, strict=True))
        spans = [evaluator.span(letter, formula.within or tree, {}, own.get(letter)) for letter in formula.letters]
        if len(spans) == len(own):
            spans = [theirs if theirs.start > 1 else mine for mine, theirs in zip(spans, env.spans, strict=True)]
        cells = [cell(dict(zip(formula.letters, k, strict=True))) for k in product(*spans)]
        if len({np.shape(each) for each in cells}) > 1:
            raise Misfit("its size changes with its index")
        return np.array(cells, object).reshape(*map(len, spans), *np.shape(cells[0]))
    except (ZeroDivisionError, IndexError):
        raise NoValue from None
    except (TypeError, ValueError, OverflowError, KeyError, mp.NoConvergence):
        return mp.nan


class Evaluator:
    """A method for each kind of node."""

    def __init__(self, env: Environment, formula: TypedFormula, numbers: Mapping[str, Any]) -> None:
        self._env, self._values, self._glossary, self._tree = env, env.values, env.glossary, formula.tree
        self._by_entry, self._by_rows, self._numbers, self._steps = formula.by_entry, formula.by_rows, numbers, 0

    def value(self, node: Node, letters: Letters) -> Any:
        self._steps += 1
        try:
            if self._steps > MAX_STEPS:
                raise TooLarge("its sums have too many terms")
            value = getattr(self, f"_{node.kind}")(node, letters)
            if is_array(value):
                is_made = node.kind not in ("name", "hat", "group")
                self._steps += is_made * value.size * min(value.shape) ** (value.ndim > 1)
            elif node.kind in ("pow", "div", "call") and MAX_BITS < mp.mag(value) < mp.inf and not self._is_cheap(node):
                raise TooLarge("it makes a number of more than 30,000 digits")
            return value
        except TooLarge as error:
            raise Unreadable(str(error), node.at) from None

    def _is_cheap(self, node: Node) -> bool:
        return any(node is each for each in _operands(self._tree))

    def span(self, letter: str, within: Node, letters: Letters, otherwise: range | None = None) -> range:
        """The values that an index takes, from what it indexes."""
        for node in within.walk():
            if node.kind == "sub" and letter in (indices := [index.text for index in node.args[1:]]):
                try:
                    return self._axis(node, indices.index(letter), letters)
                except KeyError:  # What it indexes holds an index that is not set yet.
                    continue
        return otherwise or range(1, self._env.count + 1)

    def _axis(self, node: Node, axis: int, letters: Letters) -> range:
        base, glossary = node.args[0], self._glossary
        if definition := base.kind == "name" and glossary.definitions.get((base.text, len(node.args) - 1)):
            return glossary.span(definition.letters[axis], definition.meaning, self._values) or range(0)
        shape = np.shape(self._whole(base, letters))
        if axis >= len(shape):
            raise Unreadable("this takes no such index", node.at)
        return range(1, shape[axis] + 1)

    def _all(self, nodes: Sequence[Node], letters: Letters) -> list[Any]:
        return [self.value(node, letters) for node in nodes]

    def _number(self, node: Node, letters: Letters) -> Any:
        return self._numbers[node.text] if node.text in self._numbers else _number(node.text)

    def _letter(self, node: Node, letters: Letters) -> Any:
        return letters[node.text] * mp.one

    def _constant(self, node: Node, letters: Letters) -> Any:
        if node.text != "I":
            return _CONSTANTS[node.text]
        lengths = [len(self._values[variable.name]) for variable in self._glossary.model.params if variable.shape]
        if not lengths:
            raise Unreadable("I is the identity matrix, and this question has no matrices", node.at)
        return WHOLE["eye"](letters.get("#I") or lengths[0])

    def _name(self, node: Node, letters: Letters) -> Any:
        if node.text in self._values:
            value = self._values[node.text]
            return value if is_array(value) else mp.convert(value)
        if (node.text, 0) not in self._glossary.definitions:
            raise Unreadable(f"{node.text} needs its indices", node.at)
        return self._env.defined(node.text, ())

    def _hat(self, node: Node, letters: Letters) -> Any:
        hat = self._glossary.hats.get(node.args[0].text)
        return self._values[hat] if hat else self.value(node.args[0], letters)

    def _bar(self, node: Node, letters: Letters) -> Any:
        if node.args[0].text not in self._glossary.lexicon.observed:
            raise Unreadable("only data can have a bar", node.at)
        name = node.args[0].text
        return self._values[self._glossary.write.names.marked(self._glossary.stacked.get(name, name), "bar")]

    def _whole(self, base: Node, letters: Letters) -> Any:
        """What a subscript picks from. The bar of a number, with a subscript, is the mean of a group."""
        value = self.value(base, letters)
        groups = [v for v in self._glossary.model.columns if v.space.categorical and not v.shape]
        if base.kind != "bar" or is_array(value) or not groups:
            return value
        column, labels = self.value(base.args[0], letters), self._values[groups[-1].name]
        return np.array([REDUCERS["mean"](column[labels == j + 1]) for j in range(int(labels.max()))], object)

    def _sub(self, node: Node, letters: Letters) -> Any:
        base, *indices = node.args
        if base.kind == "hat" and indices[-1].text == "0" and (own := f"{base.args[0].text}_hat0") in self._values:
            return self._values[own]
        for axis, index in enumerate(indices):
            if index.kind == "letter" and index.text in "·:":
                each = node.having(base, *indices[:axis], Node("letter", text=str(axis)), *indices[axis + 1 :])
                entries = [self._sub(each, {**letters, str(axis): k}) for k in self._axis(node, axis, letters)]
                return REDUCERS["sum" if index.text == "·" else "items"](entries)
        places = [letters[j.text] if j.kind == "letter" else self.value(j, letters) for j in indices]
        if base.kind == "name" and (base.text, len(places)) in self._glossary.definitions:
            return self._env.defined(base.text, [*map(int, places)])
        value = self._whole(base, letters)
        for group, at in self._glossary.model.groups if base.kind == "bar" and not is_array(value) else ():
            if len(places) == 1 and not is_array(places[0]) and places[0] == int(at):
                return REDUCERS["mean"](self.value(base.args[0], letters)[self._values[group.name] == int(at)])
        if base.text == "norm" and indices[0].text == "2":
            return value
        if np.ndim(value) < len(places):
            raise Unreadable("this takes no such index", node.at)
        if is_array(places[0]):
            return value[places[0] != 0] if bare(indices[0]).kind == "relation" else value[places[0].astype(int) - 1]
        if base.text == "sort" and places[0] % 1 == 0.5:
            return (value[int(places[0]) - 1] + value[int(places[0])]) / 2
        if any(place % 1 or not place for place in places):
            return mp.nan
        return value[tuple(int(place) - int(place > 0) for place in places)]

    def _group(self, node: Node, letters: Letters) -> Any:
        return self.value(node.args[0], letters)

    def _list(self, node: Node, letters: Letters) -> Any:
        items = self._all(node.args, letters)
        if len({np.shape(item) for item in items}) > 1:
            return np.concatenate([np.ravel(item) for item in items])
        return np.array(items, object)

    def _add(self, node: Node, letters: Letters) -> Any:
        total, *terms = values = self._all(node.args, letters)
        if np.ndarray not in map(type, values):
            return sum(terms, total)
        if "#I" not in letters and len(sizes := {len(value) for value in values if operations.is_square(value)}) > 1:
            # An identity matrix has the size of what it is added to.
            return self._add(node, {**letters, "#I": self._env.count if self._env.count in sizes else max(sizes)})
        for term in terms:
            shapes = {np.shape(total), np.shape(term)} - {()}
            if len(shapes) > 1 and not self._by_entry and self._env.count not in {shape[0] for shape in shapes}:
                raise Misfit(f"it adds {describe(total)} and {describe(term)}")
            total = entrywise(operator.add, total, term)
        return total

    def _neg(self, node: Node, letters: Letters) -> Any:
        return -self.value(node.args[0], letters)

    def _pm(self, node: Node, letters: Letters) -> Any:
        return self.value(node.args[0], letters) * letters["±"]

    def _mul(self, node: Node, letters: Letters) -> Any:
        left, right = self._all(node.args, letters)
        if not (is_array(left) or is_array(right)):
            return left * right if left and right else mp.zero  # 0 log 0 is 0.
        return operations.times(left, right, node.text, self._by_entry, self._env.count)

    def _div(self, node: Node, letters: Letters) -> Any:
        top, bottom = self._all(node.args, letters)
        if operations.is_square(bottom) and not self._by_entry:
            if is_array(top):
                raise Misfit("it divides by a matrix, which does not say on which side the inverse stands")
            return operations.inverse(bottom) * top
        return entrywise(operator.truediv, top, bottom)

    def _pow(self, node: Node, letters: Letters) -> Any:
        base, exponent = self._all(node.args, letters)
        return operations.power(base, exponent, self._by_entry)

    def _transpose(self, node: Node, letters: Letters) -> Any:
        return operations.transposed(self.value(node.args[0], letters))

    def _relation(self, node: Node, letters: Letters) -> Any:
        left, right = self._all(node.args, letters)
        return related(node.text, left, right, "≤" in letters)

    def _cases(self, node: Node, letters: Letters) -> Any:
        for place in range(0, len(node.args), 2):
            if is_array(truth := self.value(node.args[place + 1], letters)):
                rest = self._cases(node.having(*node.args[place + 2 :]), letters)
                return entrywise(lambda t, a, b: a if t else b, truth, self.value(node.args[place], letters), rest)
            if truth:
                return self.value(node.args[place], letters)
        # Cases for < and for > leave out only the point where they meet.
        return mp.nan if "≤" in letters else self._cases(node, {**letters, "≤": True})

    def _option(self, node: Node, letters: Letters) -> Any:
        raise Unreadable("this was not expected", node.at)

    def _options(self, nodes: Sequence[Node], letters: Letters) -> dict[str, Any]:
        return {node.text: self.value(node.args[0], letters) for node in nodes if node.kind == "option"}

    def _call(self, node: Node, letters: Letters) -> Any:
        if node.text == "slope":
            function, order = node.args
            *first, last = self._all(function.args, letters)
            return central_difference(lambda t: ENTRYWISE[function.text](*first, t), last, min(int(order.text), 2))
        args = self._all([arg for arg in node.args if arg.kind != "option"], letters)
        self._steps += SPECIAL_STEPS * max(map(np.size, args), default=1) * (node.text in SPECIALS)
        try:
            if node.text in ("max", "min"):
                return entrywise(REDUCERS[node.text], *args)
            if node.text in REDUCERS and not any(map(is_array, args)) and "letter" not in (a.kind for a in node.args):
                return REDUCERS[node.text](args)
            if node.text in ENTRYWISE and len(args) == len(node.args):
                return entrywise(ENTRYWISE[node.text], *args)
            return WHOLE[node.text](*args, **self._options(node.args, letters))
        except (TypeError, KeyError, AttributeError) as error:
            if any(isinstance(arg, mp.mpc) for arg in args):
                return mp.nan
            raise Unreadable(f"{node.text} is not a function of these arguments", node.at) from error

    def _over(self, node: Node, letters: Letters) -> Any:
        body, *parts = node.args
        options, reduce = self._options(parts, letters), REDUCERS[node.text]
        if options.keys() - {"axis", "flat", "ddof" if node.text[:2] in ("va", "st", "sd") else "weights"}:
            raise Unreadable(f"{node.text} takes no such option", node.at)
        lost = [options["ddof"]] if "ddof" in options else []
        if any(part.kind in ("range", "each") for part in parts):
            return reduce([self.value(body, inner) for inner in self._each(node, letters)], *lost)
        value = self.value(body, letters)
        for condition in (part for part in parts if part.kind != "option"):
            value = value[self.value(condition, letters) != 0]
        if "weights" in options:
            return np.tensordot(options["weights"], value, 1)[()] / sum(options["weights"])
        if not is_array(value):
            if node.text not in ("sum", "prod", "mean"):
                raise Unreadable(f"{node.text} has no index or data to run over", node.at)
            return reduce([value] * self._env.count)
        if value.ndim == 1 or "flat" in options or "axis" not in options and bare(body).kind != "name":
            return reduce(list(value.flat), *lost)
        lanes = np.moveaxis(value, int(options.get("axis", 0)), -1)
        reduced = np.array([reduce(list(lane), *lost) for lane in lanes], object)
        return reduced[None, :] if self._by_rows and not options.get("axis") else reduced

    def _each(self, node: Node, letters: Letters) -> Iterator[Letters]:
        ranges, arrays = ([part for part in node.args[1:] if part.kind == kind] for kind in ("range", "each"))
        conditions = [part for part in node.args[1:] if part.kind not in ("range", "each", "option")]
        spans = [self._range(part, node, letters) for part in ranges]
        rows = [*zip(*(self.value(part.args[0], letters) for part in arrays), strict=True)] or [()]
        names = [part.text for part in (*ranges, *arrays)]
        for indices, row in ((indices, row) for indices in product(*spans) for row in rows):
            inner = {**letters, **dict(zip(names, (*indices, *row), strict=True))}
            if all(self.value(condition, inner) for condition in conditions):
                yield inner

    def _range(self, part: Node, within: Node, letters: Letters) -> range:
        if not part.args:
            return self.span(part.text, within, letters)
        low, high = self._all(part.args, letters)
        if max(abs(low), abs(high)) > MAX_STEPS:
            raise TooLarge("its sums have too many terms")
        own = self.span(part.text, within, letters, otherwise=range(1)) if low == 0 else None
        # From 0 to n - 1 is over the same rows as from 1 to n.
        return own if own and own == range(1, int(high) + 2) else range(int(low), int(high) + 1)
