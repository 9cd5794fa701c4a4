"""The results page's tables of what `benchmarks.piles` has recorded."""

import statistics
from collections.abc import Iterable

from benchmarks.contenders import ALONE, OURS
from benchmarks.pile_draws import EVEN, GROUPED, UNEVEN
from benchmarks.piles import LABELS, PILES
from benchmarks.tables import markdown
from libml.utils.files import read_json

Case = dict[str, dict[str, float]]  # By model and score.
_KINDS = "LogisticRegression", "LabelSpreading"
_SETS = UNEVEN + EVEN
_CUT = tuple(f"{name} 30:1" for name in EVEN)
_EACH, _WAYS = (4, 16, 100), ("at random", "by class")


def _recorded(part: str) -> dict[str, Case]:
    return read_json(PILES / f"{part}.json")


def _rivals(case: Case, score: str = "accuracy") -> list[dict[str, float]]:
    """Ours, and of each kind of baseline the variant with the highest score."""
    kinds = ([one for name, one in case.items() if name.startswith(kind)] for kind in _KINDS)
    return [case[OURS], *(max(kind, key=lambda one: one[score]) for kind in kinds)]


def _with_mean(heads: list[str], rows: dict[str, list[float]]) -> str:
    rows = rows | {"Mean": list(map(statistics.fmean, zip(*rows.values(), strict=True)))}
    return markdown(heads, ([name, *_figures(values)] for name, values in rows.items()))


def _figures(values: Iterable[float]) -> list[str]:
    return [f"{value:.1f}" for value in values]


def commands() -> str:
    """Accuracy, with the balanced accuracy in brackets."""
    rows = []
    for title, case in _recorded("commands").items():
        name, size, judged = title.split(", ")
        cells = [f"{one['accuracy']:.1f} ({one['balanced']:.1f})" for one in _rivals(case)]
        rows.append([f"`{name}`, {LABELS[name]}", size if int(size) else "default", judged, *cells])
    return markdown(["Pile, labels", "Size", "Judged on", OURS, *_KINDS], rows)


def sizes(way: str) -> str:
    """Each cell has ours, and then the two baselines."""
    cases = _recorded("sizes")

    def cell(pile: str, each: int) -> str:
        own, *others = _figures(one["accuracy"] for one in _rivals(cases[f"{pile}, {way}, {each}"]))
        return f"**{own}**, {', '.join(others)}"

    piles = UNEVEN + GROUPED + EVEN + _CUT
    rows = ([_title(pile), *(cell(pile, n) for n in _EACH)] for pile in piles)
    return markdown([f"Labels drawn {way}", *(f"{each} a class" for each in _EACH)], rows)


def _title(pile: str) -> str:
    return f"`{pile}`".replace(" 30:1`", "` at 30:1")


def gains() -> str:
    """On each uneven pile, the default model beside the labels alone, over its six cases."""
    cases, rows = _recorded("sizes"), {}
    for pile in UNEVEN + GROUPED + _CUT:
        own = [cases[f"{pile}, {way}, {each}"] for way in _WAYS for each in _EACH]
        ours, alone = ([case[model]["accuracy"] for case in own] for model in (OURS, ALONE))
        regression = [_rivals(case)[1]["accuracy"] for case in own]
        least = min(one - other for one, other in zip(ours, alone, strict=True))
        rows[_title(pile)] = [*map(statistics.fmean, (ours, alone, regression)), least]
    heads = ["Pile", OURS, f"`{ALONE}`", _KINDS[0], f"Smallest gain over `{ALONE}`"]
    return markdown(heads, ([name, *_figures(values)] for name, values in rows.items()))


def behind() -> list[tuple[str, float, float]]:
    """The cases over a point below the better baseline: by how much, and without abstaining."""
    gaps = []
    for title, case in _recorded("sizes").items():
        best = max(one["accuracy"] for one in _rivals(case)[1:])
        own, never = (best - case[name]["accuracy"] for name in (OURS, "--noabstain"))
        gaps.append((title, own, never))
    return [(title, own, never) for title, own, never in gaps if own > 1]


def calibration() -> str:
    """Each set's mean over its six cases."""
    cases = _recorded("sizes")

    def errors(name: str) -> list[float]:
        own = [_rivals(case) for title, case in cases.items() if title.startswith(f"{name},")]
        return [
            statistics.fmean(one["calibration"] for one in model)
            for model in zip(*own, strict=True)
        ]

    return _with_mean(["Set", OURS, *_KINDS], {f"`{name}`": errors(name) for name in _SETS})


def no_class() -> str:
    """Shares of images that get no class."""
    cases = _recorded("no_class")
    rows = {
        f"`{name}`": [
            cases[name][OURS]["own"],
            *(one["others"] for one in _rivals(cases[name], "others")),
            *(cases[f"{name}, {marks} marks"][OURS]["others"] for marks in (0, 5)),
            cases[f"{name}, 5 marks"][OURS]["own"],
        ]
        for name in _SETS
    }
    junk = "Junk in the pile", "With 5 marks", "Its own then"
    return _with_mean(["Pile", "Its own", "Other sets'", *_KINDS, *junk], rows)


def fit() -> str:
    """Accuracy with each way to make a picture square."""
    ways = "crop", "pad", "stretch"
    rows = {
        f"`{name}`": [case[way]["accuracy"] for way in ways]
        for name, case in _recorded("fit").items()
    }
    return _with_mean(["Set", *(f"`--fit={way}`" for way in ways)], rows)


def int8() -> str:
    """Each set's mean over its two numbers of labels."""
    cases = _recorded("int8")
    columns = [(model, "accuracy") for model in ("float32", "int8", "export")] + [
        ("export", "changed")
    ]
    rows = {
        f"`{name}`": [
            statistics.fmean(cases[f"{name}, {n}"][m][s] for n in (4, 16)) for m, s in columns
        ]
        for name in _SETS
    }
    return _with_mean(
        ["Set", "Exact weights", "8-bit", "Its export", "Labels that differ, %"], rows
    )
