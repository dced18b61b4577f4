"""A forked child works on a backend or is refused. It never hangs."""

import multiprocessing
import threading

import pytest

import vyre_core as vy
from vyre_core.runtime import forks
from vyre_reference.driver import ReferenceDriver

pytestmark = [
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def in_a_child(*calls):
    """What each call returns in a forked child, or its error as text."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def outcome(call):
        try:
            return call()
        except vy.BackendUnavailable as error:
            return str(error)

    child = context.Process(target=lambda: theirs.send([*map(outcome, calls)]))
    child.start()
    try:
        assert ours.poll(20)
        return ours.recv()
    finally:
        child.kill()
        child.join()


def test_the_reference_works_in_a_child(backend):
    x = backend.array([1, 2], vy.u32)
    assert in_a_child(lambda: backend.run([vy.fill(x[:1], 5)], [x])[0].tolist()) == [[5, 2]]


def test_a_child_makes_no_call_of_a_driver_that_does_not_survive(driver):
    driver.after_fork = "reopen"
    backend = vy.Backend(driver)
    x = backend.zeros(1, vy.u32)
    backend.zeros(2, vy.u32)
    calls = len(driver.log)
    refusal, *_, after = in_a_child(x.numpy, backend.stats, backend.close, lambda: len(driver.log))
    assert ("forked" in refusal, after) == (True, calls)
    assert x.numpy().tolist() == [0]


@pytest.mark.parametrize(("after_fork", "text"), [("reopen", "reference"), ("unusable", "spawn")])
def test_a_child_opens_another_only_if_the_library_can_start_again(monkeypatch, after_fork, text):
    monkeypatch.setattr(forks, "_started", set())
    monkeypatch.setattr(ReferenceDriver, "after_fork", after_fork, raising=False)
    vy.open_backend("reference").close()
    assert text in in_a_child(lambda: vy.open_backend("reference").name)[0]


def test_a_child_forked_during_another_threads_call_is_refused(driver, mock):
    entered, may_end = threading.Event(), threading.Event()
    driver.before["wait"] = lambda: (entered.set(), may_end.wait())
    thread = threading.Thread(target=mock.synchronize)
    thread.start()
    try:
        entered.wait()
        assert "another thread was in a call" in in_a_child(mock.synchronize)[0]
    finally:
        may_end.set()
        thread.join()
