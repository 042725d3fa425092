"""Asking a language model for criteria that explain people's preferences and notes."""

import re
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.judgement import Judgement, is_neutral
from prefdesk.domain.rubric import is_similar
from prefdesk.domain.splits.split import task_split
from prefdesk.domain.steps import transcript
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.judges.questions import Judge, JudgePrompt
from prefdesk.labeling.lettering import letter_key
from prefdesk.labeling.rubric_writing.trial import own_judgements
from prefdesk.store.queries.items import ItemQueries
from prefdesk.store.store import Store

_TASKS_READ = 2000
_LIST_MARK = re.compile(r"^\W*(?:\d+[.)]\s*)?(?i:(?:criterion|rule)\s*\d*:)?\W*")
_ASK = (
    "A person preferred the first reply to the second. Write a general rule for good replies that "
    "explains this choice, in at most twelve words. Do not mention this request. "
    'Begin with "The reply".'
)
_ASK_OF_A_TASK = (
    "Write one criterion for grading replies to this request, about {}. Make it specific to this "
    'request, in at most twenty words. Begin with "The reply".'
)
_ASPECTS = (
    "the fact or result that a good reply must give",
    "something else that a complete reply must cover",
    "an instruction in the request that a reply must follow",
    "a likely mistake that a reply must avoid",
    "how a reply should be presented",
)


def draft_questions(store: Store, most: int, author: str | None = None) -> list[JudgePrompt]:
    """One pair a task; those with notes first. The test split must not shape a reward's rubric.

    With an `author`, it reads that person's own answers and nobody else's.
    """
    tasks = store.all_task_data()
    if author:
        answered = ItemQueries(store, author).latest_answers(_TASKS_READ)
        tasks = map(store.task_data, dict.fromkeys(task for task, _ in answered))
    labelled = islice((c for c in tasks if c.judgements and c.is_text), _TASKS_READ)
    usable = (c for c in labelled if task_split(c.task) not in ("test", "excluded"))
    return _pair_questions(usable, author)[:most]


def task_questions(store: Store, task: str, author: str) -> list[JudgePrompt]:
    """For one task's own rubric: of the author's own pair, if any, and then of the prompt alone."""
    task_data = store.task_data(task)
    if not task_data.is_text:
        raise PrefdeskError("A model drafts criteria only for a task of text.")
    request = (("request", transcript(task_data.task.steps, "user")),)
    asked = [JudgePrompt(request, _ASK_OF_A_TASK.format(aspect)) for aspect in _ASPECTS]
    return [*_pair_questions([task_data], author), *asked]


def _pair_questions(tasks: Iterable[TaskData], author: str | None) -> list[JudgePrompt]:
    found = []
    for task_data in tasks:
        opinions = own_judgements(task_data, author) if author else task_data.opinions
        people = [j for j in opinions if j.origin != "model"]
        pairs = [(j, pair) for j in people for pair in comparisons(j) if pair.strength]
        if not pairs:
            continue
        judgement, pair = max(pairs, key=lambda each: (bool(each[0].note), each[1].strength))
        faults = (j for j in people if j.kind == "mark" and j.targets[0][0] == pair.loser)
        notes = [_note(judgement, pair.winner, pair.loser)]
        for fault in filterfalse(is_neutral, faults):
            notes += [getattr(fault, "tag", None), _note(fault, pair.winner, pair.loser)]
        texts = [
            ("request", transcript(task_data.task.steps, "user")),
            ("preferred", transcript(task_data.by_id[pair.winner].steps, "assistant")),
            ("rejected", transcript(task_data.by_id[pair.loser].steps, "assistant")),
        ]
        if any(notes):
            texts.append(("notes_of_the_person", "\n".join(dict.fromkeys(filter(None, notes)))))
        found.append(
            (not any(notes), -pair.strength, task_data.task.id, JudgePrompt(tuple(texts), _ASK))
        )
    return [question for *_, question in sorted(found)]


def _note(judgement: Judgement, winner: str, loser: str) -> str | None:
    """With what its letters stand for, since its writer saw the replies in a shuffled order."""
    key = letter_key(judgement, {winner: "the preferred reply", loser: "the rejected reply"}.get)
    return f"{judgement.note} ({key})" if key else judgement.note


def draft_criterion(judge: Judge, question: JudgePrompt) -> str | None:
    lines = (
        line for line in judge.write(question, 40).splitlines() if not line.rstrip().endswith(":")
    )
    first = next(filter(None, (_LIST_MARK.sub("", line) for line in lines)), "")
    sentence = re.split(r"(?<=[.!?])\s", first)[0].strip(' *".')
    return sentence[:200] if len(sentence.split()) >= 3 else None


def is_new(text: str, known: Sequence[str]) -> bool:
    return not any(is_similar(text, other) for other in known)
