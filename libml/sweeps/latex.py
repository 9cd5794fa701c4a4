"""A table for a paper, with booktabs: methods as rows, and data sets as columns."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import Any

from libml.sweeps.comparison import FEWEST_SPLITS
from libml.sweeps.grouping import Repeats
from libml.sweeps.layouts import Row, difference_of
from libml.sweeps.results import SHARES_GROUPS, Result
from libml.utils.console import warn
from libml.utils.errors import UserError

_COMMANDS = {"\\": "backslash", "^": "asciicircum", "~": "asciitilde"}
_COMMANDS |= {"<": "less", ">": "greater", "|": "bar"}
_TOO_FEW = r"\textsuperscript{\dag}"


def latex(rows: Sequence[Row], groups: Sequence[Repeats], score: str, against: str) -> str:
    """Only finished runs of today's code are in it. Each row that is left out is named."""
    kept = []
    for row, group in zip(rows, groups, strict=True):
        if group.is_final and row[score] is not None:
            kept.append((row, group.runs[0]))
        else:
            warn(f"{row['method']} on {row['dataset']} is left out: {row['note']}.")
    if not kept:
        raise UserError("There is no finished run of today's code to put in the table.")
    rows, runs = zip(*kept, strict=True)
    cells = collections.defaultdict[str, dict[str, Row]](dict)
    for row, label in zip(rows, _labels(rows, runs), strict=True):
        cells[label][row["dataset"]] = row
    datasets = sorted({row["dataset"] for row in rows}, key=_natural)
    mixed = len({row["runs"] for row in rows}) > 1

    def line(label: str, own: dict[str, Row]) -> list[str]:
        pairs = ((_score(own.get(one), score, mixed), _gain(own.get(one))) for one in datasets)
        return [_text(label), *(cell for pair in pairs for cell in pair[: 1 + bool(against)])]

    head = [
        "Method",
        *(c for one in datasets for c in [_text(one), *[r"$\Delta$"] * bool(against)]),
    ]
    head_line, *body = (
        "    " + " & ".join(one) + r" \\" for one in [head, *(line(*k) for k in cells.items())]
    )
    lines = [r"% This needs \usepackage{booktabs}.", r"\begin{table}", r"  \centering"]
    lines += [rf"  \caption{{{_caption(rows, score, against, mixed)}}}"]
    lines += [rf"  \begin{{tabular}}{{l{'c' * (len(head) - 1)}}}", r"    \toprule", head_line]
    lines += [r"    \midrule", *body, r"    \bottomrule", r"  \end{tabular}", r"\end{table}"]
    return "\n".join(lines)


def _labels(rows: Sequence[Row], runs: Sequence[Result]) -> list[str]:
    """The method, with what tells it from its other rows on any one data set."""
    varied = collections.defaultdict[str, set[str]](set)
    for one, other in itertools.combinations(runs, 2):
        if (one.method, one.dataset) == (other.method, other.dataset):
            varied[one.method] |= {name for name, _ in _flags(one).items() ^ _flags(other).items()}

    def with_flags(run: Result) -> str:
        values = run.settings | _flags(run)
        names = sorted(varied[run.method] & values.keys())
        return " ".join([run.method, *(f"{name}={values[name]}" for name in names)])

    labels = list(map(with_flags, runs))
    for further in "code", "note", "settings":  # Rows may also differ in their code or their data.
        places = [(label, row["dataset"]) for label, row in zip(labels, rows, strict=True)]
        shared = {place[0] for place, count in collections.Counter(places).items() if count > 1}
        labels = [
            f"{label} {row[further]}".strip() if label in shared else label
            for label, row in zip(labels, rows, strict=True)
        ]
    return labels


def _flags(run: Result) -> dict[str, Any]:
    return run.settings if run.shown is None else run.shown


def _score(row: Row | None, score: str, with_count: bool) -> str:
    if row is None:
        return "--"
    spread = "" if row[f"{score}_std"] is None else rf" \pm {row[f'{score}_std']:.2f}"
    return f"${row[score]:.2f}{spread}$" + f" ({row['runs']})" * with_count


def _gain(row: Row | None) -> str:
    if not row or not row.get("paired_splits"):
        return "--"
    if row["difference_low"] is None:
        return f"${row['difference']:+.2f}${_TOO_FEW}"
    return "$" + difference_of(row).replace(" [", r"\ [") + "$"


def _caption(rows: Sequence[Row], score: str, against: str, mixed: bool) -> str:
    runs = "the number of runs in brackets" if mixed else f"{rows[0]['runs']} runs"
    text = rf"{rows[0]['on'].capitalize()} accuracy in percent ({score}): "
    text += "one run each." if runs == "1 runs" else rf"mean $\pm$ standard deviation over {runs}."
    if tagged := sorted({row["dataset"] for row in rows if "average precision" in row["note"]}):
        text += f" For {_text(', '.join(tagged))} it is the mean average precision."
    if shared := sorted({row["dataset"] for row in rows if SHARES_GROUPS in row["note"]}):
        text += f" In {_text(', '.join(shared))}, those images share groups with the training ones."
    if against:
        text += rf" $\Delta$ is the difference from {_text(against)}, paired by split, with its"
        text += r" 95\% interval."
    if any(0 < (row.get("paired_splits") or 0) < FEWEST_SPLITS for row in rows):
        text += f" {_TOO_FEW}Too few splits to tell."
    return text


def _natural(name: str) -> list[object]:
    """So that 40 labels come before 250."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name))]


def _text(text: str) -> str:
    """Brackets and stars go in braces, since the end of the row before would read them."""

    def escaped(match: re.Match[str]) -> str:
        if (character := match[0]) in _COMMANDS:
            return rf"\text{_COMMANDS[character]}{{}}"
        return f"{{{character}}}" if character in "[*" else f"\\{character}"

    return re.sub(r"[\\^~<>|#$%&_{}\[*]", escaped, " ".join(text.split()))
