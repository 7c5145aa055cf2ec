"""Each op in PyTorch's terms, under netcli's name and with netcli's arguments."""

import functools
import math

import numpy as np
import torch
from torch.nn import functional


def tensor(x):
    """Convert to a tensor, keeping Python floats in float64."""
    return x if torch.is_tensor(x) else torch.as_tensor(np.array(x))


def on_tensors(function):
    return lambda *arguments: function(*map(tensor, arguments))


def dtype_of(dtype):
    return torch.float64 if dtype is float else dtype and getattr(torch, dtype)


def axes_of(x, axis):
    return tuple(range(x.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())


def reduction(function):
    def reduce(x, axis=None, keepdims=False, **options):
        return function(x, dim=axes_of(x, axis), keepdim=keepdims, **options)

    return reduce


def with_correction(function):
    return lambda x, correction=0, **rest: reduction(function)(x, correction=correction, **rest)


def prod(x, dim, keepdim):
    for axis in sorted((axis % x.ndim for axis in dim), reverse=True):
        x = torch.prod(x, axis, keepdim)
    return x


def cumulative(function, identity):
    def run(x, axis=-1, exclusive=False, reverse=False):
        x = x.flip(axis) if reverse else x
        if exclusive:
            first = torch.full_like(x.narrow(axis, 0, 1), identity)
            x = torch.cat([first, x], axis).narrow(axis, 0, x.shape[axis])
        return function(x, axis).flip(axis) if reverse else function(x, axis)

    return run


def integer_division(function):
    """PyTorch refuses an integer divisor of 0, where netcli gives 0 as NumPy does."""
    return on_tensors(lambda a, b: torch.where(b == 0, 0, function(a, torch.where(b == 0, 1, b))))


def by_numpy(x, rearrange):
    """For the indexing that PyTorch lacks, NumPy finds the positions and PyTorch reads them."""
    return torch.take(x, tensor(rearrange(np.arange(x.numel()).reshape(x.shape))))


def slice_update(x, index, values):
    places = np.arange(x.numel()).reshape(x.shape)[index]
    return x.put(tensor(places), values.expand(places.shape))


def take(x, indices, axis=None):
    return x.ravel()[indices] if axis is None else x[(*[slice(None)] * (axis % x.ndim), indices)]


def scattering(write):
    """One index at a time, so that an update that is overwritten gets no gradient."""

    def scatter(x, indices, updates, axis=0):
        axis %= x.ndim
        updates = updates.expand(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        updates = updates.reshape(*x.shape[:axis], -1, *x.shape[axis + 1 :])
        for index, update in zip(indices.ravel(), updates.split(1, axis), strict=True):
            x = write(x, axis, index[None] % x.shape[axis], update)
        return x

    return scatter


def pad(x, widths, mode="constant", value=0.0):
    if mode != "constant":
        return by_numpy(x, lambda places: np.pad(places, widths, mode))
    widths = np.broadcast_to(widths, (x.ndim, 2))[::-1].ravel().tolist()
    return functional.pad(x - value, widths) + value


def setdiff1d(a, b, size, fill_value=0):
    kept = torch.unique(a[~torch.isin(a, b)])
    return functional.pad(kept, (0, size - len(kept)), value=fill_value)


def matmul(a, b, transpose_a=False, transpose_b=False):
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


def sparse_matmul(values, rows, columns, b, size):
    return values.new_zeros(size, len(b)).index_put((rows, columns), values, accumulate=True) @ b


def widths_of(lengths, sizes, stride, padding, dilation=1):
    """A (before, after) row for each axis of an image."""
    lengths, reach = np.array(lengths), (np.array(sizes) - 1) * dilation + 1
    if not isinstance(padding, str):
        is_one_per_axis = len(lengths) > 1 and np.ndim(padding) == 1
        widths = np.reshape(padding, (-1, 1)) if is_one_per_axis else padding
        return np.broadcast_to(widths, (len(lengths), 2))
    same = np.maximum((np.ceil(lengths / stride).astype(int) - 1) * stride + reach - lengths, 0)
    choices = {"valid": (0, 0), "causal": (reach - 1, 0), "same": (same // 2, same - same // 2)}
    return np.transpose([np.broadcast_to(side, lengths.shape) for side in choices[padding]])


def padded_channels_first(x, widths, value=0.0):
    return functional.pad(x.movedim(-1, 1), widths[::-1].ravel().tolist(), value=value)


def kernel_of(kernel):
    return kernel.movedim((-1, -2), (0, 1))


def convolution(function):
    def convolve(x, kernel, bias=None, stride=1, padding="valid", dilation=1, groups=1):
        widths = widths_of(x.shape[1:-1], kernel.shape[:-2], stride, padding, dilation)
        x = padded_channels_first(x, widths)
        return function(x, kernel_of(kernel), bias, stride, 0, dilation, groups).movedim(1, -1)

    return convolve


def transposed(function):
    def convolve(
        x, kernel, bias=0, stride=1, padding="valid", dilation=1, groups=1, output_size=None
    ):
        whole = function(x.movedim(-1, 1), kernel_of(kernel), None, stride, 0, 0, groups, dilation)
        counts, full = np.array(x.shape[1:-1]), np.array(whole.shape[2:])
        if output_size is None and padding == "same":
            output_size = counts * stride
        lengths = np.broadcast_to(output_size if output_size is not None else full, full.shape)
        before, after = widths_of(lengths, kernel.shape[:-2], stride, padding, dilation).T
        after = after if output_size is None else full - before - lengths
        crop = -np.transpose([before, after])
        return padded_channels_first(whole.movedim(1, -1), crop).movedim(1, -1) + bias

    return convolve


def pooling(function, fill):
    def pool(x, size, stride=None, padding="valid"):
        widths = widths_of(x.shape[1:-1], size, stride or size, padding)
        return function(padded_channels_first(x, widths, fill), size, stride).movedim(1, -1)

    return pool


def averaging(function):
    """Average over the unpadded elements by hand, since PyTorch only pads symmetrically."""
    pool = pooling(function, 0.0)
    return lambda x, *rest, **named: (
        pool(x, *rest, **named) / pool(torch.ones_like(x), *rest, **named)
    )


def resize(x, size, method="nearest"):
    mode = "nearest-exact" if method == "nearest" else method
    return functional.interpolate(x.movedim(-1, 1), size, mode=mode).movedim(1, -1)


def batch_norm(x, scale, bias, mean=None, variance=None, epsilon=1e-5):
    if mean is not None:  # PyTorch's own has no gradient for given statistics
        return (x - mean) / torch.sqrt(variance + epsilon) * scale + bias
    x = functional.batch_norm(x.movedim(-1, 1), None, None, scale, bias, True, eps=epsilon)
    return x.movedim(1, -1)


def over_last_axes(function, x, axis, *rest):
    axes = axes_of(x, axis)
    last = tuple(range(-len(axes), 0))
    return function(x.movedim(axes, last), [x.shape[i] for i in axes], *rest).movedim(last, axes)


def attention(query, key, value, mask=None, causal=False, scale=None):
    if causal and mask is not None:
        mask, causal = mask & torch.ones(query.shape[-2], key.shape[-2], dtype=bool).tril(), False
    return functional.scaled_dot_product_attention(query, key, value, mask, 0, causal, scale=scale)


def cross_entropy(logits, target, label_smoothing=0.0):
    rows, classes = logits.shape[:-1], logits.shape[-1]
    target = target.reshape(-1, classes) if target.is_floating_point() else target.ravel()
    return functional.cross_entropy(
        logits.reshape(-1, classes), target, reduction="none", label_smoothing=label_smoothing
    ).reshape(rows)


def top_k(x, k, axis=-1):
    return [part.narrow(axis, 0, k) for part in x.sort(dim=axis, descending=True, stable=True)]


def words(text):
    return text.split()


SAME_NAME = words("""
    subtract divide maximum minimum negative abs reciprocal square sqrt rsqrt
    sign ceil floor trunc round frac exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh
    cosh tanh erf relu sigmoid not_equal greater greater_equal less less_equal logical_and
    logical_or logical_not isnan isfinite where zeros_like ones_like det pow
""")
LOSSES = words("binary_cross_entropy binary_cross_entropy_with_logits mse_loss l1_loss huber_loss")

PEERS = {name: on_tensors(getattr(torch, name)) for name in SAME_NAME}
PEERS |= {name: getattr(functional, name) for name in words("leaky_relu elu selu silu softplus")}
PEERS |= {name: functools.partial(getattr(functional, name), reduction="none") for name in LOSSES}
PEERS |= {
    "add": lambda *terms: functools.reduce(torch.add, terms),
    "multiply": lambda *factors: functools.reduce(torch.mul, factors),
    "divide_no_nan": on_tensors(lambda a, b: (b != 0) * a / torch.where(b == 0, 1, b)),
    "floor_divide": integer_division(torch.floor_divide),
    "remainder": integer_division(torch.remainder),
    "squared_difference": lambda a, b: (a - b) ** 2,
    "clip": torch.clamp,
    "cube": lambda x: x**3,
    "gelu": lambda x, approximate=False: functional.gelu(
        x, approximate="tanh" if approximate else "none"
    ),
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "log_softmax": lambda x, axis=-1: x.log_softmax(axis),
    "equal": torch.eq,
    "array_equal": on_tensors(torch.equal),
    # Reductions and order
    "sum": reduction(torch.sum),
    "mean": reduction(torch.mean),
    "prod": reduction(prod),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "var": with_correction(torch.var),
    "std": with_correction(torch.std),
    "logsumexp": reduction(torch.logsumexp),
    "norm": reduction(torch.linalg.vector_norm),
    "any": reduction(torch.any),
    "all": reduction(torch.all),
    "cumsum": cumulative(torch.cumsum, 0),
    "cumprod": cumulative(torch.cumprod, 1),
    "argmax": lambda x, axis=None, keepdims=False: x.argmax(axis, keepdims),
    "argmin": lambda x, axis=None, keepdims=False: x.argmin(axis, keepdims),
    "sort": lambda x, axis=-1, **order: x.sort(dim=axis, stable=True, **order).values,
    "argsort": lambda x, axis=-1, **order: x.argsort(dim=axis, stable=True, **order),
    "top_k": top_k,
    "setdiff1d": setdiff1d,
    # Shapes and indexing
    "reshape": torch.reshape,
    "permute_dims": lambda x, axes=None: x.permute(axes or axes_of(x, None)[::-1]),
    "transpose": lambda x, axes=None: x.permute(axes or axes_of(x, None)[::-1]),
    "matrix_transpose": lambda x: x.mT,
    "expand_dims": torch.unsqueeze,
    "squeeze": lambda x, axis=None: x.squeeze(axes_of(x, axis)),
    "broadcast_to": torch.broadcast_to,
    "sum_to_shape": torch.Tensor.sum_to_size,
    "concat": lambda arrays, axis=0: torch.cat(arrays, axis),
    "stack": lambda arrays, axis=0: torch.stack(arrays, axis),
    "unstack": lambda x, axis=0: x.unbind(axis),
    "split": lambda x, sections, axis=0: (
        x.tensor_split(sections, axis) if isinstance(sections, int) else x.split(sections, axis)
    ),
    "tile": lambda x, repetitions: x.tile(np.atleast_1d(repetitions).tolist()),
    "flip": lambda x, axis=None: x.flip(axes_of(x, axis)),
    "pad": pad,
    "shape": lambda x: tensor(x.shape),
    "size": lambda x, axis=None: x.numel() if axis is None else x.size(axis),
    "ndim": torch.Tensor.dim,
    "slice": lambda x, index: by_numpy(x, lambda places: places[index]),
    "slice_update": slice_update,
    "take": take,
    "take_along_axis": lambda x, indices, axis=-1: x.take_along_dim(indices % x.size(axis), axis),
    "scatter": scattering(torch.index_copy),
    "scatter_add": scattering(torch.index_add),
    "delete": lambda x, indices, axis=0: by_numpy(x, lambda at: np.delete(at, indices, axis)),
    "one_hot": lambda x, classes, dtype=float: functional.one_hot(x, classes).to(dtype_of(dtype)),
    "tril": lambda x, k=0: x.tril(k),
    "triu": lambda x, k=0: x.triu(k),
    # Linear algebra
    "matmul": matmul,
    "linear": lambda x, weight, bias=None: functional.linear(x, weight.T, bias),
    "outer": torch.outer,
    "tensordot": lambda a, b, axes=2: torch.tensordot(a, b, axes),
    "einsum": torch.einsum,
    "sparse_matmul": sparse_matmul,
    "trace": lambda x: torch.linalg.diagonal(x).sum(-1),
    "inv": torch.linalg.inv,
    # Parts of networks
    "conv1d": convolution(functional.conv1d),
    "conv2d": convolution(functional.conv2d),
    "conv_transpose1d": transposed(functional.conv_transpose1d),
    "conv_transpose2d": transposed(functional.conv_transpose2d),
    "max_pool1d": pooling(functional.max_pool1d, -math.inf),
    "max_pool2d": pooling(functional.max_pool2d, -math.inf),
    "avg_pool1d": averaging(functional.avg_pool1d),
    "avg_pool2d": averaging(functional.avg_pool2d),
    "resize": resize,
    "batch_norm": batch_norm,
    "layer_norm": lambda x, scale=None, bias=None, axis=-1, epsilon=1e-5: over_last_axes(
        functional.layer_norm, x, axis, scale, bias, epsilon
    ),
    "rms_norm": lambda x, scale=None, axis=-1, epsilon=1e-6: over_last_axes(
        functional.rms_norm, x, axis, scale, epsilon
    ),
    "instance_norm": lambda x, scale=None, bias=None, epsilon=1e-5: functional.instance_norm(
        x.movedim(-1, 1).contiguous(), weight=scale, bias=bias, eps=epsilon
    ).movedim(1, -1),
    "group_norm": lambda x, groups, scale=None, bias=None, epsilon=1e-5: functional.group_norm(
        x.movedim(-1, 1).contiguous(), groups, scale, bias, epsilon
    ).movedim(1, -1),
    "normalize": lambda x, axis=-1, ord=2, epsilon=1e-12: functional.normalize(
        x, ord, axes_of(x, axis), epsilon
    ),
    "attention": attention,
    "cross_entropy": cross_entropy,
    "quantile_loss": lambda prediction, target, quantile=0.5: torch.maximum(
        quantile * (target - prediction), (quantile - 1) * (target - prediction)
    ),
    # Creation and conversion
    "full": lambda shape, value, dtype=None: tensor(value).to(dtype_of(dtype)).expand(shape),
    "zeros": lambda shape, dtype=float: torch.zeros(shape, dtype=dtype_of(dtype)),
    "ones": lambda shape, dtype=float: torch.ones(shape, dtype=dtype_of(dtype)),
    "arange": lambda *bounds: torch.arange(
        *bounds[:3], dtype=torch.int64 if {*map(type, bounds)} == {int} else torch.float64
    ),
    "eye": lambda rows, columns=None, k=0, dtype=float: (
        torch.ones(rows, columns or rows, dtype=dtype_of(dtype)).tril(k).triu(k)
    ),
    "astype": lambda x, dtype: x.to(dtype_of(dtype)),
    "identity": torch.nn.Identity(),
    "stop_gradient": torch.Tensor.detach,
}
