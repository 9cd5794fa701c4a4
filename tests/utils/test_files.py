"""Partial files, and paths in what is made to be sent."""

import ntpath
import os
import sys
from pathlib import Path

import pytest
from processes import ended, started

from libml.utils import partials
from libml.utils import paths as places
from libml.utils.files import replacing


def test_two_writers_of_one_file_each_write_it_whole(tmp_path):
    with replacing(path := tmp_path / ("é" * 120)) as first:
        first.write(b"a" * 9000)
        with replacing(path) as second:
            second.write(b"b" * 5000)
        assert path.read_bytes() == b"b" * 5000
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"a" * 9000]


def test_only_a_dead_writers_partial_is_swept(tmp_path):
    script = (
        "import os, pathlib, sys; from libml.utils.files import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])): os.kill(os.getpid(), 9)"
    )
    with started(sys.executable, "-c", script, tmp_path / "killed") as process:
        assert ended(process)[0] == -9
    assert len(list(tmp_path.iterdir())) == 1
    old, recent = (tmp_path / f".{name}.00000000-1-{'0' * 12}.partial" for name in "ab")
    living, theirs = partials.partial_for(tmp_path / "c"), tmp_path / ".notes.partial"
    for path in old, recent, living, theirs:
        path.touch()
    for path in old, living, theirs:
        os.utime(path, (0, 0))
    partials.sweep(tmp_path)
    assert set(tmp_path.iterdir()) == {recent, living, theirs}


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    monkeypatch.setattr(places.os.path, "relpath", ntpath.relpath)
    found = [places.relative(f"{drive}:\\a\\b.png", Path("C:\\a")) for drive in "CD"]
    monkeypatch.undo()
    assert found == ["b.png", "D:\\a\\b.png"]


@pytest.mark.parametrize("folder", ["/home/me/", "~/", "../../me/", "C:\\Users\\me\\"])
def test_a_place_is_left_out(folder):
    given = {"dataset": f"{folder}set.1@4-0", "data_dir": f"{folder}x", "weights": "hf://a/b"}
    assert places.without_places(given) == given | {"dataset": "set.1@4-0", "data_dir": ""}
