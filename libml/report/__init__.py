"""`fewlabels report`: one self-contained HTML page on some runs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from libml.config.imports import is_import_path
from libml.inference.saved_run import SavedRun
from libml.report import figures
from libml.report.changed_data import as_for_the_run
from libml.report.findings import findings
from libml.report.gains import verdict
from libml.report.runs import ReportedRun, titles, with_baselines
from libml.report.tags import tag_findings
from libml.training.evaluation import tag
from libml.training.pseudo_labels import ACCURACY_USED, CLASSES, ENTROPY, USED
from libml.utils.console import headed, muted, say
from libml.utils.errors import UserError
from libml.utils.html import rendered
from libml.utils.outputs import Output

_CURVES = {
    tag("test"): "Test accuracy, %",
    tag("validation"): "Validation accuracy, %",
    tag("labelled"): "Labelled training images right, %",
    "losses/xe": "Loss on a labelled batch",
    USED: "Pseudo-labels used, %",
    ACCURACY_USED: "Of those, right, %",
    CLASSES: "Classes that they spread over",
    ENTROPY: "Their entropy, nats",
}


def report(roots: Sequence[Path], output: Output, dataset: str, arch: str = "") -> None:
    """Write the page. A run whose data cannot be found has its curves alone."""
    runs = with_baselines(roots)
    reports = [run.reports for run in runs]
    details = {run.folder: _details(run, dataset, arch) for run in runs}
    lacking = [run.folder for run in runs if run.asked_for and details[run.folder]["problem"]]
    if lacking and output.replaces() and not output.overwrite:
        raise UserError(
            f"{output.path} is kept, since a new one would have no pictures of {lacking[0]}. Name "
            "another file, or pass --overwrite."
        )
    items = [{"run": run} | details[run.folder] for run in runs]
    for run, item in zip(runs, items, strict=True):
        item["verdict"] = verdict(run, item, details[run.baseline.folder] if run.baseline else {})
    page = rendered(
        "libml.report",
        titles=titles(runs),
        runs=items,
        curves={
            title: figures.curves(reports, key, 100 if title.endswith("%") else math.inf)
            for key, title in _CURVES.items()
            if any(
                key in one
                for series in reports
                if series[-1:] and series[-1]["images"]
                for one in series
            )
        },
        commands=list(filter(None, dict.fromkeys(run.baseline_command() for run in runs))),
        colour=figures.colour,
    )
    output.write(page)
    for command in filter(None, dict.fromkeys(run.baseline_command(whole=True) for run in runs)):
        say(f"The baseline is missing. To train it: {command}")
    headed("Report", str(output.path))


def _details(run: ReportedRun, dataset: str, arch: str) -> dict[str, Any]:
    headed("Run", str(run.folder))
    try:
        with muted():
            data = run.data(dataset)
        own = is_import_path(run.settings["arch"])
        saved = SavedRun(run.folder, arch * own)
        changed = not run.was_trained_on(data)
        if saved.tags:
            return {"problem": False, "changed": False, "old": changed} | tag_findings(saved, data)
        if changed:
            data = as_for_the_run(data, saved.checkpoint)
            headed("", "Its data has changed since it was trained. Today's labels judge it.")
        return {"problem": False, "changed": changed} | findings(run, saved, data)
    except UserError as error:
        if dataset or arch:
            raise
        headed("", f"It has curves alone. {error}")
        return {"problem": True, "changed": False}  # The cause may name a path.
