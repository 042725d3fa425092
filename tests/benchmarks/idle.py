"""What ended runs cost an idle window and the worker. `window.py --only idle` runs it.

Each measurement is a process of its own, and gives its CPU time as a share of one core.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

PAGES = ("label", "browse", "rubrics", "quality", "rewards", "runs")
STEPS = 200
SETTLING_SECONDS = 2.5


def make_project(folder, runs):
    """Stopped policy runs and reward runs, four to one. The newest has curves and judged audits."""
    import prefdesk
    from prefdesk.runs.state.record import Rollout
    from support.data import kind_pairs
    from support.policies import pattern, save_reward
    from support.supervised import ended_run, opened, planted_audits, vote

    with prefdesk.open_project(folder, create=True) as project:
        project.add(kind_pairs())
        save_reward(project, pattern("kind"))
        for number in range(runs):
            name = f"run-{number}"
            if number % 5 == 0 and number < runs - 1:
                ended_run(project, name, "reward", "stopped")
            else:
                ended_run(project, name, state="stopped", reward="mine", steps=STEPS)
        with opened(project, name) as run:
            for step in range(1, STEPS + 1):
                rollouts = [Rollout("task", "Q", f"Reply {step}.{n}", step) for n in range(8)]
                run.add_step(step, {"reward": step, "kl": step / 100, "length": 9}, rollouts)
        for lines in planted_audits(project, name, [20, 20, 20]):
            vote(project, lines, 12)


def cpu_share(wait, seconds):
    wait(SETTLING_SECONDS)
    cpu, wall = time.process_time(), time.monotonic()
    wait(seconds)
    return round((time.process_time() - cpu) / (time.monotonic() - wall), 4)


def in_the_window(folder, seconds):
    from PySide6.QtCore import QEventLoop, QTimer
    from PySide6.QtWidgets import QApplication

    from prefdesk_app.shell.application import prepare
    from prefdesk_app.shell.window import MainWindow

    def wait(span):
        loop = QEventLoop()
        QTimer.singleShot(round(span * 1000), loop.quit)
        loop.exec()

    app = QApplication([])
    prepare(app)
    window = MainWindow("ann")
    window.open_project(folder)
    window.show()
    window.activateWindow()
    while not window.workspace.feed.ready:
        wait(0.1)
    shares = {}
    for page in PAGES:
        window.commands[f"{page}_page"].trigger()
        shares[page] = cpu_share(wait, seconds)
    window.close()
    return shares


def in_the_worker(folder, seconds):
    """It looks after one running run, whose lock this process holds in the run's place."""
    import os
    import threading

    import filelock

    import prefdesk
    from prefdesk.runs.scheduler import worker
    from support.supervised import ended_run, opened

    with prefdesk.open_project(folder) as project:
        ended_run(project, "live", state="queued", reward="mine")
        with opened(project, "live") as run, filelock.FileLock(run.alive):
            run.begin(0, pid=os.getpid(), device="cpu")
            working = threading.Thread(target=worker.main, args=(folder,))
            working.start()
            share = cpu_share(time.sleep, seconds)
            run.end("stopped")
    working.join()
    return share


def measure_idle(scratch, runs, seconds, environment):
    def child(*arguments):
        command = [sys.executable, __file__, *map(str, arguments)]
        environment_here = environment | {"PREFDESK_BACKUPS": "off"}
        return json.loads(subprocess.check_output(command, env=environment_here))

    many, one = scratch / "many-runs", scratch / "one-run"
    child("make", many, runs)
    child("make", one, 1)
    pages = child("window", many, seconds)
    return {
        "ended_runs": runs,
        "idle_cpu": max(pages.values()),
        "idle_cpu_by_page": pages,
        "worker_cpu": child("worker", many, seconds),
        "worker_cpu_one_ended_run": child("worker", one, seconds),
    }


if __name__ == "__main__":
    job, folder, number = sys.argv[1:]
    jobs = {"make": make_project, "window": in_the_window, "worker": in_the_worker}
    print(json.dumps(jobs[job](Path(folder), json.loads(number))))
