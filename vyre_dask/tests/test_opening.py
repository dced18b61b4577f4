"""The ways to a worker: a client, an address, TLS, and a local cluster."""

import asyncio
import copy
import os
import shutil
import socket
import ssl
import subprocess
import sys

import dask
import psutil
import pytest
from distributed import Client, Security
from distributed.comm import connect

import vyre_core as vy
import vyre_dask

SCRIPT = """
import sys
import vyre_core as vy

backend = vy.open_backend()
print(backend.array([4, 2], vy.u32).numpy().tolist(), flush=True)
sys.stdin.read()
"""


def works(backend):
    return backend.array([4, 2], vy.u32).numpy().tolist() == [4, 2]


def test_listing_the_backends_starts_no_cluster_and_imports_no_dask():
    code = (
        "import sys, vyre_core as vy\n"
        "(status,) = [each for each in vy.list_backends() if each.name == 'dask']\n"
        "print(status.available, status.device, 'dask' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True None False\n"


def test_a_local_cluster_listens_only_on_loopback_and_ends_with_its_backend(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, tmp_path])  # Scripts often add a Path.
    before = set(psutil.Process().children())
    with vy.open_backend("dask:inner=reference") as backend:
        assert works(backend)
        (child,) = set(psutil.Process().children()) - before
        assert child.children() == []
        assert {each.laddr.ip for each in child.net_connections()} == {"127.0.0.1"}
    assert not child.is_running()


def test_a_local_cluster_admits_only_the_process_that_started_it():
    before = set(psutil.Process().children())
    with vy.open_backend("dask:inner=reference") as backend:
        (child,) = set(psutil.Process().children()) - before
        ports = [each.laddr.port for each in child.net_connections() if each.status == "LISTEN"]
        assert len(ports) == 2
        # This one does not mind whose cluster it is, so only the cluster can refuse it.
        trusting = Security.temporary().get_connection_args("client")
        trusting["ssl_context"].verify_mode = ssl.CERT_NONE
        attempts = [("tcp", {}), ("tls", trusting)]

        async def is_admitted(port, scheme, arguments):
            try:
                comm = await connect(f"{scheme}://127.0.0.1:{port}", timeout=0.5, **arguments)
                await comm.close()
            except OSError:
                return False
            return True

        async def try_every_door():
            tries = (is_admitted(port, *attempt) for port in ports for attempt in attempts)
            return await asyncio.wait_for(asyncio.gather(*tries), 20)

        assert not any(asyncio.run(try_every_door()))
        assert "PRIVATE KEY" not in str([child.cmdline(), child.environ()])
        assert works(backend)


def test_a_local_cluster_works_where_dask_is_told_to_require_encryption(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "True")
    with dask.config.set({"distributed.comm.require-encryption": True}):
        settings = copy.deepcopy(dask.config.config)
        with vy.open_backend("dask:inner=reference") as backend:
            assert works(backend)
            assert dask.config.config == settings


def test_a_script_needs_no_guard_and_its_cluster_ends_when_it_is_killed(tmp_path, until):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        env={**os.environ, "VYRE_BACKEND": "dask:inner=reference"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as script:
        assert script.stdout.readline() == b"[4, 2]\n"
        (cluster,) = psutil.Process(script.pid).children()
        script.kill()

    def has_ended():
        try:
            return cluster.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(has_ended)


def test_an_address_and_a_worker_can_be_given_as_text(near):
    for address, info in near.scheduler_info(-1)["workers"].items():
        for worker in (address, info["name"]):
            name = f"dask:address={near.scheduler.address},worker={worker},inner=reference"
            with vy.open_backend(name) as backend:
                assert backend.device.name.endswith(f" at {address}")


def test_the_device_is_the_workers(near):
    with vy.open_backend("dask:inner=[reference:subgroup_size=8]", client=near) as backend:
        assert backend.device.subgroup_size == 8


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"inner": "nothing"}, vy.BackendUnavailable, "No backend is named 'nothing'"),
        ({"inner": "reference:x=1"}, vy.InvalidInput, "no option 'x'"),
        ({"worker": "nobody", "timeout": 0.5}, vy.BackendUnavailable, "no worker 'nobody'"),
        ({"address": "tcp://127.0.0.1:1"}, vy.InvalidInput, "only one"),
        ({"client": "text"}, vy.InvalidInput, "not a blocking distributed.Client"),
        ({"timeout": 0}, vy.InvalidInput, "timeout"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(near, options, error, text):
    with pytest.raises(error, match=text):
        vy.open_backend("dask", **{"client": near} | options)


def test_a_worker_whose_default_is_dask_does_not_pass_the_work_on(near, monkeypatch):
    monkeypatch.setenv("VYRE_BACKEND", f"dask:address={near.scheduler.address}")
    with pytest.raises(vy.BackendUnavailable, match="inner="):
        vy.open_backend()


def test_a_worker_that_cannot_take_links_says_so(make_cluster):
    with (
        dask.config.set({"distributed.worker.blocked-handlers": ["run"]}),
        make_cluster(n_workers=1, processes=False) as cluster,
        pytest.raises(vy.BackendUnavailable, match=r"cannot run vyre-dask.*disallowed"),
    ):
        vy.open_backend("dask", address=cluster.scheduler_address)


def test_an_address_without_a_scheduler_is_unavailable():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(vy.BackendUnavailable, match="Cannot connect"):
            vy.open_backend("dask", address=address, timeout=0.2)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_tls_works_through_a_client_and_through_dasks_configuration(make_cluster, tmp_path):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=dask -keyout key -out cert"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    cert, key = str(tmp_path / "cert"), str(tmp_path / "key")
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_cert": cert for role in roles} | {
        f"tls_{role}_key": key for role in roles
    }
    security = Security(require_encryption=True, tls_ca_file=cert, **files)
    settings = {"tls.ca-file": cert, "tls.client.cert": cert, "tls.client.key": key}
    with make_cluster(
        n_workers=1, processes=False, protocol="tls://", security=security
    ) as cluster:
        address = cluster.scheduler_address
        with Client(address, security=security, set_as_default=False) as client:
            with vy.open_backend("dask", client=client, inner="reference") as backend:
                assert works(backend)
                assert " at tls://" in backend.device.name
            with vyre_dask.Pool(client, "reference") as pool:
                assert pool.map(lambda backend, _: works(backend), [0]) == [True]
        with (
            dask.config.set({f"distributed.comm.{name}": file for name, file in settings.items()}),
            vy.open_backend("dask", address=address, inner="reference") as backend,
        ):
            assert works(backend)
        with pytest.raises(vy.BackendUnavailable, match="certificates"):
            vy.open_backend("dask", address=address, inner="reference")
