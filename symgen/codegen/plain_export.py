"""An export to review: `fit`, `log_density` and `gradient` from a Recipe, in NumPy and scipy.optimize alone."""

import ast
import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Binder
from symgen.algebra.kinks import breaks
from symgen.algebra.masses import Restricted
from symgen.algebra.matrices import Mat, Tr, is_column
from symgen.algebra.nodes import Greatest, Least, Observed, Quantile, Statistic, holds, mean_of, varies
from symgen.algebra.plain import plain
from symgen.algebra.spaces import SIDES, Space
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.bundle import definitions_for, header_of, import_blocks, names_used, template
from symgen.codegen.centring import Centring
from symgen.codegen.moments import Cov, JensenGap, MeanSquare, MeanWithin, U
from symgen.codegen.printer import Names
from symgen.codegen.ranges import widest, with_rounding_slack
from symgen.codegen.scales import frequencies_in
from symgen.codegen.squares import least_squares_in
from symgen.codegen.stable import stable
from symgen.model.model import Variable
from symgen.record.recipe import Assignment, Recipe, Regression
from symgen.runtime.errors import require
from symgen.runtime.kernels import Kernels

_OWN_NAMES = "mean weights quantile log_gap whitening first_values counted_rows fit log_density objective slopes"
_OWN_NAMES += " point values terms by_name params basis starts inside itertools linalg named"
_IMPORTS = {
    "itertools": "import itertools",
    "np": "import numpy as np",
    **{name: f"from scipy import {name}" for name in ("linalg", "optimize", "special")},
}
_IN_SCIPY = {r"(?<![\w.])polygamma\b": "special.polygamma", r"\blog_beta\b": "special.betaln"}
_WITHOUT_BOUNDS = {
    r"@tracks_rounding\n|value_part(?=\()": "",
    r"numerical_derivative\(([\w.]+,\s+\([\d,\s]+\),)": r"_differences(\1 2.0**-13,",
    r": Any(?=[,)])| -> Any(?=:)": "",
    r"\bgamma_step\(0, ": "log_gamma_step(",
    r"\bby_counts\(([\w.]+), ": r"\1(",
}
_LEFT_OUT = frozenset(
    {"tracks_rounding", "value_part", "polygamma", "gamma_step", "log_gamma_step", "ratio", "log_beta"}
)
"""What the runtime has for its bounds on rounding, or for speed."""
_WIDTH = 116


def _plainer(source: str) -> str:
    for pattern, replacement in (_IN_SCIPY | _WITHOUT_BOUNDS).items():
        source = re.sub(pattern, replacement, source)
    return source


def plain_source(recipe: Recipe, kernels: Kernels, density: str) -> str:
    writer = _PlainWriter(recipe)
    functions = [*map(_plainer, (writer.fit(), writer.log_density(), writer.gradient()))]
    calls = set(names_used(ast.parse("\n".join(functions))))
    calls |= {"mean"} if "log_gap" in calls else set()
    calls |= {"whitening"} if "least_squares" in calls else set()
    found = definitions_for(
        calls - {"require", "least_squares", "maximise", *_OWN_NAMES.split()} - _LEFT_OUT, _LEFT_OUT
    )
    require(
        not any(definition.source.startswith("class ") for definition in found),
        _refusal("it calls a function that needs more than SciPy"),
    )
    helpers = [_plainer(definition.source) for definition in found if not definition.is_import]
    fields = {"header": header_of(kernels, density, ("fit", "log_density", "gradient")), "functions": functions}
    render = partial(template("plain.py.j2").render, calls=calls, helpers=helpers, **fields)
    used = names_used(ast.parse(render(imports=[])))
    imports = {d.source for d in found if d.is_import and d.defines & used}
    return render(imports=import_blocks(imports | {line for name, line in _IMPORTS.items() if name in used}))


def _refusal(cause: str) -> str:
    return f"This estimator has no plain export, since {cause}. Leave out plain, for the full module."


