"""Tasks on which people's grades and marks differ."""

from prefdesk.labeling.ruling.draft import DetailRuling
from prefdesk.quality.detail_answers import JudgeKey
from prefdesk.quality.report import measure

RUBRIC = {
    "rubric": "quality",
    "criteria": [
        {"id": "clear", "text": "Is clear", "scale": [1, 5]},
        {"id": "true", "text": "Is true"},
    ],
}
TEXT = "The capital of Australia is Sydney, a city of five million people."
SYDNEY, MILLION = (28, 34), (46, 58)
RULING = {"meta": {"ruling": True}}


def said(by, kind, **fields):
    return {"kind": kind, "on": "x", "by": by, "origin": "person", "shown": ["y", "x"]} | fields


def grades(by, clear=None, true=None, **more):
    given = {"clear": clear, "true": true}
    return [
        said(by, "grade", rubric="quality", criterion=name, value=value, **more)
        for name, value in given.items()
        if value is not None
    ]


def faults(by, *spans, reviewed=True, **more):
    marks = [
        said(by, "mark", verdict="bad", region={"step": 0, "span": span}, **more) for span in spans
    ]
    more.pop("tag", None)
    return marks + [said(by, "reviewed", **more)] * reviewed


def task(*answers, prompt="What is the capital of Australia?", **more):
    sides = [{"id": "x", "text": TEXT}, {"id": "y", "text": "Canberra."}]
    judgements = [judgement for each in answers for judgement in each]
    return {"prompt": prompt, "trajectories": sides, "judgements": judgements} | more


def ruling_on(store, dispute):
    ruling = DetailRuling(store, dispute.task, dispute.item)
    return ruling, ruling.first_draft()


def graded(ruling, draft, **values):
    for cell in ruling.grading(draft).open_cells:
        if cell.criterion.id in values:
            draft = ruling.grading(draft).given(cell, values[cell.criterion.id])
    return draft


def rule_as(store, judge, lead="lead", note="", gold=False):
    """Rules the first dispute on grades and marks as that judge answered."""
    dispute = next(each for each in measure(store).disputes if not each.is_on_verdict)
    ruling, draft = ruling_on(store, dispute)
    ruling.save(ruling.taken_from(JudgeKey("person", judge), draft), lead, note, gold=gold)
    return dispute


def counted(store):
    """What training gets of each kind: its judge, and a grade's value or a mark's span."""
    found = []
    for each in (j for task_data in store.all_task_data() for j in task_data.opinions):
        region = getattr(each, "region", None)
        found.append((each.by, region.span if region else getattr(each, "value", each.kind)))
    return found
