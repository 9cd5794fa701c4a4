"""`table` for tuning and for a paper: --on, --against, LaTeX, and results of older code."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_table import our_run

from libml.cli import main
from libml.utils.files import read_json, write_json

METHOD = """
from fewlabels import Supervised
from helper import scaled

class Mine(Supervised):
    def labeled_loss(self, targets, logits):
        return scaled(super().labeled_loss(targets, logits))
"""


def runs(root, method, accuracies, dataset="digits.{}@40-0", **changed):
    for split, accuracy in enumerate(accuracies, 1):
        folder = root / f"{method}{dataset}{changed}{split}"
        our_run(folder, [accuracy], dataset.format(split), more={"method": method}, **changed)


def test_validation_tables_have_no_test_figure(tmp_path, table):
    our_run(tmp_path / "a", [11.11, 22.22], "cifar10.1@40-1")
    reports = read_json(path := tmp_path / "a/stats/reports.json")
    write_json(path, [one | {"accuracy/valid": 90 - 10 * n} for n, one in enumerate(reports)])
    our_run(tmp_path / "b", [33.33])
    tuned, lacking = table("json", "--on=valid", "--best")
    assert (tuned["last01"], tuned["last10"], tuned["best"], tuned["published"]) == (
        80,
        85,
        90,
        None,
    )
    assert (lacking["last01"], lacking["note"]) == (None, "no validation images")
    for form in "markdown", "csv", "latex":
        text = table(form, "--on=valid", "--best")
        assert "alidation" in text and not any(one in text for one in ("11.1", "22.2", "33.3"))
    assert table("json", "--best")[0]["test_at_best_valid"] == 11.11


def test_differences_are_paired_by_split(tmp_path, table):
    runs(tmp_path, "supervised", [50, 70, 90, 10])
    runs(tmp_path, "fixmatch", [51, 72, 92])
    our_run(tmp_path / "seed", [94], "digits.3@40-0", seed=1)  # Split 3 then has a mean of 93.
    runs(tmp_path, "uda", [60, 81])
    fixmatch, supervised, uda = table("json", "--against=supervised")
    half = 4.302653 / 3**0.5  # Student's t for 2 degrees of freedom, and differences of 1, 2 and 3.
    found = [fixmatch[name] for name in ("difference", "difference_low", "difference_high")]
    assert found == pytest.approx([2, 2 - half, 2 + half]) and supervised["difference"] is None
    assert (uda["difference"], uda["difference_low"], uda["paired_splits"]) == (10.5, None, 2)
    text = table("markdown", "--against=supervised")
    assert "+2.00 [-0.48, +4.48]" in text and "+10.50 (too few splits to tell)" in text


def test_a_baseline_must_be_there_and_be_one(tmp_path, table, capsys):
    runs(tmp_path, "fixmatch", [60], lr=0.1)
    for rate, words in (0.2, ""), (0.3, "several rows"):
        runs(tmp_path, "supervised", [100 * rate], lr=rate)
        with pytest.raises(SystemExit):
            table("json", "--against=supervised" if words else "--against=uda")
        assert (words or "has fixmatch, supervised") in capsys.readouterr().err
    runs(tmp_path, "supervised", [55], lr=0.1)
    assert table("json", "--against=supervised")[0]["difference"] == 5


@pytest.fixture
def paper(tmp_path, table):
    for dataset in "digits.{}@250-0", "digits.{}@40-0":
        runs(tmp_path, "supervised", [50, 70, 90], dataset)
    runs(tmp_path, "mean_teacher", [51, 72, 93])
    runs(tmp_path, "mean_teacher", [61, 62], lr=0.1)
    our_run(tmp_path / "unfinished", [12.34], length=5)
    runs(tmp_path, "supervised", [5], "a_b&c%#$[1]{{x}}^~<>\\")
    return table("latex", "--against=supervised")


def test_latex_has_methods_as_rows_and_data_sets_as_columns(paper):
    head, *rows = [line.strip(" \\").split(" & ") for line in paper.splitlines() if " & " in line]
    assert head[3:] == ["digits@40-0", r"$\Delta$", "digits@250-0", r"$\Delta$"]
    cells = {row[0]: row[3:] for row in rows}
    assert cells[r"mean\_teacher lr=0.03"] == [
        r"$72.00 \pm 21.00$ (3)",
        r"$+2.00\ [-0.48, +4.48]$",
        "--",
        "--",
    ]
    assert r"\dag" in cells[r"mean\_teacher lr=0.1"][1] and "Too few splits" in paper
    assert len(cells) == 3 and "12.34" not in paper


@pytest.mark.slow
@pytest.mark.long
def test_it_compiles(paper, tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{paper}\\end{{document}}\n")
    command = "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and (tmp_path / "paper.pdf").exists(), done.stdout


def test_results_of_older_code_are_marked_and_lead_to_their_source(
    stripes_npz, tmp_path, monkeypatch, capsys, request
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("edited.py").write_text(METHOD)
    flags = f"method = 'edited:Mine'\ndataset = '{stripes_npz}.1@12-6'\narch = 'mlp'\nhidden = 8"
    Path("it.toml").write_text(f"[flags]\n{flags}\ntrain_kimg = 1\nhide_test = true")

    def forget():
        for name in "helper", "edited":
            sys.modules.pop(name, None)

    request.addfinalizer(forget)

    def helper(text):
        Path("helper.py").write_text(f"def scaled(loss):\n    return {text}\n")
        forget()

    def command(*words):
        capsys.readouterr()
        main(list(words))
        return capsys.readouterr().out

    def notes(place):
        return sorted(row["note"] for row in json.loads(command("table", place, "--format=json")))

    helper("2 * loss")
    command("sweep", "it.toml", "--index=0")
    assert "on the validation images" in command("sweep", "it.toml", "--status")
    assert "Validation accuracy" in command("table", "it.toml")
    assert "Test accuracy" in command("table", "it.toml", "--on=test")
    helper("2 * loss  # A comment changes nothing.")
    assert notes("it.toml") == notes("experiments") == [""]
    helper("3 * loss")
    assert notes("it.toml") == ["not run", "older code"]
    assert notes("experiments") == ["source edited since"]
    command("sweep", "it.toml", "--index=0")
    rows = json.loads(command("table", "it.toml", "--format=json"))
    sources = {row["note"]: Path(row["code_folder"], "helper.py").read_text() for row in rows}
    assert "2 * loss" in sources["older code"] and "3 * loss" in sources[""]
    text = command("table", "it.toml")
    assert all(f"Code {row['code']} is in {row['code_folder']}" in text for row in rows)
    assert command("table", "it.toml", "--format=latex").count("Mine") == 1
    shutil.move("helper.py", "elsewhere.py")  # Where the module is not at hand, nothing is known.
    assert notes("experiments") == ["", ""]
