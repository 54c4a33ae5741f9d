"""The half of the engine that has the whole picture: the clock, the ledger and the watchers."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from monitor.engine import delays
from monitor.engine.clock import Clock, Flow, Marks
from monitor.engine.counting import PREDICTION_STATES
from monitor.engine.delta import Delta, Sighting
from monitor.engine.join import OUTCOME_STATES
from monitor.engine.ledger import Ledger
from monitor.engine.model import Model
from monitor.engine.orders import Orders
from monitor.engine.silence import Silence
from monitor.engine.snapshot import Snapshots
from monitor.engine.status import ClockStatus, ModelStatus
from monitor.engine.streams import UNCLAIMED, Needs, Streams
from monitor.engine.watcher import Watcher
from monitor.events.batch import REASONS
from monitor.summary.arrays import defined, ratio
from monitor.times import FOREVER, NEVER, SECOND

W = TypeVar("W", bound=Watcher)
_STATES = {"predictions": PREDICTION_STATES, "outcomes": OUTCOME_STATES}


class Keeper:
    def __init__(self, model: Model) -> None:
        self.model, config, section = model, model.config, model.section
        self.clock = Clock(int(config.lateness), section.get("clock"))
        outcomes = config.outcomes
        self.silence = Silence(int(outcomes.wait), outcomes.silence, section.get("silence"))
        self.ledger = Ledger(config, model.books, section)
        self._close: int = section.get("close", NEVER)
        defaults = [outcomes.missing, *(value.missing for value in config.values.values())]
        self._trusts_silence = any(default is not None for default in defaults)
        model.variants.update(self.ledger.variants.names)
        model.folder.resets += [f"{model.name}: {reset}" for reset in self.ledger.resets]
        self._snapshots = Snapshots(model, self.ledger)
        if model.racing:
            model.lagging = self._lagging

    def watcher(self, kind: type[W]) -> W:
        return next(watcher for watcher in self.model.watchers if isinstance(watcher, kind))

    def orders(self) -> Orders:
        needs = Needs.of_all([watcher.needs() for watcher in self.model.watchers])
        outages = tuple(self.silence.history.outages)
        return Orders(self.clock.now, self.clock.time, self._close, outages, needs, self.ledger.era)

    def enlist(self, found: Mapping[str, Sequence[Sighting]]) -> None:
        """Give new variants and segment values their places."""
        self.ledger.admit(found)
        if found and self.model.variants != self.ledger.variants.names:
            self.model.variants.clear()
            self.model.variants.update(self.ledger.variants.names)

    def apply(
        self, delta: Delta, closed: int, uptime: int, wall: int, known: int = FOREVER
    ) -> None:
        """Every sender of deltas has ended its waits up to `closed`, and has been told of the
        clock up to `known`.
        """
        for name, lane in delta.lanes.items():
            self.clock.hear(name, lane, uptime, wall)
        self.silence.observe(delta.slots)
        if delta.letters:
            self.model.folder.letters.add(self.model.name, delta.letters)
        ledger = self.ledger
        clock, closed = min(self.clock.time, known), max(closed, ledger.marks.closed)
        ledger.marks = Marks(self.clock.now, clock, closed, self._close)
        self.enlist(delta.sightings)
        ledger.apply(delta)
        for watcher in self.model.watchers:
            given = watcher.name in delta.watched
            tallied = delta.watched[watcher.name] if given else watcher.tally(Streams())
            self.count(watcher.apply(tallied, ledger.marks))

    def count(self, changes: Mapping[str, int]) -> None:
        """Take a watcher's changes to the counters. Watchers settle only outcomes by unit."""
        self.ledger.counts.update({**changes, UNCLAIMED: changes.get("outcomes/unmatched", 0)})

    def advance(
        self, flows: Mapping[str, Flow], uptime: int, wall: int, vouched: int = FOREVER
    ) -> None:
        """Move the clock, and with it the time up to which waits are to end.

        `vouched` is the newest time that had been seen when the flows were observed. An input that
        was drained then may have had later events since.
        """
        before = self.clock.time
        self.clock.advance(flows, uptime, wall)
        self.clock.time = max(before, min(self.clock.time, vouched - self.model.config.lateness))
        if (time := self.clock.time) != NEVER:
            forgotten = self.ledger.marks.closed - self.model.config.remember
            trusted = self.silence.advance(time, forgotten)
            self._close = max(self._close, trusted if self._trusts_silence else time)

    def finish(self, last_deadline: int) -> None:
        """No more events will come, so every wait is to end."""
        self.clock.time = max(self.clock.time, self.clock.now)
        self.silence.finish()
        self._close = max(self._close, last_deadline)

    def save(self) -> None:
        section = self.model.section
        section.put("words", list(self.model.task.vocabulary))
        section.put("clock", self.clock.saved())
        section.put("silence", self.silence.history)
        section.put("close", self._close)
        self.ledger.save()
        for watcher in self.model.watchers:
            watcher.save()

    def status(self) -> ModelStatus:
        counts, holder = self.ledger.counts, self.clock.holder
        rejected = {k: {str(r): counts[f"{k}/rejected/{r}"] for r in REASONS} for k in _STATES}
        accounts = {}
        for kind, states in _STATES.items():
            parts = {state: counts[f"{kind}/{state}"] for state in (*states, "duplicate")}
            parts["rejected"] = sum(rejected[kind].values())
            accounts[kind] = {"received": sum(parts.values()), **parts}
        distinct = sum(accounts["predictions"][state] for state in PREDICTION_STATES)
        return ModelStatus(
            task=self.model.config.task,
            predictions=accounts["predictions"],
            outcomes=accounts["outcomes"],
            rejected=rejected,
            revised={
                kind: {state: counts[f"{kind}/{state}/revised"] for state in states[1:]}
                for kind, states in _STATES.items()
            },
            coverage=defined(ratio(accounts["predictions"]["labelled"], distinct)),
            unmatched_by_unit=counts[UNCLAIMED],
            outcomes_silent=self.silence.silent,
            clock=ClockStatus(
                _seconds(self.clock.time),
                _seconds(self.clock.now),
                holder.lane if holder else None,
                str(holder.flow) if holder else None,
            ),
            about=self._snapshots.about,
            variants=self._snapshots.variants(),
            watched={key: value for w in self.model.watchers for key, value in w.status().items()},
        )

    def _lagging(self, end: int, length: int) -> bool:
        age = end - min(self.ledger.variants.first.values(), default=NEVER)
        return delays.lagging(self.ledger.counts, self.model.config.outcomes.wait, age, length)


def _seconds(time: int) -> float | None:
    return None if time == NEVER else time / SECOND
