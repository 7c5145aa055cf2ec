"""GPT-2 (Radford and others, 2019)."""

from functools import partial
from typing import Literal

from netcli import ops
from netcli.graph import Node
from netcli.nn.layers.arguments import Positive, Rate
from netcli.nn.scope import Tokens
from netcli.pretrained.family import ACTIVATIONS, Activation, Depth, LanguageFamily, Size, family
from netcli.pretrained.modules import Modules


@family("gpt2")
class Gpt2(LanguageFamily):
    embedding_name = "transformer.wte"

    vocab_size: Size = 50257
    n_positions: Size = 1024
    n_embd: Size = 768
    n_layer: Depth = 12
    n_head: Size = 12
    n_inner: Size | None = None
    activation_function: Activation = "gelu_new"
    layer_norm_epsilon: Positive = 1e-5
    embd_pdrop: Rate = 0.1
    attn_pdrop: Rate = 0.1
    resid_pdrop: Rate = 0.1
    tie_word_embeddings: bool = True
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    add_cross_attention: Literal[False] = False

    @property
    def max_tokens(self) -> int:
        return self.n_positions

    def encode(self, modules: Modules, tokens: Tokens) -> Node:
        x = modules.embedding(self.embedding_name, tokens, self.n_embd)
        x = x + modules.position_embedding("transformer.wpe", x, self.n_positions)
        x = modules.dropout(x, self.embd_pdrop)
        for number in range(self.n_layer):
            x = self._block(modules, f"transformer.h.{number}", x)
        return modules.layer_norm("transformer.ln_f", x, self.layer_norm_epsilon)

    def _block(self, modules: Modules, block: str, x: Node) -> Node:
        width, dense = self.n_embd, partial(modules.dense, is_transposed=False)
        hidden = modules.layer_norm(f"{block}.ln_1", x, self.layer_norm_epsilon)
        projections = ops.split(dense(f"{block}.attn.c_attn", hidden, 3 * width), [width] * 3, -1)
        mixed = modules.attend(block, projections, self.n_head, self.attn_pdrop, causal=True)
        x = x + modules.dropout(dense(f"{block}.attn.c_proj", mixed, width), self.resid_pdrop)

        hidden = modules.layer_norm(f"{block}.ln_2", x, self.layer_norm_epsilon)
        hidden = dense(f"{block}.mlp.c_fc", hidden, self.n_inner or 4 * width)
        hidden = ACTIVATIONS[self.activation_function](hidden)
        return x + modules.dropout(dense(f"{block}.mlp.c_proj", hidden, width), self.resid_pdrop)
