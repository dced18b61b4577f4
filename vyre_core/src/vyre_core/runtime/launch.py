"""What a kernel's arguments say about its launch: the lanes, the workgroup and the shapes."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.errors import InvalidLaunch, InvalidResource, shown
from vyre_core.ir.arguments import is_count, triple
from vyre_core.ir.types import DataType, Triple
from vyre_core.lang.compiler import Parameter
from vyre_core.plan.device import grid_for
from vyre_core.runtime.memory.array import Array
from vyre_core.runtime.memory.borrowed import Borrowed
from vyre_core.runtime.memory.heap import ResidentHandle

Shape = tuple[int, ...]

# The workgroups that a GPU takes along z.
_MOST_PLANES = 65535


def buffer_shape(parameter: Parameter, resource: object) -> Shape:
    """The shape that a buffer parameter gets. Plain bytes are one axis of whole elements."""
    element, given = parameter.element, resource
    if not isinstance(given, Array | ResidentHandle):
        try:
            given = Borrowed(resource)
        except InvalidResource as error:
            raise InvalidResource(f"For {parameter.name!r}: {error.message}", error.fix) from None
    if isinstance(given, ResidentHandle) or given.dtype is None:
        shape: Shape = (given.nbytes // element.dtype.itemsize,)
    elif element.dtype.is_encoded and given.dtype is not element.dtype:
        raise InvalidResource(
            f"{parameter.name!r} takes arrays of {element.dtype}, but was given {given.dtype}.",
            "convert the values with .astype(), or reinterpret their bits with .view().",
        )
    else:
        shape = given.shape or (1,)
    if element.shape:
        shape = (1, *shape) if shape == element.shape else shape
        if len(shape) <= parameter.axes or shape[parameter.axes :] != element.shape:
            wanted = ", ".join([*"nmkl"[: parameter.axes], *map(str, element.shape)])
            raise InvalidResource(
                f"{parameter.name!r} takes {parameter.axes}-D arrays of {element}, whose shape is "
                f"({wanted}), but was given shape {shape}.",
                f"reshape the array, or make one with backend.zeros(shape, {element!r}).",
            )
    elif len(shape) != parameter.axes:
        raise InvalidResource(
            f"{parameter.name!r} takes {parameter.axes}-D arrays, but was given shape {shape}.",
            "reshape the array, or change the annotation: vy.Read has one axis, vy.Read2 two.",
        )
    return shape[: parameter.axes]


def launch_shape(lanes: object, shape: object, over: object, shapes: dict[str, Shape]) -> Shape:
    """One to four lengths, x last: those asked for, or else the arrays' common shape."""
    if (lanes is not None) + (shape is not None) + (over is not None) > 1:
        first = "shape=" if lanes is None else "lanes="
        second = "shape=" if over is None else "over="
        raise InvalidLaunch(f"A launch has both {first} and {second}.", "give only one.")
    if lanes is not None:
        axes = len(lanes) if isinstance(lanes, tuple | list) else 1
        return triple(lanes, "lanes", 0, InvalidLaunch)[:axes][::-1]
    if over is not None:
        shape = getattr(over, "shape", None)
        if not isinstance(shape, tuple) or len(shape) > 4:
            raise InvalidLaunch(
                f"over= is {shown(over)}.", "give an array of up to four axes, or use shape=."
            )
    elif shape is None:
        if len(set(shapes.values())) != 1:
            raise InvalidLaunch(
                f"The arrays' shapes {shapes} do not say how many lanes to run.",
                "give shape=, as in shape=out.shape for a lane per element of out.",
            )
        return next(iter(shapes.values()))
    lengths = (tuple(shape) or (1,)) if isinstance(shape, tuple | list) else (shape,)
    if len(lengths) > 4 or not all(is_count(length, 0, 1 << 32) for length in lengths):
        raise InvalidLaunch(
            f"The launch's shape is {shown(shape)}.",
            "give one to four integers, in an array's order, each at least 0 and below 2^32.",
        )
    return tuple(map(int, lengths))


def default_workgroup(lanes: Triple) -> Triple:
    """256 lanes, in one of a few shapes, so that few of them lie outside the launch."""
    x, y, z = lanes
    if y == z == 1:
        return 256, 1, 1
    if y < 4 <= z or z > _MOST_PLANES:
        return (32, 1, 8) if x > 8 and z <= 8 * _MOST_PLANES else (4, 1, 64)
    return (32, 8, 1) if x > 8 else (4, 64, 1)


def check_sizes(
    index: DataType, lanes: Triple, whole: Triple | None, shapes: Sequence[Shape]
) -> None:
    """Refuse sizes that the kernel's index type would wrap.

    `whole` is the workgroup, if the launch is rounded up to whole ones.
    """
    sizes = [*lanes, *(size for shape in shapes for size in shape)]
    if whole:
        sizes += [count * size for count, size in zip(grid_for(lanes, whole), whole, strict=True)]
    if max(sizes) > index.bounds[1]:
        raise InvalidLaunch(
            f"A size of {max(sizes):,} does not fit {index}, the kernel's index type.",
            "declare the kernel with @vy.kernel(index=vy.i64).",
        )
