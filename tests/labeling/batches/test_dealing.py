import random
from collections import Counter

import pytest

from prefdesk.domain.request import Request
from prefdesk.domain.roster import Member
from prefdesk.domain.study.batch import batch_id
from prefdesk.errors import BadInput
from prefdesk.labeling.batches.changes import (
    change_batch,
    draft_batch,
    hand_on,
    release_rest,
    save_batch,
)
from prefdesk.labeling.batches.dealing import BatchDealer
from prefdesk.labeling.batches.overview import study_overview
from prefdesk.labeling.empty_queue import why_no_item
from prefdesk.labeling.gold import gold_from_answer
from prefdesk.labeling.members import change_members
from prefdesk.labeling.progress import tally, team_progress
from prefdesk.labeling.queue import QueueItem
from prefdesk.labeling.session import LabelSession
from prefdesk.runs.replies import priority_at
from prefdesk.store.store import Store
from support.batches import ANNOTATORS, make, work
from support.data import pair
from support.team import add


def owed(store, name):
    """By person, the tasks that a batch still gives them."""
    dealer = BatchDealer(store, "")
    batch = dealer.batches.named(name)
    found = {key: set() for key in (*ANNOTATORS, "dee")}
    for task in dealer.tasks(batch):
        for key in dealer.left(batch, task):
            found[key].add(task.id)
    return found


def stamps(store):
    return Counter(j.batch for data in store.all_task_data() for j in data.judgements)


def test_a_batch_goes_to_its_people_and_the_rest_is_held_until_released(study):
    tasks = make(study, "Pilot", 6, people=["ANN", "bo"], overlap=2)
    assert [(p.name, p.total) for p in team_progress(study) if p.total] == [("ann", 6), ("bo", 6)]
    assert set(work(study, "ann")) == set(work(study, "bo")) == tasks
    assert work(study, "cy") == []
    assert why_no_item(LabelSession(study, "cy"), 30)[0] == "No open batch has items for you"
    release_rest(study, "lead", is_released=True)
    left = {p.name: p.total - p.done for p in team_progress(study)}
    rest = {name: work(study, name) for name in ANNOTATORS}
    assert left == {"lead": 0} | {name: len(done) for name, done in rest.items()}
    assert sum(left.values()) == 24
    assert stamps(study) == {batch_id("pilot"): 12, None: 24}


def test_batches_come_by_priority_and_each_item_gets_its_overlap(study):
    low = make(study, "low", filters={"source": "books"}, overlap=2)
    high = make(study, "high", priority=5, overlap=3)
    assert (len(low), len(high)) == (20, 10)
    release_rest(study, "lead", is_released=True)
    done = [work(study, name) for name in ANNOTATORS]
    assert all(set(tasks[:10]) == high for tasks in done)
    assert Counter(t for tasks in done for t in tasks) == dict.fromkeys(low, 2) | dict.fromkeys(
        high, 3
    )


@pytest.mark.parametrize("state", ["paused", "closed"])
def test_a_stopped_batch_leaves_an_open_window_and_can_come_back(study, state):
    tasks = make(study, "main", people=["ann"])
    release_rest(study, "lead", is_released=True)
    session = LabelSession(study, "ann")
    session.answer("tie")
    change_batch(study, "main", "lead", state=state)
    assert session.refresh() and session.current is None
    assert (tally(study, "ann").total, work(study, "bo")) == (1, [])
    assert ("is paused" in why_no_item(session, 30)[0]) == (state == "paused")
    change_batch(study, "main", "lead", state="open")
    assert session.refresh() and session.current
    assert len(work(study, "ann")) == len(tasks) - 1


def test_an_item_on_show_is_stamped_by_the_batch_that_takes_it_meanwhile(study):
    session = LabelSession(study, "ann")
    shown = session.current.task.id
    make(study, "pilot", filters={"task": shown}, overlap=3)
    session.refresh()
    session.answer("tie")
    assert stamps(study) == {batch_id("pilot"): 1} and session.current is None


