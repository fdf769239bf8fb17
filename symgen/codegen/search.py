"""Source for a Recipe's numerical search."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import sympy as sp

from symgen.algebra.averages import is_inside, reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.degree import is_affine
from symgen.algebra.expansion import degree
from symgen.algebra.indexed import Binder, Entry, free_indices, fresh_index, under_binders
from symgen.algebra.kinks import has_row_kinks
from symgen.algebra.matrices import Mat, is_column, normal
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Avg, Greatest, Least, Quantile, Statistic, holds, mean_of, outermost, size, varies
from symgen.algebra.signs import MAX_SIZE
from symgen.algebra.spaces import Space
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.gathering import Gathering
from symgen.codegen.poles import write_poles
from symgen.codegen.predictors import predictor_form
from symgen.codegen.preparation import (
    SOFTNESS,
    Box,
    Columns,
    anchors_of,
    box_of,
    centres_of,
    kink_hulls,
    shared_kinks,
)
from symgen.codegen.ranges import range_source
from symgen.codegen.scales import frequencies_in, natural_sizes
from symgen.codegen.stable import stable
from symgen.model.model import FamilyModel
from symgen.record.recipe import Recipe
from symgen.runtime.errors import SymgenError

_ORDERED = (Least, Greatest, Quantile)


class SearchWriter:
    """Its methods return the parameters that their lines settle, and leave the maximum in `loglik`."""

    def __init__(
        self, recipe: Recipe, body: Body, gathering: Gathering, simplified: Callable[[sp.Expr], sp.Expr]
    ) -> None:
        assert recipe.search is not None
        self._recipe, self._search, self._body = recipe, recipe.search, body
        self._gathering, self._simplified = gathering, simplified
        self._unknowns = list(recipe.search.spaces)

    def over_statistics(self, profile: sp.Expr) -> list[sp.Expr]:
        self._gathering.gather([profile])
        self._body.sources(*outermost(profile, Statistic))  # One that holds another takes a pass of its own.
        self._maximise(profile, None)
        return self._unknowns

    def over_rows(self, profile: sp.Expr) -> list[sp.Expr]:
        """The closed forms that need a pass of their own take it over the same prepared columns."""
        body, signs = self._body, self._body.signs
        later = {a.parameter: a.value for a in self._recipe.after if is_inside(a.value, self._unknowns)}
        later = {
            p: value
            for p, value in later.items()
            if not holds(value, set(self._recipe.model.parameters) - {*self._unknowns})
        }
        if profile.has(Entry, Mat):
            profile, later, columns = stable(profile, signs), {}, {column: column for column in body.columns}
            is_quadratic = _is_quadratic_in_columns(self._recipe.model) and not profile.has(*_ORDERED)
            source = "condensed(rows)" if is_quadratic else "rows.prepared(lambda *columns: columns)"
        else:
            prepared = Columns(self._unknowns, signs)
            profile, *values = (
                prepared.rewritten(stable(prepared.shifted(e), signs)) for e in (profile, *later.values())
            )
            later, columns = dict(zip(later, values, strict=True)), prepared.definitions
            self._gathering.gather([*columns, *later.values()], means=False)
            source = f"rows.prepared({body.function_of_row(*columns, as_tuple=True)})"
        self._gathering.gather([profile], means=False)
        body.say("columns = ", source)
        body.uses_rows = True
        self._maximise(profile, list(columns.values()))
        for parameter, value in later.items():
            inner = body.nested(list(columns.values()), rows="columns")
            inner.assign(parameter, value)
            body.lines += inner.lines
        return [*self._unknowns, *later]

    def _range(self, space: Space) -> str:
        def end_source(end: sp.Expr) -> str:
            self._gathering.gather([end := self._simplified(end)])
            return self._body.sources(end)[0]

        return range_source(space, end_source)

    def _maximise(self, profile: sp.Expr, columns: Sequence[sp.Expr] | None) -> None:
        options = [*(["columns"] if columns is not None else []), *(["proved=True"] if self._search.proved else [])]
        if all(unknown.is_Symbol for unknown in self._unknowns):
            self._maximise_numbers(
                profile, columns, options + (["batched=False"] if profile.has(Entry, Mat, Binder) else [])
            )
        else:
            self._maximise_arrays(profile, columns, options)

    def _define(self, name: str, arguments: str, columns: Sequence[sp.Expr] | None, value: sp.Expr) -> None:
        inner = self._body.nested(columns)
        inner.say("return ", inner.sources(value)[0])
        self._body.define(f"{name}(rows, {arguments})", inner)

    def _cases_named(self, expr: sp.Expr) -> sp.Expr:
        """SymPy lifts a Piecewise out of a condition, even from inside a statistic. So those are computed first."""
        extremes = outermost(expr, (Least, Greatest))
        extremes = [own for own in extremes if own.has(sp.Piecewise) and not holds(own, self._recipe.model.parameters)]
        self._gathering.gather(extremes)
        return expr.xreplace({own: self._body.computed(own) for own in extremes})

    def _maximise_numbers(self, profile: sp.Expr, columns: Sequence[sp.Expr] | None, options: list[str]) -> None:
        search = replace(self._search, spaces={u: s.map(self._cases_named) for u, s in self._search.spaces.items()})
        body, names, box = self._body, self._body.names, box_of(search, kink_hulls(self._recipe.model))
        coordinates = list(box.spaces)
        for coordinate in (coordinate for coordinate in coordinates if coordinate not in self._unknowns):
            names.bind(coordinate, names.fresh("slack"))
        names.bind(SOFTNESS, "softness")
        profile = self._cases_named(profile).xreplace(box.parameters)
        anchors, kinked = anchors_of(profile, coordinates, body.signs)
        residuals = shared_kinks(profile, coordinates, kinked)
        softened: dict[sp.Expr, sp.Expr] = {}
        for kink in sorted(residuals, key=sp.count_ops):  # One may lie inside another.
            softened[kink] = sp.sqrt(kink.args[0].xreplace(softened) ** 2 + SOFTNESS**2)
        profile = profile.xreplace(softened)
        arguments = names.joined(coordinates) + (", softness=0.0" if residuals else "")
        self._define("profile", arguments, columns, profile)
        self._define_gradients(arguments, columns, profile, coordinates)
        poles = write_poles(body, profile, coordinates)
        body.say(
            "ranges = ", f"{{{', '.join(f'{c.name!r}: {self._range(space)}' for c, space in box.spaces.items())}}}"
        )
        if residuals:
            self._define("residual", names.joined(coordinates), columns, Avg(sp.Add(*residuals)))
            options.append("residual=residual")
        if columns is None and not self._search.proved and (centres := centres_of(profile, coordinates)):
            functions = (
                f"{c.name!r}: lambda: np.hstack([{', '.join(map(body.source, own))}])" for c, own in centres.items()
            )
            body.say("anchors = ", f"{{{', '.join(functions)}}}")
            options.append("anchors=anchors")
        elif anchors:
            functions = (f"{c.name!r}: {body.nested(columns).function_of_row(value)}" for c, value in anchors.items())
            body.say("anchors = ", f"{{{', '.join(functions)}}}")
            options += [
                "anchors=anchors",
                *([f"kinked={[c.name for c in kinked]}"] if kinked and not residuals else []),
            ]
        self._call("maximise", ["profile", "derivatives", "ranges", *options], box)
        for pole in poles if self._recipe.after else ():
            point = tuple_of([names[coordinate] for coordinate in coordinates])
            body.say(f"({point}) = {pole}.cleared({'None' if columns is None else 'columns'}, {point})")

    def _call(self, solver: str, arguments: list[str], box: Box) -> None:
        """The search itself, and the way back from its coordinates to the parameters."""
        body = self._body
        arguments += self._hints(box)
        found = tuple_of([body.names[coordinate] for coordinate in box.spaces])
        body.say(f"({found}), loglik = {solver}({', '.join(arguments)})")
        for parameter, value in box.parameters.items():
            self._gathering.gather([value])
            body.assign(parameter, value)

    def _hints(self, box: Box) -> list[str]:
        """The option that says where to start, if the formula tells."""
        body, model, parts = self._body, self._recipe.model, []
        later = [a.parameter for a in self._recipe.after]
        if body.uses_rows and (margins := [m.xreplace(box.parameters) for m in model.domain if not holds(m, later)]):
            self._gathering.gather(margins, means=False)
            inner = body.nested()
            inner.say("return ", inner.function_of_row(*margins, as_tuple=True))
            body.define(f"margins({body.names.joined(box.spaces)})", inner)
            parts.append("margins=margins")
        if body.uses_rows and not self._search.proved:
            formula = model.log_density if model.density is None else model.density
            waves = {p: wave for p, wave in frequencies_in(formula, model.parameters).items() if p in box.spaces}
            sizes = natural_sizes(formula, model.parameters) if model.given else {}
            if scales := [f"{p.name!r}: {body.function_of_row(s)}" for p, s in sizes.items() if p in box.spaces]:
                body.say("scales = ", f"{{{', '.join(scales)}}}")
                parts.append("scales=scales")
            if times := [f"{p.name!r}: ({body.function_of_row(t)}, {float(k)})" for p, (t, k) in waves.items()]:
                body.say("frequencies = ", f"{{{', '.join(times)}}}")
                parts.append("frequencies=frequencies")
        parts = ["rows", *parts] if parts else []
        if conditions := self._doubtful_conditions(box):
            self._gathering.gather(conditions)
            inner = body.nested()
            inner.say("return ", f"({tuple_of(inner.sources(*conditions))})")
            body.define(f"conditions({body.names.joined(box.spaces)})", inner)
            parts.append("conditions=conditions")
        if box.slacks and not self._search.proved:
            self._gathering.gather(list(box.slacks.values()), means=False)
            inner = body.nested()
            for unknown in (unknown for unknown in self._unknowns if holds(sp.Tuple(*box.slacks.values()), [unknown])):
                inner.say(f"{body.names[unknown]} = first.get({unknown.name!r}, np.nan)")
            values = zip(box.slacks, inner.sources(*box.slacks.values()), strict=True)
            inner.say("return ", f"{{{', '.join(f'{slack.name!r}: {value}' for slack, value in values)}}}")
            body.define("slacks(first)", inner)
            parts.append("slacks=slacks")
        return [f"hints=Hints({', '.join(parts)})"] if parts else []

    def _doubtful_conditions(self, box: Box) -> list[sp.Expr]:
        """The profile ignores the ends of a parameter that it solves for, such as an amplitude that is positive."""
        if self._search.proved or not all(unknown.is_Symbol for unknown in self._unknowns):
            return []
        later = [assignment.parameter for assignment in self._recipe.after]
        return [
            self._simplified(c.margin).xreplace(box.parameters)
            for c in self._recipe.conditions
            if c.strict and holds(c.margin, self._unknowns) and not holds(c.margin, later)
            if c.margin.is_commutative and not free_indices(c.margin) and self._body.signs.of(c.margin) != 1
        ]

    def _define_gradients(
        self, arguments: str, columns: Sequence[sp.Expr] | None, profile: sp.Expr, coordinates: list[sp.Expr]
    ) -> None:
        span, inner = range(len(coordinates)), self._body.nested(columns)
        gradients = [derivative(profile, coordinate) for coordinate in coordinates]
        second = {(j, k): derivative(gradients[j], coordinates[k]) for j in span for k in range(j + 1)}
        loglik, *parts = inner.sources(profile, *gradients, *second.values())
        entries = dict(zip(second, parts[len(gradients) :], strict=True))
        inner.say("gradient = ", f"[{', '.join(parts[: len(gradients)])}]")
        inner.say(
            "hessian = ",
            f"[{', '.join('[' + ', '.join(entries[max(j, k), min(j, k)] for k in span) + ']' for j in span)}]",
        )
        inner.say("return ", f"{loglik}, gradient, hessian")
        self._body.define(f"derivatives(rows, {arguments})", inner)

    def _maximise_arrays(self, profile: sp.Expr, columns: Sequence[sp.Expr] | None, options: list[str]) -> None:
        body, box = self._body, self._array_box(profile)
        unknowns, profile = list(box.spaces), profile.xreplace(box.parameters)
        for coordinate in (coordinate for coordinate in unknowns if coordinate not in self._unknowns):
            body.names.bind(coordinate, body.names.fresh("slack"))
        arguments = body.names.joined(unknowns)
        self._define("profile", arguments, columns, profile)
        inner = body.nested(columns)
        gradients = [gradient(profile, unknown) for unknown in unknowns]
        if columns is not None:
            gradients = [_in_fewer_means(reaverage(grad, unknowns)) for grad in gradients]
        inner.say("return ", tuple_of(inner.sources(*gradients, axes=[free_indices(unknown) for unknown in unknowns])))
        body.define(f"gradient(rows, {arguments})", inner)
        if columns is not None and not box.parameters:
            options = options + self._second_order(columns)
        elif not box.parameters and not profile.has(Mat) and all(len(free_indices(u)) < 2 for u in unknowns):
            options = options + self._entrywise_second_order(gradients)
        entries = [f"{u.name!r}: {self._unknown(u, space, profile)}" for u, space in box.spaces.items()]
        body.say("unknowns = ", f"{{{', '.join(entries)}}}")
        self._call("maximise_arrays", ["profile", "gradient", "unknowns", *options], box)

    def _second_order(self, columns: Sequence[sp.Expr]) -> list[str]:
        """The options for exact derivatives. The numbers that the profile solves for come after the unknowns."""
        body, unknowns, later = self._body, self._unknowns, self._recipe.after
        if any(space.definite or space.simplex for space in self._search.spaces.values()):
            return []
        if any(not a.parameter.is_Symbol or a.value.has(sp.Max, sp.Min, sp.Piecewise, *_ORDERED) for a in later):
            return []
        form = predictor_form(_searched_log_density(self._recipe), [*unknowns, *(a.parameter for a in later)])
        if form is None or (later and form.penalty != 0):
            return []
        inner, arguments = body.nested(columns), body.names.joined(unknowns)
        for assignment in later:
            inner.assign(assignment.parameter, stable(assignment.value, body.signs))
        inner.say("return ", form.write(inner))
        body.define(f"second_order(rows, {arguments})", inner)
        if form.penalty == 0:
            return ["second_order=second_order"]
        inner, gradients = body.nested(columns), [gradient(form.penalty, unknown) for unknown in unknowns]
        inner.say("return ", tuple_of(inner.sources(*gradients, axes=[*map(free_indices, unknowns)])))
        body.define(f"penalty_gradient({arguments})", inner)
        is_quadratic = all(is_affine(own, unknowns) for own in gradients)
        return ["second_order=second_order", f"penalty=Penalty(penalty_gradient, {is_quadratic})"]

    def _entrywise_second_order(self, gradients: Sequence[sp.Expr]) -> list[str]:
        """The option for the exact Hessian of a profile of statistics, in numbers and vectors."""
        body, unknowns, spaces = self._body, self._unknowns, self._search.spaces.values()
        if any(space.definite or space.simplex for space in spaces) or size(sp.Tuple(*gradients)) > MAX_SIZE:
            return []
        theirs = [u.xreplace({j: fresh_index(j.size) for j in free_indices(u)}) for u in unknowns]
        seconds = [derivative(first, other) for first in gradients for other in theirs]
        axes = [free_indices(own) + free_indices(other) for own in unknowns for other in theirs]
        inner, arguments = body.nested(), body.names.joined(unknowns)
        inner.say("seconds = ", f"[{', '.join(inner.sources(*seconds, axes=axes))}]")
        inner.say("return ", f"assembled(gradient(rows, {arguments}), seconds, {arguments})")
        body.define(f"second_order(rows, {arguments})", inner)
        return ["second_order=second_order"]

    def _array_box(self, profile: sp.Expr) -> Box:
        box = box_of(self._search, {})
        has_kink = has_row_kinks(profile, self._unknowns)
        if has_kink or not all(parameter.is_Symbol for parameter in box.parameters):
            array = next(unknown for unknown in self._unknowns if not unknown.is_Symbol)
            cause = "the likelihood has kinks" if has_kink else "the ends of its space move with other parameters"
            raise SymgenError(
                f"symgen has no numerical solver for an array, here {array.name}, where {cause}. "
                "Write the family with separate symbols for its parameters."
            )
        return box

    def _unknown(self, unknown: sp.Expr, space: Space, profile: sp.Expr) -> str:
        """Source for the runtime's description of one coordinate or array."""
        body, model = self._body, self._recipe.model
        lengths = next((variable.shape for variable in model.params if variable.symbol == unknown), ())
        parts = [self._range(space), f"({tuple_of([body.source(length) for length in lengths])})"]
        parts += [body.sources(self._gathered(centre))[0] for centre in _centres(profile, unknown)[:1]]
        excesses = [body.source(c.excess) for c in model.constraints if c.variables == (unknown,) and not space.simplex]
        if excesses:
            parts.append(f"excesses=lambda {body.names[unknown]}: [{', '.join(excesses)}]")
        if kink := self._search.kinks.get(unknown):
            parts.append(f"kink=({', '.join(body.source(part, free_indices(unknown)) for part in kink)})")
        return f"Unknown({', '.join(parts)})"

    def _gathered(self, statistic: sp.Expr) -> sp.Expr:
        self._gathering.gather([statistic])
        return statistic


