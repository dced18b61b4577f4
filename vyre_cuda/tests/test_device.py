"""What is particular to CUDA. The conformance suite covers what every backend shares."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import vyre_core as vy


def run_python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", f"import vyre_core as vy\n{code}"],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | env,
    )
    return done.stdout + done.stderr


def test_naming_cuda_without_a_gpu_fails_and_does_not_fall_back():
    output = run_python("vy.open_backend('cuda')", CUDA_VISIBLE_DEVICES="")
    assert "BackendUnavailable" in output
    assert "Fix: " in output


def test_a_device_that_is_not_there_is_named(gpu):
    with pytest.raises(vy.BackendUnavailable, match="GPU number 99"):
        vy.open_backend("cuda", device=99)


def test_a_sequence_seen_before_replays_one_graph_whatever_its_scalars(gpu, affine, monkeypatch):
    from cuda.bindings import driver as cu

    launched, launch = [], cu.cuGraphLaunch
    monkeypatch.setattr(cu, "cuGraphLaunch", lambda g, s: launched.append(int(g)) or launch(g, s))
    x, tmp, y = (gpu.array(np.arange(1000, dtype=np.uint32)) for _ in range(3))
    for a in range(1, 6):
        steps = [
            vy.ResidentDispatchStep(affine, [x, tmp], scalars=[a]),
            vy.ResidentDispatchStep(affine, [tmp, y], scalars=[7]),
        ]
        assert gpu.run(steps, [y[998:]])[0].tolist() == [998 * 7 * a, 999 * 7 * a]
    assert len(launched) == 4
    assert len(set(launched)) == 1


def test_new_scalars_do_not_reach_runs_that_are_already_queued(gpu, affine):
    x = gpu.array(np.ones(1 << 16, np.uint32))
    step = vy.ResidentDispatchStep(affine, [x, x], scalars=[vy.param("a")])
    prepared, expected = gpu.prepare([vy.repeat([step], 300)]), 1
    for a in range(3, 43, 2):
        prepared(a=a)
        for round_index in range(300):
            expected = (expected * a + round_index) % 2**32
    assert set(x.numpy().tolist()) == {expected}


def test_scattered_ranges_take_one_wait_and_only_their_bytes(gpu):
    host = np.random.default_rng(1).integers(0, 256, 40 << 20, np.uint8)
    x = gpu.array(host)
    small = [(k * 4099, 7) for k in range(100)]
    many = [(k * 3001, 100) for k in range(5000)]
    for parts in (small, many, [*many, (20 << 20, (9 << 20) + 3)]):
        before = gpu.stats()
        got = gpu.run([], [x[start : start + length] for start, length in parts])
        after = gpu.stats()
        assert b"".join(got) == b"".join(host[start : start + length] for start, length in parts)
        assert after.waits - before.waits == 1
        assert after.bytes_downloaded - before.bytes_downloaded == sum(n for _, n in parts)


def test_a_transfer_longer_than_the_staging_ring_arrives_whole(gpu):
    host = np.random.default_rng(2).integers(0, 256, (200 << 20) + 13, np.uint8)
    sent = host.copy()
    x = gpu.array(sent)
    sent[:] = 0
    assert np.array_equal(x.numpy(), host)


def test_running_out_of_memory_leaves_the_backend_working(gpu):
    before = gpu.stats().live_bytes
    with pytest.raises(vy.OutOfMemory, match="are free"):
        gpu.allocate_resident(gpu.device.limits.max_allocation_bytes - 1)
    assert gpu.stats().live_bytes == before
    assert gpu.array([1, 2], vy.u32).numpy().tolist() == [1, 2]


def test_an_array_above_4_gib_is_filled_and_read_at_its_far_end(gpu):
    if gpu.device.limits.max_allocation_bytes < 12 << 30:
        pytest.skip("needs a GPU with 12 GiB")
    x = gpu.zeros((1 << 32) + 100, vy.u8)
    ends = gpu.run([vy.fill(x[1:-1], 9)], [x[:2], x[-2:]])
    assert [end.tolist() for end in ends] == [[0, 9], [9, 0]]


def test_ctrl_c_ends_a_long_repeat_and_leaves_the_backend_working(gpu, affine):
    x, flag = gpu.zeros(1 << 12, vy.u32), gpu.zeros(1, vy.u32)
    body = [vy.ResidentDispatchStep(affine, [x[1:], x[1:]], scalars=[3]), vy.fill(flag, 1)]
    forever = gpu.prepare([vy.repeat(body, 2**32 - 1, while_set=flag)], [x[:1]])
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        forever()
    rounds = gpu.zeros(1, vy.u32)
    assert gpu.run([vy.repeat(body, 200, while_set=flag, rounds=rounds)], [rounds])[0] == 200


def test_the_callers_own_context_is_left_current(gpu):
    from cuda.bindings import driver as cu

    seen = []

    def work():
        seen.append(gpu.array([5], vy.u32).numpy().tolist())
        seen.append(int(cu.cuCtxGetCurrent()[1]))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert seen == [[5], 0]


def test_a_forked_child_gets_a_clear_error(gpu):
    output = run_python(
        "import os\n"
        "backend = vy.open_backend('cuda')\n"
        "x = backend.array([1], vy.u32)\n"
        "stream = backend.stream()\n"
        "if os.fork() == 0:\n"
        "    for attempt in (x.numpy, backend.stream, stream.synchronize, stream.record,\n"
        "                    lambda: vy.open_backend('cuda')):\n"
        "        try: attempt()\n"
        "        except vy.BackendUnavailable as error: print(error, flush=True)\n"
        "    backend.close()\n"
        "    os._exit(0)\n"
        "os.wait()\n"
        "print('parent', x.numpy())"
    )
    assert output.count("forked after the backend 'cuda' opened") == 5
    assert "parent [1]" in output


def test_a_fault_on_the_device_is_device_lost_from_then_on(gpu):
    output = run_python(
        "import cupy\n"
        "backend = vy.open_backend('cuda')\n"
        "x = backend.array([1], vy.u32)\n"
        "x.numpy()\n"
        "cupy.RawKernel('extern \"C\" __global__ void f() { __trap(); }', 'f')((1,), (1,), ())\n"
        "try: cupy.cuda.Device().synchronize()\n"
        "except RuntimeError: pass\n"
        "for attempt in (x.numpy, backend.synchronize, lambda: backend.zeros(1, vy.u32)):\n"
        "    try: attempt()\n"
        "    except vy.DeviceLost: print('lost')\n"
        "backend.close()\n"
        "print('closed')"
    )
    assert output.startswith("lost\nlost\nlost\nclosed\n"), output
