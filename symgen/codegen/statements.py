"""Statements of an Iteration as Python functions, which take arrays by name and return those that they set."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp

from symgen.algebra.indexed import substituted
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.tensors import indices_of
from symgen.codegen.bundle import run
from symgen.codegen.printer import Names
from symgen.codegen.ranges import range_source
from symgen.codegen.sparse import NonzeroCells
from symgen.codegen.tensors import BATCH, EARLIER, ROW_COUNT, WEIGHTS, Scope
from symgen.model.joint import FIRST, LATER, Joint
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Define, Extent, Normalise, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM
from symgen.solve.conditionals.chains import FILTERED
from symgen.solve.conditionals.numerical import WARMING


@dataclass(frozen=True)
class Routine:
    name: str
    purpose: str
    statements: tuple[Statement, ...]
    results: Mapping[str, sp.Expr] | None = None
    """What it returns, by key. Otherwise that is whatever it sets that some routine reads."""
    batched: bool = False
    inline: Mapping[sp.Expr, sp.Expr] = field(default_factory=dict)
    """Arrays that are never made, with what stands for them."""


def names_of(joint: Joint, arrays: ArrayNames) -> Names:
    names = Names()
    for symbol in (WEIGHTS, EARLIER, ROW_COUNT, BATCH, FIRST, LATER, RANDOM, FILTERED, WARMING):
        names.bind(symbol, symbol.name[1:])
        names.fresh(symbol.name[1:])
    names.joined(node.symbol for node in joint.nodes.values())
    for node in (node for node in joint.nodes.values() if node.space.categorical):
        names.add_label(node.symbol, node.space.high)
    names.joined(joint.sizes)
    names.joined(arrays.typical)  # In the order of the derivation, so that every module of it has the same keys.
    return names


def _expressions(statement: Statement) -> list[sp.Expr]:
    if isinstance(statement, Define):
        return [statement.value]
    if isinstance(statement, Normalise):
        return [*statement.logits, statement.count]
    spaces = [part.space for part in statement.inputs if isinstance(part, Extent) and part.space]
    values = [part.value if isinstance(part, Tabulated) else part for part in statement.inputs]
    return [
        *(v for v in values if isinstance(v, sp.Expr)),
        *(end for space in spaces for end in (space.low, space.high)),
    ]


def _needed(statements: Sequence[Statement], wanted: Collection[sp.Basic]) -> tuple[list[Statement], set[sp.Basic]]:
    """The statements that lead to those arrays, and what they read from outside."""
    kept, live = [], {symbol_of(name) for statement in statements for name in statement.outputs} & set(wanted)
    for statement in reversed(statements):
        if live & (outputs := set(map(symbol_of, statement.outputs))):
            kept.append(statement)
            live = (live - outputs) | sp.Tuple(*_expressions(statement)).free_symbols
    return kept[::-1], live


def routine_sources(
    joint: Joint,
    names: Names,
    routines: Iterable[Routine],
    kept: Collection[sp.Expr] = (),
    weighted: bool = False,
    cells: NonzeroCells | None = None,
) -> list[str]:
    """`kept` are arrays to return even where no routine reads them."""
    routines = [_inlined(routine) for routine in routines]
    wanted = set(map(symbol_of, kept))

    def needed(routine: Routine) -> tuple[list[Statement], set[sp.Basic]]:
        if routine.results is None:
            return _needed(routine.statements, wanted)
        results = sp.Tuple(*routine.results.values()).free_symbols
        statements, read = _needed(routine.statements, results)
        return statements, read | (results - {symbol_of(name) for own in statements for name in own.outputs})

    while (more := wanted.union(*(needed(routine)[1] for routine in routines))) != wanted:
        wanted = more
    draws = [step for routine in routines for step in routine.statements if _is_draw(step)]
    random = {node.symbol for node in joint.having("latent")} | {symbol_of(n) for step in draws for n in step.outputs}
    random -= {node.symbol for node in joint.having("data")}
    return [_Writer(joint, names, r, random, weighted, cells).source(needed(r)[0], wanted) for r in routines]


def _is_draw(statement: Statement) -> bool:
    return isinstance(statement, Run) and RANDOM in statement.inputs


def compiled_steps(
    joint: Joint, arrays: ArrayNames, routines: Sequence[Routine]
) -> list[Callable[..., dict[str, Any]]]:
    """Functions that keep every array, under the keys that the model's estimator has."""
    names = names_of(joint, arrays)
    scope = run("\n\n".join(routine_sources(joint, names, routines, list(arrays.typical))))
    return [scope[f"derived_{routine.name}"] for routine in routines]


def compiled_value(
    joint: Joint,
    arrays: ArrayNames,
    statements: Sequence[Statement],
    value: sp.Expr,
    axes: Sequence[Any] = (),
    batched: bool = False,
) -> Callable[[Mapping[str, Any]], Any]:
    """An expression after some statements, as a function of the arrays by their keys."""
    result = arrays.new("result", axes)
    routine = Routine("value", "", (*statements, Define(result, value)), {"value": result}, batched)
    (function,) = compiled_steps(joint, arrays, [routine])
    return lambda state: function(**state)["value"]


def _inlined(routine: Routine) -> Routine:
    def change(expr: sp.Expr) -> sp.Expr:
        return substituted(expr, routine.inline) if holds(expr, routine.inline) else expr

    return replace(routine, statements=tuple(statement.mapped(change) for statement in routine.statements))


