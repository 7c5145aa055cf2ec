"""Whether a graph runs exactly as ONNX defines it, or as a layer of a netcli model."""

from collections.abc import Set
from dataclasses import dataclass, field

import onnx

from netcli.graph import DType, Node, ShapeError, constant
from netcli.graph.leaves import DTYPES
from netcli.interchange.onnx_import.protos import array_of, is_float, type_name

_DTYPES: dict[int, DType] = {onnx.helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in DTYPES}


@dataclass(frozen=True, eq=False)
class Mode:
    float_dtype: DType | None = None  # set for a layer, whose floats all take the config's dtype
    is_tuning: bool = False  # whether the layer is being trained, so that dropout is on
    live: Set[Node] = frozenset()  # the weights and running statistics that training changes
    updates: dict[Node, Node] = field(default_factory=dict)  # the next values of the statistics

    @property
    def is_layer(self) -> bool:
        """Whether netcli sets the training mode, whatever mode the file was exported in."""
        return self.float_dtype is not None

    def dtype(self, code: int) -> DType:
        if self.float_dtype is not None and is_float(code):
            return self.float_dtype
        if code not in _DTYPES:
            raise ShapeError(f"netcli has no dtype {type_name(code)}")
        return _DTYPES[code]

    def constant(self, tensor: onnx.TensorProto) -> Node:
        dtype = self.dtype(tensor.data_type)
        return constant(array_of(tensor), dtype)
