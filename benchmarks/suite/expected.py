"""What the kernels must give, as array expressions that share no code with any rival."""

from __future__ import annotations

from typing import Any

import numpy as np


def mixed(x: Any, times: int = 1) -> Any:
    """`mix`, applied that many times to a NumPy or CuPy array."""
    for _ in range(times):
        x = ((x + np.uint32(7)) * np.uint32(3)) ^ np.uint32(0xA5A55A5A)
    return x


def turned(x: Any, lanes: Any) -> Any:
    """`turn`, a bit at a time. `lanes` counts from 0, as `u32`."""
    shifted = x >> ((lanes + 33) & 31)
    mirrored = shifted & 1
    for bit in range(1, 32):
        mirrored = (mirrored << 1) | ((shifted >> bit) & 1)
    return mirrored


def swept(line: Any, times: int) -> Any:
    """`sweep`, applied that many times."""
    for _ in range(times):
        sides = line * np.float32(0)
        sides[1:] += line[:-1]
        sides[:-1] += line[1:]
        line = np.float32(0.25) * sides + np.float32(0.5) * line
    return line


def everywhere(holds: Any) -> bool:
    """`holds.all()`, through a reduction that CuPy does not have to compile."""
    return bool(holds.view(np.uint8).min())
