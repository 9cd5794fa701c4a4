"""Several devices and several workers compute what one device does."""

import contextlib
import json
import os
import signal

import numpy as np
import pytest
from helpers import eager_to_learn, long_unless, only_run, save_pictures, stripes
from processes import (
    assert_close_runs,
    ended,
    forked,
    newest,
    outcome,
    tf_configs,
    wait_until,
)

from libml import UserError, tf
from libml.backend.cluster import find_cluster
from libml.backend.shard import Shard
from libml.backend.workers import join_workers
from libml.config.fields import as_flags
from libml.config.methods import method_names
from libml.store.checkpoints import Checkpoint
from libml.training.method import load_method

WITH_DEVICES = """
import gc, os, sys
from libml import cli, tf
from libml.backend import workers
from libml.training import loop

run = loop.Loop.run
loop.Loop.run = lambda self: (gc.collect(), run(self))  # The replicas' variables must outlive it.
devices, workers._JOIN_SECONDS = map(int, sys.argv[1:3])
logical = [tf.config.LogicalDeviceConfiguration()] * devices
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], logical)
if "SMOOTH" in os.environ:
    from libml.networks.layers import LeakyReLU
    LeakyReLU.call = lambda self, x: 0.1 * x + 0.9 * tf.nn.softplus(x)
cli.main(["train", *sys.argv[3:]])
"""
# Four steps of an odd size. Some biases have no true gradient, and with a tiny epsilon Adam would
# make steps of their rounding.
FOUR_STEPS = {"batch": 257, "train_kimg": 1, "dropout": 0.2, "adam_epsilon": 1e-2}
# In their four steps, rounding takes some activations across the leaky ReLU's kink. That changes a
# gradient by far more than the rounding itself, so they are compared with a smooth activation.
ON_A_KINK = "comatch", "crmatch", "simmatch"


def on_devices(count, name, settings, join_seconds=600, **environment):
    return forked(WITH_DEVICES, count, join_seconds, name, *as_flags(settings), **environment)


@contextlib.contextmanager
def as_workers(name, *each):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(on_devices(1, name, settings, TF_CONFIG=config))
            for settings, config in zip(each, tf_configs(len(each)), strict=True)
        ]


def on_one_device(name, settings, tmp_path):
    load_method(name)(**settings | {"train_dir": tmp_path / "one"}).train()
    return run_of(name, tmp_path / "one")


def run_of(name, train_dir):
    (folder,) = train_dir.glob(f"*_{name}_*")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "devices", "extra"),
    [
        *(
            long_unless(name == "temporal_ensembling", name, 2, {})
            for name in method_names()
            if name not in ON_A_KINK
        ),
        ("pseudo_label", 2, {"arch": "mlp", "pretrain": True}),  # Two runs in one process.
        long_unless(
            False, "pi_model", 3, {"arch": "shake", "scales": 2, "input_noise": 0.1, "zca": True}
        ),
        ("flexmatch", 2, {"xla": True, "sync_bn": False, "arch": "mlp", "dropout": 0}),
    ],
    ids=str,
)
def test_logical_devices_match_one(name, devices, extra, tiny, tmp_path):
    settings = eager_to_learn(load_method(name), **tiny | FOUR_STEPS | extra)
    with on_devices(devices, name, settings) as process:
        reference = on_one_device(name, settings | {"xla": False}, tmp_path)
        code, output = ended(process)
    assert code == 0 and f"{devices} x CPU" in " ".join(output.split()), output
    assert_close_runs(run_of(name, tiny["train_dir"]), reference)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "extra"),
    [
        *(long_unless(False, name, {}) for name in ON_A_KINK),
        long_unless(False, "adamatch", {"arch": "lean", "rotation": 1}),
    ],
    ids=str,
)
def test_logical_devices_match_one_with_a_smooth_activation(name, extra, tiny, tmp_path):
    settings = eager_to_learn(load_method(name), **tiny | FOUR_STEPS | extra)
    for count in 1, 2:
        own = settings | {"train_dir": tmp_path / str(count)}
        with on_devices(count, name, own, SMOOTH="1") as process:
            code, output = ended(process)
        assert code == 0 and ("2 x CPU" in " ".join(output.split())) == (count == 2), output
    assert_close_runs(only_run(tmp_path / "2"), only_run(tmp_path / "1"))


