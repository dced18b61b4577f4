"""Loads, stores and atomics. Lowering has written out their checks."""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.emit.frame import Buffer, Frame
from vyre_core.emit.operators import from_word, operation, to_word
from vyre_core.emit.writer import Writer
from vyre_core.ir.node import ALIGNED, Node, statements

_OPERATOR_OF = {"atomic_and": "bitand", "atomic_or": "bitor", "atomic_xor": "bitxor"}


def atomic(out: Writer, frame: Frame, node: Node, element: str, values: Sequence[str]) -> str:
    """Write an atomic, and return the name of the element's old word."""
    buffer, dialect, op = frame.buffers[node.name], frame.dialect, node.op
    dtype, old = buffer.declared.dtype, out.name("t")
    pointer = f"({buffer.pointer(buffer.word)})&{element}"
    words = [out.constant(buffer.word, to_word(value, dtype)) for value in values]
    native = dialect.atomics.get((op, dtype))
    if node.result is None:
        native = dialect.atomics.get((f"{op}_unread", dtype), native)
    if op == "atomic_compare_exchange":
        native = native or dialect.compare_exchange
    if native:
        operands = dict(zip("ab", words, strict=False))
        return out.constant(buffer.word, native.format(p=pointer, space=buffer.space, **operands))
    out.line(f"{buffer.word} {old} = *({buffer.pointer(f'volatile {buffer.word}')}){pointer};")
    if op == "atomic_load":
        return old
    with out.block("for (;;)"):
        expected, new = out.constant(buffer.word, old), words[0]
        if op not in ("atomic_store", "atomic_exchange"):
            current = out.constant(dtype, from_word(expected, dtype))
            operator = _OPERATOR_OF.get(op, op.removeprefix("atomic_"))
            new = to_word(
                out.constant(dtype, operation(operator, dtype, [current, *values])), dtype
            )
        exchange = dialect.compare_exchange.format(p=pointer, a=expected, b=new)
        out.line(f"if (({old} = {exchange}) == {expected}) break;")
    return old


def vector_types(frame: Frame) -> list[str]:
    """The definition of each struct that a vector access needs."""
    used = {
        (frame.buffers[n.name].word, n.width): None
        for n in statements(frame.program.body)
        if n.width
    }
    return [
        f"typedef struct __attribute__((aligned({width * word.itemsize}))) "
        f"{{ {word} lane[{width}]; }} vy_{word}x{width};"
        for word, width in used
    ]


def vector_load(out: Writer, frame: Frame, node: Node, first: str, mask: str) -> list[str]:
    """Write a load of the elements from `first` on, and return the word of each."""
    buffer, vector = frame.buffers[node.name], out.name("t")
    ctype = f"vy_{buffer.word}x{node.width}"
    out.line(f"{ctype} {vector} = {{{{0}}}};")
    whole = frame.dialect.vector_load.format(
        a=vector, m=mask, p=f"(({buffer.pointer(f'const {ctype}')})&{first})"
    )
    _transfer(out, frame, node, first, whole, f"if ({mask}) {vector}.lane[k] = (&{first})[k];")
    return [f"{vector}.lane[{place}]" for place in range(node.width)]


def vector_store(out: Writer, frame: Frame, node: Node, first: str, values: Sequence[str]) -> None:
    """Write a store to the elements from `first` on."""
    buffer, vector = frame.buffers[node.name], out.name("t")
    ctype = f"vy_{buffer.word}x{node.width}"
    words = ", ".join(to_word(value, buffer.declared.dtype) for value in values)
    out.line(f"const {ctype} {vector} = {{{{{words}}}}};")
    whole = frame.dialect.vector_store.format(a=vector, p=f"(({buffer.pointer(ctype)})&{first})")
    _transfer(out, frame, node, first, whole, f"(&{first})[k] = {vector}.lane[k];")


def _transfer(out: Writer, frame: Frame, node: Node, first: str, whole: str, each: str) -> None:
    if node.mode == ALIGNED:
        out.line(whole)
        return
    buffer: Buffer = frame.buffers[node.name]
    with out.block(f"if ((u64)&{first} % {node.width * buffer.word.itemsize} == 0)"):
        out.line(whole)
    with out.block("else"):
        out.line(frame.dialect.unroll)
        out.line(f"for (int k = 0; k < {node.width}; ++k) {each}")
