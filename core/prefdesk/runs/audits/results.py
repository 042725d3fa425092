"""What the judges of a run's audits have voted: its blind win rate against the starting model."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from statistics import fmean

from prefdesk.domain.comparison import comparisons, narrowed
from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Item, Judgement, Origin, item_of
from prefdesk.domain.roster import distinct_names
from prefdesk.domain.votes import count_votes
from prefdesk.recipes.method import method_of
from prefdesk.rewards.evaluation.verdict import interval_words
from prefdesk.runs.state.folder import RunFolder, run_paths
from prefdesk.runs.state.record import AuditPair, MeanRewards
from prefdesk.runs.state.status import Status
from prefdesk.stats.accuracy import Accuracy, mean_share
from prefdesk.stats.drop_test import MIN_PAIRS, smoothed_win_rate
from prefdesk.store.queries.audit_labels import is_live, skipped_items
from prefdesk.store.store import Store
from prefdesk.system.wording import count

# People's word counts first.
_ORIGINS: tuple[Origin, ...] = ("person", "model", "script", "unknown")
_interval = lru_cache(1024)(mean_share)


@dataclass(frozen=True)
class AuditVotes:
    """The outcomes of one audit's pairs, by the judges of one origin."""

    judges: frozenset[str]
    pairs: tuple[AuditPair, ...]
    outcomes: tuple[float, ...]  # for each pair, the policy's share of the votes
    prompts: tuple[str, ...]  # for each pair, its task, or the cluster of related tasks

    @cached_property
    def rate(self) -> Accuracy:
        groups = list(self.prompts)
        if len(set(groups)) == 1:  # with no tasks to vary over, each pair stands alone
            groups = [str(place) for place in range(len(groups))]
        return _interval(tuple(zip(groups, self.outcomes, strict=True)))


@dataclass(frozen=True)
class Audit:
    """The blind comparison of one step's policy with the starting model, and its votes so far."""

    step: int
    pairs: tuple[AuditPair, ...]
    spent: int  # further pairs, whose labels the run's reward was trained on
    verdicts: dict[Origin, AuditVotes]
    rewards: MeanRewards | None = None  # over the pairs that it began with
    reserve: range = range(0)  # the places in its reserve that have not been sent
    closed: frozenset[AuditPair] = frozenset()  # skipped, or withdrawn with their tasks

    @property
    def extra(self) -> int:
        """How many pairs it has been given out of its reserve."""
        return self.reserve.start

    def waiting(self, origin: Origin) -> int:
        """How many of its pairs still wait for a vote of that origin."""
        judged = self.verdicts[origin].pairs if origin in self.verdicts else ()
        return sum(x.own != x.start for x in set(self.pairs).difference(judged, self.closed))

    @property
    def leads(self) -> list[float]:
        """The policy's, by the reward: on the pairs that were judged, or until then on all."""
        pairs = next((votes.pairs for votes in self.verdicts.values()), self.pairs)
        return [pair.lead for pair in pairs if pair.lead is not None]

    @property
    def reward_rate(self) -> float | None:
        """The reward's win rate, with ties as half."""
        leads = self.leads
        return fmean(0.5 if lead == 0 else lead > 0 for lead in leads) if leads else None

    @property
    def reward_ties(self) -> int:
        return self.leads.count(0)

    @property
    def reward_decides(self) -> bool:
        """Whether the reward tells the sides of any pair apart. If not, its 50% says nothing."""
        return any(self.leads)

    def counts(self, origin: Origin) -> bool:
        judged = len(self.verdicts[origin].pairs) if origin in self.verdicts else 0
        return judged >= max(min(MIN_PAIRS, len(self.pairs)), 1)


def read_audits(run: RunFolder, store: Store, only_step: int | None = None) -> list[Audit]:
    reserves = run.audit_reserves()  # first: if more are sent meanwhile, none is sent again
    pairs = [pair for pair in run.audit_pairs() if only_step in (None, pair.step)]
    labels = {task: store.comparisons(task) for task in {pair.task for pair in pairs}}
    rewards = run.reward.needs if run.reward and pairs else set()
    with ExitStack() as stack:
        paths = (path for path in run_paths(run.project) if path.name in rewards)
        reward_runs = [stack.enter_context(RunFolder(path)) for path in paths]
        learned = {
            task: {j for each in reward_runs for j in each.trained_on(task)} for task in labels
        }
    steps = groupby(pairs, lambda pair: pair.step)
    means = run.audit_rewards()
    clusters = prompt_clusters(run, labels)
    closed = _closed_pairs(store, pairs) if reserves else frozenset()
    return [
        replace(
            _audit(step, list(some), labels, learned, clusters, means.get(step)),
            reserve=reserves.get(step, range(0)),
            closed=closed,
        )
        for step, some in steps
    ]


def final_audit(status: Status, audits: Sequence[Audit]) -> tuple[Audit, Origin] | None:
    """That of a run's last step, once it counts. People's votes go before any others."""
    if method_of(status.method).policy == "actions":  # the environment's own return says more
        return None
    last = (audit for audit in audits if audit.step == status.step)
    return next(((x, origin) for x in last for origin in origins_of([x]) if x.counts(origin)), None)


def prompt_clusters(run: RunFolder, tasks: Collection[str]) -> dict[str, str]:
    """For each audited task, the name that it shares with related ones, unless all are related."""
    alone = {task: task for task in tasks}
    related = alone | run.audit_clusters()
    return related if len({related[task] for task in tasks}) > 1 else alone


