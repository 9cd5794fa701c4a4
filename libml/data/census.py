"""What is in each part of a data set, and what in it would mislead."""

import collections
from collections.abc import Iterator

import numpy as np

from libml.data.dataset import Dataset
from libml.data.source import NO_CLASS, DecodedData, letters_of
from libml.data.survey import blank_warning
from libml.utils.console import printable
from libml.utils.rows import UNLABELED

_MOST_SHOWN = 20


def class_counts(data: Dataset) -> dict[str, dict[str, int]]:
    """For the labelled part and any other that has images, the number of each class or tag."""
    names = data.source.all_classes
    counts = {"labelled": np.zeros(len(names), int)}
    for part, (_, labels, rows) in data.parts().items():
        if data.source.tagged:
            counts[part] = (data.tags_of(part)[1] == 1).sum(axis=0)
        else:
            counts[part] = np.bincount(labels[rows], minlength=len(names))
    return {part: dict(zip(names, own.tolist(), strict=True)) for part, own in counts.items()}


def count_lines(data: Dataset) -> list[str]:
    """A table of `class_counts`. Of many classes, it has those with the fewest labels."""
    counts = class_counts(data)
    names = list(counts["labelled"])
    shown = set(sorted(names, key=counts["labelled"].__getitem__)[:_MOST_SHOWN])
    lines = [
        "".join(f"{part:>10}  " for part in counts) + ("tag" if data.source.tagged else "class")
    ]
    for name in filter(shown.__contains__, names):
        lines.append("".join(f"{part[name]:>10,}  " for part in counts.values()) + printable(name))
    if len(names) > len(shown):
        lines.append(f"and {len(names) - len(shown):,} more, listed in args/run.json")
    return lines


def concerns(data: Dataset, abstains: bool = False) -> Iterator[str]:
    """Warnings, in words."""
    source, counts = data.source, class_counts(data)
    yield from source.warnings
    if source.blank:
        yield blank_warning([source.name_of(row) for row in source.blank], len(source.keys))
    yield from _two_labels(source)
    unknown = [name for name in source.untrained_classes if not (abstains and name == NO_CLASS)]
    for part, found in counts.items():
        if names := [name for name in unknown if found[name]]:
            yield (
                f"No training image has the {part} set's {_some('class', names)}. Those "
                f"images ({sum(found[name] for name in names):,}) count as mistakes."
            )
    if source.tagged and (unseen := [tag for tag, n in counts["labelled"].items() if not n]):
        yield f"No labelled image has the {_some('tag', unseen)}, so no image will get one."
    spellings = collections.defaultdict(list)
    for name in counts["labelled"]:
        spellings[letters_of(name)].append(name)
    if alike := [names for names in spellings.values() if len(names) > 1]:
        yield f"The {_some('class', alike[0])} look like one name, and are kept apart."
    yield from _leaks(data)
    if caveat := data.caveat("test"):
        yield caveat


def _two_labels(source: DecodedData) -> Iterator[str]:
    labels = source.labels
    rows = np.setdiff1d(np.flatnonzero(labels != UNLABELED), source.blank).astype(int)
    rows = rows[np.lexsort([labels[rows], source.keys[rows]])]
    clashes = np.flatnonzero((np.diff(source.keys[rows]) == 0) & (np.diff(labels[rows]) != 0))
    if len(clashes):
        first, second = (
            f"{source.name_of(row)} ({source.all_classes[labels[row]]!r})"
            for row in rows[clashes[0] :][:2]
        )
        yield f"One picture has two labels ({len(clashes):,} in all): {first} is {second}."


def _leaks(data: Dataset) -> Iterator[str]:
    source = data.source  # Blank images are alike for another reason.
    trained = np.setdiff1d(np.union1d(data.labeled, data.unlabeled), source.blank).astype(int)
    trained = np.setdiff1d(trained, data.valid)  # A sample for checking is in the pool.
    for part, (_, _, rows) in data.parts().items():
        if part != "labelled":
            test = part == "test"
            keys = source.keys[rows + test * len(source.train_labels)]
            if len(twins := np.flatnonzero(np.isin(keys, source.keys[trained]))):
                twin = trained[np.argmax(source.keys[trained] == keys[twins[0]])]
                yield (
                    f"The same image is in both the training and the {part} set ({len(twins):,} of "
                    f"{len(rows):,} {part} images), which flatters the accuracy: "
                    f"{source.name_of(rows[twins[0]], test)} is {source.name_of(twin, False)}."
                )


def _some(noun: str, names: list[str]) -> str:
    ending = "es" if noun.endswith("s") else "s"
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return f"{noun}{ending * (len(names) > 1)} {', '.join(map(repr, names[:5]))}{more}"
