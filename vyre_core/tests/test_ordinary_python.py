"""Ordinary Python in a kernel gives what Python gives for the same text."""

import math
import pickle
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest

import vyre_core as vy

A, B = 2, 5
WEIGHTS = [0.5, 0.25, 0.125, 2.0]
PAIRS = [[1, 2], [3, 4], [5, 6]]
GRID = np.arange(24).reshape(2, 3, 4) ** 2
PRIMES = {2, 3, 5}
FLAGS = np.array([True, False, False, True])
DATA = np.array([3, 0, -4, 7, 0, 9], np.int32)

EXPRESSIONS = [
    "math.sqrt(x) + np.sqrt(x) * np.sqrt(2 * np.pi)",
    "float(i) + int(x) + i * 0.1",
    "(x - 2) % 4.0 + (x - 2) // 0.75 + x**-6 + x**0.5",
    "np.float32(x / 4) * np.float32(0.5)",
    "a.dtype == np.int32 and a.dtype in (np.int8, np.int32)",
    "i in (A, B)",
    "i not in [A, a[i], 1]",
    "(i in {0, B}) or i in PRIMES",
    "i in range(1, a[i]) or i in range(0, 9, 4)",
    "x in range(2, 4) or x / 4 in WEIGHTS",
    "i in GRID",
    "i in ()",
    "(i, a[i]) in ((0, 3), (1, 1), (3, 7))",
    "(i, 0) != (1, a[i])",
    "float(sum((i, a[i], 4), 10)) + sum([x, x], start=x)",
    "sum(WEIGHTS) + sum(k * k for k in range(4))",
    "sum(w * x**k for k, w in enumerate(WEIGHTS))",
    "sum(a[i + d] for d in (-1, 0, 1) if 0 <= i + d < len(a))",
    "sum(p * q for p, q in PAIRS for k in range(p) if k != 1 if k < i)",
    "sum(a[k] * a[j] for k in range(i) for j in range(k))",
    "sum(x / (k + 1) for k in range(1000))",
    "sum(a[k] > 0 for k in range(len(a)))",
    "sum(i for i in (i, 1)) + i",
    "sum(sum(p * i for p in pair) for pair in PAIRS)",
    "math.prod(x + k for k in range(3)) * float(math.prod((i, 2)))",
    "any(a[i + k] > 0 for k in range(3))",
    "all(a[k] != 9 for k in range(i, 100))",
    "any(a[k] < 0 for k in range(i)) or all([i, a[i]])",
    "max(a[k] - i for k in range(3)) + min([i]) + max(WEIGHTS) + min(GRID[1, 1])",
    "[i * k for k in range(8) if k % 2][i % 4]",
    "tuple(x * w for w in reversed(WEIGHTS))[2] + len(list(zip(WEIGHTS, range(3))))",
    "max(*(i - k for k in PAIRS[1]), *PAIRS[0])",
    "WEIGHTS[i % 4] + WEIGHTS[-1] + WEIGHTS[i % 4 - 4] + WEIGHTS[1:][i % 3]",
    "PAIRS[i % 3][i % 2] + (PAIRS[0] + [i])[2]",
    "GRID[i % 2, i % 3, i % 4] + GRID[1, i % 3, -1] + GRID[i % 2][1, 2] + GRID[1, 2, 3]",
    "sum(GRID[i % 2, :, 1]) + len(GRID[i % 2]) + GRID.shape[2] + GRID.T[i % 4, 0, 1]",
    "(GRID[0, 0] + GRID[0, 1])[i % 4] + (-GRID * 2)[0, 0, i % 4] + np.sqrt(GRID)[1, 1, i % 4]",
    "FLAGS[i % 4]",
]


def defined(tmp_path, body):
    path = tmp_path / "user.py"
    path.write_text(f"@vy.func\ndef f(a: vy.Read[np.int32], i: np.int32, x: float):\n    {body}\n")
    names = globals() | {"math": math}
    exec(compile(path.read_text(), path, "exec"), names)
    return names["f"]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_has_pythons_value(tmp_path, expression):
    f = defined(tmp_path, f"return {expression}")
    i = np.arange(6, dtype=np.int32)
    expected = [f.__wrapped__(DATA, k, 0.5 * k + 0.5) for k in range(6)]
    np.testing.assert_allclose(f(DATA, i, 0.5 * i + 0.5), expected, rtol=1e-14)


def test_tables_can_be_looped_over_unpacked_and_passed(tmp_path):
    lines = [
        "k, total = 100, 0",
        "p, q = (i + k for k in PAIRS[i % 3])",
        "for row in GRID[0]:\n        total += (row * 2)[i % 4]",
        "for j in range(2):\n        r, s, t = GRID[j, :, i % 4]\n        total += r - s * t",
        "return total + p * q + k",
    ]
    f = defined(tmp_path, "\n    ".join(lines))
    expected = [f.__wrapped__(DATA, i, 0.0) for i in range(6)]
    assert f(DATA, np.arange(6, dtype=np.int32), 0.0).tolist() == expected


