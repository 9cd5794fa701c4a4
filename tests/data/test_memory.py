"""Decoding large pictures."""

import sys

import numpy as np
import pytest
from PIL import Image
from processes import ended, started

from libml.data import pictures
from libml.data.decoders import given
from libml.data.images import Sizing
from libml.data.window import IntensityWindow

# The limit is lowered to the pictures' size, 64 MB each as Pillow holds them.
PEAK = """
import re, sys
from libml.data import pictures
from libml.data.loading import load_data
from libml.data.settings import DataSettings

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1000

pictures._MOST_GLIMPSED = 1 << 20
pictures.MOST_PIXELS, pictures._STRIP, before = 4000**2, 1 << 19, peak()
load_data(DataSettings(dataset=sys.argv[1]))
print(peak() - before)
"""


@pytest.mark.parametrize(("mode", "copies"), [("RGB", 1), ("RGBA", 2)])
def test_pictures_at_the_limit_are_decoded_one_at_a_time(mode, copies, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        Image.new(mode, (4000, 4000), "red").save(tmp_path / name / "p.png", compress_level=1)
    with started(sys.executable, "-c", PEAK, tmp_path, MALLOC_ARENA_MAX="1") as process:
        status, output = ended(process)
    assert status == 0 and 60 < float(output.split()[-1]) < 64 * (copies + 0.7), output


@pytest.mark.parametrize("kind", ["RGBA", "P", "I;16", "float"])
def test_strips_give_the_same_pixels(kind, monkeypatch):
    values = np.random.default_rng(0).integers(0, 256, (50, 30, 4), np.uint8)
    others = {
        "I;16": Image.fromarray(values[..., 0] * np.uint16(9)),
        "float": values[..., :3] * 9.0,
    }
    picture = others[kind] if kind in others else Image.fromarray(values).convert(kind)
    read = pictures.pixels_in((20, 20, 3), Sizing(window=IntensityWindow("0,2000")))
    whole = read(given(picture))
    monkeypatch.setattr(pictures, "_STRIP", 200)
    assert whole.std() > 10 and (read(given(picture)) == whole).all()
