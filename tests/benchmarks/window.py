"""The window in a real X server, with default settings.

    python tests/benchmarks/window.py [--json] [--only PART]... [--trajectories N] [--keep FOLDER]

The parts are `large` (a large project, while it is being backed up), `rich` (the eight pairs of
../shared/cases/reading) and `idle` (what ended runs cost the window and the worker).
Making the large project takes minutes; `--keep` saves it for the next run.
"""

import argparse
import gc
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import accumulate
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

KEYS = 1000
WORDS = 30_000
READING = Path(__file__).resolve().parents[3] / "shared" / "cases" / "reading"


def word(rank):
    rng = random.Random(rank)
    return "".join(rng.choices("etaoinshrdlucmfw", k=3 + len(str(rank))))


def make_project(folder, trajectories):
    """Pairs of 60 words a reply, drawn by Zipf's law. The first two fifths have a person's vote."""
    import prefdesk

    rng, words = random.Random(0), [word(rank) for rank in range(WORDS)]
    weights = list(accumulate(1 / (rank + 1) for rank in range(WORDS)))

    def text(length):
        return " ".join(rng.choices(words, cum_weights=weights, k=length))

    file, tasks = folder.with_suffix(".jsonl"), trajectories // 2
    with file.open("w") as stream:
        for n in range(tasks):
            vote = {"kind": "preference", "a": 0, "b": 1, "choice": "a", "origin": "person"}
            line = {
                "prompt": f"{n}: {text(20)}",
                "source": f"batch-{n * 10 // tasks}",
                "trajectories": [{"id": side, "text": text(60)} for side in range(2)],
                "judgements": [vote | {"by": f"judge-{n % 2}"}] * (n < trajectories // 5),
            }
            stream.write(json.dumps(line) + "\n")
    with prefdesk.open_project(folder, create=True) as project:
        project.import_file(file)
    file.unlink()


def make_rich_project(folder, copies):
    """Copies of the eight pairs. Each has numbers and screenshots of its own, so no cache helps."""
    from PIL import Image

    import prefdesk

    files = folder.with_name(f"{folder.name}-files")
    files.mkdir()
    # The window starts on a plain pair, so that each kind's first showing is timed.
    plain = {"prompt": "Hello", "trajectories": [{"text": "Hi"}, {"text": "Good day"}]}
    rng, lines = random.Random(0), [json.dumps(plain)]
    for copy in range(copies):
        digits = str.maketrans("123456789", "".join(rng.sample("123456789", 9)))

        def vary(value, key="", digits=digits, copy=copy):
            if isinstance(value, dict):
                return {name: vary(each, name) for name, each in value.items()}
            if isinstance(value, list):
                return [vary(each, key) for each in value]
            if key == "url":
                return f"{copy}-{value}"
            return value.translate(digits) if key in ("text", "content") and value else value

        for path in READING.glob("*.jpg"):
            with Image.open(path) as picture:
                picture.paste((8 * copy, 0, 0), (0, 0, 16, 16))
                picture.save(files / f"{copy}-{path.name}", quality=90)
        for kind, line in enumerate((READING / "items.jsonl").read_text("utf-8").splitlines(), 1):
            item = vary(json.loads(line))
            if isinstance(item["prompt"], str):
                item["prompt"] += f" ({copy})"
            else:
                item["prompt"][-1]["content"] += f" ({copy})"
            lines.append(json.dumps(item | {"source": str(kind)}))
    (files / "items.jsonl").write_text("\n".join(lines))
    with prefdesk.open_project(folder, create=True) as project:
        project.import_file(files / "items.jsonl")


def timed(do, done):
    from PySide6.QtWidgets import QApplication

    start = time.perf_counter()
    do()
    while not done():
        QApplication.processEvents()
        time.sleep(0.0002)
    return (time.perf_counter() - start) * 1000


def open_window(folder, annotator):
    """Runs `prefdesk open` up to its event loop. Gives the window, and a timer of one answer."""
    from prefdesk.cli import common
    from prefdesk_app.main import main

    gc.disable()  # as the command does before it loads Qt
    from PySide6.QtCore import QEvent, QObject, Qt
    from PySide6.QtWidgets import QApplication, QMainWindow

    class Painted(QObject):
        seen = False

        def eventFilter(self, _, event):
            self.seen |= event.type() == QEvent.Type.Paint
            return False

    widgets = []
    QApplication.exec = lambda _: widgets.extend(QApplication.topLevelWidgets())
    common.back_up_changes = lambda _: ""  # that comes after the window has closed
    main(["open", str(folder), "--annotator", annotator], standalone_mode=False)
    (window,) = (widget for widget in widgets if isinstance(widget, QMainWindow))
    painted = Painted(window)
    page = window.workspace.label
    page.guard.seconds = 0  # each key comes as soon as its pair is painted
    page.stage.sides[1].installEventFilter(painted)
    timed(window.activateWindow, lambda: painted.seen and window.isActiveWindow())

    def answer():
        from PySide6.QtTest import QTest

        painted.seen, before = False, page.session.current.task.id

        def is_next_painted():
            return painted.seen and page.session.current and page.session.current.task.id != before

        return timed(lambda: QTest.keyClick(page, Qt.Key.Key_2), is_next_painted)

    return window, answer


def rest(milliseconds):
    """Runs the event loop. QTest's own wait would keep the interpreter from other threads."""
    from PySide6.QtCore import QEventLoop, QTimer

    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def on_rich_pairs(folder, pairs):
    import numpy
    import psutil

    window, answer = open_window(folder, "reader")
    waits = {}
    rest(2000)
    for _ in range(pairs):
        wait = answer()
        (details,) = window.workspace.label.session.current.task.details
        waits.setdefault(details["source"], []).append(wait)
        rest(250)
    every = numpy.concatenate(list(waits.values()))
    figures = {
        "rich_pair_p99_ms": round(numpy.percentile(every, 99), 1),
        "rich_pair_longest_ms": round(every.max(), 1),
        "rich_pair_medians_ms": {kind: round(numpy.median(waits[kind])) for kind in sorted(waits)},
        "rich_pair_first_ms": {kind: round(waits[kind][0]) for kind in sorted(waits)},
        "rich_rss_mb": round(psutil.Process().memory_info().rss / 1e6),
    }
    window.close()
    print(json.dumps(figures))


def is_backing_up(folder):
    return any((folder / "backups").glob("*.partial"))


def in_the_window(folder, launched, annotator):
    """Runs in a process of its own."""
    window, answer = open_window(folder, annotator)
    start_s = time.time() - launched
    if annotator == "newcomer":
        window.close()
        print(start_s)
        return

    import numpy
    import psutil
    from PySide6.QtWidgets import QApplication

    rest(2000)  # as long as it takes to read a first pair
    answer()
    window.backup_scheduler.timer.start(0)
    rest(100)
    window.backup_scheduler.timer.stop()  # each further request would put the backup off
    deadline = time.monotonic() + 120  # the backup process first waits up to a minute
    while not is_backing_up(folder):
        assert time.monotonic() < deadline, "no backup began"
        rest(50)
    waits, clock = [], window.workspace.store.clock()
    for _ in range(KEYS):
        waits.append(answer())
        rest(15)
    assert window.workspace.store.clock() == clock + KEYS

    browse, searches = window.workspace.browse, {}
    timed(window.commands["browse_page"].trigger, lambda: browse.model.rows)
    rest(2000)
    common, rare = word(0), word(WORDS - 1)
    for name, query in {
        "common word": common,
        "rare word": rare,
        "absent word": "zzzzz",
        "two words": f"{word(300)} {word(500)}",
        "common phrase": f'"{common} {word(1)}"',
        "start of a word": word(40)[:3],
    }.items():
        results = []
        browse.loader.finished.connect(results.append)
        browse.bar.query.setText(query)
        searches[name] = timed(browse.bar.changed.emit, lambda results=results: results)
        assert bool(browse.model.rows) != (name == "absent word")
        rest(600)
    rss = psutil.Process().memory_info().rss

    figures = {
        "start_s": round(start_s, 2),
        "next_pair_median_ms": round(numpy.median(waits), 1),
        "next_pair_p99_ms": round(numpy.percentile(waits, 99), 1),
        "search_ms": round(max(searches.values())),
        "searches_ms": {name: round(ms) for name, ms in searches.items()},
        "rss_mb": round(rss / 1e6),
        "plot_ms": round(plot_milliseconds(QApplication.instance()), 1),
        "backup_lasted": is_backing_up(folder),
    }
    window.close()
    print(json.dumps(figures))


def plot_milliseconds(app):
    """The median time to take in new points and repaint eight plots of 100,000 each."""
    import numpy
    from PySide6.QtWidgets import QGridLayout, QWidget

    from prefdesk.recipes.plots import PlotSpec
    from prefdesk_app.widgets.charts.plot import Plot

    board, plots = QWidget(), [Plot(PlotSpec("y", f"Curve {n}")) for n in range(8)]
    grid = QGridLayout(board)
    for place, plot in enumerate(plots):
        grid.addWidget(plot, *divmod(place, 4))
    board.resize(1200, 600)
    board.show()
    rest(300)
    noise = numpy.random.default_rng(0).normal(size=(8, 101_000))
    curves, times = noise + noise.cumsum(1) / 100, []
    for points in range(100_000, 100_400, 10):
        steps, start = numpy.arange(points, dtype=float), time.perf_counter()
        for plot, values in zip(plots, curves, strict=True):
            plot.show_curves({"y": (steps, values[:points])}, 101_000)
        app.processEvents()
        app.processEvents()
        times.append((time.perf_counter() - start) * 1000)
        rest(20)
    return numpy.median(times)


def child(environment, *arguments):
    command = [sys.executable, __file__, "--child", *arguments]
    return json.loads(subprocess.check_output(command, env=environment))


def end_backups(folder):
    """Ends the backup processes of this project, so that the next one is measured alone."""
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        if (process.info["cmdline"] or [])[-2:] == ["prefdesk.store.backup.process", str(folder)]:
            process.kill()
            psutil.wait_procs([process], timeout=5)
    shutil.rmtree(folder / "backups", ignore_errors=True)


def measure(folder, trajectories, environment):
    from prefdesk.store.store import Store

    if not folder.exists():
        make_project(folder, trajectories)
    Store(folder).close()  # a kept one may need migrating, which makes a backup
    end_backups(folder)
    try:
        figures = child(environment, folder, str(time.time()), "judge-0")
        end_backups(folder)
        # A newcomer's queue has to pass over all that others have labelled.
        newcomer = round(child(environment, folder, str(time.time()), "newcomer"), 2)
    finally:
        end_backups(folder)
    starts = {"returning": figures["start_s"], "newcomer": newcomer}
    slower = {"start_s": max(starts.values()), "starts_s": starts}
    return {"trajectories": trajectories} | figures | slower


def measure_rich(folder, environment, copies=25):
    make_rich_project(folder, copies)
    try:
        return child(environment, folder, str(8 * copies))
    finally:
        end_backups(folder)


def main():
    from benchmarks.idle import measure_idle
    from support.programs import x_server

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--trajectories", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--only", action="append", choices=["idle", "rich", "large"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=5, help="of each idle measurement")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, x_server() as environment:
        place = options.keep or Path(scratch)
        place.mkdir(exist_ok=True)
        bytecode = place.resolve() / "bytecode"
        environment |= {"PREFDESK_HOME": scratch, "PYTHONPYCACHEPREFIX": str(bytecode)}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        environment.pop("PREFDESK_BACKUPS", None)
        scratch, size = Path(scratch).resolve(), options.trajectories
        parts = {
            "idle": lambda: measure_idle(scratch, options.runs, options.seconds, environment),
            "rich": lambda: measure_rich(scratch / "rich", environment),
            "large": lambda: measure(place.resolve() / str(size), size, environment),
        }
        # As in an installed copy, the code is compiled before the first launch that counts.
        measure_rich(scratch / "warm-up", environment, copies=2)
        figures = {}
        for part in options.only or parts:
            figures |= parts[part]()
    print(json.dumps(figures, indent=None if options.json else 2))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"] and len(sys.argv) == 4:
        on_rich_pairs(Path(sys.argv[2]), int(sys.argv[3]))
    elif sys.argv[1:2] == ["--child"]:
        in_the_window(Path(sys.argv[2]), float(sys.argv[3]), sys.argv[4])
    else:
        main()
