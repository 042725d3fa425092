"""What to tell someone who has no item on show."""

from prefdesk.labeling.batches.dealing import people_of
from prefdesk.labeling.session import LabelSession
from prefdesk.system.wording import count

_MORE = "New items appear here by themselves."
_LOOKING = "Looking for your next item…", "A large project takes a moment to look through."


def why_no_item(session: LabelSession, tasks: int) -> tuple[str, str]:
    """A title, and a few sentences."""
    if session.roster:
        return _in_a_team(session, tasks)
    if session.is_searching:
        return _LOOKING
    if session.batches.holds_work:
        return _held(session)
    if session.can_go_back:
        return (
            "Nothing is left to label",
            "You have been through all that the project asks for. On the Runs page, train a "
            "reward model or sample more replies.",
        )
    if tasks:
        return (
            "No pairs to label yet",
            f"The project has {count(tasks, 'prompt')}, and none with two replies. "
            "A sample run, on the Runs page, answers them; its pairs come here as it goes.",
        )
    return (
        "Nothing to label yet",
        "Import prompts, replies, traces, images or episodes, or drop a file or a folder here. "
        "Prefdesk works out the format, and asks about columns that it does not know.",
    )


def _held(session: LabelSession) -> tuple[str, str]:
    batches = session.batches
    roster = session.roster
    member = roster.find(session.annotator)
    if roster.restricts(session.annotator):
        remedy = f"Your lead decides what comes next. {_MORE}"
    else:
        remedy = "On the Study page, make or resume a batch, or release the tasks that are in none."
    for batch in batches.all:
        if batch.state == "paused" and (not roster or member in people_of(batch, roster)):
            return f"The batch “{batch.name}” is paused", remedy
    return "No open batch has items for you", remedy


def _in_a_team(session: LabelSession, tasks: int) -> tuple[str, str]:
    member = session.roster.find(session.annotator)
    if not member:
        leads = [each.name for each in session.roster.members if each.role == "lead"]
        remedy = f"Ask {' or '.join(leads[:3])} to add you" if leads else "Add yourself under Team"
        return (
            "You are not on this team",
            f"Items go to the people on the roster, and “{session.annotator}” is not among them. "
            f"{remedy}, or change to the name that you are listed under.",
        )
    if session.is_searching:
        return _LOOKING
    if session.batches.holds_work:
        return _held(session)
    if not member.share:
        return "You have no share of the items", "A run's audit pairs still appear here."
    if tasks and session.can_go_back:
        return "Your share is done", f"Whatever is still open belongs to someone else. {_MORE}"
    return "Nothing for you yet", f"No open item falls to you. {_MORE}"
