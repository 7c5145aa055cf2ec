"""Turns a kernel's Python into LLVM IR in one pass, in the manner of Triton's code generator.

Statements become blocks and branches. Python itself evaluates each expression, on operands that
emit instructions. Numba's own front end would take several times as long to infer the same types.
"""

import ast
from collections import Counter
from collections.abc import Iterable, Mapping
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
    """Emits a function of assignments, calls, `if`, `while`, and `for` over a rising `range`."""

    def __init__(self, definition: ast.FunctionDef, file: str, names: dict[str, Any]) -> None:
        self._definition, self._file, self._globals = definition, file, names

    def emit(self, arguments: Iterable[Any]) -> None:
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
        self._block(self._definition.body)

    def _evaluate(self, expression: ast.expr) -> Any:
        code = compile(ast.Expression(expression), self._file, "eval")
        return eval(code, self._globals, self._locals)

    def _block(self, statements: Iterable[ast.stmt]) -> None:
        builder = current_builder.get()
        for statement in statements:
            match statement:
                case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
                    self._for(name, [*map(self._evaluate, bounds)], body)
                case ast.While(condition, body):
                    self._while(condition, body)
                case ast.If(condition, body, otherwise):
                    with builder.if_else(self._evaluate(condition).value) as branches:
                        for branch, block in zip(branches, (body, otherwise), strict=True):
                            with branch:
                                self._block(block)
                case _:
                    code = compile(ast.Module([statement], []), self._file, "exec")
                    exec(code, self._globals, self._locals)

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
