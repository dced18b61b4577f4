"""Checks a graph, and the arguments of its queries, before anything reaches the device."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import vyre_core as vy

Words = NDArray[np.uint32]

MAX_U32 = 0xFFFFFFFF
MAX_NODES = 2**31 - 1  # a depth is an i32


def validate_csr_queue_graph(
    node_count: int, edge_offsets: ArrayLike, edge_targets: ArrayLike, edge_kind_mask: ArrayLike
) -> None:
    """Raise `InvalidInput`, naming the first bad index, unless these describe a graph.

    Node v's edges are those from `edge_offsets[v]` up to `edge_offsets[v + 1]`.
    """
    checked_csr(node_count, edge_offsets, edge_targets, edge_kind_mask)


def checked_csr(
    node_count: int, edge_offsets: ArrayLike, edge_targets: ArrayLike, edge_kind_mask: ArrayLike
) -> tuple[Words, Words, Words]:
    """The offsets, targets and kinds of a valid graph, as u32."""
    node_count = checked_integer("node_count", node_count, 1, MAX_NODES)
    offsets = checked_words("edge_offsets", edge_offsets)
    targets = checked_words("edge_targets", edge_targets, most=node_count - 1)
    kinds = checked_words("edge_kind_mask", edge_kind_mask)
    _check_offsets(offsets, node_count, len(targets))
    if len(kinds) != len(targets):
        raise vy.InvalidInput(
            f"edge_kind_mask has {len(kinds)} masks for {len(targets)} edges.",
            "give each edge a mask; use 1 if all edges are of one kind.",
        )
    return offsets, targets, kinds


def _check_offsets(offsets: Words, node_count: int, edge_count: int) -> None:
    if len(offsets) != node_count + 1:
        raise vy.InvalidInput(
            f"edge_offsets has {len(offsets)} entries, but {node_count} nodes need "
            f"{node_count + 1}.",
            "give each node's first edge, and then the number of edges.",
        )
    if offsets[0] != 0:
        raise vy.InvalidInput(f"edge_offsets[0] is {offsets[0]}.", "start the offsets at 0.")
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        index = int(falls.argmax()) + 1
        raise vy.InvalidInput(
            f"edge_offsets[{index}] falls from {offsets[index - 1]} to {offsets[index]}.",
            "make the offsets the running total of the nodes' degrees.",
        )
    if offsets[-1] != edge_count:
        raise vy.InvalidInput(
            f"edge_offsets[{node_count}] is {offsets[-1]}, but there are {edge_count} edges.",
            "end the offsets at len(edge_targets).",
        )


def checked_integer(name: str, value: object, least: int, most: int) -> int:
    """`value`, if it is an integer from `least` to `most`."""
    if isinstance(value, int | np.integer) and least <= int(value) <= most:
        return int(value)
    raise vy.InvalidInput(
        f"{name} is {reprlib.repr(value)}.", f"give an integer from {least} to {most}."
    )


def checked_words(name: str, values: Any, most: int = MAX_U32) -> Words:
    """`values` as u32, if they are one row of integers from 0 to `most`."""
    fix = "give a list or a one-axis array of integers."
    try:
        array = np.asarray(values)
    except ValueError:
        raise vy.InvalidInput(f"{name} has rows of different lengths.", fix) from None
    if array.ndim != 1:
        raise vy.InvalidInput(f"{name} has shape {array.shape}.", fix)
    if array.dtype.kind not in "iu":
        # NumPy has chosen one type for all, so only the originals show which is at fault.
        for index, value in enumerate(np.asarray(values, object)):
            checked_integer(f"{name}[{index}]", value, 0, most)
        if array.size and array.dtype.kind == "b":
            raise vy.InvalidInput(f"{name} holds booleans.", fix)
    elif array.size and (array.min() < 0 or array.max() > most):
        index = int(np.argmax((array < 0) | (array > most)))
        checked_integer(f"{name}[{index}]", int(array[index]), 0, most)
    return array.astype(np.uint32, copy=False)
