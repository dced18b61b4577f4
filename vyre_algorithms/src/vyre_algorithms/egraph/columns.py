"""An e-graph as numbers on the host, and the checks on arrays that claim to be one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre_core as vy
from vyre_algorithms._integers import MAX_U32, Words, check_offsets, checked_words, one_axis
from vyre_core.plugin import shown

MAX_ROWS = 2**31 - 1  # the hash table has two slots a row, and a u32 numbers them
COST_FIX = "give a finite number. To keep a node out of terms, mark it as subsumed."


@dataclass(frozen=True, eq=False)
class Columns:
    """Row r's children are the classes `children[child_offsets[r] : child_offsets[r + 1]]`."""

    classes: Words
    ops: Words
    child_offsets: Words
    children: Words
    costs: NDArray[np.float64]
    subsumed: NDArray[np.bool_]

    def __post_init__(self) -> None:
        # Kernels trust the columns, so they must stay as they were checked.
        for column in vars(self).values():
            column.flags.writeable = False

    def children_of(self, row: int) -> list[int]:
        """The classes of a row's children, in order."""
        start, end = self.child_offsets[row : row + 2]
        return list(self.children[start:end].tolist())


def checked_columns(
    classes: Any, ops: Any, child_offsets: Any, children: Any, costs: Any, subsumed: Any
) -> Columns:
    """Copies of the arrays, if they describe an e-graph. `costs` and `subsumed` may be None."""
    classes = checked_words("classes", classes, most=MAX_ROWS - 1)
    rows = len(classes)
    if rows > MAX_ROWS:
        raise vy.InvalidInput(f"There are {rows:,} rows.", f"give at most {MAX_ROWS:,}.")
    columns = Columns(
        classes.copy(),
        checked_words("ops", ops).copy(),
        checked_words("child_offsets", child_offsets).copy(),
        checked_words("children", children).copy(),
        np.ones(rows) if costs is None else checked_costs(costs),
        np.zeros(rows, np.bool_) if subsumed is None else _checked_flags(subsumed),
    )
    for name in ("ops", "costs", "subsumed", "child_offsets"):
        length, needed = len(getattr(columns, name)), rows + (name == "child_offsets")
        if length != needed:
            raise vy.InvalidInput(
                f"{name} has {length} entries, but {rows} rows need {needed}.",
                "give an entry for each row, and end child_offsets with len(children).",
            )
    check_offsets("child_offsets", columns.child_offsets, "children", len(columns.children))
    check_have_rows("children", columns.children, classes)
    return columns


def check_have_rows(name: str, named: Words, classes: Words) -> None:
    """Refuse the first of the classes in `named` that no row belongs to."""
    is_known = np.isin(named, classes)
    if not is_known.all():
        index = int(is_known.argmin())
        raise vy.InvalidInput(
            f"{name}[{index}] is class {named[index]}, which has no rows.",
            "name classes, not rows, and give each such class a row.",
        )


def checked_pairs(pairs: Any, class_count: int) -> Words:
    """Pairs of classes, as an array of two columns."""
    fix = "give pairs of classes, by number or by id, as in [(0, 1)]."
    pairs = pairs.numpy() if isinstance(pairs, vy.Array) else pairs
    try:
        array = np.asarray(pairs)
    except ValueError:
        raise vy.InvalidInput("pairs has rows of different lengths.", fix) from None
    if array.shape[1:] != (2,) and array.shape != (0,):
        raise vy.InvalidInput(f"pairs has shape {array.shape}.", fix)
    is_numeric = array.dtype.kind in "iu"
    if not is_numeric or (array.size and (array.min() < 0 or array.max() >= class_count)):
        for index, pair in enumerate(pairs):
            checked_words(f"pairs[{index}]", pair, most=class_count - 1)
    return array.astype(np.uint32, copy=False).reshape(-1, 2)


def check_fits(count: int, what: str) -> None:
    """Refuse an array of scratch that a u32 cannot index."""
    if count >= MAX_U32:
        raise vy.OutOfMemory(
            f"Saturation would need {count:,} {what}, which 32 bits cannot number.",
            "lower node_limit, or give fewer rules at a time.",
        )


def is_cost(value: object) -> bool:
    """Whether a value is a number that an f64 can hold."""
    try:
        return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:
        return False


def checked_costs(values: Any) -> NDArray[np.float64]:
    """A copy of the values, if they are one row of finite numbers."""
    array = one_axis("costs", values, "give a number for each row.")
    if array.dtype.kind not in "iuf" or array.itemsize > 8 or not np.isfinite(array).all():
        for index, value in enumerate(np.asarray(values, object)):
            if not is_cost(value):
                raise vy.InvalidInput(f"costs[{index}] is {shown(value)}.", COST_FIX)
    return array.astype(np.float64)


def _checked_flags(values: Any) -> NDArray[np.bool_]:
    array = one_axis("subsumed", values, "give a bool for each row.")
    flags = array if array.dtype == np.bool_ else checked_words("subsumed", values, most=1)
    return flags.astype(np.bool_)
