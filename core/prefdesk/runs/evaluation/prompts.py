"""An evaluation's prompts: from a file or a split, and which of them a subject has trained on."""

import heapq
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from prefdesk.domain.rubric import Rubric
from prefdesk.domain.splits.related import TaskLinks, clusters, group_key, prompt_links
from prefdesk.domain.splits.split import task_cluster, task_split
from prefdesk.domain.task import Task, has_media
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadFields, BadInput, PrefdeskError, suggest
from prefdesk.formats.read.exchange_reader import ExchangeLine
from prefdesk.formats.read.incoming import media_from
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.reading import SourceReader
from prefdesk.media.pictures import images_are_local, images_in
from prefdesk.recipes.methods.evaluate import EvaluateRecipe
from prefdesk.rewards.terms.model_terms import RubricTerm
from prefdesk.runs.evaluation.record import EvaluationPrompt, EvaluationRecord
from prefdesk.runs.state.folder import RunFolder
from prefdesk.store.media import IncomingMedia
from prefdesk.store.store import Store
from prefdesk.system.file_names import listed
from prefdesk.system.progress import CancelCheck, Progress

# In the `meta` of a file's task that came into the project only to have its replies judged.
SENT_FROM_FILE = "sent_by_evaluation"
_NO_WORDS = "that ask for no text reply"


def store_file_prompts(
    run: RunFolder, path: Path, options: ReadOptions, progress: Progress
) -> None:
    """Reads the file as an import would, into the run alone. One bad row refuses it."""
    incoming = IncomingMedia(run.media)
    tasks: dict[str, Task] = {}
    wordless = set()
    stage = f"Reading {path.name}"
    uses_rubrics = run.reward and any(isinstance(t, RubricTerm) for t in run.reward.terms)
    reading: SourceReader = SourceReader(
        replace(options, unlabeled=True),
        lambda source: media_from(source, incoming, reading.findings),
        project=run.project,
        check_cancelled=lambda: progress(0, stage),
    )
    with reading:
        for number, record in enumerate(reading.records(reading.sources(path))):
            if not number % 200:
                progress(record.done, stage)
            if isinstance(record.items, BadInput):
                raise PrefdeskError(record.problem(record.items))
            for item in record.items:
                if isinstance(item, ExchangeLine):
                    task = item.task_data.task
                    earlier = tasks.get(task.id, task).details
                    details = (*earlier, *(x for x in task.details if x not in earlier))
                    tasks[task.id] = replace(task, details=details)
                    if not item.task_data.asks_for_words:
                        wordless.add(task.id)
                elif isinstance(item, Rubric) and item.task and uses_rubrics:
                    raise PrefdeskError(
                        f"The tasks of {path} have criteria of their own, which a rubric term "
                        "reads only from the project. Import the file with --map split==test."
                    )
    kept = [task for task in tasks.values() if task.id not in wordless]
    if not kept:
        raise PrefdeskError(f"{path} has no prompt that asks for a text reply.")
    incoming.keep()
    shown = {name for task in kept for name in images_in(task.steps)}
    for file in listed(run.media, "*.*"):
        if file.name not in shown:
            file.unlink()
    incoming.drop()
    EvaluationRecord(run).put(map(EvaluationPrompt, kept), left_out={_NO_WORDS: len(wordless)})


def copy_file_prompts(parent: RunFolder, clone: RunFolder) -> None:
    """An evaluation keeps only those of a file's prompts that it chose, so a clone gets no more."""
    fixed = ["file", *(key for key in ("steps", "sources") if parent.recipe.get(key))]
    if changed := [key for key in fixed if clone.recipe.get(key) != parent.recipe.get(key)]:
        why = "cannot change in a clone, which keeps the prompts: use `prefdesk evaluate --file`"
        raise BadFields(dict.fromkeys(changed, why))
    if parent.media.is_dir():
        shutil.copytree(parent.media, clone.media, dirs_exist_ok=True)
    earlier, record = EvaluationRecord(parent), EvaluationRecord(clone)
    left_out = (earlier.get("plan") or {}).get("left_out") or earlier.get("left_out")
    record.create()
    record.put(earlier.prompts(), left_out=left_out)


