"""LaTeX, Unicode and NumPy, brought to one plain spelling. Each character remembers where it was typed."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from symgen.sheets.alphabet import LETTERS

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

_Replacement = str | Callable[[re.Match[str]], str]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-")


def _character(found: re.Match[str]) -> str:
    if found[0] in _SIGNS or found[0] in _KEPT:
        return _SIGNS.get(found[0], found[0])
    return "".join(_SIGNS.get(part, part) for part in unicodedata.normalize("NFKD", found[0]))


def _row_index(found: re.Match[str]) -> str:
    """Some books count the rows by n, up to N."""
    return "i" if re.search(r"_\{n ?= ?1\}\^\{?N", found.string) else "n"


def _left_division(found: re.Match[str]) -> str:
    """Only where the backslash cannot be LaTeX's, or follows a matrix that is spelled without one."""
    if "*" in found.string and re.search(r"(?<![\\\w])(?:Sigma|Lambda)\w*$", found.string[: found.start()]):
        return "∖"
    return found[0] if re.search(r"\\(?:[A-Za-z]{2}|[),;\\\]])|[${]", found.string) else "∖"


def _line_break(found: re.Match[str]) -> str:
    """It ends a statement, unless a formula only runs on."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    runs_on = re.search(r"(?:[-+*/^=,;({\[&\\]|\\begin\{\w+\*?\})$", before) or re.match(r"[-+*/^=)}\]&]|\\end", after)
    is_inside = sum(map(before.count, "([{")) > sum(map(before.count, ")]}")) or r"\end{" in after
    return " " if runs_on or is_inside or not before or not after else " ; "


def _named_argument(found: re.Match[str]) -> str:
    """R's dnorm(x, mean = m, sd = s) is read by position, so the names are dropped only in that order."""
    call = re.search(r"[A-Za-z}]\(((?:[^()]|\([^()]*\))*)$", found.string[: found.start()])
    names = re.findall(r"(\w+)\s*=", (call[1] if call else "") + found[0])
    is_in_order = names in [order[start:end] for order in _ARGUMENTS for start in (0, 1) for end in (1, 2)]
    is_second = any(names == order[1:] for order in _ARGUMENTS) and names != ["rate"]
    return "" if call and is_in_order and (not is_second or re.search(r"[^,]*,[^,]*,?\s*$", call[1])) else found[0]


def _logarithm(found: re.Match[str]) -> str:
    return "log10" if language_of(found.string) == "excel" else "log"


def _cells(found: re.Match[str]) -> str:
    """A spreadsheet's one range of cells stands for the sample."""
    ranges = {text.replace("$", "") for text in found.re.findall(found.string)}
    return CELLS if len(ranges) == 1 and re.search(r"[A-Za-z]\(", found.string) else found[0]


def _cell_count(found: re.Match[str]) -> str:
    """Beside A1:A10, 10 is n and 9 is n - 1."""
    cells = re.search(r"[A-Z]\$?(\d{1,7}):\$?[A-Z]\$?(\d{1,7})", found.string)
    count = int(cells[2]) - int(cells[1]) + 1 if cells else 0
    return {str(count): "n", str(count - 1): "(n-1)"}.get(found[0], found[0]) if count > 5 else found[0]


