"""Installs a .deb in a new Debian root that has no Python, uses it, upgrades it and purges it.

Run it as root on Debian or Ubuntu. It installs debootstrap, Xvfb and xdotool if they are absent.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

RELEASE = "bookworm"
TOOLS = {"debootstrap": "debootstrap", "Xvfb": "xvfb", "xdotool": "xdotool"}
APT = ["apt-get", "-y", "-o", "Acquire::Retries=3", "-o", "Dpkg::Options::=--force-unsafe-io"]
CLEAN = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"]
PROJECT = "/home/annotator/étude 1"
PYTHON = "/opt/prefdesk/python/bin/python3"
SITE = "opt/prefdesk/python/lib/python3.11/site-packages"


def run(*command: object) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout[-5000:]}{done.stderr[-5000:]}")
    return done.stdout


def expect(truth: object, what: str) -> None:
    if not truth:
        sys.exit(f"FAILED: {what}")
    print(f"passed: {what}", flush=True)


def comes_true(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + 120
    while not (is_true := bool(condition())) and time.monotonic() < deadline:
        time.sleep(0.2)
    return is_true


@contextmanager
def running(*command: object) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


class Root:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.as_root = [shutil.which("chroot"), folder, *CLEAN]
        become = ["setpriv", "--reuid=annotator", "--regid=annotator", "--clear-groups"]
        self.as_user = ["unshare", "--net", *self.as_root, "HOME=/home/annotator", *become]

    def make(self) -> None:
        run("debootstrap", "--variant=minbase", RELEASE, self.folder)
        shutil.copy("/etc/hosts", self.folder / "etc")
        run("mount", "-t", "proc", "proc", self.folder / "proc")
        run(*self.as_root, "useradd", "--create-home", "annotator")
        run(*self.as_root, *APT, "update")

    def install(self, package: Path) -> None:
        shutil.copyfile(package, self.folder / "tmp" / "prefdesk.deb")
        run(*self.as_root, *APT, "install", "--no-install-recommends", "/tmp/prefdesk.deb")

    def labels(self) -> int:
        stats = json.loads(run(*self.as_user, "prefdesk", "stats", PROJECT, "--json"))
        return int(stats["judges"].get("annotator", 0))

    def add_foreign_bytecode(self, package: str) -> None:
        """As a newer Python does that root lends Prefdesk to."""
        (self.folder / SITE / package / "__pycache__" / "__init__.cpython-313.pyc").touch()


def use(root: Root) -> None:
    """The X server and xdotool stay outside, so that their libraries hide no missing one."""
    sockets = root.folder / "tmp" / ".X11-unix"
    for folder in (sockets, Path("/tmp/.X11-unix")):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o1777)
    run("mount", "--bind", "/tmp/.X11-unix", sockets)
    with running("Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1360x860x24") as server:
        assert server.stdout
        display = ["env", f"DISPLAY=:{server.stdout.readline().strip()}"]
        focus = [*display, "xdotool", "getwindowfocus", "getwindowname"]
        with running(*root.as_user, *display, "prefdesk", "demo", PROJECT):
            is_open = comes_true(
                lambda: b"- Prefdesk" in subprocess.run(focus, capture_output=True).stdout
            )
            expect(is_open, "with no network, an ordinary user opens the sample in an X window")
            run(*display, "xdotool", "key", "2")
            expect(comes_true(lambda: root.labels() == 1), "a key saves a label")
        script = root.folder / "tmp" / "installed.py"
        shutil.copyfile(Path(__file__).with_name(script.name), script)
        script.chmod(0o644)
        print(run(*root.as_user, *display, PYTHON, "-I", "/tmp/installed.py", "/usr/bin/prefdesk"))


def upgrade(root: Root, package: Path) -> None:
    """To a later version, made here, that has dropped one of its folders."""
    later, dropped = root.folder.with_name("later"), "prefdesk/training"
    run("dpkg-deb", "--raw-extract", package, later)
    version = run("dpkg-deb", "--field", package, "Version").strip()
    control = later / "DEBIAN" / "control"
    control.write_text(control.read_text().replace(f"Version: {version}", f"Version: {version}+1"))
    shutil.rmtree(later / SITE / dropped)
    run("dpkg-deb", "-Znone", "--build", later)
    root.add_foreign_bytecode(dropped)
    root.install(later.with_suffix(".deb"))
    expect(not (root.folder / SITE / dropped).exists(), "an upgrade leaves no old file")
    expect((root.folder / SITE / "prefdesk" / "__pycache__").is_dir(), "it brings its bytecode")
    expect(root.labels() == 1, "it reads the label")


def purge(root: Root) -> None:
    def kept() -> dict[Path, bytes]:
        paths = [site, *(root.folder / "home").rglob("*")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    site = root.folder / "etc" / "prefdesk" / "settings.toml"
    site.parent.mkdir()
    site.write_text("annotator_mode = true\n")
    before = kept()
    root.add_foreign_bytecode("prefdesk")
    run(*root.as_root, *APT, "purge", "prefdesk")
    places = ("opt", "usr", "var/lib/dpkg")
    left = [path for place in places for path in (root.folder / place).rglob("prefdesk*")]
    expect(not left, f"a purge leaves nothing of it (found: {left[:3]})")
    has_project = root.folder / PROJECT[1:] / "project.db" in before
    expect(has_project and kept() == before, "projects and settings are as they were")


def try_package(package: Path, work: Path) -> None:
    root = Root(work / "root")
    root.make()
    root.install(package)
    expect(not any(root.folder.glob("usr/*/python*")), "apt installs it, and brings no Python")
    expect(not run(*root.as_root, "dpkg", "--verify", "prefdesk"), "its files match their sums")
    terms = (root.folder / "usr/share/doc/prefdesk/copyright").read_text(encoding="utf-8")
    expect(terms.startswith("MIT License"), "its copyright file starts with its own licence")
    use(root)
    upgrade(root, package)
    purge(root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.package.is_file():
        sys.exit(f"{arguments.package} is not a file")
    if shutil.which("apt-get") is None or run("id", "-u").strip() != "0":
        sys.exit("This needs root, on a system with apt.")
    if arguments.inside:
        try_package(arguments.package, arguments.inside)
        return
    os.environ["PATH"] += ":/usr/sbin"
    if absent := [package for name, package in TOOLS.items() if not shutil.which(name)]:
        # One source that cannot be reached fails an update, and may not matter.
        subprocess.run([*APT, "update"], stdin=subprocess.DEVNULL, capture_output=True)
        run("env", CLEAN[-1], *APT, "install", "--no-install-recommends", *absent)
    # Its mounts and processes end with these namespaces, before the folder is deleted.
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with tempfile.TemporaryDirectory(prefix="prefdesk-smoke-") as work:
        command = [*apart, sys.executable, __file__, arguments.package, "--inside", work]
        status = subprocess.run(command).returncode
    sys.exit(status)


if __name__ == "__main__":
    main()
