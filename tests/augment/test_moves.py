"""Zooms and quarter turns."""

import numpy as np
import pytest
from helpers import pictures
from numpy.testing import assert_allclose
from PIL import Image

from libml import tf
from libml.augment import geometry
from libml.augment.policies import Policy
from libml.backend.draws import Draws


def test_a_zoom_is_pillows_bilinear_enlargement_of_the_window():
    image = pictures(2, (20, 30, 3))[1]
    found = geometry.zoom(
        tf.constant(image[None], tf.float32), *tf.constant([[0.6], [0.25], [1.0]])
    )
    wanted = Image.fromarray(image).resize((30, 20), Image.Resampling.BILINEAR, (12, 2, 30, 14))
    assert_allclose(found[0], np.asarray(wanted), atol=1)


@pytest.mark.parametrize(("width", "flip", "count"), [(4, False, 4), (4, True, 8), (6, False, 2)])
def test_turns_give_every_orientation_that_fits(width, flip, count):
    image = pictures(2, (4, width, 1))[1]
    views = Policy.parse("d", flip, shift=0, turn=True).weak(np.stack([image] * 99), Draws(0, 0))
    turned = [np.rot90(one, k) for one in [image, *[image[::-1]] * flip] for k in range(4)]
    wanted = {one.tobytes() for one in turned if one.shape == image.shape}
    assert {view.astype(np.uint8).tobytes() for view in views.numpy()} == wanted
    assert len(wanted) == count
