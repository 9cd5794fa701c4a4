"""What a user would do without fewlabels: scikit-learn's logistic regression on DINOv2's features.

python -m benchmarks.ten_lines runs/NAME.toml [DIR]

It uses the features and the labels of each finished `supervised` run of the sweep, and notes
the accuracies in results/baselines/NAME.json: on the test images, or else on the validation images.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.record import DONE, RESULTS
from libml.data.dataset import Dataset
from libml.embeddings.cache import FeatureCache
from libml.networks.backbone import Backbone
from libml.networks.settings import NetworkSettings
from libml.report.runs import ReportedRun
from libml.sweeps.sweep_file import read_sweep
from libml.sweeps.table import gather
from libml.training.pools import as_features
from libml.utils.console import muted
from libml.utils.errors import UserError, as_command
from libml.utils.files import read_json, write_json

_CLASS_TOKEN = 384


def accuracies(data: Dataset) -> dict[str, float]:
    """With scikit-learn's defaults. The whole embedding's parts differ in scale."""
    source, scores, parts = data.source, {}, data.parts()
    images, labels, rows = parts["test" if "test" in parts else "validation"]
    for name, width, model in [
        ("the class token", _CLASS_TOKEN, LogisticRegression()),
        ("all blocks", None, make_pipeline(StandardScaler(), LogisticRegression())),
    ]:
        model.fit(source.train_images[data.labeled, :width], source.train_labels[data.labeled])
        right = model.predict(images[rows, :width]) == labels[rows]
        scores[name] = round(100 * float(np.mean(right)), 2)
    return scores


def main(sweep: Path, folders: list[Path]) -> None:
    """Runs that are not under the folders keep their entries."""
    path = RESULTS / f"baselines/{sweep.stem}.json"
    entries = read_json(path) if path.exists() else {}
    for result in gather(folders, read_sweep(sweep, [])):
        if result.run and result.status in DONE and result.method == "supervised":
            run = ReportedRun(result.run)
            with muted():
                network, cache_dir = NetworkSettings.of(run.settings), run.settings["cache_dir"]
                if not run.was_trained_on(images := run.data("")):
                    raise UserError(f"The data of {run.folder} has changed.")
                cache = FeatureCache(Backbone(network, images.shape, cache_dir), cache_dir)
                data = as_features(images, cache)
            entries.setdefault(result.dataset, {})[str(result.split)] = accuracies(data)
    write_json(path, entries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sweep", type=Path)
    parser.add_argument("folders", type=Path, nargs="*")
    with as_command():
        main(**vars(parser.parse_args()))
