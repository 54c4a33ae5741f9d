"""What both halves of a model's engine are built from."""

from collections.abc import Callable, Sequence

from monitor.config.model import ModelConfig
from monitor.engine.books import books_of
from monitor.engine.watcher import Context
from monitor.engine.watchers import watchers_of
from monitor.store.folder import Folder, Section


class Model:
    def __init__(self, name: str, config: ModelConfig, folder: Folder, lineage: str = "") -> None:
        """Whatever was stored under another `lineage` is dropped."""
        self.name, self.config, self.folder = name, config, folder
        self.task = task = config.new_task()
        #: Whether labels are classes that count as they come, so that some may come sooner.
        self.racing = "confusion" in task.labelled.tables and config.outcomes.missing is None
        self.basis = [*basis_of(config), *([lineage] if lineage else [])]
        self.section = self.section_in(folder)
        task.vocabulary.update({word: i for i, word in enumerate(self.section.get("words", []))})
        self.variants: dict[int, str] = {}
        #: See `Context`. The half with the whole picture sets it.
        self.lagging: Callable[[int, int], bool] = lambda *_: False
        context = Context(
            name, config, task, self.variants, folder, self.basis, lambda *span: self.lagging(*span)
        )
        self.watchers = watchers_of(context)
        self.books = [*books_of(config, task), *(b for w in self.watchers for b in w.books())]

    def section_in(self, folder: Folder) -> Section:
        holds = f"{self.name}: counts, metrics and pending predictions"
        return folder.section(f"{self.name}/core", self.basis, holds)

    def set_words(self, words: Sequence[str]) -> None:
        self.task.vocabulary.clear()
        self.task.vocabulary.update({word: i for i, word in enumerate(words)})


def basis_of(config: ModelConfig) -> list[object]:
    """The settings on which everything that is stored depends."""
    return [config.task, config.new_task().reading(), config.outcomes.missing]