class _PlainBody(Body):
    """Each statistic is one line on whole columns."""

    def inner(self) -> "_PlainBody":
        """For a function inside this one."""
        found = _PlainBody(self.names, self.signs, self.columns)
        found._values, found._counters = dict(self._values), self._counters
        return found

    def _compute(self, statistics: list[Statistic]) -> None:
        for statistic in statistics:
            if statistic not in self._values:
                wish, source = self._statistic(statistic)
                name = self.names.fresh(wish if len(wish) < 24 else wish.split()[0])
                self.say(f"{name} = ", source)
                self.provide(statistic, name)

    def _statistic(self, statistic: Statistic) -> tuple[str, str]:
        term = statistic.body
        label = plain(term).replace("**2", " squared").replace("1/", "inverse ").replace("-", " minus ")
        if isinstance(statistic, Cov):
            first, second = (f"({self._row(own)} - {self._row(mean_of(own))})" for own in statistic.args[:2])
            wish, product = ("variance", f"{first}**2") if first == second else ("covariance", f"{first}*{second}")
            return f"{wish} {label}", f"mean({product}, weights)"
        if isinstance(statistic, JensenGap) and statistic.args[1] == sp.log(U):
            return f"gap log {label}", f"log_gap({self._row(term)}, weights)"
        if isinstance(statistic, JensenGap):
            function, centre = statistic.args[1], mean_of(term)
            gap = sp.factor(function - _tangent(function, at := sp.Dummy())).xreplace({U: term, at: centre})
            return "gap", f"mean({self._row(gap)}, weights)"
        if isinstance(statistic, Least | Greatest):
            pick = "max" if isinstance(statistic, Greatest) else "min"
            return f"{pick} {label}", f"np.{pick}({self._row(term)})"
        if isinstance(statistic, Quantile):
            level, weight = map(self._row, statistic.args[1:])
            return f"quantile {label}", f"quantile({self._row(term)}, {level}, {weight}*weights)".replace(" 1*w", " w")
        if term.is_Pow and term.exp == 2 and term.base.is_Add:  # Residuals have no offset left to cancel.
            return "mean square", f"np.average({self._row(term)}, weights=weights)"
        return f"mean {label}", f"mean({self._row(term)}, weights)"

    def _row(self, term: sp.Expr) -> str:
        return self.sources(term)[0]


def _tangent(function: sp.Expr, at: sp.Expr) -> sp.Expr:
    return function.xreplace({U: at}) + derivative(function, U).xreplace({U: at}) * (U - at)


