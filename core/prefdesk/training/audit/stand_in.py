"""The stand-in judge of a run's audits."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.judgement import Choice, Origin, Preference
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.domain.task import Task, Trajectory, TrajectoryDetails
from prefdesk.judges.questions import choice_of, pair_questions
from prefdesk.recipes.keys.audit import AuditedRecipe
from prefdesk.runs.audits.follow_up import reserved_pairs
from prefdesk.runs.audits.reserve import ReservedPair
from prefdesk.runs.audits.results import prompt_clusters
from prefdesk.runs.audits.review import JudgedAudit, is_significant, plan_follow_up
from prefdesk.runs.judge_names import judge_signature, rule_signature
from prefdesk.runs.state.audit_record import StandInVote
from prefdesk.runs.state.record import AuditPair
from prefdesk.stats.drop_test import MIN_PAIRS
from prefdesk.store.store import Store
from prefdesk.training.audit.audited_job import AuditedJob
from prefdesk.training.audit.outputs import GeneratedOutput, Pair, Rewards, as_group, score_pair
from prefdesk.training.engine.generated_media import GeneratedMedia
from prefdesk.training.scoring import ScoringContext
from prefdesk.training.scoring.composite import CompositeReward

_OUTCOMES = {"a": 1.0, "b": 0.0}  # the rest are half


class StandInJudge:
    """A language model or a reward recipe that judges audits. Its labels say what it is."""

    def __init__(self, job: AuditedJob, recipe: AuditedRecipe) -> None:
        assert recipe.audit_judge
        job.phase(f"Loading {recipe.audit_judge}")
        self._job = job
        self._name = recipe.audit_judge
        context = ScoringContext(job.store, job.device, job.heartbeat, alarm=job.alarm)
        terms = job.folder.scripted_judge
        self._lacks_images = bool(recipe.audit_server) and not recipe.send_images
        self._problems: Counter[str] = Counter()
        self._choose: Callable[[Task, Pair], Choice | None]
        if terms:
            origin: Origin = "model" if terms.needs else "script"
            self._signature = rule_signature(job.folder, self._name, terms.dump(), origin).fields
            script = CompositeReward(terms, context)
            self._choose = lambda task, pair: _choice(score_pair(script, task, pair))
            return
        self._signature = judge_signature(job.folder, self._name, recipe.audit_server).fields
        judge = context.judge(self._name, recipe.audit_server, recipe.send_images)
        self._problems = judge.problems
        question = job.store.project_settings().question

        def ask(task: Task, pair: Pair) -> Choice | None:
            policy, reference = as_group(task, pair).replies
            return choice_of(*judge.answer(pair_questions(task, policy, reference, question)))

        self._choose = ask

    def judge(self, task: Task, outputs: Pair, pair: AuditPair, line: Json) -> list[StandInVote]:
        """Adds its label to the pair's line. Gives its vote, if it has one."""
        if pair.own == pair.start:
            return [StandInVote(pair.step, task.id, 0.5)]
        choice = self._choose(task, outputs)
        if not choice:
            text = f"{self._name} left some audit pairs unjudged. Check it, or label them yourself."
            if self._problems:
                text += f" The cause: {self._problems.most_common(1)[0][0]}."
            if self._lacks_images:
                text += " A server is sent pairs with pictures only with `send_images`."
            self._job.alarm("audit_missing", text)
            return []
        fields = {"a": pair.own, "b": pair.start, "choice": choice} | self._signature
        preference = Preference.parse(fields).dump()
        line["judgements"] = [preference | {"id": content_id(preference)}]
        return [StandInVote(pair.step, task.id, _OUTCOMES.get(choice, 0.5))]

    def follow_up(self, tasks: Sequence[Task], *, is_last: bool) -> None:
        """Judges pairs of the reserves for as long as its votes show a drop that may be chance.

        The run does this itself, since the judge is not there once the run has ended.
        """
        job = self._job
        run = job.folder
        by_id = {task.id: task for task in tasks}
        while not is_significant(run, audits := self._judged_audits()):
            follow_up = plan_follow_up(run, audits, run.audit_reserves(), is_last=is_last)
            if not follow_up:
                break
            job.phase("Judging more pairs of the audits")
            with Store(run.project) as store:
                reserved = reserved_pairs(run, store, follow_up.places)
            chosen = [each for each in reserved if each.pair.task in by_id]
            votes = []
            for each in chosen:
                job.heartbeat()
                votes += self.judge(
                    by_id[each.pair.task], self._outputs(each), each.pair, each.line
                )
            if lines := [each.line for each in chosen if each.pair.own != each.pair.start]:
                which = "-".join(f"{step}-{some.start}" for step, some in follow_up.places.items())
                job.send(lines, f"{run.name}-audit-more-{which}")
            pairs = [each.pair for each in chosen]
            run.release_reserve(follow_up.places, pairs, follow_up.reason, votes)
            job.phase("")

    def _judged_audits(self) -> list[JudgedAudit]:
        """Those that count. The project may not have the latest's labels yet."""
        run = self._job.folder
        votes = run.stand_in_votes()
        clusters = prompt_clusters(run, {vote.task for vote in votes})
        audits = []
        for step, size in Counter(pair.step for pair in run.audit_pairs()).items():
            own = [vote for vote in votes if vote.step == step]
            if len(own) >= min(MIN_PAIRS, size):
                outcomes = [vote.outcome for vote in own]
                audits.append(JudgedAudit(step, outcomes, [clusters[vote.task] for vote in own]))
        return audits

    def _outputs(self, reserved: ReservedPair) -> Pair:
        sides = {side["id"]: side for side in reserved.line["trajectories"]}
        outputs: list[GeneratedOutput] = []
        names = reserved.pair.own, reserved.pair.start
        for name, ids in zip(names, reserved.token_ids, strict=True):
            body = Trajectory.given("", sides[name]).body
            details = {k: v for k, v in sides[name].items() if k in TrajectoryDetails.model_fields}
            if body.keys() & MEDIA_KINDS.keys():
                outputs.append(GeneratedMedia(self._job.folder.path, body, details))
            else:
                outputs.append(_StoredReply(body, details, ids))
        return outputs


class _StoredReply(NamedTuple):
    """A reply that was read back from a reserve."""

    body: Json
    details: Json
    ids: Sequence[int]

    def trajectory(self, task: str) -> Trajectory:
        return Trajectory(task, self.body, (self.details,))

    def fields(self, task: str, **origin: object) -> Json:
        return {"id": self.trajectory(task).id} | self.body | self.details | origin


def _choice(rewards: Rewards | None) -> Choice | None:
    if rewards is None:
        return None
    policy, reference = rewards
    return "tie" if policy == reference else "a" if policy > reference else "b"
