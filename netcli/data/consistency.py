"""Whether the parts of a stored preprocessor agree, as those of a fitted one always do."""

import math
from collections.abc import Iterator, Sequence

from netcli.data.kinds import kind_of
from netcli.data.layout import Layout
from netcli.data.preprocessor import Preprocessor
from netcli.encoders import ImageInput, Input
from netcli.encoders.inputs.image import MAX_DEFAULT_SIDE
from netcli.encoders.stored import are_distinct
from netcli.errors import quoted
from netcli.spec.data import DataSpec

MAX_ROW_VALUES = 2**31
MAX_UNUSED_COLUMNS = 2**20  # without a header, nothing else bounds a layout's width


def contradictions(preprocessor: Preprocessor, data: DataSpec) -> Iterator[str]:
    """Yield each as a clause. Take only the first: later checks rely on the earlier ones."""
    if not preprocessor.inputs:
        yield "it has no inputs"
    steps = (preprocessor.window.length,) if preprocessor.window else ()
    for name, fitted in preprocessor.inputs.items():
        for encoder in fitted.encoders:
            if not encoder.is_consistent():
                yield f"the encoder of the column {quoted(encoder.name)} is inconsistent"
        if not (
            fitted.is_consistent(steps)
            and _fits(fitted.feature_shape)
            and _has_size_asked(fitted, name, data)
        ):
            yield f"the encoder of the input {quoted(name)} is inconsistent"
    for target in preprocessor.targets:
        if not (target.is_consistent() and _fits(target.row_shape)):
            yield f"the encoder of the target {quoted(target.name)} is inconsistent"
    for name, profile in preprocessor.profiles.items():
        if not profile.is_consistent():
            yield f"the profile of the column {quoted(name)} is inconsistent"
    if not are_distinct([target.name for target in preprocessor.targets]):
        yield "two targets have one name"
    if not kind_of(preprocessor).is_consistent(preprocessor, data):
        yield "its window, its context or its vocabulary is inconsistent"
    if preprocessor.layout and not _suits(preprocessor.layout, preprocessor):
        yield "its layout of columns differs from its encoders'"


def _fits(shape: Sequence[int]) -> bool:
    return 0 < math.prod(shape) < MAX_ROW_VALUES


def _has_size_asked(fitted: Input, name: str, data: DataSpec) -> bool:
    """Whether images are no larger than by default, or else as large as the config says."""
    if not isinstance(fitted, ImageInput):
        return True
    size, asked = fitted.shape[:2], data.input_keys(name).shape or ()
    return max(size) <= MAX_DEFAULT_SIDE or size == asked[:2]


def _suits(layout: Layout, preprocessor: Preprocessor) -> bool:
    def reads(fitted: Input, group: Sequence[int]) -> bool:
        has_count = fitted.joins_columns or len(group) == max(len(fitted.encoders), 1)
        return bool(group) and are_distinct(group) and has_count

    used = layout.used
    if layout.header is None:
        has_width = layout.width <= len(used) + MAX_UNUSED_COLUMNS
    else:
        has_width = layout.width == len(layout.header)
    return (
        has_width
        and all(0 <= position < layout.width for position in (*used, *layout.known))
        and are_distinct(layout.names(used))
        and all(group and are_distinct(group) for group in layout.targets.values())
        and len(layout.targets) >= len(preprocessor.targets)
        and list(layout.inputs) == list(preprocessor.inputs)
        and all(reads(preprocessor.inputs[name], group) for name, group in layout.inputs.items())
    )