def _searched_log_density(recipe: Recipe) -> sp.Expr:
    """A row's. Where the profile solves for nothing and is not the model's own, it is in other coordinates."""
    if recipe.before or recipe.after or recipe.profile == recipe.objective or recipe.search and recipe.search.kinks:
        return recipe.model.log_density
    return normal(under_binders(recipe.profile, lambda node: node.body if isinstance(node, Avg) else node))


def _in_fewer_means(gradient: sp.Expr) -> sp.Expr:
    """mean(a x) - mean(b x) as mean((a - b) x), which reads a vector x once."""
    groups = dict[sp.Expr, list[sp.Expr]]()
    for term in sp.Add.make_args(gradient):
        mean = term.as_coeff_Mul()[1]
        factors = sp.Mul.make_args(mean.body) if isinstance(mean, Avg) else ()
        vectors = [factor for factor in factors if free_indices(factor) or not factor.is_commutative]
        is_plain = len(vectors) == 1 and isinstance(vectors[0], Entry | Mat)
        groups.setdefault(vectors[0] if is_plain else term, []).append(term)

    def weight(term: sp.Expr, vector: sp.Expr) -> sp.Expr:
        number, mean = term.as_coeff_Mul()
        return sp.Mul(number, *(factor for factor in sp.Mul.make_args(mean.body) if factor != vector))

    merged = (mean_of(sp.Add(*(weight(t, x) for t in own)) * x) if own[1:] else own[0] for x, own in groups.items())
    return sp.Add(*merged)


def _is_quadratic_in_columns(model: FamilyModel) -> bool:
    is_plain = not (model.domain or any(v.space.categorical or len(v.shape) > 1 for v in model.columns))
    return is_plain and degree(model.log_density, [variable.symbol for variable in model.columns]) <= 2


def _centres(profile: sp.Expr, unknown: sp.Expr) -> list[sp.Expr]:
    """The mean of x, where the unknown appears in x - unknown."""
    differences = [node + unknown for node in profile.atoms(sp.Add) if -unknown in node.args and len(node.args) == 2]
    return [
        mean_of(column) for column in differences if varies(column) and isinstance(column, Mat) and is_column(column)
    ]
