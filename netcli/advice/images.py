"""A convolutional network, as deep as its images are large."""

import math
from collections.abc import Sequence
from pathlib import Path

from netcli.advice.draft import HELD_OUT, Draft, Setting, model_section, steps_for
from netcli.datasets.images.folders import folder_rows, survey

FINAL_SIDE = 8  # images are halved until their shorter side is at most this
FILTERS = (32, 64, 128)
BATCH_SIZE = 32
EPOCHS = 30
FEWEST_STEPS, MOST_STEPS = 300, 20_000

AUGMENT = Setting("augment", ["flip", "shift"], "remove `flip` if a mirror changes the class")

BLOCKS = """\
blocks:
  conv:
    args: {filters: 32, stride: 1}
    layers:
      - conv2d: {filters: $filters, stride: $stride, padding: same, bias: false}
      - batch_norm
      - relu
"""
TRAIN = """\
train:
  steps: {steps}
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 3e-3, weight_decay: 0.05}}}}
  schedule: one_cycle
"""


def advise_images(folder: Path) -> Draft:
    found = survey(folder)
    folder_rows(folder, needs_target=True)  # refuses a folder that is not sorted by class
    return Draft(
        kind="images",
        title="Tells which folder an image belongs in.",
        data=[AUGMENT, HELD_OUT],
        recipe=image_recipe(found.shape, found.count, has_classes=True),
    )


def image_recipe(shape: Sequence[int], rows: int, has_classes: bool) -> str:
    model = model_section([*image_layers(shape), "head"])
    return BLOCKS + model + image_training(rows, has_classes)


def image_layers(shape: Sequence[int]) -> list[str]:
    """From an image to a vector, by way of `BLOCKS`."""
    halvings = max(0, math.ceil(math.log2(min(shape[:2]) / FINAL_SIDE)))
    widths = [FILTERS[min(number, len(FILTERS) - 1)] for number in range(max(1, halvings))]
    stride = 2 if halvings else 1
    layers = [f"conv: {{filters: {width}, stride: {stride}}}" for width in widths]
    return [*layers, f"conv: {max(widths[-1], FILTERS[1])}", "global_average_pool"]


def image_training(rows: int, has_classes: bool) -> str:
    steps = steps_for(rows, EPOCHS, BATCH_SIZE, FEWEST_STEPS, MOST_STEPS)
    smoothing = "  label_smoothing: 0.1\n" * has_classes
    return TRAIN.format(steps=steps, batch_size=BATCH_SIZE) + smoothing
