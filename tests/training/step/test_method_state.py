"""What a method keeps in its attributes is trained, averaged and saved, whatever it is called."""

import numpy as np
import pytest
from helpers import SMALL, batch, built, stripes, update, values
from numpy.testing import assert_allclose, assert_array_equal

from algorithms.supervised import Supervised
from libml import Averaged, Loss, Queue, UserError, tf
from libml.diagnostics.contract import Contract
from libml.losses import cross_entropy
from libml.store.checkpoints import Checkpoint

IMAGES = stripes()["x_train"]


def stepped(model):
    return update(model, batch(IMAGES[:4], labels=[0, 1, 2, 0]), batch())


def keeping(name, make):
    return type(
        "Keeping", (Supervised,), {"create_state": lambda self: setattr(self, name, make())}
    )


@pytest.mark.parametrize("name", ["pseudo_labels", "solver", "augmenter", "steps", "state"])
def test_state_may_have_the_name_of_a_part(name):
    model = built(keeping(name, lambda: tf.Variable(7.0)), **SMALL)
    stepped(model)
    assert (
        getattr(model, name)
        is model._step.variables()[name]
        is model._step.trained[f"method/{name}"]
    )


def test_state_whose_path_a_part_has_is_saved_beside_it():
    model = built(keeping("pseudo_labels", lambda: {"index": tf.Variable(7.0)}), **SMALL)
    state = values(model.state())
    assert (state["method/pseudo_labels/index"], state["pseudo_labels/index"].shape) == (7, (4096,))


@pytest.mark.parametrize("name", ["classifier", "sizes", "seen", "draws", "batch", "mixup"])
def test_state_that_would_hide_a_name_of_the_base_model_is_refused(name):
    with pytest.raises(UserError, match=f"self.{name}.* another name"):
        built(keeping(name, lambda: tf.Variable(7.0)), **SMALL)


class Headed(Supervised):
    def create_state(self):
        self.plain = tf.keras.layers.Dense(3)
        self.averaged = Averaged(tf.keras.layers.Dense(3))
        self.queue = Queue(6, 3)

    def loss(self, x, u):
        logits, embedding = self.forward(x.weak, update_stats=True, with_embedding=True)
        taught = self.teacher(x.weak, with_embedding=True).embedding
        self.queue.push(self.averaged(taught, ema=True))
        heads = logits + self.plain(embedding) + self.averaged(embedding)
        return {"xe": Loss(cross_entropy(self.targets(x), heads))}


def test_heads_that_are_not_built_yet_are_trained_and_averaged():
    model = built(Headed, **SMALL, ema=0.75, correct_averages=False)
    before = values(model.state())
    assert before["queue/pushed"] == 0
    stepped(model)
    after = values(model.state())
    for path in "plain/0/kernel", "averaged/layer/0/kernel":
        assert np.abs(after[path] - before[path]).max() > 1e-4
    kernel, bias = (
        0.75 * before[path] + 0.25 * after[path]
        for path in ("averaged/layer/0/kernel", "averaged/layer/1/bias")
    )
    assert_allclose(model.averaged(tf.eye(4), ema=True), kernel + bias, atol=1e-6)


def test_heads_and_queues_keep_the_contract(tmp_path):
    for check in Contract.resumes, Contract.suits_a_gpu:
        check(Contract(Headed, tmp_path))
    (folder,) = tmp_path.glob("stripes.1@*")
    assert Checkpoint.find(str(folder)).arrays["queue/pushed"] == 16 * 6


def test_a_variable_that_only_the_loss_creates_is_refused():
    class Late(Supervised):
        def loss(self, x, u):
            self.scale = tf.Variable(1.0)
            return super().loss(x, u)

    with pytest.raises(UserError, match=r"self\.scale got a variable inside loss"):
        stepped(built(Late, **SMALL))


def test_a_queue_holds_the_latest_rows():
    queue, pushed = Queue(5, 1), 0
    for count in 2, 2, 3, 8, 1:
        queue.push(tf.range(pushed, pushed + count, dtype=tf.float32)[:, None])
        pushed += count
        held = queue.rows.numpy()[queue.filled.numpy() > 0, 0]
        assert_array_equal(np.sort(held), np.arange(pushed)[-5:])


def test_one_pass_gives_the_logits_and_the_embedding_that_they_came_from():
    model, views = built(Supervised, **SMALL), batch(IMAGES[:2], IMAGES[2:4]).views
    weights, average = model.classifier.weights, model.classifier.ema
    average["dense/kernel"].assign(-2 * weights["dense/kernel"])
    student = model.forward(list(views), update_stats=False, with_embedding=True)
    teacher = model.teacher(views[0], training=False, with_embedding=True)
    for (logits, embedding), own in (
        (student[0], weights),
        (student[1], weights),
        (teacher, average),
    ):
        assert embedding.shape == (2, 4)
        assert_allclose(logits, embedding @ own["dense/kernel"], atol=1e-6)
    assert_array_equal(student[1].logits, model.forward(list(views), update_stats=False)[1])
