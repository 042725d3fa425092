import json
import shutil
import sqlite3
from pathlib import Path
from typing import Literal

import pytest

from prefdesk.domain.study.event import Event
from prefdesk.domain.task import Task
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.store.integrity import find_damage
from prefdesk.store.replication import check_line
from prefdesk.store.store import Store
from prefdesk.sync.exchange import sync
from support.erasing import SECRET, erase
from support.team import bundles

TASK = Task("Q3").id


class Remark(Event):
    kind: Literal["remark"] = "remark"
    text: str


class LaterRemark(Remark):
    mood: str


def said(store, **where):
    return [remark.text for remark in store.events.of(Remark, **where)]


def meet(a, b, share):
    for store in (a, b, a):
        sync(store, share)


def test_events_made_apart_all_arrive_in_one_order(team, share):
    a, b = team
    a.events.add([Remark(by="ann", text="a1", task=TASK), Remark(by="ann", text="a2")])
    b.events.add([Remark(by="bo", text="b1", subject="thread")])
    meet(a, b, share)
    b.events.add([Remark(by="bo", text="knowing")])
    meet(b, a, share)
    assert said(a) == said(b)
    assert said(a) in (["a1", "a2", "b1", "knowing"], ["b1", "a1", "a2", "knowing"])
    assert (said(b, task=TASK), said(a, subject="thread")) == (["a1"], ["b1"])
    assert find_damage(a) == find_damage(b) == []


def test_what_a_later_version_adds_is_kept_and_harms_nothing(team, share):
    a, b = team
    a.events.add([LaterRemark(by="ann", text="hi", mood="glad"), Event(kind="new", by="ann")])
    a.events.add([Event(kind="remark", by="ann")])
    meet(a, b, share)
    assert said(b) == ["hi"]
    assert [remark.mood for remark in b.events.of(LaterRemark)] == ["glad"]
    assert b.db.value("SELECT count(*) FROM events") == 3


def test_an_event_is_erased_with_its_task_even_if_it_was_made_apart(team, share):
    a, b = team
    a.events.add([Remark(by="ann", text=SECRET, task=TASK), Remark(by="ann", text="stays")])
    meet(a, b, share)
    b.events.add([Remark(by="bo", text=SECRET, task=TASK)])
    erase(a, query="Q3")
    meet(a, b, share)
    meet(b, a, share)
    assert said(a) == said(b) == ["stays"]
    for path in (*a.folder.glob("project.db*"), *b.folder.glob("project.db*")):
        assert SECRET.encode() not in path.read_bytes()
    for path in bundles(share):
        shutil.unpack_archive(path, share.parent / "unpacked", "zip")
        assert SECRET not in (share.parent / "unpacked" / "records.jsonl").read_text()
    with pytest.raises(PrefdeskError, match="erased"):
        a.events.add([Remark(by="ann", text="late", task=TASK)])


def test_an_event_is_never_rewritten(store):
    store.events.add([Remark(by="ann", text="said")])
    with sqlite3.connect(store.db.path) as db, pytest.raises(sqlite3.IntegrityError):
        db.execute("DELETE FROM events")


@pytest.mark.parametrize("change", [{"task": 7}, {"by": None}, {"id": None}, {"kind": []}])
def test_a_malformed_event_is_refused(change):
    body = json.loads(Remark(by="ann", text="").model_dump_json(exclude_none=True))
    check_line(["events", None, body, None])
    with pytest.raises(BadInput):
        check_line(["events", None, body | change, None])


def test_a_backup_of_the_first_format_has_no_events(tmp_path):
    stored = Path(__file__).parents[1] / "releases/projects/0.1.0/study/project.db"
    with Store(tmp_path, backup=Path(shutil.copy(stored, tmp_path / "old.db"))) as store:
        assert (said(store), find_damage(store, media=False)) == ([], [])


def test_a_second_reading_parses_only_what_is_new_and_drops_what_was_erased(team):
    a, _ = team
    a.events.add([Remark(by="ann", text="stays"), Remark(by="ann", text=SECRET, task=TASK)])
    stays, _ = a.events.of(Remark)
    a.events.add([Remark(by="ann", text="new")])
    erase(a, query="Q3")
    assert said(a) == ["stays", "new"] and a.events.of(Remark)[0] is stays
