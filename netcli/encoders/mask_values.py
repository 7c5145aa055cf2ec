"""Which of the values in some masks are classes, which are to be ignored, and which are blur."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from netcli.errors import Place, input_error
from netcli.readers.masks import COLOUR, WHITE, MaskSummary, channels_of

VOID = 255  # by convention, among small class indices
MAX_SMALL_INDEX = 32  # or more, if there are more classes
MAX_CLASSES = 256
MIN_BLURRED_VALUES = 3
MIN_INTERIOR = 0.1  # of the pixels of a value that fills regions, and not just their edges
MIN_LOSSY_FRACTION = 1e-4  # of all pixels, for a class in JPEG files
NOISE = 40  # how far JPEG moves a channel, away from an edge
MIN_NEAR_FRACTION = 0.5  # of blurred masks' pixels, which have almost a class's value


class MaskValues(NamedTuple):
    classes: list[int]  # their values, in order
    ignored: list[int]
    indices: dict[int, int]  # each value's index, if all the masks share a palette
    is_blurred: bool


def find_values(
    masks: Sequence[MaskSummary], missing: Collection[int] | None, folder: str
) -> MaskValues:
    """`missing` holds the values or palette indices to ignore, if the config gives any."""
    fractions, interior = defaultdict[int, float](float), defaultdict[int, float](float)
    for mask in masks:
        columns = mask.values.tolist(), mask.fractions.tolist(), mask.interior.tolist()
        for value, own, inside in zip(*columns, strict=True):
            fractions[value] += own / len(masks)
            interior[value] += inside / len(masks)
    solid = [x for x in fractions if interior[x] >= MIN_INTERIOR * fractions[x]]
    is_lossy = any(mask.is_lossy for mask in masks)
    indices = {} if is_lossy else _shared_palette(masks)
    values = sorted(fractions, key=lambda value: indices.get(value, value))
    edges = [x for x in set(values) - set(solid) if not _is_small(indices.get(x, x), 0)]
    is_blurred = is_lossy or (not indices and len(edges) >= max(MIN_BLURRED_VALUES, len(solid)))
    if is_blurred:
        values = _peaks(fractions, sorted(solid, key=lambda x: -interior[x]), is_lossy, folder)
    elif values == [0, 1, WHITE] and not any({1, WHITE} <= {*x.values.tolist()} for x in masks):
        values = [0, WHITE] if missing is None and _is_mixed(masks) else values
    if len(values) > MAX_CLASSES:
        raise _not_classes_error(len(fractions), folder)
    numbers = [indices.get(value, value) for value in values]
    if missing is None:
        others = [number for number in numbers if number != VOID and number >= 0]
        has_void = len(others) > 1 and _is_small(max(others), len(others))
        missing = [*(x for x in numbers if x < 0), *[VOID] * has_void]
    ignored = [x for x in values if indices.get(x, x) in missing or (x >= COLOUR and x in missing)]
    classes = [value for value in values if value not in ignored]
    unseen = [x for x in missing if x not in numbers and x not in values]
    return MaskValues(classes, [*ignored, *unseen], indices, is_blurred)


def nearest(values: np.ndarray, choices: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the choice nearest in colour to each value, and their distance."""
    colours, best = channels_of(values), np.zeros(len(values), np.intp)
    least = np.full(len(values), np.inf)
    for at, choice in enumerate(channels_of(np.array(choices))):
        distance = np.sqrt(np.square(colours - choice).mean(-1))
        best[distance < least], least = at, np.minimum(distance, least)
    return best, least


def _is_small(index: int, count: int) -> bool:
    return index < max(MAX_SMALL_INDEX, 2 * count)


def _is_mixed(masks: Sequence[MaskSummary]) -> bool:
    """Whether some masks were saved as 0 and 255, rather than being wholly or partly void."""
    return any(mask.values.tolist() == [0, WHITE] for mask in masks)


def _shared_palette(masks: Sequence[MaskSummary]) -> dict[int, int]:
    """Return each value's index, if all the masks agree on one and it means more than a shade."""
    pairs = {pair for mask in masks for pair in mask.indices.items()}
    indices = dict(pairs)
    is_shared = all(x.indices for x in masks) and len(pairs) == len(indices) == len(
        {*indices.values()}
    )
    return indices if is_shared and max(indices) >= COLOUR else {}


def _peaks(fractions: dict[int, float], solid: list[int], is_lossy: bool, folder: str) -> list[int]:
    """Return the values that compression or antialiasing has blurred into all the others."""
    values, weights = np.array(list(fractions)), np.array(list(fractions.values()))
    peaks = solid[:1] or [int(values[weights.argmax()])]
    for value in solid[1:]:
        is_apart = nearest(np.array([value]), peaks)[1][0] > NOISE / 2
        if not is_lossy or (is_apart and fractions[value] >= MIN_LOSSY_FRACTION):
            peaks.append(value)
        if len(peaks) > MAX_CLASSES:
            raise _not_classes_error(len(values), folder)
    if len(peaks) == 1:  # thin lines have no interior
        distances = nearest(values, peaks)[1]
        if distances.max() <= NOISE:
            raise input_error(
                "these masks' values are too close together to tell apart after JPEG compression",
                Place(folder),
                help="save masks as PNG, from their originals",
            )
        peaks.append(int(values[distances.argmax()]))
    if weights[nearest(values, peaks)[1] <= NOISE / 8].sum() < MIN_NEAR_FRACTION:
        raise _not_classes_error(len(values), folder)
    extremes = [0, WHITE]
    snapped, distances = nearest(np.array(peaks), extremes)
    pairs = zip(peaks, snapped, distances, strict=True)
    return sorted({extremes[at] if is_lossy and far <= NOISE / 2 else x for x, at, far in pairs})


def _not_classes_error(count: int, folder: str) -> Exception:
    return input_error(
        f"these masks hold {count:,} different values, which do not look like classes",
        Place(folder),
        help="give each class one value or colour, and save masks as PNG; to predict a number for "
        "each pixel, use arrays",
    )
