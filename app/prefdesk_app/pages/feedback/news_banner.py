"""The banner that says when something has come to the Inbox or to My work."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from prefdesk.store.store import Store
from prefdesk.study.feedback.news import read_ids, unread_news
from prefdesk.system.wording import count
from prefdesk_app.widgets.accessibility import announce
from prefdesk_app.widgets.notice import Notice


class NewsBanner(Notice):
    """Shows until its news is read or it is dismissed. Then only further news brings it back."""

    def __init__(self, store: Store, open_page: Callable[[bool], object]) -> None:
        """`open_page` is told whether to open the Inbox, or else My work."""
        super().__init__(banner=True)
        self._store = store
        self._open_page = open_page
        self._known: object = None
        self._news: dict[str, str] = {}

    def look(self, person: str, *, is_lead: bool, is_reading: bool) -> None:
        """Called every second. `is_reading` is for while the page with the news is on show."""
        read = len(read_ids(self._store, person)) if self._news else 0
        known = self._store.last_change(), person, is_lead, is_reading, read
        if known == self._known:
            return
        self._known = known
        before = self._news
        self._news = unread_news(self._store, person, is_lead=is_lead)
        is_new = not self._news.keys() <= before.keys()
        if not self._news or is_reading:
            self.hide()
        elif is_new or not self.isHidden():
            things = ", ".join(count(n, noun) for noun, n in Counter(self._news.values()).items())
            place = "the Inbox" if is_lead else "My work"
            self._show("notice", f"New in {place}: {things}.", "", offers=True)
            self.show_action(f"Open {place}", partial(self._open_page, is_lead))
            if is_new:
                announce(self, self.title.text())
