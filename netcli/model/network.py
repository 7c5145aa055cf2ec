"""Builds the graph of the forward pass from the model's items."""

import functools
import zlib
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from netcli import ops
from netcli.data import Preprocessor
from netcli.errors import input_error
from netcli.graph import Node, Origin, ShapeError, made_by, substitute, topological
from netcli.model.batch import Batch
from netcli.model.batch_axis import BatchAxis, BatchSize
from netcli.model.formulas import Context, evaluate
from netcli.model.heads import apply_head
from netcli.model.inputs import check_augmentation, decode_input
from netcli.model.layer import Layer, matches, names_of
from netcli.model.layer_calls import apply_layer_or_op, report_shape_errors, require_at_most
from netcli.model.namespace import Entry, Namespace
from netcli.model.onnx_layer import apply_onnx_layer
from netcli.model.predictions import Prediction, require_batch_axis
from netcli.model.pretrained_layer import Backbone, require_its_tokens, shared_scope
from netcli.model.size_limits import SizeLimits
from netcli.nn import Scope
from netcli.nn.heads import Head
from netcli.nn.layers.inputs import written
from netcli.nn.onnx_layer import Onnx
from netcli.nn.op_layers import Value
from netcli.nn.pretrained_layer import Pretrained
from netcli.ops.conversion import distinct
from netcli.ops.random import mix
from netcli.ops.streams import random_stream
from netcli.pretrained.network import PretrainedNetwork, build_network
from netcli.spec import Config
from netcli.spec.formula import Formula
from netcli.spec.items import Apply, Block, Item, Network, Residual


@dataclass(frozen=True)
class Frame:
    """The naming context of a list of items."""

    names: Namespace
    prefix: str = ""  # for layer names, such as `down_1.`
    use: int = 0  # which use of the enclosing network, from 1; each draws its own noise
    owners: tuple[str, ...] = ()


def _arrays(value: Value) -> tuple[Node, ...]:
    return value if isinstance(value, tuple) else (value,)


