"""Running an export on made-up rows, beside netcli's own interpreter, before it is written."""

from collections.abc import Callable

import numpy as np

from netcli.backends.reference.backend import Interpreter
from netcli.data import Preprocessor
from netcli.errors import InputError, input_error, quoted
from netcli.export.assembly import Export
from netcli.graph import Array
from netcli.interchange.onnx_export import runtime
from netcli.ops.gather_scatter import IndexFault
from netcli.readers.column import Column

TOLERANCE = 1e-3  # of an output's largest value: well above rounding, and well below a mistake

Runner = Callable[[dict[str, Array]], dict[str, Array]]  # from inputs to outputs, by name


def verify(export: Export, run: Runner) -> bool:
    """Raise if `run` differs from netcli. Return whether the model took the made-up rows at all.

    One that reads its numbers as indices may not.
    """
    random = np.random.default_rng(0)
    ports = export.example.inputs
    raw = {name: x.sampler(random, x.node.shape) for name, x in ports.items() if x.sampler}
    try:
        expected = _expected(export, raw)
    except IndexFault:
        return False
    if name := _differing(run(raw), expected):
        raise input_error(
            f"the export's {quoted(name)} differs from netcli's own, so nothing was written",
            help="the model may magnify rounding; if not, this is a fault in netcli to report",
        )
    alone = run({name: x[-1:] for name, x in raw.items()})
    if name := _differing(alone, {name: x[-1:] for name, x in expected.items()}):
        raise input_error(
            f"a row's {quoted(name)} depends on the rest of its batch, so no export can give "
            "what `predict` does",
            help="look for a formula that uses `batch` as a number, or that works along axis 0",
        )
    return True


def verify_copied_encoders(preprocessor: Preprocessor, copied: Preprocessor) -> None:
    """Raise unless a script's copy of each column type encodes its samples as the original does."""
    pairs = {
        original.kind: (original, copy)
        for name, fitted in preprocessor.inputs.items()
        for original, copy in zip(fitted.encoders, copied.inputs[name].encoders, strict=True)
    }
    for kind, (original, copy) in pairs.items():
        for column in map(Column.from_texts, original.samples):
            try:
                expected = original.transform(column)
            except InputError:  # as for dates in another format
                continue
            try:
                cause = "" if np.array_equal(copy.transform(column), expected) else "it differs"
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
            if cause:
                raise input_error(
                    f"the script's copy of the type {kind} does not work on its samples: {cause}",
                    help="build each name that it uses in one statement, at the top of its file",
                )


def _expected(export: Export, raw: dict[str, Array]) -> dict[str, Array]:
    """Return the outputs that are numbers. A label may fairly differ where two classes tie."""
    example = export.example
    preprocessing = example.graph_to(list(example.stored.values()), {})
    stored = runtime.run(preprocessing.block, list(raw.values()), preprocessing.arrays)
    pairs = zip(example.stored, stored, strict=True)
    batch = {x.attributes["name"]: np.ascontiguousarray(values) for x, values in pairs}
    outputs = example.decoder.arrays(Interpreter(example.model.program).run(export.arrays | batch))
    return {name: values for name, values in outputs.items() if values.dtype.kind != "U"}


def _differing(found: dict[str, Array], expected: dict[str, Array]) -> str:
    """Name the first output that differs, if any."""
    for name, wanted in expected.items():
        scale = np.max(np.abs(wanted), where=np.isfinite(wanted), initial=1)
        if found[name].shape != wanted.shape or not np.allclose(
            found[name], wanted, rtol=0, atol=TOLERANCE * scale, equal_nan=True
        ):
            return name
    return ""
