"""Writes docs/results.md and its plots from the files in results/.

python -m benchmarks.results_page
"""

import collections
import functools
import re
import statistics
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from benchmarks import gpu, h100
from benchmarks.labelling import LABELLING
from benchmarks.record import RESULTS
from libml.core.console import muted
from libml.core.fields import as_flags
from libml.core.files import read_json
from libml.experiments import published
from libml.experiments.results import Result
from libml.experiments.sweep_file import read_sweep
from libml.model import load_method
from libml.report.figures import colour
from libml.step.length import LengthSettings

ROOT = RESULTS.parent
_PLOTTED = {
    "cifar10_jpeg_250": "CIFAR-10 as JPEG, 250 labels",
    "lee2013_short": "Lee's network on MNIST, 600 labels",
    "mnist_corrupted": "MNIST, half of the labels redrawn",
}


@dataclass
class Experiment:
    """A row: the runs that differ only in their split or seed."""

    first: Result
    label: str
    entries: list[dict[str, Any]]  # Of the runs that have finished.
    splits: list[int | None]  # Of all its runs.
    period: float  # Steps from one report to the next.

    def curves(self) -> list[list[float]]:
        """Each run's test accuracy at its reports."""
        return [list(map(float, entry["accuracy"].split())) for entry in self.entries]

    def finals(self) -> list[float]:
        """Each run's last01."""
        return [curve[-1] for curve in self.curves()]


@functools.cache
def experiments(name: str) -> list[Experiment]:
    """Those of runs/NAME.toml, each labelled by the flags that its method's others lack."""
    path, groups = RESULTS / f"{name}.json", collections.defaultdict(list)
    recorded = read_json(path) if path.exists() else {}
    for run in read_sweep(ROOT / f"runs/{name}.toml", []):
        planned = run.planned()
        flags = tuple(as_flags(planned.shown or {}))
        groups[planned.method, planned.dataset, flags].append((run, planned))
    rows = []
    for (method, _, flags), runs in groups.items():
        others = [key[2] for key in groups if key[0] == method]
        own = [
            flag for flag in flags if "warmup" not in flag and any(flag not in o for o in others)
        ]
        entries = [entry for run, _ in runs if (entry := recorded.get(run.command()))]
        (run, first), splits = runs[0], [planned.split for _, planned in runs]
        with muted():
            settings = LengthSettings.of(load_method(method)(**run.settings).settings())
        period = settings.report_kimg * 1024 / settings.batch
        rows.append(Experiment(first, " ".join([method, *own]), entries, splits, period))
    return rows


def table(name: str) -> str:
    """A recipe's command, its results, and the hardware."""
    rows = experiments(name)
    hardware = sorted({entry["hardware"] for row in rows for entry in row.entries})
    cells = [_cells(row, with_cores=len(hardware) > 1) for row in rows]
    heads = [head for head in cells[0] if any(row[head] for row in cells)]
    lines = [heads, ["---"] * len(heads), *([row[head] for head in heads] for row in cells)]
    return "\n".join(
        [f"```sh\nfewlabels sweep runs/{name}.toml\n```\n"]
        + [f"| {' | '.join(line)} |" for line in lines]
        + [f"\nData: `{rows[0].first.dataset}`."]
        + [f"Hardware: {machine}." for machine in hardware]
    )


def by_method(name: str, datasets: list[str], splits: int) -> dict[str, list[list[float]]]:
    """The final accuracies of each method that has the first splits, with scikit-learn's first."""
    rows = collections.defaultdict[str, list[list[float]]](lambda: [[] for _ in datasets])
    baselines = read_json(RESULTS / f"baselines/{name}.json")
    for column, dataset in enumerate(datasets):
        for scores in list(baselines.get(dataset, {}).values())[:splits]:
            for features, score in scores.items():
                rows[f"scikit-learn on {features}"][column].append(score)
        for row in experiments(name):
            if row.first.dataset == dataset and len(row.splits) >= splits:
                preset = (row.first.shown or {})["preset"]
                rows[f"`{row.first.method} --preset={preset}`"][column] = row.finals()[:splits]
    return rows


def across(name: str, datasets: list[str], splits: int, mean: bool = False) -> str:
    """Those as a table, and if asked their mean over the data sets."""
    lines = [["Method", *(f"`{dataset}`" for dataset in datasets), *["Mean"] * mean]]
    lines.append(["---"] * len(lines[0]))
    for label, cells in by_method(name, datasets, splits).items():
        overall = f"{statistics.fmean(map(statistics.fmean, cells)):.1f}" if all(cells) else ""
        lines.append([label, *map(_spread, cells), *[overall] * mean])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _spread(scores: list[float]) -> str:
    if len(scores) < 2:
        return f"{scores[0]:.1f} (one split)" if scores else "not run"
    return f"{statistics.fmean(scores):.1f} ± {statistics.stdev(scores):.1f}"


