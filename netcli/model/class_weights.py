"""`data.class_weight`: how much each class counts in the training loss."""

from collections.abc import Sequence

from netcli.datasets import Target
from netcli.datasets.column import canonical, quoted
from netcli.errors import did_you_mean, input_error, listed
from netcli.spec import Config

# One weight per class. A multilabel target has two rows: for absent labels, then present ones.
ClassWeights = list[float] | list[list[float]]


def class_weights(config: Config, targets: Sequence[Target]) -> dict[str, ClassWeights]:
    """Return the class weights by target name, or nothing if `class_weight` is not set."""
    if (setting := config.spec.data.class_weight) is None:
        return {}
    with_classes = [target for target in targets if target.kind != "number"]
    if not with_classes:
        place = config.document.key_place("data", "class_weight")
        hint = "remove it; `weight: COLUMN` weighs rows"
        raise input_error("`class_weight` needs a target with classes", place, help=hint)
    classes = [name for target in with_classes for name in target.classes]
    for name in () if isinstance(setting, str) else setting:
        if canonical(name) not in map(canonical, classes):
            place = config.document.key_place("data", "class_weight", name)
            hint = did_you_mean(name, classes) or f"there are {listed(map(quoted, classes))}"
            raise input_error(f"there is no class {quoted(name)}", place, help=hint)
    weights: dict[str, ClassWeights] = {}
    for target in with_classes:
        class_count = 2 if target.kind == "labels" else len(target.classes)
        if isinstance(setting, str):
            present = [1 / (class_count * frequency) for frequency in target.frequencies]
            absent = [1 / (class_count * (1 - frequency)) for frequency in target.frequencies]
        else:
            by_name = {canonical(name): weight for name, weight in setting.items()}
            present = [by_name.get(canonical(name), 1.0) for name in target.classes]
            absent = [1.0] * len(present)
        weights[target.name] = [absent, present] if target.kind == "labels" else present
    return weights
