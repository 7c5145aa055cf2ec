"""The list of layers to a graph."""

import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from netcli.errors import InputError, input_error
from netcli.graph import Node, Origin, Shape, ShapeError, made_by
from netcli.nn import Scope
from netcli.nn.layers import InputShapeError
from netcli.ops.random import mix
from netcli.ops.streams import random_stream
from netcli.spec import Config


@dataclass(frozen=True)
class Layer:
    """One layer as it was built."""

    kind: str
    origin: Origin
    output: Node
    parameters: int

    @property
    def name(self) -> str:
        return self.origin.layer

    @property
    def shape(self) -> Shape:
        """Of one row."""
        return self.output.shape[1:]


def written(shape: Shape) -> str:
    return f"({', '.join(map(str, shape))})"


def build_layers(config: Config, scope: Scope, x: Node, key: Node) -> list[Layer]:
    """Apply the model to the batch `x`. Its random draws come from `key`."""
    layers: list[Layer] = []
    counts: Counter[str] = Counter()
    for number, item in enumerate(config.spec.model):
        kind = item.layer.name
        for _ in range(item.repeat):
            counts[kind] += 1
            name = f"{kind}_{counts[kind]}"
            origin = Origin(name, config.document.key_place("model", number, kind))
            known = len(scope.ledger.parameters)
            # Keyed by the layer's name, so that its draws do not depend on the layers around it.
            own_key = mix(key, zlib.crc32(name.encode()))
            with made_by(origin), random_stream(own_key, scope.is_training):
                try:
                    x = _batch_like(x, item.layer(scope.within(name), x))
                except ShapeError as error:
                    raise _mismatch(error, origin, x, layers) from None
            parameters = sum(weight.size for weight in islice(scope.ledger.parameters, known, None))
            layers.append(Layer(kind, origin, x, parameters))
    return layers


def _batch_like(x: Node, output: object) -> Node:
    if not isinstance(output, Node) or output.shape[:1] != x.shape[:1]:
        raise ShapeError(f"a layer must return a node with the batch first, but got {output!r}")
    return output


def _mismatch(error: ShapeError, origin: Origin, x: Node, before: list[Layer]) -> InputError:
    given = f"{before[-1].name if before else 'the data'} gives {written(x.shape[1:])}"
    if isinstance(error, InputShapeError):
        message = f"{origin.layer} needs rows of shape {error.needed}, but {given}"
        return input_error(message, origin.place, help=error.cure)
    cure = "change its arguments, or the layers before it"
    return input_error(f"{origin.layer}: {error}", origin.place, label=given, help=cure)
