"""The verdicts of `fewlabels check` on gradients, for broken methods and for valid ones."""

import pytest

from fewlabels import Loss, Model, PseudoLabel, UserError, Views, tf
from fewlabels.losses import cross_entropy, guess, harden, squared_error
from libml.cli import main
from libml.config.fields import as_flags
from libml.diagnostics.contract import Contract


class Masked(Model):
    views = Views(unlabeled=("weak",))

    def mask(self, confidence):
        return tf.cast(confidence >= 0.9, tf.float32)

    def further(self):
        return {}

    def loss(self, x, u):
        labeled = self.forward(x.weak, update_stats=True)
        logits = self.forward(u.weak, update_stats=False)
        mask = self.mask(tf.reduce_max(guesses := guess(logits), axis=1))
        return self.further() | {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "pseudo": Loss(mask * cross_entropy(harden(guesses), logits)),
        }


class NeverLearns(Masked):
    def create_state(self):
        self.tau = tf.Variable(0.5)

    def mask(self, confidence):
        self.latest = confidence
        return tf.cast(confidence >= self.tau, tf.float32)


class Learns(NeverLearns):
    def further(self):
        return {"tau": Loss(tf.square(self.tau - tf.reduce_mean(self.latest)))}


class Square(Masked):
    def mask(self, confidence):
        return super().mask(confidence)[:, None]


class WarmsUp(Masked):
    def mask(self, confidence):
        return super().mask(confidence) * tf.cast(self.seen >= 16384, tf.float32)


class OnlyEarly(Masked):
    def mask(self, confidence):
        return super().mask(confidence) * tf.cast(self.seen < 1024, tf.float32)


class NeverBegins(Masked):
    def mask(self, confidence):
        return tf.cast(self.seen >= 2**40, tf.float32)


class SoftmaxTwice(PseudoLabel):
    """Among three classes, a softmax of probabilities stays below 0.58."""

    def weigh_guesses(self, guesses, u, labeled):
        return super().weigh_guesses(tf.nn.softmax(guesses), u, labeled)


class Consistent(Model):
    views = Views(unlabeled=("weak", "strong"))
    augment = "d.d.dc"

    def loss(self, x, u):
        labeled, weak, strong = self.forward([x.weak, *u.views], update_stats=True)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "stopped": Loss(squared_error(guess(weak), tf.nn.softmax(strong))),
            "both": Loss(tf.reduce_mean(tf.square(weak - strong), axis=1)),
            "off": Loss(tf.reduce_mean(tf.square(weak), axis=1), 0.0),
        }


@pytest.mark.parametrize(
    ("method", "line"),
    [
        (Learns, "tau trains self.tau."),
        (WarmsUp, "pseudo trains the network through u.weak."),
        (OnlyEarly, "pseudo trains the network through u.weak."),
        (Consistent, "stopped trains the network through u.strong."),
        (Consistent, "both trains the network through u.weak and u.strong."),
        (Consistent, "off has a weight of 0, and would train the network through u.weak."),
    ],
)
def test_a_valid_method_passes_and_its_gradients_are_told(method, line, tmp_path):
    assert line in Contract(method, tmp_path).every_term_has_a_gradient()


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (NeverLearns, "reaches self.tau, so it never learns"),
        (Square, "128 by 128 values"),
        (NeverBegins, "from pseudo, neither early nor late in a run of 65,536 kimg"),
        (SoftmaxTwice, "from pl.*mask that is always empty"),
    ],
)
def test_a_broken_method_fails(method, words, tmp_path):
    with pytest.raises(UserError, match=words):
        Contract(method, tmp_path).every_term_has_a_gradient()


def test_train_refuses_the_square_too(tiny, capsys):
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["train", f"{__name__}:Square", *as_flags(tiny)])
    assert '"pseudo": Loss(mask * cross_entropy(' in capsys.readouterr().err


def test_the_command_says_what_it_tried(monkeypatch, capsys):
    monkeypatch.setattr("libml.diagnostics.contract.CHECKS", [Contract.every_term_has_a_gradient])
    main(["check", "pseudo_label", "--filters=6"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "120 made-up images" in printed and "--filters=6" in printed
    assert "but that of the gradients also had --warmup_pos=0.0 --threshold=0.0" in printed
    assert "- xe trains the network through x.weak." in printed
