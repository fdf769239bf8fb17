"""The source of the kernels for a model of several variables."""

from collections.abc import Sequence
from string import ascii_lowercase
from textwrap import indent

import sympy as sp

from symgen.algebra.degree import degree_in
from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.nodes import symbol_of
from symgen.algebra.spaces import Space
from symgen.algebra.tensors import Term, partial, terms_of, total
from symgen.codegen.sparse import CELL_COLUMNS, CELL_ROWS, CELLS, NonzeroCells, NotSparse, in_tables, is_of_lookups
from symgen.codegen.statements import routine_sources
from symgen.codegen.tensor_module import TensorModule, block_of, mapping_of, numeric_range
from symgen.infer.ancestral import ancestral_draws
from symgen.model.joint import Joint
from symgen.record.arrays import ArrayNames
from symgen.record.iteration import Coordinate, Define, Iteration, Normalise, Statement, Update
from symgen.solve.conditionals.gaussian import is_smooth


def iteration_source(
    joint: Joint, arrays: ArrayNames, iteration: Iteration, title: str, with_gaps: str | None = None
) -> str:
    """`with_gaps` is the source for the same model where data may be missing."""
    try:
        return _Module(joint, arrays, iteration, sparse=True).source(title, with_gaps)
    except NotSparse:
        return _Module(joint, arrays, iteration, sparse=False).source(title, with_gaps)


