"""A button beside a field that fills it with a chosen file or folder."""

from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from prefdesk.errors import PrefdeskError, describe
from prefdesk.system.trust import trust_file
from prefdesk_app.forms.schema_form import SchemaField
from prefdesk_app.widgets.dialogs import choose_files

_FILE = QFileDialog.FileMode.ExistingFile
_FOLDER = QFileDialog.FileMode.Directory


def add_code_chooser(field: SchemaField) -> None:
    """Only choosing trusts a file: a path that is typed may have come with a project."""
    field.add_hint("Choosing a file trusts it.")
    _add_chooser(field, "Choose code to trust and run", _FILE, ["Python (*.py)"], trust_file)


def add_database_chooser(field: SchemaField) -> None:
    filters = ["SQLite (*.db *.sqlite *.sqlite3)", "All files (*)"]
    _add_chooser(field, "Choose a database", _FILE, filters)


def add_file_chooser(field: SchemaField) -> None:
    _add_chooser(field, "Choose a file", _FILE)


def add_folder_chooser(field: SchemaField) -> None:
    _add_chooser(field, "Choose a folder", _FOLDER)


def _add_chooser(
    field: SchemaField,
    title: str,
    mode: QFileDialog.FileMode,
    filters: Sequence[str] = (),
    take: Callable[[Path], Path] = Path,
) -> None:
    def chosen(paths: list[Path], _: str) -> None:
        try:
            path = take(paths[0])
        except (PrefdeskError, OSError) as error:
            field.show_problem(describe(error))
        else:
            field.enter(str(path))

    field.add_chooser(title, lambda: choose_files(field, title, mode, chosen, filters))
