"""From the cells that name nodes to the ids, in rising order, and each cell's place among them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vyre_algorithms.graph.files.lines import Line
from vyre_algorithms.graph.numbering import Codes, encode, rank_digits, rank_texts, recode
from vyre_algorithms.graph.numerals import whole_numbers_among

KEEP_AS_TEXT = "correct it, skip it with --heading or --footer, or keep it with --text-ids."


def numbered(cells: Any, as_text: bool, line_of: Callable[[Any], Line]) -> tuple[Any, Codes]:
    """Ids are integers if all are whole numbers, and else text. An empty cell's place is -1."""
    if not as_text:
        with suppress(pa.ArrowInvalid):
            return rank_digits(cells)
    distinct, codes = encode(cells.fill_null(b""))
    try:
        texts = distinct.cast("string")
    except pa.ArrowInvalid:
        is_bad = np.array([b.decode(errors="ignore").encode() != b for b in distinct.to_pylist()])
        fix = "name the file's encoding, such as --encoding cp1252."
        raise line_of(is_bad[codes].argmax()).refused("cannot be decoded", fix) from None
    if pc.any(pc.starts_with(texts, " ")).as_py():  # PyArrow keeps quotation marks after a space.
        texts = pc.replace_substring_regex(texts, r'^ +"(.*)" *$', r"\1")
    texts = pc.utf8_trim_whitespace(texts)
    if not as_text and (numbers := whole_numbers_among(texts)):
        is_number = np.isin(np.arange(len(texts)), list(numbers))
        is_name = np.array(pc.not_equal(texts, "")) & ~is_number
        if not is_name.any():
            places = {id: place for place, id in enumerate(sorted(set(numbers.values())))}
            ranks = [places[numbers[code]] if code in numbers else -1 for code in range(len(texts))]
            return list(places), recode(codes, ranks)
        is_odd = is_name & ~np.array(pc.ascii_is_decimal(texts))  # as NA is, but not 007
        if is_odd.any() and is_number[codes].sum() > is_name[codes].sum():
            cell = is_odd[codes].argmax()
            why = f"has the id {texts[codes[cell]].as_py()[:60]!r} among ids that are whole numbers"
            raise line_of(cell).refused(why, KEEP_AS_TEXT)
    return rank_texts(texts, codes)
