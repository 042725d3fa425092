"""How any page opens the page for writing a rubric."""

from dataclasses import dataclass

from prefdesk_app.keyboard.actions import Actions


@dataclass(frozen=True)
class WritingTarget:
    """What to open: a submission, a kept draft, or else a rubric by its task and name."""

    task: str | None = None
    name: str = ""
    submission: str | None = None  # its id
    is_review: bool = False
    draft: str | None = None  # its key


def open_writing(actions: Actions, target: WritingTarget) -> None:
    """The action carries the target. Without one it opens the next rubric that was asked for."""
    action = actions["next_rubric"]
    action.setData(target)
    try:
        action.trigger()
    finally:
        action.setData(None)
