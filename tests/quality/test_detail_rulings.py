"""Disputes, rulings and gold on grades and marks, and all that reads them."""

import random

import pytest

import prefdesk
from prefdesk.domain.consensus import consensus
from prefdesk.domain.judgement import Grade, Mark
from prefdesk.domain.region import Region
from prefdesk.domain.task import Trajectory
from prefdesk.errors import BadInput
from prefdesk.labeling.gold import gold_items, take_back_gold, take_back_verdict
from prefdesk.labeling.ruling.storing import gold_from_details
from prefdesk.labeling.session import LabelSession
from prefdesk.quality.differences import differences
from prefdesk.quality.regions import conflicts
from prefdesk.quality.report import measure
from prefdesk.store.queries.items import ItemQueries
from prefdesk.store.store import Store
from prefdesk.targets.labels import LabelFilter, read_labels
from quality.details import (
    MILLION,
    RUBRIC,
    RULING,
    SYDNEY,
    TEXT,
    counted,
    faults,
    graded,
    grades,
    rule_as,
    ruling_on,
    said,
    task,
)
from quality.simulated import vote
from support.data import read_lines

DISPUTED = task(
    grades("ann", 2, 0), faults("ann", SYDNEY), grades("bo", 5, 0), faults("bo", MILLION)
)


def only_task(store):
    (task_data,) = store.all_task_data()
    return task_data


def targets(store, **wanted):
    chosen = LabelFilter(["person"], ["grades", "regions"], **wanted)
    labels = read_labels(store, store.all_task_data(), chosen, ["text"])
    return [example.label_target for example in labels.examples]


@pytest.mark.parametrize(
    ("answers", "about"),
    [
        ([grades("ann", 2, 1), grades("bo", 2, 1)], None),
        ([grades("ann", 2, 1), grades("bo", 3, 1)], ("grades",)),
        ([grades("ann", 2), grades("ANN", 3)], None),
        ([grades("ann", 2), grades("gpt", 5, origin="model")], None),
        ([grades("ann", 2), grades("bo", true=1)], None),
        ([grades("ann", 2), grades("bo", 2.2)], None),
        ([faults("ann", SYDNEY), faults("bo", (25, 35))], None),
        ([faults("ann", SYDNEY), faults("bo")], ("marks",)),
        ([faults("ann", SYDNEY), faults("bo", MILLION, reviewed=False)], ("marks",)),
        ([faults("ann", SYDNEY, MILLION), faults("bo", MILLION, reviewed=False)], None),
        ([faults("ann", SYDNEY), faults("bo", (0, len(TEXT)))], ("marks",)),
        (
            [grades("ann", 2), faults("ann"), grades("bo", 4), faults("bo", SYDNEY)],
            ("grades", "marks"),
        ),
    ],
)
def test_what_is_a_dispute(project, store, answers, about):
    project.add([RUBRIC, task(*answers)])
    assert [each.about for each in measure(store).disputes] == ([about] if about else [])


def test_a_box_smaller_than_a_cell_can_be_disputed():
    picture = Trajectory("task", {"image": "a.png"})
    speck = [Mark(on="x", verdict="bad", region=Region(step=0, box=(0.001, 0.001, 0.004, 0.004)))]
    found = conflicts(picture, [speck, [], speck], [True] * 3)
    assert found[0].tolist() == [False, True, False]


def test_a_ruling_takes_the_answers_place_in_training_and_the_consensus(project, store):
    project.add([RUBRIC, DISPUTED])
    before = measure(store).origins["person"]
    rule_as(store, "ann")
    assert counted(store) == [("lead", 2), ("lead", 0), ("lead", SYDNEY), ("lead", "reviewed")]
    for merging in ("off", "majority", "weighted"):
        found = targets(store, consensus=merging)
        assert [t.first.region.span for t in found if t.first.region] == [SYDNEY]
        assert [t.first.outside for t in found if t.first.outside] == [
            (Region(step=0, span=SYDNEY),)
        ]
        assert [t.target for t in found if t.head == "quality/clear"] == [0.25]
    agreed = consensus(only_task(store).judgements).judgements
    assert [j.meta for j in agreed if j.kind != "reviewed"] == [{"ruled": True}] * 3
    after = measure(store)
    assert after.origins["person"].agreement == before.agreement
    assert [each.name for each in after.origins["person"].annotators] == ["ann", "bo"]
    assert [(each.ruled, each.gold) for each in after.disputes] == [(True, False)]


