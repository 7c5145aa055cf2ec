"""Runs an ONNX graph with NumPy alone. Exported Python files hold a copy of this module."""

import itertools
import math
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np


def run(block: Any, inputs: Sequence[Any], outer: Mapping[int, Any]) -> list[Any]:
    """Run `block` and return its outputs. It may also read the values in `outer`."""
    own, steps, outputs = block
    values: Any = ChainMap(dict(zip(own, inputs, strict=True)), outer)  # type: ignore[arg-type]
    last_reader = {value: at for at, step in enumerate(steps) for value in _reads(step)}
    for at, (name, read, written, settings) in enumerate(steps):
        operands = [values[value] for value in read]
        with np.errstate(all="ignore"):
            if name == "Scan":
                results = _scan(operands, values, **settings)
            else:
                results = [np.asarray(OPERATORS[name](*operands, **settings))]
        values.update(zip(written, results, strict=True))
        for value in read:
            if last_reader[value] == at:
                values.maps[0].pop(value, None)
    return [values[value] for value in outputs]


def _reads(step: Any) -> list[int]:
    name, read, _, settings = step
    inner = settings["body"][1] if name == "Scan" else []
    return [*read, *(value for each in inner for value in _reads(each))]


def _scan(
    operands: list[Any], outer: Any, body: Any, num_scan_inputs: int, **directions: Any
) -> Any:
    carries, arrays = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    direction, iterations = -1 if directions["scan_input_directions"][0] else 1, []
    for slices in zip(*(x[::direction] for x in arrays), strict=True):
        results = run(body, [*carries, *slices], outer)
        carries = results[: len(carries)]
        iterations.append(results[len(carries) :])
    return [*carries, *map(np.stack, zip(*iterations[::direction], strict=True))]


