"""Random trials are sound, repeatable and varied."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import vyre_core as vy
from vyre_conformance.cases.random_programs import random_cases
from vyre_conformance.fuzz import listing, random_program, random_sequence
from vyre_conformance.fuzz.kernels import KINDS
from vyre_conformance.fuzz.trial import (
    Copy,
    Fill,
    Launch,
    Repeat,
    Swap,
    View,
    When,
    actions,
    programs,
)
from vyre_conformance.fuzz.usage import parts
from vyre_core.plugin import ATOMICS, LANE_VALUES, OPERATORS, DeviceInfo

DEVICE = DeviceInfo("any", subgroup_size=32)
GENERATORS = [random_program, random_sequence]


@pytest.fixture(scope="module")
def program_trials():
    return [random_program(seed, DEVICE) for seed in range(200)]


@pytest.fixture(scope="module")
def sequence_trials():
    return [random_sequence(seed, DEVICE) for seed in range(200)]


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("subgroup_size", [1, 32, 64])
def test_the_checker_finds_no_race_and_no_missed_barrier(generate, subgroup_size):
    with vy.open_backend("reference", check=True, subgroup_size=subgroup_size) as checker:
        for seed in range(40):
            assert generate(1000 * subgroup_size + seed, checker.device).run(checker)


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("capabilities", [set(), {"exact_floats"}, {"barriers", "f64"}])
def test_trials_keep_to_the_capabilities_of_the_device(generate, capabilities):
    device = replace(DEVICE, capabilities=frozenset(capabilities))
    for seed in range(20):
        for program in programs(generate(seed, device).steps):
            assert program.capabilities <= capabilities


def test_a_seed_gives_the_same_trial_in_another_process():
    script = (
        "import hashlib\n"
        "from vyre_conformance.fuzz import listing, random_program, random_sequence\n"
        "from vyre_core.plugin import DeviceInfo\n"
        "for generate in random_program, random_sequence:\n"
        "    for seed in range(10):\n"
        "        trial = generate(seed, DeviceInfo('any'))\n"
        "        data = b''.join(array.tobytes() for array in trial.arrays.values())\n"
        "        print(hashlib.sha256(listing(trial).encode() + data).hexdigest())\n"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in "12"
    )
    assert first == second
    assert len(set(first.split())) == 20


def test_programs_use_every_operator_statement_and_type(program_trials):
    codes = [trial.steps[0].program for trial in program_trials]
    statements = {"let", "assign", "store", "if", "loop", "while", "break", "continue", "return"}
    others = {"barrier", "scalar", "load", "buffer_len", "literal"}
    wanted = {*OPERATORS, *ATOMICS, *LANE_VALUES, *statements, *others}
    assert wanted - {op for code in codes for op in code.ops} == set()
    for kind in ("read", "read_write", "local", "workgroup"):
        assert {b.dtype for code in codes for b in code.buffers if b.kind == kind} == {*vy.DataType}
    computed = {
        (item.op, item.args[-1 if item.op == "select" else 0].dtype)
        for code in codes
        for item in parts(code.body)
        if item.op in OPERATORS
    }
    table = {(row.name, t) for row in OPERATORS.values() for t in row.types if not row.collective}
    assert table - computed == set()


def test_sequences_use_every_kind_of_step(sequence_trials):
    steps = [action for trial in sequence_trials for action in actions(trial.steps)]
    assert {type(action) for action in steps} == {Launch, Fill, Copy, Swap, When, Repeat}
    launches = [action for action in steps if isinstance(action, Launch)]
    repeats = [action for action in steps if isinstance(action, Repeat)]
    assert {launch.program.name.rsplit("_", 3)[0] for launch in launches} == set(KINDS)
    assert {0, 1, 70, 300} <= {repeat.times for repeat in repeats}
    assert any(isinstance(inner, Repeat) for repeat in repeats for inner in repeat.steps)
    assert any(repeat.while_set and repeat.rounds for repeat in repeats)
    assert any(isinstance(inner, Swap) for repeat in repeats for inner in repeat.steps)
    assert any(isinstance(repeat.times, View) for repeat in repeats)
    assert any(isinstance(given, View) for launch in launches for given in launch.scalars)
    assert any(launch.limit for launch in launches)
    assert any(launch.grid for launch in launches)
    assert any(len(set(launch.views)) < len(launch.views) for launch in launches)
    assert any(view.first % 4 for launch in launches for view in launch.views)
    assert any(copy.src.overlaps(copy.dst) for copy in steps if isinstance(copy, Copy))
    assert any(
        view.dtype.storage != trial.arrays[view.array].dtype
        for trial in sequence_trials
        for action in trial.steps
        for view in getattr(action, "views", ())
    )


def test_sequences_share_their_programs(sequence_trials):
    early, late = (
        {code for trial in trials for code in programs(trial.steps)}
        for trials in (sequence_trials[:180], sequence_trials[180:])
    )
    assert len(late - early) < len(late) / 3


def test_the_second_call_has_other_scalars(sequence_trials):
    launches = [a for trial in sequence_trials for a in trial.steps if isinstance(a, Launch)]
    given = [each for launch in launches for each in launch.scalars if not isinstance(each, View)]
    changed = [first != second for first, second in given]
    assert np.mean(changed) > 0.8
    assert any(" then " in listing(trial) for trial in sequence_trials)


def is_informative(values):
    """Whether the values are not mostly one value, or mostly NaN."""
    _, counts = np.unique(values, return_counts=True)
    return counts.max() < 0.8 * values.size


def test_results_do_not_collapse(program_trials, sequence_trials):
    with vy.open_backend("reference") as backend:
        for trials in (program_trials[:40], sequence_trials[:40]):
            changed = [
                after
                for trial in trials
                for before, after in zip(trial.arrays.values(), trial.run(backend), strict=False)
                if before.size > 50 and before.tobytes() != after.tobytes()
            ]
            assert np.mean([is_informative(values) for values in changed]) > 0.85


def test_the_full_level_has_two_thousand_programs_and_includes_the_quick_one():
    quick, full = random_cases("quick", 0), random_cases("full", 7)
    assert sum(case.name.startswith("programs") for case in full) == 200
    assert full[0].id == "random.programs[0-9]"
    assert [case.id for case in full if case.level == "quick"] == [case.id for case in quick]
