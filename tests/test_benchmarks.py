"""The replay driver against the product, and the benchmark's own arithmetic. Nothing is timed."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import eager_to_learn, only_run
from numpy.testing import assert_allclose

from benchmarks import program
from benchmarks.export import export
from benchmarks.one_run import measure
from libml import UserError
from libml.checkpoints import Checkpoint
from libml.methods import load_method

ROOT = Path(__file__).parents[1]


def replay(*arguments):
    """In the environment without TensorFlow that `make test-slow` builds."""
    command = [ROOT / ".venv/replay/bin/python", "-m", "benchmarks.replay", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision", "tolerance"),
    [
        ("fixmatch", "float32", 1e-4),
        ("temporal_ensembling", "float32", 1e-4),
        ("supervised", "bfloat16", 2e-2),
    ],
)
def test_a_replay_in_two_commands_ends_as_the_product_does(
    name, precision, tolerance, tiny, tmp_path
):
    method = load_method(name)
    settings = eager_to_learn(method, **tiny | {"batch": 256, "precision": precision})
    summary = method(**settings, xla=True).train()
    product = Checkpoint.find(str(only_run(tiny["train_dir"])))
    exported, first, second = (tmp_path / part for part in ("exported", "first", "second"))
    export(exported, name, settings)

    for flags in ["--minutes=0", "--output", first], ["--resume", first, "--output", second]:
        done = replay(exported, *flags)
        assert done.returncode == 0, done.stderr
    result = json.loads((second / "replayed.json").read_text())
    assert [start["step"] for start in result["starts"]] == [2, 8]
    assert result["accuracy"] == summary
    for found, wanted in zip(result["reports"], product.reports, strict=True):
        wanted = {tag: value for tag, value in wanted.items() if "pseudo_labels/" not in tag}
        assert found == pytest.approx(wanted, rel=tolerance)  # The guesses are in the state.
    state = program.load_state(second)
    for path, wanted in product.arrays.items():
        assert_allclose(state[path], wanted, rtol=tolerance, atol=tolerance, err_msg=path)

    assert "already holds a state" in replay(exported, "--output", second).stderr
    export(tmp_path / "other", name, settings | {"seed": 1})
    assert "another export" in replay(tmp_path / "other", "--resume", first).stderr


def test_a_state_is_saved_in_parts_and_a_missing_part_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "_PART_BYTES", 1000)
    state = {"a/b": np.random.default_rng(0).random(2000), "seen": np.int64(3)}
    program.save_state(tmp_path, state)
    assert max(path.stat().st_size for path in tmp_path.iterdir()) == 1000
    np.testing.assert_equal(program.load_state(tmp_path), state)
    (tmp_path / "state.003").unlink()
    with pytest.raises(UserError, match="Cannot read the state"):
        program.load_state(tmp_path)


def test_the_benchmark_follows_a_real_run_and_counts_its_operations(tiny):
    figures = measure(load_method("pseudo_label")(**tiny | {"train_kimg": 64}), seconds=0)
    kernels = 3 * 3 * (3 * 16 + 16 * 4 + 4 * 4) + 16 * 4
    assert figures["forward_flop"] == 2 * (8 * 8 * kernels + 4 * 3)
    assert 4 <= figures["steps"] < 1024
    assert figures["peak"] >= figures["own_late"] > 1e8
