import csv
import json

import pytest

from libml import tf
from libml.cli import main
from libml.data.groups import GroupCounts
from libml.store.migrations import current_format
from libml.store.records import Experiment
from libml.training.defaults import settled
from libml.training.method import load_method
from libml.training.run import trainer_of
from libml.utils.files import write_json


def our_run(
    folder,
    accuracies,
    dataset="digits.1@40-0",
    data="aaaa",
    length=None,
    more=(),
    args=(),
    **changed,
):
    counts = {"labelled": {"a": 4}, "test": {"a": 10_000}} | dict(more).get("counts", {})
    record = {"method": "fixmatch", "dataset": dataset, "data": data, "flags": changed}
    record |= {"images": length or len(accuracies), "pool": 49_999, "jpeg": False} | dict(more)
    trainer = trainer_of(load_method(record["method"])(**changed))
    name = dataset.partition(".")[0].partition("@")[0]
    settings = dict(settled(trainer.configuration, name, False, True).values) | dict(args)
    record = dict.fromkeys(["defined_in", "import_path", "split"], "") | record | {"counts": counts}
    record |= {"classes": [], "shape": (), "window": {}, "backbone": {}, "sources": {}}
    record.setdefault("groups", {})
    Experiment(**record, settings=settings).write(folder, current_format(), [])
    if accuracies:
        reports = [{"images": i + 1, "accuracy": value} for i, value in enumerate(accuracies)]
        reports[-1]["images"] = dict(more).get("images", len(accuracies))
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


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("lr", [0.03, 0.1]),
        ("wu", [1, 2]),
        ("precision", ["auto", "float16"]),
        ("image_size", [8, 16]),
    ],
)
def test_runs_whose_recorded_settings_differ_are_told_apart_by_them(name, values, tmp_path, table):
    for split, value in enumerate(values):
        data = f"hash{value}" if name == "image_size" else "hash"
        our_run(tmp_path / str(split), [split], f"digits.{split}@40-0", data, args={name: value})
    rows = sorted((row["last01"], row["settings"], row["note"]) for row in table())
    assert rows == [(split, f"{name}={value}", "") for split, value in enumerate(values)]


def test_settings_that_change_no_result_split_no_row(tmp_path, table):
    for seed in range(2):
        args = {"seed": seed, "train_dir": str(seed), "rerun": str(seed)}
        args |= {"optimizer": "sgd", "beta1": seed / 2}
        our_run(tmp_path / str(seed), [seed], args=args, seed=seed)
    assert [row["runs"] for row in table()] == [2]


def test_a_copy_counts_once_and_a_repeat_with_another_result_has_its_own_row(tmp_path, table):
    for name, split, accuracy, rerun in [
        ("a", 1, 90, ""),
        ("copy of a", 1, 90, ""),
        ("same again", 1, 90, "again"),
        ("b", 2, 92, ""),
    ]:
        our_run(tmp_path / name, [accuracy], f"digits.{split}@40-0", args={"rerun": rerun})
    assert [(r["runs"], r["last01"], r["note"]) for r in table()] == [(2, 91, "2 copies left out")]
    our_run(tmp_path / "c", [70], args={"rerun": "edited"})
    our_run(tmp_path / "d", [72], "digits.3@40-0", args={"rerun": "edited"})
    our_run(tmp_path / "e", [60], args={"rerun": "edited"})
    rows = [(row["splits"], row["last01"], row["note"]) for row in table()]
    assert rows == [
        ("1 2", 91, "2 copies left out"),
        ("1 3", 71, "rerun edited"),
        ("1", 60, "rerun edited, repeat 1"),
    ]


def test_a_grid_over_precision_trains_each(tiny, tmp_path, table, capsys):
    flags = "".join(f"{name} = {json.dumps(value, default=str)}\n" for name, value in tiny.items())
    sweep = tmp_path / "sweep.toml"
    grid = "method = 'supervised'\narch = 'mlp'\nprecision = ['float32', 'bfloat16']"
    sweep.write_text(f"[flags]\n{flags}[grid]\n{grid}")
    for index, missing in (1, ["precision=float32"]), (0, []):
        main(["sweep", str(sweep), f"--index={index}"])
        assert "Schedule" in capsys.readouterr().out
        rows = {row["settings"].split()[-1]: row["runs"] for row in table("json", sweep)}
        assert [name for name, runs in rows.items() if not runs] == missing and len(rows) == 2
    main(["sweep", str(sweep), "--index=0", "--precision=float16"])
    assert "finished, and was not given --precision=float16" in capsys.readouterr().err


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


PAPER = {"correct_averages": False, "cta_translate": False}
FULL = {"images": 2**26}


def test_a_recipes_runs_stand_beside_their_published_figure(tmp_path, table):
    our_run(tmp_path / "a", [99, 94], "cifar10.1@250-1", more=FULL, **PAPER)
    our_run(tmp_path / "b", [99, 95], "cifar10.2@250-1", more=FULL, **PAPER, seed=1)
    (row,) = table()
    wanted = {"runs": 2, "note": "", "published": 94.93, "published_std": 0.33, "best": None}
    assert row.items() >= (wanted | {"measure": "last20", "second_hand": True}).items()
    assert "| 94.93 ± 0.33 | last20  | fixmatch2020† |" in table("markdown")
    assert "fixmatch2020: Sohn et al. (2020), Table 2" in table("markdown")


