"""`vy.padded`, `vy.clamped` and `vy.wrapped`, against the modes of `numpy.pad`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.failures import no_failure
from vyre_conformance.values import Values, hashed
from vyre_core import Array, Backend, Step

AREA = Area("views")

_VIEWS = ("padded", "clamped", "wrapped")


def _moved(host: Values, view: str, by: Sequence[int], fill: int = 7) -> Values:
    """What each place gets from the element `by` further on."""
    width = max(map(abs, by))
    if view == "padded":
        wide = np.pad(host, width, constant_values=fill)
    else:
        wide = np.pad(host, width, "edge" if view == "clamped" else "wrap")
    parts = (slice(width + k, width + k + n) for k, n in zip(by, host.shape, strict=True))
    return wide[tuple(parts)]


def _grid(shape: tuple[int, ...]) -> Values:
    return hashed(vy.DataType.U32, math.prod(shape), "views").reshape(shape)


def _results(backend: Backend, step: Step, outs: Sequence[Array]) -> dict[str, Values]:
    with no_failure("A load through a view"):
        return dict(zip(_VIEWS, backend.run([step], outs), strict=True))


@vy.kernel
def _one_axis(
    a: vy.Read[vy.u32],
    by: vy.Read[vy.i32],
    padded: vy.Write[vy.u32],
    clamped: vy.Write[vy.u32],
    wrapped: vy.Write[vy.u32],
) -> None:
    i = vy.index()
    at = i + by[0]
    padded[i], clamped[i], wrapped[i] = vy.padded(a, 7)[at], vy.clamped(a)[at], vy.wrapped(a)[at]


@vy.kernel
def _two_axes(
    a: vy.Read2[vy.u32],
    by: vy.Read[vy.i32],
    padded: vy.Write2[vy.u32],
    clamped: vy.Write2[vy.u32],
    wrapped: vy.Write2[vy.u32],
) -> None:
    i, j = vy.index()
    at = i + by[0], j + by[1]
    padded[i, j] = vy.padded(a, 7)[at]
    clamped[i, j], wrapped[i, j] = vy.clamped(a)[at], vy.wrapped(a)[at]


@vy.kernel
def _three_axes(
    a: vy.Read3[vy.u32],
    by: vy.Read[vy.i32],
    padded: vy.Write3[vy.u32],
    clamped: vy.Write3[vy.u32],
    wrapped: vy.Write3[vy.u32],
) -> None:
    i, j, k = vy.index()
    at = i + by[0], j + by[1], k + by[2]
    padded[i, j, k] = vy.padded(a, 7)[at]
    clamped[i, j, k], wrapped[i, j, k] = vy.clamped(a)[at], vy.wrapped(a)[at]


@AREA.case(shape=("1", "37", "5x11", "1x8", "3x4x5"))
def each_axis_has_its_own_edges(backend: Backend, shape: str) -> None:
    """At distances up to several times the array's size."""
    host = _grid(tuple(map(int, shape.split("x"))))
    kernel = (_one_axis, _two_axes, _three_axes)[host.ndim - 1]
    a, by = backend.array(host), backend.zeros(host.ndim, vy.i32)
    outs = [backend.zeros(host.shape, vy.u32) for _ in _VIEWS]
    step, distances = kernel.step(a, by, *outs, over=a), (-1, 0, 2, -13, 23, 5, -37, 111)
    for moves in product(distances[: (8, 5, 4)[host.ndim - 1]], repeat=host.ndim):
        backend.upload_resident(by, np.array(moves, np.int32))
        for view, got in _results(backend, step, outs).items():
            expect_bits(f"{view}, moved by {moves}", got, _moved(host, view, moves))


@vy.kernel
def _anywhere(
    a: vy.Read[vy.u32],
    at: vy.Read[vy.i64],
    padded: vy.Write2[vy.u32],
    clamped: vy.Write2[vy.u32],
    wrapped: vy.Write2[vy.u32],
) -> None:
    i = vy.gid_x()
    for row, k in enumerate((at[i], vy.i32(at[i]), vy.i8(at[i]))):
        padded[row, i] = vy.padded(a, a[0] + 1)[k]
        clamped[row, i], wrapped[row, i] = vy.clamped(a)[k], vy.wrapped(a)[k]


@AREA.case()
def an_index_may_be_any_value_of_its_type(backend: Backend) -> None:
    """The array is longer than the narrowest type counts, and the fill comes from data."""
    host = _grid((201,))
    ends = [sign * 2**power + k for power in (7, 31, 32) for sign in (1, -1) for k in (-1, 0, 1)]
    at = np.array([0, 200, 201, -1, -201, -202, 2**63 - 1, -(2**63), *ends], np.int64)
    outs = [backend.zeros((3, at.size), vy.u32) for _ in _VIEWS]
    got = _results(backend, _anywhere.step(backend.array(host), at, *outs, shape=at.size), outs)
    k = np.array([at, at.astype(np.int32), at.astype(np.int8)], np.int64)
    nearest = host[np.clip(k, 0, 200)]
    expect_bits("padded", got["padded"], np.where((k >= 0) & (k <= 200), nearest, host[0] + 1))
    expect_bits("clamped", got["clamped"], nearest)
    expect_bits("wrapped", got["wrapped"], host[k % 201])


@vy.func
def _around(u: vy.Read2[vy.u32], i: int, j: int) -> int:
    return u[i - 1, j] + 3 * u[i + 1, j + 1] + 5 * u[i, j - 2] + 7 * u[i, j + 1]


@vy.kernel
def _stencils(
    a: vy.Read2[vy.u32],
    padded: vy.Write2[vy.u32],
    clamped: vy.Write2[vy.u32],
    wrapped: vy.Write2[vy.u32],
) -> None:
    i, j = vy.index()
    padded[i, j] = _around(vy.padded(a, 0), i, j) + _around(vy.padded(a, 7), i, j)
    clamped[i, j] = _around(vy.clamped(a), i, j)
    wrapped[i, j] = _around(vy.wrapped(a), i, j)


@AREA.case(shape=("1x1", "35x132", "1029x2050"), full=lambda shape: shape.startswith("1029"))
def a_stencil_can_read_through_a_view_in_a_helper(backend: Backend, shape: str) -> None:
    """With constant offsets, a backend may treat the interior apart from the edges."""
    host = _grid(tuple(map(int, shape.split("x"))))
    outs = [backend.zeros(host.shape, vy.u32) for _ in _VIEWS]
    weights = {(-1, 0): 1, (1, 1): 3, (0, -2): 5, (0, 1): 7}
    for view, got in _results(backend, _stencils.step(backend.array(host), *outs), outs).items():
        fills = (0, 7) if view == "padded" else (0,)
        terms = [w * _moved(host, view, by, fill) for by, w in weights.items() for fill in fills]
        expect_bits(view, got, np.array(np.sum(terms, axis=0), np.uint32))
