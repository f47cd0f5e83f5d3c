import random
from math import comb

import pytest

from remit.evals import statistics
from remit.evals.promotion import refusal_of


def promoted(baseline, candidate):
    free = {"cost_usd": "0"}
    return (
        refusal_of({"gain": statistics.gain(baseline, candidate), "baseline": free, "candidate": free}, 1, None) is None
    )


def outcomes(rng, chances, repeats=1):
    return [sum(rng.random() < chance for _ in range(repeats)) / repeats for chance in chances]


def test_at_most_5_percent_of_1000_equal_candidates_are_promoted():
    rng, wins = random.Random(1), 0
    for _ in range(1000):
        chances = [rng.uniform(0.1, 0.9) for _ in range(100)]
        wins += promoted(outcomes(rng, chances), outcomes(rng, chances))
    assert 0 < wins <= 50


def test_a_gain_of_20_points_on_100_scenarios_is_usually_found():
    rng, wins = random.Random(2), 0
    for _ in range(300):
        chances = [rng.uniform(0.1, 0.7) for _ in range(100)]
        wins += promoted(outcomes(rng, chances), outcomes(rng, [chance + 0.2 for chance in chances]))
    assert wins / 300 >= 0.75


@pytest.mark.parametrize(("scenarios", "repeats"), [(5, 1), (30, 5)])
def test_the_interval_covers_the_true_gain(scenarios, repeats):
    rng, covered = random.Random(3), 0
    for _ in range(200):
        found = statistics.gain(outcomes(rng, [0.6] * scenarios, repeats), outcomes(rng, [0.8] * scenarios, repeats))
        covered += found["low"] <= 0.2 <= found["high"]
    assert covered / 200 >= 0.93


def test_p_is_mcnemars_exact_test_whatever_the_ties():
    found = statistics.gain([0] * 9 + [1] * 2 + [1] * 40, [1] * 9 + [0] * 2 + [1] * 40)
    assert found["p"] == pytest.approx(2 * sum(comb(11, n) for n in range(3)) / 2**11)


def test_like_results_never_give_an_interval_of_no_width():
    found = statistics.gain([0] * 5, [1] * 5)
    assert found["low"] < 0.5
    assert statistics.verdict(found) == "inconclusive"


def test_rates_and_kappa_match_their_textbook_values():
    assert statistics.rate([1] * 8 + [0] * 2) == pytest.approx({"value": 0.8, "low": 0.4439, "high": 0.9748}, abs=1e-4)
    table = [(True, True)] * 20 + [(True, False)] * 5 + [(False, True)] * 10 + [(False, False)] * 15
    assert statistics.kappa(table) == pytest.approx(0.4)
