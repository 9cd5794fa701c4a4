"""Two runs on the same images: which is better, and on which images they differ."""

import numpy as np

from libml.data.groups import independent_count
from libml.inference.checked import Checked
from libml.stats.intervals import paired, with_interval
from libml.utils.cells import as_csv
from libml.utils.console import headed, printable, say
from libml.utils.errors import UserError
from libml.utils.outputs import Output

_MOST_SHOWN = 20


class Comparison:
    """An image counts only if neither run was trained on its label."""

    def __init__(self, own: Checked, other: Checked) -> None:
        names, mine, theirs = np.intersect1d(own.names, other.names, return_indices=True)
        truth, first, second, their_truth = (
            np.array(one.classes, object)[labels[rows]]
            for one, labels, rows in (
                *((own, own.truth, mine), (own, own.predicted, mine)),
                *((other, other.predicted, theirs), (other, other.truth, theirs)),
            )
        )
        if not len(names) or np.mean(truth == their_truth) < 0.5:
            raise UserError("The runs have no held-out images in common. Give some as LABELLED.")
        self._right = first == truth, second == their_truth
        self._independent = independent_count(own.groups[mine])
        changed = np.flatnonzero(first != second)
        changed = changed[np.argsort(~self._right[1][changed], kind="stable")]  # Losses first.
        self._changes = np.column_stack([names, truth, first, second])[changed].tolist()

    def verdict(self, other: str) -> str:
        """The other run's accuracy, and the difference from it."""
        (own, theirs), count = self._right, len(self._right[0])
        gained, lost = int((own & ~theirs).sum()), int((theirs & ~own).sum())
        gain = paired(gained, lost, count, self._independent)
        word = "better" if gain.low > 0 else "worse" if gain.high < 0 else "not clearly different"
        return (
            f"{other} gets {with_interval(theirs.sum(), count, self._independent)} on the same "
            f"{count:,} images. This run has {gain}, so it is {word}. {len(self._changes):,} "
            f"labels differ: {gained:,} are right only here, and {lost:,} only there."
        )

    def list_changes(self, output: Output | None) -> None:
        """Print the first of the images whose labels differ, or write all of them."""
        if output:
            output.write(
                as_csv([("image", "truth", "this run", "other run"), *self._changes]) + "\n"
            )
            headed("Changes", str(output.path))
            return
        for name, truth, own, other in (map(printable, row) for row in self._changes[:_MOST_SHOWN]):
            say(f"{'':10}{name} is {truth}: {own} here, {other} there")
        if len(self._changes) > _MOST_SHOWN:
            headed("", f"and {len(self._changes) - _MOST_SHOWN:,} more, which --output lists.")
