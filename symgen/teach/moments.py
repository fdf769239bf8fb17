"""Sides that speak of the distribution, such as E[x], Var(xbar) and log(p(x)/q(x)), worked out by quadrature."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from symgen.teach.comparing import agree, floats
from symgen.teach.environments import Environment, is_moderate
from symgen.teach.evaluation import NoValue, evaluate
from symgen.teach.key import LEAST_ENVS, Answer, wrong
from symgen.teach.marker import Marker
from symgen.teach.operations import Misfit
from symgen.teach.reading.clauses import beside, bracketed
from symgen.teach.reading.reader import Side, TypedFormula
from symgen.teach.reading.tree import Unreadable
from symgen.teach.samples import exact
from symgen.teach.verdict import Counterexample, Verdict, undecided
from symgen.verify.evaluate import mp, value_of
from symgen.verify.masses import Integrator

ENVS = 5
MOST_POINTS = 1500
EQUAL, UNEQUAL = 1e-6, 1e-2
"""A difference between these may be the quadrature's own."""
_MOMENT = re.compile(r"(E|var|V)(?: _ (?:\{ )?([^ {]+)(?: \})?)? [(\[{]")
_OPERATOR = re.compile(r"(?<!\S)(E|V|var|[Cc]ov|[Cc]orr?|sd|std|MSE|[Bb]ias)(?: _ (?:\{.*?\}|\S+))? [^_/*+-]")
_DENSITY = re.compile(r"([pqPQ])(?: \( \w+ \))?(?= [^_(]|$)")

Quantity = Callable[[Environment], Any]


