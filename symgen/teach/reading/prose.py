"""The words and the step number around the mathematics. Words that could change its meaning are left in."""

import re
from collections.abc import Collection

from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.spelling import GAP, respelled
from symgen.teach.reading.tokens import MAX_LENGTH
from symgen.teach.reading.words import Phrases

_STEP_NUMBER = re.compile(r"(?i)(?:step\s*)?\(?(?:\d{1,2}[.):]|(?<=\()[a-f]\))\s+(?![*/^+=])(?=.*[=:a-z])")
_TEXT_COMMAND = re.compile(r"\s*\\text\{([^{}]*)\}")
_HEADING = re.compile(r"[^:=(){}\[\]]*:(?!=)")
_SENTENCE = re.compile(r"(?:[^\W\d_]|[\s,.:;'’!]|(?<=[a-z]{3})-(?=[a-z]{3})|(?<=to )0(?!\.\d))*")
_LAST_WORD = re.compile(r"\s([A-Za-z]+)(?:(?:(?<=in)|(?<=to)|(?<=over)) [\w$\\]+)?[\s.:!]*$")
_STATED = re.compile(r"\b(?:is|at|gives|get|yields)\s+([A-Za-z]+|.)")
_LEADING_WORD = re.compile(
    r"\s*((?:[^\W\d_]|(?<=[a-z])[-.](?=[a-z]))+|(?<=to )0)([,.]?)(?:\s+(?=[^\s=+*/^_:<>≤≥])|(?=\$|\\\())"
)
_CONDITION = re.compile(r"(?i)\s*(?:if|when|for|otherwise|else)\b(?:[^,=:]*[<>≤≥]|,? \S+ ?=)")
_ALTERING = re.compile(
    r"(?i)\b(?:not|never|unless|except|wrong|false|cannot)\b|n't|"
    r"\b(?:twice|minus|negative|half|times|square|reciprocal)(?: of)? \w*$"
)
_REASON = re.compile(
    r"(?i)(?:[,;.]|\s)\s*[(\[]?(?:so|hence|thus|therefore|which|i\.e\.|by|since|because|as|up to|this|it|ignoring|"
    r"dropping|solved?|to be|no closed|per|QED|=>|⇒)(?![\w(])([A-Za-z\s,.'-]*)[)\]]?\.?\s*$"
)
_IDLE = re.compile(
    "a|an|the|is|it(?:'?s)?|this|that|of|in|to|at|by|for|be|we|have|has|get|and|so|as|must|can|which|indeed|always|all|no|"
    "mle?|maxim(?:um|i[sz]e[drs])|local|global|unique|likelihood|log|estimat(?:e|or)|(?:in|equi)variance|property|"
    "principle|constants?|additive|multiplicative|terms?|required|expected|concave|negative|(?:de|in)creasing|function|"
    "solved?|numerical(?:ly)?|form|solution|closed|newton(?:'s)?|raphson|method|symmetry|independence|observation"
)
"""Words that give a reason, and claim nothing that a right formula leaves in doubt."""
_MAY_BE_RESULT = re.compile(r"[<≤]\s*0[\s,]*(?:so|hence|thus|therefore|=>|⇒),? maximum\W*$")
"""After a falling score, that is the sample's maximum."""
_DISPUTES = re.compile(r"(?i)\b(?:an?|local|global) min(?:imum)?\b|(?:n[’']t|\bnot)\b.*\bm(?:ax|le)")
_GLOSS = re.compile(
    r"(?:[,;]\s*|\s+)(?:where|with|and)\s+(?!n\s)\S{1,12}\s+(?:is|are|denotes?)\s+the\s+(?:(?:\w+ )?(?:function|matrix|"
    r"quantile|multiplier|responsibilit\w+)|observ\w+|data|(?:counts?|frequency|number) (?!of (?:succ|ones|heads|1s)))"
    r"[A-Za-z ]*?(?=\.?\s*$|,| and )|"
    r",? (?:provided|assuming|if)(?: that)? [^,=]{1,20} (?:is invertible|is non-?singular|exists|has full rank)\.?$|"
    r"(?:,|\s\(|\swith|\swhere)[^,=()]{1,20}\bknown\s*[)}]?\.?\s*$"
)
"""It says in words what a name of the question means."""
_ENGLISH = re.compile(r"(?i)(?=.*[aeiouy]|w\.?r\.?t|crlb|pdf|pmf)[a-zà-öø-ÿ.-]{2,}")
_EVERYDAY = {"a", "as", "an", "at", "be", "it", "is", "we", "max", "maximum", "minimum", "MLE", "total", "then"}
"""Words that could also be parted into a question's names."""


