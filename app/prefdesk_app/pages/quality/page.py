"""The Quality page: how far the labels can be trusted."""

from collections.abc import Callable

from prefdesk.store.store import Store
from prefdesk_app.actions import Actions
from prefdesk_app.pages.page import Page


class QualityPage(Page):
    def __init__(self, store: Store, annotator: Callable[[], str], actions: Actions) -> None:
        super().__init__()
