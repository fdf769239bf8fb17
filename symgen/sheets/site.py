"""The links between the pages of a course."""

from collections.abc import Sequence
from urllib.parse import quote

from symgen.sheets.document import Collection, DocumentPart
from symgen.sheets.writers.html_page import Hyperlink

INDEX = "index"


def address_of(stem: str) -> str:
    return quote(f"{stem}.html")


def links_around(stem: str, stems: Sequence[str]) -> list[Hyperlink]:
    place = stems.index(stem)
    earlier = [Hyperlink(address_of(other), "‹ Previous", "prev") for other in stems[:place][-1:]]
    later = [Hyperlink(address_of(other), "Next ›", "next") for other in stems[place + 1 :][:1]]
    return [Hyperlink(address_of(INDEX), "Contents"), *earlier, *later]


def entry_of(stem: str, chapter: DocumentPart) -> tuple[Hyperlink, list[Hyperlink]]:
    """In the contents: the chapter, and its parts."""
    parts = chapter.content.parts if isinstance(chapter.content, Collection) else ()
    address = address_of(stem)
    return Hyperlink(address, chapter.title), [
        Hyperlink(f"{address}#section-{k}", own.title) for k, own in enumerate(parts, 1)
    ]
