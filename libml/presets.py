"""Named sets of defaults. A method adjusts one for itself in its own `presets`."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    # 1024 steps of a one-block-per-stage ResNet. Ramps are shares of the run and the averages are
    # capped by the step, so both shrink with it. 16 channels fill a CPU's vector registers.
    "quick": {
        "filters": 16,
        "repeat": 1,
        "batch": 16,
        "wd": 0.002,
        "train_kimg": 16,
        "report_kimg": 4,
        "save_kimg": 4,
    },
}
