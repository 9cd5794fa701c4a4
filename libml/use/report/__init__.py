"""`fewlabels report`: one self-contained HTML page on some runs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from libml.core.console import headed, muted
from libml.core.errors import UserError
from libml.core.outputs import Output
from libml.run.evaluation import tag
from libml.run.pseudo_labels import ACCURACY_USED, CLASSES, ENTROPY, USED
from libml.use.report import figures
from libml.use.report.findings import findings
from libml.use.report.runs import StoredRun, with_baselines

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


def report(roots: Sequence[Path], output: Path, dataset: str, overwrite: bool = False) -> None:
    """Write the page. A run whose data cannot be found has its curves alone."""
    target = Output(output, "report", overwrite)
    if output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--output must end in .html, and {output} does not.")
    runs = with_baselines(roots)
    reports = [run.reports for run in runs]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("libml.use.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        runs=[{"run": run} | _details(run, dataset) for run in runs],
        curves={
            title: figures.curves(reports, key, 100 if title.endswith("%") else math.inf)
            for key, title in _CURVES.items()
            if any(key in one for series in reports for one in series)
        },
        colour=figures.colour,
    )
    with target.writing() as file:
        file.write(page.encode(errors="replace"))
    headed("Report", str(output))


def _details(run: StoredRun, dataset: str) -> dict[str, Any]:
    headed("Run", str(run.folder))
    try:
        with muted():
            data = run.data(dataset)
        return {"problem": ""} | findings(run, data)
    except UserError as error:
        if dataset:
            raise
        headed("", f"It has curves alone. {error}")
        return {"problem": str(error)}
