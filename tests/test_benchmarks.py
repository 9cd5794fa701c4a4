"""The replay driver against the product, and the benchmark's own arithmetic. Nothing is timed."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import changed, eager_to_learn, only_run
from numpy.testing import assert_allclose

from benchmarks import gpu, h100, hlo, parts
from benchmarks.export import export
from benchmarks.folders import trials
from benchmarks.one_run import measure
from libml import Pile, UserError
from libml.config.fields import as_flags
from libml.config.flags import parse_flags
from libml.networks.settings import _ARCHITECTURES
from libml.store.checkpoints import Checkpoint
from libml.sweeps.sweep_file import read_sweep
from libml.training.method import load_method
from libml.utils.files import read_json, write_json

ROOT = Path(__file__).parents[1]


def without_tensorflow(*arguments):
    """Python in the environment that `make test-slow` builds."""
    command = [ROOT / ".venv/replay/bin/python", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision", "tolerance"),
    [
        pytest.param("fixmatch", "float32", 1e-4, marks=pytest.mark.long),
        pytest.param("temporal_ensembling", "float32", 1e-4, marks=pytest.mark.long),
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
    exported, output = tmp_path / "exported", tmp_path / "output"
    export(exported, name, settings)
    assert "mhlo.copy" not in (exported / "program.json").read_text()  # A GPU's JAX refuses it.

    for minutes, step in (0, 2), (8, 8):
        done = without_tensorflow(
            "-m", "benchmarks.replay", exported, output, f"--minutes={minutes}"
        )
        assert done.returncode == 0, done.stderr
        result = read_json(output / "replayed.json")
        assert (result["step"], result["finished"]) == (step, step == 8)
    assert result["accuracy"] == summary
    for found, wanted in zip(result["reports"], product.reports, strict=True):
        wanted = {tag: value for tag, value in wanted.items() if "pseudo_labels/" not in tag}
        assert found == pytest.approx(wanted, rel=tolerance)  # The guesses are in the state.
    state = np.load(output / "state.npz")
    for path, wanted in product.arrays.items():
        assert_allclose(state[path], wanted, rtol=tolerance, atol=tolerance, err_msg=path)

    write_json(exported / "program.json", read_json(exported / "program.json") | {"settings": {}})
    refused = without_tensorflow("-m", "benchmarks.replay", exported, output)
    assert "another export" in refused.stderr


@pytest.mark.slow
@pytest.mark.long
def test_the_gpu_plan_goes_on_where_it_stopped_even_on_another_machine(tiny, tmp_path, monkeypatch):
    plan = {"pseudo_label": ("pseudo_label",), "reference": gpu.RUNS["reference_pseudo_label"]}
    monkeypatch.setattr(gpu, "RUNS", plan)
    monkeypatch.setattr(gpu, "_SENT_BYTES", 20_000)
    gpu.prepare(tmp_path / "sent", as_flags(tiny | {"arch": "mlp", "hidden": 16}))

    def run(machine, minutes, least_seconds):
        script = (
            f"from benchmarks import gpu; gpu.RUNS, gpu.TIMED = {plan}, ['pseudo_label']; "
            f"gpu._LEAST_SECONDS = {least_seconds}; gpu.main()"
        )
        places = tmp_path / machine, tmp_path / "output"
        done = without_tensorflow("-c", script, "run", *places, f"--minutes={minutes}")
        return done.stdout + done.stderr

    shutil.copytree(tmp_path / "sent", tmp_path / "first")
    assert "Left for the same command: reference." in run("first", 0, 0)
    assert set(read_json(tmp_path / "output/results.json")) == {"pseudo_label"}
    assert "Left for the same command: reference." in run("first", 0, 0)
    assert read_json(tmp_path / "output/results.json")["reference"]["step"] == 2

    shutil.copytree(tmp_path / "sent", tmp_path / "second")
    shutil.copytree(tmp_path / "output", tmp_path / "second", dirs_exist_ok=True)
    output = run("second", 9, 60)
    assert "All is done." in output and re.findall(r"Job +(\w+)", output) == ["reference"]
    results = read_json(tmp_path / "output/results.json")
    assert results["pseudo_label"]["seconds_a_step"] > 0
    assert [report["images"] for report in results["reference"]["reports"]] == [1024, 2048]
    with pytest.raises(UserError, match="a rehearsal"):
        gpu.record(tmp_path / "output", tmp_path / "recorded.json")


def test_the_gpu_plan_begins_with_the_reference_runs():
    runs = read_sweep(ROOT / "runs/reference.toml", [])
    for name, run in zip(gpu._jobs(), runs, strict=False):
        method = load_method(run.method)
        assert gpu.RUNS[name][0] == run.method
        planned = method(**parse_flags(method.fields(), [gpu._DATASET, *gpu.RUNS[name][1:]]))
        assert planned.dataset == run.settings["dataset"]
        assert changed(planned) == changed(method(**run.settings))


def test_a_record_of_a_gpus_results_never_goes_back(tmp_path):
    for step in 5, 9, 2:
        run = {"platform": "gpu", "finished": False, "step": step, "reports": [{"accuracy": step}]}
        write_json(tmp_path / "results.json", {"reference": run})
        gpu.record(tmp_path, tmp_path / "recorded.json")
    assert json.loads((tmp_path / "recorded.json").read_text())["reference"]["curve"] == "9.00"


def test_a_folder_travels_in_parts_and_a_missing_or_damaged_one_is_named(tmp_path):
    contents, stem, there = np.random.default_rng(0).bytes(2500), tmp_path / "b", tmp_path / "there"
    (tmp_path / "here/run").mkdir(parents=True)
    (tmp_path / "here/run/state").write_bytes(contents)
    parts.pack(tmp_path / "here", stem, 100)
    *_, last = made = parts.pack(tmp_path / "here", stem, 1000)
    assert parts.parts_of(stem) == made and max(path.stat().st_size for path in made) == 1000
    whole = last.read_bytes()
    last.unlink()
    with pytest.raises(UserError, match=f"Still to be sent: {last}"):
        parts.unpack(stem, there)
    last.write_bytes(whole[:-9])
    with pytest.raises(UserError, match="damaged"):
        parts.unpack(stem, there)
    last.write_bytes(whole)
    parts.unpack(stem, there)
    assert (there / "run/state").read_bytes() == contents


@pytest.mark.slow
def test_the_default_step_compiles_for_an_h100_as_recorded(tmp_path):
    found = h100.measure(*h100.cases()["pseudo_label"], tmp_path)
    recorded = read_json(h100.MODELLED)["pseudo_label"]
    assert found["loops"] == found["host_trips"] == 0
    for name in "kernels", "gigabytes":  # Another jaxlib fuses a little differently.
        assert found[name] == pytest.approx(recorded[name], rel=0.2)


def test_every_method_and_network_is_recorded_with_no_inner_loop_or_trip_to_the_host():
    recorded = read_json(h100.MODELLED)
    assert {name for name, case in recorded.items() if case["loops"] or case["host_trips"]} == set()
    assert set(_ARCHITECTURES) - {"resnet"} <= recorded.keys() <= h100.cases().keys()


def test_the_count_of_a_compiled_step_against_hand_work():
    text = """
