"""Compiles calls: that of a helper in place, and that of a library function as a statement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from inspect import Parameter
from typing import Any

from vyre_core.ir.declarations import ScalarDecl
from vyre_core.ir.node import Node
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang import jumps
from vyre_core.lang.annotations import conformed, resolve
from vyre_core.lang.builder import Builder, build
from vyre_core.lang.helpers import Helper, LibraryFunction
from vyre_core.lang.lowering import Lowering
from vyre_core.lang.operations import captured
from vyre_core.lang.source import Definition, Site
from vyre_core.lang.statements import Body
from vyre_core.lang.values import (
    INT,
    Complex,
    Region,
    Statement,
    Term,
    are_alike,
    described,
    is_scalar,
    rebuilt,
    same,
)


def inline(
    b: Builder, helper: Helper | LibraryFunction, args: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """Add the call's statements to the current block, and give its result."""
    if isinstance(helper, LibraryFunction):
        return _library_call(b, helper, args, keywords)
    definition, call = helper.definition, b.site
    b.count_work()
    _refuse_recursion(b, definition)
    given = _arguments(b, definition, args, keywords)
    with b.at(Site(definition, definition.tree, call)):
        body = _Inlined(b)
        for name, value in given.items():
            annotation = body.annotation(name)
            if definition.signature.parameters[name].kind is Parameter.VAR_POSITIONAL:
                annotation = tuple[annotation, ...]  # type: ignore[valid-type]
            body.scope.declared[name] = annotation
            with b.at(call):
                body.scope.assign(name, captured(b, value), keep_constants=True)
        return body.result()


def _arguments(
    b: Builder, definition: Definition, args: Sequence[Any], keywords: dict[str, Any]
) -> dict[str, Any]:
    try:
        given = definition.signature.bind(*args, **keywords)
    except TypeError as error:
        raise b.refusal(
            f"{definition.name} cannot be called like this: {error}.",
            f"give its parameters: {', '.join(definition.signature.parameters)}.",
        ) from None
    given.apply_defaults()
    return given.arguments


def _library_call(
    b: Builder, function: LibraryFunction, args: Sequence[Any], keywords: dict[str, Any]
) -> Term:
    name, helper = function.__name__, next(iter(function.versions.values()))
    values = _arguments(b, helper.definition, args, keywords).values()
    operands = b.alike([captured(b, value) for value in values])
    if operands[0].type == INT:
        operands = [b.as_float(operand) for operand in operands]
    if operands[0].type.final not in function.versions:
        raise b.refusal(
            f"{name} takes {' or '.join(map(str, function.versions))}, not {operands[0].type}.",
            "convert the argument, as in float(x).",
        )
    result = b.term("var", function.result or operands[0].type, name=name)
    statement = b.emit("call", *operands, variable=result)

    def choose_version(dtype: DataType) -> None:
        called = compiled(function, dtype)
        b.functions[called.name], statement.name = called, called.name
        b.count_nodes(called.size)

    b.once_typed(operands[0] if function.result else result, choose_version)
    return result


def compiled(function: LibraryFunction, dtype: DataType) -> Program:
    """A library function's program for arguments of one type."""
    if dtype not in function.compiled:
        name = f"{function.__name__}_{dtype}"
        function.compiled[dtype] = _function(function.versions[dtype], dtype, name)
    return function.compiled[dtype]


def _function(helper: Helper, dtype: DataType, name: str) -> Program:
    call = Site(helper.definition, helper.definition.tree)
    names = helper.definition.signature.parameters

    def read(b: Builder) -> list[Statement]:
        arguments = [b.term("scalar", dtype, name=each) for each in names]
        b.let("result", inline(b, helper, arguments, {}))
        return b.block

    body = Lowering(build(call, DataType.I32, read)).body
    scalars = [ScalarDecl(each, dtype) for each in names]
    return Program.wrapped((), 1, _unlocated(body), scalars, name)


def _unlocated(body: Sequence[Node]) -> tuple[Node, ...]:
    """A library's lines mean nothing to its user, so its statements take that of each call."""
    return tuple([replace(n, blocks=tuple(map(_unlocated, n.blocks)), location=None) for n in body])


def _refuse_recursion(b: Builder, definition: Definition) -> None:
    site: Site | None = b.site
    while site is not None:
        if site.definition is definition and site.node is not definition.tree:
            raise b.refusal(
                f"{definition.name} calls itself, and helpers are inlined.",
                "write a loop, with vy.local(type, n) for a stack if it needs one.",
            )
        site = site.caller


class _Inlined(Body):
    """A body in which `return` hands a value to the caller."""

    def __init__(self, b: Builder) -> None:
        super().__init__(b, inline)
        self._region = Region()
        self._result: Any = None

    def annotation(self, name: str) -> Any:
        written = self.definition.function.__annotations__.get(name)
        return resolve(self.b, self.definition, written, {})

    def result(self) -> Any:
        with self.b.into(self._region.body):
            if self.run():
                self.return_(None)
        jumps.close(self.b, self._region)
        return self._result

    def return_(self, value: Any) -> None:
        b, region = self.b, self._region
        value = conformed(b, value, self.annotation("return"))
        if not region.is_left and b.block is region.body:
            self._result = value  # The only return, so the value needs no variable.
            return
        if not region.is_left:
            self._result = self._variables(value)
        self._hand_over(self._result, value)
        jumps.leave(b, region)

    def _variables(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return rebuilt(value, map(self._variables, value))
        if not is_scalar(value):
            return value
        return self.b.variable(self.definition.name, value)

    def _hand_over(self, result: Any, value: Any) -> None:
        if isinstance(result, Term) and is_scalar(value):
            self.b.assign(result, value)
        elif isinstance(result, Complex) and is_scalar(value):
            self._hand_over(result, Complex((value, 0.0)))
        elif are_alike(result, value):
            for pair in zip(result, value, strict=True):
                self._hand_over(*pair)
        elif not same(result, value):
            raise self.b.refusal(
                f"{self.definition.name} gives {described(result)} on one path, "
                f"and {described(value)} on another.",
                "end every path with a return of the same kind.",
            )