def test_a_finished_batch_is_looked_at_again_after_a_skip(study):
    tasks = make(study, "main", people=["ann", "bo"])
    first = work(study, "ann")
    assert work(study, "ann") == work(study, "ann") == []
    session = LabelSession(study, "bo")
    skipped = session.current.task.id
    session.answer("skip")
    assert work(study, "ann") == [skipped]
    assert {*first, skipped, *work(study, "bo")} == tasks


def test_a_later_batch_takes_what_a_closed_one_left_and_a_pilots_answers_fill_no_place(study):
    pilot = make(study, "pilot", 6, people=["ann"], is_pilot=True)
    answered = set(work(study, "ann", 4))
    assert not make(study, "early", 5) & pilot
    change_batch(study, "pilot", "lead", state="closed")
    assert make(study, "same", filters={"batch": "pilot"}, people=["ann"]) == pilot - answered
    assert make(study, "again", filters={"batch": "pilot"}, people=["ann", "bo"]) == answered
    assert owed(study, "again")["bo"] == answered


def test_requests_follow_their_task_but_audits_and_suggestions_do_not_join_a_batch(study):
    (inside,) = make(study, "pilot", 1, people=["ann"], is_pilot=True)
    held, audited, other = [d for d in study.all_task_data() if d.task.id != inside][:3]
    for data, purpose in ((held, "ordinary"), (audited, "audit")):
        asks = [Request(trajectories=tuple(data.by_id), purpose=purpose)]
        study.add_label(data.task.id, asks=asks)
    assert tally(study, "ann").total == 2
    session = LabelSession(study, "ann")
    session.suggest([QueueItem(other.task.id, tuple(sorted(other.by_id)))])
    assert session.current.task.id == audited.task.id
    session.answer("tie")
    session.answer("tie")
    assert session.current is None and stamps(study) == {None: 1, batch_id("pilot"): 1}


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("state", ["open", "paused", "closed", "in no batch"])
def test_pairs_sent_from_a_run_are_neither_held_back_nor_part_of_a_pilot(study, state, is_released):
    (inside,) = make(study, "pilot", 1, people=["ann"], is_pilot=True)
    if state in ("paused", "closed"):
        change_batch(study, "pilot", "lead", state=state)
    release_rest(study, "lead", is_released=is_released)
    before = sum(tally(study, name).total for name in ANNOTATORS)
    task = next(
        d.task for d in study.all_task_data() if (d.task.id == inside) != (state == "in no batch")
    )
    sides = [{"id": text, "text": text, "on_request": True} for text in ("new", "newer")]
    request = {"trajectories": ["new", "newer"], "run": "grpo-1", "priority": priority_at(1)}
    add(study, task.body | {"trajectories": sides, "requests": [request]})
    assert sum(tally(study, name).total for name in ANNOTATORS) == before + 1
    for name in ANNOTATORS:
        session = LabelSession(study, name)
        if session.current and session.current.sides[0].body["text"].startswith("new"):
            session.answer("tie")
    assert stamps(study) == {None: 1}


def test_labels_go_on_while_a_batch_is_stored_and_a_cancel_leaves_nothing(study):
    add(study, *(pair(f"More {n}") for n in range(300)))
    session = LabelSession(study, "ann")
    draft = draft_batch(study, "main", "lead")

    def answer_and_cancel(share):
        if study.db.value("SELECT count(*) FROM events"):
            assert not study.batches()
            session.answer("tie")
            raise InterruptedError

    with Store(study.folder) as other, pytest.raises(InterruptedError):
        save_batch(other, draft, answer_and_cancel)
    assert stamps(study) == {None: 1} and not study.db.value("SELECT count(*) FROM events")
    save_batch(study, draft)
    assert study_overview(study, "lead").batches[0].tasks == 330


