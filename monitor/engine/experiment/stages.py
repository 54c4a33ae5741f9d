"""When an experiment begins, and its stages: the spans of time that have one split."""

from bisect import insort
from typing import Any

import msgspec
import numpy as np

from monitor.engine.experiment.evidence import MOST_STAGES
from monitor.engine.experiment.lane import TICK
from monitor.experiments.shares import WINDOWS, first_change
from monitor.summary.arrays import Ints, firsts
from monitor.summary.rows import Rows
from monitor.times import FOREVER, NEVER

#: The rest are kept for splits that are announced.
_MOST_FOUND = MOST_STAGES // 2


class Course(msgspec.Struct):
    #: Predictions from this time on count.
    start: int
    #: The time of the first that did, once two arms have had traffic.
    begun: int = NEVER
    #: Until then: the one arm that has had traffic, and whether that has gone on for long.
    lone: int = -1
    skipping: bool = False
    #: Each later stage's start and number, in order of time.
    edges: list[tuple[int, int]] = []
    found: int = 0
    #: The start of the stage whose shares are being watched; its rows by arm, and its anchors.
    watched: int = NEVER
    counts: Any = None


class Stages:
    """Rows have `tick`, `time` and `arm`, and come in the order of their ticks."""

    def __init__(self, arms: int, start: int, saved: Any = None) -> None:
        self._arms = arms
        self.course = msgspec.convert(saved, Course) if saved else Course(start)

    def __len__(self) -> int:
        return len(self.course.edges) + 1

    def of(self, times: Ints) -> Ints:
        if not self.course.edges:
            return np.zeros(len(times), np.int64)
        starts, numbers = np.array([(NEVER, 0), *self.course.edges]).T
        return np.asarray(numbers[starts.searchsorted(times, "right") - 1])

    def open(self, time: int) -> None:
        insort(self.course.edges, (time, len(self)))

    def begin(self, rows: Rows, plausible: float) -> int | None:
        """The tick at which a second arm has traffic, if it has.

        What one arm had alone before that, beyond `plausible` rows, says nothing of a difference
        and would look like a broken split. Give the same rows again until `skipping` is set.
        """
        course = self.course
        if not len(rows):
            return None
        if course.lone < 0:
            course.lone = int(rows["arm"][0])
        others = np.flatnonzero(rows["arm"] != course.lone)
        tick = int(rows["tick"][others[0]]) if len(others) else FOREVER
        alone = rows["tick"][rows["tick"] < tick]
        if len(alone) > plausible:
            # Events without times may come an arm to a message, on either side of a tick.
            apart = len(others) > 0 and tick - alone[0] > 5 * TICK
            course.skipping |= bool(apart or alone[0] < alone[-1])
        if not len(others):
            return None
        first = rows["tick"] <= tick
        if course.skipping:
            first &= rows["arm"] != course.lone
        course.start = course.begun = int(rows["time"][first].min())
        return tick

    def watch(self, rows: Rows, until: int) -> None:
        """Start a stage wherever the shares clearly change."""
        course = self.course
        while course.found < _MOST_FOUND and len(self) < MOST_STAGES:
            end = min(
                (start for start, _ in course.edges if start > course.watched), default=FOREVER
            )
            inside = np.flatnonzero((rows["time"] >= course.watched) & (rows["tick"] < end))
            change = self._change(rows["tick"][inside], rows["arm"][inside])
            if change is not None:
                course.found += 1
                end = max(change - TICK, course.watched) + 1
                self.open(end)
            elif end > until:
                return
            course.watched, course.counts = end, None

    def _change(self, ticks: Ints, arms: Ints) -> int | None:
        if not len(ticks):
            return None
        counts = self.course.counts
        if counts is None:
            counts = np.zeros((len(WINDOWS) + 1, self._arms), np.int64)
        new = firsts(ticks)
        place = np.cumsum(new)
        size = (place[-1] + 1) * self._arms
        each = np.bincount(place * self._arms + arms, minlength=size).reshape(-1, self._arms)
        through = counts[0] + np.cumsum(each, axis=0)
        change, anchors = first_change(through, counts[1:], self.course.found)
        self.course.counts = np.concatenate([through[-1:], anchors])
        return None if change is None else int(ticks[new][change - 1])
