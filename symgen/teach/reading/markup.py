"""An answer without what a course platform wraps it in."""

import html
import re

MAX_WRAPPED = 50_000
_ATTRIBUTES = r"""(?:\s+[\w:-]+=(?:"[^"]*"|'[^']*'))*\s*/?>"""
_RULES = [
    # An equation editor stores its LaTeX beside the picture or the MathML.
    (r"""<img\b[^<>]*?\b(?:data-equation-content|data-latex)="([^"]*)"[^<>]*>""", r"\1"),
    (r"""<img\b(?=[^<>]*(?:equation|tex))[^<>]*?\balt="(?:LaTeX:)?([^"]*)"[^<>]*>""", r"\1"),
    (r"(?s)<math\b(?:(?!</?math\b).)*?<annotation[^<>]*tex[^<>]*>([^<]*)</annotation>\s*</semantics>\s*</math>", r"\1"),
    (rf"</?(?:p|div|br|li|ol|ul|pre){_ATTRIBUTES}", "\n"),
    (rf"</?(?:span|b|i|u|em|strong|code|font|var|tt|script){_ATTRIBUTES}", ""),
    (rf"<sup{_ATTRIBUTES}", "^{"),
    (rf"<sub{_ATTRIBUTES}", "_{"),
    (r"</su[bp]>", "}"),
    (r"\[/?(?:latex|tex|math)\]|```(?:[a-z]+(?=\s*\n))?", ""),
    (r"^\s*\*\*([^*]+)\*\*\s*$", r"\1"),
    (r"&(?:amp;)+(?=#?\w+;)", "&"),
]
_ENTITY = re.compile(r"&(?:[A-Za-z]\w{1,30}|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});")


def unwrapped(typed: str) -> str:
    if len(typed) > MAX_WRAPPED or not re.search(r"[<&]|\[/|```|^\s*\*\*", typed):
        return typed
    text = typed
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    return typed if text == typed else text.strip()
