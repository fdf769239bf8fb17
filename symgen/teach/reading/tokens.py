"""The words and signs of an answer."""

import re
from itertools import accumulate, takewhile

from symgen.sheets.alphabet import LETTER_NAMES
from symgen.teach.reading.code import CELLS
from symgen.teach.reading.idioms import IDIOMS
from symgen.teach.reading.lexicon import (
    FUNCTIONS,
    KEYWORDS,
    LETTER_FUNCTIONS,
    MARKS,
    OPTIONS,
    REDUCERS,
    Lexicon,
)
from symgen.teach.reading.plates import with_plates
from symgen.teach.reading.spelling import GAP, respelled, without_iterations
from symgen.teach.reading.tree import Token, Unreadable
from symgen.teach.reading.words import CALLED, Phrases

MAX_LENGTH = 1000
MAX_DEPTH = 20
OPENERS = {"(": "_LP", "[": "_LB", "{": "_LC", "⦃": "_LC", "⌊": "FENCE", "⌈": "FENCE", "⟨": "FENCE"}
CLOSERS = {")": "_RP", "]": "_RB", "}": "_RC", "⦄": "_RC", "⌋": "_UNFENCE", "⌉": "_UNFENCE", "⟩": "_UNFENCE"}
_SIGNS = {"_": "SUB", "^": "POW", "!": "AFTER", "'": "AFTER", "…": "DOTS", ",": "_COMMA", "&": "_COMMA", ":": "_COLON"}
_SIGNS |= dict.fromkeys("+-±", "SIGN") | dict.fromkeys("*/@·⊙⊗∖∘", "OP") | dict.fromkeys("=<>≤≥≠∝", "REL")
_SIGNS |= {";": "_ROW", "⏎": "_ROW", "√": "FUNC", "#": "FUNC", "∑": "FUNC", "∏": "FUNC", "†": "AFTER", "⇒": "THEN"}
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:(?:[eE]-?|[eE]\+(?=0\d))[0-9]{1,2}(?![\w(.]))?")
_WORD = re.compile(r"[^\W\d_]+")
_ENVIRONMENT = re.compile(r"\\(begin|end)\0\{(\w+)\}(?:\{[clr]+\})?")
_COMMAND = re.compile(r"\\(frac|binom|choose|over)")
_METHOD = re.compile(r"\.(dot|count|(?:[A-Za-z_]+)(?=\((?:\)|-?\d\)|axis|ddof)))(?=\()|\.([TI])(?![A-Za-z])")
_DISTRIBUTION = re.compile(r"(?:(?i:inv(?:erse)?|multivariate|half|cal)[\0 _-]*)?[^\W\d_]+[\0 ]*(?=\()")
_NUMBERED = re.compile(r"(?:\d[a-z\d]|[a-z]\d)(?!\w)")
_KEYWORD = re.compile(r"[A-Za-z]{2,}[\s\0]*=")
_LOOP = re.compile(r"for\s[^=<>≤≥]{1,30}\sin\s")
_IDIOM = re.compile(r"(?![A-Z]_)([A-Za-z]+(?:[._][A-Za-z]+)*)\0?(?=[(\[])")
_BRACKETED = re.compile(r"\[(?:\s*(?:-?\d+(?!\d)|[a-z](?:\s*[+-]\s*\d|\s*[=<>≤≥≠]\s*\w+)?|:)\s*,?){1,4}\]")
_BY_LABEL = re.compile(r"\w(?:_?\w|_?[\[({]\w(?: ?[+-] ?\d)?[\])}])?[\]),]")
_LISTED = re.compile(r"\((?:\s*(?:[a-z]|:|\d)\s*,)*\s*(?:[a-z]|:|\d)\s*\)|\([a-z]\s*[=<>≤≥≠]\s*\w+\)")


def tokens_of(typed: str, lexicon: Lexicon) -> list[Token]:
    if len(typed) > MAX_LENGTH:
        raise Unreadable(f"it is longer than {MAX_LENGTH} characters", MAX_LENGTH)
    tokens = _Scanner(typed, lexicon).scan()
    return with_plates(tokens, lexicon) if lexicon.ranks else tokens


