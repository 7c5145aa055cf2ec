"""BERT (Devlin and others, 2019), and its variants RoBERTa and DistilBERT."""

from typing import ClassVar, Literal, NamedTuple

from pydantic import AliasChoices, Field, NonNegativeInt

from netcli.graph import Node
from netcli.nn.layers.arguments import Positive, Rate
from netcli.nn.scope import Tokens
from netcli.pretrained.family import ACTIVATIONS, Activation, Depth, Size, TextFamily, family
from netcli.pretrained.modules import Modules


class _Names(NamedTuple):
    """Those of a block, and of the modules in it."""

    block: str = "encoder.layer"
    projections: tuple[str, ...] = (
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
    )
    attention_output: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    expansion: str = "intermediate.dense"
    output: str = "output.dense"
    output_norm: str = "output.LayerNorm"


@family("bert")
class Bert(TextFamily):
    names: ClassVar[_Names] = _Names()

    vocab_size: Size = 30522
    hidden_size: Size = Field(768, validation_alias=AliasChoices("hidden_size", "dim"))
    num_hidden_layers: Depth = 12
    num_attention_heads: Size = Field(
        12, validation_alias=AliasChoices("num_attention_heads", "n_heads")
    )
    intermediate_size: Size = Field(
        3072, validation_alias=AliasChoices("intermediate_size", "hidden_dim")
    )
    hidden_act: Activation = Field(
        "gelu", validation_alias=AliasChoices("hidden_act", "activation")
    )
    hidden_dropout_prob: Rate = Field(
        0.1, validation_alias=AliasChoices("hidden_dropout_prob", "dropout")
    )
    attention_probs_dropout_prob: Rate = Field(
        0.1, validation_alias=AliasChoices("attention_probs_dropout_prob", "attention_dropout")
    )
    max_position_embeddings: Size = 512
    type_vocab_size: NonNegativeInt = 2
    layer_norm_eps: Positive = 1e-12
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False

    @property
    def first_position(self) -> int:
        return 0

    @property
    def max_tokens(self) -> int:
        return self.max_position_embeddings - self.first_position

    def encode(self, modules: Modules, tokens: Tokens) -> Node:
        x = modules.embedding("embeddings.word_embeddings", tokens, self.hidden_size)
        if self.type_vocab_size:  # a lone text is all of the first segment
            shape = self.type_vocab_size, self.hidden_size
            x = x + modules.table("embeddings.token_type_embeddings", shape)[0]
        x = x + modules.position_embedding(
            "embeddings.position_embeddings", x, self.max_position_embeddings, self.first_position
        )
        x = modules.layer_norm("embeddings.LayerNorm", x, self.layer_norm_eps)
        x = modules.dropout(x, self.hidden_dropout_prob)
        for number in range(self.num_hidden_layers):
            x = self._block(modules, f"{self.names.block}.{number}.", x, tokens.mask)
        return x

    def _block(self, modules: Modules, block: str, x: Node, mask: Node | None) -> Node:
        names, width = self.names, self.hidden_size

        def add_and_norm(x: Node, hidden: Node, output: str, norm: str) -> Node:
            added = modules.dense(block + output, hidden, width)
            added = modules.dropout(added, self.hidden_dropout_prob)
            return modules.layer_norm(block + norm, x + added, self.layer_norm_eps)

        projections = [modules.dense(block + name, x, width) for name in names.projections]
        heads, dropout = self.num_attention_heads, self.attention_probs_dropout_prob
        mixed = modules.attend(block, projections, heads, dropout, mask=mask)
        x = add_and_norm(x, mixed, names.attention_output, names.attention_norm)
        hidden = modules.dense(block + names.expansion, x, self.intermediate_size)
        return add_and_norm(
            x, ACTIVATIONS[self.hidden_act](hidden), names.output, names.output_norm
        )


@family("roberta", "xlm-roberta", "camembert")
class Roberta(Bert):
    vocab_size: Size = 50265
    pad_token_id: NonNegativeInt = 1

    @property
    def first_position(self) -> int:
        return self.pad_token_id + 1


@family("distilbert")
class DistilBert(Bert):
    names = _Names(
        "transformer.layer",
        tuple(f"attention.{x}_lin" for x in "qkv"),
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
    )

    num_hidden_layers: Depth = Field(6, validation_alias="n_layers")
    type_vocab_size: Literal[0] = 0
