"""A pile with several tags an image."""

from pathlib import Path

import numpy as np
import pytest
from helpers import TAGS, read_rows

from fewlabels import Pile, Predictor, UserError

CAT, BLUE, RED = TAGS


def labels(pile, source=""):
    return {row["path"]: row["label"] for row in pile.labels() if source in row["source"]}


def answer(pile, paths, tags):
    pile.answer({path: tags[path] for path in paths})
    return paths


@pytest.fixture
def begun(tags, monkeypatch):
    monkeypatch.setattr("libml.labelling.session._generator", lambda: np.random.default_rng(0))
    pile = Pile("tagged", tags=True)
    answer(pile, pile.ask(24), tags)
    return pile


def test_from_a_folder_to_tags_a_promise_counts_folders_and_a_run(begun, tags):
    assert labels(begun) == labels(Pile("tagged")) == tags and len(labels(begun, "person")) == 24
    answer(begun, begun.check(70), tags)
    assert 95 < begun.accuracy().at_least < 100 and "every tag" in str(begun.accuracy())
    begun.copy_into("copies")
    for tag, (estimate, low, high) in begun.counts().items():
        assert low <= estimate == sum(tag in own for own in tags.values()) <= high < low + 15
    assert len(list(Path("copies/red").iterdir())) == begun.counts()[RED].estimate
    run = Predictor(begun.train())
    assert [np.compress(row, run.classes).tolist() for row in run.predict(list(tags))] == [
        *tags.values()
    ]
    assert labels(Pile("tagged_labels/labels.csv", "new", tags=True), "person") == labels(
        begun, "person"
    )


def test_one_wrong_tag_makes_a_checked_image_wrong(begun, tags):
    sample = begun.check(70)
    begun.answer({p: set(tags[p]) ^ ({RED} if n % 2 else set()) for n, p in enumerate(sample)})
    assert begun.accuracy().at_least < begun.accuracy().estimate < 90


def test_a_tag_may_be_known_while_others_are_not(begun, tags):
    path = next(one for one, own in labels(begun, "model").items() if own == [CAT])
    begun.answer({path: {RED: True}})
    begun.answer({path: {BLUE: 0}})
    assert labels(begun, "model")[path] == [CAT, RED] and begun.probabilities()[path][RED] == 1
    (row,) = (row for row in read_rows("tagged_labels/labels.csv") if row["said(red)"])
    assert (row["label"], row["said(=blue)"], f"said({CAT})" in row) == (f"{CAT}; red", "0", False)
    again = Pile("tagged_labels/labels.csv", "new", tags=True).probabilities()[path]
    assert (again[RED], again[BLUE]) == (1, 0) and again[CAT] < 1
    begun.answer({path: {CAT: False}})
    assert labels(begun, "person")[path] == [RED]
    begun.answer({path: {RED: None}})
    assert labels(begun, "model")[path] == []
    assert begun.undo() and labels(begun, "person")[path] == [RED]


def test_a_new_tag_is_absent_from_earlier_lists_only_if_it_comes_in_a_list(begun, tags):
    answer(begun, begun.check(70), tags)
    first, second = begun.ask(2)
    begun.answer({first: ["new"]})
    assert len(labels(begun, "person")) > 90
    begun.answer({second: {"newer": True}})
    assert not labels(begun, "person") and begun.accuracy().at_least == 0
    begun.remove("newer")
    assert len(labels(begun, "person")) > 90
    assert not labels(Pile("tagged", names=["newest"]), "person")


def test_tags_are_renamed_merged_and_removed(begun, tags):
    answer(begun, begun.check(70), tags)
    before = begun.accuracy()
    begun.rename(RED, "!")
    assert begun.accuracy() == before
    assert labels(begun) == {p: sorted("!" if t == RED else t for t in v) for p, v in tags.items()}
    begun.merge("!", BLUE)
    assert all(
        (BLUE in v) == bool({RED, BLUE} & {*tags[p]}) for p, v in labels(begun, "person").items()
    )
    begun.remove(BLUE)
    assert begun.classes() == [CAT] and labels(Pile("tagged")) == labels(begun)
    assert all(begun.undo() for _ in range(3)) and labels(begun) == tags


def test_mistakes_are_refused_and_change_nothing(begun, tags):
    path, record = next(iter(tags)), Path("tagged_labels/answers.jsonl").read_bytes()
    for call, cause in [
        (lambda: begun.answer({path: ["a;b"]}), "semicolon"),
        (lambda: begun.answer({path: {RED: "maybe"}}), "True, False or None"),
        (lambda: begun.answer({path: map(str, range(501))}), "limit is 500"),
        (lambda: begun.split(RED, {path: "x"}), "cannot be split"),
        (lambda: Pile("tagged", tags=False), "has tags"),
        (lambda: Pile("pile").answer({"pile/000.png": ["a", "b"]}), "tags=True"),
        (
            lambda: Pile("pile").answer({"pile/000.png": "a"}) or Pile("pile", tags=True),
            "one class",
        ),
    ]:
        with pytest.raises(UserError, match=cause):
            call()
    assert Path("tagged_labels/answers.jsonl").read_bytes() == record
