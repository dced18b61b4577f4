"""Finds an OpenCL device, and tells what it can do exactly."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import pyopencl as cl

from vyre_core import BackendUnavailable
from vyre_core.plugin import DeviceInfo, Limits

Named = TypeVar("Named", cl.Platform, cl.Device)

_FP = cl.device_fp_config
_EXACT_F64 = _FP.DENORM | _FP.INF_NAN | _FP.ROUND_TO_NEAREST
_EXACT_F32 = _EXACT_F64 | _FP.CORRECTLY_ROUNDED_DIVIDE_SQRT
_ATOMICS64 = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}


def choose_device(platform: int | str | None, device: int | str | None) -> cl.Device:
    """Of the devices that the options name, one with exact floats, and a GPU if there is one."""
    platforms: list[cl.Platform] = []
    devices: list[cl.Device] = []
    # OpenCL reports an empty list as an error.
    with suppress(cl.Error):
        platforms = cl.get_platforms()
    for found in _matching(platforms, platform, "platform"):
        with suppress(cl.Error):
            devices += filter(_is_usable, found.get_devices())
    devices = _matching(devices, device, "device")
    return max(devices, key=lambda d: (_has_exact_floats(d), bool(d.type & cl.device_type.GPU)))


def _has_exact_floats(device: cl.Device) -> bool:
    return bool(device.single_fp_config & _EXACT_F32 == _EXACT_F32)


def _is_usable(device: cl.Device) -> bool:
    """Vyre's types are little-endian and go up to 64 bits, which embedded devices may lack."""
    return bool(device.endian_little and device.profile == "FULL_PROFILE")


def _matching(items: Sequence[Named], wanted: int | str | None, what: str) -> list[Named]:
    if not items:
        raise BackendUnavailable(
            f"No usable OpenCL {what} is installed.",
            "install your GPU's OpenCL driver or, for any CPU, PoCL: Debian's pocl-opencl-icd, "
            'or pip install "pyopencl[pocl]".',
        )
    text = "" if wanted is None else str(wanted).casefold()
    chosen = [
        item
        for number, item in enumerate(items)
        if (text == str(number) if text.isdecimal() else text in item.name.casefold())
    ]
    if not chosen:
        listing = ", ".join(f"{number} is {item.name!r}" for number, item in enumerate(items))
        raise BackendUnavailable(
            f"There is no OpenCL {what} {wanted!r}: {listing}.",
            f"give {what}= one of those numbers, or a part of a name.",
        )
    return chosen


def describe(device: cl.Device) -> DeviceInfo:
    """A device that would give other bits for floats leaves out their capability."""
    extensions = set(device.extensions.split())
    has = {
        "barriers": True,
        "exact_floats": _has_exact_floats(device),
        "f64": "cl_khr_fp64" in extensions and device.double_fp_config & _EXACT_F64 == _EXACT_F64,
        "atomics64": extensions >= _ATOMICS64,
    }
    x, y, z = device.max_work_item_sizes[:3]
    cores = device.max_compute_units if device.type & cl.device_type.CPU else 0
    limits = Limits(
        max_workgroup_lanes=min(device.max_work_group_size, 1024),
        max_workgroup=(x, y, z),
        # OpenCL cannot tell these. They are a CUDA device's, the lowest that are known.
        max_grid=(2**31 - 1, 65535, 65535),
        max_workgroup_bytes=device.local_mem_size,
        max_allocation_bytes=device.max_mem_alloc_size,
    )
    return DeviceInfo(
        name=device.name.strip(),
        limits=limits,
        capabilities=frozenset(name for name, is_there in has.items() if is_there),
        cpu_cores=cores,
        vector_bytes=max(16, 4 * device.native_vector_width_float) if cores else 16,
    )