def _taps(x: Any, kernel_shape: Any, strides: Any, dilations: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each kernel position, and the slice of channels-last `x` that it multiplies."""
    for tap in itertools.product(*map(range, kernel_shape)):
        axes = zip(tap, kernel_shape, strides, dilations, x.shape[1:], strict=False)
        patch = [slice(i * gap, n - (size - 1 - i) * gap, step) for i, size, step, gap, n in axes]
        yield (..., *tap), x[(slice(None), *patch)]


def _pad_channels_last(x: Any, pads: list[int], fill: float = 0) -> Any:
    """Move the channels last, and pad the spatial axes."""
    widths = [(0, 0), *zip(pads, pads[x.ndim - 2 :], strict=False), (0, 0)]
    return np.pad(np.moveaxis(x, 1, -1), widths, constant_values=fill)


def _grouped_matmul(x: Any, matrices: Any) -> Any:
    """Multiply each group of the channels of `x` by its own matrix."""
    rows = x.reshape(-1, *matrices.shape[:2]).swapaxes(0, 1)
    products = rows @ np.ascontiguousarray(matrices)
    return products.swapaxes(0, 1).reshape(*x.shape[:-1], len(matrices) * matrices.shape[2])


def _conv(x: Any, kernel: Any, group: int, pads: list[int], **window: Any) -> Any:
    kernel = kernel.reshape(group, -1, *kernel.shape[1:]).swapaxes(1, 2)
    total: Any = sum(
        _grouped_matmul(patch, kernel[tap])
        for tap, patch in _taps(_pad_channels_last(x, pads), **window)
    )
    return np.moveaxis(total, -1, 1)


def _conv_transpose(
    x: Any, kernel: Any, group: int, pads: list[int], output_padding: list[int], **window: Any
) -> Any:
    counts, sizes = np.array(x.shape[2:]), np.array(kernel.shape[2:])
    lengths = (counts - 1) * window["strides"] + (sizes - 1) * window["dilations"] + 1
    image = np.zeros((len(x), *(lengths + output_padding), group * kernel.shape[1]), x.dtype)
    kernel = kernel.reshape(group, -1, *kernel.shape[1:])
    for tap, patch in _taps(image, **window):
        patch += _grouped_matmul(np.moveaxis(x, 1, -1), kernel[tap])
    ends = np.array(image.shape[1:-1]) - pads[len(counts) :]
    return np.moveaxis(image[(slice(None), *map(slice, pads, ends))], -1, 1)


def _pool_windows(combine: np.ufunc, fill: float, x: Any, pads: list[int], **window: Any) -> Any:
    cells = [patch for _, patch in _taps(_pad_channels_last(x, pads, fill), **window)]
    return np.moveaxis(combine.reduce(cells), -1, 1)


def _average_pool(x: Any, **window: Any) -> Any:
    return _pool_windows(np.add, 0, x, **window) / _pool_windows(
        np.add, 0, np.ones_like(x[:1, :1]), **window
    )


def _slice(x: Any, starts: Any, ends: Any, axes: Any, steps: Any) -> Any:
    parts = dict(zip(axes.tolist(), map(slice, starts, ends, steps), strict=True))
    return x[tuple(parts.get(axis, slice(None)) for axis in range(x.ndim))]


def _gather(x: Any, indices: Any, axis: int, refusal: str = "") -> Any:
    if indices.size and indices.max() >= x.shape[axis]:
        raise ValueError(refusal or f"an index lies outside an axis of length {x.shape[axis]}")
    return np.take(x, indices, axis)


def _scatter(x: Any, indices: Any, updates: Any, axis: int, reduction: str) -> Any:
    places, result = list(np.indices(indices.shape, sparse=True)), x.copy()
    places[axis] = indices
    (np.add if reduction == "add" else np.maximum).at(result, tuple(places), updates)
    return result


def _log_softmax(x: Any, axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _reduction(combine: np.ufunc) -> Callable[..., Any]:
    return lambda x, axes: combine.reduce(x, tuple(axes), x.dtype, keepdims=True)


def _each(function: Callable[[Any], Any], x: Any, dtype: Any) -> Any:
    return np.array(list(map(function, x.ravel().tolist())), dtype).reshape(x.shape)


def _look_up(
    x: Any, values_int64s: Any, default_int64: int, keys_strings: Any = (), keys_int64s: Any = ()
) -> Any:
    table = dict(zip(keys_strings or keys_int64s, values_int64s, strict=True))
    return _each(lambda key: table.get(key, default_int64), x, np.int64)


def _split(x: Any, delimiter: str) -> Any:
    pieces = [text.split(delimiter) for text in x.ravel().tolist()]
    columns = np.array(list(itertools.zip_longest(*pieces, fillvalue="")), np.str_)
    return columns.T.reshape(*x.shape, -1)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in ("Abs", "Add", "Ceil", "Cos", "Cosh", "Equal")},
    **{name: getattr(np, name.lower()) for name in ("Exp", "Floor", "Greater", "Less", "Log")},
    **{name: getattr(np, name.lower()) for name in ("Round", "Sin", "Sinh", "Sqrt", "Tan", "Tanh")},
    **{"Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan, "IsNaN": np.isnan},
    **{"Sub": np.subtract, "Mul": np.multiply, "Pow": np.power, "Neg": np.negative},
    **{"Max": np.maximum, "Min": np.minimum, "Where": np.where, "MatMul": np.matmul},
    **{"GreaterOrEqual": np.greater_equal, "LessOrEqual": np.less_equal},
    **{"And": np.logical_and, "Or": np.logical_or, "Not": np.logical_not},
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else a // b,  # integers divide exactly here
    "Mod": lambda a, b, fmod: np.fmod(a, b) if fmod else a % b,
    "BitShift": lambda a, b, direction: a >> b,
    "BitwiseXor": np.bitwise_xor,
    "Erf": lambda x: _each(math.erf, x, x.dtype),
    "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "LeakyRelu": lambda x, alpha: np.where(x > 0, x, alpha * x),
    "Elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softmax": lambda x, axis: np.exp(_log_softmax(x, axis)),
    "LogSoftmax": _log_softmax,
    "Cast": lambda x, to: x.astype(to),
    "Identity": lambda x: x,
    "Shape": lambda x: np.array(x.shape, np.int64),
    "Range": lambda start, stop, step: np.arange(start, stop, step, dtype=np.int64),
    "Expand": lambda x, shape: np.broadcast_to(x, tuple(shape)),
    "Reshape": lambda x, shape, allowzero: x.reshape(tuple(shape)),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Concat": lambda *arrays, axis: np.concatenate(arrays, axis),
    "Slice": _slice,
    "Pad": lambda x, widths, fill: np.pad(x, widths.reshape(2, -1).T, constant_values=fill),
    "Gather": _gather,
    "GatherElements": np.take_along_axis,
    "ScatterElements": _scatter,
    "ReduceSum": _reduction(np.add),
    "ReduceProd": _reduction(np.multiply),
    "ReduceMax": _reduction(np.maximum),
    "ReduceMin": _reduction(np.minimum),
    "CumSum": lambda x, axis: np.cumsum(x, int(axis)),
    "TopK": lambda x, count, largest: np.argsort(x, kind="stable"),  # only ever a whole sort
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": lambda x, **window: _pool_windows(np.maximum, -np.inf, x, **window),
    "AveragePool": _average_pool,
    "LabelEncoder": _look_up,
    "StringConcat": np.char.add,
    "StringSplit": _split,
    "RegexFullMatch": lambda x, pattern: _each(lambda t: bool(re.fullmatch(pattern, t)), x, bool),
}
