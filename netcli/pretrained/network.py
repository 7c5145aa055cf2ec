"""The graph of a `pretrained` layer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from netcli.graph import Array, Node, ShapeError
from netcli.nn import Scope
from netcli.nn.initialisers import Initialiser
from netcli.nn.layers import InputShapeError
from netcli.nn.layers.embeddings import tokens_in
from netcli.nn.pretrained_layer import Pretrained
from netcli.nn.scope import Tokens
from netcli.pretrained.family import ImageFamily, LanguageFamily, TextFamily
from netcli.pretrained.modules import Modules
from netcli.pretrained.pooling import embed, pool
from netcli.pretrained.published import Published
from netcli.pretrained.weights import Weights


@dataclass(frozen=True, eq=False)
class PretrainedNetwork:
    """A `pretrained` layer, applied to a batch."""

    published: Published
    modules: Modules
    output: Node
    gives_logits: bool  # of the next token

    @cached_property
    def files(self) -> Weights:
        """The published weights, checked against the graph."""
        found = Weights.of(self.published)
        for state, weight in self.modules.weights.items():
            found.require(weight, state.shape)
        return found

    @property
    def max_tokens(self) -> int:
        family = self.published.family
        return family.max_tokens if isinstance(family, TextFamily) else 0

    @property
    def states(self) -> list[Node]:
        adapters = self.modules.adapters.values()
        return [*self.modules.weights, *(x for each in adapters for x in (each.a, each.b))]

    def initialiser(self, state: Node) -> Initialiser:
        def read(*_: object) -> Array:
            return self.files.read(self.modules.weights[state], state.dtype)

        return read


def build_network(
    published: Published,
    options: Pretrained,
    scope: Scope,
    x: Node,
    is_frozen: Callable[[str], bool] = lambda module: False,
    length: int | None = None,
    predicts_tokens: bool = False,
) -> PretrainedNetwork:
    """Apply a published model to `x`. Only its first `length` tokens are read, if that is given."""
    modules, family, mask = (
        Modules(scope, is_frozen, options.lora, options.lora_scale),
        published.family,
        None,
    )
    if isinstance(family, TextFamily):
        tokens = _tokens_for(family, scope, x, length)
        hidden, mask = (
            family.encode(modules, tokens._replace(vocabulary=family.vocab_size)),
            tokens.mask,
        )
    else:
        assert isinstance(family, ImageFamily)
        if x.ndim != 4 or x.shape[-1] != family.channels or not x.is_float:
            hint = "choose an input of images with `from`, and set its channels in `shape`"
            raise InputShapeError(f"(height, width, {family.channels})", hint)
        hidden = family.encode(modules, x)
    if options.pool != "auto":
        output = pool(scope, hidden, mask, options.pool)
    elif not predicts_tokens:
        output = embed(published, modules, hidden, mask)
    elif isinstance(family, LanguageFamily):  # its table may have rows that no token uses
        output = family.logits(modules, hidden)[..., : tokens.vocabulary]
    else:
        hint = "name a causal model, such as GPT-2 or Llama"
        raise published.error("it sees a whole text at once, so it cannot continue one", hint)
    if options.lora and not modules.adapters:
        raise published.error("it has no dense layers for `lora` to adapt", "remove `lora`")
    network = PretrainedNetwork(
        published, modules, output, predicts_tokens and options.pool == "auto"
    )
    _declare_weights(network, scope)
    return network


def _tokens_for(family: TextFamily, scope: Scope, x: Node, length: int | None) -> Tokens:
    if x.ndim != 2 or (x.is_float and x in scope.variables.tables):
        hint = "give the text an input of its own under `inputs`, and choose it with `from`"
        raise InputShapeError("(tokens)", hint)
    indices, vocabulary, mask = scope.variables.tokens.get(x) or tokens_in(
        scope, x, family.vocab_size
    )
    if vocabulary > family.vocab_size:
        raise ShapeError(f"it has {family.vocab_size:,} tokens, but the data have {vocabulary:,}")
    if x.shape[1] > family.max_tokens:
        raise ShapeError(f"it reads at most {family.max_tokens:,} tokens, not {x.shape[1]:,}")
    return Tokens(indices[:, :length], vocabulary, None if mask is None else mask[:, :length])


def _declare_weights(network: PretrainedNetwork, scope: Scope) -> None:
    """Make the modules' weights the layer's own, under dotted names, starting from the file."""
    variables, modules = scope.variables, network.modules
    for state in network.states:
        name = state.attributes["name"].removeprefix(scope.path).replace("/", ".")
        variables.by_scope[scope.path][name] = state
    for state in modules.weights:
        if modules.adapters:
            variables.parameters.pop(state, None)
        if not network.published.is_from_checkpoint:
            variables.initialisers[state] = network.initialiser(state)
