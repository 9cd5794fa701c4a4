"""`Pile`, as a program uses it."""

import collections
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, PILE, load, read_rows, save_pictures, write_rows

from fewlabels import Pile, Predictor, UserError


@pytest.fixture
def truth(pile, monkeypatch):
    monkeypatch.setattr("libml.labelling.session._generator", lambda: np.random.default_rng(0))
    return {str(Path(path).absolute()): label for path, label in pile.items()}


def answer(pile, paths, truth):
    pile.answer({path: truth[path] for path in paths})
    return paths


def labels(pile, source=""):
    return {row["path"]: row["label"] for row in pile.labels() if source in row["source"]}


@pytest.fixture
def begun(truth):
    pile = Pile("pile")
    answer(pile, pile.ask(9), truth)
    return pile


def test_from_a_folder_to_labels_counts_folders_and_a_run(truth):
    pile = Pile("pile")
    assert {(row["label"], row["confidence"]) for row in pile.labels()} == {("no class", 0)}
    assert pile.accuracy() == (0, 0) and pile.folder == Path("pile_labels").absolute()
    asked = answer(pile, pile.ask(6), truth)
    assert labels(pile) == truth and set(labels(pile, "person")) == set(asked)
    assert pile.accuracy().at_least == pytest.approx(2.5) and np.isnan(pile.accuracy().estimate)
    assert not set(answer(pile, pile.check(80), truth)) & set(asked)
    assert 95 < pile.accuracy().at_least < pile.accuracy().estimate <= 100
    for row, chances in zip(pile.labels(), pile.probabilities().values(), strict=True):
        assert chances[row["label"]] == max(chances.values()) == row["confidence"]
        assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
    written = {
        row["class"]: [int(n) for n in [*row.values()][1:]]
        for row in read_rows("pile_labels/counts.csv")
    }
    assert written == {name: list(count) for name, count in pile.counts().items()}
    assert all(
        pile.counts()[name].estimate == 80 > pile.counts()[name].low > 70 for name in CLASSES
    )
    data = load("pile_labels/labels.csv")
    assert (data.source.classes, len(data.labeled), len(data.unlabeled)) == (CLASSES, 86, 240)
    pile.copy_into("sorted")
    assert [len(list(one.iterdir())) for one in Path("sorted").glob("[!.]*")] == [80] * 3
    assert Predictor(pile.train()).predict("pile").tolist() == list(truth.values())
    again = Pile("pile")
    assert (again.labels(), again.accuracy()) == (pile.labels(), pile.accuracy())


def test_a_rare_class_is_found_and_junk_is_asked_about_once_or_twice(truth):
    generator = np.random.default_rng(1)
    for name, count, colour in ("junk", 60, [190, 0, 90]), ("rare", 4, [0, 190, 0]):
        images = generator.integers(0, 60, (count, 14, 14, 3), np.uint8) + np.uint8(colour)
        save_pictures(Path("pile"), images, files := [f"a/{name}/{n}.png" for n in range(count)])
        truth |= {
            str(Path("pile", file).absolute()): name.replace("junk", "no class") for file in files
        }
    pile = Pile("pile")
    asked = collections.Counter(
        truth[p] for _ in range(10) for p in answer(pile, pile.ask(3), truth)
    )
    assert asked["rare"] and asked["no class"] <= 2 and labels(pile) == truth


def test_what_is_passed_over_is_not_asked_again_while_others_are_left(begun, truth):
    first = begun.ask(4)
    assert begun.ask(4) == first
    answer(begun, first[:2], truth)
    assert set(begun.ask(1000)[-2:]) == set(first[2:])


