"""Turns a kernel's Python into LLVM IR in one pass, in the manner of Triton's code generator.

Statements become blocks and branches. Python itself evaluates each expression, on operands that
emit instructions. Numba's own front end would take several times as long to infer the same types.
"""

import ast
import functools
import linecache
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import current_builder, integer, integers
from netcli.backends.cpu.intrinsics.vector import Lanes


class _Locals(dict[str, Any]):
    """A kernel's variables. One that is assigned more than once lives on the stack."""

    def __init__(self, arguments: Mapping[str, Any], mutable: Iterable[str]) -> None:
        super().__init__(arguments)
        self._mutable = set(mutable)
        self._slots: dict[str, tuple[Lanes, Any]] = {}  # the first value, and the address

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._mutable:
            super().__setitem__(name, value)
            return
        builder, value = current_builder.get(), integers(value) if type(value) is int else value
        if name not in self._slots:
            self._slots[name] = value, cgutils.alloca_once(builder, value.value.type)
        first, address = self._slots[name]
        builder.store(first.like(value).value, address)

    def __missing__(self, name: str) -> Lanes:
        first, address = self._slots[name]
        return first.with_value(first.builder.load(address))


class Frontend:
    """Emits a function of assignments, calls, `if`, `while`, and `for` over a rising `range`.

    A condition that is a plain Python value chooses its branch now. Only the end may `return`.
    """

    def __init__(self, definition: ast.FunctionDef, file: str, names: dict[str, Any]) -> None:
        self._definition, self._file, self._globals = definition, file, names

    def emit(self, arguments: Iterable[Any]) -> Any:
        nodes = [*ast.walk(self._definition)]
        counters = {node.target for node in nodes if isinstance(node, ast.For)}
        assignments = Counter(
            node.id
            for node in nodes
            if isinstance(node, ast.Name) and type(node.ctx) is ast.Store and node not in counters
        )
        names = (argument.arg for argument in self._definition.args.args)
        mutable = (name for name, count in assignments.items() if count > 1)
        self._locals = _Locals(dict(zip(names, arguments, strict=True)), mutable)
        *body, last = self._definition.body
        if isinstance(last, ast.Return) and last.value:
            self._block(body)
            return self._evaluate(last.value)
        return self._block([*body, last])

    def _evaluate(self, expression: ast.expr) -> Any:
        code = compile(ast.Expression(expression), self._file, "eval")
        return eval(code, self._globals, self._locals)

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
                    self._for(name, [*map(self._evaluate, bounds)], body)
                case ast.While(condition, body):
                    self._while(condition, body)
                case ast.If(condition, body, otherwise):
                    self._if(self._evaluate(condition), body, otherwise)
                case _:
                    code = compile(ast.Module([statement], []), self._file, "exec")
                    exec(code, self._globals, self._locals)

    def _if(self, holds: Any, body: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        if not isinstance(holds, Lanes):
            self._block(body if holds else otherwise)
            return
        with current_builder.get().if_else(holds.value) as branches:
            for branch, block in zip(branches, (body, otherwise), strict=True):
                with branch:
                    self._block(block)

    def _for(self, name: str, bounds: list[Lanes | int], body: list[ast.stmt]) -> None:
        start, stop, step, *_ = map(integer, [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1])
        with cgutils.for_range_slice(current_builder.get(), start, stop, step) as (index, _):
            self._locals[name] = integers(0).with_value(index)
            self._block(body)

    def _while(self, condition: ast.expr, body: list[ast.stmt]) -> None:
        builder = current_builder.get()
        builder.branch(test := builder.append_basic_block("while"))
        builder.position_at_end(test)
        with builder.if_then(self._evaluate(condition).value):
            self._block(body)
            builder.branch(test)


@functools.lru_cache(8)
def _definitions(file: str) -> dict[str, ast.FunctionDef]:
    statements = ast.parse("".join(linecache.getlines(file))).body
    return {x.name: x for x in statements if isinstance(x, ast.FunctionDef)}


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a module's function that is written as they are. It is emitted in place."""

    @functools.wraps(function)
    def emit(*arguments: Any) -> Any:
        file = function.__code__.co_filename
        definition = _definitions(file)[function.__name__]
        return Frontend(definition, file, function.__globals__).emit(arguments)

    return emit
