"""A model for a table whose rows stand alone."""

from typing import Any

from netcli.autoconfig import images, perceptron
from netcli.autoconfig.draft import HELD_OUT, Draft, Setting, model_section, parallel_branches
from netcli.autoconfig.profile import TableProfile
from netcli.autoconfig.request import Request
from netcli.autoconfig.roles import Roles
from netcli.encoders import ClassTarget
from netcli.encoders.inputs.image import shrink_to
from netcli.errors import Place, input_error, listed, quoted


def draft_for_table(table: TableProfile, request: Request) -> Draft:
    roles = Roles.of(table, request, {})
    _require_inputs(roles)
    data = list(roles.settings())
    if numbers := [
        x for x in roles.inputs() if table.schemas[x].spec.type.shared_options == "numbers"
    ]:
        data.append(perceptron.numbers_setting(table.row_count, len(numbers)))
    has_classes = any(isinstance(target, ClassTarget) for target in table.targets.values())
    if groups := _image_inputs(roles):
        data += [Setting("inputs", groups), images.AUGMENT]
        model = model_section(_image_layers(roles, groups))
        recipe = images.BLOCKS + model + images.training(table.row_count, has_classes)
    else:
        model = model_section([*perceptron.LAYERS, "head"])
        recipe = model + perceptron.training(table.row_count, has_classes)
    return Draft(
        kind="table",
        title=f"Predicts {listed(map(quoted, table.targets), most=5)} from the rest of its row.",
        data=[*data, HELD_OUT],
        recipe=recipe,
        notes=roles.notes(),
        columns=roles.columns,
    )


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
