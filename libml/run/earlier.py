"""What a run takes over from an earlier one by `--start_from`, and the note that offers that."""

import contextlib
import glob
import shlex
from pathlib import Path

from libml.core.console import note
from libml.core.errors import UserError
from libml.core.state import variables_in
from libml.networks.classifier import Classifier
from libml.run.checkpoints import Checkpoint, saved_in
from libml.run.folder import Experiment
from libml.run.records import damage_named, finished, records

_LENGTHS = {"train_kimg", "epochs", "stop_kimg", "report_kimg", "start_from"}


def start_from(run: str, classifier: Classifier, classes: list[str]) -> None:
    """Take a run's averaged weights. Its last layer is taken only if it has the same classes."""
    saved = Checkpoint.find(run)
    classifier.start_from(saved.restore, with_head=saved.classes == classes)
    saved.restore(variables_in({"classifier/inputs": classifier.inputs}))  # They expect that input.
    if saved.classes != classes:
        note(f"{run} has other classes, so its last layer is not taken.")


def mention_finished(folder: Path, new: Experiment) -> None:
    """Of the same method and data's name, with the same settings but for the length."""
    pattern = glob.escape(f"{new.dataset}_{new.method}_") + "?" * 10
    for other in sorted(folder.parent.glob(pattern), key=lambda path: -path.stat().st_mtime):
        with contextlib.suppress(UserError), damage_named(other):
            run, reports = records(other)
            changed = {k for k, _ in run["changed"].items() ^ new.changed.items()}
            if not (finished(run, reports) and saved_in(other / "tf")) or changed - _LENGTHS:
                continue
            reasons = [f"another --{name}" for name in sorted(changed)]
            reasons += ["other images or labels"] * (run["data"] != new.data)
            note(
                "This run starts from the beginning. A finished one beside it had "
                f"{' and '.join(reasons) or 'other weights or bands'}. "
                f"To start from its weights, add {shlex.quote(f'--start_from={other}')}."
            )
            return
