"""A model's raw outputs as named columns, in the user's labels and units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from netcli.checkpoints.trained import NOT_FINITE_CAUSES
from netcli.data import Chunk
from netcli.data.preprocessor import Window
from netcli.encoders import Target

NOT_FINITE = f"some outputs are not finite: {NOT_FINITE_CAUSES}"

Columns = dict[str, np.ndarray]  # one entry per data row


@dataclass(frozen=True)
class PredictionChunk:
    """The predictions for one chunk of rows, with the rows' id columns."""

    ids: Columns  # of Python strings, so that one long id does not widen them all
    values: Columns
    warnings: list[str]
    decisions: tuple[str, ...] = ()  # how the source was read

    @property
    def columns(self) -> Columns:
        """The ids, then the predictions. An id named like a prediction gets the suffix `_id`."""
        ids = {f"{name}_id" if name in self.values else name: x for name, x in self.ids.items()}
        return ids | self.values


@dataclass(frozen=True)
class Decoder:
    """Decodes outputs that predict `targets`. With no targets, they only get their `names`."""

    names: Sequence[str]
    targets: Sequence[Target]

    @property
    def by_prefix(self) -> dict[str, Target]:
        """The targets, keyed by the start of their columns' names."""
        return {f"{x.name}_" if len(self.targets) > 1 else "": x for x in self.targets}

    @property
    def by_column(self) -> dict[str, Target]:
        """The targets, keyed by the name of their prediction column."""
        return {f"{prefix}prediction": x for prefix, x in self.by_prefix.items()}

    @np.errstate(invalid="ignore")  # an output that is not finite gets a warning of its own
    def arrays(self, outputs: Sequence[np.ndarray], threshold: float | None = None) -> Columns:
        """Return each target's `prediction` and `probabilities`, as an export names them."""
        if not self.targets:
            return dict(zip(self.names, outputs, strict=True))
        return {
            prefix + name: values
            for (prefix, target), output in zip(self.by_prefix.items(), outputs, strict=True)
            for name, values in target.decode(output, threshold).items()
        }

    def columns(self, outputs: Sequence[np.ndarray], threshold: float | None = None) -> Columns:
        """Return `arrays`, with a column for each class's probability."""
        columns, targets = Columns(), self.by_prefix
        for name, values in self.arrays(outputs, threshold).items():
            if (prefix := name.removesuffix("probabilities")) != name and prefix in targets:
                pairs = zip(targets[prefix].class_names, np.moveaxis(values, -1, 0), strict=True)
                columns |= {f"{prefix}probability_{label}": column for label, column in pairs}
            else:
                columns[name] = values
        return columns

    def predictions(
        self,
        chunk: Chunk,
        outputs: Sequence[np.ndarray],
        window: Window | None,
        threshold: float | None = None,
        added: Sequence[Columns] = (),
    ) -> PredictionChunk:
        """Join a chunk's ids to its `columns`, and to those `added` for each target.

        A forecast gets a row for each horizon.
        """
        ids = {name: np.array(texts, object) for name, texts in chunk.ids.items()}
        values = self.columns(outputs, threshold)
        for (prefix, target), own in zip(
            self.by_prefix.items(), chain(added, repeat({})), strict=False
        ):
            values |= {prefix + name: column for name, column in own.items()}
            if target.name in chunk.absent:
                for name in ("prediction", *own):
                    values[prefix + name][chunk.absent[target.name]] = np.nan
        if window and self.targets:
            ids = {name: column.repeat(len(window.horizons)) for name, column in ids.items()}
            ids["origin"] = ids.pop("time")
            unknown = np.full(len(ids["origin"]), "", np.str_)
            ids["time"] = unknown if chunk.times is None else np.array(chunk.times, np.str_).ravel()
            ids["horizon"] = np.tile(window.horizons, len(chunk.split))
            values = {name: column.ravel() for name, column in values.items()}
        return PredictionChunk(ids, values, chunk.warnings, chunk.decisions)


def are_finite(arrays: Iterable[np.ndarray]) -> bool:
    return all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f")


def concatenate_chunks(chunks: Iterable[PredictionChunk]) -> Columns:
    """Concatenate the columns of all chunks. Text is `numpy.str_`."""
    parts = [chunk.columns for chunk in chunks]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {name: x.astype(np.str_) if x.dtype == object else x for name, x in joined.items()}


def flatten_columns(shaped: Columns) -> Columns:
    """Split each multidimensional column into the columns `NAME_0`, `NAME_1` and so on."""
    columns = {}
    for name, column in shaped.items():
        if column.ndim == 1:
            columns[name] = column
        else:
            columns |= {f"{name}_{i}": x for i, x in enumerate(column.reshape(len(column), -1).T)}
    return columns
