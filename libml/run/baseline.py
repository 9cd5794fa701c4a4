"""The labels-only run that a run is fairly compared with."""

from collections.abc import Mapping
from typing import Any

from libml.core.formats import BASE
from libml.core.settings import base_values
from libml.data.loading import DataSettings
from libml.run.guide import StartSettings
from libml.run.settings import RunSettings
from libml.step.ramps import RampSettings

BASELINE = "supervised"
_FOR_UNLABELED = "uratio", "augment", "adepth", "ath", "adecay", "cta_translate"


def baseline_flags(flags: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """From the flags that a run was given, and all its settings."""
    own = {*RampSettings.fields(), *StartSettings.fields(), *_FOR_UNLABELED}
    shared, values = RunSettings.fields().keys() - own, base_values(settings)
    given = base_values(
        {name: value for name, value in flags.items() if BASE + name not in settings}
    )
    found = {name: value for name, value in given.items() if name in shared}
    if values.get("imbalance") in ("abc", "simpro"):
        found = {k: v for k, v in found.items() if k not in ("prior_span", "abc_confidence")}
        found["imbalance"] = "adjust"
    if "epochs" in found:  # Its epochs pass more slowly.
        found["epochs"] /= values.get("uratio", 1)
    unhashed = (name for name, field in DataSettings.fields().items() if not field.hashed)
    return found | {name: values[name] for name in unhashed if values.get(name)}
