"""The prompts of a script's audits: held-out ones that are nowhere in its training data."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch

from prefdesk.domain.splits.split import task_cluster, task_split
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.store.store import Store
from prefdesk.training.trl_script.conversations import task_of, text_of

# The first of these that a dataset has holds its prompts.
_COLUMNS = ("prompt", "messages", "text", "chosen", "input_ids", "prompt_ids", "chosen_ids")
_OPENING = 3  # words, by which a prompt is first looked for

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
    own, known = [], set()
    for data in store.cancellable_task_data(heartbeat):
        split = task_split(data.task)
        if data.task.id in evaluated:
            known.add(data.task.id)
            if split in ("test", "excluded"):
                del evaluated[data.task.id]
        if split == "audit" and data.asks_for_words and data.is_text:
            own.append(data.task)
    texts = _training_texts(trainer.train_dataset, tokenizer, heartbeat)
    trained = trained_on([*own, *evaluated.values()], texts)
    related = {task_cluster(task) for task in own if task.id in trained}
    if tasks := [task for task in own if task_cluster(task) not in related]:
        return tasks, []
    if tasks := [task for task in evaluated.values() if task.id not in trained]:
        return tasks, [task for task in tasks if task.id not in known]
    raise PrefdeskError(
        "No prompt of the project's audit split, or of an `eval_dataset`, is outside its training "
        "data. Import some with the split `audit`"
    )


def trained_on(tasks: Sequence[Task], texts: Iterable[str]) -> set[str]:
    """The ids of those whose last user turn is in a text, whatever its case and punctuation."""
    wanted: dict[Words, list[str]] = defaultdict(list)
    for task in tasks:
        asked = [step for step in task.steps if step.role == "user"] or task.steps
        wanted[_words(asked[-1].text)].append(task.id)
    lengths: dict[Words, set[int]] = defaultdict(set)
    for words in wanted:
        lengths[words[:_OPENING]].add(len(words))
    sizes = {len(opening) for opening in lengths}
    found: set[str] = set()
    for words in map(_words, texts):
        for size in sizes:
            openings = zip(*(words[n:] for n in range(size)), strict=False)
            for start, opening in enumerate(openings):
                for length in lengths.get(opening, ()):
                    found.update(wanted.pop(words[start : start + length], ()))
    return found | set(wanted.get((), ()))  # one without words cannot be looked for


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


def _training_texts(dataset: Any, tokenizer: Any, heartbeat: Callable[[], None]) -> Iterator[str]:
    column = _column(dataset[0])
    rows = (dataset[n] for n in range(len(dataset)))
    if getattr(dataset, "format", {}).get("type", "other") is None:  # plain Arrow, so much quicker
        rows = (row for row in dataset.select_columns(column))
    for row in rows:
        heartbeat()
        yield tokenizer.decode(row[column]) if column.endswith("_ids") else text_of(row[column])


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
