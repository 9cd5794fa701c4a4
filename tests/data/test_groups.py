"""Images in groups: where those come from, and what keeps them together."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from helpers import load, pictures, read_rows, save_pictures, write_rows

from algorithms.label_spreading import LabelSpreading
from libml import Pile, UserError
from libml.cli import main
from libml.data.groups import group_numbers, independent_count
from libml.stats.intervals import with_interval
from libml.store.estimates import Estimate


def frames(videos=24, each=10):
    """Rows for videos whose frames are alike, and whose class nothing in them shows."""
    generator, rows = np.random.default_rng(0), []
    classes = np.random.default_rng(2).permutation(videos) % 2
    for video, frame in itertools.product(range(videos), range(each)):
        scene = np.random.default_rng(video).integers(0, 240, (14, 14, 3))
        image = (scene + generator.integers(0, 16, scene.shape)).astype(np.uint8)
        save_pictures(Path("frames"), [image], [name := f"v{video:02}_{frame}.png"])
        rows.append(
            {"path": f"frames/{name}", "label": "ab"[classes[video]], "video_id": f"={video}"}
        )
    return rows


def said(capsys):
    return " ".join(capsys.readouterr().out.split())


def estimate_of(**settings):
    (model := LabelSpreading(preset="frozen", unlisted=False, **settings)).train()
    return Estimate.read(model.folder)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Writes 12 rows with those further columns, each with 4 values."""
    monkeypatch.chdir(tmp_path)
    save_pictures(
        tmp_path, pictures(12, (8, 8, 3)), names := [f"g{n % 4}_{n}.png" for n in range(12)]
    )

    def written(*columns, label="label"):
        cells = ({name: f"{name}{n % 4}" for name in columns} for n in range(12))
        rows = (
            {"path": p, label: "ab"[n % 2]} | own
            for n, (p, own) in enumerate(zip(names, cells, strict=True))
        )
        write_rows("t.csv", list(rows))
        return "t.csv"

    return written


@pytest.mark.parametrize(
    ("columns", "flags", "wanted"),
    [
        (["Patient ID"], {}, "Patient ID"),
        (["sequence_id", "patient"], {}, "patient"),
        (["site", "group", "sequence"], {}, ""),
        (["site", "video_id"], {"group_column": "site"}, "site"),
        (["video_id"], {"group_column": "none"}, ""),
        (["video_id"], {"group_pattern": r"(g\d)_"}, "--group_pattern"),
        ([], {"group_pattern": r"g\d"}, "--group_pattern"),
    ],
)
def test_which_column_names_the_groups(table, columns, flags, wanted):
    data = load(table(*columns), **flags)
    assert data.source.group_name == wanted
    assert len(set(group_numbers(data.source))) == (4 if wanted else 12)
    assert (f"in 4 groups, by {wanted}" in data.describe(True)) == bool(wanted)


def test_a_column_of_groups_is_not_taken_for_the_labels_unless_it_is_the_only_one(table):
    assert load(table("patient_id", label="finding")).source.classes == ["a", "b"]
    assert not (source := load(table(label="subject_id")).source).groups and source.classes


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"group_column": "patient"}, "has no column 'patient'"),
        ({"group_pattern": "(x)"}, "matches no path of t, such as g0_0.png"),
        ({"group_pattern": "("}, "not a regular expression"),
    ],
)
def test_a_flag_that_finds_no_groups_is_refused(table, flags, words):
    with pytest.raises(UserError, match=words):
        load(table(), **flags)


def test_folds_and_validation_images_keep_a_group_whole(pile):
    rows = frames()
    write_rows(
        "t.csv", [row | {"label": row["label"] * (n % 10 < 7)} for n, row in enumerate(rows)]
    )
    data = load("t.csv.1@40-30", unlisted=False)
    groups = np.array(data.source.groups)
    assert len(data.valid) == 35 and len(data.labeled) == 40 and len(data.unlabeled) == 190
    assert not set(groups[data.valid]) & data.trained_groups()
    folds = [set(groups[fold]) for fold in data.folds(5)]
    assert sum(map(len, folds)) == len(set().union(*folds)) == len(set(groups[data.labeled]))


def test_an_interval_counts_groups():
    assert independent_count(np.arange(60)) == 60 and independent_count(np.arange(60) // 5) == 12
    assert independent_count(np.array([0] * 8 + [1, 2])) == pytest.approx(100 / 66)
    assert with_interval(45, 60, 12) == with_interval(9, 12)


def test_the_estimate_is_that_of_new_groups_whether_or_not_they_are_named(pile, capsys):
    write_rows("t.csv", frames())
    named = estimate_of(dataset="t.csv")
    assert named.right < 0.75 * 240 and (named.groups, named.independent) == (24, 24)
    assert (
        "on new groups, by cross-validation over 240 labelled images in 24 groups (video_id)"
        in said(capsys)
    )
    write_rows("bare.csv", [{"path": row["path"], "label": row["label"]} for row in frames()])
    found = estimate_of(dataset="bare.csv")
    assert found.right < 0.75 * found.images and found.at_random == 100
    assert "clumps of near neighbours. The images seem to come in groups" in said(capsys)


def test_a_pile_with_no_groups_keeps_its_random_folds(pile):
    write_rows("t.csv", [{"path": path, "label": label} for path, label in pile.items()])
    found = estimate_of(dataset="t.csv")
    assert (found.groups, found.at_random, found.independent) == (0, None, 240)


def test_every_place_that_gives_a_test_accuracy_says_that_groups_are_shared(pile, capsys):
    rows = [row | {"split": "test" if n % 10 == 0 else "train"} for n, row in enumerate(frames())]
    write_rows("t.csv", rows)
    save_pictures(Path("later"), pictures(6, (14, 14, 3)), [f"{n}.png" for n in range(6)])
    later = [{"path": f"later/{n}.png", "label": "a", "video_id": f"={n}"} for n in range(6)]
    write_rows("later.csv", later)
    caveat = "share all of their {} groups (video_id) with the training images"
    main(["train", "label_spreading", "--preset=frozen", "--dataset=t.csv", "--nounlisted"])
    assert caveat.format(24) in said(capsys).partition("Result")[2]
    for command, words in [
        ("evaluate experiments", caveat.format(24)),
        ("evaluate experiments later.csv", caveat.format(6)),
        ("table experiments", "shares groups with training"),
        ("table experiments --format=latex", "share groups"),
    ]:
        main(command.split())
        assert words in said(capsys), command
    main(["report", "experiments"])
    assert " ".join(Path("report.html").read_text().split()).count(caveat.format(24)) == 2


def test_a_pile_keeps_its_own_accuracy_apart_from_the_models(pile, capsys):
    truth = {str(Path(row["path"]).resolve()): row["label"] for row in frames(36)}
    opened = Pile("frames", group_pattern=r"(v\d+)_")
    opened.answer({path: label for path, label in truth.items() if path.endswith("_0.png")})
    assert Estimate.read(opened.train()) is None and "has no check" in said(capsys)
    opened = Pile("frames")  # It remembers the pattern.
    opened.answer({path: truth[path] for path in opened.check(100)})
    assert {row["group"] for row in read_rows(opened.folder / "labels.csv")} >= {"v00", "v35"}
    found = Estimate.read(run := opened.train())
    assert found.right < 0.75 * found.images and found.groups == 36
    assert f"at least {int(opened.accuracy().at_least)}% of the 360 labels" in found.pile
    main(["report", str(run)])
    page = Path("report.html").read_text()
    assert page.index("This pile's labels") < page.index("The model on new images")
