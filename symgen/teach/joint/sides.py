"""What the left side of an answer says: whether it is a logarithm, and of which variable."""

import re
from collections.abc import Sequence
from dataclasses import replace

from symgen.teach.joint.densities import Claim, named_in
from symgen.teach.joint.evaluation import is_moment
from symgen.teach.joint.question import JointQuestion, Unjudged
from symgen.teach.labels import is_notation
from symgen.teach.reading.clauses import beside, bracketed, joined, split
from symgen.teach.reading.reader import Side, TypedFormula
from symgen.teach.reading.statements import Statement
from symgen.teach.reading.tree import bare

NOT_ASKED = "Its left side is not what was asked for."
_PROBABILITY = re.compile(r"(?:[pqfg]|Pr?) (?:\^ \S+ |hat |_ \S+ )?\(|(?:r|gamma|phi|pi) _")
_DERIVATIVE = re.compile(r"(?:frac \{ )?(?:∂|d) ?\S+ (?:/|\} \{) (?:∂|d)|∇")


def before_bar(side: Side) -> Side:
    return side.having(side.tokens[: next((k for k, token in enumerate(side.tokens) if token.text == "|"), None)])


def is_probability(side: Side) -> bool:
    return bool(_PROBABILITY.match(" ".join(token.text for token in side.tokens)))


def is_derivative(side: Side) -> bool:
    return bool(_DERIVATIVE.match(side.words))


def is_label(side: Side) -> bool:
    """Whether it only names a result, as r_ij, z | rest and log p(x | z) + log p(z) do."""

    def is_name(term: Side) -> bool:
        name = term.having(term.tokens[term.words.startswith("log ") :])
        is_mean = name.words.startswith(("E ", "⟨")) and is_notation(name) and not name.readable()
        return bool(name.tokens) and (is_mean or name.is_name and not re.search(r"\) \^", name.words))

    return all(is_name(side.having(term)) for term in split(side.tokens, lambda token: token.text == "+"))


def claim_of(question: JointQuestion, statement: Statement) -> tuple[Claim, bool | None, list[Side]]:
    """Also whether it is said to be a logarithm, and the sides that are formulas."""
    (*firsts, last), node = [side for side in statement.sides if side.tokens], question.node
    is_loose = statement.is_proportional or any(part.text == "const" for part in last.formula().tree.walk())
    if not firsts:
        return Claim(True, is_loose), None, [last]
    left, sides = firsts[0], [*firsts[1:], last]
    if is_negated := left.words.startswith("- log "):
        left = left.having(left.tokens[1:])
        sides = [side.having([beside(side.tokens[0], "SIGN", "-"), *bracketed(side.tokens)]) for side in sides]
    if named_in(last.formula()) and not is_probability(left):
        return Claim(True, subject=_subject(question, before_bar(left))), True, sides
    if not is_label(left):
        if (
            (formula := left.readable()) is None
            or is_negated
            or is_moment(bare(formula.tree))
            and not question.averaged
        ):
            raise Unjudged(NOT_ASKED)
        return Claim(True, is_loose), None, [left, *sides]
    tokens = before_bar(left).tokens
    inside = (token.text for k, token in enumerate(tokens) if token.depth and tokens[k - 1].type != "SUB")
    subjects = {*map(left.lexicon.names.get, inside)} & left.lexicon.latent
    if node and subjects and node.name not in subjects and not left.words.count("|") > 1:
        raise Unjudged(NOT_ASKED)
    is_log = True if left.words.startswith(("log ", "E ", "⟨")) else False if is_probability(left) else None
    is_normalised = bool(node and node.space.categorical) and is_log is False and not is_loose
    return Claim(is_log is not False, is_loose, is_normalised), is_log, sides


def _subject(question: JointQuestion, left: Side) -> TypedFormula | None:
    """The tau^2 of tau^2 ~ InverseGamma(a, b)."""
    if all(token.type == "NAME" and not left.lexicon.declares(token.text) for token in left.tokens):
        return None
    formula, node = left.readable(), question.node
    if formula is None or node is None or formula.names != {node.name}:
        raise Unjudged(NOT_ASKED)
    if bare(formula.tree).kind in ("name", "sub"):
        return None
    if node.space.definite or node.space.simplex or not node.space.low >= 0:
        raise Unjudged("It gives the distribution of a function of the variable.")
    return formula


def moment_in(question: JointQuestion, statement: Statement) -> str | None:
    """E, Var or Cov, if it gives that of the variable itself."""
    formula = statement.sides[0].readable() if statement.sides[1:] and question.kind != "estimate" else None
    if not (formula and question.node and is_moment(call := bare(formula.tree))):
        return None
    is_own = formula.names == {question.node.name} and all(arg.kind in ("name", "sub") for arg in call.args)
    return call.text.replace("dot", "E") if is_own else None


def as_normal(question: JointQuestion, found: Sequence[Statement]) -> Statement | None:
    """A mean and a covariance, as the normal distribution that has them."""
    moments = {moment_in(question, statement): statement for statement in found}
    mean, spread = moments.get("E"), moments.get("Cov") or moments.get("Var")
    if not (mean and spread):
        return None
    last = mean.sides[-1]
    arguments = joined([[*last.tokens], [*spread.sides[-1].tokens]], "_COMMA", ",")
    return replace(mean, sides=[last.having([beside(last.tokens[0], "FUNC", "~normal"), *bracketed(arguments)])])
