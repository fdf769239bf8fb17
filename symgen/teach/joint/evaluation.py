"""The value of a student's formula that has plates, labels as indices, expectations and named densities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import Entry
from symgen.teach import operations
from symgen.teach.evaluation import Evaluator, Letters
from symgen.teach.joint import symbolic
from symgen.teach.joint.named import log_density_of
from symgen.teach.joint.question import JointQuestion, TrialCase, Unjudged, Values
from symgen.teach.operations import entrywise, is_array, is_square
from symgen.teach.reading.plates import MOMENTS
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.reading.tree import Node, Unreadable, bare
from symgen.verify.evaluate import mp

_MOST_STEPS = 60_000
_SET, _GIVEN, _ROW = "#set", "#given", "#row"
"""Among the letters, inside a moment: the labels' values so far, its conditions, and the copy that a name means."""
precise = np.frompyfunc(lambda number: mp.mpf(float(number)), 1, 1)


class _Unset(Exception):
    """The entry of a label that is averaged over is needed. Each of its values is then tried."""


@dataclass(frozen=True)
class Point:
    """Where a formula is worked out."""

    question: JointQuestion
    case: TrialCase
    values: Values
    habit: Callable[[Any], Any] = lambda value: value
    """It is applied to the last argument of a named distribution."""

    @property
    def count(self) -> int:
        return int(self.values[self.question.joint.rows.name])


def is_moment(node: Node) -> bool:
    return node.kind == "call" and (node.text in MOMENTS or node.text == "dot" and len(node.args) == 1)


