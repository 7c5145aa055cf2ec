"""How a checkpoint remembers an input that is read from image files."""

from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat

MAX_PIXELS = 120_000_000  # in a file, and in a `shape`
CHANNELS = (1, 3, 4)

Size = tuple[int, int]  # height, width
ImageShape = tuple[int, int, int]  # height, width, channels


class ImageInput(BaseModel):
    """Image files as uint8 pixels. The model reads `(pixels / divisor - mean) / std`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: Literal["image"] = "image"
    shape: ImageShape
    divisor: PositiveFloat = 255.0
    mean: tuple[float, ...] = (0.0,)  # one for all channels, or one each
    std: tuple[PositiveFloat, ...] = (1.0,)
    commonest_size: Size | None = None  # of the training files

    vocabulary: ClassVar[None] = None
    is_category: ClassVar[bool] = False
    meanings: ClassVar[tuple[str, ...]] = ()

    @property
    def description(self) -> str:
        height, width, channels = self.shape
        colours = {1: "grey", 3: "colour", 4: "colour and opacity"}[channels]
        text = f"images {height} high and {width} wide, in {colours}"
        if (size := self.commonest_size) and size != (height, width):
            return f"{text} (resized from {size[0]} by {size[1]}, the commonest size)"
        return text
