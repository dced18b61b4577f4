"""Parallel primitives for any backend that has barriers.

Each runs at once on arrays, and has a `_steps` twin that writes to arrays of the caller's:

    total = primitives.reduce(x)
    backend.run([vy.repeat(primitives.scan_steps(x, out=x), times=3)])
"""

from vyre_algorithms.primitives import bitset
from vyre_algorithms.primitives._compact import compact, compact_steps
from vyre_algorithms.primitives._reduce import reduce, reduce_steps
from vyre_algorithms.primitives._scan import scan, scan_steps
from vyre_algorithms.primitives._sort import sort, sort_steps
from vyre_algorithms.primitives._sums import dot, dot_steps, norm, norm_steps

__all__ = [
    "bitset",
    "compact",
    "compact_steps",
    "dot",
    "dot_steps",
    "norm",
    "norm_steps",
    "reduce",
    "reduce_steps",
    "scan",
    "scan_steps",
    "sort",
    "sort_steps",
]
