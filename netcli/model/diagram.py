"""The model as a graph of its layers, and that graph in Graphviz's DOT language."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from netcli.graph import Node, Shape, topological
from netcli.model.layer import Layer
from netcli.model.network import Forward
from netcli.model.objective import build_objective
from netcli.model.programs import Model
from netcli.model.step import TrainingStep
from netcli.nn.layers.inputs import written

_STYLE = (
    'graph [fontname=Helvetica, fontsize=10, labeljust=l, style=rounded, color="#9aa5b1"]',
    'node [fontname=Helvetica, fontsize=10, shape=box, style="rounded,filled", fillcolor=white]',
    'edge [color="#52606d", arrowsize=0.7]',
)


@dataclass(frozen=True)
class Outline:
    """A model's layers and the edges between them, by name.

    A shared network appears once, with the edges of all its uses.
    """

    inputs: dict[str, Shape]  # without the batch axis
    targets: dict[str, Shape]
    layers: list[Layer]
    losses: list[str]
    edges: list[tuple[str, str]]
    parameters: int
    shared_parameters: int  # of those, the frozen backbones', which an ensemble holds once

    @staticmethod
    def of(forward: Forward, losses: Sequence[Node]) -> "Outline":
        targets = {f"target {name}": y for name, y in forward.targets.items()}
        named_losses = {
            "loss" if len(losses) == 1 else f"phase {n} loss": x for n, x in enumerate(losses, 1)
        }
        outputs = [(layer.name, layer.output) for layer in forward.layers]
        layers = [layer for layer in forward.layers if not layer.is_reused]
        producers = {x: layer.name for layer in layers for x in layer.weights.values()}
        for data in (forward.batch.inputs, forward.inputs, targets):
            producers |= {x: name for name, x in data.items()}
        return Outline(
            {name: x.shape[1:] for name, x in forward.inputs.items()},
            {name: y.shape[1:] for name, y in targets.items()},
            layers,
            list(named_losses),
            list(dict.fromkeys(_edges(producers, [*outputs, *named_losses.items()]))),
            sum(weight.size for weight in forward.scope.variables.parameters),
            sum(x.size for x in forward.frozen_states if x in forward.scope.variables.parameters),
        )


def outline_of(model: Model, batch_size: int) -> Outline:
    """Return the model's outline, without reading any data."""
    with model.forward(None, batch_size) as forward:
        return Outline.of(forward, build_objective(forward).losses)


def diagram(training: TrainingStep) -> str:
    """Return the model's outline in the DOT language."""
    outline = Outline.of(training.forward, training.objective.losses)
    data = [*outline.inputs.items(), *outline.targets.items()]
    lines = [
        *_STYLE,
        *(_node(name, [name, written(shape)], "#e3f9e5") for name, shape in data),
        *_clusters(outline.layers),
        *(_node(name, [name], "#ffe3e3") for name in outline.losses),
        *(f"{_quoted(source)} -> {_quoted(reader)}" for source, reader in outline.edges),
    ]
    return "\n".join(["digraph model {", *(f"  {line}" for line in lines), "}"])


def _quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(" ".join(line.split()) for line in escaped) + '"'


def _node(name: str, lines: Sequence[str], colour: str) -> str:
    return f"{_quoted(name)} [label={_quoted(*lines)}, fillcolor={_quoted(colour)}]"


def _clusters(layers: Sequence[Layer], depth: int = 0) -> Iterator[str]:
    """Yield the DOT lines for the layers, with a cluster around each block and network."""
    inside: dict[str, list[Layer]] = defaultdict(list)
    for layer in layers:
        *owners, own = layer.name.split(".")
        if len(owners) > depth:
            inside[".".join(owners[: depth + 1])].append(layer)
            continue
        title = f"{own}: {layer.kind}" if layer.item.is_named else own
        count = f", {layer.parameters:,} parameters" if layer.weights else ""
        colour = "#dceefb" if layer.weights else "white"
        yield _node(layer.name, [title, written(layer.shape) + count], colour)
    for name, members in inside.items():
        yield f"subgraph {_quoted('cluster ' + name)} {{"
        yield f"  label={_quoted(name.rpartition('.')[2])}"
        yield from (f"  {line}" for line in _clusters(members, depth + 1))
        yield "}"


def _edges(
    producers: dict[Node, str], outputs: Sequence[tuple[str, Node]]
) -> Iterator[tuple[str, str]]:
    for name, output in outputs:
        read = topological([output], lambda x: () if x in producers else x.inputs)
        sources = (producers[x] for x in read if producers.get(x, name) != name)
        yield from ((source, name) for source in sources)
        producers[output] = name
