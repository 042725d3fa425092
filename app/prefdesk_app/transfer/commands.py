"""The File menu's ways in and out, and what a dropped file leads to."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog, QWidget

from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.transfer.queue import TransferQueue
from prefdesk_app.widgets.dialogs import choose_files

if TYPE_CHECKING:
    from prefdesk.formats.read.options import ReadOptions

_FILTERS = [
    "Data files (*.jsonl *.json *.ndjson *.traj *.csv *.tsv *.xlsx *.parquet *.arrow *.gz "
    "*.eval *.hdf5 *.h5 *.npz)",
    "All files (*)",
]


class TransferCommands:
    """Handles the File menu's import and export actions.

    Its dialogs load on first use, to keep the start short.
    """

    def __init__(self, parent: QWidget, store: Store, transfers: TransferQueue) -> None:
        self._parent = parent
        self._store = store
        self._transfers = transfers
        transfers.needs_mapping.connect(self._preview)
        transfers.meets_earlier.connect(self._ask_about_earlier)

    def handlers(self) -> Handlers:
        modes = QFileDialog.FileMode
        return {
            "import": partial(self._choose_files, "Import", modes.ExistingFiles, _FILTERS),
            "import_folder": partial(self._choose_files, "Import a folder", modes.Directory, []),
            "import_hub": self._ask_hub,
            "export": self._ask_export,
            "report": self._ask_report,
        }

    def _choose_files(self, title: str, mode: QFileDialog.FileMode, filters: list[str]) -> None:
        def chosen(paths: list[Path], _: str) -> None:
            if len(paths) == 1:
                self._preview(paths[0])
            else:
                self._transfers.import_files(paths)

        choose_files(self._parent, title, mode, chosen, filters)

    def _preview(self, path: Path, given: "ReadOptions | None" = None, question: str = "") -> None:
        from prefdesk_app.transfer.import_dialog import ImportDialog

        start = partial(self._transfers.import_files, [path])
        ImportDialog(self._parent, self._store, path, start, given, question).open()

    def _ask_about_earlier(
        self, path: Path, options: "ReadOptions", reason: str, can_replace: bool
    ) -> None:
        from prefdesk_app.transfer.earlier_dialog import EarlierAnswer, EarlierDialog

        def answer(earlier: EarlierAnswer) -> None:
            self._transfers.import_files([path], replace(options, earlier=earlier))

        EarlierDialog(self._parent, path.name, reason, answer, can_replace=can_replace).open()

    def _ask_hub(self) -> None:
        from prefdesk.formats.read.options import ReadOptions
        from prefdesk_app.transfer.hub_dialog import HubDialog

        def chosen(path: Path, part: str | None) -> None:
            self._preview(path, ReadOptions(part=part))

        HubDialog(self._parent, chosen).open()

    def _ask_export(self) -> None:
        from prefdesk_app.transfer.export_dialog import ExportDialog

        ExportDialog(self._parent, self._store, self._transfers.export).open()

    def _ask_report(self) -> None:
        from prefdesk_app.transfer.report_dialog import ReportDialog

        ReportDialog(self._parent, self._store.folder, self._transfers.report).open()
