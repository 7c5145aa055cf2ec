"""Any source but a text to rows."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from netcli.datasets.column import quoted
from netcli.datasets.encoding import MAIN_INPUT
from netcli.datasets.images.folders import folder_rows, is_image_source
from netcli.datasets.reading import arrays
from netcli.datasets.reading.array_rows import archive_rows, matrix_rows, paired_rows, random_rows
from netcli.datasets.reading.files import NeverInFileError, read_bytes, suffix_of
from netcli.datasets.reading.labels import about_unmatched, relabelled
from netcli.datasets.reading.layout import (
    ARRAY_TARGET,
    NO_TARGET_HINT,
    Choice,
    Locate,
    named_columns,
)
from netcli.datasets.reading.matching import Match
from netcli.datasets.reading.rows import Rows
from netcli.errors import Place, Problem, input_error, listed
from netcli.spec.sources import FileSource, InMemory, MemorySource, PairSource, RandomSource, Source

# Text that would pass for a table, and binary files that deserve better than "this is not text".
UNSUPPORTED_SUFFIXES = {".arff", ".json", ".xml", ".yaml", ".yml"}
UNSUPPORTED_SUFFIXES |= {".bz2", ".feather", ".ods", ".pkl", ".xls", ".xz", ".zip"}
MAGIC_BYTES = 8
ONCE_IN_MEMORY = re.compile(r"<(train|validation|test) data>")  # as a run records such a source

ArraysByName = Callable[[Collection[str]], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Reader:
    """Reads sources in the light of a config, or of a stored encoding."""

    root: Path
    missing: tuple[str, ...]
    layouts: Choice | Match
    labels: dict[str, str] = field(default_factory=dict)  # for a source with none of its own

    def read(self, source: Source, seed: tuple[int, int], locate: Locate) -> Rows:
        """`locate` finds the source's own keys, and `seed` is for a random source."""
        (rows,) = self._parts(source, seed, locate, in_blocks=False)
        return rows

    def stream(self, source: Source, locate: Locate) -> Iterator[Rows]:
        """A table a block at a time, and any other source whole."""
        return self._parts(source, (0, 0), locate, in_blocks=True)

    def _parts(
        self, source: Source, seed: tuple[int, int], locate: Locate, in_blocks: bool
    ) -> Iterator[Rows]:
        parts: Iterable[Rows]
        if isinstance(source, RandomSource):
            parts = [random_rows(source.random, seed, locate)]
        elif isinstance(source, PairSource):
            parts = [self._relabelled(self._read_pair(source, locate), source.labels)]
        else:
            if isinstance(source, MemorySource):
                read = self._read_memory(source, locate, in_blocks)
            else:
                rooted = source.model_copy(update={"path": self.root / source.path})
                read = self._read_file(rooted, locate, in_blocks)
            parts = (self._relabelled(rows, source.labels) for rows in read)
        for rows in parts:
            if self.layouts.needs_target and not rows.targets:
                raise input_error(
                    f"{rows.file} gives inputs, but no targets",
                    locate(),
                    help="give both, as `{inputs: FILE, targets: FILE}` or as the arrays `x` and "
                    f"`y` of an .npz; {NO_TARGET_HINT}",
                )
            if self.layouts.is_series and not rows.lines.any():
                message = f"a `window` needs a table, but {rows.file} gives arrays"
                raise input_error(message, locate())
            yield rows

    @property
    def _reads_targets(self) -> bool:
        return isinstance(self.layouts, Choice) or self.layouts.is_labelled

    def _relabelled(self, rows: Rows, own_labels: dict[str, str] | None) -> Rows:
        labels = self.labels if own_labels is None else own_labels
        tabular = {name: cells for name, cells in rows.targets.items() if isinstance(cells, list)}
        renamed = {
            name: [relabelled(column, labels).without(self.missing) for column in columns]
            for name, columns in tabular.items()
        }
        written = [column for columns in tabular.values() for column in columns]
        # Inherited labels were written for another file, so they need not all occur here.
        rows = rows.warned(*about_unmatched(written, own_labels or {}))
        by_name = {column.name: column for columns in renamed.values() for column in columns}
        inputs = {  # a window's inputs include the target's own past
            name: [by_name.get(c.name, c) for c in cells] if isinstance(cells, list) else cells
            for name, cells in rows.inputs.items()
        }
        return replace(rows, inputs=inputs, targets={**rows.targets, **renamed}, labels=labels)

    def _read_pair(self, source: PairSource, locate: Locate) -> Rows:
        def read(path: Path, key: str) -> tuple[np.ndarray, str]:
            return arrays.read_array(path, locate(key)), str(path)

        inputs, file = read(self.root / source.inputs, "inputs")
        if source.targets is None or not self._reads_targets:
            return paired_rows(inputs, None, file, file)
        targets, targets_file = read(self.root / source.targets, "targets")
        return paired_rows(inputs, targets, file, targets_file)

    def _read_memory(self, source: MemorySource, locate: Locate, in_blocks: bool) -> Iterable[Rows]:
        file, content = str(source.path), source.content
        if content.frame is not None or self._are_columns(content):
            return self._read_table(source, in_blocks)
        _refuse_table_options(source, locate)
        if (named := content.named) is None:
            return [self._read_array(content.array, file)]
        return [self._read_archive(tuple(named), lambda used: {x: named[x] for x in used}, file)]

    def _are_columns(self, content: InMemory) -> bool:
        """A matrix or named vectors are a table, to a model that read its own column by column."""
        if isinstance(self.layouts, Choice):
            return False
        kinds = {fitted.kind for fitted in self.layouts.encoding.inputs.values()}
        given, axes = (content.named.values(), 1) if content.named else ([content.array], 2)
        are_cells = all(x.ndim == axes and x.dtype.kind in "buifU" for x in given)
        is_table = bool(kinds - {"tensor", "image"})
        return is_table and are_cells and len({x.shape for x in given}) == 1

    def _read_table(self, source: FileSource, in_blocks: bool) -> Iterable[Rows]:
        from netcli.datasets.reading.table_rows import table_rows  # Polars is slow

        return table_rows(source, self.layouts, self.missing, in_blocks)

    def _read_file(self, source: FileSource, locate: Locate, in_blocks: bool) -> Iterable[Rows]:
        if held := ONCE_IN_MEMORY.fullmatch(source.path.name):
            message = f"this run's {held[0][1:-1]} came from Python, and were never in a file"
            hint = "give them to `netcli.train` again, or save them and name that file"
            raise NeverInFileError(Problem(message, locate("path"), help=hint))
        file, suffix = str(source.path), suffix_of(source.path)
        is_images = is_image_source(source.path)
        if not is_images:
            start = read_bytes(source.path, locate("path"), MAGIC_BYTES)
            if suffix in UNSUPPORTED_SUFFIXES:
                raise input_error(
                    f"cannot read {file}: {suffix} files are not supported",
                    locate("path"),
                    help="netcli reads CSV, TSV, Parquet, .jsonl, .xlsx, .txt, IDX, .npy and "
                    ".npz, plain or gzipped, and folders of images",
                )
            if suffix not in (".npy", ".npz") and not arrays.is_array(start):
                return self._read_table(source, in_blocks)
        _refuse_table_options(source, locate)
        if is_images:
            if isinstance(self.layouts, Choice):
                _refuse_columns(self.layouts, file)
            return [folder_rows(source.path, self.layouts.needs_target)]
        if suffix == ".npz":
            content = read_bytes(source.path, locate("path"))
            parse = partial(arrays.parse_archive, content, file=file)
            return [self._read_archive(arrays.archive_names(content, file), parse, file)]
        return [self._read_array(arrays.read_array(source.path, locate("path")), file)]

    def _read_archive(self, names: tuple[str, ...], read: ArraysByName, file: str) -> Rows:
        if layout := self.layouts.of_archive(file, names):
            used = [names[position] for position in layout.used]
            return archive_rows(read(used), layout, file)
        if MAIN_INPUT not in names:
            raise input_error(
                f"this .npz needs an array named `x`, but holds {listed(map(quoted, names))}",
                Place(file),
                help="save it with `numpy.savez(file, x=inputs, y=targets)`",
            )
        wanted = {MAIN_INPUT, ARRAY_TARGET} if self._reads_targets else {MAIN_INPUT}
        found = read(wanted & set(names))
        rows = paired_rows(found[MAIN_INPUT], found.get(ARRAY_TARGET), file, file)
        unused = [quoted(name) for name in names if name not in found]
        if not unused or isinstance(self.layouts, Match):
            return rows
        return rows.warned(
            f"{Path(file).name}: only `x` and `y` are read, not {listed(unused)}; to make every "
            "other array an input, write `target: y`"
        )

    def _read_array(self, array: np.ndarray, file: str) -> Rows:
        if self.layouts.reads_whole(array.shape):
            return paired_rows(array, None, file, file)
        if array.ndim != 2:
            raise input_error(
                f"an array of shape {array.shape} has no columns to choose from",
                Place(file),
                help="give the targets a file of their own: `{inputs: FILE, targets: FILE}`; "
                + NO_TARGET_HINT,
            )
        matrix = arrays.checked_inputs(array, file)
        return matrix_rows(matrix, self.layouts.of_table(file, None, matrix.shape[1]), file)


def _refuse_table_options(source: FileSource, locate: Locate) -> None:
    for option in source.table_options:
        raise input_error(f"`{option}` is for tables, not for {source.path}", locate(option))


def _refuse_columns(choice: Choice, folder: str) -> None:
    """A folder is like a table of `path` and `class`, which may be named in those roles."""
    harmless = {("target", "class"), ("target", -1), ("features", "path"), ("id", "path")}
    named = {key: column for (key, *_), column in named_columns(choice.data).items()}
    for key, column in (named | ({"window": ""} if choice.is_series else {})).items():
        if (key, column) not in harmless:
            message = f"`{key}` is for a table, but {folder} holds images by class"
            raise input_error(message, choice.locate(key), help=f"remove `{key}`")
