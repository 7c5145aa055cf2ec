"""Contributions to a prediction by the user's own columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from netcli.checkpoints.checkpoint import BACKGROUND, Checkpoint
from netcli.data import Preprocessor, Split
from netcli.data.background import BACKGROUND_ROWS
from netcli.data.memory import blocks
from netcli.errors import Place, input_error
from netcli.graph import Array
from netcli.inference.runner import Inputs, Runner
from netcli.inference.shapley import shapley_values

MAX_NAMED_FEATURES = 1024  # of an array; a longer one gets one contribution

Owners = Mapping[str, Array]  # by input, the player that each value of a row belongs to


def column_owners(preprocessor: Preprocessor) -> tuple[list[str], dict[str, Array]]:
    """Return the columns' names, and the index among them of each value of each input's rows."""
    names: dict[str, int] = {}
    owners = {}
    for name, fitted in preprocessor.inputs.items():
        columns, shape = preprocessor.columns_of(name), fitted.row_shape
        is_vector = fitted.reads_arrays and len(shape) == 1 and shape[0] <= MAX_NAMED_FEATURES
        if is_vector and len(columns) < shape[0]:
            columns = [f"{(columns or [name])[0]}_{at}" for at in range(shape[0])]
        if fitted.reads_arrays and len(columns) == math.prod(shape):
            own = np.reshape([names.setdefault(x, len(names)) for x in columns], shape)
        else:
            own = np.zeros(shape or (1,), np.intp)
            for column, span in fitted.spans(columns) or [(name, slice(None))]:
                own[..., span] = names.setdefault(column, len(names))
        owners[name] = own.reshape(shape)
    return list(names), owners


def stored_background(checkpoint: Checkpoint) -> dict[str, Array]:
    """Return a checkpoint's background rows, or raise an error that says what is lacking."""
    place, background = Place(str(checkpoint.path)), {}
    for number, (name, fitted) in enumerate(checkpoint.preprocessor.inputs.items()):
        if (rows := checkpoint.arrays.get(f"{BACKGROUND}{number}")) is None:
            cause, hint = "an earlier netcli did not store them", "train it again"
            if not checkpoint.predates_summaries:
                cause = "only the best.npz of a finished run has them"
                hint = "give that file, or finish the run with `netcli train --resume`"
            message = f"--explain compares each row with typical training rows, and {cause}"
            raise input_error(message, place, help=hint)
        is_sound = rows.dtype == fitted.batch_dtype and np.isfinite(rows).all()
        if not is_sound or rows.shape not in [(n, *fitted.row_shape) for n in (1, BACKGROUND_ROWS)]:
            raise input_error(f"this checkpoint is damaged at {BACKGROUND}{number}", place)
        background[name] = rows
    return background


@dataclass(frozen=True)
class Explainer:
    """Shares out the difference between a prediction and the mean one for the `background`."""

    runner: Runner
    background: Inputs

    @cached_property
    def _paths(self) -> dict[str, Array]:
        return {
            name: np.broadcast_to(rows, (BACKGROUND_ROWS, *rows.shape[1:]))
            for name, rows in self.background.items()
        }

    @cached_property
    def _columns(self) -> tuple[list[str], dict[str, Array]]:
        return column_owners(self.runner.preprocessor)

    @cached_property
    def base_values(self) -> Array:
        return np.asarray(self.values({n: x.copy() for n, x in self._paths.items()}).mean(axis=0))

    @cached_property
    def spans(self) -> list[slice]:
        """Where each target's values lie among `values`."""
        targets = self.runner.model.targets
        widths = (len(each.class_names) or each.row_shape[0] for each in targets)
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def values(self, rows: dict[str, Array]) -> Array:
        """Return each row's probabilities and numbers, for one target after another."""
        inputs = self.runner.preprocessor.inputs
        outputs = self.runner.run({name: inputs[name].with_derived(x) for name, x in rows.items()})
        pairs = zip(self.runner.model.targets, outputs, strict=True)
        return np.concatenate([target.explained_values(own) for target, own in pairs], axis=1)

    def contributions(self, rows: Inputs, owners: Owners, others: Inputs | None = None) -> Array:
        """Return Shapley values by row, player and value, against `others` or the background."""
        return shapley_values(self.values, rows, others or self._paths, owners)

    def _forecast_contributions(self, rows: Inputs) -> Array:
        """The targets' past comes first, since it sets the scale on which other columns act."""
        names, owners = self._columns
        past = [names.index(name) for name in self.runner.preprocessor.histories]
        found = []
        for at in range(len(next(iter(rows.values())))):
            row, paths = {name: x[at : at + 1] for name, x in rows.items()}, dict(self._paths)
            before, steps = self.base_values, np.zeros((len(names), len(self.base_values)))
            for player in past:
                paths = {k: np.where(owners[k] == player, row[k], x) for k, x in paths.items()}
                after = self.values(dict(paths)).mean(axis=0)
                before, steps[player] = after, after - before
            found.append(steps + self.contributions(row, owners, paths)[0])
        return np.array(found)

    def columns(self, split: Split, outputs: Sequence[Array]) -> list[dict[str, Array]]:
        """Return `base_value` and each `contribution_<column>`, for each target."""
        names, targets = self._columns[0], self.runner.model.targets
        indices = [target.explained_index(x) for target, x in zip(targets, outputs, strict=True)]
        parts: list[list[Array]] = [[] for _ in targets]
        for block, found in self._blocks(split):
            for own, span, index in zip(parts, self.spans, indices, strict=True):
                chosen = found[..., span]
                own.append(chosen if index is None else chosen[range(len(found)), :, index[block]])
        headings = ["base_value", *(f"contribution_{name}" for name in names)]
        return [dict(zip(headings, np.concatenate(x).swapaxes(0, 1), strict=True)) for x in parts]

    def _blocks(self, split: Split) -> Iterator[tuple[slice, Array]]:
        """Yield some rows' base values, followed by their contributions along the second axis."""
        names, owners = self._columns
        width = len(names) * len(self.base_values) + sum(each.size for each in owners.values())
        for block in blocks(len(split), width):
            rows = split.inputs_at(split.positions[block])
            is_forecast = bool(self.runner.preprocessor.histories)
            found = (
                self._forecast_contributions(rows)
                if is_forecast
                else self.contributions(rows, owners)
            )
            base = np.broadcast_to(self.base_values, found[:, :1].shape)
            yield block, np.concatenate([base, found], axis=1)
