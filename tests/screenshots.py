"""Makes the pictures in docs/images from the sample project, in a real window.

    python tests/screenshots.py [--only sample|reading|study|text|control] [--keep FOLDER]

`text` and `control` first train for minutes, unless FOLDER holds what they trained before.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from PySide6.QtWidgets import QApplication

from prefdesk import open_project
from prefdesk.demo import make_demo
from prefdesk.domain.roster import Member
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.labeling.batches.changes import change_batch
from prefdesk.labeling.members import change_members
from prefdesk.labeling.session import LabelSession
from prefdesk.store.store import Store
from prefdesk_app import theme
from prefdesk_app.shell.application import prepare
from prefdesk_app.shell.window import MainWindow
from prefdesk_app.transfer.import_dialog import ImportDialog
from support.batches import make, work
from support.clip_judge import judging
from support.data import pair
from support.imports import write_csv
from support.mouse import drag, on_timeline, select
from support.programs import x_server

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def wait(seconds):
    """QTest.qWait would keep the interpreter from the threads that load."""
    for _ in range(int(seconds * 100)):
        QApplication.processEvents()
        time.sleep(0.01)


def shoot(window, name):
    wait(1.5)
    window.grab().save(str(IMAGES / f"{name}.png"))


def press(window, *actions):
    for action in actions:
        window.commands[action].trigger()


def label_the_trace(window):
    page = window.workspace.label
    good, bad = sorted(page.stage.sides, key=lambda side: "Thursday" not in side.trajectory.reply)
    promise = "A new one will certainly reach you tomorrow."
    select(good.view, "It ships today and should arrive on Thursday", 4)
    press(window, "good", "link")
    select(bad.view, promise, 4)
    press(window, "bad", "link")
    annotation = page.session.current.annotation.tagged(
        page.region_tools.active, "Unsupported claim", ""
    )
    rubric = page.session.current.rubrics[0].rubric
    for criterion, values in (("true", (1, 0)), ("solves", (4, 2)), ("blames", (0, 0))):
        for side, value in zip((good, bad), values, strict=True):
            annotation = annotation.graded(rubric, criterion, side.id, value)
    page.panel.grid.graded.emit(annotation)
    page.note.setPlainText(f"{bad.letter} promises a date after its call failed.")
    shoot(window, "label")
    press(window, "a_better" if good.letter == "A" else "b_better")


def show_import(window, scratch):
    rows = [
        ["Question", "Left", "Right", "Vote", "Rater"],
        [
            "Which planet is nearest the Sun?",
            "Mercury.",
            "Venus is the nearest.",
            "1",
            "fact-check",
        ],
        ["What is 17 times 3?", "41", "17 times 3 is **51**.", "2", "fact-check"],
        ["Name a prime number.", "Seven.", "Eleven.", "0", "fact-check"],
    ]
    path = write_csv(scratch / "votes.csv", rows)
    given = ReadOptions(ColumnMap.of({"origin": "script"}, {"1": "a", "2": "b", "0": "tie"}))
    dialog = ImportDialog(window, window.workspace.store, path, print, given)
    dialog.resize(1100, 790)
    dialog.open()
    shoot(dialog, "import")
    dialog.reject()


def sample(window, scratch):
    window.open_project(make_demo(Path(tempfile.mkdtemp(dir=scratch)) / "sample"))
    press(window, "skip", "skip", "skip")
    label_the_trace(window)

    press(window, "skip")
    theme.apply(QApplication.instance(), theme.DARK)
    wait(1.5)
    timeline = window.workspace.label.stage.side.viewer.timeline
    drag(timeline, *on_timeline(timeline, 0.9, 1.6))
    press(window, "bad")
    shoot(window, "clips")
    theme.apply(QApplication.instance(), theme.LIGHT)

    show_import(window, scratch)
    press(window, "rubrics_page")
    window.workspace.rubrics.editor.list.setCurrentRow(1)
    shoot(window, "rubrics")
    press(window, "browse_page")
    browse = window.workspace.browse
    browse.bar.query.setText("cracked lid")
    wait(1)
    browse.open_row.click()
    shoot(window, "browse")


_THOUGHT = "The drop is known, so the time follows from h = gt²/2, and the speed from v = gt. " * 12
_RIGHT = r"""The ball starts at rest, so $h = \tfrac12 g t^2$ and

$$t = \sqrt{\frac{2h}{g}} = \sqrt{\frac{2 \cdot 20}{1.62}} \approx 4.97\ \text{s}$$

| Place | $g$ (m/s²) | Time (s) | Speed (m/s) |
|---|--:|--:|--:|
| Moon | 1.62 | 4.97 | 8.05 |
| Earth | 9.81 | 2.02 | 19.81 |

