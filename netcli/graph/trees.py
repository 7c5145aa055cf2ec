"""Arrays nested in tuples, lists and dicts, as a flat list and back."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

Structure = Hashable  # of plain tuples and strings, so that it can be a key and can be saved


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves, in order. None is an empty tree."""
    leaves: list[Any] = []

    def visit(item: Any) -> Structure:
        if isinstance(item, dict):
            return "dict", *((key, visit(item[key])) for key in sorted(item))
        if isinstance(item, tuple | list):
            return "list" if isinstance(item, list) else "tuple", *map(visit, item)
        if item is not None:
            leaves.append(item)
        return ("none" if item is None else "leaf",)

    return leaves, visit(tree)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    def build(structure: Any, remaining: Iterator[Any]) -> Any:
        kind, *children = structure
        if kind == "dict":
            return {key: build(child, remaining) for key, child in children}
        if kind in ("leaf", "none"):
            return next(remaining) if kind == "leaf" else None
        items = [build(child, remaining) for child in children]
        return items if kind == "list" else tuple(items)

    return build(structure, iter(leaves))
