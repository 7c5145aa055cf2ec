"""Reading the checkpoint or safetensors file that `init_from` names."""

from collections.abc import Mapping
from dataclasses import dataclass

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.run_folder import checkpoint_path
from netcli.data import Preprocessor
from netcli.errors import Place, input_error
from netcli.graph import Array
from netcli.interchange.hub import HubFile
from netcli.interchange.weights import SUFFIX, read_safetensors
from netcli.spec.train import InitFrom

PICKLE_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".pkl")


@dataclass(frozen=True)
class WarmStartSource:
    """The weights in an `init_from` file."""

    label: str
    arrays: dict[str, Array | str]  # by dotted name; a non-float array is its dtype's name
    preprocessor: Preprocessor | None = None  # set only for a checkpoint

    @staticmethod
    def read(start: InitFrom, place: Place | None) -> "WarmStartSource":
        path = start.path.fetch(place) if isinstance(start.path, HubFile) else start.path
        if path.suffix.lower() == SUFFIX:
            arrays = read_safetensors(path, place)
            if not start.layout and (start.names or not all("/" in name for name in arrays)):
                raise input_error(
                    f"{start.path} does not record the axis order of its weights",
                    place,
                    help="add `layout: pytorch` if PyTorch saved it, or else `layout: netcli`, as "
                    "in `init_from: {path: FILE, layout: pytorch}`",
                )
            return WarmStartSource(str(start.path), _dotted(arrays))
        if path.suffix.lower() in PICKLE_SUFFIXES and not path.is_dir():
            hint = "in PyTorch, `safetensors.torch.save_model(model, 'weights.safetensors')`"
            raise input_error(
                f"netcli does not open {path.suffix} files, as they may run code", place, help=hint
            )
        old = Checkpoint.read(path := checkpoint_path(path))
        if start.layout not in (None, "netcli"):
            message = f"{path} is a checkpoint, so its layout is netcli's"
            raise input_error(message, place, help="remove `layout`")
        weights = {
            name.removeprefix("weights/"): array if array.dtype.kind == "f" else array.dtype.name
            for name, array in old.arrays.items()
            if name.startswith("weights/")
        }
        return WarmStartSource(str(path), _dotted(weights), old.preprocessor)


def _dotted(arrays: Mapping[str, Array | str]) -> dict[str, Array | str]:
    """Convert names to the config's form: `dense_1/weight` becomes `dense_1.weight`."""
    return {name.replace("/", "."): array for name, array in arrays.items()}
