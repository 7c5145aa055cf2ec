"""Predicted classes as a Python caller expects them.

Classes are stored as strings, which would never compare equal to the caller's own values.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from netcli.encoders import ClassTarget, Target
from netcli.graph import Array
from netcli.inference.outputs import Columns

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def typed_labels(labels: Array, classes: Sequence[str]) -> Array:
    """Convert labels to integers or booleans, if all the classes are of that type."""
    if all(map(_INTEGER.fullmatch, classes)):
        return labels.astype(np.int64)
    if sorted(map(str.lower, classes)) == ["false", "true"]:
        return np.asarray(np.strings.lower(labels) == "true")
    return labels


def with_typed_labels(columns: Columns, targets: Mapping[str, Target]) -> Columns:
    """`targets` are keyed by their prediction columns."""
    return columns | {
        name: typed_labels(columns[name], target.classes)
        for name, target in targets.items()
        if isinstance(target, ClassTarget)
    }