CELLS = "▦"
_ARGUMENTS = [
    ["shape", "rate"],
    ["size", "prob"],
    ["mean", "sd"],
    ["mean", "variance"],
    ["shape1", "shape2"],
    ["alpha", "beta"],
    ["lambda"],
]
_WORD = r"(?<![\w\\])"
_SIZE = r"sample size|(?:total )?number of (?:observations|data(?: ?points)?|samples|rows)"
_CODE: list[tuple[str, _Replacement]] = [
    (r"(?m)(?<=\s)(?:#|%|//) ?[A-Za-z]{2}[A-Za-z ,.']*$|^\s*(?:import [\w .,]+|from [\w.]+ import [\w, *]+)$", ""),
    (r"\s*\n\s*", _line_break),
    (r"\s{2,}", " "),
    (r"^\s*\"(.*)\"\s*$", lambda found: found[1]),
    (r"(?<=[\w)'\]])(?: \\ |\\)(?=[A-Za-z(])", _left_division),
    (rf"{_WORD}function\s*\([\w, .]*\)|@\([\w, ]*\)|^def \w+\([\w, ]*\):(?: ;)?|{_WORD}return\b", " "),
    (r",\s*(?:na\.rm|keepdims)\s*=\s*\w+|\[1:n\]|\(1:n\)|\(:\)|,\s*\[\s*\]\s*,\s*1(?=\))|\(\)(?<=PI\(\))", ""),
    (r"\\\[([A-Z][a-z]+)\]", lambda found: f"\0{found[1].lower()}\0"),
    (r"\\\[Capital([A-Z][a-z]+)\]", "\0\\1\0"),
    (r"Subscript\[([^][,]+), ?([^][]+)\]", "\\1_{\\2}"),
    (r"(?<=[\w\]])\[\[([\w, +-]+)\]\]", "[\\1]"),
    (r"(?<=\w)\[(?=\s*,)|(?<=\w),(?=\s*\])", lambda found: f"{found[0]}:"),
    (rf"{_WORD}P[iI]\b(?![_^])|%pi\b", "\0pi\0"),
    (rf"{_WORD}E(?=\^)|%e\b", "\0e\0"),
    (r"%gamma\b|\bEulerGamma\b", "\0gamma\0"),
    (r"\bpsi\[(\d)\]", "psi_\\1"),
    (r"'(?=(?:sum|product)\()(?<![\w)]')", ""),
    (r"\^\^|\.\^", "^"),
    (r"\.\*", "⊙"),
    (r"\./", "/"),
    (r"\.'", "'"),
    (r"%o%", "∘"),
    (r"\bATAN2\b", "atanxy"),
    (r"\b(?:LOG|Log)(10|2)\b(?=[(\[])", "log\\1"),
    (r"(?<![\w\\])c(?=\((?:[^(),]|\((?:[^()]|\([^()]*\))*\))*\))", lambda found: "" if "%*%" in found.string else "c"),
    (r"&&", " and "),
    (r"(?<=\s)~=", "≠"),
    (r"~(?=\s*(?:\\[a-z]+\s*\{\s*)?[A-ZΓ][\w -]*\}?\s*(?:\\left)?\()", "="),
    (r"(?:^|(?<=;))(\s*[\w.]+\s*)<-", "\\1="),
    (r"\b(?:True|TRUE|true)\b", "1"),
    (r"\b(?:False|FALSE|false)\b", "0"),
    (r"\b(?:Inf|inf|Infinity)\b", "∞"),
    (r"\b(?:np|numpy)\.(where|sort|cov)\b", lambda found: {"where": "ifelse", "sort": "sorted"}.get(found[1], "npcov")),
    (r"lstsq(\([^()=]*?)(?:, ?rcond=\w+)?\)\[0\]", "mldivide\\1)"),
    (r"\b(?:else ?if|elif)\b", "else if"),
    (r"\b(?:(else)|(if [^:;]*[<>][^:;]*)):(?: ; )?", lambda found: f"{found[1] or found[2] + ' then'} "),
    (r"^\s*[Ss]olve[(\[]([^=]*==?[^=]*),\s*\[?\w+\]?[)\]]", "\\1"),
    (r"\\left\\\{\s*\\begin\{array\}\{\w+\}(.*)\\end\{array\}\s*\\right\.", r"\\begin{cases}\1\\end{cases}"),
    (r"\bif\s*(\((?:[^(),]|\((?:[^()]|\([^()]*\))*\))*\))\s*(?=[\w({](?!hen\b|lse\b|nd\b|r\b))", "if \\1 then "),
    (r"(?<![\w-])((?:d?[Gg]amma|Ga)\(.*),\s*scale\s*=(.*)\)", "\\1, 1/(\\2))"),
    (r"\b(?:shape|rate|size|prob|mean|sd|variance|lambda|alpha|beta|shape[12])\s*=(?!=)\s*", _named_argument),
    (r"(?<![\w.$])\d+(?![\w.])", _cell_count),
    (r"(?<![\w$])\$?[A-Z]\$?\d*:\$?[A-Z]\$?\d*(?![\w$])", _cells),
    (r"\bLOG(?=\([^,;]*$)", _logarithm),
]
_WORDS: list[tuple[str, _Replacement]] = [
    (r"(?i)(?<![a-z])(?:else(?:where)?|otherwise|o\.?w\.?|o/w)(?![a-z])", "otherwise"),
    (r"(?i)\b(?:(?:provided|assuming)(?: that)?|given that|as long as|whenever|valid for|since|because)\b", "when"),
    (r"\b(?:s\.t\.|subject to|(?<!depend )on)(?=\s)", "when"),
    (r"\b(?:is (?:a|some) constant|does not depend on|is independent of)\b[^\W\d]*(?: [^\W\d]+)*$", "= const"),
    (r"\bzero\b", "0"),
    (rf"{_WORD}(?:If|For|When|Where|Then)\b(?!\[)", lambda found: found[0].lower()),
    (r"(?<=\bfor)[\s\0]+(?:all|each|every|any)\b(?: (?:class|category|component|state|group|cluster)\b)?", " "),
    (r"(?:(?<=\bif)|(?<=\bwhen)|(?<=,))[\s\0]+(?:all|each|every)[\s\0]+(?=\w)", " "),
    (r"(?<=[\w)}])[\s\0,]+for[\s\0]+[ijt][\s\0]*(?=[⏎;)}⦄]|,(?! ?[a-z]\b)|\\end|otherwise|$)", ""),
    (r"\bin[\s\0]+R\0*(?:[_^]\{?(?:\+|> ?0)\}?|†)", "> 0"),
    (r"\bin[\s\0]+R\0*(?:\^\{?\w\}?)?(?!\w)", "< ∞"),
    (r"\bin[\s\0]+N\0*(?:_\{?0\}?)?(?!\w)", "≥ 0"),
    (rf"(?i)\b(?:the )?(?:{_SIZE})\b", "\0n\0"),
    (r"(?i)\b(?:the )?(?:(?:total )?number of (?:successes|ones|heads|1s)|sum of the (?:observations|data))\b", "sum"),
    (r"(?i)\b(?:the )?(?:largest|biggest) (?:observation|value)\b", "max"),
    (r"(?i)\b(?:the )?(?:smallest|least) (?:observation|value)\b", "min"),
    (r"(?i)\b(?:the )?sample (?:proportion|average)\b", "sample mean"),
    (r"(?i)\s\((?:i\.e\.,? )?(?:the )?sample (mean|median|m[ai][xn]imum)\)", " = \\1"),
    (r"(?i)(?:,? i\.e\.,?|, that is,?|,? which is|,)(?= (?:the )?sample (?:mean|median|m[ai][xn]imum))", " ="),
    (r"\s\((?=(?:for|if|when|where)\s)((?:[^()]|\([^()]*\))*)\)[.\s]*$", ", \\1"),
    (r"(?:,\s*\(([^()]*[<>≤≥][^()]*)|\s\((0 otherwise|otherwise 0))\)[.\s]*$", ", \\1\\2"),
    (r"(?<=\))\s*distribut(?:ion|ed)\b", ""),
    (r"(?: distribution)? with parameters (.*?)(?:,| and) ([^,]*?)\.?$", "(\\1, \\2)"),
    (r"\bn (?:is )?(odd|even)\b", lambda found: f"(n mod 2 = {int(found[1] == 'odd')})"),
    (r"^\s*\S+ (?:solves|satisfies)\b|^\s*(?:an? |the )?\d\d ?\\?% [A-Za-z ]+(?::|=| is\b)", " "),
    (r"(?<=[^\W\d])\*(?=\s*=)", "_hat"),
    (
        r"([αβγξ]|alpha|beta|gamma|xi)\0?_\{?(t(?:[-+]1)?|i)\}?\(([jkl](?:, ?[jkl])?|(?<=t\()i(?:, ?j)?)\)",
        "\\1_{\\2,\\3}",
    ),
]
_RULES: list[tuple[str, _Replacement]] = [
    (r"[\x00-\x08\x0e-\x1f]", "\ufffd"),
    *_CODE,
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
    *_WORDS,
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
    (r"%\*%", "@"),
    (r"(\w)_\{?1\}?,(?: ?\1_\{?2\}?,)?[ \0]*…[ \0]*, ?\1_\{?[nN]\}?(?=[ \0]*[<>≤≥])", "\\1_i"),
    (r"(?<![\w.])(?:(?:np|numpy|math|scipy|sp|sympy|special|linalg|stats|statistics|la)\.)+(?:norm\.(?=ppf))?", GAP),
    (r"\.(?:shape\[0\]|size\b)", ".len()"),
    (r"\[:, ?(?:None|newaxis|\0newaxis)\]|\.reshape\(-1, ?1\)", ".column()"),
    (r"(?<=[A-Za-z])[-. ](bar|hat)\b(?!\{|\((?!\d+\s*[-+]))", "_\\1"),
    (r"(?<=[^\W\d])\^hat\b", "_hat"),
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
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in _RULES]


@dataclass(frozen=True)
class Spelled:
    text: str
    origins: list[int]
    """One for each character, and one for the end."""

    def replaced(self, pattern: re.Pattern[str], replacement: _Replacement) -> "Spelled":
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


_LANGUAGES = {
    "python": r"\b(?:np|numpy)\.|@(?!\()|\blen\(",
    "r": r"%\*%|<-|\b(?:nrow|crossprod|colMeans|colSums|ifelse)\(",
    "matlab": r"\.[*/^]|\b(?:numel|size|length)\(",
    "excel": r"\b(?:VAR|STDEV|AVERAGE|SUMSQ|COUNT)\b|[A-Z]\d+:[A-Z]\d|▦",
    "mathematica": r"\b[A-Z][a-z]{2,}\[",
}


@lru_cache(maxsize=8)
def language_of(typed: str) -> str:
    """Empty unless something in the text shows it."""
    return next((name for name, pattern in _LANGUAGES.items() if re.search(pattern, typed)), "")
