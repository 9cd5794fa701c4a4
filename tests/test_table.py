import csv
import json

import pytest

from libml import tf
from libml.cli import main
from libml.files import write_json


def our_run(folder, accuracies, dataset="digits.1@40-0", data="aaaa", length=None, **changed):
    record = {"format": 1, "method": "fixmatch", "dataset": dataset, "data": data}
    record |= {"changed": changed, "flags": changed, "images": length or len(accuracies)}
    write_json(folder / "args/run.json", record)
    write_json(folder / "args/args.json", {})
    if accuracies:
        reports = [{"images": i + 1, "accuracy": value} for i, value in enumerate(accuracies)]
        write_json(folder / "stats/reports.json", reports)


def original_run(root, data, accuracies, lr=0.03):
    folder = root / data / f"FixMatch_RA_archresnet_lr{lr}"
    write_json(folder / "args/args.json", {"arch": "resnet", "lr": lr})
    (folder / "tf").mkdir()
    for number, part in enumerate([accuracies[:5], accuracies[5:]]):
        with tf.io.TFRecordWriter(str(folder / f"tf/events.out.tfevents.{number}.host")) as writer:
            for accuracy in part:
                event = tf.compat.v1.Event()
                event.summary.value.add(tag="accuracy/raw", simple_value=-1)
                event.summary.value.add(tag="accuracy", simple_value=accuracy)
                writer.write(event.SerializeToString())
    return folder


@pytest.fixture
def table(tmp_path, capsys):
    def run(form="json", *more):
        main(["table", str(tmp_path), *map(str, more), f"--format={form}"])
        out = capsys.readouterr().out
        return json.loads(out) if form == "json" else out

    return run


def test_mean_and_spread_over_splits_and_seeds(tmp_path, table):
    our_run(tmp_path / "a", [10, 90])
    our_run(tmp_path / "b", [10, 92], "digits.2@40-0")
    our_run(tmp_path / "deep/c", [10, 97], "digits.3@40-0", seed=4)
    (row,) = table("json", tmp_path / "a")
    assert (row["dataset"], row["runs"], row["splits"]) == ("digits@40-0", 3, "1 2 3")
    assert (row["last01"], row["last20"]) == (93, 51.5)
    assert row["last01_std"] == pytest.approx(13**0.5)
    assert "| 93.00 ± 3.61 |" in table("markdown")


def test_runs_that_differ_are_never_averaged(tmp_path, table):
    our_run(tmp_path / "a", [1])
    our_run(tmp_path / "b", [2], lr=0.1)
    our_run(tmp_path / "c", [3], length=9)
    our_run(tmp_path / "d", [4], data="bbbb")
    our_run(tmp_path / "e", [], length=9)
    assert {row["last01"]: (row["settings"], row["note"]) for row in table()} == {
        1: ("", "data aaaa"),
        2: ("lr=0.1", "data aaaa"),
        3: ("", "unfinished, data aaaa"),
        4: ("", "data bbbb"),
        None: ("", "no report yet, data aaaa"),
    }


def test_the_originals_folders(tmp_path, table):
    original_run(tmp_path, "cifar10.d.d.rac.1@40-1", range(30))
    killed = original_run(tmp_path, "cifar10.d.d.rac.2@40-1", range(2, 33))
    events = killed / "tf/events.out.tfevents.1.host"
    events.write_bytes(events.read_bytes()[:-3])
    extracted = original_run(tmp_path, "cifar10.d.d.rac.1@40-1", [], lr=0.1)
    write_json(extracted / "stats/accuracy.json", {f"last{n:02}": n for n in (1, 10, 20, 50)})
    first, second = table()
    assert (first["dataset"], first["method"]) == ("cifar10@40-1", "FixMatch_RA")
    assert (first["settings"], first["note"], first["splits"]) == ("lr=0.03", "original", "1 2")
    assert [first[f"last{n:02}"] for n in (1, 10, 20, 50)] == [30, 25.5, 20.5, 15.5]
    assert (second["settings"], second["last20"]) == ("lr=0.1", 20)


def test_a_real_run(tiny, table):
    main(["train", "supervised", *(f"--{name}={value}" for name, value in tiny.items())])
    (path,) = tiny["train_dir"].glob("*/stats/accuracy.json")
    assert "Result" in table("markdown")
    (row,) = table()
    assert (row["method"], row["dataset"], row["note"]) == ("supervised", "stripes@12-6", "")
    assert json.loads(path.read_text()).items() <= row.items()


def test_names_stay_text(tmp_path, table):
    our_run(tmp_path / "a", [1], "=SUM(1,2)|<b>-0")
    assert next(csv.DictReader(table("csv").splitlines()))["dataset"] == "'=SUM(1,2)|<b>-0"
    assert r"| =SUM(1,2)\|\<b\>-0 |" in table("markdown")


def test_a_damaged_record_is_named(tmp_path, table, capsys):
    our_run(tmp_path / "a", [1])
    (tmp_path / "a/stats/reports.json").write_text("[{")
    with pytest.raises(SystemExit):
        table()
    assert "reports.json" in capsys.readouterr().err
