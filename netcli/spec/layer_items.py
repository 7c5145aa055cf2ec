"""Parses a model item that applies a layer or an op, and validates its arguments."""

import ast
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from netcli.documents.section import FieldError, FilePath
from netcli.errors import InputError, did_you_mean, input_error, listed
from netcli.graph import Op
from netcli.nn import LAYERS, LOSSES
from netcli.nn.heads import Head
from netcli.nn.onnx_layer import Onnx
from netcli.nn.op_layers import inputs_and_arguments
from netcli.nn.pretrained_layer import Pretrained
from netcli.ops.signatures import takes_array
from netcli.spec.calls import Call, parameters_of, parse_call
from netcli.spec.formula import Formula, dotted, parse_formula
from netcli.spec.items import Apply
from netcli.spec.located import Located
from netcli.spec.problems import validation_problems

Parsed = TypeVar("Parsed")


def validated(parse: Callable[[Any], Parsed], written: Located) -> Parsed:
    """Call `parse` on the plain value, and add source positions to its errors."""
    try:
        return parse(written.plain())
    except ValidationError as error:
        raise InputError(*validation_problems(error, written.document())) from None
    except FieldError as mistake:
        place = written.get(mistake.key or "").key_place if written.entries else written.place
        raise input_error(str(mistake), place, label=mistake.label, help=mistake.help) from None


def parse_loss(written: Located) -> Call:
    return validated(lambda plain: parse_call(plain, LOSSES, "loss"), written)


def parse_layer(name: str, given: Located) -> Apply:
    whole = Located({name: given}, given.key_place)
    call = validated(lambda plain: parse_call(plain, LAYERS, "layer"), whole)
    parameters = parameters_of(call.function)
    arguments = given.entries or {each.name: given for each in parameters[:1] if given.value}
    formulas = {
        each.name: parse_formula(arguments[each.name])
        for each in parameters
        if takes_array(each) and call.arguments[each.name] is not None and each.name in arguments
    }
    if call.function is Onnx:
        validated(TypeAdapter(FilePath).validate_python, file := arguments.get("path", given))
        return Apply(call, file=file)
    if call.function is Pretrained:
        return Apply(call, file=arguments.get("name", given))
    if call.function is not Head:
        return Apply(call, formulas)
    if tie := call.arguments["tie"]:
        formulas["tie"] = parse_formula(replace(arguments["tie"], value=f"{tie}.weight"))
        if not dotted(formulas["tie"].tree):
            raise input_error(f"`tie` names one embedding, but is `{tie}`", arguments["tie"].place)
    return Apply(call, formulas, parse_loss(given.get("loss")) if call.arguments["loss"] else None)


def parse_op(op: Op[Any], given: Located, inputs: int) -> Apply:
    """Parse an item that applies an op.

    Ops validate their own arguments when built, so this checks only names and simple types.
    """
    parameters = {each.name: each for each in inputs_and_arguments(op, inputs)[1]}
    takes = f"{op.name} takes {listed(parameters) or 'no arguments'}"
    arguments = given.entries
    if given.value is not None and not isinstance(given.value, dict):
        if not parameters:
            hint = f"write `{op.name}` alone"
            raise input_error(takes, given.key_place, label=op.summary.split("\n")[0], help=hint)
        arguments = {next(iter(parameters)): given}
        if op.name == "clip" and len(given.as_list) == 2:
            arguments = dict(zip(parameters, given.as_list, strict=False))
    formulas, settings = {}, dict[str, Any]()
    for key, value in arguments.items():
        if key not in parameters:
            message, hint = f"{op.name} has no argument `{key}`", did_you_mean(key, parameters)
            raise input_error(message, value.key_place, label=takes, help=hint)
        if key == "index":
            formulas[key] = _parse_index(value)
        elif takes_array(parameters[key]) and value.value is not None:
            formulas[key] = parse_formula(value)
        elif (annotation := parameters[key].annotation) in (bool, int, float):
            by_name = TypeAdapter[dict[str, Any]](dict[str, annotation])  # type: ignore[valid-type]
            settings |= validated(by_name.validate_python, replace(value, value={key: value}))
        else:
            settings[key] = value.plain()
    return Apply(Call(op.name, op, settings), formulas)


def _parse_index(written: Located) -> Formula:
    """Parse an index expression: the text between the brackets of `_[...]`."""
    text = ", ".join(str(each.plain()) for each in written.as_list)
    formula = parse_formula(replace(written, value=f"_[{text}]"))
    if not isinstance(formula.tree, ast.Subscript):
        raise input_error(f"`{text}` is not an index", written.place, help='such as `":, 0"`')
    return replace(formula, tree=formula.tree.slice)
