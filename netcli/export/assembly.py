"""The preprocessing, the model and its labels, as one graph for any number of rows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from netcli import __version__
from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError, input_error
from netcli.export.answers import answers
from netcli.export.ports import Inputs, Port
from netcli.export.preprocessing import encoded
from netcli.graph import Array, Node, substitute, variable
from netcli.interchange.onnx_export import OnnxGraph, to_onnx_graph, with_dynamic_batch
from netcli.model import PredictionProgram
from netcli.model.batch import seed_arrays

EXAMPLE_ROWS = 5


@dataclass(frozen=True)
class Assembly:
    """For one batch size."""

    predicting: PredictionProgram
    inputs: dict[str, Port]
    stored: dict[Node, Node]  # each variable that the model reads, and its preprocessing
    outputs: dict[str, Port]

    @staticmethod
    def of(trained: TrainedModel, names: Sequence[str], batch: int) -> "Assembly":
        predicting, encoding = _predicting(trained, names, batch), trained.model.encoding
        raw = Inputs(batch)
        values = {name: encoded(raw, encoding, name) for name in encoding.inputs}
        stored = {variable(f"batch/inputs/{n}", x.shape, x.dtype): x for n, x in values.items()}
        outputs = answers(predicting, substitute(predicting.program.outputs, stored))
        if not raw.ports:
            raise input_error("this model reads no column, so it has no input to export")
        return Assembly(predicting, raw.named(outputs), stored, outputs)

    def listing(self, outputs: Sequence[Node], arrays: dict[str, Array]) -> OnnxGraph:
        return to_onnx_graph([port.node for port in self.inputs.values()], outputs, arrays)


def _predicting(trained: TrainedModel, names: Sequence[str], batch: int) -> PredictionProgram:
    try:
        return trained.model.prediction_program(batch, names)
    except InputError as error:
        # a fault at any size speaks for itself
        trained.model.prediction_program(trained.batch_size, names)
        raise input_error(
            f"this model only works with some batch sizes. With {batch} rows, "
            + error.problems[0].message,
            error.problems[0].place,
            help="in its formulas, write `batch` for the number of rows",
        ) from None


@dataclass(frozen=True)
class Exported:
    trained: TrainedModel
    listing: OnnxGraph
    example: Assembly  # for a few rows, on which the listing is checked
    arrays: dict[str, Array]

    @staticmethod
    def of(trained: TrainedModel, names: Sequence[str]) -> "Exported":
        assemble = functools.partial(Assembly.of, trained, names)
        example = assemble(EXAMPLE_ROWS)
        arrays = trained.weights_for(example.predicting.program) | seed_arrays(0, 0)

        def build(batch: int) -> OnnxGraph:
            assembly = assemble(batch)
            return assembly.listing([port.node for port in assembly.outputs.values()], arrays)

        return Exported(trained, with_dynamic_batch(build), example, arrays)

    def description(self) -> dict[str, Any]:
        """What a program needs to call the model."""
        sides = {"inputs": self.example.inputs, "outputs": self.example.outputs}
        return {"netcli_version": __version__} | {
            side: [port.summary(name) | port.details for name, port in ports.items()]
            for side, ports in sides.items()
        }
