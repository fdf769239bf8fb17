"""What students can be asked about classifiers, mixtures and hidden Markov models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from symgen.algebra.matrices import Mat
from symgen.algebra.spaces import Categories, Positive, Simplex
from symgen.derive.classes.boundary import Boundary
from symgen.derive.classes.chain_steps import ChainSteps
from symgen.derive.classes.decision_steps import DecisionSteps
from symgen.derive.classes.em_steps import EmSteps
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.classes.stages import redeclared
from symgen.model.family import ROLES
from symgen.model.model import Variable, model_of
from symgen.model.reading import variables_in
from symgen.record.question import Question
from symgen.record.steps import Line, say
from symgen.record.writer import Writer, in_full
from symgen.record.written import MaxOver, MinOver
from symgen.runtime.names import name_of


def classifier_questions(steps: DecisionSteps, names: Mapping[str, str]) -> dict[str, Question]:
    boundary, notation, plain = steps.boundary, steps.notation, steps.write.plain
    write = Writer(model_of(redeclared(boundary.family, names={**boundary.family.names, **names})))

    def signed(prompt: Any, name: sp.Basic, value: sp.Expr) -> Question:
        """It changes sign when the classes change places."""
        answer = in_full(write.plain(value))
        return Question(write, prompt, name, answer, slips={"swapped_classes": -answer})

    total, found = boundary.total, {}
    if not steps.classes.supports_differ:
        found["discriminant"] = signed(
            say("the log-odds of {} against {}", steps.omega[1], steps.omega[2]), steps.score(), total
        )
        odds = in_full(write.plain(total))
        prompt = say("the posterior probability of {}", steps.omega[1])
        found["posterior"] = Question(
            write,
            prompt,
            steps.posterior(1),
            1 / (1 + sp.exp(-odds)),
            slips={"swapped_classes": 1 / (1 + sp.exp(odds))},
        )
    for key, weight in zip(boundary.parts, boundary.weights, strict=False):
        found[key] = signed(say("the weight of {}", plain(weight.statistic)), plain(weight.name), weight.value)
    found["bias"] = signed(("the bias of the boundary",), boundary.bias_name, boundary.bias)
    if any(steps.classes.model.moving_ends()):
        return found
    labelled = _writer(notation, given={sp.Symbol(steps.label.name): Categories(notation.count)})
    count = sp.Sum(steps.belongs(steps.write.i), steps.write.rows)
    return found | _updates(
        labelled, notation, steps.estimates, count, "the plug-in estimate", proportions=notation.size / notation.write.n
    )


def mixture_questions(em: EmSteps) -> dict[str, Question]:
    notation, rows = em.notation, em.write.rows
    weighted = _writer(notation, given={sp.IndexedBase(em.weight.name, shape=(notation.count,)): Simplex})
    found = _updates(
        weighted,
        notation,
        em.estimates,
        sp.Sum(em.in_class(em.write.i), rows),
        "the M-step's new value",
        proportions=em.update("proportions"),
    )
    k, i = notation.k, em.write.i
    if not _takes_class_axis(notation):
        boundary = Boundary(notation)
        write = Writer(model_of(boundary.family))
        first = 1 / (1 + sp.exp(-in_full(write.row(boundary.total))))
        prompt = say("the E-step's responsibility of the first of two components for observation {}", i)
        return {
            "responsibility": Question(write, prompt, em.weight[i, 1], first, slips={"swapped_classes": 1 - first})
        } | found
    write = _writer(notation, given={})
    marginal, ratio = em.in_full()
    prompt = say("the E-step's responsibility of component {} for observation {}", k, i)
    return {
        "log_likelihood": Question(
            write, ("the marginal log-likelihood",), em.write.ell, marginal, up_to_constants=True
        ),
        "responsibility": Question(write, prompt, em.in_class(i), ratio),
    } | found


def chain_questions(chain: ChainSteps) -> dict[str, Question]:
    notation, count, i, k = chain.notation, chain.notation.count, chain.i, chain.k
    weighted = _writer(notation, given={sp.IndexedBase(chain.weight.name, shape=(count,)): Simplex})
    found = _updates(
        weighted,
        notation,
        chain.estimates,
        sp.Sum(chain.in_class(i), chain.write.rows),
        "the M-step's new value",
        proportions=None,
    )
    passes = _writer(
        notation,
        given={sp.IndexedBase(base.name, shape=(count,)): Positive for base in (chain.forward, chain.backward)},
        params={sp.IndexedBase(chain.moves.name, shape=(count, count)): Simplex},
    )
    both = chain.forward[i, k] * chain.backward[i, k]
    emission = in_full(notation.written_density(chain.next, row=True))
    forward = emission * sp.Sum(chain.forward[i - 1, k] * chain.moves[k, chain.next], notation.each)
    pairs = _writer(notation, given={sp.IndexedBase(chain.pairs.name, shape=(count, count)): Positive})
    departures = {chain.in_class(i): sp.Sum(chain.pairs[i, k, chain.next], notation.each_other)}
    if _takes_class_axis(notation):
        prompt = say("the forward variable at step {}, from those of the step before", i)
        found = {"forward": Question(passes, prompt, chain.forward[i, chain.next], forward)} | found
    return {
        "responsibility": Question(
            passes,
            say("the probability of state {} at step {}, from the forward and backward variables", k, i),
            chain.in_class(i),
            both / sp.Sum(both.xreplace({k: chain.next}), notation.each_other),
        ),
        "transitions": Question(
            pairs,
            ("the M-step's new transition probability",),
            chain.moves_hat[k, chain.next],
            chain.transition_update().replace(lambda part: part in departures, departures.get),
            meanings=departures,
        ),
    } | found


def _updates(
    write: Writer,
    notation: ClassNotation,
    results: Sequence[Line],
    size: sp.Expr,
    what: str,
    proportions: sp.Expr | None,
) -> dict[str, Question]:
    """Each closed form. Its hats stand for the estimates before it, or for the parameters that have no closed form."""
    hats = {notation.write.names.marked(v.name, "hat"): v.name for v in notation.classes.model.params}
    meanings: dict[sp.Basic, sp.Basic] = {notation.size: size}
    found = {}
    if proportions is not None:
        name = notation.pi_hat[notation.k]
        found["proportions"] = Question(
            write, say("{} of the proportion", what), name, proportions, meanings=dict(meanings)
        )
    for name, value in (result.terms for result in results):
        assert name is not None and value is not None
        whole = (
            name.base
            if isinstance(name, sp.Indexed)
            else name.args[0]
            if name.is_Matrix and not name.is_symbol
            else name
        )
        if name_of(whole) in hats and not value.has(MinOver, MaxOver):
            meanings[name] = value
            plain = hats[name_of(whole)]
            unhatted = name.xreplace(
                {whole: sp.MatrixSymbol(plain, *whole.shape) if whole.is_Matrix else type(whole)(plain)}
            )
            found[f"estimate:{hats[name_of(whole)]}"] = Question(write, say("{} of {}", what, unhatted), name, value)
    return {
        key: replace(question, meanings=meanings, hats_optional="M-step" in what) for key, question in found.items()
    }


def _takes_class_axis(notation: ClassNotation) -> bool:
    """Whether every class's parameters can be declared as arrays with one more axis."""
    own, family = notation.classes.own_variables, notation.classes.family
    tied = any(name in family.params for constraint in family.constraints for name in variables_in(constraint))
    return not tied and not any(isinstance(v.symbol, Mat) or v.space.free_symbols for v in own)


