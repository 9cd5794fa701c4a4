import numpy as np
import pytest
from helpers import pictures, prepared, raw_step
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from algorithms.fixmatch import FixMatch
from algorithms.mixmatch import MixMatch
from libml import tf
from libml.augment import ctaugment
from libml.augment.ctaugment import Choices, CTAugment, Op, operations
from libml.backend.draws import Draws
from libml.data.forms import to_unit_range
from libml.data.images import as_picture

OPS = operations(translate=True)
NAMES = list(OPS)
FILTERS = [Image.LANCZOS, Image.BICUBIC, Image.BILINEAR, Image.BOX, Image.HAMMING, Image.NEAREST]


def faded(op):
    return lambda p, level: Image.blend(p, op(p), level)


def enhanced(kind):
    return lambda p, level: kind(p).enhance(0.1 + 1.9 * level)


def warped(matrix):
    return lambda p, level: p.transform(p.size, Image.AFFINE, matrix(p, 0.3 * (2 * level - 1)))


def rescale(p, level, method):
    box = np.multiply([level / 4] * 2 + [1 - level / 4] * 2, 2 * p.size)
    return p.crop(tuple(box)).resize(p.size, FILTERS[int(5.99 * method)])


PILLOW = {
    "identity": lambda p: p,
    "autocontrast": faded(ImageOps.autocontrast),
    "equalize": faded(ImageOps.equalize),
    "invert": faded(ImageOps.invert),
    "blur": faded(lambda p: p.filter(ImageFilter.BLUR)),
    "smooth": faded(lambda p: p.filter(ImageFilter.SMOOTH)),
    "brightness": enhanced(ImageEnhance.Brightness),
    "color": enhanced(ImageEnhance.Color),
    "contrast": enhanced(ImageEnhance.Contrast),
    "sharpness": enhanced(ImageEnhance.Sharpness),
    "posterize": lambda p, level: ImageOps.posterize(p, 1 + int(7.999 * level)),
    "solarize": lambda p, level: ImageOps.solarize(p, int(255.999 * level)),
    "rotate": lambda p, level: p.rotate(round(45 * (2 * level - 1))),
    "shear_x": warped(lambda p, v: (1, v, 0, 0, 1, 0)),
    "shear_y": warped(lambda p, v: (1, 0, 0, v, 1, 0)),
    "translate_x": warped(lambda p, v: (1, 0, v * p.width, 0, 1, 0)),
    "translate_y": warped(lambda p, v: (1, 0, 0, 0, 1, v * p.height)),
    "rescale": rescale,
}
# Pillow truncates a float in these, so a result that is whole, or all but, can come out one lower.
BLENDS = set(NAMES[1:10])


def levels_for(name, count):
    return np.random.default_rng(1).random((len(OPS[name].bins), count), np.float32)


@pytest.mark.parametrize("shape", [(32, 32, 3), (16, 16, 1), (21, 40, 3), (2, 5, 1)], ids=str)
@pytest.mark.parametrize("name", [name for name in NAMES if name != "cutout"])
def test_op_matches_pillow(name, shape, truncating_pillow):
    images, levels = pictures(90, shape), levels_for(name, 90)
    ours = OPS[name].apply(tf.cast(images, tf.float32), *map(tf.constant, levels), None).numpy()
    expected = [
        PILLOW[name](as_picture(image), *levels[:, i].tolist()) for i, image in enumerate(images)
    ]
    excess = ours - np.reshape(expected, images.shape)
    assert set(np.unique(excess)) <= ({0, 1} if name in BLENDS else {0})
    assert excess.mean() < 0.01


def test_cutout_matches_a_square_pasted_by_pillow():
    images, (levels,), draws = pictures(60, (32, 40, 3)), levels_for("cutout", 60), Draws(0, 0)
    ours = OPS["cutout"].apply(tf.cast(images, tf.float32), tf.constant(levels), draws)
    rows, columns = draws.integers("row", [60], 0, 31), draws.integers("column", [60], 0, 39)
    for i, (y, x) in enumerate(zip(rows.numpy(), columns.numpy(), strict=True)):
        picture, half = as_picture(images[i]), (1 + int(0.499 * 32 * levels[i])) // 2
        picture.paste((127, 127, 127), (x - half, y - half, x + half, y + half))
        assert_array_equal(ours[i], picture)


@pytest.mark.parametrize("name", ["translate_x", "translate_y"])
def test_the_originals_translations_do_nothing(name):
    images = pictures(20, (32, 32, 3)).astype(np.float32)
    op = operations(translate=False)[name]
    assert_array_equal(op.apply(images, tf.linspace(0.0, 1.0, 20), None), images)


