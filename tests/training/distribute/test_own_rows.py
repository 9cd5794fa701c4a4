"""Without --sync_bn, a replica augments only its own rows if the loss just passes them on."""

import pytest
from helpers import SMALL, built
from processes import ended, forked

from algorithms.fixmatch import FixMatch
from libml import tf
from libml.config.methods import method_names
from libml.training.method import load_method

BLENDING = {
    "autoencoder",
    "crmatch",
    "ict",
    "mixmatch",
    "mixup",
    "regmixmatch",
    "remixmatch",
    "vat",
}
# Compares two replicas, on their own rows and on all, with views that hold no chance.
COMPARED = """
import sys
from libml import tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

import numpy as np
from algorithms.fixmatch import FixMatch
from libml.augment.augmenter import Augmenter
from libml.training.devices import Devices
from libml.backend.workers import Workers
from libml.training.run import trainer_of
from libml.training.step.step import Step

rows, augment = [], Augmenter.__call__
Augmenter.__call__ = lambda own, raw, key: rows.append(raw["u"].shape[0]) or augment(own, raw, key)

def trained(xla):
    small = {"filters": 4, "repeat": 1, "scales": 1, "batch": 8, "uratio": 3, "confidence": 0}
    more = {"augment": "x.x.x", "ema_teacher": "inference", "sync_bn": False, "xla": xla}
    trainer = trainer_of(FixMatch(dataset=sys.argv[1], **small, **more))
    step = trainer.build(data := trainer.load())
    block = trainer.compile(step, data, Devices(trainer.settings.devices, "float32", Workers()))
    block(trainer.feed(data).block(0, 3), 3)
    return {path: variable.numpy() for path, variable in step.variables().items()}

apart = trained(False), trained(True)
Step.reads_views = lambda _: True
for path, wanted in trained(False).items():
    for found in apart:
        np.testing.assert_allclose(found[path], wanted, atol=1e-4, err_msg=path)
print(*dict.fromkeys(rows))
"""


@pytest.mark.parametrize("name", method_names())
def test_which_methods_read_their_views(name):
    model = built(load_method(name), **SMALL, arch="mlp", hidden=8)
    assert model._step.reads_views() == (name in BLENDING)


def test_a_subclass_that_looks_at_a_view_gets_all_of_it():
    class Looking(FixMatch):
        def weigh_guesses(self, guesses, u, labeled):
            return tf.reduce_mean(u.strong, axis=(1, 2, 3))

    assert built(Looking, **SMALL)._step.reads_views()


@pytest.mark.slow
def test_own_rows_give_the_same_steps_from_half_the_images(stripes_npz):
    with forked(COMPARED, stripes_npz) as process:
        status, output = ended(process)
    assert status == 0 and output.splitlines()[-1] == "12 24", output
