"""A small team project with worked examples and practice items."""

from prefdesk.domain.judgement import Preference
from prefdesk.domain.roster import Member
from prefdesk.domain.task import Task
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.members import change_members
from prefdesk.labeling.teaching.round import PracticeRound
from prefdesk.study.teaching.editing import teach_item
from support.data import pair
from support.team import add


def make_team(store, pairs=6):
    """Each of ann and bo is owed every pair. In each, the first reply is the good one."""
    add(
        store, *(pair(f"Q{n}", f"good {n}", f"poor {n}") | {"split": "train"} for n in range(pairs))
    )
    people = [Member(name="lead", role="lead", share=0), Member(name="ann"), Member(name="bo")]
    change_members(store, people, [])
    store.change_project_settings({"overlap": 2, "repeat_every": 0})


def sides_of(store, prompt):
    return tuple(store.task_data(Task(prompt).id).by_id)


def teach(store, prompt, purpose="practice", why="A answers the question."):
    a, b = sides_of(store, prompt)
    right = Preference(a=a, b=b, choice="a", strength=1)
    return teach_item(store, "lead", Task(prompt).id, (a, b), [right], why, purpose)


def practise(store, name, choices):
    """Answers one item for each letter, and gives the round."""
    practice = PracticeRound(store, name)
    for choice in choices:
        a, b = practice.current.shown
        practice.answer(practice.current, Annotation(Preference(a=a, b=b, choice=choice)), 2.0)
    return practice
