"""Programs that write only at the lane's own index, which a backend may run several to a thread.

Tails, unaligned slices and buffers shorter than the launch are where that goes wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from vyre_conformance.build import (
    BOOL,
    F32,
    F64,
    GID,
    I8,
    I16,
    U8,
    U32,
    U64,
    own,
    program,
    put,
    step,
    u32,
)
from vyre_conformance.case import Area, type_needs
from vyre_conformance.mirror import Mirror
from vyre_conformance.values import Values, generator
from vyre_core import Backend, DataType, Expr, Node

AREA = Area("lanewise")

_SAME = [(dtype, dtype) for dtype in (U8, I16, U32, U64, F32, F64, BOOL)]
_MIXED = [(I8, U64), (U64, U8), (I16, U32)]
_TYPES = {f"{source}_to_{target}": (source, target) for source, target in _SAME + _MIXED}
_LENGTHS = (1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 255, 256, 1023, 1025, 4096, 4099, 16411)
_MARGIN = 48

_Model = Callable[[Values, Values, Values, Values], None]


class Layout(NamedTuple):
    """A launch, with the offsets and lengths of src, dst and echo, in elements."""

    lanes: int
    offsets: tuple[int, ...]
    lengths: tuple[int, ...]


def _needs(types: str) -> frozenset[str]:
    return type_needs(*_TYPES[types])


@AREA.case(
    _needs, types=_TYPES, full=lambda types: types not in ("u8_to_u8", "f32_to_f32", "i8_to_u64")
)
def a_map_writes_its_lanes_and_no_others(backend: Backend, types: str) -> None:
    """dst = src + i, and echo is updated in place."""
    target = _TYPES[types][1]

    def model(value: Values, dst: Values, echo: Values, index: Values) -> None:
        _store(dst, value)
        _store(echo, _sum(_load(echo, index, target), value))

    value = _value(target)
    _check(
        backend, types, [put("dst", value), put("echo", _add(own("echo"), value, target))], model
    )


@AREA.case(_needs, types=_TYPES, full=lambda types: types not in ("u8_to_u8", "u32_to_u32"))
def a_lane_that_skips_a_store_leaves_its_element(backend: Backend, types: str) -> None:
    """One store is under a condition, and the other follows an early return."""

    def model(value: Values, dst: Values, echo: Values, index: Values) -> None:
        _store(dst, value, index * index % 97 < 48)
        _store(echo, value, index % 83 < 41)

    value = _value(_TYPES[types][1])
    body = [
        Node.if_then(Expr.lt(Expr.rem(Expr.mul(GID, GID), u32(97)), u32(48)), [put("dst", value)]),
        Node.if_then(Expr.ge(Expr.rem(GID, u32(83)), u32(41)), [Node.return_()]),
        put("echo", value),
    ]
    _check(backend, types, body, model)


@AREA.case(_needs, types=_TYPES, full=lambda types: types != "u32_to_u32")
def a_load_after_a_store_sees_it_only_inside_the_buffer(backend: Backend, types: str) -> None:
    """A value kept in a register must still read as 0 past the end."""
    target = _TYPES[types][1]

    def model(value: Values, dst: Values, echo: Values, index: Values) -> None:
        _store(dst, value)
        _store(echo, _load(dst, index, target))

    _check(backend, types, [put("dst", _value(target)), put("echo", own("dst"))], model)


@AREA.case(dtype=(U8, I16, U32, U64), full=lambda dtype: dtype is not I16)
def a_read_buffer_may_be_loaded_at_any_index(backend: Backend, dtype: DataType) -> None:
    """The neighbours of the first and the last lane lie outside the slice, and are 0."""
    left, right = (Expr.load("src", move(GID, u32(1))) for move in (Expr.sub, Expr.add))
    body = [put("dst", Expr.add(Expr.sub(left, right), own("src")))]
    code = program(body, {"src": dtype}, {"dst": dtype})

    def model(src: Values, dst: Values) -> None:
        padded = np.pad(src, 1)
        dst[:] = padded[:-2] - padded[2:] + src

    for count, offset in ((1, 0), (16, 0), (1029, 0), (1029, 3), (4096, 16)):
        mirror, part = Mirror(backend), slice(offset, offset + count)
        src, host_src = mirror.array("src", count + _MARGIN, dtype)
        dst, host_dst = mirror.array("dst", count + _MARGIN, dtype)
        twin = partial(model, host_src[part], host_dst[part])
        mirror.check([step(code, src[part], dst[part])], twin, f"on {part}")


@AREA.case(
    dtype=(U8, U32, U64),
    workgroup=(1, 100, 256),
    full=lambda dtype, workgroup: (dtype, workgroup) not in ((U8, 100), (U32, 1)),
)
def a_large_map_is_right_with_any_workgroup(
    backend: Backend, dtype: DataType, workgroup: int
) -> None:
    """More lanes than a device runs at once, with an odd tail."""
    count = min((1 << 20) + 13, workgroup * backend.device.limits.max_grid[0])
    body = [put("x", Expr.add(own("x"), Expr.cast(Expr.workgroup_id_x(), dtype)))]
    mirror = Mirror(backend)
    x, host = mirror.array("x", count + _MARGIN, dtype)

    def model() -> None:
        host[:count] += (np.arange(count) // workgroup).astype(dtype.numpy)

    code = program(body, writes={"x": dtype}, workgroup=workgroup)
    mirror.check([step(code, x, lanes=count)], model, calls=1)


def _check(backend: Backend, types: str, body: list[Node], model: _Model) -> None:
    source, target = _TYPES[types]
    code = program(body, {"src": source}, {"dst": target, "echo": target})

    def run_model(lanes: int, src: Values, dst: Values, echo: Values) -> None:
        index = np.arange(lanes, dtype=np.uint32)
        loaded = _load(src, index, source).astype(target.numpy)
        model(_sum(loaded, (index % 5).astype(target.numpy)), dst, echo, index)

    for number, layout in enumerate(_layouts()):
        mirror, arrays, twins = Mirror(backend), [], []
        for buffer, offset, length in zip(code.buffers, *layout[1:], strict=True):
            array, twin = mirror.array(buffer.name, offset + length + _MARGIN, buffer.dtype)
            arrays.append(array[offset : offset + length])
            twins.append(twin[offset : offset + length])
        steps = [step(code, *arrays, lanes=layout.lanes)]
        calls = 1 if number % 9 else 3
        mirror.check(steps, partial(run_model, layout.lanes, *twins), f"with {layout}", calls)


def _layouts() -> Iterator[Layout]:
    random = generator("layouts")
    for count in _LENGTHS:
        yield Layout(count, (0, 0, 0), (count,) * 3)
        yield Layout(count, tuple(random.permutation(16)[:3].tolist()), (count,) * 3)
    for offsets in ((1, 1, 1), (3, 3, 3), (16, 16, 16), (1, 0, 0), (0, 2, 0), (0, 0, 4)):
        yield Layout(1030, offsets, (1030,) * 3)
    for offsets in ((0, 0, 0), (5, 2, 7)):
        for lengths in ((517, 1100, 1100), (1100, 517, 1100), (1100, 1100, 3), (0, 0, 1100)):
            yield Layout(1061, offsets, lengths)


def _value(target: DataType) -> Expr:
    return _add(Expr.cast(own("src"), target), Expr.cast(Expr.rem(GID, u32(5)), target), target)


def _add(left: Expr, right: Expr, dtype: DataType) -> Expr:
    return Expr.ne(left, right) if dtype is BOOL else Expr.add(left, right)


def _sum(left: Values, right: Values) -> Values:
    total: Values = left != right if left.dtype == bool else left + right
    return total


def _load(buffer: Values, index: Values, dtype: DataType) -> Values:
    loaded = np.zeros(index.size, dtype.numpy)
    loaded[: buffer.size] = buffer[: index.size]
    return loaded


def _store(buffer: Values, values: Values, chosen: Values | bool = True) -> None:
    lanes = np.flatnonzero(np.broadcast_to(chosen, values.shape)[: buffer.size])
    buffer[lanes] = values[lanes]
