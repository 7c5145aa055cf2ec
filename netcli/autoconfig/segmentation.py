"""A small U-Net (Ronneberger and others, 2015), for images with a mask each."""

from netcli.autoconfig.draft import HELD_OUT, Draft, Setting, by_size, model_section
from netcli.autoconfig.images import SCALE, default_shape
from netcli.data.sources.masks import mask_rows
from netcli.encoders.inputs.image import shrink_to
from netcli.spec.data import DataSpec
from netcli.spec.sources import PairSource

MAX_SIDE = 128
FILTERS = (16, 32, 48, 64, 96)  # by level; each level halves the image
MIN_BOTTOM_SIDE = 4
IMAGES_SEEN = 24_000  # in the whole of training, within these epochs
MIN_EPOCHS, MAX_EPOCHS = 5, 200
BATCH_SIZES = {0: 4, 100: 8, 2000: 16}  # by the fewest images

AUGMENT = Setting(
    "augment", ["flip", "shift"], "masks move too; remove flip if left and right matter"
)

BLOCKS = """\
blocks:
  conv:
    args: [filters]
    layers:
      - conv2d: {filters: $filters, padding: same, bias: false}
      - batch_norm
      - relu
  down:
    args: [filters]
    layers:
      - {conv: $filters, as: skip}
      - max_pool2d
  up:  # reads two inputs: the small image, and the one to join it to
    args: [filters]
    layers:
      - {conv2d: {filters: $filters, kernel: 1}, from: "x[0]"}
      - upsample
      - {concat: {}, from: [_, "x[1]"]}
      - conv: $filters
"""
TRAIN = """\
train:
  epochs: {epochs}
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 5e-3, weight_decay: 0.05}}}}
  schedule: one_cycle
  monitor: iou
"""


def draft_for_masks(data: DataSpec) -> Draft:
    """`data` names the folders of the images and of their masks."""
    assert isinstance(data.train, PairSource) and data.train.targets
    (paths,) = mask_rows(data.train.inputs, data.train.targets, {}).ids
    size = shrink_to(shape := default_shape(paths), MAX_SIDE)
    depth = min(max((min(size) // MIN_BOTTOM_SIDE).bit_length() - 1, 1), len(FILTERS) - 1)
    step = 2**depth
    size = tuple(step * max(round(side / step), 1) for side in size)
    hint = f"multiples of {step}" + "; larger ones see more detail" * (max(shape[:2]) >= MAX_SIDE)
    epochs = min(max(MIN_EPOCHS, IMAGES_SEEN // len(paths)), MAX_EPOCHS)
    training = TRAIN.format(epochs=epochs, batch_size=by_size(BATCH_SIZES, len(paths)))
    settings = [Setting("shape", size, hint), Setting("scale", SCALE), AUGMENT]
    return Draft(
        kind="images",
        title="Gives each pixel of an image the class that its mask has there.",
        data=[*settings, *[HELD_OUT] * (not data.test)],
        recipe=BLOCKS + model_section(_layers(depth)) + training,
    )


def _layers(depth: int) -> list[str]:
    levels = list(enumerate(FILTERS[:depth], start=1))
    return [
        *(f"{{down: {filters}, as: down{level}}}" for level, filters in levels),
        *[f"conv: {FILTERS[depth]}"] * 2,
        *(f"{{up: {filters}, from: [_, down{level}.skip]}}" for level, filters in levels[::-1]),
        "head",
    ]
