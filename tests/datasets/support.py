"""Small data files, written to the working folder, and ways to look at what they load as."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from netcli.datasets import ClassTarget, Dataset, Encoding, Split, load_dataset
from netcli.errors import InputError, Place, Problem
from netcli.spec.data import DataSpec


def write(content: str | bytes, name: str = "train.csv") -> str:
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def table(header: str, rows: Iterable[Iterable[object]], name: str = "train.csv") -> str:
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    return write("\n".join(filter(None, lines)) + "\n", name)


def spec(train: Any, **keys: Any) -> DataSpec:
    """A `data` section that, unless told otherwise, trains on every row."""
    return DataSpec.model_validate({"train": train, "validation": None, **keys})


def locate(*location: str | int) -> Place:
    """A place that spells out the key it stands for."""
    return Place(".".join(map(str, ("data", *location))))


def load(train: Any, seed: int = 0, **keys: Any) -> Dataset:
    return load_dataset(spec(train, **keys), seed, locate)


def refusal(train: Any, **keys: Any) -> Problem:
    with pytest.raises(InputError) as caught:
        load(train, **keys)
    (problem,) = caught.value.problems
    return problem


def labels(split: Split | None, encoding: Encoding) -> list[str]:
    assert split is not None
    assert isinstance(encoding.target, ClassTarget)
    return [encoding.target.classes[index] for index in split.targets]


def assert_same_rows(first: Split | None, second: Split | None) -> None:
    assert first is not None
    assert second is not None
    np.testing.assert_array_equal(first.inputs, second.inputs, strict=True)
    np.testing.assert_array_equal(first.targets, second.targets, strict=True)
