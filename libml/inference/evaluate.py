"""`fewlabels evaluate`: a run's accuracy on labels that it has not seen."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.groups import independent_count
from libml.inference.checked import Checked
from libml.inference.comparison import Comparison
from libml.inference.evaluate_tags import evaluate_tags
from libml.inference.own_parts import own_data, score_own_parts
from libml.inference.saved_run import SavedRun
from libml.inference.threshold import for_recall, wanted_recall
from libml.stats.intervals import with_interval
from libml.store.records import RUN_FILE, warn_if_unfinished
from libml.utils.console import headed, printable, say, warn
from libml.utils.errors import UserError
from libml.utils.files import read_json, write_json
from libml.utils.outputs import Output

_FOLDER = Path("stats/evaluations")
_MOST_IN_A_MATRIX, OTHERS = 30, -1


@dataclass(frozen=True)
class Evaluation:
    """As a run's folder keeps it."""

    remark: str
    classes: list[str]
    cells: list[list[int]]  # The confusion matrix, as [true class, predicted class, images].
    # These are empty if an earlier release wrote it.
    name: str = ""  # Of the labelled data,
    digest: str = ""  # the hash of that,
    checkpoint: str = ""  # and the name of the checkpoint's file.
    independent: float = 0  # What the images count for in an interval, if they are in groups.

    @classmethod
    def of(
        cls,
        truth: np.ndarray,
        predicted: np.ndarray,
        classes: list[str],
        remark: str,
        independent: float = 0,
    ) -> Evaluation:
        """From the numbers of classes."""
        pairs, counts = np.unique(np.column_stack([truth, predicted]), axis=0, return_counts=True)
        return cls(
            remark, classes, np.column_stack([pairs, counts]).tolist(), independent=independent
        )

    @classmethod
    def current(cls, run: Path, checkpoint: str) -> list[Evaluation]:
        """Those that `evaluate` has left for that checkpoint, or that name none."""
        every = [cls(**read_json(path)) for path in sorted((run / _FOLDER).glob("*.json"))]
        unsure = " It may be of an earlier checkpoint."
        undated = [replace(one, remark=one.remark + unsure) for one in every if not one.checkpoint]
        return [one for one in every if one.checkpoint == checkpoint] + undated

    def write(self, run: Path) -> None:
        """Keep it in the run's folder, in place of any on data of the same name."""
        write_json(own := run / _FOLDER / f"{self.digest[:16]}.json", asdict(self))
        for path in (run / _FOLDER).glob("*.json"):
            if path != own and read_json(path).get("name") == self.name:
                path.unlink()

    def counts(self) -> np.ndarray:
        """For each class: the images that are right, that have it, and that are given it."""
        truth, predicted, images = np.transpose(self.cells)
        columns = (truth, images * (truth == predicted)), (truth, images), (predicted, images)
        return np.transpose([np.bincount(*one, len(self.classes)) for one in columns]).astype(int)

    def accuracy(self) -> str:
        """With its interval."""
        right, images, _ = self.counts().sum(axis=0).tolist()
        return with_interval(right, images, self.independent)

    def by_class(self) -> list[tuple[str, int, str, str]]:
        """The name, images, precision and recall in percent."""

        def percent(part: int, whole: int) -> str:
            return f"{100 * part / whole:.1f}" if whole else ""

        return [
            (name, images, percent(right, given), percent(right, images))
            for name, (right, images, given) in zip(
                self.classes, self.counts().tolist(), strict=True
            )
        ]

    def matrix(self) -> dict[int, list[int]]:
        """Each true class's row. Of many classes, it has those with the lowest recall.

        A last row, numbered -1, and a last column then sum up all the others.
        """
        right, images, _ = self.counts().T
        recall = np.where(images > 0, right / np.maximum(images, 1), np.inf)
        shown = np.sort(np.argsort(recall, kind="stable")[:_MOST_IN_A_MATRIX]).tolist()
        cells = collections.Counter[tuple[int, ...]]()
        for *pair, count in self.cells:
            cells[tuple(one if one in shown else OTHERS for one in pair)] += count
        shown += [OTHERS] * (len(shown) < len(self.classes))
        return {row: [cells.get((row, column), 0) for column in shown] for row in shown}

    def confusions(self) -> list[tuple[str, str, int]]:
        """Every kind of mistake, the commonest first: the true class, the predicted, the images."""
        wrong = sorted((cell for cell in self.cells if cell[0] != cell[1]), key=lambda c: -c[2])
        return [(self.classes[truth], self.classes[given], count) for truth, given, count in wrong]