class _Scanner:
    def __init__(self, typed: str, lexicon: Lexicon) -> None:
        spelled = respelled(typed)
        if lexicon.kind in ("estimate", "update") and "t" not in lexicon.names:
            spelled = without_iterations(spelled)
        self.text, self.origins, self.lexicon = spelled.text, spelled.origins, lexicon
        self.place, self.spaced = 0, False
        self.tokens: list[Token] = []
        self.open: list[str] = []
        """The open brackets. One that follows a subscript's sign starts with _."""
        self.words = Phrases.of(lexicon)

    def scan(self) -> list[Token]:
        while self.place < len(self.text):
            character = self.text[self.place]
            if character == GAP or character.isspace():
                self.place, self.spaced = self.place + 1, self.spaced or character != GAP
            elif character in "ΣΠ" and self._is_big_sign(LETTER_NAMES[character]):
                self._emit("FUNC", "∑" if character == "Σ" else "∏", 1)
            elif self._has_numbered_index():
                self.tokens.pop()
                self._indices(self.text[self.place : self.place + 2])
            elif word := _WORD.match(self.text, self.place):
                self._word(word[0])
            elif found := _NUMBER.match(self.text, self.place):
                self._number(found[0])
            elif character == CELLS and len(self.lexicon.observed) == 1:
                self._emit("NAME", min(self.lexicon.observed), 1)
            elif character in "\\.":
                self._command()
            else:
                self._sign(character)
        return self.tokens

    def _has_numbered_index(self) -> bool:
        """As in r_1j or z_i2."""
        rank = self.lexicon.ranks.get(self.lexicon.names.get(self._last(2).text, ""), 0)
        return self._last().type == "SUB" and rank > 1 and bool(_NUMBERED.match(self.text, self.place))

    def _emit(self, kind: str, text: str, length: int = 0) -> None:
        is_implied = kind == "SUB" and "_" not in self.text[max(self.place - 1, 0) : self.place + 1]
        self.tokens.append(Token(kind, text, self.origins[self.place], self.spaced, len(self.open), is_implied))
        self.place, self.spaced = self.place + length, False

    def _last(self, back: int = 1) -> Token:
        return self.tokens[-back] if len(self.tokens) >= back else Token("", "", 0, False, 0)

    def _push(self, kind: str, bracket: str, length: int = 1) -> None:
        if len(self.open) == MAX_DEPTH:
            raise Unreadable(f"its brackets are nested more than {MAX_DEPTH} deep", self.origins[self.place])
        last = self._last()
        marks = {"normal": "N"} | dict.fromkeys(("if", "power", "max", "min", "sumproduct"), "f")
        marks |= {last.text: "N"} if last.text.startswith("~") else {}
        opened = ("_" if last.type == "SUB" else marks.get(last.text, "") if last.type == "FUNC" else "") + bracket
        self._emit(kind, bracket, length)
        self.open.append(opened)

    def _pop(self, kind: str, bracket: str, length: int = 1) -> None:
        del self.open[-1:]
        self._emit(kind, bracket, length)

    def _sign(self, sign: str) -> None:
        rest, last = self.text[self.place + 1 :].lstrip(GAP), self._last()
        in_subscript = any(bracket[0] == "_" for bracket in self.open[-1:])
        if sign in "=∝" and self.open == ["|"]:  # The bar of theta | x ~ ...
            self.open.pop()
        if sign == "&" and not ("⏎" in self.text or self.open[-1:] == ["cases"] or "\\begin" in self.text):
            self._emit("_AND", "and", 1)
        elif sign == "|" and self.open[-1:] == ["N("] or sign == ";" and self.open[-1:] in (["N("], ["f("]):
            self._emit("_COMMA", ",", 1)
        elif sign in "|‖":
            self._bar(sign)
        elif sign == "*" and self.text.startswith("**", self.place):
            self._emit("POW", "**", 2)
        elif self.lexicon.kind == "interval" and self.text.startswith("+-", self.place):
            self._emit("SIGN", "±", 2)
        elif sign in "·+*." and (last.type == "SUB" or in_subscript and (last.type == "_LC" or rest[:1] == "}")):
            self._emit("NAME", "·", 1)
        elif sign == ":" and self.open[-1:] in (["_["], ["_("]) and rest.lstrip()[:1] in ",)]":
            self._emit("NAME", ":", 1)
        elif sign in OPENERS:
            if not self.spaced and self._takes_index(sign):
                self._emit("SUB", "_")
            self._push(OPENERS[sign], sign)
        elif sign in CLOSERS:
            if self.open[-1:] in (["|"], ["‖"]):
                self.open.pop()  # The bar of p(a | b), or of KL(p || q).
            self._pop(CLOSERS[sign], sign)
        else:
            self._emit(_SIGNS.get(sign, "OTHER" if sign != "∞" else "NAME"), "oo" if sign == "∞" else sign, 1)

    def _takes_index(self, bracket: str) -> bool:
        last = self._last()
        name = self.lexicon.names.get(last.text) if last.type == "NAME" and self._last(2).type != "SUB" else None
        entry = re.match(r"[\[(](\d)[\])]", self.text[self.place :])
        if entry and not name and self.lexicon.declares(f"{last.text}_{entry[1]}"):
            return True
        inner = _WORD.match(self.text, self.place + 1)
        is_array = name in self.lexicon.indexed and name != self.lexicon.size and name not in self.lexicon.observed
        if is_array and inner and bracket != "{" and self.lexicon.names.get(inner[0][0]) in self.lexicon.labels:
            return bool(_BY_LABEL.match(self.text, self.place + 1))
        if bracket == "(":
            found = _LISTED.match(self.text, self.place)
            is_listed = found and not any(map(self.lexicon.declares, re.findall("[a-z]", found[0])))
            return bool(found and name in self.lexicon.observed or is_listed and name in self.lexicon.indexed)
        found = _BRACKETED.match(self.text, self.place)
        if found and re.search("[=<>≤≥≠]", found[0]):
            return name in self.lexicon.observed
        return bool(found and (name in self.lexicon.indexed or last.type in ("_RB", "_RP", "MARK")))

    def _bar(self, sign: str) -> None:
        is_double = self.text.startswith("||", self.place) and self.open[-1:] != ["|"]
        sign, length = ("‖", 2) if is_double else (sign, 1)
        if self.open[-1:] == [sign] and self._last().type not in ("SIGN", "OP", "FUNC", "FENCE"):
            self._pop("_UNFENCE", sign, length)
        else:
            self._push("FENCE", sign, length)

    def _command(self) -> None:
        if found := _ENVIRONMENT.match(self.text, self.place):
            kind, change = ("BEGIN", self._push) if found[1] == "begin" else ("_END", self._pop)
            change(kind, found[2], len(found[0]))
        elif found := _COMMAND.match(self.text, self.place):
            self._emit("PAIR" if found[1] in ("frac", "binom") else "BETWEEN", found[1], len(found[0]))
        elif found := _METHOD.match(self.text, self.place):
            self._emit("METHOD" if found[1] else "AFTER", found[1] or found[2], len(found[0]))
        elif self.text[self.place] == "." and self._last().type != "SUB" and not self._in_subscript():
            # The product of Maxima and Mathematica, and of some people's handwriting. Not a full stop.
            is_stop = not self.spaced and self.text[self.place + 1 :][:1].isspace()
            self._emit("OTHER" if is_stop else "OP", "." if is_stop else "@", 1)
        else:
            self._sign(self.text[self.place])

    def _number(self, digits: str) -> None:
        last = self._last()
        is_index = self.lexicon.ranks and self._in_subscript() and last.type == "_LC" and digits.isdigit()
        if is_index or "PAIR" in (last.type, self._last(2).type) and last.type != "_LC":
            digits = digits[0]
        elif last.type == "NAME" and not self.spaced and self.text[self.place - 1] != GAP and digits.isdigit():
            # x1 is an entry, and sigma2 is how code spells a square.
            name = self.lexicon.names.get(last.text, last.text)
            if self._last(2).type not in ("SUB", "POW") and not any(bracket[0] == "_" for bracket in self.open):
                self._emit(*(("POW", "^") if name not in self.lexicon.indexed and digits == "2" else ("SUB", "_")))
        digits = digits.removesuffix(".") if self.text[self.place + len(digits) :][:1].isalpha() else digits
        self._emit("NUMBER", digits, len(digits))

    def _is_big_sign(self, name: str) -> bool:
        """Whether a capital sigma or pi is a sum or a product, and not the question's matrix."""
        rest = self.text[self.place + 1 :].replace(GAP, "")
        found = re.match(r"_\{?([a-z])\}?[\s(\w].*_\{?\w?\1", rest)
        has_index = bool(found and found[1] not in (*self.lexicon.letters, *self.lexicon.names, "h"))
        return name not in self.words.heads or has_index or bool(re.match(r"_\{\w=|\s*[(a-z][^=]*_\{?i", rest))

    def _word(self, word: str) -> None:
        lexicon, start = self.lexicon, self.place
        if self.lexicon.ranks and self.open[-1:] == ["N("] and (keyword := _KEYWORD.match(self.text, start)):
            self._emit("OPTION", word.lower(), len(keyword[0]))
        elif idiom := self._distribution() or self._idiom():
            self._emit("FUNC", *idiom)
        elif long := self.words.long_word(word, self.text, start):
            self._piece(*long)
        elif self._last().type == "SUB":
            self._subscript(word)
        elif self._follows_numbered_array() and all(map(self.words.is_index, word)):
            self._indices(word)
        elif word in OPTIONS and self.open and (found := re.match(r"\s*=", self.text[start + len(word) :])):
            self._emit("OPTION", word, len(word) + len(found[0]))
        elif (
            word in KEYWORDS
            and not lexicon.declares(word)
            and not (word == "in" and self._in_subscript() and not self.spaced)
        ):
            # Inside brackets, "for" with no "in" leads a case's condition.
            is_case = word in ("for", "when") and self.open and not _LOOP.match(self.text, start)
            self._emit("OP" if word == "mod" else "_IF" if is_case else f"_{word.upper()}", word, len(word))
        elif word.lower() in FUNCTIONS | REDUCERS and not lexicon.declares(word):
            self._piece(word if word in FUNCTIONS else word.lower())
        else:
            pieces = self.words.parted(word) or (tuple(word) if self._in_subscript() and len(word) < 4 else (word,))
            self._piece(pieces[0])
            if pieces[1:] and pieces[1][0] == "_":
                self._indices(pieces[1][1:])

    def _distribution(self) -> tuple[str, int] | None:
        """Its name after a tilde, and its length as typed. Gamma(a) is the function."""
        found = _DISTRIBUTION.match(self.text, self.place)
        if not found or self._last().type == "SUB" or not self.lexicon.distributions:
            return None
        name, commas = re.sub(r"[\0 _-]", "", found[0]).lower(), _commas(self.text[found.end() :])
        is_taken = self.lexicon.declares(found[0].strip(GAP)) and name != "n"
        if is_taken or commas + 1 < self.lexicon.distributions.get(name, commas + 2):
            return None
        return f"~{name}", len(found[0])

    def _idiom(self) -> tuple[str, int] | None:
        """A function of some language, if a bracket follows it, and its length as typed."""
        found = _IDIOM.match(self.text, self.place)
        if not found or self._last().type == "SUB" or self.lexicon.declares(found[1]):
            return None
        name, commas = re.sub("[._]", "", found[1]).lower(), _commas(self.text[found.end() :])
        if found[1] == "c" and commas or name in ("vars", "varp", "stdevs", "stdevp") and name != found[1]:
            return REDUCERS.get(name, "c"), len(found[1])
        if name in ("if", "normal") and commas != 2 or name not in IDIOMS:
            return None
        return name, len(found[1])

    def _follows_numbered_array(self) -> bool:
        """As the j of p_1j does."""
        is_array = self.lexicon.names.get(self._last().text) in self.lexicon.indexed
        return is_array and self.text[self.place - 1].isdigit()

    def _in_subscript(self) -> bool:
        return self.open[-1:] in (["_{"], ["_("])

    def _subscript(self, word: str) -> None:
        """What follows a bare underscore: a mark, a word, or as many letters as can be indices."""
        owner = self._last(2)
        if word in MARKS or word in ("min", "max", "mean", "sum", "median"):
            self.tokens.pop()
            self._emit("MARK", MARKS.get(word, word), len(word))
        elif word in (self.words.names if self.lexicon.ranks else self.words.known) and word[1:] and word != "pi":
            self._emit("NAME", word, len(word))
        elif owner.type == "FUNC" and self.lexicon.names.get(word) in self.lexicon.observed - self.lexicon.ranks.keys():
            self.tokens.pop()  # sum_x
        else:
            count = 1
            while count < min(len(word), 3) and self._is_further_index(owner, word, count):
                count += 1
            self.tokens.pop()
            self._indices(word[:count])

    def _is_further_index(self, owner: Token, word: str, count: int) -> bool:
        lexicon, letter = self.lexicon, word[count]
        if not lexicon.ranks:
            return self.words.is_index(letter) and word[count:] not in self.words.known
        name, marked = lexicon.names.get(letter), self._last(3).text if owner.type == "MARK" else owner.text
        rank = lexicon.ranks.get(lexicon.names.get(marked, ""), 3)
        is_next = (
            self.text[self.place + count + 1 :][:1] == "_" or word[count + 1 :] and word[count:] in self.words.known
        )
        is_free = name is None or name in lexicon.labels or name in lexicon.sizes
        return count < rank and letter.islower() and letter.isascii() and is_free and not is_next

    def _indices(self, letters: str) -> None:
        self._emit("SUB", "_")
        if letters[1:]:
            self._emit("_LC", "{")
        for letter in letters:
            self._emit("NUMBER" if letter.isdigit() else "NAME", LETTER_NAMES.get(letter, letter), 1)
        if letters[1:]:
            self._emit("_RC", "}")

    def _marks_last(self, mark: str, after: str) -> bool:
        """The bar of xbar(1 - xbar) is on x, but that of nbar(x) is on the bracket."""
        last = self._last()
        if last.type not in ("NAME", "_RP") or self.spaced or self.text[self.place - 1] == GAP:
            return False
        if after[:1] not in ("(", "{"):
            return True
        name = self.lexicon.names.get(last.text)
        return name not in (None, self.lexicon.size) and (name in self.lexicon.observed) == (mark == "bar")

    def _piece(self, piece: str, length: int = 0) -> None:
        word, last, length = LETTER_NAMES.get(piece, piece), self._last(), length or len(piece)
        after = self.text[self.place + length :]
        is_called = word not in self.words.heads and (CALLED.match(after) or word[1:] and after[:1] == "[")
        if word in ("N", "cal_N") and after.lstrip(GAP)[:1] == "(" and _commas(after.lstrip(GAP)) == 2:
            self._emit("FUNC", "normal", length)
        elif self.lexicon.declares(word):
            self._emit("NAME", word, length)
        elif word == "E" and after[:1] == "^":
            self._emit("NAME", "e", length)
        elif word in MARKS:
            self._emit("MARK" if self._marks_last(MARKS[word], after) else "ACCENT", MARKS[word], length)
            self.place += after[:1] == "_" and self._last().type == "ACCENT"
        elif word in ("min", "max", "mean") and last.type == "NAME" and not self.spaced and not _is_operand(after):
            self._emit("MARK", word, length)
        elif word in FUNCTIONS or word in REDUCERS:
            self._emit("FUNC", (FUNCTIONS | REDUCERS)[word], length)
        elif word == "Sigma" and word not in self.words.heads:
            self._emit("FUNC", "∑", length)
        elif word in LETTER_FUNCTIONS and is_called and (word != "I" or re.match(r"_\{?\d", after)):
            self._emit("FUNC", LETTER_FUNCTIONS[word], length)
        else:
            self._emit("NAME", word, length)


def _commas(text: str) -> int:
    """How many signs part the items of the bracket that it starts with."""
    depths = list(takewhile(bool, accumulate((sign in OPENERS) - (sign in CLOSERS) for sign in text)))
    signs = [sign for sign, depth in zip(text, depths, strict=False) if depth == 1]
    return signs.count(",") + signs.count(";") + signs.count("|") % 2


def _is_operand(text: str) -> bool:
    return bool(re.match(r"[\s\0]*[\w({⦃\[]", text))