class _PlainWriter:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._model = recipe, (model := recipe.model)
        self._names = Names()
        for name in _OWN_NAMES.split():
            self._names.fresh(name)
        self._names.joined(variable.symbol for variable in model.variables)
        self._predictors: dict[sp.Expr, tuple[Observed, sp.Expr, sp.Expr]] = {}
        for node in sorted(model.log_density.atoms(Tr), key=sp.default_sort_key):
            params, columns = sp.sift(node.atoms(Mat), lambda part: holds(part, model.parameters), binary=True)
            if len(params) == len(columns) == 1 and len(node.args[0].args) == 2 and varies(node):
                eta = Observed(f"#eta{len(self._predictors)}", real=True)
                self._predictors[node] = eta, params[0], columns[0]
                self._names.bind(eta, self._names.fresh("eta"))
        self._density = self._masked(model.log_density)
        self._check_scope()
        self._density = stable(self._density, model.signs)

    def _check_scope(self) -> None:
        model, family = self._model, self._model.family
        vectors = [v for v in model.variables if v.shape]
        is_regression = all(
            v in model.params + model.given and isinstance(v.symbol, Mat) and is_column(v.symbol) for v in vectors
        )
        is_regression &= len(self._predictors) == sum(v in model.params for v in vectors)
        ends = sp.Tuple(*(v.space.end(side) for v in model.variables for side in SIDES))
        causes = {
            "it has labels, matrices or sums": not is_regression
            or any(v.space.categorical for v in model.variables)
            or sp.Tuple(self._density, ends).has(Mat, Binder, *(v.symbol for v in model.sizes)),
            "it has constraints": model.constraints or model.data_constraints or model.domain or family.values,
            "its distribution function has no closed form": self._density.has(Restricted),
            "its rows have limits of their own": getattr(family, "censoring", None) == "interval"
            or getattr(family, "truncation", None) == "by row",
            "its likelihood has a peak at each of many frequencies": self._recipe.search
            and frequencies_in(model.log_density, model.parameters),
            "a parameter takes only some values": any(v.space.discrete or v.space.members for v in model.params),
        }
        for cause, applies in causes.items():
            require(not applies, _refusal(cause))

    def _masked(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({node: eta for node, (eta, _, _) in self._predictors.items()})

    def _body(self) -> _PlainBody:
        return _PlainBody(self._names, self._model.signs, [variable.symbol for variable in self._model.columns])

    def _joined(self, variables: Iterable[Variable]) -> str:
        return self._names.joined(variable.symbol for variable in variables)

    def _keywords(self, variables: Iterable[Variable]) -> list[str]:
        return [f"{(name := self._names[v.symbol])}={name}" for v in variables]

    def _function(
        self, name: str, variables: Sequence[Variable], purpose: str, body: Body, weighted: bool = True
    ) -> str:
        """A name that Python reserves, such as lambda, may also come in a mapping."""
        (first, *others), names = variables, self._names
        renamed = [v for v in others if names[v.symbol] != v.name]
        keywords = [names[v.symbol] + ("=None" if v in renamed else "") for v in others] + ["weights=None"] * weighted
        arguments = ", ".join(
            [names[first.symbol], *(["*"] if keywords else []), *keywords, *(["**named"] if renamed else [])]
        )
        lines = [
            f'"""{purpose}"""',
            *(f"{names[v.symbol]} = named.pop({v.name!r}, {names[v.symbol]})" for v in renamed),
        ]
        lines += ['require(not named, f"There is no use for {list(named)}.")'] if renamed else []
        text = textwrap.indent("\n".join([*lines, *body.lines]), "    ")
        return f'@np.errstate(all="ignore")\ndef {name}({arguments}):\n{text}'

    def _inside(self, body: Body, variable: Variable, space: Space) -> str:
        name, tests = self._names[variable.symbol], []
        for side in SIDES if not space.circular else ():
            if not space.end(side).is_infinite:
                relation = ("<" if side > 0 else ">") + ("=" if not space.is_open(side) else "")
                tests.append(f"({name} {relation} {body.source(space.end(side))})")
        if space.discrete:
            origin = (
                ""
                if space.low.is_infinite or space.step == 1 and space.low.is_integer
                else f" - {body.source(space.low)}"
            )
            tests.append(f"({f'({name}{origin})' if origin else name} % {body.source(space.step)} == 0)")
        return " & ".join([f"np.isfinite({name})", *tests])

    def _require(self, body: Body, test: str, refusal: str) -> None:
        if len(line := f"require({test}, {refusal!r})") <= _WIDTH:
            body.lines.append(line)
        else:
            pieces = textwrap.wrap(refusal, _WIDTH - 14, drop_whitespace=False, break_on_hyphens=False)
            body.lines += [f"require({test},", *(f"        {piece!r}" for piece in pieces)]
            body.lines[-1] += ")"

    def _require_inside(self, body: Body, variables: Iterable[Variable], refusal: str, wide: bool = False) -> None:
        for variable in variables:
            space = widest(self._model, variable.space) if wide else variable.space
            test = self._inside(body, variable, space)
            if wide:
                test = f"{self._names[variable.symbol]}.ndim == {len(variable.shape) + 1} and {test}"
            self._require(body, test, refusal.format(variable.name))

    def _read(self, body: Body) -> None:
        columns = self._joined(self._model.columns)
        body.lines.append(f"weights, {columns} = counted_rows(weights, {columns})")

    def _predict(self, body: Body) -> None:
        for eta, coefficients, covariates in self._predictors.values():
            body.lines.append(f"{self._names[eta]} = {self._names[covariates]} @ {self._names[coefficients]}")

    def log_density(self) -> str:
        model, body = self._model, self._body()
        every = (*model.columns, *model.params, *model.known)
        body.say(f"{self._joined(every)} = ", f"[np.asarray(own, float) for own in ({self._joined(every)})]")
        self._require_inside(body, model.params + model.known, "{} is outside its space.")
        self._predict(body)
        tests = [self._inside(body, v, with_rounding_slack(model, model.closed_support(v))) for v in model.data]
        gaps = " or ".join(f"np.isnan({self._names[variable.symbol]}).any()" for variable in model.columns)
        self._require(body, f"not ({gaps})" if model.columns[1:] else f"not {gaps}", "A row has a missing value.")
        terms, inside = sp.Add.make_args(self._density), " & ".join(tests)
        if sum(not (term.is_number or isinstance(term.as_coeff_Mul()[1], sp.log)) for term in terms) > 1:
            body.say("terms = ", f"[{', '.join(body.sources(*terms))}]")
            self._require(
                body, "~(sum(map(abs, terms)) > 1e9*(1 + abs(sum(terms))))", "Rounding has swamped the density."
            )
            values = "sum(terms)"
        elif len(inside + (values := body.sources(self._density)[0])) > _WIDTH - 32:
            body.say("values = ", values)
            values = "values"
        body.lines.append(f"return np.where({inside}, {values}, -np.inf)")
        return self._function("log_density", every, "Of each row. Minus infinity outside the support.", body, False)

    def gradient(self) -> str:
        model, body, names = self._model, self._body(), self._names
        self._read(body)
        self._predict(body)
        through = {coefficients: (eta, covariates) for eta, coefficients, covariates in self._predictors.values()}
        scores = body.sources(*(derivative(self._density, through.get(p, (p,))[0]) for p in model.parameters))
        totals = []
        for variable, score in zip(model.params, scores, strict=True):
            terms = f"weights*({score})"
            total = f"({terms}) @ {names[through[variable.symbol][1]]}" if variable.shape else f"np.sum({terms})"
            totals.append((f"slopes[{variable.name!r}] = ", total, f"{variable.name!r}: {total}"))
        if len(line := f"return {{{', '.join(entry for *_, entry in totals)}}}") <= _WIDTH:
            body.lines.append(line)
        else:
            body.lines.append("slopes = {}")
            for opening, total, _ in totals:
                body.say(opening, total)
            body.lines.append("return slopes")
        every = (*model.columns, *model.params, *model.known)
        return self._function("gradient", every, "Of the sample's log-likelihood, by parameter.", body)

    def fit(self) -> str:
        model, recipe, body = self._model, self._recipe, self._body()
        self._read(body)
        self._require_inside(body, model.known, "{} is outside its space.")
        self._require_inside(body, model.columns, "{} has a missing value, or one outside its support.", True)
        self._waiting, self._unknown = list(recipe.conditions), set(model.parameters)
        moving = [term for term in sp.Add.make_args(recipe.profile) if holds(term, model.parameters)]
        exprs = [] if self._predictors else [*moving, *(a.value for a in recipe.assignments)]
        self._centring = Centring(model.parameters, recipe.search.spaces if recipe.search else (), model.signs, exprs)
        self._settle(body, ())
        stages = (*recipe.before, *recipe.after)
        has_search = any(isinstance(stage, Regression) or not self._is_printable(stage) for stage in stages)
        if has_search or (recipe.search and self._predictors):
            self._search_over_rows(body)
        else:
            self._assign(body, recipe.before)
            self._search_of_profile(body)
            self._assign(body, recipe.after)
        tests = " & ".join(
            self._inside(body, v, v.space).join(("np.all(", ")") if v.shape else ("", "")) for v in model.params
        )
        self._require(body, tests, "No estimate exists inside the spaces.")
        values = (f"{v.name!r}: {self._names[v.symbol]}" for v in model.params)
        body.lines.append(f"params = {{{', '.join(values)}}}")
        test = f"np.isfinite(loglik := weights @ {self._call('log_density', '**params')})"
        self._require(body, test, "No estimate has a finite likelihood.")
        body.lines.append("return optimize.OptimizeResult(params=params, log_likelihood=loglik)")
        purpose = "By maximum likelihood. A weight of 2 counts a row twice. A ValueError says why there is no estimate."
        if recipe.search and not recipe.search.proved:
            purpose += "\n\nThe likelihood may have several maxima. This tries fewer starts than symgen does.\n"
        return self._function("fit", (*model.columns, *model.known), purpose, body)

    def _call(self, name: str, *more: str) -> str:
        first, *others = self._model.columns
        return (
            f"{name}({', '.join([self._names[first.symbol], *self._keywords([*others, *self._model.known]), *more])})"
        )

    def _is_printable(self, stage: Assignment) -> bool:
        if (problem := least_squares_in(stage.value)) is not None:
            is_simple = len(problem.design) == 1 and isinstance(problem.design[0], Mat) and not problem.intercept
            return is_simple and problem.weight == 1 and not holds(problem.target, self._model.parameters)
        return not self._masked(stage.value).has(Mat)

    def _centred(self, expr: sp.Expr) -> sp.Expr:
        """With variances and Jensen gaps, where no mean is taken within groups."""
        expr = self._masked(expr)
        centred = expr if self._predictors else self._centring.centred(expr)
        is_grouped = any(node.args[-1] != 1 for node in centred.atoms(Cov, JensenGap, MeanWithin))
        return stable(expr if is_grouped or centred.has(MeanSquare) else centred, self._model.signs)

    def _settle(self, body: Body, parameters: Iterable[sp.Expr]) -> None:
        """Each condition is checked as soon as the estimates in it are made."""
        self._unknown -= set(parameters)
        ready, self._waiting = sp.sift(self._waiting, lambda own: not holds(own.margin, self._unknown), binary=True)
        for condition in (own for own in ready if not self._masked(own.margin).has(Mat)):
            floor = "0"
            if condition.strict and condition.margin.has(Tr):  # Least squares leaves residuals of rounding.
                floor = f"1e-28*np.average({self._names[self._model.data[0].symbol]}**2, weights=weights)"
            test = f"{body.sources(self._centred(condition.margin))[0]} {'>' if condition.strict else '>='} {floor}"
            self._require(body, test, condition.refusal.replace("{place}", ""))

    def _assign(self, body: Body, stages: Iterable[Assignment | Regression]) -> None:
        for stage in stages:
            assert isinstance(stage, Assignment)
            if stage.parameter not in self._unknown:
                continue
            name = self._names[stage.parameter]
            if (problem := least_squares_in(stage.value)) is not None:
                design, target = self._names[problem.design[0]], body.source(problem.target)
                body.lines.append(f"{name} = least_squares({design}, {target}, weights)")
                self._predict(body)
            else:
                body.say(f"{name} = ", body.sources(self._centred(stage.value))[0])
            self._settle(body, [stage.parameter])

    def _ranges(self, body: Body, spaces: Iterable[Space]) -> list[str]:
        spaces = list(spaces)
        is_smooth = not any(space.circular or holds(sp.Tuple(space.low, space.high), self._unknown) for space in spaces)
        require(is_smooth, _refusal("its search is over an angle, or parameters that bound each other"))
        return [f"({', '.join(body.sources(space.low, space.high))})" for space in spaces]

    def _search_of_profile(self, body: _PlainBody) -> None:
        if not (search := self._recipe.search):
            return
        unknowns, data = list(search.spaces), self._names[self._model.data[0].symbol]
        kinks = breaks(self._model.log_density, unknowns)
        require(not (search.kinks or kinks), _refusal("its likelihood has kinks"))
        ranges, profile = self._ranges(body, search.spaces.values()), self._centred(self._recipe.profile)
        profile = sp.Add(*(term for term in sp.Add.make_args(profile) if holds(term, unknowns)))
        slopes = [derivative(profile, unknown) for unknown in unknowns]
        for node in (node for node in sp.postorder_traversal(profile) if isinstance(node, Statistic)):
            if not holds(node, unknowns):
                body.sources(node)
        for name, exprs in (("objective", [profile]), ("slopes", slopes)):
            inner = body.inner()
            inner.lines.append(f"{tuple_of([self._names[own] for own in unknowns])} = point")
            sources = ", ".join(inner.sources(*exprs))
            inner.say("return ", sources if name == "objective" else f"[{sources}]")
            body.define(f"{name}(point)", inner)
        body.say("ranges = ", f"[{', '.join(ranges)}]")
        body.lines.append(f"starts = [first_values({data}, *ends) for ends in ranges]")
        targets = tuple_of([self._names[own] for own in unknowns])
        body.lines.append(f"{targets} = maximise(objective, slopes, ranges, starts)")
        self._settle(body, unknowns)

    def _search_over_rows(self, body: _PlainBody) -> None:
        """Every parameter at once, with each vector of covariates whitened."""
        model, names = self._model, self._names
        has_kinks = breaks(model.log_density, model.parameters) or any(model.moving_ends())
        require(not has_kinks, _refusal("its likelihood has kinks or edges"))
        covariates, data = {w: names[x] for _, w, x in self._predictors.values()}, names[model.data[0].symbol]
        require(all(v.space == Space() for v in model.params if v.shape), _refusal("its coefficients are bounded"))
        ranges, starts, blocks, parts = [], [], [], []
        for k, variable in enumerate(model.params):
            (ends,), x = self._ranges(body, [variable.space]), covariates.get(variable.symbol)
            targets = f"(0*{data}, {data}, np.log(abs({data}) + ({data} == 0)))"
            ranges.append(f"*[{ends}]*{x}.shape[1]" if x else ends)
            starts.append(
                f"[least_squares({x}, own, weights) for own in {targets}]"
                if x
                else f"first_values({data}, {ends[1:-1]})"
            )
            blocks.append(f"whitening({x}, weights)" if x else "[[1]]")
            parts.append(f"{variable.name!r}: parts[{k}]" + ("" if x else "[0]"))
        body.say("ranges = ", f"[{', '.join(ranges)}]")
        body.lines += ["starts = [", *(f"    {start}," for start in starts), "]"]
        body.lines += f"""basis = [{", ".join(blocks)}]

def by_name(point):
    parts = np.split(point, np.cumsum([len(block) for block in basis]))
    return {{{", ".join(parts)}}}

def objective(point):
    try:
        return np.average({self._call("log_density", "**by_name(point)")}, weights=weights)
    except ValueError:  # A parameter has been rounded onto an end of its space.
        return -np.inf

def slopes(point):
    found = {self._call("gradient", "weights=weights", "**by_name(point)")}
    return np.hstack(list(found.values()))/weights.sum()

point = maximise(objective, slopes, ranges, starts, linalg.block_diag(*basis))
{tuple_of([names[p] for p in model.parameters])} = by_name(point).values()""".splitlines()