@pytest.mark.parametrize(
    ("note", "dataset", "more", "changed"),
    [
        ("shortened", "cifar10", {"images": 2048}, {"train_kimg": 2}),
        ("shortened", "cifar10", {"images": 2048}, {"stop_kimg": 2}),
        ("lengthened", "cifar10", {"images": 2**27}, {"train_kimg": 2**17}),
        ("JPEG", "cifar10_jpeg", FULL | {"jpeg": True}, {}),
        ("JPEG", "cifar10", FULL | {"jpeg": True}, {}),
        ("resized", "cifar10", FULL, {"args": {"image_size": 16}}),
        ("other data", "cifar10", FULL | {"pool": 999}, {}),
        ("other report period", "cifar10", FULL, {"report_kimg": 8}),
    ],
)
def test_a_run_that_is_not_quite_the_recipe_says_so(note, dataset, more, changed, tmp_path, table):
    our_run(tmp_path / "a", [90], f"{dataset}.1@250-1", more=more, **PAPER, **changed)
    (row,) = table()
    assert (row["note"], row["published"]) == (note, 94.93)


def test_other_settings_have_no_published_figure(tmp_path, table):
    our_run(tmp_path / "a", [90], "cifar10.1@250-1", more=FULL, **PAPER, lr=0.1)
    our_run(tmp_path / "b", [90], "cifar10.1@250-5000", more=FULL, **PAPER)
    our_run(tmp_path / "c", [90], "cifar10.1@250-1", more=FULL, **PAPER, args={"wu": 2})
    assert [row["published"] for row in table()] == [None] * 3
    assert "published" not in table("markdown")


def test_the_best_checkpoint_is_shown_only_against_a_best_checkpoint(tmp_path, table):
    more = FULL | {"pool": 50_000}
    our_run(tmp_path / "a", [80, 96, 95], "cifar10.1@250-0", more=more, augment="d.d.rac")
    (row,) = table()
    assert (row["source"], row["measure"], row["second_hand"]) == ("usb", "best", False)
    assert (row["best"], row["last01"], row["note"]) == (96, 95, "")


def test_a_sweep_file_adds_its_missing_runs_as_blank_rows(tmp_path, table):
    sweep = tmp_path / "sweep.toml"
    sweep.write_text(
        "[grid]\nmethod = 'fixmatch'\ndataset = 'cifar10.{split}@250-1'\nsplit = [1, 2, 3]\n"
        "correct_averages = false\ncta_translate = false"
    )
    our_run(tmp_path / "a", [94], "cifar10.2@250-1", more=FULL, **PAPER)
    shown = [
        [r[k] for k in ("note", "runs", "splits", "last20", "published")]
        for r in table("json", sweep)
    ]
    assert sorted(shown) == [["", 1, "2", 94, 94.93], ["not run", 0, "1 3", None, 94.93]]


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


def listed_run(folder, accuracy, split, label_list, images="", **record):
    """A run whose labelled images are those of the list, or else of `images`."""
    more = {"split": images or label_list} | record
    our_run(folder, [accuracy], f"set.{split}@40-0", more=more, args={"label_list": label_list})


def test_only_lists_that_differ_in_the_splits_number_are_averaged(tmp_path, table, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listed_run(tmp_path / "a", 10, 1, "random/v2_1.txt")
    listed_run(tmp_path / "b", 80, 1, "chosen/v2_1.txt")
    listed_run(tmp_path / "c", 90, 2, "./chosen/v2_2.txt")
    listed_run(tmp_path / "d", 20, 2, str(tmp_path / "random/v2_2.txt"))  # As `resume` leaves it.
    listed_run(tmp_path / "e", 50, 3, "")
    assert [(row["settings"], row["note"], row["last01"]) for row in table()] == [
        ("", "", 50),
        ("label_list=chosen/v2_{split}.txt", "", 85),
        ("label_list=random/v2_{split}.txt", "", 15),
    ]


@pytest.mark.parametrize("flag", ["group_column", "group_pattern"])
def test_runs_with_other_groups_are_not_averaged(tmp_path, table, flag):
    for name, accuracy, split, groups in [
        ("a", 40, 1, "site"),
        ("b", 90, 1, ""),
        ("c", 94, 2, ""),
        ("d", 44, 2, "site"),
    ]:
        our_run(tmp_path / name, [accuracy], f"set.{split}@40-0", args={flag: groups})
    assert {row["settings"]: row["last01"] for row in table()} == {"": 92, f"{flag}=site": 42}


def test_a_run_goes_by_the_groups_that_it_had_even_if_no_flag_names_them(tmp_path, table):
    our_run(tmp_path / "a", [90], "set.1@40-0", args={"group_column": "none"})
    our_run(tmp_path / "b", [94], "set.2@40-0")
    groups = {"test": GroupCounts("video_id", 9, 0, 9.0)}
    our_run(tmp_path / "c", [40], "set.3@40-0", more={"groups": groups})
    assert {row["settings"]: row["last01"] for row in table()} == {"": 92, "groups=video_id": 40}


def test_listed_runs_are_paired_only_if_they_have_the_same_labelled_images(tmp_path, table):
    for split, images in (1, "same"), (2, "edited"):
        listed_run(tmp_path / f"a{split}", 50, split, f"{split}.txt", "same", method="supervised")
        listed_run(tmp_path / f"b{split}", 50 + split, split, f"{split}.txt", images)
    row = table("json", "--against=supervised")[0]
    assert (row["difference"], row["paired_splits"]) == (1, 1)
