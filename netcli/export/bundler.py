"""Copies Python definitions, and all that they use, into one module that needs no netcli.

An exported script thus reads and encodes with the very code that trained its model. A class keeps
only the methods whose names some copied code mentions, so `fit` and `to_graph` stay behind, and
with them the graph library. Annotations are dropped, since they name what is not copied.
"""

import ast
import builtins
import copy
import dataclasses
import importlib
import inspect
import site
import symtable
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from netcli.errors import InputError, Place, input_error

# What a copied definition must not reach.
_LEFT_BEHIND = ("netcli.graph", "netcli.ops", "netcli.nn", "pydantic")
_DEFINITIONS = (ast.Assign, ast.AnnAssign, ast.FunctionDef, ast.ClassDef)
_MODIFICATIONS = (ast.Attribute, ast.Subscript)  # as in `TABLE.update(...)` or `TABLE[key] = ...`
_SCRIPT_NAMES = ("INPUTS", "OUTPUTS", "predict")  # that the end of the script defines
_SCRIPT_ATTRIBUTES = ("predict", "main")  # that it uses


class Symbol(NamedTuple):
    """A global of a module; or, with an empty `name`, the module itself."""

    module: str
    name: str

    @staticmethod
    def of(definition: Any) -> "Symbol":
        return Symbol(definition.__module__, definition.__name__)


@dataclass
class _Copy:
    statement: ast.stmt
    uses: dict[str, Symbol]  # by the name that the statement has for each
    attributes: set[str] = field(default_factory=set)  # that it mentions


class Bundle:
    """The definitions that `roots` need. A use of a key of `stand_ins` gets its value instead.

    Definitions are copied from netcli, from the roots' modules and from files beside those.
    Other libraries are imported: NumPy and the standard ones at once, and the rest by
    `lazy_module` on first use.
    """

    def __init__(
        self, roots: Iterable[Any], stand_ins: Mapping[Symbol, Any], lazy_module: type
    ) -> None:
        self._roots = [*map(Symbol.of, roots), lazy := Symbol.of(lazy_module)]
        self._stand_ins = {old: Symbol.of(new) for old, new in stand_ins.items()}
        self._folders, self._lazy = {_folder_of(root.module) for root in self._roots}, lazy
        self._copies: dict[Symbol, _Copy] = {}
        self._imports: set[Symbol] = set()
        self._collect()
        self.names = self._choose_names()

    def source(self) -> str:
        imports = sorted(self._imports, key=lambda x: (_is_lazy(x), bool(x.name), x))
        lines = [self._import_line(symbol) for symbol in imports if not _is_lazy(symbol)]
        lines += sorted(self._submodule_imports())
        lazy = [self._import_line(symbol) for symbol in imports if _is_lazy(symbol)]
        done: dict[Symbol, str] = {}

        def emit(symbol: Symbol) -> None:
            if symbol in self._copies and symbol not in done:
                copied = self._copies[symbol]
                for name in _names_read_on_import(copied.statement):
                    if (used := copied.uses.get(name, symbol)) != symbol:
                        emit(used)
                renames = {name: self.names[used] for name, used in copied.uses.items()}
                done[symbol] = _unparse(
                    copied.statement, renames | {symbol.name: self.names[symbol]}
                )

        emit(self._lazy)
        done[Symbol("", "")] = "\n".join(lazy)
        for symbol in sorted(
            self._copies, key=lambda x: (x.module, self._copies[x].statement.lineno)
        ):
            emit(symbol)
        return "\n\n\n".join(["\n".join(lines), *dict.fromkeys(done.values())])

    def _collect(self) -> None:
        """Copy what is reachable, again and again until no more attributes are mentioned."""
        attributes = set(_SCRIPT_ATTRIBUTES)
        pending = list(self._roots)
        while pending:
            while pending:
                if not self._is_copied(symbol := pending.pop()):
                    self._imports.add(symbol)
                    continue
                self._copies[symbol] = copied = self._copy(symbol, attributes)
                attributes |= copied.attributes
                pending += set(copied.uses.values()) - self._copies.keys() - {*pending}
            pending = [
                x for x, copied in self._copies.items() if _is_incomplete(x, copied, attributes)
            ]

    def _is_copied(self, symbol: Symbol) -> bool:
        if symbol.module.startswith(_LEFT_BEHIND):
            raise input_error(
                f"an exported script cannot use {'.'.join(filter(None, symbol))}",
                help="a plugin's `transform` and `check` may use NumPy, but not netcli's graph",
            )
        if self._is_own(symbol.module) and not symbol.name:
            raise input_error(
                f"an exported script cannot import {symbol.module}",
                help=f"write `from {symbol.module} import NAME`, and the name is copied",
            )
        return self._is_own(symbol.module)

    def _is_own(self, module: str) -> bool:
        folder = _folder_of(module)
        is_beside = folder in self._folders and str(folder) not in site.getsitepackages()
        return (
            module.partition(".")[0] == "netcli"
            or is_beside
            or any(module == x.module for x in self._roots)
        )

    def _copy(self, symbol: Symbol, attributes: set[str]) -> _Copy:
        statement = _bindings(symbol.module)[symbol.name]
        assert not isinstance(statement, Symbol)
        if line := _modified_names(symbol.module).get(symbol.name):
            raise _uncopyable_error(symbol, line)
        if isinstance(statement, ast.ClassDef):
            statement = _trim_class(statement, symbol, attributes)
        stripper = _Stripper()
        statement = ast.fix_missing_locations(stripper.visit(copy.deepcopy(statement)))
        uses = {}
        for name in _global_names(statement):
            used = stripper.imports.get(name, Symbol(symbol.module, name))
            if name in stripper.imports or name in _bindings(symbol.module):
                uses[name] = self._resolve(used, symbol)
            elif name.startswith("__") or not hasattr(builtins, name):
                raise _uncopyable_error(used, statement.lineno)
        mentioned = {x.attr for x in ast.walk(statement) if isinstance(x, ast.Attribute)}
        return _Copy(statement, uses, mentioned)

    def _resolve(self, symbol: Symbol, user: Symbol) -> Symbol:
        """Follow imports to where a name is defined. A stand-in may use what it stands for."""
        while symbol.name and self._is_own(symbol.module):
            if symbol.name not in _bindings(symbol.module):
                raise _uncopyable_error(symbol, 0)
            if not isinstance(found := _bindings(symbol.module)[symbol.name], Symbol):
                break
            symbol = found
        stand_in = self._stand_ins.get(symbol, user)
        return symbol if stand_in == user else stand_in

    def _choose_names(self) -> dict[Symbol, str]:
        """Give each symbol the name that its users have for it, numbered if that is taken."""
        wanted = {symbol: symbol.name for symbol in self._roots}
        for _, copied in sorted(self._copies.items(), key=lambda item: item[0]):
            for name, used in sorted(copied.uses.items()):
                wanted.setdefault(used, name if used in self._imports else used.name)
        names, taken = {}, {*vars(builtins), *_SCRIPT_NAMES}
        for symbol, name in wanted.items():
            numbered = (f"{name}_{number}" for number in range(2, len(taken)))
            names[symbol] = next(x for x in numbered if x not in taken) if name in taken else name
            taken.add(names[symbol])
        return names

    def _submodule_imports(self) -> set[str]:
        """Return a line for each `import a.b` in a copied module, if the script imports `a`."""
        return {
            f"__import__({alias.name!r})"
            for module in {symbol.module for symbol in self._copies}
            for statement in _statements(module)
            if isinstance(statement, ast.Import)
            for alias in statement.names
            if "." in alias.name and Symbol(alias.name.partition(".")[0], "") in self._imports
        }

    def _import_line(self, symbol: Symbol) -> str:
        name = self.names[symbol]
        if _is_lazy(symbol):
            return f"{name} = {self.names[self._lazy]}({symbol.module!r})"
        if symbol.name:
            return f"from {symbol.module} import {symbol.name}" + f" as {name}" * (
                name != symbol.name
            )
        return f"import {symbol.module}" + f" as {name}" * (name != symbol.module)


