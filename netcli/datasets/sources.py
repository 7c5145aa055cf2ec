"""Any source to rows: inputs and a target, not yet encoded."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from netcli.datasets import arrays
from netcli.datasets.column import Column
from netcli.datasets.encoding import Layout
from netcli.datasets.files import read_bytes
from netcli.datasets.fingerprint import digest, digest_arrays
from netcli.datasets.labels import about_unmatched, relabelled
from netcli.datasets.layout import Header, Locate, column_name
from netcli.errors import Place, counted, input_error
from netcli.spec.data import FileSource, PairSource, RandomRows, RandomSource, Source

# Text that would pass for a table, and binary files that deserve better than "this is not text".
UNSUPPORTED_SUFFIXES = {".arff", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml"}
UNSUPPORTED_SUFFIXES |= {".bz2", ".jpg", ".parquet", ".pkl", ".png", ".xls", ".xlsx", ".xz", ".zip"}


@dataclass(frozen=True)
class Rows:
    file: str
    inputs: np.ndarray | list[Column]
    target: Column
    layout: Layout | None
    fingerprint: Callable[[], str]  # of the whole source; only the training source needs it
    labels: dict[str, str] = field(default_factory=dict)  # those that renamed the target
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: np.ndarray) -> "Rows":
        if isinstance(self.inputs, np.ndarray):
            return replace(self, inputs=self.inputs[rows], target=self.target.take(rows))
        columns = [column.take(rows) for column in self.inputs]
        return replace(self, inputs=columns, target=self.target.take(rows))


@dataclass(frozen=True)
class Reader:
    """Reads sources in the light of a config, or of a stored encoding."""

    root: Path
    missing: tuple[str, ...]
    expected_names: Collection[str]
    lay_out: Callable[[str, Header, int], Layout]  # from a table's file, header and width
    labels: dict[str, str] = field(default_factory=dict)  # for a source with none of its own

    def read(self, source: Source, seed: tuple[int, int], locate: Locate) -> Rows:
        """`locate` finds the source's own keys, and `seed` is for a random source."""
        if isinstance(source, RandomSource):
            return _random_rows(source.random, seed, locate)
        if isinstance(source, PairSource):
            rows = self._read_pair(source, locate)
        else:
            rows = self._read_file(
                source.model_copy(update={"path": self.root / source.path}), locate
            )
        labels = self.labels if source.labels is None else source.labels
        return replace(
            rows,
            target=relabelled(rows.target, labels).without(self.missing),
            labels=labels,
            # Inherited labels were written for another file, so they need not all occur here.
            warnings=tuple(about_unmatched(rows.target, source.labels or {})),
        )

    def _read_pair(self, source: PairSource, locate: Locate) -> Rows:
        def read(path: Path, key: str) -> tuple[np.ndarray, str]:
            return arrays.parse_array(read_bytes(path, locate(key)), str(path)), str(path)

        inputs, inputs_file = read(self.root / source.inputs, "inputs")
        targets, targets_file = read(self.root / source.targets, "targets")
        return _array_rows(inputs, targets, inputs_file, targets_file)

    def _read_file(self, source: FileSource, locate: Locate) -> Rows:
        file = str(source.path)
        content = read_bytes(source.path, locate("path"))
        suffix = Path(source.path.name.lower().removesuffix(".gz")).suffix
        if suffix in UNSUPPORTED_SUFFIXES:
            raise input_error(
                f"cannot read {file}: {suffix} files are not supported",
                locate("path"),
                help="netcli reads CSV, TSV, IDX, .npy and .npz, plain or gzipped",
            )
        if suffix not in (".npy", ".npz") and not arrays.is_array(content):
            return self._read_table(content, source)
        for option in ("separator", "header", "skip"):
            if getattr(source, option):
                raise input_error(f"`{option}` is for tables, not for {file}", locate(option))
        if suffix == ".npz":
            return _array_rows(*arrays.parse_archive(content, file), file, file)
        return self._read_matrix(arrays.parse_array(content, file), file)

    def _read_table(self, content: bytes, source: FileSource) -> Rows:
        from netcli.datasets.table import parse_table  # Polars is slow to import

        table = parse_table(content, source, self.expected_names)
        layout = self.lay_out(table.file, table.header, table.width)
        *inputs, target = table.columns([*layout.inputs, layout.target])
        inputs = [column.without(self.missing) for column in inputs]
        return Rows(table.file, inputs, target, layout, lambda: digest(table.content()))

    def _read_matrix(self, matrix: np.ndarray, file: str) -> Rows:
        """A lone array, one of whose columns is the target."""
        if matrix.ndim != 2:
            raise input_error(
                f"an array of shape {matrix.shape} has no column to be the target",
                Place(file),
                help="give the targets a file of their own: `{inputs: FILE, targets: FILE}`",
            )
        matrix = arrays.checked_inputs(matrix, file)
        layout = self.lay_out(file, None, matrix.shape[1])
        rows = _array_rows(matrix[:, layout.inputs], matrix[:, layout.target], file, file)
        target = replace(rows.target, name=column_name(None, layout.target))
        return replace(rows, target=target, layout=layout)


def _array_rows(inputs: np.ndarray, targets: np.ndarray, file: str, targets_file: str) -> Rows:
    inputs = arrays.checked_inputs(inputs, file)
    targets = arrays.checked_targets(targets, len(inputs), targets_file)
    fingerprint = partial(digest_arrays, inputs, targets)
    return Rows(file, inputs, Column.of_array("y", targets_file, targets), None, fingerprint)


def _random_rows(spec: RandomRows, seed: tuple[int, int], locate: Locate) -> Rows:
    if spec.classes and spec.classes > spec.rows:
        raise input_error(
            f"{spec.classes:,} classes do not fit in {counted(spec.rows, 'row')}",
            locate("random", "rows"),
        )
    generator = np.random.default_rng(seed)
    try:
        inputs = generator.standard_normal((spec.rows, *spec.shape), dtype=np.float32)
    except (MemoryError, ValueError):
        raise input_error(
            f"{spec.rows * math.prod(spec.shape):,} random numbers do not fit in memory",
            locate("random"),
        ) from None
    targets: np.ndarray
    if spec.classes:  # dealt in turn, so that every class occurs
        targets = generator.permutation(spec.rows) % spec.classes
    else:
        targets = generator.standard_normal(spec.rows)
    return _array_rows(inputs, targets, "random", "random")