def choose_prompts(
    record: EvaluationRecord,
    recipe: EvaluateRecipe,
    store: Store,
    all_read_images: Callable[[], bool],
    check_cancelled: CancelCheck,
) -> tuple[list[EvaluationPrompt], dict[str, int]]:
    """Those that every subject can answer and the reward can score, and how many others there are.

    The others are counted by a reason, which follows the word "prompts".
    """
    assert record.run.reward
    needs = [need for term in record.run.reward.terms for need in term.task_needs(store)]
    left_out = Counter(record.get("left_out") or {})
    advice = ""
    tasks = []
    sources = set()
    for task_data in _candidates(record, recipe, store, check_cancelled):
        task = task_data.task
        source = EvaluationPrompt(task).source
        sources.add(source)
        if recipe.sources and source not in recipe.sources:
            continue
        if task.has_audio:
            left_out["with audio, which no subject can hear"] += 1
        elif not task_data.asks_for_words:
            left_out[_NO_WORDS] += 1
        elif not images_are_local(task.steps):
            left_out["whose pictures are not here"] += 1
        elif has_media(task.steps) and not all_read_images():
            left_out["with pictures, which not every subject reads"] += 1
        elif unmet := next((need for need in needs if not need.is_met(task_data)), None):
            left_out[f"without {unmet.what}"] += 1
            advice = f" {unmet.advice}."
        else:
            tasks.append(task)
    for name in (name for name in recipe.sources if sources and name not in sources):
        known = filter(None, sources)
        raise PrefdeskError(f"No prompt is from the source {name!r}: {suggest(name, known)}")
    if not tasks:
        raise PrefdeskError(_why_none(recipe, +left_out) + advice)
    # Ids are hashes, so the lowest are a random sample, and the same one every time.
    chosen = set(heapq.nsmallest(recipe.steps or len(tasks), (task.id for task in tasks)))
    tasks = [task for task in tasks if task.id in chosen]
    names = _cluster_names(tasks) if recipe.file else map(task_cluster, tasks)
    return list(map(EvaluationPrompt, tasks, names)), dict(+left_out)


def with_training(
    prompts: Sequence[EvaluationPrompt],
    clocks: Sequence[set[int]],
    project: Path,
    check_cancelled: CancelCheck,
) -> list[EvaluationPrompt]:
    """Notes the subjects that had each prompt, or a related one, in their train split.

    `clocks` has, for each subject, the states of the project that it was trained on.
    """
    own = [_links(prompt.task) for prompt in prompts]
    seen: dict[int, set[int]] = {}  # by clock, the prompts' places
    for clock in set().union(*clocks):
        with Store(project, as_of=clock) as store:
            tasks = (each.task for each in store.cancellable_task_data(check_cancelled))
            is_single = store.task_count() == 1
            trained = [
                prompt_links(t.prompt) for t in tasks if is_single or task_split(t) == "train"
            ]
        mixed = (cluster for cluster in clusters(own + trained) if cluster[-1] >= len(own))
        seen[clock] = {place for cluster in mixed for place in cluster}
    return [
        replace(
            prompt,
            trained_by=[n for n, some in enumerate(clocks) if any(place in seen[c] for c in some)],
        )
        for place, prompt in enumerate(prompts)
    ]


def _candidates(
    record: EvaluationRecord, recipe: EvaluateRecipe, store: Store, check_cancelled: CancelCheck
) -> Iterator[TaskData]:
    if recipe.file:
        for prompt in record.prompts():
            check_cancelled()
            yield TaskData(prompt.task)
        return
    for task_data in store.cancellable_task_data(check_cancelled):
        if task_split(task_data.task) == recipe.split and not _was_only_sent(task_data.task):
            yield task_data


def _was_only_sent(task: Task) -> bool:
    """It was picked because two models differ on it, so it would bias a later comparison."""
    return bool(task.details) and all(SENT_FROM_FILE in x.get("meta", {}) for x in task.details)


def _why_none(recipe: EvaluateRecipe, left_out: Counter[str]) -> str:
    place = recipe.file or f"The {recipe.split} split"
    if left_out:
        return f"{place} has only prompts {', or '.join(left_out)}."
    if recipe.file:
        return f"The prompts of {place} were not read. Start it with `prefdesk evaluate --file`."
    return f"{place} has no prompts. Import more, or evaluate on a file."


def _links(task: Task) -> TaskLinks:
    links = prompt_links(task.prompt)
    return links._replace(shared=(*links.shared, group_key(task.group))) if task.group else links


def _cluster_names(tasks: Sequence[Task]) -> Iterable[str]:
    found = clusters(list(map(_links, tasks)))
    names = {member: tasks[cluster[0]].id for cluster in found for member in cluster}
    return (names[place] for place in range(len(tasks)))
