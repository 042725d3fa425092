"""Testing a reward or a judge, and the result in figures and in words."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.domain.steps import MediaMap
from prefdesk.errors import PrefdeskError
from prefdesk.formats.read.options import ReadOptions
from prefdesk.rewards.evaluation.benchmark import (
    BenchmarkItem,
    ScoredItem,
    benchmark_figures,
    headline_figures,
)
from prefdesk.rewards.evaluation.verdict import interval_words
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.reward_evaluation.items import read_file, read_test_split
from prefdesk.runs.reward_evaluation.subject import RewardSubject, as_outside_judge, find_subject
from prefdesk.runs.reward_evaluation.trained_on import training_data
from prefdesk.runs.scheduler.approval import approve_job
from prefdesk.runs.scheduler.references import recipe_references
from prefdesk.store.media import ABSENT, IncomingMedia, is_remote
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress, no_progress
from prefdesk.system.wording import count

BASELINE_NAMES = {
    "longer": "The longer reply wins",
    "shorter": "The shorter reply wins",
    "reference_overlap": "Word overlap with the reference",
}
_ITEMS_AT_ONCE = 32  # of one task


def evaluate_reward(
    project: Path,
    name: str,
    file: Path | None,
    options: ReadOptions,
    inference: InferenceClient,
    server: str | None = None,
    progress: Progress = no_progress,
    notify: Callable[[str], object] = lambda _: None,
) -> Json:
    """Without a `file`, on the test split. With a `server`, `name` is its model, as a judge.

    `notify` is told of each server that gets the tasks, before it does.
    """
    if not file and options != ReadOptions():
        raise PrefdeskError("A mapping, a part or an encoding is for a file, and none is given.")
    subject = find_subject(project, name, server)
    typed = list(recipe_references({"server": server, "reward": name}, project))
    for notice in approve_job(subject.references, typed):
        notify(notice)
    if not subject.sends_images:  # the pictures are neither stored nor sent
        options = replace(options, outside_media=True)
    with Store(project) as store, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        incoming = IncomingMedia(Path(folder))

        def path_of(_kind: str, address: str) -> str:
            is_brought = file and not (is_remote(address) or address.startswith(ABSENT))
            return str(incoming.path(address)) if is_brought else address

        if file:
            benchmark = read_file(store, file, options, incoming, progress)
        else:
            benchmark = read_test_split(store, progress)
        progress(0, f"Loading {name}")
        how = []
        if judge := as_outside_judge(subject, name, inference):
            subject = judge
            how.append(f"{name} has no trained reward head, so it was asked as a judge.")
        try:
            scored = list(_scored(subject, benchmark.items, inference, path_of, progress))
            if not scored:
                raise PrefdeskError(f"{name} could score no pair: {'; '.join(subject.problems)}")
        except PrefdeskError as error:
            raise PrefdeskError(" ".join([*how, str(error)])) from None
        # The test split is never trained on.
        overlap = _overlap(store, subject.runs if file else set(), scored)
    warnings = [
        *(f"Left out, with no score: {n:,} ({why})" for why, n in subject.problems.items()),
        *(f"For {count(n, 'task')}: {text}" for text, n in subject.warnings.items()),
        *_overlap_warning(overlap, len(scored)),
    ]
    return (
        {"reward": name, "kind": "judge" if subject.judge else "reward"}
        | benchmark_figures(scored)
        | overlap
        | {"missing": subject.problems.total(), "warnings": warnings}
        | {"notes": [*how, *benchmark.notes]}
    )


def verdict(result: Json) -> tuple[str, str]:
    """A headline, and what it comes to beside the strongest baseline."""
    what = count(result["pairs"], "best-of-n row" if result["best_of_n"] else "pair")
    if result["best_of_n"] and len(result["subsets"]) > 1:
        what += f", as the mean over {count(len(result['subsets']), 'subset')}"
    best = max(result["baselines"], key=result["baselines"].get)
    bar = result["baselines"][best]
    degree = "no" if result["accuracy"] <= bar else "not clearly"
    degree = "clearly" if result["interval"][0] > bar else degree
    return (
        f"Accuracy {result['accuracy']:.0%} (95% interval {interval_words(result['interval'])}), "
        f"on {what}.",
        f"It is {degree} better than the strongest baseline, “{BASELINE_NAMES[best].lower()}” "
        f"({bar:.0%}).",
    )


def _scored(
    subject: RewardSubject,
    items: Sequence[BenchmarkItem],
    inference: InferenceClient,
    media: MediaMap,
    progress: Progress,
) -> Iterator[ScoredItem]:
    done = 0
    for _, group in groupby(items, lambda item: item.task):
        of_task = list(group)
        for start in range(0, len(of_task), _ITEMS_AT_ONCE):
            some = of_task[start : start + _ITEMS_AT_ONCE]
            for item, scores in zip(some, subject.scores(inference, some, media), strict=True):
                if scores is not None:
                    yield ScoredItem(item, scores)
            done += len(some)
            progress(done / len(items), f"Scored {done:,} of {len(items):,}")


def _overlap(store: Store, runs: set[str], scored: Sequence[ScoredItem]) -> Json:
    trained = training_data(store, runs, [each.item for each in scored])
    unseen = [each for each in scored if each.item.task.id not in trained.tasks]
    return {
        "trained_on": sum(trained.has_pair_of(each.item) for each in scored),
        "trained_on_prompt": len(scored) - len(unseen),
        "unseen": headline_figures(unseen) if 0 < len(unseen) < len(scored) else None,
    }


def _overlap_warning(overlap: Json, total: int) -> Iterator[str]:
    if not overlap["trained_on_prompt"]:
        return
    text = (
        f"It was trained on {overlap['trained_on']:,} of these {count(total, 'pair')}, and on the "
        f"prompts of {overlap['trained_on_prompt']:,}, so the accuracy flatters it."
    )
    unseen = overlap["unseen"]
    if unseen:
        text += (
            f" On the other {unseen['pairs']:,} it gets {unseen['accuracy']:.0%} "
            f"({interval_words(unseen['interval'])})."
        )
    yield text
