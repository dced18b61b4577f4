"""Arrays of complex numbers, of 16-bit floats, and of bools that take a byte."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.oracle import reference_for
from vyre_core import Backend, DataType

AREA = Area("more_types")

_HALVES = (DataType.F16, DataType.BF16)


def _finite(dtype: DataType) -> NDArray[np.float64]:
    """Every value from 0 up, in the order of its bits, and then the next that there would be."""
    values = np.arange(dtype.to_bits(np.inf), dtype=np.uint16).view(dtype.numpy).astype(np.float64)
    return np.append(values, 2 * values[-1] - values[-2])


@AREA.case(dtype=_HALVES)
def every_half_loads_exactly(backend: Backend, dtype: DataType) -> None:
    """As NumPy or ml_dtypes widens it."""
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype.numpy)
    wanted = halves.astype(np.float32)
    wanted[np.isnan(wanted)] = np.nan
    expect_bits("f32", backend.array(halves).astype(vy.f32).numpy(), wanted)


@AREA.case(dtype=_HALVES, source=(DataType.F32, DataType.F64))
def a_store_rounds_once_to_the_nearest_half(
    backend: Backend, dtype: DataType, source: DataType
) -> None:
    """At every tie, and at the floats on either side of it, which two roundings would get wrong."""
    values = _finite(dtype)
    ties, below = ((values[:-1] + values[1:]) / 2).astype(source.numpy), np.arange(len(values) - 1)
    top = np.finfo(source.numpy)
    ends = np.array([0, top.smallest_subnormal, top.max, np.inf], source.numpy)
    given = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), ends])
    bits = np.concatenate([below, below + below % 2, below + 1, [0, 0, len(ties), len(ties)]])
    given = np.concatenate([given, -given, np.array([np.nan, -np.nan], source.numpy)])
    wanted = np.concatenate([bits, bits | 0x8000, [dtype.to_bits(np.nan)] * 2]).astype(np.uint16)
    expect_bits("bits", backend.array(given).astype(dtype).numpy().view(np.uint16), wanted)


@AREA.case(("atomics64",), dtype=(DataType.C64, DataType.C128))
def complex_arithmetic_is_that_of_the_parts(backend: Backend, dtype: DataType) -> None:
    """A product, a scalar parameter and a sum."""
    number: Any = dtype

    @vy.kernel
    def turn(z: vy.ReadWrite[number], by: number, total: vy.ReadWrite[number]) -> None:
        i = vy.index()
        total[0] += z[i].conjugate()
        z[i] = z[i] * by - 1j

    parts = np.random.default_rng(2).integers(-99, 99, (2, 301))
    z = (parts[0] + 1j * parts[1]).astype(dtype.numpy)
    arrays = backend.array(z), backend.full(1, 1 + 1j, dtype)
    got, total = backend.run([turn.step(arrays[0], 2 - 3j, arrays[1], over=z)], arrays)
    expect_bits("z", got.view(dtype.part.numpy), (z * (2 - 3j) - 1j).view(dtype.part.numpy))
    expect_bits("total", total.view(dtype.part.numpy), [1 + z.real.sum(), 1 - z.imag.sum()])


@AREA.case(["exact_floats"], full=True)
def complex_functions_have_the_bits_of_the_reference(backend: Backend) -> None:
    """A quotient, and the functions that branch."""

    @vy.kernel
    def apply(z: vy.ReadWrite[vy.c64]) -> None:
        i = vy.index()
        z[i] = np.sqrt(z[i]) / np.exp(z[i]) + np.log(z[i]) * abs(z[i])

    z = np.random.default_rng(3).standard_normal(600, np.float32).view(np.complex64)

    def applied(on: Backend) -> Any:
        return on.run([apply.step(array := on.array(z))], [array])[0].view(np.float32)

    expect_bits("z", applied(backend), applied(reference_for(backend)))


@vy.kernel
def _differ(a: vy.Read[vy.bool_], b: vy.Read[vy.bool_], out: vy.Write[vy.bool_]) -> None:
    i = vy.index()
    out[i] = a[i] != b[i]


@AREA.case()
def a_bool_buffer_takes_a_byte_an_element(backend: Backend) -> None:
    """Beside one that takes four, and without touching the bytes around it."""
    a, b = np.random.default_rng(4).random((2, 101)) < 0.5
    out = backend.full(103, True, vy.bool8)
    step = _differ.step(backend.array(a, vy.bool8), backend.array(b), out[1:-1])
    (got,) = backend.run([step], [out.view(vy.u8)])
    expect_bits("out", got, [1, *(a != b), 1])
