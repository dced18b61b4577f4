"""Each operator in C, spelled so that no input meets undefined behaviour.

Operands are always plain names, so a template may repeat them. In templates T is the operands'
type, U its unsigned twin, and W an unsigned type of w bits that C will not promote to `int`.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre_core.ir.types import DataType

_ANY = {
    "eq": "{a} == {b}",
    "ne": "{a} != {b}",
    "lt": "{a} < {b}",
    "le": "{a} <= {b}",
    "gt": "{a} > {b}",
    "ge": "{a} >= {b}",
    "and_": "{a} & {b}",
    "or_": "{a} | {b}",
    "not_": "!{a}",
    "select": "{a} ? {b} : {c}",
    "subgroup_ballot": "vy_ballot({a})",
}

_BITS = "({W})({U}){a}"
_COUNT = "((u32){b} & {top})"
_REST = "((0u - (u32){b}) & {top})"

_UNSIGNED = {
    "add": "({W}){a} + ({W}){b}",
    "sub": "({W}){a} - ({W}){b}",
    "mul": "({W}){a} * ({W}){b}",
    "neg": "0u - ({W}){a}",
    "abs": "{a}",
    "div": "{b} == 0 ? ~({W})0 : {a} / {b}",
    "rem": "{b} == 0 ? 0 : {a} % {b}",
    "mulhi": "(u64){a} * (u64){b} >> {bits}",
    "min": "{a} < {b} ? {a} : {b}",
    "max": "{a} > {b} ? {a} : {b}",
    "shl": f"({{W}}){{a}} << {_COUNT}",
    "shr": f"{{a}} >> {_COUNT}",
    "rotl": f"{_BITS} << {_COUNT} | {_BITS} >> {_REST}",
    "rotr": f"{_BITS} >> {_COUNT} | {_BITS} << {_REST}",
    "bitand": "{a} & {b}",
    "bitor": "{a} | {b}",
    "bitxor": "{a} ^ {b}",
    "bitnot": "~{a}",
    "reverse_bits": f"vy_reverse{{w}}({_BITS}) >> {{spare}}",
    "popcount": f"vy_popcount{{w}}({_BITS})",
    "clz": f"vy_clz{{w}}({_BITS}) - {{spare}}",
    "ctz": "vy_popcount{w}(({U})(~({W}){a} & (({W}){a} - 1)))",
}

_SIGNED = _UNSIGNED | {
    "abs": "{a} < 0 ? 0u - ({W}){a} : ({W}){a}",
    "div": "{b} == 0 ? 0 : {b} == -1 ? 0u - ({W}){a} : ({W})({a} / {b})",
    "rem": "{b} == 0 || {b} == -1 ? 0 : {a} % {b}",
    "mulhi": "(i64){a} * (i64){b} >> {bits}",
}

_FLOAT = {
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "neg": "-{a}",
    **{op: f"vy_{op}{{w}}({{a}})" for op in ("abs", "sqrt", "floor", "ceil", "trunc", "round")},
    "min": "vy_min{w}({a}, {b})",
    "max": "vy_max{w}({a}, {b})",
    "fma": "vy_fma{w}({a}, {b}, {c})",
    "copysign": "vy_real{w}(vy_word{w}({a}) << 1 >> 1 | vy_canonical{w}({b}) >> {top} << {top})",
    "is_nan": "{a} != {a}",
    "is_inf": "vy_abs{w}({a}) == vy_real{w}({infinity})",
    "is_finite": "vy_abs{w}({a}) < vy_real{w}({infinity})",
}

_ONE_TYPE = {
    ("mulhi", DataType.U64): "vy_mulhi64({a}, {b})",
    ("mulhi", DataType.I64): (
        "vy_mulhi64({a}, {b}) - ({a} < 0 ? (u64){b} : 0) - ({b} < 0 ? (u64){a} : 0)"
    ),
}


def operation(op: str, dtype: DataType, operands: Sequence[str]) -> str:
    """The C expression for an operator on operands of `dtype`."""
    table = _FLOAT if dtype.is_float else _SIGNED if dtype.is_signed else _UNSIGNED
    wide = max(dtype.bits, 32)
    text = (_ANY.get(op) or _ONE_TYPE.get((op, dtype)) or table[op]).format(
        **dict(zip("abc", operands, strict=False)),
        T=dtype,
        U=dtype.unsigned,
        W=f"u{wide}",
        w=wide,
        bits=dtype.bits,
        top=dtype.bits - 1,
        spare=wide - dtype.bits,
        infinity=f"{dtype.to_bits(float('inf')):#x}u" if dtype.is_float else "",
    )
    return text if op in _ANY or dtype.is_float else _integer(text, dtype)


def _integer(value: str, dtype: DataType) -> str:
    return f"({dtype})({value})" if dtype.bits >= 32 else f"({dtype})vy_before_narrowing({value})"


def literal(bits: int, dtype: DataType) -> str:
    """A constant. Floats go by their bits, which no compiler can misread."""
    if dtype.is_float:
        return f"vy_real{dtype.bits}({bits:#x}u) /* {dtype.from_bits(bits)} */"
    return f"({dtype}){bits if bits < 4096 else hex(bits)}u"


def cast(value: str, source: DataType, target: DataType) -> str:
    """A conversion of the value."""
    if target is DataType.BOOL:
        return f"{value} != 0"
    if target.is_float:
        return f"({target}){value}"
    if not source.is_float:
        return _integer(value, target)
    low, high = target.bounds
    # Both thresholds are 0 or powers of two, so the float type holds them exactly.
    floor, ceiling = (literal(source.to_bits(bound), source) for bound in (low, high + 1))
    least, most = (literal(target.to_bits(bound), target) for bound in (low, high))
    truncated = f"({target if target.bits >= 32 else DataType.I32}){value}"
    clamped = f"{value} <= {floor} ? {least} : {value} >= {ceiling} ? {most} : {truncated}"
    return _integer(f"{value} != {value} ? 0 : {clamped}", target)


def to_word(value: str, dtype: DataType) -> str:
    """The bits that a buffer holds for a value."""
    return f"vy_canonical{dtype.bits}({value})" if dtype.is_float else f"({dtype.unsigned}){value}"


def any_word(value: str, dtype: DataType) -> str:
    """Bits that are only read back as the value, and so may be those of any NaN."""
    return f"vy_word{dtype.bits}({value})" if dtype.is_float else to_word(value, dtype)


def from_word(word: str, dtype: DataType) -> str:
    """The value of bits from a buffer."""
    return f"vy_real{dtype.bits}({word})" if dtype.is_float else f"({dtype})({word})"