def test_exports_honour_a_ruling_that_nothing_is_wrong(project, store, tmp_path):
    project.add(task(faults("ann", SYDNEY, tag="fact"), faults("bo")))
    rule_as(store, "bo")
    project.export(tmp_path / "steps.jsonl", "trl-stepwise")
    assert [row["labels"] for row in read_lines(tmp_path / "steps.jsonl")] == [[True]]
    project.export(tmp_path / "tagged.jsonl", filters={"tag": "fact"}, consensus=True)
    assert not any(row.get("judgements") for row in read_lines(tmp_path / "tagged.jsonl"))
    project.export(tmp_path / "all.jsonl")
    with prefdesk.open_project(tmp_path / "again", create=True) as again:
        again.add(read_lines(tmp_path / "all.jsonl"))
        with Store(again.folder) as copy:
            assert counted(copy) == [("lead", "reviewed")]
            assert len(only_task(copy).judgements) == 4


def test_tags_a_models_marks_and_label_studios_ground_truth_stay(project, store):
    tag = [
        said("ann", "mark", verdict="neutral", region={"step": 0, "span": MILLION}, tag="number")
    ]
    model = faults("gpt", SYDNEY, origin="model", reviewed=False)
    project.add(task(tag, model, faults("ann", SYDNEY), faults("lead", **RULING)))
    kinds = [(j.origin, j.kind) for j in consensus(only_task(store).judgements).judgements]
    assert sorted(kinds) == [("model", "mark"), ("person", "mark"), ("person", "reviewed")]
    truth = faults("lead", meta={"ground_truth": True})
    project.add(task(faults("ann", SYDNEY), truth, prompt="Imported"))
    assert len(list(store.all_task_data())[1].opinions) == 3


def test_a_ruling_on_one_criterion_completes_each_judges_score(project, store):
    project.add(
        [RUBRIC, task(grades("ann", 5, 1), grades("bo", 5, 0), grades("lead", true=0, **RULING))]
    )
    assert [(t.judgement.by, t.target) for t in targets(store) if not t.head] == [
        ("ann", 0.5),
        ("bo", 0.5),
    ]


def test_every_difference_needs_an_answer(project, store):
    project.add([RUBRIC, DISPUTED])
    (dispute,) = measure(store).disputes
    ruling, draft = ruling_on(store, dispute)
    assert [j.value for j in draft.details if isinstance(j, Grade)] == [0]
    with pytest.raises(BadInput, match="Still to grade: 1 criterion"):
        ruling.save(draft, "lead")
    with pytest.raises(BadInput, match="The marks differ"):
        ruling.save(graded(ruling, draft, clear=3).reviewed(dispute.item[0], False), "lead")
    assert len(only_task(store).judgements) == 8


def test_a_ruling_covers_the_versions_that_ask_the_same(project, store):
    project.add([RUBRIC, task(grades("ann", 1, 0), grades("cy", true=1))])
    (first,) = store.rubrics()
    clear, true = first.criteria
    changed = clear.model_copy(update={"weight": 2.0}), true.model_copy(update={"text": "Is new"})
    second = first.model_copy(update={"criteria": changed, "parent": first.version})
    store.add_rubric(second)
    task_data = only_task(store)
    newer = {"id": "g", "by": "bo", "version": second.version, "value": 5}
    store.add_label(task_data.task.id, task_data.judgements[0].model_copy(update=newer))
    ruling, draft = ruling_on(store, measure(store).disputes[0])
    texts = [cell.criterion.text for cell in ruling.grading(draft).open_cells]
    assert texts == ["Is clear", "Is new", "Is true"]
    for cell, value in zip(ruling.grading(draft).open_cells, (3, None, 1), strict=True):
        draft = ruling.grading(draft).given(cell, value)
    ruling.save(draft, "lead")
    assert counted(store) == [("lead", 3), ("lead", 1)]
    assert [j.version for j in only_task(store).opinions] == [second.version, first.version]
    assert measure(store).disputes[0].ruled


