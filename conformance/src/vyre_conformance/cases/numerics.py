"""Results that compilers are known to get wrong, with values that owe nothing to the reference.

Those that the `operators` area also crosses are left to the full level.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from vyre_conformance import exact
from vyre_conformance.build import F32, F64, I32, U32, launch, own, program, put, step
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.values import Values, edges, from_bits, generator, hashed
from vyre_core import Backend, DataType, Expr, Node

AREA = Area("numerics")

_FLOATS = (F32, F64)
_LITERAL_ROWS = 8


def _check(
    backend: Backend,
    build: Callable[..., Expr],
    dtype: DataType,
    operands: list[Any],
    expected: Any,
    result: DataType | None = None,
) -> None:
    """Feed the operands through buffers, and the first few rows as literals too."""
    result = result or dtype
    columns = {
        name: np.array(values, dtype.numpy) for name, values in zip("abc", operands, strict=False)
    }
    wanted = np.array(expected, result.numpy)
    rows = list(zip(*columns.values(), strict=True))[:_LITERAL_ROWS]
    body = [put("loaded", build(*map(own, columns)))]
    for at, row in enumerate(rows):
        value = build(*(Expr.literal(number, dtype) for number in row))
        body.append(Node.store("folded", Expr.u32(at), value))
    code = program(body, dict.fromkeys(columns, dtype), {"loaded": result, "folded": result})
    blank = hashed(result, wanted.size, "blank")
    *_, loaded, folded = launch(backend, code, [*columns.values(), blank, blank[: len(rows)]])
    expect_bits("from buffers", loaded, wanted, columns)
    expect_bits("from literals", folded, wanted[: len(rows)], columns)


@AREA.case(full=True)
def integer_division_goes_toward_zero(backend: Backend) -> None:
    """Flooring division is built on this."""
    operands = [[-7, 7, -6, 5, -(2**31)], [2, -2, 5, 0, -1]]
    _check(backend, Expr.div, I32, operands, [-3, -3, -1, 0, -(2**31)])
    _check(backend, Expr.rem, I32, operands, [-1, 1, -1, 0, 0])


@AREA.case(full=True)
def only_a_signed_shift_drags_the_sign_in(backend: Backend) -> None:
    """The same bits as u32 and as i32."""
    _check(backend, Expr.shr, U32, [[0xFFFFFFFE], [5]], [134217727])
    _check(backend, Expr.shr, I32, [[-2], [5]], [-1])


@AREA.case(["exact_floats"], full=True)
def unsigned_conversions_are_unsigned(backend: Backend) -> None:
    """In both directions."""
    _check(backend, lambda x: Expr.cast(x, F32), U32, [[3_000_000_000]], [3e9], F32)
    _check(
        backend, lambda x: Expr.cast(x, U32), F32, [[-1, np.inf, np.nan]], [0, 2**32 - 1, 0], U32
    )


@AREA.case(dtype=_FLOATS, full=True)
def min_and_max_do_not_depend_on_operand_order(backend: Backend, dtype: DataType) -> None:
    """NaN wins, and -0 is below +0."""
    operands = [[-1, np.nan, 0.0, -0.0], [np.nan, -1, -0.0, 0.0]]
    _check(backend, Expr.min, dtype, operands, [np.nan, np.nan, -0.0, -0.0])
    _check(backend, Expr.max, dtype, operands, [np.nan, np.nan, 0.0, 0.0])


@AREA.case(dtype=_FLOATS)
def a_multiply_and_an_add_round_twice(backend: Backend, dtype: DataType) -> None:
    """-1/3 * 0.75 + 0.25 is 0, unless the compiler contracts it."""
    a, b = hashed(dtype, 256, "a"), hashed(dtype, 256, "b")
    a[0], b[0] = -1 / 3, 0.75
    c = -(a * b)
    _check(backend, lambda x, y, z: Expr.add(Expr.mul(x, y), z), dtype, [a, b, c], a * b + c)
    _check(backend, Expr.fma, dtype, [a, b, c], exact.fma(a, b, c))


@AREA.case(dtype=_FLOATS)
def fma_rounds_once_beside_a_tie(backend: Backend, dtype: DataType) -> None:
    """The product is a hair under half a unit of c, which a sum in a wider type loses."""
    epsilon, random = float(np.finfo(dtype.numpy).eps), generator("ties")
    hair = random.integers(1, 9, 512) * epsilon
    sign, scale = random.choice([-1, 1], 512), 2.0 ** random.integers(-60, 60, 512)
    a = ((1 + hair) * sign * scale).astype(dtype.numpy)
    b = ((1 - hair) * epsilon / 2).astype(dtype.numpy)
    c = ((1 + random.integers(1, 1000, 512) * epsilon) * scale).astype(dtype.numpy)
    _check(backend, Expr.fma, dtype, [a, b, c], exact.fma(a, b, c))


@AREA.case(dtype=_FLOATS, full=True)
def subnormals_are_kept(backend: Backend, dtype: DataType) -> None:
    """Half of the least normal."""
    normal = 1 << np.finfo(dtype.numpy).nmant
    _check(
        backend, Expr.div, dtype, [from_bits([normal], dtype), [2]], from_bits([normal // 2], dtype)
    )


@AREA.case(dtype=_FLOATS)
def a_stored_nan_is_canonical_even_if_only_moved(backend: Backend, dtype: DataType) -> None:
    """Also where a load is stored straight back, which a compiler would drop."""
    x: Values = edges(dtype)
    canonical = np.where(np.isnan(x), dtype.numpy.type(np.nan), x)
    code = program([put("y", own("x")), put("x", own("x"))], writes={"x": dtype, "y": dtype})
    arrays = [backend.array(x), backend.zeros(x.size, dtype)]
    for name, got in zip("xy", backend.run([step(code, *arrays)], read=arrays), strict=True):
        expect_bits(name, got, canonical, {"x": x})
