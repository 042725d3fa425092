import subprocess
import sys

from support.data import kind_pairs

LISTING = """
import pathlib, sys
from PySide6.QtWidgets import QApplication
import prefdesk_app.main
from prefdesk_app.shell.application import prepare
from prefdesk_app.shell.window import MainWindow

app = QApplication([])
prepare(app)
window = MainWindow("first")
assert window.open_project(pathlib.Path(sys.argv[1]))
window.show()
app.processEvents()
print(*sys.modules)
window.close()
"""
NOT_FOR_LABELLING = {
    "prefdesk.demo",
    "prefdesk.formats.read.layouts.known",
    "prefdesk.formats.write.known",
    "prefdesk_app.pages.runs.page",
    "miniaudio",
    "pyqtgraph",
    "pyarrow",
    "torch",
}


def test_the_first_pair_is_shown_without_loading_what_other_work_needs(project):
    project.add(kind_pairs())
    listing = subprocess.check_output([sys.executable, "-c", LISTING, project.folder], text=True)
    loaded = set(listing.split())
    assert "prefdesk_app.viewers.chat" in loaded
    assert not loaded & NOT_FOR_LABELLING
