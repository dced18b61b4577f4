"""Compiles a Python function to a `Program`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vyre_core.errors import InvalidProgram
from vyre_core.ir import terms
from vyre_core.ir.declarations import BufferDecl, ScalarDecl
from vyre_core.ir.elements import Element, element_type
from vyre_core.ir.operators import SECOND_AXIS
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, Triple
from vyre_core.lang import records
from vyre_core.lang.annotations import as_value, fields_of, resolve, with_element_type
from vyre_core.lang.buffers import BufferType
from vyre_core.lang.builder import Builder, build
from vyre_core.lang.captures import Watch
from vyre_core.lang.inlining import inline
from vyre_core.lang.lowering import Lowering
from vyre_core.lang.operations import cast
from vyre_core.lang.source import Definition, Site
from vyre_core.lang.statements import Body
from vyre_core.lang.sums import with_sums
from vyre_core.lang.values import Buffer, Complex, Term, Type, leaves
from vyre_core.lang.vectors import arranged

DEFAULT_WORKGROUP = (256, 1, 1)

# A record that holds itself ends here.
_DEEPEST_RECORD = 8

# The name of a parameter or of a field, the place of its argument, and its value in the kernel.
_Declared = tuple[str, int, Any]


@dataclass(frozen=True)
class Parameter:
    """A parameter of a kernel, or a field of one, such as `grid.spacing`.

    `axes` is 0 for a scalar. `place` is that of the argument which holds it.
    """

    name: str
    element: Element
    axes: int
    place: int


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
    parameters = tuple([_parameter(*each) for each in declared])
    program = _program(b, lowering, workgroup or DEFAULT_WORKGROUP, declared)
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


def _read(b: Builder) -> tuple[Builder, list[_Declared]]:
    body, definition, declared = Body(b, inline), b.site.definition, list[_Declared]()
    for place, node in enumerate(_parameter_nodes(b)):
        with b.at(body.expressions.site(node)):
            wanted = resolve(b, definition, definition.function.__annotations__.get(node.arg), {})
            body.scope.assign(node.arg, _declare(b, node.arg, wanted, place, declared))
    body.run()
    return b, declared


def _parameter(name: str, place: int, value: Any) -> Parameter:
    if isinstance(value, Buffer):
        return Parameter(name, value.element, len(value.shape), place)
    dtype = max((part.type.final for part in leaves(value)), key=lambda each: each.bits)
    if isinstance(value, Complex):
        return Parameter(name, Element(DataType(f"c{2 * dtype.bits}")), 0, place)
    return Parameter(name, Element(dtype, getattr(value, "shape", ())), 0, place)


def _parameter_nodes(b: Builder) -> list[ast.arg]:
    given = b.site.definition.tree.args
    for node in (*given.posonlyargs, given.vararg, *given.kwonlyargs, given.kwarg):
        if node is not None:
            raise b.site._replace(node=node).refusal(
                "A kernel takes only plain parameters.", "remove the /, * or **."
            )
    return given.args


def _declare(b: Builder, name: str, wanted: Any, place: int, declared: list[_Declared]) -> Any:
    """The value of a parameter or of a field. What a launch must supply goes into `declared`."""
    if records.is_class(wanted) and name.count(".") < _DEEPEST_RECORD:
        fields = fields_of(b, b.site.definition, wanted).items()
        values = [_declare(b, f"{name}.{field}", each, place, declared) for field, each in fields]
        return records.record(wanted, values)
    if isinstance(wanted, BufferType):
        value: Any = _buffer(b, name, wanted)
    elif wanted is int or wanted is float:
        value = b.term("scalar", Type(plain=wanted), name=name)
    elif wanted is complex:
        value = Complex([b.term("scalar", Type(plain=float), name=each) for each in _parts(name)])
    elif isinstance(wanted, DataType | Element):
        element = as_value(b, wanted)
        names = _parts(name) if element.dtype.is_complex else _components(name, element.shape)
        parts = (b.term("scalar", element.dtype.part, name=each) for each in names)
        value = Complex(parts) if element.dtype.is_complex else arranged(parts, element.shape)
    else:
        last = name.rpartition(".")[2]
        raise b.refusal(
            f"The parameter {name!r} needs the type of a number or of an array.",
            f"annotate it, as in `{last}: int`, `{last}: float` or `{last}: vy.Read[vy.f32]`.",
        )
    declared.append((name, place, value))
    return value


def _parts(name: str) -> list[str]:
    return [f"{name}.real", f"{name}.imag"]


def _components(name: str, shape: tuple[int, ...]) -> list[str]:
    return [name + "".join(f"[{k}]" for k in place) for place in np.ndindex(shape)]


def _buffer(b: Builder, name: str, wanted: BufferType) -> Buffer:
    if not isinstance(wanted.element, DataType | Element):
        raise b.refusal(
            f"The array {name!r} needs one of Vyre's types for its elements.",
            f"annotate it, as in `{name}: {with_element_type(wanted)}`.",
        )
    element = element_type(wanted.element)
    plain = BufferDecl(name, wanted.kind, DataType.U8, len(b.buffers), rank=wanted.axes)
    b.buffers.append(declared := element.declared(plain))
    sizes = [
        b.term(size.op, size.dtype, name=name, number=size.bits)
        for size in terms.sizes(declared)[: wanted.axes]
    ]
    shape = tuple([b.scalar(cast(b, size, b.index)) for size in sizes])
    return Buffer(name, element, shape, wanted.kind != "read")


def _program(
    b: Builder, lowering: Lowering, workgroup: Triple, declared: list[_Declared]
) -> Program:
    parts = (part for _, _, value in declared for part in leaves(value) if isinstance(part, Term))
    scalars = [ScalarDecl(part.name, part.type.final) for part in parts]
    scalars += [ScalarDecl(SECOND_AXIS, DataType.U32)] * (4 in lowering.index_axes)
    name, functions = b.site.definition.name, tuple(b.functions.values())
    try:
        return with_sums(
            Program(tuple(b.buffers), workgroup, lowering.body, tuple(scalars), name, functions)
        )
    except InvalidProgram as error:
        # Validation names a file and a line. Quote that line, as any other refusal does.
        for location, site in lowering.sites.items():
            if error.message.startswith(prefix := f"{location}: "):
                raise site.refusal(error.message.removeprefix(prefix), error.fix) from None
        raise b.refusal(error.message, error.fix) from None
