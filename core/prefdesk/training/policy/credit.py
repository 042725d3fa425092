"""A reward model's scores of spans and steps, laid on the policy's own tokens."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

import torch
from tokenizers.decoders import DecodeStream

from prefdesk.training.packing import Ids
from prefdesk.training.reward.composite import Local


class Credit(NamedTuple):
    """For one reply's tokens."""

    worth: torch.Tensor  # how good the span or step is that each lies in, for its advantage
    paid: torch.Tensor  # each span's or step's reward, on its last token, for a value head


def token_spans(tokenizer: Any, ids: Ids) -> torch.Tensor:
    """Where each token lies in the decoded text. The bytes of one character share its place."""
    stream = DecodeStream(skip_special_tokens=True)
    pieces = [stream.step(tokenizer.backend_tokenizer, token) for token in ids]
    ends = list(accumulate(len(piece or "") for piece in pieces))
    special = set(tokenizer.all_special_ids)
    held_back = [piece is None and t not in special for piece, t in zip(pieces, ids, strict=True)]
    return torch.tensor([[0, *ends[:-1]], ends]).T + torch.tensor([[0, x] for x in held_back])


def credits(spans: Sequence[torch.Tensor], terms: Sequence[Local]) -> list[Credit]:
    """For one prompt's replies, given where their tokens lie. Each is against the group's mean."""
    found = [Credit(torch.zeros(len(each)), torch.zeros(len(each))) for each in spans]
    for term in terms:
        scores = [[score for _, score in reply] for reply in term.replies]
        # Shaping moves rewards between steps, so a step is worth all that follows from it.
        worth = [[sum(x[n:]) for n in range(len(x))] for x in scores] if term.shaped else scores
        level = fmean([value for reply in worth for value in reply] or [0])
        for credit, places, reply, values in zip(found, spans, term.replies, worth, strict=True):
            if not reply:
                continue
            starts, ends = torch.tensor([region.span or (0, 0) for region, _ in reply]).T
            overlap = torch.minimum(places[:, 1:], ends) > torch.maximum(places[:, :1], starts)
            gaps = term.weight * (torch.tensor(values) - level)
            credit.worth.add_(overlap.float() @ gaps / overlap.sum(1).clamp(min=1))
            paid = term.weight * torch.tensor([s for _, s in reply]) if term.shaped else gaps
            last = (overlap * torch.arange(len(places))[:, None]).amax(0)
            credit.paid.index_add_(0, last, paid * overlap.any(0))
    return found
