"""Joining the encoders' graphs, the model's and the targets' into one, for any number of rows."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from netcli import __version__
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Preprocessor
from netcli.encoders.ports import Port, Ports
from netcli.errors import InputError, input_error
from netcli.graph import Array, Node, substitute, variable
from netcli.inference.outputs import Decoder
from netcli.interchange.onnx_export.dynamic_batch import with_dynamic_batch
from netcli.interchange.onnx_export.graph import OnnxGraph, to_onnx_graph
from netcli.model import PredictionProgram
from netcli.model.batch import seed_arrays

EXAMPLE_ROWS = 5


@dataclass(frozen=True)
class Assembly:
    """The whole graph, for one batch size."""

    model: PredictionProgram
    inputs: dict[str, Port]
    ports: dict[str, list[str]]  # by the model's input: which of `inputs` it is made from
    stored: dict[Node, Node]  # each variable that the model reads, and its preprocessing
    outputs: dict[str, Port]

    @staticmethod
    def of(trained: TrainedModel, names: Sequence[str], batch: int) -> "Assembly":
        model, preprocessor = _prediction_program(trained, names, batch), trained.model.preprocessor
        stored, declared = {}, {}
        for name, fitted in preprocessor.inputs.items():
            ports = _ports_for(preprocessor, batch)
            values = fitted.to_graph(ports, name, preprocessor.columns_of(name))
            stored[variable(f"batch/inputs/{name}", values.shape, values.dtype)] = values
            declared[name] = ports.declared
        if not any(declared.values()):
            raise input_error("this model reads no column, so it has no input to export")
        outputs = _decoded(model, substitute(model.program.outputs, stored))
        every = {node: port for own in declared.values() for node, port in own.items()}
        port_names = _port_names(every, outputs)
        inputs = {port_names[node]: port for node, port in every.items()}
        by_input = {name: [port_names[node] for node in own] for name, own in declared.items()}
        return Assembly(model, inputs, by_input, stored, outputs)

    @property
    def decoder(self) -> Decoder:
        return Decoder(self.model.names, self.model.targets)

    def graph_to(self, outputs: Sequence[Node], arrays: dict[str, Array]) -> OnnxGraph:
        """Return the graph from the raw inputs to `outputs`."""
        return to_onnx_graph([port.node for port in self.inputs.values()], outputs, arrays)


@dataclass(frozen=True)
class Export:
    """A trained model with the outputs that are wanted, and an example for a few rows."""

    trained: TrainedModel
    names: Sequence[str]

    @functools.cached_property
    def example(self) -> Assembly:
        return Assembly.of(self.trained, self.names, EXAMPLE_ROWS)

    @functools.cached_property
    def arrays(self) -> dict[str, Array]:
        return self.trained.weights_for(self.example.model.program) | seed_arrays(0, 0)

    def whole_graph(self) -> OnnxGraph:
        """Return the graph from raw values to the user's labels and units."""

        def build(batch: int) -> OnnxGraph:
            assembly = Assembly.of(self.trained, self.names, batch)
            return assembly.graph_to([port.node for port in assembly.outputs.values()], self.arrays)

        return with_dynamic_batch(build)

    def model_graph(self) -> OnnxGraph:
        """Return the graph from stored inputs to raw outputs."""

        def build(batch: int) -> OnnxGraph:
            program = _prediction_program(self.trained, self.names, batch).program
            inputs = [
                variable(x.attributes["name"], (batch, *x.shape[1:]), x.dtype)
                for x in self.example.stored
            ]
            return to_onnx_graph(inputs, program.outputs, self.arrays)

        return with_dynamic_batch(build)

    def description(self) -> dict[str, Any]:
        """Return what a program needs to know to call the model."""
        sides = {"inputs": self.example.inputs, "outputs": self.example.outputs}
        return {"netcli_version": __version__} | {
            side: [port.summary(name) | port.details for name, port in ports.items()]
            for side, ports in sides.items()
        }


def _ports_for(preprocessor: Preprocessor, batch: int) -> Ports:
    markers = {name: each.missing for name, each in preprocessor.cleanings.items()}
    ports = Ports(batch, preprocessor.missing, markers=markers)
    if not (window := preprocessor.window):
        return ports
    return replace(
        ports,
        steps=(window.length,),
        lead=window.lead,
        known=preprocessor.known_columns,
        labels=preprocessor.labels,
        targets={target.name for target in preprocessor.targets},
    )


def _prediction_program(
    trained: TrainedModel, names: Sequence[str], batch: int
) -> PredictionProgram:
    try:
        return trained.model.prediction_program(batch, names)
    except InputError as error:
        trained.model.prediction_program(trained.batch_size, names)  # raises, if any size fails
        raise input_error(
            f"this model only works with some batch sizes. With {batch} rows, "
            + error.problems[0].message,
            error.problems[0].place,
            help="in its formulas, write `batch` for the number of rows",
        ) from None


def _decoded(model: PredictionProgram, outputs: Sequence[Node]) -> dict[str, Port]:
    if not model.targets:
        pairs = zip(model.names, outputs, strict=True)
        return {name: Port(output, "as the model gives it") for name, output in pairs}
    targets = Decoder(model.names, model.targets).by_prefix
    return {
        prefix + name: port
        for (prefix, target), output in zip(targets.items(), outputs, strict=True)
        for name, port in target.to_graph(output).items()
    }


def _port_names(inputs: dict[Node, Port], outputs: dict[str, Port]) -> dict[Node, str]:
    """Name each input after its source. Inputs and outputs share names, and an input gives way."""
    sources, taken = {port.details["source"] for port in inputs.values()}, {"", *outputs}
    names = {}
    for node, port in inputs.items():
        name = source = port.details["source"]
        while name in taken or (name != source and name in sources):
            name += "_input"
        taken.add(name)
        names[node] = name
    return names
