"""A model for arrays, which have shapes but no columns."""

from netcli.autoconfig import images, perceptron
from netcli.autoconfig.draft import HELD_OUT, Draft, Setting, joined, model_section, one_or_all
from netcli.autoconfig.request import Request
from netcli.data import load_dataset
from netcli.datasets.cautions import MAX_CHANNELS
from netcli.datasets.reading import arrays
from netcli.datasets.reading.files import read_bytes, suffix_of
from netcli.errors import nowhere
from netcli.datasets.reading.sources import MAGIC_BYTES
from netcli.spec.sources import FileSource, Source


def holds_arrays(source: Source) -> bool:
    if not isinstance(source, FileSource) or suffix_of(source.path) in (".npy", ".npz"):
        return True
    return arrays.is_array(read_bytes(source.path, None, MAGIC_BYTES))


def advise_arrays(request: Request) -> Draft:
    source, targets, notes = request.source, list(request.targets), []
    if not targets and isinstance(source, FileSource) and suffix_of(source.path) != ".npz":
        targets, notes = [-1], ["The target is the last column. Choose another with --target."]
    chosen = {"target": one_or_all(targets), "task": request.task}
    given = {key: value for key, value in chosen.items() if value not in (None, [])}
    dataset = load_dataset(request.data(validation=0, **given), 0, nowhere)

    shapes = {name: each.shape for name, each in dataset.encoding.inputs.items()}
    has_classes = any(target.kind == "classes" for target in dataset.encoding.targets)
    shape, *others = shapes.values()
    if not others and len(shape) == 3 and shape[-1] <= MAX_CHANNELS:
        recipe = images.recipe(shape, len(dataset.train), has_classes)
    else:
        start = joined({name: ["flatten"] for name in shapes}) if others else ["flatten"]
        scaling = "batch_norm  # arrays arrive unscaled"
        model = model_section([*start, scaling, *perceptron.LAYERS, "head"])
        recipe = model + perceptron.training(len(dataset.train), has_classes)
    return Draft(
        kind="arrays",
        title="Predicts each row's target from its array.",
        data=[*(Setting(key, value) for key, value in given.items()), HELD_OUT],
        recipe=recipe,
        notes=notes,
    )
