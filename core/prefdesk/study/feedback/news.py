"""What a person has not read yet. That is kept in their own copy, and does not sync."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from prefdesk.domain.roster import name_key
from prefdesk.errors import PrefdeskError
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import returned_work
from prefdesk.study.feedback.threads import flag_threads
from prefdesk.study.rubrics.news import rubric_news_for_lead, rubric_news_for_writer

# Gives, for the person of that name, the id of each piece of news with a noun for it.
NewsSource = Callable[[Store, str], dict[str, str]]


def read_ids(store: Store, person: str) -> set[str]:
    return set(store.local(f"feedback read {name_key(person)}") or ())


def mark_read(store: Store, person: str, ids: Iterable[str]) -> None:
    read = read_ids(store, person)
    if new := set(ids) - read:
        with suppress(PrefdeskError, OSError):  # then it is only announced again
            store.set_local(f"feedback read {name_key(person)}", sorted(read | new))


def _replies(store: Store, annotator: str) -> dict[str, str]:
    threads = flag_threads(store, annotator)
    return {reply.id: "answered question" for thread in threads for reply in thread.replies[-1:]}


def _returns(store: Store, annotator: str) -> dict[str, str]:
    returned = returned_work(store, annotator)
    return {each.event.id: "returned answer" for each in returned if each.state == "open"}


def _flags(store: Store, _: str) -> dict[str, str]:
    return {
        name: "question" if thread.flag.reason == "question" else "flagged item"
        for thread in flag_threads(store)
        for name in thread.unanswered[-1:]
    }


FOR_ANNOTATORS: list[NewsSource] = [_replies, _returns, rubric_news_for_writer]
FOR_LEADS: list[NewsSource] = [_flags, rubric_news_for_lead]


def unread_news(store: Store, person: str, *, is_lead: bool) -> dict[str, str]:
    """What has come to the Inbox or to My work, and has not been opened there."""
    sources = FOR_LEADS if is_lead else FOR_ANNOTATORS
    found = {name: noun for source in sources for name, noun in source(store, person).items()}
    read = read_ids(store, person) if found else set()
    return {name: noun for name, noun in found.items() if name not in read}
