"""ResNet (He and others, 2016), as `transformers` and timm each name it."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, model_validator

from netcli import ops
from netcli.graph import Node
from netcli.pretrained.family import Depth, ImageFamily, Size, family
from netcli.pretrained.modules import Modules

BOTTLENECK_RATIO = 4

_TIMM_DEPTHS = {
    "resnet18": (2, 2, 2, 2),
    "resnet34": (3, 4, 6, 3),
    "resnet50": (3, 4, 6, 3),
    "resnet101": (3, 4, 23, 3),
    "resnet152": (3, 8, 36, 3),
}


class _Unit(NamedTuple):
    """The names of a convolution, and of the batch norm after it."""

    convolution: str
    norm: str


@family("resnet")
class ResNet(ImageFamily):
    num_channels: Size = 3
    embedding_size: Size = 64
    hidden_sizes: tuple[Size, ...] = (256, 512, 1024, 2048)
    depths: Annotated[tuple[Depth, ...], Field(max_length=8)] = (3, 4, 6, 3)
    layer_type: Literal["basic", "bottleneck"] = "bottleneck"
    hidden_act: Literal["relu"] = "relu"
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False

    @property
    def channels(self) -> int:
        return self.num_channels

    @property
    def stem(self) -> _Unit:
        return _Unit("embedder.embedder.convolution", "embedder.embedder.normalization")

    def unit(self, stage: int, block: int, number: int | None) -> _Unit:
        """Name a block's unit of this `number`, or with None its shortcut. All count from 0."""
        own = "shortcut" if number is None else f"layer.{number}"
        name = f"encoder.stages.{stage}.layers.{block}.{own}"
        return _Unit(f"{name}.convolution", f"{name}.normalization")

    def encode(self, modules: Modules, images: Node) -> Node:
        x = ops.relu(_convolve(modules, self.stem, images, self.embedding_size, 7, 2))
        x = ops.max_pool2d(x, 3, 2, 1)
        for stage, (width, depth) in enumerate(zip(self.hidden_sizes, self.depths, strict=False)):
            for block in range(depth):
                is_strided = not block and (stage or self.downsample_in_first_stage)
                x = self._block(modules, stage, block, x, width, 2 if is_strided else 1)
        return x

    def _block(
        self, modules: Modules, stage: int, block: int, x: Node, width: int, stride: int
    ) -> Node:
        units, narrow = [(width, 3, stride), (width, 3, 1)], width // BOTTLENECK_RATIO
        if self.layer_type == "bottleneck":
            first, second = (stride, 1) if self.downsample_in_bottleneck else (1, stride)
            units = [(narrow, 1, first), (narrow, 3, second), (width, 1, 1)]
        hidden = x
        for number, sizes in enumerate(units):
            hidden = ops.relu(hidden) if number else hidden
            hidden = _convolve(modules, self.unit(stage, block, number), hidden, *sizes)
        if stride > 1 or x.shape[-1] != width:
            x = _convolve(modules, self.unit(stage, block, None), x, width, 1, stride)
        return ops.relu(x + hidden)


@family(*_TIMM_DEPTHS)
class TimmResNet(ResNet):
    model_args: None = None  # which would change the architecture

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, config: dict[str, Any]) -> dict[str, Any]:
        sizes: dict[str, Any] = {"depths": _TIMM_DEPTHS[config["architecture"]]}
        if config["architecture"] in ("resnet18", "resnet34"):
            sizes |= {"layer_type": "basic", "hidden_sizes": (64, 128, 256, 512)}
        return config | sizes

    @property
    def stem(self) -> _Unit:
        return _Unit("conv1", "bn1")

    def unit(self, stage: int, block: int, number: int | None) -> _Unit:
        name = f"layer{stage + 1}.{block}"
        if number is None:
            return _Unit(f"{name}.downsample.0", f"{name}.downsample.1")
        return _Unit(f"{name}.conv{number + 1}", f"{name}.bn{number + 1}")


def _convolve(modules: Modules, unit: _Unit, x: Node, filters: int, size: int, stride: int) -> Node:
    arguments = {"filters": filters, "kernel": size, "stride": stride, "padding": size // 2}
    return modules.batch_norm(
        unit.norm, modules.conv2d(unit.convolution, x, bias=False, **arguments)
    )
