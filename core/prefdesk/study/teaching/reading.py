"""What someone has read of the guidelines, and what is new to them. Each copy keeps its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from prefdesk.domain.roster import name_key
from prefdesk.domain.study.teaching import TeachingItem
from prefdesk.store.store import Store
from prefdesk.study.teaching.syllabus import Syllabus

# What the project had when it came from a release that kept no record of reading.
_AT_UPGRADE = "guidelines at upgrade"


@dataclass(frozen=True)
class GuidelinesReading:
    """The guidelines and their worked examples, beside what one person last read of them."""

    text: str
    examples: Sequence[TeachingItem]
    read_text: str | None = None  # None if they have read nothing yet
    read_examples: frozenset[str] = frozenset()

    @property
    def is_first(self) -> bool:
        return self.read_text is None

    @property
    def has_changed_text(self) -> bool:
        """Spacing alone is no change."""
        return self.read_text is not None and self.read_text.split() != self.text.split()

    @property
    def new_examples(self) -> list[TeachingItem]:
        """Those that were added or changed since."""
        return [example for example in self.examples if example.id not in self.read_examples]

    @property
    def has_news(self) -> bool:
        is_new_text = self.is_first or self.has_changed_text
        return bool(is_new_text and self.text.strip()) or bool(self.new_examples)


def guidelines_reading(store: Store, name: str) -> GuidelinesReading:
    read = store.local(_key(name)) or {"text": store.local(_AT_UPGRADE), "examples": []}
    text = store.project_settings().guidelines
    examples = Syllabus(store).examples
    return GuidelinesReading(text, examples, read["text"], frozenset(read["examples"]))


def mark_read(store: Store, name: str, reading: GuidelinesReading) -> None:
    """As they were on show, which may be older than what a sync has brought since."""
    if reading.has_news:
        examples = [example.id for example in reading.examples]
        store.set_local(_key(name), {"text": reading.text, "examples": examples})


def _key(name: str) -> str:
    return f"guidelines read {name_key(name)}"
