"""File systems whose `flock` fails, or holds on one node only."""

import errno
import fcntl
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import load
from processes import PATIENCE, wait_until

from algorithms.supervised import Supervised
from libml import UserError
from libml.data.importers.npz import NpzImporter
from libml.utils import locks
from libml.utils.locks import locked


def failing(number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    return flock


def on_this_node_only(*_):
    """Succeeds, as it would for two processes on different nodes."""


@pytest.fixture(autouse=True)
def _short_leases(monkeypatch):
    monkeypatch.setattr(locks, "_LEASE_SECONDS", 2.0)


@pytest.mark.parametrize("number", [524, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_a_run_and_its_cache_need_no_flock(number, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(number))
    settings = tiny | {"cache_dir": tmp_path / "cache"}
    assert Supervised(**settings).train()["last01"] == 100
    assert not list(tmp_path.rglob("*.lease"))


@pytest.mark.parametrize("flock", [failing(524), on_this_node_only])
def test_a_live_holder_keeps_others_out_for_longer_than_a_lease(flock, tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", flock)
    path = tmp_path / ".lock"
    with (
        locked(path, "it", wait=False),
        pytest.raises(UserError, match="Another process is at work on it"),
        locked(path, "it", wait=False),
    ):
        pass


@pytest.mark.parametrize(
    ("holder", "waits"),
    [("another-node 1 5\n", True), ("", True), (f"{socket.gethostname()} {2**30} 5\n", False)],
    ids=["elsewhere", "unwritten", "here"],
)
def test_the_lease_of_a_process_that_died_is_taken_over(holder, waits, tmp_path, capsys):
    (lease := tmp_path / ".lock.lease").write_text(holder)
    with locked(tmp_path / ".lock", "it", wait=False):
        assert lease.read_text().split()[1] == str(os.getpid())
    assert ("Waiting" in capsys.readouterr().out) == waits and not lease.exists()


def test_a_holder_that_was_taken_over_leaves_the_new_lease(tmp_path):
    with locked(tmp_path / ".lock", "it", wait=False):
        (lease := tmp_path / ".lock.lease").unlink()
        lease.write_text("another-node 1 5\n")
    assert lease.exists()


def test_another_failure_of_flock_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(errno.EIO))
    with pytest.raises(UserError, match="Cannot lock"), locked(tmp_path / ".lock", "it", wait=True):
        pass


def test_tasks_on_two_nodes_leave_each_others_half_built_cache_alone(
    stripes_npz, tmp_path, monkeypatch
):
    monkeypatch.setattr(fcntl, "flock", on_this_node_only)
    said, read, go_on = [], NpzImporter.read, threading.Event()
    for module in "libml.utils.locks", "libml.data.cache":
        monkeypatch.setattr(f"{module}.say", said.append)
    monkeypatch.setattr(NpzImporter, "read", lambda *given: go_on.wait(PATIENCE) and read(*given))
    with ThreadPoolExecutor() as pool:
        tasks = []
        for count in 1, 2:
            tasks.append(pool.submit(load, stripes_npz, cache_dir=tmp_path))
            wait_until(lambda count=count: len(said) == count)
        go_on.set()
        assert len({task.result().source.digest for task in tasks}) == 1
    assert [line.split()[0] for line in said] == ["Reading", "Waiting"]
