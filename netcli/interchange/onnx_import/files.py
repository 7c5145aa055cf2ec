"""The ONNX files that a config names. Each is read once, and then stored in checkpoints."""

from dataclasses import dataclass, field
from pathlib import Path

from netcli.errors import Place, input_error
from netcli.graph import Array
from netcli.nn.onnx_layer import Onnx
from netcli.system.extras import from_extra

PURPOSE = "a model from an ONNX file"


@dataclass(frozen=True)
class Imported:
    """An ONNX model, pruned to the nodes that one output needs."""

    structure: bytes  # an ONNX model, in which weights and running statistics have no data
    digest: str
    arrays: dict[str, Array] = field(default_factory=dict)  # that data; none from a checkpoint


@dataclass
class OnnxFiles:
    by_cut: dict[tuple[Path, str | None], Imported] = field(default_factory=dict)
    is_from_checkpoint: bool = False  # a checkpoint is untrusted, so its paths are never opened

    def known(self, layer: Onnx) -> Imported | None:
        return self.by_cut.get((layer.path, layer.output))

    def keep(self, layer: Onnx, imported: Imported) -> Imported:
        self.by_cut[layer.path, layer.output] = imported
        return imported

    def imported(self, layer: Onnx, place: Place | None) -> Imported:
        if known := self.known(layer):
            return known
        if self.is_from_checkpoint:
            raise input_error("this checkpoint is damaged: it lacks an ONNX graph", place)
        with from_extra("onnx", PURPOSE, place):
            from netcli.interchange.onnx_import.reader import read_onnx
        return self.keep(layer, read_onnx(layer.path, layer.output, place))