def _writer(notation: ClassNotation, given: Mapping[Any, Any], params: Mapping[Any, Any] | None = None) -> Writer:
    """For a family that only declares variables: those of all the classes, their proportions, and some more."""
    classes, count, plain = notation.classes, notation.count, notation.write.plain
    stacked = classes.own_variables if _takes_class_axis(notation) else ()

    def key_of(variable: Variable) -> Any:
        shape = (*([count] if variable in stacked else []), *map(plain, variable.shape))
        return (
            sp.IndexedBase(variable.name, shape=shape)
            if shape and not isinstance(variable.symbol, Mat)
            else variable.public
        )

    roles = {
        role: {
            key_of(variable): getattr(classes.family, role)[variable.name] for variable in getattr(classes.model, role)
        }
        for role in ROLES
    }
    roles["params"] |= {sp.IndexedBase(notation.pi.name, shape=(count,)): Simplex, **(params or {})}
    roles["given"] |= given
    for stage in classes.with_prior:
        roles["known"] |= {key: space for key, space in stage.prior.known.items() if key not in classes.family.params}
    mentions = [
        key if key.is_Symbol and not isinstance(key, sp.IndexedBase) else _first_entry(key) for key in roles["params"]
    ]
    return Writer(
        model_of(redeclared(classes.family, density=None, log_density=sp.Add(*mentions), normalised=False, **roles))
    )


def _first_entry(array: sp.IndexedBase | sp.MatrixSymbol) -> sp.Expr:
    return sp.Trace(array.T * array) if isinstance(array, sp.MatrixSymbol) else array[*[1] * len(array.shape)]
