"""Build the page as an element tree. Strings always become text, so they cannot inject HTML."""

import base64
import io
from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element

from netcli.graph import Array

Content: TypeAlias = "Element | str | Iterable[Content] | None"

MAX_LABEL_LENGTH = 300
MAX_IMAGE_SIZE = 192  # pixels
COLOURS = 8  # the number of run colours in the style sheet


def tag(name: str, /, *contents: Content, **attributes: object) -> Element:
    """Return an element. `name` may end in classes, as in `td.number`.

    In attribute names, `_` becomes `-`.
    """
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
    """Return an element for user-supplied text, truncated and with control characters escaped.

    `<bdi>` keeps right-to-left text from reordering its neighbours.
    """
    shown = "".join(
        ascii(character)[1:-1] if character < " " and character not in "\n\t" else character
        for character in text[:MAX_LABEL_LENGTH]
    )
    shown = repr(shown) if shown.isspace() else shown
    return tag("bdi", shown + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > MAX_LABEL_LENGTH))


def table(
    headings: Sequence[Content], rows: Iterable[Sequence[Content]], style: str = ""
) -> Element:
    """Return a table whose first column holds row headings. A wide one scrolls within the page."""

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


def title_of(subject: str, preposition: str, target: str) -> Content:
    """Return a card title, omitting a generic target name to avoid "Each class of class"."""
    is_generic = target in ("class", "label", "token")
    return subject if is_generic else [f"{subject} {preposition} ", label(target)]


def data_url(pixels: Array) -> str:
    from PIL import Image

    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail((MAX_IMAGE_SIZE, MAX_IMAGE_SIZE))
    image.save(file := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
