"""Whether the parts of a stored encoding agree, as those of a fitted one always do."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from netcli.datasets.column import quoted
from netcli.datasets.encoding import (
    MAIN_INPUT,
    CategoryColumn,
    CategoryInput,
    ClassTarget,
    ColumnEncoding,
    ColumnsInput,
    DateColumn,
    Encoding,
    Input,
    Layout,
    NumberColumn,
    NumberTarget,
    QuantileScaling,
    SequenceInput,
    Target,
    TensorInput,
    TextEncoding,
    TokensInput,
    Window,
)
from netcli.datasets.images.fitting import LONGEST_SIDE
from netcli.datasets.images.stored import CHANNELS, MAX_PIXELS, ImageInput
from netcli.datasets.reading.layout import column_name
from netcli.datasets.texts import DEFAULT_CONTEXT, TEXT_TARGET
from netcli.datasets.tokens import UNKNOWN
from netcli.spec.data import DataSpec, InputGroup

MAX_ROW_VALUES = 2**31
MAX_STEPS = 2**24  # in a context or a window: far more than any run could train on
MAX_UNUSED_COLUMNS = 2**20  # without a header, nothing else bounds a layout's width


def contradictions(encoding: Encoding, data: DataSpec) -> Iterator[str]:
    """Each as a clause. Take only the first: later checks rely on the earlier ones."""
    if not encoding.inputs:
        yield "it has no inputs"
    for name, fitted in encoding.inputs.items():
        for column in fitted.columns if isinstance(fitted, ColumnsInput | CategoryInput) else ():
            if not _is_sound_column(column):
                yield f"the encoder of the column {quoted(column.name)} is inconsistent"
        if not (_is_sound_input(fitted, encoding, data) and _fits_in_a_row(fitted.shape)):
            yield f"the encoder of the input {quoted(name)} is inconsistent"
    for target in encoding.targets:
        if not (_is_sound_target(target) and _fits_in_a_row(target.shape)):
            yield f"the encoder of the target {quoted(target.name)} is inconsistent"
    if not _are_distinct([target.name for target in encoding.targets]):
        yield "two targets have one name"
    if encoding.text and not _is_sound_text(encoding.text, encoding, data):
        yield "its context or its vocabulary is inconsistent"
    if not _is_sound_window(encoding.window, encoding, data):
        yield "its window is inconsistent"
    if encoding.layout and not _is_sound_layout(encoding.layout, encoding):
        yield "its layout of columns differs from its encoders'"


def _is_sound_column(column: ColumnEncoding) -> bool:
    match column:
        case NumberColumn(scaling=QuantileScaling(knots=knots, scores=scores)) if not (
            0 < len(knots) == len(scores) and _rises(knots)
        ):
            return False
        case NumberColumn():
            return len(column.edges) != 1 and _rises(column.edges)
        case CategoryColumn():
            return bool(column.categories) and _are_distinct(column.categories)
        case DateColumn():
            return bool(column.format) and _is_sound_column(column.trend)
    return True


def _is_sound_input(fitted: Input, encoding: Encoding, data: DataSpec) -> bool:
    steps = (encoding.window.length,) if encoding.window else ()
    match fitted:
        case ColumnsInput():
            known = range(len(fitted.columns) if steps else 0)
            return fitted.steps == steps and all(index in known for index in fitted.known)
        case CategoryInput():
            return fitted.shape == steps
        case TokensInput():
            return encoding.text is not None
        case _ if steps:
            return False
        case SequenceInput():
            return UNKNOWN in fitted.meanings
        case TensorInput():
            return not (fitted.mean or fitted.std) or _has_moments(fitted)
        case ImageInput(shape=(height, width, channels)):
            sections: list[DataSpec | InputGroup] = [data, *data.inputs.values()]
            asked = [keys.shape[:2] for keys in sections if keys.shape]
            return (
                ((height, width) in asked or max(height, width) <= LONGEST_SIDE)
                and height > 0
                and height * width <= MAX_PIXELS
                and channels in CHANNELS
                and _has_moments(fitted)
            )


def _has_moments(fitted: TensorInput | ImageInput) -> bool:
    """One for all channels, or one each."""
    return {len(fitted.mean), len(fitted.std)} <= {1, *fitted.shape[-1:]}


def _is_sound_target(target: Target) -> bool:
    if isinstance(target, NumberTarget):
        return bool(target.shape)
    count = len(target.classes)
    if len(target.frequencies) != count or not _are_distinct(target.classes):
        return False
    if isinstance(target, ClassTarget):
        has_shape = not target.dense or target.shape == (count,)
        return has_shape and 0 <= target.positive < count
    return 1 not in target.frequencies


def _is_sound_text(text: TextEncoding, encoding: Encoding, data: DataSpec) -> bool:
    shape = (data.context or DEFAULT_CONTEXT,)
    match encoding.targets:
        case [ClassTarget(dense=False) as target]:
            return (
                (target.name, target.classes) == (TEXT_TARGET, text.vocabulary)
                and (text.context,) == target.shape == shape
                and text.context <= MAX_STEPS
                and encoding.inputs
                == {MAIN_INPUT: TokensInput(shape=shape, meanings=text.vocabulary)}
            )
    return False


def _is_sound_window(window: Window | None, encoding: Encoding, data: DataSpec) -> bool:
    if not (window and data.window):
        return not (window or data.window)
    horizons = data.window.horizon if encoding.targets else ()
    counts = (math.prod(t.shape) if t.kind == "number" else 1 for t in encoding.targets)
    return (
        (window.length, window.horizons) == (data.window.length, horizons)
        and window.reach <= MAX_STEPS
        and all(count == len(horizons) for count in counts)
        and all(t.shape == () for t in encoding.targets if t.kind == "classes")
        and encoding.layout is not None
        and list(encoding.layout.targets) == [target.name for target in encoding.targets]
    )


def _is_sound_layout(layout: Layout, encoding: Encoding) -> bool:
    used = layout.used
    if layout.header is None:
        has_width = layout.width <= len(used) + MAX_UNUSED_COLUMNS
    else:
        has_width = layout.width == len(layout.header)
    return (
        has_width
        and all(0 <= position < layout.width for position in (*used, *layout.known))
        and _are_distinct([column_name(layout.header, position) for position in used])
        and all(group and _are_distinct(group) for group in layout.targets.values())
        and len(layout.targets) >= len(encoding.targets)
        and list(layout.inputs) == list(encoding.inputs)
        and all(_reads(encoding.inputs[name], group) for name, group in layout.inputs.items())
    )


def _reads(fitted: Input, positions: Sequence[int]) -> bool:
    if not (positions and _are_distinct(positions)):
        return False
    count = len(fitted.columns) if isinstance(fitted, ColumnsInput) else 1
    return isinstance(fitted, TensorInput) or len(positions) == count


def _fits_in_a_row(shape: Sequence[int]) -> bool:
    return 0 < math.prod(shape) < MAX_ROW_VALUES


def _rises(values: Sequence[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


def _are_distinct(values: Sequence[object]) -> bool:
    return len(set(values)) == len(values)
