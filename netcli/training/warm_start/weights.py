"""Loading a model's initial weights from the file that `init_from` names."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from netcli.data import Preprocessor
from netcli.documents.document import MAX_PROBLEMS, combined_error
from netcli.encoders import Target
from netcli.errors import Problem, did_you_mean, listed
from netcli.graph import Array, topological
from netcli.interchange.layouts import CONVOLUTIONS
from netcli.interchange.names import NameMap
from netcli.model import Layer, TrainingStep
from netcli.model.layer import select_weights
from netcli.training.warm_start.growth import Growth
from netcli.training.warm_start.pretrained import other_model_problems, without_new_adapters
from netcli.training.warm_start.source import WarmStartSource
from netcli.training.warm_start.transfer import Transfer, layer_transfers

ENCODER_KEYS = {"columns", "numbers", "categories"}


@dataclass(frozen=True)
class WarmStart:
    """The loaded weights, with a summary line and warnings for the user."""

    arrays: dict[str, Array] = field(default_factory=dict)
    summary: str = ""
    warnings: list[str] = field(default_factory=list)
    is_dropped: bool = False  # by the earlier ensemble; from nothing, it would know only new rows


def load_warm_start(training: TrainingStep, source: WarmStartSource) -> WarmStart:
    """Load weights by name. A head that does not match starts fresh; other mismatches raise."""
    config = training.forward.config
    start = config.spec.train.init_from
    assert start
    place = config.document.place("train", "init_from")
    fresh_states = {
        x for pattern in start.fresh for x in select_weights(pattern, training.layers, place)
    }
    names = NameMap(start.names)
    transfers = layer_transfers(training, source, start.layout or "netcli", names)
    transfers = [without_new_adapters(each, training) for each in transfers]
    if source.checkpoint:
        transfers = list(map(Growth(source.checkpoint.preprocessor, training).apply, transfers))
    requested = {name for each in transfers for name in each.names}
    unused = [n for n, x in source.arrays.items() if n not in requested and not isinstance(x, str)]
    loaded, fresh = [], []
    for each in transfers:
        if fresh_states.isdisjoint(each.states) and not _is_new_head(each, training):
            loaded.append(each)
        else:
            fresh.append(each.layer.name)
    found = chain(
        _unused_rule_problems(names, training),
        _flatten_order_problems(training.layers, loaded) if start.layout == "pytorch" else (),
        other_model_problems(loaded, training, source.checkpoint) if source.checkpoint else (),
        filter(None, (each.problem(unused) for each in loaded)),
    )
    if problems := list(islice(found, MAX_PROBLEMS + 1)):
        raise combined_error(problems)
    warnings = []
    if unused:
        warnings.append(
            f"has weights for {_describe_unused(unused, requested)}, which this model lacks"
        )
    old, new = source.checkpoint, training.forward.preprocessor
    if old and not _reads_alike(old.preprocessor, new):
        warnings.append("was trained on other columns, categories or tokens than these")
    elif old and not source.earlier_run:
        warnings.append(
            "kept no record of its rows, and its data have changed; the test score holds only if "
            "it never saw these test rows"
        )
    if old and source.continuation(config):
        ours, theirs = (x.spec.data.model_dump(include=ENCODER_KEYS) for x in (config, old.config))
        if changed := [f"`data.{key}`" for key in ours if ours[key] != theirs[key]]:
            warnings.append(
                f"had other {listed(changed)}, but its columns keep their encoders; "
                "`refit_encoders: true` under `init_from` applies the new options"
            )
    fresh_note = f"; newly initialised: {listed(fresh, most=5)}" if fresh else ""
    return WarmStart(
        {name: array for each in loaded for name, array in each.arrays().items()},
        f"weights from {source.label}{fresh_note}",
        [f"{source.label} {warning}" for warning in warnings],
    )


def _unused_rule_problems(names: NameMap, training: TrainingStep) -> Iterator[Problem]:
    """Yield a problem for each rule in `init_from.names` that matches no weight."""
    parts = {part for layer in training.layers for part in layer.name.split(".")}
    for key in names.unused:
        place = training.forward.config.document.key_place("train", "init_from", "names", key)
        hint = did_you_mean(key, parts) or "write each rule as `NAME_IN_MODEL: NAME_IN_FILE`"
        yield Problem(f"no weight of this model has `{key}` in its name", place, help=hint)


def _flatten_order_problems(
    layers: Sequence[Layer], loaded: Sequence[Transfer]
) -> Iterator[Problem]:
    """Yield a problem for each `flatten` of a channels-last image that feeds loaded weights.

    PyTorch flattens channels first, so those weights would fit but be in the wrong order.
    """
    permuted = {layer.output for layer in layers if layer.kind == "permute_dims"}
    convolved = {layer.output for layer in layers if layer.kind in CONVOLUTIONS}
    read = set(topological([each.layer.output for each in loaded]))
    for layer in layers:
        if layer.kind != "flatten" or layer.output not in read or not layer.output.inputs:
            continue
        x = layer.output.inputs[0]
        order_differs = (
            x.ndim > 2 and 1 < x.shape[-1] < math.prod(x.shape[1:]) and x not in permuted
        )
        if order_differs and (x.ndim > 3 or not convolved.isdisjoint(topological([x]))):
            yield Problem(
                f"{layer.name} puts the channels last, but PyTorch puts them first",
                layer.origin.place,
                help=f"put `permute_dims: {[x.ndim - 2, *range(x.ndim - 2)]}` before it; "
                "to keep this order, write `reshape: [-1]` in its place",
            )


def _describe_unused(unused: Collection[str], requested: Collection[str]) -> str:
    """List the unused arrays, naming only the layer if none of its arrays was requested."""
    known = {name.rpartition(".")[0] for name in requested} | {""}
    owners = ((name.rpartition(".")[0], name) for name in unused)
    return listed(sorted({name if layer in known else layer for layer, name in owners}), most=5)


def _is_new_head(transfer: Transfer, training: TrainingStep) -> bool:
    """Return whether the layer is a head whose shape or classes differ from the source's."""
    if transfer.layer.kind != "head":
        return False
    if not transfer.fits:
        return True
    if not transfer.source.checkpoint:
        return False
    earlier = transfer.source.checkpoint.preprocessor.targets
    heads = (each for each in training.forward.heads if each.origin.layer == transfer.layer.name)
    return not all(any(_extends(each.target, old) for old in earlier) for each in heads)


def _extends(target: Target, old: Target) -> bool:
    has_more = target.name == old.name and set() < set(old.class_names) < set(target.class_names)
    return has_more or target.class_names == old.class_names


def _reads_alike(old: Preprocessor, new: Preprocessor) -> bool:
    if new.inputs.keys() < old.inputs.keys():
        return all(x.extends(old.inputs[name]) for name, x in new.inputs.items())
    pairs = zip(new.inputs.values(), old.inputs.values(), strict=False)
    return len(old.inputs) == len(new.inputs) and all(x.extends(before) for x, before in pairs)
