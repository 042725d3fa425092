import json
from datetime import UTC, datetime, timedelta

import pytest

from prefdesk.labeling.batches import words
from prefdesk.labeling.batches.changes import change_batch, release_rest
from prefdesk.labeling.batches.overview import BatchFigures, PersonFigures, study_overview
from prefdesk.labeling.members import change_members
from prefdesk.labeling.progress import tally
from prefdesk.study.feedback.returns import return_work
from prefdesk.sync.exchange import shared_folder, sync
from prefdesk.sync.presence import last_synced
from support.batches import make, work
from support.feedback import standing
from support.teaching import teach


def quiet(store, days):
    overview = study_overview(store, "lead", now=datetime.now(UTC) + timedelta(days))
    return [member.name for member in overview.members if member.is_quiet]


def test_each_batch_has_its_own_progress_and_agreement(study):
    make(study, "pilot", 10, people=["ann", "bo"], overlap=2, priority=1)
    make(study, "main", 12, people=["ann", "cy"], overlap=2)
    work(study, "ann")
    work(study, "bo", 8, prefers="two")
    work(study, "cy", 6)
    overview = study_overview(study, "lead")
    pilot, main = overview.batches
    assert [(p.name, p.done, p.left) for p in pilot.people] == [("ann", 10, 0), ("bo", 8, 2)]
    assert [(each.tasks, each.done, each.left) for each in (pilot, main)] == [
        (10, 18, 2),
        (12, 18, 6),
    ]
    agreed = [(each.agreement[0].agree, each.agreement[0].units) for each in (pilot, main)]
    assert agreed == [(0, 8), (1, 6)]
    assert (pilot.days_left, main.days_left) == (2 / 8, 1)
    assert words.rest_words(overview) == "8 tasks in no batch are held back."
    change_members(study, remove=["bo"])
    assert words.warnings(study_overview(study, "lead")) == [
        "In pilot, each item needs 2 people, and the batch has only 1."
    ]


def test_time_left_is_by_each_persons_pace():
    def figures(*people):
        return BatchFigures(None, 0, 0, [PersonFigures("", *each) for each in people], [], "")

    both = figures((5, 10, 30, 5), (5, 20, 10, 4))
    assert (both.seconds_left, both.days_left) == (500, 5)
    newcomer = figures((5, 10, 30, 5), (0, 20, None, 0))
    assert (newcomer.seconds_left, newcomer.days_left) == (900, None)
    assert figures((0, 20, None, 0)).seconds_left is None


def test_syncing_shows_without_new_labels_and_adds_nothing_to_the_history(copies):
    lead, a, b, meet = copies
    share = shared_folder(lead)
    assert not list(share.rglob("seen.json"))
    make(lead, "main", overlap=3)
    meet()
    work(a, "ann", 1)
    work(b, "bo", 1)
    meet()
    clock = lead.clock()
    meet()
    assert lead.clock() == clock and len(list(share.rglob("seen.json"))) == 3
    assert {"ann", "bo"} <= last_synced(lead).keys()
    assert (quiet(lead, 0), quiet(lead, 3)) == (["cy"], ["ann", "bo", "cy"])


@pytest.mark.parametrize(("days", "age"), [(-5, 5), (400, 0)])
def test_a_sync_counts_for_its_time_but_never_for_the_future(copies, days, age):
    lead, _, _, meet = copies
    make(lead, "main")
    meet()
    at = datetime.now(UTC) + timedelta(days)
    for copy, text in ("0", json.dumps({"name": "CY", "at": at.isoformat()})), ("1", '{"name": '):
        folder = shared_folder(lead) / f"prefdesk-{copy * 12}"
        folder.mkdir()
        (folder / "seen.json").write_text(text)
    assert not sync(lead, None).is_partial
    assert (datetime.now(UTC) - last_synced(lead)["cy"]).days == age
    assert ("cy" in quiet(lead, 0)) == bool(age)


def test_a_task_that_is_only_taught_is_not_said_to_be_held_back(study):
    teach(study, "Q0")
    teach(study, "Q1", "example")
    make(study, "pilot", 5)
    assert study_overview(study, "lead").rest == 23
    make(study, "main")
    assert words.rest_words(study_overview(study, "lead")).startswith("All work is in batches.")


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("state", ["open", "paused", "closed"])
def test_a_returned_item_is_left_to_do_whatever_its_batchs_state(study, state, is_released):
    task = min(make(study, "all", people=["ann"]))
    work(study, "ann")
    change_batch(study, "all", "lead", state=state)
    release_rest(study, "lead", is_released=is_released)
    return_work(study, task, standing(study, task)[0], "lead", "Look again")
    count = tally(study, "ann")
    assert (count.done, count.total) == (29, 30)
    assert work(study, "ann") == [task]
    count = tally(study, "ann")
    assert (count.done, count.total) == (30, 30)
