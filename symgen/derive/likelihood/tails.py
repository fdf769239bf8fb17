"""Where a censored or truncated family's likelihood term comes from, and what its notation means."""

import sympy as sp

from symgen.algebra.masses import Mass
from symgen.model.censoring import CUT, EVENT, HIGH, KIND, LOW, LOWER, UPPER, PartlyObserved
from symgen.record.steps import Line, Prose, Step, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import Call, Expected, Given, Partial
from symgen.runtime.data.censoring import EXACT_ROW, INTERVAL_CENSORED, LEFT_CENSORED, RIGHT_CENSORED, UNSEEN_ROW


def tail_steps(write: Writer, section: str) -> list[Step]:
    if not isinstance(write.model.family, PartlyObserved):
        return []
    own = _TailWords(write, write.model.family)
    parts = {
        "values": own.values(),
        "link": own.links(),
        "survival": own.survival(),
        "rule": own.censoring(),
        "truncation": own.truncation(),
        "conditional mean": own.conditional_mean(),
        "events": own.events(),
    }
    return [Step(section, rule, part[0], tuple(part[1:])) for rule, part in parts.items() if part]


Said = tuple[Prose, *tuple[Line, ...]] | None
"""Words, and the lines that follow them."""


class _TailWords:
    def __init__(self, write: Writer, family: PartlyObserved) -> None:
        self._write, self._family, self._tails = write, family, family.tails
        self._x, self._is_closed = _bare(family.tails.variable), not family.expression.has(Mass)
        self._links = {_bare(sp.Symbol(name)): value for name, value in family.base.links.items()}
        arrays = [part for part in family.tails.arguments if not part.is_Symbol]
        keys = ["predictor"] if len(arrays) == len(self._links) == 1 else arrays  # The solver's own letter for it.
        letters = (sp.Symbol(write.names.kept(key, "eta", "zeta", "xi")) for key in keys)
        self._predictors = dict(zip(arrays, letters, strict=True))
        self._links = {name: value.xreplace(self._predictors) for name, value in self._links.items()}
        self._g = sp.Symbol(write.names.kept("values", *"gpq") if self._is_closed else "g")

    def values(self) -> Said:
        kind = "probability mass function" if self._tails.space.discrete else "density"
        density = self._shown(self._tails.density)
        return (f"The values have the {kind}",), line(self._density(self._x), "=", density)

    def links(self) -> Said:
        if not self._predictors:
            return None
        lines = [line(name, "=", _bare(value)) for name, value in self._links.items()]
        lines += [line(name, "=", _with_products(part)) for part, name in self._predictors.items()]
        return ("The covariates enter through the link:" if self._links else "Here",), *lines

    def survival(self) -> Said:
        tails, x, closed = self._tails, self._x, self._tails.closed
        name = Call(sp.Symbol(self._write.names.kept("survival", *"SRG")), sp.Tuple(x), sp.Tuple())
        if closed is None:
            if not self._family.censoring:
                return None
            t, space = self._dummy, tails.space
            limits = t, x + (space.step or 0), self._shown(space.high)
            words = "No closed form was found for the survival function, the probability of a value greater than {}:"
            return say(words, x), line(name, "=", (sp.Sum if space.discrete else sp.Integral)(self._density(t), limits))
        u = sp.Symbol(self._write.names.kept("substitution", *"uvz"))
        parts = [] if closed.substitution is None else [line(u, "=", self._shown(tails.public(closed.substitution)))]
        words = "The survival function is the probability of a value greater than {}. {}"
        limits = self._dummy, x + (tails.space.step or 0), self._shown(tails.space.high)
        total = (sp.Sum if tails.space.discrete else sp.Integral)(self._density(self._dummy), limits)
        return say(words, x, say(closed.method, *parts)), line(
            name, "=", total, "=", self._shown(tails.public(closed.above))
        )

    def censoring(self) -> Said:
        if not self._family.censoring:
            return None
        rule = "A censored observation contributes the probability of the values that it might have."
        if self._family.censoring == "right":
            seen, unseen = (line(self._row(EVENT), "=", code) for code in (EXACT_ROW, RIGHT_CENSORED))
            words = (
                "The indicator is {} where the value {} was seen, which is an event, and {} where the observation is "
                "censored: its value is only known to be greater than {}. "
            )
            x = self._row(self._tails.variable)
            return (say(words + rule, seen, x, unseen, x),)
        lower, upper = self._row(LOWER), self._row(UPPER)
        meanings = {
            EXACT_ROW: say("was seen to be {}", lower),
            RIGHT_CENSORED: say("is greater than {}", lower),
            LEFT_CENSORED: say("is at most {}", upper),
            INTERVAL_CENSORED: say("is greater than {} and at most {}", lower, upper),
            UNSEEN_ROW: ("could be any",),
        }
        cases = [say("{} if {}", words, line(self._row(KIND), "=", code)) for code, words in meanings.items()]
        return (say("The indicator says what is known of an observation: its value {}. " + rule, listing(cases)),)

    def events(self) -> Said:
        return (("The number of events is",), self._write.events) if self._write.events else None

    def truncation(self) -> Said:
        if not (limits := self._family.truncation):
            return None
        rule = "Each observation's term is divided by the probability that it is seen at all."
        if limits != "by row":
            sides = zip(("at least", "at most"), limits, strict=True)
            ends = [say(f"{words} {{}}", _bare(end)) for words, end in sides if end is not None]
            return (say("An observation is seen only if its value is {}. " + rule, listing(ends)) if ends else (rule,),)
        low, code = say("at least {}", self._row(LOW)), self._row(CUT)
        meanings: list[Prose] = [low]
        if self._family.censoring != "right":
            meanings += [say("at most {}", self._row(HIGH)), ("both",)]
        cases = [say("{} if {}", words, line(code, "=", k)) for k, words in enumerate(meanings, 1)]
        words = "To be seen, an observation must be {}. It has no limit if {}. "
        return (say(words + rule, listing(cases), line(code, "=", 0)),)

    def conditional_mean(self) -> Said:
        if self._is_closed:
            return None
        t, fresh = self._dummy, self._write.names.kept
        theta, a, b = (sp.Symbol(fresh(("any", n[0]), *n)) for n in (("theta", "vartheta"), "aA", "bB"))
        total = (sp.Sum if self._tails.space.discrete else sp.Integral)(density := self._density(t), (t, a, b))
        mean = Expected(Given(Partial(sp.log(density), theta), sp.Le(a, t), sp.Le(t, b)))
        words = say(
            "A probability like this is computed numerically. Below, {} is a value drawn from {}, and {} is the mean "
            "of {} given that condition. The derivative in any parameter {} is such a mean:",
            t,
            self._g,
            Expected(Given(h := Call(sp.Symbol(fresh("any function", *"hq")), sp.Tuple(t), sp.Tuple()), sp.Le(a, t))),
            h,
            theta,
        )
        return words, line(Partial(sp.log(total), theta), "=", mean)

    @property
    def _dummy(self) -> sp.Symbol:
        taken = {variable.name for variable in self._write.model.variables}
        return sp.Symbol(next(name for name in Mass.LETTERS if name not in taken))

    def _row(self, key: sp.Symbol) -> sp.Basic:
        return self._write.row(next(v.symbol for v in self._write.model.columns if v.name == key.name))

    def _density(self, point: sp.Expr) -> sp.Expr:
        arguments = () if self._is_closed else map(self._shown, self._tails.arguments)
        return Call(self._g, sp.Tuple(point), sp.Tuple(*arguments))

    def _shown(self, expr: sp.Expr) -> sp.Expr:
        """In the linked parameters themselves, where they leave nothing of their predictors."""
        expr = expr.xreplace(self._predictors)
        for name, value in self._links.items() if self._is_closed else ():
            if not (unlinked := expr.subs(value, name)).has(*value.free_symbols):
                expr = unlinked
        return _bare(expr)


def _bare(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({symbol: sp.Symbol(symbol.name) for symbol in expr.atoms(sp.Symbol)})


def _with_products(part: sp.Expr) -> sp.Expr:
    """w'x, for its trace."""
    return part.arg if isinstance(part, sp.Trace) and part.arg.shape == (1, 1) else part