class _Writer:
    def __init__(
        self,
        joint: Joint,
        names: Names,
        routine: Routine,
        random: set[sp.Symbol],
        weighted: bool,
        cells: NonzeroCells | None,
    ) -> None:
        """`random` are the arrays that a batched routine has several of."""
        batched = set(random) if routine.batched else set()
        self._scope = Scope(names, joint.signs, joint.rows, weighted, batched, self._temporary)
        self._scope.rewrite = cells.summed if cells else self._scope.rewrite
        self._routine, self._names, self._cells = routine, names, cells
        self._lines: list[str] = []
        self._inner: list[str] = []
        self._unknown: list[sp.Expr] = []
        """The argument of the nested function that is being written."""
        self._known: dict[str, tuple[str, sp.Basic]] = {}
        self._locals: set[str] = set()
        self._inputs: set[sp.Symbol] = set()
        self._set: dict[sp.Symbol, None] = {}
        self._optional: set[sp.Symbol] = set()

    def source(self, statements: Sequence[Statement], wanted: Collection[sp.Basic]) -> str:
        routine, names = self._routine, self._names
        for statement in statements:
            self._write(statement)
        if routine.results is None:
            returned = {names[symbol]: names[symbol] for symbol in self._set if symbol in wanted}
        else:
            returned = {key: names[name] for key, name in routine.results.items()}
            self._inputs |= set(map(symbol_of, routine.results.values())) - set(self._set)
        arguments = [
            *sorted(names[symbol] for symbol in self._inputs - self._optional),
            *sorted(f"{names[symbol]}=None" for symbol in self._optional),
        ]
        entries = ", ".join(f"{key!r}: {value}" for key, value in returned.items())
        head = f"def derived_{routine.name}({', '.join([*arguments, '**_'])}):"
        purpose = routine.purpose.encode("unicode_escape").decode().replace('"', r"\"")
        return "\n    ".join([head, f'"""{purpose}"""', *self._lines, f"return {{{entries}}}"])

    def _local(self, wish: str) -> str:
        forms = (wish if k == 1 else f"{wish}_{k}" for k in range(1, len(self._locals) + 1000))
        name = next(form for form in forms if form not in self._locals and not self._names.is_taken(form))
        self._locals.add(name)
        return name

    def _temporary(self, expr: sp.Expr, source: str, wish: str) -> str:
        """Inside a nested function, all that does not change with its argument is computed once, outside."""
        is_inner = holds(expr, self._unknown)
        if source.isidentifier() or not (wish or (self._unknown and not is_inner)):
            return source
        if source not in self._known:
            self._known[source] = self._local(wish or "fixed_part"), expr
            (self._inner if is_inner else self._lines).append(f"{self._known[source][0]} = {source}")
        return self._known[source][0]

    def _forget(self, symbols: Collection[sp.Expr]) -> None:
        self._known = {source: pair for source, pair in self._known.items() if not holds(pair[1], symbols)}

    def _write(self, statement: Statement) -> None:
        scope, names = self._scope, self._names
        if isinstance(statement, Normalise) and statement.count != 1:
            for step in statement.spelt_out():
                self._write(step)
            return
        if isinstance(statement, Define):
            own = self._cells.defined(statement) if self._cells else statement
            source = scope.array(own.value, indices_of(own.name), whole=True)
        elif isinstance(statement, Normalise):
            (name,), (logit,) = statement.names, statement.logits
            source = f"normalised_logits({scope.array(logit, name.indices, whole=True)})"
        else:
            self._optional |= {statement.memory} if statement.memory is not None else set()
            inputs = [self._input(part, statement) for part in statement.inputs]
            source = f"{statement.routine}({', '.join(inputs)})"
        outputs = [symbol_of(name) for name in statement.outputs]
        self._inputs |= scope.read - set(self._set)
        if self._routine.batched and (_is_draw(statement) or holds(sp.Tuple(*_expressions(statement)), scope.batched)):
            scope.batched |= set(outputs)
        self._lines.append(f"{names.joined(outputs)} = {source}")
        self._set |= dict.fromkeys(outputs)
        self._forget(outputs)

    def _input(self, part: Tabulated | Extent | sp.Symbol | int | str, run: Run) -> str:
        scope = self._scope
        if isinstance(part, Extent):
            batch = scope.name(BATCH) + " + " if self._routine.batched and _is_draw(run) else ""
            if part.space is None:
                return batch + scope.shape(part.axes)
            ends = range_source(part.space, lambda end: scope.array(sp.S(end), part.axes))
            return f"{batch}{scope.shape(part.axes)}, {ends}"
        if not isinstance(part, Tabulated):
            return scope.name(part) if isinstance(part, sp.Symbol) else repr(part)
        if part.unknown is None:
            return scope.array(part.value, part.axes, whole=True)
        # The quadrature's points, like a sampler's chains, lie along a further axis in front.
        unknown, outer = symbol_of(part.unknown), set(scope.batched)
        self._unknown, self._inner = [unknown], []
        scope.batched |= {unknown} if part.is_batched else set()
        result, name = scope.array(part.value, part.axes, whole=True), self._local(f"{self._names[unknown]}_function")
        self._lines += [
            f"def {name}({self._names[unknown]}):",
            *(f"    {line}" for line in (*self._inner, f"return {result}")),
        ]
        scope.read.discard(unknown)
        self._unknown, scope.batched = [], outer
        self._forget([unknown])
        return name
