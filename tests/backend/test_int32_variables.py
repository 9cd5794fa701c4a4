"""An int32 variable of a user's acts as it always did, and is stored in a type that a GPU holds."""

import numpy as np
import pytest
from helpers import evaluated, only_run, prepared
from numpy.testing import assert_array_equal

from algorithms.supervised import Supervised
from libml import Monitor, Predictor, tf
from libml.backend.variables import keep_off_the_host, variables_in
from libml.diagnostics.gpu_kernels import host_variables
from libml.store.checkpoints import saved_in
from libml.training.step.blocks import CompiledBlock

ROWS = [[0], [2]]


def slices():
    return tf.IndexedSlices(tf.constant([7, 2]), tf.constant([0, 2]))


USES = {
    "arithmetic": lambda v: (v + 1) * tf.constant(2) - 3 // v + v % 2 + (-v) ** 2,
    "comparison": lambda v: (v > 3) & tf.equal(v, 5) | (v == 3),
    "conversion": lambda v: tf.concat([v, tf.cast(tf.cast(v, tf.float32), tf.int32)], 0),
    "as an index": lambda v: tf.gather(tf.range(9.0), v) + tf.one_hot(v, 9)[:, 3],
    "reads": lambda v: v.read_value() + v.value() + tf.identity(v) + v[::-1] + tf.zeros_like(v),
    "gathers": lambda v: tf.gather(v, [2, 0]) + tf.gather_nd(v, ROWS),
    "assign": lambda v: v.assign([1, 2, 3]) + v.assign(value=tf.constant([4, 5, 6])),
    "add": lambda v: v.assign_add([1, 1, 1]).assign_sub(delta=tf.constant([3, 2, 1])) + 0,
    "overflow": lambda v: v.assign_add([2**31 - 1] * 3) + 0,
    "slice": lambda v: v[1:].assign([8, 9]) + 0,
    **{
        f"scatter_{op}": lambda v, op=op: getattr(v, f"scatter_{op}")(slices()) + 0
        for op in ("update", "add", "sub", "mul", "div", "min", "max")
    },
    **{
        f"scatter_nd_{op}": lambda v, op=op: getattr(v, f"scatter_nd_{op}")(ROWS, [7, 2]) + 0
        for op in ("update", "add", "sub", "min", "max")
    },
}


@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("traced", [False, True])
def test_it_acts_as_tensorflows_own(name, traced):
    own, stored = (tf.Variable([3, 4, 5]) for _ in range(2))
    keep_off_the_host([stored])
    assert variables_in([stored])["0"].dtype == tf.int64

    def used(variable):
        def use():
            return USES[name](variable)

        return (tf.function(use, autograph=False) if traced else use)()

    assert_array_equal(used(stored), used(own), strict=True)
    assert_array_equal(stored.numpy(), own.numpy(), strict=True)


def test_python_and_numpy_can_read_it():
    count = tf.Variable(3)
    keep_off_the_host({"count": count})
    assert (int(count), float(count), bool(count), count.shape, count.dtype) == (
        3,
        3,
        1,
        (),
        "int32",
    )
    assert_array_equal(np.asarray(count), np.int32(3), strict=True)


def network(shape, classes):
    class Shuffled(tf.keras.layers.Layer):
        def build(self, shape):
            order = tf.keras.initializers.Constant([2, 0, 1])
            self.order = self.add_weight((3,), order, "int32", trainable=False, name="order")

        def call(self, images):
            return tf.gather(images, self.order, axis=-1)

    layers = Shuffled(), tf.keras.layers.Flatten(), tf.keras.layers.Dense(classes)
    return tf.keras.Sequential(layers)


class Counting(Supervised):
    def __init__(self, **given):
        super().__init__(**given)
        self.made_early = tf.Variable(0, trainable=False)

    def create_state(self):
        self.plain, self.held = tf.Variable(0), {"list": [tf.Variable(0, trainable=False)]}
        self.module = tf.Module()
        self.module.count = tf.Variable(0, trainable=False)

    def counters(self):
        return self.made_early, self.plain, self.held["list"][0], self.module.count

    def loss(self, x, u):
        total = tf.add_n([counter.assign_add(1) for counter in self.counters()])
        return super().loss(x, u) | {"total": Monitor(tf.cast(total, tf.float32))}


def test_those_of_a_method_and_of_a_network_compile_and_resume(tiny):
    settings = tiny | {"arch": f"{__name__}:network", "xla": True}
    model, feed = prepared(Counting, **settings)
    block = CompiledBlock(model._step, feed.block(0, 1), xla=True)
    assert not host_variables(block.function.get_concrete_function())

    Counting(**settings).train()
    saved_in(only_run(tiny["train_dir"]) / "tf")[-1].unlink()
    resumed = Counting(**settings)
    accuracy = resumed.train()["last01"]
    assert list(map(int, resumed.counters())) == [32] * 4
    assert evaluated(resumed.folder)["test"] == round(accuracy, 2)
    assert Predictor(resumed.folder).probabilities(np.zeros((1, 8, 8, 3))).shape == (1, 3)
