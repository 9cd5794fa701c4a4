"""`fewlabels report`: one self-contained HTML page on some runs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from libml.console import headed, muted
from libml.errors import UserError
from libml.evaluation import tag
from libml.files import check_output, replacing
from libml.pseudo_labels import ACCURACY_USED, CLASSES, ENTROPY, USED
from libml.report import figures
from libml.report.findings import findings
from libml.report.runs import Run, with_baselines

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


def report(roots: Sequence[Path], output: Path, dataset: str) -> None:
    """Write the page. A run whose data cannot be found has its curves alone."""
    check_output(output)
    if output.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--output must end in .html, and {output} does not.")
    runs = with_baselines(roots)
    reports = [run.reports for run in runs]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("libml.report", ""),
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
    with replacing(output) as file:
        file.write(page.encode(errors="replace"))
    headed("Report", str(output))


def _details(run: Run, dataset: str) -> dict[str, Any]:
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
