"""Parses `model`, `blocks`, `networks` and every formula, and collects all their errors."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from netcli.documents.document import MAX_EXPANDED_CHARACTERS, MAX_PROBLEMS, combined_error
from netcli.errors import InputError, Place, Problem, did_you_mean, input_error
from netcli.graph import registry
from netcli.nn import LAYERS, LOSSES
from netcli.spec.calls import Call, unexpected_key_error, unknown_name_error
from netcli.spec.formula import Formula, dotted, parse_formula
from netcli.spec.items import Action, Architecture, Block, Item, Network, Residual
from netcli.spec.layer_items import parse_layer, parse_loss, parse_op
from netcli.spec.located import Located
from netcli.spec.names import RESERVED, Names, validate_name
from netcli.spec.templates import defaults_of, expand_block

MAX_LAYERS = 10_000  # after expanding repeats, blocks and networks
MAX_NESTING = 30

ITEM_KEYS = ("as", "from", "repeat")  # the keys that any item may have


class _LimitError(InputError):
    """A size limit was exceeded. It stops parsing, whereas other errors only skip their item."""


def read_architecture(config: Located) -> tuple[Architecture, list[Problem]]:
    """Return the architecture and its problems. It is complete only if there are none."""
    reader = _Reader(config)
    try:
        return reader.read(), list(dict.fromkeys(reader.problems))
    except _LimitError as error:
        raise combined_error([*reader.problems, *error.problems]) from None


def _input_names(data: Located) -> list[str] | None:
    """Return the names under `data.inputs`, or None for an `.npz`, which names its own."""
    source = data.get("train")
    path = str((source.get("path") if source.entries else source).value)
    return None if ".npz" in path.lower() else list(data.get("inputs").entries)


class _Reader:
    def __init__(self, config: Located) -> None:
        self.config = config
        self.blocks, self.networks = config.get("blocks").entries, config.get("networks").entries
        self.inputs = _input_names(config.get("data"))
        self.kinds = {*self.blocks, *self.networks, *LAYERS, "expr", "residual", *registry}
        self.problems: list[Problem] = []
        self.layers = self.characters = 0
        self.open: list[str] = []  # the blocks and networks that are being read
        self.used: set[str] = set()
        self.network_items: dict[str, tuple[Item, ...]] = {}
        self.differentiated: set[str] = set()

    def read(self) -> Architecture:
        for name, written in [*self.blocks.items(), *self.networks.items()]:
            with self._collect_problems():
                validate_name(name, written.key_place)
        for name in self.blocks.keys() & self.networks.keys():
            place = self.networks[name].key_place
            self.problems.append(Problem(f"`{name}` is both a block and a network", place))
        names, model = Names(self.inputs), self.config.get("model")
        if "model" not in self.config.entries:
            model = replace(model, value=[replace(model, value="head")])
        items = self._items(model, names) if isinstance(model.value, list) else ()
        loss = self._loss(self.config.get("loss"), names)
        phases = self.config.get("train").get("phases").children.values()
        phase_losses = tuple(filter(None, (self._loss(each.get("loss"), names) for each in phases)))
        generate = {}
        for name, written in self.config.get("generate").entries.items():
            with self._collect_problems():
                self._formula(Located(name, written.key_place), names)
                generate[name] = self._formula(written, names)
        self._read_unused()
        differentiated = frozenset(self.differentiated)
        return Architecture(items, self.network_items, loss, phase_losses, generate, differentiated)

    def _read_unused(self) -> None:
        """Parse the unused blocks and networks, so that their errors are reported too."""
        for name, written in ChainMap(self.blocks, self.networks).items():
            if name not in self.used and all(defaults_of(written).values()):
                with self._collect_problems():
                    self._action(name, replace(written, value=None), Names(None), inputs=1)

    @contextmanager
    def _collect_problems(self) -> Iterator[None]:
        try:
            yield
        except _LimitError:
            raise
        except InputError as error:
            self._report(error.problems)

    def _report(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.problems.append(problem)
            if len(self.problems) > MAX_PROBLEMS:
                raise _LimitError

    @contextmanager
    def _inside(self, name: str, place: Place | None) -> Iterator[None]:
        if name in self.open and name != "residual":
            path = " > ".join([*self.open[self.open.index(name) :], name])
            raise input_error(f"`{name}` contains itself", place, label=path)
        if len(self.open) >= MAX_NESTING:
            raise _LimitError(Problem(f"blocks nest at most {MAX_NESTING} deep", place))
        self.used.add(name)
        self.open.append(name)
        try:
            yield
        finally:
            self.open.pop()

    def _count_layers(self, layers: int, place: Place | None) -> None:
        if self.layers + layers > MAX_LAYERS:
            message = f"a model has at most {MAX_LAYERS:,} layers"
            raise _LimitError(Problem(message, place, help="lower `repeat`"))

    def _count_characters(self, characters: int, place: Place | None) -> None:
        """Add to the size of the expanded model, and raise if it exceeds the limit."""
        self.characters += characters
        if self.characters > MAX_EXPANDED_CHARACTERS:
            limit = MAX_EXPANDED_CHARACTERS
            message = f"a model has at most {limit:,} characters, once it is written out"
            raise _LimitError(Problem(message, place, "repeats, blocks and their arguments count"))

    def _items(self, written: Located, names: Names) -> tuple[Item, ...]:
        if not isinstance(written.value, list) or not written.value:
            hint = "start each item's line with `- `"
            raise input_error("expected a list of layers here", written.place, help=hint)
        items: list[Item] = []
        for entry in written.value:
            with self._collect_problems():
                items += self._copies(entry, names)
            if isinstance(name := entry.get("as").value, str):  # a broken item still has its name
                names.places.setdefault(name, entry.place)
        return tuple(items)

    def _copies(self, entry: Located, names: Names) -> Iterator[Item]:
        """Yield one item per `repeat`. `from` applies to the first, and `as` names the last."""
        kind, given = self._kind_of(entry)
        repeat, chosen = entry.entries.get("repeat"), entry.entries.get("as")
        times = repeat.plain() if repeat else 1
        if not isinstance(times, int) or times < 1:
            message = f"`repeat` must be a whole number from 1 up, but is `{times}`"
            raise input_error(message, entry.get("repeat").key_place)
        self._count_layers(times, (repeat or given).place)
        self._count_characters(times * entry.size, entry.place)
        written = entry.get("from").as_list if "from" in entry.entries else []
        sources = tuple(self._formula(each, names) for each in written)
        for copy in range(times):
            self._count_layers(1, given.key_place)
            self.layers += 1
            action = self._action(kind, given, names, len(sources) or 1)
            own = chosen if copy == times - 1 else None
            name = names.add(kind, own, given.key_place)
            if name in self.networks or name in (self.inputs or ()):
                place = (own or given).place
                raise input_error(f"an input or a network is already named `{name}`", place)
            yield Item(name, kind, action, sources, given.key_place, is_named=bool(own))
            if sources:
                sources = (parse_formula(replace(given, value="_")), *sources[1:])

    def _kind_of(self, entry: Located) -> tuple[str, Located]:
        """Return the name of the item's layer, op, block or network, and its arguments."""
        keys = {key: value for key, value in entry.entries.items() if key not in ITEM_KEYS}
        if isinstance(entry.value, str):
            keys = {entry.value: Located(None, entry.place, entry.place)}
        if not keys:
            hint = "write one such as `dense: 64`"
            raise input_error("expected the name of a layer here", entry.place, help=hint)
        kind = next((key for key in keys if key in self.kinds), None)
        others = [key for key in keys if key != kind]
        if kind and not others:
            return kind, keys[kind]
        if kind:
            error = unexpected_key_error(others[0], kind, LAYERS, "layer", self.kinds, ITEM_KEYS)
        else:
            error = unknown_name_error(others[0], LAYERS, "layer", self.kinds)
        place = keys[others[0]].key_place
        raise input_error(str(error), place, label=error.label, help=error.help)

    def _action(self, kind: str, given: Located, names: Names, inputs: int) -> Action:
        """Parse what an item does.

        The user's blocks and networks take precedence over built-in names, so that a layer added to
        netcli never changes the meaning of a config.
        """
        wraps_builtin = self.open[-1:] == [kind] and (kind in LAYERS or kind in registry)
        if kind in self.blocks and not wraps_builtin:
            with self._inside(kind, given.key_place):
                layers = expand_block(kind, self.blocks[kind], given, self._count_characters)
                return Block(self._items(layers, Names(names.visible)))
        if kind in self.networks:
            if given.value:
                raise input_error(f"the network {kind} takes no arguments", given.place)
            self._read_network(kind, given.key_place)
            return Network(kind)
        if kind in LAYERS or kind in registry:
            is_layer = kind in LAYERS
            apply = (
                parse_layer(kind, given) if is_layer else parse_op(registry[kind], given, inputs)
            )
            for formula in apply.formulas.values():
                self._check(formula, names)
            return apply
        return self._formula(given, names) if kind == "expr" else self._residual(given, names)

    def _residual(self, given: Located, names: Names) -> Residual:
        for key, value in given.entries.items():
            if key not in ("body", "projection"):
                hint = "give a list of layers, or `body` and `projection`, each a list"
                raise input_error(f"residual has no argument `{key}`", value.key_place, help=hint)
        projection = given.get("projection")
        with self._inside("residual", given.key_place):
            body = self._items(given.get("body") if given.entries else given, names)
            return Residual(body, self._items(projection, names) if projection.value else ())

    def _read_network(self, name: str, place: Place | None) -> None:
        """Parse a network. This runs at each use, so that each counts towards the size limits."""
        with self._inside(name, place):
            self.network_items[name] = self._items(self.networks[name], Names(self.inputs))

    def _formula(self, written: Located, names: Names) -> Formula:
        self._check(formula := parse_formula(written), names)
        return formula

    def _check(self, formula: Formula, names: Names) -> None:
        self._report(names.unknown_in(formula, self.networks))
        for call in formula.calls():
            if (function := dotted(call.func)[0]) in self.networks:
                self._read_network(function, formula.place)
            elif function == "grad":
                wrt = [*call.args[1:], *(each.value for each in call.keywords)]
                self.differentiated.update(word for each in wrt for word in dotted(each)[-1:])

    def _loss(self, written: Located, names: Names) -> Call | Formula | None:
        """Parse a named loss with its arguments, or a formula."""
        if written.value is None:
            return None
        with self._collect_problems():
            if len(written.entries) > 1 and not written.entries.keys() & LOSSES.keys():
                hint = "give each head its own, as in `head: {target: price, loss: mae}`"
                raise input_error("`loss` is one loss or one formula", written.place, help=hint)
            if _names_a_loss(written.value, names):
                return parse_loss(written)
            return self._formula(written, names)
        return None


def _names_a_loss(value: object, names: Names) -> bool:
    """Return whether `value` is a named loss, perhaps misspelt, as opposed to a formula."""
    if not isinstance(value, str):
        return isinstance(value, dict)
    known: Collection[str] = [*names.places, *RESERVED]
    is_misspelt = not did_you_mean(value, known) or bool(did_you_mean(value, LOSSES))
    return value.isidentifier() and value not in known and is_misspelt
