"""Totals: sparse cells that add, in any order and any grouping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from monitor.summary.arrays import Array, Floats, Ints, Mask, firsts

_MAGNITUDE = np.int64(2**63 - 1)
# What is left of a row that was added and then withdrawn is rounding, not data.
_RESIDUE = 1e-11


class Cells(NamedTuple):
    """What rows add to one table: `row[i]` adds `amount[i]` to `key[i]`, at `value[i]`.

    A scalar `key` or `amount` holds for every entry. Without `row`, entry i is row i's.
    Amounts are those of a row of weight 1.
    """

    key: Ints | int
    amount: Floats | float = 1.0
    value: Floats | None = None
    row: Ints | None = None


@dataclass(frozen=True, slots=True)
class Table:
    """Amounts by (group, key, bin), sorted in that order.

    `key` says what is counted, and `bin` where on a scale it lies. A metric is given a table
    of one group, whose `amount` may have leading axes: resamples, segments or nudged totals.
    """

    group: Ints
    key: Ints
    bin: Ints
    amount: Floats
    #: How many low bits of each value the bins have dropped.
    shift: int = 0

    @staticmethod
    def empty() -> "Table":
        none = np.zeros(0, np.int64)
        return Table(none, none, none, np.zeros(0))

    def __len__(self) -> int:
        return len(self.key)

    def take(self, which: Array | slice) -> "Table":
        amount = self.amount[which] if self.amount.ndim == 1 else self.amount[..., which]
        return Table(self.group[which], self.key[which], self.bin[which], amount, self.shift)

    def only(self, key: int) -> "Table":
        """The cells of one key, in the order of their bins."""
        return self.take(slice(*self.key.searchsorted((key, key + 1)).tolist()))

    def dense(self, size: int) -> Floats:
        """The totals of keys 0 to `size - 1`, over all bins, along the last axis."""
        totals = np.zeros((*self.amount.shape[:-1], size))
        inside = slice(*self.key.searchsorted((0, size)).tolist())
        key, amount = self.key[inside], self.amount[..., inside]
        if np.count_nonzero(key[1:] == key[:-1]):
            starts = np.flatnonzero(firsts(key))
            key, amount = key[starts], np.add.reduceat(amount, starts, axis=-1)
        totals[..., key] = amount
        return totals

    def parts(self, size: int) -> Floats:
        """`dense`, with the keys along the first axis, to unpack: `n, total = table.parts(2)`."""
        return np.moveaxis(self.dense(size), -1, 0)

    def values(self) -> Floats:
        """The middle of each cell's bin."""
        middle = (self.bin << self.shift) + ((1 << self.shift) >> 1)
        values = (middle ^ ((middle >> 63) & _MAGNITUDE)).view(np.float64)
        return np.where(self.bin == 0, 0.0, values)

    def scaled(self, factor: float) -> "Table":
        return replace(self, amount=self.amount * factor)

    def cut(self, count: int, span: int = 1) -> list["Table"]:
        """`count` tables of `span` groups each, which each numbers from 0."""
        edges = self.group.searchsorted(np.arange(count + 1) * span).tolist()
        renumbered = replace(self, group=self.group % span)
        # Copies, since a view would keep all the other tables' cells in memory.
        return [renumbered.take(np.arange(*ends)) for ends in pairwise(edges)]

    def apart(self, groups: int) -> Iterator["Table"]:
        """As `spread`, but a block for each group, with only its own cells."""
        return (replace(own, amount=own.amount[None]) for own in self.cut(groups))

    def spread(self, groups: int, cells: int = 2**22) -> Iterator["Table"]:
        """Groups 0 to `groups - 1` along a leading axis, in blocks of at most about `cells`."""
        (key, bins), column = positions([self.key, self.bin])
        step = max(1, cells // max(len(key), 1))
        for start in range(0, groups, step):
            stop = min(start + step, groups)
            part = slice(*np.searchsorted(self.group, (start, stop)))
            amount = np.zeros((stop - start, len(key)))
            amount[self.group[part] - start, column[part]] = self.amount[part]
            yield Table(np.zeros_like(key), key, bins, amount, self.shift)


def ordinals(values: Floats) -> Ints:
    """Integers that sort as the floats do. Dropping their low bits gives a log-scaled bin."""
    bits = (values + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.
    return bits ^ ((bits >> 63) & _MAGNITUDE)


class _Grid:
    """Rows of integers as points of a grid, numbered in the order in which they sort."""

    def __init__(self, columns: Sequence[Ints]) -> None:
        self._columns = columns
        # On short columns, `argmin` takes a fifth of the time of `min`.
        self._lows = [column.item(column.argmin()) for column in columns]
        highs = (column.item(column.argmax()) for column in columns)
        self._spans = [high - low + 1 for low, high in zip(self._lows, highs, strict=True)]
        self.size = prod(self._spans)
        #: Whether a pass over all the points is quicker than a sort of the rows.
        self.dense = self.size <= 8 * len(columns[0]) + 1024

    def numbers(self) -> Ints:
        numbers = None
        for column, low, span in zip(self._columns, self._lows, self._spans, strict=True):
            if span > 1 and numbers is None:
                numbers = np.subtract(column, low, dtype=np.int64)
            elif span > 1 and numbers is not None:
                numbers *= span
                numbers -= low
                numbers += column
        return np.zeros(len(self._columns[0]), np.int64) if numbers is None else numbers

    def rows(self, numbers: Ints) -> list[Ints]:
        """The inverse of `numbers`."""
        columns, stride = [], self.size
        for low, span in zip(self._lows, self._spans, strict=True):
            stride //= span
            digit = numbers // stride
            columns.append(digit + low)
            if span > 1 and stride > 1:
                numbers = numbers - digit * stride
            elif span > 1:
                numbers = 0 * numbers
        return columns

    def order(self) -> tuple[Ints, Mask]:
        """The order of the rows, and which of them then differ from the one before."""
        count = len(self._columns[0])
        if self.size << (bits := count.bit_length()) < 2**63:
            # With each row's place in its low bits, a plain sort does, in a third of the time.
            numbers = self.numbers()
            numbers <<= bits
            numbers |= np.arange(count)
            numbers.sort()
            return numbers & ((1 << bits) - 1), firsts(numbers >> bits)
        if self.size < 2**63:
            order = (numbers := self.numbers()).argsort()
            return order, firsts(numbers[order])
        varying = [each for each in zip(self._columns, self._spans, strict=True) if each[1] > 1]
        order = varying[-1][0].argsort()
        for column, span in varying[-2::-1]:
            # NumPy sorts 16-bit integers by radix.
            narrow = (column - column.min()).astype(np.uint16) if span <= 2**16 else column
            order = order[narrow[order].argsort(kind="stable")]
        return order, firsts(*(column[order] for column, _ in varying))


def positions(columns: Sequence[Ints]) -> tuple[list[Ints], Ints]:
    """The sorted distinct rows of the columns, and each row's position among them."""
    if not len(columns[0]):
        return list(columns), np.zeros(0, np.int64)
    grid = _Grid(columns)
    if grid.dense:
        numbers, rank = grid.numbers(), np.zeros(grid.size, np.int64)
        rank[numbers] = 1
        used = (rank > 0).nonzero()[0]
        rank[used] = np.arange(len(used))
        return grid.rows(used), rank[numbers]
    order, new = grid.order()
    position = np.empty(len(order), np.int64)
    position[order] = new.cumsum() - 1
    example = order[new.nonzero()[0]]
    return [column[example] for column in columns], position


def few_positions(column: Ints) -> tuple[Ints, Ints]:
    """`positions` for a column with few distinct values, however far apart, such as hashes."""
    low, high = int(column.min()), int(column.max())
    if low == high:
        return column[:1], np.zeros(len(column), np.int64)
    # Their top bits nearly always tell them apart, and need no sorting.
    dropped = max((high - low).bit_length() - len(column).bit_length(), 0)
    _, place = positions([column >> dropped])
    values = np.empty(place.max() + 1, np.int64)
    values[place] = column
    if dropped and (values[place] != column).any():
        (values,), place = positions([column])
    return values, place


def gather(cells: Table) -> Table:
    """Sort loose cells, add those that coincide, and drop those that come to nothing."""
    if not len(cells):
        return cells
    columns = cells.group, cells.key, cells.bin
    grid, amount = _Grid(columns), cells.amount
    if grid.dense:
        place = grid.numbers()
    else:
        order, new = grid.order()
        place, amount = new.cumsum(), amount[order]
    total: Array = np.bincount(place, amount)
    if amount[amount.argmin()] < 0:
        total[np.abs(total) <= np.bincount(place, np.abs(amount)) * _RESIDUE] = 0
    kept = (np.abs(total) > 0).nonzero()[0]
    if grid.dense:
        group, key, bins = grid.rows(kept)
    else:
        example = order[new.nonzero()[0][kept - 1]]
        group, key, bins = (column[example] for column in columns)
    return Table(group, key, bins, total[kept], cells.shift)


def counted(parts: Sequence[Table], ordered: bool) -> Table | None:
    """The sum of large exact tables of one group that count whole rows; None for any others.

    Sorting bins alone is several times faster than finding the order of the cells. `ordered`
    says that each part is sorted by key.
    """
    cells = sum(map(len, parts))
    if cells < 2048 or any(part.shift or part.group.any() for part in parts):
        return None
    if sum(np.abs(part.amount).sum() for part in parts) > 4 * cells:
        return None
    bins: dict[int, list[Ints]] = {}
    for part in filter(len, parts):
        key, bin_ = part.key, part.bin
        if not ordered:
            if key.min() < 0 or key.max() >= 2**16 or (part.amount != 1).any():
                return None
            order = np.argsort(key.astype(np.uint16), kind="stable")
            key, bin_ = key[order], bin_[order]
        elif (part.amount != 1).any():
            times = part.amount.astype(np.int64)
            if times.min() < 1 or (times != part.amount).any():
                return None
            key, bin_ = np.repeat(key, times), np.repeat(bin_, times)
        starts = np.flatnonzero(firsts(key))
        for start, run in zip(starts, np.split(bin_, starts[1:]), strict=True):
            bins.setdefault(int(key[start]), []).append(run)
    keys = sorted(bins)
    sizes = [sum(map(len, bins[each])) for each in keys]
    bin_ = np.concatenate([run for each in keys for run in bins[each]])
    for run in np.split(bin_, np.cumsum(sizes)[:-1]):
        run.sort()
    key = np.repeat(keys, sizes)
    new = firsts(key, bin_)
    if new.all():
        return Table(np.zeros(len(key), np.int64), key, bin_, np.ones(len(key)))
    starts = np.flatnonzero(new)
    amount = np.diff(starts, append=len(key)).astype(np.float64)
    return Table(np.zeros(len(starts), np.int64), key[starts], bin_[starts], amount)


def chain(parts: Sequence[Table]) -> Table:
    """The parts' cells, loose, in bins as coarse as the coarsest part's."""
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Table.empty()
    shift = max(part.shift for part in parts)
    return Table(
        np.concatenate([part.group for part in parts]),
        np.concatenate([part.key for part in parts]),
        np.concatenate([p.bin >> (shift - p.shift) if p.shift < shift else p.bin for p in parts]),
        np.concatenate([part.amount for part in parts]),
        shift,
    )
