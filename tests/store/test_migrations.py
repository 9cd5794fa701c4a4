"""What a stored run of an earlier format is taken to have had."""

from pathlib import Path

import pytest

from libml.store import migrations as formats
from libml.store.records import StoredRun
from libml.training.method import load_method

RELEASES = Path(__file__).parents[1] / "releases"


@pytest.mark.parametrize("run", sorted(RELEASES.glob("*/finished/*")), ids=lambda path: path.name)
def test_every_setting_that_was_added_since_a_release_is_declared(run):
    """Otherwise the run would silently be opened with today's default for it."""
    record = StoredRun.read(run)
    method = "fixmatch" if record.method == "margin" else record.method
    offered, recorded = load_method(method).fields().keys(), record.settings
    declared = {name for change in formats.CHANGES for name in change.new_settings}
    assert offered <= recorded.keys() <= offered | declared | {"weight"}


def test_a_stored_setting_with_the_name_of_a_later_one_stays_the_methods_own():
    stored = formats.upgraded({"format": 1, "settings": {"fit": 3}}, Path())["settings"]
    assert (stored["fit"], stored["base.fit"]) == (3, "crop")
