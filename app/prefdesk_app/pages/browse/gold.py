"""The Gold tab's rows."""

from dataclasses import dataclass

from prefdesk.domain.gold import rulings_on
from prefdesk.domain.roles import rulings
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.descriptions import annotation_words, winner_words
from prefdesk.store.queries import browse
from prefdesk.store.store import Store


@dataclass(frozen=True)
class GoldRow(browse.JudgementRow):
    """A gold item's ruling, with its right answer in words."""

    answer: str


def gold_rows(store: Store, filters: browse.Filters, offset: int) -> list[GoldRow]:
    rows = []
    for row in browse.gold_rows(store, filters, offset):
        task_data = store.task_data(row.task.id)
        item = row.judgement.item or ()
        verdict = rulings(task_data.judgements).get(item)
        details = tuple(j for j in rulings_on(task_data.judgements, item) if not j.is_verdict)
        parts = [winner_words(verdict, task_data)] if verdict else []
        parts += annotation_words(Annotation(details=details))
        rows.append(GoldRow(row.task, verdict or row.judgement, None, " · ".join(parts)))
    return rows
