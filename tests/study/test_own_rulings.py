import random

from prefdesk.domain.judgement import Reviewed
from prefdesk.labeling.batches.changes import change_batch, draft_batch, save_batch
from prefdesk.labeling.feedback.own_rulings import rulings_against
from prefdesk.labeling.feedback.words import ruling_passages
from prefdesk.labeling.gold import make_gold
from prefdesk.labeling.gold_scheduler import REPEAT_GAP, GoldScheduler
from prefdesk.store.queries.items import ItemQueries
from prefdesk.store.queries.shown_rulings import note_shown_rulings
from prefdesk.study.feedback.returns import return_work
from support.feedback import answer_all, answer_with_mark, overrule, sitting, standing, start_study
from support.team import add


def finished(store, tasks=3, split="train"):
    start_study(store, tasks, split)
    answer_all(store, "ann")
    answer_all(store, "bo")
    return [each.task.id for each in store.all_task_data()]


def listed(store, name="ann"):
    return [each.task for each in rulings_against(store, name)]


def test_a_ruling_is_told_in_the_letters_of_its_reason(store):
    task, *_ = finished(store)
    overrule(store, task, "A is true")
    (ruling,) = rulings_against(store, "ANN")
    assert [(each.heading, each.text) for each in ruling_passages(store, ruling)] == [
        ("You gave", "B better"),
        ("lea ruled", "A better"),
        ("Why", "A is true"),
    ]


def test_a_ruling_waits_until_nobody_has_the_item_open(store):
    start_study(store)
    answer_all(store, "ann")
    task = next(store.all_task_data()).task.id
    overrule(store, task)
    assert listed(store) == []
    answer_all(store, "bo")
    return_work(store, task, standing(store, task, "bo")[0], "lea", "Again")
    assert listed(store) == []
    answer_all(store, "bo")
    assert listed(store) == [task]


def test_it_also_waits_for_the_task_s_other_items(store):
    task, *_ = finished(store)
    overrule(store, task)
    assert listed(store) == [task]
    add(store, {"prompt": "Q0", "trajectories": [{"text": "three"}]})
    assert listed(store) == []


def test_the_test_split_s_rulings_are_never_shown(store):
    (task, *_) = finished(store, 2, "test")
    overrule(store, task)
    assert listed(store) == []


def test_gold_is_not_listed_and_nothing_vanishes_when_an_item_becomes_gold(store):
    gold, seen, _ = finished(store)
    make_gold(store, gold, overrule(store, gold))
    item = overrule(store, seen)
    (ruling,) = rulings_against(store, "ann")
    assert ruling.task == seen
    note_shown_rulings(store, "ann", {ruling.key: ruling.task})
    make_gold(store, seen, item)
    assert listed(store) == [seen]


def test_a_task_whose_ruling_was_shown_is_not_repeated(store):
    finished(store, REPEAT_GAP + 1)
    entries = sitting(store)._entries

    def repeat():
        scheduler = GoldScheduler(random.Random(0), lambda *_: False)
        return scheduler._repeat(ItemQueries(store, "ann"), entries)

    note_shown_rulings(store, "ann", {"key": repeat().task})
    assert repeat() is None


def test_a_ruling_on_marks_is_listed(store):
    start_study(store)
    task, verdict = answer_with_mark(store)
    answer_all(store, "bo")
    ruled = {"by": "lea", "origin": "person", "meta": {"ruling": True}, "shown": verdict.item}
    store.add_label(task, Reviewed(id="fine", on=verdict.a, **ruled))
    (ruling,) = rulings_against(store, "ann")
    assert (ruling.difference.about, ruling.shown) == ("marks", verdict.shown)
    assert ruling_passages(store, ruling)[0].text == "A: Bad span"
    assert listed(store, "bo") == []


def test_a_paused_batch_s_items_are_open_and_a_closed_one_s_are_not(store):
    start_study(store)
    save_batch(store, draft_batch(store, "pilot", "lea"))
    task, _ = answer_with_mark(store)
    overrule(store, task)
    change_batch(store, "pilot", "lea", state="paused")
    assert listed(store) == []
    change_batch(store, "pilot", "lea", state="closed")
    assert listed(store) == [task]