@pytest.mark.slow
@pytest.mark.long
def test_mean_only_batch_norm_gives_the_gradients_of_one_device(tiny, tmp_path):
    """By their norm and at fixed weights: so narrow a convlarge is chaotic, on one device too."""
    settings = tiny | FOUR_STEPS | {"arch": "convlarge", "image_size": 12, "lr": 0, "batch": 33}
    with on_devices(2, "supervised", settings) as process:
        reference = on_one_device("supervised", settings, tmp_path)
        assert ended(process)[0] == 0

    def velocity(folder):
        arrays = Checkpoint.find(str(folder)).arrays
        return np.concatenate([a.ravel() for name, a in arrays.items() if "velocity" in name])

    found, expected = velocity(only_run(tiny["train_dir"])), velocity(reference)
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, long_unless(False, True)])
def test_per_replica_statistics_learn_as_well(xla, tiny, tmp_path):
    settings = tiny | {"train_kimg": 5, "sync_bn": False, "xla": xla}
    with on_devices(2, "pseudo_label", settings) as process:
        reference = Checkpoint.find(str(on_one_device("pseudo_label", settings, tmp_path)))
        assert ended(process)[0] == 0
    found = Checkpoint.find(str(only_run(tiny["train_dir"])))
    assert found.reports[-1]["accuracy"] == 100
    for name in (name for name in found.arrays if name.endswith("moving_variance")):
        np.testing.assert_allclose(found.arrays[name], reference.arrays[name], rtol=0.2)
        assert not np.allclose(found.arrays[name], reference.arrays[name], rtol=1e-4)


def test_every_replica_gets_its_share_of_each_view():
    kinds = np.repeat([0, 1, 2], [64, 448, 448])
    for index in range(8):
        assert np.bincount(Shard(index, 8, len(kinds)).take(kinds)).tolist() == [8, 56, 56]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("flexmatch", {}),
        long_unless(False, "vat", {}),
        ("pseudo_label", {"arch": "mlp", "pretrain": True}),
    ],
    ids=str,
)
def test_two_workers_match_one_device_and_only_the_chief_writes(name, extra, tiny, tmp_path):
    settings = eager_to_learn(load_method(name), **tiny | FOUR_STEPS | extra)
    elsewhere = settings | {"train_dir": tmp_path / "unshared"}
    with as_workers(name, settings, elsewhere) as (chief, other):
        reference = on_one_device(name, settings, tmp_path)
        (code, output), (other_code, other_output) = ended(chief), ended(other)
    assert code == 0 and ", 2 workers," in " ".join(output.split()), output
    assert other_code == 0 and other_output.endswith("exits.\n"), other_output
    assert not elsewhere["train_dir"].exists()
    assert_close_runs(run_of(name, tiny["train_dir"]), reference)


@pytest.mark.slow
def test_two_workers_that_stream_their_shares_match_two_devices_that_have_all(tiny, tmp_path):
    arrays = stripes(48, 0, (20, 24, 3))
    names = [f"{label}/{n}.jpg" for n, label in enumerate(arrays["y_train"])]
    save_pictures(tmp_path / "set", arrays["x_train"], names)
    own = {"dataset": f"{tmp_path}/set.1@12-6", "stream": True, "image_size": 8, "sync_bn": False}
    settings = tiny | own | {"batch": 256, "uratio": 1, "train_kimg": 1, "confidence": 0}
    with as_workers("fixmatch", settings, settings) as workers:
        assert [ended(worker)[0] for worker in workers] == [0, 0]
    with on_devices(2, "fixmatch", settings | {"train_dir": tmp_path / "one"}) as process:
        assert ended(process)[0] == 0
    assert_close_runs(only_run(tiny["train_dir"]), only_run(tmp_path / "one"))


