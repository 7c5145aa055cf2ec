"""A model for a table whose rows stand alone."""

from typing import Any

import numpy as np

from netcli.autoconfig import images, perceptron
from netcli.autoconfig.draft import HELD_OUT, Draft, Setting, joined, model_section
from netcli.autoconfig.request import Request
from netcli.autoconfig.roles import Roles
from netcli.autoconfig.survey import Survey
from netcli.errors import quoted
from netcli.datasets.columns.sampling import sample
from netcli.datasets.images.fitting import fit_image
from netcli.datasets.images.folders import MAX_SURVEYED
from netcli.errors import Place, input_error, listed


def advise_table(survey: Survey, request: Request) -> Draft:
    roles = Roles.of(survey, request, {})
    _require_inputs(roles)
    data = list(roles.settings())
    if numbers := roles.inputs("number"):
        data.append(perceptron.numbers_setting(survey.row_count, len(numbers)))
    has_classes = any(target.kind == "classes" for target in survey.targets.values())
    if groups := _image_inputs(roles):
        data += [Setting("inputs", groups), images.AUGMENT]
        model = model_section(_joined_layers(roles, groups))
        recipe = images.BLOCKS + model + images.training(survey.row_count, has_classes)
    else:
        model = model_section([*perceptron.LAYERS, "head"])
        recipe = model + perceptron.training(survey.row_count, has_classes)
    return Draft(
        kind="table",
        title=f"Predicts {listed(map(quoted, survey.targets), most=5)} from the rest of its row.",
        data=[*data, HELD_OUT],
        recipe=recipe,
        notes=roles.notes(),
        columns=roles.findings,
    )


def _require_inputs(roles: Roles) -> None:
    if roles.inputs():
        return
    left_out = (f"{quoted(each.name)} ({each.reason})" for each in roles.findings if each.reason)
    reasons = listed(left_out, most=5)
    raise input_error(
        "no column is left to predict from",
        Place(roles.survey.file),
        label=reasons and f"left out: {reasons}",
        help="to forecast the target from its own past, add --kind series",
    )


def _image_inputs(roles: Roles) -> dict[str, dict[str, Any]]:
    """Each column of image paths needs an input of its own."""
    names, inputs = roles.inputs("image"), {}
    for number, name in enumerate(names, start=1):
        column = roles.survey.columns[name]
        rows = np.flatnonzero(~column.missing)
        shape = fit_image(column, rows[sample(len(rows), MAX_SURVEYED)], None, None).shape
        inputs[f"image_{number}" if len(names) > 1 else "image"] = {
            "columns": roles.survey.written([name]),
            "shape": images.affordable_size(shape),
            "scale": images.SCALE,
        }
    return inputs


def _joined_layers(roles: Roles, image_inputs: dict[str, dict[str, Any]]) -> list[str]:
    """A branch for each image, and one for any other columns, which meet before the head."""
    branches = {name: images.layers(group["shape"]) for name, group in image_inputs.items()}
    if len(roles.inputs()) > len(image_inputs):
        branches["x"] = perceptron.LAYERS
    if len(branches) == 1:
        return [*branches.popitem()[1], "head"]
    return [*joined(branches), perceptron.LAYERS[0], "head"]
