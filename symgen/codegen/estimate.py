"""The generated functions that fit: which statistics to gather, and how to get from them to the estimate."""

from collections.abc import Iterable

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Avg, Greatest, Statistic, holds, outermost
from symgen.algebra.plain import plain
from symgen.algebra.tidy import collected, multiplied_out, shortest, tidy
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.centring import Centring, U
from symgen.codegen.printer import Names, Printer
from symgen.codegen.ranges import range_source
from symgen.codegen.search import Columns, SOFTNESS, anchors_of, box_of, kink_hulls, shared_kinks
from symgen.codegen.stable import guarded, stable
from symgen.model.recipe import Assignment, Condition, Recipe


class EstimateWriter:
    def __init__(self, recipe: Recipe, names: Names) -> None:
        self._recipe, self._names, self._model = recipe, names, recipe.model
        self._signs, self._parameters = recipe.model.signs, recipe.model.parameters
        self._unknowns = list(recipe.search.spaces) if recipe.search else []
        self._centring = Centring(self._parameters, self._signs)
        self._inlined: dict[sp.Symbol, sp.Expr] = {}
        self._waiting = list(recipe.conditions)
        self._done: set[sp.Symbol] = set()
        self._gathered: dict[sp.Expr, None] = {}
        moving = [term for term in sp.Add.make_args(recipe.profile) if holds(term, self._parameters)]
        self._centring.plan([*moving, *(assignment.value for assignment in recipe.assignments)])
        self.body = Body(names, self._signs, [variable.symbol for variable in self._model.columns])
        self._write()

    @property
    def statistics(self) -> list[str]:
        return [self._names[statistic] for statistic in self._gathered]

    def summaries(self) -> list[str]:
        """The entries of the table of statistics."""
        body = Body(self._names, self._signs, [variable.symbol for variable in self._model.columns])
        moments = {symbol: moment for moment, symbol in self._centring.moments.items()}
        names, entries = self._names, []
        for statistic in self._gathered:
            if moment := moments.get(statistic):
                bases = ", ".join(repr(names[Avg(base)]) for base in moment.bases)
                if moment.function is None:
                    source = f"Covariance({bases})"
                else:
                    slope = derivative(moment.function, U)
                    curves = (
                        Printer(names).doprint(guarded(g, self._signs))
                        for g in (moment.function, slope, derivative(slope, U))
                    )
                    source = f"Gap({bases}, {', '.join(f'lambda {names[U]}: {curve}' for curve in curves)})"
            else:
                term = body.function_of_row(stable(statistic.body, self._signs))
                pick = "maximum" if isinstance(statistic, Greatest) else "minimum"
                source = f"Mean({term})" if isinstance(statistic, Avg) else f"Extreme(np.{pick}, {term})"
            entries.append(f"{names[statistic]!r}: {source},")
        return entries

    def _write(self) -> None:
        recipe, body = self._recipe, self.body
        self._check_conditions()
        self._assign(recipe.before)
        varying, fixed = sp.sift(
            sp.Add.make_args(recipe.profile), lambda term: holds(term, self._unknowns), binary=True
        )
        if not recipe.search:
            (height,) = self._sources(collected(self._simplified(recipe.profile), lambda f: holds(f, self._parameters)))
        elif holds(sp.Tuple(*self._centring.centred(sp.Add(*varying)).atoms(Statistic)), self._parameters):
            (constant,) = self._sources(self._simplified(sp.Add(*fixed)))
            height = self._search_over_rows(sp.Add(*varying), constant)
        else:
            varying, fixed = sp.sift(
                sp.Add.make_args(self._simplified(recipe.profile)),
                lambda term: holds(term, self._unknowns),
                binary=True,
            )
            self._search(sp.Add(*varying), None)
            height = " + ".join(["height", *(self._sources(sp.Add(*fixed)) if fixed else [])]).replace(
                "+ -", "- "
            )
        self._assign(recipe.after)
        body.say(
            "return ", f"({tuple_of([self._names[parameter] for parameter in self._parameters])}), {height}"
        )

    def _simplified(self, expr: sp.Expr) -> sp.Expr:
        """In the gathered statistics, with what cancels exactly cancelled."""
        centred = self._centring.centred(expr.xreplace(self._inlined))
        if centred != expr:
            centred = expand_logs(centred, self._signs)
            centred = (
                shortest(centred, expand_logs(multiplied_out(centred), self._signs))
                if centred.has(sp.log)
                else centred
            )
        return stable(centred, self._signs)

    def _sources(self, *exprs: sp.Expr) -> list[str]:
        self._gather(exprs)
        return self.body.sources(*exprs)

    def _gather(self, exprs: Iterable[sp.Expr], means: bool = True) -> None:
        moments = {symbol: moment for moment, symbol in self._centring.moments.items()}
        for expr in exprs:
            for node in sp.postorder_traversal(expr):
                if node in moments:
                    moment = moments[node]
                    self._gather(map(Avg, moment.bases))
                    label = "_".join(dict.fromkeys(map(plain, moment.bases)))
                    kind = (
                        "gap"
                        if moment.function is not None
                        else "variance"
                        if len(set(moment.bases)) == 1
                        else "covariance"
                    )
                    self._name(
                        node,
                        f"{kind}_{label}"
                        if moment.function is None
                        else f"gap_{plain(moment.function.xreplace({U: moment.bases[0]}))}",
                    )
                elif (
                    isinstance(node, Statistic)
                    and self._centring.is_gathered(node)
                    and (means or not isinstance(node, Avg))
                ):
                    if all(
                        symbol in self.body.columns
                        for symbol in outermost(node, lambda s: s.is_Symbol and s not in node.free_symbols)
                    ):
                        self._name(node, plain(node))

    def _name(self, statistic: sp.Expr, wish: str) -> None:
        if statistic not in self._gathered:
            self._gathered[statistic] = None
            words = (
                wish.replace("**2", " squared")
                .replace("**", " to ")
                .replace("1/", "inverse ")
                .replace("-", " minus ")
                .replace("+", " plus ")
            )
            self._names.bind(statistic, self._names.fresh(words[:40]))
            self.body.provide(statistic)

    def _assign(self, assignments: Iterable[Assignment]) -> None:
        for assignment in assignments:
            if assignment.parameter in self._done:
                continue
            value = self._simplified(assignment.value)
            value = shortest(value, tidy(value, self._signs)) if value != assignment.value else value
            if isinstance(value, Statistic) and self._centring.is_gathered(value):
                self._inlined[assignment.parameter] = value
            self._set(assignment.parameter, value)

    def _set(self, parameter: sp.Symbol, value: sp.Expr) -> None:
        (source,) = self._sources(value)
        self.body.say(f"{self._names[parameter]} = ", source)
        self._done.add(parameter)
        self._check_conditions()

    def _check_conditions(self) -> None:
        """Each as soon as the estimates in it are made."""
        ready: list[Condition]
        ready, self._waiting = sp.sift(
            self._waiting, lambda c: not holds(c.margin, set(self._parameters) - self._done), binary=True
        )
        for condition in ready:
            margin = self._simplified(condition.margin)
            terms = sp.Add.make_args(margin)
            if condition.strict and any(term.could_extract_minus_sign() for term in terms) and len(terms) > 1:
                test = f"clearly_positive({', '.join(self._sources(*terms))})"
            else:
                test = (
                    "False"
                    if margin is -sp.oo
                    else f"{self._sources(margin)[0]} {'>' if condition.strict else '>='} 0"
                )
            self.body.require(test, condition.refusal)

    def _search_over_rows(self, varying: sp.Expr, constant: str) -> str:
        columns = Columns(self._unknowns, self._signs)
        profile = stable(columns.shifted(varying), self._signs)
        later = {a.parameter: stable(columns.shifted(a.value), self._signs) for a in self._recipe.after}
        later = {
            p: value for p, value in later.items() if holds(sp.Tuple(*value.atoms(Statistic)), self._unknowns)
        }
        profile, later = (
            columns.rewritten(profile),
            {p: columns.rewritten(value) for p, value in later.items()},
        )
        self._gather(columns.definitions, means=False)
        source = self.body.function_of_row(*columns.definitions, as_tuple=True)
        self.body.say("columns = ", f"rows.prepared({source})")
        self._search(profile, list(columns.definitions.values()))
        for assignment in self._recipe.after:
            if assignment.parameter in later:
                self._gather([later[assignment.parameter]], means=False)
                inner = self.body.nested(list(columns.definitions.values()), rows="columns")
                (value,) = inner.sources(later[assignment.parameter])
                self.body.lines += inner.lines
                self.body.say(f"{self._names[assignment.parameter]} = ", value)
                self._done.add(assignment.parameter)
                self._check_conditions()
            else:
                self._assign([assignment])
        self.body.uses_rows = True
        return "height" if constant == "0" else f"height + {constant}".replace("+ -", "- ")

    def _search(self, profile: sp.Expr, columns: list[sp.Symbol] | None) -> None:
        assert self._recipe.search is not None
        names, body, box = self._names, self.body, box_of(self._recipe.search, kink_hulls(self._model))
        coordinates = list(box.spaces)
        for coordinate in coordinates:
            if coordinate not in self._unknowns:
                names.bind(coordinate, names.fresh("slack"))
        profile = profile.xreplace(box.parameters)
        anchors, kinked = anchors_of(profile, coordinates, self._signs)
        residuals = shared_kinks(profile, coordinates, kinked)
        profile = profile.xreplace({kink: sp.sqrt(kink.args[0] ** 2 + SOFTNESS**2) for kink in residuals})
        gradient = [derivative(profile, coordinate) for coordinate in coordinates]
        hessian = {
            (j, k): derivative(gradient[j], coordinates[k])
            for j in range(len(gradient))
            for k in range(j + 1)
        }
        self._gather([profile], means=columns is None)
        header = f"(rows, {names.joined(coordinates)}{', softness=0.0' * bool(residuals)})"
        names.bind(SOFTNESS, "softness")
        inner = body.nested(columns)
        inner.say("return ", inner.sources(profile)[0])
        body.define(f"profile{header}", inner)
        inner = body.nested(columns)
        height, *parts = inner.sources(profile, *gradient, *hessian.values())
        entries = dict(zip(hessian, parts[len(gradient) :], strict=True))
        inner.say("gradient = ", f"[{', '.join(parts[: len(gradient)])}]")
        span = range(len(gradient))
        inner.say(
            "hessian = ",
            f"[{', '.join('[' + ', '.join(entries[max(j, k), min(j, k)] for k in span) + ']' for j in span)}]",
        )
        inner.say("return ", f"{height}, gradient, hessian")
        body.define(f"slopes{header}", inner)
        ranges = [
            f"{c.name!r}: {range_source(space, lambda end: self._sources(self._simplified(end))[0])}"
            for c, space in box.spaces.items()
        ]
        arguments = [
            "profile",
            "slopes",
            "ranges",
            *["columns"] * (columns is not None),
            *["proved=True"] * self._recipe.search.proved,
        ]
        body.say("ranges = ", f"{{{', '.join(ranges)}}}")
        if residuals:
            inner = body.nested(columns)
            inner.say("return ", inner.sources(Avg(sp.Add(*residuals)))[0])
            body.define(f"residual(rows, {names.joined(coordinates)})", inner)
            arguments.append("residual=residual")
        if anchors:
            functions = (
                f"{c.name!r}: {body.nested(columns).function_of_row(value)}" for c, value in anchors.items()
            )
            body.say("anchors = ", f"{{{', '.join(functions)}}}")
            arguments += ["anchors=anchors", *[f"kinked={[c.name for c in kinked]}"] * bool(kinked)]
        body.say(f"({tuple_of([names[c] for c in coordinates])}), height = maximise({', '.join(arguments)})")
        self._done |= set(coordinates)
        self._check_conditions()
        for parameter, value in box.parameters.items():
            self._set(parameter, value)
