import numpy as np
import pytest

import vyre_core as vy
from vyre_autodiff import to_torch

torch = pytest.importorskip("torch")


def wrapped(backend, case):
    return to_torch(backend, case.steps, inputs=case.inputs, outputs=case.outputs)


def tensors(values, device="cpu"):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch on a GPU")
    made = [torch.tensor(np.asarray(each), device=device) for each in values]
    return [each.requires_grad_(each.is_floating_point() or each.is_complex()) for each in made]


def loss(results):
    return sum(
        (each.flip(0) * (1 - 2j) + 3).abs().cumsum(0).sum()
        for each in results
        if each.dtype != torch.bool
    )


def gradients(total, values):
    return torch.autograd.grad(total, [each for each in values if each.requires_grad])


@pytest.fixture
def simulate(case, open_backend):
    return wrapped(open_backend("cpu"), case)


def test_values_and_gradients_are_those_of_the_same_sums_in_torch(pairing, make_case):
    backend, device = pairing
    case = make_case(backend)
    values = tensors(case.values, device)
    found, expected = wrapped(backend, case)(*values), case.model(torch, *values)
    torch.testing.assert_close(found, expected, check_dtype=False)
    torch.testing.assert_close(
        gradients(loss(found), values), gradients(loss(expected), values), rtol=1e-5, atol=1e-9
    )


def test_gradcheck_passes(make_case, open_backend):
    case = make_case(backend := open_backend("cpu"))
    case = case._replace(outputs=[each for each in case.outputs if each.dtype is not vy.bool_])
    # The one case with f32 is linear in each input, so a long step is exact.
    step = 2**-6 if make_case.__name__ == "mixed" else 1e-6
    values = [v.double() if v.dtype == torch.float32 else v for v in tensors(case.values)]
    assert torch.autograd.gradcheck(wrapped(backend, case), values, eps=step)


def test_calls_do_not_disturb_each_other_or_the_arrays(case, simulate):
    u, total = case.outputs
    u.upload(np.full(5, 7.0))
    total.upload([8.0])
    start, k, n = values = tensors(case.values)

    def chained(function):
        first, _ = function(start, k, n)
        return loss([first, *function(first, k / 2, n), *function(start, k, n)])

    found, expected = chained(simulate), chained(lambda *v: case.model(torch, *v))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found, values), gradients(expected, values))
    assert (u.numpy().tolist(), float(total)) == ([7] * 5, 8)
    assert start.tolist() == case.values[0].tolist()


def test_python_numbers_and_tensors_with_gaps_are_taken(case, simulate):
    start = torch.arange(10, dtype=torch.float64)[::2]
    torch.testing.assert_close(simulate(start, 0.1, 3), case.model(torch, start, 0.1, 3))


def test_one_output_is_a_tensor_and_torch_func_differentiates_it(case, open_backend):
    simulate = wrapped(open_backend("cpu"), case._replace(outputs=case.outputs[1].reshape(())))
    start, k, n = values = tensors(case.values)
    expected = gradients(case.model(torch, *values)[1].sum(), [start])[0]
    torch.testing.assert_close(torch.func.grad(simulate)(start, k, n), expected)


def test_a_second_derivative_is_refused(case, simulate):
    start, k, n = tensors(case.values)
    (slope,) = torch.autograd.grad(simulate(start, k, n)[1], k, create_graph=True)
    with pytest.raises(vy.Unsupported, match="again"):
        (slope + k).backward()


def test_an_input_that_changes_before_the_backward_pass_is_refused(case, simulate):
    start, k, n = tensors(case.values)
    _, total = simulate(changed := start * 1, k, n)
    changed += 1
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ((np.zeros(5), 0.1), "has 3 inputs, but was given 2"),
        ((np.zeros(4), 0.1, 3), r"Argument 0 is float64\[4\], but inputs\[0\] is float64\[5\]"),
        ((np.zeros(5, np.float32), 0.1, 3), "Argument 0 is float32"),
        ((np.zeros(5), 1j, 3), "Argument 1 is complex128"),
        ((np.zeros(5), 0.1, 2.5), "Argument 2 is float64"),
    ],
)
def test_a_wrong_argument_is_named(simulate, values, said):
    with pytest.raises(vy.InvalidInput, match=said):
        simulate(*values)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda u, k, n: {"inputs": u}, "give a list"),
        (lambda u, k, n: {"outputs": []}, "give a list"),
        (lambda u, k, n: {"inputs": [u, k]}, r"parameters \['k', 'n'\], but inputs has \['k'\]"),
        (lambda u, k, n: {"inputs": [u, u[4:], k, n]}, "share memory"),
        (lambda u, k, n: {"inputs": [u.numpy(), k, n]}, r"inputs\[0\] is"),
        (lambda u, k, n: {"outputs": [u, u.copy()]}, "do not use"),
        (lambda u, k, n: {"outputs": u.view(vy.f16)}, "f16"),
        (lambda u, k, n: {"outputs": u.view(vy.i64)}, "No output holds floats"),
    ],
)
def test_wrong_inputs_or_outputs_are_named(case, open_backend, change, said):
    with pytest.raises(vy.InvalidInput, match=said):
        wrapped(open_backend("cpu"), case._replace(**change(*case.inputs)))


def test_work_on_a_stream_of_torchs_own_stays_in_order_and_on_the_gpu(long_case):
    gpu, steps, u, spare = long_case
    (start,) = tensors([0.0], "cuda")
    same = to_torch(gpu, steps, inputs=[u], outputs=spare)
    same(start.expand(u.shape)).sum().backward()  # Compiling would hide a race.
    torch.cuda.synchronize()
    uploaded = gpu.stats().bytes_uploaded
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(u.shape, dtype=torch.float64, device="cuda")
        for _ in range(300):
            x += 1
        y = same(x.requires_grad_())
        (y * y).sum().backward()
        assert (y == 300).all()
        assert (x.grad == 600).all()
    assert gpu.stats().bytes_uploaded - uploaded < 1000


@vy.kernel
def halve(x: vy.ReadWrite[vy.f64], floor: vy.Read[vy.f64], again: vy.Write[vy.u32]):
    x[0] = x[0] / 2
    again[0] = vy.u32(x[0] > floor[0])


def test_flags_handles_and_host_arrays_are_copied_too(open_backend):
    backend = open_backend("cpu")
    x, floor, again = backend.zeros(1, vy.f64), np.ones(1), backend.zeros(1, vy.u32)
    flag, rounds = backend.array([1], vy.u32), backend.zeros(1, vy.u32)
    loop = vy.repeat([halve.step(x, floor, again)], while_set=again.handle, rounds=rounds)
    shrink = to_torch(backend, [vy.when(flag, [loop])], inputs=[x], outputs=[x, rounds])
    floor[0] = 100
    flag.upload([0])
    starts = tensors([[5.0], [20.0]])
    results = [shrink(start) for start in starts]
    assert [(y.item(), count.item()) for y, count in results] == [(5 / 8, 3), (20 / 32, 5)]
    assert torch.cat(gradients(sum(y for y, _ in results), starts)).tolist() == [1 / 8, 1 / 32]
