"""The Runs page with 200 runs: the CPU time of the window's process for each thing that one does.

    python tests/benchmarks/runs_page.py [--json] [--runs N] [--keep FOLDER]

The runs are sweeps of 8 learning rates and 5 seeds. Nothing is trained: each run has 10 made-up
curves of 200 steps, and the newest has 20,000 rollouts.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["PREFDESK_BACKUPS"] = "off"

STEPS = 200
SEEDS = 5
RATES = [1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3]
METRICS = [
    "reward",
    "kl",
    "entropy",
    "length",
    "loss",
    "grad_norm",
    "clipped",
    "cut_off",
    "missing",
]
WORDS = "the order ships today and a new lid will reach you soon so please write to us again"
REPEATS = 5


def make_project(folder, runs):
    """Gives the CPU seconds that queueing took."""
    import prefdesk
    from prefdesk.runs.scheduler import queue
    from support.data import kind_pairs
    from support.policies import pattern, save_reward
    from support.supervised import opened

    queue.ensure_worker = lambda _: None
    grid = {"learning_rate": RATES, "seed": range(SEEDS)}
    with prefdesk.open_project(folder, create=True) as project:
        project.add(kind_pairs())
        save_reward(project, pattern("kind"))
        start = time.process_time()
        sweeps = [
            project.sweep("grpo", grid, reward="mine", steps=STEPS, samples=4 + number)
            for number in range(max(runs // (len(RATES) * SEEDS), 1))
        ]
        seconds = time.process_time() - start
        names = [name for sweep in sweeps for name in sweep["runs"]]
        for name in names:
            with opened(project, name) as run:
                fill(run, rollouts=100 if name == names[-1] else 0)
    return seconds


def fill(run, rollouts):
    from prefdesk.runs.state.record import Rollout
    from support.sweeps import report

    rng = random.Random(run.name)
    gain = (4 - abs(RATES.index(run.recipe["learning_rate"]) - 4)) * rng.gauss(0.25, 0.03)
    last = STEPS if rollouts or rng.random() < 0.9 else STEPS // 2
    rewards = [gain * (1 - 0.98**step) + rng.gauss(0, 0.02) for step in range(last + 1)]
    for step, reward in enumerate(rewards):
        metrics = {name: reward + rng.gauss(0, 0.1) for name in METRICS}
        if step % 20 == 0:
            metrics["held_out_reward"] = reward
        replies = [" ".join(rng.choices(WORDS.split(), k=60)) for _ in range(rollouts)]
        run.add_step(
            step, metrics, [Rollout("t", "Where is it?", x, rng.random()) for x in replies]
        )
    run.update(state="done" if last == STEPS else "stopped", report=report(rewards))


def measure(folder):
    from PySide6.QtCore import QEventLoop, QTimer
    from PySide6.QtWidgets import QApplication

    from prefdesk_app.shell.application import prepare
    from prefdesk_app.shell.window import MainWindow

    def wait(seconds):
        loop = QEventLoop()
        QTimer.singleShot(round(seconds * 1000), loop.quit)
        loop.exec()

    def cost(act, is_done=lambda: True):
        """In milliseconds, of all threads, until the result is painted."""
        start = time.process_time()
        act()
        while not is_done():
            wait(0.02)
        window.repaint()
        return round((time.process_time() - start) * 1000)

    def median(costs):
        return statistics.median(list(costs))

    def shows(name):
        return lambda: page.group.view is feed.group is not None and feed.group.name == name

    def search_runs(text):
        page.run_list.fields.query.setText(text)
        page.run_list.fields.changed.emit()

    app = QApplication([])
    prepare(app)
    window = MainWindow("ann")
    window.resize(1440, 900)
    window.show()
    start = time.process_time()
    window.open_project(folder)
    feed = window.workspace.feed
    window.commands["runs_page"].trigger()
    page = window.workspace.runs
    while not page.group.view:
        wait(0.02)
    window.repaint()
    found = {"runs": len(feed.statuses), "open_ms": round((time.process_time() - start) * 1000)}
    wait(3)  # until the runs' files have settled, and the check of the training Python is over

    cost(lambda: feed.choose(feed.statuses[-1].name), lambda: page.detail.view)
    tab = page.detail.rollouts_tab
    found["search_rollouts_ms"] = cost(
        lambda: tab.fields.query.setText("absent"), lambda: tab.title == "0 matching rollouts"
    )
    tab.fields.clear()
    found["choose_run_ms"] = median(
        cost(lambda n=name: feed.choose(n), lambda n=name: page.detail.view.status.name == n)
        for name in (status.name for status in feed.statuses[:REPEATS])
    )
    found["choose_sweep_ms"] = median(
        cost(lambda name=name: feed.choose(name), shows(name))
        for name in dict.fromkeys(status.sweep for status in feed.statuses)
    )
    found["table_ms"] = cost(window.commands["runs_table"].trigger, shows("*"))
    results = page.group.results
    found["sort_ms"] = median(cost(lambda: results.sort_by(2)) for _ in range(REPEATS))
    found["search_runs_ms"] = median(
        cost(lambda text=text: search_runs(text))
        for text in ("grpo", "seed=1", "learning_rate>1e-5", "done", "")
    )
    wait(1)
    cpu, wall = time.process_time(), time.monotonic()
    wait(5)
    found["idle_cpu"] = round((time.process_time() - cpu) / (time.monotonic() - wall), 4)
    window.close()
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="a folder for the project, to use again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch)
        os.environ["PREFDESK_HOME"] = str(home / "home")
        folder = home / "study"
        found = {} if folder.exists() else {"queue_s": round(make_project(folder, options.runs), 1)}
        found |= measure(folder)
    print(json.dumps(found, indent=None if options.json else 2))


if __name__ == "__main__":
    main()