def evaluate(run: Path, flags: Mapping[str, Any], labelled: str = "", recall: str = "") -> None:
    """Print the figures for the `labelled` images, or else for the run's own data."""
    saved = _opened(run, flags)
    wanted = wanted_recall(recall, saved) if recall else None
    if saved.tags:
        evaluate_tags(saved, flags, labelled)
    elif labelled:
        checked = Checked.of(saved, {**flags, "dataset": labelled})
        lines = list(for_recall(checked, *wanted)) if wanted else []
        _show(run, checked, saved.checkpoint.path.name)
        for heading, line in zip(("Recall", ""), lines, strict=False):
            headed(heading, line)
    else:
        score_own_parts(saved, flags)


def compare(
    runs: tuple[Path, Path], flags: Mapping[str, Any], labelled: str, output: Output | None
) -> None:
    """Print how the first run differs from the second, on those images or their held-out ones."""
    both = []
    for saved in (_opened(run, flags) for run in runs):
        if saved.tags:
            raise UserError("--against is for runs with one class an image, and not with tags.")
        if labelled:
            both.append(Checked.of(saved, {**flags, "dataset": labelled}))
        elif checked := Checked.held_out(saved, *own_data(saved, flags)):
            both.append(checked)
        else:
            raise UserError(
                f"{saved.checkpoint.run} has no held-out images. Give some as LABELLED."
            )
    comparison, found = Comparison(*both), _evaluation(both[0])
    headed("Accuracy", f"{found.accuracy()} on {found.remark}")
    headed("Against", comparison.verdict(str(runs[1])))
    comparison.list_changes(output)


def _opened(run: Path, flags: Mapping[str, Any]) -> SavedRun:
    saved = SavedRun(run, flags.get("arch", ""), flags.get("weights", ""))
    warn_if_unfinished(run)
    return saved


def _evaluation(checked: Checked) -> Evaluation:
    labels, independent = (checked.truth, checked.predicted), independent_count(checked.groups)
    return Evaluation.of(*labels, checked.classes, checked.remark, independent)


def _show(run: Path, checked: Checked, checkpoint: str) -> None:
    """The run's folder keeps them for its report."""
    found = _evaluation(checked)
    found = replace(found, name=checked.name, digest=checked.digest, checkpoint=checkpoint)
    headed("Accuracy", f"{found.accuracy()} on {found.remark}")
    say(f"\n{'':>4}{'images':>8}{'precision':>11}{'recall':>8}  class")
    for number, (name, images, precision, recall) in enumerate(found.by_class(), 1):
        say(f"{number:>4}{images:>8,}{precision:>11}{recall:>8}  {printable(name)}")
    matrix, width = found.matrix(), len(str(max(len(checked.truth), len(checked.classes)))) + 1
    say("\nRows are true classes, and columns predictions, by their numbers above.")
    if OTHERS in matrix:
        say(f"These {len(matrix) - 1} have the lowest recall, and * stands for all the others.")
    heads: list[Any] = [n + 1 or "*" for n in matrix]
    for head, row in zip(["", *heads], [heads, *matrix.values()], strict=True):
        say(f"{head:>4}" + "".join(f"{count or '.':>{width}}" for count in row))
    if (run / RUN_FILE).exists():
        try:
            found.write(run)
        except UserError as error:
            warn(f"{error}. So the report will not have these figures.")
