"""From the cells that name nodes to the ids, in rising order, and each cell's place among them."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vyre_algorithms.graph.files.lines import Line

# Not 1.000, which may be a thousand, nor 1.23457E+11, which a spreadsheet has cut short.
_FLOAT = r"-?(?:\d{1,15}\.(?:00?|0{4,})|\d(?:\.\d+)?e\+?(?:0?\d|10)|\d\.\d{15,}e\+1[1-4])"
_NUMBER = re.compile(r"([-+]?(?:0|[1-9]\d{0,99}))|" + _FLOAT, re.IGNORECASE | re.ASCII)


def numbered(cells: Any, as_text: bool, line_of: Callable[[Any], Line]) -> tuple[list[Any], Any]:
    """Ids are integers if all are whole numbers, and else text. An empty cell's place is -1."""
    if not as_text:
        with suppress(pa.ArrowInvalid):
            return _numbered_digits(cells)
    encoded = cells.dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(-1).to_numpy()
    # PyArrow keeps quotation marks that come after a space.
    distinct = pc.replace_substring_regex(encoded.dictionary, r'^ +"(.*)" *$', r"\1").to_pylist()
    texts = [cell.decode(errors="replace").strip() for cell in distinct]
    if bad := [k for k, b in enumerate(distinct) if b.decode(errors="ignore").encode() != b]:
        fix = "name the file's encoding, such as --encoding cp1252."
        raise line_of(np.isin(codes, bad).argmax()).refused("cannot be decoded", fix)
    keys: list[Any] = texts if as_text else list(map(number_or_name, texts))
    if names := [code for code, key in enumerate(keys) if key and isinstance(key, str)]:
        is_number = np.array([*(isinstance(key, int) for key in keys), False])
        is_mostly_numbers = 2 * is_number[codes].sum() > (codes >= 0).sum()
        if is_mostly_numbers and (odd := [k for k in names if not re.match(r"0\d+$", texts[k])]):
            cell = np.isin(codes, odd).argmax()
            why = f"has the id {texts[codes[cell]][:60]!r} among ids that are whole numbers"
            raise line_of(cell).refused(why, "correct it, or keep every id as text (--text-ids).")
        keys = texts
    places = {key: place for place, key in enumerate(sorted(set(keys) - {""}))}
    return list(places), np.array([*(places.get(key, -1) for key in keys), -1], np.int32)[codes]


def number_or_name(text: str) -> int | str:
    """The whole number that a text stands for, or else the text. 007 is a name."""
    if not (found := _NUMBER.fullmatch(text)) or not float(text).is_integer():
        return text
    return int(text if found[1] else float(text))


def _numbered_digits(cells: Any) -> tuple[list[int], Any]:
    """The same on all cores, if every cell is plain digits. Else it raises `ArrowInvalid`."""
    is_used = np.zeros(4 * len(cells) + 1, np.bool_)  # The last entry is for empty cells.

    def convert(chunk: Any) -> tuple[Any, int]:
        _, offsets, text = (np.frombuffer(buffer or bytes(4), "u1") for buffer in chunk.buffers())
        is_low = text.take(offsets.view("i4")[: len(chunk)], mode="clip") < ord("1")
        if is_low.any() and set(chunk.filter(is_low).unique().to_pylist()) - {b"0", None}:
            raise pa.ArrowInvalid("A cell has a sign or a leading zero.")
        part = (chunk.fill_null(b"-1") if chunk.null_count else chunk).cast(pa.int64()).to_numpy()
        is_used[part if (end := int(part.max(initial=0)) + 1) < len(is_used) else -1] = True
        return part, end

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        parts, ends = zip(*pool.map(convert, cells.chunks), strict=True)
        if (end := max(ends)) >= len(is_used):  # Too far apart for a table
            encoded = pa.chunked_array([[-1], *parts]).dictionary_encode().combine_chunks()
            ids, ranks = np.unique(encoded.dictionary, return_inverse=True)
            return ids[1:].tolist(), (ranks - 1).astype(np.int32)[encoded.indices[1:]]
        ranks = np.append(is_used[:end].cumsum() - 1, -1).astype(np.int32)
        outs = np.split(places := np.empty(len(cells), np.int32), np.cumsum([*map(len, parts)]))
        list(pool.map(lambda part, out: ranks.take(part, out=out, mode="wrap"), parts, outs))
        return np.flatnonzero(is_used[:end]).tolist(), places
