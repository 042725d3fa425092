"""Which items are asked for as gold.

A request is never removed. Taking gold back adds a second request, which names the first in its
`meta`, and neither of the two is offered to anyone.
"""

from collections.abc import Sequence

from prefdesk.domain.judgement import Item, Judgement, item_of
from prefdesk.domain.request import Request
from prefdesk.domain.roles import is_ruling

TAKES_BACK = "takes_back"


def requested_gold(requests: Sequence[Request]) -> set[Item]:
    """Each of these is a gold item for as long as it has a ruling."""
    return {item_of(request.trajectories) for request in _open(requests)}


def gold_of(requests: Sequence[Request], judgements: Sequence[Judgement]) -> set[Item]:
    """Those that are asked for as gold, and have a ruling on their verdict, grades or marks."""
    asked = requested_gold(requests)
    return {item for item in asked if rulings_on(judgements, item)}


def rulings_on(judgements: Sequence[Judgement], item: Item) -> list[Judgement]:
    """Those that were given for this very item."""
    return [j for j in judgements if is_ruling(j) and j.kind != "skip" and j.item == item]


def new_gold_request(requests: Sequence[Request], item: Item) -> list[Request]:
    """Empty if the item has one already. A request is named by its content, so each differs."""
    if item in requested_gold(requests):
        return []
    earlier = len(_on(requests, item))
    return [
        Request(trajectories=item, purpose="gold", meta={"after": earlier} if earlier else None)
    ]


def taking_back(requests: Sequence[Request], item: Item) -> list[Request]:
    """The requests to add, so that the item is asked for as gold no longer."""
    return [
        Request(trajectories=item, purpose="gold", meta={TAKES_BACK: request.id})
        for request in _on(_open(requests), item)
    ]


def lapsed_gold(
    requests: Sequence[Request], history: Sequence[Judgement], item: Item
) -> list[Request]:
    """The requests that take back an item whose rulings were all retracted while it was gold.

    Add them before a new ruling, which would otherwise make it gold again.
    """
    if any(TAKES_BACK in (request.meta or {}) for request in _on(requests, item)):
        return []  # so an open request was made after that, on purpose
    ended = {judgement.replaces for judgement in history}
    rulings = rulings_on(history, item)
    has_lapsed = rulings and all(judgement.id in ended for judgement in rulings)
    return taking_back(requests, item) if has_lapsed else []


def _on(requests: Sequence[Request], item: Item) -> list[Request]:
    return [r for r in requests if r.purpose == "gold" and item_of(r.trajectories) == item]


def _open(requests: Sequence[Request]) -> list[Request]:
    gold = [request for request in requests if request.purpose == "gold"]
    made = [request for request in gold if TAKES_BACK not in (request.meta or {})]
    if len(made) == len(gold):
        return made
    taken_back = {str((request.meta or {}).get(TAKES_BACK)) for request in gold}
    return [request for request in made if request.id not in taken_back]