class JointEvaluator(Evaluator):
    def __init__(self, point: Point, formula: TypedFormula) -> None:
        self._env: Any = point
        self._point, self._nodes, self._tree = point, point.question.joint.nodes, formula.tree
        self._by_entry, self._by_rows, self._numbers, self._steps = formula.by_entry, formula.by_rows, {}, 0
        self._arrays: dict[tuple[str, bool], Any] = {}

    def value(self, node: Node, letters: Letters) -> Any:
        self._steps += 1
        try:
            if self._steps > _MOST_STEPS:
                raise operations.TooLarge("its sums have too many terms")
            value = getattr(self, f"_{node.kind}")(node, letters)
            if is_array(value) and node.kind not in ("name", "hat", "group"):
                self._steps += value.size
        except operations.TooLarge as error:
            raise Unreadable(str(error), node.at) from None
        if isinstance(value, _Unset):
            raise value
        return value

    def span(self, letter: str, within: Node, letters: Letters, otherwise: range | None = None) -> range:
        """Also from the label that it is compared with."""
        for node in within.walk():
            if node.kind == "relation" and letter in (side.text for side in node.args):
                for side in node.args:
                    if (own := self._nodes.get((side.args[0] if side.args else side).text)) and own.space.categorical:
                        return range(1, self.length(own.space.high) + 1)
        return super().span(letter, within, letters, otherwise)

    def length(self, size: sp.Expr) -> int:
        return int(self._point.values[size.name] if size.is_Symbol else size)

    def variable(self, name: str) -> np.ndarray:
        return np.asarray(self._array(name, {}), object)

    def _axis(self, node: Node, axis: int, letters: Letters) -> range:
        base = node.args[0]
        shape = np.shape(self._whole(base, {key: value for key, value in letters.items() if key != _SET}))
        if (own := self._nodes.get(base.text)) and own.space.categorical:
            shape = (*shape, self.length(own.space.high))
        if axis >= len(shape):
            raise Unreadable("this takes no such index", node.at)
        return range(1, shape[axis] + 1)

    def _constant(self, node: Node, letters: Letters) -> Any:
        """An identity matrix is the number 1 until it is added to a matrix, which gives its size."""
        return mp.one if node.text == "I" else super()._constant(node, letters)

    def _add(self, node: Node, letters: Letters) -> Any:
        terms = self._all(node.args, letters)
        if sizes := [len(term) for term in terms if is_square(term)]:
            identity, pairs = operations.WHOLE["eye"](sizes[0]), zip(node.args, terms, strict=True)
            terms = [identity * term if _is_identity(part, term) else term for part, term in pairs]
        total, *rest = terms
        for term in rest:
            if len({np.shape(total), np.shape(term)} - {()}) > 1 and not self._by_entry:
                raise operations.Misfit(f"it adds {operations.describe(total)} and {operations.describe(term)}")
            total = entrywise(lambda a, b: a + b, total, term)
        return total

    def _array(self, name: str, letters: Letters) -> Any:
        """Inside a moment, a variable that is averaged over has symbols as its entries."""
        is_random = _SET in letters and name in self._point.question.averaged
        if (name, is_random) not in self._arrays:
            value = self._point.values[name]
            self._arrays[name, is_random] = symbolic.entries(self._nodes[name], value) if is_random else precise(value)
        found = self._arrays[name, is_random]
        if not (is_random and self._nodes[name].space.categorical):
            return found
        return entrywise(
            lambda entry: precise(letters[_SET][entry]) if entry in letters[_SET] else _Unset(entry), found
        )

    def _name(self, node: Node, letters: Letters) -> Any:
        value, own = self._array(node.text, letters), self._nodes.get(node.text)
        return value[letters[_ROW]] if _ROW in letters and own and own.role == "latent" and own.plates else value

    def _hat(self, node: Node, letters: Letters) -> Any:
        name = f"{node.args[0].text}_hat"
        return self._array(name, letters) if name in self._point.values else self.value(node.args[0], letters)

    def _bar(self, node: Node, letters: Letters) -> Any:
        own = self._nodes.get(node.args[0].text.lower()) or self._nodes.get(node.args[0].text)
        if own is None or not own.plates:
            raise Unreadable("only a variable on a plate can have a bar", node.at)
        copies = self._array(own.name, letters)
        return copies.sum(axis=0) / len(copies)

    def _whole(self, base: Node, letters: Letters) -> Any:
        if base.kind == "bar":
            raise Unreadable("a bar with a subscript needs a definition", base.at)
        if base.kind != "name":
            return self.value(base, letters)
        counts = f"{base.text}#counts"
        return self._array(counts if counts in self._point.values else base.text, letters)

    def _sub(self, node: Node, letters: Letters) -> Any:
        base, *indices = node.args
        if any(index.kind == "letter" and index.text in "·:" for index in indices):
            raise Unreadable("write this index as a letter, with its sum", node.at)
        value, places = self._whole(base, letters), self._all(indices, letters)
        if any(is_array(place) or place % 1 for place in places):
            raise Unreadable("an index must be a whole number", node.at)
        if min(places) < 1:
            raise IndexError
        own, place = self._nodes.get(base.text), tuple(int(place) - 1 for place in places)
        if own and own.space.categorical and len(place) == np.ndim(value) + 1:  # One-hot, as z_nk is.
            if isinstance(label := np.asarray(value, object)[place[:-1]], _Unset):
                raise label
            return mp.mpf(label == places[-1])
        if np.ndim(value) < len(place):
            raise Unreadable("this takes no such index", node.at)
        return value[place]

    def _div(self, node: Node, letters: Letters) -> Any:
        top, bottom = self._all(node.args, letters)
        if is_square(bottom) and not self._by_entry:
            if is_array(top):
                raise operations.Misfit("it divides by a matrix, which does not say on which side the inverse stands")
            return symbolic.inverse(bottom) * top
        return entrywise(lambda a, b: a / b, top, bottom)

    def _pow(self, node: Node, letters: Letters) -> Any:
        base, exponent = self._all(node.args, letters)
        if symbolic.is_symbolic(base, exponent):
            return symbolic.power(base, exponent)
        return operations.power(base, exponent, self._by_entry)

    def _call(self, node: Node, letters: Letters) -> Any:
        if is_moment(node):
            return self._moment(node, letters)
        if node.text.startswith("~"):
            return self._density(node, letters)
        if _SET in letters or node.text in ("tr", "det", "bars"):
            args = self._all([arg for arg in node.args if arg.kind != "option"], letters)
            node = replace(node, text="norm") if node.text == "bars" and np.ndim(args[0]) == 1 else node
            if node.text in ("tr", "det", "bars") and _is_identity(node.args[0], args[0]):
                raise Unreadable("give this identity matrix its size, as in I_d", node.at)
            if symbolic.is_symbolic(*args):
                return symbolic.called(node.text, *args)
        return super()._call(node, letters)

    def _density(self, node: Node, letters: Letters) -> Any:
        args = self._all(node.args, letters)
        if node.text == "~beta" and len(args) == 2:
            return operations.ENTRYWISE["beta"](*args)
        value = log_density_of(node, args[0], args[1:], self._point.habit)
        if symbolic.is_symbolic(value):
            return sp.exp(value)
        return mp.zero if value == -mp.inf else operations.ENTRYWISE["exp"](value)

    def _moment(self, node: Node, letters: Letters) -> Any:
        """A variable without its subscript, as in Cov(z), must have the same moment in every copy."""
        indexed = {id(part.args[0]) for part in node.walk() if part.kind == "sub"}
        named = (self._nodes.get(part.text) for part in node.walk() if part.kind == "name" and id(part) not in indexed)
        plates = [own.sizes[0] for own in named if own and own.role == "latent" and own.plates]
        if not plates or _ROW in letters:
            return self._moment_of_copy(node, letters)
        first, *rest = (self._moment_of_copy(node, {**letters, _ROW: k}) for k in range(self.length(plates[0])))
        if any(np.max(abs(other - first)) > 1e-9 * np.max(abs(first)) for other in rest):
            raise Unreadable("this differs from copy to copy, so its variable needs a subscript", node.at)
        return first

    def _moment_of_copy(self, node: Node, letters: Letters) -> Any:
        args = [arg for arg in node.args if arg.kind != "option"]
        given = dict(self._condition(bare(arg.args[0]), letters) for arg in node.args if arg.kind == "option")
        if len(args) > 1 + (node.text == "Cov"):
            raise Unreadable(f"{node.text} is not a function of these arguments", node.at)
        if node.text not in ("Var", "Cov"):
            return self._mean([args[0]], letters, given)
        means = [self._mean([arg], letters, given) for arg in (args[0], args[-1])]
        return self._mean([args[0], args[-1]], letters, given) - np.multiply.outer(*means)

    def _condition(self, node: Node, letters: Letters) -> tuple[sp.Expr, int]:
        """k_i = j, or k_i alone for the value that it has."""
        label, value = node.args if node.kind == "relation" and node.text == "=" else (node, node)
        base, *indices = label.args if label.kind == "sub" else [label]
        if (own := self._nodes.get(base.text)) is None:
            raise Unreadable("only a label can be a moment's condition", node.at)
        places = [int(place) for place in self._all(indices, letters)] or [letters.get(_ROW, 0) + 1] * own.plates
        return Entry(own.symbol, *map(sp.Integer, places)), int(self.value(value, letters))

    def _mean(self, factors: Sequence[Node], letters: Letters, given: Mapping[sp.Expr, int]) -> Any:
        """Of the outer product of the factors."""
        expect, names = self._point.case.expect, self._point.question.averaged
        if not factors[1:] and (parts := linear_parts(factors[0], names)):
            return self.value(parts, {**letters, _GIVEN: given})
        if expect is None:
            raise Unjudged("Nothing is averaged over in this question, and the answer has an expectation.")

        def weighted(labels: Mapping[sp.Expr, int]) -> Any:
            try:
                first, *rest = self._all(factors, {**letters, _SET: labels})
            except _Unset as unset:
                (entry,) = unset.args
                count = self.length(self._nodes[symbolic.name_of(entry)].space.high)
                return sum(weighted({**labels, entry: k + 1}) for k in range(count))
            except TypeError:
                raise Unjudged("One of its expectations could not be worked out.") from None
            product = np.multiply.outer(np.asarray(first, object), rest[0]) if rest else first
            return entrywise(lambda entry: mp.mpf(expect(sp.sympify(entry), labels)), np.asarray(product, object)[()])

        return weighted(given) / expect(sp.S.One, given)

    def _expected(self, node: Node, letters: Letters) -> Any:
        return self._mean(node.args, letters, letters[_GIVEN])


def _is_identity(node: Node, value: Any) -> bool:
    return not is_array(value) and any(part.kind == "constant" and part.text == "I" for part in node.walk())


def linear_parts(node: Node, names: frozenset[str]) -> Node | None:
    """With the expectation moved inside a sum or past a constant, so that few labels are tried at once."""

    def is_random(part: Node) -> bool:
        return any(each.kind == "name" and each.text in names for each in part.walk())

    inner = partial(Node, "expected")
    if not is_random(node := bare(node)):
        return node
    if node.kind == "over" and node.text == "sum" and node.args[1:] and not any(map(is_random, node.args[1:])):
        return node.having(inner(node.args[:1]), *node.args[1:])
    is_scaled = node.kind == "mul" and not all(map(is_random, node.args))
    if node.kind in ("add", "neg") or is_scaled or node.kind == "div" and not is_random(node.args[1]):
        return node.having(*(inner((part,)) for part in node.args))
    return None
