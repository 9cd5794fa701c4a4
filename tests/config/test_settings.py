"""A method's own names beside the base model's: settings, presets and later additions."""

import json
from typing import Annotated

import numpy as np
import pytest
from helpers import SMALL, batch, built, part, stripes, update

from algorithms.autoencoder import Autoencoder
from algorithms.fixmatch import FixMatch
from algorithms.ict import ICT
from algorithms.supervised import Supervised
from libml import Model, Predictor, UserError, launch, tf
from libml.config.fields import as_flags
from libml.data.settings import DataSettings
from libml.networks.settings import NetworkSettings
from libml.training.run import trainer_of
from libml.training.settings import RunSettings
from libml.training.step.optimizers import OptimizerSettings

IMAGES = stripes()["x_train"]


class Own(Supervised):
    momentum: Annotated[float, "Of something else."] = 0.5
    hidden: Annotated[int, "Units of a head."] = 7

    presets = {"fast": {"hidden": 9}}

    def create_state(self):
        self.head = tf.Variable(tf.fill([self.hidden], self.momentum))


def test_a_methods_own_setting_leaves_the_base_models_alone(capsys):
    model = built(Own, arch="mlp", momentum=0.25, batch=4)
    assert model.head.numpy().tolist() == [0.25] * 7
    assert model.sizes.embedding == 5000
    x = batch(IMAGES[:4], labels=[0, 1, 2, 0])
    model._step.solver.velocity["method/head"].assign(tf.ones(7))
    update(model, x, batch())
    assert model._step.solver.velocity["method/head"][0] == np.float32(0.9)
    assert (
        "--momentum is Own's own setting. The base model has --base.momentum=0.9"
        in capsys.readouterr().out
    )


def test_presets_and_inherited_defaults_go_to_the_setting_that_they_meant():
    class Blending(ICT):
        beta1: Annotated[float, "Its own."] = 7.0

    assert (Blending().beta1, part(OptimizerSettings, Blending()).beta1) == (7, 0.9)
    for preset, own in ("quick", 7), ("fast", 9):
        model = Own(preset=preset)
        assert (model.hidden, part(NetworkSettings, model).hidden) == (own, 512)
    assert Own(arch="mlp", **{"base.hidden": 3}).companion(Autoencoder).hidden == 3


def test_a_run_with_such_a_setting_opens_again(tiny, tmp_path, capsys):
    (tmp_path / "flags").write_text("--base.hidden = 12")
    launch(Own, [*as_flags(tiny), "--arch=mlp", f"--flagfile={tmp_path}/flags"])
    (folder,) = tiny["train_dir"].iterdir()
    assert Predictor(folder).embeddings(np.zeros((1, 8, 8, 3), np.uint8)).shape == (1, 12)
    accuracy = json.loads((folder / "stats/accuracy.json").read_text())["last01"]
    for method in Own, Supervised:
        launch(method, [f"--eval_ckpt={folder}"])
        assert capsys.readouterr().out.split()[-1] == f"{accuracy:.2f}"


def test_a_declared_rate_reaches_the_optimizer_whether_or_not_the_method_reads_it():
    class Quiet(Supervised):
        lr: Annotated[float, "With other help."] = 0.5

    class Reading(Quiet):
        def check(self):
            assert self.lr > 0

    for method in Quiet, Reading:
        assert method.fields().keys() == Supervised.fields().keys()
        for given, wanted in ({}, 0.5), ({"lr": 0.25}, 0.25):
            model = built(method, **SMALL, **given)
            assert (
                update(model, batch(IMAGES[:4], labels=[0, 1, 2, 0]), batch())["monitors/lr"]
                == wanted
            )


def test_a_declaration_that_takes_a_name_and_never_uses_it_is_refused():
    class Meant(Supervised):
        momentum: Annotated[float, "Meant for the optimizer."] = 0.5

    with pytest.raises(UserError, match=r"write `momentum = \.\.\.`"):
        trainer_of(Meant())


def another(field, default):
    if field.choices:
        return next(choice for choice in field.choices if choice != default)
    if field.kind is bool:
        return not default
    if field.kind is str:
        return "quick"
    return next(
        v for v in map(field.kind, (3, 0.25, 1)) if v != default and v in (field.range or [v])
    )


@pytest.mark.parametrize("name", sorted(RunSettings.fields().keys() - {"epochs", "warmup_kimg"}))
def test_every_base_setting_can_be_assigned_in_a_class_or_on_a_model(name):
    field = RunSettings.fields()[name]
    value, model = another(field, getattr(FixMatch, name)), FixMatch(frozen=True)
    setattr(model, name, value)
    in_a_class = type("M", (FixMatch,), {"frozen": True, name: value})()
    for one in model, in_a_class:
        assert getattr(part(field.owner, one), name) == value


def test_a_methods_function_may_have_the_name_of_a_setting():
    class Theirs(Supervised):
        def fit(self):
            return 3

    model = Theirs(preset="lee2013")
    assert (model.fit(), part(DataSettings, model).fit) == (3, "crop")


def test_a_method_has_presets_of_its_own(capsys):
    class Mine(Supervised):
        presets = {"tiny": {"preset": "fast", "batch": 2}, "": {"shift": 0}}

    assert Mine(preset="tiny").settings() == Supervised(
        preset="fast", batch=2, shift=0
    ).settings() | {"preset": "tiny"}
    launch(Mine, ["--help"])
    assert "tarvainen2017, tiny." in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"bacth": 2}, "'quick' of Mine sets bacth.* Did you mean batch"),
        ({"preset": "fast"}, "builds on itself"),
        ({"preset": "slow"}, "not 'slow'"),
    ],
)
def test_a_wrong_preset_is_named(entry, words):
    method = type("Mine", (Supervised,), {"presets": {"quick": entry}})
    with pytest.raises(UserError, match=words):
        method(preset="quick")


def test_a_parts_settings_cannot_change_but_a_models_can_until_it_trains():
    model = Supervised()
    model.lr = 0.5
    optimizer = trainer_of(model).settings.step.optimizer
    model.lr = 0.25
    assert optimizer.lr == 0.5 and not hasattr(optimizer, "batch")
    with pytest.raises(AttributeError, match="cannot be changed"):
        optimizer.lr = 1


def test_the_base_model_is_none_of_its_parts():
    assert [kind.__name__ for kind in Model.__mro__] == ["Model", "Configurable", "ABC", "object"]