%inner (p: f32[500000000]) -> f32[500000000] {
  %p = f32[500000000]{0} parameter(0)
  ROOT %big = f32[500000000]{0} fusion(%p), kind=kLoop, calls=%fused
}
%body (t: (bf16[1000,1000], pred[])) -> (bf16[1000,1000], pred[]) {
  %t = (bf16[1000,1000]{1,0}, pred[]) parameter(0)
  %x = bf16[1000,1000]{1,0} get-tuple-element(%t), index=0
  %conv = (bf16[2,8]{1,0}, u8[0]{0}) custom-call(%x, %x), custom_call_target="cudnn"
  %open = f32[] while(%x), condition=%none, body=%inner
  %fixed = f32[] while(%x), condition=%none, body=%none, backend_config={"known_trip_count":3}
  ROOT %branch = f32[] conditional(%x), branch_computations={%none, %none}
}
ENTRY %main (a: s32[]) -> s32[] {
  %a = s32[] parameter(0)
  %outside = s32[] copy(%a)
  ROOT %loop = s32[] while(%outside), condition=%none, body=%body
}
"""
    wanted = {"kernels": 2, "gigabytes": 4.0, "milliseconds": 1.3, "loops": 2, "host_trips": 2}
    assert hlo.count(text) == wanted


def test_the_benchmark_follows_a_real_run_and_counts_its_operations(tiny):
    figures = measure(load_method("pseudo_label")(**tiny | {"train_kimg": 64}), seconds=0)
    kernels = 3 * 3 * (3 * 16 + 16 * 4 + 4 * 4) + 16 * 4
    assert figures["forward_flop"] == 2 * (8 * 8 * kernels + 4 * 3)
    assert 4 <= figures["steps"] < 1024
    assert figures["peak"] >= figures["own_late"] > 1e8


def test_every_trial_of_a_check_starts_from_the_same_answers(pile):
    opened, paths = Pile("pile"), list(pile)
    opened.answer({path: pile[path] for path in paths[:4]})
    for trial, _ in enumerate(trials(opened, 3)):
        opened.answer({paths[4 + trial]: pile[paths[4 + trial]]})
        assert sum(row["source"] == "person" for row in opened.labels()) == 5
