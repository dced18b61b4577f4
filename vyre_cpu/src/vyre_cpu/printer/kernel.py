"""A whole kernel: the function that one thread runs, and the entry that loops over threads."""

from __future__ import annotations

from vyre_core import Program, Unsupported
from vyre_cpu.printer.body import Body
from vyre_cpu.printer.function import Function, Value, word_of
from vyre_cpu.printer.operators import from_word

ENTRY = "kernel"
# Each of the pool's threads has this much memory for workgroup and local arrays. The caller's
# thread runs kernels too, and its stack may be small.
SCRATCH_BYTES = 2 << 20
_MOST_BYTES_ON_THE_STACK = 1 << 10
_CACHE_LINE = 64

_ZERO, _ONE = Value("i32", "0"), Value("i32", "1")
# On a CPU, lowering leaves workgroups of one lane.
_FIXED = {
    **{f"local_id_{axis}": _ZERO for axis in "xyz"},
    **{f"workgroup_size_{axis}": _ONE for axis in "xyz"},
    "subgroup_lane": _ZERO,
    "subgroup_size": _ONE,
}


def module(program: Program) -> str:
    """The code of a lowered program, with `void kernel(arguments, scratch, first, stop)`.

    That runs the threads from `first` up to `stop`, counted along x, then y and then z. Each
    argument takes 8 bytes. They are the round, the threads along each axis, the address and the
    length of each bound buffer, and the scalars. The program's own names appear only in a comment.
    """
    entry, thread = Function(), Function()
    given = _passed(entry, program)
    test, after = entry.label("for"), entry.label("after")
    counter = entry.variable("i64")
    entry.do(f"store i64 %first, {counter}")
    entry.jump(test, test)
    number = entry.load("i64", counter)
    entry.branch(
        entry.binary("icmp ult", number, Value("i64", "%stop")), entry.label("body"), after
    )
    given |= _place(entry, given, number)
    entry.do(f"call void @thread({', '.join(map(str, given.values()))})")
    entry.do(f"store {entry.binary('add', number, 1)}, {counter}")
    entry.jump(test, after)
    entry.do("ret void")

    parameters = {key: Value(value.type, f"%p{k}") for k, (key, value) in enumerate(given.items())}
    head = ", ".join(
        f"{value.type}{' noalias' * _is_alone(program, *key)} {value.name}"
        for key, value in parameters.items()
    )
    body = Body(thread, program, parameters | _own(thread, program, parameters))
    body.block(program.body)
    thread.do("ret void")
    parts = [
        f"; {program.name!a}",
        thread.definition(f"define internal void @thread({head}) noinline nounwind"),
        entry.definition(
            f"define void @{ENTRY}(ptr %arguments, ptr %scratch, i64 %first, i64 %stop) nounwind"
        ),
        "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)",
    ]
    return "\n".join([*parts, *thread.declarations, *body.metadata, ""])


def _passed(out: Function, program: Program) -> dict[tuple[str, str], Value]:
    """The arguments, and the arrays that lie in the scratch."""
    wanted = [(name, "", "i32") for name in ("round_index", "lanes_x", "lanes_y", "lanes_z")]
    for buffer in program.bound_buffers:
        wanted += ("buffer", buffer.name, "ptr"), ("buffer_len", buffer.name, "i32")
    wanted += [("scalar", each.name, word_of(each.dtype)) for each in program.scalars]
    given = {
        (op, name): out.load(type, out.value("ptr", f"getelementptr i64, ptr %arguments, i64 {k}"))
        for k, (op, name, type) in enumerate(wanted)
    }
    for each in program.scalars:
        given["scalar", each.name] = from_word(out, given["scalar", each.name], each.dtype)
    used = 0
    for name, nbytes in _own_bytes(program).items():
        if nbytes > _MOST_BYTES_ON_THE_STACK:
            given["buffer", name] = out.value("ptr", f"getelementptr i8, ptr %scratch, i64 {used}")
            used += nbytes + -nbytes % _CACHE_LINE
    if used > SCRATCH_BYTES:
        raise Unsupported(
            f"A thread of {program.name!r} needs {used:,} bytes for its arrays and variables, "
            f"and has {SCRATCH_BYTES:,}.",
            "use a smaller workgroup, or smaller local arrays.",
        )
    return given


def _place(
    out: Function, given: dict[tuple[str, str], Value], number: Value
) -> dict[tuple[str, str], Value]:
    """Where the thread of that number is on each axis."""
    place = {}
    for axis in "xyz":
        threads = out.convert("zext", given[f"lanes_{axis}", ""], "i64")
        place[f"gid_{axis}", ""] = out.convert("trunc", out.binary("urem", number, threads), "i32")
        number = out.binary("udiv", number, threads)
    return place


def _own(
    out: Function, program: Program, passed: dict[tuple[str, str], Value]
) -> dict[tuple[str, str], Value]:
    """The other lane values, and the thread's own arrays, which start as zeros."""
    own = {(name, ""): value for name, value in _FIXED.items()}
    for axis in "xyz":
        own[f"workgroup_id_{axis}", ""] = passed[f"gid_{axis}", ""]
        own[f"num_workgroups_{axis}", ""] = passed[f"lanes_{axis}", ""]
    for name, nbytes in _own_bytes(program).items():
        own["buffer", name] = passed.get(("buffer", name)) or out.variable(f"[{nbytes} x i8]")
        own["buffer_len", name] = Value("i32", str(program.buffers_by_name[name].count))
        out.do(f"call void @llvm.memset.p0.i64({own['buffer', name]}, i8 0, i64 {nbytes}, i1 0)")
    return own


def _own_bytes(program: Program) -> dict[str, int]:
    return {b.name: (b.count or 0) * b.dtype.itemsize for b in program.buffers if not b.is_bound}


def _is_alone(program: Program, op: str, name: str) -> bool:
    """Whether this is a buffer that shares no written byte with another."""
    unaliased = program.lowered.unaliased if program.lowered else ()
    return op == "buffer" and (name in unaliased or not program.buffers_by_name[name].is_bound)
