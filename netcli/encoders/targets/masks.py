"""Semantic segmentation: a mask file gives the class of each pixel of an image."""

from collections.abc import Collection, Iterator, Sequence
from typing import Self

import numpy as np

from netcli import ops
from netcli.encoders.inputs.base import Values
from netcli.encoders.mask_values import find_values, nearest
from netcli.encoders.stored import are_distinct
from netcli.encoders.targets.base import IGNORED, target
from netcli.encoders.targets.classes import ClassTarget
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import Place, input_error, listed, quoted
from netcli.graph import Node
from netcli.nn.losses import Loss
from netcli.readers.column import Column
from netcli.readers.masks import (
    COLOUR,
    WHITE,
    Mask,
    MaskCells,
    MaskSummary,
    format_value,
    parse_value,
    resize_nearest,
)

UNKNOWN = -2


@target("masks", task="segmentation", samples=[])
class MaskTarget(ClassTarget):
    """int32 indices into `classes` by height and width, with `IGNORED` where there is no class."""

    worst_rows = "the images whose pixels' classes were given the least probability"

    # The pixel values of each class, as `readers.masks` numbers them. Predictions get the first.
    values: tuple[tuple[int, ...], ...]
    ignored: tuple[int, ...] = ()
    # Each value with its index, if the training masks shared a palette.
    palette: tuple[tuple[int, int], ...] = ()
    is_blurred: bool = False  # so that any other value counts as the nearest of these

    @classmethod
    def from_masks(cls, name: str, column: Column, missing: Sequence[str] | None) -> Self:
        """Return the target with its classes, but no shape. `missing` is the config's."""
        cells = _cells(column)
        given = None if missing is None else [x for x in map(parse_value, missing) if x is not None]
        found = find_values(_summaries(column), given, column.file)
        in_colour = not found.indices and max(found.classes, default=0) >= COLOUR
        groups: dict[str, list[int]] = {}
        for value in found.classes:
            number = found.indices.get(value, value)
            label = cells.labels.get(number) or (value >= COLOUR and cells.labels.get(value))
            groups.setdefault(label or format_value(number, in_colour), []).append(value)
        if len(groups) < 2:
            held = f"only the class {quoted(next(iter(groups)))}" if groups else "no class"
            raise input_error(
                f"these masks hold {held}, so there is nothing to learn",
                Place(column.file),
                help="check that they were saved with a value or a colour for each class",
            )
        return cls(
            name=name,
            classes=tuple(groups),
            frequencies=(),
            values=tuple(map(tuple, groups.values())),
            ignored=tuple(found.ignored),
            palette=tuple(sorted(found.indices.items())),
            is_blurred=found.is_blurred,
        )

    @classmethod
    def has_task(cls, tasks: Collection[str]) -> bool:
        return cls.task in tasks or ClassTarget.task in tasks

    def fit(self, values: Values, file: str) -> Self:
        if not (counts := self._fractions(values)).any():
            raise input_error("every pixel of the training masks is ignored", Place(file))
        return self.with_counts(counts * np.prod(self.shape))

    def continuing(self, earlier: Self, values: Values, file: str) -> Self:
        """Keep the earlier classes if these masks have no others."""
        ours, theirs = ({*zip(x.classes, x.values, strict=True)} for x in (self, earlier))
        if not ours < theirs:
            return self
        kept = {"classes": earlier.classes, "values": earlier.values, "palette": earlier.palette}
        joined = self.replace(**kept).fit(values, file)
        return joined if joined.is_consistent() else self

    def is_present(self, values: Values, file: str) -> np.ndarray:
        return np.ones(len(_column(values, file)), bool)

    def transform(self, values: Values, file: str) -> np.ndarray:
        column = _column(values, file)
        cells, names = _cells(column), column.texts()
        encoded = np.empty((len(names), *self.shape), np.int32)

        def encode(row: int, mask: Mask) -> None:
            small = resize_nearest(mask.values, self.shape)
            distinct, codes = np.unique(small, return_inverse=True)
            found = self._indices_of(distinct, int(mask.values.max()), mask.is_lossy, cells)
            if (found == UNKNOWN).any():
                raise self._unseen_error(distinct[found == UNKNOWN], str(cells.folder / names[row]))
            encoded[row] = found[codes].reshape(self.shape)

        cells.read_each(names, encode)
        return encoded

    def _indices_of(
        self, values: np.ndarray, highest: int, is_lossy: bool, cells: MaskCells
    ) -> np.ndarray:
        """Return the class index of each value of a mask, whose largest is `highest`."""
        known = {value: at for at, own in enumerate(self.values) for value in own}
        is_binary = known.keys() == {0, WHITE}
        choices = [*known, *self.ignored]
        known |= dict.fromkeys(self.ignored, IGNORED)
        if highest < COLOUR:  # the palette's indices may have been saved without it
            known = {at: known[value] for value, at in self.palette if value in known} | known
        if is_binary and highest == 1 and not is_lossy:
            known[1] = known[WHITE]
        if not self.palette:
            known |= {
                x: at for x, label in cells.labels.items() if (at := self.index_of(label)) >= 0
            }
        found = np.array([known.get(value, UNKNOWN) for value in values.tolist()], np.int32)
        is_antialiased = (self.is_blurred or is_binary) and highest > WHITE // 2
        if is_lossy or is_antialiased or (self.is_blurred and not is_binary):
            closest = np.array([known[x] for x in choices])[nearest(values, choices)[0]]
            return np.where(found == UNKNOWN, closest, found)
        return found

    def _unseen_error(self, values: np.ndarray, file: str) -> Exception:
        unseen = listed((quoted(format_value(x)) for x in values.tolist()), most=5)
        seen = listed((quoted(format_value(x)) for own in self.values for x in own), most=10)
        return input_error(
            f"this mask holds {unseen}, which training never saw; it saw {seen}",
            Place(file),
            help="save it as the training masks were, or train with that value under `missing`",
        )

    def _fractions(self, values: Values) -> np.ndarray:
        """Return how many images' worth of pixels each class has."""
        column, totals = _column(values, ""), np.zeros(len(self.classes))
        for mask in _summaries(column):
            found = self._indices_of(mask.values, mask.values[-1], mask.is_lossy, _cells(column))
            totals += np.bincount(found[found >= 0], mask.fractions[found >= 0], len(totals))
        return totals

    def strata(self, values: Values, file: str) -> None:
        return None

    def supports(self, loss: Loss) -> bool:
        return ClassTarget.kind in loss.kinds and (not loss.is_binary or len(self.classes) == 2)

    def loss_terms(self, output: Node, expected: Node, loss: Loss, smoothing: float) -> Node:
        """Each image's loss is the mean over its pixels that have a class."""
        terms = super().loss_terms(output, ops.maximum(expected, 0), loss, smoothing)
        counted = ops.astype(ops.reshape(expected >= 0, (expected.shape[0], -1)), terms.dtype)
        fraction = ops.maximum(ops.mean(counted, 1), 1 / counted.shape[1])
        return ops.reshape(terms, counted.shape) * counted / fraction[:, None]

    def loss_weights(self, expected: Node, weights: Node) -> Node:
        return super().loss_weights(ops.maximum(expected, 0), weights)

    def scored(self, outputs: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs, expected = outputs.reshape(-1, outputs.shape[-1]), expected.ravel()
        if (is_scored := expected >= 0).all():
            return outputs, expected
        return outputs.compress(is_scored, axis=0), expected[is_scored]

    def row_errors(
        self, outputs: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        errors, is_wrong = super().row_errors(outputs, np.maximum(expected, 0))
        return np.where(expected[..., None] >= 0, errors, 0), is_wrong & (expected >= 0)

    def describe_outcome(self, output: np.ndarray, expected: np.ndarray) -> dict[str, str]:
        is_wrong = (self.decide(output, None) != expected)[expected >= 0]
        return {"wrong pixels": f"{is_wrong.sum() / max(is_wrong.size, 1):.1%}"}

    def describe(self) -> str:
        return f"each pixel one of {super().describe()}"

    def describe_briefly(self) -> str:
        return f"masks of {len(self.classes):,} classes: {listed(self.classes, most=12)}"

    def decisions(self, values: Values, is_inferred: bool) -> Iterator[Decision]:
        masks, indices = _summaries(_column(values, "")), dict(self.palette)
        fraction = np.mean([x.fractions[np.isin(x.values, self.ignored)].sum() for x in masks])
        if fraction:
            names = listed(format_value(indices.get(x, x)) for x in self.ignored)
            template = "pixels of {example} are ignored; `missing` lists the values to ignore"
            yield Decision(template, self.name, example=f"{names} ({fraction:.1%})")
        if self.is_blurred:
            template = "the masks are JPEG or antialiased, so each pixel has the nearest class"
            yield Decision(template, self.name)
        elif self.values == ((0,), (WHITE,)) and any(x.values[-1] == 1 for x in masks):
            template = "masks of 0 and 1 are read as those of 0 and 255; `missing: 255` ignores 255"
            yield Decision(template, self.name)

    def check_training(
        self, values: Values, is_training: np.ndarray, is_inferred: bool, file: str
    ) -> Iterator[DataWarning]:
        column = _column(values, file)
        trained = self._fractions([column.take(np.flatnonzero(is_training))])
        if absent := [quoted(self.classes[at]) for at in np.flatnonzero(trained == 0)]:
            template = "no training mask holds {example}, so the model cannot learn to predict that"
            yield DataWarning(template, self.name, example=listed(absent, "or", most=5))
        known = {x for own in self.values for x in own} | {at for _, at in self.palette}
        if unused := [quoted(format_value(x)) for x in _cells(column).labels if x not in known]:
            template = "`labels` renames {example}, which is no class of the masks"
            yield DataWarning(template, self.name, example=listed(unused, most=5))

    def is_consistent(self) -> bool:
        values = [value for own in self.values for value in own]
        return (
            super().is_consistent()
            and not self.dense
            and len(self.shape) == 2
            and len(self.values) == len(self.classes)
            and all(self.values)
            and are_distinct([*values, *self.ignored])
            and all(-COLOUR < value < 2 * COLOUR for value in (*values, *self.ignored))
            and all(0 <= index <= WHITE for _, index in self.palette)
            and (not self.palette or set(values) <= dict(self.palette).keys())
        )


def _column(values: Values, file: str) -> Column:
    if isinstance(values, np.ndarray) or not isinstance(values[0].cells, MaskCells):
        raise input_error(
            "the training targets were mask files, but these are not",
            Place(file),
            help="give two folders, as `{inputs: IMAGES, targets: MASKS}`",
        )
    return values[0]


def _cells(column: Column) -> MaskCells:
    assert isinstance(column.cells, MaskCells)
    return column.cells


def _summaries(column: Column) -> list[MaskSummary]:
    return [_cells(column).summaries[name] for name in column.texts()]
