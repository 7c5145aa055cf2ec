"""`init --pretrained` for a table with texts or images, and for a folder of either."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netcli.autoconfig import perceptron
from netcli.autoconfig.backbones import (
    DEFAULT_SECONDS,
    IMAGE_MODEL,
    Machine,
    Workload,
    default_text_model,
    model_of,
    named_models,
    written_name,
)
from netcli.autoconfig.draft import HELD_OUT, Draft, Setting, by_size
from netcli.autoconfig.ensemble import Recipe, TableShape
from netcli.autoconfig.pretrained import (
    FOLDS,
    TRAINED_FRACTION,
    VALIDATED_FRACTION,
    WORDS_INPUT,
    Branch,
    Plan,
)
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.autoconfig.roles import Roles
from netcli.autoconfig.tables import text_shape
from netcli.data.layout import MAIN_INPUT
from netcli.data.sources.reading import folder_rows
from netcli.encoders.inputs.subwords import joined_texts
from netcli.encoders.subwords import Subwords
from netcli.errors import Place, input_error, listed, quoted
from netcli.pretrained.family import ImageFamily, TextFamily
from netcli.pretrained.preprocessing import image_settings
from netcli.pretrained.published import Published
from netcli.readers.column import sample_indices
from netcli.spec.data import DataSpec
from netcli.spec.sources import paths_of

TEXT_INPUT = "text"
SAMPLED_TEXTS = 1000
PADDING = 1.2  # the tokens that are computed, for each that a row has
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
    groups = {TEXT_INPUT: texts} if texts else {}
    groups |= {f"image_{at}" if len(images) > 1 else "image": [x] for at, x in enumerate(images, 1)}
    rows = sample_indices(table.row_count, SAMPLED_TEXTS)
    sample = joined_texts([table.columns[name].take(rows) for name in texts])
    names = [name for name, columns in groups.items() if columns[0] in images]
    classes = max(len(target.class_names) for target in table.targets.values())
    ngrams = _ngram_recipe(table, texts) if texts else None
    blank = Plan(
        (),
        bool(others),
        table.row_count,
        classes,
        Machine.for_limit(request.time_limit),
        ngrams=ngrams,
    )
    plan, keys = _plan(blank, request, sample, names)

    data = list(roles.settings())
    if numbers := len(roles.inputs("number")):
        data.append(perceptron.numbers_setting(table.row_count, numbers, "quantile"))
    inputs = {x: {"columns": table.written(own)} | keys[x] for x, own in groups.items()}
    if plan.ngrams:
        options = {"type": "text", "embedding": plan.ngrams.shape.texts[0].units}
        data.append(Setting("columns", dict.fromkeys(table.written(texts), options)))
        inputs[WORDS_INPUT] = {"columns": table.written(texts)}
    written = {name: own if len(own) > 1 else own["columns"] for name, own in inputs.items()}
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
    blank = Plan(
        (), False, len(rows), len(classes.factorize()[0]), Machine.for_limit(request.time_limit)
    )
    plan, keys = _plan(blank, request, [], [MAIN_INPUT])
    return Draft(
        kind="images",
        title="Tells which folder an image belongs in, with a pretrained model.",
        data=[
            Setting(
                "shape", keys[MAIN_INPUT]["shape"], "a smaller one is faster, and a little worse"
            ),
            *[_held_out(plan)] * (not data.test),
        ],
        recipe=plan.recipe(),
        notes=list(plan.notes(request.time_limit)),
        follows_time_limit=True,
    )


def _plan(
    blank: Plan, request: Request, texts: Sequence[str], images: Sequence[str]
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
                Branch(TEXT_INPUT, name, Workload(for_texts, (typical,)), max(1, int(kept.max())))
            )
            is_cut = length < min(subwords.max_tokens, counts.max())
            keys[TEXT_INPUT] = {"tokenizer": {"name": name, "length": length}} if is_cut else {}
        for each in images if for_images else ():
            assert for_images
            *size, channels = image_settings(for_images).shape
            size = [round(side * shrinkage) for side in size]
            workload = Workload(for_images, (*size, channels))
            branches.append(Branch(each, written_name(for_images, request.folder), workload))
            keys[each] = {"shape": size}
        plan = replace(blank, branches=branches)
        if request.time_limit and plan.seconds > request.time_limit:
            plan = replace(plan, ngrams=None)
        if plan.seconds <= (request.time_limit or (math.inf if texts else DEFAULT_SECONDS)):
            break
    return plan.within(request.time_limit), keys


def _ngram_recipe(table: TableProfile, texts: Sequence[str]) -> Recipe:
    classes = [len(target.class_names) for target in table.targets.values()]
    outputs = sum(count or 1 for count in classes)
    shapes = tuple(text_shape(table.columns[name], outputs) for name in texts)
    units = sum(each.units for each in shapes)
    shape = TableShape(table.row_count, 0, 0, units, outputs, any(classes), False, shapes)
    return Recipe(shape, members=1, folds=by_size(FOLDS, table.row_count), refit=1)


def _held_out(plan: Plan) -> Setting:
    """A fine-tuned model is not refitted, so it spares fewer rows."""
    fraction = round(1 - TRAINED_FRACTION - VALIDATED_FRACTION, 2)
    return HELD_OUT._replace(value=fraction) if plan.epochs else HELD_OUT


def _is_varied_text(table: TableProfile, name: str) -> bool:
    texts, _ = table.columns[name].factorize()
    has_words = np.mean([" " in text or text.isalpha() for text in texts]) > MIN_DISTINCT_FRACTION
    return bool(has_words) and len(texts) > MIN_DISTINCT_FRACTION * table.row_count