def test_a_pair_is_ruled_criterion_by_criterion(project, store):
    on = {"rubric": "quality", "criterion": "clear"}
    project.add([RUBRIC, task([vote("ann", "x", **on), vote("bo", "y", "yx", **on)])])
    dispute = rule_as(store, "bo")
    assert (len(dispute.item), dispute.about) == (2, ("grades",))
    (kept,) = only_task(store).opinions
    assert (kept.by, only_task(store).by_id[getattr(kept, kept.choice)].reply) == (
        "lead",
        "Canberra.",
    )


def test_a_ruling_can_be_changed_and_taken_back(project, store):
    project.add([RUBRIC, DISPUTED])
    unruled = counted(store)
    rule_as(store, "ann", gold=True)
    dispute = rule_as(store, "bo")
    assert counted(store) == [("lead", 5), ("lead", 0), ("lead", MILLION), ("lead", "reviewed")]
    assert measure(store).disputes[0].gold
    ruling_on(store, dispute)[0].take_back("lead")
    assert (counted(store), gold_items(only_task(store))) == (unruled, set())
    rule_as(store, "ann")
    assert not measure(store).disputes[0].gold


def test_gold_is_asked_as_the_pair_that_people_saw_and_scored(project, store, cli):
    project.add([RUBRIC, DISPUTED])
    cli("team", project.folder, "--lead", "lead", "--add", "cy")
    dispute = rule_as(store, "ann", gold=True)
    assert [len(each.item) for each in ItemQueries(store, "cy").gold()] == [2]
    session = LabelSession(store, "cy", random.Random(0))
    annotation = session.current.annotation
    assert len(session.current.sides) == 2 and not annotation.details
    session.change(annotation.marked((dispute.item[0], Region(step=0, span=(25, 34))), "bad"))
    session.answer("tie")
    judges = cli("quality", project.folder, "--json").json["origins"]["person"]["annotators"]
    scores = {each["name"]: (each["gold"]["value"], each["gold"]["of"]) for each in judges}
    assert scores == {"ann": (1, 3), "bo": (pytest.approx(1 / 3), 3), "cy": (1, 1)}


def test_ones_own_grades_and_marks_can_be_made_gold(project, store):
    project.add([RUBRIC, DISPUTED])
    task_data = only_task(store)
    chosen = task_data.judgements[0]
    gold_from_details(store, task_data.task.id, chosen, "ann")
    assert counted(store) == [("ann", 2), ("ann", 0), ("ann", SYDNEY), ("ann", "reviewed")]
    gold = {each.name: each.gold for each in measure(store).origins["person"].annotators}
    assert (gold["ann"], gold["bo"].of) == (None, 3)
    take_back_verdict(store, task_data.task.id, chosen.item, "ann")
    assert gold_items(only_task(store)) == {chosen.item}
    take_back_gold(store, task_data.task.id, chosen.item, "ann")
    assert only_task(store).judgements == task_data.judgements


def test_where_rulings_go_against_a_person(project, store):
    votes = [vote("ann", "x", strength=2), vote("bo", "y"), vote("lead", "x", note="A", **RULING)]
    project.add([RUBRIC, DISPUTED | {"judgements": DISPUTED["judgements"] + votes}])

    def against(name):
        found = differences(only_task(store), store.rubric, name)
        return [(each.about, each.note, each.is_gold) for each in found]

    rule_as(store, "ann", note="Not Sydney")
    assert against("ann") == against("lead") == []
    assert against(" BO") == [
        ("verdict", "A", False),
        ("grade", "Not Sydney", False),
        ("marks", "Not Sydney", False),
    ]
    rule_as(store, "ann", gold=True)
    assert [is_gold for *_, is_gold in against("bo")] == [True] * 3


@pytest.mark.parametrize(
    ("other", "gold", "batch"), [("p", False, "p"), ("q", False, None), ("p", True, None)]
)
def test_a_ruling_belongs_to_the_batch_of_its_answers(project, store, other, gold, batch):
    project.add([RUBRIC, task(grades("ann", 1, batch="p"), grades("bo", 5, batch=other))])
    rule_as(store, "ann", gold=gold)
    assert [j.batch for j in only_task(store).opinions] == [batch]
