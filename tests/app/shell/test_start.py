"""What `prefdesk open` loads before its first paint, and what it has loaded before any key."""

import json
import subprocess
import sys

from PIL import Image

from support.data import pair

SESSION = """
import gc, json, sys
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMainWindow
from prefdesk_app.main import main

def label(app):
    from prefdesk.domain.judgement import Preference
    from prefdesk_app.shell.warm_up import WarmUp

    (window,) = (each for each in app.topLevelWidgets() if isinstance(each, QMainWindow))
    page = window.workspace.label
    window.grab()
    seen = {"at_start": list(sys.modules), "frozen": gc.get_freeze_count()}
    loop = QEventLoop()
    window.findChild(WarmUp).finished.connect(loop.quit)
    QTimer.singleShot(60_000, lambda: loop.exit(1))
    assert loop.exec() == 0, "the warm-up did not finish"
    seen["has_schema"] = Preference.__pydantic_complete__
    warm = set(sys.modules)
    page.guard.seconds = 0
    seen["prompts"] = []
    for _ in range(2):
        QTest.keyClick(page, Qt.Key.Key_1)
        window.grab()
        seen["prompts"].append(page.session.current.task.steps[0].text)
    seen["late"] = sorted(set(sys.modules) - warm)
    print(json.dumps(seen))
    window.close()

QApplication.exec = label
main(["open", sys.argv[1], "--annotator", "first"])
"""
NOT_FOR_PLAIN_TEXT = {
    "prefdesk.demo",
    "prefdesk.domain.answers",
    "prefdesk.formats",
    "prefdesk.media.audio",
    "prefdesk.media.clips",
    "prefdesk_app.pages.runs",
    "prefdesk_app.shell.dialogs",
    "prefdesk_app.viewers.image",
    "prefdesk_app.viewers.screens.viewer",
    "prefdesk_app.viewers.sound.viewer",
    "PIL",
    "PySide6.QtSvg",
    "av",
    "mathra",
    "miniaudio",
    "numpy",
    "pyarrow",
    "pygments",
    "pyqtgraph",
    "regex",
    "torch",
}


def test_the_start_loads_only_what_plain_text_needs_and_no_later_pair_waits_for_the_rest(
    project, tmp_path
):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    picture = {"type": "image_url", "image_url": {"url": str(tmp_path / "a.png")}}
    shown = [{"role": "user", "content": [{"type": "text", "text": "picture"}, picture]}]
    rich = pair("rich", "So $x^2$.\n\n| a |\n|---|\n| b |", "```python\nx = 1\n```")
    project.add([pair("plain"), rich, pair(shown)])

    seen = json.loads(subprocess.check_output([sys.executable, "-c", SESSION, project.folder]))
    assert "prefdesk_app.viewers.chat" in seen["at_start"]
    assert not NOT_FOR_PLAIN_TEXT.intersection(seen["at_start"])
    assert seen["frozen"] and seen["has_schema"]
    assert [prompt.split()[0] for prompt in seen["prompts"]] == ["rich", "picture"]
    assert seen["late"] == []