def without_prose(typed: str, lexicon: Lexicon, defined: Collection[str] = ()) -> str:
    """The line with spaces in their place, so that every character stays where it was typed."""
    if len(typed) > MAX_LENGTH or not re.search(r"[A-Za-z]{2}|^\W*\w{1,2}[.):]", typed):
        return typed
    if "\\" in typed and not respelled(typed).text.strip(f" {GAP}"):  # Such as the \begin of an environment.
        return ""

    def is_prose(word: str) -> bool:
        words = Phrases.of(lexicon)
        is_english = _ENGLISH.fullmatch(word) and word not in defined
        return bool(is_english) and (word in _EVERYDAY or not (words.parted(word) or word.lower() in words.known))

    def has_prose(text: str) -> bool:
        return any(map(is_prose, re.findall(r"[^\W\d_]+", text)))

    start = found.end() if (found := _STEP_NUMBER.match(typed)) else 0
    if (found := _TEXT_COMMAND.match(typed, start)) and " " in found[1] and not _CONDITION.match(found[1] + "<"):
        start = found.end()
    if _SENTENCE.fullmatch(typed, start) and has_prose(typed[start:]) and not _states(typed):
        return ""
    if "=" in typed or re.match(r"(?i)\s*let\b", typed[start:]):
        if (found := _HEADING.match(typed, start)) and not _CONDITION.match(found[0]):
            is_heading = has_prose(found[0]) or not re.search(r"[-+*/^<>≤≥∑]|sum", found[0])
            start = found.end() if is_heading else start
        place, follows_prose = start, False
        while (found := _LEADING_WORD.match(typed, place)) and not _CONDITION.match(typed, place):
            if found[1] in ("be", "denote") and "=" not in typed[place:]:
                break
            is_word = is_prose(found[1]) and (found[1] != "of" or follows_prose)
            if not is_word and place == start == 0:
                break
            place, follows_prose = found.end(), is_word
            start = place if is_word or found[2] else start
    start = 0 if alters(typed[:start]) else start
    text = _GLOSS.sub(lambda found: " " * len(found[0]), " " * start + typed[start:])
    for ending in filter(None, [_REASON.match(text, gap.start()) for gap in re.finditer(r"(?<=\S)[,;.\s]", text)]):
        words = [word for word in re.findall(r"[a-z']+", ending[1].lower()) if not lexicon.declares(word)]
        if all(map(_IDLE.fullmatch, words)) and (has_prose(ending[1]) or "QED" in ending[0]):
            text = text if _MAY_BE_RESULT.search(text) else text[: ending.start()]
            break
    words, last = re.findall(r"[^\W\d_]+", text), _LAST_WORD.search(text)
    is_description = sum(map(is_prose, words)) > 2 and last and is_prose(last[1]) and "=" not in text
    return "" if is_description and all(map(is_prose, _STATED.findall(text))) and not _states(text) else text


def alters(words: str) -> bool:
    """Whether they deny or change the formula that they lead up to."""
    return bool(_ALTERING.search(words))


def disputes(words: str) -> bool:
    """Whether they say that the optimum is no maximum."""
    return bool(_DISPUTES.search(words))


def _states(sentence: str) -> bool:
    """Whether it ends by giving a value, as "the estimate is xbar" does."""
    value = r"sample\s+\w+|\w*(?:bar|mean|median)|(?:largest|smallest) \w+"
    return bool(re.search(rf"(?:\bis|\bbe|:)\s+(?:the\s+)?(?:{value}|number of \w+)\W*$", sentence))
