"""Spreads work on the host over the cores. NumPy and PyArrow release the GIL while they loop."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa

_Result = TypeVar("_Result")
_BLOCK = 2**17  # Small enough that a block's temporary arrays stay in the cache.


def in_parallel(work: Callable[..., _Result], *arguments: Iterable[Any]) -> list[_Result]:
    """`map`, on as many threads as PyArrow uses."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, *arguments))


def blocks(length: int) -> list[slice]:
    """Slices that cover an array of this length."""
    return [slice(start, min(start + _BLOCK, length)) for start in range(0, length, _BLOCK)]
