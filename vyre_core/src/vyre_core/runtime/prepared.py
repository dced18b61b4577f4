"""A sequence that is ready to run, with only its parameters left open."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from numpy.typing import NDArray

from vyre_core.errors import InvalidLaunch, InvalidResource
from vyre_core.ir.types import Number
from vyre_core.plan.plan import SLOT
from vyre_core.runtime.call import Call
from vyre_core.runtime.packing import pack_scalar

if TYPE_CHECKING:
    from vyre_core.runtime.backend import Backend


class Prepared:
    """What `backend.prepare` returns. Calling it does what `backend.run` would.

    For example:

        advance = backend.prepare(steps, read=[total])      # a step has vy.param("dt")
        (result,) = advance(dt=0.1)
    """

    def __init__(self, backend: Backend, call: Call, scalars: bytes, operands: object) -> None:
        self._backend = backend
        self._call = call
        self._scalars = scalars
        self._names = {slot.name for slot in call.params}
        # The handles inside must outlive the caller's own references to them.
        self._operands = operands
        backend._heap.when_dropped(self, call.release)

    def __reduce__(self) -> NoReturn:
        raise InvalidResource(
            "A prepared sequence cannot be copied or pickled: it owns memory on a device.",
            "share the one object, or call backend.prepare again.",
        )

    def __call__(self, /, **params: Number) -> list[NDArray[Any]]:
        scalars = self._with(params) if params or self._names else self._scalars
        backend = self._backend
        with backend._turn():
            backend._enter()
            packed = self._call.run(scalars)
        return self._call.readout.arrays(packed)

    def _with(self, params: dict[str, Number]) -> bytes:
        if params.keys() != self._names:
            raise InvalidLaunch(
                f"The sequence has parameters {sorted(self._names)}, but got {sorted(params)}.",
                "pass each parameter by its name, as in prepared(dt=0.1).",
            )
        scalars = bytearray(self._scalars)
        for name, offset, dtype in self._call.params:
            scalars[offset : offset + SLOT] = pack_scalar(params[name], dtype, name)
        return bytes(scalars)
