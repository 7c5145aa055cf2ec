"""A convolutional network, as deep as its images are large."""

from collections.abc import Sequence

import numpy as np

from netcli.autoconfig.draft import HELD_OUT, Draft, Setting, by_size, model_section
from netcli.data.layout import MAIN_INPUT
from netcli.data.sources.reading import folder_rows
from netcli.encoders import ImageInput, InputOptions
from netcli.encoders.inputs.image import shrink_to
from netcli.readers.column import Column
from netcli.spec.data import DataSpec
from netcli.spec.sources import paths_of

MAX_SIDE = 64  # twice the side costs four times as much
SAMPLED_IMAGES = 500
STRIDED_SIDE = 40  # above this, the first convolution skips every other pixel
FINAL_SIDE = 4  # stages halve an image until its shorter side is below this
FILTERS = (32, 64, 128)
IMAGES_SEEN = 64_000  # in the whole of training, within these epochs
MIN_EPOCHS, MAX_EPOCHS = 10, 100
BATCH_SIZES = {0: 16, 300: 32, 1000: 64}  # by the fewest images

SCALE = {"mean": 0.5, "std": 0.25}
AUGMENT = Setting("augment", ["shift"], "add flip for photographs, and rotate for views from above")

BLOCKS = """\
blocks:
  stage:
    args: {filters: 32, stride: 1}
    layers:
      - conv2d: {filters: $filters, stride: $stride, padding: same, bias: false}
      - batch_norm
      - relu
      - max_pool2d
"""
TRAIN = """\
train:
  epochs: {epochs}
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 3e-3, weight_decay: 0.05}}}}
  schedule: one_cycle
"""


def draft_for_images(data: DataSpec) -> Draft:
    """`data` names the folder of classes to train on."""
    folder, *_ = paths_of(data.train).values()
    (paths,) = folder_rows(folder, needs_classes=True).inputs[MAIN_INPUT]
    size = shrink_to(shape := default_shape(paths), MAX_SIDE)
    shrunk = [Setting("shape", size, "a larger one sees more detail")] * (size != shape[:2])
    return Draft(
        kind="images",
        title="Tells which folder an image belongs in.",
        data=[*shrunk, Setting("scale", SCALE), AUGMENT, *[HELD_OUT] * (not data.test)],
        recipe=recipe(size, len(paths), has_classes=True),
    )


def default_shape(paths: Column) -> tuple[int, int, int]:
    """Return the shape that training would read these images as, judged by a sample."""
    present = paths.take(np.flatnonzero(~paths.missing))
    return ImageInput.fit(present.sample(SAMPLED_IMAGES), InputOptions()).shape


def recipe(shape: Sequence[int], rows: int, has_classes: bool) -> str:
    return BLOCKS + model_section([*layers(shape), "head"]) + training(rows, has_classes)


def layers(shape: Sequence[int]) -> list[str]:
    """Return the layers from an image to a vector. They use `BLOCKS`."""
    side, stages = min(shape[:2]), list[str]()
    if side < FINAL_SIDE:
        return ["flatten", f"dense: {{units: {FILTERS[-1]}, activation: relu}}"]
    if side > STRIDED_SIDE:
        side, stages = (side + 1) // 4, [f"stage: {{filters: {FILTERS[0]}, stride: 2}}"]
    while side >= FINAL_SIDE:
        stages.append(f"stage: {FILTERS[min(len(stages), len(FILTERS) - 1)]}")
        side //= 2
    return [*stages, "global_average_pool"]


def training(rows: int, has_classes: bool) -> str:
    epochs = min(max(MIN_EPOCHS, IMAGES_SEEN // rows), MAX_EPOCHS)
    smoothing = "  label_smoothing: 0.1\n" * has_classes
    return TRAIN.format(epochs=epochs, batch_size=by_size(BATCH_SIZES, rows)) + smoothing