def origins_of(audits: Sequence[Audit]) -> list[Origin]:
    return [origin for origin in _ORIGINS if any(origin in audit.verdicts for audit in audits)]


def judges_name(audits: Sequence[Audit], origin: Origin) -> str:
    """The judges in words. A model or a script is always called that, and never an annotator."""
    judged = (audit.verdicts[origin] for audit in audits if origin in audit.verdicts)
    names = distinct_names(name for verdicts in judged for name in verdicts.judges)
    plural = "s" if names else ""
    name = f" {names[0].rpartition('/')[2]}" if len(names) == 1 else plural
    return {
        "person": "annotators",
        "model": f"the model judge{name}",
        "script": f"the scripted judge{name}",
        "unknown": "judges of unknown origin",
    }[origin]


def best_step(audits: Sequence[Audit], origin: Origin) -> int:
    """The audited step with the best win rate, or 0 if none beats the starting model."""
    rates = {
        a.step: smoothed_win_rate(a.verdicts[origin].outcomes) for a in audits if a.counts(origin)
    }
    rates = {0: 0.5} | rates
    return max(rates, key=rates.__getitem__)


def audit_line(audit: Audit) -> str:
    parts = [
        f"{votes.rate.value:.0%} ({interval_words(votes.rate.interval)}) "
        f"by {judges_name([audit], origin)}, "
        f"on {len(votes.pairs):,} of {count(len(audit.pairs), 'pair')}"
        for origin, votes in audit.verdicts.items()
    ] or [f"{count(len(audit.pairs), 'pair')}, not yet judged"]
    if audit.rewards:
        own, start = audit.rewards
        parts.append(f"mean reward {own:.3g}, against the starting model's {start:.3g}")
    if audit.reward_decides:
        ties = f", with {audit.reward_ties:,} of {count(len(audit.leads), 'pair')} tied"
        parts.append(f"{audit.reward_rate:.0%} by the reward{ties if audit.reward_ties else ''}")
    elif audit.leads:
        parts.append(f"the reward ties on every pair ({audit.reward_ties:,})")
    if audit.spent:
        parts.append(f"{audit.spent:,} left out, as the reward was trained on them")
    if audit.extra:
        parts.append(f"{audit.extra:,} added to check a possible fall")
    return "; ".join(parts)


def audit_json(audit: Audit) -> Json:
    judged = {
        origin: {"win_rate": votes.rate.value, "interval": list(votes.rate.interval)}
        | {"pairs": len(votes.pairs), "judges": sorted(votes.judges)}
        for origin, votes in audit.verdicts.items()
    }
    about = {"step": audit.step, "pairs": len(audit.pairs), "trained_on": audit.spent}
    about |= {"extra_pairs": audit.extra, "in_reserve": len(audit.reserve)}
    own, start = audit.rewards or (None, None)
    by_reward = {"reward_win_rate": audit.reward_rate, "reward_ties": audit.reward_ties}
    return about | by_reward | {"reward": own, "start_reward": start, "by": judged}


def _audit(
    step: int,
    pairs: Sequence[AuditPair],
    labels: dict[str, list[Judgement]],
    learned: dict[str, set[str]],
    clusters: dict[str, str],
    rewards: MeanRewards | None,
) -> Audit:
    fresh: list[AuditPair] = []
    judged: dict[Origin, list[tuple[AuditPair, float]]] = defaultdict(list)
    judges: dict[Origin, set[str]] = defaultdict(set)
    for pair in pairs:
        answers = _answers(pair, labels[pair.task])
        if any(judgement.id in learned[pair.task] for judgement in answers):
            continue
        fresh.append(pair)
        votes = _votes(pair, count_votes(answers).judgements)
        for origin in {judgement.origin for judgement, _ in votes}:
            own = [vote for j, vote in votes if j.origin == origin]
            judged[origin].append((pair, fmean(own)))
            judges[origin] |= {j.by for j, _ in votes if j.origin == origin and j.by}
    # Nobody is asked about equal replies. They join as ties, at the pace of the labels.
    equal = [pair for pair in fresh if pair.own == pair.start]
    verdicts = {}
    for origin in (origin for origin in _ORIGINS if origin in judged):
        ties = round(len(equal) * len(judged[origin]) / (len(fresh) - len(equal)))
        some, outcomes = zip(*judged[origin], *((pair, 0.5) for pair in equal[:ties]), strict=True)
        prompts = tuple(clusters[pair.task] for pair in some)
        verdicts[origin] = AuditVotes(
            frozenset(distinct_names(judges[origin])), some, outcomes, prompts
        )
    return Audit(step, tuple(fresh), len(pairs) - len(fresh), verdicts, rewards)


def _closed_pairs(store: Store, pairs: Sequence[AuditPair]) -> frozenset[AuditPair]:
    tasks = {pair.task for pair in pairs}
    skipped: dict[str, set[Item]] = {x: skipped_items(store, x) for x in tasks if is_live(store, x)}
    return frozenset(
        pair
        for pair in pairs
        if pair.task not in skipped or item_of((pair.own, pair.start)) in skipped[pair.task]
    )


def _answers(pair: AuditPair, judgements: Sequence[Judgement]) -> list[Judgement]:
    if pair.own == pair.start:
        return []
    return list(filter(None, (narrowed(each, pair.own, pair.start) for each in judgements)))


def _votes(pair: AuditPair, judgements: Sequence[Judgement]) -> list[tuple[Judgement, float]]:
    return [
        (judgement, float(each.winner == pair.own) if each.strength else 0.5)
        for judgement in judgements
        for each in comparisons(judgement)
        if each.winner != each.loser
    ]
