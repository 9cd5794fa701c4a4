"""Sweeps whose runs differ only in how the same files are read."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from libml.cli import main
from libml.sweeps.status import states
from libml.sweeps.sweep_file import read_sweep


@pytest.fixture
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["path,colour,shape,site,ward,old,new"]
    for n, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (48, 8, 8, 3), np.uint8)):
        Image.fromarray(pixels).save(f"{n}.png")
        parts = ["train", "test"][n < 12], ["train", "test"][n >= 36]
        cells = f"{n}.png", "ab"[n % 2], "cd"[n // 2 % 2], f"s{n // 4}", f"w{n // 6}", *parts
        rows.append(",".join(cells))
    Path("set.csv").write_text("\n".join(rows))


@pytest.mark.parametrize(
    "flag, first, second",
    [
        ("label_column", "colour", "shape"),
        ("split_column", "old", "new"),
        ("group_column", "site", "ward"),
        ("group_column", "site", "none"),
        ("group_pattern", "(.)", "(.).png"),
        ("bands", "1", "2"),
    ],
)
def test_one_run_does_not_stand_for_the_other(flag, first, second, pictures, table, capsys):
    flags = {"method": "supervised", "dataset": "set.csv", "arch": "mlp", "hidden": 4, "batch": 512}
    flags |= {"train_kimg": 1, "label_column": "colour", "split_column": "old"}
    common = "".join(f"{name} = {value!r}\n" for name, value in flags.items() if name != flag)
    Path("sweep.toml").write_text(f"[flags]\n{common}[grid]\n{flag} = {[first, second]}")
    main(["sweep", "sweep.toml", "--index=0"])
    capsys.readouterr()
    assert [one.kind for one in states(read_sweep(Path("sweep.toml"), []))] == [
        "finished",
        "waiting",
    ]
    rows = table("json", "sweep.toml")
    assert len(rows) == 2
    for value, runs in (first, 1), (second, 0):
        assert [r["runs"] for r in rows if f"{flag}={value}" in r["settings"].split()] == [runs]
