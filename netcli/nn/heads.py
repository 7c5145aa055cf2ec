"""The `head` layer: an output layer whose size and loss suit a target."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from pydantic import NonNegativeFloat

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.nn.declare import LAYERS, Doc
from netcli.nn.layers import Bias, Init, dense
from netcli.nn.scope import Scope


@dataclass(frozen=True)
class Head:
    """The output layer that a target needs, with its loss and metrics."""

    target: Annotated[int | str | None, Doc("Which target; by default, all of them.")] = None
    _: KW_ONLY
    weight: Annotated[NonNegativeFloat, Doc("Its weight in the sum of the heads' losses.")] = 1.0
    loss: Annotated[Any, Doc("A named loss, in place of the config's.")] = None
    tie: Annotated[str | None, Doc("An embedding whose weights it shares.")] = None
    bias: Bias = True
    init: Init = "glorot_uniform"

    def apply(self, scope: Scope, x: Node, width: int, table: Node | None) -> Node:
        """Project `x` to `width` outputs. `table` is the weight of the tied embedding, if any."""
        if table is None:
            output: Node = dense(scope, x, width, bias=self.bias, init=self.init)
            scope.variables.embedding_and_head_weights.add(
                scope.variables.by_scope[scope.path]["weight"]
            )
            return output
        if table.shape != (width, x.shape[-1]):
            raise ShapeError(
                f"it turns {x.shape[-1]} features into {width} outputs, so it can only be tied to "
                f"an embedding of shape {(width, x.shape[-1])}, but {self.tie} has {table.shape}"
            )
        output = ops.matmul(x, table, transpose_b=True)
        return output + scope.parameter("bias", (width,), "zeros") if self.bias else output


LAYERS["head"] = Head
