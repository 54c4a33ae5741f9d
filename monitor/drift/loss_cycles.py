"""Whether a loss is only as high as it was at this time of the day, or of the week."""

from collections.abc import Mapping, Sequence

import numpy as np

from monitor.summary.arrays import Floats, ratio

_DAY, _WEEK = 24, 168
HOURS_KEPT = _WEEK * 3 // 2
#: The latest hours that are held against those a cycle earlier.
_SPANS = np.array([1, 3, 12])
#: Eighths of a cycle differ by this χ² about once in 10,000 times.
_PARTS, _CLEAR = 8, 30
_DEVIATIONS = 3.5


def usual(hours: Mapping[int, Sequence[float]], scale: float, tolerance: float) -> bool:
    """`hours` has each one's number of blocks and the total of their losses.

    `scale` is the deviation of a block, and `tolerance` a share of the loss.
    """
    by_age, latest = np.zeros((HOURS_KEPT, 2)), max(hours, default=0)
    for hour, totals in hours.items():
        by_age[latest - hour] = totals
    through = np.vstack([np.zeros(2), by_age.cumsum(0)])
    return any(
        _swung(by_age[lag // 2 : lag * 3 // 2], scale) and _alike(through, lag, scale, tolerance)
        for lag in (_DAY, _WEEK)
    )


def _swung(cycle: Floats, scale: float) -> bool:
    blocks, total = cycle.reshape(_PARTS, -1, 2).sum(1).T
    apart = ratio(total, blocks) - ratio(total.sum(), blocks.sum())
    return bool(np.nansum(blocks * apart**2) > _CLEAR * scale**2)


def _alike(through: Floats, lag: int, scale: float, tolerance: float) -> bool:
    blocks, total = through[_SPANS].T
    # The latest hour is not yet whole, so it lies between two earlier ones.
    starts = np.array([[lag], [lag + 1]])
    before, earlier = np.moveaxis(through[starts + _SPANS] - through[starts], -1, 0)
    then = ratio(earlier, before)
    noise = scale * np.sqrt(ratio(1, blocks) + ratio(1, before))
    limit = np.fmax.reduce(then + np.maximum(tolerance * then, _DEVIATIONS * noise))
    return bool(np.isfinite(limit).any() and not (total / blocks > limit).any())
