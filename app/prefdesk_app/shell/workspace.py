"""An open project: the side bar and its pages."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.content import Json
from prefdesk.runs.inference import InferenceClient
from prefdesk.store.erasure.purge import REMOTE_RUNS
from prefdesk.store.joining import forget_newcomer, names_in_use
from prefdesk.store.queries.task_fields import field_names
from prefdesk.store.store import Store
from prefdesk.sync.naming import is_login_name, needs_name
from prefdesk.system.settings import load_settings, update_settings
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.feedback.news_banner import NewsBanner
from prefdesk_app.pages.label.page import LabelPage
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.teaching.controller import TeachingController
from prefdesk_app.sharing.controller import SyncController
from prefdesk_app.sharing.name_dialog import NameDialog
from prefdesk_app.shell.side_bar import PAGES, SideBar
from prefdesk_app.transfer.commands import TransferCommands
from prefdesk_app.transfer.queue import TransferQueue
from prefdesk_app.widgets.basics import column, fill, row
from prefdesk_app.widgets.dialogs import AnnotatorDialog
from prefdesk_app.widgets.notice import Notice

if TYPE_CHECKING:
    from prefdesk.store.queries.browse import Filters
    from prefdesk_app.pages.browse.page import BrowsePage
    from prefdesk_app.pages.my_work.page import MyWorkPage
    from prefdesk_app.pages.quality.page import QualityPage
    from prefdesk_app.pages.rewards.page import RewardsPage
    from prefdesk_app.pages.rubrics.page import RubricsPage
    from prefdesk_app.pages.rubrics.read_only import ReadOnlyRubricsPage
    from prefdesk_app.pages.rubrics.writing.page import RubricWritingPage
    from prefdesk_app.pages.runs.feed import RunFeed
    from prefdesk_app.pages.runs.page import RunsPage
    from prefdesk_app.pages.study.page import StudyPage

P = TypeVar("P", bound=Page)

# In annotator mode: what each action that is left opens, and what the side bar calls it.
_OWN_PAGES = {
    "label_page": ("label", "Label"),
    "browse_page": ("history", "History"),
    "rubrics_page": ("read_only_rubrics", "Rubrics"),
    "my_work_page": ("my_work", "My work"),
}


class Workspace(QWidget):
    """The widget for one open project, which owns its store, pages and background services."""

    status_message = Signal(str)
    changed = Signal()  # other actions make sense now
    renamed = Signal(str)  # the annotator
    runs_changed = Signal()

    def __init__(self, store: Store, annotator: str, actions: Actions, parent: QWidget) -> None:
        super().__init__(parent)
        self.store = store
        self._actions = actions
        self.notice = Notice(banner=True)
        self.transfers = TransferQueue(store.folder, self.notice, self)
        self._transfer_commands = TransferCommands(self, store, self.transfers)
        self.sharing = SyncController(self, store, self.transfers, self.notice, annotator)
        self.sharing.joined.connect(self._ask_newcomer)
        self.sharing.released.connect(self._look_for_item)
        self._feed: RunFeed | None = None
        self.inference = InferenceClient(store.folder)
        self._stack = QStackedWidget()
        self.side_bar = SideBar(actions, self.sharing.line)
        self.news = NewsBanner(store, self._show_news)
        content = column(self.notice, self.news, self._stack, gap=0, grow=self._stack)
        fill(self, row(self.side_bar, content, gap=0, grow=content))
        self._pages: list[Page] = []
        self.label = self._added(LabelPage(store, annotator, actions, self.inference, self._stack))
        self.page: Page = self.label
        self._page_name = "label_page"
        self.teaching = TeachingController(store, self.label, actions, self._added)
        self.teaching.switched.connect(self._follow_teaching)
        self.teaching.opened.connect(partial(self._show_page, "label_page"))
        self.transfers.work.finished.connect(self._refresh)
        self.is_annotator_mode = False
        self._is_for_annotators = load_settings(forgiving=True).annotator_mode
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._refresh)
        self._timer.start(1000)

        self._change = -1
        self._show_page("label_page")
        self._refresh_names()
        self._follow_role()

    @property
    def active_runs(self) -> int:
        return sum(status.active for status in self._feed.statuses) if self._feed else 0

    # The runs' feed and the other pages are made on first use, which keeps the start short.

    @property
    def feed(self) -> "RunFeed":
        self._feed = self._feed or self._watch_runs()
        return self._feed

    @cached_property
    def browse(self) -> "BrowsePage":
        return self._browser(own=False)

    @cached_property
    def history(self) -> "BrowsePage":
        return self._browser(own=True)

    @cached_property
    def my_work(self) -> "MyWorkPage":
        from prefdesk_app.pages.my_work.page import MyWorkPage

        page = MyWorkPage(self.store, lambda: self.label.session.annotator, self._actions)
        page.revised.connect(self._revise)
        return self._added(page)

    @cached_property
    def read_only_rubrics(self) -> "ReadOnlyRubricsPage":
        from prefdesk_app.pages.rubrics.read_only import ReadOnlyRubricsPage

        return self._added(ReadOnlyRubricsPage(self.store, self._actions))

    @cached_property
    def rubrics(self) -> "RubricsPage":
        from prefdesk_app.pages.rubrics.page import RubricsPage

        import_files = self.transfers.import_files
        page = RubricsPage(
            self.store,
            self.inference,
            import_files,
            lambda: self.label.session.annotator,
            self._actions,
        )
        return self._added(page)

    @cached_property
    def rubric_writing(self) -> "RubricWritingPage":
        from prefdesk_app.pages.rubrics.writing.page import RubricWritingPage

        page = RubricWritingPage(
            self.store, lambda: self.label.session, self._actions, self.inference
        )
        page.opened.connect(lambda: self._stack_page(page))
        page.left.connect(lambda: self._show_page(self._page_name))
        return self._added(page)

    @cached_property
    def quality(self) -> "QualityPage":
        from prefdesk_app.pages.quality.page import QualityPage

        page = QualityPage(self.store, lambda: self.label.session.annotator, self._actions)
        return self._added(page)

    @cached_property
    def rewards(self) -> "RewardsPage":
        from prefdesk_app.pages.rewards.page import RewardsPage

        page = RewardsPage(self.store, self.feed, self.inference, self._actions, self._ask_run)
        page.revised.connect(self._revise)
        return self._added(page)

    @cached_property
    def runs(self) -> "RunsPage":
        from prefdesk_app.pages.runs.page import RunsPage

        page = RunsPage(self.store, self.feed, self._actions, self.inference, self.transfers)
        page.card_asked.connect(self._show_card)
        page.detail.labels_asked.connect(self._show_requests)
        return self._added(page)

    @cached_property
    def study(self) -> "StudyPage":
        from prefdesk_app.pages.study.page import StudyPage
        from prefdesk_app.pages.study.tab import StudyContext

        context = StudyContext(
            self.store, lambda: self.label.session.annotator, self._actions, self.inference
        )
        return self._added(StudyPage(context))

    def handlers(self) -> Handlers:
        common = self.page.handlers() | self.sharing.handlers() | {"annotator": self._ask_annotator}
        common |= self.teaching.handlers(self.page)
        common["next_rubric"] = lambda: self.rubric_writing.open_asked()
        if self.page is self.label and self.label.session.current:
            common["write_rubric"] = lambda: self.rubric_writing.open_current_task()
        if self.is_annotator_mode:
            return common | {name: partial(self._show_page, name) for name in _OWN_PAGES}
        return common | {
            **self._transfer_commands.handlers(),
            "team": self._ask_team,
            "settings": self._ask_project_settings,
            "new_run": self._ask_run,
            **{name: partial(self._show_page, name) for name in (*PAGES, "my_work_page")},
        }

    def shutdown(self) -> int:
        """Gives how many labels have not reached the team."""
        self._timer.stop()
        for page in self._pages:
            page.shutdown()
        self.hide()
        self.transfers.work.abandon()
        unsent = self.sharing.close()
        self.inference.close()
        if self._feed:
            self._feed.close()
        self.store.close()
        return unsent

    def _watch_runs(self) -> "RunFeed":
        from prefdesk_app.pages.runs.feed import RunFeed
        from prefdesk_app.shell.notifier import RunNotifier

        feed = RunFeed(self.store.folder, self)
        notifier = RunNotifier(self)
        feed.refused.connect(lambda why: self.notice.show_failure("That did not work.", why))
        feed.changed.connect(
            lambda: notifier.look([*feed.statuses, *(x.status for x in feed.remote)])
        )
        feed.changed.connect(self.runs_changed)
        return feed

    def _browser(self, *, own: bool) -> "BrowsePage":
        from prefdesk_app.pages.browse.page import BrowsePage

        page = BrowsePage(self.store, lambda: self.label.session.annotator, self._actions, own=own)
        page.batch_asked.connect(self._ask_batch)
        page.revised.connect(self._revise)
        return self._added(page)

    def _added(self, page: P) -> P:
        page.status_message.connect(self.status_message)
        page.changed.connect(self.changed)
        self._pages.append(page)
        self._stack.addWidget(page)
        return page

    def _refresh(self) -> None:
        for page in self._pages:
            page.refresh()
        self._refresh_names()
        self._follow_role()
        self._look_for_news()
        if not self._feed and any((self.store.folder / x).is_dir() for x in ("runs", REMOTE_RUNS)):
            self._feed = self._watch_runs()

    def _refresh_names(self) -> None:
        """A copy that has just joined a team learns them from its first sync."""
        change = self.store.last_change()
        if change != self._change:
            self._change = change
            self.side_bar.name.setText(self.store.name)
            self.side_bar.about.setText(self.store.setting("about") or "")
            self.setWindowTitle(f"{self.store.name} - Prefdesk")

    def _follow_role(self) -> None:
        """The roster may change at any time, on any machine."""
        session = self.label.session
        self.side_bar.annotator.setText(session.annotator)
        self.sharing.runs.person = session.annotator
        self.teaching.refresh()
        restricted = self._is_for_annotators or session.roster.restricts(session.annotator)
        if restricted == self.is_annotator_mode:
            return
        self.is_annotator_mode = restricted
        titles = {name: title for name, (_, title) in _OWN_PAGES.items()} if restricted else PAGES
        self.side_bar.show_pages(titles, settings=not restricted)
        self.label.header.queue.setVisible(not restricted)  # only a lead can act on it
        self._show_page("label_page")

    def _follow_teaching(self) -> None:
        if self._page_name == "label_page" and self.page is not vars(self).get("rubric_writing"):
            self._show_page("label_page")
        self.changed.emit()

    def _show_page(self, name: str) -> None:
        own = self.is_annotator_mode
        page = getattr(self, _OWN_PAGES[name][0] if own else name.removesuffix("_page"))
        if page is self.label:  # the guidelines or the practice round may stand before it
            page = self.teaching.page
        self._page_name = name
        self.side_bar.set_current(name)
        self._stack_page(page)

    def _stack_page(self, page: Page) -> None:
        if page is not self.page:
            self.status_message.emit("")
            if page is self.label:
                self.label.reopen()
        self.page = page
        self._stack.setCurrentWidget(page)
        if not self.news.isHidden():
            self._look_for_news()
        self.changed.emit()

    def _look_for_news(self) -> None:
        name = "my_work" if self.is_annotator_mode else "study"
        is_reading = self.page is vars(self).get(name)  # it is made on first use
        person = self.label.session.annotator
        self.news.look(person, is_lead=not self.is_annotator_mode, is_reading=is_reading)

    def _show_news(self, is_lead: bool) -> None:
        self._show_page("study_page" if is_lead else "my_work_page")
        if is_lead:
            self.study.show_tab("Inbox")

    def _revise(self, task: str, shown: tuple[str, ...]) -> None:
        self._show_page("label_page")
        self.label.open_item(task, shown)

    def _show_requests(self) -> None:
        self._show_page("label_page")
        self.label.open_requests()

    def _show_card(self, run: str) -> None:
        self._show_page("rewards_page")
        self.rewards.choose(run)

    def _ask_project_settings(self) -> None:
        from prefdesk_app.shell.dialogs.project_settings import ProjectSettingsDialog

        settings = self.store.project_settings()
        names = field_names(self.store)
        ProjectSettingsDialog(
            self, settings, self._change_project_settings, names, self.store
        ).open()

    def _change_project_settings(self, changes: Json) -> None:
        self.store.change_project_settings(changes)
        self._refresh()

    def _ask_run(self, recipe: str = "", changes: Json | None = None) -> None:
        self._show_page("runs_page")
        self.runs.open_form(recipe, changes)

    def _ask_batch(self, filters: "Filters") -> None:
        from prefdesk_app.pages.study.new_batch import NewBatchDialog

        dialog = NewBatchDialog(self, self.store, self.label.session.annotator, filters)
        dialog.made.connect(self._show_batch)
        dialog.open()

    def _show_batch(self, name: str) -> None:
        self._show_page("study_page")
        self.study.show_batch(name)

    def _ask_team(self) -> None:
        from prefdesk_app.shell.dialogs.team import TeamDialog

        dialog = TeamDialog(self, self.store, self.label.session.annotator)
        dialog.accepted.connect(self._refresh)
        dialog.open()

    def _ask_annotator(self) -> None:
        team = [member.name for member in self.store.roster().members]
        AnnotatorDialog(self, self.label.session.annotator, self._change_annotator, team).open()

    def _change_annotator(self, name: str) -> None:
        self.label.change_annotator(name)
        self.renamed.emit(name)
        self._follow_role()
        if "history" in vars(self):  # it is made on first use
            self.history.start_over()
        update_settings(annotator=name)
        forget_newcomer(self.store)

    def _ask_newcomer(self) -> None:
        name = self.label.session.annotator
        if needs_name(self.store, name):
            proposed = "" if is_login_name(name) else name
            dialog = NameDialog(self, proposed, names_in_use(self.store), self._change_annotator)
            dialog.rejected.connect(self._actions["close"].trigger)
            dialog.open()
            return
        forget_newcomer(self.store)
        roster = self.store.roster()
        if roster and not roster.find(name):
            self._ask_annotator()

    def _look_for_item(self) -> None:
        if not self.label.session.current:
            self.label.change_annotator(self.label.session.annotator)