class _Stripper(ast.NodeTransformer):
    """Drops annotations, and the imports from netcli that are inside functions."""

    def __init__(self) -> None:
        self.imports: dict[str, Symbol] = {}

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        if not (node.module or "").startswith("netcli"):
            return node
        self.imports |= _imported(node)
        return None

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.Name("object")  # the fields of a dataclass need one
        return self.generic_visit(node)


def _folder_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).parent if file else None


def _uncopyable_error(symbol: Symbol, line: int) -> InputError:
    return input_error(
        f"an exported script cannot copy `{symbol.name}`",
        Place(str(sys.modules[symbol.module].__file__), line),
        help="define it by one plain assignment or import at the top level, and read no file",
    )


@cache
def _statements(module: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(importlib.import_module(module))).body


@cache
def _modified_names(module: str) -> dict[str, int]:
    """Return the globals that the top level may change after defining them, each with a line."""
    found: dict[str, int] = {}
    defined: set[str] = set()
    for statement in _statements(module):
        targets = getattr(statement, "targets", ())
        is_plain = isinstance(statement, _DEFINITIONS) and all(
            isinstance(x, ast.Name | ast.Tuple) for x in targets
        )
        names = set(_assigned(statement))
        if not is_plain and "__name__" not in ast.unparse(getattr(statement, "test", ast.Pass())):
            changed = (x.value for x in ast.walk(statement) if isinstance(x, _MODIFICATIONS))
            names |= {x.id for x in changed if isinstance(x, ast.Name)}
        found |= dict.fromkeys(names & defined, statement.lineno)
        defined |= names
    return found


