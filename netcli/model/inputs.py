"""Decodes stored inputs into the arrays that the model reads."""

from netcli.data import Preprocessor
from netcli.encoders import Input
from netcli.errors import input_error
from netcli.graph import Node, ShapeError
from netcli.model.augmentation import augment
from netcli.nn import Scope
from netcli.spec import Config


def decode_input(
    config: Config, scope: Scope, name: str, stored: Input, values: Node, masks: dict[str, Node]
) -> Node:
    """Return the model's input for the stored `values`: encoded, augmented and scaled as needed.

    Each of `masks`, which are targets, is replaced by one that has moved with the images.
    """
    if scope.is_training and config.spec.data.augment and stored.reads_arrays and values.ndim == 4:
        try:
            values, moved = augment(values, masks, config.spec.data.augment)
        except ShapeError as error:
            raise input_error(str(error), config.document.place("data", "augment")) from None
        masks |= moved
    return stored.embed(scope, values, name)


def check_augmentation(config: Config, preprocessor: Preprocessor) -> None:
    """Raise if `data.augment` is set but no input is an image, or a target cannot move with it."""
    if not config.spec.data.augment:
        return
    place = config.document.key_place("data", "augment")
    if not any(len(each.row_shape) == 3 for each in preprocessor.inputs.values()):
        hint = "give the rows a `shape` of height, width and channels, or remove `augment`"
        raise input_error("`augment` changes images, but no input is one", place, help=hint)
    fixed = () if preprocessor.has_masks else preprocessor.targets
    if moved := [target.name for target in fixed if len(target.row_shape) > 1]:
        message = f"`augment` would move the images, but not the target {moved[0]} with them"
        raise input_error(message, place, help="remove `augment`")
