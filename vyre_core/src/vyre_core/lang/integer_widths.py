"""Chooses a type for each plain integer. docs/types.md states the rule.

An integer takes the type that it meets. It gets another only where that one would show a value
that Python would not: a negative one as unsigned, say, or `n * n` cut to 32 bits on its way to
a float.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from vyre_core.ir.operators import COLLECTIVES
from vyre_core.ir.types import DataType
from vyre_core.lang import intervals, mismatches
from vyre_core.lang.flow import COUNTED, Flow, produced, reached
from vyre_core.lang.integer_bounds import Bounds, repeated_products
from vyre_core.lang.intervals import Interval, union
from vyre_core.lang.values import Term

_I32, _U32, _I64, _U64 = DataType.I32, DataType.U32, DataType.I64, DataType.U64

MODULAR = frozenset(
    {"set", "add", "sub", "mul", "neg", "shl", "bitand", "bitor", "bitxor", "bitnot"}
    | {"select", "pick"}
)
"""The steps whose result has the right low bits if their operands have."""

# `n - 1` is not worth 64 bits for the sake of an `n` that is within this of its type's limit.
_MARGIN = 1 << 16


class IntegerWidths:
    """The `types` of a kernel's plain integers, and of the operands of each test of some.

    The choice rests on sets of terms, each closed along the flow of values:

    - observed: more than the low bits of the value are looked at, later on;
    - indexed: the value goes into an index;
    - unbounded: literals alone do not bound it, as it comes from a parameter or grows in a loop;
    - from data: it comes from `int(x)` of a typed integer, which may have any of its values;
    - wide: it comes from data of 32 bits or more, or from a constant that needs 64;
    - exact: it is wide, or comes from a product of a parameter that nothing cuts to a type.
    """

    def __init__(self, flow: Flow, index: DataType) -> None:
        self._flow = flow
        self._terms = [term for term in flow.sources if _is_integer(term, flow)]
        self._counters = {produced(step) for step in flow.steps if step.op == "range"}
        self._survey_meetings(index)
        self._observed = reached(self._observations(), flow.sources)
        self._indexed = reached(flow.indices, flow.sources)
        self.types = {term: self._leaf_type(term) for term in self._terms if _is_leaf(term)}
        self._find_bounds()
        self._refuse_overflow()
        for term in sorted(self._terms, key=lambda term: term.op != "literal"):
            if term not in self.types and (term.op == "literal" or self._is_modular(term)):
                self.types[term] = self._chosen(term)
        for term in self._terms:
            if term not in self.types:
                self.types[term] = self._for_operands(term)

    def values(self, term: Term) -> Interval:
        """What a term can be, in the type that it has been given."""
        if term.op == "literal":
            return self._bounds[term]
        if term.type.known:
            return Interval(*term.type.known.bounds)
        return self._bounds[term].within(self.types[term])

    def is_never_in(self, term: Term, dtype: DataType) -> bool:
        """Whether the type holds no value that Python could give a term."""
        return self._bounds[term].misses(dtype)

    def may_be_cut_to(self, term: Term, dtype: DataType) -> bool:
        """Whether the term has no size of its own, and so takes a type that it may not fit."""
        if term not in self._unbounded or term in self._wide or dtype.bits < 32:
            return False
        return dtype.is_signed or self.values(term).low >= 0

    def common(self, terms: Sequence[Term], preferred: Iterable[DataType] = ()) -> DataType | None:
        """A type that holds all the terms' values, if there is one."""
        held = union(*map(self.values, terms))
        own = [term.type.known or self.types[term] for term in terms if term.op != "literal"]
        return _holding(held, *sorted(own, key=_by_width), *preferred)

    def _survey_meetings(self, index: DataType) -> None:
        """Find the types that each term's value goes on to meet, and each group's usual type."""
        flow, groups = self._flow, self._flow.groups
        # A group of nothing but literals, as in `1 << n`, adapts as freely as one literal does.
        named = {groups[term] for term in self._terms if term.name or term.op == "cast"}
        met: defaultdict[Term, set[DataType]] = defaultdict(set)
        wants: list[tuple[Term, DataType]] = []
        self._narrow: defaultdict[Term, set[DataType]] = defaultdict(set)
        for conversion in flow.conversions():
            (term,), dtype = conversion.args, conversion.type.final
            if term.type.plain is not int or not dtype.is_integer:
                continue
            is_named, is_cast = groups[term] in named, conversion.op == "cast"
            if dtype.bits >= 32 or not (is_named or is_cast):
                wants.append((term, dtype))
                if not (is_named and is_cast):
                    met[groups[term]].add(dtype)
            elif not is_cast:
                self._narrow[term].add(dtype)
        self._met = {group: min(types, key=_by_width) for group, types in met.items()}
        wants += [(term, index if index.is_signed else self._usual(term)) for term in flow.indices]
        wants += [(term, self._usual(term)) for term in self._sized()]
        self._wants = flow.upstream(wants)

    def _usual(self, term: Term) -> DataType:
        return self._met.get(self._flow.groups[term], _I32)

    def _wanted(self, term: Term) -> DataType | None:
        """The widest type that the term's value meets."""
        if not self._wants[term]:
            return None
        bits = max(dtype.bits for dtype in self._wants[term])
        usual = self._met.get(self._flow.groups[term])
        if usual and usual.bits == bits:
            return usual
        return min((dtype for dtype in self._wants[term] if dtype.bits == bits), key=_by_width)

    def _sized(self) -> Iterator[Term]:
        """Counts, and the operands of such as `popcount`, which take their group's usual type."""
        counts = (step.args[1] for step in self._flow.steps if step.op in COUNTED)
        yield from (count for count in counts if count.type.plain)
        for term in filter(_is_leaf, self._terms):
            yield from self._flow.sources[term]

    def _observations(self) -> Iterator[Term]:
        """The terms of which more than the low bits is looked at."""
        yield from self._flow.shown
        for step in self._flow.steps:
            if step.op == "pick" and step.args[0].type.plain:
                yield step.args[0]  # A negative index counts from a tuple's end.
            if step.op in MODULAR or step.op in ("meet", "fit", "load"):
                continue
            if step.op == "cast" and produced(step).type.final.is_integer:
                continue
            for arg in step.args[:1] if step.op in COUNTED else step.args:
                if (term := arg.args[0] if arg.op == "meet" else arg).type.plain is int:
                    yield term

    def _leaf_type(self, term: Term) -> DataType:
        if term.op == "scalar":
            # The launch checks that the argument fits, so it then fits all that it meets.
            return min(self._wants[term] | self._narrow[term], key=_by_width, default=None) or (
                self._usual(term)
            )
        if term.op != "cast":
            return (term.op in COLLECTIVES and self._wanted(term)) or self._usual(term)
        source = term.args[0].type.final
        if source.is_float:
            return _I32 if self._wants[term] == {_I32} else _I64
        return _holding(_own_values(source), _I32, _I64) or _U64

    def _find_bounds(self) -> None:
        """Bound every term. A variable that may grow for ever is held to the type that it takes."""
        flow = self._flow
        given = {term: _own_values(_source(term) or dtype) for term, dtype in self.types.items()}
        for term in self._terms:
            wanted = self._wanted(term) if term.op == "bitnot" else None
            if wanted and not wanted.is_signed and not self._usual(term).is_signed:
                # `~mask` beside an unsigned value stands for its bits, not for a negative number.
                self.types[term], given[term] = wanted, _own_values(wanted)
        self._bounds = bounds = Bounds(flow, given)
        endless = [term for term in self._terms if not bounds[term].is_finite]
        self._unbounded = reached([*given, *endless], flow.readers)
        converted = [term for term in given if _source(term)]
        self._from_data = reached(converted, flow.readers)
        large = [term for term in converted if given[term].size >= 1 << 16]
        large += [
            term
            for term in self._terms
            if term not in self._unbounded and not _holding(bounds[term], among=(_I32, _U32))
        ]
        self._wide = reached(large, flow.readers)
        # Cut to 32 bits, an index that lies outside its array could come to lie inside it.
        longest = [term for term in converted if given[term].size > 1 << 32]
        self._observed |= self._indexed & reached(longest, flow.readers)
        growing = [term for term in endless if term.mutable]
        parameters = reached([term for term in given if term.op == "scalar"], flow.readers)
        products = reached([term for term in parameters if term.op == "mul"], flow.readers)
        self._exact = self._wide | products - reached([*growing, *self._cut()], flow.sources)
        for term in growing:
            if self._counts_by_ones(term) or self._wants[term]:
                self.types[term] = self._for_growing(term)
                given[term] = bounds[term].within(self.types[term])
        if growing:
            self._bounds = Bounds(flow, given)

    def _cut(self) -> Iterator[Term]:
        """The terms that go into an index, or into typed arithmetic, as in `i // (n * n)`."""
        yield from self._flow.indices
        for step in self._flow.steps:
            if produced(step).type.known is not DataType.BOOL:
                met = (arg.args[0] for arg in step.args if arg.op == "meet")
                yield from (term for term in met if term.type.plain is int)

    def _refuse_overflow(self) -> None:
        """Refuse what is known to be too large for the only type that it could be given."""
        for term in self._terms:
            is_cut = _is_leaf(term) and self.types[term].bits < 64
            if is_cut and any(self._loses(term, each) for each in self._flow.sources[term]):
                raise term.site.refusal(
                    f"vy.{term.op} depends on a width, and this integer may not fit 32 bits.",
                    "give it a type, as in vy.u64(x) or vy.i64(x).",
                )
        for statement, factor, times in repeated_products(self._flow):
            variable = produced(statement)
            has_no_type = variable in self._observed and not self._wants[variable]
            bits = times * math.log2(max(self._bounds[factor].size, 1))
            if has_no_type and factor not in self._unbounded and bits >= 63:
                raise statement.site.refusal(*mismatches.past_64_bits())

    def _loses(self, term: Term, operand: Term) -> bool:
        return operand in self._wide and not self._bounds[operand].fits(self.types[term])

    def _counts_by_ones(self, variable: Term) -> bool:
        """Whether it starts well within 32 bits, and would take a billion steps to leave them."""

        def is_small(value: Term) -> bool:
            steps = [self._bounds[arg] for arg in value.args if arg is not variable]
            if value.op in ("add", "sub") and len(steps) == 1:
                return bool(steps[0].low >= -1 and steps[0].high <= 1)
            if value in self._unbounded and value not in self._from_data:
                return self._nearly(value, self._bounds[value]).fits(_I32)
            return self._bounds[value].size <= 1 << 30

        return all(map(is_small, self._flow.sources[variable]))

    def _nearly(self, term: Term, held: Interval) -> Interval:
        """The values, less those that only a parameter or a counter at its limit would give."""
        if term in self._from_data:
            return held
        return Interval(
            held.low + _MARGIN if held.low < -_MARGIN else held.low, held.high - _MARGIN
        )

    def _for_growing(self, variable: Term) -> DataType:
        dtype = self._wanted(variable) or self._usual(variable)
        if variable not in self._observed:
            return dtype
        if dtype.is_signed or self._bounds[variable].low >= 0:
            return _at_64_bits(dtype) if variable in self._wide else dtype
        return _I32 if dtype is _U32 and self._counts_by_ones(variable) else _I64

    def _is_modular(self, term: Term) -> bool:
        return term.op in MODULAR or (term.op == "var" and term not in self._counters)

    def _chosen(self, term: Term) -> DataType:
        """The type of a literal, or of a step that is right in any type that holds its result."""
        usual, wanted, held = self._usual(term), self._wanted(term), self._bounds[term]
        is_observed = term in self._observed or term.op == "literal"
        if is_observed:
            literals = [each for each in self._flow.sources[term] if each.op == "literal"]
            held = union(held, *(self._bounds[each] for each in literals))
        if held.fits(usual):
            return usual
        if term not in self._unbounded and (is_observed or term in self._indexed):
            if dtype := _holding(held, *filter(None, [wanted])):
                return dtype
            if term.op == "literal":
                return _I64  # It is refused if it is used as it is.
            raise term.site.refusal(*mismatches.past_64_bits())
        if not is_observed:
            return wanted or usual
        if wanted and (wanted.is_signed or held.low >= 0):
            return _at_64_bits(wanted) if term in self._exact else wanted
        if (wanted or usual).bits == 64:
            return _I64 if held.low < 0 else usual
        return _holding(self._nearly(term, held), among=(usual, _I32)) or _I64

    def _for_operands(self, term: Term) -> DataType:
        """The type of a step that is right only in one that holds its operands."""
        sources = self._flow.sources[term]
        if term in self._counters:
            start, stop, step = sources
            if step.op == "literal":
                sources = [start, stop]
                is_fixed = start.op == stop.op == "literal" and step.number != 1
                if is_fixed and (dtype := _holding(self._bounds[term], self._usual(term))):
                    return dtype
        if dtype := self.common(sources, [self._usual(term)]):
            return dtype
        raise term.site.refusal(
            "No integer type holds all that these operands can be.",
            "give them one type, as in vy.i64(x) or vy.u64(x).",
        )


def _is_integer(term: Term, flow: Flow) -> bool:
    return (term.type.plain or flow.sources[term][0].type.plain) is int


def _is_leaf(term: Term) -> bool:
    """Whether its value depends on its type, or on nothing that is plain."""
    computed = term.op in intervals.OPERATORS or term.op in ("var", "literal")
    return term.type.plain is int and not computed


def _source(term: Term) -> DataType | None:
    """The integer type that `int(x)` was given."""
    source = term.args[0].type.final if term.op == "cast" else None
    return None if source is None or source.is_float else source


def _own_values(dtype: DataType) -> Interval:
    return Interval(0, 1) if dtype is DataType.BOOL else Interval(*dtype.bounds)


def _by_width(dtype: DataType) -> tuple[int, bool]:
    return dtype.bits, not dtype.is_signed


def _at_64_bits(dtype: DataType) -> DataType:
    return dtype if dtype.bits == 64 else _I64


def _holding(
    held: Interval, *preferred: DataType, among: Sequence[DataType] = (_I32, _U32, _I64, _U64)
) -> DataType | None:
    return next((dtype for dtype in (*preferred, *among) if held.fits(dtype)), None)
