"""A multilayer perceptron and its training, as tuned on the tables that docs/accuracy.md names."""

from netcli.advice.draft import Setting, steps_for

BATCH_SIZE = 128
EPOCHS = 25
FEWEST_STEPS, MOST_STEPS = 2000, 50_000

LAYERS = ["dense: {units: 128, activation: relu}", "dropout: 0.1"] * 2

TRAIN = """\
train:
  steps: {steps}  # the epoch with the best validation loss is the one kept
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 6e-3, weight_decay: 0.2}}}}
  schedule: cosine
  ema: 0.99
"""


def numbers_setting(rows: int, columns: int) -> Setting:
    comment = "bins let the model bend sharply, as a tree does"
    return Setting("numbers", {"scaling": "robust", "bins": 16}, comment)


def training(rows: int, has_classes: bool) -> str:
    steps = steps_for(rows, EPOCHS, BATCH_SIZE, FEWEST_STEPS, MOST_STEPS)
    smoothing = "  label_smoothing: 0.1\n" * has_classes
    return TRAIN.format(steps=steps, batch_size=BATCH_SIZE) + smoothing
