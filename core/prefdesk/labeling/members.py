"""Changing the roster."""

from collections.abc import Iterable, Sequence

from prefdesk.errors import BadInput, suggest
from prefdesk.model.content import Json
from prefdesk.model.roster import Member, Roster, member_setting
from prefdesk.store.store import Store


def change_members(store: Store, put: Iterable[Member] = (), remove: Iterable[str] = ()) -> Roster:
    """Records only what differs. A leaver's unanswered items go to the others by themselves."""
    roster = store.roster()
    changes: Json = {}
    for name in remove:
        if not roster.find(name):
            names = [member.name for member in roster.members]
            hint = suggest(name, names) if names else "it is empty"
            raise BadInput(f"{name!r} is not on the roster: {hint}")
        changes[member_setting(name)] = None
    changes |= {member_setting(m.name): m.dump() for m in put if m != roster.find(m.name)}
    if changes:
        store.change_settings(**changes)
    return store.roster()


def save_edit(store: Store, before: Roster, members: Sequence[Member]) -> None:
    """`members` is `before` as someone edited it. What others changed meanwhile stays."""
    after, now = Roster(tuple(members)), store.roster()
    gone = [m.name for m in before.members if not after.find(m.name) and now.find(m.name)]
    change_members(store, [m for m in members if m not in before.members], gone)


def check_members(members: Sequence[Member]) -> None:
    """Refuses a roster that nobody could mend from the window, or that names someone twice."""
    keys = [member.key for member in members]
    for place, member in enumerate(members):
        if member.key in keys[:place]:
            raise BadInput(f"{member.name} is listed twice. Letter case makes no difference.")
    if members and all(member.role != "lead" for member in members):
        raise BadInput("Make someone a lead: only a lead can open this dialog again.")


def shortfall(roster: Roster, overlap: int) -> str:
    """Why items will get fewer answers than were asked for, if they will."""
    working = sum(member.share > 0 for member in roster.members)
    if not roster or working >= overlap:
        return ""
    if not working:
        return "Nobody has a share, so no item is given out."
    return f"Each item needs {overlap} people, and only {working} can be given it."
