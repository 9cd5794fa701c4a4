"""The labels-only run that a run is fairly compared with."""

from collections.abc import Mapping
from typing import Any

from libml.config.fields import BASE
from libml.config.settings import base_values, in_force
from libml.data.settings import DataSettings
from libml.networks.settings import NetworkSettings
from libml.training.settings import RunSettings, StartSettings
from libml.training.step.ramps import RampSettings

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
    fields = DataSettings.fields() | NetworkSettings.fields()
    usual = {name: getattr(one.owner, name) for name, one in fields.items() if not one.hashed}
    given = {k: v for k, v in in_force(fields, values).items() if v != usual.get(k, v)}
    return found | {"dataset": values["dataset"]} | given
