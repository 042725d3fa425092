"""Search at answer time: the best of n, a beam over lines, and decoding guided by token rewards."""

import random
from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from statistics import fmean
from typing import NamedTuple

import torch
from torch.nn.functional import logsigmoid

from prefdesk.domain.generation import Generation
from prefdesk.domain.task import Task, Trajectory
from prefdesk.recipes.methods.sample import SampleRecipe
from prefdesk.rewards.combining import Score
from prefdesk.rewards.passing import passing
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.training.lm.actor import Actor, RolloutRequest
from prefdesk.training.lm.policy import Policy
from prefdesk.training.lm.reply import Reply
from prefdesk.training.reward_model.model import RewardModel
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward


class SearchResult(NamedTuple):
    """The reply that a search found."""

    reply: Reply
    is_good: bool  # it deserves a thumb up


def score_replies(
    reward: CompositeReward, task: Task, replies: Sequence[Generation]
) -> list[Score]:
    return reward.score(_as_group(task, replies)).totals


def best_reply(
    reward: CompositeReward, task: Task, replies: Sequence[Generation]
) -> tuple[int, bool]:
    """The place of the best reply that passes, or of the best if none does. And whether it does."""
    scored = reward.score(_as_group(task, replies))
    passed = passing(reward.recipe, scored.totals, list(scored.terms.values()))
    ranks = [
        (passes and _has_answer(task, reply), -inf if total is None else total)
        for reply, passes, total in zip(replies, passed, scored.totals, strict=True)
    ]
    best = ranks.index(max(ranks))
    return best, ranks[best][0]


def _as_group(task: Task, replies: Sequence[Generation]) -> ReplyGroup:
    return ReplyGroup(task, [x.trajectory(task.id) for x in replies], [x.ids for x in replies])


def _has_answer(task: Task, reply: Generation) -> bool:
    return bool(reply.messages or (reply.trajectory(task.id).reply or "").strip())


class Searcher:
    """Finds a prompt's best reply under a reward, in the way that `search` names."""

    def __init__(
        self,
        policy: Policy,
        actor: Actor,
        recipe: SampleRecipe,
        terms: RewardTerms,
        context: ScoringContext,
    ) -> None:
        self._policy = policy
        self._actor = actor
        self._recipe = recipe
        self._context = context
        self._reward = CompositeReward(terms, context)

    def find(self, request: RolloutRequest) -> SearchResult:
        methods: dict[str, Callable[[RolloutRequest, random.Random], Reply]] = {
            "beam": self._beam,
            "guided": self._guided,
        }
        rng = random.Random(request.seed)
        if self._recipe.search == "best_of_n":
            return self._best_of_n(request, rng)
        reply = methods[self._recipe.search](request, rng)
        return SearchResult(reply, _has_answer(request.task, reply.generation))

    def score(self, task: Task, replies: Sequence[Reply]) -> list[Score]:
        return score_replies(self._reward, task, [reply.generation for reply in replies])

    def _best_of_n(self, request: RolloutRequest, rng: random.Random) -> SearchResult:
        """The best of the candidates that pass, if any does."""
        seeds = (rng.getrandbits(32) for _ in range(self._recipe.candidates))
        replies = self._actor.rollout([request._replace(seed=seed) for seed in seeds])
        best, is_good = best_reply(self._reward, request.task, [x.generation for x in replies])
        return SearchResult(replies[best], is_good)

    def _beam(self, request: RolloutRequest, rng: random.Random) -> Reply:
        """Each round gives every open beam some next lines. A finished one keeps competing."""
        policy = self._policy
        recipe = self._recipe
        limit = policy.limits.reply
        prompt = policy.prompt(request.task)[0]
        scores: dict[str, float] = {}
        open_beams = [Reply((), "", False)]
        finished: list[Reply] = []
        while open_beams:
            parents = [beam for beam in open_beams for _ in range(recipe.candidates)]
            batch = [
                policy.request(
                    prompt + b.ids,
                    rng.getrandbits(32),
                    limit - len(b.ids),
                    extra_stops=self._line_ends,
                )
                for b in parents
            ]
            lines = policy.sample(batch, self._context.heartbeat)
            grown = dict.fromkeys(b.ids + line.ids for b, line in zip(parents, lines, strict=True))
            pool = [*finished, *map(policy.reply, grown)]
            for text in {reply.text for reply in pool} - scores.keys():
                scores[text] = self._beam_score(request.task, text)
            best = sorted(pool, key=lambda reply: -scores[reply.text])[: recipe.beams]
            open_beams = [beam for beam in best if not beam.ended and len(beam.ids) < limit]
            finished = [beam for beam in best if beam not in open_beams]
        return finished[0]

    def _beam_score(self, task: Task, text: str) -> float:
        """The mean log-probability that a line is good. A sum would favour stopping early."""
        self._context.heartbeat()
        side = Trajectory(task.id, {"text": text})
        scores = [
            score for _, score in self._reward_model.step_scores(task, side, self._policy.media)
        ]
        return fmean(logsigmoid(torch.tensor(scores)).tolist()) if scores else -inf

    def _guided(self, request: RolloutRequest, rng: random.Random) -> Reply:
        """Samples each token among the likeliest, with logit + guidance * the token's reward."""
        policy = self._policy
        recipe = self._recipe

        def add_rewards(ids: list[int], logits: torch.Tensor) -> torch.Tensor:
            top, tokens = logits.topk(min(recipe.candidates, len(logits)))
            before = len(policy.reply(ids).text) if ids else 0
            options = [policy.reply([*ids, token]) for token in tokens.tolist()]
            rewards = self._token_rewards(request.task, options, before).to(top)
            return torch.full_like(logits, -inf).scatter(0, tokens, top + recipe.guidance * rewards)

        prompt = policy.prompt(request.task)[0]
        sampling = policy.request(prompt, rng.getrandbits(32), logits_hook=add_rewards)
        return policy.sample([sampling], self._context.heartbeat)[0]

    def _token_rewards(self, task: Task, options: Sequence[Reply], before: int) -> torch.Tensor:
        """Of what each adds to the first `before` characters. Ending, or a blank, is worth 0."""
        sides = [option.trajectory(task.id) for option in options]
        encoded = [self._reward_model.encode(task, side, self._policy.media) for side in sides]
        rewards = []
        by_unit = self._reward_model.penalised_unit_scores(task, sides, encoded)
        for item, scores in zip(encoded, by_unit, strict=True):
            new = scores[torch.from_numpy(item.positions[:, 3] > before).to(scores.device)]
            rewards.append(new.mean().item() if len(new) else 0.0)
        return torch.tensor(rewards)

    @cached_property
    def _reward_model(self) -> RewardModel:
        return self._context.reward(str(self._recipe.reward))

    @cached_property
    def _line_ends(self) -> set[int]:
        tokenizer = self._policy.tokenizer
        texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
        return {token for token, text in enumerate(texts) if "\n" in text}
