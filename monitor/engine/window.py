"""The totals of one window, in buckets of time."""

from itertools import count

from monitor.metrics.contract import Measure, Totals

_MOST_PARTS = 64
_MOST_CELLS = 2**18
_versions = count(1)


class Window:
    """Parts are added up only when they are read, or when too many have gathered."""

    def __init__(self, measure: Measure, era: int, loose: bool) -> None:
        """`loose` says that parts come with their cells out of order, or lack some tables."""
        self._measure, self._loose = measure, loose
        #: Rows counted in an earlier era were never in this window, so cannot be withdrawn.
        self.era = era
        self._buckets: dict[int, list[Totals]] = {}
        self._stamps: dict[int, int] = {}
        #: The cells that have come since parts were last added up here.
        self._cells = 0
        #: Buckets that differ from what is stored.
        self.changed: set[int] = set()
        #: Differs whenever the totals do.
        self.version = 0
        self._older: tuple[object, Totals] = None, {}
        self._total: tuple[int, Totals] = -1, {}

    def add(self, bucket: int, totals: Totals) -> None:
        parts = self._buckets.setdefault(bucket, [])
        parts.append(totals)
        self._touch(bucket)
        self._cells += sum(map(len, totals.values()))
        if len(parts) > _MOST_PARTS or (len(parts) > 1 and self._cells > _MOST_CELLS):
            parts[:], self._cells = [self._measure.add(parts)], 0

    def slide(self, first: int) -> None:
        for bucket in [bucket for bucket in self._buckets if bucket < first]:
            self._touch(bucket)
            del self._buckets[bucket], self._stamps[bucket]

    def bucket(self, bucket: int) -> Totals | None:
        parts = self._buckets.get(bucket)
        if parts is None:
            return None
        if len(parts) > 1 or (self._loose and bucket in self.changed):
            parts[:] = [self._measure.add(parts)]
        return parts[0]

    def total(self) -> Totals:
        if self._total[0] != self.version:
            order = sorted(self._buckets)
            older, newest = order[:-1], order[-1:]
            stamps = [self._stamps[bucket] for bucket in older]
            if self._older[0] != stamps:
                self._older = stamps, self._sum(older)
            total = self._sum(newest)
            total = self._measure.add([self._older[1], total]) if older else total
            self._total = self.version, total
        return self._total[1]

    def _sum(self, buckets: list[int]) -> Totals:
        parts = [totals for bucket in buckets if (totals := self.bucket(bucket))]
        return parts[0] if len(parts) == 1 else self._measure.add(parts)

    def _touch(self, bucket: int) -> None:
        self.changed.add(bucket)
        self.version = self._stamps[bucket] = next(_versions)
