"""Joining a large folder: in bulk, in several processes, and with labelling before it ends."""

import json

import pytest

from prefdesk.domain.judgement import Preference
from prefdesk.errors import Cancelled
from prefdesk.formats.read.importing import import_file
from prefdesk.labeling.session import LabelSession
from prefdesk.store import bulk, replication
from prefdesk.store.integrity import find_damage
from prefdesk.store.joining import is_joining
from prefdesk.store.queries import browse
from prefdesk.store.schema import THINGS
from prefdesk.store.withdrawals import set_withdrawn
from prefdesk.sync import bundle, checking, reading
from prefdesk.sync.exchange import exchange, sync, unsent_labels
from prefdesk.sync.report import StopReceiving
from prefdesk.system.progress import no_progress
from support.data import everything, pair
from support.team import add, bundles, content, label


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(reading, "BATCH_LINES", 50)
    monkeypatch.setattr(checking, "BATCHES_HERE", 1000)


@pytest.fixture
def lead(workstation, share):
    """Forty pairs, of which Ann has answered thirty, and a question that came last."""
    add(a := workstation("a"), *(pair(f"Q{n}") for n in range(40)))
    for _ in range(3):
        label(a, "ann", 10)
        sync(a, share)
    a.change_project_settings({"question": "Which?"})
    sync(a, share)
    return a


def rows(store):
    """Every stored thing and entry, by what is the same in every copy."""
    found = []
    for table in THINGS:
        sql = f"""SELECT r.id, r.body, t.place, t.id, t.body, e.details FROM entries AS e
                  JOIN {table} AS t ON t.n = e.thing JOIN records AS r ON r.n = e.record
                  WHERE e.kind = '{table}' ORDER BY r.id, e.n"""
        found += store.db.rows(sql)
    return found


@pytest.mark.parametrize("processes", [False, True])
def test_a_join_in_bulk_stores_what_one_line_at_a_time_does(
    lead, workstation, share, tmp_path, monkeypatch, processes
):
    import_file(lead, everything(tmp_path))
    add(lead, *(pair(f"Q{n}", b="three", choice="a") | {"source": "s"} for n in range(35, 60)))
    for number, task_data in enumerate(list(lead.all_task_data())[-20:]):
        x, y = task_data.by_id
        judgement = Preference(id=f"j\0{number}", a=x, b=y, choice="b", shown=(x, y), note="zebra")
        lead.add_label(task_data.task.id, judgement.model_copy(update={"id": f"j{number}"}))
        if number == 5:
            for _ in range(2):
                lead.add_label(task_data.task.id, judgement)
    newest = browse.import_rows(lead, browse.Filters())
    add(lead, *(pair(f"Q{n}", b="four") for n in range(30, 35)))
    (last,) = {row.id for row in browse.import_rows(lead, browse.Filters())} - {
        r.id for r in newest
    }
    for task_data in list(lead.all_task_data())[30:35] * 3:
        x, *_, y = task_data.by_id
        lead.add_label(
            task_data.task.id, Preference(id=f"k{lead.clock()}", a=x, b=y, choice="a", shown=(x, y))
        )
    set_withdrawn(lead, "import", last, True, "lead")
    sync(lead, share)

    with monkeypatch.context() as patch:
        patch.setattr(bulk, "_is_self_contained", lambda _: False)
        patch.setattr(bulk, "_FEWEST_LABELS", 10**9)
        wanted = sync(slow := workstation("slow"), share)
    if processes:
        monkeypatch.setattr(checking, "BATCHES_HERE", 1)
    quick = workstation("quick")
    assert sync(quick, share) == wanted
    assert rows(quick) == rows(slow) == rows(lead)
    assert content(quick) == content(lead) and not find_damage(quick)
    assert len(browse.task_rows(quick, browse.Filters(query="zebra"))) == 20
    assert sync(quick, share).summary() == "nothing new"


@pytest.mark.parametrize("change", [{"choice": "c"}, {"a": "0" * 32}])
def test_a_wrong_label_among_many_is_not_stored(lead, workstation, share, monkeypatch, change):
    label(lead, "bo", 20)
    wrong = replication.all_records(lead.db)[-10]

    def lines(db, record, *found):
        for line in replication.record_lines(db, record, *found):
            if record == wrong and line.startswith("["):
                table, task, body, details = json.loads(line)
                line = json.dumps([table, task, body | change, details])
            yield line

    monkeypatch.setattr(bundle, "record_lines", lines)
    sync(lead, share)
    report = sync(b := workstation("b"), share)
    assert report.is_partial and b.stats()["judges"].get("bo", 0) < 20
    assert b.stats()["judges"]["ann"] == 30 and not find_damage(b)


@pytest.mark.parametrize("has_roster", [False, True])
def test_labelling_begins_before_a_join_ends_and_only_on_open_items(
    cli, lead, workstation, share, has_roster
):
    if has_roster:
        cli("team", lead.folder, "--add", "ann")
        sync(lead, share)
    b, answered = workstation("b"), []
    session = LabelSession(b, "ann")

    def progress(_, doing):
        session.refresh()
        session.search()
        assert not session.current or doing != "Receiving tasks"
        if doing == "Receiving labels" and session.current:
            assert (
                session.project_settings.question == "Which?" and bool(session.roster) == has_roster
            )
            answered.append(b.stats()["judges"].get("ann", 0))
            session.answer("tie")

    sync(b, share, progress)
    assert answered[0] == 0 and not is_joining(b)
    while session.search() or session.current:
        session.answer("tie")
    assert [len(task_data.judgements) for task_data in b.all_task_data()] == [1] * 40


def test_a_join_that_is_broken_off_sends_its_labels_and_goes_on_later(lead, workstation, share):
    b = workstation("b")

    def progress(_, doing):
        if doing == "Receiving labels":
            label(b, "bo")
            raise StopReceiving

    with pytest.raises(Cancelled):
        sync(b, share, progress)
    assert is_joining(b) and not unsent_labels(b) and sync(lead, share).received == 1
    written = bundles(share)
    assert exchange(b, share, no_progress).received == 30
    assert not is_joining(b) and bundles(share) == written and content(b) == content(lead)


def test_a_join_is_not_over_when_the_folder_goes_away(lead, workstation, share, tmp_path):
    def progress(_, doing):
        if doing == "Receiving labels" and share.exists():
            share.rename(tmp_path / "away")

    b = workstation("b")
    assert sync(b, share, progress).is_partial and is_joining(b)
    (tmp_path / "away").rename(share)
    sync(b, share)
    assert not is_joining(b) and content(b) == content(lead)