def _cells(row: Experiment, with_cores: bool) -> dict[str, str]:
    finals, figure = row.finals(), published.figure_for(row.first)
    each = [f"{value:.2f}" for value in finals] + ["not run"] * (len(row.splits) - len(finals))
    minutes = [entry["minutes"] for entry in row.entries if entry["minutes"]]
    several, splits = len(finals) > 1, ", ".join(map(str, filter(None, row.splits)))
    return {
        "Method": f"`{row.label}`",
        f"Split{'s' * (len(each) > 1)} {splits}" if splits else "Accuracy": ", ".join(each),
        "Mean": f"{statistics.fmean(finals):.1f} ± {statistics.stdev(finals):.1f}"
        if several
        else "",
        "Published": f"{figure.accuracy:.2f}{'†' * figure.second_hand}" if figure else "",
        "Steps": f"{row.entries[0]['steps']:,}" if row.entries else "",
        "Minutes": f"{max(minutes):.1f}" if minutes else "",
        "Cores": _cores(row.entries[0]["hardware"]) if with_cores and row.entries else "",
    }


def _cores(hardware: str) -> str:
    """Their number and their vector instructions, as in "2 (AVX2)"."""
    return re.sub(r" cores? of .*( \(.*?\));.*", r"\1", hardware)


def mean(name: str, label: str) -> float:
    """Of the first row whose label starts so."""
    row = next(row for row in experiments(name) if row.label.startswith(label))
    return statistics.fmean(row.finals())


def figure_counts() -> dict[str, int]:
    """The number of published figures, by the title of their source."""
    return collections.Counter(published.sources()[f.source]["title"] for f in published.figures())


def gpu_results() -> dict[str, dict[str, Any]]:
    """What `benchmarks.gpu` has recorded, by job."""
    return read_json(gpu.REPLAYED) if gpu.REPLAYED.exists() else {}


def step_time(result: dict[str, Any] | None) -> str:
    """Of such a job, with its device."""
    return f"{1000 * result['seconds_a_step']:.1f} ms ({result['device']})" if result else "Not run"


def accuracies(result: dict[str, Any] | None) -> str:
    """Of such a job, with how far it came."""
    if not result:
        return "Not run"
    scores = " / ".join(f"{score:.2f}" for score in result["accuracy"].values()) or "No report"
    done = f"**unfinished**, at step {result['step']:,} of {result['steps']:,}"
    extent = f"{result['seconds'] / 60:.1f} minutes of steps" if result["finished"] else done
    return f"{scores}; {extent}; a step takes {step_time(result)}"


def modelled() -> dict[str, dict[str, Any]]:
    """What `benchmarks.h100` has recorded, the methods first."""
    recorded = read_json(h100.MODELLED)
    return {name: recorded[name] for name in h100.cases() if name in recorded}


def labelling(rows: dict[str, str]) -> str:
    """Some figures of `benchmarks.labelling`, each under its heading."""
    sets = read_json(LABELLING)
    lines = [["", *(f"`{name}`" for name in sets), "Mean"], ["---"] * (len(sets) + 2)]
    for key, heading in rows.items():
        values = [figures[key] for figures in sets.values()]
        lines.append([heading, *(f"{value:.1f}" for value in (*values, statistics.fmean(values)))])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def page() -> str:
    """The text of docs/results.md."""
    template = jinja2.Template(
        (RESULTS / "page.md.jinja").read_text(encoding="utf-8"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    helpers = table, experiments, mean, figure_counts, gpu_results, step_time, accuracies, modelled
    names = {helper.__name__: helper for helper in (*helpers, across, labelling)}
    return template.render(names, RUNS=gpu.RUNS, TIMED=gpu.TIMED)


def curves_plot() -> Figure:
    """Test accuracy through the runs of each plotted recipe."""
    shown = {title: experiments(name) for name, title in _PLOTTED.items()}
    shown = {title: rows for title, rows in shown.items() if any(row.entries for row in rows)}
    figure = Figure((4 * len(shown), 4), layout="constrained")
    panels = figure.subplots(1, len(shown), squeeze=False)[0]
    for axes, (title, rows) in zip(panels, shown.items(), strict=True):
        for number, row in enumerate(row for row in rows if row.entries):
            curve = np.mean(row.curves(), axis=0)
            steps = np.minimum(row.period * np.arange(1, len(curve) + 1), row.entries[0]["steps"])
            axes.plot(steps / 1000, curve, ".-", color=colour(number), label=row.label)
        axes.set(title=title, xlabel="Thousands of steps", ylabel="Test accuracy, %")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(0, -0.18))
    return figure


def tsne_plot(rows: list[Experiment]) -> Figure:
    """The outputs of each row's first run, by true class."""
    figure = Figure((4 * len(rows), 4.2), layout="constrained")
    for axes, row in zip(figure.subplots(1, len(rows)), rows, strict=True):
        x, y, labels = np.loadtxt(row.entries[0]["tsne"].split(), delimiter=",", unpack=True)
        axes.scatter(x, y, c=[colour(int(label)) for label in labels], s=6, linewidths=0)
        axes.set_title(row.label)
        axes.set_axis_off()
    return figure


if __name__ == "__main__":
    (ROOT / "docs/results.md").write_text(page(), encoding="utf-8")
    plots = {"curves": curves_plot()}
    if all(row.entries for row in experiments("lee2013_short")[:2]):
        plots["tsne"] = tsne_plot(experiments("lee2013_short")[:2])
    for name, plot in plots.items():
        plot.savefig(ROOT / f"docs/{name}.png", dpi=100, metadata={"Software": None})
