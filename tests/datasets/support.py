"""Small data files, written to the working folder, and ways to look at what they load as."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from netcli.datasets import ClassTarget, Dataset, Encoding, Split, load_dataset
from netcli.datasets.records import read_training_source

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


def load(train: Any, seed: int = 0, needs_target: bool = True, **keys: Any) -> Dataset:
    return load_dataset(spec(train, **keys), seed, locate, needs_target)


def refusal(train: Any, **keys: Any) -> Problem:
    with pytest.raises(InputError) as caught:
        load(train, **keys)
    (problem,) = caught.value.problems
    return problem


def inputs(split: Split | None, name: str = "x") -> np.ndarray:
    assert split is not None
    return split.inputs[name].at(split.positions)


def targets(split: Split | None, name: str | None = None) -> np.ndarray:
    """The target `name`, or else the first."""
    assert split is not None
    return split.targets[name or next(iter(split.targets))].at(split.positions)


def cells_of(source: Any, **keys: Any) -> dict[str, list[str]]:
    """Every used column's cells, as they are read."""
    rows = read_training_source(spec(source, **keys), 0, locate, needs_target=False)
    groups = [rows.ids, *rows.inputs.values(), *rows.targets.values()]
    return {column.name: column.texts() for group in groups for column in group}


def npz(name: str = "data.npz", **arrays: Any) -> str:
    np.savez(name, **arrays)
    return name


def labels(split: Split | None, encoding: Encoding) -> list[str]:
    assert split is not None
    assert isinstance(encoding.targets[0], ClassTarget)
    return [encoding.targets[0].classes[index] for index in targets(split)]


def assert_same_rows(first: Split | None, second: Split | None) -> None:
    assert first is not None
    assert second is not None
    assert [*first.inputs, *first.targets] == [*second.inputs, *second.targets]
    for values, names in ((inputs, first.inputs), (targets, first.targets)):
        for name in names:
            np.testing.assert_array_equal(values(first, name), values(second, name), strict=True)