class _Module(TensorModule):
    def __init__(self, joint: Joint, arrays: ArrayNames, iteration: Iteration, sparse: bool) -> None:
        super().__init__(joint, arrays)
        self._iteration, self._is_sampler = iteration, iteration.kind == "gibbs"
        self._inline: dict[bool, dict[sp.Expr, sp.Expr]] = {False: self._unmade, True: {}}
        """For the steps of a sweep, and for those of a start."""
        self._totals: list[tuple[sp.Expr, sp.Symbol]] = []
        self._sparse = sparse and not self._is_sampler

    def source(self, title: str, with_gaps: str | None) -> str:
        joint, iteration, names = self._joint, self._iteration, self._names
        fields = self._declared(title, iteration.kind)
        fields["leading"] = block_of("(", [self._update(own, True) for own in iteration.leading], ")")
        fields["others"] = block_of("(", [self._update(own, False) for own in iteration.others], ")")
        if iteration.objective is None:
            fields["objective"] = self._results("objective", "The log-joint.", {"objective": joint.log_density}, True)
        else:
            fields |= self._for_ascent(iteration.objective) | self._gradients() | self._for_compression()
        fields |= self._checks() | self._about_data()
        if cells := self._cells():
            fields["sparse"] = repr(cells.counts.name)
        coordinates = [own for update in (*iteration.leading, *iteration.others) for own in update.coordinates]
        kept = [node.entry for node in joint.nodes.values() if node.is_unknown or node.role == "data"]
        kept += [part for own in coordinates for part in (own.name, own.information) if part is not None]
        weighted = not (self._is_sampler or joint.is_chain)
        parts = routine_sources(joint, names, self._routines, kept, weighted, cells)
        if with_gaps:
            body = ['"""The same, where a value may be missing."""', *with_gaps.strip().split("\n\n\n")]
            parts.append(
                "def derived_with_gaps():\n" + indent("\n\n".join([*body, "return derived_kernels()"]), "    ")
            )
            fields["with_gaps"] = "derived_with_gaps"
        return self._joined(parts, "JointKernels", fields)

    def _for_ascent(self, objective: sp.Expr) -> dict[str, str]:
        joint, iteration = self._joint, self._iteration
        purpose = "The log-likelihood." if iteration.kind == "em" else "The evidence lower bound."
        draws = {} if joint.seen or joint.imputed else ancestral_draws(joint, self._arrays)
        return {
            "objective": self._results("objective", purpose, {"objective": objective}),
            "summaries": mapping_of({key.partition(":")[2]: self._summary(key) for key in iteration.functions}),
            "draws": mapping_of({name: self._draw(name, own) for name, own in draws.items()}),
        }

    def _for_compression(self) -> dict[str, str]:
        if not (label := _quadratic_given(self._joint, self._iteration)):
            return {} if label is None else {"quadratic": repr(label)}
        (own,) = (step for step in self._iteration.leading[0].statements if isinstance(step, Normalise))
        logits = self._arrays.new("logits", own.names[0].indices)
        return {
            "quadratic": repr(label),
            "logits": self._add("logits", f"Of {label}.", [Define(logits, own.logits[0])], results={"logits": logits}),
            "label_keys": repr((self._names[own.names[0]], self._names[own.log_total])),
        }

    def _gradients(self) -> dict[str, str]:
        """By Fisher's identity, which needs every factor at its best for the parameters."""
        iteration, params = self._iteration, self._joint.having("params")
        is_exact = not self._totals and all(own.nodes[0] in params for own in iteration.others)
        if not (params and is_exact and iteration.expected_log_joint is not None):
            return {}
        if not is_smooth(iteration.expected_log_joint, [node.entry for node in params]):
            return {}
        terms, statements = terms_of(iteration.expected_log_joint), {}
        for node in params:
            slope = total(Term(partial(term.body, node.entry), term.summed) for term in terms)
            statements[self._names[node.symbol]] = Define(self._arrays.new("gradient", node.indices), slope)
        purpose, results = "The gradient of the objective.", {key: own.name for key, own in statements.items()}
        steps = list(statements.values())
        return {"gradients": self._add("gradients", purpose, steps, results=results, inline=self._inline[False])}

    def _tabled(self, statements: Sequence[Statement], is_leading: bool, at_points: bool) -> list[Statement]:
        found: list[Statement] = []
        for own in statements:
            is_split = isinstance(own, Normalise) and own.count != 1
            if not (isinstance(own, Normalise) and (is_split or (is_leading and is_of_lookups(own, self._joint.rows)))):
                found.append(own)
                continue
            steps, inline = in_tables(own, self._arrays, self._names)
            if is_split:
                self._totals.append((own.count, symbol_of(steps[-1].outputs[0])))
            if self._is_sampler:
                steps += [Define(name, value) for name, value in inline.items()]
            else:
                self._inline[at_points].update(inline)
            found += steps
        return found

    def _update(self, own: Update, is_leading: bool) -> str:
        stem, names = own.name.replace(", ", "_"), self._names
        sweep, start = self._inline[False], self._inline[True]
        steps = self._tabled(own.statements, is_leading and not self._is_sampler, False)
        parts = [repr(tuple(node.name for node in own.nodes))]
        parts.append(self._add(f"update_{stem}", own.purpose, steps, batched=self._is_sampler, inline=sweep))
        if not self._is_sampler and not all(self._joint.is_local(node) or node.role == "params" for node in own.nodes):
            parts.append(f"sets={tuple(names[name] for step in steps for name in step.outputs)!r}")
        if own.at_points and not (is_leading and own.nodes):
            steps = self._tabled(own.at_points, False, True)
            purpose = "The same at the others' values, for a start."
            parts.append("start=" + self._add(f"start_{stem}", purpose, steps, inline=start))
        if own.draw and not (is_leading and all(map(self._joint.is_local, own.nodes))):
            purpose = f"Values of {own.name} from their factor."
            parts.append("draw=" + self._add(f"draw_{stem}", purpose, own.draw, inline=sweep))
        if own.coordinates and not is_leading:
            parts.append(f"coordinates=({', '.join(map(self._coordinate, own.coordinates))},)")
            if own.refresh:
                parts.append("refresh=" + self._add(f"refresh_{stem}", "The expectations, after a move.", own.refresh))
        return f"Updater({', '.join(parts)})"

    def _coordinate(self, own: Coordinate) -> str:
        """With the key of its curvatures, and how their array lies along its axes, as `contract` spells it."""
        key, layout = None, ""
        if own.information is not None:
            axes, theirs = list(free_indices(own.name)), list(free_indices(own.information))
            # A precision matrix's second index is not the mean's, and its diagonal is wanted.
            twins = [j for j in theirs[-2:] if j in axes]
            key = self._names[own.information]
            layout = "".join(ascii_lowercase[axes.index(j if j in axes else twins[0])] for j in theirs)
        return f"({self._names[own.name]!r}, {numeric_range(own.space)}, {key!r}, {layout!r})"

    def _summary(self, key: str) -> str:
        own, name = self._iteration, key.partition(":")[2]
        purpose = f"What a fit reports of {name}."
        return self._add(
            f"summary_{name}", purpose, own.functions[key], results=own.results[key], inline=self._inline[False]
        )

    def _draw(self, name: str, statements: tuple[Statement, ...] | str) -> str:
        if isinstance(statements, str):
            return repr(statements)
        results = {self._names[self._joint.nodes[name].symbol]: self._joint.nodes[name].entry}
        return self._add(
            f"sample_{name}", f"Draw {name} from the model, given its parents.", statements, results=results
        )

    def _cells(self) -> NonzeroCells | None:
        counts = {count for count, _ in self._totals}
        if not (self._sparse and len(counts) == 1 and isinstance(own := counts.pop(), Entry) and len(own.indices) == 2):
            return None
        for symbol, size in zip((CELL_ROWS, CELL_COLUMNS), (index.size for index in own.indices), strict=True):
            self._names.add_label(symbol, size)
        for symbol in (CELL_ROWS, CELL_COLUMNS, CELLS):
            self._names.bind(symbol, symbol.name[1:])
        return NonzeroCells(own, tuple(symbol for _, symbol in self._totals))


def _quadratic_given(joint: Joint, iteration: Iteration) -> str | None:
    """Whether the rows count only through their mean and covariance: "" if so, or the label given which they do."""
    by_row = [node for node in joint.nodes.values() if node.plate == joint.rows]
    labels = [node for node in by_row if node.space.categorical]
    numbers = [node for node in by_row if node not in labels]
    if joint.is_chain or joint.seen or joint.imputed or any(node.space != Space() for node in numbers):
        return None
    if any(degree_in(term.body, [node.entry for node in numbers]) > 2 for term in joint.terms):
        return None
    latent = [node for node in by_row if node.role == "latent"]
    leading = [own.nodes for own in iteration.leading]
    if labels:
        return labels[0].name if len(labels) == 1 and latent == labels and leading == [tuple(labels)] else None
    return "" if all(leading) and {node for own in leading for node in own} == set(latent) else None