@cache
def _bindings(module: str) -> dict[str, ast.stmt | Symbol]:
    """Return the statement that defines each global of a module, or else what it imports."""
    found: dict[str, ast.stmt | Symbol] = {}
    for statement in _statements(module):
        match statement:
            case ast.Import() | ast.ImportFrom():
                found |= _imported(statement)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                found[name] = statement
            case ast.Assign() | ast.AnnAssign():
                found |= dict.fromkeys(_assigned(statement), statement)
    return found


def _imported(statement: ast.Import | ast.ImportFrom) -> dict[str, Symbol]:
    found = {}
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            name = alias.asname or alias.name.partition(".")[0]
            found[name] = Symbol(alias.name if alias.asname else name, "")
        elif isinstance(sys.modules.get(whole := f"{statement.module}.{alias.name}"), ModuleType):
            found[alias.asname or alias.name] = Symbol(whole, "")
        else:
            found[alias.asname or alias.name] = Symbol(statement.module or "", alias.name)
    return found


def _assigned(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef):
        return [statement.name]
    targets = getattr(statement, "targets", None) or filter(
        None, [getattr(statement, "target", None)]
    )
    return [x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)]


def _is_lazy(symbol: Symbol) -> bool:
    package = symbol.module.partition(".")[0]
    return not symbol.name and package != "numpy" and package not in sys.stdlib_module_names


def _trim_class(statement: ast.ClassDef, symbol: Symbol, attributes: set[str]) -> ast.ClassDef:
    """Return the class without its unused members, and without the decorator that registers it."""
    cls = getattr(sys.modules[symbol.module], symbol.name)
    is_record = dataclasses.is_dataclass(cls) or issubclass(cls, tuple)
    # A base class from the standard library may call what this one overrides.
    bases = (x for x in cls.__mro__ if x.__module__.partition(".")[0] in sys.stdlib_module_names)
    attributes = attributes.union(*map(vars, bases))
    trimmed = copy.copy(statement)
    trimmed.body = [x for x in statement.body if _is_kept(x, attributes, is_record)] or [ast.Pass()]
    if not is_record and statement.decorator_list:
        trimmed.decorator_list = []
        trimmed.body += ast.parse(f"kind = {cls.kind!r}").body if hasattr(cls, "kind") else []
    return trimmed


def _is_kept(member: ast.stmt, attributes: set[str], is_record: bool) -> bool:
    if isinstance(member, ast.AnnAssign):
        if is_record:
            return True
        if member.value is None or ast.unparse(member.value).startswith("Field("):
            return False
    if isinstance(getattr(member, "value", None), ast.Constant):  # a default, or the docstring
        return True
    return any(name in attributes or name.startswith("__") for name in _assigned(member))


def _is_incomplete(symbol: Symbol, copied: _Copy, attributes: set[str]) -> bool:
    """Whether a class was copied without a member that has since been mentioned."""
    original = _bindings(symbol.module)[symbol.name]
    if not isinstance(original, ast.ClassDef) or not isinstance(copied.statement, ast.ClassDef):
        return False
    present = {name for member in copied.statement.body for name in _assigned(member)}
    wanted = (x for x in original.body if _is_kept(x, attributes, is_record=False))
    return any(name not in present for member in wanted for name in _assigned(member))


def _global_names(statement: ast.stmt) -> set[str]:
    def walk(table: symtable.SymbolTable) -> Iterator[str]:
        yield from (
            x.get_name() for x in table.get_symbols() if x.is_global() and x.is_referenced()
        )
        for child in table.get_children():
            yield from walk(child)

    # From Python 3.12 a comprehension's variables look global here, and 3.14 adds a name.
    loops = (x.target for x in ast.walk(statement) if isinstance(x, ast.comprehension))
    local = {x.id for target in loops for x in ast.walk(target) if isinstance(x, ast.Name)}
    top = symtable.symtable(ast.unparse(statement), "", "exec")
    local = {x.get_name() for x in top.get_symbols() if x.is_assigned()} & local
    return set(walk(top)) - local - {"__conditional_annotations__"}


def _names_read_on_import(node: ast.AST) -> Iterator[str]:
    """Yield the names that are read outside the bodies of functions."""
    if isinstance(node, ast.Name):
        yield node.id
    body = node.body if isinstance(node, ast.FunctionDef) else []
    for child in ast.iter_child_nodes(node):
        if child not in body:
            yield from _names_read_on_import(child)


def _unparse(statement: ast.stmt, renames: Mapping[str, str]) -> str:
    if changed := {old: new for old, new in renames.items() if old != new}:
        statement = copy.deepcopy(statement)
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            statement.name = changed.get(statement.name, statement.name)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                node.id = changed.get(node.id, node.id)
            elif isinstance(node, ast.arg):
                node.arg = changed.get(node.arg, node.arg)
    return ast.unparse(statement)
