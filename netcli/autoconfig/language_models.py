"""LoRA on a published language model, for a text or for conversations."""

import math
from bisect import bisect
from contextlib import suppress

import numpy as np

from netcli.autoconfig.backbones import (
    CHAT_MODEL,
    DEFAULT_SECONDS,
    TEXT_MODEL,
    Machine,
    Workload,
    measure_machine,
    model_of,
    named_models,
    time_note,
    written_name,
)
from netcli.autoconfig.draft import Draft, Setting, flow, rounded
from netcli.autoconfig.request import Request
from netcli.data.kinds.conversations import MAX_DEFAULT_CONTEXT
from netcli.data.kinds.text import SUBWORD_CONTEXT, measure_text, read_text
from netcli.encoders.chat import conversation_tokens
from netcli.encoders.subwords import Subwords
from netcli.errors import InputError, Place, counted, input_error
from netcli.pretrained.family import LanguageFamily
from netcli.pretrained.published import Published
from netcli.readers.column import sample_indices
from netcli.readers.conversations import holds_conversations, read_conversations
from netcli.readers.files import suffix_of
from netcli.readers.json_tables import SUFFIXES
from netcli.readers.text import TextFile
from netcli.spec.sources import FileSource, Source

SAMPLED_CONVERSATIONS, SAMPLED_LETTERS = 300, 200_000
BATCH_TOKENS, MAX_BATCH_TOKENS = 512, 2048  # in a batch of typical rows, and of the longest
MAX_BATCH_SIZE = 8
MIN_CONTEXT = 8
MAX_EPOCHS, MIN_STEPS = 3, 10
MAX_HELD_OUT_FRACTION, HELD_OUT_TOKENS = 0.1, 3000  # for each of validation and test
MIN_HELD_OUT_CONVERSATIONS = 10
PADDING = 1.25  # the tokens of a conversation that are computed, for each that it has

START_SECONDS = 50.0  # mostly to plan and compile
STEP_COST, SCORING_COST = 2.4, 2.0  # in forward passes; scoring includes the metrics and baseline

RECIPE = """\
model:
  - pretrained: {{name: {name}, lora: 16}}  # without `lora`, use a tenth of the `lr`
train:
  {length}
  batch_size: {batch_size}
  optimizer: {{adamw: {{lr: 0.0005, weight_decay: 0}}}}
  warmup: {warmup}
  schedule: linear
  clip_norm: 1
"""


def is_conversations(source: Source) -> bool:
    if isinstance(source, FileSource) and suffix_of(source.path) in SUFFIXES:
        with suppress(InputError):  # reading it as a table reports that
            start = next(TextFile(source.path, source.encoding).blocks(), b"")
            return holds_conversations(start.decode())
    return False


def draft_for_language_model(request: Request) -> Draft:
    named = named_models(request.pretrained)
    if not (published := model_of(named, LanguageFamily, "text")) and named:
        raise named[0].error("it cannot write text", f"name a causal model, such as {TEXT_MODEL}")
    source = request.source
    # This is how `train` will read it.
    if is_chat := isinstance(source, FileSource) and suffix_of(source.path) in SUFFIXES:
        file, content = read_text(source)
        conversations = list(read_conversations(content, file))
    else:
        file, letters, start = measure_text(source, SAMPLED_LETTERS)
    published = published or Published.read(CHAT_MODEL if is_chat else TEXT_MODEL)
    subwords, data = Subwords.of_model(published.name, None), list[Setting]()
    if is_chat:
        some = (
            conversations[at] for at in sample_indices(len(conversations), SAMPLED_CONVERSATIONS)
        )
        counts = [len(conversation_tokens(subwords, x, Place(file, line))[0]) for line, x in some]
        longest = min(max(counts), MAX_DEFAULT_CONTEXT, subwords.max_tokens)
        samples, length = len(conversations), min(longest, int(PADDING * np.mean(counts)))
        least = MIN_HELD_OUT_CONVERSATIONS / samples
    else:
        tokens = len(subwords.encode([start])[0]) * letters // len(start)
        longest = length = min(
            SUBWORD_CONTEXT, subwords.max_tokens, int(tokens * MAX_HELD_OUT_FRACTION) // 2
        )
        if length < MIN_CONTEXT:
            raise input_error(
                f"this text has {counted(tokens, 'token')}, too few to learn from", Place(file)
            )
        samples, least = tokens // length, 0.0
        data.append(Setting("context", length, "the tokens that it sees at once"))
    wanted = max(least, HELD_OUT_TOKENS / (samples * length))
    fraction = rounded(min(MAX_HELD_OUT_FRACTION, wanted), 2)
    batch_size = max(1, min(BATCH_TOKENS // length, MAX_BATCH_TOKENS // longest, MAX_BATCH_SIZE))

    workload = Workload(published, (length,), predicts_tokens=True)
    epoch = max(1, math.ceil(samples * (1 - 2 * fraction) / batch_size))

    def seconds(steps: int, machine: Machine) -> float:
        checks = math.ceil(steps / epoch)
        scored = (checks + 2) * fraction * samples * longest / length
        passes = STEP_COST * steps * batch_size + SCORING_COST * scored
        storage = (checks + 1) * workload.storage_seconds
        return START_SECONDS + workload.forward_seconds(passes, machine) + storage

    machine, limit = Machine.for_limit(request.time_limit), request.time_limit or DEFAULT_SECONDS
    fitting = bisect(range(1, MAX_EPOCHS * epoch + 1), limit, key=lambda x: seconds(x, machine))
    steps = max(fitting, MIN_STEPS)
    steps -= steps % epoch if steps > epoch else 0
    notes = [time_note(seconds(steps, measure_machine()), request.time_limit)]
    if steps < epoch:
        notes.append(
            f"That covers {steps / epoch:.0%} of the data. A longer --time-limit covers more."
        )
    return Draft(
        kind="text",
        title="Fine-tunes a published language model. Try it with `netcli generate`.",
        data=[
            *data,
            Setting("validation", fraction),
            Setting("test", fraction, "held out for the final score"),
        ],
        recipe=RECIPE.format(
            name=flow(written_name(published, request.folder)),
            length=f"epochs: {steps // epoch}" if steps >= epoch else f"steps: {steps}",
            batch_size=batch_size,
            warmup=steps // 15,
        ),
        notes=["Read as conversations. To predict a column instead, name its --target."] * is_chat
        + notes,
        follows_time_limit=True,
    )
