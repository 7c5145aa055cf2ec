"""A program that reads a language model's tokens in pieces, with a key-value cache."""

from dataclasses import dataclass, replace

import numpy as np

from netcli.graph import Program, float_default, variable
from netcli.graph.forms import Elementwise
from netcli.model.batch import Batch
from netcli.model.layer import Layer
from netcli.model.network import Forward
from netcli.model.objective import build_objective
from netcli.model.programs import Model, inference_program
from netcli.model.step import SEED
from netcli.nn import Scope, VariableRegistry
from netcli.nn.scope import KeyValueCache
from netcli.spec.items import Apply, Block, Residual

START = variable("batch/start", (), np.int32)  # the position of the piece's first token

# Each treats the positions one by one, or knows of the cache.
_CACHEABLE = {
    *("pretrained", "embedding", "position_embedding", "attention", "head", "dense"),
    *("layer_norm", "rms_norm", "dropout", "gelu", "silu"),
}


@dataclass(frozen=True)
class CacheLimits:
    capacity: int  # the most tokens that the model can attend to
    is_fixed: bool  # whether some weight has that length, so that no smaller cache will do

    @staticmethod
    def of(model: Model) -> "CacheLimits | None":
        """Return None unless the model mixes its positions by causal attention alone."""
        assert model.preprocessor.text
        if model.networks:
            return None
        with model.forward(None, 1) as forward:
            predictions = build_objective(forward).predictions
        if not predictions or predictions[0].output.ndim < 3:
            return None
        if not all(map(_is_cacheable, forward.layers)):
            return None
        if [layer.kind for layer in forward.layers] != ["pretrained"]:
            return CacheLimits(model.preprocessor.text.context, is_fixed=True)
        (network,) = forward.pretrained.values()
        return CacheLimits(network.max_tokens, is_fixed=False)


def decoding_program(model: Model, length: int, capacity: int) -> Program:
    """Return a program that adds `length` tokens to its `cache/` variables, and predicts one."""
    cache, preprocessor = KeyValueCache(START, capacity), model.preprocessor.with_context(length)
    dtype = np.dtype(model.config.spec.dtype)
    scope = Scope(VariableRegistry(), dtype, "weights/", is_training=False, cache=cache)
    with float_default(dtype):
        batch = Batch.from_variables(preprocessor, None, 1, SEED)
        logits = build_objective(Forward(model.config, preprocessor, scope, batch)).predictions[0]
        last = logits.output[0, -1]
    program = inference_program([last, *cache.updates.values()])
    updates = dict(zip(cache.updates, program.outputs[1:], strict=True))
    return replace(program, outputs=program.outputs[:1], updates=updates)


def _is_cacheable(layer: Layer) -> bool:
    if layer.is_reused or layer.item.sources:
        return False
    if not isinstance(action := layer.item.action, Apply):
        return isinstance(action, Block | Residual)
    function = action.call.function
    if action.formulas.keys() - {"tie"} or not function.__module__.startswith("netcli."):
        return False
    if layer.kind == "attention":
        return bool(action.call.arguments["causal"])
    return layer.kind in _CACHEABLE or isinstance(getattr(function, "form", None), Elementwise)
