"""`data.class_weight`: how much each class counts in the training loss."""

from collections.abc import Sequence

from netcli.encoders import CategoricalTarget, Target
from netcli.encoders.targets.base import ClassWeights
from netcli.errors import did_you_mean, input_error, listed, quoted
from netcli.spec import Config


def class_weights(config: Config, targets: Sequence[Target]) -> dict[str, ClassWeights]:
    """Return the class weights by target name, or nothing if `class_weight` is not set."""
    if (setting := config.spec.data.class_weight) is None:
        return {}
    with_classes = [target for target in targets if isinstance(target, CategoricalTarget)]
    if not with_classes:
        place = config.document.key_place("data", "class_weight")
        hint = "remove it; `weight: COLUMN` weighs rows"
        raise input_error("`class_weight` needs a target with classes", place, help=hint)
    classes = [name for target in with_classes for name in target.class_names]
    for name in () if isinstance(setting, str) else setting:
        if all(target.index_of(name) < 0 for target in with_classes):
            place = config.document.key_place("data", "class_weight", name)
            hint = did_you_mean(name, classes) or f"there are {listed(map(quoted, classes))}"
            raise input_error(f"there is no class {quoted(name)}", place, help=hint)
    given = None if isinstance(setting, str) else setting
    return {target.name: target.class_weights(given) for target in with_classes}
