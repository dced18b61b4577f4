"""`@vy.kernel`, and the object that it makes of a function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Literal, NoReturn, get_args, overload

from vyre_core.analysis.accesses import stride_scalars
from vyre_core.errors import InvalidLaunch, InvalidProgram, OutOfBounds, shown
from vyre_core.ir.arguments import triple
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType, DataTypeLike, data_type
from vyre_core.lang.captures import Change
from vyre_core.lang.compiler import Parameter, compile_kernel
from vyre_core.plan.plan import SCALAR_BYTES
from vyre_core.runtime.arguments import Arguments
from vyre_core.runtime.launch import (
    Shape,
    buffer_shape,
    check_sizes,
    default_workgroup,
    launch_shape,
)
from vyre_core.runtime.launch_axes import check_axes_are_read, check_index_axes, check_lanes_order
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.heap import ResidentHandle
from vyre_core.runtime.packing import ScalarPacker
from vyre_core.runtime.steps import NO_KEY, Key, ResidentDispatchStep, Resource, Sizes

Outside = Literal["raise", "zero"]

_INDEX_TYPES = (DataType.I32, DataType.U32, DataType.I64)

_KEYWORDS = ("shape", "lanes", "workgroup", "over", "limit")

_key_of = attrgetter("_key")


class Kernel:
    """A Python function compiled to `program`. Call it to run it, or take a `step` of it."""

    def __init__(
        self,
        function: Callable[..., None],
        workgroup: Sizes | None = None,
        index: DataTypeLike = DataType.I32,
        outside: Outside = "raise",
    ) -> None:
        if outside not in get_args(Outside):
            raise InvalidProgram(
                f"vy.kernel was given outside={shown(outside)}.", 'give "raise" or "zero".'
            )
        self._index = data_type(index, InvalidProgram)
        if not inspect.isfunction(function) or self._index not in _INDEX_TYPES:
            raise InvalidProgram(
                f"vy.kernel was given {shown(function)} with index={self._index!r}.",
                "put it on a def, as @vy.kernel or @vy.kernel(workgroup=128, index=vy.i64); "
                "the index type is vy.i32, vy.u32 or vy.i64.",
            )
        self._workgroup = (
            None if workgroup is None else triple(workgroup, "workgroup", 1, InvalidProgram)
        )
        compiled = compile_kernel(function, self._workgroup, self._index, outside == "raise")
        self.program: Program = compiled.program
        self._index_axes, self._watch = compiled.index_axes, compiled.watch
        self._signature = inspect.signature(function)
        self._arguments = Arguments(compiled.parameters)
        self._arity = len(self._signature.parameters)
        self._packer = ScalarPacker(self.program.scalars)
        functools.update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<Kernel {self.program.name}>"

    def __getitem__(self, configuration: object) -> NoReturn:
        raise InvalidLaunch(
            f"{self.program.name}[blocks, threads] is not how a kernel is launched.",
            f"give the lanes in all, as in {self.program.name}(..., shape=len(a)), "
            "and workgroup=threads if that matters.",
        )

    __iter__ = None  # Or `__getitem__` would make a kernel look like a sequence.

    def __getstate__(self) -> dict[str, Any]:
        # The function has done its work, and pickle would find this object under its name.
        state = {name: value for name, value in vars(self).items() if name != "__wrapped__"}
        return state | {"_watch": None}

    def step(
        self,
        /,
        *args: Any,
        shape: Sizes | None = None,
        lanes: Sizes | None = None,
        workgroup: Sizes | None = None,
        over: Resource | None = None,
        limit: Resource | None = None,
        **named: Any,
    ) -> ResidentDispatchStep:
        """A launch with these arguments, to go in a sequence.

        There is a lane for each place in `shape`, which is in an array's order. It defaults to
        that of the array `over`, or to the one that all the arrays have. `lanes` gives the same
        counts x first, as `workgroup` does. `limit`, a one-element u32 array, lowers the lanes
        along x on the device. A parameter of the kernel with one of these names comes first.
        """
        if named or len(args) != self._arity:
            args, (shape, lanes, workgroup, over, limit) = self._bind(
                args, named, (shape, lanes, workgroup, over, limit)
            )
        if self._watch is not None and not self._watch.all_hold():
            self._refuse_change(self._watch.change())
        resources, scalars = self._arguments.split(args)
        pairs = list(zip(self._arguments.buffers, resources, strict=True))
        shapes = {each.name: buffer_shape(each, given) for each, given in pairs}
        is_given = shape is not None or lanes is not None
        if lanes is None and (over is None or shape is None):
            whole = getattr(over, "shape", shape)
            if elements := self._in_elements(whole, over, pairs):
                shape, over = elements, None
        shape = launch_shape(lanes, shape, over, shapes)
        check_index_axes(self.program, self._index_axes, shape)
        has_index = self._index_axes is not None
        if has_index and lanes is not None:
            check_lanes_order(self.program, shape, shapes.values())
        if len(shape) == 4:
            scalars.append(max(shape[1], 1))
            shape = (shape[0] * shape[1], *shape[2:])
        check_axes_are_read(self.program, shape, is_given, shapes.values(), has_index)
        x, y, z, *_ = *reversed(shape), 1, 1
        lanes = x, y, z
        if workgroup is None:
            workgroup = self._workgroup or default_workgroup(lanes)
        workgroup = triple(workgroup, "workgroup", 1, InvalidLaunch)
        whole = workgroup if self.program.runs_whole_workgroups else None
        check_sizes(self._index, lanes, whole, list(shapes.values()))
        return ResidentDispatchStep(self.program, resources, None, workgroup, scalars, lanes, limit)

    def __call__(
        self,
        /,
        *args: Any,
        shape: Sizes | None = None,
        lanes: Sizes | None = None,
        workgroup: Sizes | None = None,
        over: Resource | None = None,
        limit: Resource | None = None,
        **named: Any,
    ) -> None:
        """Run `step(...)` on the backend of its arrays. This does not wait for the device."""
        if named or len(args) != self._arity:
            args, (shape, lanes, workgroup, over, limit) = self._bind(
                args, named, (shape, lanes, workgroup, over, limit)
            )
        if self._watch is not None and not self._watch.all_hold():
            self._refuse_change(self._watch.change())
        # The arrays settle all about a launch but its scalars, so a repeat of one builds no step.
        arrays, numbers = self._arguments.split(args)
        try:
            on_device: dict[int, Array] = {}
            if self._index_axes == 4:
                numbers = list(self.step(*args, shape=shape, lanes=lanes, over=over).scalars)
            scalars = self._packer.pack(numbers, on_device)
            launch: tuple[Any, ...] = (self, shape, lanes, workgroup)
            if self._strides:
                launch += tuple([scalars[part] for part in self._strides])
            keys = [(launch, ()), *map(_key_of, arrays)]
            if over is not None or limit is not None:
                keys += [NO_KEY if each is None else _key_of(each) for each in (over, limit)]
            if on_device:
                keys += [(tuple(on_device), ()), *map(_key_of, on_device.values())]
            key: tuple[Key, ...] | None = tuple(keys)
            if arrays[0].backend._engine.run_again(key, scalars):
                return
        except OutOfBounds:
            raise
        except (AttributeError, IndexError, TypeError):
            key = None
        step = self.step(
            *args, shape=shape, lanes=lanes, workgroup=workgroup, over=over, limit=limit
        )
        for resource in (*arrays, over, limit, *step.scalars):
            if isinstance(resource, Array | ResidentHandle):
                resource.backend._engine.run((step,), (), None, key)
                return
        raise InvalidLaunch(
            f"{self.program.name} was called with no array that is on a device.",
            f"pass arrays from backend.array, or use backend.run([{self.program.name}.step(...)]).",
        )

    def _in_elements(
        self, whole: Any, over: Any, given: list[tuple[Parameter, Any]]
    ) -> Shape | None:
        """A shape without the axes within an element, if it is that of an array of vectors."""
        if not isinstance(whole, tuple):
            return None
        same = [(each, array) for each, array in given if array is over]
        for each, array in same or given:
            is_like = getattr(array, "shape", ()) == whole and each.axes == self._index_axes
            if each.element.shape and (same or is_like):
                return buffer_shape(each, array)
        return None

    def _bind(
        self, args: tuple[Any, ...], named: dict[str, Any], options: tuple[Any, ...]
    ) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """All the arguments by position, and the launch's `options` that no parameter takes."""
        left = dict(zip(_KEYWORDS, options, strict=True))
        for name in list(self._signature.parameters)[len(args) :]:
            if left.get(name) is not None:
                named[name], left[name] = left[name], None
        try:
            bound = self._signature.bind(*args, **named)
        except TypeError as error:
            raise InvalidLaunch(
                f"{self.program.name} cannot take these arguments: {error}.",
                f"call it with ({', '.join(self._signature.parameters)}).",
            ) from None
        bound.apply_defaults()
        return tuple(bound.arguments.values()), tuple(left.values())

    def _refuse_change(self, change: Change | None) -> None:
        if change is not None:
            raise InvalidLaunch(
                f"{self.program.name} was compiled when {change.name} was {shown(change.old)}, "
                f"but it is now {shown(change.new)}.",
                "define the kernel again. To vary a number, make it a parameter; to keep a value, "
                "define the kernel in a function that takes it as an argument.",
            )

    @functools.cached_property
    def _strides(self) -> list[slice]:
        """Where those of the packed scalars lie on which a plan depends."""
        places = stride_scalars(self.program)
        return [slice(place * SCALAR_BYTES, (place + 1) * SCALAR_BYTES) for place in places]


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *,
    workgroup: Sizes | None = None,
    index: DataTypeLike = DataType.I32,
    outside: Outside = "raise",
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    workgroup: Sizes | None = None,
    index: DataTypeLike = DataType.I32,
    outside: Outside = "raise",
) -> Kernel | Callable[[Callable[..., None]], Kernel]:
    """Compile a function that one lane runs.

        @vy.kernel
        def scale(x: vy.ReadWrite[vy.f32], a: vy.f32) -> None:
            x[vy.index()] *= a

    A kernel with barriers or subgroup operations declares its `workgroup`. `index` is the type
    of lane values, lengths and shapes. An index outside an array raises `OutOfBounds`; with
    `outside="zero"`, such a load gives 0 and such a store does nothing.
    """
    decorate = functools.partial(Kernel, workgroup=workgroup, index=index, outside=outside)
    return decorate if function is None else decorate(function)
