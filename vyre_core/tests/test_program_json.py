"""A program's identity, and its JSON."""

import json
import os
import random
import subprocess
import sys
import tracemalloc
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest

import vyre_core as vy
from vyre_core import BufferDecl, Expr, Node, Program

# Never write this file again: it stands for the programs that users have saved.
VERSION_1 = Path(__file__).parent / "data" / "program_v1.json"


def storing(value, name="out", workgroup=64, line=1):
    store = Node.store(name, Expr.gid_x(), value).at("kernel.py", line)
    return Program.wrapped([BufferDecl.output(name, 0, vy.f32)], workgroup, [store])


def test_the_hash_ignores_sharing_and_locations():
    two = Expr.f32(2)
    shared = storing(Expr.add(two, two), line=1)
    apart = storing(Expr.add(Expr.f32(2), Expr.f32(2)), line=2)
    assert shared == apart
    assert hash(shared) == hash(apart)


def test_the_hash_ignores_which_python_types_spelled_the_program():
    plain = storing(Expr.f32(1))
    assert storing(Expr.f32(np.float32(1)), np.str_("out"), [np.int64(64), 1]) == plain
    assert Program(list(plain.buffers), 64, list(plain.body), []) == plain


def test_the_hash_sees_every_difference_in_content():
    a, b = Expr.f32(1), Expr.f32(2)
    values = [Expr.f32(0.0), Expr.f32(-0.0), Expr.sub(a, b), Expr.sub(b, a), Expr.add(a, b)]
    values += [Expr.cast(Expr.u32(1), vy.f32), Expr.cast(Expr.i32(1), vy.f32)]
    programs = [*map(storing, values), storing(a), storing(a, "other"), storing(a, workgroup=32)]
    assert len({program.digest for program in programs}) == len(programs)


def test_the_hash_is_the_same_in_another_process(sample):
    code = "import sys, vyre_core as vy; print(vy.Program.from_json(sys.stdin.read()).digest)"
    found = subprocess.check_output(
        [sys.executable, "-c", code],
        input=sample.to_json(),
        text=True,
        env={**os.environ, "PYTHONHASHSEED": "12345"},
    )
    assert found.strip() == sample.digest


def test_a_program_cannot_be_changed(sample):
    with pytest.raises(FrozenInstanceError):
        sample.workgroup = (1, 1, 1)


def test_json_keeps_content_and_locations(sample):
    again = Program.from_json(sample.to_json())
    assert again == sample
    assert again.body[0].location == ("sample.py", 3)
    assert again.to_json() == sample.to_json()


def test_a_version_1_file_always_loads(sample):
    assert Program.from_json(VERSION_1.read_bytes()) == sample


@pytest.mark.parametrize("name", ["", "a b", '"*/\n#', "\0", "\U0001f600", "\udcff"], ids=ascii)
def test_any_string_survives_as_a_name(name):
    again = Program.from_json(storing(Expr.f32(1), name).to_json())
    assert again.buffers[0].name == again.body[0].name == name


def test_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(vy.InvalidInput, match="version 5") as caught:
        Program.from_json('{"format": "vyre-program", "version": 5, "anything": []}')
    assert "upgrade" in caught.value.fix


@pytest.mark.parametrize(
    "text", ["", "{", "[]", "null", "{}", b"\xff\xfe\xfd", "[" * 100_000, "1" * 5000], ids=len
)
def test_text_that_is_no_program_is_invalid_input(text):
    with pytest.raises(vy.InvalidInput):
        Program.from_json(text)


def test_json_past_64_mib_is_refused():
    with pytest.raises(vy.InvalidInput, match="67,108,864"):
        Program.from_json(bytes((64 << 20) + 1))


@pytest.mark.parametrize(
    "row",
    [
        {"expr": "neg", "args": [0]},
        {"expr": "neg", "args": [-1]},
        {"expr": "gid_x", "type": "f32"},
        {"expr": "gid_x", "blocks": []},
        {"expr": "literal", "type": "u32"},
        {"expr": "literal", "type": "u33", "bits": "0x1"},
        {"node": "return", "bits": "0x1"},
        {"node": "return", "line": 3},
        {"node": "return", "expr": "gid_x"},
        {},
    ],
)
def test_a_damaged_row_is_named(row):
    fields = json.loads(Program.wrapped([], 1, []).to_json())
    with pytest.raises(vy.InvalidInput, match="Node 0"):
        Program.from_json(json.dumps({**fields, "nodes": [row]}))


def test_a_byte_order_mark_changes_nothing(sample):
    text = "\ufeff" + sample.to_json()
    assert Program.from_json(text) == Program.from_json(text.encode()) == sample


def test_a_repeated_key_is_refused_and_not_overwritten(sample):
    with pytest.raises(vy.InvalidInput, match="repeats the key 'body'"):
        Program.from_json(sample.to_json().removesuffix("}") + ',"body":[]}')


def test_a_statement_stands_in_one_place(sample):
    fields = json.loads(sample.to_json())
    with pytest.raises(vy.InvalidInput, match="has its place already"):
        Program.from_json(json.dumps({**fields, "body": fields["body"] + fields["body"][-1:]}))


def test_too_many_nodes_are_refused_before_they_are_parsed():
    text = '{"format": "vyre-program", "version": 1, "nodes": [' + "{}," * 3_000_000 + "{}]}"
    tracemalloc.start()
    try:
        with pytest.raises(vy.InvalidProgram, match="100,000 nodes"):
            Program.from_json(text)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_brackets_in_a_name_are_not_counted_as_nodes():
    program = storing(Expr.f32(1), '\\"' + "{" * 200_000)
    assert Program.from_json(program.to_json()) == program


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def load_or_refuse(text):
    try:
        program = Program.from_json(text)
    except vy.BackendError:
        return False
    assert Program.from_json(program.to_json()) == program
    return True


def test_mutated_fields_give_a_program_or_an_error_of_ours():
    rng, text = random.Random(1), VERSION_1.read_text()
    junk = [None, True, -1, 0, 1, 5, 2**64, 1.5, float("nan"), "", "-0x1", "\ud800", [], [[]], {}]
    outcomes = set()
    for _ in range(1200):
        fields = json.loads(text)
        spots = list(places(fields))
        (holder, key), (other, other_key) = rng.sample(spots, 2)
        choice = rng.randrange(4)
        if choice == 0:
            del holder[key]
        elif choice == 1 and isinstance(holder, dict):
            holder[rng.choice([str(other_key), "\ud800"])] = holder.pop(key)
        else:
            holder[key] = rng.choice([rng.choice(junk), json.loads(json.dumps(other[other_key]))])
        outcomes.add(load_or_refuse(json.dumps(fields)))
    assert outcomes == {True, False}


def test_mutated_bytes_give_a_program_or_an_error_of_ours():
    rng, data = random.Random(2), VERSION_1.read_bytes()
    outcomes = set()
    for _ in range(1000):
        at = rng.randrange(len(data))
        outcomes.add(load_or_refuse(data[:at] + rng.randbytes(1) + data[at + rng.randrange(3) :]))
    assert outcomes == {True, False}
