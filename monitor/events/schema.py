"""Raw events to checked rows, for one model. A bad event is rejected alone.

Predictions have `id`, `time`, `variant`, `unit` (0 if absent), `weight`, `latency`, `censored`,
the task's fields, `segment:NAME` and `value:NAME`. Outcomes have `id`, `unit`, `event_id`,
`time`, `timed` (1 if the event gave its own time), `label` and `value:NAME`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from monitor.config.model import ModelConfig, listed
from monitor.events.batch import Batch, EventKind, Fault, RawEvents, Reason, Rejection
from monitor.events.paths import Wanted, features_path, paths_of
from monitor.events.timestamps import timestamps
from monitor.metrics import fields
from monitor.metrics.binary import class_of
from monitor.metrics.contract import Task
from monitor.metrics.fields import Reader, hash_of
from monitor.summary.arrays import Array, Ints, Mask
from monitor.summary.rows import Rows, present
from monitor.times import MINUTE, NEVER, iso

DEFAULT_VARIANT = "default"
#: How far a sender's clock may run ahead of ours.
SKEW = 5 * MINUTE
LONGEST_DEAD_LETTER = 4096


class Arrival(NamedTuple):
    """How some messages came."""

    #: For each message, the time of events that give none.
    stamps: Ints
    #: The wall clock, which tells what is from the future.
    wall: int
    #: Whether other models read the same messages, so that their events are passed over.
    shared: bool = False


def segment_column(name: str) -> str:
    return f"segment:{name}"


def value_column(name: str) -> str:
    return f"value:{name}"


def units_of(predictions: Rows) -> Ints:
    """Each prediction's `unit`, or its `id` where it has none."""
    unit = predictions["unit"]
    return np.where(unit == 0, predictions["id"], unit)


class Schema:
    def __init__(self, config: ModelConfig, task: Task[Any]) -> None:
        self._config, self._task = config, task
        self._values = [value_column(name) for name in config.values]
        either: dict[str, tuple[str, Reader]] = {
            "id": ("id", fields.identifiers),
            "time": ("time", timestamps),
            "unit": ("unit", fields.identifiers),
            "label": ("label", task.fields["label"].read),
            **{value_column(name): (name, fields.optional_numbers) for name in config.values},
        }
        predictions: dict[str, tuple[str, Reader]] = {
            "variant": ("variant", fields.names),
            "weight": ("weight", partial(fields.numbers, low=1e-9, high=1e12)),
            "latency": ("latency", partial(fields.optional_numbers, low=0, high=1e9)),
            **{name: (name, field.read) for name, field in task.fields.items()},
            **{segment_column(name): (name, fields.names) for name in config.segments},
        }
        #: For each column, the field that it is read from, and how.
        self._readers = {
            "predictions": {**predictions, **either},
            "outcomes": {**either, "event_id": ("event_id", fields.identifiers)},
        }
        self._absent = {
            column: read([None]).column
            for readers in self._readers.values()
            for column, (_, read) in readers.items()
        }

    def wanted(
        self, kind: EventKind, features: Sequence[str] = (), discover: bool = False
    ) -> Wanted:
        config = self._config
        loose = list(config.values)
        if kind == "predictions":
            loose += [*config.segments, *config.outcomes.censored]
        names = ["model", *(name for name, _ in self._readers[kind].values())]
        values = {**paths_of(config, names, nested=False), **paths_of(config, loose, nested=True)}
        if kind == "outcomes":
            return Wanted(values)
        inside = features_path(config) if discover else None
        return Wanted(values, paths_of(config, features, nested=True), inside)

    def empty(self, kind: EventKind) -> Rows:
        none = np.zeros(0, np.int64)
        raw = RawEvents(none, none, {}, {}, {}, lambda _: b"")
        return self.check(kind, raw, Arrival(none, 0)).rows

    def check(
        self,
        kind: EventKind,
        raw: RawEvents,
        arrival: Arrival,
        oldest: int = NEVER,
        extra: Sequence[Rows] = (),
    ) -> Batch:
        """Predictions made at or before `oldest` are refused. `extra` adds columns."""
        faults = dict(raw.faults)

        def refuse(mask: Mask, reason: Reason, why: Callable[[int], str]) -> None:
            for i in np.flatnonzero(mask).tolist():
                if i not in faults:
                    faults[i] = Fault(reason, why(i))

        columns: dict[str, Array] = {}
        names = {hash_of(DEFAULT_VARIANT): DEFAULT_VARIANT}
        for column, (name, read) in self._readers[kind].items():
            if name not in raw.values:
                columns[column] = self._absent[column].repeat(len(raw), 0)
                continue
            reading = raw.values[name](read)
            columns[column] = reading.column
            names.update(reading.names)
            for i, problem in reading.problems.items():
                faults.setdefault(i, Fault("invalid", f"`{name}` {problem}"))
        for part in extra:
            columns.update(part.columns)
            names.update(part.names)

        timed = columns["time"] != NEVER
        time = columns["time"] = np.where(timed, columns["time"], arrival.stamps[raw.message])
        nameless = columns["id"] == 0
        if kind == "predictions":
            columns["variant"] = np.where(
                columns["variant"] == 0, hash_of(DEFAULT_VARIANT), columns["variant"]
            )
            columns["weight"] = np.where(np.isnan(columns["weight"]), 1.0, columns["weight"])
            columns["censored"] = self._censored(raw)
            refuse(nameless, "invalid", lambda _: "it has no `id`")
            for i, problem in self._task.check(Rows(columns, names)).items():
                faults.setdefault(i, Fault("invalid", problem))
        else:
            columns["timed"] = timed.astype(np.int64)
            valued = np.zeros(len(raw), bool)
            for column in self._values:
                valued |= present(columns[column])
            lost = nameless & ~(valued & (columns["unit"] != 0))
            refuse(lost, "invalid", lambda _: "it needs an `id`, or a `unit` and one of `values`")
            bare = ~(valued | present(columns["label"]))
            refuse(bare, "invalid", lambda _: "it has no `label` and none of `values`")
        refuse(time > arrival.wall + SKEW, "future", lambda i: f"{iso(time[i])} is in the future")
        if kind == "predictions":
            refuse(time <= oldest, "too_old", lambda i: f"ids of {iso(time[i])} are forgotten")

        kept = np.ones(len(raw), bool)
        kept[list(faults)] = False
        rows = Rows(columns, names).take(kept)
        return Batch(kind, rows, raw.message[kept], _rejections(raw, faults))

    def _censored(self, raw: RawEvents) -> Ints:
        censored = np.zeros(len(raw), np.int64)
        for name, marks in self._config.outcomes.censored.items():
            if name in raw.values:
                match = partial(_is_among, set(map(class_of, listed(marks))))
                censored |= raw.values[name](partial(fields.coded, code=match, absent=0)).column
        return censored


def _is_among(marks: set[str | None], value: object) -> int:
    return int(class_of(value) in marks)


def _rejections(raw: RawEvents, faults: Mapping[int, Fault]) -> list[Rejection]:
    return [
        Rejection(int(raw.message[i]), int(raw.place[i]), fault, raw.text(i)[:LONGEST_DEAD_LETTER])
        for i, fault in sorted(faults.items())
    ]
