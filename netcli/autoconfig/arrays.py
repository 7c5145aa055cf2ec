"""A model for arrays, which have shapes but no columns."""

from netcli.autoconfig import images, perceptron
from netcli.autoconfig.draft import (
    HELD_OUT,
    Draft,
    Setting,
    model_section,
    one_or_all,
    parallel_branches,
)
from netcli.autoconfig.request import Request
from netcli.data import load_dataset
from netcli.encoders import ClassTarget
from netcli.encoders.inputs.tensor import MAX_CHANNELS
from netcli.readers.arrays import is_array_file
from netcli.readers.files import suffix_of
from netcli.readers.table_folders import is_joined_source
from netcli.spec.sources import FileSource, Source


def holds_arrays(source: Source) -> bool:
    if not isinstance(source, FileSource):
        return True
    return not is_joined_source(source.path) and is_array_file(source.path)


def draft_for_arrays(request: Request) -> Draft:
    source, targets, notes = request.source, list(request.targets), []
    if not targets and isinstance(source, FileSource) and suffix_of(source.path) != ".npz":
        targets, notes = [-1], ["The target is the last column. Choose another with --target."]
    chosen = {"target": one_or_all(targets), "task": request.task}
    given = {key: value for key, value in chosen.items() if value not in (None, [])}
    dataset = load_dataset(request.data(validation=0, **given), 0)

    shapes = {name: each.row_shape for name, each in dataset.preprocessor.inputs.items()}
    has_classes = any(isinstance(target, ClassTarget) for target in dataset.preprocessor.targets)
    shape, *others = shapes.values()
    if not others and len(shape) == 3 and shape[-1] <= MAX_CHANNELS:
        recipe = images.recipe(shape, len(dataset.train), has_classes)
    else:
        start = parallel_branches({name: ["flatten"] for name in shapes}) if others else ["flatten"]
        scaling = "batch_norm  # arrays arrive unscaled"
        model = model_section([*start, scaling, *perceptron.LAYERS, "head"])
        recipe = model + perceptron.training(len(dataset.train))
    return Draft(
        kind="arrays",
        title="Predicts each row's target from its array.",
        data=[*(Setting(key, value) for key, value in given.items()), HELD_OUT],
        recipe=recipe,
        notes=notes,
    )
