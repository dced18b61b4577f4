"""The log: words of device memory in which kernels leave failures and printed lines for the host.

It is all zeros when there is nothing to report. docs/lowering.md says how it is written.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.expr import Expr, typed
from vyre_core.ir.limits import MAX_OPERANDS, MAX_REPEAT_NESTING
from vyre_core.ir.terms import U32, apply, cast
from vyre_core.ir.types import DataType

# The header, which travels with a call's reads: whether a lane has failed, the serial number of a
# repeat that has not settled, and the lines that have been printed.
STATE, UNSETTLED, PRINTED = range(3)
HEADER_BYTES = 16
# The values of STATE: the failure is at ENTRY, or in halves of words at DRAFT.
WHOLE, IN_HALVES = 1, 2

# The tag of a fused launch's earliest failure; the printing launches so far; whether one may
# print; and the two words that count the lines for which there was no room.
EARLIEST, LAUNCHES, SILENT, DROPPED = range(4, 8)
# For each depth of nesting, the rounds that a repeat has run.
ROUNDS = DROPPED + 2

# An entry is a step's serial number, a statement's place among those of its kind, a round (or for
# a line the number of its launch), a lane's three gids, and then the statement's values.
ENTRY_HEAD = 6
ENTRY_WORDS = ENTRY_HEAD + 2 * MAX_OPERANDS
ENTRY = ROUNDS + MAX_REPEAT_NESTING
DRAFT = ENTRY + ENTRY_WORDS
LOG_WORDS = DRAFT + 2 * ENTRY_WORDS

# The steps and rounds with checks that one fused launch can tell apart.
MOST_TIMES = (1 << 16) - 1
MOST_LINES = 10_000


def log_buffer(name: str, binding: int) -> BufferDecl:
    """The log, as a program declares it."""
    return BufferDecl(name, "read_write", U32, binding, LOG_WORDS)


def as_words(values: Sequence[Expr]) -> list[Expr]:
    """The bits of some values, in words of 32."""
    words = []
    for value in values:
        dtype = value.dtype
        bits = typed("bitcast", dtype.unsigned, (value,)) if dtype.is_float else value
        words.append(cast(bits, U32))
        words += [cast(apply("shr", bits, 32), U32)] if dtype.bits == 64 else []
    return words


def from_words(words: Sequence[int], types: Sequence[DataType]) -> list[Any]:
    """The values again, as NumPy scalars."""
    values, rest = [], iter(words)
    for dtype in types:
        bits = next(rest) | (next(rest) << 32 if dtype.bits == 64 else 0)
        values.append(dtype.from_bits(bits % (1 << dtype.bits)))
    return values
