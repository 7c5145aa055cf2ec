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
    if (asked := config.spec.data.class_weight) is None:
        return {}
    having = [target for target in targets if target.kind != "number"]
    if not having:
        place = config.document.key_place("data", "class_weight")
        hint = "remove it; `weight: COLUMN` weighs rows"
        raise input_error("`class_weight` needs a target with classes", place, help=hint)
    classes = [name for target in having for name in target.classes]
    for name in () if isinstance(asked, str) else asked:
        if canonical(name) not in map(canonical, classes):
            place = config.document.key_place("data", "class_weight", name)
            hint = did_you_mean(name, classes) or f"there are {listed(map(quoted, classes))}"
            raise input_error(f"there is no class {quoted(name)}", place, help=hint)
    weights: dict[str, ClassWeights] = {}
    for target in having:
        choices = 2 if target.kind == "labels" else len(target.classes)
        if isinstance(asked, str):
            present = [1 / (choices * share) for share in target.frequencies]
            absent = [1 / (choices * (1 - share)) for share in target.frequencies]
        else:
            by_name = {canonical(name): weight for name, weight in asked.items()}
            present = [by_name.get(canonical(name), 1.0) for name in target.classes]
            absent = [1.0] * len(present)
        weights[target.name] = [absent, present] if target.kind == "labels" else present
    return weights
