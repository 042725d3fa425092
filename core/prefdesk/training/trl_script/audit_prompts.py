"""The prompts of a script's audits: held-out ones that are nowhere in its training data."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from prefdesk.domain.splits.generic_turns import is_generic
from prefdesk.domain.splits.split import task_cluster, task_split
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.store.queries.audit_labels import is_live, is_removed
from prefdesk.store.store import Store
from prefdesk.training.trl_script.conversations import task_of, text_of

# The first of these that a dataset has holds its prompts.
_COLUMNS = ("prompt", "messages", "text", "chosen", "input_ids", "prompt_ids", "chosen_ids")
_OPENING = 3  # words, by which a prompt is first looked for
_SHORTEST_QUESTION = 5  # words. Fewer stand in other prompts by chance

Words = tuple[str, ...]


def held_out_tasks(
    store: Store, trainer: Any, tokenizer: Any, heartbeat: Callable[[], None]
) -> tuple[list[Task], list[Task]]:
    """The tasks to audit on, and those of them that the project lacks.

    They are of the project's audit split, or if that leaves none, of the script's `eval_dataset`.
    """
    if is_stream(trainer.train_dataset):
        raise PrefdeskError("Its dataset is a stream, which cannot be checked for audit prompts")
    evaluated = {task.id: task for task in _evaluated_tasks(trainer.eval_dataset)}
    own = [
        data.task
        for data in store.cancellable_task_data(heartbeat)
        if task_split(data.task) == "audit" and data.asks_for_words and data.is_text
    ]
    prompts = _training_prompts(trainer.train_dataset, tokenizer, heartbeat)
    trained = found_among([*own, *evaluated.values()], prompts)
    related = {task_cluster(task) for task in own if task.id in trained}
    if tasks := [task for task in own if task_cluster(task) not in related]:
        return tasks, []
    untrained = [task for task in evaluated.values() if task.id not in trained]
    if untrained and (tasks := _allowed_by_project(store, untrained, heartbeat)):
        return tasks, [task for task in tasks if not is_live(store, task.id)]
    raise PrefdeskError(
        "No prompt of the project's audit split, or of an `eval_dataset`, is outside its training "
        "data and the project's test split. Import some with the split `audit`"
    )


def _allowed_by_project(
    store: Store, tasks: Sequence[Task], heartbeat: Callable[[], None]
) -> list[Task]:
    """Less those that it keeps for tests, under whatever template, and those that it removed."""
    kept_out = (
        [{"role": step.role, "content": step.text} for step in data.task.steps]
        for data in store.cancellable_task_data(heartbeat)
        if task_split(data.task) in ("test", "excluded")
    )
    tested = found_among(tasks, kept_out)
    with Store(store.folder) as now:
        return [task for task in tasks if task.id not in tested and not is_removed(now, task.id)]


def found_among(tasks: Sequence[Task], prompts: Iterable[Any]) -> set[str]:
    """The ids of those that are one of the prompts, whatever the case and punctuation.

    Either may have a template around it. So a task's last user turn is looked for in each prompt,
    and each prompt's in the task's. A prompt is text or messages.
    """
    asked: dict[Words, list[str]] = defaultdict(list)
    for task in tasks:
        turns = [step for step in task.steps if step.role == "user"] or task.steps
        asked[_words(turns[-1].text)].append(task.id)
    wanted, questions = _Phrases(asked), _Phrases()
    found: set[Words] = {()}  # one without words cannot be looked for
    for prompt in prompts:
        found.update(wanted.within(_words(text_of(prompt))))
        question = _last_user_turn(prompt)
        if len(words := _words(question)) >= _SHORTEST_QUESTION and not is_generic(question):
            questions.add(words)
    found.update(words for words in asked if any(questions.within(words)))
    return {task for words in found for task in asked.get(words, ())}


class _Phrases:
    """Runs of words to look for. It keeps only their hashes, as they may be a whole dataset's."""

    def __init__(self, phrases: Iterable[Words] = ()) -> None:
        self._hashes: set[int] = set()
        self._lengths: dict[Words, set[int]] = defaultdict(set)  # by opening
        self._sizes: set[int] = set()  # of the openings
        for words in phrases:
            self.add(words)

    def add(self, words: Words) -> None:
        opening = words[:_OPENING]
        self._hashes.add(hash(words))
        self._lengths[opening].add(len(words))
        self._sizes.add(len(opening))

    def within(self, words: Words) -> Iterator[Words]:
        for size in self._sizes:
            openings = zip(*(words[n:] for n in range(size)), strict=False)
            for start, opening in enumerate(openings):
                for length in self._lengths.get(opening, ()):
                    if hash(phrase := words[start : start + length]) in self._hashes:
                        yield phrase


def _last_user_turn(prompt: Any) -> str:
    if not isinstance(prompt, list):
        return text_of(prompt)
    turns = [each for each in prompt if isinstance(each, dict) and each.get("role") == "user"]
    return text_of(turns[-1:])


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__")


def first_prompt(dataset: Any) -> Any:
    """Text, messages or token ids, as the script's data has them."""
    row = dataset[0]
    return row[_column(row)]


def _column(row: Any) -> str:
    for name in _COLUMNS:
        if name in row:
            return name
    raise PrefdeskError("Its dataset has no column in which to look for the audit prompts")


def _training_prompts(dataset: Any, tokenizer: Any, heartbeat: Callable[[], None]) -> Iterator[Any]:
    column = _column(dataset[0])
    rows = (dataset[n] for n in range(len(dataset)))
    if getattr(dataset, "format", {}).get("type", "other") is None:  # plain Arrow, so much quicker
        rows = (row for row in dataset.select_columns(column))
    for row in rows:
        heartbeat()
        yield tokenizer.decode(row[column]) if column.endswith("_ids") else row[column]


def _evaluated_tasks(datasets: Any) -> Iterator[Task]:
    for dataset in datasets.values() if isinstance(datasets, dict) else [datasets]:
        for n in range(0 if is_stream(dataset) else len(dataset)):
            row = dataset[n]
            prompt = row.get("prompt") or row.get("messages", [])[:-1]
            if prompt and not (row.get("image") or row.get("images")):
                yield task_of(prompt)


def _words(text: str) -> Words:
    """A character of a script without spaces counts as a word."""
    return tuple(re.findall(r"[^\W\u0e00-\U0010ffff]+|\w", text.casefold()))
