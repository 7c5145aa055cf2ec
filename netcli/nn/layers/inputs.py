"""Checks on layers' inputs. Messages give the shape of a row, without the batch axis."""

from netcli import ops
from netcli.graph import Node, Shape, ShapeError


class InputShapeError(ShapeError):
    """A layer's input has the wrong shape or dtype. `hint` says how to fix it."""

    def __init__(self, needed: str, hint: str) -> None:
        super().__init__(needed)
        self.needed, self.hint = needed, hint


def written(shape: tuple[object, ...]) -> str:
    return f"({', '.join(map(str, shape))})"


def require_features(x: Node) -> None:
    """Require an input that is not integers, and has a feature axis after the batch axis."""
    if x.dtype.kind in "iu":
        hint = "these are indices: put `embedding` before it"
        raise InputShapeError("(..., features) of real numbers", hint)
    if x.ndim < 2:
        raise InputShapeError("(..., features)", "put `flatten` before it")


def require_positions(x: Node) -> None:
    """Require a sequence, an image, or another input with axes between batch and channels."""
    if x.ndim < 3:
        hint = "give it a sequence or an image, and put any `flatten` later"
        raise InputShapeError("(positions..., channels)", hint)


def require_sequences(x: Node) -> None:
    if x.ndim != 3:
        hint = (
            "give the data a `window` or a `shape`, or `reshape` the rows; "
            "a recurrent layer before it needs `sequence: true`"
        )
        raise InputShapeError("(steps, features)", hint)


def require_images(x: Node) -> None:
    if x.ndim != 4:
        shape = [*x.shape[1:], 1] if x.ndim == 3 else [28, 28, 1]
        hint = f"give the data that shape, as in `shape: {shape}`, and put any `flatten` later"
        raise InputShapeError("(height, width, channels)", hint)


def visible(mask: Node, batch: int, *rows: Shape) -> Node:
    """Return `mask` as bools, broadcast over the batch. Its row shape must be one of `rows`."""
    if not isinstance(mask, Node):
        raise ShapeError(f"the mask must be an array, such as `x > 0`, but is `{mask}`")
    if mask.shape[1:] not in rows or mask.shape[0] not in (1, batch):
        needed = " or ".join(written(("batch", *row)) for row in rows)
        given = ("batch", *mask.shape[1:]) if mask.shape[:1] == (batch,) else mask.shape
        raise ShapeError(f"the mask must have the shape {needed}, but has {written(given)}")
    return ops.broadcast_to(ops.astype(mask, bool), (batch, *mask.shape[1:]))
