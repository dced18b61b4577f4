"""The title and the column names above an edge list, and which columns they make the ids."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from vyre_algorithms.graph.files.lines import STARTS_WITH_NUMBER, Lines, is_comment
from vyre_algorithms.graph.files.table import delimiter_of, fields_of, read_ids, read_leading_ids

_Columns = tuple[int, int]  # of the source and the target

_SOURCE = r"(source|src|from)(node)?(id)?"
_TARGET = r"(target|tgt|dst|dest|destination|to)(node)?(id)?"
_NOT_A_NODE = r"|(edge|row)?(id|index)|unnamed0|weight|time|timestamp"
_HAS_NUMBER_FIELD = r"""(.*[,;|\t] *)?["']?[-+]?\d+["']? *([,;|\t]|$)"""
_FIX = (
    "head the two columns of whole-number ids 'source' and 'target', and put # before titles. "
    "For nodes with names, load the file with NetworkX and use HostGraph.from_networkx."
)


def read_table(content: Lines, preamble: Lines) -> NDArray[np.int64]:
    """The ids at the two ends of each edge. `preamble` has the comments above the table."""
    start = content.find(f"{STARTS_WITH_NUMBER}|{_HAS_NUMBER_FIELD}")
    if start is None:
        raise content.refused(0, "starts a file with no edge between whole-number ids", _FIX)
    above, rows = content[:start], content[start:]
    delimiter = delimiter_of(rows.texts[0])
    if above and delimiter is None and "\t" in above.texts[-1] and "\t" in rows.texts[0]:
        delimiter = "\t"  # Names and labels may then hold spaces.
    width = len(fields_of(rows, 0, delimiter))
    _check_no_edge_is_skipped(above, delimiter, width)
    columns = _commented_columns(preamble, delimiter, width)
    if above:
        columns = _headed_columns(above, delimiter, width, unnamed=columns)
    return read_ids(rows, delimiter, width, columns) if columns else read_leading_ids(rows)


def _headed_columns(
    above: Lines, delimiter: str | None, width: int, unnamed: _Columns | None
) -> _Columns | None:
    """What the last line above the rows says. `unnamed` stands if that line is only a title."""
    names = _names_in(above, delimiter)
    sources, targets = _columns_named(_SOURCE, names), _columns_named(_TARGET, names)
    if not sources and not targets and (unnamed or len(names) != width):
        return unnamed
    if len(names) != width:
        why = f"names {len(names)} columns, but the first row has {width}"
        raise above.refused(-1, why, _FIX)
    if len(sources) == len(targets) == 1:
        return sources[0], targets[0]
    misplaced = sources not in ([], [0]) or targets not in ([], [1])
    if width < 2 or misplaced or (width > 2 and _columns_named(_NOT_A_NODE, names[:2])):
        raise above.refused(-1, "does not say which columns are the ends of an edge", _FIX)
    return 0, 1


def _commented_columns(preamble: Lines, delimiter: str | None, width: int) -> _Columns | None:
    """SNAP and `numpy.savetxt` write the heading as a comment, which may also be mere prose."""
    comments = preamble.where(is_comment)
    names = [name for name in _names_in(comments, delimiter) if name] if comments else []
    sources, targets = _columns_named(_SOURCE, names), _columns_named(_TARGET, names)
    if len(names) != width or len(sources) != 1 or len(targets) != 1:
        return None
    # Such as "from users to items", or "maps source to sink".
    is_prose = abs(sources[0] - targets[0]) != 1 or ("from" in names) != ("to" in names)
    return None if is_prose else (sources[0], targets[0])


def _names_in(lines: Lines, delimiter: str | None) -> list[str]:
    """The fields of the last line, as lower-case letters and digits."""
    return [re.sub(r"[\W_]", "", name.lower()) for name in fields_of(lines, -1, delimiter)]


def _columns_named(pattern: str, names: list[str]) -> list[int]:
    return [place for place, name in enumerate(names) if re.fullmatch(pattern, name)]


def _check_no_edge_is_skipped(above: Lines, delimiter: str | None, width: int) -> None:
    """A line of words with the shape of a row may be a damaged edge, or one between names."""
    for place in range(len(above)):
        fields = fields_of(above, place, delimiter)
        if len(fields) != width or not all(fields):
            continue
        is_heading = place == len(above) - 1
        if not is_heading or any(re.match(STARTS_WITH_NUMBER, field) for field in fields[:2]):
            why = "may be a title, or an edge with an id that is not a whole number"
            raise above.refused(place, why, _FIX)
