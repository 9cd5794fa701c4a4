"""Writes docs/results.md, benchmarks/figures.md and their plots from the files in results/.

python -m benchmarks.results_page
"""

import collections
import re
import statistics
from typing import Any

import jinja2

from benchmarks import gpu, h100, pile_tables
from benchmarks.plots import plots
from benchmarks.record import RESULTS
from benchmarks.recorded import ROOT, RecordedExperiment, by_method, experiments, mean
from benchmarks.tables import markdown
from libml.store.records import summary
from libml.sweeps import published
from libml.utils.files import read_json

PAGES = {"page": ROOT / "docs/results.md", "figures": ROOT / "benchmarks/figures.md"}


def table(*names: str) -> str:
    """The commands of those recipes, their results, and the hardware."""
    rows = [row for name in names for row in experiments(name)]
    datasets = list(dict.fromkeys(row.first.dataset for row in rows))
    hardware = sorted({entry["hardware"] for row in rows for entry in row.entries})
    splits = max((row.splits for row in rows), key=len)  # A row with fewer has the first of them.
    cells = [_cells(row, splits, with_cores=len(hardware) > 1) for row in rows]
    if len(datasets) > 1:
        cells = [
            {"Data": f"`{dataset}`"} | own
            for dataset in datasets
            for row, own in zip(rows, cells, strict=True)
            if row.first.dataset == dataset
        ]
    heads = [head for head in cells[0] if any(row[head] for row in cells)]
    return "\n".join(
        ["```sh", *(f"fewlabels sweep runs/{name}.toml" for name in names), "```", ""]
        + [markdown(heads, ([row[head] for head in heads] for row in cells)), ""]
        + [f"Data: `{datasets[0]}`."] * (len(datasets) == 1)
        + [f"Hardware: {machine}." for machine in hardware]
    )


def across(
    name: str, datasets: list[str], splits: int, mean: bool = False, by_flags: bool = False
) -> str:
    """Those as a table, and if asked their mean over the data sets."""
    lines = []
    for label, cells in by_method(name, datasets, splits, by_flags).items():
        overall = f"{statistics.fmean(map(statistics.fmean, cells)):.1f}" if all(cells) else ""
        lines.append([label, *map(_spread, cells), *[overall] * mean])
    return markdown(["Method", *(f"`{dataset}`" for dataset in datasets), *["Mean"] * mean], lines)


def _spread(scores: list[float]) -> str:
    if len(scores) < 2:
        return f"{scores[0]:.1f} (one split)" if scores else "not run"
    return f"{statistics.fmean(scores):.1f} ± {statistics.stdev(scores):.1f}"


def _cells(row: RecordedExperiment, every: list[Any], with_cores: bool) -> dict[str, str]:
    finals, figure = row.finals(), published.figure_for(row.first)
    each = [f"{value:.2f}" for value in finals] + ["not run"] * (len(row.splits) - len(finals))
    minutes = [entry["minutes"] for entry in row.entries if entry["minutes"]]
    several, splits = len(finals) > 1, ", ".join(map(str, filter(None, every)))
    return {
        "Method": f"`{row.label}`",
        f"Split{'s' * (len(every) > 1)} {splits}" if splits else "Accuracy": ", ".join(each),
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


def reference_table() -> str:
    """The four scores of each run of runs/reference.toml, as reported and as measured."""
    lines = []
    for row in experiments("reference"):
        figure = published.figure_for(row.first)
        assert figure
        reported = figure.accuracy, *figure.further.values()
        own = [summary([{"accuracy": one} for one in curve]).values() for curve in row.curves()]
        cells = [" / ".join(f"{score:.2f}" for score in scores) for scores in (reported, *own)]
        lines.append([f"`{row.first.method}`", *[*cells, "Not run"][:2]])
    return markdown(["Method", "Reported", "fewlabels"], lines)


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


def recorded(name: str) -> dict[str, dict[str, float]]:
    """The figures of results/labelling/NAME.json, by their set or setting."""
    return read_json(RESULTS / f"labelling/{name}.json")


def labelling(name: str, rows: dict[str, str], mean: bool = True, digits: int = 1) -> str:
    """Some of those, each under its heading."""
    sets, lines = recorded(name), []
    for key, heading in rows.items():
        values = [figures[key] for figures in sets.values()]
        cells = *values, *[statistics.fmean(values)] * mean
        lines.append([heading, *(f"{value:.{digits}f}" for value in cells)])
    return markdown(["", *(f"`{one}`" for one in sets), *["Mean"] * mean], lines)


def settings(name: str, rows: dict[str, str], columns: dict[str, str]) -> str:
    """The same with a row for each setting."""
    found = recorded(name)
    lines = ([text, *(f"{found[row][key]:.1f}" for key in columns)] for row, text in rows.items())
    return markdown(["", *columns.values()], lines)


def with_names() -> str:
    """A row for each pile of `benchmarks.naming`."""
    stops = {"each": "One a class", "1": "1 answer", "10": "10", "30": "30", "200": "200"}
    lines = []
    for pile, found in recorded("answers").items():
        cells = (f"{found[f'plain {stop}']:.0f}→{found[f'names {stop}']:.0f}" for stop in stops)
        costs = (found[f"plain {key.split()[1]}"] - value for key, value in found.items())
        lines.append([f"`{pile}`", *cells, f"{max(costs):.1f}"])
    return markdown(["", *stops.values(), "Worst"], lines)


def interfaces(name: str) -> str:
    """The "commands" or the "methods" of `benchmarks.interfaces`."""
    heads, lines = ["", "Seconds", "Need", "Ratio", "CPU seconds", "GB"], []
    for row in read_json(RESULTS / f"labelling/{name}.json"):
        ratio = row["need"] and row["wall"] / row["need"]
        figures = row["wall"], row["need"], ratio, row["cpu"], row["gigabytes"]
        lines.append([row["title"], *(f"{float(f'{one:.2g}'):g}" * bool(one) for one in figures)])
    width = len(heads) if any(line[-1] for line in lines) else 4
    return markdown(heads[:width], (line[:width] for line in lines))


def page(name: str = "page") -> str:
    """The text of one of the `PAGES`."""
    template = jinja2.Template(
        (RESULTS / f"{name}.md.jinja").read_text(encoding="utf-8"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    helpers = table, experiments, mean, figure_counts, gpu_results, step_time, accuracies, modelled
    of_piles = recorded, labelling, settings, with_names, interfaces
    names = {helper.__name__: helper for helper in (*helpers, *of_piles, across, reference_table)}

    return template.render(names, piles=pile_tables, RUNS=gpu.RUNS, TIMED=gpu.TIMED)


if __name__ == "__main__":
    for name, path in PAGES.items():
        path.write_text(page(name), encoding="utf-8")
    for name, plot in plots().items():
        plot.savefig(
            ROOT / f"docs/{name}.png", dpi=100, bbox_inches="tight", metadata={"Software": None}
        )
