"""The prompts on which two subjects differ, with both replies, and sending them to annotators."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QFrame, QSplitter, QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Step
from prefdesk.errors import describe
from prefdesk.recipes.evaluation_summary import figure
from prefdesk.runs.evaluation import differing
from prefdesk.runs.evaluation.differing import DifferingPrompt, ScoredReply
from prefdesk.system.wording import count
from prefdesk_app.background import BackgroundTask, LatestTask
from prefdesk_app.pages.runs.detail.tables import TextTable
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.widgets.basics import ElidedLabel, Label, button, column, fill, restyle, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, line_field

_MOST_ROWS = 1000
_USUAL_PAIRS = 50
_AHEAD = {"": "Either ahead", "a": "First ahead", "b": "Second ahead"}
_SENDING = (
    "A random sample of the differing replies goes to the front of the annotators' queue. They "
    "see neither the model nor the score."
)
_LEARNING = {
    "audit": "Reward models learn from these labels, as from an audit's.",
    "test": "Nothing trains on these labels.",
    None: "The file's prompts join the project's test split, so nothing trains on them.",
}


class _Pane(QFrame):
    """A prompt or a reply, under its title and its facts."""

    def __init__(self, name: str, media: Path) -> None:
        super().__init__()
        self.title = ElidedLabel(look="heading")
        self.facts = ElidedLabel(look="muted")
        self.reader = ChatView(name, media)
        self.reader.set_text_options(TextOptions(raw=True))
        head = column(self.title, self.facts, gap=0)
        layout = column(head, self.reader, gap=6, grow=self.reader)
        fill(restyle(self, "look", "card"), layout, 12, 8)

    def show_steps(self, title: str, facts: Sequence[object], steps: Sequence[Step]) -> None:
        self.title.setText(title)
        self.facts.setText(" · ".join(map(str, filter(None, facts))))
        self.reader.show_steps(steps)


class DifferingTab(QWidget):
    """A table of the prompts, over the chosen one and its two replies."""

    def __init__(self, project: Path) -> None:
        super().__init__()
        self._project = project
        self._result: Json = {}
        self.prompts: Sequence[DifferingPrompt] = ()
        self._listed: Sequence[DifferingPrompt] = ()
        self._news = ""  # of the last sending
        self.a = ComboBox("First subject")
        self.b = ComboBox("Second subject")
        for choice in (self.a, self.b):
            choice.setMinimumWidth(170)
            choice.activated.connect(self._choose)
        self.ahead = ComboBox("Who is ahead", _AHEAD)
        self.ahead.setMinimumWidth(150)
        self.ahead.activated.connect(self._list)
        self.send = button("Send to annotators…", self._ask_to_send)
        self.tally = Label(look="muted", wrap=True)
        self.table = TextTable("Prompts on which they differ")
        self.table.verticalHeader().setDefaultSectionSize(28)
        self.table.currentCellChanged.connect(self._read)
        names = "The prompt", "The first subject's reply", "The second subject's reply"
        self.panes = [_Pane(name, project / "media") for name in names]
        side_by_side = row()
        for pane in self.panes:  # of equal width, however long a reference or a name is
            side_by_side.addWidget(pane, 1)
        self._reader = fill(QWidget(), side_by_side)
        halves = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=10)
        halves.addWidget(self.table)
        halves.addWidget(self._reader)
        halves.setSizes([2000, 3000])
        top = row(self.a, Label("and", "muted"), self.b, self.ahead, None, self.send, gap=8)
        fill(self, column(top, self.tally, halves, gap=8, grow=halves), 6, 8)
        self._loading = LatestTask(self)
        self._loading.finished.connect(self._show)
        self._sending = BackgroundTask(self)
        self._sending.finished.connect(self._sent)
        for work in (self._loading, self._sending):
            work.failed.connect(lambda error: self.tally.setText(describe(error)))

    def show_result(self, result: Json) -> None:
        self._result = result
        names = [subject["name"] for subject in result["subjects"]]
        for choice, name in ((self.a, names[0]), (self.b, names[-1])):
            choice.set_options({name: name for name in names})
            choice.choose(name)
        self._choose()

    def showEvent(self, _: QShowEvent) -> None:
        self._load()  # annotators may have answered since

    def _choose(self) -> None:
        self._news = ""
        self._show(((), None))
        self._load()

    def _arguments(self) -> tuple[Path, str, str, str]:
        return self._project, self._result["run"], self.a.value, self.b.value

    def _load(self) -> None:
        if not (self._result and self.isVisible()):
            self._loading.drop()
            return
        given = self._arguments()
        self._loading.submit(
            lambda: (differing.differing_prompts(*given), differing.blind_verdict(*given))
        )

    def _show(self, found: tuple[Sequence[DifferingPrompt], Json | None]) -> None:
        self.prompts, verdict = found
        a, b = self.a.value, self.b.value
        text = "Reading the replies…"
        if verdict:
            more = f"The table has at most {_MOST_ROWS:,}." if self.prompts[_MOST_ROWS:] else ""
            tally = differing.tally_sentence(self.prompts, a, b)
            said = differing.verdict_sentence(verdict, a)
            text = " ".join(filter(None, [tally, more, self._news or said]))
        self.tally.setText("Choose two different subjects." if a == b else text)
        self.send.setEnabled(bool(self._unsent()) and not self._sending.busy)
        self._list()

    def _list(self) -> None:
        side = self.ahead.value
        listed = [x for x in self.prompts if not side or (x.difference > 0) == (side == "a")]
        self._listed = listed[:_MOST_ROWS]
        metric = self._result["metric"]
        rows = [
            [
                *(figure(value, metric) for value in each.figures),
                "sent" if each.is_sent else "",
                " ".join(each.task.steps[-1].text[:300].split()),
            ]
            for each in self._listed
        ]
        place = max(self.table.currentRow(), 0)
        names = (Path(choice.value).name for choice in (self.a, self.b))
        self.table.show_rows([*names, "Annotators", "Prompt"], rows)
        self.table.setColumnHidden(2, not any(each.is_sent for each in self.prompts))
        self.table.setCurrentCell(min(place, len(rows) - 1), 0)
        self._read(self.table.currentRow())

    def _read(self, index: int) -> None:
        self._reader.setVisible(0 <= index < len(self._listed))
        if not 0 <= index < len(self._listed):
            return
        prompt = self._listed[index]
        asked, *sides = self.panes
        reference = prompt.reference and f"Reference: {prompt.reference}"
        asked.show_steps("Prompt", [reference, prompt.source], prompt.shown.steps)
        for pane, choice, reply in zip(sides, (self.a, self.b), prompt.replies, strict=True):
            steps = reply.generation.trajectory(prompt.task.id).steps
            pane.show_steps(choice.value, _facts(reply), steps)

    def _unsent(self) -> int:
        return sum(not each.is_sent for each in self.prompts)

    def _ask_to_send(self) -> None:
        learning = _LEARNING[self._result["settings"].get("split")]
        SendDialog(self, self._unsent(), learning, partial(self._send, self._arguments())).open()

    def _send(self, given: tuple[Path, str, str, str], most: int) -> None:
        self.send.setEnabled(False)
        self._sending.start(lambda: differing.send_differing(*given, most))

    def _sent(self, report: Json) -> None:
        self._news = differing.sent_sentence(report)
        self._load()

    def hideEvent(self, _: QHideEvent) -> None:
        self._news = ""


class SendDialog(Dialog):
    """Asks how many pairs to send."""

    def __init__(
        self, parent: QWidget, unsent: int, learning: str, send: Callable[[int], object]
    ) -> None:
        super().__init__(parent, "Send to annotators")
        self.setMinimumWidth(480)
        self._unsent = unsent
        self.number = line_field("Pairs to send", str(min(unsent, _USUAL_PAIRS)))
        self.number.setFixedWidth(90)
        self.number.selectAll()
        self.number.textChanged.connect(self._check)
        choice = row(self.number, Label(f"of {count(unsent, 'pair')}"), None, gap=8)
        self.lay_out(Label(f"{_SENDING} {learning}", wrap=True), choice, verb="Send")
        self.accepted.connect(lambda: send(int(self.number.text())))

    def has_unsaved_work(self) -> bool:
        return False

    def _check(self, text: str) -> None:
        is_valid = text.strip().isdecimal() and 1 <= int(text) <= self._unsent
        restyle(self.number, "wrong", not is_valid)
        self.confirm.setEnabled(is_valid)


def _facts(reply: ScoredReply) -> list[str]:
    outcome = reply.outcome
    return [
        {True: "Passes", False: "Fails", None: ""}[outcome.passed],
        f"reward {outcome.reward:z.3g}",
        "cut off" if outcome.cut_off else "",
    ]
