"""Checks of a model that can be trained, but may not be what its author meant."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from netcli import ops
from netcli.backends.reference.backend import Interpreter
from netcli.errors import InputError, input_error, listed
from netcli.graph import Array, Program, topological
from netcli.graph.context import set_context
from netcli.model.batch import seed_arrays
from netcli.model.layer import Layer, matches, names_of
from netcli.model.objective import build_objective
from netcli.model.programs import Model
from netcli.model.step import TrainingStep
from netcli.nn import VariableRegistry
from netcli.ops.gather_scatter import IndexFault
from netcli.ops.streams import takes_means

MAX_PROBED_CONTEXT = 128  # attention costs its square
_BOUNDED = (
    ops.relu,
    ops.elu,
    ops.gelu,
    ops.silu,
    ops.selu,
    ops.sigmoid,
    ops.softplus,
    ops.tanh,
)


def model_warnings(training: TrainingStep, others: Sequence[TrainingStep] = ()) -> Iterator[str]:
    """Yield a warning for each likely mistake. `others` are the members of its ensemble."""
    spec, objective = training.forward.config.spec, training.objective
    for each in objective.predictions if objective.is_named else ():
        if (op := each.output.op) in _BOUNDED:
            need = "raw logits" if each.target.class_names else "a standardised number, of any sign"
            name = each.origin.layer
            yield f"{name} ends the model in {op.name}, but the loss takes {need}; remove it"
    has_classes = any(each.target.class_names for each in objective.predictions)
    keys = {"label_smoothing": spec.train.label_smoothing, "class_weight": spec.data.class_weight}
    for key in () if objective.is_named and has_classes else filter(keys.get, keys):
        yield f"{key} does nothing without a named loss on classes or labels"
    for before, layer in itertools.pairwise(training.layers):
        if before.kind == layer.kind == "head" and not layer.item.sources:
            yield f"{layer.name} reads the output of {before.name}; choose its input with `from`"
    read = {name for each in (training, *others) for name in _inputs_read(each)}
    if unread := [name for name in training.forward.batch.inputs if name not in read]:
        yield f"the model never reads {listed(unread)}; name an input with `from`"
    yield from _wiring_warnings(training)
    yield from _untrained_weight_warnings(training)


def _inputs_read(training: TrainingStep) -> set[str]:
    forward, outputs = training.forward, (layer.output for layer in training.layers)
    read = set(topological([*training.objective.losses, *outputs]))
    by_backbones = {each.input_name for each in forward.backbones.values()}
    return {name for name, x in forward.batch.inputs.items() if x in read} | by_backbones


def _wiring_warnings(training: TrainingStep) -> Iterator[str]:
    """Yield warnings about a repeated softmax, and about layers after the last head."""
    forward, last = training.forward, training.layers[-1]
    trained = topological(training.objective.losses)
    if any(x.op is ops.cross_entropy and x.inputs[0].op is ops.softmax for x in trained):
        yield "cross_entropy takes logits, but is given a softmax, which it applies again"
    heads = {each.output: each.origin.layer for each in training.objective.predictions}
    if forward.heads and last.kind != "head" and last.output not in {*heads, *trained}:
        for head in (heads[x] for x in topological([last.output]) if x in heads):
            yield f"scores and predictions come from {head}; `--output {last.name}` gives the rest"


def _untrained_weight_warnings(training: TrainingStep) -> Iterator[str]:
    """Yield a warning if some weights are neither frozen nor trained by any loss."""
    frozen = training.forward.config.spec.train.freeze
    learned = {weight for phase in training.phases for weight in phase.weights}
    untrained = {
        f"{layer.name}.{own}" if learned.intersection(layer.weights.values()) else layer.name: None
        for layer in training.layers
        for own, weight in layer.weights.items()
        if weight not in learned and not matches(frozen, names_of(layer.owners, layer.name, own))
    }
    if untrained:
        yield f"no loss trains {listed(untrained, most=5)}"


def require_causal(model: Model, training: TrainingStep) -> None:
    """Raise if a language model can see the token that it should predict.

    The test changes a sample's last token and checks whether any earlier output changes.
    """
    text, predictions = model.preprocessor.text, training.objective.predictions
    if not text or not predictions or predictions[0].output.ndim < 3:
        return
    if [layer.kind for layer in training.layers] == ["pretrained"]:  # it is causal, and large
        return
    try:
        layer = _acausal_layer(_with_context(model, min(text.context, MAX_PROBED_CONTEXT)))
    except InputError:  # some layer has the context's length written in it
        layer = _acausal_layer(model)
    if layer:
        raise input_error(
            f"{layer.name} can see the token that it should predict, and would learn to copy it",
            layer.item.place,
            help="use `causal: true`, `padding: causal`, or a layer that looks only back",
        )


def _with_context(model: Model, context: int) -> Model:
    return replace(model, preprocessor=model.preprocessor.with_context(context))


class _InitialArrays(dict[str, Array]):
    """Draws a variable's initial value when it is read, so that the model is never held whole."""

    def __init__(self, variables: VariableRegistry) -> None:
        self._variables = variables
        self._names = {x.attributes["name"] for x in variables.initialisers}

    def __missing__(self, name: str) -> Array:
        return self._variables.initial_arrays(0, skipped=self._names - {name})[name]


def _acausal_layer(model: Model) -> Layer | None:
    text = model.preprocessor.text
    assert text
    with set_context(takes_means, True), model.forward(None, 1) as forward:
        logits = build_objective(forward).predictions[0].output
    layers = [layer for layer in forward.layers if layer.shape[:1] == (text.context,)]
    outputs = [logits, *(layer.output for layer in layers)]
    program = Program([output[:, :-1] for output in outputs])
    tokens = np.arange(text.context, dtype=np.int32)[None] % len(text.vocabulary)
    other = np.append(tokens[:, :-1], (tokens[:, -1:] + 1) % len(text.vocabulary), 1)
    arrays = _InitialArrays(forward.scope.variables)
    arrays |= seed_arrays(0, 0) | {"progress/steps": np.array(0, np.int64)}
    # Training reports a bad index itself. A KeyError means that the model reads `y`.
    with suppress(IndexFault, KeyError):
        runs = []
        for sample in (tokens, other):
            arrays["batch/inputs/x"] = sample
            runs.append(Interpreter(program).run(arrays))
        leaks, *moved = (
            not np.allclose(a, b, 1e-5, 1e-7, True) for a, b in zip(*runs, strict=True)
        )
        if leaks:
            culprits = (x for x, has in zip(layers, moved, strict=True) if has)
            return next(culprits, forward.layers[-1])
    return None
