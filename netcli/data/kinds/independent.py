"""Rows that stand alone, each of which is one sample: tables, images and arrays."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.data.checks import check_training
from netcli.data.dataset import Chunk, Field, Split, position_dtype
from netcli.data.dates import blocks_with_formats
from netcli.data.fitting import Fitter
from netcli.data.layout import MAIN_INPUT, Layout
from netcli.data.memory import blocks
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows, about_file
from netcli.data.schema import Schema, infer_schema
from netcli.data.series import with_time_format
from netcli.data.shift import ShiftMonitor
from netcli.data.sources.config_selector import ConfigSelector, named_columns
from netcli.data.sources.reading import SourceReader
from netcli.data.sources.stored_selector import StoredSelector
from netcli.data.split_record import Parts
from netcli.data.summary import Line, describe_roles
from netcli.data.tasks import with_positive
from netcli.data.weights import row_weights
from netcli.encoders import ImageInput, Input, Target
from netcli.encoders.encoder import InvalidCellError
from netcli.encoders.inputs.base import take_rows
from netcli.errors import InputError, Locate, Place, counted, input_error, listed, quoted
from netcli.readers.folders import IMAGE_HEADER, is_image_source
from netcli.readers.masks import MASK_HEADER
from netcli.readers.places import JoinedName, listed_lines
from netcli.readers.table import Allocate
from netcli.spec.data import DataSpec
from netcli.spec.sources import Source
from netcli.system.mapped import release

# A chunk to predict has at most so many rows, and so many inputs and outputs in all.
MAX_CHUNK_ROWS, MAX_CHUNK_VALUES = 32_768, 2**22


class IndependentRows:
    """The plainest kind of data. The others override the steps in which they differ."""

    is_ordered = False  # whether the last rows are the ones to hold out
    samples_are_rows = True  # so that a split can be encoded without the other rows
    run = 1  # how many consecutive rows must be equal to be a copy

    def accepts(self, data: DataSpec) -> bool:
        return True

    def suits(self, rows: Rows, schema: Schema) -> bool:
        return True

    def was_fitted(self, preprocessor: Preprocessor) -> bool:
        return True

    def read_training(self, reader: SourceReader, data: DataSpec) -> Rows:
        return reader.read()

    def read_new(self, reader: SourceReader, preprocessor: Preprocessor) -> Rows:
        return with_trained_names(reader.read(), preprocessor, reader.selector.reads_targets)

    def infer_schema(self, rows: Rows, data: DataSpec, locate: Locate) -> Schema:
        return infer_schema(rows, data, locate)

    def prepare(self, rows: Rows, targets: Sequence[Target], trained: Preprocessor | None) -> Rows:
        """Return the rows that are split and encoded. `trained` is given for another source."""
        is_labelled = np.ones(len(rows), bool)
        for target in targets:
            is_labelled &= target.is_present(rows.targets[target.name], rows.file)
        if not is_labelled.any():
            raise input_error("no row has a value for every target", Place(rows.file))
        if len(lines := rows.lines[~is_labelled]):
            where = f" (line {listed_lines(rows.file, lines)})" if lines.any() else ""
            lack = "no target" if len(rows.targets) == 1 else "a target missing"
            warning = f"left out {counted(len(lines), 'row')} with {lack}{where}"
            rows = rows.take(np.flatnonzero(is_labelled)).with_warnings(warning)
        return with_time_format(rows)

    def fit(self, fitter: Fitter) -> tuple[Preprocessor, list[str]]:
        """Return the preprocessor, and warnings about the data that it was fitted to."""
        targets = list(map(fitter.fit_target, fitter.schema.targets))
        return self.assemble(fitter, fitter.fit_inputs(), targets)

    def assemble(
        self, fitter: Fitter, inputs: dict[str, Input], targets: Sequence[Target]
    ) -> tuple[Preprocessor, list[str]]:
        rows, data, schema = fitter.rows, fitter.data, fitter.schema
        preprocessor = Preprocessor(
            inputs=inputs,
            targets=with_positive(targets, data.positive, fitter.locate("positive")),
            layout=rows.layout or _table_layout_for_arrays(fitter, inputs[MAIN_INPUT].row_shape),
            missing=schema.missing,
            labels=rows.labels,
            cleanings=schema.cleanings,
        )
        checks = check_training(rows, fitter.training, preprocessor, schema, data)
        return preprocessor, [text for _, text in sorted(fitter.warnings.items())] + checks

    def make_splits(
        self, rows: Rows, preprocessor: Preprocessor, parts: Parts, allocate: Allocate
    ) -> tuple[dict[str, Split], list[str]]:
        """Encode the rows, and return the samples of each of `parts`, with any warnings."""
        inputs = {
            name: Field(x) for name, x in preprocessor.transform_inputs(rows, allocate).items()
        }
        targets = {x.name: Field(_encode_target(x, rows, allocate)) for x in preprocessor.targets}
        whole = Split(inputs, targets, np.zeros(0, position_dtype(len(rows))))
        return {name: whole.only(part) for name, part in parts.items()}, []

    def target_rows(self, split: Split, part: np.ndarray, preprocessor: Preprocessor) -> np.ndarray:
        """Return the row that each sample predicts. `split` was made of the rows in `part`."""
        return split.positions

    def sample_weights(
        self, rows: Rows, training: np.ndarray, preprocessor: Preprocessor
    ) -> np.ndarray:
        return row_weights(rows.keys["weight"], training)

    def describe_size(self, rows: Rows, preprocessor: Preprocessor) -> str:
        return counted(len(rows), "row")

    def summarise(self, rows: Rows, preprocessor: Preprocessor) -> Iterator[Line]:
        return describe_roles(rows, preprocessor)

    def is_consistent(self, preprocessor: Preprocessor, data: DataSpec) -> bool:
        """Whether what this kind stores agrees with the rest, and with the config."""
        return not data.window and all(x.kind != "tokens" for x in preprocessor.inputs.values())

    def chunks(self, source: Source, preprocessor: Preprocessor, history: bool) -> Iterator[Chunk]:
        """Yield the rows to predict, in order. The last chunk has the warnings about them all."""
        width = sum(math.prod(each.row_shape) for each in preprocessor.inputs.values())
        width += sum(
            math.prod(x.row_shape) * max(len(x.class_names), 1) for x in preprocessor.targets
        )
        size = max(1, min(MAX_CHUNK_ROWS, MAX_CHUNK_VALUES // max(width, 1)))
        monitor, notes, chunk = ShiftMonitor(preprocessor.profiles), dict[str, None](), None
        reader = SourceReader(source, StoredSelector(preprocessor, False))
        for block, fitted in blocks_with_formats(reader.read_blocks, preprocessor):
            block = with_trained_names(block, preprocessor, reads_targets=False)
            notes |= dict.fromkeys(block.warnings)
            monitor.totals.add(block.cell_warnings)
            for start in range(0, len(block), size):
                rows = block.take(slice(start, start + size)) if len(block) > size else block
                with without_config_hints():
                    encoded = fitted.transform_inputs(rows)
                monitor.add(fitted, rows, encoded)
                if chunk:
                    yield chunk
                inputs = {name: Field(x) for name, x in encoded.items()}
                split = Split(inputs, {}, np.arange(len(rows), dtype=np.int32))
                chunk = Chunk(split, {column.name: column.texts() for column in rows.ids}, [])
        assert chunk
        warnings = [*notes, *about_file(block.file, monitor.lines())]
        yield replace(chunk, warnings=warnings, decisions=block.decisions)


def _encode_target(target: Target, rows: Rows, allocate: Allocate) -> np.ndarray:
    """Encode a block of rows at a time, since masks may not fit in memory."""
    cells, encoded = rows.targets[target.name], None
    for block in blocks(len(rows), math.prod(target.stored_shape)):
        values = target.transform(take_rows(cells, block), rows.file)
        target.require_shape(values.shape[1:], rows.file)
        if len(values) == len(rows):
            return values
        if encoded is None:
            encoded = allocate((len(rows), *values.shape[1:]), values.dtype.type)
        encoded[block] = values
        release(encoded)
    assert encoded is not None
    return encoded


def with_trained_names(rows: Rows, preprocessor: Preprocessor, reads_targets: bool) -> Rows:
    """Give the inputs and targets their trained names, which a folder or two arrays lack."""
    names = [target.name for target in preprocessor.targets] if reads_targets else []
    header = rows.layout.header if rows.layout else None
    is_listing = header in (IMAGE_HEADER, MASK_HEADER) and not isinstance(rows.file, JoinedName)
    if is_listing and is_image_source(Path(rows.file)):
        if [type(fitted) for fitted in preprocessor.inputs.values()] != [ImageInput]:
            raise input_error(
                "these rows are images alone, but the training data were not",
                Place(rows.file),
                help="give a file in the training data's form",
            )
        rows = replace(
            rows, inputs=dict(zip(preprocessor.inputs, rows.inputs.values(), strict=True))
        )
    if list(rows.inputs) != list(preprocessor.inputs) or len(rows.targets) < len(names):
        raise input_error(
            f"these rows have one input{' and one target' if names else ''}, but the training "
            f"data had {listed(map(quoted, [*preprocessor.inputs, *names]))}",
            Place(rows.file),
            help="give them in the training data's form",
        )
    return replace(rows, targets=dict(zip(names, rows.targets.values(), strict=False)))


@contextmanager
def without_config_hints() -> Iterator[None]:
    """Rows to predict come with no config, so the hint for an invalid cell must not name one."""
    try:
        yield
    except InvalidCellError as error:
        hint = "correct the cell, or empty it if its value is unknown"
        raise InputError(*(replace(problem, help=hint) for problem in error.problems)) from None


def _table_layout_for_arrays(fitter: Fitter, shape: tuple[int, ...]) -> Layout | None:
    """Arrays need no `target`, but a position says where it is in tables scored beside them."""
    rows, data = fitter.rows, fitter.data
    for (key, *_), column in named_columns(data).items():
        if key != "target" or isinstance(column, str) or not rows.targets:
            raise input_error(
                f"`{key}` chooses among a table's columns, but {rows.file} gives arrays",
                fitter.locate(key),
                help=f"remove `{key}`",
            )
    if not data.targets:
        return None
    width = math.prod(shape) + len(data.targets)
    return ConfigSelector(data, fitter.locate, True).select_columns(rows.file, None, width)
