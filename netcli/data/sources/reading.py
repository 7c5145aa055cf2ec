"""Choosing how to read a source, and renaming its labels."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from netcli.data.fingerprint import digest_files
from netcli.data.layout import ARRAY_TARGET, MAIN_INPUT, Layout
from netcli.data.rows import Rows
from netcli.data.sources.arrays import archive_rows, matrix_rows, paired_rows, random_rows
from netcli.data.sources.folders import labelled_folder
from netcli.data.sources.masks import folders_to_score, mask_rows, without_masks
from netcli.data.sources.selector import Selector
from netcli.data.sources.tables import ReadParts, table_rows
from netcli.data.sources.text_folders import is_text_source, text_rows
from netcli.errors import (
    InputError,
    Locate,
    Place,
    Problem,
    did_you_mean,
    input_error,
    listed,
    nowhere,
    quoted,
)
from netcli.readers.arrays import (
    archive_names,
    checked_inputs,
    is_array_file,
    parse_archive,
    read_array,
)
from netcli.readers.column import Column, canonical, sort_labels
from netcli.readers.files import MissingFileError, read_bytes, suffix_of
from netcli.readers.folders import (
    IMAGE_HEADER,
    NO_TARGET_HINT,
    image_paths,
    is_image_name,
    is_image_source,
    list_folder,
    read_folder,
)
from netcli.readers.formats import UNSUPPORTED_SUFFIXES, open_table
from netcli.readers.masks import MASK_HEADER, MaskCells
from netcli.readers.table import Allocate, TableOptions
from netcli.readers.table_folders import is_joined_source
from netcli.spec.sources import FileSource, MemorySource, PairSource, RandomSource, Source

_ONCE_IN_MEMORY = re.compile(r"<(train|validation|test) data>")  # as a run records such a source

ArraysByName = Callable[[Collection[str]], dict[str, np.ndarray]]


class NeverInFileError(MissingFileError):
    """The rows came from Python, so there is no file to restore."""


@dataclass(frozen=True)
class SourceReader:
    """Reads one source. `locate` finds the source's own keys in a config."""

    source: Source
    selector: Selector
    root: Path = Path()
    locate: Locate = nowhere
    seed: tuple[int, int] = (0, 0)  # for a random source
    allocate: Allocate = np.empty
    read_parts: ReadParts | None = None

    def read(self) -> Rows:
        (rows,) = self.read_blocks(in_blocks=False)
        return rows

    def read_blocks(self, in_blocks: bool = True) -> Iterator[Rows]:
        """Yield a table a block at a time, and any other source whole."""
        for rows in self._parts(in_blocks):
            if self.selector.needs_target and not rows.targets:
                raise input_error(
                    f"{rows.file} gives inputs, but no targets",
                    self.locate(),
                    help="give both, as `{inputs: FILE, targets: FILE}` or as the arrays `x` and "
                    f"`y` of an .npz; {NO_TARGET_HINT}",
                )
            if self.selector.is_series and not rows.lines.any():
                message = f"a `window` needs a table, but {rows.file} gives arrays"
                raise input_error(message, self.locate())
            if isinstance(self.source, RandomSource) or holds_masks(rows):
                yield rows
            else:
                yield self._relabelled(rows, self.source.labels)

    def _parts(self, in_blocks: bool) -> Iterable[Rows]:
        source = self.source
        if isinstance(source, RandomSource):
            return [random_rows(source.random, self.seed, self.locate)]
        if isinstance(source, PairSource):
            return [self._read_pair(source)]
        if not isinstance(source, MemorySource):
            source = source.model_copy(update={"path": self.root / source.path})
            if is_joined_source(source.path):
                return table_rows(source, self.selector, self.allocate, in_blocks, self.read_parts)
        are_texts = not isinstance(source, MemorySource) and is_text_source(source, self.selector)
        if not are_texts and self._is_table(source):
            return table_rows(source, self.selector, self.allocate, in_blocks, self.read_parts)
        for option in source.table_options:
            raise input_error(
                f"`{option}` is for tables, not for {source.path}", self.locate(option)
            )
        return [
            text_rows(source, self.selector, self.allocate)
            if are_texts
            else self._read_other(source)
        ]

    def _is_table(self, source: FileSource) -> bool:
        if isinstance(source, MemorySource):
            content = source.content
            is_table = content.table is not None or content.frame is not None
            return is_table or self.selector.reads_as_table(content.named or content.array)
        if held := _ONCE_IN_MEMORY.fullmatch(source.path.name):
            message = f"this run's {held[0][1:-1]} came from Python, and were never in a file"
            hint = "give them to `netcli.train` again, or save them and name that file"
            raise NeverInFileError(Problem(message, self.locate("path"), help=hint))
        if is_image_source(source.path) or is_array_file(source.path, self.locate("path")):
            return False
        if (suffix := suffix_of(source.path)) in UNSUPPORTED_SUFFIXES:
            raise input_error(
                f"cannot read {source.path}: {suffix} files are not supported",
                self.locate("path"),
                help="netcli reads CSV, TSV, Parquet, JSON, Excel, .txt, IDX, .npy and .npz, "
                "plain or compressed, and folders of images or texts",
            )
        return True

    def _read_other(self, source: FileSource) -> Rows:
        file = str(path := source.path)
        if isinstance(source, MemorySource):
            if (named := source.content.named) is None:
                return self._read_array(source.content.array, file)
            return self._read_archive(tuple(named), lambda used: {x: named[x] for x in used}, file)
        if is_image_source(path):
            return self._read_images(path, None, source.labels)
        if suffix_of(path) != ".npz":
            return self._read_array(read_array(path, self.locate("path")), file)
        content = read_bytes(path, self.locate("path"))
        parse = partial(parse_archive, content, file=file)
        return self._read_archive(archive_names(content, file), parse, file)

    def _read_images(self, path: Path, masks: Path | None, labels: dict[str, str] | None) -> Rows:
        selector = self.selector
        selector.check_folder(str(path), (MASK_HEADER if masks else IMAGE_HEADER)[1])
        if masks and selector.trained and not selector.predicts_masks:
            message = "these targets are masks, but those of the training data were not"
            raise input_error(message, Place(str(masks)))
        if selector.predicts_masks and not masks:
            if not selector.needs_target:
                return without_masks(folder_rows(path, needs_classes=False))
            path, masks = folders_to_score(path)
        if masks:
            return mask_rows(path, masks, selector.labels if labels is None else labels)
        if classes := selector.classes:
            path = labelled_folder(path, classes)
        return folder_rows(path, selector.needs_target)

    def _read_pair(self, source: PairSource) -> Rows:
        if (path := self.root / source.inputs).is_dir():
            masks = source.targets if self.selector.reads_targets else None
            return self._read_images(path, masks and self.root / masks, source.labels)
        inputs = read_array(path, self.locate("inputs"))
        if source.targets is None or not self.selector.reads_targets:
            return paired_rows(inputs, None, str(path), str(path))
        targets = read_array(other := self.root / source.targets, self.locate("targets"))
        return paired_rows(inputs, targets, str(path), str(other))

    def _read_archive(self, names: tuple[str, ...], read: ArraysByName, file: str) -> Rows:
        if layout := self.selector.select_arrays(file, names):
            return archive_rows(read([names[position] for position in layout.used]), layout, file)
        if MAIN_INPUT not in names:
            raise input_error(
                f"this .npz needs an array named `x`, but holds {listed(map(quoted, names))}",
                Place(file),
                help="save it with `numpy.savez(file, x=inputs, y=targets)`",
            )
        wanted = {MAIN_INPUT, ARRAY_TARGET} if self.selector.reads_targets else {MAIN_INPUT}
        found = read(wanted & set(names))
        rows = paired_rows(found[MAIN_INPUT], found.get(ARRAY_TARGET), file, file)
        unused = [quoted(name) for name in names if name not in found]
        if not unused or not self.selector.is_training:
            return rows
        return rows.with_decisions(
            f"only `x` and `y` are read, not {listed(unused)}; to make every other array an input, "
            "write `target: y`"
        )

    def _read_array(self, array: np.ndarray, file: str) -> Rows:
        if self.selector.reads_whole(array.shape):
            return paired_rows(array, None, file, file)
        if array.ndim != 2:
            raise input_error(
                f"an array of shape {array.shape} has no columns to choose from",
                Place(file),
                help="give the targets a file of their own: `{inputs: FILE, targets: FILE}`; "
                + NO_TARGET_HINT,
            )
        matrix = checked_inputs(array, file)
        return matrix_rows(matrix, self.selector.select_columns(file, None, matrix.shape[1]), file)

    def _relabelled(self, rows: Rows, own_labels: dict[str, str] | None) -> Rows:
        """Rename the targets' values, also where a window reads their past as an input."""
        labels = self.selector.labels if own_labels is None else own_labels
        written = [
            x for values in rows.targets.values() if isinstance(values, list) for x in values
        ]
        renamed = {x.name: x.renamed(labels).with_missing(self.selector.missing) for x in written}
        inputs, targets = (
            {
                name: [renamed.get(x.name, x) for x in values]
                if isinstance(values, list)
                else values
                for name, values in side.items()
            }
            for side in (rows.inputs, rows.targets)
        )
        # Inherited labels were written for another file, so they need not all occur here.
        rows = rows.with_warnings(*_unused_label_warnings(written, own_labels or {}))
        return self.selector.clean(replace(rows, inputs=inputs, targets=targets, labels=labels))


