"""The English of an answer, as rules that respell it in the reader's keywords and signs."""

from symgen.teach.reading.code import WORD_START, Replacement

_SIZE = r"sample size|(?:total )?number of (?:observations|data(?: ?points)?|samples|rows)"
PHRASES: list[tuple[str, Replacement]] = [
    (r"(?i)(?<![a-z])(?:else(?:where)?|otherwise|o\.?w\.?|o/w)(?![a-z])", "otherwise"),
    (r"(?i)\b(?:(?:provided|assuming)(?: that)?|given that|as long as|whenever|valid for|since|because)\b", "when"),
    (r"\b(?:s\.t\.|subject to|(?<!depend )on)(?=\s)", "when"),
    (r"\b(?:is (?:a|some) constant|does not depend on|is independent of)\b[^\W\d]*(?: [^\W\d]+)*$", "= const"),
    (r"\bzero\b", "0"),
    (rf"{WORD_START}(?:If|For|When|Where|Then)\b(?!\[)", lambda found: found[0].lower()),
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
    (r"^[^=,]{1,30}?\s(?:solves|satisfies|is the (?:unique |positive )?(?:root|solution) (?:of|to))\b", " "),
    (r"(?<=[\w)}\]])[\s\0]+\(?(?:in )?nats\)?(?=[\s\0.]*$)", ""),
    (r"(?<=\d)(?:\{,\}(?=\d{3}(?!\d))|,(?=0\d\d(?!\d)))", ""),
    (r"^\s*(?:an? |the )?\d\d ?\\?% [A-Za-z ]+(?::|=| is\b)", " "),
    (r"(?<=[^\W\d])\*(?=\s*=)", "_hat"),
    (
        r"([αβγξ]|alpha|beta|gamma|xi)\0?_\{?(t(?:[-+]1)?|i)\}?\(([jkl](?:, ?[jkl])?|(?<=t\()i(?:, ?j)?)\)",
        "\\1_{\\2,\\3}",
    ),
]
