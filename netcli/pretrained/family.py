"""The declaration of an architecture: a class whose fields are the keys of its `config.json`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from netcli import ops
from netcli.graph import Node
from netcli.nn.pretrained_layer import Pooling
from netcli.nn.scope import Tokens
from netcli.pretrained.modules import Modules

FAMILIES: dict[str, type["Family"]] = {}

Size = Annotated[int, Field(gt=0, le=10_000_000)]
Depth = Annotated[int, Field(gt=0, le=200)]
Activation = Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish"]

ACTIVATIONS: dict[str, Callable[[Node], Node]] = {
    "gelu": ops.gelu,
    "gelu_new": partial(ops.gelu, approximate=True),
    "gelu_pytorch_tanh": partial(ops.gelu, approximate=True),
    "relu": ops.relu,
    "silu": ops.silu,
    "swish": ops.silu,
}


class Family(BaseModel):
    """Defaults are those of `transformers`. A variant that is not built has a `Literal` field."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    pooling: ClassVar[Pooling] = "mean"  # unless the model's files name another


class TextFamily(Family):
    vocab_size: Size

    @property
    def max_tokens(self) -> int:
        raise NotImplementedError

    def encode(self, modules: Modules, tokens: Tokens) -> Node:
        """Return the last hidden state, of shape (batch, tokens, width)."""
        raise NotImplementedError


class LanguageFamily(TextFamily):
    """A causal model, which can also predict the next token."""

    embedding_name: ClassVar[str]

    tie_word_embeddings: bool

    def logits(self, modules: Modules, hidden: Node) -> Node:
        name = self.embedding_name if self.tie_word_embeddings else "lm_head"
        table = modules.table(name, (self.vocab_size, hidden.shape[-1]))
        return ops.matmul(hidden, table, transpose_b=True)


class ImageFamily(Family):
    @property
    def channels(self) -> int:
        raise NotImplementedError

    def encode(self, modules: Modules, images: Node) -> Node:
        """Return the last hidden state, of shape (batch, positions..., width)."""
        raise NotImplementedError


FamilyClass = TypeVar("FamilyClass", bound=type[Family])


def family(*names: str) -> Callable[[FamilyClass], FamilyClass]:
    """Register an architecture, by its `model_type` in `transformers` or its name in timm."""

    def register(cls: FamilyClass) -> FamilyClass:
        FAMILIES.update(dict.fromkeys(names, cls))
        return cls

    return register
