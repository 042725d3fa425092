"""A lead and two annotators, for the tests of feedback."""

import random

from prefdesk.domain.judgement import Preference
from prefdesk.domain.region import Region
from prefdesk.domain.roster import Member
from prefdesk.labeling.members import change_members
from prefdesk.labeling.session import LabelSession
from prefdesk.quality.disputes import rule
from support.data import pair
from support.team import add

SPAN = Region(step=0, span=(0, 2))


def start_study(store, tasks=3, split="train"):
    add(store, *(pair(f"Q{n}") | {"split": split} for n in range(tasks)))
    lead = Member(name="lea", role="lead", share=0)
    change_members(store, [lead, Member(name="ann"), Member(name="bo")])
    store.change_project_settings({"overlap": 2, "gold_every": 0, "repeat_every": 0})


def sitting(store, name="ann"):
    return LabelSession(store, name, random.Random(0))


def answer_with_mark(store, name="ann"):
    """Gives the task, and the verdict."""
    session = sitting(store, name)
    item = session.current
    session.change(item.annotation.marked((item.ids[0], SPAN), "bad"))
    session.answer("a_better")
    return item.task.id, next(j for j in standing(store, item.task.id, name) if j.is_verdict)


def answer_all(store, name):
    session = sitting(store, name)
    while session.current:
        session.answer("a_better")


def standing(store, task, name="ann"):
    return [j for j in store.task_data(task).judgements if j.by == name]


def overrule(store, task, note="", name="ann"):
    """The lead, who sees the sides the other way round, prefers the other one."""
    given = next(j for j in standing(store, task, name) if j.is_verdict)
    ruling = Preference(a=given.b, b=given.a, choice="a", strength=1, shown=(given.b, given.a))
    rule(store, task, ruling, "lea", note)
    return given.item
