"""A judge that runs here. Its answer is the odds of each option's first token."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import transformers

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import content_id
from prefdesk.model.task import Task
from prefdesk.rewards.questions import Chances, Judge, Question
from prefdesk.rewards.server_judge import ServerJudge
from prefdesk.runs.folder import model_address
from prefdesk.store.cache import Cache
from prefdesk.training.loading import fingerprint, is_seeing, load_language_model
from prefdesk.training.sight import Sight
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
    image_size: int = 512,
    send_images: bool = True,
) -> Judge:
    cache = Cache(project, "judges")
    pictures = project / "media", image_size
    if server:
        return ServerJudge(
            server, model, timeout, cache, breathe, pictures if send_images else None
        )
    address = model_address(project, model)
    return LocalJudge(model, address, device, max_tokens, cache, breathe, pictures)


class LocalJudge:
    def __init__(
        self,
        name: str,
        address: str,
        device: torch.device,
        max_tokens: int,
        cache: Cache | None,
        breathe: Callable[[], None],
        pictures: tuple[Path, int] = (Path(), 512),
    ) -> None:
        """`pictures` is their folder, and their longest side."""
        self.name, self._device, self._cache, self._breathe = name, device, cache, breathe
        self.problems: Counter[str] = Counter()
        self.model, self.tokenizer, context = load_language_model(address, device, adapted=True)
        self._identity = fingerprint(address)
        self._room, self._context = min(max_tokens, context), context
        self.sees, (self._media, side) = is_seeing(self.model.config), pictures
        sight = Sight(self.model, self.tokenizer, address, side) if self.sees else None
        self._prompts = PromptEncoder(self.tokenizer, sight)

    def encode(self, question: Question, spare: int = 0) -> list[int]:
        """Its longest texts lose their middles until its words fit. Pictures come on top."""
        # A reply that spells the end of a turn must not be able to answer for its judge.
        defused = self._prompts.dialect.defused
        texts = tuple((title, defused(text)) for title, text in question.texts)
        question = replace(question, texts=texts, ask=defused(question.ask))
        most = min(max(len(text) for _, text in texts), self._room * 8)
        words, room = max(self._room - spare, 8), max(self._context - spare, 8)
        while True:
            task = Task([{"role": "user", "content": question.content(most)}])
            ids, was_cut = self._prompts.fitted(task, words, room, self._media)
            if not was_cut or most < 16:
                return ids
            most = most * 3 // 4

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
        prompts = list(map(self._encoded, questions))
        keys = [
            content_id(self._identity, p, q.options)
            for p, q in zip(prompts, questions, strict=True)
        ]
        stored = {key: self._cache.get(key) if self._cache else None for key in keys}
        found: dict[str, Chances] = {key: json.loads(data) for key, data in stored.items() if data}
        asked = [keys.index(key) for key in stored if key not in found and prompts[keys.index(key)]]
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

    def _encoded(self, question: Question) -> list[int]:
        """Empty if one of its pictures cannot be read."""
        if question.pictures and not self.sees:
            raise PrefdeskError(f"There are images to judge, and {self.name} reads text alone.")
        try:
            return self.encode(question)
        except PrefdeskError as error:
            self.problems[f"questions that could not be put ({error})"] += 1
            return []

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
