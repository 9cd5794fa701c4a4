"""Named sets of defaults. A method adjusts one for itself in its own `presets`."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        "filters": 16,
        "repeat": 1,
        "batch": 32,
        "train_kimg": 32,
        "report_kimg": 8,
        "save_kimg": 8,
    },
}
