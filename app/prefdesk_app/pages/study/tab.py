"""What the Study page gives its tabs, and expects of them."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import Signal

from prefdesk.runs.inference import InferenceClient
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.page import Page


@dataclass(frozen=True)
class StudyContext:
    """The open project, as a tab of the Study page needs it."""

    store: Store
    annotator: Callable[[], str]  # who is at the window now
    actions: Actions
    inference: InferenceClient


class StudyTab(Page):
    """The base of the Study page's tabs. Each is made from a `StudyContext`."""

    counted = Signal(int)  # how many things wait for the lead, which the tab's title then says
