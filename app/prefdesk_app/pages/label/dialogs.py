"""The Label page's dialogs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QCompleter, QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.rubric import Criterion
from prefdesk.domain.steps import steps_of
from prefdesk.errors import BadInput
from prefdesk.labeling.rubrics import read_criterion
from prefdesk_app.forms.criterion import CriterionForm
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.widgets.basics import Label, button, card, column, key_name, row, scrolling
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import TextField, titled


class TagDialog(Dialog):
    """Edits a region's tag and note. A tag may be typed by its start or its number."""

    def __init__(
        self,
        parent: QWidget,
        tags: Sequence[str],
        tag: str | None,
        note: str,
        keep: Callable[[str, str], object],
        definitions: Mapping[str, str] | None = None,
    ) -> None:
        """`tag` is None for a region that cannot take one."""
        super().__init__(parent, "Tag and note")
        self.setMinimumWidth(440)
        self.tag = QComboBox()
        self.note = TextField("Note", 3, f"Optional. {key_name('Ctrl')}+Enter saves.")
        self.note.show_text(note)
        self.accept_on_ctrl_enter()
        self.tag.setAccessibleName("Tag")
        self.tag.setAccessibleDescription("Tag")  # as a `ComboBox` has
        self.tag.setEditable(True)
        self.tag.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.tag.addItems([printable(name) for name in tags])
        self.tag.setCurrentIndex(-1)
        self.tag.setEditText(printable(tag or ""))
        self.tag.setCompleter(QCompleter([], self))  # one with words would swallow an Enter
        # No line may end between a number and its tag.
        known = " · ".join(f"{n}\N{NO-BREAK SPACE}{name}" for n, name in enumerate(tags[:30], 1))
        how = f"Type its start or its number: {known}"
        hint = Label(how, "hint", wrap=True)
        meanings = {name: f"{name}: {text}" for name, text in (definitions or {}).items()}
        self.meanings = Label("\n".join(meanings.values()), "muted", wrap=True)
        self.meanings.setAlignment(Qt.AlignmentFlag.AlignTop)
        explained = [scrolling(self.meanings)] if meanings else []
        tagging = titled("Tag", self.tag, *([hint] if tags else []), *explained)
        self.lay_out(
            *([tagging] if tag is not None else []), titled("Note", self.note), verb="Save"
        )

        def meant() -> str:
            typed = self.tag.currentText().strip()
            numbered = [name for number, name in enumerate(tags, 1) if typed == str(number)]
            begun = [
                name for name in tags if typed and name.casefold().startswith(typed.casefold())
            ]
            exact = [name for name in begun if len(name) == len(typed)]
            if typed == tag:
                return typed
            return next(iter(exact + numbered + begun), typed)

        def show_meaning() -> None:
            differs = meant() != self.tag.currentText().strip()
            hint.setText(f"Enter saves it as: {meant()}" if differs else how)
            self.meanings.setText(meanings.get(meant()) or "\n".join(meanings.values()))

        self.tag.editTextChanged.connect(show_meaning)
        self.accepted.connect(
            lambda: keep(meant(), self.note.typed() if self.note.is_edited else note)
        )


class CorrectionDialog(Dialog):
    """Edits a reply into what it should have said."""

    def __init__(self, parent: QWidget, title: str, original: str, corrected: str | None) -> None:
        super().__init__(parent, title)
        self._original = original
        self.editor = TextField("How it should have read")
        self.editor.show_text(original)
        self._untouched = self.editor.typed()
        self.editor.show_text(original if corrected is None else corrected)
        hint = Label(f"Write it as it should have read. {key_name('Ctrl')}+Enter saves.", "muted")
        reset = button(
            "Back to the original", lambda: self.editor.setPlainText(self._untouched), "link"
        )
        self.lay_out(row(hint, None, reset), self.editor, verb="Save", grow=self.editor)
        self.accept_on_ctrl_enter()
        self.resize(760, min(520, parent.window().height() - 60))
        self.editor.setFocus()

    def correction(self) -> str | None:
        """None if it reads as the original does."""
        typed = self.editor.typed()
        if typed == self._untouched:
            return None
        # Qt drops the CR of each CRLF, which would count as a correction of every line.
        all_crlf = 0 < self._original.count("\r\n") == self._original.count("\n")
        return typed.replace("\n", "\r\n") if all_crlf else typed


class CriterionDialog(Dialog):
    """Asks for a criterion that holds for the current task alone."""

    def __init__(self, parent: QWidget, add: Callable[[Criterion], object]) -> None:
        super().__init__(parent, "Add a criterion for this task")
        self._add = add
        self.setMinimumWidth(520)
        self.form = CriterionForm()
        self.form.edited.connect(self.form.problem.clear)
        self.lay_out(self.form, None, verb="Add")

    def accept(self) -> None:
        try:
            criterion = read_criterion(self.form.fields())
        except BadInput as error:
            self.form.problem.setText(str(error))
            return
        super().accept()
        self._add(criterion)


class GuidelinesDialog(Dialog):
    """Shows the project's guidelines as Markdown."""

    def __init__(self, parent: QWidget, text: str) -> None:
        super().__init__(parent, "Guidelines")
        self.view = ChatView("Guidelines", Path())
        self.view.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.view.set_text_options(TextOptions(unfolded=True))
        self.view.show_steps(steps_of(text, "assistant"))
        page = card(column(self.view))
        self.lay_out(page, verb="Close", cancel="", grow=page)
        self.resize(700, min(560, parent.window().height() - 60))
