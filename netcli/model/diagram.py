"""The model as a graph in Graphviz's DOT language."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from netcli.graph import Node, topological
from netcli.model.layer import Layer
from netcli.model.step import Training
from netcli.nn.layers.inputs import written

_STYLE = (
    'graph [fontname=Helvetica, fontsize=10, labeljust=l, style=rounded, color="#9aa5b1"]',
    'node [fontname=Helvetica, fontsize=10, shape=box, style="rounded,filled", fillcolor=white]',
    'edge [color="#52606d", arrowsize=0.7]',
)


def diagram(training: Training) -> str:
    """A shared network is drawn once, with the edges of every use."""
    batch, losses = training.forward.batch, training.objective.losses
    targets = ((f"target {name}", y) for name, y in training.forward.targets.items())
    data = [*training.forward.inputs.items(), *targets]
    ends = [("loss" if len(losses) == 1 else f"phase {n} loss", x) for n, x in enumerate(losses, 1)]
    layers = [(layer.name, layer.output) for layer in training.forward.layers]
    makers = {x: layer.name for layer in training.layers for x in layer.weights.values()}
    makers |= {x: name for name, x in [*batch.inputs.items(), *data]}
    lines = [
        *_STYLE,
        *(_node(name, [name, written(x.shape[1:])], "#e3f9e5") for name, x in data),
        *_clusters(training.layers),
        *(_node(name, [name], "#ffe3e3") for name, _ in ends),
        *dict.fromkeys(_edges(makers, [*layers, *ends])),
    ]
    return "\n".join(["digraph model {", *(f"  {line}" for line in lines), "}"])


def _quoted(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"') for line in lines)
    return '"' + "\\n".join(" ".join(line.split()) for line in escaped) + '"'


def _node(name: str, lines: Sequence[str], colour: str) -> str:
    return f"{_quoted(name)} [label={_quoted(*lines)}, fillcolor={_quoted(colour)}]"


def _clusters(layers: Sequence[Layer], depth: int = 0) -> Iterator[str]:
    """A box for each block and network."""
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


def _edges(makers: dict[Node, str], outputs: Sequence[tuple[str, Node]]) -> Iterator[str]:
    for name, output in outputs:
        read = topological([output], lambda x: () if x in makers else x.inputs)
        sources = (makers[x] for x in read if makers.get(x, name) != name)
        yield from (f"{_quoted(source)} -> {_quoted(name)}" for source in sources)
        makers[output] = name
