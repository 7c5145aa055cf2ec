"""Warnings about a model that can be trained, but may not be what its author meant."""

import itertools
from collections.abc import Iterator

from netcli import ops
from netcli.errors import listed
from netcli.model.layer import Layer, matches
from netcli.model.step import Training
from netcli.spec.items import Apply

_BOUNDED = (ops.relu, ops.elu, ops.gelu, ops.silu, ops.sigmoid, ops.softplus, ops.tanh)


def about_model(training: Training) -> Iterator[str]:
    spec, objective = training.forward.config.spec, training.objective
    for each in objective.predictions if objective.is_named else ():
        if (op := each.output.op) in _BOUNDED:
            is_number = each.target.kind == "number"
            need = "a standardised number, of any sign" if is_number else "raw logits"
            name = each.origin.layer
            yield f"{name} ends the model in {op.name}, but the loss takes {need}; remove it"
    has_classes = any(each.target.kind != "number" for each in objective.predictions)
    keys = {"label_smoothing": spec.train.label_smoothing, "class_weight": spec.data.class_weight}
    for key in () if objective.is_named and has_classes else filter(keys.get, keys):
        yield f"{key} does nothing without a named loss on classes or labels"
    for before, layer in itertools.pairwise(training.layers):
        if before.kind == layer.kind == "head" and not layer.item.sources:
            yield f"{layer.name} reads the output of {before.name}; choose its input with `from`"
    yield from _about_idle_layers(training)
    yield from _about_looking_ahead(training)


def _about_idle_layers(training: Training) -> Iterator[str]:
    frozen = training.forward.config.spec.train.freeze
    learned = {weight for phase in training.phases for weight in phase.weights}
    idle = {
        layer.name: None
        for layer in training.layers
        for own, weight in layer.weights.items()
        if weight not in learned
        and not matches(frozen, (*layer.owners, layer.name, f"{layer.name}.{own}"))
    }
    if idle:
        yield f"no loss trains {listed(idle, most=5)}, whose weights stay as they start"


def _about_looking_ahead(training: Training) -> Iterator[str]:
    is_text = training.forward.encoding.text is not None
    if is_text and any(each.output.ndim > 2 for each in training.objective.predictions):
        cures = {layer.name: cure for layer in training.layers if (cure := _causal_cure(layer))}
        if cures:
            yield (
                f"{listed(cures, most=3)} can see the token that it should predict, so its scores "
                f"will be too good; set `{next(iter(cures.values()))}`"
            )


def _causal_cure(layer: Layer) -> str:
    given = layer.item.action.call.arguments if isinstance(layer.item.action, Apply) else {}
    if layer.kind == "attention" and not given.get("causal") and given.get("mask") is None:
        return "causal: true"
    if layer.kind == "conv1d" and given.get("padding") != "causal" and given.get("kernel") != 1:
        return "padding: causal"
    return "bidirectional: false" if given.get("bidirectional") else ""
