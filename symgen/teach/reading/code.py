"""The syntax of R, MATLAB, Maxima, Python, Mathematica and Excel, as rules that respell it."""

import re
from collections.abc import Callable
from functools import lru_cache

Replacement = str | Callable[[re.Match[str]], str]
WORD_START = r"(?<![\w\\])"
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


CODE: list[tuple[str, Replacement]] = [
    (r"(?m)(?<=\s)(?:#|%|//) ?[A-Za-z]{2}[A-Za-z ,.']*$|^\s*(?:import [\w .,]+|from [\w.]+ import [\w, *]+)$", ""),
    (r"\s*\n\s*", _line_break),
    (r"\s{2,}", " "),
    (r"^\s*\"(.*)\"\s*$", lambda found: found[1]),
    (r"(?<=[\w)'\]])(?: \\ |\\)(?=[A-Za-z(])", _left_division),
    (rf"{WORD_START}function\s*\([\w, .]*\)|@\([\w, ]*\)|^def \w+\([\w, ]*\):(?: ;)?|{WORD_START}return\b", " "),
    (r",\s*(?:na\.rm|keepdims)\s*=\s*\w+|\[1:n\]|\(1:n\)|\(:\)|,\s*\[\s*\]\s*,\s*1(?=\))|\(\)(?<=PI\(\))", ""),
    (r"\\\[([A-Z][a-z]+)\]", lambda found: f"\0{found[1].lower()}\0"),
    (r"\\\[Capital([A-Z][a-z]+)\]", "\0\\1\0"),
    (r"Subscript\[([^][,]+), ?([^][]+)\]", "\\1_{\\2}"),
    (r"(?<=[\w\]])\[\[([\w, +-]+)\]\]", "[\\1]"),
    (r"(?<=\w)\[(?=\s*,)|(?<=\w),(?=\s*\])", lambda found: f"{found[0]}:"),
    (rf"{WORD_START}P[iI]\b(?![_^])|%pi\b", "\0pi\0"),
    (r"%e\b", "\0e\0"),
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
