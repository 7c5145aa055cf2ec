"""Growing an earlier run's weights for new categories, tokens and classes.

What is new starts as the model already treated it, so its old predictions stay as they were.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from netcli.backends.reference.backend import Interpreter
from netcli.data import Preprocessor
from netcli.encoders import CategoricalTarget, ColumnsInput
from netcli.encoders.embedding import WEIGHTED_SUFFIX, table_sizes
from netcli.graph import Array, Node, Program
from netcli.model import Model, Prediction, TrainingStep
from netcli.model.batch import seed_arrays
from netcli.training.warm_start.transfer import Transfer


@dataclass(frozen=True)
class Growth:
    earlier: Preprocessor
    training: TrainingStep

    def apply(self, transfer: Transfer) -> Transfer:
        """Return the transfer, with those of its source's arrays enlarged that can be."""
        arrays = dict(transfer.source.arrays)
        for state, stored in transfer.stored.items():
            old = arrays.get(name := stored.names[0])
            if isinstance(old, np.ndarray) and old.ndim == state.ndim and old.shape != state.shape:
                grown = self._grown(old, state, transfer)
                arrays[name] = grown if grown.shape == state.shape else old
        return replace(transfer, source=replace(transfer.source, arrays=arrays))

    def _grown(self, old: Array, state: Node, transfer: Transfer) -> Array:
        layer, name = transfer.layer, state.attributes["name"].rpartition("/")[2]
        if layer.kind == "columns":
            return self._with_new_vectors(old, name.removesuffix(WEIGHTED_SUFFIX))
        if layer.kind == "embedding":
            return self._with_new_tokens(old, state.shape[0])
        if heads := [x for x in self.training.forward.heads if x.origin.layer == layer.name]:
            old = _with_new_classes(old, heads, self.earlier)
        grown = self._with_new_features(old, state)
        if (layer.kind, name) == ("realmlp", "weight_1"):  # which that layer divides by this
            return np.asarray(grown * math.sqrt(len(grown) / len(old)))
        return grown

    def _with_new_vectors(self, old: Array, table: str) -> Array:
        """A table holds one column's vectors after another. An unseen value had zeros."""
        for name, fitted in self.training.forward.preprocessor.inputs.items():
            pair = self.earlier.inputs.get(name), fitted
            before, now = (
                table_sizes(name, x.columns).get(table, []) if isinstance(x, ColumnsInput) else []
                for x in pair
            )
            is_extended = len(before) == len(now) and all(map(int.__le__, before, now))
            if is_extended and sum(before) == len(old) and self._has_kept(name):
                ends = np.repeat(np.cumsum(before), np.subtract(now, before))
                return np.insert(old, ends, 0, axis=0)
        return old

    def _with_new_tokens(self, old: Array, count: int) -> Array:
        for name, fitted in self.training.forward.preprocessor.inputs.items():
            before = self.earlier.inputs.get(name)
            if before and (before.vocabulary, fitted.vocabulary) == (len(old), count):
                return old if (indices := fitted.indices_in(before)) is None else old[indices]
        return old

    def _with_new_features(self, old: Array, state: Node) -> Array:
        """A matrix gets zeros for a new one-hot feature. A scale or a shift starts afresh."""
        for axis in (at for at in range(old.ndim) if old.shape[at] < state.shape[at]):
            size, added = state.shape[axis], state.shape[axis] - old.shape[axis]
            # A layer may keep several copies of its features in one flat weight.
            masks = (np.resize(x, size) for x in self._new_features if not size % len(x))
            if (is_new := next((x for x in masks if x.sum() == added), None)) is not None:
                grown = np.zeros((*old.shape[:axis], size, *old.shape[axis + 1 :]), old.dtype)
                if old.ndim == 1:
                    initialiser = self.training.variables.initialisers[state]
                    grown[:] = initialiser(np.random.default_rng(0), state.shape)
                np.moveaxis(grown, axis, 0)[~is_new] = np.moveaxis(old, axis, 0)
                old = grown
        return old

    def _has_kept(self, name: str) -> bool:
        before, now = (
            x.inputs.get(name) for x in (self.earlier, self.training.forward.preprocessor)
        )
        return bool(before and now and now.extends(before))

    @cached_property
    def _new_features(self) -> list[Array]:
        """Flag the new one-hot features, wherever they pass through the model unmixed.

        They are those that vary among rows which differ only in having new categories.
        """
        forward = self.training.forward
        varied = {
            name: fitted.rows_with_new_categories(self.earlier.inputs[name])
            for name, fitted in forward.preprocessor.inputs.items()
            if self._has_kept(name)
        }
        if (count := max(map(len, varied.values()), default=0)) < 2:
            return []
        with Model(forward.config, forward.preprocessor).forward(None, count) as probe:
            outputs = [*probe.inputs.values(), *(layer.output for layer in probe.layers)]
        arrays = probe.scope.variables.initial_arrays(0) | seed_arrays(0, 0)
        for node in (*probe.batch.inputs.values(), *probe.batch.targets.values()):
            arrays[node.attributes["name"]] = np.zeros(node.shape, node.dtype)
        for name, rows in varied.items():
            arrays[f"batch/inputs/{name}"][: len(rows)] = rows
        results = Interpreter(Program([x for x in outputs if x.shape[:1] == (count,)])).run(arrays)
        return list(_varying(results))


def _varying(outputs: Sequence[Array]) -> Iterator[Array]:
    for is_varied in ((x != x[:1]).any(axis=0) for x in outputs if x.ndim > 1):
        if is_varied.any() and not is_varied.all():
            yield is_varied.reshape(-1, is_varied.shape[-1]).any(axis=0)


def _with_new_classes(old: Array, heads: Sequence[Prediction], earlier: Preprocessor) -> Array:
    """A new class gets the mean of the old ones' weights, so that it is never the likeliest."""
    targets, parts, start = {each.name: each for each in earlier.targets}, [], 0
    for head in heads:
        before, target = targets.get(head.target.name), head.target
        if not before or not set(before.class_names) <= set(target.class_names):
            return old
        width = before.output_width(head.loss)
        if (own := old[..., start : (start := start + width)]).shape[-1] != width:
            return old
        if isinstance(target, CategoricalTarget) and before.class_names != target.classes:
            known = {name: at for at, name in enumerate(before.class_names)}
            own = np.concatenate([own, own.mean(axis=-1, keepdims=True)], axis=-1)
            own = own[..., [known.get(name, -1) for name in target.classes]]
            if own.ndim == 1:  # the bias
                is_new = np.array([name not in known for name in target.classes])
                own = own + is_new * np.log(target.frequencies, dtype=own.dtype)
        parts.append(own)
    return np.concatenate(parts, axis=-1) if start == old.shape[-1] else old
