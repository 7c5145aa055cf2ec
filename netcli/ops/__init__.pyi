# Written by `make docs`, from the ops' declarations.
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from netcli.graph import Node, Op

_Operand: TypeAlias = Node | ArrayLike

class _abs(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
abs: _abs

class _acos(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
acos: _acos

class _add(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /, *more: _Operand) -> Node: ...
add: _add

class _all(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
all: _all

class _any(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
any: _any

class _arange(Op[Node]):
    def __call__(self, /, start: float, stop: float | None = ..., step: float = ..., dtype: Any = ...) -> Node: ...
arange: _arange

class _argmax(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | None = ..., keepdims: bool = ...) -> Node: ...
argmax: _argmax

class _argmin(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | None = ..., keepdims: bool = ...) -> Node: ...
argmin: _argmin

class _argsort(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int = ..., descending: bool = ...) -> Node: ...
argsort: _argsort

class _array_equal(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
array_equal: _array_equal

class _asin(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
asin: _asin

class _astype(Op[Node]):
    def __call__(self, x: Any, /, dtype: Any) -> Node: ...
astype: _astype

class _atan(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
atan: _atan

class _attention(Op[Node]):
    def __call__(self, query: _Operand, key: _Operand, value: _Operand, /, mask: _Operand | None = ..., causal: bool = ..., scale: float | None = ...) -> Node: ...
attention: _attention

class _avg_pool1d(Op[Node]):
    def __call__(self, x: _Operand, /, size: int, stride: int | None = ..., padding: str | int | Sequence[int | Sequence[int]] = ...) -> Node: ...
avg_pool1d: _avg_pool1d

class _avg_pool2d(Op[Node]):
    def __call__(self, x: _Operand, /, size: int | Sequence[int], stride: int | Sequence[int] | None = ..., padding: str | int | Sequence[int | Sequence[int]] = ...) -> Node: ...
avg_pool2d: _avg_pool2d

class _batch_norm(Op[Node]):
    def __call__(self, x: _Operand, scale: _Operand | None, bias: _Operand | None, /, mean: _Operand | None = ..., variance: _Operand | None = ..., epsilon: float = ...) -> Node: ...
batch_norm: _batch_norm

class _binary_cross_entropy(Op[Node]):
    def __call__(self, probability: _Operand, target: _Operand, /) -> Node: ...
binary_cross_entropy: _binary_cross_entropy

class _binary_cross_entropy_with_logits(Op[Node]):
    def __call__(self, logits: _Operand, target: _Operand, /) -> Node: ...
binary_cross_entropy_with_logits: _binary_cross_entropy_with_logits

class _broadcast_to(Op[Node]):
    def __call__(self, x: _Operand, /, shape: int | Sequence[int]) -> Node: ...
broadcast_to: _broadcast_to

class _ceil(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
ceil: _ceil

class _clip(Op[Node]):
    def __call__(self, x: _Operand, /, min: _Operand | None = ..., max: _Operand | None = ...) -> Node: ...
clip: _clip

class _concat(Op[Node]):
    def __call__(self, arrays: Sequence[_Operand], /, axis: int = ...) -> Node: ...
concat: _concat

class _conv1d(Op[Node]):
    def __call__(self, x: _Operand, kernel: _Operand, /, bias: _Operand | None = ..., stride: int = ..., padding: str | int | Sequence[int | Sequence[int]] = ..., dilation: int = ..., groups: int = ...) -> Node: ...
conv1d: _conv1d

class _conv2d(Op[Node]):
    def __call__(self, x: _Operand, kernel: _Operand, /, bias: _Operand | None = ..., stride: int | Sequence[int] = ..., padding: str | int | Sequence[int | Sequence[int]] = ..., dilation: int | Sequence[int] = ..., groups: int = ...) -> Node: ...
conv2d: _conv2d

class _conv_transpose1d(Op[Node]):
    def __call__(self, x: _Operand, kernel: _Operand, /, bias: _Operand | None = ..., stride: int = ..., padding: str | int | Sequence[int | Sequence[int]] = ..., dilation: int = ..., groups: int = ..., output_size: int | None = ...) -> Node: ...
conv_transpose1d: _conv_transpose1d

class _conv_transpose2d(Op[Node]):
    def __call__(self, x: _Operand, kernel: _Operand, /, bias: _Operand | None = ..., stride: int | Sequence[int] = ..., padding: str | int | Sequence[int | Sequence[int]] = ..., dilation: int | Sequence[int] = ..., groups: int = ..., output_size: int | Sequence[int] | None = ...) -> Node: ...
conv_transpose2d: _conv_transpose2d

class _cos(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
cos: _cos

class _cosh(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
cosh: _cosh

class _cross_entropy(Op[Node]):
    def __call__(self, logits: _Operand, target: _Operand, /, label_smoothing: float = ...) -> Node: ...
cross_entropy: _cross_entropy

class _cube(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
cube: _cube

class _cumprod(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int = ..., exclusive: bool = ..., reverse: bool = ...) -> Node: ...
cumprod: _cumprod

class _cumsum(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int = ..., exclusive: bool = ..., reverse: bool = ...) -> Node: ...
cumsum: _cumsum

class _delete(Op[Node]):
    def __call__(self, x: _Operand, /, indices: int | Sequence[int], axis: int = ...) -> Node: ...
delete: _delete

class _det(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
det: _det

class _divide(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
divide: _divide

class _divide_no_nan(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
divide_no_nan: _divide_no_nan

class _dropout(Op[Node]):
    def __call__(self, x: _Operand, /, rate: float, noise_shape: Sequence[int] | None = ...) -> Node: ...
dropout: _dropout

class _einsum(Op[Node]):
    def __call__(self, subscripts: str, /, *operands: _Operand) -> Node: ...
einsum: _einsum

class _elu(Op[Node]):
    def __call__(self, x: _Operand, /, alpha: float = ...) -> Node: ...
elu: _elu

class _equal(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
equal: _equal

class _erf(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
erf: _erf

class _exp(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
exp: _exp

class _expand_dims(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int) -> Node: ...
expand_dims: _expand_dims

class _expm1(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
expm1: _expm1

class _eye(Op[Node]):
    def __call__(self, /, rows: int, columns: int | None = ..., k: int = ..., dtype: Any = ...) -> Node: ...
eye: _eye

class _flip(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ...) -> Node: ...
flip: _flip

class _floor(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
floor: _floor

class _floor_divide(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
floor_divide: _floor_divide

class _frac(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
frac: _frac

class _full(Op[Node]):
    def __call__(self, /, shape: int | Sequence[int], value: Any, dtype: Any = ...) -> Node: ...
full: _full

class _gelu(Op[Node]):
    def __call__(self, x: _Operand, /, approximate: bool = ...) -> Node: ...
gelu: _gelu

class _greater(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
greater: _greater

class _greater_equal(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
greater_equal: _greater_equal

class _group_norm(Op[Node]):
    def __call__(self, x: _Operand, /, groups: int, scale: _Operand | None = ..., bias: _Operand | None = ..., epsilon: float = ...) -> Node: ...
group_norm: _group_norm

class _huber_loss(Op[Node]):
    def __call__(self, prediction: _Operand, target: _Operand, /, delta: float = ...) -> Node: ...
huber_loss: _huber_loss

class _identity(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
identity: _identity

class _instance_norm(Op[Node]):
    def __call__(self, x: _Operand, /, scale: _Operand | None = ..., bias: _Operand | None = ..., epsilon: float = ...) -> Node: ...
instance_norm: _instance_norm

class _inv(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
inv: _inv

class _isfinite(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
isfinite: _isfinite

class _isnan(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
isnan: _isnan

class _l1_loss(Op[Node]):
    def __call__(self, prediction: _Operand, target: _Operand, /) -> Node: ...
l1_loss: _l1_loss

class _layer_norm(Op[Node]):
    def __call__(self, x: _Operand, /, scale: _Operand | None = ..., bias: _Operand | None = ..., axis: int | Sequence[int] | None = ..., epsilon: float = ...) -> Node: ...
layer_norm: _layer_norm

class _leaky_relu(Op[Node]):
    def __call__(self, x: _Operand, /, negative_slope: float = ...) -> Node: ...
leaky_relu: _leaky_relu

class _less(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
less: _less

class _less_equal(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
less_equal: _less_equal

class _linear(Op[Node]):
    def __call__(self, x: _Operand, weight: _Operand, /, bias: _Operand | None = ...) -> Node: ...
linear: _linear

class _log(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
log: _log

class _log10(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
log10: _log10

class _log1p(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
log1p: _log1p

class _log2(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
log2: _log2

class _log_softmax(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int = ...) -> Node: ...
log_softmax: _log_softmax

class _logical_and(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
logical_and: _logical_and

class _logical_not(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
logical_not: _logical_not

class _logical_or(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
logical_or: _logical_or

class _logsumexp(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
logsumexp: _logsumexp

class _matmul(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /, transpose_a: bool = ..., transpose_b: bool = ...) -> Node: ...
matmul: _matmul

class _matrix_transpose(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
matrix_transpose: _matrix_transpose

class _max(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
max: _max

class _max_pool1d(Op[Node]):
    def __call__(self, x: _Operand, /, size: int, stride: int | None = ..., padding: str | int | Sequence[int | Sequence[int]] = ...) -> Node: ...
max_pool1d: _max_pool1d

class _max_pool2d(Op[Node]):
    def __call__(self, x: _Operand, /, size: int | Sequence[int], stride: int | Sequence[int] | None = ..., padding: str | int | Sequence[int | Sequence[int]] = ...) -> Node: ...
max_pool2d: _max_pool2d

class _maximum(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
maximum: _maximum

class _mean(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
mean: _mean

class _min(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
min: _min

class _minimum(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
minimum: _minimum

class _mse_loss(Op[Node]):
    def __call__(self, prediction: _Operand, target: _Operand, /) -> Node: ...
mse_loss: _mse_loss

class _multiply(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /, *more: _Operand) -> Node: ...
multiply: _multiply

class _ndim(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
ndim: _ndim

class _negative(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
negative: _negative

class _norm(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., ord: float = ..., keepdims: bool = ...) -> Node: ...
norm: _norm

class _normalize(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., ord: float = ..., epsilon: float = ...) -> Node: ...
normalize: _normalize

class _not_equal(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
not_equal: _not_equal

class _one_hot(Op[Node]):
    def __call__(self, indices: _Operand, /, classes: int, dtype: Any = ...) -> Node: ...
one_hot: _one_hot

class _ones(Op[Node]):
    def __call__(self, /, shape: int | Sequence[int], dtype: Any = ...) -> Node: ...
ones: _ones

class _ones_like(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
ones_like: _ones_like

class _outer(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
outer: _outer

class _pad(Op[Node]):
    def __call__(self, x: _Operand, /, widths: Any, mode: str = ..., value: _Operand = ...) -> Node: ...
pad: _pad

class _permute_dims(Op[Node]):
    def __call__(self, x: _Operand, /, axes: Sequence[int] | None = ...) -> Node: ...
permute_dims: _permute_dims

class _pow(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
pow: _pow

class _prod(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
prod: _prod

class _quantile_loss(Op[Node]):
    def __call__(self, prediction: _Operand, target: _Operand, /, quantile: float = ...) -> Node: ...
quantile_loss: _quantile_loss

class _random_bernoulli(Op[Node]):
    def __call__(self, /, shape: int | Sequence[int], p: _Operand = ...) -> Node: ...
random_bernoulli: _random_bernoulli

class _random_integers(Op[Node]):
    def __call__(self, /, shape: int | Sequence[int], low: int, high: int) -> Node: ...
random_integers: _random_integers

class _random_normal(Op[Node]):
    def __call__(self, /, shape: int | Sequence[int], mean: _Operand = ..., std: _Operand = ...) -> Node: ...
random_normal: _random_normal

class _random_uniform(Op[Node]):
    def __call__(self, /, shape: int | Sequence[int], low: _Operand = ..., high: _Operand = ...) -> Node: ...
random_uniform: _random_uniform

class _reciprocal(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
reciprocal: _reciprocal

class _relu(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
relu: _relu

class _remainder(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
remainder: _remainder

class _reshape(Op[Node]):
    def __call__(self, x: _Operand, /, shape: int | Sequence[int]) -> Node: ...
reshape: _reshape

class _resize(Op[Node]):
    def __call__(self, x: _Operand, /, size: int | Sequence[int], method: str = ...) -> Node: ...
resize: _resize

class _rms_norm(Op[Node]):
    def __call__(self, x: _Operand, /, scale: _Operand | None = ..., axis: int | Sequence[int] | None = ..., epsilon: float = ...) -> Node: ...
rms_norm: _rms_norm

class _round(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
round: _round

class _rsqrt(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
rsqrt: _rsqrt

class _scatter(Op[Node]):
    def __call__(self, x: _Operand, indices: _Operand, updates: _Operand, /, axis: int = ...) -> Node: ...
scatter: _scatter

class _scatter_add(Op[Node]):
    def __call__(self, x: _Operand, indices: _Operand, updates: _Operand, /, axis: int = ...) -> Node: ...
scatter_add: _scatter_add

class _selu(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
selu: _selu

class _setdiff1d(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /, size: int, fill_value: float = ...) -> Node: ...
setdiff1d: _setdiff1d

class _shape(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
shape: _shape

class _sigmoid(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
sigmoid: _sigmoid

class _sign(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
sign: _sign

class _silu(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
silu: _silu

class _sin(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
sin: _sin

class _sinh(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
sinh: _sinh

class _size(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | None = ...) -> Node: ...
size: _size

class _slice(Op[Node]):
    def __call__(self, x: _Operand, /, index: Any) -> Node: ...
slice: _slice

class _slice_update(Op[Node]):
    def __call__(self, x: _Operand, /, index: Any, values: _Operand) -> Node: ...
slice_update: _slice_update

class _softmax(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int = ...) -> Node: ...
softmax: _softmax

class _softplus(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
softplus: _softplus

class _sort(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int = ..., descending: bool = ...) -> Node: ...
sort: _sort

class _sparse_matmul(Op[Node]):
    def __call__(self, values: _Operand, rows: _Operand, columns: _Operand, b: _Operand, /, size: int) -> Node: ...
sparse_matmul: _sparse_matmul

class _split(Op[tuple[Node, ...]]):
    def __call__(self, x: _Operand, /, sections: int | Sequence[int], axis: int = ...) -> tuple[Node, ...]: ...
split: _split

class _sqrt(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
sqrt: _sqrt

class _square(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
square: _square

class _squared_difference(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
squared_difference: _squared_difference

class _squeeze(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ...) -> Node: ...
squeeze: _squeeze

class _stack(Op[Node]):
    def __call__(self, arrays: Sequence[_Operand], /, axis: int = ...) -> Node: ...
stack: _stack

class _std(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., correction: float = ..., keepdims: bool = ...) -> Node: ...
std: _std

class _stop_gradient(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
stop_gradient: _stop_gradient

class _subtract(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /) -> Node: ...
subtract: _subtract

class _sum(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., keepdims: bool = ...) -> Node: ...
sum: _sum

class _sum_to_shape(Op[Node]):
    def __call__(self, x: _Operand, /, shape: int | Sequence[int]) -> Node: ...
sum_to_shape: _sum_to_shape

class _take(Op[Node]):
    def __call__(self, x: _Operand, indices: _Operand, /, axis: int | None = ...) -> Node: ...
take: _take

class _take_along_axis(Op[Node]):
    def __call__(self, x: _Operand, indices: _Operand, /, axis: int = ...) -> Node: ...
take_along_axis: _take_along_axis

class _tan(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
tan: _tan

class _tanh(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
tanh: _tanh

class _tensordot(Op[Node]):
    def __call__(self, a: _Operand, b: _Operand, /, axes: int | Sequence[int | Sequence[int]] = ...) -> Node: ...
tensordot: _tensordot

class _tile(Op[Node]):
    def __call__(self, x: _Operand, /, repetitions: int | Sequence[int]) -> Node: ...
tile: _tile

class _top_k(Op[tuple[Node, Node]]):
    def __call__(self, x: _Operand, /, k: int, axis: int = ...) -> tuple[Node, Node]: ...
top_k: _top_k

class _trace(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
trace: _trace

class _transpose(Op[Node]):
    def __call__(self, x: _Operand, /, axes: Sequence[int] | None = ...) -> Node: ...
transpose: _transpose

class _tril(Op[Node]):
    def __call__(self, x: _Operand, /, k: int = ...) -> Node: ...
tril: _tril

class _triu(Op[Node]):
    def __call__(self, x: _Operand, /, k: int = ...) -> Node: ...
triu: _triu

class _trunc(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
trunc: _trunc

class _unstack(Op[tuple[Node, ...]]):
    def __call__(self, x: _Operand, /, axis: int = ...) -> tuple[Node, ...]: ...
unstack: _unstack

class _var(Op[Node]):
    def __call__(self, x: _Operand, /, axis: int | Sequence[int] | None = ..., correction: float = ..., keepdims: bool = ...) -> Node: ...
var: _var

class _where(Op[Node]):
    def __call__(self, condition: _Operand, a: _Operand, b: _Operand, /) -> Node: ...
where: _where

class _zeros(Op[Node]):
    def __call__(self, /, shape: int | Sequence[int], dtype: Any = ...) -> Node: ...
zeros: _zeros

class _zeros_like(Op[Node]):
    def __call__(self, x: _Operand, /) -> Node: ...
zeros_like: _zeros_like
