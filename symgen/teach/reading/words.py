"""Run-together words, such as 2pisigma or nj, parted by the question's names."""

import re
from dataclasses import replace
from functools import cache
from weakref import WeakKeyDictionary

from symgen.sheets.alphabet import LETTER_NAMES, LETTERS
from symgen.teach.reading.lexicon import CONSTANTS, FUNCTIONS, LETTER_FUNCTIONS, MARKS, REDUCERS, Lexicon

CALLED = re.compile(r"[\0']*(?:_\0*(?:\w|\{[^{}]*\}))?(?:\^\0*(?:\w|\{[^{}]*\}|\([^()]*\)))?[\0 ]*[({]")
_GOES_ON = re.compile(r"[0-9]|(?<=_m)(?:in|ax|ean|le)|(?<=_b)ar|(?<=_h)at")
_GENERAL = {*FUNCTIONS, *REDUCERS, *MARKS, *CONSTANTS, *LETTERS, *LETTER_FUNCTIONS, "T"}

_MADE: "WeakKeyDictionary[Lexicon, Phrases]" = WeakKeyDictionary()


class Phrases:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.heads = {name.split("_")[0] for name in lexicon.names}
        self.known = _GENERAL | {*lexicon.names, *lexicon.roots, *self.heads}
        self.names = {*lexicon.names, *LETTERS}
        self.long_words: dict[str, list[str]] = {}
        for word in sorted((word for word in self.known if not word.isalpha()), key=len, reverse=True):
            self.long_words.setdefault(re.split(r"[\W\d_]", word)[0], []).append(word)

    @classmethod
    def of(cls, lexicon: Lexicon) -> "Phrases":
        if lexicon not in _MADE:
            _MADE[lexicon] = cls(replace(lexicon))
        return _MADE[lexicon]

    def is_index(self, letter: str) -> bool:
        return letter in self.lexicon.letters or letter in "ijkl" and not self.lexicon.declares(letter)

    def parted(self, word: str) -> tuple[str, ...] | None:
        """The fewest known words that make it up. Indices that follow a name come as one piece, after a _."""
        lexicon = self.lexicon

        def is_known(piece: str) -> bool:
            is_entry = piece in ("xi", "pi") and lexicon.names.get(piece[0]) in lexicon.indexed
            return lexicon.declares(piece) or piece in LETTER_NAMES or piece in self.known and not is_entry

        @cache
        def pieces(rest: str, owner: str | None) -> tuple[str, ...] | None:
            if not rest:
                return ()
            ways = []
            for end in range(min(len(rest), 20), 0, -1):
                piece, after = rest[:end], rest[end:]
                is_last_row = piece == lexicon.size and owner in lexicon.observed
                if owner in lexicon.indexed and end < 3 and (is_last_row or all(map(self.is_index, piece))):
                    ways += [(f"_{piece}", *tail) for tail in [pieces(after, None)] if tail is not None]
                elif is_known(piece):
                    name = lexicon.names.get(LETTER_NAMES.get(piece, piece))
                    ways += [(piece, *tail) for tail in [pieces(after, name)] if tail is not None]
            return min(ways, key=len, default=None)

        return pieces(word, None) if len(word) <= 40 else None

    def long_word(self, word: str, text: str, start: int) -> tuple[str, int] | None:
        """A name with digits or a subscript in it, such as x_m or log10, and its length as typed."""
        for long in self.long_words.get(LETTER_NAMES.get(word, word), ()):
            tail = re.escape(long.removeprefix(LETTER_NAMES.get(word, word)))
            pattern = rf"\0*_\0*(?:{tail[1:]}|\{{\0*{tail[1:]}\0*\}})" if tail[0] == "_" else tail
            found = re.compile(pattern).match(text, start + len(word))
            if not found or found[0][-1] != "}" and _GOES_ON.match(text, found.end()):
                continue
            if long not in FUNCTIONS or CALLED.match(text, found.end()):
                return long, found.end() - start
        return None
