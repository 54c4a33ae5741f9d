"""Whatever needs the whole picture: counters, caps on names, and the windows' totals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from monitor.config.model import ALL, ModelConfig
from monitor.engine.books import COARSER, WHOLE, Book, bucket_widths, facets_of, first_bucket
from monitor.engine.clock import Marks
from monitor.engine.delta import Delta, Entry, Sighting
from monitor.engine.orders import config_print
from monitor.engine.roster import OTHER_CODE, Roster
from monitor.engine.window import Window
from monitor.events.schema import segment_column
from monitor.store.folder import Section, fingerprint
from monitor.summary import codec

#: A window beside `all` with the confusion cells that corrections took back, so that both
#: can be exported as counters.
WITHDRAWN = "withdrawn"
_CONFUSION = "confusion"


class Place(NamedTuple):
    book: str
    variant: int
    facet: str
    window: str

    @property
    def key(self) -> str:
        return fingerprint(self)


class Ledger:
    def __init__(self, config: ModelConfig, books: Sequence[Book], section: Section) -> None:
        self._section = section
        eras = section.get("configs", [])
        counting = [config.settings, config.outcomes, config.values, config.reference, config.drift]
        if not eras or eras[-1][0] != config_print(config):
            eras.append((config_print(config), fingerprint(counting)))
            section.put("configs", eras)
        #: How often the config has changed.
        self.era = len(eras) - 1
        #: A worker's delta of one of these earlier eras was counted as it would be now.
        self._alike = {era for era, (_, each) in enumerate(eras) if each == eras[-1][1]}
        self.books = {book.name: book for book in books}
        self.widths = bucket_widths(config)
        self.segments = {segment_column(name): name for name in config.segments}
        self.facets = facets_of(config)
        self.counts: Counter[str] = Counter(section.get("counts", {}))
        self.marks = Marks(*section.get("ledger", ()))
        limits = config.limits
        quiet = max([config.outcomes.wait + config.remember, *config.window_lengths.values()])
        saved = section.get("rosters", {})
        self.variants = Roster(limits.variants, quiet, saved.get("variant"))
        self.rosters = {
            "variant": self.variants,
            **{c: Roster(limits.segment_values, None, saved.get(c)) for c in self.segments},
        }
        self.windows: dict[Place, Window] = {}
        self._unsaved: set[Place] = set()
        #: What a change of settings has dropped, in words.
        self.resets = self._load()

    def admit(self, sightings: Mapping[str, Sequence[Sighting]]) -> None:
        for column, found in sightings.items():
            for retired in self.rosters[column].admit(found, self.marks.closed):
                for place in [place for place in self.windows if place.variant == retired]:
                    self._drop(place)

    def apply(self, delta: Delta) -> None:
        self.admit(delta.sightings)
        self.counts.update(delta.counts)
        for entry in delta.entries:
            if entry.book in self.books and entry.facet in (WHOLE, *self.facets):
                self._enter(entry, delta.era if delta.era in self._alike else self.era)

    def slide(self) -> None:
        """Drop the buckets that have left their windows."""
        for place, window in self.windows.items():
            if place.window in self.widths:
                window.slide(self._first(place))

    def save(self) -> None:
        self.slide()
        section = self._section
        section.put("counts", dict(self.counts))
        section.put("ledger", self.marks)
        section.put("rosters", {column: roster.saved() for column, roster in self.rosters.items()})
        for place in self._unsaved:
            section.put(
                f"place/{place.key}", (place, self._settings(place), self.windows[place].era)
            )
        self._unsaved.clear()
        for window in self.windows.values():
            window.save()

    def _enter(self, entry: Entry, era: int) -> None:
        """`era` is that of a window that has to be opened for it."""
        variant = entry.variant if entry.variant in self.variants.names else OTHER_CODE
        totals = entry.totals
        if entry.groups is not None:
            slots = self.rosters[entry.facet].slots(entry.groups)
            totals = {name: replace(t, group=slots[t.group]) for name, t in totals.items()}
        additions = [(ALL, 0, totals)]
        step = 1 if entry.facet == WHOLE else COARSER
        additions += [
            (window, bucket // step, totals)
            for window, bucket in entry.buckets.items()
            if window in self.widths
        ]
        confusion = totals.get(_CONFUSION)
        if confusion and entry.facet == WHOLE and (confusion.amount < 0).any():
            taken = confusion.take(confusion.amount < 0).scaled(-1)
            additions.append((WITHDRAWN, 0, {_CONFUSION: taken}))
        for name, bucket, added in additions:
            place = Place(entry.book, variant, entry.facet, name)
            window = self.windows.get(place)
            judge = self.windows.get(place._replace(window=ALL)) if name == WITHDRAWN else window
            if entry.era < (era if judge is None else judge.era):
                continue
            if name in self.widths and bucket < self._first(place):
                continue
            if window is None:
                window = self._open(place, era)
                self._unsaved.add(place)
            window.add(bucket, added)

    def _first(self, place: Place) -> int:
        first = first_bucket(self.books[place.book].end(self.marks), self.widths[place.window])
        return first if place.facet == WHOLE else first // COARSER

    def _open(self, place: Place, era: int) -> Window:
        measure = self.books[place.book].of(place.facet)
        loose = place.facet in self.segments or place.window == WITHDRAWN
        self.windows[place] = Window(measure, era, loose, self._section, f"bucket/{place.key}/")
        return self.windows[place]

    def _drop(self, place: Place) -> None:
        self.windows.pop(place, None)
        self._unsaved.discard(place)
        self._section.delete(f"place/{place.key}")
        self._section.clear(f"bucket/{place.key}/")

    def _settings(self, place: Place) -> str:
        settings = self.books[place.book].settings(self.variants.names[place.variant])
        return fingerprint(codec.encode(settings))

    def _load(self) -> list[str]:
        resets: dict[str, None] = {}
        for _, (parts, settings, era) in self._section.items("place/"):
            place = Place(*parts)
            if place.book not in self.books:
                reset = f"the {place.book} totals"
            elif place.facet not in (WHOLE, *self.facets):
                reset = f"the totals by {place.facet}"
            elif place.window not in (ALL, WITHDRAWN, *self.widths):
                reset = f"the window {place.window}"
            elif settings != self._settings(place):
                reset = f"the {place.book} totals of variant {self.variants.names[place.variant]!r}"
            else:
                self._open(place, era)
                continue
            resets[reset] = None
            self._drop(place)
        return list(resets)