def _value(arrays: Sequence[Node]) -> Value:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@dataclass
class Forward:
    """The graph of one forward pass over a batch. Formulas evaluated later can extend it."""

    config: Config
    preprocessor: Preprocessor
    scope: Scope
    batch: Batch
    replacements: Mapping[str, Formula] = field(default_factory=dict)  # by output name
    layers: list[Layer] = field(default_factory=list)
    heads: list[Prediction] = field(default_factory=list)
    replaced: set[str] = field(default_factory=set)
    pretrained: dict[str, PretrainedNetwork] = field(default_factory=dict)  # by their weights' path
    backbones: dict[str, Backbone] = field(default_factory=dict)  # by key
    _layer_updates: list[tuple[Node, dict[Node, Node]]] = field(default_factory=list)
    _uses: Counter[str] = field(default_factory=Counter)
    _size_limits: SizeLimits = field(default_factory=SizeLimits)

    def __post_init__(self) -> None:
        check_augmentation(self.config, self.preprocessor)
        self._masks = dict(self.batch.targets) if self.preprocessor.has_masks else {}
        self.inputs = {name: self._input(name) for name in self.batch.inputs}
        with made_by(Origin("batch")):
            self.targets = {
                name: ops.astype(y, self.scope.dtype) if y.is_float else y
                for name, y in (self.batch.targets | self._masks).items()
            }
            if self.preprocessor.text:  # stored as bytes, in which a formula's `y - 1` would wrap
                self.targets = {name: ops.astype(y, "int32") for name, y in self.targets.items()}
        self.axis = BatchAxis(BatchSize(self.batch.size))
        self.axis.rows |= {*self.inputs.values(), *self.targets.values()}
        self.axis.target_rows |= {*self.targets.values()}
        self._shared = {name: Entry(x) for name, x in self.inputs.items()}
        self._shared |= {name: Entry(None) for name in self.config.architecture.networks}
        self._top = Frame(ChainMap({}, self._shared))
        first = self.inputs["x"] if "x" in self.inputs else _value(list(self.inputs.values()))
        self.output = self._items(self.config.architecture.model, first, self._top)
        if len(self.inputs) > 1:
            self._drop_unread_embeddings()

    @property
    def names(self) -> Mapping[str, Entry]:
        return self._top.names

    @property
    def frozen_states(self) -> set[Node]:
        """The weights of the frozen backbones, which are no one network's own."""
        return {
            x for each in self.backbones.values() if each.is_frozen for x in each.network.states
        }

    def formula(self, formula: Formula, name: str) -> Any:
        """Evaluate a formula that reads the finished model, such as a loss."""
        with self._building(Origin(name, formula.place), self._top):
            return evaluate(formula, self._context(self._top, self.output))

    def state_updates(self, loss: Node) -> dict[Node, Node]:
        """Return the state updates, such as running statistics, of the layers that `loss` reads.

        The updates from several uses of a shared layer are applied in order.
        """
        read, states = set(topological([loss])), dict[Node, Node]()
        for output, updates in self._layer_updates:
            if output in read:
                earlier = {state: states[state] for state in updates if state in states}
                values = substitute([*updates.values()], earlier) if earlier else updates.values()
                states |= zip(updates, values, strict=True)
        return states

    def _input(self, name: str) -> Node:
        """Decode an input. Any column embeddings are recorded as a layer such as `x.columns`."""
        origin, frame = Origin(f"{name}.columns"), Frame(ChainMap())
        scope, stored = self.scope.within(origin.layer), self.preprocessor.inputs[name]
        with self._building(origin, frame):
            x = decode_input(self.config, scope, name, stored, self.batch.inputs[name], self._masks)
        if weights := scope.variables.by_scope[scope.path]:
            item = Item("columns", "columns", Block(()), (), None, is_named=False)
            self._record(item, origin, Entry(x), frame, weights)
        return x

    def _drop_unread_embeddings(self) -> None:
        """A member of an ensemble may leave an input to the others. Its vectors would be waste."""
        architecture, variables = self.config.architecture, self.scope.variables
        if architecture.generate or any(isinstance(x, Formula) for x in architecture.losses):
            return  # these may yet read it
        read = set(topological(x.output for x in self.layers if x.kind != "columns"))
        for layer in [
            x for x in self.layers if x.kind == "columns" and read.isdisjoint(x.weights.values())
        ]:
            self.layers.remove(layer)
            for weight in layer.weights.values():
                del variables.parameters[weight], variables.initialisers[weight]

    def _items(self, items: Sequence[Item], value: Value, frame: Frame) -> Value:
        for item in items:
            name = frame.prefix + item.name
            origin = Origin(name, item.place)
            with self._building(origin, frame):
                context = self._context(frame, value)
                inputs = [x for source in item.sources for x in _arrays_of(source, context)]
                entry = self._item(item, origin, inputs or _arrays(value), frame, context)
                assert entry.output is not None
                with report_shape_errors(origin, inputs or _arrays(value), self.layers):
                    self._size_limits.check(value := entry.output)
                if not isinstance(item.action, Formula | Block | Network):
                    self.axis.rows |= {
                        x for x in _arrays(value) if x.shape[:1] == (self.batch.size,)
                    }
                if name in self.replacements:
                    value = _replaced(self.replacements[name], value, context)
                    self.replaced.add(name)
                if item.name in self.config.architecture.differentiated:
                    value = _value(list(map(distinct, _arrays(value))))
                if any(map(self.axis.is_batched, _arrays(entry.output))):
                    self.axis.rows.update(_arrays(value))
            frame.names[item.name] = replace(entry, output=value)
        return value

    def _item(
        self, item: Item, origin: Origin, inputs: Sequence[Node], frame: Frame, context: Context
    ) -> Entry:
        within = replace(frame, owners=(*frame.owners, origin.layer))
        match item.action:
            case Apply() as apply:
                return self._leaf(item, origin, apply, inputs, frame, context)
            case Formula() as formula:
                context = self._context(frame, _value(inputs))
                entry = Entry(_value(_arrays_of(formula, context)))
            case Residual() as residual:
                entry = Entry(self._residual(residual, origin, inputs, within))
            case Block(items):
                inner = replace(within, names=frame.names, prefix=f"{origin.layer}.")
                entry = self._scoped_items(items, inputs, inner)
            case Network(name):
                entry = self._network(name, inputs)
        if item.is_named or not isinstance(item.action, Block | Network):
            self._record(item, origin, entry, frame, {})
        return entry

    def _scoped_items(self, items: Sequence[Item], inputs: Sequence[Node], frame: Frame) -> Entry:
        """Apply `items` in a new namespace, in which `x` is `inputs`."""
        own: dict[str, Entry] = {}
        names = frame.names.new_child({"x": Entry(_value(inputs))}).new_child(own)
        return Entry(self._items(items, _value(inputs), replace(frame, names=names)), own)

    def _network(self, name: str, inputs: Sequence[Node]) -> Entry:
        self._uses[name] += 1
        frame = Frame(ChainMap(self._shared), f"{name}.", self._uses[name], (name,))
        entry = self._scoped_items(self.config.architecture.networks[name], inputs, frame)
        self._shared[name] = entry.weights_only() if frame.use > 1 else replace(entry, output=None)
        return entry

    def _residual(
        self, residual: Residual, origin: Origin, inputs: Sequence[Node], frame: Frame
    ) -> Node:
        shortcut = inputs[0]
        body = _arrays(self._items(residual.body, _value(inputs), frame))[0]
        if body.shape != shortcut.shape:
            shortcut = _arrays(self._items(residual.projection, shortcut, frame))[0]
        if body.shape != shortcut.shape:
            other = "its projection gives" if residual.projection else "its input is"
            raise input_error(
                f"{origin.layer} cannot add rows of two shapes: its body gives "
                f"{written(body.shape[1:])}, but {other} {written(shortcut.shape[1:])}",
                origin.place,
                help="keep the shape, or write `residual: {body: [...], projection: [...]}`",
            )
        return shortcut + body

    def _leaf(
        self,
        item: Item,
        origin: Origin,
        apply: Apply,
        inputs: Sequence[Node],
        frame: Frame,
        context: Context,
    ) -> Entry:
        """Apply a single layer or op."""
        names = names_of(frame.owners, origin.layer, "*")
        is_frozen = matches(self.config.spec.train.freeze, names)
        scope = replace(self.scope.within(origin.layer), is_frozen=is_frozen)
        arrays = {name: evaluate(formula, context) for name, formula in apply.formulas.items()}
        call = apply.call
        if call.function is Pretrained and is_frozen and self._input_for(call(), inputs, frame):
            scope = shared_scope(scope, origin.layer)
        with report_shape_errors(origin, inputs, self.layers):
            output: Value
            if call.function is Head:
                (x,), table = require_at_most(1, inputs), arrays.get("tie")
                require_batch_axis(x, self.batch.size)
                if any(x is each.output and each.gives_logits for each in self.pretrained.values()):
                    raise ShapeError("a language model already predicts its tokens, so remove this")
                output, predictions = apply_head(
                    apply, self.config, self.preprocessor, scope, x, table, origin
                )
                self.heads += predictions
            elif call.function is Onnx:
                output = apply_onnx_layer(call(), self.config, scope, inputs, origin, frame.owners)
            elif call.function is Pretrained:
                output = self._pretrained(call(), scope, require_at_most(1, inputs), origin, frame)
            else:
                output = apply_layer_or_op(
                    call.function, scope, inputs, call.arguments | arrays, self.axis
                )
        variables = scope.variables
        states = variables.by_scope[scope.path]
        self._layer_updates.append((_arrays(output)[0], dict(variables.updates)))
        variables.updates.clear()
        entry = Entry.of_layer(output, states)
        weights = {name: x for name, x in states.items() if x in variables.parameters}
        self._record(item, origin, entry, frame, weights)
        return entry

    def _input_for(self, options: Pretrained, inputs: Sequence[Node], frame: Frame) -> str:
        """Name the input that a `pretrained` layer reads as it is, if the layer is a backbone."""
        if options.pool == "none" or self.preprocessor.text or frame.use:
            return ""  # a shared network may read several
        names = (name for name, x in self.inputs.items() if x is inputs[0])
        return next((name for name in names if not self.preprocessor.inputs[name].encoders), "")

    def _pretrained(
        self,
        options: Pretrained,
        scope: Scope,
        inputs: Sequence[Node],
        origin: Origin,
        frame: Frame,
    ) -> Node:
        def is_frozen(module: str) -> bool:
            names = names_of(frame.owners, origin.layer, f"{module}.weight")
            return matches(self.config.spec.train.freeze, names)

        (x,), name = inputs, self._input_for(options, inputs, frame)
        published = self.config.published.get(options.name, origin.place)
        require_its_tokens(x, self.inputs, self.preprocessor, scope)
        own = replace(scope, is_training=scope.is_training and not scope.is_frozen)
        length, is_text = self.batch.length if name else None, bool(self.preprocessor.text)
        network = build_network(published, options, own, x, is_frozen, length, is_text)
        self.pretrained[scope.path] = network
        if not name:
            return network.output
        fitted = self.preprocessor.inputs[name]
        backbone = Backbone(network, options, origin, name, fitted, scope.is_frozen)
        self.backbones[backbone.key] = backbone
        is_augmented = bool(self.config.spec.data.augment) and x.ndim == 4
        must_run = scope.is_training and (is_augmented or not scope.is_frozen)
        must_run |= self.batch.runs_trained_backbones and not scope.is_frozen
        if must_run or not self.batch.features:
            return network.output
        return self.batch.features(backbone.key, backbone.shape, backbone.dtype)

    def _record(
        self, item: Item, origin: Origin, entry: Entry, frame: Frame, weights: dict[str, Node]
    ) -> None:
        assert entry.output is not None
        output = _arrays(entry.output)[0]
        self.layers.append(Layer(item, origin, output, weights, frame.owners, frame.use > 1))

    def _context(self, frame: Frame, previous: Value) -> Context:
        def call(name: str, inputs: Sequence[Node]) -> Value | None:
            return self._network(name, inputs).output

        networks = {n: functools.partial(call, n) for n in self.config.architecture.networks}
        names = frame.names.new_child({"_": Entry(previous)})
        return Context(names, self.targets, self.axis, networks, self._size_limits)

    @contextmanager
    def _building(self, origin: Origin, frame: Frame) -> Iterator[None]:
        # Keyed by the layer's name, so that its draws do not depend on the layers around it.
        key = mix(self.batch.key, zlib.crc32(origin.layer.encode()) + (frame.use << 32))
        with made_by(origin), random_stream(key, self.scope.is_training, self.batch.first_row):
            yield


def _arrays_of(formula: Formula, context: Context) -> list[Node]:
    value = evaluate(formula, context)
    arrays = list(value) if isinstance(value, tuple | list) else [value]
    if not arrays or not all(isinstance(x, Node) for x in arrays):
        hint = "use `x`, `_` or a named output in it"
        raise formula.error(formula.tree, "this formula gives no array", help=hint)
    return arrays


def _replaced(formula: Formula, old: Value, context: Context) -> Node:
    new, shape = _arrays_of(formula, context)[0], _arrays(old)[0].shape
    if new.shape != shape:
        message = f"this gives the shape {new.shape}, but replaces an output of {shape}"
        raise formula.error(formula.tree, message)
    return ops.astype(new, _arrays(old)[0].dtype)
