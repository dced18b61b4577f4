"""Checked against whichever bindings are installed: tox runs this with those of 12 and of 13."""

import ast
import ctypes
import inspect
from pathlib import Path
from types import SimpleNamespace

import pytest

import vyre_core as vy
import vyre_cuda

cu = pytest.importorskip("cuda.bindings.driver")


def test_a_node_is_added_with_each_argument_in_its_place(monkeypatch):
    from vyre_cuda import compat

    signature, calls = inspect.signature(cu.cuGraphAddNode), []
    monkeypatch.setattr(cu, "cuGraphAddNode", lambda *args: calls.append(signature.bind(*args)))
    compat.graph_add_node("graph", ("a", "b"), "params")
    (call,) = calls
    assert call.arguments.pop("dependencyData", None) is None
    assert call.arguments == {
        "hGraph": "graph",
        "dependencies": ["a", "b"],
        "numDependencies": 2,
        "nodeParams": "params",
    }


def test_an_edge_is_added_with_its_data(monkeypatch):
    from vyre_cuda import compat, graph

    calls, edge = [], graph._early_start()
    for name in {"cuGraphAddDependencies", "cuGraphAddDependencies_v2"} & set(dir(cu)):
        bind = inspect.signature(getattr(cu, name)).bind
        monkeypatch.setattr(cu, name, lambda *args, bind=bind: calls.append(bind(*args)))
    compat.graph_add_edge("graph", "a", "b", edge)
    assert (calls[0].arguments["edgeData"], calls[0].arguments["to"]) == ([edge], ["b"])


def test_every_driver_call_outside_compat_fits_these_bindings():
    calls = [
        node
        for path in Path(vyre_cuda.__file__).parent.rglob("*.py")
        if path.name != "compat.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("cu.cu")
    ]
    assert len(calls) > 20
    for call in calls:
        inspect.signature(getattr(cu, call.func.attr)).bind(*call.args)


def test_only_cupys_documented_modules_are_imported():
    files = Path(vyre_cuda.__file__).parent.rglob("*.py")
    assert [path.name for path in files if "cupy_backends" in path.read_text()] == []


@pytest.mark.parametrize("is_cooperative", [False, True])
def test_a_launch_has_each_argument_in_its_place(is_cooperative):
    from vyre_cuda.kernels import KernelLaunch

    function = SimpleNamespace(handle=16)
    launch = KernelLaunch(function, (1, 2, 3), (4, 5, 6), [9], 0, is_cooperative, shared_bytes=7)
    queue = launch.on(32)
    given = inspect.signature(queue.func).bind(*queue.args).arguments
    names = ["f", "gridDimY", "blockDimZ", "sharedMemBytes", "hStream"]
    assert [int(given[name]) for name in names] == [16, 2, 6, 7, 32]
    assert ctypes.POINTER(ctypes.c_uint64).from_address(given["kernelParams"])[0] == 9


def test_the_backend_imports_with_these_bindings():
    from vyre_cuda.driver import CudaDriver

    assert callable(CudaDriver.prepare)


@pytest.mark.parametrize(
    ("driver", "fix"),
    [(12080, r'uninstall cupy-cuda13x.*install "\.\[cuda\]"'), (12020, "CUDA 12.4 or later")],
)
def test_a_driver_too_old_for_cuda_13_is_told_the_way_on(monkeypatch, driver, fix):
    success = cu.CUresult.CUDA_SUCCESS
    monkeypatch.setattr(cu, "cuInit", lambda flags: (success,))
    monkeypatch.setattr(cu, "cuDriverGetVersion", lambda: (success, driver))
    monkeypatch.setattr("vyre_cuda.devices.BINDINGS_MAJOR", 13)
    with pytest.raises(vy.BackendUnavailable, match=fix):
        vy.open_backend("cuda")
