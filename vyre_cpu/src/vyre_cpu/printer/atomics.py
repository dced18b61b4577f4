"""Atomics. They order no other access, so all are `monotonic`."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core import BufferDecl, DataType
from vyre_cpu.printer.function import Function, Value, word_of
from vyre_cpu.printer.operators import from_word, operation, to_word

_OPERATORS = {"and": "bitand", "or": "bitor", "xor": "bitxor"}


def atomic(
    out: Function, op: str, buffer: BufferDecl, address: Value, values: Sequence[Value]
) -> Value:
    """Write an atomic such as "add", and return the element's old word."""
    dtype, word = buffer.dtype, word_of(buffer.dtype)
    if not buffer.is_bound:  # One thread runs the whole workgroup.
        old = out.load(word, address)
        out.do(f"store {_updated(out, op, dtype, old, values)}, {address}")
        return old
    if op in ("store", "exchange") or (op in ("add", "sub", "xor") and not dtype.is_float):
        name = "xchg" if op in ("store", "exchange") else op
        operand = to_word(out, values[0], dtype)
        return out.value(word, f"atomicrmw {name} {address}, {operand} monotonic")
    # Cores can share a cache line until one writes it, so an update that changes nothing is left
    # out. It takes effect at its load.
    seen, again, done = out.variable(word), out.label("again"), out.label("done")
    first = out.value(word, f"load atomic {word}, {address} monotonic, align {dtype.itemsize}")
    if op == "load":
        return first
    out.do(f"store {first}, {seen}")
    out.jump(again, again)
    old = out.load(word, seen)
    new = _updated(out, op, dtype, old, values)
    out.branch(out.binary("icmp ne", old, new), out.label("changes"), done)
    pair = out.value(f"{{{word}, i1}}", f"cmpxchg weak {address}, {old}, {new} monotonic monotonic")
    out.do(f"store {out.value(word, f'extractvalue {pair}, 0')}, {seen}")
    out.branch(out.value("i1", f"extractvalue {pair}, 1"), done, again)
    return old


def _updated(out: Function, op: str, dtype: DataType, old: Value, values: Sequence[Value]) -> Value:
    """The word that an atomic leaves."""
    match op:
        case "load":
            return old
        case "store" | "exchange":
            return to_word(out, values[0], dtype)
        case "compare_exchange":
            return out.select(out.binary("icmp eq", old, values[0]), values[1], old)
    operands = (from_word(out, old, dtype), values[0])
    return to_word(out, operation(out, _OPERATORS.get(op, op), dtype, operands), dtype)
