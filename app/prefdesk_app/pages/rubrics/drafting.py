"""Criteria that a language model drafts from people's preferences, for a person to accept."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from prefdesk.domain.content import Json
from prefdesk.judges.drafting import is_new
from prefdesk.recipes.files import find_recipe
from prefdesk.runs.inference import InferenceClient
from prefdesk.system.trust import trust
from prefdesk_app.forms.server_trust import ServerNotice, addresses
from prefdesk_app.widgets.basics import Label, button, column, fill, row, scrolling
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import line_field, titled
from prefdesk_app.widgets.inference_status import InferenceStatus

_PAIRS = 10


class DraftDialog(Dialog):
    """Asks a model for a criterion for each of some pairs, and adds the ticked ones."""

    def __init__(
        self,
        parent: QWidget,
        project: Path,
        inference: InferenceClient,
        known: Sequence[str],
        add: Callable[[list[Json]], object],
        *,
        author: str | None = None,
        task: str | None = None,
    ) -> None:
        """With an `author` it reads that person's answers alone, and with a `task` only that."""
        super().__init__(parent, "Draft criteria")
        self._known = list(known)
        self._scope = {"author": author, "task": task}
        self._noun = "question" if task else "pair"
        self._index = 0
        self._judge: Json = {}
        self.drafts: list[tuple[QCheckBox, QLineEdit, str]] = []
        judge = find_recipe("judge", project).values({})
        self.model = line_field("Model", judge["model"])
        self.server = line_field("Server", judge.get("server") or "", "Empty runs the model here")
        self._project_server = self.server.text()
        self.servers = ServerNotice()
        self.server.textChanged.connect(self._show_server)
        self.servers.changed.connect(self._show_server)
        self.start = button("Draft", self._start)
        self.inference_status = InferenceStatus(inference)
        self.inference_status.answered.connect(self._take)
        self._rows = column(gap=6)
        area = scrolling(fill(QWidget(), column(self._rows, None)))
        pairs = (
            "the pairs of text that you decided" if author else "pairs of text that have a winner"
        )
        reads = f"{pairs}, with their notes, and says what rule would explain each"
        if task:
            reads = "this task’s prompt and your own preference, and suggests criteria"
        about = f"A language model reads {reads}. Tick those worth keeping, and reword them freely."
        top = row(
            titled("Model", self.model),
            titled("Server", self.server),
            column(None, self.start),
            gap=10,
        )
        self.lay_out(
            Label(about, "muted", wrap=True),
            top,
            self.servers,
            self.inference_status,
            area,
            verb="Add the ticked",
            grow=area,
        )
        self.confirm.setEnabled(False)
        self.resize(760, 540)
        self._show_server()
        self.accepted.connect(
            lambda: add(
                [
                    {"text": line.text(), "meta": {"drafted_by": by}}
                    for box, line, by in self.drafts
                    if box.isChecked()
                ]
            )
        )

    def has_unsaved_work(self) -> bool:
        return bool(self.drafts) or super().has_unsaved_work()

    def _typed_servers(self) -> list[str]:
        return [] if self.server.text() == self._project_server else addresses(self.server.text())

    def _show_server(self) -> None:
        self.servers.show_servers(addresses(self.server.text()), self._typed_servers())

    def _start(self) -> None:
        for server in self._typed_servers():
            trust("server", server)
        # Fixed here, so that an address that is half typed meanwhile is not asked.
        self._judge = {
            "model": self.model.text().strip(),
            "server": self.server.text().strip() or None,
        }
        self._index = 0
        self._ask(f"Loading the model, and reading the first {self._noun}")

    def _ask(self, doing: str) -> None:
        judge = self._judge
        job = judge | self._scope | {"place": self._index, "most": _PAIRS}
        self.inference_status.submit(
            doing, lambda inference: inference.call("draft", **job) | judge
        )

    def _take(self, found: Json) -> None:
        if found["text"] and is_new(found["text"], self._known):
            self._known.append(found["text"])
            box = QCheckBox()
            line = line_field("Criterion", found["text"])
            line.setCursorPosition(0)
            box.setAccessibleName(f"Keep {line.text()}")
            box.toggled.connect(
                lambda: self.confirm.setEnabled(any(b.isChecked() for b, *_ in self.drafts))
            )
            self.drafts.append((box, line, found["model"]))
            self._rows.addLayout(row(box, line, gap=4, grow=line))
        self._index += 1
        if self._index < found["pairs"]:
            self._ask(f"Reading {self._noun} {self._index + 1} of {found['pairs']}")
        else:
            self.inference_status.say(
                "" if self.drafts else "The model gave nothing new. Try a larger one."
            )
