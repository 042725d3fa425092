"""The Study page's Inbox tab: what annotators have sent to the leads."""

from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.feedback.returns import InboxReturns
from prefdesk_app.pages.feedback.threads import InboxThreads
from prefdesk_app.pages.rubrics.writing.sources import (
    LeadRequestSource,
    OwnDraftsSource,
    RubricReviewSource,
)
from prefdesk_app.pages.sources import EntrySource, SourceBrowser
from prefdesk_app.pages.study.tab import StudyContext, StudyTab
from prefdesk_app.widgets.basics import column, fill

SOURCES: list[type[EntrySource]] = [
    InboxThreads,
    InboxReturns,
    RubricReviewSource,
    LeadRequestSource,
    OwnDraftsSource,
]


class InboxTab(StudyTab):
    """Lists what waits for a lead, and what has been dealt with."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__()
        store = context.store
        sources = [source(store, context.annotator, context.actions) for source in SOURCES]
        self.browser = SourceBrowser("Inbox", store, sources)
        self.browser.empty.say(
            "Nothing in the inbox",
            "Annotators’ questions, flags and rubrics arrive here. To send an answer back with a "
            "comment, open it in Browse or among Quality’s disputes.",
        )
        self.browser.status_message.connect(self.status_message)
        self.browser.changed.connect(self.changed)
        self.browser.counted.connect(self.counted)
        fill(self, column(self.browser), 0, 8)

    def handlers(self) -> Handlers:
        return self.browser.handlers()

    def refresh(self) -> None:
        self.browser.refresh()

    def shutdown(self) -> None:
        self.browser.shutdown()
