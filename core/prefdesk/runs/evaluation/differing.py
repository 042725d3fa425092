"""The prompts on which two subjects differ, and asking annotators about them blind."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy

from prefdesk.domain.answers.explicit import explicit_answers
from prefdesk.domain.comparison import comparisons, narrowed
from prefdesk.domain.content import Json
from prefdesk.domain.generation import Generation
from prefdesk.domain.reference import references
from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import Task, merge_details
from prefdesk.domain.votes import count_votes
from prefdesk.errors import PrefdeskError, suggest
from prefdesk.formats.read.importing import import_lines
from prefdesk.rewards.evaluation.verdict import interval_words
from prefdesk.runs.evaluation.prompts import SENT_FROM_FILE
from prefdesk.runs.evaluation.queueing import result_of
from prefdesk.runs.evaluation.record import EvaluationRecord, ReplyKey, ReplyOutcome, SentPair
from prefdesk.runs.evaluation.results import PromptFigures
from prefdesk.runs.replies import priority_at, reply_fields, with_media_in
from prefdesk.runs.state.folder import RunFolder, made_file, run_path
from prefdesk.stats.accuracy import mean_share
from prefdesk.store.store import Store
from prefdesk.system.file_names import listed
from prefdesk.system.files import clear_away
from prefdesk.system.wording import count

_ROUNDING = 1e-9


@dataclass(frozen=True)
class ScoredReply:
    """A reply, with its reward and whether it passed."""

    generation: Generation
    outcome: ReplyOutcome

    def dump(self) -> Json:
        about = {"reward": self.outcome.reward, "passed": self.outcome.passed}
        return self.generation.body | about | {"cut_off": self.outcome.cut_off}


@dataclass(frozen=True)
class DifferingPrompt:
    """A prompt on which two subjects have different figures, with a reply of each.

    The replies are the best of the subject that is ahead, and the worst of the other.
    """

    task: Task
    shown: Task  # with paths for the pictures that the project does not hold
    source: str | None
    figures: tuple[float, float]  # each subject's pass rate here, or else its mean reward
    replies: tuple[ScoredReply, ScoredReply]
    is_sent: bool

    @property
    def difference(self) -> float:
        return self.figures[0] - self.figures[1]

    @property
    def reference(self) -> str:
        """The first that the task accepts, on one line. Of a worked solution, only its answer."""
        text = next(iter(references(self.task)), "")
        stated = explicit_answers(text)
        return " ".join((stated[-1].text if stated else text).split())

    def dump(self) -> Json:
        sides = {
            side: {"figure": figure, "reply": reply.dump()}
            for side, figure, reply in zip("ab", self.figures, self.replies, strict=True)
        }
        about = {"source": self.source, "difference": self.difference, "sent": self.is_sent}
        return {"task": self.task.id} | self.task.body | about | sides


def differing_prompts(project: Path, name: str, a: str, b: str) -> list[DifferingPrompt]:
    """The largest differences come first, whichever subject is ahead."""
    with RunFolder(run_path(project, name)) as run:
        return _differing(EvaluationRecord(run), *_places(run, a, b))


def differing_json(project: Path, name: str, a: str, b: str) -> Json:
    prompts = [each.dump() for each in differing_prompts(project, name, a, b)]
    return {"a": a, "b": b, "prompts": prompts, "annotators": blind_verdict(project, name, a, b)}


def tally_sentence(prompts: Sequence[DifferingPrompt], a: str, b: str) -> str:
    ahead = sum(each.difference > 0 for each in prompts)
    return f"{a} is ahead on {count(ahead, 'prompt')}, and {b} on {len(prompts) - ahead:,}."


def send_differing(
    project: Path,
    name: str,
    a: str,
    b: str,
    most: int | None = None,
) -> Json:
    """Puts pairs that were not sent yet at the front of the annotators' queue.

    Of more than `most`, a random sample goes. A file's prompts join the project's test split.
    Those that the project already has in a split that is learned from are `withheld`.
    """
    if most is not None and most < 1:
        raise PrefdeskError(f"The number of pairs to send should be at least 1, not {most}")
    with RunFolder(run_path(project, name)) as run, Store(project) as store:
        record = EvaluationRecord(run)
        places = _places(run, a, b)
        unsent = [each for each in _differing(record, *places) if not each.is_sent]
        splits = {each.task.id: _project_split(store, each.task) for each in unsent}
        allowed = ("test", "excluded", run.recipe.get("split"), None)
        sendable = [each for each in unsent if splits[each.task.id] in allowed]
        # By their ids, which are hashes. The largest differences would be no fair sample.
        chosen = sorted(sendable, key=lambda each: each.task.id)[:most]
        request = run.origin | {"priority": priority_at(store.clock() + 1)}
        lines = [_line(run, each, (a, b), request, splits[each.task.id] is None) for each in chosen]
        import_lines(store, lines, f"pairs of {name}")
        arrived = [each for each in chosen if _project_split(store, each.task)]
        record.add_sent(_sent_pair(each, *places) for each in arrived)
        for file in listed(run.media, "*.*"):
            if (store.media / file.name).is_file():  # so that an erasure leaves no copy
                clear_away(file)
        if arrived:
            text = f"Sent {count(len(arrived), 'pair')} of {a} and {b} to annotators"
            run.add_event(run.recorded_status().step, "sent", text)
    return {"sent": len(arrived), "withheld": len(unsent) - len(sendable)}


def sent_sentence(report: Json) -> str:
    text = f"Put {count(report['sent'], 'pair')} at the front of the annotators' queue."
    if report["withheld"]:
        text += f" Withheld {report['withheld']:,}, whose prompts this project trains on."
    return text


def blind_verdict(project: Path, name: str, a: str, b: str) -> Json:
    """What people have said so far of the pairs that were sent. A tie counts as half."""
    with RunFolder(run_path(project, name)) as run, Store(project) as store:
        record = EvaluationRecord(run)
        sent = record.sent(*_places(run, a, b))
        clusters = {prompt.task.id: prompt.cluster for prompt in record.prompts()} if sent else {}
        votes = {pair: fmean(some) for pair in sent if (some := _votes_for_a(store, pair))}
    found: Json = {"sent": len(sent), "judged": len(votes)}
    found |= dict.fromkeys(("win_rate", "interval", "agreement"))
    if votes:
        rate = mean_share((clusters[pair.task], vote) for pair, vote in votes.items())
        agreement = fmean(vote if pair.lead > 0 else 1 - vote for pair, vote in votes.items())
        found |= {"win_rate": rate.value, "interval": list(rate.interval), "agreement": agreement}
    return found


def verdict_sentence(verdict: Json, a: str) -> str:
    """Empty while nothing was sent."""
    if not verdict["sent"]:
        return ""
    if not verdict["judged"]:
        return f"Annotators have yet to judge {count(verdict['sent'], 'pair')}."
    return (
        f"Annotators judged {verdict['judged']:,} of {count(verdict['sent'], 'pair')}. They "
        f"preferred {a} in {verdict['win_rate']:.0%} ({interval_words(verdict['interval'])}), "
        f"and sided with the reward in {verdict['agreement']:.0%}."
    )


def _places(run: RunFolder, a: str, b: str) -> tuple[int, int]:
    names = [subject["name"] for subject in result_of(run)["subjects"]]
    for name in (name for name in (a, b) if name not in names):
        raise PrefdeskError(f"{run.name} has no subject {name!r}: {suggest(name, names)}")
    return names.index(a), names.index(b)


def _differing(record: EvaluationRecord, a: int, b: int) -> list[DifferingPrompt]:
    prompts = record.prompts()
    outcomes = record.outcomes()
    figures = PromptFigures(prompts, outcomes, len(record.get("plan")["names"])).main
    gaps = figures[a] - figures[b]
    sent = {pair.task for pair in record.sent(a, b)}
    found = []
    for place in numpy.flatnonzero(abs(gaps) > _ROUNDING):  # which a missing figure is not
        prompt = prompts[place]
        replies = record.replies(prompt.task.id)
        first, second = (_worst_to_best(subject, replies, outcomes) for subject in (a, b))
        found.append(
            DifferingPrompt(
                prompt.task,
                record.located(prompt.task),
                prompt.source,
                (float(figures[a, place]), float(figures[b, place])),
                (first[-1], second[0]) if gaps[place] > 0 else (first[0], second[-1]),
                prompt.task.id in sent,
            )
        )
    # A judge that samples may score one text in two ways, which leaves nothing to compare.
    distinct = [x for x in found if x.replies[0].generation.body != x.replies[1].generation.body]
    return sorted(distinct, key=lambda each: -abs(each.difference))


def _worst_to_best(
    subject: int, replies: Mapping[ReplyKey, Generation], outcomes: Mapping[ReplyKey, ReplyOutcome]
) -> Sequence[ScoredReply]:
    own = (ScoredReply(x, outcomes[key]) for key, x in replies.items() if key.subject == subject)
    scored = [reply for reply in own if reply.outcome.reward is not None]
    return sorted(scored, key=lambda reply: (bool(reply.outcome.passed), reply.outcome.reward))


def _project_split(store: Store, task: Task) -> str | None:
    """None for a task that the project does not show."""
    if not store.db.value("SELECT 1 FROM live_tasks WHERE id = ?", (task.id,)):
        return None
    return task_split(store.task_data(task.id).task)


def _line(
    run: RunFolder, prompt: DifferingPrompt, names: Sequence[str], request: Json, is_new: bool
) -> Json:
    task = prompt.task
    sides = [
        reply_fields(task.id, x.generation.body, x.outcome.cut_off, model=name, on_request=True)
        for x, name in zip(prompt.replies, names, strict=True)
    ]
    random.shuffle(sides)
    line = task.body | {
        "trajectories": sides,
        "requests": [request | {"trajectories": sorted(side["id"] for side in sides)}],
    }
    if is_new and run.recipe.get("file"):
        details = merge_details(task.details)
        meta = details.get("meta", {}) | {SENT_FROM_FILE: run.name}
        line |= details | {"split": "test", "meta": meta}
    return with_media_in(partial(made_file, run.path), line)


def _sent_pair(prompt: DifferingPrompt, a: int, b: int) -> SentPair:
    task = prompt.task.id
    first, second = (reply.generation.trajectory(task).id for reply in prompt.replies)
    return SentPair(task, a, b, first, second, prompt.difference)


def _votes_for_a(store: Store, pair: SentPair) -> list[float]:
    by_people = (each for each in store.comparisons(pair.task) if each.origin == "person")
    answers = filter(None, (narrowed(each, pair.a_reply, pair.b_reply) for each in by_people))
    return [
        float(each.winner == pair.a_reply) if each.strength else 0.5
        for judgement in count_votes(list(answers)).judgements
        for each in comparisons(judgement)
        if each.winner != each.loser
    ]
