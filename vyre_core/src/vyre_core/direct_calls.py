"""Python's calls of a `@vy.func`: the reference runs a kernel that is written around the call."""

from __future__ import annotations

import ast
import linecache
import math
import zlib
from inspect import Parameter
from typing import Any, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import InvalidInput, InvalidProgram, shown
from vyre_core.ir.elements import Element, HostVector, element_type
from vyre_core.ir.operators import ATOMICS, LANE_VALUES
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, data_type
from vyre_core.lang import records
from vyre_core.lang.annotations import fields_of, resolve
from vyre_core.lang.buffers import BufferType
from vyre_core.lang.compiler import DEFAULT_WORKGROUP, compile_kernel
from vyre_core.lang.helpers import Helper
from vyre_core.lang.intrinsics import gid_x
from vyre_core.lang.source import Definition, Site
from vyre_core.lang.values import Complex, Term, Vector, described, is_record, leaves, rebuilt
from vyre_core.plugins.selection import open_backend
from vyre_core.runtime.launch import Shape
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.host import host_array
from vyre_core.runtime.steps import ResidentDispatchStep

_TAKE_BUFFERS = {"len", "padded", "clamped", "wrapped", *ATOMICS}


def call(helper: Helper, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """What the helper gives, with a lane for each element of the arrays that stand for numbers."""
    kernel = _Kernel(helper)
    statement = f"{kernel.result} = {kernel.call(args, keywords)}"
    shape = kernel.flatten_elements()
    stores: list[str] = []

    def output(value: Any, source: str) -> Any:
        if isinstance(value, tuple) and not isinstance(value, Vector | Complex):
            return rebuilt(value, [output(part, f"{source}[{k}]") for k, part in enumerate(value)])
        if value is None:
            return None
        within = value.shape if isinstance(value, Vector) else ()
        array = np.zeros((*shape, *within), _result_type(helper, value).numpy)
        name = kernel.buffer("out", array.reshape(-1, *within), True, within)
        stores.append(f"{name}[{kernel.lane}] = {source}")
        return array

    outputs = output(kernel.result_of(statement), kernel.result)
    program = kernel.compiled(f"{kernel.constant('gid_x', gid_x)}()", [statement, *stores])
    resources = [array for array, _ in kernel.buffers.values()]
    with open_backend("reference", check=True) as backend:
        backend.run([ResidentDispatchStep(program, resources, lanes=math.prod(shape))])
    return _unboxed(outputs)


def install() -> None:
    """Make helpers callable. `lang/` runs nothing, and so cannot do that itself."""
    Helper.run = call


class _Kernel:
    """The text of a kernel that calls one helper, and the values of the names in it."""

    def __init__(self, helper: Helper) -> None:
        self._definition = helper.definition
        self._site = Site(helper.definition, helper.definition.tree)
        self._names: dict[str, Any] = {}
        self._elements: list[str] = []
        self.buffers: dict[str, tuple[NDArray[Any], BufferType]] = {}
        self._callee = self.constant(helper.definition.name, helper)
        self.lane, self.result = self.constant("lane", None), self.constant("result", None)

    def constant(self, name: str, value: object) -> str:
        """Give a value a name like `name` that no other has."""
        while name in self._names:
            name += "_"
        self._names[name] = value
        return name

    def buffer(
        self, name: str, array: NDArray[Any], is_written: bool = False, within: Shape = ()
    ) -> str:
        """Add a parameter for an array, whose elements have the shape `within`."""
        name, dtype = self.constant(name, None), data_type(array.dtype)
        element = Element(dtype, within) if within else dtype
        kind = BufferType("read_write" if is_written else "read", array.ndim - len(within), element)
        self.buffers[name] = array, kind
        return name

    def call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
        """The text of the call."""
        definition, signature = self._definition, self._definition.signature
        try:
            bound = signature.bind(*args, **keywords)
        except TypeError as error:
            raise InvalidInput(
                f"{definition.name} cannot take these arguments: {error}.",
                f"call it with ({', '.join(signature.parameters)}).",
            ) from None
        for name, value in bound.arguments.items():
            wanted = resolve(
                self._site, definition, definition.function.__annotations__.get(name), {}
            )
            match signature.parameters[name].kind:
                case Parameter.VAR_POSITIONAL:
                    bound.arguments[name] = [self._argument(name, each, wanted) for each in value]
                case Parameter.VAR_KEYWORD:
                    bound.arguments[name] = {k: self.constant(name, v) for k, v in value.items()}
                case _:
                    bound.arguments[name] = self._argument(name, value, wanted, may_be_whole=True)
        texts = [*bound.args, *(f"{name}={text}" for name, text in bound.kwargs.items())]
        return f"{self._callee}({', '.join(texts)})"

    def _argument(self, name: str, value: Any, wanted: Any, may_be_whole: bool = False) -> str:
        if isinstance(value, Array) or (
            isinstance(value, list) and not isinstance(wanted, Element)
        ):
            raise InvalidInput(
                f"{self._definition.name} was given {shown(value)} for {name!r}.",
                f"pass a NumPy array, as in np.asarray({name}), or call it from a kernel.",
            )
        if records.is_class(kind := type(value)) and _has_numpy_parts(value):
            fields = fields_of(self._site, self._definition, kind).items()
            parts = (self._argument(f, getattr(value, f), each, True) + ", " for f, each in fields)
            return f"{self.constant(kind.__name__, kind)}({''.join(parts)})"
        if isinstance(value, HostVector) and not isinstance(wanted, Element | BufferType):
            return self.constant(name, value)
        if type(value) is tuple and _has_numpy_parts(value):
            kinds = get_args(wanted) if get_origin(wanted) is tuple else ()
            if len(kinds) != len(value) or ... in kinds:
                kinds = (kinds[0] if ... in kinds else None,) * len(value)
            parts = (self._argument(name, *pair) for pair in zip(value, kinds, strict=True))
            return f"({', '.join(parts)},)"
        # As for a kernel's parameter, a NumPy scalar takes the declared type if it fits.
        is_typed = isinstance(value, np.generic) and not isinstance(wanted, DataType)
        if not (is_typed or isinstance(value, np.ndarray)):
            return self.constant(name, value)
        array, dtype = host_array(value, None)
        declared = wanted.element if isinstance(wanted, BufferType) else wanted
        element = element_type(declared if isinstance(declared, DataType | Element) else dtype)
        if element.dtype is not dtype:
            raise InvalidInput(
                f"{name!r} of {self._definition.name} is {declared}, but the array holds {dtype}.",
                f"convert it, as in {name}.astype(np.{element.dtype.numpy}).",
            )
        if (within := element.shape) and array.shape[-len(within) :] != within:
            raise InvalidInput(
                f"{name!r} of {self._definition.name} is {declared}, but has shape {array.shape}.",
                f"give an array whose shape ends in {within}.",
            )
        if isinstance(wanted, BufferType):
            return self._whole(name, array, wanted.kind != "read", within)
        if may_be_whole and not within and array.ndim and _uses_as_buffer(self._definition, name):
            return self._whole(name, array, array.flags.writeable)
        self._elements.append(name := self.buffer(name, array, False, within))
        return f"{name}[{self.lane}]"

    def _whole(self, name: str, array: NDArray[Any], is_written: bool, within: Shape = ()) -> str:
        if not 1 <= array.ndim - len(within) <= 4:
            raise InvalidInput(
                f"{name!r} of {self._definition.name} is a buffer, but has shape {array.shape}.",
                "give an array of one to four axes.",
            )
        return self.buffer(name, array, is_written, within)

    def flatten_elements(self) -> tuple[int, ...]:
        """Give each array that stands for a number an element a lane. Returns their shape."""
        shapes = {
            name: self.buffers[name][0].shape[: self.buffers[name][1].axes]
            for name in self._elements
        }
        try:
            shape = np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise InvalidInput(
                f"{self._definition.name} works element by element, but the shapes are {shapes}.",
                "give arrays that broadcast to one shape, or annotate a table as vy.Read.",
            ) from None
        for name in shapes:
            array, kind = self.buffers[name]
            within = array.shape[kind.axes :]
            flat = np.broadcast_to(array, (*shape, *within)).copy().reshape(-1, *within)
            self.buffers[name] = flat, BufferType("read", 1, kind.element)
        return shape

    def result_of(self, statement: str) -> Any:
        """What the compiler holds as the result of the call, which says what outputs it needs."""
        # An annotation is evaluated by Python, and sees the compiler's values of the locals.
        seen: list[Any] = []
        probe = f"{self.constant('_', None)}: {self.constant('see', seen.append)}({self.result})"
        program = self.compiled("0", [statement, probe])
        if program.runs_whole_workgroups or not program.ops.isdisjoint(
            {*LANE_VALUES, "outer_round"}
        ):
            raise InvalidProgram(
                f"{self._definition.name} was called by Python, but it uses lane values, barriers "
                "or subgroups, which exist only inside a kernel.",
                "call it from a kernel, or pass it the lane's index as an argument.",
            )
        return seen[-1]

    def compiled(self, lane: str, body: list[str]) -> Program:
        """The program that runs `body`, where `lane` is the text of the lane's index."""
        lines = [f"def {self._callee}({', '.join(self.buffers)}):\n"]
        lines += [f"    {line}\n" for line in (f"{self.lane} = {lane}", *body)]
        text = "".join(lines)
        file = f"<call from Python {zlib.crc32(text.encode()):08x}>"
        linecache.cache[file] = len(text), None, lines, file
        made: dict[str, Any] = {}
        exec(compile(text, file, "exec"), dict(self._names), made)
        function = made[self._callee]
        function.__annotations__ = {name: kind for name, (_, kind) in self.buffers.items()}
        return compile_kernel(function, DEFAULT_WORKGROUP, DataType.I32, is_checked=True).program


def _uses_as_buffer(definition: Definition, name: str) -> bool:
    """Whether a function itself uses its parameter in a way that only a buffer can be used."""
    for node in ast.walk(definition.tree):
        match node:
            case ast.Subscript(ast.Name(used)) | ast.Attribute(ast.Name(used), "shape") if (
                used == name
            ):
                return True
            case ast.Call(ast.Name(callee) | ast.Attribute(attr=callee), [ast.Name(used), *_]):
                if used == name and callee in _TAKE_BUFFERS:
                    return True
    return False


def _has_numpy_parts(value: object) -> bool:
    if records.is_class(type(value)):
        return any(_has_numpy_parts(getattr(value, name)) for name in records.fields(type(value)))
    if isinstance(value, tuple):
        return any(map(_has_numpy_parts, value))
    return isinstance(value, np.ndarray | np.generic)


def _result_type(helper: Helper, value: object) -> DataType:
    """The type of one result. A number that has none of its own gets 64 bits."""
    if isinstance(value, Vector | Complex):
        types = [
            _result_type(helper, x) if isinstance(x, Term) else DataType.F64 for x in leaves(value)
        ]
        return DataType(f"c{2 * types[0].bits}") if isinstance(value, Complex) else types[0]
    if isinstance(value, Term):
        return {int: DataType.I64, float: DataType.F64, None: value.type.final}[value.type.plain]
    if isinstance(value, bool):
        return DataType.BOOL
    raise InvalidProgram(
        f"{helper.definition.name} returns {described(value)}, which Python cannot be given.",
        "call it from a kernel, or return numbers.",
    )


def _unboxed(outputs: Any) -> Any:
    """With a NumPy scalar for each array of no axes."""
    if is_record(outputs):
        return records.class_of(outputs)(
            **dict(zip(outputs._fields, map(_unboxed, outputs), strict=True))
        )
    if isinstance(outputs, tuple):
        return tuple(map(_unboxed, outputs))
    return outputs if outputs is None else outputs[()]
