"""Jeffreys' prior: the root of the determinant of the information."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import over_all
from symgen.algebra.integrals.matching import integrand_of
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import holds, varies
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import factored, upright
from symgen.derive.bayes.rule import PRIOR
from symgen.derive.information.forms import Forms
from symgen.derive.information.of_likelihood import CheckedInformation
from symgen.derive.information.steps import INFORMATION, information_steps, score_steps
from symgen.derive.mle import MaximumLikelihood
from symgen.model.family import Family
from symgen.model.model import Variable
from symgen.record.steps import Detail, Prose, Step, line, result_step, say
from symgen.record.writer import Writer, in_full
from symgen.record.written import Call, Partial
from symgen.runtime.errors import require
from symgen.solve.information.form import axes_of
from symgen.verify.boxes import Reference, checked
from symgen.verify.information import arguments_at

_REMEDY = "Declare a prior of your own, with normalised=False."


class Jeffreys:
    def __init__(self, family: Family) -> None:
        is_smooth = family.normalised and not any(space.discrete for space in family.params.values())
        require(is_smooth, f"Jeffreys' prior needs a normalised density with continuous parameters. {_REMEDY}")
        self._found = CheckedInformation(MaximumLikelihood(family))
        self._information, write = self._found.forms.information, self._found.forms.write
        self._model = model = write.model
        require(self._information.is_closed, f"No closed form was found for the information. {_REMEDY}")
        self._spaces = {variable.symbol: variable.space.interior for variable in model.params}
        self._signs = model.signs.assuming(self._spaces)
        self._determinant = upright(
            factored(self._of_entries() if model.params[0].shape else self._of_numbers()), self._signs
        )
        require(self._determinant != 0, f"The information of one observation is singular. {_REMEDY}")
        terms = sp.Add.make_args(expand_logs(sp.log(self._determinant), self._signs))
        self._log_kernel = sp.Add(*(term / 2 for term in terms if holds(term, model.parameters)))
        require(not varies(self._log_kernel), f"Jeffreys' prior would depend on the covariates. {_REMEDY}")
        self._log_mass = self._log_integral()
        density = exponentiated(self._log_kernel) / simplified(exponentiated(self._log_mass or sp.S.Zero), self._signs)
        self.prior = Family(
            in_full(write.plain(density)),
            data={v.public: family.params[v.name] if v.shape else family.params[v.name].interior for v in model.params},
            params={},
            known={v.public: family.known[v.name] for v in model.known if holds(density, [v.symbol])},
            normalised=self._log_mass is not None,
        )

    def before(self, prior: Sequence[Step], write: Writer) -> list[Step]:
        """The steps of the prior, with its derivation in front."""
        forms = Forms(write, self._information, self._found.forms.bound)
        steps = [step for step in score_steps(forms) + information_steps(forms) if step.rule != "sample"]
        steps = [replace(step, section=INFORMATION, boxed=False) for step in steps]
        name = forms.name if forms.is_one_number else Call(sp.Symbol("det"), sp.Tuple(forms.name), sp.Tuple())
        phi = sp.Symbol(write.names.kept("other parameter", "phi", "psi", "eta"))
        theta = (
            write.plain(forms.params[0].symbol)
            if forms.is_one_number
            else sp.Symbol(write.names.kept("one parameter", "theta", "xi"))
        )
        new, old = (Call(forms.letter, sp.Tuple(own), sp.Tuple()) for own in (phi, theta))
        words = say(
            "Jeffreys' prior is proportional to the square root of {}{}. A smooth one-to-one change of parameter "
            "multiplies the score by the derivative of that change. The information is the score's mean square, "
            "so its root is multiplied by the Jacobian. In one dimension, with {} for the new parameter, {}. That "
            "is how a density changes, so "
            "the prior is the same however the model is parametrised. Here",
            "the information" if forms.is_one_number else "the determinant of the information",
            ", taken over the changes that keep the sum at one" if self._model.constraints else "",
            phi,
            line(sp.sqrt(new), "=", sp.sqrt(old) * sp.Abs(Partial(theta, phi))),
        )
        root = write.plain(exponentiated(expand_logs(sp.log(self._determinant), self._signs) / 2))
        box = result_step(PRIOR, "jeffreys", words, [line(sp.sqrt(name), "=", root)])
        first, *rest = prior
        opening: Prose = ("Up to a constant factor, then,",)
        if self._log_mass is not None:
            mass = write.plain(simplified(exponentiated(self._log_mass), self._signs))
            half = say(", as {}", line(sp.gamma(sp.S.Half, evaluate=False), "=", sp.sqrt(sp.pi)))
            opening = say(
                "By the {} integral, that expression, without any constant factor, integrates to {}{}. Dividing "
                "by that gives",
                self._identity, mass, half if mass.has(sp.pi) else (),
            )  # fmt: skip
        steps += [*checked([box], write, self._references(sp.sqrt(name))), replace(first, reason=opening), *rest]
        return steps + [Step(PRIOR, "improper", words, detail=Detail.BRIEF) for words in self._remarks(write)]

    def _of_numbers(self) -> sp.Expr:
        params, means = self._model.params, self._information.means
        is_plain = not (self._model.constraints or any(variable.shape for variable in params))
        require(is_plain, f"Jeffreys' prior is derived for free numbers, or one set of probabilities. {_REMEDY}")
        matrix = sp.Matrix([[means[first, second].closed for second in params] for first in params])
        return simplified(matrix.det(method="berkowitz"), self._signs)

    def _of_entries(self) -> sp.Expr:
        """On a simplex, a diagonal information c/p_j has a determinant proportional to the product of the 1/p_j."""
        variable, *others = self._model.params
        if others or not variable.space.simplex or len(variable.indices) != 1:
            return self._of_numbers()
        block, (other,) = self._information.means[variable, variable].closed, axes_of(variable, 1)
        diagonal = simplified(block.xreplace({other: variable.indices[0]}), self._signs)
        scale = simplified(diagonal * variable.symbol, self._signs)
        require(not holds(scale, [variable.symbol]), f"No simple determinant was found for the information. {_REMEDY}")
        return sp.exp(-over_all(sp.log(variable.symbol), variable.indices)) * scale ** (variable.shape[0] - 1)

    def _log_integral(self) -> sp.Expr | None:
        variable, *others = self._model.params
        found = (
            None
            if others
            else integrand_of(self._log_kernel, variable.symbol, self._spaces[variable.symbol], self._signs)
        )
        self._identity = found.NAME if found else ""
        return found.log_value if found and all(self._signs.strictly(m.value) for m in found.margins) else None

    def _diverges_at(self, variable: Variable) -> Iterator[sp.Expr]:
        """The ends near which the density is a power that cannot be integrated."""
        theta = variable.symbol
        slope = simplified(derivative(self._log_kernel, theta), self._signs)
        for side in SIDES if slope.is_rational_function(theta) and not variable.shape else ():
            end = variable.space.end(side)
            power = sp.limit(slope * (theta if end.is_infinite else theta - end), theta, end)
            if power.is_comparable and (power >= -1 if end.is_infinite else power <= -1):
                yield end

    def _remarks(self, write: Writer) -> Iterator[Prose]:
        ends = ((v, end) for v in self._model.params if not v.shape for end in self._diverges_at(v))
        if self._log_mass is None and (found := next(ends, None)):
            yield say(
                "Its integral diverges as {}, so this prior is improper. It may be used if the posterior is proper.",
                line(write.plain(found[0].symbol), "to", write.plain(found[1])),
            )

    def _references(self, name: sp.Expr) -> Iterator[Reference]:
        """From the compiled information, which quadrature has checked. A simplex loses its last entry."""
        checker = self._information.expectations.checker
        for param_values in checker.trial_params[:3]:
            matrix = self._found.estimator.information(**arguments_at(checker, param_values))
            free = np.eye(len(matrix))
            free = free[:, :-1] - free[:, -1:] if self._model.constraints else free
            yield param_values | {name: np.sqrt(np.linalg.det(free.T @ matrix @ free))}
