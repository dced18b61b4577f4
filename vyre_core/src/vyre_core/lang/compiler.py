"""Compiles a Python function to a `Program`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vyre_core.errors import InvalidProgram
from vyre_core.ir import terms
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Triple
from vyre_core.lang.annotations import resolve
from vyre_core.lang.buffers import BufferType
from vyre_core.lang.builder import Builder
from vyre_core.lang.captures import Watch
from vyre_core.lang.inlining import inline
from vyre_core.lang.lowering import Lowering
from vyre_core.lang.operations import cast
from vyre_core.lang.source import Definition, Site
from vyre_core.lang.statements import Body
from vyre_core.lang.values import Buffer

DEFAULT_WORKGROUP = (256, 1, 1)


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel. `axes` is 0 for a scalar."""

    name: str
    dtype: DataType
    axes: int


@dataclass(frozen=True)
class Compiled:
    """A kernel's program, and its parameters in the function's order.

    `index_axes` is the number of axes of its `vy.index()`, if it has one. `watch` has the captured
    values that could change, if there are any.
    """

    program: Program
    parameters: tuple[Parameter, ...]
    index_axes: int | None
    watch: Watch | None


def compile_kernel(
    function: Callable[..., Any], workgroup: Triple | None, index: DataType, is_checked: bool
) -> Compiled:
    """Compile a function, or raise `InvalidProgram`. `index` is the type of lane values and sizes.

    Buffers are bound in the order of the parameters. So are the scalars. Unless the kernel
    `is_checked`, a load outside an array gives 0 and a store there does nothing.
    """
    definition = Definition(function)
    b = Builder(Site(definition, definition.tree), index)
    try:
        body = Body(b, inline)
        parameters = tuple([_declare(body, node) for node in _parameter_nodes(b)])
        body.run()
        b.check_types()
        lowering = Lowering(b.block, is_checked)
    except RecursionError:
        raise b.refusal(
            "The kernel's expressions, branches or calls are nested too deeply.",
            "give parts of a long expression names, or use a loop.",
        ) from None
    program = _program(b, lowering, workgroup or DEFAULT_WORKGROUP, parameters)
    if workgroup is None and program.runs_whole_workgroups:
        raise b.refusal(
            "A kernel with barriers or subgroup operations must state the size of its workgroup.",
            "write @vy.kernel(workgroup=256), or the size that it is written for.",
        )
    if len(lowering.index_axes) > 1:
        (first, _), (second, site), *_ = lowering.index_axes.items()
        raise site.refusal(
            f"vy.index() has {second} axes here, but {first} earlier in the kernel.",
            "take the whole place once, as in `i, j = vy.index()`, and use those names.",
        )
    return Compiled(program, parameters, next(iter(lowering.index_axes), None), b.captures.watch())


def _parameter_nodes(b: Builder) -> list[ast.arg]:
    given = b.site.definition.tree.args
    for node in (*given.posonlyargs, given.vararg, *given.kwonlyargs, given.kwarg):
        if node is not None:
            raise b.site._replace(node=node).refusal(
                "A kernel takes only plain parameters.", "remove the /, * or **."
            )
    return given.args


def _declare(body: Body, node: ast.arg) -> Parameter:
    b, name, definition = body.b, node.arg, body.definition
    with b.at(body.expressions.site(node)):
        wanted = resolve(b, definition, definition.function.__annotations__.get(name), {})
        if isinstance(wanted, DataType):
            body.scope.assign(name, b.term("scalar", wanted, name=name))
            return Parameter(name, wanted, 0)
        if not isinstance(wanted, BufferType) or not isinstance(wanted.element, DataType):
            raise b.refusal(
                f"The parameter {name!r} needs one of Vyre's types.",
                f"annotate it, as in `{name}: vy.f32` or `{name}: vy.Read[vy.f32]`.",
            )
        declared = BufferDecl(name, wanted.kind, wanted.element, len(b.buffers), rank=wanted.axes)
        b.buffers.append(declared)
        sizes = [
            b.term(size.op, size.dtype, name=name, number=size.bits)
            for size in terms.sizes(declared)
        ]
        shape = tuple([b.scalar(cast(b, size, b.index)) for size in sizes])
        body.scope.assign(name, Buffer(name, wanted.element, shape, wanted.kind != "read"))
        return Parameter(name, wanted.element, wanted.axes)


def _program(
    b: Builder, lowering: Lowering, workgroup: Triple, parameters: tuple[Parameter, ...]
) -> Program:
    scalars = [ScalarDecl(item.name, item.dtype) for item in parameters if not item.axes]
    name, functions = b.site.definition.name, tuple(b.functions.values())
    try:
        return Program(tuple(b.buffers), workgroup, lowering.body, tuple(scalars), name, functions)
    except InvalidProgram as error:
        # Validation names a file and a line. Quote that line, as any other refusal does.
        for location, site in lowering.sites.items():
            if error.message.startswith(prefix := f"{location}: "):
                raise site.refusal(error.message.removeprefix(prefix), error.fix) from None
        raise b.refusal(error.message, error.fix) from None
