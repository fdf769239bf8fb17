"""The lowest moments that determine a family's parameters, matched to the sample's and solved."""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import Avg, holds, size
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import SIDES, Positive, Real, Space
from symgen.algebra.tidy import factored, multiplied_out, shortest, upright, with_joined_exponentials
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledMoments
from symgen.codegen.module import module_of
from symgen.derive.result import Results
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.record.recipe import Assignment, Condition, Recipe, Search
from symgen.record.writer import Writer
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import ByName, name_of
from symgen.solve.integrate.expectation.expectations import Expectations
from symgen.solve.matching import put_back, solve_in_turn
from symgen.verify.checker import Checker
from symgen.verify.family import check_family

MAX_ORDER = 4
ORDINALS = ("first", "second", "third", "fourth")


class MomentEquations:
    """`raw` has the distribution's moments by their order. Of the `stages`, those with no closed form are `open`."""

    def __init__(self, family: Family) -> None:
        self.model = model = model_of(family)
        check_family(Checker(model))
        self.expectations, self.raw = _lowest_moments(family)
        self.checker, self.x, self.write = self.expectations.checker, model.data[0].symbol, Writer(model)
        self.results = Results(self.write)
        self._name_moments()
        self.stages = solve_in_turn(self.equations, model.parameters, self.signs, self._recovers_parameter)
        self.closed = put_back(self.stages, self.signs)
        self.open = [stage for stage in self.stages if stage.value is None]

    @cached_property
    def estimator(self) -> CompiledMoments:
        model, statistics = self.model, self.statistics
        errors = (sp.log(s.left / s.right) if self.signs.of(s.right) == 1 else s.left - s.right for s in self.open)
        mismatch = -sp.Add(*(error**2 for error in errors)).xreplace(statistics)
        spaces = {v.symbol: v.space for v in self.checker.model.params if v.symbol not in self.closed}
        closed = tuple(Assignment(p, value.xreplace(statistics)) for p, value in self.closed.items())
        conditions = tuple(
            Condition(margin.xreplace(statistics), f"No moment estimate exists: {cause}. Check the data.")
            for margin, cause in self.margins.items()
        )
        search = Search(spaces, True) if spaces else None
        title = f"{self.write.family.name}, by moments" if self.write.family.name else "Fit by moments"
        recipe = Recipe(
            model, mismatch, () if search else closed, search, closed if search else (), mismatch, conditions
        )
        return CompiledMoments(kernel_source(module_of(recipe, title, None, None)))

    def searched(self, sample: Mapping[str, Any]) -> Mapping[str, Any]:
        known = {variable.name: float(sample[variable.name]) for variable in self.model.known}
        return self.estimator.fit(np.asarray(sample[self.x.name], float), values=known).params

    @cached_property
    def margins(self) -> dict[sp.Expr, str]:
        """What must be positive for the closed forms to be defined and in their spaces, with what it means if not."""
        signs, found = self.signs, {}
        for right in (right for _, right in self.equations if right.is_Pow):
            found[right] = "the observations are all equal"
        wanted = []
        for variable in (v for v in self.model.params if v.symbol in self.closed and not self.open):
            value, space = self.closed[variable.symbol], variable.space.map(lambda end: end.xreplace(self.closed))
            margins = [side * (space.end(side) - value) for side in SIDES if not space.end(side).is_infinite]
            margins += [power.base for power in value.atoms(sp.Pow) if not power.exp.is_Integer]
            wanted += [(upright(factored(margin), signs), variable.name) for margin in margins]
        for margin, name in sorted(wanted, key=lambda pair: size(pair[0])):
            sign, bases = 1, []
            for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(margin)):
                if multiplied_out(-base) in found and power.is_odd:
                    sign = -sign
                elif signs.of(base**power) != 1 and multiplied_out(base) not in found:
                    bases.append(base)
            kept = multiplied_out(sp.Mul(sign, *bases))
            if kept != 1 and all(signs.of(kept - other) != 1 for other in found if not other.is_Pow):
                found.setdefault(kept, f"the sample's moments would put {name} outside its space")
        return found

    def _name_moments(self) -> None:
        """A sample moment is a symbol while the equations are solved. Beside the mean, the second is the variance."""
        write, x, signs = self.write, self.x, self.expectations.signs
        self.equations: list[tuple[sp.Expr, sp.Expr]] = []
        self.statistics: dict[sp.Expr, sp.Expr] = {}
        spaces, own = {}, self.model.data[0].space
        for order, moment in self.raw.items():
            is_variance = order == 2 and 1 in self.raw
            moment = simplified(moment - self.raw[1] ** 2, signs) if is_variance else moment
            is_positive = order % 2 == 0 or signs.of(x) == 1
            wishes = ("s", "S", "v") if is_variance else (f"m_{order}", f"M_{order}")
            name = write.names.marked(x.name, "bar") if order == 1 else write.names.fresh(*wishes)
            mark = sp.Symbol(name, **{"positive" if is_positive else "real": True})
            self.statistics[mark] = sp.sqrt(Avg((x - Avg(x)) ** 2)) if is_variance else Avg(x**order)
            self.equations.append((moment, mark**2 if is_variance else mark))
            spaces[mark] = Positive if is_positive else Real
            if order == 1 and not holds(sp.Tuple(own.low, own.high), self.model.parameters):
                spaces[mark] = Space(own.low, own.high)
            if order > 1:
                self.results.meanings[write.plain(mark)] = write.mean(self.statistics[mark], bars=is_variance)
        self.signs = signs.assuming(spaces)

    def _recovers_parameter(self, unknown: sp.Expr, root: sp.Expr) -> bool:
        table = self.checker.points.table
        own = {right.as_base_exp()[0]: left ** (1 / right.as_base_exp()[1]) for left, right in self.equations}
        errors = [abs(table(root.xreplace(own) - unknown, param_values)) for param_values in self.checker.trial_params]
        errors = [error for error in errors if error < np.inf]  # A member such as zero trials has no such moments.
        return bool(errors) and max(errors) < 1e-9


