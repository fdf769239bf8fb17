"""The words and the step number around the mathematics in a line of working."""

import re

from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.spelling import GAP, respelled
from symgen.teach.reading.tokens import MAX_LENGTH
from symgen.teach.reading.words import Words

_STEP_NUMBER = re.compile(r"(?i)(?:step\s*)?\(?\d{1,2}[.):]\s+(?![*/^+=])(?=.*[=:a-z])")
_TEXT_COMMAND = re.compile(r"\s*\\text\{([^{}]*)\}")
_HEADING = re.compile(r"[^:=(){}\[\]]*:(?!=)")
_SENTENCE = re.compile(r"(?:[^\W\d_]|[\s,.:;'’!]|(?<=[a-z]{3})-(?=[a-z]{3}))*")
_LEADING_WORD = re.compile(r"\s*([A-Za-z]+),?\s+(?=[^\s=+*/^_:])")
_CONCLUSION = re.compile(r"[,;]?\s+\(?(?:so|hence|thus|therefore|which|i\.e\.)\s[A-Za-z\s,.)]*$")
_EVERYDAY = {"a", "as", "an", "at", "be", "it", "is", "we", "max", "maximum", "minimum", "MLE"}
"""Words that could also be parted into a question's names."""


def without_prose(typed: str, lexicon: Lexicon) -> str:
    """The line with spaces in their place, so that every character stays where it was typed."""
    if len(typed) > MAX_LENGTH:
        return typed
    if not respelled(typed).text.strip(f" {GAP}"):  # Such as the \begin of an environment.
        return ""
    words = Words(lexicon)

    def is_prose(word: str) -> bool:
        is_known = words.parted(word) or word.lower() in words.known
        return len(word) > 1 and (word in _EVERYDAY or not is_known)

    def words_in(text: str) -> list[str]:
        return re.findall(r"[^\W\d_]+", text)

    start = found.end() if (found := _STEP_NUMBER.match(typed)) else 0
    if (found := _TEXT_COMMAND.match(typed, start)) and " " in found[1]:
        start = found.end()
    if _SENTENCE.fullmatch(typed, start) and any(map(is_prose, words_in(typed[start:]))) and not _states(typed):
        return ""
    if (found := _HEADING.match(typed, start)) and "=" in typed and any(map(is_prose, words_in(found[0]))):
        start = found.end()
    while (found := _LEADING_WORD.match(typed, start)) and is_prose(found[1]) and "=" in typed:
        start = found.end()
    ending = _CONCLUSION.search(typed, start)
    is_idle = ending and all(is_prose(word) or word in _EVERYDAY for word in words_in(ending[0]))
    return " " * start + typed[start : ending.start() if ending and is_idle else None]


def _states(sentence: str) -> bool:
    """Whether it ends by giving a value, as "the estimate is xbar" does."""
    return bool(re.search(r"(?:\bis|:)\s+(?:the\s+)?(?:sample\s+\w+|\w*(?:bar|mean|median))\W*$", sentence))