def test_gold_is_mixed_into_a_batch_but_not_given_alone_while_work_is_held(study):
    session = LabelSession(study, "lead", random.Random(0))
    for data in list(study.all_task_data())[:10]:
        session.open(data.task.id, tuple(data.by_id))
        session.answer("a_better")
        gold_from_answer(study, data.task.id, study.task_data(data.task.id).judgements[0], "lead")
    study.change_project_settings({"gold_every": 1})
    tasks = make(study, "pilot", 3, people=["ann"])
    done = work(study, "ann")
    assert tasks < set(done) and len(done) <= 6
    assert stamps(study)[batch_id("pilot")] == len(done)
    assert work(study, "bo") == []


def test_without_a_roster_batches_order_and_hold_ones_own_work(store):
    add(store, *(pair(f"Q{n}") for n in range(9)))
    with pytest.raises(BadInput, match="needs a roster"):
        make(store, "first", 3, overlap=2)
    first = make(store, "first", 3)
    urgent = make(store, "urgent", 2, priority=1)
    assert tally(store, "me").total == 5
    done = work(store, "me")
    assert (set(done[:2]), set(done[2:])) == (urgent, first)
    release_rest(store, "me", is_released=True)
    assert tally(store, "me").total == 9 and len(work(store, "me")) == 4


@pytest.mark.parametrize("people", [(), ANNOTATORS])
@pytest.mark.parametrize("overlap", [1, 2])
def test_a_successor_gets_just_the_leavers_open_items(study, people, overlap):
    make(study, "main", people=people, overlap=overlap)
    work(study, "cy", 3)
    before = owed(study, "main")
    change_members(study, [Member(name="dee", share=0)])
    hand_on(study, "CY", "dee", "lead")
    assert owed(study, "main") == before | {"cy": set(), "dee": before["cy"]} != before
    assert not study.roster().find("cy")
    change_members(study, [Member(name="cy")])
    hand_on(study, "dee", "cy", "lead")
    assert owed(study, "main") == before
    change_members(study, [Member(name="dee")])
    hand_on(study, "cy", "dee", "lead")
    assert work(study, "cy") == [] and set(work(study, "dee")) == before["cy"]


def test_a_leavers_items_go_to_the_others_or_wait_for_someone(study):
    shared = make(study, "shared", 20)
    alone = make(study, "alone", people=["cy"])
    with pytest.raises(BadInput, match="nobody else is in the batch 'alone'"):
        hand_on(study, "cy", None, "lead")
    before = owed(study, "shared")
    change_members(study, remove=["cy"])
    assert [batch.name for batch in hand_on(study, "cy", "bo", "lead")] == ["alone"]
    after = owed(study, "shared")
    assert before["ann"] <= after["ann"] and after["ann"] | after["bo"] == shared
    assert owed(study, "alone")["bo"] == alone
    assert hand_on(study, "lead", None, "lead") == [] and study.roster().find("lead")


def test_changes_made_apart_all_hold_and_every_copy_deals_alike(copies):
    lead, a, b, meet = copies
    make(lead, "main", 10)
    meet()
    change_batch(lead, "main", "lead", overlap=2)
    change_batch(a, "main", "ann", priority=3)
    first = make(lead, "first", filters={"source": "web"})
    second = make(a, "second", filters={"source": "web"})
    twins = make(lead, "twin", 3, is_pilot=True) | make(b, "Twin", 6, filters={"source": "books"})
    answered = work(b, "bo", 2)
    meet()
    assert lead.batches() == a.batches() == b.batches() and first == second
    main = b.batches().named("main")
    assert (main.overlap, main.priority, b.batches().named("twin").is_pilot) == (2, 3, True)
    done = Counter([*answered, *work(a, "ann"), *work(b, "bo"), *work(lead, "cy")])
    assert {done[task] for task in first | twins} == {1}
    assert list(done.values()).count(2) == 10
    meet()
    assert work(a, "bo") == work(b, "cy") == work(lead, "ann") == []
