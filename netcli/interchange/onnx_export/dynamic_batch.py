"""A listing for any number of rows, from a model whose graphs have fixed shapes.

Listings for three batch sizes have the same steps, and differ only in some numbers. Two of them fix
each such number as `slope * batch + offset`, and the third must bear that out.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from netcli.errors import InputError, input_error
from netcli.graph import Array
from netcli.interchange.onnx_export.graph import Listing, Step

# A size that equals one of the model's widths may merge two nodes. It then matches no other size.
PROBES = (101, 103, 107, 109, 113, 131, 137, 139, 149, 151)


def with_free_batch(build: Callable[[int], Listing]) -> Listing:
    """`build` gives the listing for a batch size. Its first input has the batch as first axis."""
    built: dict[int, Listing] = {}
    for size in PROBES:
        built[size] = build(size)
        alike = {each: x for each, x in built.items() if x.block == built[size].block}
        if len(alike) == 3:
            return _freed(alike)
    raise _tied("its steps change with the number of rows")


def _tied(cause: str) -> InputError:
    hint = "its formulas must treat each row alone, and an `onnx` file have a batch of 1 or of any"
    return input_error(f"this model cannot have a free batch dimension: {cause}", help=hint)


def _freed(listings: Mapping[int, Listing]) -> Listing:
    first = next(iter(listings.values()))
    arrays, types, steps = dict(first.arrays), list(first.types), list[Step]()

    def fixed(array: Array) -> int:
        types.append((array.dtype, array.ndim))
        arrays[len(types) - 1] = array
        return len(types) - 1

    def computed(operator: str, inputs: list[int], ndim: int, **settings: int) -> int:
        types.append((np.dtype(np.int64), ndim))
        steps.append(Step(operator, inputs, [len(types) - 1], settings))
        return len(types) - 1

    lengths = computed("Shape", first.block.inputs[:1], 1)
    batch = computed("Gather", [lengths, fixed(np.array(0, np.int64))], 0, axis=0)
    for value, array in first.arrays.items():
        seen = {size: listing.arrays[value] for size, listing in listings.items()}
        if all(_is_same(array, other) for other in seen.values()):
            continue
        slope, offset = _line(seen)
        del arrays[value]
        product = computed("Mul", [batch, fixed(slope)], array.ndim)
        if array.dtype == np.int64:
            steps.append(Step("Add", [product, fixed(offset)], [value], {}))
        else:
            total = computed("Add", [product, fixed(offset)], array.ndim)
            steps.append(Step("Cast", [total], [value], {"to": array.dtype.name}))
    block = first.block._replace(steps=steps + first.block.steps)
    return replace(first, block=block, arrays=arrays, types=types)


def _is_same(a: Array, b: Array) -> bool:
    return a is b or (a.shape == b.shape and a.tobytes() == b.tobytes())


def _line(seen: Mapping[int, Array]) -> tuple[Array, Array]:
    """The whole slope and offset that give every one of these arrays from its batch size."""
    if len({array.shape for array in seen.values()}) == 1:
        with np.errstate(invalid="ignore"):
            (size, a), (other, b), _ = ((n, x.astype(np.int64)) for n, x in seen.items())
        slope = np.asarray((b - a) // (other - size))
        offset = np.asarray(a - slope * size)
        if all(np.array_equal(slope * n + offset, array) for n, array in seen.items()):
            return slope, offset
    raise _tied("one of its constants does not grow evenly with the number of rows")
