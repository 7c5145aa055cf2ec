"""An export is tried on made-up rows, against netcli's own interpreter, before it is written."""

from collections.abc import Callable, Sequence

import numpy as np

from netcli.backends.reference.backend import Interpreter
from netcli.datasets import Encoding
from netcli.datasets.column import quoted
from netcli.datasets.encoding import ColumnsInput, NumberColumn
from netcli.errors import input_error
from netcli.export.assembly import Exported
from netcli.export.ports import Port
from netcli.graph import Array
from netcli.inference.predictor import decode_outputs
from netcli.interchange.onnx_export import runtime
from netcli.ops.gather_scatter import IndexFault

TOLERANCE = 1e-3  # of an output's largest value: well above rounding, and well below a mistake

Runner = Callable[[list[Array]], Sequence[Array]]


def is_confirmed(exported: Exported, run: Runner) -> bool:
    """False if the model takes no made-up rows, as one that reads numbers as indices may not."""
    example, random = exported.example, np.random.default_rng(0)
    raw = [
        _made_up(port, exported.trained.model.encoding, random) for port in example.inputs.values()
    ]
    try:
        expected = _expected(exported, raw)
    except IndexFault:
        return False
    if name := _differing(exported, run(raw), expected):
        raise input_error(
            f"the export's {quoted(name)} differs from netcli's own, so nothing was written",
            help="the model may magnify rounding; if not, this is a fault in netcli to report",
        )
    alone = run([x[-1:] for x in raw])
    if name := _differing(exported, alone, {name: x[-1:] for name, x in expected.items()}):
        raise input_error(
            f"a row's {quoted(name)} depends on the rest of its batch, so no export can give "
            "what `predict` does",
            help="look for a formula that uses `batch` as a number, or that works along axis 0",
        )
    return True


def _expected(exported: Exported, raw: list[Array]) -> dict[str, Array]:
    """The outputs that are numbers. A label may fairly differ where two classes tie."""
    example, predicting = exported.example, exported.example.predicting
    preprocessing = example.listing(list(example.stored.values()), {})
    stored = runtime.run(preprocessing.block, raw, preprocessing.arrays)
    pairs = zip(example.stored, stored, strict=True)
    batch = {x.attributes["name"]: np.ascontiguousarray(values) for x, values in pairs}
    found = Interpreter(predicting.program).run(exported.arrays | batch)
    columns = decode_outputs(predicting, found, None)
    expected = {}
    for name, port in example.outputs.items():
        if classes := port.details.get("classes"):
            prefix = name.removesuffix("probabilities")
            expected[name] = np.stack([columns[f"{prefix}probability_{x}"] for x in classes], -1)
        elif port.type != "string":
            expected[name] = columns[name]
    return expected


def _differing(exported: Exported, found: Sequence[Array], expected: dict[str, Array]) -> str:
    outputs = dict(zip(exported.example.outputs, found, strict=True))
    for name, wanted in expected.items():
        scale = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=1)
        if outputs[name].shape != wanted.shape or not np.allclose(
            outputs[name], wanted, rtol=0, atol=TOLERANCE * scale, equal_nan=True
        ):
            return name
    return ""


def _made_up(port: Port, encoding: Encoding, random: "np.random.Generator") -> Array:
    details, shape = port.details, port.node.shape
    match details["kind"]:
        case "number":
            fitted = next(
                column
                for each in encoding.inputs.values()
                if isinstance(each, ColumnsInput)
                for column in each.columns
                if isinstance(column, NumberColumn) and column.name == details["source"]
            )
            return random.normal(fitted.mean, fitted.std, shape)
        case "tensor":
            return np.round(random.random(shape) * max(details["divisor"], 1)).astype(np.float32)
        case "date":
            return np.asarray(random.integers(20_000, size=shape).astype("M8[D]").astype(np.str_))
        case "text" if "buckets" in details:
            return random.integers(details["buckets"] + 1, size=shape)
    choices = details.get("categories") or details.get("vocabulary") or ["no", "yes"]
    return np.asarray(random.choice(choices, shape))
