"""Vectors, matrices, records and four axes, against NumPy in the documented order."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.failures import expect_failure, outside, waiting
from vyre_core import Backend, DataType

AREA = Area("vectors")

Floats = NDArray[np.float32]

_FLOATS = ("exact_floats",)
_LENGTHS = {DataType.F64: 2, DataType.F32: 4, DataType.U8: 3, DataType.I16: 5}


def _drawn(*shape: int) -> Floats:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _dot(u: Floats, v: Floats) -> Floats:
    """From left to right along the last axis."""
    total: Floats = np.cumsum(u * v, axis=-1)[..., -1]
    return total


@vy.kernel
def _steer(x: vy.Read[vy.vec3], v: vy.ReadWrite[vy.vec3], turn: vy.mat3, pull: vy.vec3) -> None:
    i = vy.index()
    d = pull - x[i]
    v[i] += turn @ vy.cross(v[i], vy.normalize(d)) * vy.dot(d, d)


@AREA.case(_FLOATS, start=(0, 1, 3))
def arithmetic_has_the_documented_order(backend: Backend, start: int) -> None:
    """On arrays that start at each alignment, and whose length is not a multiple of four."""
    x, v, turn, pull = _drawn(203, 3), _drawn(203, 3)[::-1].copy(), _drawn(3, 3), _drawn(3)
    arrays = backend.array(x), backend.array(v)
    (got,) = backend.run([_steer.step(*(a[start:] for a in arrays), turn, pull)], arrays[1:])
    d = pull - x
    side = np.cross(v, d / np.sqrt(_dot(d, d))[:, None])
    v[start:] += (_dot(turn, side[:, None, :]) * _dot(d, d)[:, None])[start:]
    expect_bits("v", got.ravel(), v.ravel())


@AREA.case(dtype=tuple(_LENGTHS))
def a_stencil_reads_vectors_through_views(backend: Backend, dtype: DataType) -> None:
    """Wrapped, and padded with a vector."""
    size = _LENGTHS[dtype]
    vector: Any = vy.vec(size, dtype)
    fill = tuple(range(size))

    @vy.kernel
    def blur(a: vy.Read2[vector], out: vy.Write2[vector]) -> None:
        i, j = vy.index()
        out[i, j] = vy.wrapped(a)[i, j + 1] + vy.padded(a, vector(fill))[i - 1, j] + a[i, j]

    a = np.random.default_rng(0).integers(0, 50, (9, 48, size)).astype(dtype.numpy)
    out = backend.zeros((9, 48), vector)
    (got,) = backend.run([blur.step(backend.array(a), out)], [out])
    above = np.concatenate([np.broadcast_to(np.array(fill, a.dtype), a[:1].shape), a[:-1]])
    expect_bits("out", got.ravel(), (np.roll(a, -1, 1) + above + a).ravel())


@vy.kernel
def _scatter(
    at: vy.Read[vy.i32], f: vy.Read[vy.vec2], bins: vy.ReadWrite[vy.vec2], m: vy.ReadWrite[vy.mat2]
) -> None:
    i = vy.index()
    bins[at[i]] -= f[i]
    vy.atomic_add(bins, 0, vy.vec2(1, 2))
    bins[1].y += 1
    m[0] += vy.outer(f[i], f[i])


@AREA.case((*_FLOATS, "atomics64"))
def additions_of_vectors_are_sums(backend: Backend) -> None:
    """No update is lost."""
    random = np.random.default_rng(1)
    at, f = random.integers(0, 5, 999, np.int32), random.integers(-9, 9, (999, 2)).astype("f4")
    outs = backend.zeros(5, vy.vec2), backend.zeros(1, vy.mat2)
    bins, m = backend.run([_scatter.step(at, f, *outs, over=f)], outs)
    wanted = np.array([[999, 1998], [0, 999], [0, 0], [0, 0], [0, 0]], np.float32)
    np.subtract.at(wanted, at, f)
    expect_bits("bins", bins.ravel(), wanted.ravel())
    expect_bits("m", m.ravel(), (f.T @ f).ravel())


@vy.kernel(workgroup=32)
def _reversed(a: vy.ReadWrite[vy.vec3]) -> None:
    tile, own = vy.shared(vy.vec3, 32), vy.local(vy.vec3, 2)
    i, k = vy.index(), vy.local_id_x()
    own[k % 2] = a[i]
    own[k % 2][k % 3] = -1
    tile[k] = own[0] + own[1]
    vy.barrier()
    a[i] = tile[31 - k]


@AREA.case((*_FLOATS, "barriers"))
def workgroup_memory_and_local_arrays_hold_vectors(backend: Backend) -> None:
    """With a component that each lane chooses."""
    a = _drawn(64, 3)
    (got,) = backend.run([_reversed.step(array := backend.array(a))], [array])
    a[np.arange(64), np.arange(64) % 32 % 3] = -1
    expect_bits("a", got.ravel(), a.reshape(2, 32, 3)[:, ::-1].ravel())


@vy.kernel
def _shifted(a: vy.Read[vy.mat2], out: vy.Write[vy.vec2]) -> None:
    i = vy.index()
    out[i] = a[i + 1][1]


@AREA.case(_FLOATS)
def an_index_outside_is_told_in_whole_elements(backend: Backend) -> None:
    """The axes within an element do not show."""
    step = _shifted.step(backend.zeros(70, vy.mat2), backend.zeros(70, vy.vec2))
    expect_failure(waiting(backend, step), "_shifted", {(69,): outside("a", (70,), (70,))})


class _Field(NamedTuple):
    values: vy.ReadWrite4[vy.mat2]
    slope: vy.vec4
    base: float


@vy.kernel
def _ramp(field: _Field) -> None:
    i, j, k, m = vy.index()
    field.values[i, j, k, m] += vy.mat2.identity() * vy.dot(field.slope, vy.vec4(i, j, k, m))
    field.values[i, j, k, m][0, 1] += field.base


@AREA.case(_FLOATS)
def a_record_holds_four_axes_of_matrices(backend: Backend) -> None:
    """Each lane has its own place."""
    shape, slope = (3, 5, 2, 9), vy.vec4(1000, 100, 10, 1)
    values = backend.full(shape, 1, vy.mat2)
    (got,) = backend.run([_ramp.step(_Field(values, slope, 0.5))], [values])
    ramp = np.tensordot([1000, 100, 10, 1], np.indices(shape), 1)[..., None, None]
    expect_bits("values", got.ravel(), (ramp * np.eye(2) + [[1, 1.5], [1, 1]]).astype("f4").ravel())
