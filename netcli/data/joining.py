"""Joining a held-out split to the training rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from netcli.data.dataset import Field, Split, position_dtype

Key = TypeVar("Key")


def join(train: Split, test: Split) -> Split:
    """Return the rows of `train`, then those of `test`. Fields that they share are not copied."""
    pairs = zip(train.inputs.values(), test.inputs.values(), strict=True)
    if all(first.values is second.values for first, second in pairs):
        positions = np.concatenate([train.positions, test.positions])
        if not train.weights:
            return replace(train, positions=positions)
        shared = np.array(train.weights.values)
        shared[test.positions] = train.weights.at(train.positions).mean()
        return replace(train, positions=positions, weights=Field(shared))
    offset, added = (len(next(iter(x.inputs.values())).values) for x in (train, test))

    def stack(first: Mapping[Key, Field], second: Mapping[Key, Field]) -> dict[Key, Field]:
        return {
            key: replace(x, values=np.concatenate([x.values[:offset], second[key].values]))
            for key, x in first.items()
            if key in second
        }

    weights = groups = None
    if train.weights:
        usual = train.weights.at(train.positions).mean()
        weights = np.append(train.weights.values[:offset], np.full(added, usual, np.float32))
    if train.groups or test.groups:
        first = train.groups.values[:offset] if train.groups else np.arange(offset)
        second = test.groups.values if test.groups else np.arange(added)
        groups = np.append(first, second - second.min() + first.max() + 1).astype(np.int32)
    positions = np.append(train.positions, test.positions.astype(np.int64) + offset)
    return Split(
        stack(train.inputs, test.inputs),
        stack(train.targets, test.targets),
        positions.astype(position_dtype(offset + added)),
        stack(train.earlier, test.earlier),
        min(train.slack, test.slack),
        _field(weights),
        _field(groups),
    )


def _field(values: np.ndarray | None) -> Field | None:
    return None if values is None else Field(values)
