"""Each operator in LLVM, spelled so that no input gives poison or undefined behaviour."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from vyre_core import DataType
from vyre_cpu.printer.function import Function, Value, type_of, word_of

_FALSE = Value("i1", "false")

_INTEGER_INSTRUCTIONS = {
    **{op: op for op in ("add", "sub", "mul")},
    **{f"bit{op}": op for op in ("and", "or", "xor")},
    "and_": "and",
    "or_": "or",
    "eq": "icmp eq",
    "ne": "icmp ne",
}
_FLOAT_INSTRUCTIONS = {
    **{op: f"f{op}" for op in ("add", "sub", "mul", "div")},
    **{op: f"fcmp o{op}" for op in ("eq", "lt", "le", "gt", "ge")},
    "ne": "fcmp une",
}
_FLOAT_INTRINSICS = {
    **{op: op for op in ("sqrt", "fma", "floor", "ceil", "trunc")},
    "abs": "fabs",
    "round": "rint",
    "min": "minimum",
    "max": "maximum",
}


def constant(number: float, dtype: DataType) -> Value:
    """A number that the type holds exactly. LLVM spells every float by the bits of a double."""
    if dtype.is_float:
        return Value(type_of(dtype), f"0x{struct.pack('>d', number).hex()}")
    return Value(type_of(dtype), str(int(number)))


def operation(out: Function, op: str, dtype: DataType, operands: Sequence[Value]) -> Value:
    """An operator whose operands are of `dtype`, but for a condition or a count."""
    if op == "select":
        return out.select(*operands)
    if op == "from_f16":
        return out.convert("fpext", out.convert("bitcast", operands[0], "half"), "float")
    if op == "to_f16":
        bits = out.convert("bitcast", out.convert("fptrunc", operands[0], "half"), "i16")
        is_nan = out.binary("fcmp uno", operands[0], operands[0])
        return out.select(is_nan, constant(0x7E00, DataType.U16), bits)
    if op.startswith("subgroup"):  # A subgroup is one lane.
        return out.convert("zext", operands[0], "i64") if "ballot" in op else operands[0]
    return (_on_floats if dtype.is_float else _on_integers)(out, op, dtype, operands)


def _on_floats(out: Function, op: str, dtype: DataType, operands: Sequence[Value]) -> Value:
    a, b = operands[0], operands[-1]
    match op:
        case "neg":
            return out.value(a.type, f"fneg {a}")
        case "copysign":
            return out.intrinsic(op, a, from_word(out, to_word(out, b, dtype), dtype))
        case "is_nan":
            return out.binary("fcmp uno", a, a)
        case "is_inf" | "is_finite":
            test = "fcmp oeq" if op == "is_inf" else "fcmp olt"
            return out.binary(test, out.intrinsic("fabs", a), constant(math.inf, dtype))
    if op in _FLOAT_INTRINSICS:
        return out.intrinsic(_FLOAT_INTRINSICS[op], *operands)
    return out.binary(_FLOAT_INSTRUCTIONS[op], a, b)


def _on_integers(out: Function, op: str, dtype: DataType, operands: Sequence[Value]) -> Value:
    a, b, sign = operands[0], operands[-1], "s" if dtype.is_signed else "u"
    match op:
        case "lt" | "le" | "gt" | "ge":
            return out.binary(f"icmp {sign}{op}", a, b)
        case "min" | "max":
            return out.intrinsic(sign + op, a, b)
        case "neg":
            return out.binary("sub", constant(0, dtype), a)
        case "abs":
            return out.intrinsic("abs", a, _FALSE) if dtype.is_signed else a
        case "not_" | "bitnot":
            return out.binary("xor", a, -1)
        case "div" | "rem":
            return _divided(out, op, dtype, a, b)
        case "mulhi":
            a, b = (_resized(out, each, f"i{2 * dtype.bits}", dtype) for each in (a, b))
            upper = out.binary("lshr", out.binary("mul", a, b), dtype.bits)
            return out.convert("trunc", upper, type_of(dtype))
        case "shl" | "shr":
            count = out.binary("and", _resized(out, b, a.type, dtype.unsigned), dtype.bits - 1)
            return out.binary(op if op == "shl" else "ashr" if sign == "s" else "lshr", a, count)
        case "rotl" | "rotr":
            return out.intrinsic(f"fsh{op[-1]}", a, a, _resized(out, b, a.type, dtype.unsigned))
        case "reverse_bits" | "popcount":
            return out.intrinsic("ctpop" if op == "popcount" else "bitreverse", a)
        case "clz" | "ctz":
            return out.intrinsic("ctlz" if op == "clz" else "cttz", a, _FALSE)
    return out.binary(_INTEGER_INSTRUCTIONS[op], a, b)


def _divided(out: Function, op: str, dtype: DataType, a: Value, b: Value) -> Value:
    """A divisor of 0, or of -1, would trap. Those divide by 1, and their results are mended."""
    is_zero = out.binary("icmp eq", b, 0)
    in_floats = out.is_in_vectors and dtype.bits <= 32 and b.name.startswith("%")
    if not dtype.is_signed:
        result = _by_safe_divisor(out, op, dtype, a, out.select(is_zero, 1, b), in_floats)
        return result if op == "rem" else out.select(is_zero, -1, result)
    is_trap = out.binary("or", is_zero, out.binary("icmp eq", b, -1))
    result = _by_safe_divisor(out, op, dtype, a, out.select(is_trap, 1, b), in_floats)
    return result if op == "rem" else out.select(is_trap, out.binary("mul", a, b), result)


def _by_safe_divisor(
    out: Function, op: str, dtype: DataType, a: Value, b: Value, in_floats: bool
) -> Value:
    """Processors have no vector division of integers. In doubles, one of 32 bits is exact."""
    sign = "s" if dtype.is_signed else "u"
    if not in_floats:
        return out.binary(sign + op, a, b)
    ratio = out.binary("fdiv", *(out.convert(f"{sign}itofp", each, "double") for each in (a, b)))
    quotient = out.convert(f"fpto{sign}i", ratio, a.type)
    return quotient if op == "div" else out.binary("sub", a, out.binary("mul", quotient, b))


def _resized(out: Function, a: Value, type: str, source: DataType) -> Value:
    is_narrower = int(type[1:]) < int(a.type[1:])
    return out.convert("trunc" if is_narrower else "sext" if source.is_signed else "zext", a, type)


def cast(out: Function, a: Value, source: DataType, target: DataType) -> Value:
    """A conversion of the value."""
    type = type_of(target)
    if target is DataType.BOOL:
        return operation(out, "ne", source, (a, constant(0, source)))
    if not source.is_float and not target.is_float:
        return _resized(out, a, type, source)
    if not source.is_float:
        return out.convert("sitofp" if source.is_signed else "uitofp", a, type)
    if target.is_float:
        return out.convert("fpext" if target.bits == 64 else "fptrunc", a, type)
    # LLVM's saturating conversion means the same, but is not vectorised on every processor.
    # Both thresholds are 0 or powers of two, so the float type holds them exactly.
    low, high = target.bounds
    result = out.convert("fptosi" if target.is_signed else "fptoui", a, type)
    result = out.select(out.binary("fcmp ole", a, constant(low, source)), low, result)
    result = out.select(out.binary("fcmp oge", a, constant(high + 1, source)), high, result)
    return out.select(out.binary("fcmp uno", a, a), 0, result)


def to_word(out: Function, a: Value, dtype: DataType) -> Value:
    """The bits that a buffer holds for a value. Every NaN has the same."""
    if not dtype.is_float:
        return out.convert("zext", a, word_of(dtype))
    bits = out.convert("bitcast", a, word_of(dtype))
    return out.select(out.binary("fcmp uno", a, a), dtype.to_bits(math.nan), bits)


def from_word(out: Function, word: Value, dtype: DataType) -> Value:
    """The value of bits from a buffer."""
    if dtype is DataType.BOOL:
        return out.binary("icmp ne", word, 0)
    return out.convert("bitcast", word, type_of(dtype))
