"""What is done and said about NVIDIA's software, on made-up machines."""

import importlib.metadata
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from processes import ended, started

from algorithms.supervised import Supervised
from libml import tf
from libml.backend import hardware, nvidia

A100 = "GPU 0: A100"


def install(site, name, version):
    (info := site / f"{name.replace('-', '_')}-{version}.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{shutil.which('sh')}\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def pips_cuda(tmp_path):
    """Its folder, in a site with a space in its name."""
    install(tmp_path / "my site", "nvidia-cuda-nvcc-cu12", "12.9.86")
    program(tmp_path / "my site/nvidia/cuda_nvcc/bin/ptxas", "")
    return tmp_path / "my site/nvidia/cuda_nvcc"


def test_the_gpu_extra_takes_the_last_cudnn_that_has_the_v100():
    needed = importlib.metadata.requires("fewlabels") + importlib.metadata.requires("tensorflow")
    rules = [r.specifier for r in map(Requirement, needed) if r.name == "nvidia-cudnn-cu12"]
    versions = ["9.10.2.21", "9.11.0.98", "9.29.0.40"]
    assert [v for v in versions if all(v in detector for detector in rules)] == ["9.10.2.21"]


def test_tensorflow_starts_with_pips_ptxas_and_without_taking_the_whole_card(pips_cuda, tmp_path):
    program(tmp_path / "cuda/bin/ptxas", "")
    script = (
        "import json, os, shutil; from libml import tf; "
        "tf.function(tf.square, jit_compile=True)(2.0); "  # XLA aborts if it cannot read its flags.
        "print(json.dumps([shutil.which('ptxas'), dict(os.environ)]))"
    )
    environment = {
        "PYTHONPATH": str(pips_cuda.parents[1]),
        "PATH": f"{tmp_path}/cuda/bin:{os.environ['PATH']}",
        "XLA_FLAGS": "--xla_gpu_autotune_level=1",
    }
    command = "env", "-u", "TF_FORCE_GPU_ALLOW_GROWTH", sys.executable, "-c", script
    with started(*command, **environment) as process:
        code, output = ended(process)
    assert code == 0, output
    ptxas, found = json.loads(output.splitlines()[-1])
    assert ptxas == str(pips_cuda / "bin/ptxas")
    assert found["XLA_FLAGS"] == f"--xla_gpu_cuda_data_dir='{pips_cuda}' --xla_gpu_autotune_level=1"
    assert found["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"


@pytest.mark.parametrize("flags", ["--xla_gpu_cuda_data_dir=/opt/cuda", "flags.txt"])
def test_a_users_own_choice_of_cuda_stands(flags, pips_cuda, monkeypatch):
    monkeypatch.syspath_prepend(pips_cuda.parents[1])
    monkeypatch.setattr(os, "environ", {"XLA_FLAGS": flags})
    nvidia.prefer_pips_compiler()
    assert os.environ == {"XLA_FLAGS": flags}


def test_the_tests_hide_a_machines_cards():
    script = "import conftest, os; print(os.environ['CUDA_VISIBLE_DEVICES'])"
    environment = {"CUDA_VISIBLE_DEVICES": "0", "PYTHONPATH": str(Path(__file__).parents[1])}
    with started(sys.executable, "-c", script, **environment) as process:
        assert ended(process) == (0, "-1\n")


@pytest.mark.parametrize(
    ("listed", "driver", "cudnn", "visible", "reason"),
    [
        (A100, "580.1", True, "-1", "hides every card"),
        ("", "", True, "0", "No NVIDIA driver answers"),
        ("Driver/library version mismatch", "", True, "0", "says: Driver/library version mismatch"),
        (A100, "470.82.01", True, "0", "CUDA 12 needs 525"),
        (A100, "580.1", False, "0", "pip install '.[gpu]'"),
        (A100, "580.1", True, "3", "numbered 0 to 0"),
        (A100, "580.1", True, "0", "LD_LIBRARY_PATH"),
    ],
)
def test_why_a_card_is_not_seen(listed, driver, cudnn, visible, reason, tmp_path, monkeypatch):
    program(tmp_path / "nvidia-smi", f"[ $1 = -L ] && echo {listed} || echo {driver}")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr(nvidia, "packages", lambda: {"cudnn": "9.10"} if cudnn else {})
    assert reason in nvidia.why_unseen()


@pytest.mark.parametrize(
    ("capability", "cudnn", "cpus", "concern"),
    [
        ((7, 0), "9.10.2.21", 4, ""),
        ((7, 0), "9.29.0.40", 4, "cuDNN 9.29.0.40 no longer supports"),
        ((7, 5), "9.29.0.40", 4, ""),
        ((9, 0), "9.10.2.21", 4, ""),
        ((9, 0), "9.10.2.21", 1, "--cpus-per-task"),
        ((12, 0), "9.10.2.21", 4, "Blackwell"),
        ((5, 2), "9.10.2.21", 4, "needs 6.0"),
    ],
)
def test_concerns_about_a_card_that_is_seen(
    capability, cudnn, cpus, concern, tmp_path, monkeypatch
):
    install(tmp_path, "nvidia-cudnn-cu12", cudnn)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cpus))
    see(capability, monkeypatch)
    assert [concern in found for found in hardware.hardware_concerns()] == [True] * bool(concern)


def test_a_run_on_a_blackwell_card_warns(tiny, monkeypatch, capsys):
    see((10, 0), monkeypatch)
    Supervised(**tiny | {"arch": "mlp", "hidden": 16, "xla": False}).train()
    assert "warning: This GPU has compute capability 10.0" in capsys.readouterr().err


def see(capability, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["card"])
    details = {"compute_capability": capability}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda card: details)
