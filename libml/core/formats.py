"""How stored runs differ from one format to the next. Older ones are upgraded as they are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from libml.core.errors import LaterFormat

BASE = "base."  # Goes before a base model's setting whose name a method uses for one of its own.


@dataclass(frozen=True)
class Change:
    """What a format altered."""

    # Each with the value that does what earlier runs did.
    new_settings: Mapping[str, Any] = field(default_factory=dict)
    # The same for a method's own, under a setting that only the method and its subclasses have.
    new_method_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # Base settings whose default is new, each with the value that earlier runs had by default.
    former_defaults: Mapping[str, Any] = field(default_factory=dict)


# The first leads from format 1 to 2. Never edit a released one.
CHANGES = [
    Change(
        new_settings={"fit": "crop", "frozen": False, "lora": 0, "patches": 0}
        | {"pixel_range": "format1", "bands": "", "path_column": "", "label_column": ""}
        | {"image_dir": "", "start_from": "", "cross_validate": None}
        | {"guide": "", "trust": 0.4, "refit": True, "turn": False, "zoom": 0.0}
        | {"imbalance": "no", "prior_weight": 1.0, "prior_span": 0.02, "abc_confidence": 0.95}
        | {"long_tail": 0.0, "pool_tail": "same", "pool_most": 0, "rotation": 0.0}
        | {"muon": False},
        new_method_settings={
            "prediction_decay": {"weak_targets": False},
            "redux": {"blend_weak": True, "ema_teacher": "no"},
        },
    ),
    Change(
        new_settings={"class_sizes": "equal", "abstain": False, "no_class": "", "quantize": False}
        | {"reading": "format2", "split_column": "", "missing": "auto", "one_label": False}
        | {"unlisted": None, "subfolders": "auto", "fall_back": False, "reviewed": False}
        | {"tags": False, "names": "", "names_weights": "", "clip_norm": 0.0, "self_train": 0},
        former_defaults={"fit": "crop", "class_sizes": "equal", "abstain": False}
        | {"imbalance": "no", "balance_classes": False, "fall_back": False},
    ),
    Change(new_settings={"rescale_dropout": True}),
]


def current_format() -> int:
    """The format in which run folders and checkpoints are written."""
    return 1 + len(CHANGES)


def former_defaults(stored_format: int = 1) -> dict[str, Any]:
    """The defaults of base settings that were in force in that format, and are no longer."""
    changes = reversed(CHANGES[stored_format - 1 :])
    return {name: value for change in changes for name, value in change.former_defaults.items()}


def upgraded(settings: Mapping[str, Any], stored_format: int, path: Path) -> dict[str, Any]:
    """All the settings of a stored run, with those that came later. Refuses a later format."""
    if stored_format > current_format():
        raise LaterFormat(path)
    added = dict[str, Any]()
    for change in CHANGES[stored_format - 1 :]:
        # A stored setting with a newer one's name was the method's own.
        added |= {BASE * (name in settings) + name: v for name, v in change.new_settings.items()}
        for sign, own in change.new_method_settings.items():
            added |= own if sign in settings else {}
    return added | dict(settings)
