"""A small GPT, sized to a text."""

from netcli.autoconfig.draft import Draft, Setting, by_size, steps_for
from netcli.data.kinds.text import measure_text
from netcli.errors import Place, counted, input_error
from netcli.spec.sources import Source

HELD_OUT_FRACTION = 0.05  # of the text, for each of validation and test
MIN_CONTEXT, MAX_CONTEXT = 4, 64
BATCH_SIZE = 16
EPOCHS = 10  # more would teach a short text by heart
MIN_STEPS, MAX_STEPS = 200, 2000
SIZES = {0: (32, 2), 20_000: (64, 2), 200_000: (96, 3), 1_000_000: (128, 4)}  # width and depth

RECIPE = """\
blocks:
  transformer:
    - residual: [layer_norm, attention: {{heads: {heads}, causal: true}}]
    - residual: [layer_norm, dense: {{units: {hidden}, activation: gelu}}, dense: {width}]
model:
  - {{embedding: {width}, as: tokens}}
  - position_embedding
  - {{transformer: {{}}, repeat: {depth}}}
  - layer_norm
  - head: {{tie: tokens}}
train:
  steps: {steps}  # a long text repays more
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 2e-3, beta2: 0.99, weight_decay: 0.1}}}}
  warmup: {warmup}
  schedule: cosine
  clip_norm: 1
"""


def draft_for_text(source: Source, is_a_guess: bool) -> Draft:
    file, length, _ = measure_text(source)
    context = min(MAX_CONTEXT, int(HELD_OUT_FRACTION * length) // 2)
    if context < MIN_CONTEXT:
        raise input_error(
            f"this text has {counted(length, 'character')}, too few to learn from",
            Place(file),
            help=f"give at least {2 * MIN_CONTEXT / HELD_OUT_FRACTION:.0f}; for a table, name its "
            "--target",
        )
    width, depth = by_size(SIZES, length)
    steps = steps_for(length // context, EPOCHS, BATCH_SIZE, MIN_STEPS, MAX_STEPS)
    return Draft(
        kind="text",
        title="A small GPT that writes on, character by character. Try it with `netcli generate`.",
        data=[
            Setting("context", context, "the characters that it sees at once"),
            Setting("validation", HELD_OUT_FRACTION),
            Setting("test", HELD_OUT_FRACTION, "the end of the text, held out for the final score"),
        ],
        recipe=RECIPE.format(
            width=width,
            hidden=4 * width,
            heads=max(2, width // 32),
            depth=depth,
            steps=steps,
            warmup=steps // 20,
            batch_size=BATCH_SIZE,
        ),
        notes=["Read as a text to continue. If it is a table, name its --target."] * is_a_guess,
    )
