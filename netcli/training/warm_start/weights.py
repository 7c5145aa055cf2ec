"""`init_from`: first weights that come from another run, or from a safetensors file."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from netcli.datasets import Encoding, Target
from netcli.documents.document import MAX_PROBLEMS, refusal
from netcli.errors import Problem, did_you_mean, listed
from netcli.graph import Array, topological
from netcli.interchange.layouts import CONVOLUTIONS
from netcli.interchange.names import NameMap
from netcli.model import Layer, Training
from netcli.model.layer import selected
from netcli.training.warm_start.source import Donor
from netcli.training.warm_start.transfer import Transfer, transfers_for


@dataclass(frozen=True)
class FirstWeights:
    arrays: dict[str, Array] = field(default_factory=dict)
    summary: str = ""
    warnings: list[str] = field(default_factory=list)


def first_weights(training: Training) -> FirstWeights:
    """Weights match by name. A head that does not match starts fresh, and nothing else may."""
    config = training.forward.config
    if not (start := config.spec.train.init_from):
        return FirstWeights()
    place = config.document.place("train", "init_from")
    unwanted = {x for pattern in start.fresh for x in selected(pattern, training.layers, place)}
    donor, names = Donor.read(start, place), NameMap(start.names)
    transfers = transfers_for(training, donor, start.layout or "netcli", names)
    asked = {name for each in transfers for name in each.names}
    spare = [n for n, x in donor.arrays.items() if n not in asked and not isinstance(x, str)]
    taken, fresh = [], []
    for each in transfers:
        if unwanted.isdisjoint(each.states) and not _is_new_head(each, training):
            taken.append(each)
        else:
            fresh.append(each.layer.name)
    found = chain(
        _idle_rules(names, training),
        _flattened_images(training.layers, taken) if start.layout == "pytorch" else (),
        filter(None, (each.problem(spare) for each in taken)),
    )
    if problems := list(islice(found, MAX_PROBLEMS + 1)):
        raise refusal(problems)
    warnings = []
    if spare:
        warnings.append(f"has weights for {_by_layer(spare, asked)}, which this model lacks")
    if donor.encoding and _meanings(donor.encoding) != _meanings(training.forward.encoding):
        warnings.append("was trained on other columns, categories or tokens than these")
    anew = f"; starting anew: {listed(fresh, most=5)}" if fresh else ""
    return FirstWeights(
        {name: array for each in taken for name, array in each.arrays().items()},
        f"weights from {donor.label}{anew}",
        [f"{donor.label} {warning}" for warning in warnings],
    )


def _idle_rules(names: NameMap, training: Training) -> Iterator[Problem]:
    parts = {part for layer in training.layers for part in layer.name.split(".")}
    for key in names.unused:
        place = training.forward.config.document.key_place("train", "init_from", "names", key)
        hint = did_you_mean(key, parts) or "this model's name goes first, and then the file's"
        yield Problem(f"no weight of this model has `{key}` in its name", place, help=hint)


def _flattened_images(layers: Sequence[Layer], taken: Sequence[Transfer]) -> Iterator[Problem]:
    """PyTorch flattens channel by channel, so the next weights would fit, in the wrong order."""
    turned = {layer.output for layer in layers if layer.kind == "permute_dims"}
    convolved = {layer.output for layer in layers if layer.kind in CONVOLUTIONS}
    read = set(topological([each.layer.output for each in taken]))
    for layer in layers:
        if layer.kind != "flatten" or layer.output not in read or not layer.output.inputs:
            continue
        x = layer.output.inputs[0]
        is_mixed = x.ndim > 2 and 1 < x.shape[-1] < math.prod(x.shape[1:]) and x not in turned
        if is_mixed and (x.ndim > 3 or not convolved.isdisjoint(topological([x]))):
            yield Problem(
                f"{layer.name} puts the channels last, but PyTorch puts them first",
                layer.origin.place,
                help=f"put `permute_dims: {[x.ndim - 2, *range(x.ndim - 2)]}` before it; "
                "to keep this order, write `reshape: [-1]` in its place",
            )


def _by_layer(spare: Collection[str], asked: Collection[str]) -> str:
    """A layer's name stands for all its arrays, unless some of them were taken."""
    known = {name.rpartition(".")[0] for name in asked} | {""}
    owners = ((name.rpartition(".")[0], name) for name in spare)
    return listed(sorted({name if layer in known else layer for layer, name in owners}), most=5)


def _is_new_head(transfer: Transfer, training: Training) -> bool:
    """Whether it does not fit, or its outputs, though as many as before, are other classes."""
    if transfer.layer.kind != "head":
        return False
    if not transfer.fits:
        return True
    if not transfer.donor.encoding:
        return False
    before = list(map(_classes, transfer.donor.encoding.targets))
    own = (each for each in training.forward.heads if each.origin.layer == transfer.layer.name)
    return any(_classes(each.target) not in before for each in own)


def _classes(target: Target) -> tuple[str, ...]:
    return () if target.kind == "number" else target.classes


def _meanings(encoding: Encoding) -> list[tuple[str, ...]]:
    return [each.meanings for each in encoding.inputs.values()]
