"""`--rotation`, the second task that any method can have."""

import numpy as np
import pytest
from helpers import SMALL, batch, built, stripes, update, values
from numpy.testing import assert_allclose

from fewlabels import MeanTeacher, Supervised, UserError, tf
from libml.diagnostics.contract import Contract
from libml.rotation import rotation_loss

IMAGES = stripes()["x_train"]


def test_each_turn_has_its_own_class():
    images = np.zeros((6, 2, 2, 1), np.float32)
    images[:, 0, 0] = 1

    def by_the_bright_corner(turned):  # Top left, bottom right, bottom left, top right.
        return 50 * tf.gather(tf.reshape(turned, [6, 4]), [0, 3, 2, 1], axis=1)

    assert_allclose(rotation_loss(images, by_the_bright_corner), np.zeros(6), atol=1e-6)
    assert_allclose(rotation_loss(images, lambda _: tf.zeros([6, 4])), np.log(4), atol=1e-6)


def test_it_adds_its_weighted_loss_and_trains_a_checkpointed_head():
    x, u = batch(IMAGES[:4], labels=[0, 1, 2, 0]), batch(IMAGES[4:8], IMAGES[8:12])
    plain, turning = (built(MeanTeacher, rotation=w, wd=0, **SMALL) for w in (0, 2))
    before = values(turning.state())
    without, found = update(plain, x, u), update(turning, x, u)
    added = found["losses/total"] - without["losses/total"]
    assert added == pytest.approx(2 * found["losses/rotation"], abs=1e-5) and added > 1
    own = before.keys() - plain.state().keys()
    assert {"rotation_task/hidden", "rotation_task/output"} <= own
    assert all(np.any(before[name] != turning.state()[name].numpy()) for name in own)


def test_a_run_with_it_resumes(tmp_path):
    Contract(Supervised, tmp_path, {"rotation": 1, "arch": "lean"}).resumes()


def test_oblong_images_are_refused():
    with pytest.raises(UserError, match="--image_size or --rotation=0"):
        built(Supervised, shape=(8, 12, 3), rotation=1, **SMALL)
