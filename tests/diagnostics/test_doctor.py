"""`fewlabels doctor`, on this CPU and on made-up machines whose cards are logical CPU devices."""

import re
import sys

import numpy as np
import pytest
from helpers import SMALL, built, long_unless
from processes import FEWLABELS, ended, started

from libml.backend import nvidia
from libml.cli import main
from libml.diagnostics import doctor, trial
from libml.training.method import load_method

# Two cards, of which the second computes half of the gradient if FAULTY is set. One method is
# enough to see what the doctor makes of them.
TWO_CARDS = """
import json, os, sys
from libml.training.step.loss_scale import LossScale
from libml.diagnostics import trial

visible = os.environ["CUDA_VISIBLE_DEVICES"]
trial.describe = lambda: {"cards": ["A", "B"], "concerns": ["Too hot."], "libraries": []}
trial.speed = lambda **_: {"devices": visible, "step": 0.003, "steps": 2**20}
trial.METHODS = {"temporal_ensembling": {}}
if visible == "5,7" and sys.argv[1] == "steps":
    sys.argv[3] = json.dumps(json.loads(sys.argv[3]) | {"cpus": 2})
if visible == "7" and os.environ.get("FAULTY"):
    LossScale.checked = lambda _, found: {name: g / 2 for name, g in found.items()}
trial.main()
"""


def examined(capsys, *flags):
    """The exit status, and all that was printed, on one line."""
    try:
        main(["doctor", *flags])
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, " ".join("".join(capsys.readouterr()).split())


@pytest.mark.slow
@pytest.mark.long
def test_this_machine_is_ready():
    with started(FEWLABELS, "doctor") as process:
        status, output = ended(process)
    output = " ".join(output.split())
    assert status == 0 and "ready to train" in output, output
    assert "GPU None. CUDA_VISIBLE_DEVICES is '-1'" in output and "CPU Agrees with" in output
    assert re.search(r"ms a step .* (days|hours) for the papers' 1,048,576 steps", output)


@pytest.mark.slow
@pytest.mark.parametrize("faulty", [long_unless(False, False), True])
def test_each_card_is_checked_and_then_all_together(faulty, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_TRIAL", [sys.executable, "-c", TWO_CARDS])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    monkeypatch.setenv("FAULTY", "yes" * faulty)
    status, output = examined(capsys, "--precision=bfloat16")
    assert "Warning Too hot." in output and "GPU 0 Agrees" in output, output
    if faulty:
        assert status == 1 and "GPU 1 FAILED. Differs" in output
        assert "error: GPU 1 failed. Leave out what failed with CUDA_VISIBLE_DEVICES" in output
    else:
        assert status == 0 and re.search(r"All GPUs Agrees .* \(2 x CPU, bfloat16", output), output
        assert "3.0 ms a step of pseudo_label (5), so 52.4 minutes" in output and "(5,7)" in output


@pytest.fixture
def machine(monkeypatch):
    """The outcome of each task on a machine with one card, for a test to spoil."""
    steps = {"devices": "card", "precision": "bfloat16", "changes": {"weights": [3.0, 4.0]}}
    outcomes = {
        "describe": {"cards": ["A"], "concerns": [], "libraries": []},
        "reference": steps,
        "steps": steps,
        "speed": {"devices": "card", "step": 1, "steps": 9},
    }
    monkeypatch.setattr(
        doctor, "_trial", lambda task, _, given: outcomes["reference" if "cpus" in given else task]
    )
    return outcomes


@pytest.mark.parametrize(
    ("task", "change", "words"),
    [
        ("steps", {"changes": {"weights": [3.0, 6.0]}}, "difference is 40.00%, in weights"),
        ("steps", {"changes": {"weights": [3.0, np.nan]}}, "--precision=float32"),
        ("steps", {"changes": {"weights": [3.0, 4.5]}, "precision": "float32"}, "limit is 5%"),
        ("steps", {"failure": "cuDNN is missing"}, "did not run: cuDNN is missing"),
        ("reference", {"failure": "a bug"}, "even on the CPU"),
        ("speed", {"failure": "out of memory"}, "default network does not run"),
        ("describe", {"cards": []}, "would work, but on the CPU"),
    ],
)
def test_a_failure_is_status_1_and_a_remedy(task, change, words, machine, monkeypatch, capsys):
    monkeypatch.setattr(nvidia, "card_expected", lambda: True)
    assert examined(capsys)[0] == 0
    machine[task] = machine[task] | change
    status, output = examined(capsys)
    assert status == 1 and words in output and "ready" not in output


@pytest.mark.parametrize(
    ("script", "patience", "words"),
    [
        ("import os; os.write(2, b'no AVX'); os.kill(os.getpid(), 9)", 60, "no AVX It ended with"),
        ("import time; time.sleep(60)", 0.1, "stopped after 0.1 seconds"),
    ],
)
def test_a_crash_or_a_hang_in_tensorflow_is_reported(script, patience, words, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_TRIAL", [sys.executable, "-c", script])
    monkeypatch.setattr(doctor, "_PATIENCE", patience)
    status, output = examined(capsys)
    assert status == 1 and words in output and "TensorFlow does not start" in output


def test_its_methods_have_every_kind_of_state():
    models = [built(load_method(name), **SMALL | own) for name, own in trial.METHODS.items()]
    paths = " ".join(path for model in models for path in model.state())
    kinds = "cta/rates", "sure_class", "ensemble", "solver/square", "inputs/", "rotation", "recent"
    assert [kind for kind in kinds if kind not in paths] == []
