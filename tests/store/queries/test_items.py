import random

from prefdesk.store.queries import items
from prefdesk.store.queries.items import ItemQueries
from support.data import pair


def test_passing_over_runs_of_labelled_tasks_loses_none_that_is_open(project, store, monkeypatch):
    rng = random.Random(0)
    labels = {
        "theirs": {"choice": "a", "by": "other", "origin": "person"},
        "unknown": {"choice": "a", "origin": "unknown"},
        "script": {"choice": "a", "by": "rule", "origin": "script"},
        "none": {},
    }
    kinds = ["theirs"] * 6 + rng.choices(list(labels), [8, 3, 1, 1], k=60) + ["none", "script"]
    project.add(pair(f"{kind} {n}", **labels[kind]) for n, kind in enumerate(kinds))
    monkeypatch.setattr(items, "_STRIDE", 3)
    passed_over = []
    are_all_touched = ItemQueries._are_all_touched

    def spied(*arguments):
        passed_over.append(are_all_touched(*arguments))
        return passed_over[-1]

    monkeypatch.setattr(ItemQueries, "_are_all_touched", spied)
    found = filter(None, ItemQueries(store, "newcomer").tasks("pairs", only_untouched=True))
    ids = [task for (task,) in store.db.rows("SELECT id FROM tasks ORDER BY n")]
    assert list(found) == [
        task for task, kind in zip(ids, kinds, strict=True) if kind in ("script", "none")
    ]
    assert passed_over[:2] == [True, True]
