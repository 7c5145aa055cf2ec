"""A model for a table whose rows stand alone."""

import numpy as np

from netcli.advice import images, perceptron
from netcli.advice.draft import HELD_OUT, Draft, Setting, joined, model_section
from netcli.advice.request import Request
from netcli.advice.roles import Roles
from netcli.advice.survey import Survey
from netcli.datasets.column import quoted
from netcli.datasets.columns.sampling import sample
from netcli.datasets.images.fitting import fit_image
from netcli.errors import Place, input_error, listed

MOST_MEASURED = 500  # images, to find their usual shape


def advise_table(survey: Survey, request: Request) -> Draft:
    roles = Roles.of(survey, request, {})
    _require_inputs(roles)
    data = list(roles.settings())
    if numbers := roles.inputs("number"):
        data.append(perceptron.numbers_setting(survey.row_count, len(numbers)))
    has_classes = any(target.kind == "classes" for target in survey.targets.values())
    if pictures := _picture_inputs(roles):
        groups = {name: [survey.keys[column]] for name, column in pictures.items()}
        data += [Setting("inputs", groups), images.AUGMENT]
        model = model_section(_joined_layers(roles, pictures))
        recipe = images.BLOCKS + model + images.image_training(survey.row_count, has_classes)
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


def _picture_inputs(roles: Roles) -> dict[str, str]:
    """Each column of image paths, by the name of the input that it needs for itself."""
    columns = roles.inputs("image")
    suffixes = [f"_{number + 1}" for number in range(len(columns))] if len(columns) > 1 else [""]
    return {f"image{suffix}": column for suffix, column in zip(suffixes, columns, strict=False)}


def _joined_layers(roles: Roles, pictures: dict[str, str]) -> list[str]:
    """A branch for each image, and one for any other columns, which meet before the head."""
    branches = {}
    for name, column in pictures.items():
        cells = roles.survey.columns[column]
        rows = np.flatnonzero(~cells.missing)
        shape = fit_image(cells, rows[sample(len(rows), MOST_MEASURED)], None, None).shape
        branches[name] = images.image_layers(shape)
    if len(roles.inputs()) > len(pictures):
        branches["x"] = perceptron.LAYERS
    if len(branches) == 1:
        return [*branches.popitem()[1], "head"]
    return [*joined(branches), perceptron.LAYERS[0], "head"]
