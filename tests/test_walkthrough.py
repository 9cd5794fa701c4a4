"""The researcher's walk-through, from the new method to its table, with shortened runs."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from processes import FEWLABELS

PAGE = Path(__file__).parents[1] / "docs/walkthrough-research.md"


@pytest.mark.slow
@pytest.mark.long
def test_its_commands_lead_from_a_method_to_a_latex_table(tmp_path):
    text, printed = PAGE.read_text("utf-8").partition("## 4. Write a method")[2], []
    for name, kind, body in re.findall(r"(?s)(?:`([\w.]+)`:\s+)?```(\w+)\n(.*?)```", text):
        if kind in ("python", "toml"):
            (tmp_path / name).write_text(body.replace("[flags]", "[flags]\ntrain_kimg = 1"))
        elif kind == "diff":
            method = tmp_path / "margin.py"
            method.write_text(method.read_text().replace(body.removeprefix("-"), ""))
        for line, shown in re.findall(r"(?m)^\$ fewlabels (.*)\n((?:[^$].*\n|\n)*)", body):
            command = [FEWLABELS, *shlex.split(line)]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == ("\nerror: " in shown), done.stderr
            printed.append(done.stdout + done.stderr)
    traced, eager, checked, dry, tuned, _, compared, latex = printed
    assert "--eager" in traced and "gap.numpy()" in traced and eager.count("mean gap") == 64
    assert "margin trains the network through u.weak" in checked and "6 of the 6 runs" in dry
    assert "Validation accuracy" in tuned and not re.search(r"test +\d|% test", tuned)
    assert len(re.findall(r"[-+]\d+\.\d\d \[", compared)) == 2 and latex.count(r"\pm") == 4
