"""Llama (Touvron and others, 2023), which SmolLM2 is too."""

import math
from functools import partial
from typing import Literal

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from netcli.graph import Array, Node
from netcli.nn.layers.arguments import Positive, Rate
from netcli.nn.layers.multihead import rotary_frequencies, rotate
from netcli.nn.scope import Tokens
from netcli.pretrained.family import ACTIVATIONS, Activation, Depth, LanguageFamily, Size, family
from netcli.pretrained.modules import Modules


class Rope(BaseModel):
    """How the rotary embeddings are stretched for a longer context than that of training."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    rope_type: Literal["default", "linear", "llama3"] = Field(
        "default", validation_alias=AliasChoices("rope_type", "type")
    )
    rope_theta: Positive | None = None
    factor: Positive = 1.0
    low_freq_factor: Positive = 1.0
    high_freq_factor: Positive = 4.0
    original_max_position_embeddings: Size = 8192

    def stretched(self, frequencies: Array) -> Array:
        """`llama3` leaves the fast rotations as they are."""
        if self.rope_type != "llama3":
            return frequencies / (self.factor if self.rope_type == "linear" else 1)
        turns = self.original_max_position_embeddings * frequencies / (2 * math.pi)
        kept = np.interp(turns, [self.low_freq_factor, self.high_freq_factor], [0, 1])
        return np.asarray(frequencies * (kept + (1 - kept) / self.factor))


@family("llama")
class Llama(LanguageFamily):
    embedding_name = "model.embed_tokens"

    vocab_size: Size = 32000
    hidden_size: Size = 4096
    intermediate_size: Size = 11008
    num_hidden_layers: Depth = 32
    num_attention_heads: Size = 32
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    hidden_act: Activation = "silu"
    max_position_embeddings: Size = 2048
    rms_norm_eps: Positive = 1e-6
    rope_theta: Positive = 10_000.0
    rope: Rope | None = Field(
        None, validation_alias=AliasChoices("rope_parameters", "rope_scaling")
    )
    attention_bias: bool = False
    attention_dropout: Rate = 0.0
    mlp_bias: bool = False
    tie_word_embeddings: bool = False

    @property
    def max_tokens(self) -> int:
        return self.max_position_embeddings

    def encode(self, modules: Modules, tokens: Tokens) -> Node:
        x = modules.embedding(self.embedding_name, tokens, self.hidden_size)
        for block in (f"model.layers.{number}" for number in range(self.num_hidden_layers)):
            hidden = modules.rms_norm(f"{block}.input_layernorm", x, self.rms_norm_eps)
            x = x + self._attention(modules, f"{block}.self_attn", hidden)
            hidden = modules.rms_norm(f"{block}.post_attention_layernorm", x, self.rms_norm_eps)
            x = x + self._gated_mlp(modules, f"{block}.mlp", hidden)
        return modules.rms_norm("model.norm", x, self.rms_norm_eps)

    def _attention(self, modules: Modules, name: str, x: Node) -> Node:
        dense, heads = partial(modules.dense, bias=self.attention_bias), self.num_attention_heads
        depth, rope = (
            self.head_dim or self.hidden_size // heads,
            self.rope or Rope.model_validate({}),
        )
        query = dense(f"{name}.q_proj", x, heads * depth)
        key, value = (
            dense(f"{name}.{role}_proj", x, (self.num_key_value_heads or heads) * depth)
            for role in "kv"
        )
        frequencies = rope.stretched(rotary_frequencies(rope.rope_theta or self.rope_theta, depth))
        query, key = (rotate(modules.scope, each, frequencies) for each in (query, key))
        mixed = modules.attend(name, [query, key, value], heads, self.attention_dropout, True)
        return dense(f"{name}.o_proj", mixed, self.hidden_size)

    def _gated_mlp(self, modules: Modules, name: str, x: Node) -> Node:
        dense = partial(modules.dense, bias=self.mlp_bias)
        gate, up = (dense(f"{name}.{y}_proj", x, self.intermediate_size) for y in ("gate", "up"))
        return dense(f"{name}.down_proj", ACTIVATIONS[self.hidden_act](gate) * up, self.hidden_size)
