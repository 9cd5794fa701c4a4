"""What a user would do without fewlabels: scikit-learn's logistic regression on DINOv2's features.

python -m benchmarks.ten_lines [DIR]

It uses the features and the labels of each finished `supervised` run of runs/own_images.toml, and
notes the test accuracies in results/baselines/own_images.json.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.record import RESULTS
from libml.core.console import muted
from libml.core.errors import UserError, as_command
from libml.core.files import read_json, write_json
from libml.data.dataset import Dataset
from libml.experiments.sweep_file import read_sweep
from libml.experiments.table import gather
from libml.features.cache import FeatureCache
from libml.networks.backbone import Backbone
from libml.networks.settings import NetworkSettings
from libml.report.runs import StoredRun
from libml.run.pools import as_features

BASELINES = RESULTS / "baselines/own_images.json"
_CLASS_TOKEN = 384


def accuracies(data: Dataset) -> dict[str, float]:
    """With scikit-learn's defaults. The whole embedding's parts differ in scale."""
    source, scores = data.source, {}
    for name, width, model in [
        ("the class token", _CLASS_TOKEN, LogisticRegression()),
        ("all blocks", None, make_pipeline(StandardScaler(), LogisticRegression())),
    ]:
        model.fit(source.train_images[data.labeled, :width], source.train_labels[data.labeled])
        right = model.predict(source.test_images[:, :width]) == source.test_labels
        scores[name] = round(100 * float(np.mean(right)), 2)
    return scores


def main(folders: list[Path]) -> None:
    """Runs that are not under the folders keep their entries."""
    entries = read_json(BASELINES) if BASELINES.exists() else {}
    for result in gather(folders, read_sweep(RESULTS.parent / "runs/own_images.toml", [])):
        if result.folder and not result.status and result.method == "supervised":
            run = StoredRun.read(result.folder)
            with muted():
                network, cache_dir = NetworkSettings.of(run.settings), run.settings["cache_dir"]
                if not run.was_trained_on(images := run.data("")):
                    raise UserError(f"The data of {run.folder} has changed.")
                cache = FeatureCache(Backbone(network, images.shape, cache_dir), cache_dir)
                data = as_features(images, cache)
            entries.setdefault(result.dataset, {})[str(result.split)] = accuracies(data)
    write_json(BASELINES, entries)


if __name__ == "__main__":
    with as_command():
        main(list(map(Path, sys.argv[1:])))