@pytest.mark.parametrize("expression", ["WEIGHTS[i]", "GRID[0, i - 1, 0]", "PAIRS[0][-i]"])
def test_an_index_outside_a_table_is_out_of_bounds(tmp_path, expression):
    with pytest.raises(vy.OutOfBounds, match=r"user\.py:3"):
        defined(tmp_path, f"return {expression}")(DATA, np.int32([4]), 0.0)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return GRID[i, 0, 0, 0]", "fewer axes"),
        ("return PAIRS[i, 0]", "TypeError"),
        ("g = (a[k] for k in (0, 1))", "square brackets"),
        ("return [k for k in (0, 1) if k < i]", "condition that lanes compute"),
        ("return [k for k in range(i)]", "constant range"),
        ("return sum(a)", "not the buffer"),
        ("return i in a", "not the buffer"),
        ("WEIGHTS[0] = x", "vy.local"),
    ],
)
def test_what_would_not_have_pythons_meaning_is_refused(tmp_path, body, cause):
    with pytest.raises(vy.InvalidProgram, match=cause):
        defined(tmp_path, body)(DATA, np.int32([0]), 0.0)


def test_a_sum_of_bytes_does_not_wrap():
    @vy.func
    def thrice(x):
        return sum((x, x, x))

    assert thrice(np.uint8(200)) == 600


def reader(table):
    @vy.kernel
    def read(out: vy.Write[np.float32], dt: np.float32, n: int):
        out[vy.index()] = dt * table[vy.index() + n]

    return read


@pytest.mark.parametrize("make", [list, np.array])
def test_a_table_past_the_limit_is_refused(make):
    with pytest.raises(vy.InvalidProgram, match="more than 4,096 elements"):
        reader(make([1.0] * 4097))


@pytest.mark.parametrize("make", [list, np.array])
def test_a_factorys_table_that_changes_in_place_is_refused(backend, make):
    table, out = make([1.0, 2.0]), backend.zeros(2, vy.f32)
    read = reader(table)
    read(out, 2.0, 0)
    assert out.numpy().tolist() == [2, 4]
    table[1] = 3.0
    with pytest.raises(vy.InvalidLaunch, match="when table was"):
        read(out, 2.0, 0)


def test_a_change_is_noticed_however_the_table_was_reached(backend):
    scaled, default, inner, member, only_measured = (np.ones(2) for _ in range(5))
    model, nested = namedtuple("Model", "table")(member), ([1.0, 1.0], inner)

    @vy.func
    def looked_up(i, table=default):
        return table[i]

    @vy.kernel
    def read(out: vy.Write[vy.f64]):
        i = vy.index()
        out[i] = (2 * scaled)[i] + looked_up(i) + nested[i][0] + model.table[i] + PAIRS[i][0]
        out[i] += len(only_measured) + only_measured.shape[0]

    out = backend.zeros(2, vy.f64)
    only_measured[0] = 7
    for table in (scaled, default, inner, nested[0], member, PAIRS[1]):
        table[0] += 1
        with pytest.raises(vy.InvalidLaunch, match="was compiled when"):
            read(out)
        table[0] -= 1
    read(out)
    assert out.numpy().tolist() == [10, 12]


@vy.func
def doubled(x: np.float32) -> np.float32:
    return 2 * x


@pytest.mark.parametrize("function", [doubled, vy.rand, vy.exp, vy.index], ids=repr)
def test_a_helper_is_pickled_by_its_name(function):
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.slow
def test_cloudpickle_sends_a_scripts_helper_to_a_process_without_its_file(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, pickle, cloudpickle, vyre_core as vy\nfrom vyre_core import sqrt\n"
        "@vy.func\ndef root(x: vy.f32): return sqrt(x)\n"
        "@vy.func\ndef twice(x): return root(root(x))\n"
        "assert pickle.loads(pickle.dumps(twice)) is twice\n"
        "sys.stdout.buffer.write(cloudpickle.dumps(twice))"
    )
    sent = subprocess.run([sys.executable, script], capture_output=True, check=True).stdout
    script.unlink()
    assert pickle.loads(sent)(81.0) == 3


TYPED = """\
import vyre_core as vy
def make():
    @vy.kernel
    def k(a: vy.Write[vy.f64]):
        third: vy.f32 = 1 / 3
        a[0] = vy.f64(third)
    return k

"""
SHOWN = "b = vy.open_backend('reference'); a = b.zeros(1, vy.f64); make()(a); print(float(a))\n"


@pytest.mark.skipif(sys.version_info < (3, 13), reason="Python keeps no such source")
@pytest.mark.parametrize("options", [["-c", TYPED + SHOWN], ["-i"]], ids=["-c", "prompt"])
def test_a_kernel_can_be_defined_without_a_file(options):
    command = [sys.executable, *options]
    done = subprocess.run(command, input=TYPED + SHOWN, capture_output=True, text=True)
    assert done.stdout == f"{float(np.float32(1 / 3))}\n", done.stderr


@pytest.mark.slow
def test_a_kernel_can_be_defined_under_a_cell_magic(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [f"%%time\n{TYPED}{SHOWN}", f"%%time\n\n{TYPED.replace('f32', 'f64')}", SHOWN]
    cells[1:1] = [cells[0].replace("f32", "f64"), f"%%capture\n%%time\n{TYPED}", SHOWN]
    script = (
        "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
        f"for cell in {cells!r}: shell.run_cell(cell, store_history=True).raise_error()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    thirds = [float(line) for line in done.stdout.splitlines() if line.startswith("0.")]
    assert thirds == [float(np.float32(1 / 3)), 1 / 3] * 2, done.stdout + done.stderr


def test_an_empty_randint_names_the_users_line(tmp_path):
    with pytest.raises(vy.CheckFailed, match=r"user\.py:3"):
        defined(tmp_path, "return vy.randint(i, i, 0)")(DATA, np.int32([4]), 0.0)