@pytest.mark.slow
def test_workers_stop_together_and_resume_to_the_same_bits(tiny, tmp_path):
    settings, runs = tiny | {"train_kimg": 4}, tiny["train_dir"]
    with as_workers("temporal_ensembling", settings, settings) as workers:
        wait_until(lambda: newest(runs) > 0, *workers)
        workers[1].send_signal(signal.SIGUSR1)
        assert [ended(worker)[0] for worker in workers] == [128 + signal.SIGUSR1] * 2
    assert newest(runs) < 4 * 1024
    for again in settings, settings | {"train_dir": tmp_path / "whole"}:
        with as_workers("temporal_ensembling", again, again) as workers:
            assert [ended(worker)[0] for worker in workers] == [0, 0]
    assert outcome(only_run(runs)) == outcome(only_run(tmp_path / "whole"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lost", "number"),
    [(0, signal.SIGKILL), long_unless(False, 1, signal.SIGKILL), (1, signal.SIGSTOP)],
    ids=str,
)
def test_when_a_worker_is_lost_the_other_exits_and_one_process_resumes(lost, number, tiny, capsys):
    settings, runs = tiny | {"train_kimg": 20}, tiny["train_dir"]
    with as_workers("supervised", settings, settings) as workers:
        wait_until(lambda: newest(runs) > 0, *workers)
        workers[lost].send_signal(number)
        code, output = ended(workers[1 - lost])
    assert code == 1 and "Lost another worker" in output and "Traceback" not in output, output
    done = newest(runs) / 1024
    assert load_method("supervised")(**settings).train()["last01"] == 100
    assert f"{done:.1f} of 20 kimg were done" in capsys.readouterr().out
    reports = Checkpoint.find(str(only_run(runs))).reports
    assert [report["images"] // 1024 for report in reports] == list(range(1, 21))


@pytest.mark.slow
def test_workers_with_different_settings_are_refused(tiny):
    with as_workers("supervised", tiny, tiny | {"lr": 1}) as (chief, other):
        code, output = ended(other)
        assert code == 1 and "other settings or other data" in output
        assert ended(chief)[0] == 1
    assert newest(tiny["train_dir"]) == -1


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 1])
def test_a_worker_that_never_comes_is_not_waited_for_without_end(index, tiny):
    with on_devices(1, "supervised", tiny, 3, TF_CONFIG=tf_configs(2)[index]) as process:
        code, output = ended(process)
    assert code == 1 and "missing after 3 seconds" in " ".join(output.split())


@pytest.mark.parametrize(
    ("hosts", "gpus", "exchange"), [("ab", 4, "NCCL"), ("bb", 4, "AUTO"), ("ab", 0, "AUTO")]
)
def test_a_worker_offers_its_gpus_to_nccl_and_bypasses_a_web_proxy(
    hosts, gpus, exchange, monkeypatch
):
    cluster = {"worker": [f"{host}:{port}" for port, host in enumerate(hosts)]}
    config = {"cluster": cluster, "task": {"type": "worker", "index": 1}}
    monkeypatch.setattr(os, "environ", {"TF_CONFIG": json.dumps(config)})
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [kind] * gpus)
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", lambda *given: given)
    workers = join_workers.__wrapped__()
    resolver, options = workers.strategy
    assert (workers.index, workers.count, workers.chief) == (1, 2, False)
    assert resolver.num_accelerators() == {"GPU": gpus}
    assert options.implementation.name == exchange
    assert os.environ["no_grpc_proxy"] == ",".join(hosts)  # noqa: SIM112 (gRPC's own spelling)


def test_the_chief_comes_first(monkeypatch):
    cluster = {"worker": ["b:1", "c:1"], "chief": ["a:1"]}
    config = {"cluster": cluster, "task": {"type": "worker", "index": 1}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert find_cluster() == (["a:1", "b:1", "c:1"], 2)


@pytest.mark.parametrize(
    "text",
    [
        "{'cluster': 1}",
        "[]",
        '{"cluster": {"worker": ["a:1", "b:1"]}}',
        '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 2}}',
        '{"cluster": {"worker": ["a:1", "a:1"]}, "task": {"type": "worker", "index": 0}}',
        '{"cluster": {"worker": ["a", "b"]}, "task": {"type": "worker", "index": 0}}',
        '{"cluster": {"worker": ["a:1"], "ps": ["b:1"]}, "task": {"type": "worker", "index": 0}}',
    ],
)
def test_a_wrong_tf_config_is_named(text, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(UserError, match="TF_CONFIG"):
        find_cluster()


def test_the_tasks_of_an_srun_are_workers_unless_told_otherwise(monkeypatch):
    variables = {"JOB_ID": 7, "STEP_NUM_TASKS": 3, "PROCID": 2, "LOCALID": 0}
    variables |= {"STEP_NODELIST": "gpu[08-10]", "STEP_TASKS_PER_NODE": "1(x3)"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setenv("SLURMD_NODENAME", "gpu10")
    assert find_cluster() == (["gpu08:20112", "gpu09:20112", "gpu10:20112"], 2)
    with monkeypatch.context() as patch:
        patch.setenv("SLURM_PTY_PORT", "4000")
        assert find_cluster() == ([], 0)
        patch.setenv("SLURM_TASK_PID", str(os.getpid()))  # srun --pty fewlabels train
        assert len(find_cluster()[0]) == 3
    monkeypatch.setenv("TF_CONFIG", "{}")
    assert find_cluster() == ([], 0)
