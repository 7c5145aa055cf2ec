"""The page is a tree of elements, in which a string is always text: there is no other way in."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element

Content: TypeAlias = "Element | str | Iterable[Content] | None"

MAX_LABEL_LENGTH = 300
COLOURS = 8  # that the style sheet has for runs


def tag(name: str, /, *contents: Content, **attributes: object) -> Element:
    """`name` may end in classes, as in `td.number`. In an attribute, `_` stands for `-`."""
    name, *classes = name.split(".")
    all_attributes = {"class": " ".join(classes).strip() or None, **attributes}
    element = Element(
        name, {key.replace("_", "-"): str(x) for key, x in all_attributes.items() if x is not None}
    )
    _add(element, contents)
    return element


def _add(element: Element, content: Content) -> None:
    if isinstance(content, Element):
        element.append(content)
    elif isinstance(content, str) and len(element):
        element[-1].tail = (element[-1].tail or "") + content
    elif isinstance(content, str):
        element.text = (element.text or "") + content
    else:
        for each in content or ():
            _add(element, each)


def label(text: str) -> Element:
    """A user's text, kept from turning its neighbours round. What cannot be seen is spelt out."""
    shown = "".join(
        ascii(character)[1:-1] if character < " " and character not in "\n\t" else character
        for character in text[:MAX_LABEL_LENGTH]
    )
    shown = repr(shown) if shown.isspace() else shown
    return tag("bdi", shown + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > MAX_LABEL_LENGTH))


def table(
    headings: Sequence[Content], rows: Iterable[Sequence[Content]], style: str = ""
) -> Element:
    """A row's first cell heads it. A wide table scrolls by itself, so that the page does not."""

    def cell(content: Content) -> Element:
        if isinstance(content, Element) and content.tag == "td":
            return content
        return tag("td", content)

    head = tag("thead", tag("tr", (tag("th", each, scope="col") for each in headings)))
    body = (tag("tr", tag("th", first, scope="row"), map(cell, rest)) for first, *rest in rows)
    return tag("div.scroll", tag(f"table.{style}", head, tag("tbody", body)))


def card(title: Content, note: Content, *contents: Content, style: str = "") -> Element:
    parts = (tag(name, text) for name, text in (("h3", title), ("p", note)) if text != "")
    caption = tag("figcaption", parts)
    return tag(f"figure.card.{style}", caption, *contents)


def colour(index: int) -> str:
    return f"colour-{index % COLOURS}"
