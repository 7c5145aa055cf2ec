"""A model for a table whose rows stand alone."""

import math
from typing import Any

import numpy as np

from netcli.autoconfig import images, perceptron
from netcli.autoconfig.budget import default_recipe, estimate_seconds, recipe_within
from netcli.autoconfig.draft import (
    HELD_OUT,
    Draft,
    Setting,
    by_size,
    model_section,
    parallel_branches,
)
from netcli.autoconfig.ensemble import TableShape, TextShape
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.autoconfig.roles import Roles
from netcli.encoders import ClassTarget
from netcli.encoders.columns.text import TextEncoder, TextOptions
from netcli.encoders.inputs.image import shrink_to
from netcli.encoders.numeric import read_numbers
from netcli.encoders.targets.number import NumberTarget
from netcli.encoders.tfidf import DEFAULT_VOCABULARY, sample_texts
from netcli.errors import Place, counted, input_error, listed, quoted
from netcli.readers.column import Column
from netcli.system.machine import usable_cores

MAX_ONE_HOT, EMBEDDING = 100, 8
OTHER_FEATURES = 16  # roughly, for a date
TEXT_UNITS = {0: 8, 7: 16, 15: 32, 31: 64}  # by the fewest outputs
PROFILED_CHARACTERS = 2**20
MIN_SKEW = 1.0
MIN_ENSEMBLE_ROWS = 50


def draft_for_table(table: TableProfile, request: Request) -> Draft:
    roles = Roles.of(table, request, {})
    _require_inputs(roles)
    data, notes = list(roles.settings()), roles.notes()
    shape = _shape_of(table, roles)
    if shape.numbers:
        # Ranks are enough to tell classes apart. A number often follows its inputs' own scale.
        scaling = "quantile" if shape.has_classes else "robust"
        data.append(perceptron.numbers_setting(table.row_count, shape.numbers, scaling))
    if groups := _image_inputs(roles):
        data += [Setting("inputs", groups), images.AUGMENT]
        model = model_section(_image_layers(roles, groups))
        recipe = images.BLOCKS + model + images.training(table.row_count, shape.has_classes)
    elif table.row_count < MIN_ENSEMBLE_ROWS:
        recipe = model_section([*perceptron.LAYERS, "head"]) + perceptron.training(table.row_count)
    else:
        if any(table.count_distinct(name) > MAX_ONE_HOT for name in roles.inputs("category")):
            data.append(
                Setting("categories", {"most_one_hot": MAX_ONE_HOT, "embedding": EMBEDDING})
            )
        if shape.texts:
            options = {"type": "text", "embedding": shape.texts[0].units}
            columns = dict.fromkeys(table.written(roles.inputs("text")), options)
            data.append(Setting("columns", columns, "word and character n-grams, by TF-IDF"))
        recipe = _ensemble(shape, request.time_limit, notes)
    return Draft(
        kind="table",
        title=f"Predicts {listed(map(quoted, table.targets), most=5)} from the rest of its row.",
        data=[*data, HELD_OUT],
        recipe=recipe,
        notes=notes,
        columns=roles.columns,
        follows_time_limit=not groups,
    )


def _ensemble(shape: TableShape, time_limit: float | None, notes: list[str]) -> str:
    if not time_limit:
        return default_recipe(shape).written()
    recipe = recipe_within(shape, time_limit, cores := usable_cores())
    seconds, machine = math.ceil(estimate_seconds(recipe, cores)), counted(cores, "core")
    note = f"Training should take at most about {seconds:,} s on {machine}."
    notes.append(note + " No model for this table is faster." * (seconds > time_limit))
    return recipe.written(f"for {time_limit:g} s on {machine}; ")


def _shape_of(table: TableProfile, roles: Roles) -> TableShape:
    inputs, categories = roles.inputs(), roles.inputs("category")
    numbers = sum(table.schemas[x].spec.type.shared_options == "numbers" for x in inputs)
    widths = [table.count_distinct(name) for name in categories]
    others = sum(width if width <= MAX_ONE_HOT else EMBEDDING for width in widths)
    targets = table.targets.values()
    outputs = sum(len(each.class_names) or 1 for each in targets)
    texts = [text_shape(table.columns[name], outputs) for name in roles.inputs("text")]
    others += OTHER_FEATURES * len(roles.inputs("date")) + sum(each.units for each in texts)
    return TableShape(
        rows=table.row_count,
        numbers=numbers,
        bins=perceptron.bins_for(table.row_count, numbers) if numbers else 0,
        others=others + len(inputs) - numbers - len(categories) - len(texts),
        outputs=outputs,
        has_classes=any(isinstance(each, ClassTarget) for each in targets),
        is_skewed=all(_is_skewed(table, name) for name in table.targets),
        texts=tuple(texts),
    )


def text_shape(column: Column, outputs: int) -> TextShape:
    """Estimate it from a sample. A vocabulary grows no faster than its texts."""
    texts = column.lazy_texts()
    sample = sample_texts(texts, PROFILED_CHARACTERS)
    tfidf = TextEncoder.fit(Column.from_texts(sample), TextOptions()).tfidf
    assert tfidf
    ngrams = min(len(tfidf.ngrams) * len(texts) // len(sample), DEFAULT_VOCABULARY)
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return TextShape(size, ngrams, tfidf.slots, by_size(TEXT_UNITS, outputs))


def _is_skewed(table: TableProfile, name: str) -> bool:
    """Whether a target is never negative and has a long upper tail, as counts and prices do."""
    if not isinstance(target := table.targets[name], NumberTarget) or target.notation:
        return False
    column = table.columns[name].with_na_missing()
    values = read_numbers(column.take(np.flatnonzero(~column.missing)))
    deviations = (values - values.mean()) / (values.std() or 1)
    return bool(values.min() >= 0 and np.mean(deviations**3) > MIN_SKEW)


def _require_inputs(roles: Roles) -> None:
    if roles.inputs():
        return
    left_out = (f"{quoted(each.name)} ({each.reason})" for each in roles.columns if each.reason)
    reasons = listed(left_out, most=5)
    raise input_error(
        "no column is left to predict from",
        Place(roles.table.file),
        label=reasons and f"left out: {reasons}",
        help="to forecast the target from its own past, add --kind series",
    )


def _image_inputs(roles: Roles) -> dict[str, dict[str, Any]]:
    """Give each column of image paths an input of its own."""
    names, inputs = roles.inputs("image"), {}
    for number, name in enumerate(names, start=1):
        shape = images.default_shape(roles.table.columns[name])
        inputs[f"image_{number}" if len(names) > 1 else "image"] = {
            "columns": roles.table.written([name]),
            "shape": shrink_to(shape, images.MAX_SIDE),
            "scale": images.SCALE,
        }
    return inputs


def _image_layers(roles: Roles, image_inputs: dict[str, dict[str, Any]]) -> list[str]:
    """Return a branch for each image and one for any other columns, which meet before the head."""
    branches = {name: images.layers(group["shape"]) for name, group in image_inputs.items()}
    if len(roles.inputs()) > len(image_inputs):
        branches["x"] = perceptron.LAYERS
    if len(branches) == 1:
        return [*branches.popitem()[1], "head"]
    return [*parallel_branches(branches), perceptron.LAYERS[0], "head"]
