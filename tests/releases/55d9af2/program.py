"""A user's program, written against commit 55d9af2. Run it in a copy of its folder."""

import json
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import Image

from algorithms.autoencoder import Autoencoder
from libml import (
    Batch,
    Guesses,
    Loss,
    Model,
    Monitor,
    OnlyWith,
    Predictor,
    Range,
    Terms,
    UserError,
    Views,
    launch,
    losses,
    mixing,
    note,
    tf,
)
from libml.cli import main  # What the command `fewlabels` calls.


class Everything(Model):
    """Uses all that docs/adding-a-method.md lists."""

    weight: Annotated[float, "Of the unlabelled terms.", Range(low=0, high=9, below=10)] = 0.1
    blend: Annotated[bool, "Mix images."] = True
    kind: Annotated[Literal["pairs", "pool"], "How.", OnlyWith("blend")] = "pool"
    pairs: Annotated[int, "Unused.", Range(1), OnlyWith(name="kind", values=("pairs",))] = 1
    remark: Annotated[str, "Printed at the start."] = ""

    augment, uratio = "d.d.dc", 1
    omitted = ("smoothing",)
    presets = {"quick": {"arch": "mlp", "hidden": 16, "batch": 128, "train_kimg": 2}}  # noqa: RUF012
    views = Views(labeled=(0,), unlabeled=(1, 2))

    def check(self) -> None:
        if self.weight > 5:
            raise UserError("--weight is too large.")
        if self.remark:
            note(self.remark)

    def pretraining(self) -> Model | None:
        return self.companion(Autoencoder, epochs=2)

    def create_state(self) -> None:
        sizes = self.sizes
        assert (sizes.examples, sizes.classes, sizes.image) == (90, 3, (6, 6, 3))
        assert sizes.pool <= sizes.examples and sizes.run == 2048
        self.counter = tf.Variable(0, trainable=False)
        self.last_class = tf.Variable(tf.fill([sizes.examples], -1), trainable=False)
        self.table = self.class_table()
        self.shares = tf.Variable(tf.ones(sizes.classes) / sizes.classes, trainable=False)
        self.temperature = tf.Variable(1.0)
        self.head = tf.keras.layers.Dense(sizes.classes)
        self.head.build((None, sizes.embedding))

    def loss(self, x: Batch, u: Batch) -> Terms:
        draws, count = self.draws, self.batch
        labeled, weak = self.forward([x.views[0], u.views[0]], update_stats=True, noise="shared")
        strong = self.forward(u.views[1], update_stats=False, noise="shared", exact=True)
        taught = self.teacher(u.views[0]) + self.teacher(u.views[0], training=False)
        guesses = losses.guess(logits=taught / 2)
        predicted = losses.track(self.shares, tf.reduce_mean(guesses, axis=0), decay=0.9)
        guesses = losses.sharpen(losses.align(guesses, tf.ones(3) / 3, predicted), temperature=0.5)

        u.store(self.table, losses.normalize(tf.gather(self.table, u.index) + guesses))
        u.store(table=self.last_class, rows=tf.argmax(guesses, 1, output_type=tf.int32))
        self.counter.assign_add(1)
        in_step = tf.equal(self.counter - 1, tf.cast(self.seen // count, tf.int32))

        partners = draws.permutation("partners", count)
        pair, _ = mixing.mix(x.views[0], self.targets(x), draws.beta("b", [count], 0.5), partners)
        views, targets = mixing.mix_pool([pair, u.views[0]], [self.targets(x), guesses], draws, 0.5)
        blends = tf.concat(mixing.interleave(mixing.interleave(views)), axis=0)
        noise = draws.normal("n", [1]) * draws.uniform("u", [1])
        noise *= tf.cast(draws.integers("i", [1], 0, 1), tf.float32)
        both = x.joined(Batch(u.views[:1], u.index))
        extra = self.head(self.embed(both.views[0] + 0.01 * noise))[:count] / self.temperature

        weight = self.weight * self.ramp()
        squares = [tf.nn.l2_loss(variable) for variable in self.classifier.weights.values()]
        return {
            "xe": Loss(losses.cross_entropy(self.targets(x), labeled)),
            "head": Loss(values=losses.cross_entropy(tf.one_hot(x.labels, 3), extra), weight=0.1),
            "hard": Loss(losses.cross_entropy(losses.harden(guesses), strong), weight),
            "mixed": Loss(
                losses.squared_error(targets, self.forward(blends, update_stats=False)), weight
            ),
            "kl": Loss(losses.divergence(weak, strong) + losses.entropy(weak), weight),
            "squares": Monitor(values=tf.stack(squares)),
            "in_step": Monitor(tf.cast(in_step, tf.float32)),
            "guesses": Guesses(probabilities=guesses, weights=tf.ones(count)),
        }


def from_python():
    arrays = dict(np.load("stripes.npz"))
    model = Everything(preset="quick", train_dir="mine", lr=0.1, flip=False)
    scores = model.train(**arrays)
    assert set(scores) == {"last01", "last10", "last20", "last50"} and scores["last01"] > 60
    assert (int(model.counter), model.counter.dtype, model.counter.numpy()) == (16, tf.int32, 16)
    assert set(model.last_class.numpy()) == {0, 1, 2} and model.temperature != 1
    assert json.loads((model.folder / "stats/reports.json").read_text())[-1]["monitors/in_step"]

    right = 100 * np.mean(model.predict(images=arrays["x_test"]) == arrays["y_test"])
    assert abs(right - scores["last01"]) < 1e-9
    later = Predictor(run=model.folder)
    likeliest = later.probabilities(images=arrays["x_test"]).argmax(axis=1)
    assert later.classes == ["0", "1", "2"] and (later.predict(arrays["x_test"]) == likeliest).all()

    try:
        Everything(weight=6).train()
    except UserError as error:
        assert "too large" in str(error)
    else:
        raise AssertionError("check() was not called.")
    Path("flags.txt").write_text("--weight=0.2\n--remark=hello\n")
    ignored = "--shuffle=1", "--para_parse=1", "--para_augment=1", "--log_device_placement"
    launch(Everything, ["--flagfile=flags.txt", f"--eval_ckpt={model.folder}", *ignored])
    Image.fromarray(arrays["x_test"][0]).save("one.png")
    return later.predict(arrays["x_test"][:1])[0], str(model.folder)


COLUMNS = "path,label,confidence,source"  # The last is new, as CHANGELOG.md says.


def from_the_command_line(label, run):
    main(["train", "fixmatch", "--help"])
    main(["sweep", "sweep.toml", "--dry_run"])
    main(["sweep", "sweep.toml", "--index=1", "--train_dir=finished"])
    for form in "markdown", "csv", "json":
        main(["table", "finished", "mine", f"--format={form}"])
    options = "--output=labels.csv", "--least_certain_first", "--skip_unreadable"
    main(["predict", run, "one.png", *options])
    assert Path("labels.csv").read_text().startswith(f"{COLUMNS}\none.png,{label},")
    for form, name in ("saved_model", "model"), ("keras", "a.keras"), ("litert", "a.tflite"):
        main(["export", run, f"--output={name}", f"--format={form}"])
        assert Path(name).exists()
    main(["report", run, "--output=page.html", "--dataset=stripes.npz"])
    assert "Everything" in Path("page.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    from_the_command_line(*from_python())
