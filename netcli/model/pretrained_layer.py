"""The `pretrained` layer, and the backbones whose outputs are computed apart from the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from netcli.data import Preprocessor
from netcli.encoders import Input
from netcli.graph import DType, Node, Origin, Shape, ShapeError, float_default, made_by, variable
from netcli.nn import Scope, VariableRegistry
from netcli.nn.pretrained_layer import Pretrained
from netcli.pretrained.network import PretrainedNetwork, build_network

ROWS_NAME = "batch/rows"


@dataclass(frozen=True, eq=False)
class Backbone:
    """A `pretrained` layer that turns one of the inputs into a vector for each row: its features.

    They depend on that row alone, so they can be computed for rows of similar length together,
    and just once if the layer is frozen.
    """

    network: PretrainedNetwork
    options: Pretrained
    origin: Origin
    input_name: str
    input: Input
    is_frozen: bool

    @property
    def path(self) -> str:
        """What the names of its weights start with."""
        return self.network.modules.scope.path

    @property
    def key(self) -> str:
        """The name of its features. Another member of an ensemble may train a layer of its name."""
        return f"{'frozen' if self.is_frozen else 'trained'}/{self.path}"

    @property
    def shape(self) -> Shape:
        return self.network.output.shape[1:]

    @property
    def dtype(self) -> DType:
        return self.network.output.dtype

    def features_of(self, shape: Shape, dtype: DType) -> Node:
        """Return its output for the stored rows in the variable `ROWS_NAME`."""
        scope = Scope(VariableRegistry(), np.dtype(self.dtype), self.path, is_training=False)
        with float_default(scope.dtype), made_by(self.origin):
            x = self.input.embed(scope, variable(ROWS_NAME, shape, dtype), self.input_name)
            return build_network(self.network.published, self.options, scope, x).output


def shared_scope(scope: Scope, layer: str) -> Scope:
    """Return the scope of a frozen backbone, which all the networks of an ensemble share."""
    return replace(scope, path=f"weights/{layer}/")


def require_its_tokens(
    x: Node, inputs: Mapping[str, Node], preprocessor: Preprocessor, scope: Scope
) -> None:
    """Raise if `x` holds tokens that netcli numbered itself, which mean nothing to the model."""
    for fitted in (preprocessor.inputs[name] for name in inputs if inputs[name] is x):
        if x in scope.variables.tokens and not fitted.published_tokenizer:
            raise ShapeError("it needs the tokens of its own `tokenizer`, so remove `tokens`")
