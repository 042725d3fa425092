import csv
import random
from typing import Literal

from prefdesk.domain.roster import Member
from prefdesk.domain.study.event import Event
from prefdesk.labeling.members import change_members
from prefdesk.labeling.session import LabelSession
from prefdesk.labeling.stopwatch import Stopwatch
from support.data import kind_pairs, pair, write_lines


class TimedWork(Event):
    kind: Literal["timed work"] = "timed work"
    seconds: float


def by_name(project):
    return {row["annotator"]: row for row in project.report(names=True)["annotators"]}


def test_work_counts_once_even_if_it_was_changed_undone_or_withdrawn(project, store):
    project.add(line | {"source": "chat"} for line in kind_pairs(5, labelled=False))
    clock = [0]
    session = LabelSession(store, "ann", random.Random(0), Stopwatch(lambda: clock[0]))

    def answer(name, seconds):
        clock[0] += seconds
        session.answer(name)

    answer("a_better", 36)
    session.go(-1)
    answer("b_better", 72)
    session.undo()  # which stores the first answer again
    session.go(1)
    answer("skip", 180)
    answer("tie", 3600)
    store.events.add([TimedWork(by="ANN", seconds=360)])
    row = by_name(project)["ann"]
    assert (row["items"], row["skips"], row["timed_answers"]) == (2, 1, 4)
    assert (row["hours"], row["capped_hours"], row["other_hours"]) == (1.18, 0.3467, 0.1)
    assert row["median_seconds"] == 126
    project.withdraw({"source": "chat"})
    assert by_name(project)["ann"]["hours"] == 1.18


def test_a_files_time_counts_once_for_an_answer_and_not_after_its_withdrawal(project, tmp_path):
    about = {"by": "ann", "seconds": 36}
    line = pair(choice="a", **about)
    line["trajectories"].append({"id": "z", "text": "three"})
    line["judgements"] += [
        {"kind": "preference", "a": "x", "b": "z", "choice": "a"} | about,
        {"kind": "edit", "on": "x", "text": "One"} | about,
    ]
    project.import_file(write_lines(tmp_path / "old.jsonl", [line]))
    project.add([pair("Judged", choice="a", by="big-model", origin="model", seconds=5)])
    assert {name: row["hours"] for name, row in by_name(project).items()} == {"ann": 0.02}
    project.withdraw({"import": "old.jsonl"})
    assert by_name(project) == {}


def test_the_csv_has_everyone_and_is_safe_in_a_spreadsheet(project, store, tmp_path):
    change_members(store, [Member(name="idle")])
    at = "2025-03-04T12:00:00"
    project.add([pair(choice="a", by='=1+1,"é"\rx', origin="person", seconds=90, at=at)])
    project.report(hours=tmp_path / "hours.csv", names=True)
    assert (tmp_path / "hours.csv").read_bytes().startswith(b"\xef\xbb\xbfannotator,items,")
    with (tmp_path / "hours.csv").open(encoding="utf-8-sig", newline="") as stream:
        _, *rows = csv.reader(stream)
    assert rows == [
        ['\'=1+1,"é" x', "1", "0", "1", "0.025", "0.025", "", "90.0", "2025-03-04", "2025-03-04"],
        ["idle", "0", "0", "0", "", "", "", "", "", ""],
    ]
