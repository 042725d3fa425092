import io
import json
from typing import get_args

import pytest

from prefdesk.domain.left_out import LeftOut
from prefdesk.domain.roles import RULING
from prefdesk.domain.study.batch import batch_id
from prefdesk.errors import BadInput
from prefdesk.formats.read.importing import import_file
from prefdesk.formats.write.exporting import ExportOptions, export
from prefdesk.labeling.batches.changes import change_batch
from prefdesk.labeling.session import LabelSession
from prefdesk.labeling.writer import stamp
from prefdesk.quality.scope import Scope
from prefdesk.store.integrity import find_damage
from prefdesk.store.queries.browse import Filters, judgement_rows, task_rows
from prefdesk.store.store import Store
from prefdesk.system.progress import no_progress
from prefdesk.targets.labels import LabelFilter, Signal, all_labels
from support.batches import make, work
from support.erasing import erase
from support.team import add


@pytest.fixture
def piloted(study):
    """Four tasks that ann answered in a pilot. Bo then answered those and all the others."""
    tasks = make(study, "pilot", 4, people=["ann"], is_pilot=True)
    work(study, "ann", prefers="two")
    change_batch(study, "pilot", "lead", state="closed")
    make(study, "main", people=["bo"])
    work(study, "bo")
    return tasks


def trained(store):
    return all_labels(store, store.all_task_data(), LabelFilter(["person"], get_args(Signal)))


def exported(store, format, **filters):
    stream = io.StringIO()
    report = export(store, stream, format, ExportOptions(filters=Filters(**filters)))
    return [json.loads(line) for line in stream.getvalue().splitlines()], report


def test_a_pilots_labels_do_not_train_until_the_lead_says_so(study, piloted):
    session = LabelSession(study, "ann")
    session.go(-1)
    session.answer("tie")  # a revision is still the pilot's
    labels = trained(study)
    assert {example.label_target.judgement.by for example in labels.examples} == {"bo"}
    assert (len(labels.examples), labels.left_out) == (30, {LeftOut.PILOT: 4})
    assert sum(len(data.opinions) for data in study.all_task_data()) == 30
    with Store(study.folder, as_of=study.clock()) as begun:
        change_batch(study, "pilot", "lead", is_pilot=False)
        assert (len(trained(study).examples), len(trained(begun).examples)) == (34, 30)


def test_training_exports_hold_a_pilot_only_when_it_is_named(study, piloted):
    rows, report = exported(study, "trl-preference")
    assert len(rows) == 30 and "two" not in json.dumps([row["chosen"] for row in rows])
    assert report.left_out[LeftOut.PILOT] == 4
    rows, _ = exported(study, "trl-preference", batch="Pilot")
    assert len(rows) == 4 and "one" not in json.dumps([row["chosen"] for row in rows])
    rows, _ = exported(study, "exchange")
    assert sum(len(row["judgements"]) for row in rows) == 34
    with pytest.raises(BadInput, match=r"no batch 'pilto'.*pilot"):
        exported(study, "exchange", batch="pilto")


def test_a_pilots_ruling_trains_once_the_item_is_answered_outside_the_pilot(study):
    (task,) = make(study, "pilot", 1, people=["ann"], is_pilot=True)
    work(study, "ann")
    (answer,) = study.task_data(task).judgements
    study.add_label(task, answer.model_copy(update=stamp("lead", None) | {"meta": {RULING: True}}))
    assert trained(study).left_out == {LeftOut.PILOT: 2}
    change_batch(study, "pilot", "lead", state="closed")
    make(study, "main", filters={"task": task}, people=["bo"])
    work(study, "bo", prefers="two")
    assert [example.label_target.judgement.by for example in trained(study).examples] == ["lead"]


def test_browse_and_erasure_keep_to_a_batch(study, piloted):
    wanted = Filters(batch="pilot")
    assert {row.task.id for row in task_rows(study, wanted)} == piloted
    assert [row.judgement.by for row in judgement_rows(study, wanted)] == ["ann"] * 4
    erase(study, batch="pilot")
    assert study.task_count() == 26 and task_rows(study, wanted) == []
    assert study.db.value("SELECT count(*) FROM events WHERE kind = 'batch_task'") == 26


def test_the_mark_goes_with_exchange_lines_and_they_come_home_unchanged(study, piloted, tmp_path):
    rows, _ = exported(study, "exchange")
    with Store(tmp_path / "other", create=True) as other:
        add(other, *rows)
        labels = trained(other)
        assert (len(labels.examples), labels.left_out) == (30, {LeftOut.PILOT: 4})
        assert len(exported(other, "trl-preference")[0]) == 30
        assert exported(other, "exchange")[0] == rows
    add(study, *rows)
    assert study.db.value("SELECT count(*) FROM judgements") == 34
    assert not list(find_damage(study))
    change_batch(study, "pilot", "lead", is_pilot=False)
    assert len(trained(study).examples) == 34


def test_an_answer_from_a_copy_that_had_not_heard_of_the_pilot_is_the_pilot_s(copies):
    lead, first, second, meet = copies
    lead.change_project_settings({"overlap": 3})
    meet()
    work(first, "ann", 3)
    meet()
    make(lead, "pilot", overlap=3, is_pilot=True)
    work(second, "bo", 5)
    meet()
    for store in (lead, first, second):
        labels = trained(store)
        assert [example.label_target.judgement.by for example in labels.examples] == ["ann"] * 3
        assert labels.left_out == {LeftOut.PILOT: 5}
        assert len(judgement_rows(store, Filters(batch="pilot"))) == 5
        tasks = Scope(batch=batch_id("pilot")).tasks(store, no_progress)
        assert [j.by for task in tasks for j in task.judgements] == ["bo"] * 5
    change_batch(lead, "pilot", "lead", is_pilot=False)
    assert len(trained(lead).examples) == 8


@pytest.mark.parametrize(("format", "consensus"), [("csv", False), ("exchange", True)])
def test_a_table_or_a_consensus_brings_no_pilot_into_training(
    study, piloted, tmp_path, format, consensus
):
    file = tmp_path / ("labels.csv" if format == "csv" else "labels.jsonl")
    export(study, file, format, ExportOptions(consensus=consensus))
    with Store(tmp_path / "other", create=True) as other:
        import_file(other, file)
        rows, _ = exported(other, "trl-preference")
        assert len(rows) == 30 and "two" not in json.dumps([row["chosen"] for row in rows])
