"""Which result the left side of a line of working names: L(theta), log L, dl/dmu."""

import re
from collections.abc import Collection, Sequence

from symgen.teach.glossary import Glossary
from symgen.teach.reading.prose import alters
from symgen.teach.reading.reader import Definition, Side
from symgen.teach.reading.statements import Statement

_ARGUMENTS = r"(\([^()]*\))?"
_LOG_LIKELIHOOD = (
    rf"(ell|l|ll|LL|loglik\w*|log-?likelihood|log\(?(L|cal_L){_ARGUMENTS}\)?|[lL][on]g?L)(_n)?{_ARGUMENTS}"
)
_DERIVATIVE = r"(frac)?(∂|∇|d(?=[\w^/(]).*d)|(ell|l|L)'|(score|grad|gradient)\b"
_LIMITS = r"(_(i(=1)?))?(\^[nN])?"
_EXPECTED = r"(_\w+)?[(\[]"
_DENSITY = r"[fpP](_\w+)?\({}([;|,][^\W\d][\w,;|^]*)?\)"
LAGRANGIAN_GRADIENT = "stationarity"
_SYMBOLS = r"E|[Vv]ar|V|[Cc]ov|Pr?|[fgqLlIJHQD]|ell|cal_[A-Z]|KL|[Bb]ias|MSE|se|SE"
_NOTATION = re.compile(
    rf"[∂∇∫]|(?:^| )(?:(?:{_SYMBOLS})(?: (?:[_^] (?:\{{[^{{}}]*\}}|\S+)|'))* [(\[{{]|(?:p|pi) \([^()]*[|;]|"
    r"d (?:\^ 2 )?(?:l|ell|L|log)\b|d(?:l|ell|L|log)\w*|arg ?m[ai][xn]|int\b|n I\b|(?:l|ell|log L|prior|likelihood)\b)"
)
_SECOND, _SCORE = r"(frac)?([∂d]\^2|(l|ell)'')", r"(score|(l|ell)'[^']|(frac)?[∂d][^^])"
_SQUARED_SCORE = rf"E{_EXPECTED}(score|\({_SCORE}.*\))\^2[)\]]"
_LOG_RATIO = r"log\(?(frac)?p(\(x\))?/?q(\(x\))?\)?"
_LIKELIHOOD, _PRIOR = r"(likelihood|L(\(\w+\))?|[pf]\(\w+\|\w+\))", r"(prior|(p|pi)\(\w+\))"
_GIVEN = r"\|[^()\[\]]*[)\]]"
_OF_ESTIMATE = r"[(\[](hatPARAMETER|PARAMETERhat)[)\]]"
_OTHERS = {
    "conditional_mean": rf"E[(\[]TARGET{_GIVEN}",
    "conditional_variance": rf"([Vv]ar|V)[(\[]TARGET{_GIVEN}",
    "conditional": rf"[fp](_[\w|]+)?\(TARGET{_GIVEN}",
    "posterior": rf"(p|pi|f|P)\((PARAMETER|omega_1|[Yy]=1){_GIVEN}|PARAMETER\|\w+|[Pp]osterior",
    "log_posterior": rf"log\(?(p|pi|f)\(PARAMETER{_GIVEN}\)?",
    "mean": rf"E[(\[]PARAMETER{_GIVEN}",
    "discriminant": r"g\(x\)",
    "weight": r"w(_[a-z])?",
    "bias": r"b|w_0",
    "responsibility": r"(r|gamma)_[a-z],?[a-z]",
    "proportions": r"(hat)?pi(hat)?_[a-z](hat)?",
    "transitions": r"(hat)?A(hat)?_[a-z],?[a-z](hat)?",
    "forward": r"alpha_[a-z],?[a-z]",
    "bound": r"CRL?B",
    "prior": r"[Pp]rior",
    "estimator_mean": rf"E{_OF_ESTIMATE}",
    "estimator_bias": rf"[Bb]ias{_OF_ESTIMATE}",
    "estimator_variance": rf"(var|V){_OF_ESTIMATE}",
    "update": r"SUBJECT(_n|'|_?post)",
}
"""How the results of the other verbs are named."""


def is_notation(side: Side) -> bool:
    """Whether it holds a symbol that has no formula, such as an expectation, a derivative or the density."""
    return bool(_NOTATION.search(side.words.replace("varp", "var").replace("variance", "var")))


