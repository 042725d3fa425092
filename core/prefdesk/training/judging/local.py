"""A judge that runs here. Its answer is the odds of each option's first token."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import transformers

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import content_id
from prefdesk.model.task import Task
from prefdesk.rewards.questions import Chances, Judge, Question
from prefdesk.rewards.server import ServerJudge
from prefdesk.runs.folder import model_address
from prefdesk.store.cache import Cache
from prefdesk.training.loading import fingerprint, load_language_model
from prefdesk.training.tokens import PromptEncoder, by_token_budget, pad

_BATCH_TOKENS = 2048


def open_judge(
    project: Path,
    model: str,
    server: str | None,
    device: torch.device,
    breathe: Callable[[], None],
    *,
    max_tokens: int = 2048,
    timeout: float = 60,
) -> Judge:
    cache = Cache(project, "judges")
    if server:
        return ServerJudge(server, model, timeout, cache, breathe)
    return LocalJudge(model, model_address(project, model), device, max_tokens, cache, breathe)


class LocalJudge:
    def __init__(
        self,
        name: str,
        address: str,
        device: torch.device,
        max_tokens: int,
        cache: Cache | None,
        breathe: Callable[[], None],
    ) -> None:
        self.name, self._device, self._cache, self._breathe = name, device, cache, breathe
        self.problems: Counter[str] = Counter()
        self.model, self.tokenizer, context = load_language_model(address, device, adapted=True)
        self._identity = fingerprint(address)
        self._room, self._prompts = min(max_tokens, context), PromptEncoder(self.tokenizer)

    def encode(self, question: Question, spare: int = 0) -> list[int]:
        """Its longest texts lose their middles until it fits."""
        most = min(max(len(text) for _, text in question.texts), self._room * 8)
        while (
            len(ids := self._prompts.encode(Task(self._defused(question.written(most)))))
            > self._room - spare
        ):
            if most < 16:
                return self._prompts.cut(ids, max(self._room - spare, 8))
            most = min(most * 3 // 4, most * (self._room - spare) // len(ids) * 2)
        return ids

    def logits(
        self, prompts: Sequence[list[int]], questions: Sequence[Question]
    ) -> list[torch.Tensor]:
        """Of each question's options, however each is spelled."""
        ids, mask = pad(prompts, self._device, left=True)
        places = (mask.cumsum(1) - 1).clamp(min=0)
        output = self.model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=places,
            logits_to_keep=1,
            use_cache=False,
        )
        return [
            torch.stack([row[tokens].logsumexp(0) for tokens in self._spellings(question.options)])
            for row, question in zip(output.logits[:, -1].float(), questions, strict=True)
        ]

    @torch.no_grad()
    def answer(self, questions: Sequence[Question]) -> list[Chances]:
        prompts = [self.encode(question) for question in questions]
        keys = [
            content_id(self._identity, p, q.options)
            for p, q in zip(prompts, questions, strict=True)
        ]
        stored = {key: self._cache.get(key) if self._cache else None for key in keys}
        found: dict[str, Chances] = {key: json.loads(data) for key, data in stored.items() if data}
        asked = [keys.index(key) for key in stored if key not in found]
        for batch in by_token_budget([len(prompts[n]) for n in asked], _BATCH_TOKENS):
            self._breathe()
            places = [asked[n] for n in batch]
            odds = self.logits([prompts[n] for n in places], [questions[n] for n in places])
            made = {
                keys[n]: o.softmax(0).tolist()
                for n, o in zip(places, odds, strict=True)
                if o.isfinite().all()
            }
            if lost := len(places) - len(made):
                self.problems["odds that are not numbers"] += lost
            found |= made
            if self._cache:
                self._cache.put(
                    {key: json.dumps(chances).encode() for key, chances in made.items()}
                )
        return [found.get(key) for key in keys]

    @torch.no_grad()
    def write(self, question: Question, tokens: int) -> str:
        ids = torch.tensor([self.encode(question, tokens)], device=self._device)
        ends = self.tokenizer.eos_token_id
        greedy = transformers.GenerationConfig(
            max_new_tokens=tokens, do_sample=False, eos_token_id=ends, pad_token_id=ends
        )
        output = self.model.generate(
            input_ids=ids, attention_mask=torch.ones_like(ids), generation_config=greedy
        )
        return str(self.tokenizer.decode(output[0, ids.shape[1] :], skip_special_tokens=True))

    def _defused(self, text: str) -> str:
        """A reply that spells the end of a turn must not be able to answer for its judge."""
        for token in {*self.tokenizer.all_special_tokens, *self.tokenizer.get_added_vocab()}:
            if len(token) > 2 and token in text and token.strip():
                text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def _spellings(self, options: Sequence[str]) -> list[list[int]]:
        def first(text: str) -> int:
            ids = self.tokenizer(text, add_special_tokens=False)["input_ids"]
            return int(next((n for n in ids if self.tokenizer.decode([n]).strip()), ids[-1]))

        # "a" is also a word, so only longer options are taken in small letters too.
        forms = [{option, option.lower() if len(option) > 1 else option} for option in options]
        found = [
            sorted({first(space + form) for form in each for space in ("", " ")}) for each in forms
        ]
        found = [[n for n in ids if n != self.tokenizer.unk_token_id] for ids in found]
        if not all(found) or len({n for ids in found for n in ids}) < sum(map(len, found)):
            raise PrefdeskError(
                f"{self.name} has no tokens that tell {' and '.join(options)} apart."
            )
        return found
