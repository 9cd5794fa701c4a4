"""From a sweep's folders to results/, and from there to the results page and the README."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks import gpu, results_page
from benchmarks.contenders import OURS, Predicted
from benchmarks.piles import PILES
from benchmarks.record import RESULTS, record
from libml.sweeps.sweep_file import read_sweep
from libml.training.method import load_method

ROOT = Path(__file__).parents[1]


def test_a_record_has_the_finished_runs_and_outlives_their_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = Path("small.toml")
    sweep.write_text(
        '[flags]\nmethod = "supervised"\narch = "mlp"\nhidden = 8\nbatch = 256\ntrain_kimg = 2\n'
        'report_kimg = 1\ndataset = "digits.{split}@40-0"\n[grid]\nsplit = [1, 2]\n'
    )
    first, second = read_sweep(sweep, [])
    scores = load_method(first.method)(**first.settings).train()

    record(sweep, [], outputs=True, results=tmp_path)
    entries = json.loads(Path("small.json").read_text())
    entry = entries[first.command()]
    assert entries[second.command()] is None
    assert entry["accuracy"].split()[1:] == [f"{scores['last01']:.2f}"]
    assert entry["steps"] == 8
    assert set(entry["entropy"]) == {"labelled", "unlabelled", "test"}
    assert len(entry["tsne"].split()) == 500

    shutil.rmtree("experiments")
    record(sweep, [], outputs=False, results=tmp_path)
    assert json.loads(Path("small.json").read_text()) == entries


@pytest.mark.parametrize("path", sorted(RESULTS.glob("*.json")), ids=lambda path: path.stem)
def test_a_result_file_has_its_recipes_runs_and_is_on_the_page(path):
    runs = read_sweep(ROOT / f"runs/{path.stem}.toml", [])
    assert set(json.loads(path.read_text())) == {run.command() for run in runs}
    assert f"fewlabels sweep runs/{path.stem}.toml" in "".join(
        map(results_page.page, results_page.PAGES)
    )


def test_what_a_gpu_gives_is_on_the_page(tmp_path, monkeypatch):
    timed = {"platform": "gpu", "device": "H100", "seconds_a_step": 0.0025, "finished": True}
    run = timed | {"step": 9, "steps": 9, "seconds": 90, "accuracy": {"last01": 47.5, "last10": 47}}
    results = {"torch_fixmatch": timed, "reference_vat": run}
    results["scratch"] = run | {"finished": False}
    (tmp_path / "results.json").write_text(json.dumps(results))
    gpu.record(tmp_path, tmp_path / "replayed.json")
    monkeypatch.setattr(gpu, "REPLAYED", tmp_path / "replayed.json")
    page = results_page.page()
    assert "| `fixmatch` | Not run | 2.5 ms (H100) |" in page and "Nothing has been run" not in page
    assert "47.50 / 47.00; 1.5 minutes" in page and "47.00; **unfinished**, at step 9" in page


@pytest.mark.parametrize(("name", "path"), results_page.PAGES.items())
def test_the_page_is_up_to_date(name, path):
    assert path.read_text(encoding="utf-8") == results_page.page(name)


def test_the_readmes_figures_are_the_pages():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    table = re.findall(r"^\|.*", text.split("## Where to start")[1].split("##")[0], re.MULTILINE)
    own = ["eurosat_5k@40-0", "flowers_2k@20-0", "kather_3k@32-0"]

    def on_own_images(datasets, splits, label):
        rows = results_page.by_method("own_images", datasets, splits)
        means = {name: np.mean(cells) for name, cells in rows.items() if all(cells)}
        alone = max(v for name, v in means.items() if "scikit" in name or "supervised" in name)
        return alone, means[label]

    def of(name, label):
        return results_page.mean(name, "supervised"), results_page.mean(name, label)

    tiles = json.loads((PILES / "commands.json").read_text())["tiles, 0, test images"]
    eurosat = results_page.by_method("unlike_photos", ["eurosat_27k@40-0"], 3, by_flags=True)
    three_flags = "label_spreading --image_size=224 --self_train=8 --turn"
    wanted = [
        on_own_images(own, 5, "`label_spreading --preset=frozen`"),
        (
            max(one["accuracy"] for name, one in tiles.items() if name != OURS),
            tiles[OURS]["accuracy"],
        ),
        (np.mean(eurosat["scikit-learn on all blocks"]), np.mean(eurosat[f"`{three_flags}`"])),
        of("mnist_40", "adamatch"),
        of("cifar10_250", "remixmatch"),
        of("mnist_long_tail", "fixmatch --abc_confidence=0.6 --balance_classes --imbalance=abc"),
        of("digits", "fixmatch"),
    ]
    found = [re.findall(r"\| ([\d.]+) \| ([\d.]+) \|$", line)[0] for line in table[2:]]
    assert found == [tuple(f"{mean:.1f}" for mean in pair) for pair in wanted]


def test_the_readmes_figures_for_own_images_are_the_pages():
    section = (ROOT / "README.md").read_text(encoding="utf-8").split("## Your own images\n")[1]
    rows = "`label_spreading --preset=frozen`", *(f"scikit-learn on {x}" for x in ("the", "all"))
    lines = results_page.page().splitlines()
    means = [next(x for x in lines if x.startswith(f"| {row}")).split()[-2] for row in rows]
    piles = json.loads((ROOT / "results/labelling/labels.json").read_text()).values()
    asked = [f"{np.mean([one[key] for one in piles]):.1f}" for key in ("200", "margin 200")]
    assert re.findall(r"([\d.]+)%", section.split("##")[0]) == asked + means


def test_the_reference_run_is_whole_and_the_readme_has_its_row():
    (curve,) = results_page.experiments("reference")[0].curves()
    row = results_page.reference_table().splitlines()[2]
    assert len(curve) == 128 and f"| {curve[-1]:.2f} / " in row
    assert row in (ROOT / "README.md").read_text(encoding="utf-8").splitlines()


def test_a_rows_hardware_is_its_cores_and_their_instructions():
    hardware = "2 cores of Intel(R) Xeon(R) (AVX-512); CPU, float32; TensorFlow 2.22.1"
    assert results_page._cores(hardware) == "2 (AVX-512)"


def test_the_scores_of_a_piles_benchmark():
    said = Predicted(
        labels=np.array([0, 0, 0, -1, 1]), confidence=np.array([0.95, 0.95, 0.55, 0, 0.55])
    )
    scores = said.scores(truth=np.array([0, 0, 1, 1, 1]))
    # The top range is 0.1 short of its two right answers, and the middle one 0.1 over its one.
    assert scores == pytest.approx({"accuracy": 60, "balanced": 200 / 3, "calibration": 4})
