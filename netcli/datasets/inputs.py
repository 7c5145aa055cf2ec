"""The inputs of any source but a text: each column by column, or as one tensor."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.columns import categories, words
from netcli.datasets.columns.choosing import choose_specs, given_specs
from netcli.datasets.encoding import (
    MAIN_INPUT,
    CategoryColumn,
    CategoryInput,
    ColumnEncoding,
    ColumnsInput,
    Encoding,
    Input,
    SequenceInput,
    TensorInput,
)
from netcli.datasets.features import encode_features, fit_features
from netcli.datasets.images.fitting import (
    encode_images,
    encode_pixels,
    fit_image,
    looks_like_images,
)
from netcli.datasets.images.stored import ImageInput
from netcli.datasets.reading.layout import Locate, column_name
from netcli.datasets.reading.rows import Cells, Rows
from netcli.datasets.tensors import BYTE_DIVISOR, as_tensor, natural_shape, reshape_rows
from netcli.errors import Place, counted, input_error, listed
from netcli.spec.columns import CategorySpec, ColumnSpec, TextSpec
from netcli.spec.data import DataSpec, InputGroup
from netcli.spec.images import Moments


def fit_inputs(
    rows: Rows, training: np.ndarray, data: DataSpec, locate: Locate
) -> dict[str, Input]:
    """The encoding of each input, whose statistics come from the `training` rows alone."""
    if (data.shape or data.scale) and MAIN_INPUT not in rows.inputs:
        key = "shape" if data.shape else "scale"
        raise input_error(
            f"`{key}` is for the input `x`, but the inputs are {listed(map(quoted, rows.inputs))}",
            locate(key),
            help=f"give it to one, as in `inputs: {{NAME: {{columns: [...], {key}: ...}}}}`",
        )
    fitted = {name: _fit_input(name, rows, training, data, locate) for name in rows.inputs}
    if all(isinstance(each, TensorInput) for each in fitted.values()):
        _refuse_column_options(data, locate)
    return fitted


def encode_input(cells: Cells, fitted: Input, file: str) -> np.ndarray:
    """One encoded row for each row of `cells`; windows are cut from these later."""
    match cells, fitted:
        case _, TensorInput():
            tensor = as_tensor(cells)
            if fitted.dtype == "float32":
                tensor = tensor.astype(np.float32, copy=False)
            return reshape_rows(tensor, fitted.shape, file, Place(file))
        case list(columns), ColumnsInput():
            return encode_features(columns, fitted.columns)
        case list([column]), CategoryInput():
            indices = categories.indices(column, fitted.column)
            return np.where(indices < 0, fitted.vocabulary - 1, indices).astype(np.int32)
        case list([column]), SequenceInput():
            return words.encode_sequence(column, fitted)
        case list([column]), ImageInput():
            return encode_images(column, fitted)
        case np.ndarray(), ImageInput():
            return encode_pixels(cells, fitted, file)
    raise input_error(
        "these rows are an array, but the training data were a table, read column by column",
        Place(file),
        help="give them in the training data's form",
    )


def fitted_columns(rows: Rows, encoding: Encoding) -> list[tuple[Column, ColumnEncoding]]:
    """Each column that is encoded by itself, once, with its encoding."""
    pairs = {
        column.name: (column, fitted_column)
        for name, fitted in encoding.inputs.items()
        if isinstance(fitted, ColumnsInput | CategoryInput)
        for column, fitted_column in zip(rows.inputs[name], fitted.columns, strict=True)
    }
    return list(pairs.values())


def _fit_input(
    name: str, rows: Rows, training: np.ndarray, data: DataSpec, locate: Locate
) -> Input:
    cells = rows.inputs[name]
    keys: DataSpec | InputGroup
    if name == MAIN_INPUT and (data.shape or data.scale or name not in data.inputs):
        keys, locate_key = data, locate
    else:
        keys = data.inputs.get(name) or InputGroup(columns=(name,))
        locate_key = partial(locate, "inputs", name)
    if isinstance(cells, np.ndarray) or (keys.shape and not _has_images(cells, rows, data)):
        return _fit_tensor(cells, keys, rows.file, locate_key)
    specs = choose_specs(cells, rows, training, data)
    _require_room(cells, specs, data, locate)
    column, spec = cells[0], specs[0]
    if spec.type == "image":
        return fit_image(column, training, keys.shape, keys.scale, locate_key)
    if keys.scale:
        raise input_error(
            "`scale` divides a tensor, but this table's columns are standardised one by one",
            locate_key("scale"),
            help=f"add `shape: [{len(cells)}]` to read them as one tensor",
        )
    if isinstance(spec, TextSpec) and spec.tokens:
        return words.fit_sequence(column, training, spec.tokens, spec.length)
    return _fit_columns(name, cells, specs, rows, training, data)


def _has_images(columns: Sequence[Column], rows: Rows, data: DataSpec) -> bool:
    given = given_specs(rows, data)
    return any(
        given[column.name].type == "image"
        if column.name in given
        else len(column.words) and looks_like_images(column)
        for column in columns
    )


def _require_room(
    columns: Sequence[Column], specs: Sequence[ColumnSpec], data: DataSpec, locate: Locate
) -> None:
    """An image or a sequence has axes of its own, so nothing can lie beside it."""
    for column, spec in zip(columns, specs, strict=True):
        if spec.type != "image" and not (isinstance(spec, TextSpec) and spec.tokens):
            continue
        what, group = ("images", "image") if spec.type == "image" else ("token sequences", "text")
        subject = f"{quoted(column.name)} holds {what}"
        if data.window:
            hint = "leave it out with `ignore`"
            raise input_error(f"{subject}, which a window cannot", locate("window"), help=hint)
        if others := [quoted(other.name) for other in columns if other is not column]:
            name = column.name if column.name.isidentifier() else f'"{column.name}"'
            raise input_error(
                f"{subject}, so it cannot share an input with {listed(others, most=3)}",
                locate("inputs") or Place(column.file),
                help=f"give it its own with `inputs: {{{group}: [{name}]}}`, which the model reads "
                f"with `from: {group}`; or use it alone with `features: [{name}]`",
            )


def _refuse_column_options(data: DataSpec, locate: Locate) -> None:
    options = {
        "columns": [spec for spec in data.columns.values() if spec.type not in ("id", "date")],
        "numbers": data.numbers,
        "categories": data.categories,
    }
    for key in filter(options.get, options):
        raise input_error(
            f"`{key}` is for columns that are encoded one by one, but these rows are tensors",
            locate(key),
            help=f"remove `{key}`",
        )


def _fit_tensor(cells: Cells, keys: DataSpec | InputGroup, file: str, locate: Locate) -> Input:
    tensor = as_tensor(cells)
    is_bytes = tensor.dtype == np.uint8
    shape = keys.shape or natural_shape(tensor)
    reshape_rows(tensor, shape, file, locate("shape"))
    divisor = BYTE_DIVISOR if is_bytes and isinstance(cells, np.ndarray) else 1.0
    fitted = TensorInput(shape=shape, divisor=divisor, dtype="uint8" if is_bytes else "float32")
    if not isinstance(keys.scale, Moments):
        return fitted.model_copy(update={"divisor": keys.scale or divisor})
    _require_channels(keys.scale, shape, locate)
    return fitted.model_copy(update={"mean": keys.scale.mean, "std": keys.scale.std})


def _require_channels(moments: Moments, shape: tuple[int, ...], locate: Locate) -> None:
    channels = shape[-1] if shape else 1
    for key, values in moments:
        if len(values) not in (1, channels):
            raise input_error(
                f"`{key}` has {len(values)} values, but rows of shape {list(shape)} have "
                f"{counted(channels, 'channel')}",
                locate("scale", key),
                help="give one number, or one for each channel",
            )


def _fit_columns(
    name: str,
    columns: Sequence[Column],
    specs: Sequence[ColumnSpec],
    rows: Rows,
    training: np.ndarray,
    data: DataSpec,
) -> Input:
    steps = (data.window.length,) if data.window else ()
    ahead = {column_name(rows.layout.header, at) for at in rows.layout.known} if rows.layout else ()
    known = tuple(index for index, column in enumerate(columns) if column.name in ahead)
    fitted = fit_features(columns, specs, training, data)
    is_lone = len(columns) == 1 and not known and not (steps and name == MAIN_INPUT)
    # A lone category is the model's to embed, unless it has options of its own.
    has_no_options = specs[0] == CategorySpec(type="category")
    if is_lone and has_no_options and isinstance(fitted[0], CategoryColumn):
        return CategoryInput(column=fitted[0].model_copy(update={"units": 0}), shape=steps)
    return ColumnsInput(columns=fitted, steps=steps, known=known)
