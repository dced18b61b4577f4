"""The flags of a DLPack 1 capsule, which CuPy neither reads nor lets its caller set."""

from __future__ import annotations

import ctypes
from typing import Any

CUDA, CUDA_MANAGED = 2, 13
READ_ONLY, IS_COPIED = 1, 2

_VERSION = (1, 0)
_NAME = b"dltensor_versioned"


class _Head(ctypes.Structure):
    """The start of a `DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


# Prototypes of our own, since the types of `ctypes.pythonapi`'s functions are shared by all.
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_head = ctypes.PYFUNCTYPE(ctypes.POINTER(_Head), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_of(source: Any, stream: int | None) -> object:
    """An array's capsule, of DLPack 1 if its library knows that. `stream` waits for its work."""
    try:
        return source.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:
        return source.__dlpack__(stream=stream)


def flags_of(capsule: object) -> int:
    """The flags of a capsule that has not been consumed. One from before DLPack 1 has none."""
    return int(_head(capsule, _NAME).contents.flags) if _is_named(capsule, _NAME) else 0


def add_flags(capsule: object, flags: int) -> None:
    """Set flags in a capsule, if it can hold them."""
    if _is_named(capsule, _NAME):
        _head(capsule, _NAME).contents.flags |= flags
