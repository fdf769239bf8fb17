"""A Bayesian derivation's results as a reader sees them: their names, and the questions that ask for them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import Entry
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.matrices import Mat, Solved, is_matrix
from symgen.algebra.nodes import symbol_of
from symgen.codegen.ranges import widest
from symgen.model.model import Variable
from symgen.record.joint_writer import JointWriter
from symgen.record.question import Question
from symgen.record.steps import Prose, say
from symgen.record.written import AsMatrix, Call, Expected, Given, Variance
from symgen.solve.bayes.inference import Inference
from symgen.solve.maximise.problem import mean_score


def in_order(*factors: sp.Expr) -> sp.Expr:
    """A product to be shown as it is given: a sheet reorders numbers, but never matrices."""
    kept = [factor for factor in factors if factor != 1] or [sp.S.One]
    return sp.MatMul(*(AsMatrix(factor, sp.S.One, sp.S.One) for factor in kept)) if kept[1:] else kept[0]


class PosteriorResults:
    def __init__(self, inference: Inference, write: JointWriter) -> None:
        self.inference, self.write, self._model = inference, write, inference.joint.model
        self.sample = sp.Symbol(write.names.fresh("cal_D", "cal_X"))
        self._new = {
            symbol_of(v.symbol): sp.Symbol(write.names.fresh(f"{v.name}_new"), **symbol_of(v.symbol).assumptions0)
            for v in self._model.columns
        }

    def density(self, parameters: Sequence[sp.Expr], given: Sequence[sp.Expr] = (), posterior: bool = False) -> sp.Expr:
        """pi(mu | sigma), or with the sample among what is given."""
        write = self.write
        names, known = (
            sp.Tuple(*map(write.whole, parameters)),
            [*map(write.whole, given), *([self.sample] if posterior else [])],
        )
        return Call(write.pi, sp.Tuple(Given(names, *known)) if known else names, sp.Tuple())

    def expected(self, parameter: sp.Expr) -> sp.Expr:
        name = self.write.plain(parameter)
        mean = Expected(Given(name, self.sample))
        return AsMatrix(mean, *name.shape) if isinstance(parameter, Mat) else mean

    @property
    def variance(self) -> sp.Expr:
        """Of the first parameter."""
        return Variance(Given(self.write.plain(self._model.parameters[0]), self.sample))

    @cached_property
    def prior_stages(self) -> tuple[Integrand, ...]:
        """The prior in the form of the posterior's identities, where it is a distribution of that form."""
        joint, update, stages = self.inference.joint, self.inference.update, self.inference.stages
        if not update or update.priors or len(stages) != 1 or not joint.proper:
            return update.priors if update else ()
        own = stages[0].like(joint.log_prior, self._model.params[0].space)
        return (own,) if own and all(own.signs.strictly(m.value) for m in own.margins if not is_matrix(m.value)) else ()

    @property
    def likelihood_times_prior(self) -> sp.Expr:
        write, parameters = self.write, self._model.parameters
        return in_order(write.call(write.likelihood, parameters), self.density(parameters))

    @property
    def evidence(self) -> sp.Expr:
        return Call(self.write.p, sp.Tuple(self.sample), sp.Tuple())

    @property
    def predictive(self) -> sp.Expr:
        data, given = (self._new_names(role) for role in (self._model.data, self._model.given))
        return Call(self.write.p, sp.Tuple(Given(data, *given, self.sample)), sp.Tuple())

    @property
    def new_density(self) -> sp.Expr:
        model, write = self._model, self.write
        data, given = self._new_names(model.data), self._new_names(model.given)
        return Call(
            write.f, sp.Tuple(Given(data, *given)) if given else data, sp.Tuple(*map(write.whole, model.parameters))
        )

    def _new_names(self, variables: Sequence[Variable]) -> sp.Tuple:
        return sp.Tuple(*(self.write.whole(variable.symbol.xreplace(self._new)) for variable in variables))

    def on_new_row(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._new)

    def later(self, expr: sp.Expr) -> sp.Expr:
        """With each hyperparameter replaced by its value after the data."""
        replaces = self.inference.update.replaces if self.inference.update else {}
        return expr.xreplace({symbol_of(before.symbol): symbol_of(after.symbol) for before, after in replaces.items()})

    @cached_property
    def new_columns(self) -> tuple[Variable, ...]:
        """The new row, as constants."""
        columns = []
        for variable in self._model.columns:
            symbol = variable.symbol.xreplace(self._new)
            public = self.write.whole(symbol)
            if isinstance(symbol, Entry):
                public = sp.IndexedBase(symbol.name, shape=tuple(map(self.write.plain, variable.shape)))
            space = widest(self._model, variable.space).map(lambda end: end.xreplace(self._new))
            columns.append(Variable(public, symbol, space))
        return tuple(columns)

    @cached_property
    def objective(self) -> sp.Expr:
        """The log of likelihood times prior, over n."""
        joint = self.inference.joint
        return joint.objective + sp.Add(*(term / joint.n for term in sp.Add.make_args(joint.log_prior)))

    @cached_property
    def scores(self) -> dict[sp.Expr, sp.Expr]:
        smooth = [variable.symbol for variable in self._model.params if not variable.space.discrete]
        return {parameter: mean_score(self.objective, parameter, self._model.parameters) for parameter in smooth}

    @cached_property
    def log_posterior_density(self) -> sp.Expr | None:
        stages = self.inference.stages
        return sp.Add(*(stage.log_density for stage in stages)) if stages else None

    @cached_property
    def estimates(self) -> dict[sp.Expr, sp.Expr]:
        """Written, in the posterior's constants or in earlier estimates."""
        modes, hats = self.inference.modes, self._model.parameters
        values = {p: mode.value for p, mode in modes.items()} if modes else self.inference.estimates
        return {parameter: self.write.mean(value, hats) for parameter, value in values.items()}

    @cached_property
    def meanings(self) -> dict[sp.Basic, sp.Basic]:
        write = self.write
        constants = {write.plain(name): write.mean(value) for name, value in self.inference.definitions.items()}
        return constants | {write.hat(parameter): value for parameter, value in self.estimates.items()}

    @cached_property
    def questions(self) -> dict[str, Question]:
        inference, write, parameters = self.inference, self.write, self._model.parameters
        joint, posterior = inference.joint, self.density(parameters, (), True)

        def ask(prompt: Prose | str, name: sp.Basic, answer: sp.Basic, **options: Any) -> Question:
            words = (prompt,) if isinstance(prompt, str) else prompt
            return replace(Question(write, words, name, answer, meanings=self.meanings), **options)

        ell, total = write.total(joint.objective), write.total(self.objective)
        density = self.log_posterior_density
        kernel = sp.exp(total) if density is None else write.plain(exponentiated(density))
        found = {
            "log_likelihood": ask("the log-likelihood", write.call(write.ell, parameters), ell, up_to_constants=True),
            "prior": ask(
                "the prior density",
                self.density(parameters),
                write.plain(exponentiated(joint.log_prior)),
                up_to_factor=True,
                density_of=self._model.params,
            ),
            "posterior": ask(
                "the posterior density", posterior, kernel, up_to_factor=True, density_of=self._model.params
            ),
            "log_posterior": ask(
                "the log-posterior",
                write.call(write.log_posterior, parameters),
                total,
                up_to_constants=True,
                slips={"prior_forgotten": ell},
            ),
        }
        for parameter, score in self.scores.items():
            forgotten = write.total(mean_score(joint.objective, parameter, parameters))
            found[f"gradient:{parameter.name}"] = ask(
                say("the derivative of the log-posterior in {}", write.plain(parameter)),
                write.partial(write.log_posterior, parameter),
                write.total(score),
                slips={"prior_forgotten": forgotten},
            )
        replaced = inference.update.replaces if inference.update else {}
        for name, later in self.updated.items():
            shown = write.plain(later)
            before = [own.symbol for own, after in replaced.items() if after.symbol == later]
            role = say(", which takes the place of the prior's {}", write.plain(before[0])) if before else ()
            found[f"update:{name}"] = ask(say("the posterior's {}{}", shown, role), shown, self.meanings[shown])
        for parameter, value in self.estimates.items():
            if not inference.estimates[parameter].has(Solved):
                prompt = say("the MAP estimate of {}", write.plain(parameter))
                found[f"estimate:{parameter.name}"] = ask(prompt, write.hat(parameter), value)
        for parameter, mean in (inference.means or {}).items():
            prompt = say("the posterior mean of {}", write.plain(parameter))
            found[f"mean:{parameter.name}"] = ask(prompt, self.expected(parameter), write.plain(mean.value))
        if inference.log_evidence is not None:
            value = write.mean(inference.log_evidence)
            found["log_evidence"] = ask("the logarithm of the evidence", sp.log(self.evidence), value)
            found["evidence"] = ask("the evidence", self.evidence, sp.exp(value))
        if inference.log_predictive is not None:
            wider = write.of(replace(self._model, known=(*self._model.known, *self.new_columns)))
            answer = write.plain(self.on_new_row(exponentiated(inference.log_predictive)))
            columns = zip(self.new_columns, self._model.columns, strict=True)
            observed = tuple(new for new, column in columns if column in self._model.data)
            prompt = say("the predictive density {} of a new observation", self.predictive)
            found["predictive"] = ask(prompt, self.predictive, answer, write=wider, density_of=observed)
        return found

    @property
    def updated(self) -> dict[str, sp.Expr]:
        """The posterior's constants, by the names under which the estimator reports them."""
        update = self.inference.update
        earlier = {later: before for before, later in update.replaces.items()} if update else {}
        return {earlier.get(later, later).name: later.symbol for later in (update.values if update else ())}