def _lowest_moments(family: Family) -> tuple[Expectations, dict[int, sp.Expr]]:
    """By order, as many as there are parameters, each telling something that the lower ones do not."""
    names = [name_of(key) for key in family.params]
    whole = [name for name in names if family.params[name].discrete]
    for candidate in _narrowed(family):
        checker = Checker(model_of(candidate))
        # A whole number has no score, so the expectations take it as known.
        expectations = Expectations(model_of(candidate.fix(*whole)) if whole else checker.model, checker)
        x, found, slopes = checker.model.data[0].symbol, {}, list[Any]()
        for order in range(1, MAX_ORDER + 1):
            if (moment := expectations.of(x**order)) is None:
                break
            row = [derivative(moment, parameter) for parameter in checker.model.parameters]
            row = [
                [float(checker.points.table(slope, param_values)) for slope in row]
                for param_values in checker.trial_params[:4]
            ]
            if np.linalg.matrix_rank(np.nan_to_num(np.stack([*slopes, row], 1)), rtol=1e-9).max() > len(slopes):
                found[order], slopes = with_joined_exponentials(shortest(moment, factored(moment))), [*slopes, row]
            if len(found) == len(names):
                return expectations, found
    checker = Checker(model_of(family))
    if all(checker.integrator.mean(param_values) is None for param_values in checker.trial_params):
        raise SymgenError("The distribution has no finite mean, so it has no moments to match. Use sg.mle.")
    raise SymgenError(
        f"No closed forms were found for moments up to the {ORDINALS[-1]} that determine {listed(names)}. They may "
        "be infinite for some values of the parameters. Narrow their spaces, fix one, or use sg.mle."
    )


def _narrowed(family: Family) -> Iterator[Family]:
    """The family, and then the parts of it in which a heavy tail may leave the moments finite."""
    yield family
    for least in range(1, MAX_ORDER + 2):
        for key in (key for key, space in family.params.items() if space.high.is_infinite and not space.discrete):
            if (space := family.params[key]).low.is_number and 0 <= space.low < least:
                narrowed = copy(family)
                narrowed.params = ByName({**family.params, key: space.with_end(-1, sp.S(least), True)})
                yield narrowed
