"""Sets up .venv, then runs the tests (`test`) or passes its arguments on to `prefdesk`.

Needs only the standard library. A start with nothing to install takes a moment.
"""

import ctypes
import hashlib
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "packaging" / "pins.txt"
TORCH_BUILDS = ROOT / "core" / "prefdesk" / "setup" / "torch_builds.py"
LAUNCH_KERNEL = "import torch; x = torch.ones(8, 8, device='cuda'); (x @ x).sum().item()"
PYTHONS = ((3, 11), (3, 14))  # the oldest and the newest for which every pin has a wheel
VENV = ROOT / os.environ.get("PREFDESK_VENV", ".venv")
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
STAMP = VENV / "installed"

# What Qt needs of a Linux system: a library, and its package for apt, dnf and pacman.
QT_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libX11.so.6": ("libx11-6", "libX11", "libx11"),
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb", "libx11"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype", "freetype2"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", *["xcb-util-renderutil"] * 2),
    "libxcb-util.so.1": ("libxcb-util1", "xcb-util", "xcb-util"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb", "libxcb"),
    "libxcb-render.so.0": ("libxcb-render0", "libxcb", "libxcb"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-shm.so.0": ("libxcb-shm0", "libxcb", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb", "libxcb"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb", "libxcb"),
}
FONT = ("fonts-dejavu-core", "dejavu-sans-fonts", "ttf-dejavu")
# For the tests that use a real X window.
TEST_PROGRAMS = {
    "Xvfb": ("xvfb", "xorg-x11-server-Xvfb", "xorg-server-xvfb"),
    "xdotool": ("xdotool", "xdotool", "xdotool"),
    "setxkbmap": ("x11-xkb-utils", "setxkbmap", "xorg-setxkbmap"),
}
# For the tests that start a one-node Slurm. They are skipped without it, and it is only installed
# where that starts no service: as root, on Debian's kin, with no systemd running.
SLURM_PACKAGES = ("munge", "slurm-client", "slurmctld", "slurmd")
INSTALLERS = {
    "apt-get": [["update"], ["install", "-y", "--no-install-recommends"]],
    "dnf": [["install", "-y"]],
    "pacman": [["-S", "--needed", "--noconfirm"]],
}


def say(text: str) -> None:
    # Standard output belongs to the command that follows, which may print JSON.
    print(text, file=sys.stderr, flush=True)


def succeeds(*command: object, quiet: bool = False) -> bool:
    output = subprocess.DEVNULL if quiet else sys.stderr
    try:
        done = subprocess.run(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    except OSError:
        return False
    return done.returncode == 0


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def missing_from_system(testing: bool) -> dict[str, tuple[str, ...]]:
    missing = {name: packages for name, packages in QT_LIBRARIES.items() if not loads(name)}
    fonts = Path("/usr/share/fonts")
    if not any(fonts.rglob("*.[ot]t[fc]")):
        missing["a font"] = FONT
    if testing:
        missing |= {name: p for name, p in TEST_PROGRAMS.items() if not shutil.which(name)}
    return missing


def install_commands(installer: str, missing: dict[str, tuple[str, ...]]) -> list[list[str]]:
    column = list(INSTALLERS).index(installer)
    commands = [[installer, *arguments] for arguments in INSTALLERS[installer]]
    commands[-1] += sorted({packages[column] for packages in missing.values()})
    return commands


def set_up_system(testing: bool) -> None:
    """Never fatal: importing and training need none of this."""
    if sys.platform != "linux" or not (missing := missing_from_system(testing)):
        return
    installer = next(filter(shutil.which, INSTALLERS), None)
    if installer is None:
        say(f"The window needs these from your system's packages: {', '.join(missing)}")
        return
    commands = install_commands(installer, missing)
    prefix = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if not prefix or succeeds(*prefix, "true", quiet=True):
        say("Installing Qt's system libraries")
        for command in commands:
            succeeds(*prefix, "env", "DEBIAN_FRONTEND=noninteractive", *command)
    if missing := missing_from_system(testing):
        lines = [shlex.join(["sudo", *command]) for command in install_commands(installer, missing)]
        say(
            f"The window needs system packages that are missing. Run:\n\n    {' && '.join(lines)}\n"
        )


def set_up_slurm() -> None:
    if sys.platform != "linux" or os.geteuid() or Path("/run/systemd/system").exists():
        return
    # A machine that has sbatch already may be part of a real cluster.
    if shutil.which("apt-get") and not shutil.which("sbatch"):
        say("Installing Slurm, for the tests")
        apt = ("env", "DEBIAN_FRONTEND=noninteractive", "RUNLEVEL=1", "apt-get")
        succeeds(*apt, "update")
        succeeds(*apt, "install", "-y", "--no-install-recommends", *SLURM_PACKAGES)


def pip(*arguments: object, quiet: bool = False) -> bool:
    options = ("--disable-pip-version-check", "--progress-bar", "off")
    return succeeds(PYTHON, "-m", "pip", "install", *options, *arguments, quiet=quiet)


def install_torch(pin: str) -> bool:
    has_card = bool(shutil.which("nvidia-smi"))
    say(f"Installing {pin} for {'an NVIDIA GPU' if has_card else 'this machine'}")
    attempts = runpy.run_path(str(TORCH_BUILDS))["torch_attempts"](str(PYTHON), pin, PINS, has_card)
    return any(succeeds(*command, quiet=command[-1].endswith("+cpu")) for command in attempts)


def set_up_python() -> None:
    inputs = (PINS.read_bytes(), (ROOT / "pyproject.toml").read_bytes(), bytes(ROOT))
    wanted = hashlib.sha256(b"".join(inputs)).hexdigest()
    if PYTHON.exists() and STAMP.exists() and STAMP.read_text() == wanted:
        return
    say(f"Setting up {VENV}. The first time takes a few minutes.")
    # Scripts in a .venv name its folder, so one that was moved or half made is made anew.
    moved = (VENV / "pyvenv.cfg").exists() and str(VENV) not in (VENV / "pyvenv.cfg").read_text()
    usable = not moved and succeeds(PYTHON, "-m", "pip", "--version", quiet=True)
    if not usable and not succeeds(sys.executable, "-m", "venv", "--clear", VENV):
        sys.exit(
            "Could not make .venv. On Debian or Ubuntu, run: sudo apt-get install python3-venv"
        )
    pins = PINS.read_text().splitlines()
    torch = next(line for line in pins if line.startswith("torch=="))
    others = VENV / "pins-but-torch.txt"
    others.write_text("\n".join(line for line in pins if line != torch))
    if not (
        pip("--no-deps", "--requirement", others)
        and install_torch(torch)
        and pip("--no-deps", "--no-build-isolation", "--editable", ROOT)
    ):
        sys.exit("Set-up failed: the installer's message is above. Run this again to go on.")
    STAMP.write_text(wanted)
    if shutil.which("nvidia-smi"):
        say("Launching a kernel on the GPU")
        if not succeeds(PYTHON, "-c", LAUNCH_KERNEL, quiet=True):
            say("This torch cannot use the GPU. `prefdesk doctor` says why. Labelling works.")


def main(arguments: list[str]) -> None:
    if not PYTHONS[0] <= sys.version_info[:2] <= PYTHONS[1]:
        allowed = " to ".join(f"{major}.{minor}" for major, minor in PYTHONS)
        sys.exit(f"Prefdesk needs Python {allowed}, and this is {sys.version.split()[0]}.")
    testing = arguments[:1] == ["test"]
    set_up_python()
    set_up_system(testing)
    if testing:
        set_up_slurm()
        os.chdir(ROOT)
        usual = ["--numprocesses", "2", "--dist", "worksteal", "-m", "not long"]
        command = [str(PYTHON), "-m", "pytest", *usual, *arguments[1:]]
    else:
        command = [str(SCRIPTS / "prefdesk"), *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
