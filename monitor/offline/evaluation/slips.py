"""Tables that can be read, but whose figures would not mean what their owner thinks."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from unicodedata import normalize

from monitor.errors import InputError, shown
from monitor.events.files import listed
from monitor.metrics.fields import optional_numbers
from monitor.offline.evaluation.classes import NO_LABEL
from monitor.offline.evaluation.piles import Pile
from monitor.offline.evaluation.plan import Plan
from monitor.offline.evaluation.results import Model
from monitor.offline.evaluation.tables import Names, Slice, Tables

_SAMPLE_ROWS = 200
_GAP = re.compile(r"[\s|;]+")
_FRACTION = re.compile(r"-?\d+\.\d+")
_LIST_OF_TEXTS = re.compile(r"""\[\s*['"].*['"]\s*\]""", re.DOTALL)
_HOW_TO_LIST = "Write a list as JSON, or with commas between its items."


def check_first_rows(plan: Plan, rows: Slice) -> None:
    checks = {"binary": _check_decisions, "ranking": _check_lists, "text": _check_references}
    check = checks.get(plan.options.task)
    for columns in plan.models.values():
        if check and columns["prediction"]:
            check(plan, rows.head(_SAMPLE_ROWS), columns)


def _check_decisions(plan: Plan, rows: Slice, columns: Mapping[str, Names]) -> None:
    name = columns["prediction"]
    rows.read(name, plan.task.fields["prediction"].read, "prediction")
    if 2 * len(rows.problems) > len(rows):
        values = rows.read(name, optional_numbers)
        if 2 * (values % 1 > 0).sum() > len(rows):
            raise InputError(f"{shown(name[0])} holds scores, not classes; give it as --score")


def _check_lists(plan: Plan, rows: Slice, columns: Mapping[str, Names]) -> None:
    """A list that is read as one item matches nothing, which would pass for a poor model."""
    pairs = _pairs(plan, rows, columns)
    items = [item for ranked, _ in pairs for item in ranked]
    spaced = next(filter(_GAP.search, items), None)
    lone = len(items) == len(pairs) and not any(ranked[0] in label for ranked, label in pairs)
    if lone and pairs and plan.task.settings.k > 1:
        name = shown(columns["prediction"][0])
        if spaced:
            raise InputError(f"{name} has {shown(spaced)}, which is one item. {_HOW_TO_LIST}")
        if any(map(_FRACTION.fullmatch, items)):
            raise InputError(
                f"{name} holds scores, one to a row. A ranking has a row for each query, with "
                "its list of items, or a map of their scores."
            )
    for ranked, label in () if spaced else pairs:
        first = next(iter(label))
        if len(label) == 1 and first not in ranked and {*ranked} & {*_GAP.split(first)}:
            name = shown(columns["label"][0])
            raise InputError(f"{name} has {shown(first)}, which is one item. {_HOW_TO_LIST}")


def _check_references(plan: Plan, rows: Slice, columns: Mapping[str, Names]) -> None:
    """A text is never read as a list, since a model may be asked to write one."""
    pairs = _pairs(plan, rows, columns)
    if pairs and all(_LIST_OF_TEXTS.fullmatch(one[0]) and "[" not in said for said, one in pairs):
        raise InputError(
            f"{shown(columns['label'][0])} holds lists written as text, each of which would be "
            "one reference. Give each reference a column (--label A,B), or use JSON or Parquet."
        )


def _pairs(plan: Plan, rows: Slice, columns: Mapping[str, Names]) -> list[tuple[Any, Any]]:
    cells = (rows.read(columns[n], plan.task.fields[n].read, n) for n in ("prediction", "label"))
    return [pair for pair in zip(*cells, strict=True) if all(pair)]


def check_totals(tables: Tables, plan: Plan, whole: Pile, models: Mapping[str, Model]) -> None:
    files, told_apart = len(tables.main.parts), plan.by or plan.shared["unit"]
    ids = tables.truth.used.sum() if tables.truth else 0
    if files > 1 and ids and whole.labelled == files * ids and not told_apart:
        raise InputError(
            f"All {files} files ({tables.main.name}) predict the same ids, but would be judged "
            "as one model. Judge each alone, or put them side by side in one table and name "
            "each one's column."
        )
    for name, model in models.items() if plan.options.task == "multiclass" else ():
        actual = [each for each, row in model.confusion.items() if any(row.values())]
        said = {each for row in model.confusion.values() for each, n in row.items() if n}
        if min(len(actual), len(said)) > 1 and said.isdisjoint(actual):
            raise InputError(
                f"{shown(name)} predicts {listed(sorted(said)[:5])}, but the labels are "
                f"{listed(sorted(actual)[:5])}. Spell the classes alike in both."
            )


def doubts(plan: Plan, whole: Pile, models: Mapping[str, Model]) -> Iterator[str]:
    first = next(iter(models.values()))
    yield from _twins(first)
    if plan.options.task != "binary":
        return
    if whole.labelled < whole.rows and not (first.metrics["fp"] or first.metrics["tn"]):
        yield (
            "Every label is positive, and rows with none are left out. If those are the "
            "negatives, label them so, or precision means nothing."
        )
    settings = plan.task.settings
    for name, model in models.items():
        # With no one negative class, any other word that a model says is taken for a no.
        unchecked = settings.positive and not settings.negative and plan.models[name]["prediction"]
        if unchecked and not (model.metrics["tp"] or model.metrics["fp"]):
            yield f"{shown(name)} never says {shown(settings.positive)}; check its spelling."
        by_default = plan.options.threshold is None and "threshold" in model.settings
        if by_default and model.left_out and model.metrics["brier"] is None:
            yield (
                f"{shown(name)} has scores outside 0 to 1, yet is cut at the default of 0.5; "
                "give --threshold, such as 0 for margins or 50 for percentages."
            )


def _twins(model: Model) -> Iterator[str]:
    """Classes or groups that were probably not meant as they stand."""
    if fractions := [name for name in model.classes if _FRACTION.fullmatch(name)]:
        yield f"{fractions[0]} counts as a class; if it is a score or a quantity, change the task."
    for name, figures in model.classes.items():
        never_predicted = "recall" in figures and figures.get("precision") is None
        if name.casefold() in NO_LABEL and never_predicted:
            yield f"{name!a} counts as a class that is never found; leave missing labels empty."
    groups = [(each.column, each.value) for each in model.groups.values()]
    seen: dict[tuple[str, str], str] = {}
    for column, name in [*(("", name) for name in model.classes), *groups]:
        twin = seen.setdefault((column, normalize("NFKC", name).casefold().strip(" .")), name)
        if twin != name:
            yield f"{twin!a} and {name!a} count as different {'groups' if column else 'classes'}."
