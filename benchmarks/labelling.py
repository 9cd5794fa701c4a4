"""`suggest`, and `inspect` on junk, with true labels standing in for a user.

python -m benchmarks.labelling

It needs the three sets of runs/own_images.toml under $ML_DATA, and writes results/labelling/.
"""

import statistics
from dataclasses import replace

import numpy as np

from algorithms.label_spreading import LabelSpreading
from benchmarks.record import RESULTS
from libml.data.dataset import Dataset
from libml.data.loading import load_data
from libml.data.settings import DataSettings
from libml.data.splits import labeled_split
from libml.embeddings.cache import FeatureCache
from libml.embeddings.outliers import OutlierDetector
from libml.labelling.findings import OUTLIER, Finding, findings
from libml.labelling.offline.suggest import suggestions
from libml.networks.backbone import Backbone
from libml.training.pools import as_features
from libml.training.run import trainer_of
from libml.utils.console import muted
from libml.utils.files import write_json
from libml.utils.rows import UNLABELED

LABELLING = RESULTS / "labelling/figures.json"
# Each set, and the one that its junk comes from.
_SETS = {"eurosat_5k": "flowers_2k", "flowers_2k": "kather_3k", "kather_3k": "flowers_2k"}
_SPLITS = 1, 2, 3, 4, 5
_NONE = np.array([], int)


class Bench:
    """`label_spreading --preset=frozen` on one pile, with any of its labels."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.truth = data, data.source.train_labels
        self.few = 4 * len(data.source.classes)
        self._trainer = trainer_of(LabelSpreading(preset="frozen"))
        backbone = Backbone(self._trainer.settings.network.for_guessing(), data.shape, "")
        self._features = as_features(data, FeatureCache(backbone, ""))

    def labeled(self, rows: np.ndarray) -> Dataset:
        """The pile with only those labels."""
        return replace(self.data, labeled=np.sort(rows))

    def trained(self, rows: np.ndarray) -> float:
        """The test accuracy."""
        data, pools = replace(self._features, labeled=np.sort(rows)), self._trainer.pools
        classifier = self._trainer.fit_fold(data, _NONE, pools)
        kernel, bias = (classifier.ema[name].numpy() for name in classifier.head)
        detector, source = OutlierDetector.fit(pools.of(classifier, data)), data.source
        right = (source.test_images @ kernel + bias).argmax(axis=1) == source.test_labels
        return 100 * float((right & ~detector.refuses(source.test_images)).mean())

    def two_rounds(self) -> list[np.ndarray]:
        """Of suggestions. Junk is suggested in vain."""
        first = np.array(suggestions(self.labeled(_NONE), self.few, {})[0])
        done = self.labeled(first[self.truth[first] != UNLABELED])
        return [first, np.array(suggestions(done, self.few, {})[0])]


def choosing(bench: Bench) -> dict[str, float]:
    """Accuracy with suggested labels, and with as many drawn blindly."""
    first, second = bench.two_rounds()
    blind = [np.random.default_rng(split).permutation(len(bench.truth)) for split in _SPLITS]
    return {
        "suggested": bench.trained(first),
        "random": statistics.fmean(bench.trained(rows[: bench.few]) for rows in blind),
        "suggested twice": bench.trained(np.append(first, second)),
        "random twice": statistics.fmean(bench.trained(rows[: 2 * bench.few]) for rows in blind),
    }


def with_junk(clean: Bench, other: str) -> dict[str, float]:
    """A tenth of the pool is from the other set."""
    source, size = clean.data.source, len(clean.truth)
    theirs = load_data(DataSettings(dataset=other, image_size=clean.data.shape[0])).source
    rows = np.random.default_rng(0).permutation(len(theirs.train_labels))[: size // 9]
    mixed = replace(
        source,
        train_images=np.concatenate([source.train_images, theirs.train_images[rows]]),
        train_labels=np.append(clean.truth, np.full(len(rows), UNLABELED)),
        keys=np.insert(source.keys, size, theirs.keys[rows]),
        files=[],
    )
    bench = Bench(replace(clean.data, source=mixed, unlabeled=np.arange(size + len(rows))))
    splits = [labeled_split(clean.truth, split, clean.few) for split in _SPLITS]
    outliers = [
        f.row for f in _findings(bench.labeled(splits[0]), bench.truth) if f.kind == OUTLIER
    ]
    junk = sum(row >= size for row in outliers)
    first, second = (100 * float(np.mean(chosen >= size)) for chosen in bench.two_rounds())
    return {
        "clean": statistics.fmean(clean.trained(labeled) for labeled in splits),
        "with junk": statistics.fmean(bench.trained(labeled) for labeled in splits),
        "junk suggested": first,
        "junk suggested next": second,
        "junk found": 100 * junk / len(rows),
        "others called outliers": 100 * (len(outliers) - junk) / size,
    }


def _findings(data: Dataset, labels: np.ndarray) -> list[Finding]:
    """Without the test images, whose labels would help."""
    keys = data.source.keys[: len(labels)]
    source = replace(data.source, train_labels=labels, test_labels=_NONE, keys=keys)
    return findings(replace(data, source=source), {})


def main() -> None:
    """Prints each set's figures as they come."""
    figures = {}
    for name, other in _SETS.items():
        with muted():
            bench = Bench(trainer_of(LabelSpreading(preset="frozen", dataset=name)).images())
            found = choosing(bench) | with_junk(bench, other)
        figures[name] = {key: round(float(value), 2) for key, value in found.items()}
        print(name, figures[name], flush=True)
    write_json(LABELLING, figures)


if __name__ == "__main__":
    main()
