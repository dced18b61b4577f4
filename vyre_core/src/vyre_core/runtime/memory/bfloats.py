"""Carries `bf16` through DLPack, though NumPy and CuPy know its bits only as `uint16`."""

from __future__ import annotations

import ctypes
from typing import Any

# DLPack's codes for kinds of number.
UNSIGNED, BFLOAT = 1, 4

# Where the `DLTensor` starts in each kind of capsule.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}


class _Tensor(ctypes.Structure):
    """The start of a `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Relabelled:
    """An array whose capsules name the `new` kind of 16-bit number, where they named the `old`."""

    def __init__(self, source: Any, old: int, new: int) -> None:
        self._source, self._old, self._new = source, old, new
        self.has_changed = False

    def __dlpack_device__(self) -> Any:
        return self._source.__dlpack_device__()

    def __dlpack__(self, **request: Any) -> Any:
        capsule = self._source.__dlpack__(**request)
        name = _name(capsule)
        tensor = _Tensor.from_address(_address(capsule, name) + _TENSOR_OFFSETS[name])
        if (tensor.code, tensor.bits) == (self._old, 16):
            tensor.code, self.has_changed = self._new, True
        return capsule

    @property
    def __cuda_array_interface__(self) -> Any:
        # That interface has no name for `bf16`, but it says whether a source is read-only.
        if self._new == BFLOAT:
            raise AttributeError("A bf16 array is shared through DLPack, or as .view(vy.u16).")
        return self._source.__cuda_array_interface__
