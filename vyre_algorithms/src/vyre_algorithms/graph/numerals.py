"""Reads the whole numbers in a PyArrow column of text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_INTEGER = r"[-+]?(?:0|[1-9]\d{0,99})"  # 007 is a name.
# Not 1.000, which may be a thousand, nor 1.23457E+11, which a spreadsheet has cut short.
_FLOAT = r"-?(?:\d{1,15}\.(?:00?|0{4,})|\d(?:\.\d+)?e\+?(?:0?\d|10)|\d\.\d{15,}e\+1[1-4])"


def whole_numbers_among(texts: Any) -> dict[int, int]:
    """The index of each text that stands for a whole number, and that number."""
    found = np.flatnonzero(pc.match_substring_regex(texts, f"(?i)^(?:{_INTEGER}|{_FLOAT})$"))
    values = (int(t) if t[1:].isdigit() else float(t) for t in texts.take(found).to_pylist())
    return {
        k: int(value) for k, value in zip(found.tolist(), values, strict=True) if value % 1 == 0
    }


def digits_or_zero(column: Any) -> NDArray[np.int64]:
    """Each cell's number if it is up to 18 digits, and else 0."""
    is_digits = pc.ascii_is_decimal(column.cast("string", safe=False))
    is_whole = pc.and_(is_digits, pc.less(pc.binary_length(column), 19))
    return np.asarray(pc.if_else(is_whole, column, None).cast("int64").fill_null(0))


def plain_digits(cells: Any) -> NDArray[np.int64]:
    """The cells' numbers, with -1 for a null.

    A cell with anything but digits, or with a leading zero, raises `ArrowInvalid`.
    """
    _, offsets, text = (np.frombuffer(buffer or bytes(4), np.uint8) for buffer in cells.buffers())
    starts = offsets.view(np.int32)[cells.offset :][: len(cells)]
    initials = text.take(starts, mode="clip")
    is_odd = initials - ord("1") > 8  # Bytes wrap around, so this is all but 1 to 9.
    if is_odd.any() and pc.any(pc.not_equal(cells.filter(is_odd), b"0")).as_py():
        raise pa.ArrowInvalid("A cell starts with a zero, or with no digit.")
    return np.asarray((cells.fill_null(b"-1") if cells.null_count else cells).cast("int64"))
