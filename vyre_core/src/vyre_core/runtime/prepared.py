"""A sequence that is ready to run, with only its parameters left open."""

from __future__ import annotations

from typing import Any, NoReturn

from numpy.typing import NDArray

from vyre_core.errors import InvalidLaunch, InvalidResource
from vyre_core.plan.plan import SCALAR_BYTES
from vyre_core.runtime.call import Call
from vyre_core.runtime.engine import Engine
from vyre_core.runtime.packing import pack_scalar
from vyre_core.runtime.repeats import zero_rounds


class Prepared:
    """What `backend.prepare` returns. Calling it does what `backend.run` would.

    For example:

        advance = backend.prepare(steps, read=[total])      # a step has vy.param("dt")
        (result,) = advance(dt=0.1)
    """

    def __init__(self, engine: Engine, call: Call, scalars: bytes, operands: object) -> None:
        self._engine = engine
        self._call = call
        self._scalars = scalars
        self._names = {place.param.name for place in call.planned.params}
        self._readout = call.planned.readout
        # The handles inside must outlive the caller's own references to them.
        self._operands = operands
        engine.heap.when_dropped(self, call.release)

    def __reduce__(self) -> NoReturn:
        raise InvalidResource(
            "A prepared sequence cannot be copied or pickled: it owns memory on a device.",
            "share the one object, or call backend.prepare again.",
        )

    def __call__(self, /, **params: Any) -> list[NDArray[Any]]:
        scalars = self._with(params) if params or self._names else self._scalars
        engine = self._engine
        with engine.lock:
            engine.enter()
            packed = self._call.run(scalars)
        return self._readout.arrays(packed)

    def _with(self, params: dict[str, Any]) -> bytes:
        if params.keys() != self._names:
            raise InvalidLaunch(
                f"The sequence has parameters {sorted(self._names)}, but got {sorted(params)}.",
                "pass each parameter by its name, as in prepared(dt=0.1).",
            )
        scalars = bytearray(self._scalars)
        for param, offset, dtype, is_nonzero in self._call.planned.params:
            value = param.among(params)
            scalars[offset : offset + SCALAR_BYTES] = pack_scalar(value, dtype, param.name)
            if is_nonzero and not value:
                raise zero_rounds(param.name)
        return bytes(scalars)
