"""Installs the last commit as a wheel and from git, outside the checkout, and uses each.

    python tests/setup/pip_installs.py [wheel] [git]

Each must label without the `train` extra, and run the loop with it. It needs the network and
several minutes, so the tests do not run it.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests"))

from support.programs import until, x_server  # noqa: E402


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout or done.stderr


def address(kind):
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    run("git", "clone", ROOT, "clone")
    run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", ".", "clone")
    return next(Path.cwd().glob("prefdesk-*.whl")).as_uri()


def label(prefdesk):
    def focus():
        asked = ["xdotool", "getwindowfocus", "getwindowname"]
        return subprocess.run(asked, capture_output=True, text=True).stdout

    with subprocess.Popen([prefdesk, "demo", "study", "--annotator", "ann"]) as window:
        try:
            until(lambda: "Prefdesk" in focus())
            run("xdotool", "key", "2")
            until(lambda: "ann" in json.loads(run(prefdesk, "stats", "study", "--json"))["judges"])
        finally:
            window.kill()


def try_install(kind):
    python, prefdesk, source = "env/bin/python", "env/bin/prefdesk", address(kind)
    run(sys.executable, "-m", "venv", "env")
    pip = [python, "-m", "pip", "install", "--constraint", ROOT / "packaging" / "pins.txt"]
    run(*pip, source)
    assert "torch" not in run(python, "-m", "pip", "freeze")
    label(prefdesk)
    assert "not set up" in run(prefdesk, "run", "study", "reward", status=1)
    print(f"{kind}: labels without torch", flush=True)
    run(*pip, f"prefdesk[train] @ {source}")
    run(prefdesk, "run", "study", "reward", "--wait")
    run(prefdesk, "run", "study", "grpo", "--set", "steps=2", "--wait")
    runs = json.loads(run(prefdesk, "runs", "study", "--json"))
    assert [each["state"] for each in runs] == ["done", "done"]
    print(f"{kind}: trains a reward model and a policy", flush=True)


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["wheel", "git"]:
        with tempfile.TemporaryDirectory() as place, x_server() as display:
            os.chdir(place)
            os.environ |= display | {"PREFDESK_HOME": place}
            try_install(kind)
            os.chdir(ROOT)
