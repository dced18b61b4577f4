"""Numbers the distinct values of a long PyArrow column, on all cores.

PyArrow's `dictionary_encode` uses one core and waits for each cache miss in turn. NumPy's gathers
overlap their misses, so a hash table that is made of them is several times as fast.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from vyre_algorithms.graph.numerals import plain_digits
from vyre_algorithms.graph.threads import blocks, in_parallel

Codes = NDArray[np.int32]
Keys = NDArray[np.uint64]  # A row of words for each cell

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_MOST_KEY_BYTES = 64  # PyArrow is as fast for longer ones.
_PROBES = 4


def rank_digits(column: Any) -> tuple[Sequence[int], Codes]:
    """The distinct numbers in rising order, and each cell's index among them, or -1 for a null.

    It raises `ArrowInvalid` where `plain_digits` does.
    """
    codes = np.empty(len(column), np.int32)
    outs = np.split(codes, np.cumsum([len(chunk) for chunk in column.chunks])[:-1])
    # An entry for each small number, and the last for -1. Only the pages in use take memory.
    is_used = np.zeros(min(4 * len(column), 2**31) + 1, np.bool_)

    def convert(chunk: Any, out: Codes) -> tuple[NDArray[Any], int]:
        """Small numbers are marked and narrowed while they are still in the cache."""
        numbers = plain_digits(chunk)
        if (end := int(numbers.max(initial=0)) + 1) >= len(is_used):
            return numbers, end
        is_used[numbers], out[:] = True, numbers
        return out, end

    parts, ends = zip(*in_parallel(convert, column.chunks, outs), strict=True)
    if (end := max(ends)) >= len(is_used):
        wide = pa.chunked_array([part.astype(np.int64, copy=False) for part in parts])
        distinct, codes = encode(wide)
        values, order = np.unique(np.append(distinct, -1), return_inverse=True)
        return values[1:].tolist(), recode(codes, order - 1)
    used = np.flatnonzero(is_used[:end])
    if len(used) < end:  # Else each number is its own rank.
        recode(codes, np.append(is_used[:end].cumsum(dtype=np.int32) - 1, np.int32(-1)))
    is_run = len(used) and len(used) == end - used[0]
    return range(used[0], end) if is_run else used.tolist(), codes


def rank_texts(texts: Any, codes: Codes) -> tuple[list[str], Codes]:
    """The distinct texts in rising order, and `codes` as indices among them, or -1 if empty."""
    texts = pa.concat_arrays([texts, pa.array([""])])
    ranks = pc.rank(texts, tiebreaker="dense").to_numpy().astype(np.int32) - 2  # "" has rank 1.
    examples = np.empty(ranks.max() + 2, np.int64)
    examples[ranks] = np.arange(len(ranks))
    return texts.take(examples[:-1]).to_pylist(), recode(codes, ranks)


def encode(column: Any) -> tuple[Any, Codes]:
    """The distinct values in any order, and each cell's index among them.

    The cells are `int64`, or `binary` without zero bytes. None is null.
    """
    is_text = column.type == pa.binary()
    longest = max(in_parallel(_longest, column.chunks)) if is_text else 8
    if longest > _MOST_KEY_BYTES:
        return _encoded_by_pyarrow(column)
    width = max(1, -(-longest // 8))
    table, codes = _HashTable(len(column) // 8, width), np.empty(len(column), np.int32)

    def look_up(block: slice) -> Any:
        cells = column[block].combine_chunks()
        keys = _padded(cells, width) if is_text else cells.to_numpy().view(np.uint64)[:, None]
        codes[block] = table.codes(keys)
        return cells.take(np.flatnonzero(codes[block] < 0))

    left_over = pa.chunked_array(in_parallel(look_up, blocks(len(column))), column.type)
    others, other_codes = _encoded_by_pyarrow(left_over)
    codes[codes < 0] = table.count + other_codes
    values = table.keys[: table.count].view(f"S{8 * width}" if is_text else np.int64).ravel()
    return pa.chunked_array([values, others], column.type).combine_chunks(), codes


def recode(codes: Codes, new_codes: ArrayLike) -> Codes:
    """Replace each code c by `new_codes[c]`, in place."""
    table = np.asarray(new_codes, np.int32)
    parts = [codes[block] for block in blocks(len(codes))]
    in_parallel(lambda part: table.take(part.astype(np.intp), out=part, mode="wrap"), parts)
    return codes


class _HashTable:
    """Linear probing, for many keys at once. Threads may share it: a filled slot never changes."""

    def __init__(self, least_slots: int, width: int) -> None:
        self._bits = max(1, least_slots.bit_length())
        self._slots = np.full(2**self._bits + _PROBES, -1, np.int32)  # Each holds a row of `keys`.
        self._lock = threading.Lock()
        self.keys = np.empty((len(self._slots), width), np.uint64)
        self.count = 0

    def codes(self, keys: Keys) -> Codes:
        """Each key's row in `keys`, where a new one is added. It is -1 if there is no room."""
        hashes = np.zeros(len(keys), np.uint64)
        for words in keys.T:
            hashes ^= words
            hashes *= _GOLDEN_RATIO
            hashes ^= hashes >> 32
        slots = (hashes * _GOLDEN_RATIO >> (64 - self._bits)).view(np.int64)
        return self._probe(keys, slots, _PROBES)

    def _probe(self, keys: Keys, slots: NDArray[np.int64], tries: int) -> Codes:
        codes = self._slots.take(slots)
        if len(empty := np.flatnonzero(codes < 0)):
            self._fill(slots[empty], keys[empty])
            codes[empty] = self._slots[slots[empty]]
        differs = np.zeros(len(keys), np.bool_)
        for words in (self.keys.take(codes, axis=0) != keys).T:
            differs |= words
        if len(rest := np.flatnonzero(differs)):
            again = keys.take(rest, axis=0), slots[rest] + 1
            codes[rest] = self._probe(*again, tries - 1) if tries > 1 else -1
        return codes

    def _fill(self, slots: NDArray[np.int64], keys: Keys) -> None:
        """Give each of the slots that is still empty one of its keys."""
        slots, firsts = np.unique(slots, return_index=True)
        with self._lock:
            is_empty = self._slots[slots] < 0
            start, self.count = self.count, self.count + int(is_empty.sum())
            self.keys[start : self.count] = keys[firsts[is_empty]]
            self._slots[slots[is_empty]] = np.arange(start, self.count)  # Only now are they seen.


def _encoded_by_pyarrow(column: Any) -> tuple[Any, Codes]:
    encoded = column.dictionary_encode().combine_chunks()
    return encoded.dictionary, np.array(encoded.indices)


def _longest(cells: Any) -> int:
    return pc.max(pc.binary_length(cells)).as_py() or 0


def _padded(cells: Any, width: int) -> Keys:
    """Each cell's bytes, and then zeros, as this many words."""
    _, offset_buffer, text_buffer = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[cells.offset :][: len(cells) + 1]
    size = 8 * width
    text = b"".join([text_buffer[offsets[0] : offsets[-1]], bytes(size)])
    windows = np.ndarray(len(text) - size + 1, f"V{size}", text, strides=1)
    keys: Keys = windows[offsets[:-1] - offsets[0]].view(np.uint64).reshape(-1, width)
    masks = (255 * np.tri(size + 1, size, -1, np.uint8)).view(np.uint64)  # by length
    keys &= masks.take(np.diff(offsets), axis=0)
    return keys
