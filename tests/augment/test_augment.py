import itertools

import numpy as np
import pytest
from helpers import part, pictures
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageEnhance, ImageOps

from algorithms.fixmatch import FixMatch
from algorithms.supervised import Supervised
from libml import UserError, tf
from libml.augment import autoaugment, geometry, randaugment
from libml.augment.augmenter import Augmenter
from libml.augment.policies import Policy
from libml.augment.views import AugmentSettings
from libml.backend.draws import Draws
from libml.data.forms import Form
from libml.data.images import as_picture
from libml.training.run import trainer_of


def affine(picture, *matrix):
    return picture.transform(picture.size, Image.AFFINE, matrix, fillcolor="#808080")


PILLOW = {
    "identity": lambda p, m, sign: p,
    "autocontrast": lambda p, m, sign: ImageOps.autocontrast(p),
    "equalize": lambda p, m, sign: ImageOps.equalize(p),
    "brightness": lambda p, m, sign: ImageEnhance.Brightness(p).enhance(0.1 + 0.18 * m),
    "color": lambda p, m, sign: ImageEnhance.Color(p).enhance(0.1 + 0.18 * m),
    "contrast": lambda p, m, sign: ImageEnhance.Contrast(p).enhance(0.1 + 0.18 * m),
    "sharpness": lambda p, m, sign: ImageEnhance.Sharpness(p).enhance(0.1 + 0.18 * m),
    "posterize": lambda p, m, sign: ImageOps.posterize(p, max(4 - 4 * m // 10, 1)),
    "solarize": lambda p, m, sign: ImageOps.solarize(p, 256 - 256 * m // 10),
    "rotate": lambda p, m, sign: p.rotate(sign * 3 * m, fillcolor="#808080"),
    "shear_x": lambda p, m, sign: affine(p, 1, sign * 0.03 * m, 0, 0, 1, 0),
    "shear_y": lambda p, m, sign: affine(p, 1, 0, 0, sign * 0.03 * m, 1, 0),
    "translate_x": lambda p, m, sign: affine(p, 1, 0, sign * m * p.width / 32, 0, 1, 0),
    "translate_y": lambda p, m, sign: affine(p, 1, 0, 0, 0, 1, sign * m * p.height / 32),
}
# In these and in autocontrast Pillow truncates a float, so where the exact result is whole it can
# come out one level lower.
BLENDS = {"brightness", "color", "contrast", "sharpness"}


def as_pixels(view):
    return (view.numpy() + 1) * 127.5


@pytest.mark.parametrize("shape", [(32, 32, 3), (16, 16, 1), (21, 40, 3), (2, 5, 1)], ids=str)
@pytest.mark.parametrize("name", randaugment.OPS)
def test_op_matches_pillow(name, shape, truncating_pillow):
    magnitudes, signs = np.repeat(np.arange(1, 16), 2), np.tile([1, -1], 15)
    images = pictures(30, shape)
    ours = randaugment.OPS[name](*(tf.constant(a, tf.float32) for a in (images, magnitudes, signs)))
    expected = [
        PILLOW[name](as_picture(image), int(m), int(sign))
        for image, m, sign in zip(images, magnitudes, signs, strict=True)
    ]
    excess = ours.numpy() - np.reshape(expected, images.shape)
    if name == "autocontrast":
        low = images.min(axis=(1, 2), keepdims=True).astype(int)
        span = np.maximum(images.max(axis=(1, 2), keepdims=True) - low, 1)
        whole = (images - low) * 255 % span == 0
        assert ((excess == 0) | (whole & (excess == 1))).all()
    elif name in BLENDS:
        assert set(np.unique(excess)) <= {0, 1}
        assert excess.mean() < 0.01
    else:
        assert_array_equal(excess, 0)


@pytest.mark.parametrize("table", ["cifar10", "svhn"])
def test_autoaugment_gives_each_image_a_sub_policy_as_pillow_would(
    table, monkeypatch, truncating_pillow
):
    """With every chance at 1. Cutout's place is random, so it has a test of its own."""
    policies = [
        tuple(op._replace(probability=1.0) for op in policy)
        for policy in autoaugment.sub_policies(table)
        if all(op.name != "cutout" for op in policy)
    ]
    monkeypatch.setattr(autoaugment, "sub_policies", lambda _: policies)
    images, draws = pictures(len(policies) + 7, (32, 32, 3)), Draws(0, 0)
    ours = autoaugment.auto_augment(tf.constant(images, tf.float32), draws, table).numpy()
    chosen = autoaugment.Seating(draws, len(images), len(policies)).group.numpy()
    pillow = PILLOW | {"invert": lambda p, m, sign: ImageOps.invert(p)}

    def after(image, policy, signs):
        picture = as_picture(image)
        for op, sign in zip(policy, signs, strict=True):
            picture = pillow[op.name](picture, int(op.magnitude), sign)
        return np.asarray(picture)

    gaps = [
        min(
            np.abs(own - after(image, policies[number], signs)).mean()
            for signs in itertools.product([1, -1], repeat=2)
        )
        for image, own, number in zip(images, ours, chosen, strict=True)
    ]
    # A level that Pillow truncates in the first op can cross a threshold of the second.
    assert np.median(gaps) == 0 and max(gaps) < 0.5
    assert len(set(chosen)) > len(policies) / 2


def test_autoaugment_applies_an_op_by_its_chance_and_cuts_out_twice_its_magnitude(monkeypatch):
    ops = autoaugment.Operation("invert", 0.3, 0), autoaugment.Operation("cutout", 0.8, 4)
    monkeypatch.setattr(autoaugment, "sub_policies", lambda _: [ops])
    found = autoaugment.auto_augment(tf.zeros([1000, 32, 32, 1]), Draws(0, 0), "").numpy()
    areas = (found == geometry.GREY).sum(axis=(1, 2, 3))
    assert (found.max(axis=(1, 2, 3)) == 255).mean() == pytest.approx(0.3, abs=0.05)
    assert (areas > 0).mean() == pytest.approx(0.8, abs=0.05) and areas.max() == 8 * 8


def test_house_numbers_get_their_own_table():
    assert AugmentSettings(augment="aa").policies("svhn_noextra")[0].table == "svhn"


def test_shift_is_a_flip_a_reflecting_pad_and_a_crop():
    images = pictures(4, (16, 24, 3))
    down, right, flip = [0, 2, -2, 1], [0, -3, 3, 1], [False, True, False, True]
    ours = geometry.shift(images, *map(tf.constant, (down, right, flip)))
    for i, image in enumerate(images):
        picture = ImageOps.mirror(Image.fromarray(image)) if flip[i] else image
        padded = np.pad(picture, [(2, 2), (3, 3), (0, 0)], "reflect")
        assert_array_equal(ours[i], padded[2 - down[i] :][:16, 3 - right[i] :][:, :24])


def test_cutout_matches_a_pasted_square_clipped_to_the_image():
    draws = Draws(0, 0)
    rows, columns = (draws.integers(name, [40], 0, 31).numpy() for name in ("row", "column"))
    ours = geometry.cutout(tf.zeros([40, 32, 32, 1]), draws, 16)
    for image, row, column in zip(ours, rows, columns, strict=True):
        picture = Image.new("F", (32, 32))
        picture.paste(127.5, (column - 8, row - 8, column + 8, row + 8))
        assert_array_equal(image[..., 0], picture)


@pytest.mark.parametrize(
    ("side", "given", "reach"),
    [
        (16, {}, 2),
        (32, {}, 4),
        (96, {}, 12),
        (32, {"preset": "laine2017"}, 2),
        (8, {"shift": 0}, 0),
    ],
)
def test_weak_shifts_scale_with_the_side(side, given, reach):
    image = np.zeros((500, side, side, 1), np.uint8)
    image[:, side // 2, side // 2] = 255
    _, rows, columns, _ = np.nonzero(
        part(AugmentSettings, Supervised(**given)).policies("mnist")[0](image, Draws(0, 0)) > 0
    )
    assert set(rows - side // 2) == set(columns - side // 2) == set(range(-reach, reach + 1))


def test_half_of_the_images_are_flipped():
    image = np.tile(np.uint8([0, 255]).reshape(1, 1, 2, 1), (2000, 1, 1, 1))
    flipped = Policy.parse("m", flip=True)(image, Draws(0, 0))[:, 0, 0, 0].numpy() > 0
    assert flipped.mean() == pytest.approx(0.5, abs=0.04)


def test_rac_blanks_up_to_half_the_side():
    view = Policy.parse("rac", flip=True)(pictures(60, (32, 32, 3)), Draws(0, 0))
    areas = (np.abs(view) < 1e-6).all(axis=-1).sum(axis=(1, 2))
    assert areas.max() == 16 * 16
    assert areas.min() >= 8 * 8


@pytest.mark.slow
@pytest.mark.parametrize("token", ["rac", "aac"])
def test_xla_gives_the_same_pixels(token):
    def view(images, step):
        return Policy.parse(token, flip=True)(images, Draws(0, step))

    arguments = pictures(112, (16, 20, 3)), tf.constant(5, tf.int64)
    plain, compiled = (tf.function(view, jit_compile=xla)(*arguments) for xla in (False, True))
    assert_allclose(compiled, plain, atol=1e-6)


def test_x_changes_nothing():
    images = pictures(3, (8, 8, 3))
    assert_allclose(as_pixels(Policy.parse("x", flip=True)(images, Draws(0, 0))), images, atol=1e-4)


@pytest.mark.parametrize("skip_half", [True, False])
def test_every_image_draws_ops_magnitudes_and_signs_uniformly(skip_half, monkeypatch):
    """Stand-in ops write what they were given into the image; channel 0 says which image it is."""

    def marker(number):
        def op(x, m, sign):
            marks = tf.stack([x[:, 0, 0, 0], tf.fill(m.shape, float(number)), m, sign], axis=1)
            return marks[:, None, None]

        return op

    monkeypatch.setattr(randaugment, "OPS", {i: marker(i) for i in range(1, 15)})
    images = tf.pad(tf.reshape(tf.range(5.0), [5, 1, 1, 1]), [(0, 0)] * 3 + [(0, 3)])
    draw = tf.function(
        lambda step: randaugment.random_op(images, Draws(0, step), (1, 9), skip_half)
    )
    marks = np.array([draw(tf.constant(step, tf.int64))[:, 0, 0] for step in range(1500)]).astype(
        int
    )

    assert_array_equal(marks[..., 0], np.tile(range(5), (1500, 1)))
    shares = [0.5] + [1 / 28] * 14 if skip_half else [0] + [1 / 14] * 14
    for image in range(5):
        assert_allclose(np.bincount(marks[:, image, 1]) / 1500, shares, rtol=0.05, atol=0.02)
    applied = marks[marks[..., 1] > 0]
    assert_allclose(np.bincount(applied[:, 2]) / len(applied), [0] + [1 / 9] * 9, atol=0.02)
    assert set(applied[:, 3]) == {-1, 1}
    assert abs(applied[:, 3].mean()) < 0.06


@pytest.mark.parametrize(
    ("token", "policy"),
    [
        ("ra", Policy(True, 0.125, 2, (1, 9), True, 0)),
        ("rac", Policy(True, 0.125, 2, (1, 9), True, 50)),
        ("dc", Policy(True, 0.125, cutout_percent=50)),
        ("cta", Policy(True, 0.125, learnt=True)),
        ("ctac", Policy(True, 0.125, cutout_percent=50, learnt=True)),
        ("aa", Policy(True, 0.125, table="cifar10")),
        ("aac", Policy(True, 0.125, cutout_percent=50, table="cifar10")),
        ("rac5", Policy(True, 0.125, 2, (1, 4), True, 50)),
        ("r3_12_25", Policy(True, 0.125, 3, (12, 12), False, 25)),
    ],
)
def test_tokens(token, policy):
    assert Policy.parse(token, flip=True) == policy


@pytest.mark.parametrize("augment", ["d.d", "d.d.d.rac", "d.d.rac1", "d..rac", "m.d.rac"])
def test_an_augment_that_cannot_be_honoured_is_refused(augment):
    with pytest.raises(UserError, match="--augment"):
        FixMatch(augment=augment, dataset="digits").train()


def test_a_token_that_makes_no_view_is_refused_unless_it_is_the_originals_filler(capsys):
    trainer_of(Supervised(augment="d.d"))
    assert "no view for token 2" in capsys.readouterr().out
    for model in Supervised(augment="d.rac"), FixMatch(augment="d.d.ra", anchoring="weak.weak"):
        with pytest.raises(UserError, match="no view for token"):
            trainer_of(model)


@pytest.mark.parametrize(
    ("given", "views"),
    [
        ({"augment": "x.x.dc"}, "plain plain cut"),
        ({"augment": "dc.x.x"}, "cut plain plain"),
        ({"augment": "x.dc.x"}, "plain cut plain"),
        ({"augment": "x.x.dc", "anchoring": "strong.weak"}, "plain cut plain"),
        ({"augment": "x.x.dc", "anchoring": "strong.strong"}, "plain cut cut"),
        ({"augment": "x.x.d", "anchoring": "weak.weak"}, "plain plain plain"),
    ],
    ids=str,
)
def test_each_token_makes_its_own_view_of_its_own_batch(given, views):
    model = FixMatch(**given)
    x, u = np.zeros((2, 8, 8, 1), np.uint8), np.full((6, 8, 8, 1), 255, np.uint8)
    (labeled,), unlabeled = Augmenter(
        part(AugmentSettings, model), model.views, "any", Form(x.shape[1:], x.shape[1:])
    )({"x": x, "u": u}, Draws(0, 0))
    made = [view.numpy().round() for view in (labeled, *unlabeled)]
    assert [(len(view), np.sign(view.sum())) for view in made] == [(2, -1), (6, 1), (6, 1)]
    assert ["cut" if (view == 0).any() else "plain" for view in made] == views.split()


@pytest.mark.parametrize(
    ("dataset", "given", "flips"),
    [
        ("cifar10", None, True),
        ("fashion_mnist", None, True),
        ("digits", None, False),
        ("MNIST", None, False),
        ("svhn_noextra", None, False),
        ("svhn", True, True),
        ("cifar10", False, False),
    ],
)
def test_flips_are_off_for_numerals(dataset, given, flips):
    assert AugmentSettings(flip=given).policies(dataset)[0].flip is flips
