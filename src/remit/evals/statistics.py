"""Paired statistics. The unit is always the scenario: its repeats are averaged first, and count once."""

from collections.abc import Sequence
from statistics import fmean
from typing import TypedDict

from scipy import stats

LEVEL = 0.05


class Interval(TypedDict):
    value: float
    low: float
    high: float


class Gain(Interval):
    scenarios: int
    better: int
    worse: int
    p: float


def rate(outcomes: Sequence[float]) -> Interval:
    """Clopper and Pearson's interval. Outcomes between 0 and 1 vary less than it assumes, so it errs wide."""
    passes, failures = sum(outcomes), sum(1 - each for each in outcomes)
    low = stats.beta.ppf(LEVEL / 2, passes, failures + 1) if passes else 0
    high = stats.beta.ppf(1 - LEVEL / 2, passes + 1, failures) if failures else 1
    return {"value": fmean(outcomes), "low": float(low), "high": float(high)}


def gain(baseline: Sequence[float], candidate: Sequence[float]) -> Gain:
    """Each is a pass rate for every scenario. With one repeat, `p` is that of McNemar's exact test."""
    changes = [after - before for before, after in zip(baseline, candidate, strict=True)]
    better, worse = sum(each > 0 for each in changes), sum(each < 0 for each in changes)
    p = min(1, 2 * stats.binom.cdf(min(better, worse), better + worse, 0.5))
    # One made-up win and one loss keep a few like results from giving an interval of no width.
    low, high = _t_interval([*changes, 1, -1])
    spread: Interval = {"value": fmean(changes), "low": max(low, -1), "high": min(high, 1)}
    return {**spread, "scenarios": len(changes), "better": better, "worse": worse, "p": float(p)}


def verdict(found: Gain, looks: int = 1) -> str:
    """The test and the interval must agree. `looks` is how many attempts share the chance of a false win."""
    if found["p"] < LEVEL / looks and found["better"] > found["worse"] and found["low"] > 0:
        return "better"
    if found["p"] < LEVEL and found["better"] < found["worse"] and found["high"] < 0:
        return "worse"
    return "inconclusive"


def difference(baseline: Sequence[float], candidate: Sequence[float]) -> Interval | None:
    changes = [after - before for before, after in zip(baseline, candidate, strict=True)]
    if len(changes) < 2:
        return None
    low, high = _t_interval(changes)
    return {"value": fmean(changes), "low": low, "high": high}


def kappa(pairs: Sequence[tuple[bool, bool]]) -> float:
    """Cohen's: 0 is the agreement of chance, and 1 is whole. The first of the pairs must not all be the same."""
    one, other = fmean(label for label, _ in pairs), fmean(said for _, said in pairs)
    chance = one * other + (1 - one) * (1 - other)
    return (fmean(label == said for label, said in pairs) - chance) / (1 - chance)


def _t_interval(values: Sequence[float]) -> tuple[float, float]:
    count, mean = len(values), fmean(values)
    error = (sum((each - mean) ** 2 for each in values) / (count - 1) / count) ** 0.5
    reach = float(stats.t.ppf(1 - LEVEL / 2, count - 1)) * error
    return mean - reach, mean + reach
