"""LaTeX, Unicode and NumPy, brought to one plain spelling. Each character remembers where it was typed."""

import re
import unicodedata
from dataclasses import dataclass

from symgen.sheets.alphabet import LETTERS
from symgen.teach.reading.code import CODE, Replacement
from symgen.teach.reading.phrases import PHRASES

GAP = "\0"
"""Ends a word, without being a space."""

_COMMANDS = LETTERS | {
    **dict.fromkeys(("cdot", "bullet"), "·"),
    **dict.fromkeys(("times", "ast"), "*"),
    **dict.fromkeys(("dots", "ldots", "cdots", "dotsb", "dotsc"), "…"),
    **dict.fromkeys(("top", "intercal"), "⊤"),
    **dict.fromkeys(("vert", "lvert", "rvert", "mid"), "|"),
    **dict.fromkeys(("Vert", "lVert", "rVert"), "‖"),
    **dict.fromkeys(("implies", "Rightarrow", "iff", "Leftrightarrow", "therefore", "Longrightarrow"), "⇒"),
    **dict.fromkeys(("dfrac", "tfrac", "cfrac", "frac"), r"\frac"),
    **dict.fromkeys(("dbinom", "tbinom", "binom"), r"\binom"),
    **{"sum": "∑", "prod": "∏", "div": "/", "pm": "±", "infty": "∞", "partial": "∂", "nabla": "∇", "prime": "'"},
    **{"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "lt": "<", "gt": ">", "in": " in "},
    **{"approx": "=", "propto": "∝", "equiv": "=", "lbrace": "⦃", "rbrace": "⦄", "sqrt": "√", "bmod": " mod "},
    **{"lfloor": "⌊", "rfloor": "⌋", "lceil": "⌈", "rceil": "⌉", "langle": "⟨", "rangle": "⟩", "forall": " for "},
    **{"choose": r"\choose", "over": r"\over", "begin": r"\begin", "end": r"\end", "odot": "⊙"},
    **{"mp": "±", "dagger": "†", "otimes": "⊗", "sim": "=", "land": " and ", "wedge": " and ", "lor": " or "},
    **{"leqslant": "≤", "geqslant": "≥", "rightarrow": "⇒", "to": "⇒", "coloneqq": "=", "triangleq": "=", "colon": ":"},
}
_SIGNS = dict.fromkeys("−–—‐", "-") | dict.fromkeys("×∗", "*") | dict.fromkeys("⋅•∙", "·") | dict.fromkeys("′’", "'")
_SIGNS |= dict.fromkeys("⟹⟺⇔→∴", "⇒") | {"÷": "/", "⁄": "/", "≈": "=", "⋯": "…", "∈": " in ", "″": "''", "∣": "|"}
_SIGNS |= {
    "∓": "±",
    "∼": "=",
    "∀": " for ",
    "⩽": "≤",
    "⩾": "≥",
    "∧": " and ",
    "∨": " or ",
    "≡": "=",
    "≔": "=",
    "∕": "/",
}
_SIGNS |= {"\ufeff": "", "\u2061": "", "\u2062": GAP, "〖": "(", "〗": ")", "▒": " ", "“": "", "”": "", "∥": "‖"}
_SIGNS |= {"\u0302": "_hat\0", "\u0304": "_bar\0", "\u0305": "_bar\0", "\u0303": "_tilde\0", "ˆ": "^", "\u200b": ""}
_SIGNS |= {"ℒ": "cal_L", "½": "(1/2)", "¼": "(1/4)", "⅓": "(1/3)", "¾": "(3/4)"}
_KEPT = "…≠ℓϵϑϕ"
"""Normalising would take these apart, or merge them with another letter."""
_LOWERED = "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ"
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿⁱᵀᵏᵈᵐˣᵃᵇᵗᴷᴺᶿᵅ"
_FONTS = "math(?:rm|bf|it|sf|bb|bbm|ds|op|tt)|boldsymbol|bm|pmb|vec|text(?:rm|bf|it)?|operatorname|boxed|mbox"
_UNSEEN = r"left\b\.?|right\b\.?|[bB]igg?[lr]?\b|(?:no)?limits|(?:display|text)style|[!()\[\]]"
_RANGE = r"([a-z])\s*=\s*(\w+)\s*(?:…|,\s*…\s*,|,|:|to\b)\s*(\w+(?:-1)?)"
_BIG = r"([∑∏ΣΠ]|(?<![a-z])(?i:sum|prod|product)(?![a-z]))\0?"
_ESTIMATED = "MLE?|mle?|MAP|map|new"
_CLASS_PROBABILITY = r"(?<![A-Za-z])(?:Pr?|p(?=[\0(]*[ωC]))\0*\(\0*(?:(?:ω|omega|w|C)\0*_?|[Yyz] ?= ?)\{?(\w)\}?\0*\)"
_CONCLUDES_MAXIMUM = (
    r"([<≤][\s\0]*0)[\s\0,]*⇒[\s\0]*(?:(?:it'?s|(?:it|this) =|we have) )?(?:an? )?(?:(?:local|global) )?"
    r"max(?:imum)?[\s\0.]*$"
)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def _character(found: re.Match[str]) -> str:
    if found[0] in _SIGNS or found[0] in _KEPT:
        return _SIGNS.get(found[0], found[0])
    return "".join(_SIGNS.get(part, part) for part in unicodedata.normalize("NFKD", found[0]))


def _row_index(found: re.Match[str]) -> str:
    """Some books count the rows by n, up to N."""
    return "i" if re.search(r"_\{n ?= ?1\}\^\{?N", found.string) else "n"


def _without_conclusion(found: re.Match[str]) -> str:
    """In "l'' < 0, so max" it is the kind of optimum. After a first derivative it may be the sample's maximum."""
    before = found.string[: found.start()]
    is_first_order = re.search(r"'|[/{][\s\0(]*[d∂]", before) and not re.search(r"''|[d∂][\s\0^{]*2", before)
    return found[0] if is_first_order else found[1]


_RULES: list[tuple[str, Replacement]] = [
    (r"[\x00-\x08\x0e-\x1f]", "\ufffd"),
    *CODE,
    (r"\\begin\{(?:align|aligned|equation)\*?\}|\\end\{(?:align|aligned|equation)\*?\}|&(?=\s*=)", " "),
    (r"\\\\(?:\[\w+\])?", "⏎"),
    (r"\\_", "_"),
    (r"\\(?:overset|stackrel)\{(?:[^{}]|\{[^{}]*\})*\}\{?=\}?|≟", "="),
    (r"\\(left|right|[bB]igg?[lr]?)(?=[_\d])", GAP),
    (rf"\\(?:{_UNSEEN})|[$`]", GAP),
    (r"\\(?:[,;: ]|q?quad|thinspace)|~", " "),
    (r"\\mathcal\s*\{?N\}?", "\0N\0"),
    (r"\\mathcal\s*\{?([A-Z])\}?", "\0cal_\\1\0"),
    (rf"\\(?:{_FONTS})\*?\s*\{{([^{{}}]*)\}}", "\0\\1\0"),
    (rf"\\(?:{_FONTS})(?![A-Za-z])", GAP),
    (r"\\([{}|#])", lambda found: {"{": "⦃", "}": "⦄", "|": "‖", "#": "#"}[found[1]]),
    (r"\\([A-Za-z]+)", lambda found: f"\0{_COMMANDS.get(found[1], found[1])}\0"),
    (rf"[{_LOWERED}]+(?:,[{_LOWERED}]+(?![^\W{_LOWERED}]))*", lambda found: f"_{{{_plain(found[0])}}}"),
    (rf"[{_RAISED}]+", lambda found: f"^{{{_plain(found[0])}}}"),
    (r"[^\x00-\x7f]", _character),
    (r"\^\0*(?:⊤|\{\0*⊤\0*\})|⊤", "^{T}"),
    (r"\^\0*\{?\0*('+)\0*\}|\^\0*(')", lambda found: found[1] or found[2]),
    (r"\^\0*(?:\*|\{\0*\*\0*\})", "_hat\0"),
    (r"\^\0*(?:[+†](?!\d)|\{\0*[+†]\0*\})", "†"),
    (r",[\s\0]*&", "&"),
    *PHRASES,
    (r"(?i)\b(?:the\s+)?(?:sample\s+)?(?=mean|median|m[ai][xn]imum)", ""),
    (r"\.{2,}|(?:·\0*){3}", "…"),
    (r"\+/?-(?=\s)|\+/-", "±"),
    (r"=+>|<=>|-+>", "⇒"),
    (r"(?<=\s)<-(?=\s)", "="),
    (r"<=", "≤"),
    (r">=", "≥"),
    (r"(?<=\s)!=", "≠"),
    (r"[:=]=|(?<=\s)(?:is|be|equals|denotes?)(?=\s)", "="),
    (r"(?i)(?:,\s*)?(?<![\w\\])(?:so|hence|thus|therefore|gives)\b,?", "⇒"),
    (_CONCLUDES_MAXIMUM, _without_conclusion),
    (r"%\*%", "@"),
    (r"(\w)_\{?1\}?,(?: ?\1_\{?2\}?,)?[ \0]*…[ \0]*, ?\1_\{?[nN]\}?(?=[ \0]*[<>≤≥])", "\\1_i"),
    (r"(?<![\w.])(?:(?:np|numpy|math|scipy|sp|sympy|special|linalg|stats|statistics|la)\.)+(?:norm\.(?=ppf))?", GAP),
    (r"\.(?:shape\[0\]|size\b)", ".len()"),
    (r"\[:, ?(?:None|newaxis|\0newaxis)\]|\.reshape\(-1, ?1\)", ".column()"),
    (r"(?<=[A-Za-z])[-. ](bar|hat)\b(?!\{|\((?!\d+\s*[-+]))", "_\\1"),
    (r"(?<=[^\W\d])\^hat\b", "_hat"),
    (r"_hat0\b", "_hat_0"),
    (rf"\^\0*(?:\{{\0*\(?\0*({_ESTIMATED})\0*\)?\0*\}}|\(({_ESTIMATED})\)|({_ESTIMATED})\b)", "_\\1\\2\\3\0"),
    (rf"_\0*\{{\0*({_ESTIMATED}|min|max|hat|bar)\0*\}}", "_\\1\0"),
    (rf",\s*\0*(?:{_ESTIMATED})\0*\}}", "}_hat\0"),
    (_CLASS_PROBABILITY, "\0π_\\1\0"),
    (_BIG + rf"\s*_?(?:\(\s*{_RANGE}\s*\)|\{{\s*{_RANGE}\s*\}}|\[\s*{_RANGE}\s*\]|(?:from\s+)?{_RANGE}(?:\s+of\b)?)", 
     lambda found: "{}_{{{}={}}}^{{{}}} ".format(*filter(None, found.groups()))),
    (_BIG + rf"\(\s*{_RANGE}\s*[,;]", "\\1_{\\2=\\3}^{\\4}("),
    (_BIG + r"_([a-z]\s*=\s*\w+)", "\\1_{\\2}"),
    (rf"(?:,|\bfor\b|\bfrom\b)\s*{_RANGE}\s*(?=\))", " for \\1 in range(\\2, \\3 + 1)"),
    (r",\s*(?:\(([a-z]),\s*(\d),\s*([\w +-]+)\)|([a-z]),\s*(\d),\s*([\w +-]+))\s*(?=\))",
     lambda found: " for {} in range({}, {} + 1)".format(*filter(None, found.groups()))),
    (r",\s*\{([a-z]),\s*(?:([01]),\s*)?([\w-]+)\}\s*(?=\])",
     lambda found: f" for {found[1]} in range({found[2] or 1}, {found[3]} + 1)"),
    (r"(?:(?<=_)|(?<=_\{))n(?=[jkl]?\b)", _row_index),
    (r"(?<=\w)\s+of(?: the)?\b", " "),
    (r"[.,;⏎][\s\0]*$", ""),
]  # fmt: skip
_ITERATION = re.compile(r"\^\0*(?:\{[2\0]*\(t(?: ?\+ ?1)?\0*\)\0*\}|\(t(?: ?\+ ?1)?\))")
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in _RULES]


