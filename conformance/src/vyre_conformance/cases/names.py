"""Names are data: no string can break or change the source that a backend generates."""

from __future__ import annotations

from vyre_conformance.build import U32, launch, mix, own, program, put, u32
from vyre_conformance.case import Area
from vyre_conformance.compare import expect_bits
from vyre_conformance.values import hashed
from vyre_core import Backend, BufferDecl, Expr, Node

AREA = Area("names")

_NAMES = {
    "quotes": ['a"b', "a'b", '"; }', "\\", "ends in \\", "??/"],
    "newlines": ["a\n#error line\n", "a\rb", "\t", "\u2028", " "],
    "comments": ["*/ #error /*", "/*", "//", "*/", "*\\\n/"],
    "keywords": ["int", "return", "__global__", "threadIdx", "main", "kernel", "NULL"],
    "nul": ["a\0b", "a\0c", "\0", "a"],
    "non_ascii": ["größe", "名前", "\U0001f600", "\u00e9", "e\u0301", "\ud800"],
    "lookalikes": ["a b", "a_b", "a-b", "A_B", "b0", "v0", "s0", "0"],
    "templates": ["", "{0}", "%s%n", "${x}", "../x", "x" * 5000],
}


@AREA.case(kind=_NAMES, full=True)
def any_string_is_a_safe_name(backend: Backend, kind: str) -> None:
    """Each names a buffer, a scalar and a variable at once. All of them name the program."""
    _check(backend, _NAMES[kind])


@AREA.case()
def names_of_every_kind_are_safe_together(backend: Backend) -> None:
    """The first two of each kind, in one program."""
    _check(backend, [name for names in _NAMES.values() for name in names[:2]])


def _check(backend: Backend, names: list[str]) -> None:
    body = []
    for name in names:
        mine, counter = f"{name} local", f"{name} counter"
        keep = Node.store(mine, Expr.var(counter), mix(Expr.var(name), Expr.scalar(name)))
        body += [
            Node.let(name, own(name)).at(name, 1),
            Node.loop(counter, u32(0), u32(2), [keep]),
            put(name, Expr.load(mine, u32(1))),
        ]
    types = dict.fromkeys(names, U32)
    memory = [BufferDecl.local(f"{name} local", 2, U32) for name in names]
    code = program(body, None, types, types, memory, name="".join(names))
    hosts = [hashed(U32, 70, name) for name in names]
    results = launch(backend, code, hosts, scalars=range(len(names)))
    for scalar, (name, host, got) in enumerate(zip(names, hosts, results, strict=True)):
        expect_bits(f"the buffer {name[:40]!a}", got, 3 * host + scalar)
