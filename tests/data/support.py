"""Small data files, written to the working folder, and ways to look at what they load as."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest

from netcli.checkpoints.held_out import load_held_out
from netcli.data import Chunk, Dataset, Preprocessor, Split, kind_of, load_dataset, load_source
from netcli.data.loading import Loader
from netcli.data.summary import describe_columns
from netcli.encoders import ClassTarget
from netcli.errors import InputError, Place, Problem
from netcli.readers import text
from netcli.readers.column import Column
from netcli.spec.data import DataSpec
from netcli.spec.sources import parse_source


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


def load_error(train: Any, **keys: Any) -> Problem:
    with pytest.raises(InputError) as caught:
        load(train, **keys)
    (problem,) = caught.value.problems
    return problem


def load_new(source: Any, preprocessor: Preprocessor) -> tuple[Split, list[str]]:
    """Another source's labelled rows, and the warnings about them."""
    loaded = load_source(parse_source(source), preprocessor)
    return loaded.split, loaded.warnings


def held_out_rows(data: DataSpec, seed: int, dataset: Dataset) -> tuple[str, Split, list[str]]:
    """The name, rows and warnings of the split that a run on `dataset` is scored on."""
    config = SimpleNamespace(spec=SimpleNamespace(data=data, seed=seed))
    checkpoint: Any = SimpleNamespace(config=config, **vars(dataset))
    name, loaded = load_held_out(checkpoint)
    return name, loaded.split, loaded.warnings


def prediction_chunks(source: Any, dataset: Dataset, history: bool = False) -> list[Chunk]:
    preprocessor = dataset.preprocessor
    return list(kind_of(preprocessor).chunks(parse_source(source), preprocessor, history))


def decisions(dataset: Dataset) -> list[str]:
    """The summary's lines on how the sources were read."""
    return [text for heading, text in dataset.summary if heading == "read"]


def column_summary(dataset: Dataset) -> list[tuple[str, str, str, str]]:
    return describe_columns(dataset.preprocessor)


def make_column(cells: Iterable[object], name: str = "x", file: str = "train.csv") -> Column:
    """A column whose first cell is on line 2."""
    column = Column.from_texts(list(map(str, cells)), name, file)
    return replace(column, cell_lines=np.arange(len(column)) + 2)


def set_block_bytes(monkeypatch: pytest.MonkeyPatch, size: int) -> None:
    monkeypatch.setattr(text, "BLOCK_BYTES", size)


def inputs(split: Split | None, name: str = "x") -> np.ndarray:
    assert split is not None
    return split.inputs[name].at(split.positions)


def targets(split: Split | None, name: str | None = None) -> np.ndarray:
    """The target `name`, or else the first."""
    assert split is not None
    return split.targets[name or next(iter(split.targets))].at(split.positions)


def read_cells(source: Any, **keys: Any) -> dict[str, list[str]]:
    """Every used column's cells, as they are read."""
    rows = Loader(spec(source, **keys), 0, locate).read_training(needs_target=False)
    groups = [rows.ids, *rows.inputs.values(), *rows.targets.values()]
    return {column.name: column.texts() for group in groups for column in group}


def npz(name: str = "data.npz", **arrays: Any) -> str:
    np.savez(name, **arrays)
    return name


def labels(split: Split | None, preprocessor: Preprocessor) -> list[str]:
    assert split is not None
    assert isinstance(preprocessor.targets[0], ClassTarget)
    return [preprocessor.targets[0].classes[index] for index in targets(split)]


def assert_same_rows(first: Split | None, second: Split | None) -> None:
    assert first is not None
    assert second is not None
    assert [*first.inputs, *first.targets] == [*second.inputs, *second.targets]
    for values, names in ((inputs, first.inputs), (targets, first.targets)):
        for name in names:
            np.testing.assert_array_equal(values(first, name), values(second, name), strict=True)