class StatedMoments:
    """For a family of one number with no covariates. In a divergence, an expectation is under the first member."""

    def __init__(self, marker: Marker) -> None:
        self._key, self._model, self._is_pair = marker.key, marker.glossary.model, marker.glossary.kind == "divergence"
        self._integrator, self._column = Integrator(marker.samples.points), self._model.data[0].name
        self._masses = cache(self._quadrature)

    def quantity(self, side: Side) -> Answer | None:
        """None unless it holds a moment or a density, and can be worked out."""
        model = self._model
        if not (self._integrator.is_univariate and model.family.normalised) or model.given:
            return None
        with suppress(Unreadable, Misfit):
            formula, parts = self._read(side)
            answer = self.of_one_row(formula, parts)
            if parts and sum(is_moderate(answer(env)) for env in self._key.envs[:ENVS]) >= LEAST_ENVS:
                return answer
        return None

    def of_one_row(self, formula: TypedFormula, parts: dict[str, Quantity]) -> Answer:
        if not is_of_one_row(formula):
            raise Unreadable("it is a statistic", 0)
        return Answer(lambda env: _value(formula, parts, self._filled(env, env.sample.values[self._column][0])))

    def compared(self, found: Answer, expected: Answer, tolerance: float = 0, names: Collection[str] = ()) -> Verdict:
        pairs = {env: (found(env), expected(env)) for env in self._key.envs[:ENVS]}
        pairs = {env: pair for env, pair in pairs.items() if is_moderate(pair)}
        for env, pair in pairs.items():
            if not agree(*pair, max(tolerance, UNEQUAL)):
                listed = [v.name for v in self._model.variables if v.name != self._column or v.name in names]
                values = env.sample.values | {self._column: _first(env, self._column)}
                example = Counterexample({name: floats(values[name]) for name in listed}, *map(floats, pair))
                return wrong(None, example)
        if len(pairs) >= LEAST_ENVS and all(agree(*pair, max(tolerance, EQUAL)) for pair in pairs.values()):
            return Verdict("correct", "Correct.")
        return undecided("This expectation could not be worked out closely enough.")

    def _read(self, side: Side) -> tuple[TypedFormula, dict[str, Quantity]]:
        """Each moment and density gives way to a numeral, whose value comes from the quantity of that name."""
        tokens, parts, k = [*side.tokens], dict[str, Quantity](), 0
        while k < len(tokens):
            rest, part = side.having(tokens[k:]).words, None
            is_free = not side.lexicon.declares(tokens[k].text) and not (k and tokens[k - 1].type == "SUB")
            if is_free and (found := _MOMENT.match(rest)):
                start = k + len(found[0].split())
                end = next((j for j in range(start, len(tokens)) if tokens[j].depth <= tokens[k].depth), start) + 1
                own = ("p", "P", "1") if self._is_pair else ("x", "X", *self._key.glossary.hats)
                if found[2] not in (None, *own) or end == start + 1:
                    raise Unreadable("it is under another distribution", tokens[k].at)
                part = self._moment(*self._read(side.having(tokens[start : end - 1])), found[1] != "E")
            elif is_free and self._is_pair and (found := _DENSITY.match(rest)):
                end, part = k + len(found[0].split()), partial(self._density, found[1] in "qQ")
            if part:
                parts[numeral := f"{len(parts) + 1}e-99"] = part
                stand_in = bracketed([beside(tokens[k], "NUMBER", numeral)])
                tokens[k:end] = [token._replace(depth=token.depth + tokens[k].depth) for token in stand_in]
            k += 1
        return side.having(tokens).formula(), parts

    def _density(self, is_second: bool, env: Environment) -> Any:
        names = [variable.name for variable in self._model.params]
        swapped = zip(names, np.roll(names, len(names) // 2 if is_second else 0), strict=True)
        values = {name: env.values[other] for name, other in swapped}
        value = value_of(self._model.family.expression, env.values | values | {self._column: _first(env, self._column)})
        return mp.exp(value) if self._model.family.density is None else value

    def _moment(self, body: TypedFormula, parts: dict[str, Quantity], is_variance: bool) -> Quantity:
        """A sum over the rows has the mean that it would have if they were all one draw, and 1/n of the variance."""
        kinds, is_of_row = {node.kind for node in body.tree.walk()}, is_of_one_row(body)
        if kinds & {"hat", "relation"} or not (parts or self._column in body.names):
            raise Unreadable("this is no smooth function of the data", 0)

        @cache
        def moment(env: Environment) -> Any:
            def at(point: Any) -> Any:
                return _value(body, parts, self._filled(env, point))

            if not is_of_row:
                additive = sum(map(at, env.values[self._column])) / env.count
                if not agree(evaluate(body, env), additive, 1e-12):
                    return mp.nan
            points, masses = self._masses(env)
            values = np.array([*map(at, points)], object)
            if not (points and is_moderate(values)):
                return mp.nan
            terms = masses * ((values - masses @ values) ** 2 if is_variance else values)
            if abs(terms)[masses < 1e-12].sum() > EQUAL * abs(terms).sum():  # It may be infinite.
                return mp.nan
            total = terms.sum() if abs(terms.sum()) > EQUAL * abs(terms).sum() else mp.zero
            return total / env.count if is_variance and not is_of_row else total

        originals = {id(env.sample): env for env in self._key.envs}
        return lambda env: moment(originals[id(env.sample)])

    def _quadrature(self, env: Environment) -> tuple[Sequence[Any], np.ndarray]:
        """No points where it has missed some of the mass."""
        found = self._integrator.masses(env.sample.values)
        kept = found.masses > 1e-20
        is_good = abs(found.total - 1) < EQUAL / 10 and kept.sum() <= MOST_POINTS
        return [*map(exact, found.points[kept])] if is_good else [], found.masses[kept]

    def _filled(self, env: Environment, point: Any) -> Environment:
        """With every row at one point."""
        mean = env.glossary.write.names.marked(self._column, "bar")
        return env.having(env.values | {self._column: np.full(env.count, point, object), mean: point})


def holds_moment(side: Side, or_density: bool = False) -> bool:
    names = [found[1] for found in _OPERATOR.finditer(side.words)]
    names += [token.text for token in side.tokens if or_density and token.text in (*"pqPQ",)]
    return not all(map(side.lexicon.declares, names))


def _first(env: Environment, column: str) -> Any:
    return np.ravel(env.values[column])[0]


def is_of_one_row(formula: TypedFormula) -> bool:
    nodes = [*formula.tree.walk()]
    indices = {index for node in nodes if node.kind == "sub" for index in node.args[1:]}
    is_statistic = any(node.kind in ("over", "bar", "hat") for node in nodes)
    return len(indices) <= 1 and all(index.kind == "letter" for index in indices) and not is_statistic


def _value(formula: TypedFormula, parts: dict[str, Quantity], env: Environment) -> Any:
    """Where all the rows are alike."""
    with suppress(NoValue, ZeroDivisionError):
        first, *rest = np.ravel(evaluate(formula, env, {numeral: part(env) for numeral, part in parts.items()}))
        return first if all(entry == first for entry in rest) else mp.nan
    return mp.nan
