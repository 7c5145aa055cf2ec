"""Decodes stored inputs into the arrays that the model reads."""

from netcli import ops
from netcli.datasets import Encoding, Input
from netcli.errors import input_error
from netcli.graph import Node, ShapeError
from netcli.model.augmentation import augment
from netcli.model.columns import features
from netcli.nn import Scope
from netcli.nn.scope import Tokens
from netcli.ops.gather_scatter import positions
from netcli.spec import Config


def decode_input(config: Config, scope: Scope, name: str, stored: Input, values: Node) -> Node:
    """Return the model's input for the stored `values`: encoded, augmented and scaled as needed."""
    if stored.vocabulary is not None:
        x = values
        if stored.is_category:  # one-hot, with unseen values all zeros; embeddings read the index
            seen = positions(stored.vocabulary - 1, dtype="int32")
            x = ops.astype(values[..., None] == seen, scope.dtype)
        scope.variables.tokens[x] = Tokens(values, stored.vocabulary)
        return x
    if stored.kind == "columns":
        return features(scope, stored, ops.astype(values, scope.dtype), name)
    assert stored.kind in ("tensor", "image")
    if scope.is_training and config.spec.data.augment and values.ndim == 4:
        try:
            values = augment(values, config.spec.data.augment)
        except ShapeError as error:
            raise input_error(str(error), config.document.place("data", "augment")) from None
    x = ops.astype(values, scope.dtype) / stored.divisor
    if any(stored.mean) or set(stored.std) - {1}:
        x = (x - stored.mean) * [1 / std for std in stored.std]
    return x


def check_augmentation(config: Config, encoding: Encoding) -> None:
    """Raise if `data.augment` is set but no input is an image, or a target has spatial axes."""
    if not config.spec.data.augment:
        return
    place = config.document.key_place("data", "augment")
    if not any(len(each.shape) == 3 for each in encoding.inputs.values()):
        hint = "give the rows a `shape` of height, width and channels, or remove `augment`"
        raise input_error("`augment` changes images, but no input is one", place, help=hint)
    if moved := [target.name for target in encoding.targets if len(target.shape) > 1]:
        message = f"`augment` would move the images, but not the target {moved[0]} with them"
        raise input_error(message, place, help="remove `augment`")
