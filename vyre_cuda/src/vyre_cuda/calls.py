"""What every call into CUDA needs: a current device, a checked status, and a way to wait."""

from __future__ import annotations

import time
from collections.abc import Callable
from types import TracebackType
from typing import Any

import cupy
from cuda.bindings import driver as cu

from vyre_core import BackendError, DeviceLost, DispatchFailed, OutOfMemory
from vyre_cuda.foreign_capture import refuse_foreign_capture

_SPIN_SECONDS = 0.005
_NAP_SECONDS = 0.0001


class CudaError(RuntimeError):
    """The status of a driver call that failed."""

    def __init__(self, status: Any) -> None:
        super().__init__(status.name)
        self.status = status


_CUDA_ERRORS = (CudaError, cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)


def check(returned: tuple[Any, ...]) -> Any:
    """The value that a driver call returned beside its status, if any."""
    if returned[0]:
        raise CudaError(returned[0])
    return returned[-1]


def is_done(returned: tuple[Any]) -> bool:
    """What a query of a stream or an event says."""
    if returned[0] == cu.CUresult.CUDA_ERROR_NOT_READY:
        return False
    check(returned)
    return True


def is_out_of_memory(error: Any) -> bool:
    """Whether an error of CUDA's, or of a CuPy pool's, is a lack of memory."""
    if isinstance(error, _CUDA_ERRORS):
        return bool(error.status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY)
    return isinstance(error, cupy.cuda.memory.OutOfMemoryError)


def await_done(has_run: Callable[[], bool]) -> None:
    """Wait without blocking in CUDA, where no signal is seen."""
    patience = time.perf_counter() + _SPIN_SECONDS
    while not has_run():
        if time.perf_counter() > patience:
            time.sleep(_NAP_SECONDS)


def await_event(event: Any) -> None:
    """Wait for an event."""
    await_done(lambda: is_done(cu.cuEventQuery(event)))


class Current:
    """Makes a GPU current in the calling thread, and turns CUDA's errors into Vyre's.

    The caller's own choice of device is restored afterwards. One thread at a time may use it.
    """

    def __init__(self, handle: int) -> None:
        self._own = cu.CUcontext(handle)
        # For each open block, the context to go back to, or None if that is this one.
        self.outer: list[Any] = []

    def __enter__(self) -> None:
        outer = cu.cuCtxGetCurrent()[1]
        if outer == self._own:
            refuse_foreign_capture()
            self.outer.append(None)
        else:
            # A thread without a context captures nothing, and must not be given one by asking.
            if int(outer):
                refuse_foreign_capture()
            check(cu.cuCtxSetCurrent(self._own))
            self.outer.append(outer)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is not None and isinstance(error, _CUDA_ERRORS):
                raise _translated(error) from error
        finally:
            outer = self.outer.pop()
            if outer is not None:
                check(cu.cuCtxSetCurrent(outer))


def _translated(error: Any) -> BackendError:
    # This comes first, since the query below makes a stream, which needs memory too.
    if is_out_of_memory(error):
        return OutOfMemory(f"CUDA ran out of memory: {error}", "free some arrays.")
    # A fault poisons the context, after which even a query fails.
    (state,) = cu.cuStreamQuery(cu.CU_STREAM_PER_THREAD)
    if state not in (cu.CUresult.CUDA_SUCCESS, cu.CUresult.CUDA_ERROR_NOT_READY):
        return DeviceLost(
            f"The GPU has faulted, and its data is lost: {error}",
            "restart the process, since CUDA cannot recover. compute-sanitizer can find the "
            "kernel at fault.",
        )
    return DispatchFailed(f"CUDA failed: {error}", "report this as a bug in Vyre.")
