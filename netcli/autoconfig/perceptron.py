"""A multilayer perceptron and its training, for arrays and for tables of very few rows."""

from typing import NamedTuple

from netcli.autoconfig.draft import Setting, by_size, steps_for


class Tuning(NamedTuple):
    bins: int
    batch_size: int
    min_steps: int
    rate: float
    weight_decay: float


TUNINGS = {  # by the fewest rows: more of them bear finer bins and less restraint
    0: Tuning(bins=4, batch_size=64, min_steps=600, rate=0.006, weight_decay=0.2),
    1000: Tuning(bins=8, batch_size=64, min_steps=1000, rate=0.006, weight_decay=0.2),
    3000: Tuning(bins=16, batch_size=128, min_steps=3000, rate=0.006, weight_decay=0.2),
    10_000: Tuning(bins=32, batch_size=128, min_steps=3000, rate=0.004, weight_decay=0.1),
}
EPOCHS = 30
MAX_STEPS = 50_000
MAX_BINS = 1000  # of all columns together, which bounds the first layer's cost

LAYERS = ["dense: {units: 128, activation: relu}", "dropout: 0.1"] * 2

TRAIN = """\
train:
  steps: {steps}  # the epoch with the best validation loss is the one kept
  batch_size: {tuning.batch_size}
  optimizer: {{adamw: {{lr: {tuning.rate}, weight_decay: {tuning.weight_decay}}}}}
  schedule: cosine
  ema: 0.99
"""


def bins_for(rows: int, columns: int) -> int:
    bins = min(by_size(TUNINGS, rows).bins, MAX_BINS // columns)
    return bins if bins > 1 else 0


def numbers_setting(rows: int, columns: int, scaling: str) -> Setting:
    if not (bins := bins_for(rows, columns)):
        return Setting("numbers", {"scaling": scaling})
    comment = "bins let the model bend sharply, as a tree does"
    return Setting("numbers", {"scaling": scaling, "bins": bins}, comment)


def training(rows: int) -> str:
    tuning = by_size(TUNINGS, rows)
    steps = steps_for(rows, EPOCHS, tuning.batch_size, tuning.min_steps, MAX_STEPS)
    return TRAIN.format(steps=steps, tuning=tuning)
