"""The ledger's totals to metrics. A window is worked out again only if its totals changed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.config.checks import directions
from monitor.config.model import ALL
from monitor.engine import coverage, delays
from monitor.engine.books import FOLD_COUNT, FOLDS, ROWS, WHOLE
from monitor.engine.ledger import WITHDRAWN, Ledger, Place
from monitor.engine.model import Model
from monitor.engine.objectives import objective
from monitor.engine.status import (
    Confusion,
    Figures,
    MetricInfo,
    Objective,
    SegmentStatus,
    VariantStatus,
    WindowStatus,
)
from monitor.engine.streams import BY_UNIT, HIDDEN, LABELLED, SEEN
from monitor.events.schema import value_column
from monitor.metrics.contract import Details, Totals
from monitor.summary.arrays import Floats, Mask, defined
from monitor.summary.table import Table
from monitor.times import FOREVER

#: Totals by book.
Books = Mapping[str, Totals]
#: Turns a table of several groups into tables whose leading axes, end to end, are the groups.
Spread = Callable[[Table], Sequence[Table]]


class Snapshots:
    def __init__(self, model: Model, ledger: Ledger) -> None:
        config, task, watchers = model.config, model.task, model.watchers
        self._racing = model.racing
        self._config, self._task, self._ledger, self._watchers = config, task, ledger, watchers
        foreign = {book.name for watcher in watchers for book in watcher.books()}
        self._own = {name: book for name, book in ledger.books.items() if name not in foreign}
        self._nothing = {name: book.whole.add([]) for name, book in ledger.books.items()}
        self._made: dict[tuple[int, str], tuple[object, WindowStatus]] = {}
        better = directions(config)
        abouts = {n: m.about for b in self._own.values() for n, m in b.measure.metrics.items()}
        abouts.update({name: derived.about for name, derived in task.derived.items()})
        self.about = {n: MetricInfo(a, better[n], n in config.values) for n, a in abouts.items()}

    def variants(self) -> dict[str, VariantStatus]:
        ledger = self._ledger
        ledger.slide()
        active = {place.variant for place in ledger.windows}
        made, self._made = self._made, {}
        variants = {}
        for code, name in ledger.variants.names.items():
            if code in active:
                windows = {w: self._cached(code, w, made) for w in (ALL, *ledger.widths)}
                withdrawn: Confusion = {}
                if Place(LABELLED, code, WHOLE, WITHDRAWN) in ledger.windows:
                    withdrawn = _nested(self._details(self._books(code, WHOLE, WITHDRAWN)))
                variants[name] = VariantStatus(windows, withdrawn)
        return dict(sorted(variants.items()))

    def _cached(
        self, variant: int, window: str, made: Mapping[tuple[int, str], tuple[object, WindowStatus]]
    ) -> WindowStatus:
        ledger = self._ledger
        places = (
            Place(b, variant, f, window) for b in ledger.books for f in (WHOLE, *ledger.facets)
        )
        versions = [ledger.windows[place].version for place in places if place in ledger.windows]
        versions += [len(self._task.vocabulary), len(self._partial()), self._young(variant, window)]
        before, status = made.get((variant, window), (None, None))
        if status is None or before != versions:
            status = self._window(variant, window)
        self._made[variant, window] = versions, status
        return status

    def _books(self, variant: int, facet: str, window: str) -> Books:
        windows = self._ledger.windows
        places = {name: Place(name, variant, facet, window) for name in self._ledger.books}
        return {
            n: windows[p].total() if p in windows else self._nothing[n] for n, p in places.items()
        }

    def _window(self, variant: int, window: str) -> WindowStatus:
        books = self._books(variant, WHOLE, window)
        metrics = {name: defined(value) for name, value in self._values(books).items()}
        details = self._details(books)
        blind = bool(self._blind(books).any())
        classes = {
            name: {figure: None if blind else defined(value) for figure, value in figures.items()}
            for name, figures in details.classes.items()
        }
        watched: dict[str, Any] = {}
        for watcher in self._watchers:
            watched.update(watcher.window_status(books, metrics))
        return WindowStatus(
            n=round(float(_rows(books[LABELLED][ROWS]))),
            predictions=round(float(_rows(books[SEEN][ROWS]))),
            metrics=metrics,
            confusion=_nested(details),
            classes=classes,
            left_out=dict(details.left_out),
            notes=dict(details.notes),
            objectives=self._objectives(variant, window, metrics),
            segments={
                name: self._segments(self._books(variant, column, window), column)
                for column, name in self._ledger.segments.items()
            },
            watched=watched,
        )

    def _details(self, books: Books) -> Details:
        return self._task.details({**books.get("unlabelled", {}), **books[LABELLED]})

    def _values(
        self,
        books: Books,
        spread: Spread | None = None,
        only: Sequence[str] | None = None,
        apart: Spread | None = None,
    ) -> dict[str, Floats]:
        """Every metric, or with `spread` every metric of every group."""
        blind = self._blind(books, spread)
        values = {}
        for name, book in self._own.items():
            wanted = {n: m for n, m in book.measure.metrics.items() if only is None or n in only}
            for table in dict.fromkeys(metric.table for metric in wanted.values()):
                parts: dict[str, list[Floats]] = {
                    n: [] for n, m in wanted.items() if m.table == table
                }
                cut = apart if apart and book.measure.tables[table].apart else spread
                for block in cut(books[name][table]) if cut else [books[name][table]]:
                    for metric, found in parts.items():
                        found.append(wanted[metric].value(block))
                for metric, found in parts.items():
                    value = np.concatenate(found) if spread else found[0]
                    hidden = (
                        coverage.unknowable(wanted[metric], blind) if name == LABELLED else False
                    )
                    values[metric] = np.where(hidden, np.nan, value)
        values.update({n: np.full_like(values[n], np.nan) for n in self._partial() if n in values})
        if only is None:
            values.update({n: derived.value(values) for n, derived in self._task.derived.items()})
        return {name: values[name] for name in self.about if name in values}

    def _partial(self) -> list[str]:
        """Values that also come for a unit alone, which a mean over predictions would miss."""
        return [
            name
            for name, value in self._config.values.items()
            if value.per == "unit" and self._ledger.counts[BY_UNIT + value_column(name)]
        ]

    def _blind(self, books: Books, spread: Spread | None = None) -> Mask:
        if HIDDEN not in books:
            return np.zeros(0, bool)
        tables = books[LABELLED][coverage.STRATA], books[HIDDEN][coverage.STRATA]
        return coverage.blind(*(_stacked(spread(t)) if spread else t for t in tables))

    def _segments(self, books: Books, column: str) -> dict[str, SegmentStatus]:
        names = list(self._ledger.rosters[column].names.values())

        def spread(table: Table) -> Any:
            return table.spread(len(names))

        sizes = {name: _rows(_stacked(spread(books[name][ROWS]))) for name in self._own}
        figures = self._values(books, spread, apart=lambda table: list(table.apart(len(names))))
        matrix = np.array(list(figures.values())).T
        lines = np.where(np.isfinite(matrix), matrix, None).tolist()  # type: ignore[call-overload]
        segments = {
            names[slot]: SegmentStatus(
                round(float(sizes[LABELLED][slot])), dict(zip(figures, lines[slot], strict=True))
            )
            for slot in np.flatnonzero(sum(sizes.values()) > 0.5).tolist()
        }
        return dict(sorted(segments.items()))

    def _young(self, variant: int, window: str) -> bool:
        """Whether objectives must wait for the labels of a slower class."""
        config, ledger = self._config, self._ledger
        if not (self._racing and config.objectives and variant in ledger.variants.first):
            return False
        if window == ALL and not ledger.counts["predictions/pending"]:
            return False
        age = ledger.marks.now - ledger.variants.first[variant]
        length = config.window_lengths.get(window, FOREVER)
        return delays.lagging(ledger.counts, config.outcomes.wait, age, length)

    def _objectives(self, variant: int, window: str, metrics: Figures) -> dict[str, Objective]:
        limits = self._config.objectives
        if not limits:
            return {}

        def alone(table: Table) -> list[Table]:
            return [_stacked(table.spread(FOLD_COUNT))]

        def without(table: Table) -> list[Table]:
            (folds,) = alone(table)
            return [replace(folds, amount=(1 - np.eye(FOLD_COUNT + 1, FOLD_COUNT)) @ folds.amount)]

        if self._young(variant, window):
            free = delays.WITHIN_CLASS if self._config.task == "binary" else ()
            held = (name for name in self._task.labelled.metrics if name not in free)
            metrics = {**metrics, **dict.fromkeys(held)}
        books = self._books(variant, FOLDS, window)
        only = None if set(limits) & set(self._task.derived) else list(limits)
        within, beside = (self._values(books, spread, only) for spread in (alone, without))
        return {
            name: objective(
                limit, self.about[name].better, metrics[name], within[name], beside[name]
            )
            for name, limit in limits.items()
        }


def _stacked(blocks: Any) -> Table:
    tables: list[Table] = list(blocks)
    return replace(tables[0], amount=np.concatenate([table.amount for table in tables]))


def _rows(table: Table) -> Floats:
    return np.asarray(table.amount.sum(-1))


def _nested(details: Details) -> Confusion:
    confusion: Confusion = {}
    for (actual, predicted), amount in details.confusion.items():
        confusion.setdefault(actual, {})[predicted] = amount
    return confusion
