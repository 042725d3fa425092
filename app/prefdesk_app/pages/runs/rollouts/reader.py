"""One rollout in full: what it scored, its prompt, and its reply or trace."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QWidget

from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.steps import steps_of
from prefdesk.runs.state.record import Rollout
from prefdesk_app.viewers.base import Heatmap, TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.sound.dialog import RecordingDialog
from prefdesk_app.viewers.text import RegionTextView
from prefdesk_app.viewers.thumbnails import Thumbnails, enlarge
from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row

_PICTURE = 160
_PROMPT_HEIGHT = 72  # three lines, and the rest scrolls


def is_long(rollout: Rollout) -> bool:
    return bool(rollout.images) or len(rollout.messages or ()) > 1


class RolloutReader(QWidget):
    """The pane beside the table of rollouts, which shows the chosen one."""

    closed = Signal()

    def __init__(self, media: Path) -> None:
        super().__init__()
        self._media = media
        self.shares = Label(look="hint", wrap=True)
        self.images = Thumbnails(media, _PICTURE)
        self.prompt = ChatView("The chosen rollout's prompt", media)
        self.prompt.set_text_options(TextOptions(raw=True, zoom=0.9))
        self.prompt.document().documentLayout().documentSizeChanged.connect(self._fit_prompt)
        self.reply = RegionTextView("The chosen rollout", media)
        self.reply.editable = False
        self.reply.set_text_options(TextOptions(raw=True))
        self.reply.enlarged.connect(self._enlarge)
        rule = restyle(QFrame(), "look", "rule")
        rule.setFixedHeight(1)
        top = row(self.shares, button("Close", self.closed.emit, "link"), grow=self.shares)
        prompt_row = row(self.images, self.prompt, gap=10, grow=self.prompt)
        prompt_row.setAlignment(self.prompt, Qt.AlignmentFlag.AlignTop)
        self._asked = fill(QWidget(), column(prompt_row, rule, gap=6))
        fill(self, column(top, self._asked, self.reply, gap=4, grow=self.reply), 8, 2)

    def show_rollout(self, rollout: Rollout, *, has_room: bool) -> None:
        """With little room the reply comes first, and the prompt scrolls with it."""
        self.shares.setText(shares_line(rollout))
        self.images.show_images(rollout.images)
        self.prompt.show_steps(steps_of(rollout.prompt, "user") if rollout.prompt else ())
        self.reply.heatmap = ()
        steps = steps_of(rollout.messages or rollout.reply, "assistant" if has_room else "reply")
        after = () if has_room else steps_of(rollout.prompt, "to the prompt")
        self.reply.show_steps((*steps, *after))
        self._asked.setVisible(has_room)
        self._fit_prompt()

    def show_heatmap(self, heatmap: Heatmap) -> None:
        self.reply.heatmap = heatmap
        self.reply.update_highlights()

    def _fit_prompt(self) -> None:
        most = _PICTURE if self.images.names else _PROMPT_HEIGHT
        self.prompt.setFixedHeight(min(round(self.prompt.document().size().height()) + 2, most))

    def _enlarge(self, step: int, part: int) -> None:
        steps = self.reply.steps
        if steps[step].parts[part].kind == AUDIO.key:
            RecordingDialog(self, self._media, steps, (step, part)).open()
        else:
            enlarge(self, self._media, steps[step].parts[part].media)


def shares_line(rollout: Rollout) -> str:
    """Each weighted term, and its share of their sizes."""
    size = sum(abs(part or 0) for part in rollout.terms.values()) or 1
    parts = [
        f"{name} missing" if part is None else f"{name} {part:+z.2f} ({abs(part) / size:.0%})"
        for name, part in rollout.terms.items()
    ]
    reward = [] if rollout.reward is None else [f"reward {rollout.reward:z.2f}"]
    return " · ".join(
        [f"Step {rollout.step:,}", *reward, *parts, *(["cut off"] if rollout.cut_off else [])]
    )
