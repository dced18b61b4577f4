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
from vyre_core.lang.annotations import resolve, with_element_type
from vyre_core.lang.buffers import BufferType
from vyre_core.lang.builder import Builder, build
from vyre_core.lang.captures import Watch
from vyre_core.lang.inlining import inline
from vyre_core.lang.lowering import Lowering
from vyre_core.lang.operations import cast
from vyre_core.lang.source import Definition, Site
from vyre_core.lang.statements import Body
from vyre_core.lang.sums import with_sums
from vyre_core.lang.values import Buffer, Term, Type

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
    try:
        return _compiled(Definition(function), workgroup, index, is_checked)
    except InvalidProgram as error:
        # The message quotes the user's line. The compiler's own frames would only bury it.
        raise error.with_traceback(None) from None


def _compiled(
    definition: Definition, workgroup: Triple | None, index: DataType, is_checked: bool
) -> Compiled:
    site = Site(definition, definition.tree)
    try:
        b, declared = build(site, index, _read)
        lowering = Lowering(b.block, is_checked)
    except RecursionError:
        raise site.refusal(
            "The kernel's expressions, branches or calls are nested too deeply.",
            "give parts of a long expression names, or use a loop.",
        ) from None
    parameters = tuple(map(_parameter, declared))
    program = with_sums(_program(b, lowering, workgroup or DEFAULT_WORKGROUP, parameters))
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


def _read(b: Builder) -> tuple[Builder, list[Term | Buffer]]:
    body = Body(b, inline)
    declared = [_declare(body, node) for node in _parameter_nodes(b)]
    body.run()
    return b, declared


def _parameter(declared: Term | Buffer) -> Parameter:
    if isinstance(declared, Term):
        return Parameter(declared.name, declared.type.final, 0)
    return Parameter(declared.name, declared.dtype, len(declared.shape))


def _parameter_nodes(b: Builder) -> list[ast.arg]:
    given = b.site.definition.tree.args
    for node in (*given.posonlyargs, given.vararg, *given.kwonlyargs, given.kwarg):
        if node is not None:
            raise b.site._replace(node=node).refusal(
                "A kernel takes only plain parameters.", "remove the /, * or **."
            )
    return given.args


def _declare(body: Body, node: ast.arg) -> Term | Buffer:
    b, name, definition = body.b, node.arg, body.definition
    with b.at(body.expressions.site(node)):
        wanted = resolve(b, definition, definition.function.__annotations__.get(name), {})
        if isinstance(wanted, DataType) or wanted is int or wanted is float:
            of = wanted if isinstance(wanted, DataType) else Type(plain=wanted)
            body.scope.assign(name, scalar := b.term("scalar", of, name=name))
            return scalar
        if not isinstance(wanted, BufferType):
            raise b.refusal(
                f"The parameter {name!r} needs the type of a number or of an array.",
                f"annotate it, as in `{name}: int`, `{name}: float` or `{name}: vy.Read[vy.f32]`.",
            )
        if not isinstance(wanted.element, DataType):
            raise b.refusal(
                f"The array {name!r} needs one of Vyre's types for its elements.",
                f"annotate it, as in `{name}: {with_element_type(wanted)}`.",
            )
        declared = BufferDecl(name, wanted.kind, wanted.element, len(b.buffers), rank=wanted.axes)
        b.buffers.append(declared)
        sizes = [
            b.term(size.op, size.dtype, name=name, number=size.bits)
            for size in terms.sizes(declared)
        ]
        shape = tuple([b.scalar(cast(b, size, b.index)) for size in sizes])
        buffer = Buffer(name, wanted.element, shape, wanted.kind != "read")
        body.scope.assign(name, buffer)
        return buffer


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
