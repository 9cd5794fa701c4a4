"""The bound behind --min_accuracy, and calibration."""

import math

import numpy as np
import pytest
from scipy.special import softmax

from libml.core.intervals import interval
from libml.use import promise

PILE = np.linspace(0, 1, 2001)


@pytest.mark.parametrize(
    "chance",
    [
        lambda c: np.full_like(c, 0.949),  # Every promise would be false.
        lambda c: np.where(c > 0.7, 1, 0.9),
        lambda c: np.where(c > 0.9, 0.6, 0.987),  # The surest are the worst.
    ],
)
@pytest.mark.parametrize("size", [100, 400])
def test_the_promise_is_broken_at_most_one_time_in_twenty(chance, size):
    generator, broken = np.random.default_rng(0), 0
    for _ in range(600):
        checked = generator.choice(PILE, size)
        least = promise.threshold(PILE, checked, generator.random(size) < chance(checked), 0.95)
        broken += least < math.inf and chance(PILE[least <= PILE]).mean() < 0.95
    assert broken <= 30


def test_59_right_answers_are_the_fewest_that_promise_95_percent():
    checked, right = np.linspace(0, 1, 59), np.ones(59, bool)
    assert promise.threshold(PILE, checked, right, 0.95) == 0
    assert promise.threshold(PILE, checked[1:], right[1:], 0.95) == math.inf
    assert 59 <= 20 + promise.more_needed(PILE, checked[:-21:-1], right[:20], 0.95) <= 65
    assert promise.more_needed(PILE, checked, np.arange(59) % 2 == 1, 0.95) is None


def test_it_labels_as_far_as_the_mistakes_allow():
    checked = np.linspace(0, 1, 300)
    assert promise.threshold(PILE, checked, checked > 0.2, 0.95) == pytest.approx(0.2, abs=0.026)
    predicted, right = np.array([0] * 20 + [1] * 4), np.arange(24) % 23 > 0
    assert list(promise.short_classes(predicted, right, 0.95)) == [(1, 3, 4)]


def test_the_temperature_is_the_one_that_made_the_labels():
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 6, (4000, 4))
    truth = generator.multinomial(1, softmax(logits / 3, axis=1)).argmax(axis=1)
    assert promise.temperature(logits, truth) == pytest.approx(3, rel=0.05)


def test_wilsons_interval_is_newcombes_example():
    assert interval(81, 263) == pytest.approx((25.53, 36.62), abs=0.01)
