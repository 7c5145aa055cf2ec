"""Random graphs: odd shapes, broadcasting, views, shared nodes, reductions, products and loops."""

import math

import numpy as np

from netcli import ops, scan
from netcli.graph import float_default, gradients
from tests.support import Inputs

LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 67, 130]
MAX_ELEMENTS = 30_000


class RandomGraph:
    """Every op is smooth or is fed no ties, and keeps values near 1, so rounding stays small."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.inputs = Inputs(self.pick([np.float32, np.float64]), seed)
        self.leaves = []
        self.nodes = [self.leaf(self.shape())]
        steps = [name for name in dir(self) if name.startswith("step_")]
        with float_default(self.inputs.dtype):
            for _ in range(self.random.integers(3, 11)):
                x = self.pick(self.nodes[-2:] if self.chance(0.7) else self.nodes)
                y = getattr(self, self.pick(steps))(x if x.ndim else x[None])
                if y.size <= MAX_ELEMENTS:
                    self.nodes.append(y)
            values = [self.nodes[-1], self.pick(self.nodes)]
            cotangents = [self.inputs.normal(*value.shape) for value in values]
            self.outputs = [*values, *gradients(values, self.leaves, cotangents)]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def axis(self, x):
        return int(self.random.integers(-x.ndim, x.ndim))

    def shape(self):
        while True:
            shape = [self.pick(LENGTHS) for _ in range(self.random.integers(1, 5))]
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def leaf(self, shape):
        self.leaves.append(self.inputs.normal(*shape))
        return self.leaves[-1]

    def partner(self, x):
        """Return an earlier node or a new input that broadcasts to `x`."""
        fits = [y for y in self.nodes if ops.shapes.broadcasts_to(y.shape, x.shape)]
        if self.chance():
            return self.pick(fits or [x])
        kept = x.shape[self.random.integers(x.ndim + 1) :]
        return self.leaf([length if self.chance(0.7) else 1 for length in kept])

    def step_unary(self, x):
        return self.pick([ops.tanh, ops.sigmoid, ops.softplus, ops.gelu, ops.negative, ops.sin])(x)

    def step_binary(self, x):
        y = self.partner(x)
        return self.pick([x + y, y - x / 2, x * ops.tanh(y), x / (2 + y * y)])

    def step_select(self, x):
        mask = self.inputs.of(self.random.random(x.shape[-1:]) < 0.5, bool)
        return ops.where(mask, x, self.partner(x))

    def step_permute(self, x):
        return ops.permute_dims(x, self.random.permutation(x.ndim))

    def step_reshape(self, x):
        shape, rest = [], x.size
        for _ in range(self.random.integers(3)):
            shape.append(self.pick([n for n in range(1, 70) if rest % n == 0]))
            rest //= shape[-1]
        return ops.reshape(x, self.random.permutation([*shape, rest]))

    def step_slice(self, x):
        starts = [self.pick([None, int(self.random.integers(length))]) for length in x.shape]
        return x[tuple(slice(start, None, self.pick([1, 1, 2, -1, -3])) for start in starts)]

    def step_pad(self, x):
        widths = self.random.integers(0, 3, (x.ndim, 2))
        return ops.pad(x, widths, self.pick(["constant", "constant", "reflect", "edge"]))

    def step_concat(self, x):
        return ops.concat([x, ops.broadcast_to(self.partner(x), x.shape)], self.axis(x))

    def step_take(self, x):
        axis = self.axis(x)
        indices = self.random.integers(-x.shape[axis], x.shape[axis], self.pick(LENGTHS))
        return ops.take(x, self.inputs.of(indices, np.int32), axis)

    def step_reduce(self, x):
        axes = [axis for axis in range(x.ndim) if self.chance()] or [-1]
        return self.pick([ops.mean, ops.mean, ops.logsumexp, ops.var])(
            x, axes, keepdims=self.chance()
        )

    def step_max(self, x):
        leaf = self.leaf(x.shape)  # exact values, so both backends find the same argmax
        return x * ops.tanh(ops.max(leaf, self.axis(x), keepdims=True))

    def step_rows(self, x):
        axis = self.axis(x)
        return self.pick([ops.softmax(x, axis), ops.layer_norm(x, axis=axis, epsilon=0.5)])

    def step_running(self, x):
        axis = self.axis(x)
        return ops.cumsum(x, axis, self.chance(), self.chance()) / x.shape[axis]

    def step_product(self, x):
        stack = x.shape[:-2] if self.chance(0.3) else ()
        shape, is_transposed = (x.shape[-1], self.pick(LENGTHS)), self.chance()
        weight = self.leaf((*stack, *shape[:: -1 if is_transposed else 1]))
        return ops.matmul(x, weight, transpose_b=is_transposed) / math.sqrt(x.shape[-1])

    def step_convolve(self, x):
        if x.ndim not in (3, 4):
            return x
        groups = self.pick([n for n in (1, 1, 2, 3) if x.shape[-1] % n == 0])
        window = self.random.integers(1, 4, x.ndim - 2).tolist()
        kernel = self.leaf((*window, x.shape[-1] // groups, groups * self.pick(LENGTHS[:10])))
        stride, dilation = self.pick([1, 1, 2, 3]), self.pick([1, 2])
        convolve = ops.conv1d if x.ndim == 3 else ops.conv2d
        y = convolve(x, kernel, None, stride, "same", dilation, groups)
        return y / math.sqrt(math.prod(kernel.shape[:-1]))

    def step_pool(self, x):
        if x.ndim != 4:
            return x
        return ops.avg_pool2d(x, self.pick([2, 3]), self.pick([1, 2, 3]), "same")

    def step_scan(self, x):
        shared = self.partner(x[0])

        def step(carry, row):
            carry = ops.tanh(carry / 2 + row * ops.tanh(shared))
            return carry, carry - row

        last, rows = scan(step, ops.zeros_like(x[0]), x, reverse=self.chance())
        return self.pick([last, rows, rows + last])