def labels_of(side: Side, glossary: Glossary, results: Collection[str]) -> list[str]:
    """The questions that it may name, the likeliest first."""
    text = re.sub(r"[{} ]", "", side.words).replace("besseli", "I")
    text = re.sub(r"^[Tt]he(?!ta)(?=...)", "", text)
    given = "|".join(re.escape(variable.name) for variable in glossary.model.given)
    for name in results:
        kind, _, subject = name.partition(":")
        parameter = re.escape(subject) if subject else f"({'|'.join(map(re.escape, glossary.hats))})"
        pattern = _OTHERS.get(kind, "(?!)").replace("PARAMETER", parameter).replace("SUBJECT", parameter)
        pattern = pattern.replace("TARGET", rf"(?!(?i:{given})\|)\w+")
        if re.fullmatch(pattern, text) and not (kind in ("weight", "bias") and side.readable()):
            return [name, f"bound:{subject}"] if kind == "estimator_variance" else [name]
    text = re.sub(r"\|_.*", "", text)  # Where a derivative is taken.
    if re.match(_DERIVATIVE, text) and side.readable() is None:
        return _derivative(text, glossary)
    if text in glossary.lexicon.names:
        return []
    if re.fullmatch(rf"{_LOG_LIKELIHOOD}|log\(?f{_ARGUMENTS}\)?", text):
        return ["log_likelihood"]
    if found := re.fullmatch(rf"(L|cal_L|Lambda|likelihood|Lagrangian)(_n)?{_ARGUMENTS}", text):
        is_lagrangian = found[1] != "L" or any(name in text for name in glossary.multipliers)
        others = ["likelihood", "log_likelihood"]
        return ["lagrangian", *others] if is_lagrangian and glossary.multipliers else [*others, "lagrangian"]
    if found := re.fullmatch(r"(?:I|cal_I)(?:(_n)|_1)?(?:\(([^()]*)\))?", text):
        kinds = ["information", "sample_information"][bool(found[1]) :]
        return [f"{kind}:{found[2]}" for kind in kinds if found[2] and "," not in found[2]] + kinds
    if re.match(r"(D_)?KL", text):
        return ["divergence"]
    is_estimate = re.search(r"(^|[Tt]he)(hat|estimat(e|or))$", text) and len(glossary.hats) == 1
    return [f"estimate:{name}" for name in glossary.hats if is_estimate]


def is_altered(name: Side, glossary: Glossary, kinds: Collection[str]) -> bool:
    """Whether a left side is no name, but something made of one: -l, twice mu, or xbar unless n."""
    tokens = name.tokens
    while tokens and tokens[0].type in ("SIGN", "NUMBER", "OP"):
        tokens = tokens[1:]
    while tokens[2:] and tokens[-2].type == "OP" and tokens[-1].text in ("n", "2"):
        tokens = tokens[:-2]
    labels = labels_of(name.having(tokens), glossary, ()) if tokens != name.tokens else []
    is_data = [token.type for token in tokens[:3]] == ["NAME", "MARK", "NAME"] and tokens[1].text == "bar"
    return any(label.partition(":")[0] in kinds for label in labels[:1]) or is_data or alters(name.words)


def may_be_defined(name: Side, glossary: Glossary, results: Collection[str]) -> bool:
    """Whether later formulas may use it for what it is set equal to. They do not use l or f(x) so."""
    labels = labels_of(name, glossary, results)
    return not is_notation(name) and all(label.startswith(("update", "weight", "bias", "estimate")) for label in labels)


def may_redefine(statement: Statement, defined: Sequence[Definition], glossary: Glossary) -> bool:
    """Whether "S = ...", where S has a meaning, may give it another: from its last one, or afresh from the data."""
    name, value = statement.sides[0], statement.sides[-1]
    written = value.substituted([(other, value.zero) for other, _ in defined]).readable()
    return not written or value.holds(name) or any(column.name in written.names for column in glossary.model.data)


def defined_by(side: Side, glossary: Glossary) -> str | None:
    """The question whose definition it is: the product of the f(x_i; theta), the sum of their logarithms, or f(x)."""
    text, column = re.sub(r"[{} ]", "", side.words), re.escape(glossary.model.columns[0].name)
    row = _DENSITY.format(rf"(\w=)?{column}_i")
    product = rf"(∏|prod){_LIMITS}\(?{row}\)?"
    definitions = {
        "likelihood": product,
        "log_likelihood": rf"log\(?{product}\)?|(∑|sum){_LIMITS}\(?log\(?{row}\)*",
        "density": _DENSITY.format(rf"(\w=)?{column}(_i)?"),
        "information": rf"-E{_EXPECTED}{_SECOND}[^=]*[)\]]|([Vv]ar|V){_EXPECTED}{_SCORE}.*|{_SQUARED_SCORE}",
        "bound": r"(1/|frac1)\(?n?\*?(cal_)?I(_n)?\([^()]*\)\)?",
        "divergence": rf"(E(_[pP1])?[(\[]|(∫|int|∑|sum)(_\w)?p(\(x\))?){_LOG_RATIO}([)\]]|dx)?",
        "posterior": rf"{_LIKELIHOOD}[*·]?{_PRIOR}|{_PRIOR}[*·]?{_LIKELIHOOD}",
    }
    found = (name for name, pattern in definitions.items() if re.fullmatch(pattern, text))
    return None if side.readable() and not is_notation(side) else next(found, None)


def _derivative(text: str, glossary: Glossary) -> list[str]:
    if glossary.multipliers and not re.search(r"[∂d](ell|l|log)", text):
        return [LAGRANGIAN_GRADIENT]
    lexicon, parameters = glossary.lexicon, list(glossary.hats)
    spellings = [typed for typed, name in lexicon.names.items() if name in parameters] + list(lexicon.roots)
    choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    found = re.findall(rf"(?:[∂d]|∇_)\(?({choices})(\^2)?", text) or [(name, "") for name in parameters]
    if re.match(r"(frac)?[∂d∇]\^2|\w+''", text):
        return [f"hessian:{found[-1][0]}"] if len({name for name, _ in found}) == 1 else ["hessian"]
    return [f"gradient:{name}{power}" for name, power in found]
