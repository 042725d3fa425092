"""Trying a policy's checkpoint beside the model that it started from."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task, merge_details
from prefdesk.errors import describe
from prefdesk.media.pictures import images_in
from prefdesk.rewards.recipe import standalone_terms
from prefdesk.runs.policies import held_out_prompts, text_rewards
from prefdesk.runs.state.folder import outside_model
from prefdesk.runs.state.status import Status
from prefdesk.runs.watching import RunView
from prefdesk_app.background import LatestTask
from prefdesk_app.pages.runs.dialogs.checkpoints import CheckpointComboBox
from prefdesk_app.pages.runs.dialogs.inference import InferenceDialog
from prefdesk_app.pages.runs.trial.attachments import Attachments
from prefdesk_app.pages.runs.trial.replies import RepliesView
from prefdesk_app.viewers.prompt import prompt_steps
from prefdesk_app.widgets.basics import ElidedLabel, column, row
from prefdesk_app.widgets.fields import ComboBox, TextField, line_field, titled
from prefdesk_app.widgets.inference_status import InferenceStatus

_OWN = {"": "Your own prompt"}
_ADVICE = "The list has prompts that no policy trains on."
_EACH = (1, 2, 4, 8, 16)
_TOKENS = (128, 256, 512, 1024, 2048, 4096)


class TryDialog(InferenceDialog):
    """Samples replies to one prompt from a checkpoint and from its starting model."""

    def __init__(
        self, parent: QWidget, project: Path, view: RunView, statuses: Sequence[Status]
    ) -> None:
        super().__init__(parent, f"Try {view.status.name}", project)
        self._run = view.status.name
        self._tasks: dict[str, Task] = {}
        self.prompts = ComboBox("Held-out prompts", _OWN)
        self._context = ElidedLabel(look="hint")
        self.prompts.activated.connect(self._take_prompt)
        self.prompt = TextField("Prompt", 2, "Type a prompt, or choose a held-out one above")
        self.prompt.textChanged.connect(self._typed)
        self.attachments = Attachments(project / "media", self.prompt.maximumHeight() - 4)
        self.reference = line_field("Reference", hint="Reference answer, if the reward needs one")
        self.saved = CheckpointComboBox(view)
        own = view.recipe.get("reward", "")
        plain = {own: f"{own} (built in)"} if own in standalone_terms() else {}
        if outside_model(project, own):
            plain = {own: own}
        self.reward = ComboBox(
            "Scored by", {"": "Nothing"} | plain | text_rewards(project, statuses)
        )
        self.reward.choose(own)
        self.reward.activated.connect(self._update_controls)
        self.each = ComboBox("Replies")
        limit = view.recipe.get("max_new_tokens") or (view.status.report or {}).get(
            "max_new_tokens"
        )
        trained = {str(limit): f"{limit:,}, as trained"} if limit else {"0": "As trained"}
        longer = {str(n): f"{n:,}" for n in _TOKENS if limit and n > limit}
        self.tokens = ComboBox("Reply tokens", trained | longer)
        self.start = RepliesView("Starting model")
        self.trained = RepliesView("Trained model")
        self.inference_status = InferenceStatus(self.inference)
        self.inference_status.answered.connect(self._show)
        self.inference_status.busy_changed.connect(self._allow)
        self.attachments.edited.connect(self._attached)
        self.attachments.refused.connect(lambda why: self.inference_status.say(why, "error"))
        self._lay_out()
        self._loading = LatestTask(self)
        self._loading.finished.connect(self._offer_prompts)
        self._loading.failed.connect(
            lambda error: self.inference_status.say(describe(error), "error")
        )
        self._loading.submit(lambda: held_out_prompts(project))
        self._update_controls()

    def accept(self) -> None:
        """Its main button asks for replies, and the dialog stays."""
        if not self.confirm.isEnabled():
            return
        question = {
            "run": self._run,
            "step": self.saved.step,
            "line": self._line(),
            "each": int(self.each.value),
            "tokens": int(self.tokens.value),
            "seed": secrets.randbits(32),
            "reward": self.reward.value,
        }
        self.trained.title.setText(f"{self._run}: {self.saved.currentText().lower()}")
        for side in (self.start, self.trained):
            side.show_replies(())
            side.scored_by = self.reward.value
        progress = self.inference_status.progress
        self.inference_status.submit(
            "Starting", lambda inference: inference.call("try_policy", progress, **question)
        )

    def _lay_out(self) -> None:
        source = row(self.prompts, self._context, gap=10)
        choices = (self.saved, self.reward, self.each, self.tokens)
        settings = row(*(titled(choice.accessibleName(), choice) for choice in choices), gap=14)
        sides = row(self.start, self.trained, gap=14)
        for layout in (source, settings, sides):
            for place in range(layout.count()):
                layout.setStretch(place, 1)
        typed = row(self.prompt, self.attachments, gap=6, grow=self.prompt)
        prompt = column(source, typed, self.reference, gap=6)
        self.lay_out(
            prompt,
            settings,
            sides,
            verb="Reply",
            cancel="Close",
            grow=sides,
            note=self.inference_status,
        )
        keys = QKeySequence("Ctrl+Return")
        QShortcut(keys, self, self.accept)
        self.confirm.setToolTip(keys.toString(QKeySequence.SequenceFormat.NativeText))
        self.fit(1040, 660)
        self.prompt.setFocus()

    def _line(self) -> Json:
        if task := self._tasks.get(self.prompts.value):
            return task.body | {"details": merge_details(task.details)}
        reference = self.reference.text().strip()
        return {
            "prompt": self.attachments.with_text(self.prompt.typed()),
            "details": {"reference": reference} if reference else {},
        }

    def _offer_prompts(self, tasks: Sequence[Task]) -> None:
        self._tasks = {task.id: task for task in tasks}
        openings = {t.id: " ".join(t.steps[-1].text[:120].split()) or "(no words)" for t in tasks}
        self.prompts.set_options(_OWN | openings)
        self._update_controls()

    def _take_prompt(self) -> None:
        task = self._tasks.get(self.prompts.value)
        self.prompt.show_text(task.steps[-1].text if task else "")
        self.attachments.show_images(images_in(task.steps) if task else ())
        self._update_controls()

    def _attached(self) -> None:
        if not self.inference_status.busy:
            self.inference_status.say("")  # it may tell of a file that was refused
        self._typed()

    def _typed(self) -> None:
        self.prompts.choose("")
        self._update_controls()

    def _update_controls(self) -> None:
        """Shows what goes with the prompt and the reward that are chosen."""
        task = self._tasks.get(self.prompts.value)
        scored = bool(self.reward.value)
        several = "Best of {}" if scored else "{} replies"
        self.each.set_options({str(n): several.format(n) if n > 1 else "One reply" for n in _EACH})
        self.reference.setVisible(scored and not task)
        advice = _ADVICE if self._tasks else ""
        self._context.setText(_about(task) if task else advice)
        self._allow()

    def _allow(self) -> None:
        has_prompt = bool(
            self.prompts.value or self.attachments.with_text(self.prompt.typed().strip())
        )
        self.confirm.setEnabled(has_prompt and not self.inference_status.busy)

    def _show(self, answer: Json) -> None:
        self.start.show_replies(answer["start"])
        self.trained.show_replies(answer["trained"])
        notes = ["The prompt was too long, and lost its start"] if answer["prompt_cut"] else []
        self.inference_status.say(" ".join(f"{note}." for note in notes + answer["problems"]))


def _about(task: Task) -> str:
    has_reference = merge_details(task.details).get("reference") is not None
    more = [prompt_steps(task)[1].words.lower(), ("a reference" if has_reference else "")]
    return " · ".join(["Held out", *(f"with {words}" for words in more if words)])
