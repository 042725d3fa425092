"""A run's rollouts as a table that the reward shades, or a gallery, and the chosen one in full."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from prefdesk.domain.content import Json, printable
from prefdesk.errors import describe
from prefdesk.recipes.method import method_of
from prefdesk.rewards.terms.model_terms import RunTerm
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.searching import MAX_FOUND, ROLLOUT_KINDS
from prefdesk.runs.state.record import Rollout
from prefdesk.runs.watching import RunView
from prefdesk.system.wording import count
from prefdesk_app.background import LatestTask
from prefdesk_app.pages.runs.rollouts.gallery import RolloutGallery
from prefdesk_app.pages.runs.rollouts.reader import RolloutReader, is_long
from prefdesk_app.pages.runs.rollouts.shading import HeatmapDelegate
from prefdesk_app.pages.runs.search_fields import SearchFields
from prefdesk_app.viewers.base import HEATMAP_LEGEND, Heatmap, heatmaps_from
from prefdesk_app.widgets.basics import Label, button, column, fill, plain_table, row

_MAX_SHADED = 128
_SEARCH_TIP = 'Words of a prompt or reply, "a phrase", and conditions such as reward>1 or step>20'


class RolloutsTab(QWidget):
    """The rollouts of one step or one prompt, which can be sent to annotators."""

    step_asked = Signal(object)  # None is the latest
    task_asked = Signal(str)
    send_asked = Signal(object)
    search_asked = Signal(object)
    room_asked = Signal(bool)  # whether what is being read is long

    def __init__(self, media: Path, inference: InferenceClient) -> None:
        super().__init__()
        self._inference = inference
        self._runs = media.parent / "runs"
        self._view: RunView | None = None
        self._rollouts: Sequence[Rollout] = ()
        self._shaded: object = None
        self._heatmaps: dict[int, Heatmap] = {}  # by row
        self._read_one: Rollout | None = None
        self.table = plain_table(QTableWidget(0, 0), "Rollouts")
        self.table.setSelectionMode(QTableWidget.SelectionMode.ExtendedSelection)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.shading = HeatmapDelegate(self.table)
        self.table.setItemDelegate(self.shading)
        self.table.cellClicked.connect(self._read)
        self.table.cellActivated.connect(self._read)
        self.table.itemSelectionChanged.connect(self._chosen)
        self._work = LatestTask(self)
        self._work.finished.connect(self._shade)
        self._work.failed.connect(
            lambda error: self._name_replies("Reply, not shaded", describe(error))
        )
        self.reader = RolloutReader(media)
        self.reader.closed.connect(self.close_reader)
        self.latest = button("Back to the latest", lambda: self.step_asked.emit(None), "link")
        self.follow = button("Follow this prompt", self._follow, "link")
        self.send = button("Send to annotators", self._send, "link")
        kinds = {kind: words for kind, (words, _) in ROLLOUT_KINDS.items()}
        self.fields = SearchFields(self, "Search all steps", _SEARCH_TIP, kinds)
        self.fields.query.setFixedWidth(200)
        self.fields.kind.setMinimumWidth(120)
        self.fields.changed.connect(lambda: self.search_asked.emit(self.fields.search))
        self.fields.left.connect(self.table.setFocus)
        search = row(self.fields.query, self.fields.kind, gap=6)
        search.setContentsMargins(0, 6, 6, 2)
        tools = row(search, self.latest, None, self.follow, self.send, gap=2)
        self.gallery = RolloutGallery(media)
        self.gallery.chosen.connect(self._chosen)
        self.gallery.hide()
        self.nothing = Label(look="muted")
        self.nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._sides = row(self.table, self.reader, self.gallery, self.nothing)
        fill(self, column(self._sides, tools, gap=0, grow=self._sides))
        self.close_reader()

    @property
    def title(self) -> str:
        if self._view and self._view.focus.search:
            return self._found_words(self._view)
        if self._view and self._view.focus.task:
            acts = method_of(self._view.status.method).policy == "actions"
            return "Every step's rollout" if acts else "One prompt"
        at = f" at step {self._rollouts[0].step:,}" if self._rollouts else ""
        return self._noun.capitalize() + at

    def _found_words(self, view: RunView) -> str:
        found = count(len(view.rollouts), "matching rollout")
        if view.focus.task:
            found += " for one prompt"
        elif view.focus.step is not None:
            found += f" at step {view.focus.step:,}"
        if view.is_searching:
            return f"{found} so far…"
        return f"The first {found}" if len(view.rollouts) == MAX_FOUND else found

    @property
    def _spans_steps(self) -> bool:
        """Then rows are only ever added, so the table holds still of itself."""
        return bool(self._view and (self._view.focus.task or self._view.focus.search))

    @property
    def _noun(self) -> str:
        """A reward model rolls nothing out."""
        is_reward = self._view and method_of(self._view.status.method).trains_reward
        return "held-out scores" if is_reward else "rollouts"

    def close_reader(self) -> None:
        self.reader.hide()
        self._read_one = None
        self.table.clearSelection()
        self._fit_columns()
        self._make_room(False)

    def show_run(self, view: RunView) -> None:
        before = self._view
        self._view = view
        if before is None or before.status.name != view.status.name:
            self._rollouts = ()
            self._forget_shading()
            self.close_reader()
            self._fill(view.rollouts)
        elif view.rollouts != self._rollouts or view.focus.search != before.focus.search:
            self._fill(view.rollouts)
        noun = self._noun
        nothing = f"No {noun} yet" if view.status.active else f"It made no {noun}"
        if view.focus.search:
            nothing = "Searching…" if view.is_searching else f"No {noun} match"
        self.nothing.setText(nothing)
        self.nothing.setVisible(not view.rollouts)
        self._update_controls()
        # Shading takes a core, so a live table waits until it is held still.
        if view.focus.step is not None or view.focus.task or not view.status.active:
            self._ask_shading(view)

    def drop_work(self) -> None:
        self._work.drop()
        self.gallery.release()

    @property
    def _has_media(self) -> bool:
        return any(rollout.media for rollout in self._rollouts)

    def _fill(self, rollouts: Sequence[Rollout]) -> None:
        grows = rollouts[: len(self._rollouts)] == self._rollouts
        self._rollouts = rollouts
        table = self.table
        table.setVisible(bool(rollouts) and not self._has_media)
        self.gallery.setVisible(self._has_media)
        if self._view and self._has_media:
            run = self._runs / self._view.status.name
            self.gallery.show_rollouts(run, rollouts, by_step=self._spans_steps)
            return
        if not grows:
            self._forget_shading()
            table.clearSelection()
        terms = list(dict.fromkeys(name for rollout in rollouts for name in rollout.terms))
        table.setRowCount(len(rollouts))
        table.setColumnCount(len(terms) + 4)
        table.setHorizontalHeaderLabels(
            ["Step", "Reward", *map(printable, terms), "Prompt", "Reply"]
        )
        for index, rollout in enumerate(rollouts):
            scores = (_number(x) for x in (rollout.reward, *map(rollout.terms.get, terms)))
            for number, text in enumerate(
                (f"{rollout.step:,}", *scores, rollout.prompt, _reply(rollout))
            ):
                table.setItem(index, number, QTableWidgetItem(HeatmapDelegate.line(text)))
        self._fit_columns()

    def _forget_shading(self) -> None:
        self._heatmaps = {}
        self.shading.heatmap = {}
        self._shaded = None
        self._work.drop()

    def _make_room(self, wanted: bool) -> None:
        self._sides.setStretch(0, 2 if wanted else 3)
        self._sides.setStretch(1, 3 if wanted else 2)
        self.room_asked.emit(wanted)

    def _fit_columns(self) -> None:
        table = self.table
        following = bool(self._view and self._view.focus.task)
        prompt = table.columnCount() - 2
        header = table.horizontalHeader()
        unscored = all(rollout.reward is None for rollout in self._rollouts)
        hidden = {0: not self._spans_steps, 1: unscored, prompt: following or bool(self._read_one)}
        for number in range(table.columnCount()):
            table.setColumnHidden(number, hidden.get(number, False))
            fitted = QHeaderView.ResizeMode.ResizeToContents
            header.setSectionResizeMode(
                number, fitted if number < prompt else QHeaderView.ResizeMode.Interactive
            )
        header.resizeSection(prompt, 230)

    def _selected(self) -> list[Rollout]:
        if self._has_media:
            return self.gallery.selected()
        rows = sorted(index.row() for index in self.table.selectionModel().selectedRows())
        return [self._rollouts[index] for index in rows if index < len(self._rollouts)]

    def _chosen(self) -> None:
        view = self._view
        some = self._selected()
        if view and some and view.focus.step is None and not self._spans_steps:
            self.step_asked.emit(some[0].step)  # so that the table holds still
        self._update_controls()

    def _update_controls(self) -> None:
        view = self._view
        if not view:
            return
        some = self._selected()
        focus = view.focus
        self.latest.setVisible(focus.step is not None or bool(focus.task))
        self.latest.setText("Back to all steps" if focus.search else "Back to the latest")
        for field in (self.fields.query, self.fields.kind):
            field.setVisible(bool(view.rollouts or focus.search or self.fields.search))
        policy = method_of(view.status.method).policy if self._rollouts else None
        self.follow.setText("Show every step" if policy == "actions" else "Follow this prompt")
        self.follow.setVisible((bool(some) or policy == "actions") and not focus.task)
        self.send.setVisible(bool(policy))
        if focus.search and not some:
            some = list(self._rollouts)  # which may be hundreds
        self.send.setText(f"Send {len(some):,} to annotators" if some else "Send to annotators")

    def _follow(self) -> None:
        self.task_asked.emit((self._selected() or self._rollouts)[0].task)

    def _send(self) -> None:
        self.send_asked.emit(self._selected() or self._rollouts)

    def _ask_shading(self, view: RunView) -> None:
        terms = view.reward.terms if view.reward else ()
        run = next((term.run for term in terms if isinstance(term, RunTerm)), None)
        some = list(enumerate(self._rollouts))[-_MAX_SHADED:]
        if not (run and some and self.table.isVisible()) or self._shaded == (run, some):
            return
        self._shaded = (run, some)
        inference = self._inference
        replies = [(rollout.task, rollout.messages or rollout.reply) for _, rollout in some]
        self._name_replies("Reply (shading…)")
        self._work.submit(
            lambda: (run, some[0][0], inference.call("shade", run=run, replies=replies))
        )

    def _shade(self, found: tuple[str, int, list[list[Json]]]) -> None:
        run, first, units = found
        self._heatmaps = dict(enumerate(heatmaps_from(units), first))
        # A trace's spans lie in its steps, which its line in the table only sums up.
        self.shading.heatmap = {
            n: x for n, x in self._heatmaps.items() if not self._rollouts[n].messages
        }
        self._name_replies(f"Reply, shaded by {run}", HEATMAP_LEGEND)
        self.table.viewport().update()
        self._shade_reader()

    def _name_replies(self, title: str, tip: str = "") -> None:
        if item := self.table.horizontalHeaderItem(self.table.columnCount() - 1):
            item.setText(title)
            item.setToolTip(tip.replace("<", "‹"))

    def _read(self, index: int) -> None:
        if len(self._selected()) > 1:
            return
        self._read_one = rollout = self._rollouts[index]
        # By the whole table, or the page would jump from one row to the next.
        has_room = any(map(is_long, self._rollouts))
        self.reader.show_rollout(rollout, has_room=has_room)
        self._shade_reader()
        self._fit_columns()
        self._make_room(has_room)
        self.reader.show()

    def _shade_reader(self) -> None:
        heatmap: Heatmap = ()
        if self._read_one in self._rollouts:
            heatmap = self._heatmaps.get(self._rollouts.index(self._read_one), ())
        self.reader.show_heatmap(heatmap)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:z.2f}"


def _reply(rollout: Rollout) -> str:
    return f"{rollout.reply} [cut off]" if rollout.cut_off else rollout.reply
