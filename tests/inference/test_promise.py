"""The bound behind --min_accuracy, and calibration."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import hypergeom

from libml.inference.calibration import temperature
from libml.inference.selective_prediction import Ranked, short_classes
from libml.stats.confidence_sequences import most_mistakes, rules_out
from libml.stats.intervals import interval

PLACES = np.arange(1000)


@pytest.mark.parametrize(("size", "mistakes"), [(60, 9), (150, 15), (150, 70)])
def test_the_true_number_is_ruled_out_rarely_even_with_a_look_after_every_image(size, mistakes):
    """Exactly, by following every path of the sample."""
    going, lost = np.zeros(mistakes + 2), 0
    going[0] = 1
    for checked in range(1, size + 1):
        hit = going * (mistakes - np.arange(mistakes + 2)) / (size - checked + 1)
        going += np.roll(hit, 1) - hit
        for wrong in np.flatnonzero(going > 1e-15):
            if rules_out(mistakes, size, checked, wrong, 0.05):
                lost, going[wrong] = lost + going[wrong], 0
    assert 0.02 < lost <= 0.05


def test_the_bound_is_where_smaller_numbers_are_twenty_times_as_likely():
    def evidence(mistakes):
        smaller = hypergeom.pmf(3, 500, np.arange(np.ceil(0.6 * mistakes)), 100).mean()
        return smaller / hypergeom.pmf(3, 500, mistakes, 100)

    most = most_mistakes(500, np.arange(100) < 3, 0.05)
    assert evidence(most) < 20 <= evidence(most + 1)
    assert most_mistakes(500, np.arange(100) >= 97, 0.05) < most  # What was ruled out stays so.
    assert most_mistakes(9, np.arange(9) < 2, 0.05) == 2
    assert most_mistakes(9, np.zeros(0, bool), 0.05) == 9


@pytest.mark.parametrize(
    "wrong",
    [
        PLACES % 10 == 0,  # Every share is at the limit.
        (PLACES > 300) & (PLACES % 6 == 0),
        (PLACES < 100) & (PLACES % 5 < 2) | (PLACES % 15 == 0),  # The surest are the worst.
    ],
)
def test_a_user_who_checks_until_there_is_a_promise_is_let_down_one_time_in_twenty(wrong):
    generator, broken = np.random.default_rng(0), 0
    for trial in range(300):
        turns = generator.permutation(1000)
        for look in range(50, 600, 25):
            ranked = Ranked(turns < look, wrong & (turns < look), turns >= look, trial % 2)
            if taken := ranked.promised(0.9):
                broken += wrong[:taken][ranked.open[:taken]].mean() > 0.1
                break
    assert broken <= 15


def test_it_labels_as_far_as_the_mistakes_allow_and_says_what_else_it_could():
    checked = PLACES % 3 == 0
    ranked = Ranked(checked, checked & (PLACES >= 700), ~checked)
    assert ranked.promised(0.95) == 700 and not ranked.promised(0.99)
    percent, taken = ranked.best(0.99)
    assert taken == ranked.promised(percent / 100) > ranked.promised((percent + 1) / 100)
    few = PLACES % 25 == 0
    more = Ranked(few, few & False, ~few).more_needed(0.95)
    for count, enough in (40 + more + 10, True), (40 + more - 20, False):
        checked = np.isin(PLACES, np.arange(count) * 1000 // count)
        assert bool(Ranked(checked, checked & False, ~checked).promised(0.95)) == enough
    assert Ranked(few, few & (PLACES % 2 == 0), ~few).more_needed(0.95) is None
    predicted, right = np.array([0] * 20 + [1] * 4), np.arange(24) % 23 > 0
    assert list(short_classes(predicted, right, 0.95)) == [(1, 3, 4)]


def test_the_temperature_is_the_one_that_made_the_labels():
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 6, (4000, 4))
    truth = generator.multinomial(1, softmax(logits / 3, axis=1)).argmax(axis=1)
    assert temperature(logits, truth) == pytest.approx(3, rel=0.05)


def test_wilsons_interval_is_newcombes_example():
    assert interval(81, 263) == pytest.approx((25.53, 36.62), abs=0.01)
