"""From a model's hidden states to one vector a row, as sentence-transformers would do it."""

from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ConfigDict, RootModel

from netcli import ops
from netcli.errors import listed, quoted
from netcli.graph import Node
from netcli.nn import Scope
from netcli.nn.layers.pooling import global_average_pool, global_max_pool
from netcli.nn.pretrained_layer import Pooling
from netcli.ops.gather_scatter import positions
from netcli.pretrained.family import Size
from netcli.pretrained.modules import Modules
from netcli.pretrained.published import CONFIG, Published

MODULES = "modules.json"

_MODES: dict[str, Pooling] = {
    **dict.fromkeys(("mean", "mean_tokens"), "mean"),
    **dict.fromkeys(("max", "max_tokens"), "max"),
    **dict.fromkeys(("cls", "cls_token"), "first"),
    "lasttoken": "last",
}


class _Module(BaseModel):
    path: str
    type: str


class _Pooling(BaseModel):
    """Older files have a boolean `pooling_mode_NAME` for each mode."""

    model_config = ConfigDict(extra="allow")

    pooling_mode: str | list[str] = []

    @property
    def modes(self) -> list[str]:
        if modes := self.pooling_mode:
            return [modes] if isinstance(modes, str) else modes
        flags = (key for key, value in self if value is True and key.startswith("pooling_mode_"))
        return [key.removeprefix("pooling_mode_") for key in flags]


class _Dense(BaseModel):
    out_features: Size
    bias: bool = True
    activation_function: Literal[
        "torch.nn.modules.activation.Tanh", "torch.nn.modules.linear.Identity"
    ] = "torch.nn.modules.activation.Tanh"


def pool(scope: Scope, hidden: Node, mask: Node | None, pooling: Pooling) -> Node:
    if pooling == "none":
        return hidden
    if pooling in ("mean", "max"):
        return (global_average_pool if pooling == "mean" else global_max_pool)(scope, hidden, mask)
    hidden = ops.reshape(hidden, (hidden.shape[0], -1, hidden.shape[-1]))
    if pooling == "first" or mask is None:
        return hidden[:, 0 if pooling == "first" else -1]
    last = ops.sum(ops.astype(mask, "int32"), 1, keepdims=True) - 1
    return global_average_pool(scope, hidden, positions(hidden.shape[1], dtype="int32") == last)


def embed(published: Published, modules: Modules, hidden: Node, mask: Node | None) -> Node:
    """Return the model's own embedding of each row."""
    if MODULES not in published.files:
        return pool(modules.scope, hidden, mask, published.family.pooling)
    x = hidden
    for module in published.parse(RootModel[list[_Module]], MODULES).root:
        kind, file = module.type.rpartition(".")[2], f"{module.path}/{CONFIG}"
        if kind == "Pooling":
            modes = published.parse(_Pooling, file).modes
            if not modes or not set(modes) <= set(_MODES):
                cause = f"netcli lacks its pooling, {listed(map(quoted, modes)) or 'in ' + file}"
                raise published.error(cause, "choose another with `pool`")
            x = ops.concat([pool(modules.scope, x, mask, _MODES[mode]) for mode in modes], -1)
        elif kind == "Dense":
            dense = published.parse(_Dense, file)
            unadapted = replace(modules, lora_rank=None)  # PEFT knows only the transformer
            x = unadapted.dense(f"{module.path}.linear", x, dense.out_features, dense.bias)
            x = ops.tanh(x) if dense.activation_function.endswith("Tanh") else x
        elif kind == "Normalize":
            x = ops.normalize(x)
        elif kind != "Transformer":
            hint = "with `pool`, only its transformer is used"
            raise published.error(f"netcli lacks its module {quoted(kind)}", hint)
    return x
