"""Reading the checkpoint or safetensors file that `init_from` names."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.held_out import seen_by
from netcli.checkpoints.run_folder import checkpoint_path
from netcli.checkpoints.trained import TrainedModel
from netcli.data.continuation import Continuation
from netcli.data.overlap import EarlierRun
from netcli.errors import Place, input_error
from netcli.graph import Array
from netcli.interchange.hub import HubFile
from netcli.interchange.weights import SUFFIX, read_safetensors
from netcli.model.ensemble import IN_NETWORK
from netcli.model.layer import matches
from netcli.spec import Config
from netcli.spec.train import InitFrom
from netcli.system.isolation import with_polars

PICKLE_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".pkl")


@dataclass(frozen=True)
class WarmStartSource:
    """The weights in an `init_from` file."""

    label: str
    arrays: dict[str, Array | str]  # by dotted name; a non-float array is its dtype's name
    checkpoint: Checkpoint | None = None
    members: Mapping[str, dict[str, Array | str]] = field(default_factory=dict)  # of an ensemble

    @cached_property
    def earlier_run(self) -> EarlierRun | None:
        """The rows that these weights have seen, if that is known."""
        if not self.checkpoint or not (seen := with_polars(seen_by, self.checkpoint)):
            return None
        return EarlierRun(self.checkpoint.preprocessor, seen)

    @property
    def dropped_members(self) -> list[str]:
        """Those of an ensemble that got no weight, and so have no networks to start from."""
        record = self.checkpoint and self.checkpoint.ensemble
        return [name for name in record.members if name not in self.members] if record else []

    def continuation(self, config: Config) -> Continuation | None:
        """Return what keeps a run's encoders, unless the config asks for new ones."""
        start = config.spec.train.init_from
        if not (start and self.checkpoint and self.earlier_run) or start.refit_encoders:
            return None
        heads = [item.name for item in config.architecture.model if item.kind == "head"]
        others = [pattern for pattern in start.fresh if not matches([pattern], heads)]
        keeps_targets = others == list(start.fresh)
        return Continuation(self.checkpoint.preprocessor, keeps_targets, keeps_width=not others)

    @staticmethod
    def of(config: Config) -> "WarmStartSource | None":
        start, place = config.spec.train.init_from, config.document.place("train", "init_from")
        return WarmStartSource.read(start, place, _adapters(config)) if start else None

    @staticmethod
    def read(start: InitFrom, place: Place | None, adapters: object = None) -> "WarmStartSource":
        """A run's LoRA adapters are merged into its weights, unless they are these `adapters`."""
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
            return WarmStartSource(str(start.path), _dotted(arrays), None, _by_member(arrays))
        if path.suffix.lower() in PICKLE_SUFFIXES and not path.is_dir():
            hint = "in PyTorch, `safetensors.torch.save_model(model, 'weights.safetensors')`"
            raise input_error(
                f"netcli does not open {path.suffix} files, as they may run code", place, help=hint
            )
        old = Checkpoint.read(path := checkpoint_path(path))
        if start.layout not in (None, "netcli"):
            message = f"{path} is a checkpoint, so its layout is netcli's"
            raise input_error(message, place, help="remove `layout`")
        if _adapters(old.config) not in (set(), adapters):
            old = TrainedModel.of(old).merged().checkpoint
        weights = {
            name.removeprefix("weights/"): array if array.dtype.kind == "f" else array.dtype.name
            for name, array in old.model_weights.items()
        }
        return WarmStartSource(str(path), _dotted(weights), old, _by_member(weights))

    def for_member(self, name: str) -> "WarmStartSource":
        """Return what a member starts from. In an ensemble, that is its namesake."""
        return replace(self, arrays=self.members[name], members={}) if self.members else self

    def for_model(self, names: Set[str]) -> "WarmStartSource":
        """Return what one network starts from. In an ensemble, that is the member most like it."""
        if not self.members:
            return self
        return self.for_member(min(self.members, key=lambda x: len(names ^ self.members[x].keys())))


def _adapters(config: Config) -> set[tuple[str, int, float]]:
    return {(item.name, x.lora, x.lora_scale) for x, _, item in config.pretrained if x.lora}


def _by_member(arrays: Mapping[str, Array | str]) -> dict[str, dict[str, Array | str]]:
    """Return the weights of each member's first network, if these are an ensemble's."""
    networks: dict[tuple[str, int], dict[str, Array | str]] = {}
    shared = {}  # the weights of frozen backbones
    for name, array in arrays.items():
        if parts := IN_NETWORK.fullmatch(name):
            networks.setdefault((parts[1], int(parts[2])), {})[parts[3]] = array
        elif name.count("/") > 1:
            shared[name] = array
        else:
            return {}
    return {key[0]: _dotted(shared | networks[key]) for key in sorted(networks, reverse=True)}


def _dotted(arrays: Mapping[str, Array | str]) -> dict[str, Array | str]:
    """Convert names to the config's form: `dense_1/weight` becomes `dense_1.weight`."""
    return {name.replace("/", "."): array for name, array in arrays.items()}