@dataclass(frozen=True)
class Spelled:
    text: str
    origins: list[int]
    """One for each character, and one for the end."""

    def replaced(self, pattern: re.Pattern[str], replacement: Replacement) -> "Spelled":
        parts, origins, done = [], list[int](), 0
        for found in pattern.finditer(self.text):
            new = found.expand(replacement) if isinstance(replacement, str) else replacement(found)
            parts += [self.text[done : found.start()], new]
            own = [self.origins[found.start()]] * len(new)
            for group, kept in enumerate(found.groups(), 1):
                if kept and kept[1:] and (place := new.find(kept)) >= 0:
                    own[place : place + len(kept)] = self.origins[slice(*found.span(group))]
            origins += self.origins[done : found.start()] + own
            done = found.end()
        return Spelled("".join(parts) + self.text[done:], origins + self.origins[done:]) if parts else self


def respelled(typed: str) -> Spelled:
    spelled = Spelled(typed, list(range(len(typed) + 1)))
    for pattern, replacement in _COMPILED:
        spelled = spelled.replaced(pattern, replacement) if pattern.search(spelled.text) else spelled
    return spelled


def without_iterations(spelled: Spelled) -> Spelled:
    """A superscript (t) marks the current value and (t + 1) the new one, unless t is an index or is defined."""
    if re.search(r"_\{?t\b|\bt\s*=", spelled.text):
        return spelled
    return spelled.replaced(
        _ITERATION, lambda found: ("_hat\0" if "+" in found[0] else GAP) + ("^2" if "2" in found[0] else "")
    )
