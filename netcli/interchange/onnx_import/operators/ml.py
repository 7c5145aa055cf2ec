"""The `ai.onnx.ml` operators that scikit-learn's exporter uses for networks and linear models."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto

from netcli import ops
from netcli.graph import Node, constant
from netcli.interchange.onnx_import.registry import CallSite, converter
from netcli.ops.arguments import check_choice

_TRANSFORMS: dict[str, Callable[[Node], Node]] = {
    "NONE": ops.identity,
    "SOFTMAX": ops.softmax,
    "LOGISTIC": ops.sigmoid,
}


@converter("ai.onnx.ml.Scaler")
def scaler(x: Node, *, offset: list[float], scale: list[float], site: CallSite) -> Node:
    return (ops.astype(x, site.dtype(TensorProto.FLOAT)) - offset) * scale


@converter("ai.onnx.ml.Normalizer")
def normaliser(x: Node, norm: str = "MAX") -> Node:
    check_choice("it", "norm", norm, ("MAX", "L1", "L2"))
    size = ops.max(x, -1, True) if norm == "MAX" else ops.norm(x, -1, int(norm[1]), True)
    return ops.divide_no_nan(x, size)


@converter("ai.onnx.ml.Binarizer")
def binariser(x: Node, threshold: float = 0.0) -> Node:
    return ops.astype(x > threshold, x.dtype)


@converter("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(x: Node, indices: Node) -> Node:
    return ops.take(x if x.ndim > 1 else x[None], ops.reshape(indices, -1), -1)


@converter("ai.onnx.ml.ZipMap")
def zip_map(
    x: Node, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> Node:
    """Return `x` unchanged: an array in the order of the labels, rather than a map."""
    return x


def _scores(
    x: Node, coefficients: list[float], intercepts: Sequence[float], site: CallSite
) -> Node:
    x = ops.astype(x, site.dtype(TensorProto.FLOAT))
    weight = constant(np.reshape(coefficients, (-1, x.shape[-1])).T, x.dtype)
    return x @ weight + (list(intercepts) or 0)


def _post_transform(scores: Node, transform: str) -> Node:
    check_choice("it", "post_transform", transform, tuple(_TRANSFORMS))
    return _TRANSFORMS[transform](scores)


@converter("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    x: Node,
    *,
    coefficients: list[float],
    intercepts: Sequence[float] = (),
    post_transform: str = "NONE",
    targets: int = 1,
    site: CallSite,
) -> Node:
    return _post_transform(_scores(x, coefficients, intercepts, site), post_transform)


@converter("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    x: Node,
    *,
    coefficients: list[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    intercepts: Sequence[float] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
    site: CallSite,
) -> tuple[Node, Node]:
    """Return the labels and the scores. A string label is returned as its index."""
    scores = _scores(x, coefficients, intercepts, site)
    if scores.shape[-1] == 1:
        scores = ops.concat([-scores, scores], -1)
    labels = constant(classlabels_ints or range(len(classlabels_strings)), np.int64)
    return ops.take(labels, ops.argmax(scores, -1)), _post_transform(scores, post_transform)
