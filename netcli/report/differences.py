"""Find where configs differ, by the dotted keys that `--set` takes."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any


def differences(values: Sequence[Any], at: str = "") -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield each key that differs, with every config's value (None where it is not set)."""
    if all(value == values[0] for value in values):
        return
    parts: dict[Any, Sequence[Any]] = {}
    if all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        # Layers or optimizers of different kinds have no arguments to compare.
        if any(all(key in value for value in values) for key in keys):
            parts = {key: [value.get(key) for value in values] for key in keys}
    elif all(isinstance(value, list) for value in values) and not at.startswith("data."):
        parts = dict(enumerate(zip_longest(*values)))
    if not parts:
        yield at, values
    for key, part in parts.items():
        yield from differences(part, f"{at}.{key}" if at else str(key))
