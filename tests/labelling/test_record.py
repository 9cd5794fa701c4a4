"""An answer that has returned is never lost."""

import json
import resource
import signal
import sys
from pathlib import Path

import pytest
from processes import started

from fewlabels import Pile, UserError
from libml.labelling.record.log import PileRecord

# It needs no image, and so none of the package's slow imports.
WRITER = """
import sys, types, pathlib
sys.modules["libml"] = types.ModuleType("libml")
sys.modules["libml"].__path__ = [sys.argv[1]]
from libml.labelling.record.log import PileRecord
record = PileRecord(pathlib.Path(sys.argv[2]))
for number in range(int(sys.argv[4])):
    with record.held() as add:
        add({"do": "undo", "by": sys.argv[3], "number": number, "filling": "x" * 9000})
    print("saved", number, flush=True)
"""


def writer(folder, name, count):
    package = Path(__file__).parents[2] / "libml"
    return started(sys.executable, "-c", WRITER, package, folder, name, count)


def events(folder):
    (record := PileRecord(folder)).refresh()
    return record.events[1:]


def test_two_writers_and_a_kill_lose_nothing(tmp_path):
    with writer(tmp_path, "a", 10**6) as first, writer(tmp_path, "b", 40) as second:
        saved = (line for line in first.stdout if line.startswith("saved"))
        lines = [next(saved) for _ in range(20)]
        first.kill()
        lines += saved
        first.wait()
        assert second.wait() == 0
    numbers = {name: [e["number"] for e in events(tmp_path) if e["by"] == name] for name in "ab"}
    assert numbers["b"] == list(range(40))
    assert numbers["a"] in (list(range(len(lines))), list(range(len(lines) + 1)))


def test_a_write_that_was_cut_off_anywhere_costs_only_itself(tmp_path):
    with (record := PileRecord(tmp_path)).held() as add:
        add({"do": "undo"})
        start = record.path.stat().st_size
        add({"do": "redo"})
    whole = record.path.read_bytes()
    for end in range(len(whole)):
        record.path.write_bytes(whole[:end] + b"\0" * (end % 2 and whole[end] != 10))
        with PileRecord(tmp_path).held() as add:
            add({"do": "tags"})
        kept = ["undo"] * (end >= start - 1) + ["redo"] * (end == len(whole) - 1)
        assert [event["do"] for event in events(tmp_path)] == [*kept, "tags"]


def said(pile):
    return [row["label"] for row in pile.labels() if row["source"] == "person"]


def test_a_full_disk_refuses_an_answer_whole_or_keeps_it(pile, capsys):
    (first := Pile("pile")).answer({"pile/000.png": "a"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        room = (first.folder / "answers.jsonl").stat().st_size + 300
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        with pytest.raises(UserError, match="Nothing was saved"):
            first.answer(dict.fromkeys(pile, "lost"))
        first.answer({"pile/001.png": "b"})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "tables are out of date" in capsys.readouterr().err
    Pile("pile").answer({"pile/002.png": "c"})
    assert said(first) == ["a", "b", "c"] and not list(first.folder.glob("*edited*"))


def test_a_later_or_foreign_record_is_named_and_left_as_it_is(pile):
    Pile("pile").answer({"pile/000.png": "a"})
    lines = (path := Path("pile_labels/answers.jsonl")).read_text().splitlines()
    path.write_text("\ufeff" + "\r\n".join(lines), newline="")  # As an editor saves it.
    assert said(Pile("pile")) == ["a"]
    path.write_text(text := "\n".join([json.dumps({"format": 3}), *lines[1:], ""]))
    with pytest.raises(UserError, match="later version"):
        Pile("pile")
    assert path.read_text() == text
    Path("pile_labels/.written.json").unlink()
    path.write_text('{"question": "Whose file is this?"}\n')
    with pytest.raises(UserError, match="not the record of a pile"):
        Pile("pile")
    path.unlink()
    with pytest.raises(UserError, match=r"labels\.csv is in the way"):
        Pile("pile")