def test_update_takes_the_scores_image_after_image():
    generator = np.random.default_rng(0)
    cta, bins = CTAugment(2, 0.8, 0.7, True), [op.bins for op in OPS.values()]
    rates = [[np.ones(count) for count in op] for op in bins]
    for _ in range(3):
        ops, scores = generator.integers(19, size=(200, 2)), generator.random(200, np.float32)
        levels = generator.random((200, 2, 2), np.float32)
        cta.update(Choices(tf.cast(ops, tf.int32), tf.constant(levels)), scores)
        for image, step in np.ndindex(200, 2):
            for rate, level in zip(rates[ops[image, step]], levels[image, step], strict=False):
                place = int(0.999 * level * len(rate))
                rate[place] = 0.7 * rate[place] + 0.3 * scores[image]
    for op, parameters in enumerate(rates):
        for parameter, rate in enumerate(parameters):
            assert_allclose(cta.rates[op, parameter, : len(rate)], rate, rtol=1e-4)


@pytest.mark.parametrize("probe", [False, True])
def test_ops_are_uniform_and_levels_follow_the_rates_unless_probing(probe):
    cta, rates = CTAugment(2, 0.5, 0.9, True), np.ones((19, 2, 17), np.float32)
    rates[NAMES.index("rotate"), 0] = [0.9, 0.5, 0.41, 0.39] + [0] * 12 + [0.7]
    rates[NAMES.index("rescale"), 1, :6] = [0, 0.1, 0.2, 0.1, 0, 0.04]
    cta.rates.assign(rates)
    expected = {
        ("rotate", 0): [1, 0.6, 0.51, 0] + [0] * 12 + [0.8],
        ("rescale", 0): [1] * 17,
        ("rescale", 1): [0, 0.2, 0.3, 0.2, 0, 0],
        ("posterize", 0): [1] * 8,
    }
    _, (ops, levels) = cta(tf.zeros([57_000, 1, 1, 1]), Draws(0, 0), probe)
    ops, levels = ops.numpy(), levels.numpy()
    pairs = np.bincount(19 * ops[:, 0] + ops[:, 1]) / len(ops)
    assert_allclose(pairs, 1 / 19**2, rtol=0.35)
    for (name, parameter), weights in expected.items():
        weights = np.ones(len(weights)) if probe else np.array(weights)
        within, place = np.modf(levels[ops == NAMES.index(name), parameter] * len(weights))
        shares = np.bincount(place.astype(int), minlength=len(weights)) / len(place)
        assert_allclose(shares, weights / weights.sum(), rtol=0.2)
        assert_allclose(np.histogram(within, 4, (0, 1))[0] / len(within), 0.25, atol=0.02)


def test_each_image_gets_the_ops_and_levels_that_are_reported_for_it(monkeypatch):
    def marker(number):
        return Op(lambda x, level, _: 10 * x + tf.reshape(number + level, [-1, 1, 1, 1]))

    monkeypatch.setattr(ctaugment, "operations", lambda _: {i: marker(i) for i in range(5)})
    images, (ops, levels) = CTAugment(2, 0.8, 0.9, True)(tf.zeros([13, 1, 1, 1]), Draws(0, 0))
    assert_allclose(images[:, 0, 0, 0], (ops.numpy() + levels[..., 0].numpy()) @ [10, 1], 1e-6)


@pytest.mark.parametrize(("method", "augment"), [(FixMatch, "d.d.ctac"), (MixMatch, "cta.d.cta")])
def test_the_step_probes_the_averaged_network_in_inference(method, augment, tiny):
    model, feed = prepared(method, **tiny, augment=augment, uratio=1, flip=False, shift=0)
    model.classifier.ema["dense/bias"].assign([2, 0, -1])
    raw, twin = raw_step(feed, 0), CTAugment(2, 0.8, 0.99, True)
    images, choices = twin(tf.cast(raw["x"], tf.float32), Draws(0, 0, "probe/"), probe=True)
    predicted = tf.nn.softmax(model.classifier(to_unit_range(images), ema=True).logits)
    twin.update(choices, 1 - np.abs(predicted - np.eye(3)[raw["labels"]]).sum(axis=1) / 2)
    model._step(raw)
    assert np.min(twin.rates) < 0.99
    assert_allclose(model.state()["augmenter/cta/rates"], twin.rates, rtol=1e-6)


@pytest.mark.slow
def test_xla_gives_the_same_pixels():
    cta = CTAugment(2, 0.8, 0.99, True)
    arguments = tf.cast(pictures(190, (16, 20, 3)), tf.float32), tf.constant(5, tf.int64)
    plain, compiled = (
        tf.function(lambda images, step: cta(images, Draws(0, step))[0], jit_compile=xla)(
            *arguments
        )
        for xla in (False, True)
    )
    # Levels are real numbers, so a blend can fall within rounding of the point where it steps up.
    assert np.mean(plain != compiled) < 1e-3
