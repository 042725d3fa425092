"""Clusters of related tasks: near-duplicates, the turns of a conversation, shared media, groups."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from prefdesk.model.steps import Conversation, Step, steps_of

# An opening that goes on in more ways than this is a greeting or a template, and relates nothing.
_MOST_FOLLOW_UPS = 8
# A question that is itself a task is far less likely to be either.
_MOST_FOLLOW_UPS_OF_A_QUESTION = 100
_SHORTEST_QUESTION = 25  # characters, without spaces
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff\ufe0f"))


class Links(NamedTuple):
    """The hashes by which a task is related to others."""

    turns: tuple[int, ...]  # of its prompt up to each of the user's turns
    shared: tuple[int, ...]  # of its pictures, clips, episodes and groups
    is_question: bool  # its last turn is too long for a greeting


def normalised(text: str) -> str:
    """Text without its spacing, letter case and Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
        text = text.translate(_INVISIBLE)
    return "".join(text.lower().split())


def group_key(group: str) -> int:
    return _key(f"group {group}")


def media_key(name: str) -> int:
    return _key(f"media {name.removeprefix('absent:')}")


def prompt_links(prompt: Conversation) -> Links:
    """Replies and tool results within a prompt are passed over, since they vary by rollout."""
    if isinstance(prompt, str):  # without making its steps, which a large import would feel
        said = normalised(prompt)
        return Links((_key(f"0 {said}"),), (), len(said) >= _SHORTEST_QUESTION)
    steps = steps_of(prompt, "user")
    turns: list[int] = []
    context = said = ""
    for step in steps:
        if step.role == "user":
            said = _content(step)
            turns.append(_key(f"{turns[-1] if turns else 0}{context} {said}"))
            context = ""
        elif not turns:
            context += f" {_content(step)}"
    pictures = (part.media for step in steps for part in step.parts if part.media)
    shared = tuple(map(media_key, pictures))
    return Links(tuple(turns or [_key(context)]), shared, len(said) >= _SHORTEST_QUESTION)


def clusters(tasks: Sequence[Links]) -> list[list[int]]:
    """The connected components, each as its members' positions in ascending order."""
    common = _common_openings(tasks)
    parents = list(range(len(tasks)))

    def root(member: int) -> int:
        while parents[member] != member:
            parents[member] = parents[parents[member]]
            member = parents[member]
        return member

    first: dict[Hashable, int] = {}
    for member, links in enumerate(tasks):
        for key in _ties(links, common):
            parents[root(member)] = root(first.setdefault(key, member))
    found = defaultdict(list)
    for member in range(len(tasks)):
        found[root(member)].append(member)
    return list(found.values())


def _ties(links: Links, common: set[int]) -> Iterator[Hashable]:
    yield "whole prompt", links.turns[-1]
    yield from (turn for turn in links.turns if turn not in common)
    yield from links.shared


def _common_openings(tasks: Iterable[Links]) -> set[int]:
    follow_ups: dict[int, set[int]] = defaultdict(set)
    previous: dict[int, int] = {}
    questions = set()
    for links in tasks:
        if links.is_question:
            questions.add(links.turns[-1])
        for turn, following in zip(links.turns, links.turns[1:], strict=False):
            follow_ups[turn].add(following)
            previous[following] = turn
    common: set[int] = set()
    for turn, ways in follow_ups.items():
        if len(ways) > (_MOST_FOLLOW_UPS_OF_A_QUESTION if turn in questions else _MOST_FOLLOW_UPS):
            # What leads up to a common opening is as common.
            while turn not in common:
                common.add(turn)
                turn = previous.get(turn, turn)
    return common


def _content(step: Step) -> str:
    return normalised("".join(part.media or part.text for part in step.parts))


def _key(text: str) -> int:
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()
    return int.from_bytes(digest[:8], signed=True)  # as SQLite holds integers
