"""Rows with one edge each, which every format but METIS has. NumPy parses them."""

from __future__ import annotations

import csv
import operator
import re

import numpy as np
from numpy.typing import NDArray

from vyre_algorithms.graph.files.lines import Lines

_MOST_UNNAMED_COLUMNS = 4  # two ids, a weight and a time

_FIX = (
    "give each edge a line with two whole-number ids, and all lines the same columns. Put # before "
    "other text. For a METIS file, give the format 'metis' (--format metis)."
)


def delimiter_of(row: str) -> str | None:
    """What follows a row's first field. None stands for any white space."""
    separator = re.match(r'(?:"[^"]*"|[^\s,;|]*) *([,;|])', row)
    return separator[1] if separator else None


def fields_of(lines: Lines, place: int, delimiter: str | None) -> list[str]:
    """The fields of one line."""
    text = _without_remark(lines.texts[place])
    text = text if delimiter else " ".join(text.split())
    try:
        fields = next(csv.reader([text], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error as error:
        raise lines.refused(place, f"is not a row of a table ({error})", _FIX) from None
    return [field.strip() for field in fields]


def read_leading_ids(rows: Lines) -> NDArray[np.int64]:
    """The first two columns of a table that has no heading."""
    if not rows:
        return np.empty((0, 2), np.int64)
    delimiter = delimiter_of(rows.texts[0])
    fields = fields_of(rows, 0, delimiter)
    if len(fields) < 2 or any(fields[_MOST_UNNAMED_COLUMNS:]):
        why = "is not an edge: two ids, then at most a weight and a time"
        raise rows.refused(0, why, f"name the columns 'source' and 'target', or {_FIX}")
    return read_ids(rows, delimiter, len(fields), (0, 1))


def read_ids(
    rows: Lines, delimiter: str | None, width: int, columns: tuple[int, int]
) -> NDArray[np.int64]:
    """Two columns of ids. The others are only counted: uneven rows are not a list of edges."""
    row = np.dtype([(str(place), "i8" if place in columns else "U1") for place in range(width)])
    unread = iter([_without_remark(text) for text in rows.texts])
    try:
        table = np.loadtxt(unread, row, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
    except ValueError:
        # NumPy's message counts only the lines that it was given.
        culprit = len(rows) - 1 - operator.length_hint(unread)
        _check_quotes(rows[: culprit + 1])
        found = len(fields_of(rows, culprit, delimiter))
        if found != width:
            why = f"has {found} columns, but line {rows.numbers[0]} has {width}"
        else:
            why = "has an id that is not a whole number of at most 64 bits"
        raise rows.refused(culprit, why, _FIX) from None
    if len(table) != len(rows):
        _check_quotes(rows)
        raise rows.refused(0, "starts a table in which quotation marks join lines", _FIX)
    return np.column_stack([table[str(place)] for place in columns])


def _without_remark(text: str) -> str:
    """NumPy would cut at any #, even that of a label such as #ff0000."""
    remark = text.rfind("# ")
    is_remark = remark > 0 and text[remark - 1].isspace() and '"' not in text[remark:]
    return text[:remark].rstrip() if is_remark else text


def _check_quotes(rows: Lines) -> None:
    if unclosed := rows.where(lambda text: text.count('"') % 2 == 1):
        raise unclosed.refused(0, "leaves a quotation mark open", "close it on the same line.")
