"""Trying a reward on any text, and setting it beside another reward."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.task import Trajectory
from prefdesk.runs.inference import InferenceClient
from prefdesk.system.wording import count
from prefdesk_app.viewers.base import (
    HEATMAP_LEGEND,
    FoldedPrefix,
    TextOptions,
    ViewerContext,
    heatmaps_from,
)
from prefdesk_app.viewers.text import TextViewer
from prefdesk_app.widgets.basics import Label, button, card, column, fill, row
from prefdesk_app.widgets.fields import ComboBox, TextField, titled
from prefdesk_app.widgets.inference_status import InferenceStatus

_TYPING_PAUSE_MS = 400


class TryRewardTab(QWidget):
    """Scores a reply as it is typed, and shades each of its segments."""

    def __init__(self, inference: InferenceClient) -> None:
        super().__init__()
        self._run = ""
        self.prompt = TextField("Prompt", 2)
        self.reference = TextField("Reference", 2, "Optional")
        self.reply = TextField("Reply", hint="Type a reply, and it is scored as you go")
        self._reference = titled("Reference", self.reference)
        self.score = Label(look="title")
        self._criteria = Label(look="muted", wrap=True)
        self.viewer = TextViewer("The scored reply", ViewerContext(Path(), self))
        self.inference_status = InferenceStatus(inference)
        self.viewer.text.set_text_options(TextOptions(raw=True))
        self.inference_status.answered.connect(lambda answer: self._show(*answer))
        pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        pause.timeout.connect(self._ask)
        for field in (self.prompt, self.reference, self.reply):
            field.textChanged.connect(pause.start)
        reply = titled("Reply", self.reply)
        inputs = column(titled("Prompt", self.prompt), self._reference, reply, gap=10, grow=reply)
        result = card(
            column(
                self.score,
                self._criteria,
                self.viewer,
                self.inference_status,
                gap=6,
                grow=self.viewer,
            )
        )
        layout = row(inputs, result, gap=14)
        layout.setStretch(0, 1)
        layout.setStretch(1, 1)
        fill(self, layout)

    def show_run(self, run: str, report: Json) -> None:
        self._run = run
        self._reference.setVisible("reference" in report["extras"])
        self._ask()

    def _ask(self) -> None:
        run = self._run
        text = self.reply.typed()
        reference = self.reference.typed().strip()
        line = {"prompt": self.prompt.typed(), "replies": {"r": text}}
        line |= {"details": {"reference": reference}} if reference else {}
        if text:
            self.inference_status.submit(
                "Scoring",
                lambda inference: (text, inference.call("score", run=run, line=line, units=True)),
            )
            return
        self.inference_status.drop()
        self.score.setText("No reply yet")
        self._criteria.clear()
        self.viewer.release()

    def _show(self, text: str, answer: Json) -> None:
        self.score.setText(f"Score {answer['scores']['r']:z.2f}")
        self._criteria.setText(
            " · ".join(f"{name} {v:.0%}" for name, v in answer["criteria"]["r"].items())
        )
        self.viewer.show_trajectory(Trajectory("", {"text": text}), FoldedPrefix())
        self.viewer.show_heatmap(heatmaps_from([answer["units"]["r"]])[0])
        legend = [HEATMAP_LEGEND] if answer["units"]["r"] else []
        self.inference_status.say(" ".join([*answer.get("warnings", ()), *legend]))


class CompareRewardsTab(QWidget):
    """Says how alike two reward models order the project's trajectories."""

    def __init__(self, inference: InferenceClient) -> None:
        super().__init__()
        self._run = ""
        self.other = ComboBox("The other reward")
        self.inference_status = InferenceStatus(inference)
        self.result = Label(wrap=True)
        self.other.setMinimumWidth(240)
        self.start = button("Compare", self._ask, "primary")
        self.inference_status.answered.connect(self._show)
        top = row(Label("Beside"), self.other, self.start, None, gap=10)
        fill(self, column(card(column(top, self.inference_status, self.result, gap=10)), None))

    def show_run(self, run: str, others: Sequence[str]) -> None:
        if run != self._run:
            self.result.clear()
            self.inference_status.drop()
        self._run = run
        self.other.set_options({name: name for name in others})
        self.start.setEnabled(bool(others))
        if not self.inference_status.work.busy:
            self.inference_status.say(
                "" if others else "Train a second reward model to compare this one with."
            )

    def _ask(self) -> None:
        one = self._run
        other = self.other.value
        self.result.clear()
        self.inference_status.submit(
            "Scoring with both", lambda inference: inference.call("compare", one=one, other=other)
        )

    def _show(self, found: Json) -> None:
        lines = [
            f"On {count(found['trajectories'], 'trajectory', 'trajectories')}, "
            f"they order {found['same_order']:.0%} of pairs the same way."
        ]
        if found["correlation"] is not None:
            lines.append(
                f"Within a task, their scores have a correlation of {found['correlation']:z.2f}."
            )
        if found["epic"] is not None:
            lines.append(
                f"As step rewards, their EPIC distance is {found['epic']:.2f}: 0 is the same but "
                "for scale and shaping, 0.71 is unrelated, and 1 is opposite."
            )
        self.result.setText("\n".join(lines))
