"""The links between the pages of a course."""

from collections.abc import Sequence
from urllib.parse import quote

from symgen.sheets.document import Collection, DocumentPart
from symgen.sheets.writers.html_page import Link

INDEX = "index"


def address_of(stem: str) -> str:
    return quote(f"{stem}.html")


def links_around(stem: str, stems: Sequence[str]) -> list[Link]:
    place = stems.index(stem)
    earlier = [Link(address_of(other), "‹ Previous", "prev") for other in stems[:place][-1:]]
    later = [Link(address_of(other), "Next ›", "next") for other in stems[place + 1 :][:1]]
    return [Link(address_of(INDEX), "Contents"), *earlier, *later]


def entry_of(stem: str, chapter: DocumentPart) -> tuple[Link, list[Link]]:
    """In the contents: the chapter, and its parts."""
    parts = chapter.content.parts if isinstance(chapter.content, Collection) else ()
    address = address_of(stem)
    return Link(address, chapter.title), [Link(f"{address}#section-{k}", own.title) for k, own in enumerate(parts, 1)]
