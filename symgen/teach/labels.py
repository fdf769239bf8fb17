"""Which result the left side of a line of working names: L(theta), log L, dl/dmu."""

import re

from symgen.teach.glossary import Glossary
from symgen.teach.reading.reader import Side

_ARGUMENTS = r"(\([^()]*\))?"
_LOG_LIKELIHOOD = (
    rf"(ell|l|ll|LL|loglik\w*|log-?likelihood|log\(?(L|cal_L){_ARGUMENTS}\)?|[lL][on]g?L)(_n)?{_ARGUMENTS}"
)
_DERIVATIVE = r"(frac)?(∂|∇|d(?=[\w^/(]).*d)|(ell|l|L)'|(score|grad|gradient)\b"
_LIMITS = r"(_(i(=1)?))?(\^[nN])?"
_DENSITY = r"[fpP](_\w+)?\({}([;|,][^\W\d][\w,;|^]*)?\)"
LAGRANGIAN_SLOPE = "stationarity"


def labels_of(side: Side, glossary: Glossary) -> list[str]:
    """The questions that it may name, the likeliest first."""
    text = re.sub(r"[{} ]", "", side.words)
    if re.match(_DERIVATIVE, text) and side.readable() is None:
        return _derivative(text, glossary)
    if text in glossary.lexicon.names:
        return []
    if re.fullmatch(_LOG_LIKELIHOOD, text):
        return ["log_likelihood"]
    if found := re.fullmatch(rf"(L|cal_L|Lambda|likelihood|Lagrangian)(_n)?{_ARGUMENTS}", text):
        is_lagrangian = found[1] != "L" or any(name in text for name in glossary.multipliers)
        others = ["likelihood", "log_likelihood"]
        return ["lagrangian", *others] if is_lagrangian and glossary.multipliers else [*others, "lagrangian"]
    if found := re.fullmatch(r"(?:I|cal_I)(_n)?(?:\(([^()]*)\))?", text):
        kinds = ["information", "sample_information"][bool(found[1]) :]
        return [f"{kind}:{found[2]}" for kind in kinds if found[2] and "," not in found[2]] + kinds
    if re.match(r"(D_)?KL", text):
        return ["divergence"]
    return ["estimate"] if re.search(r"(^|[Tt]he)(hat|estimat(e|or))$", text) and len(glossary.hats) == 1 else []


def defined_by(side: Side, glossary: Glossary) -> str | None:
    """The question whose definition it is: the product of the f(x_i; theta), the sum of their logarithms, or f(x)."""
    text, column = re.sub(r"[{} ]", "", side.words), re.escape(glossary.model.columns[0].name)
    row = _DENSITY.format(rf"(\w=)?{column}_i")
    product = rf"(∏|prod){_LIMITS}\(?{row}\)?"
    definitions = {
        "likelihood": product,
        "log_likelihood": rf"log\(?{product}\)?|(∑|sum){_LIMITS}\(?log\(?{row}\)*",
        "density": _DENSITY.format(rf"(\w=)?{column}"),
    }
    found = (name for name, pattern in definitions.items() if re.fullmatch(pattern, text))
    return None if side.readable() else next(found, None)


def _derivative(text: str, glossary: Glossary) -> list[str]:
    if glossary.multipliers and not re.search(r"[∂d](ell|l|log)", text):
        return [LAGRANGIAN_SLOPE]
    lexicon, parameters = glossary.lexicon, list(glossary.hats)
    spellings = [typed for typed, name in lexicon.names.items() if name in parameters] + list(lexicon.roots)
    choices = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    found = re.findall(rf"(?:[∂d]|∇_)\(?({choices})(\^2)?", text) or [(name, "") for name in parameters]
    if re.match(r"(frac)?[∂d∇]\^2|\w+''", text):
        return [f"hessian:{found[-1][0]}"] if len({name for name, _ in found}) == 1 else ["hessian"]
    return [f"gradient:{name}{power}" for name, power in found]