It lands after $\boxed{4.97\ \text{s}}$."""
_WRONG = r"""Gravity at the surface of the Moon is 3.71 m/s². So the time and the speed are

\[
\begin{aligned}
t &= \sqrt{2h/g} \approx 3.28\ \text{s} \\
v &= \sqrt{2gh} \approx 12.2\ \text{m/s}
\end{aligned}
\]

To check it:

```python
from math import sqrt

def fall(height, g=3.71):
    return sqrt(2 * height / g)
```"""


def reading(window, scratch):
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "physics"
    passages = [
        "Gravity at the surface of the Moon is 1.62 m/s², about a sixth of the Earth's.",
        "On Mars it is 3.71 m/s², and on the Earth 9.81 m/s².",
        "The Moon has almost no atmosphere, so nothing slows a falling body.",
    ]
    task = {
        "prompt": r"A ball is dropped from $h = 20\,\text{m}$ on the Moon. When does it land?",
        "reference": "After 4.97 s",
        "meta": {"passages": passages},
        "trajectories": [{"text": f"<think>{_THOUGHT}</think>\n{_RIGHT}"}, {"text": _WRONG}],
    }
    with open_project(folder, create=True) as project:
        project.add([task])
        project.settings(show=["passages", "reference"])
    window.open_project(folder)
    window.resize(1360, 700)
    wait(1)
    sides = window.workspace.label.stage.sides
    right, wrong = sorted(sides, key=lambda side: "3.71" in side.trajectory.reply)
    select(right.view, r"It lands after $\boxed{4.97\ \text{s}}$.")
    press(window, "good")
    select(wrong.view, "Gravity at the surface of the Moon is 3.71 m/s².")
    wait(0.5)
    press(window, "bad")
    shoot(window, "reading")


def study(window, scratch):
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "study"
    people = [f"annotator-{n}" for n in (1, 2, 3)]
    with open_project(folder, create=True) as project:
        project.add([pair(f"Question {n}") for n in range(200)])
    with Store(folder) as store:
        lead = Member(name="screenshot-script", role="lead", share=0)
        change_members(store, [lead, *(Member(name=name) for name in people)])
        make(store, "pilot", 20, overlap=3, is_pilot=True)
        for name, slips in zip(people, (1, 3, 4), strict=True):
            work(store, name, 10, prefers="two")
            work(store, name, 10 - slips)
            work(store, name, prefers="two")
        change_batch(store, "pilot", lead.name, state="closed")
        make(store, "main", 120, overlap=2)
        for name, done in zip(people, (60, 45, 30), strict=True):
            session = LabelSession(store, name, stopwatch=SimpleNamespace(seconds=done, reset=bool))
            for n in range(done):
                is_first = session.current.sides[0].reply == "one"
                is_odd = session.current.task.steps[0].text[-1] in "13579"
                session.answer("a_better" if (is_first == is_odd) == (n % 15 > 0) else "b_better")
    window.open_project(folder)
    window.resize(1360, 640)
    press(window, "study_page")
    wait(2)
    shoot(window, "study")


def text(window, scratch):
    if not (trained := scratch / "trained").exists():
        example = Path(__file__).parent / "benchmarks" / "blind_spot.py"
        subprocess.run([sys.executable, example, "--keep", trained], check=True)
    window.open_project(trained)
    press(window, "rewards_page")
    shoot(window, "rewards")
    press(window, "runs_page")
    feed, detail = window.workspace.feed, window.workspace.runs.detail
    window.resize(1360, 900)
    feed.choose("grpo-1")
    wait(1)
    feed.focus(beside=("grpo-2",))
    while not (detail.view.beside and detail.rollouts_tab.shading.heatmap):
        wait(1)
    shoot(window, "runs")


def control(window, scratch):
    if not (folder := scratch / "pendulum").exists():
        with open_project(folder, create=True) as project, judging(folder, audits=True):
            project.wait(project.start_run("control"))
    window.open_project(folder)
    press(window, "runs_page")
    window.resize(1360, 900)
    wait(3)
    shoot(window, "control")


PARTS = {"sample": sample, "reading": reading, "study": study, "text": text, "control": control}


def main(parts, scratch):
    app = QApplication([])
    prepare(app)
    window = MainWindow("screenshot-script")
    window.show()
    window.activateWindow()
    for part in parts:
        window.resize(1360, 820)
        PARTS[part](window, scratch)
    window.close()
    app.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, x_server("1400x940") as environment:
        os.environ |= environment | {"PREFDESK_HOME": scratch}
        kept = options.keep or Path(scratch)
        kept.mkdir(exist_ok=True)
        main([options.only] if options.only else PARTS, kept)
