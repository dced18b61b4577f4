import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from vyre_core.plugin import DiskCache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    return tmp_path / "test"


def test_an_entry_is_built_once_and_found_by_another_cache():
    assert DiskCache("test").fetch(["k"], lambda: b"first") == b"first"
    assert DiskCache("test").fetch(["k"], lambda: b"second") == b"first"


def test_keys_that_join_to_the_same_text_are_different():
    cache = DiskCache("test")
    cache.fetch(["ab", "c"], lambda: b"one")
    assert cache.fetch(["a", "bc"], lambda: b"two") == b"two"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_rebuilt_and_stored_again(folder, damage):
    cache = DiskCache("test")
    cache.fetch(["k"], lambda: b"old")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.fetch(["k"], lambda: b"new") == b"new"
    assert cache.fetch(["k"], lambda: b"newer") == b"new"


def test_a_folder_that_cannot_be_made_only_costs_a_rebuild(folder):
    folder.write_text("a file is in the way")
    assert [DiskCache("test").fetch(["k"], lambda v=v: v) for v in (b"1", b"2")] == [b"1", b"2"]


def test_a_failed_write_leaves_no_draft_behind(folder, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert DiskCache("test").fetch(["k"], lambda: b"1") == b"1"
    assert list(folder.iterdir()) == []


def test_writers_that_race_never_show_a_partial_entry(folder):
    content = os.urandom(1 << 20)

    def fetch(turn):
        return DiskCache("test").fetch([str(turn // 8)], lambda: content)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fetch, range(64))) == {content}
    assert len(list(folder.iterdir())) == 8


def test_the_folder_stays_within_its_bound(folder):
    cache = DiskCache("test", max_bytes=10_000)
    for key in range(50):
        cache.fetch([str(key)], lambda: bytes(1000))
        assert 0 < sum(entry.stat().st_size for entry in folder.iterdir()) <= 10_000


def test_the_users_own_files_are_neither_removed_nor_counted(folder):
    names = ["thesis.tex", "chapter.draft", "vyre-notes", "ab" * 32, "toolkit/libcuda.so"]
    (folder / "toolkit").mkdir(parents=True)
    for name in names:
        (folder / name).write_bytes(b"mine" * 5000)
    cache = DiskCache("test", max_bytes=10_000)
    for key in range(50):
        cache.fetch([str(key)], lambda: bytes(1000))
    assert [(folder / name).read_bytes() for name in names] == [b"mine" * 5000] * len(names)
    assert cache.fetch(["49"], lambda: b"built again") == bytes(1000)


def test_a_draft_that_a_killed_process_left_is_pruned(folder, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(os, "replace", lambda *_: None)
        killed.setattr(type(folder), "unlink", lambda *_, **__: None)
        DiskCache("test").fetch(["k"], lambda: bytes(20_000))
    (draft,) = folder.iterdir()
    DiskCache("test", max_bytes=10_000).fetch(["other"], lambda: b"1")
    assert not draft.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep caches elsewhere")
def test_the_default_folder_is_among_the_users_caches(tmp_path, monkeypatch):
    monkeypatch.delenv("VYRE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    DiskCache("test").fetch(["k"], lambda: b"1")
    assert len(list((tmp_path / "vyre" / "test").iterdir())) == 1


def test_a_miss_keeps_nothing_of_its_callers_alive(tmp_path, monkeypatch):
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))

    def caller():
        owned = {1}
        DiskCache("test").fetch(["key"], lambda: b"code")
        return weakref.ref(owned)

    gc.disable()
    try:
        assert caller()() is None
    finally:
        gc.enable()
