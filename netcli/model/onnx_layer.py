"""The `onnx` layer."""

from collections.abc import Sequence

from netcli.graph import Node, Origin
from netcli.interchange.onnx_import.files import PURPOSE
from netcli.model.layer import matches, names_of
from netcli.nn import Scope
from netcli.nn.onnx_layer import Onnx
from netcli.spec import Config
from netcli.system.extras import from_extra


def apply_onnx_layer(
    layer: Onnx,
    config: Config,
    scope: Scope,
    inputs: Sequence[Node],
    origin: Origin,
    owners: Sequence[str],
) -> Node:
    with from_extra("onnx", PURPOSE, origin.place):
        from netcli.interchange.onnx_import.layer import apply_onnx, name_file_in_errors

    def is_frozen(weight: str) -> bool:
        return matches(config.spec.train.freeze, names_of(owners, origin.layer, weight))

    imported = config.onnx_files.imported(layer, origin.place)
    with name_file_in_errors(layer.path):
        return apply_onnx(layer, imported, scope, inputs, is_frozen)
