"""`init --pretrained` for a table with texts or images, and for a folder of either."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from netcli.autoconfig import perceptron
from netcli.autoconfig.backbones import (
    DEFAULT_SECONDS,
    IMAGE_MODEL,
    Workload,
    default_text_model,
    model_of,
    named_models,
    written_name,
)
from netcli.autoconfig.draft import HELD_OUT, Draft, Setting
from netcli.autoconfig.pretrained import TRAINED_FRACTION, VALIDATED_FRACTION, Branch, Plan
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.autoconfig.roles import Roles
from netcli.data.layout import MAIN_INPUT
from netcli.data.sources.reading import folder_rows
from netcli.encoders.subwords import Subwords
from netcli.errors import Place, input_error, listed, quoted
from netcli.pretrained.family import ImageFamily, TextFamily
from netcli.pretrained.preprocessing import image_settings
from netcli.pretrained.published import Published
from netcli.readers.column import sample_indices
from netcli.spec.data import DataSpec
from netcli.spec.sources import paths_of
from netcli.system.machine import usable_cores

SAMPLED_TEXTS = 1000
PADDING = 1.3  # the tokens that are computed, for each that a row has
MIN_DISTINCT_FRACTION = 0.5  # of a column of short texts
SHRINKAGES = (1, 0.75, 0.5)  # of an image's side, and squared of a text's length, to save time


def draft_for_table(table: TableProfile, request: Request) -> Draft:
    roles = Roles.of(table, request, {})
    texts, images = roles.inputs("text"), roles.inputs("image")
    if not (texts or images):  # names and titles are too short to be detected as text
        texts = [x for x in table.of_type("id", "category") if _is_varied_text(table, x)]
        roles = Roles.of(table, request, dict.fromkeys(texts, ("input", "")))
    if not (texts or images):
        hint = "leave it out; for numbers and categories, `init` writes a stronger model without it"
        raise input_error(
            "--pretrained needs a column of text or of images", Place(table.file), help=hint
        )
    others = [name for name in roles.inputs() if name not in (*texts, *images)]
    is_alone = (
        not others
        and len(images or texts) == 1
        and not (texts and images)
        and table.type_of((images or texts)[0]) in ("text", "image")
    )
    groups = {"text": texts} if texts else {}
    groups |= {f"image_{at}" if len(images) > 1 else "image": [x] for at, x in enumerate(images, 1)}
    groups = {MAIN_INPUT: texts or images} if is_alone else groups
    rows = sample_indices(table.row_count, SAMPLED_TEXTS)
    cells = zip(*(table.columns[name].take(rows).texts() for name in texts), strict=True)
    sample = ["\n".join(filter(None, row)) for row in cells]
    names = [name for name, columns in groups.items() if columns[0] in images]
    classes = max(len(target.class_names) for target in table.targets.values())
    blank = Plan((), bool(others), table.row_count, classes, usable_cores())
    plan, keys = _plan(blank, request, sample, next(iter(groups)), names)

    data = list(roles.settings())
    if numbers := len(roles.inputs("number")):
        data.append(perceptron.numbers_setting(table.row_count, numbers, "quantile"))
    if is_alone:
        data += _settings(keys[MAIN_INPUT])
    else:
        written = {x: {"columns": table.written(own)} | keys[x] for x, own in groups.items()}
        data.append(Setting("inputs", written))
    return Draft(
        kind="table",
        title=f"Predicts {listed(map(quoted, table.targets), most=5)} with a pretrained model.",
        data=[*data, _held_out(plan)],
        recipe=plan.recipe(),
        notes=[*roles.notes(), *plan.notes(request.time_limit)],
        columns=roles.columns,
        follows_time_limit=True,
    )


def draft_for_images(data: DataSpec, request: Request) -> Draft:
    """`data` names the folder of classes to train on."""
    rows = folder_rows(paths_of(data.train)["path"], needs_classes=True)
    ((classes,),) = rows.targets.values()
    blank = Plan((), False, len(rows), len(classes.factorize()[0]), usable_cores())
    plan, keys = _plan(blank, request, [], "", [MAIN_INPUT])
    return Draft(
        kind="images",
        title="Tells which folder an image belongs in, with a pretrained model.",
        data=[*_settings(keys[MAIN_INPUT]), *[_held_out(plan)] * (not data.test)],
        recipe=plan.recipe(),
        notes=list(plan.notes(request.time_limit)),
        follows_time_limit=True,
    )


def _plan(
    blank: Plan, request: Request, texts: Sequence[str], text_input: str, images: Sequence[str]
) -> tuple[Plan, dict[str, dict[str, object]]]:
    """Return the plan, and each input's keys. Inputs shrink only if even frozen models are slow."""
    named = named_models(request.pretrained)
    for_texts, for_images = (
        model_of(named, TextFamily, "text"),
        model_of(named, ImageFamily, "images"),
    )
    for model, is_read, what in ((for_texts, texts, "text"), (for_images, images, "images")):
        if model and not is_read:
            raise input_error(f"{model.name} reads {what}, but these data have none")
    for_texts = for_texts or (default_text_model(texts) if texts else None)
    for_images = for_images or (Published.read(IMAGE_MODEL) if images else None)
    subwords = for_texts and Subwords.of_model(for_texts.name, None)
    counts = np.array([len(each) for each in subwords.encode(texts)] if subwords else [])

    for shrinkage in SHRINKAGES:
        branches, keys = [], dict[str, dict[str, object]]()
        if for_texts and subwords:
            length = min(
                subwords.max_tokens, max(32, int(min(subwords.max_tokens, 1024) * shrinkage**2))
            )
            kept, name = np.minimum(counts, length), written_name(for_texts, request.folder)
            typical = int(np.clip(PADDING * kept.mean(), 1, max(1, kept.max())))
            branches.append(
                Branch(text_input, name, Workload(for_texts, (typical,)), max(1, int(kept.max())))
            )
            is_cut = length < min(subwords.max_tokens, counts.max())
            keys[text_input] = {"tokenizer": {"name": name, "length": length}} if is_cut else {}
        for each in images if for_images else ():
            assert for_images
            *size, channels = image_settings(for_images).shape
            size = [round(side * shrinkage) for side in size]
            workload = Workload(for_images, (*size, channels))
            branches.append(Branch(each, written_name(for_images, request.folder), workload))
            keys[each] = {"shape": size}
        plan = replace(blank, branches=branches)
        if plan.seconds <= (request.time_limit or (math.inf if texts else DEFAULT_SECONDS)):
            break
    return plan.within(request.time_limit), keys


def _settings(keys: dict[str, object]) -> Iterator[Setting]:
    comments = {
        "shape": "a smaller one is faster, and a little worse",
        "tokenizer": "cut to save time",
    }
    return (Setting(key, value, comments[key]) for key, value in keys.items())


def _held_out(plan: Plan) -> Setting:
    """A fine-tuned model is not refitted, so it spares fewer rows."""
    fraction = round(1 - TRAINED_FRACTION - VALIDATED_FRACTION, 2)
    return HELD_OUT._replace(value=fraction) if plan.epochs else HELD_OUT


def _is_varied_text(table: TableProfile, name: str) -> bool:
    texts, _ = table.columns[name].factorize()
    has_words = np.mean([" " in text or text.isalpha() for text in texts]) > MIN_DISTINCT_FRACTION
    return bool(has_words) and len(texts) > MIN_DISTINCT_FRACTION * table.row_count
