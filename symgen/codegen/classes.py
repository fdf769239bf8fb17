"""The source of the kernels for a family that comes once for each class."""

from collections.abc import Mapping, Sequence
from textwrap import indent

import sympy as sp

from symgen.algebra.expansion import Expansion, degree, expand, paired
from symgen.algebra.indexed import Switch, free_indices
from symgen.algebra.matrices import Eye, is_column, shape_of, word
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.spaces import Real
from symgen.codegen.body import Body, tuple_of
from symgen.codegen.compiled import Exportable
from symgen.codegen.module import names_for
from symgen.codegen.stable import stable
from symgen.model.model import FamilyModel, Variable


def class_source(
    model: FamilyModel,
    stages: Mapping[str, Exportable],
    settings: Mapping[str, object],
    linear: Expansion | None = None,
) -> str:
    """`stages` are the fields of ClassKernels that are estimators. `linear` has the terms of a linear boundary."""
    parts, fields = [], {name: repr(value) for name, value in settings.items()}
    roles = {"family": "The family itself", "own": "One class's parameters", "pooled": "The shared parameters"}
    for role, stage in stages.items():
        if twin := next((other for other in stages if stages[other] is stage and other in fields), None):
            fields[role] = fields[twin]
            continue
        body = [f'"""{roles[role]}."""', *stage.source.strip().split("\n\n\n")]
        body.append(f"return {stage.runtime_class().__name__}(derived_kernels())")
        parts.append(f"def derived_{role}():\n" + indent("\n\n".join(body), "    "))
        fields[role] = f"derived_{role}()"
    writer = _SeparatedWriter(model)
    if functions := writer.functions(linear):
        parts += functions
        fields["separated"] = writer.constructor(linear is not None)
    fields |= {"moving_support": "True"} if any(model.moving_ends()) else {}
    fields |= {"quadratic": "True"} if is_quadratic(model) else {}
    lines = "".join(f"        {name}={source},\n" for name, source in fields.items())
    return "\n\n\n".join([*parts, f"def derived_kernels():\n    return ClassKernels(\n{lines}    )\n"])


def is_quadratic(model: FamilyModel) -> bool:
    """Whether the log-density is a quadratic in one unrestricted variable, and holds no covariate."""
    (variable, *others), free = model.columns, not model.data_constraints
    return not others and free and variable.space == Real and degree(model.log_density, [variable.symbol]) == 2


class _SeparatedWriter:
    def __init__(self, model: FamilyModel) -> None:
        self._model, self._names = model, names_for(model)
        self._expansion = expand(model.log_density, model.parameters, model.signs)
        coefficients = dict(self._expansion.coefficients)
        self._squares: dict[sp.Expr, tuple[str, sp.Expr]] = {}
        for statistic in list(coefficients):
            if not statistic.is_commutative and not is_column(statistic):
                term, (scalar, factors) = word(statistic)[1][0], word(coefficients[statistic])
                is_multiple = factors == [Eye(shape_of(term)[0])]
                self._squares[term] = ("each", scalar) if is_multiple else ("outer", coefficients[statistic])
            elif statistic.is_Pow and statistic.exp == 2 and statistic.base in coefficients:
                self._squares[statistic.base] = "each", coefficients[statistic]
            else:
                continue
            del coefficients[statistic]
        terms = [*self._squares, *(s for s, c in coefficients.items() if holds(c, model.parameters))]
        self._gradients = {term: coefficients.pop(term, sp.S.Zero) for term in dict.fromkeys(terms)}
        self._base = sp.Add(*(paired(coefficient, statistic) for statistic, coefficient in coefficients.items()))

    def functions(self, linear: Expansion | None) -> list[str]:
        model, terms = self._model, list(self._gradients)
        if self._expansion.tangled != 0 or not terms:
            return []
        axes = [free_indices(term) for term in terms]
        pairs = [
            part for term in terms for part in (self._gradients[term], self._squares.get(term, ("", sp.S.Zero))[1])
        ]
        functions = [
            self._function("terms", model.columns, "The log-density is a polynomial in these.", terms, axes),
            self._function(
                "coefficients",
                model.params,
                "Of each term, and of its square.",
                pairs,
                [a for a in axes for _ in "12"],
                2,
            ),
            self._function("base", model.columns, "The part that holds no parameter.", [self._base], [()], 0),
        ]
        if linear:
            parts, axes = (
                [linear.constant, *linear.coefficients.values()],
                [(), *map(free_indices, linear.coefficients)],
            )
            functions.append(
                self._function("weights", model.params, "One class's part in the bias and the weights.", parts, axes)
            )
        return functions

    def constructor(self, linear: bool) -> str:
        columns = [variable.symbol for variable in self._model.columns]
        fields = {
            "squares": tuple(self._squares.get(term, ("",))[0] for term in self._gradients),
            "one_hot": any(term.has(Switch) and free_indices(term) for term in self._gradients),
            "plain": tuple(symbol_of(term).name for term in self._gradients if term in columns),
        }
        settings = [f"{name}={value!r}" for name, value in fields.items() if value] + (
            ["weights=derived_weights"] if linear else []
        )
        return f"Separated(derived_terms, derived_coefficients, derived_base, {', '.join(settings)})"

    def _function(
        self,
        name: str,
        variables: Sequence[Variable],
        purpose: str,
        exprs: Sequence[sp.Expr],
        axes: Sequence[Sequence[sp.Expr]],
        together: int = 1,
    ) -> str:
        """It returns a tuple of the values, or of pairs of them, or with `together` of 0 the one value."""
        model = self._model
        body = Body(self._names, model.signs, [variable.symbol for variable in model.columns])
        sources = body.sources(*(stable(expr, model.signs) for expr in exprs), axes=axes)
        if together == 2:
            sources = [f"({first}, {second})" for first, second in zip(sources[::2], sources[1::2], strict=True)]
        body.say("return ", tuple_of(sources) if together else sources[0])
        arguments = self._names.joined(variable.symbol for variable in (*variables, *model.known, *model.sizes))
        return "\n    ".join([f"def derived_{name}({arguments}):", f'"""{purpose}"""', *body.lines])
