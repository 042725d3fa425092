"""The import dialog: how a file will be read, and a way to correct that."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QCheckBox, QFileDialog, QWidget

from prefdesk.errors import describe
from prefdesk.formats import boundary
from prefdesk.formats.mapping.column_map import FIELDS
from prefdesk.formats.options import ReadOptions
from prefdesk.formats.preview import Preview, preview
from prefdesk.formats.sources.hub import is_hub_name
from prefdesk.store.store import Store
from prefdesk.wording import count
from prefdesk_app.background import Latest
from prefdesk_app.transfer.mapping_form import MappingForm
from prefdesk_app.transfer.preview_pane import PreviewPane
from prefdesk_app.widgets.basics import Label, button, column, fill, row, scrolling
from prefdesk_app.widgets.dialogs import Dialog, choose_files
from prefdesk_app.widgets.fields import Choice, line_field, titled

_ENCODINGS = {
    "": "Found from the file",
    "utf-8": "UTF-8",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp874": "Thai",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "big5": "Traditional Chinese",
    "cp949": "Korean",
    "mac_roman": "Western, from an old Mac",
}
_HOW = {
    "guessed": "The columns are a guess. Check them against the preview.",
    "remembered": "The columns are as you last gave them for such a file.",
}
_OUTSIDE_MEDIA = "Take media from outside its folder"
_NO_ORIGIN = f"The file does not say whether people judged: choose that under “{FIELDS['origin']}”."


class ImportDialog(Dialog):
    def __init__(
        self,
        parent: QWidget,
        store: Store,
        path: Path,
        start: Callable[[ReadOptions], object],
        part: str | None = None,
    ) -> None:
        super().__init__(parent, f"Import {path.name}")
        self._path, self._rubrics = path, store.rubrics()
        self._media = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._join: Path | None = None
        self._is_fresh = True  # the next preview's own mapping fills the form
        self._asked_origin = False
        self.about, self.notes = Label(wrap=True), Label(look="hint", wrap=True)
        self.problem = Label(look="error", wrap=True)
        self.form, self.pane = MappingForm(), PreviewPane(Path(self._media.name))
        self.part, self.encoding = (
            Choice("Sheet", {part: part} if part else {}),
            Choice("Encoding", _ENCODINGS),
        )
        self.on = line_field("Shared column", hint="The column that both files have")
        self._part, self._encoding = titled("Sheet", self.part), titled("Encoding", self.encoding)
        self._joined = titled("", self.on)
        self.join = button("Add columns from a second file…", self._ask_join, "link")
        self.unlabeled = QCheckBox("Leave its judgements out")
        self.skip_bad = QCheckBox("Skip bad records")
        self.fetch = QCheckBox("Download media from web addresses")
        self.replace = QCheckBox("Replace references and metadata that differ")
        self.outside_media = QCheckBox(_OUTSIDE_MEDIA)
        for widget in (self._part, self._encoding, self._joined):
            widget.hide()
        for label in (self.about, self.notes, self.problem):
            label.setMinimumWidth(1)  # a long path must not widen the dialog
        switches = column(
            self.unlabeled, self.skip_bad, self.replace, self.fetch, self.outside_media, gap=6
        )
        file = self._part, self._encoding, self.form, self._joined, row(self.join, None)
        side = column(self.about, *file, switches, self.notes, None, gap=14)
        left = scrolling(fill(QWidget(), side))
        side.setContentsMargins(0, 0, 12, 0)
        left.setFixedWidth(430)
        body = row(left, self.pane, gap=16, grow=self.pane)
        self.lay_out(body, verb="Import", grow=body, note=self.problem)
        self.resize(QSize(1180, 740).boundedTo(parent.window().size() - QSize(30, 30)))

        self.work = Latest(self)
        self.work.finished.connect(self._show)
        self.work.failed.connect(lambda error: self._show(Preview(refusal=describe(error))))
        self.form.changed.connect(self._look)
        self.unlabeled.clicked.connect(self._look)
        self.outside_media.clicked.connect(self._look)
        self.on.editingFinished.connect(self._look)
        self.encoding.activated.connect(self._look)
        self.part.activated.connect(self._start_over)
        self.accepted.connect(lambda: start(self._options()))
        self.finished.connect(self.work.drop)
        self.pane.say("Downloading…" if is_hub_name(path) else "Reading…")
        self._look()

    def _options(self) -> ReadOptions:
        on = self.on.text().strip() if self._join else ""
        return ReadOptions(
            self.form.mapping(),
            self.unlabeled.isChecked(),
            self.skip_bad.isChecked(),
            self.part.value or None,
            self.encoding.value or None,
            self._join if on else None,
            on or None,
            self.fetch.isChecked(),
            replace=self.replace.isChecked(),
            outside_media=self.outside_media.isChecked(),
        )

    def _start_over(self) -> None:
        self._is_fresh = True
        self._look()

    def _look(self) -> None:
        options = self._options()
        options = replace(options, columns=ReadOptions().columns) if self._is_fresh else options
        path, media, rubrics, report = self._path, self._media, self._rubrics, self.work.report
        self.confirm.setEnabled(False)
        self.work.ask(lambda: preview(path, options, Path(media.name), rubrics, lambda: report(0)))

    def _ask_join(self) -> None:
        def chosen(paths: list[Path], _: str) -> None:
            self._join = paths[0]
            for title in self._joined.findChildren(Label):
                title.setText(f"Joined with {paths[0].name}, by")
            self._joined.show()
            self.on.setFocus()
            self._look()

        choose_files(self, "A second file", QFileDialog.FileMode.ExistingFile, chosen)

    def _show(self, found: Preview) -> None:
        plan = found.plan
        if self._is_fresh:
            self.form.show_mapping(plan.mapping, found.columns)
            self._asked_origin = False
        said = (each for case in found.cases.values() for each in case.judgements)
        lacks_origin = any(each.origin == "unknown" for each in said) or (
            found.asks and "origin" not in plan.mapping.columns  # or the row would come in late
        )
        if lacks_origin and not self._asked_origin:
            self._asked_origin = True
            self.form.ask_origin()
        self.form.offer(found.columns)
        self.form.show_values(found.values)
        if len(found.parts) > 1 and not self.part.value:
            self.part.offer({name: name for name in found.parts})
            self._part.show()
        if any("--encoding" in line for line in (*found.notes, *found.problems)):
            self._encoding.show()
        several = f", the first of {count(found.files, 'file')}" * (found.files > 1)
        known = f"Recognised: {plan.title}{several}." * bool(plan.title and not plan.is_mapped)
        how = known or _HOW.get(plan.how, "Read by the columns below.")
        self.about.setText(how + f" {_NO_ORIGIN}" * lacks_origin)
        self.notes.setText("\n\n".join(map(self._short, found.notes)))
        bad = len(found.problems)
        first = f"{count(bad, 'bad record')} among the first. " * (bad > 1)
        self.problem.setText(first + self._short(found.problems[0])[:300] if bad else "")
        self.confirm.setEnabled(not found.refusal and bool(found.cases or not found.problems))
        if self._is_fresh and not self.part.hasFocus():
            (self.form.first_open() or self.confirm).setFocus()
        self._is_fresh = False
        if found.asks and found.cases:
            self.problem.setText("Say what each value means: it could be read more than one way.")
            self.pane.show_cases(list(found.cases.values()), "The votes wait for their meanings")
        elif found.refusal:
            self.pane.say("It cannot be read yet", self._short(found.refusal))
        elif found.cases:
            self.pane.show_cases(list(found.cases.values()))
        else:
            self.pane.say(
                "Nothing to show", "None of its first records is a task that can be read."
            )

    def _short(self, text: str) -> str:
        text = text.replace(boundary.OPTION, f"“{_OUTSIDE_MEDIA}”")
        return text.replace(str(self._path), self._path.name)


class HubDialog(Dialog):
    def __init__(self, parent: QWidget, chosen: Callable[[Path, str | None], object]) -> None:
        super().__init__(parent, "Import from Hugging Face")
        self.setMinimumWidth(480)
        self.name = line_field("Data set", hint="OWNER/NAME")
        self.part = line_field("Subset or split", hint="All splits of its default subset")
        about = Label("It is downloaded, and shown before anything is added.", "muted")
        fields = titled("Data set", self.name), titled("Subset or split", self.part)
        self.lay_out(about, *fields, verb="Download")
        self.confirm.setEnabled(False)
        self.name.textChanged.connect(lambda: self.confirm.setEnabled("/" in self._name()))
        self.accepted.connect(
            lambda: chosen(Path(f"hf://{self._name()}"), self.part.text().strip() or None)
        )

    def _name(self) -> str:
        """Its page's address may be pasted too."""
        return self.name.text().strip().removeprefix("hf://").rpartition("/datasets/")[2].strip("/")
