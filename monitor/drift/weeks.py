"""Changes that come back every week, as the traffic of the weeks before shows them."""

from typing import NamedTuple

import numpy as np

from monitor.drift import rule
from monitor.drift.counts import Counts
from monitor.drift.profile import Profile
from monitor.drift.rule import Side
from monitor.summary.arrays import Floats, Ints, Mask, ratio
from monitor.times import DAY, HOUR

WEEK = 7 * DAY
#: Saturday and Sunday in any time zone: when that first begins after the epoch, and its length.
_WEEKEND, _WEEKEND_LENGTH = 2 * DAY - 14 * HOUR, 2 * DAY + 26 * HOUR
#: A change that is known to be there now needs less proof of having been there before.
_LENIENT = 1e-3


class Weeks(NamedTuple):
    """The periods that had rows, over a week and the longest pool."""

    per_day: int
    ages: Ints
    #: By period, as `Profile.binned` has them.
    binned: Floats

    def side(self, newest: Ints, lengths: Ints, noise: Floats, weight: Floats) -> Side:
        """Spans of ages. They have the `noise` of a pool of this `weight`, or more if smaller."""
        inside = (self.ages >= newest[:, None]) & (self.ages < (newest + lengths)[:, None])
        sums = np.tensordot(inside, self.binned, 1)
        return Side.of(sums, noise * np.maximum(ratio(weight[..., None], sums[..., -1]), 1))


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
    then = weeks.side(np.full(len(sizes), week), sizes, current.noise, counts.weight)
    alike = ~rule.compare(current, then, scores).failed(alpha, floor / 2)
    alike[sizes >= week] = True  # They overlap with their week before.
    alike &= np.isfinite(then.noise)[..., None]

    # The days on either side of a week ago; the week as a whole; and each day of it.
    starts = np.arange(week - day + 1)
    newest = np.array([week - day, week, 0, *starts])
    lengths = np.array([day, day, week, *np.full(len(starts), day)])
    longest = Counts(counts.flat[-1])
    days = weeks.side(newest, lengths, longest.noise(profile.kinship), longest.weight)
    usual = profile.expected(Counts(profile.totals[-1:]), by_hour=False).side
    apart = rule.compare(days, usual, scores)
    was_there = apart.failed(_LENIENT, floor / 2)[:2].any(0)
    was_there = was_there | rule.compare(then, expected, scores).failed(_LENIENT, floor / 2)
    effects = apart.sizes()[2:]
    at_most = np.where(effects < floor, effects + 4 * np.sqrt(days.noise[2:, :, None]), np.inf)
    gone = np.fmin.reduce(at_most) < rule.compare(current, expected, scores).sizes()
    return np.asarray(alike & was_there & gone)


def near_weekend(end: int, lengths: Ints) -> Mask:
    """Whether spans of time that end here reach into a weekend."""
    return np.asarray((end - 1 - _WEEKEND) % WEEK < _WEEKEND_LENGTH + lengths - 1)
