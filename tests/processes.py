"""Real `fewlabels` processes, for tests that signal them or join them as workers."""

import contextlib
import functools
import json
import os
import signal
import site
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

from libml import tf
from libml.config.fields import as_flags
from libml.store.checkpoints import Checkpoint

FEWLABELS = str(Path(sys.executable).with_name("fewlabels"))
PATIENCE = 240  # Seconds until a test gives up. None is expected to come near it.


@contextlib.contextmanager
def started(*command, **environment):
    """A process with all its output in `stdout`, killed at the end if it is still there."""
    with subprocess.Popen(
        list(map(str, command)),
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(folder):
    """An environment with the last commit, by way of a wheel, as pip does it."""
    root, venv, pip = Path(__file__).parents[1], folder / "venv", (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", f"git+{root.as_uri()}", cwd=folder)
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=folder)
    run(*pip, f"--python={venv}", "install", "--no-deps", *folder.glob("*.whl"), cwd=folder)
    # Borrow the dependencies. A folder named in a .pth file does not bring the editable install.
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    where = run(venv / "bin/python", "-c", "import libml; print(libml.__file__)", cwd=folder)
    assert Path(where).is_relative_to(venv)
    return venv


@functools.cache
def _warm():
    script = Path(__file__).with_name("warm.py")
    return subprocess.Popen([sys.executable, "-P", script], stdin=subprocess.PIPE, text=True)


class _Fork:
    """As much of a Popen as the tests use."""

    def __init__(self, folder):
        self._folder = folder
        self.pid = int(wait_until(lambda: self._read("pid"), _warm()))

    def poll(self):
        self.returncode = int(text) if (text := self._read("status")) else None
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, timeout):
        wait_until(lambda: self.poll() is not None)
        return self._read("output"), None

    def _read(self, name):
        return (self._folder / name).read_text() if (self._folder / name).exists() else ""


@contextlib.contextmanager
def forked(script, *arguments, **environment):
    """Like `started` for `python -c`, but with no wait for TensorFlow's import."""
    with tempfile.TemporaryDirectory() as folder:
        job = folder, script, list(map(str, arguments)), str(Path.cwd()), os.environ | environment
        print(json.dumps(job), file=_warm().stdin, flush=True)
        process = _Fork(Path(folder))
        try:
            yield process
        finally:
            process.kill()
            ended(process)


def command(*arguments, **environment):
    return forked("from libml.cli import main; main()", *arguments, **environment)


def training(method, settings, **environment):
    return command("train", method, *as_flags(settings), **environment)


def ended(process):
    """Its exit status and output."""
    output, _ = process.communicate(timeout=PATIENCE)
    return process.returncode, output


def wait_until(condition, *processes):
    """The condition's first true value. The processes must stay alive until then."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        for process in processes:
            assert process.poll() is None, ended(process)
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def newest(train_dir):
    """Labelled images of the newest checkpoint, or -1."""
    paths = train_dir.glob("*/tf/model.ckpt-*.npz")
    return max((int(path.stem.partition("-")[2]) for path in paths), default=-1)


def reported(train_dir):
    """Labelled images of the last report, or -1."""
    paths = train_dir.glob("*/stats/reports.json")
    return max((json.loads(path.read_text())[-1]["images"] for path in paths), default=-1)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def tf_configs(count):
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(count)]}
    tasks = [{"type": "worker", "index": index} for index in range(count)]
    return [json.dumps({"cluster": cluster, "task": task}) for task in tasks]


def outcome(folder):
    """All that a run leaves which must not depend on how it was stopped."""
    events = [
        (event.step, value.tag, value.tensor.tensor_content)
        for path in folder.glob("tf/events.*")
        for event in tf.compat.v1.train.summary_iterator(str(path))
        for value in event.summary.value
        if value.tag != "global_step/sec"
    ]
    return {
        "state": {name: a.tobytes() for name, a in Checkpoint.find(str(folder)).arrays.items()},
        "stats": {path.name: path.read_text() for path in folder.glob("stats/*")},
        "events": sorted(events),
    }


def assert_close_runs(folder, reference):
    """The same state and reports, within what another order of additions explains."""
    found, expected = (Checkpoint.find(str(path)) for path in (folder, reference))
    assert found.arrays.keys() == expected.arrays.keys()
    for name, array in expected.arrays.items():
        np.testing.assert_allclose(found.arrays[name], array, rtol=1e-3, atol=1e-4, err_msg=name)
    for ours, theirs in zip(found.reports, expected.reports, strict=True):
        np.testing.assert_allclose([ours[tag] for tag in theirs], [*theirs.values()], 1e-3, 1e-4)
