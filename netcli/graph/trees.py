"""Flattening and unflattening of pytrees: arrays nested in tuples, lists and dicts."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

# A kind, and a (key, structure) pair for each child. The kind of a named tuple is its class.
Structure = tuple[Hashable, tuple[tuple[Any, "Structure"], ...]]


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """Return a tree's leaves and structure. Dict keys are sorted, and None has no leaves."""
    leaves: list[Any] = []

    def visit(item: Any) -> Structure:
        if isinstance(item, dict):
            return "dict", tuple((key, visit(item[key])) for key in sorted(item))
        if isinstance(item, tuple | list):
            plain = "list" if isinstance(item, list) else "tuple"
            return type(item) if hasattr(item, "_fields") else plain, tuple(
                enumerate(map(visit, item))
            )
        if item is not None:
            leaves.append(item)
        return "none" if item is None else "leaf", ()

    return leaves, visit(tree)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    def build(structure: Structure, remaining: Iterator[Any]) -> Any:
        kind, children = structure
        items = {key: build(child, remaining) for key, child in children}
        if isinstance(kind, type):
            return kind(*items.values())
        if kind in ("leaf", "none"):
            return next(remaining) if kind == "leaf" else None
        return items if kind == "dict" else (list if kind == "list" else tuple)(items.values())

    return build(structure, iter(leaves))


def paths(structure: Structure) -> list[str]:
    """Return the path to each leaf, such as `[0]['bias']`."""
    kind, children = structure
    found = [f"[{key!r}]{path}" for key, child in children for path in paths(child)]
    return [""] if kind == "leaf" else found
