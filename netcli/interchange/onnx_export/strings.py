"""ONNX operators on strings, which only an exported graph has."""

from collections.abc import Mapping, Sequence

import numpy as np

from netcli import ops
from netcli.graph import Node
from netcli.interchange.onnx_export.operators import (
    TEXT,
    cast,
    elementwise_operator,
    integers,
    literal,
    operator,
)

NUMBER = r"[-+]?([0-9]{1,38}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"


def look_up(texts: Node, table: Mapping[str, int], default: int) -> Node:
    keys, values = list(table), list(table.values())
    settings = {"keys_strings": keys, "values_int64s": values, "default_int64": default}
    return operator("LabelEncoder", [texts], texts.shape, np.int64, **settings)


def is_among(texts: Node, choices: Sequence[str]) -> Node:
    return look_up(texts, dict.fromkeys(choices, 1), 0) > 0


def matches(texts: Node, pattern: str) -> Node:
    return elementwise_operator("RegexFullMatch", texts, dtype=bool, pattern=pattern)


def gather_texts(indices: Node, texts: Sequence[str]) -> Node:
    return operator(
        "Gather", [literal(np.array(texts, TEXT)), indices], indices.shape, TEXT, axis=0
    )


def text(value: str) -> Node:
    return literal(np.array(value, TEXT))


def concatenate(first: Node, second: Node) -> Node:
    return elementwise_operator("StringConcat", first, second)


def to_numbers(texts: Node) -> tuple[Node, Node]:
    """Return float64, with 0 for a text that is no plain number; and whether each is one."""
    is_number = operator("RegexFullMatch", [texts], texts.shape, np.bool_, pattern=NUMBER)
    digits = elementwise_operator("Where", is_number, texts, text("0"))
    return cast(digits, np.float64), is_number


def split(texts: Node, delimiter: str, count: int, filler: str) -> list[Node]:
    """Return the first `count` fields of each text, with `filler` for those that it lacks."""
    longer = concatenate(texts, text((delimiter + filler) * count))
    # Its true length depends on the texts, but is always more than is read of it.
    pieces = operator("StringSplit", [longer], (*texts.shape, count + 1), TEXT, delimiter=delimiter)
    return [pieces[..., number] for number in range(count)]


def require(is_valid: Node, numbers: Node, message: str) -> Node:
    """Return `numbers`, or else fail the run. The only error in ONNX is an index out of range."""
    operands = [integers([0]), ops.astype(~is_valid, np.int64)]
    zeros = operator("Gather", operands, is_valid.shape, np.int64, axis=0, refusal=message)
    return numbers + ops.astype(zeros, numbers.dtype)
