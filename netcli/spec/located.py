"""Config values that carry their source positions, even when substituted into a block."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from netcli.documents.document import Document, Location
from netcli.errors import Place


@dataclass(frozen=True)
class Located:
    """A config value with the source positions of the value and of its key."""

    value: Any  # a scalar, or a list or a dict of `Located`
    place: Place | None
    key_place: Place | None = None

    @staticmethod
    def of(document: Document) -> Located:
        def convert(value: Any, location: Location) -> Located:
            if isinstance(value, dict):
                value = {key: convert(item, (*location, key)) for key, item in value.items()}
            elif isinstance(value, list):
                value = [convert(item, (*location, i)) for i, item in enumerate(value)]
            return Located(value, document.place(*location), document.key_place(*location))

        return convert(document.value, ())

    @property
    def entries(self) -> dict[str, Located]:
        """The entries of a mapping, or none for any other value."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def children(self) -> dict[Any, Located]:
        return dict(enumerate(self.value)) if isinstance(self.value, list) else self.entries

    @property
    def as_list(self) -> list[Located]:
        """The items of a list, or any other value as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    @cached_property
    def size(self) -> int:
        """The approximate size in characters. Cached, as a block's argument may be used often."""
        if not isinstance(self.value, dict | list):
            return len(str(self.value)) + 1
        return 1 + sum(map(len, self.entries)) + sum(x.size for x in self.children.values())

    @cached_property
    def depth(self) -> int:
        return max((child.depth + 1 for child in self.children.values()), default=0)

    def get(self, key: str) -> Located:
        """Return the entry for `key`, or an empty value at this position if it is absent."""
        return self.entries.get(key) or Located(None, self.place, self.key_place)

    def plain(self) -> Any:
        """Return the value without source positions."""
        if not isinstance(self.value, dict | list):
            return self.value
        plain = {key: child.plain() for key, child in self.children.items()}
        return plain if isinstance(self.value, dict) else list(plain.values())

    def document(self) -> Document:
        """Convert to a `Document`. This is the inverse of `of`."""
        document = Document(self.plain())
        queue: list[tuple[Location, Located]] = [((), self)]
        for location, written in queue:
            if written.place:
                document.value_places[location] = written.place
                document.key_places[location] = written.key_place or written.place
            queue += [((*location, key), child) for key, child in written.children.items()]
        return document
