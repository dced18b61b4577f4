"""What the kernel language refuses, and how it says so."""

import runpy
import textwrap
import traceback

import pytest

import vyre_core as vy

PRELUDE = """\
import math
import numpy as np
import vyre_core as vy

TABLE = [1, 2]

def plain(x): return x
def exp(x): return x

@vy.func
def forever(x):
    return forever(x)

@vy.func
def sometimes(x):
    if x > 0:
        return 1

@vy.func
def clear(a: vy.Write[vy.i32]):
    a[0] = 0

@vy.kernel(workgroup=4)
def kernel(a: vy.Write[vy.i32], r: vy.Read[vy.i32], m: vy.Write2[vy.u8], u: vy.u32, f: vy.f32):
    i = vy.gid_x()
"""

# A body, the text that the carets must stand under, and a part of the message.
CASES = [
    ("a[0] = i + u", "i + u", "types differ"),
    ("a[0] = i * 0.5", "a[0]", "drops its fraction"),
    ("x = i * f", "i * f", "types differ"),
    ("a[0] = f", "a[0]", "types differ"),
    ("a[0] = i / 2", "a[0]", "i32 is needed here, not a float"),
    ("x = (i < 1) + 1", "(i < 1) + 1", "needs numbers"),
    ("x = u + -1", "u + -1", "does not fit"),
    ("x: vy.u8 = 256", "x: vy.u8 = 256", "does not fit"),
    ("x = u << 32", "u << 32", "outside the width"),
    ("x = i ** i", "i ** i", "constant exponent"),
    ("x = 1 // 0", "1 // 0", "ZeroDivisionError"),
    ("x = u < 0", "u < 0", "never below 0"),
    ("x = 0 <= u < 4", "0 <= u < 4", "never below 0"),
    ("x = max(u - 1, 0)", "max(u - 1, 0)", "never below 0"),
    ("x = vy.bitcast(f, vy.u64)", "vy.bitcast(f, vy.u64)", "bitcast"),
    ("x = i\nx = f", "x", "types differ"),
    ("x = 0\nx += m[0, 0]", "x += m[0, 0]", "wrap early"),
    ("x: int = f", "x: int = f", "asks for an int"),
    ("x = r + 1", "r + 1", "one of its elements"),
    ("x = r[1:]", "r[1:]", "loop over the range"),
    ("x = clear(a) + i", "clear(a) + i", "unless it returns"),
    ("x = vy.gid_x + i", "vy.gid_x + i", "parentheses"),
    ("x = a if i else r", "a if i else r", "a[i] if c else b[i]"),
    ("x = exp(f)", "exp(f)", "mark it @vy.func"),
    ("if i:\n    x = 1\na[0] = x", "x", "every path"),
    ("for k in range(i):\n    pass\na[0] = k", "k", "every path"),
    ("x = a\nif i:\n    x = r\na[0] = x[0]", "x", "each in its own branch"),
    ("x = a\nwhile i:\n    x = r", "while i:", "this loop"),
    ("for k in range(0, 4, 0):\n    pass", "range(0, 4, 0)", "cannot be 0"),
    ("for x in i:\n    pass", "i", "cannot run over"),
    ("while i:\n    break\nelse:\n    pass", "while i:", "cannot have an else"),
    ("a[-1] = 0", "a[-1]", "negative index"),
    ("m[0, -2] = 0", "m[0, -2]", "a.shape[1] - 2"),
    ("a[f] = 0", "a[f]", "needs integers"),
    ("m[0] = 0", "m[0]", "2 indices"),
    ("r[0] = 0", "r[0]", "read-only"),
    ("x = TABLE + i", "TABLE + i", "Python list"),
    ("x = {1: 2}", "{1: 2}", "Dict"),
    ("x: np.longdouble = 0", "np.longdouble", "not a type"),
    ("x = 'é', missing", "missing", "not defined"),
    ("x = vy.gid()", "vy.gid", "no attribute"),
    ("x = math.gamma(f)", "math.gamma(f)", "cannot be called like this"),
    ("x = plain(i)", "plain(i)", "@vy.func"),
    ("x = forever(i)", "forever(x)", "calls itself"),
    ("x = sometimes(i)", "def sometimes(x):", "on one path"),
    ("clear(r)", "clear(r)", "read-only"),
    ("clear(a, 1)", "clear(a, 1)", "too many"),
    ("vy.barrier", "vy.barrier", "not called"),
    ("vy.atomic_add(a[0], 0, 1)", "vy.atomic_add(a[0], 0, 1)", "works on a buffer"),
    ("vy.atomic_or(vy.local(vy.u32, 1), 0, 1)", "vy.atomic_or(vy.local(vy.u32, 1), 0, 1)", "local"),
    ("x = vy.shared(vy.f32, i)", "vy.shared(vy.f32, i)", "positive constants"),
    ("x = vy.local(vy.f64, 200)", "vy.local(vy.f64, 200)", "limit is 1024"),
    ("if i:\n    return\nvy.barrier()", "return", "never reach the barrier"),
    ("return i", "return i", "cannot return a value"),
    ("assert (i, i)", "assert (i, i)", "always true"),
    ("return\nyield", "yield", "Yield"),
]


