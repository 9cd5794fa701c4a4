"""What counts as an edit of a user's code."""

import importlib
import sys

import pytest

from libml import tf
from libml.store.code_hash import Code

HELPERS = "SCALE = 2\n\ndef scaled(x):\n    return SCALE * x\n\ndef spare():\n    return 1\n"
MINE = """
import numpy as np
import helping

FLOOR = 0.1

class Base:
    def step(self, x):
        return np.tanh(x)

class Mine(Base):
    'Its words.'
    weight = 1.0

    def loss(self, x: float, power=2):
        return max(helping.scaled(self.step(x)), FLOOR) ** power

class Other:
    size = 3
"""


@pytest.fixture
def hashed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def of(old="", new=""):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        assert old in MINE + HELPERS
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            for name, text in ("helping", HELPERS), ("edited", MINE):
                (folder / f"{name}.py").write_text(text.replace(old, new))
            try:
                return Code(importlib.import_module("edited").Mine).digest
            finally:
                del sys.modules["helping"], sys.modules["edited"]

    return of


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("** power", "** power  # A comment."),
        ("Its words", "Other words"),
        ("x: float", "x"),
        ("max(helping", "max(\n            helping"),
        ("import numpy as np", "import json\n\n\nimport numpy as np"),
        ("size = 3", "size = 4"),
        ("return 1", "return 2"),
    ],
)
def test_what_cannot_change_a_result_is_no_edit(old, new, hashed):
    assert hashed(old, new) == hashed() != ""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max(", "min("),
        ("power=2", "power=3"),
        ("weight = 1.0", "weight = 2.0"),
        ("FLOOR = 0.1", "FLOOR = 0.2"),
        ("np.tanh", "np.sin"),
        ("SCALE = 2", "SCALE = 3"),
        ("SCALE * x", "SCALE + x"),
    ],
)
def test_all_that_the_class_refers_to_counts(old, new, hashed):
    assert hashed(old, new) != hashed()


def test_a_library_that_the_class_builds_on_counts_only_by_its_names():
    class Mine(tf.keras.Model):
        def call(self, images):
            return images

    assert Code(Mine).names == {"images"}
