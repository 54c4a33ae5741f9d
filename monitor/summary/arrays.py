"""Array types, and the few operations on sorted runs that NumPy lacks."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def firsts(*columns: Array) -> Mask:
    """True where a row differs from the one before it, in any of the columns."""
    new = np.zeros(len(columns[0]), bool)
    new[:1] = True
    for column in columns:
        new[1:] |= column[1:] != column[:-1]
    return new


def distinct(values: Array) -> Array:
    """The sorted distinct values. Several times faster than `np.unique` on integers."""
    ordered = np.sort(values)
    return ordered[firsts(ordered)]


def ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Expand ranges: for each member of each, the range's number and the member."""
    if not len(counts) or counts.max() <= 1:
        owner = np.flatnonzero(counts)
        return owner, starts[owner]
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - (np.cumsum(counts) - counts))[owner]


def ratio(top: Any, bottom: Any) -> Floats:
    """`top / bottom`, undefined (NaN) where there is nothing to divide by."""
    return np.asarray(top / np.where(np.greater(bottom, 0), bottom, np.nan))


def defined(value: Any) -> float | None:
    """A number as results give it: None in place of NaN or an infinity."""
    return float(value) if math.isfinite(value) else None
