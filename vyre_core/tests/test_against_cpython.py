"""A compiled kernel does what CPython does with the same source, under the manual's widths.

Set VYRE_SEEDS to try more kernels than usual.
"""

import ast
import functools
import os
import re
import runpy

import numpy as np
import pytest

import vyre_core as vy

from . import wrapping
from .random_kernels import SLOTS, generate

SEEDS = range(int(os.environ.get("VYRE_SEEDS", 100)))
CONVERSIONS = ["int", "float", "vy.f32", "vy.f64", "vy.i64", "vy.u8"]
LANES = 12
ALL_LANES = 2**LANES - 1


def inputs(seed, types):
    """Small numbers, numbers near where the type wraps, and any numbers."""
    random = np.random.default_rng(seed)
    arrays = []
    for name, shape in zip(types, [LANES * (SLOTS + 1), (LANES, SLOTS)], strict=True):
        small = random.integers(-4, 9, shape)
        halfway = small.astype(np.uint64) + np.uint64(2 ** (wrapping.TYPES[name].bits - 1))
        pools = [small.astype(np.uint64), halfway, random.integers(2**64, size=shape, dtype="u8")]
        chosen = np.choose(random.integers(3, size=shape), pools)
        arrays.append(chosen.astype(getattr(vy, name).numpy))
    for dtype in (np.float32, np.float64):
        shape = (LANES, SLOTS)
        special = random.choice([0.0, -0.0, 1.0, 3e9, -1e20, np.inf, np.nan], shape)
        ordinary = random.normal(0, 10, shape)
        arrays.append(np.where(random.random(shape) < 0.1, special, ordinary).astype(dtype))
    return arrays, [int(random.integers(9)), random.normal(), random.normal()]


@functools.cache
def in_cpython(seed, chosen):
    """Those of the chosen lanes that index outside, and the arrays that the lanes leave."""
    source, types = generate(seed)
    arrays, scalars = inputs(seed, types)
    return wrapping.run(source, arrays, [*scalars, wrapping.TYPES["i32"](chosen)], LANES), arrays


def exactly(arrays):
    """The elements as text, which tells -0.0 from 0.0 and makes every NaN the same."""
    return [[repr(value) for value in array.ravel().tolist()] for array in arrays]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Gives a seed's kernel, or its refusal."""
    folder = tmp_path_factory.mktemp("random_kernels")

    @functools.cache
    def compiled(seed):
        file = folder / f"kernel_{seed}.py"
        file.write_text(generate(seed)[0])
        try:
            return runpy.run_path(str(file), {"vy": vy})["main"]
        except vy.InvalidProgram as error:
            return error

    return compiled


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_gives_or_raises_what_cpython_does_or_is_refused(backend, compiled, seed):
    (source, types), kernel = generate(seed), compiled(seed)
    if isinstance(kernel, vy.InvalidProgram):
        # All that is generated is in the language, so only a value that may not fit is at fault.
        assert re.search(
            "plain int meets|does not fit|No integer type holds|nothing reads", kernel.message
        )
        return

    def launch(chosen):
        hosts, scalars = inputs(seed, types)
        arrays = [backend.array(host) for host in hosts]
        return backend.run([kernel.step(*arrays, *scalars, chosen, lanes=LANES)], read=arrays)

    outside, _ = in_cpython(seed, ALL_LANES)
    for lane in outside:
        with pytest.raises(vy.OutOfBounds):
            launch(1 << lane)
    others = ALL_LANES - sum(1 << lane for lane in outside)
    assert exactly(launch(others)) == exactly(in_cpython(seed, others)[1]), source


def test_some_random_kernels_index_outside_in_only_some_of_their_lanes():
    counts = [len(in_cpython(seed, ALL_LANES)[0]) for seed in SEEDS]
    assert sum(0 < count < LANES for count in counts) >= 0.1 * len(SEEDS)
    assert counts.count(0) >= 0.5 * len(SEEDS)


def test_nine_in_ten_random_kernels_compile(compiled):
    accepted = [seed for seed in SEEDS if isinstance(compiled(seed), vy.Kernel)]
    assert len(accepted) >= 0.9 * len(SEEDS)


def holds(node, kind):
    return any(isinstance(inner, kind) for inner in ast.walk(node) if inner is not node)


def calls(node, prefix):
    return isinstance(node, ast.Call) and ast.unparse(node.func).startswith(prefix)


def constructs(node):
    """The names of what a node is an instance of."""
    yield type(node).__name__
    match node:
        case ast.For(iter=ast.Call(args=bounds)):
            yield f"range of {len(bounds)}"
            if holds(node, ast.For | ast.While):
                yield "nested loop"
        case ast.Call(func=callee) if ast.unparse(callee) in CONVERSIONS:
            yield ast.unparse(callee)
        case ast.AugAssign(target=ast.Name(name)) if name[0] in "kst":
            yield f"update of a plain {'int' if name[0] == 'k' else 'float'}"
        case ast.Subscript(value=ast.Tuple()):
            yield "indexed tuple"
        case ast.IfExp(body=ast.Subscript(), test=ast.Compare(ops=[_, _])):
            yield "guarded load"
        case ast.Compare(ops=[_, _, *_]):
            yield "chained comparison"
        case ast.Assign(targets=[ast.Tuple()], value=value):
            yield "unpacked helper" if calls(value, "helper") else "tuple assignment"
        case ast.AugAssign(target=ast.Subscript(), value=value) if calls(value, "vy.atomic"):
            yield "atomic in an augmented store"
        case ast.BinOp(left=ast.Subscript(), right=right) if calls(right, "vy.atomic"):
            yield "atomic after a load"
        case ast.FunctionDef(name=name, body=body) if any(holds(s, ast.Return) for s in body):
            yield "early return from a kernel" if name == "main" else "early return from a helper"


def test_the_random_kernels_use_every_construct_and_type():
    sources, types = zip(*map(generate, SEEDS), strict=True)
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    seen = {name for node in nodes for name in constructs(node)}
    assert seen >= {
        *["If", "IfExp", "For", "While", "Break", "Continue", "AugAssign", "And", "Or", "Not"],
        *["FloorDiv", "Mod", "Pow", "LShift", "RShift", "USub", "Invert"],
        *["range of 1", "range of 3", "nested loop", "chained comparison"],
        *["Div", *CONVERSIONS, "update of a plain int", "update of a plain float"],
        *["indexed tuple", "guarded load"],
        *["tuple assignment", "unpacked helper"],
        *["atomic in an augmented store", "atomic after a load"],
        *["early return from a kernel", "early return from a helper"],
    }
    assert {name for pair in types for name in pair} == set(wrapping.TYPES)
