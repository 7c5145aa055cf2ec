"""Encodings as earlier checkpoints stored them."""

from typing import Any

from netcli.datasets.encoding import MAIN_INPUT, rarest


def upgraded_encoding(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1's encoding, of one input and one target, in the present form."""
    target, layout = stored["target"], stored["layout"]
    if target["kind"] == "classes":
        target = {**target, "positive": rarest(target["frequencies"])}
    if layout is not None:
        layout = {
            "header": layout["header"],
            "width": layout["width"],
            "inputs": {MAIN_INPUT: layout["inputs"]},
            "targets": {target["name"]: [layout["target"]]},
        }
    return {
        "inputs": {MAIN_INPUT: _upgraded_input(stored)},
        "targets": [target],
        "layout": layout,
        "missing": stored["missing"],
        "labels": stored.get("labels", {}),
    }


def _upgraded_input(stored: dict[str, Any]) -> dict[str, Any]:
    match stored["inputs"]:
        case {"kind": "tensor"} as tensor:
            return {**tensor, "shape": stored["shape"], "divisor": stored["divisor"]}
        case {"columns": [{"kind": "category"} as column]}:
            return {"kind": "category", "column": column}
    return dict(stored["inputs"])
