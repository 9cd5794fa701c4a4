"""What a run with tags makes of its data."""

from typing import Any

import numpy as np

from libml.data.dataset import Dataset
from libml.data.source import CHECK
from libml.embeddings.probabilities import sigmoid
from libml.inference.saved_run import SavedRun
from libml.report.findings import gallery, shown
from libml.utils.rows import spread_out

_MOST_IMAGES, _MISTAKES = 20_000, 16


def tag_findings(saved: SavedRun, data: Dataset) -> dict[str, Any]:
    """For the page: unlabelled images by their tags, and mistakes on the held-out ones."""
    source, found = data.source, dict[str, Any]()

    def chances(rows: np.ndarray) -> np.ndarray:
        return sigmoid(saved.of_rows(source, rows, saved.cache_dir).logits)

    if len(rows := spread_out(data.never_labeled, _MOST_IMAGES)):
        pairs, count = zip(saved.classes, chances(rows).T, strict=True), len(saved.classes)
        tags = [gallery(source, rows, name, own > 0.5, own, count) for name, own in pairs]
        found["pile"] = {"images": len(rows), "classes": tags}
    part = next((name for name in ("test", "validation") if name in data.parts()), "")
    if part and source.classes == saved.classes:
        rows, marks = data.tags_of(part)
        # Mending only these in a random sample would make the run look better than it is.
        open_ = (marks >= 0) & ~np.isin(rows, source.marks.get(CHECK, []))[:, None]
        errors = np.abs(chances(rows) - marks) * open_
        worst = np.argsort(-errors, None, kind="stable")[: min((errors > 0.5).sum(), _MISTAKES)]
        found["wrong_tags"] = [
            shown(source, rows[i])
            | {"tag": saved.classes[k], "has": marks[i, k], "confidence": errors[i, k]}
            for i, k in zip(*np.unravel_index(worst, errors.shape), strict=True)
        ]
    return found
