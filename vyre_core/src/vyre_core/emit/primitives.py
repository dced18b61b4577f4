"""The small functions that generated code calls as `vy_<name>`, and a dialect may replace."""

from __future__ import annotations

import re
from typing import NamedTuple

from vyre_core.emit.dialect import Dialect


class _Primitive(NamedTuple):
    result: str
    parameters: str
    body: str


def _for_width(bits: int) -> dict[str, _Primitive]:
    word, real = f"u{bits}", f"f{bits}"
    builtin, libm = ("", "f") if bits == 32 else ("ll", "")
    nan = "0x7FC00000u" if bits == 32 else "0x7FF8000000000000u"
    one, two = f"{real} a", f"{real} a, {real} b"
    pun = f"union {{ {word} word; {real} real; }} both;"
    # Equal operands differ at most in the sign of zero, which their bits settle.
    extreme = (
        f"return a != a || b != b ? a + b : a == b ? "
        f"vy_real{bits}(vy_word{bits}(a) {{}} vy_word{bits}(b)) : a {{}} b ? a : b;"
    )
    reverse = f"{word} r = 0; for (int k = 0; k < {bits}; ++k) r = r << 1 | (a >> k & 1); return r;"
    table = {
        "word": _Primitive(word, one, f"{pun} both.real = a; return both.word;"),
        "real": _Primitive(real, f"{word} a", f"{pun} both.word = a; return both.real;"),
        "canonical": _Primitive(word, one, f"return a != a ? {nan} : vy_word{bits}(a);"),
        "clz": _Primitive("u32", f"{word} a", f"return a ? __builtin_clz{builtin}(a) : {bits};"),
        "popcount": _Primitive("u32", f"{word} a", f"return __builtin_popcount{builtin}(a);"),
        "reverse": _Primitive(word, f"{word} a", reverse),
        "abs": _Primitive(real, one, f"return fabs{libm}(a);"),
        "sqrt": _Primitive(real, one, f"return sqrt{libm}(a);"),
        "floor": _Primitive(real, one, f"return floor{libm}(a);"),
        "ceil": _Primitive(real, one, f"return ceil{libm}(a);"),
        "trunc": _Primitive(real, one, f"return trunc{libm}(a);"),
        "round": _Primitive(real, one, f"return rint{libm}(a);"),
        "fma": _Primitive(real, f"{two}, {real} c", f"return fma{libm}(a, b, c);"),
        "min": _Primitive(real, two, extreme.format("|", "<")),
        "max": _Primitive(real, two, extreme.format("&", ">")),
        "shuffle": _Primitive(word, f"{word} a, u32 lane", "return a;"),
    }
    return {f"{name}{bits}": primitive for name, primitive in table.items()}


_HALF = "union { u16 word; _Float16 real; } both;"

# Each calls only those above it.
_PRIMITIVES = {
    **_for_width(32),
    **_for_width(64),
    "mulhi64": _Primitive("u64", "u64 a, u64 b", "return (unsigned __int128)a * b >> 64;"),
    # Every 8- and 16-bit result passes through this as 32 bits.
    "before_narrowing": _Primitive("u32", "u32 a", "return a;"),
    "from_f16": _Primitive("f32", "u16 a", f"{_HALF} both.word = a; return both.real;"),
    "to_f16": _Primitive(
        "u16", "f32 a", f"{_HALF} both.real = a; return a != a ? 0x7E00 : both.word;"
    ),
    "ballot": _Primitive("u64", "bool a", "return a;"),
}


def definitions(code: str, dialect: Dialect) -> list[str]:
    """The primitives that `code` needs, and no others: a device may lack f64."""
    needed, lines = _called(code), []
    for name, (result, parameters, body) in reversed(_PRIMITIVES.items()):
        if name in needed:
            body = dialect.primitives.get(name, body)
            needed |= _called(body)
            lines.append(f"{dialect.function} {result} vy_{name}({parameters}) {{ {body} }}")
    return lines[::-1]


def _called(code: str) -> set[str]:
    return set(re.findall(r"\bvy_(\w+)\(", code))
