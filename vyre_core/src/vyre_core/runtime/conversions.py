"""`astype` to or from a type that the IR lacks, as a kernel, which knows how those convert."""

from functools import cache
from typing import Any

from vyre_core.errors import InvalidInput
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType
from vyre_core.lang.buffers import Read, Write
from vyre_core.lang.compiler import compile_kernel
from vyre_core.lang.intrinsics import index


@cache
def conversion(given: DataType, wanted: DataType) -> Program:
    """Converts each element."""
    if given.is_complex and not wanted.is_complex:
        raise InvalidInput(
            f"Converting {given} to {wanted} would lose the imaginary parts.",
            f"take the real parts, as in a.view({given.part!r})[..., ::2].",
        )
    source: Any = given
    target: Any = wanted

    def astype(src: Read[source], dst: Write[target]) -> None:
        i = index()
        value = src[i]
        dst[i] = value if target.is_half and source.is_float else target(value)

    return compile_kernel(astype, None, DataType.I32, is_checked=False).program
