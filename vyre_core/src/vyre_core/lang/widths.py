"""Gives every plain number a type, once the whole kernel has been read, and adds the casts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from vyre_core.ir.operators import ALL_OPERATORS
from vyre_core.ir.types import DataType
from vyre_core.lang.float_range import refuse_lost_constants
from vyre_core.lang.flow import CONVERSIONS, Flow, Step, operands, produced, reached
from vyre_core.lang.integer_widths import MODULAR, IntegerWidths
from vyre_core.lang.values import Term, Type

_F32, _F64 = DataType.F32, DataType.F64


def settle(flow: Flow, index: DataType) -> None:
    """Change the terms and statements of `flow`, so that they have only the IR's types."""
    integers = IntegerWidths(flow, index)
    types = _float_widths(flow) | integers.types
    refuse_lost_constants(flow, types)
    # All are worked out before any changes, since the steps share their terms.
    arguments = [_arguments(step, types, integers) for step in flow.steps]
    for step, args in zip(flow.steps, arguments, strict=True):
        step.args = args
        if step.op in CONVERSIONS:
            step.op = "cast"
    for term, dtype in types.items():
        if term.type.plain:
            term.type = replace(term.type, known=dtype)


def _float_widths(flow: Flow) -> dict[Term, DataType]:
    """The widest type that each float's value meets; else that its group meets; else f64."""
    meetings = [
        (conversion.args[0], conversion.type.known)
        for conversion in flow.conversions()
        if conversion.args[0].type.plain is float and conversion.type.known in (_F32, _F64)
    ]
    wants = flow.upstream(meetings)
    singles = {flow.groups[term] for term, dtype in meetings if dtype is _F32}
    singles -= {flow.groups[term] for term, dtype in meetings if dtype is _F64}
    widths = {
        term: _F32 if wants[term] == {_F32} or group in singles else _F64
        for term, group in flow.groups.items()
    }
    return widths | dict.fromkeys(_truncated(flow), _F64)


def _truncated(flow: Flow) -> set[Term]:
    """The arithmetic on parameters alone that becomes an integer, as in `int(end / dt)`.

    In f32, its last bit could change the integer by one.
    """
    floats = [term for term in flow.sources if term.type.plain is float]
    given = reached([term for term in floats if term.op == "scalar"], flow.readers)
    converted = [term for term in floats if term.op == "cast" and term.args[0].op != "scalar"]
    given -= reached([*converted, *(term for term in floats if term.mutable)], flow.readers)
    cut = [each.args[0] for each in flow.conversions() if each.type.final.is_integer]
    return reached(given.intersection(cut), flow.sources)


def _arguments(
    step: Step, types: Mapping[Term, DataType], integers: IntegerWidths
) -> tuple[Term, ...]:
    """A step's arguments, each of the type that the step needs."""
    result, alike = produced(step), operands(step)
    if step.op in CONVERSIONS:
        return (_operand_of_conversion(result, types, integers),)
    if result in types:
        dtype = types[result]
    elif step.op in MODULAR or not (misfit := _misfit(step, integers)):
        _refuse_early_wrap(step, integers)
        return step.args
    else:
        alike = tuple([arg.args[0] if arg.op == "meet" else arg for arg in alike])
        dtype = _for_misfit(step, misfit, integers.common(alike))
    first = 1 if step.op in ("select", "pick") else 0
    converted = [_converted(term, types.get(term) or term.type.final, dtype) for term in alike]
    return (*step.args[:first], *converted, *step.args[first + len(alike) :])


def _converted(term: Term, source: DataType, target: DataType) -> Term:
    if term.op == "literal":
        return replace(term, type=Type(target))
    return term if source is target else Term("cast", Type(target), term.site, (term,))


def _operand_of_conversion(
    conversion: Term, types: Mapping[Term, DataType], integers: IntegerWidths
) -> Term:
    (term,), target = conversion.args, conversion.type.known or types[conversion]
    if term.op == "literal" and term.type.plain is float and target.is_float:
        return _converted(term, target, target)
    if conversion.op == "fit" and term.type.plain is int and term.op != "literal":
        if integers.is_never_in(term, target):
            raise conversion.site.refusal(
                f"This integer does not fit {target}, which is needed here.",
                f"give what receives it a type that holds it; or, to wrap, write {target!r}(x).",
            )
        _check_narrow(conversion, integers)
    return term


def _misfit(step: Step, integers: IntegerWidths) -> Term | None:
    """The operand that is a plain integer, and may not fit the type that it has met."""
    for arg in operands(step):
        if arg.op == "meet" and arg.args[0].type.plain is int:
            (term,), dtype = arg.args, arg.type.final
            if not integers.values(term).fits(dtype) and (
                _is_comparison(step) or not integers.may_be_cut_to(term, dtype)
            ):
                return arg
    return None


def _for_misfit(step: Step, misfit: Term, common: DataType | None) -> DataType:
    """A comparison is made in a type that holds both sides. Anything else is refused."""
    if common and _is_comparison(step):
        return common
    raise step.site.refusal(
        f"A plain int meets {misfit.type} here, and may have a value that {misfit.type} lacks.",
        f"convert the {misfit.type}, as in vy.i64(x); or, if the int always fits, "
        f"convert that, as in {misfit.type.final!r}(x).",
    )


def _is_comparison(step: Step) -> bool:
    return step.op in ALL_OPERATORS and ALL_OPERATORS[step.op].result is DataType.BOOL


def _refuse_early_wrap(step: Step, integers: IntegerWidths) -> None:
    for arg in step.args:
        if arg.op == "meet" and arg.args[0].type.plain is int:
            _check_narrow(arg, integers)


def _check_narrow(conversion: Term, integers: IntegerWidths) -> None:
    (term,), dtype = conversion.args, conversion.type.final
    if dtype.bits < 32 and not integers.values(term).fits(dtype):
        fix = f"compute in a wider type, as in int(x) for the {dtype}"
        if conversion.op == "fit":
            fix = "clamp it, as in min(max(x, {}), {})".format(*dtype.bounds)
        raise conversion.site.refusal(
            f"A plain int meets {dtype}, and would wrap early.",
            f"{fix}; or, to wrap, convert the int, as in {dtype!r}(x).",
        )
