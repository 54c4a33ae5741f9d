"""Changes that come back every week, as the traffic of the weeks before shows them."""

from typing import NamedTuple

import numpy as np

from monitor.drift import rule
from monitor.drift.counts import Counts
from monitor.drift.profile import Profile
from monitor.drift.rule import Side, Tests
from monitor.summary.arrays import Floats, Ints, Mask, ratio
from monitor.times import DAY, HOUR

WEEK = 7 * DAY
#: Saturday and Sunday in any time zone: when that first begins after the epoch, and its length.
_WEEKEND, _WEEKEND_LENGTH = 2 * DAY - 14 * HOUR, 2 * DAY + 26 * HOUR
#: A change that is known to be there now needs less proof of having been there before.
_LENIENT = 1e-3


class Weeks(NamedTuple):
    """The periods that had rows, over two weeks and the longest pool."""

    per_day: int
    ages: Ints
    #: By period, as `Profile.binned` has them.
    binned: Floats
    #: By pool: its noise by column, and its weight.
    noise: Floats
    weight: Floats

    def side(self, newest: Ints, lengths: Ints) -> Side:
        """Spans of ages. Each pool bounds their noise: by its own, or more if they are smaller."""
        inside = (self.ages >= newest[:, None]) & (self.ages < (newest + lengths)[:, None])
        sums = np.tensordot(inside, self.binned, 1)
        smaller = np.maximum(ratio(self.weight[:, None, None], sums[..., -1]), 1)
        return Side.of(sums, (self.noise[:, None] * smaller).min(0))

    def cover(self, lengths: Ints) -> Mask:
        """Whether they reach back so far, as a mask for tests by span, column and check."""
        return np.asarray(lengths <= self.ages[0] + 1)[:, None, None]


def recurring(
    profile: Profile,
    weeks: Weeks,
    sizes: Ints,
    counts: Counts,
    current: Side,
    expected: Side,
    alpha: float,
    floor: float,
) -> Mask:
    """By pool, column and check: changes that were there a week ago, and have been gone since."""
    day, week, scores = weeks.per_day, 7 * weeks.per_day, profile.scores
    then = weeks.side(np.full(len(sizes), week), sizes)
    alike = ~rule.compare(current, then, scores).failed(alpha, floor / 2)
    alike[sizes >= week] = True  # They overlap with their week before.
    alike &= np.isfinite(then.noise)[..., None]

    # The days on either side of a week ago; the week as a whole; and each day of it.
    starts = np.arange(week - day + 1)
    newest = np.array([week - day, week, 0, *starts])
    lengths = np.array([day, day, week, *np.full(len(starts), day)])
    # A daily cycle passes for noise between neighbouring periods, but adds none to whole days.
    by_day = weeks._replace(noise=counts.noise(profile.kinship))
    days, usual = by_day.side(newest, lengths), _usual(profile)
    apart = rule.compare(days, usual, scores)
    was_there = apart.failed(_LENIENT, floor / 2)[:2].any(0)
    was_there = was_there | rule.compare(then, expected, scores).failed(_LENIENT, floor / 2)
    at_most = _at_most(days, apart, floor)[2:]

    # A cycle repeats as a whole. So neither the change nor its absence may be new since the
    # week before that, where it was seen.
    earlier = by_day.side(newest[2:] + week, lengths[2:])
    least = rule.compare(earlier, usual, scores).sizes() - _doubt(earlier)
    at_most[(least >= floor) & weeks.cover(newest[2:] + week + lengths[2:])] = np.inf
    first = weeks.side(np.full(len(sizes), 2 * week), sizes)
    size = rule.compare(current, expected, scores).sizes()
    new = _at_most(first, rule.compare(first, expected, scores), floor) < size
    new &= weeks.cover(2 * week + sizes)
    return np.asarray(alike & was_there & (np.fmin.reduce(at_most) < size) & ~new)


def before_weekend(profile: Profile, weeks: Weeks, end: int) -> Tests | None:
    """The last whole day before the latest weekend against the reference, if it was seen."""
    newest = np.array([-(-((end - 1 - _WEEKEND) % WEEK + 1) * weeks.per_day // DAY)])
    if not weeks.cover(newest + weeks.per_day).all():
        return None
    day = weeks.side(newest, np.array([weeks.per_day]))
    return rule.compare(day, _usual(profile), profile.scores)


def near_weekend(end: int, lengths: Ints) -> Mask:
    """Whether spans of time that end here reach into a weekend."""
    return np.asarray((end - 1 - _WEEKEND) % WEEK < _WEEKEND_LENGTH + lengths - 1)


def _usual(profile: Profile) -> Side:
    return profile.expected(Counts(profile.totals[-1:]), by_hour=False).side


def _at_most(side: Side, tests: Tests, floor: float) -> Floats:
    """By check, a bound on the effects that are below the floor. The others have none."""
    effects = tests.sizes()
    return np.where(effects < floor, effects + _doubt(side), np.inf)


def _doubt(side: Side) -> Floats:
    """By check, how far chance may take an effect. Rows without a value cannot show one."""
    given = 1 - side.faults[..., 0]
    valid = given - side.faults[..., 1]
    telling = np.stack([valid, np.ones_like(valid), given, valid], -1)
    return np.asarray(4 * np.sqrt(ratio(side.noise[..., None], telling)))
