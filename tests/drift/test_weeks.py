"""Periods are of six hours, from a Tuesday."""

import numpy as np
import pytest

from benchmarks.drift_scenes import PROVISIONAL, START, World, judged, level
from monitor.drift.weeks import near_weekend
from monitor.times import DAY, HOUR, Duration

PERIOD = 6 * HOUR
WEEK = 28


def history(world, shifts):
    periods = (world.rows(2000, START + i * PERIOD, PERIOD, shift=s) for i, s in enumerate(shifts))
    return list(judged(world.reference(20_000), periods, world.timed, period=Duration(PERIOD)))


@pytest.mark.parametrize(
    "world",
    [{"timed": True}, {"timed": True, "days": 7, "cycle": 0.3}, {"cycle": 0.3, "shuffled": True}],
    ids=str,
)
def test_the_first_weekend_is_provisional_and_later_ones_are_quiet(world):
    found = history(World(0, 4, weekend=0.5, **world), [0] * 3 * WEEK)
    levels = [max(map(level, period.values())) for period in found]
    assert max(levels[12:WEEK]) == max(levels) == PROVISIONAL
    assert not any(levels[WEEK + 10 :])


@pytest.mark.parametrize("weekend", [0, 0.3])
@pytest.mark.parametrize("start", [WEEK + 9, WEEK + 17], ids=["Thursday", "Saturday"])
def test_a_shift_shows_at_once_and_never_becomes_a_cycle(weekend, start):
    found = history(World(1, 4, weekend=weekend, timed=True), [0] * start + [0.25] * 2 * WEEK)
    assert all(period["x0"].drifted and not period["x0"].provisional for period in found[start:])


def test_a_week_of_reference_tells_a_first_weekends_shift_from_its_cycle():
    found = history(World(2, 4, timed=True, days=7), [0] * 17 + [0.25])[-1]["x0"]
    assert found.drifted and not found.provisional


def test_a_weekend_lasts_from_its_start_in_the_east_to_its_end_in_the_west():
    ends = START + HOUR * np.arange(1, 169)
    hours = np.flatnonzero([near_weekend(end, np.array([HOUR]))[0] for end in ends])
    assert hours.tolist() == list(range(3 * 24 + 10, 6 * 24 + 12))
    assert near_weekend(START + 7 * DAY, np.array([12, 13]) * HOUR).tolist() == [False, True]