def refusal(tmp_path, source):
    path = tmp_path / "user.py"
    path.write_text(source, "utf-8")
    with pytest.raises(vy.InvalidProgram) as caught:
        runpy.run_path(str(path))
    return caught.value


@pytest.mark.parametrize(("body", "marked", "cause"), CASES, ids=[case[0] for case in CASES])
def test_a_refusal_quotes_the_line_with_carets_and_a_fix(tmp_path, body, marked, cause):
    source = PRELUDE + textwrap.indent(body, "    ") + "\n"
    error = refusal(tmp_path, source)
    heading, quoted, carets = error.message.splitlines()[:3]
    line = int(heading.removeprefix(f"{tmp_path / 'user.py'}:").partition(":")[0])
    assert quoted.strip() == source.splitlines()[line - 1].strip()
    assert quoted[carets.index("^") : len(carets)] == marked
    assert cause in f"{heading} {error.fix}".replace(str(tmp_path), "")


def test_a_refusal_in_a_helper_also_quotes_the_call(tmp_path):
    error = refusal(tmp_path, PRELUDE + "    a[0] = sometimes(a)\n")
    assert f"called from {tmp_path / 'user.py'}:26\n    a[0] = sometimes(a)" in error.message


@pytest.mark.parametrize("body", ["a[0] = sometimes(a)", "x = u + 2**40", "x = 1 // 0"])
def test_a_refusal_has_none_of_the_compilers_frames(tmp_path, body):
    error = refusal(tmp_path, f"{PRELUDE}    {body}\n")
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    assert len(files[files.index(str(tmp_path / "user.py")) + 1 :]) <= 3
    assert "".join(traceback.format_exception(error)).count("Traceback") == 1


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("def k(x): pass", "`x: int`, `x: float`"),
        ("def k(x: vy.Write2[int]): pass", "`x: vy.Write2[vy.i64]`"),
        ("def k(x: vy.Read[float]): pass", "`x: vy.Read[vy.f64]`"),
        ("def k(*x: vy.u32): pass", "plain parameters"),
        ("def k(): vy.barrier()", "workgroup=256"),
        ("def k(): vy.subgroup_add(1)", "workgroup=256"),
        ("async def k(): pass", "without async"),
        (f"def k(x: vy.u32): y = {' + '.join(['x'] * 400)}", "deep"),
    ],
    ids=range(8),
)
def test_a_bad_definition_is_refused(tmp_path, definition, cause):
    error = refusal(tmp_path, f"import vyre_core as vy\n@vy.kernel\n{definition}\n")
    assert "user.py:" in error.message
    assert cause in str(error)


def test_a_function_without_source_is_refused():
    with pytest.raises(vy.InvalidProgram, match="keeps no source"):
        exec("@vy.kernel\ndef k(): pass", {"vy": vy})
