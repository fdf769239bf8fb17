"""What the source of any model in the entries of arrays has: its variables, its routines, and their kernels."""

from collections.abc import Mapping, Sequence
from textwrap import indent

import sympy as sp

from symgen.algebra.indexed import Entry, Index, free_indices
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.spaces import SIDES, Space
from symgen.codegen.ranges import range_source
from symgen.codegen.statements import Routine, names_of
from symgen.model.joint import Joint
from symgen.model.nodes import Node
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Define, Statement


class TensorModule:
    def __init__(self, joint: Joint, arrays: ArrayNames) -> None:
        self._joint, self._arrays, self._names = joint, arrays, names_of(joint, arrays)
        self._routines: list[Routine] = []
        self._unmade: dict[sp.Expr, sp.Expr] = {}
        """Arrays that are never made, with what stands for them."""

    def _declared(self, title: str, kind: str) -> dict[str, str]:
        """The first fields of any JointKernels."""
        joint = self._joint
        return {
            "title": repr(title),
            "kind": repr(kind),
            "variables": mapping_of({name: self._variable(node) for name, node in joint.nodes.items()}),
            "size_keys": repr({size.name: self._names[size] for size in joint.sizes}),
            "rows": repr(joint.rows.name),
        }

    def _joined(self, functions: Sequence[str], kind: str, fields: Mapping[str, str]) -> str:
        settings = block_of(f"{kind}(", [f"{name}={value}" for name, value in fields.items()], ")")
        return "\n\n\n".join([*functions, "def derived_kernels():\n" + indent(f"return {settings}\n", "    ")])

    def _about_data(self) -> dict[str, str]:
        joint, names = self._joint, self._names
        fields = {
            "is_chain": joint.is_chain,
            "fixed": {name: value.tolist() for name, value in joint.nodes.fixed.items()},
            "seen": {name: (names[own], len(own.indices)) for name, own in joint.seen.items()},
            "imputed": {name: (names[gap], own.name) for name, (gap, own) in joint.imputed.items()},
        }
        return {field: repr(value) for field, value in fields.items() if value}

    def _checks(self) -> dict[str, str]:
        joint, found = self._joint, {}
        margins = {words: margin for factor in joint.factors for words, margin in factor.margins.items()}
        for node in joint.having("data"):
            for side in (side for side in SIDES if node.space.end(side).free_symbols and not node.space.categorical):
                words = f"{node.name} must be at {'most' if side > 0 else 'least'} {_plain(node.space.end(side))}"
                margins[words] = joint.seen.get(node.name, 1) * side * (node.space.end(side) - node.entry)
        for factor in (factor for factor in joint.factors if factor.node.role == "data"):
            seen = joint.seen.get(factor.node.name, 1)
            margins |= {f"{words} must hold": -seen * sp.Abs(excess) for words, excess in factor.constraints.items()}
        params = [node.entry for node in joint.having("params")]
        for field, is_late in (("margins", False), ("parameter_margins", True)):
            own = {words: margin for words, margin in margins.items() if holds(margin, params) == is_late}
            if own:
                found[field] = self._results(field, "What must not be negative.", own)
        return found

    def _variable(self, node: Node) -> str:
        lengths = tuple(map(str, node.sizes))
        parts = [repr(self._names[node.symbol]), repr(node.role), repr(lengths), numeric_range(node.space)]
        parts += [f"categories={str(node.space.high)!r}"] * node.space.categorical
        parts += ["is_vector=True"] if node.is_vector else []
        return f"Declared({', '.join(parts + ['is_local=True'] * self._joint.is_local(node))})"

    def _add(self, wish: str, purpose: str, statements: Sequence[Statement], **options: object) -> str:
        name = self._names.fresh(f"derived_{wish}").removeprefix("derived_")
        self._routines.append(Routine(name, purpose, tuple(statements), **options))  # type: ignore[arg-type]
        return f"derived_{name}"

    def _results(self, wish: str, purpose: str, values: Mapping[str, sp.Expr], batched: bool = False) -> str:
        rows = self._joint.rows
        axes = {key: sorted(free_indices(value), key=lambda index: index.size != rows) for key, value in values.items()}
        return self._arrays_of(wish, purpose, {key: (value, axes[key]) for key, value in values.items()}, batched)

    def _arrays_of(
        self, wish: str, purpose: str, values: Mapping[str, tuple[sp.Expr, Sequence[Index]]], batched: bool = False
    ) -> str:
        """A routine that returns each value, by key, with those axes."""
        own = {key: self._arrays.new(wish, axes) for key, (_, axes) in values.items()}
        statements = [Define(own[key], value) for key, (value, _) in values.items()]
        return self._add(wish, purpose, statements, results=own, batched=batched, inline=self._unmade)


def _plain(expr: sp.Expr) -> str:
    return str(expr.replace(lambda part: isinstance(part, Entry), symbol_of))


def numeric_range(space: Space) -> str:
    """Its ends that are numbers. The margins hold any others."""
    for side in (side for side in SIDES if space.end(side).free_symbols):
        space = space.with_end(side, side * sp.oo, True)
    return range_source(space, lambda end: repr(float(end)).replace("inf", "np.inf"))


def block_of(opening: str, items: Sequence[str], closing: str) -> str:
    return opening + "".join(f"\n{indent(item, '    ')}," for item in items) + ("\n" if items else "") + closing


def mapping_of(sources: Mapping[str, str]) -> str:
    return block_of("{", [f"{key!r}: {source}" for key, source in sources.items()], "}")
