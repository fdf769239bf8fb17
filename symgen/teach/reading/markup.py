"""An answer without what a course platform wraps it in."""

import html
import re
from xml.etree import ElementTree

MAX_WRAPPED = 50_000
_ATTRIBUTES = r"""(?:\s+[\w:-]+=(?:"[^"]*"|'[^']*'))*\s*/?>"""
_RULES = [
    # An equation editor stores its LaTeX beside the picture or the MathML.
    (r"""<img\b[^<>]*?\b(?:data-equation-content|data-latex)="([^"]*)"[^<>]*>""", r"\1"),
    (r"""<img\b(?=[^<>]*(?:equation|tex))[^<>]*?\balt="(?:LaTeX:)?([^"]*)"[^<>]*>""", r"\1"),
    (r"(?s)<math\b(?:(?!</?math\b).)*?<annotation[^<>]*tex[^<>]*>([^<]*)</annotation>\s*</semantics>\s*</math>", r"\1"),
    (r"\[LaTeX: ([^\n]{1,1000}?)\] ?\(\S*/equation_images/\S*\)", r"\1"),  # As Canvas exports the picture.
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
_LAYOUTS = {
    **dict.fromkeys(("math", "mrow", "mstyle", "mspace", "mi", "mn", "mo", "mtext"), "{all}"),
    **dict.fromkeys(("msub", "munder"), "{0}_{{{1}}}"),
    **dict.fromkeys(("msubsup", "munderover"), "{0}_{{{1}}}^{{{2}}}"),
    **{"mfrac": "\\frac{{{0}}}{{{1}}}", "msup": "{0}^{{{1}}}", "msqrt": "\\sqrt{{{all}}}", "mfenced": "({all})"},
    **dict.fromkeys(("mover¯", "mover‾", "mover―", "mover-", "mover_"), "\\bar{{{0}}}"),
    **dict.fromkeys(("mover^", "moverˆ", "mover⏞"), "\\hat{{{0}}}"),
}
"""The elements of MathML, as LaTeX."""


def _from_mathml(found: re.Match[str]) -> str:
    """One with an element that is not known is left as it is, and so is unreadable."""

    def latex(element: ElementTree.Element) -> str:
        tag, parts = element.tag.rpartition("}")[2], [latex(part) for part in element]
        if tag == "mfenced" and (parts[1:] or element.attrib.keys() & {"open", "close"}):
            raise KeyError(tag)
        layout = _LAYOUTS[tag + parts[-1] if tag == "mover" else tag]
        return layout.format(*parts, all=(element.text or "").strip("\n") + "".join(parts))

    try:
        escaped = _ENTITY.sub(lambda entity: html.escape(html.unescape(entity[0])), found[0])
        return latex(ElementTree.fromstring(escaped))
    except (ElementTree.ParseError, LookupError, RecursionError):
        return found[0]


def unwrapped(typed: str) -> str:
    if len(typed) > MAX_WRAPPED or not re.search(r"[<&]|\[/|\[LaTeX|```|^\s*\*\*", typed):
        return typed
    text = typed
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    text = re.sub(r"(?s)<math\b(?:(?!</?math\b).)*</math>", _from_mathml, text)
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    return typed if text == typed else text.strip()
