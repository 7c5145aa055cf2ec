"""Paths of image files."""

import os
from typing import ClassVar

from netcli.encoders.encoder import ColumnOptions, Encoder, encoder
from netcli.encoders.inputs.base import Input, InputOptions
from netcli.encoders.inputs.image import ImageInput, ImageOptions
from netcli.readers.column import Column
from netcli.readers.folders import image_paths, is_image_name

SAMPLED_CELLS = 100
MIN_IMAGE_FRACTION = 0.9


@encoder("image", samples=[])
class ImageEncoder(Encoder):
    """Always an input of its own, an `ImageInput`."""

    Options: ClassVar[type[ColumnOptions]] = ImageOptions
    shared_options = "images"
    priority = 50

    @classmethod
    def detect(cls, column: Column) -> bool:
        """Whether the cells are named like image files, and some of those files exist."""
        if not column.cells.has_words:
            return False
        texts = column.present_sample.sample(SAMPLED_CELLS).texts()
        names = list(filter(is_image_name, texts))
        is_named = len(names) >= MIN_IMAGE_FRACTION * len(texts)
        return is_named and any(map(os.path.isfile, image_paths(column.file, names)))

    @classmethod
    def needs_own_input(cls, options: ColumnOptions) -> str:
        return "images"

    @classmethod
    def fit_input(cls, column: Column, options: ImageOptions, keys: InputOptions) -> Input:
        return ImageInput.fit(column, keys, options)

    def is_consistent(self) -> bool:
        return False  # it is never fitted, so never stored