def folder_rows(path: Path, needs_classes: bool) -> Rows:
    """Return a row for each image, as in a table with the columns `path` and `class`."""
    paths, classes, warnings, decisions = read_folder(path, needs_classes)
    targets: dict[str, tuple[int, ...]] = {classes.name: (1,)} if needs_classes else {}
    header = (paths.name, classes.name)
    return Rows(
        file=str(path),
        lines=paths.lines,
        inputs={MAIN_INPUT: [paths]},
        targets={name: [classes] for name in targets},
        digest=lambda: digest_files(path if path.is_dir() else path.parent, paths.texts()),
        layout=Layout(header=header, width=2, inputs={MAIN_INPUT: (0,)}, targets=targets, ids=(0,)),
        ids=[paths],
        decisions=tuple(decisions),
    ).with_warnings(*warnings)


def holds_masks(rows: Rows) -> bool:
    firsts = (values[0] for values in rows.targets.values() if isinstance(values, list))
    return any(isinstance(column.cells, MaskCells) for column in firsts)


def listed_images(source: FileSource) -> Iterator[Path]:
    """Yield a folder's images, or those in any cell of a table, as far as it can be read."""
    with suppress(InputError):
        is_joined = is_joined_source(source.path)
        if source.path.is_dir() and not is_joined:
            yield from (source.path / name for name in list_folder(source.path).images)
        elif is_joined or source.path.is_file():
            options = TableOptions(
                source.separator,
                False,
                source.skip,
                sheet=source.sheet,
                encoding=source.encoding,
                footer=0,
                quote=source.quote,
                allows_one_column=True,
            )
            opened = open_table(source.path, options)
            for block in opened.read(range(opened.width), range(opened.width)):
                for position in block.cells:
                    texts, _ = block.column(position, "", "").factorize()
                    yield from image_paths(str(source.path), list(filter(is_image_name, texts)))


def _unused_label_warnings(targets: Sequence[Column], labels: Mapping[str, str]) -> Iterator[str]:
    if not labels or not targets:
        return
    names = listed((quoted(target.name) for target in targets), "or")
    written = {text for target in targets for text in target.factorize()[0]}
    found = set(map(canonical, written))
    for old in labels:
        if canonical(old.strip()) not in found:
            values = sort_labels(written - {""})
            hint = did_you_mean(old, values) or f"it has {listed(map(quoted, values), most=5)}"
            yield f"`labels` renames {quoted(old)}, which {names} does not have; {hint}"
