"""A lead and three annotators, and ways to make batches and work through them."""

import random
from types import SimpleNamespace

from prefdesk.domain.roster import Member
from prefdesk.labeling.batches.changes import draft_batch, save_batch, task_filter
from prefdesk.labeling.members import change_members
from prefdesk.labeling.session import LabelSession
from support.data import pair
from support.team import add

ANNOTATORS = ("ann", "bo", "cy")


def staff(store, tasks=30):
    """Every third task is from the source `web`, and the others from `books`."""
    add(store, *(pair(f"Q{n}") | {"source": "books" if n % 3 else "web"} for n in range(tasks)))
    lead = Member(name="lead", role="lead", share=0)
    change_members(store, [lead, *(Member(name=name) for name in ANNOTATORS)])
    store.change_project_settings({"gold_every": 0, "repeat_every": 0})


def make(store, name, size=None, filters=None, **terms):
    """Gives the ids of its tasks."""
    draft = draft_batch(store, name, "lead", task_filter(filters or {}), size, **terms)
    save_batch(store, draft)
    return set(draft.tasks)


def work(store, name, most=1000, prefers="one"):
    """Answers what is offered, in 20 seconds each, and gives the tasks in that order."""
    session = LabelSession(store, name, random.Random(0), SimpleNamespace(seconds=20.0, reset=bool))
    done = []
    while session.current and len(done) < most:
        done.append(session.current.task.id)
        session.answer(
            "a_better" if session.current.sides[0].body["text"] == prefers else "b_better"
        )
    return done
