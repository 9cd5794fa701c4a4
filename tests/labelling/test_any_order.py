"""Whatever is done to a pile in whatever order, no answer is lost and none is invented."""

import itertools
import shutil
import tempfile
from pathlib import Path

import pytest
from editing import save_again
from helpers import PILE, read_rows, save_pictures, write_rows
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run

from fewlabels import Pile
from libml.utils.console import muted

PICKS = st.integers(0, 99)
NAMES = st.sampled_from(["a", "b", "=c, 猫", "007", "no class"])
CHANGES = ["add", "copy", "move", "swap", "save again", "delete"]


class Labelling(RuleBasedStateMachine):
    """The model is a list of steps, each a function from answers by picture to later answers."""

    def __init__(self):
        super().__init__()
        self.root, self.numbers = Path(tempfile.mkdtemp(dir=".")).resolve(), itertools.count()
        self.pictures = {}  # The number of the picture in each file.
        self.done, self.undone = [], []
        self.tables = []  # Each has its path, its pictures, and the renamings before it.
        self.renamings = []  # The steps that renamed a class, with the two names.
        self.unused = iter(range(len(PILE["x_train"])))
        for _ in range(5):
            self.write(next(self.unused))
        self.restart()

    def write(self, picture):
        path = self.new_path()
        save_pictures(path.parent, PILE["x_train"][[picture]], [path.name])
        self.pictures[path] = picture

    def new_path(self):
        number = next(self.numbers)
        (folder := self.root / f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        return folder / f"{number}.png"

    def path(self, pick):
        return list(self.pictures)[pick % len(self.pictures)]

    def expected(self):
        found = {}
        for step in self.done:
            found = step(found)
        return {picture: label for picture, label in found.items() if label}

    def did(self, step):
        self.done, self.undone = [*self.done, step], []

    @rule()
    def restart(self):
        self.pile = Pile(self.root / "photos", self.root / "labels")

    @rule(picks=st.dictionaries(PICKS, NAMES, min_size=1, max_size=3))
    def answer(self, picks):
        new = {self.pictures[self.path(pick)]: name for pick, name in picks.items()}
        self.pile.answer({path: new[one] for path, one in self.pictures.items() if one in new})
        self.did(lambda answers: answers | new)

    @rule()
    def undo(self):
        assert self.pile.undo() == bool(self.done)
        self.done, self.undone = self.done[:-1], self.undone + self.done[-1:]

    @rule()
    def redo(self):
        assert self.pile.redo() == bool(self.undone)
        self.done, self.undone = self.done + self.undone[-1:], self.undone[:-1]

    @precondition(lambda self: self.pile.classes())
    @rule(pick=PICKS, new=NAMES | st.none())
    def rename_merge_or_remove(self, pick, new):
        classes = self.pile.classes()
        if (old := classes[pick % len(classes)]) == new:
            return
        if new is None:
            self.pile.remove(old)
        else:
            (self.pile.merge if new in [*classes, "no class"] else self.pile.rename)(old, new)
        self.did(lambda answers: {k: new if v == old else v for k, v in answers.items()})
        self.renamings += [(self.done[-1], old, new)] if new else []

    @rule()
    def copy_the_table(self):
        path = self.root / f"labels/{next(self.numbers)}.csv"
        shutil.copy(self.root / "labels/labels.csv", path)
        self.tables.append((path, dict(self.pictures), len(self.renamings)))

    @precondition(lambda self: self.tables)
    @rule(pick=PICKS, row=PICKS, label=NAMES | st.just(""), twice=st.booleans())
    def edit_and_import_a_table(self, pick, row, label, twice):
        path, pictures, earlier = self.tables.pop(pick % len(self.tables))
        rows = read_rows(path)
        own = rows[row % len(rows)]
        is_edit = label != (own["label"].removeprefix("'") if own["source"] == "person" else "")
        own |= {"label": label, "source": "person"}
        file = (path.parent / own["path"]).resolve()
        write_rows(path, rows)
        for step, old, new in self.renamings[earlier:]:
            label = new if label == old and step in self.done else label
        is_edit &= self.pictures.get(file) == pictures[file]
        if is_edit and self.expected().get(pictures[file], "") != label:
            self.did(lambda answers: answers | {pictures[file]: label})
        for _ in range(1 + twice):
            if pictures.keys() & self.pictures.keys():
                Pile(path, unlisted=False)
        self.restart()

    @rule(pick=PICKS, how=st.sampled_from(CHANGES))
    def change_a_file(self, pick, how):
        path = self.path(pick)
        if how == "add":
            self.write(next(self.unused))
        elif how == "copy":
            self.pictures[shutil.copy(path, self.new_path())] = self.pictures[path]
        elif how == "move":
            self.pictures[path.rename(self.new_path())] = self.pictures.pop(path)
        elif how == "swap":
            other = self.path(pick + 1)
            for target, data in [(path, other.read_bytes()), (other, path.read_bytes())]:
                target.write_bytes(data)
            self.pictures[path], self.pictures[other] = self.pictures[other], self.pictures[path]
        elif how == "save again":
            save_again(path, str(next(self.numbers)))
        elif len(self.pictures) > 3:
            path.unlink()
            del self.pictures[path]
        self.restart()

    @invariant()
    def the_pile_and_its_table_have_just_the_models_answers(self):
        expected = self.expected()
        wanted = {path: expected[one] for path, one in self.pictures.items() if one in expected}
        for rows in self.pile.labels(), read_rows(self.root / "labels/labels.csv"):
            found = {
                (self.root / "labels" / row["path"]).resolve(): row["label"].removeprefix("'")
                for row in rows
                if row["source"] == "person"
            }
            assert found == wanted


@pytest.mark.parametrize(
    "examples", [12, pytest.param(300, marks=[pytest.mark.slow, pytest.mark.long])]
)
def test_a_pile_agrees_with_a_simple_model(pile, examples, monkeypatch):
    monkeypatch.setattr("libml.labelling.record.history._SNAPSHOT_PERIOD", 4)
    options = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}
    with muted():
        run(Labelling, settings=settings(max_examples=examples, stateful_step_count=30, **options))
