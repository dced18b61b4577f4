"""Random numbers, against Philox's published answer and against the reference."""

from __future__ import annotations

from typing import Any

import numpy as np

import vyre_core as vy
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.oracle import reference_for
from vyre_core import Backend, DataType

AREA = Area("random_numbers")


@AREA.case()
def philox_gives_the_published_answer(backend: Backend) -> None:
    """For the digits of pi as the counter and the key."""

    @vy.kernel
    def scramble(x: vy.Read[vy.u32], out: vy.Write[vy.u32]) -> None:
        out[0], out[1], out[2], out[3] = vy.philox((x[0], x[1], x[2], x[3]), (x[4], x[5]))

    digits = [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0]
    x, out = backend.array(np.array(digits, np.uint32)), backend.zeros(4, vy.u32)
    (got,) = backend.run([scramble.step(x, out, lanes=1)], [out])
    expect_bits("out", got, np.array([0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1], np.uint32))


@AREA.case(dtype=(DataType.F32, DataType.F64), full=True)
def draws_have_the_bits_of_the_reference(backend: Backend, dtype: DataType) -> None:
    """Uniform, normal and whole, with a seed of 64 bits and three counters."""
    real: Any = dtype

    @vy.kernel
    def draw(out: vy.Write2[real], seed: vy.u64) -> None:
        i = vy.index()
        out[0, i] = vy.rand(seed, i, -i, 5)
        out[1, i] = vy.randn(seed, i)
        out[2, i] = vy.randint(-i, 1000, seed, i)

    def drawn(on: Backend) -> Any:
        out = on.zeros((3, 777), dtype)
        return on.run([draw.step(out, 2**63 + 12345, shape=777)], [out])[0].ravel()

    expect_bits("out", drawn(backend), drawn(reference_for(backend)))
