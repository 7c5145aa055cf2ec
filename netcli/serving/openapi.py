"""The OpenAPI description of a served model, with its own columns."""

import numpy as np

from netcli import __version__
from netcli.serving.fields import Schema
from netcli.serving.service import PARAMETERS, Service

_ERRORS = {
    "400": "A row or a parameter is wrong.",
    "408": "The body did not arrive in time.",
    "413": "The request is too large.",
}


def describe_api(name: str, service: Service) -> Schema:
    fields, text = service.fields, {"type": "string"}
    instance = _object(
        {x.name: x.schema for x in fields}, [x.name for x in fields if x.is_required]
    )
    ids = {each.name: text for each in fields if not each.is_required}
    columns = service.plain_columns | service.optional_columns
    prediction = _object(
        ids | {key: _column_schema(x) for key, x in columns.items()}, [*service.plain_columns]
    )
    reply = {"predictions": _list_of("Prediction"), "warnings": {"type": "array", "items": text}}
    request = _object({"instances": _list_of("Instance") | {"minItems": 1}}, ["instances"])
    error = _object({"error": text, "hint": text}, ["error"])
    predict = {
        "summary": "Predict each instance.",
        "parameters": [
            {"name": key, "in": "query", "description": meaning, "schema": {"type": kind}}
            for key, (kind, meaning) in PARAMETERS.items()
        ],
        "requestBody": _body("One instance for each row.", request) | {"required": True},
        "responses": {"200": _body("The predictions.", _object(reply, ["predictions"]))}
        | {status: _body(meaning, error) for status, meaning in _ERRORS.items()},
    }
    health = _body("The model is ready.", _object({"status": text, "model": text}, ["model"]))
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": __version__},
        "paths": {
            "/predict": {"post": predict},
            "/health": {"get": {"responses": {"200": health}}},
        },
        "components": {"schemas": {"Instance": instance, "Prediction": prediction}},
    }


def _column_schema(column: np.ndarray) -> Schema:
    if column.ndim > 1:
        return {"type": "array"}
    return {"type": "string" if column.dtype.kind in "OU" else ["number", "null"]}


def _object(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required}


def _list_of(component: str) -> Schema:
    return {"type": "array", "items": {"$ref": f"#/components/schemas/{component}"}}


def _body(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