def test_answers_follow_their_images_and_new_ones_cost_only_their_own_features(
    begun, truth, capsys
):
    said = labels(begun, "person")
    Path("moved/deep").mkdir(parents=True)
    moved = {
        path: shutil.move(path, Path(f"moved/deep/x{n}.png").absolute())
        for n, path in enumerate(truth)
    }
    tagged, gone = (Path(moved[path]) for path in list(said)[:2])
    tagged.write_bytes(tagged.read_bytes() + b"a tag")
    gone.rename("away.png")
    save_pictures(Path("moved"), PILE["x_train"][:2] // 2 + 7, ["new1.png", "new2.png"])
    capsys.readouterr()
    pile = Pile("moved", shutil.move("pile_labels", "elsewhere"))
    assert (
        "Passing 2 images" in (shown := capsys.readouterr()).out
        and "1 answers are for" in shown.err
    )
    assert len(pile.labels()) == 241 and len(labels(pile, "person")) == 8
    Path("away.png").rename(gone)
    other_size = Pile("moved", "elsewhere", image_size=28)
    assert labels(other_size, "person").items() >= {
        (str(moved[p]), c) for p, c in said.items() if moved[p] != tagged
    }
    Pile("moved", "elsewhere")
    assert "14x14" not in capsys.readouterr().out


def test_classes_change_and_every_change_is_undone(begun, truth):
    first, second, third = CLASSES
    members = [path for path, label in labels(begun, "person").items() if label == third]
    steps = [begun.labels()]
    for change, wanted in (
        (lambda: begun.rename(first, "NA"), {"NA", second, third}),
        (lambda: begun.merge(second, "NA"), {"NA", third}),
        (lambda: begun.split(third, {members[0]: "a, b", members[1]: -1}), {"NA", "a, b", "-1"}),
        (lambda: begun.merge("-1", None), {"NA", "a, b"}),
        (lambda: begun.remove("NA"), {"a, b"}),
    ):
        change()
        steps.append(begun.labels())
        assert set(begun.classes()) == wanted
        if "-1" in wanted:
            assert set(begun.ask(len(members) - 2)) == set(members[2:])
            assert {labels(begun)[path] for path in members} == {"a, b", "-1"}
            assert set(load("pile_labels/labels.csv").source.classes) == wanted
    for step in steps[-2::-1]:
        assert begun.undo() and begun.labels() == step
    assert begun.redo() and Pile("pile").labels() == steps[1]
    assert begun.undo() and begun.undo() and not begun.undo() and not begun.classes()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda p: p.answer({"pile/000.png": "a", "nowhere.png": "a"}), "not an image of this"),
        (lambda p: p.answer({"pile/000.png": " "}), "needs a name"),
        (lambda p: p.answer({"pile/000.png": float("nan")}), "not nan"),
        (lambda p: p.answer({"pile/000.png": "a\nb"}), "line break"),
        (lambda p: p.rename(*CLASSES[:2]), "Merge the two"),
        (lambda p: p.merge(CLASSES[0], "typo"), "no class 'typo'"),
        (lambda p: p.remove("typo"), "no class 'typo'"),
        (lambda p: p.ask(-1), "whole number"),
        (lambda p: Pile("pile", image_sise=14), "no setting image_sise"),
        (lambda p: Pile("pile", "pile"), "holds the images"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(begun, call, cause):
    before = Path("pile_labels/answers.jsonl").read_bytes()
    with pytest.raises(UserError, match=cause):
        call(begun)
    assert Path("pile_labels/answers.jsonl").read_bytes() == before


def test_given_labels_are_answers_and_the_later_word_counts(truth):
    rows = [
        {"path": path, "label": label * (n < 9)} for n, (path, label) in enumerate(truth.items())
    ]
    write_rows("t.csv", rows)
    Pile("t.csv").answer({rows[0]["path"]: "mine", rows[1]["path"]: "mine"})
    write_rows("t.csv", [rows[0] | {"label": "the table's"}, *rows[1:]])
    said = list(labels(Pile("t.csv"), "person").values())
    assert said == ["the table's", "mine", *(row["label"] for row in rows[2:9])]


def test_an_edited_table_is_kept_and_can_be_taken_in(begun, truth, capsys):
    rows = read_rows("pile_labels/labels.csv")
    next(row for row in rows if row["source"] == "model").update(label="mine", source="person")
    write_rows("pile_labels/labels.csv", rows)
    answer(begun, begun.ask(1), truth)
    assert (
        read_rows("pile_labels/labels_edited_1.csv") == rows
        and "was edited" in capsys.readouterr().err
    )
    assert (
        len(labels(Pile("pile_labels/labels_edited_1.csv"), "person")) == 11
        and "mine" in begun.classes()
    )


def test_arrays_become_pictures(truth):
    np.savez("a.npz", x=PILE["x_train"], y=PILE["y_train"])
    rows = Pile("a.npz.1@6-0").labels()
    found = {int(Path(row["path"]).name.split("-")[0]): int(row["label"]) for row in rows}
    assert (
        found == dict(enumerate(PILE["y_train"]))
        and sum(r["source"] == "person" for r in rows) == 6
    )


@pytest.mark.parametrize("images", [1, 2, 12])
def test_a_tiny_pile_is_labelled_to_the_end(truth, images):
    for path in list(truth)[images:]:
        Path(path).unlink()
    pile = Pile("pile")
    while answer(pile, pile.ask(1), truth):
        answer(pile, pile.check(2), truth)
    assert pile.accuracy() == (100, 100) and sum(n.high for n in pile.counts().values()) == images


def right(pile, truth):
    return 100 * np.mean([label == truth[path] for path, label in labels(pile).items()])


def test_a_check_leaves_the_labels_alone_and_its_bound_outlasts_later_answers(begun, truth):
    hidden = {
        path: "hidden" if n % 6 == 0 else label for n, (path, label) in enumerate(truth.items())
    }
    truth = hidden | labels(begun, "person")
    before, sample = labels(begun), begun.check(40)
    assert begun.check(60)[:40] == sample
    answer(begun, begun.check(90), truth)
    assert labels(begun, "model").items() <= before.items()
    assert {p["hidden"] for p in begun.probabilities().values()} == {0, 1}
    assert 75 < (least := begun.accuracy().at_least) <= right(begun, truth)
    assert (
        (count := begun.counts()["hidden"]).low <= [*truth.values()].count("hidden") <= count.high
    )
    assert count.estimate > 1.5 * [*labels(begun).values()].count("hidden")
    answer(begun, begun.ask(5), truth)
    assert max(p["hidden"] for p in begun.probabilities().values() if p["hidden"] < 1) > 0.05
    assert begun.accuracy().at_least <= min(right(begun, truth), least + 5 / 2.4)


def test_skips_second_thoughts_new_images_and_new_meanings_never_raise_the_bound(begun, truth):
    sample = begun.check(90)
    answer(begun, sample[1::2], truth)
    assert begun.accuracy().at_least < 60
    begun.answer(dict.fromkeys(sample[::2], "slip"))
    low = begun.accuracy()
    answer(begun, sample[::2], truth)
    assert (
        begun.accuracy().estimate == pytest.approx(low.estimate) and begun.accuracy().at_least < 75
    )
    assert begun.undo() and begun.undo()
    answer(begun, sample[::2], truth)
    assert (least := begun.accuracy().at_least) > 96
    begun.rename(CLASSES[0], "renamed")
    assert begun.accuracy().at_least == least
    begun.split("renamed", {next(p for p in sample if truth[p] == CLASSES[0]): "part"})
    assert begun.accuracy().at_least < least - 15 and begun.undo()
    save_pictures(Path("pile"), PILE["x_train"][:60] + 1, [f"new{n}.png" for n in range(60)])
    assert Pile("pile").accuracy().at_least <= least * 240 / 300


def test_a_check_of_merged_classes_is_void_once_they_are_apart_again(begun, truth):
    begun.merge(*CLASSES[:2])
    answer(
        begun, begun.check(90), {p: CLASSES[1] if c == CLASSES[0] else c for p, c in truth.items()}
    )
    assert begun.accuracy().at_least > 96 and begun.undo() and begun.undo()
    answer(begun, begun.ask(90), truth)
    assert begun.accuracy().at_least == pytest.approx(99 / 2.4)


def test_each_further_check_has_less_risk_to_spend(begun, truth, monkeypatch):
    risks = set()
    monkeypatch.setattr(
        "libml.labelling.measures.most_mistakes", lambda *given: risks.add(given[-1]) or 0
    )
    monkeypatch.setattr("libml.labelling.session.goes_on", lambda *_: False)
    for _ in range(8):
        begun.check(3)  # One that gets no answer spends none.
        answer(begun, begun.check(3), truth)
    begun.accuracy()
    assert len(risks) == 8 and 0.045 < sum(risks) < 0.05
